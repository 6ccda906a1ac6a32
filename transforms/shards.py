"""The heart of a build: ParseShards | ConvertToRecords | FrameRecordIO | WriteShards.

No shuffle lies between them, so runners fuse them, and batches stream through without being
encoded. Fusion is only for speed: receipts say which batches each file holds.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.utils.windowed_value import WindowedValue

from recordbeam.building import chunks
from recordbeam.building.chunks import Chunk
from recordbeam.building.job import Failure
from recordbeam.building.steps import Lot


class ChunkCoder(beam.coders.PickleCoder):
    """Runners sample the sizes of elements, and would pickle whole batches just to measure them."""

    def estimate_size(self, value: Chunk) -> int:
        return value.nbytes + 200

    def _create_impl(self) -> Any:
        inner = super()._create_impl()
        return beam.coders.coder_impl.CallbackCoderImpl(
            inner.encode, inner.decode, self.estimate_size
        )


beam.coders.registry.register_coder(Chunk, ChunkCoder)


class ParseShards(beam.PTransform):
    """Reads each lot of tasks as numbered batches of columns."""

    def expand(self, lots: beam.PCollection) -> beam.PCollection:
        return lots | beam.FlatMap(chunks.parse).with_input_types(Lot).with_output_types(Chunk)


class ConvertToRecords(beam.PTransform):
    """Turns columns into tensors, sets bad rows aside, and gives each row its channel."""

    def expand(self, parsed: beam.PCollection) -> beam.PCollection:
        return parsed | beam.FlatMap(chunks.convert).with_input_types(Chunk).with_output_types(
            Chunk
        )


class FrameRecordIO(beam.PTransform):
    """Encodes each batch of tensors as Record messages in RecordIO frames."""

    def expand(self, converted: beam.PCollection) -> beam.PCollection:
        return converted | beam.Map(chunks.frame).with_input_types(Chunk).with_output_types(Chunk)


class WriteShards(beam.PTransform):
    """Writes frames and then receipts under the output's _work/. A retry writes the same files.

    It gives None for each lot that it wrote, and a failure for each that it did not.
    """

    def expand(self, framed: beam.PCollection) -> beam.PCollection:
        return framed | beam.ParDo(_Write()).with_input_types(Chunk).with_output_types(Any)


class _Write(beam.DoFn):
    def start_bundle(self) -> None:
        self._sink = chunks.Sink()

    def process(self, chunk: Chunk) -> Iterable[Failure | None]:
        return self._sink.add(chunk)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        return map(beam.window.GlobalWindows.windowed_value, self._sink.flush())

    def teardown(self) -> None:
        if sink := getattr(self, "_sink", None):
            sink.discard()
