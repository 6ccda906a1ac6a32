"""How chunks and Records cross between workers."""

from typing import Any

import apache_beam as beam

from recordbeam.building.chunks import Chunk
from recordbeam.wire import messages


class ChunkCoder(beam.coders.PickleCoder):
    """Runners sample the sizes of elements, and would pickle whole batches just to measure them."""

    def estimate_size(self, value: Chunk) -> int:
        return value.nbytes + 200

    def _create_impl(self) -> Any:
        inner = super()._create_impl()
        return beam.coders.coder_impl.CallbackCoderImpl(
            inner.encode, inner.decode, self.estimate_size
        )


class RecordCoder(beam.coders.Coder):
    """Beam's own coder for messages would look for Record in protobuf's default pool."""

    def encode(self, value: Any) -> bytes:
        return messages.serialize(value)

    def decode(self, encoded: bytes) -> Any:
        return messages.parse(encoded)

    def is_deterministic(self) -> bool:
        return True


beam.coders.registry.register_coder(Chunk, ChunkCoder)
beam.coders.registry.register_coder(messages.Record, RecordCoder)
