"""New raw rows as an endpoint's request body, with a dataset's own mapping."""

from recordbeam.encoding.encoder import Encoder, encode

__all__ = ["Encoder", "encode"]
