"""A dataset on storage: its manifest, its versions, and finding its shards."""
