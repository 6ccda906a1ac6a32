"""The write round as four steps, joined by numbered, bounded chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from recordbeam.building import processing
from recordbeam.building.processing import Converted
from recordbeam.building.receipts import Receipt, Span
from recordbeam.building.rounds import WriteRound
from recordbeam.building.steps import Lot, failed, reporter
from recordbeam.building.writer import Writer
from recordbeam.errors import RecordbeamError
from recordbeam.features.tally import Tally
from recordbeam.formats.batch import TableBatch
from recordbeam.planning.job import Failure, Job, Memo


@dataclass(frozen=True)
class Chunk:
    """One batch of a task. The last of each task is empty, and `closes` marks that of its lot."""

    job: Job
    task: int
    key: str
    span: Span = (0.0, 1.0)
    content: TableBatch | Converted | Failure | None = None
    last: bool = False
    closes: bool = False

    @property
    def nbytes(self) -> int:
        return self.content.nbytes if isinstance(self.content, TableBatch | Converted) else 0


def parse(lot: Lot) -> Iterator[Chunk]:
    job = lot.job
    if not lot.items:
        yield Chunk(job, -1, "", content=lot.failure)
    for number, key in lot.items:
        count = 0
        try:
            round = WriteRound(job.processor("write"))
            for count, batch in enumerate(round.batches(number, reporter(job, round, number)), 1):
                yield Chunk(job, number, key, (count - 1.0, float(count)), batch)
        except RecordbeamError as error:
            yield Chunk(job, number, key, content=failed(job, error, number))
            return
        job.monitor.shares[number] = round.size(number)
        yield Chunk(
            job, number, key, (float(count), count + 1.0), None, True, number == lot.items[-1][0]
        )


def convert(chunk: Chunk) -> Iterator[Chunk]:
    if not isinstance(chunk.content, TableBatch):
        yield chunk
        return
    start, end = chunk.span
    try:
        parts = chunk.job.processor("write").convert(chunk.task, int(start), chunk.content)
        held, step = next(parts), 1 / (len(chunk.content) + 1)
        for part in parts:
            yield replace(chunk, span=(start, start := start + step), content=held)
            held = part
        yield replace(chunk, span=(start, end), content=held)
    except RecordbeamError as error:
        yield replace(chunk, content=failed(chunk.job, error, chunk.task))


def frame(chunk: Chunk) -> Chunk:
    if not isinstance(chunk.content, Converted):
        return chunk
    try:
        return replace(chunk, content=processing.frame(chunk.content))
    except RecordbeamError as error:
        return replace(chunk, content=failed(chunk.job, error, chunk.task))


class Sink:
    """Writes the chunks of a bundle, and gives a report for each lot: None, or its failure.

    Chunks may come in any order and any grouping. In order, they make the fewest files.
    """

    def __init__(self) -> None:
        self._open: tuple[Job, Writer] | None = None
        self._failed: set[str] = set()

    def add(self, chunk: Chunk) -> list[Failure | None]:
        content = chunk.content
        if chunk.key in self._failed:
            return []
        if not isinstance(content, Failure):
            if not chunk.key:
                return [None]
            try:
                if not self._open:
                    self._open = (
                        chunk.job,
                        Writer(chunk.job.storage, chunk.job.processor("write").recipe),
                    )
                assert not isinstance(content, TableBatch)
                self._open[1].add(
                    chunk.key, chunk.span, chunk.last, content or Converted({}, Tally())
                )
                return self.flush() if chunk.closes else []
            except RecordbeamError as error:
                content = failed(chunk.job, error, chunk.task)
        self._failed.add(chunk.key)
        self.discard()
        return [content]

    def flush(self) -> list[Failure | None]:
        """Completes the open files, and then stores their receipts."""
        if not self._open:
            return []
        job, writer = self._open
        try:
            receipts = writer.finish()
            Memo(job.storage, job.output, "write").save(
                [r.key for r in receipts], receipts, Receipt
            )
        except RecordbeamError as error:
            return [failed(job, error, -1)]
        finally:
            self.discard()
        return [None]

    def discard(self) -> None:
        if self._open:
            self._open[1].discard()
            self._open = None


def write(chunks: Iterable[Chunk]) -> list[Failure | None]:
    sink = Sink()
    try:
        return [report for chunk in chunks for report in sink.add(chunk)] + sink.flush()
    finally:
        sink.discard()


def process(lot: Lot) -> list[Failure | None]:
    """All four steps, for runners that do not fuse them."""
    return write(frame(part) for chunk in parse(lot) for part in convert(chunk))
