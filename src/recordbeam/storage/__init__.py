"""Files by URL: on the local disk, in any store that fsspec knows, or inside an archive."""
