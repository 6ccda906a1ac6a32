"""The heart of a build: ParseShards | ConvertToRecords | FrameRecordIO | WriteShards.

No shuffle lies between them, so runners fuse them, and batches stream through without being
encoded. Fusion is only for speed: receipts say which batches each file holds.
"""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.utils.windowed_value import WindowedValue

import recordbeam.transforms.coders  # noqa: F401
from recordbeam.building import chunks
from recordbeam.building.chunks import Chunk
from recordbeam.building.processing import Converted
from recordbeam.building.steps import Lot
from recordbeam.planning.job import Job
from recordbeam.transforms.reports import Report


class ParseShards(beam.PTransform):
    """Reads each lot of tasks from StartBuild as numbered batches of columns."""

    def expand(self, lots: beam.PCollection) -> beam.PCollection:
        return lots | beam.FlatMap(chunks.parse).with_input_types(Lot).with_output_types(Chunk)


class ConvertToRecords(beam.PTransform):
    """Turns columns into tensors, sets bad rows aside, and gives each row its channel."""

    def expand(self, parsed: beam.PCollection) -> beam.PCollection:
        convert = beam.FlatMap(chunks.convert)
        return parsed | convert.with_input_types(Chunk).with_output_types(Chunk)


class FrameRecordIO(beam.PTransform):
    """Encodes each batch of tensors as Record messages in RecordIO frames."""

    def expand(self, converted: beam.PCollection) -> beam.PCollection:
        return converted | beam.Map(chunks.frame).with_input_types(Chunk).with_output_types(Chunk)


class WriteShards(beam.PTransform):
    """Writes frames and then receipts under the output's _work/, and reports to FinishBuild.

    Batches may come in any order, and more than once. If one never comes, nothing is published.
    """

    def expand(self, framed: beam.PCollection) -> beam.PCollection:
        return framed | beam.ParDo(_Write()).with_input_types(Chunk).with_output_types(Report)


def count(batch: Converted) -> None:
    """Adds a framed batch to Beam's counters."""
    for name, value in {
        "rows_read": batch.tally.rows_read,
        "rows_written": batch.tally.rows_read - batch.tally.rows_rejected,
        "rows_rejected": batch.tally.rows_rejected,
        "bytes_written": batch.nbytes,
    }.items():
        Metrics.counter("recordbeam", name).inc(int(value))


class _Write(beam.DoFn):
    def setup(self) -> None:
        self._sinks: dict[Job, chunks.Sink] = {}

    def start_bundle(self) -> None:
        self.teardown()

    def process(self, chunk: Chunk) -> Iterator[Report]:
        if isinstance(chunk.content, Converted):
            count(chunk.content)
        for failure in self._sinks.setdefault(chunk.job, chunks.Sink()).add(chunk):
            yield Report(chunk.job, failure)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        for job, sink in self._sinks.items():
            for failure in sink.flush():
                yield beam.window.GlobalWindows.windowed_value(Report(job, failure))

    def teardown(self) -> None:
        while self._sinks:
            self._sinks.popitem()[1].discard()
