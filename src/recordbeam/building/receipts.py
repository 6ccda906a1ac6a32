"""What a task reports: where its records are, and what it counted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from recordbeam.dataset.manifest import Entry, Shard
from recordbeam.errors import RunnerError
from recordbeam.features.tally import Tally

Span = tuple[float, float]  # Batch n covers (n, n + 1), and its pieces the fractions between.


@dataclass(frozen=True, slots=True)
class Slice:
    """Neighbouring records of a file: a part under _work/, or a shard of the last build."""

    part: Shard  # Its path is relative to the output folder.
    first: int
    rows: int


@dataclass(frozen=True, slots=True)
class Piece:
    """Records that one task wrote for one channel: all of them, or about a shard's worth."""

    rows: int
    bytes: int
    slices: list[Slice] = field(default_factory=list)  # Empty in a shuffle.


@dataclass(frozen=True, slots=True)
class Spill:
    """Records of one channel, grouped by the top bits of their shuffle keys."""

    channel: str
    file: Entry
    rows: int


@dataclass
class Receipt:
    """For the batches of one task that `span` covers. `last` says that the task has no more."""

    key: str
    span: Span
    last: bool = False
    tally: Tally = field(default_factory=Tally)
    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    rejected: list[Entry] = field(default_factory=list)
    spills: list[Spill] = field(default_factory=list)
    buckets: dict[str, list[int]] = field(default_factory=dict)  # Of the spills, by channel.

    def files(self) -> Iterator[Entry]:
        for piece in (piece for pieces in self.pieces.values() for piece in pieces):
            for part in (piece_slice.part for piece_slice in piece.slices):
                yield from (part, part.index) if part.index else (part,)
        yield from self.rejected
        yield from (spill.file for spill in self.spills)


def whole_receipt(found: Iterable[Receipt]) -> Receipt | None:
    """One receipt that covers each batch of a task exactly once, if these can make one.

    There are several only if a runner repeats a bundle, or splits a task's batches up.
    """
    chains: dict[float, list[Receipt]] = {0.0: []}
    for receipt in sorted(found, key=lambda own: (own.span[0], not own.last, -own.span[1])):
        if (before := chains.get(receipt.span[0])) is not None:
            if receipt.last:
                return _merged([*before, receipt])
            chains.setdefault(receipt.span[1], [*before, receipt])
    return None


def _merged(chain: Sequence[Receipt]) -> Receipt:
    if len(chain) == 1:
        return chain[0]
    whole = Receipt(chain[0].key, (0.0, chain[-1].span[1]), True)
    for receipt in chain:
        whole.tally.add(receipt.tally)
        whole.rejected += receipt.rejected
        whole.spills += receipt.spills
        for channel, pieces in receipt.pieces.items():
            whole.pieces.setdefault(channel, []).extend(pieces)
        for channel, counts in receipt.buckets.items():
            before = whole.buckets.get(channel) or [0] * len(counts)
            whole.buckets[channel] = [a + b for a, b in zip(before, counts, strict=True)]
    return whole


def lost_rows(what: str) -> RunnerError:
    return RunnerError(f"{what}, so nothing was published. Run the command again.")


class Cursor:
    """Hands out the records of some slices, in order, any number at a time."""

    def __init__(self, slices: Iterable[Slice]) -> None:
        self._slices = iter(slices)
        self._rest: Slice | None = None

    def take(self, rows: int) -> list[Slice]:
        taken: list[Slice] = []
        while rows:
            if not (source := self._rest or next(self._slices, None)):
                raise lost_rows("the receipts list more records than the files hold")
            count = min(rows, source.rows)
            self._rest = (
                Slice(source.part, source.first + count, source.rows - count)
                if count < source.rows
                else None
            )
            last = taken[-1] if taken else None
            if last and last.part == source.part and last.first + last.rows == source.first:
                taken[-1] = Slice(last.part, last.first, last.rows + count)
            else:
                taken.append(Slice(source.part, source.first, count))
            rows -= count
        return taken
