"""From tensors to shards: framing, writing, shuffling and cutting."""
