"""From what the tasks wrote to the shards of each channel, in plan order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from recordbeam import limits
from recordbeam.building.plan import ShardPlan, Shuffle
from recordbeam.building.receipts import Cursor, Piece, Receipt, lost_rows
from recordbeam.checks.rules import one_shard
from recordbeam.errors import DataError, UsageError
from recordbeam.recipe.options import Recipe
from recordbeam.wire.spans import offsets_of

LEEWAY = 1.25  # A shard may be this much larger than --shard-size.


def shard_count(size: float, shard_size: int) -> int:
    return max(1, math.ceil(size / shard_size - (LEEWAY - 1)))


def too_much_to_shuffle(what: str) -> UsageError:
    return UsageError(
        f"--shuffle takes up to {limits.SHUFFLE_BYTES // 2**30} GiB of records, and this is "
        f"{what}. "
        "Build it in several parts, or leave out --shuffle and shuffle while reading."
    )


def _runs(pieces: Sequence[Piece], shard_size: int) -> list[list[Piece]]:
    """Neighbours that share shards. New pieces at the end change only the last run or two."""
    runs: list[list[Piece]] = [[]]
    size = 0
    for piece in pieces:
        if size >= shard_size / 2 and size + piece.bytes > shard_size:
            runs.append([])
            size = 0
        runs[-1].append(piece)
        size += piece.bytes
    if len(runs) > 1 and size < shard_size / 2:
        runs[-2:] = [runs[-2] + runs[-1]]
    return runs


def _even_cuts(pieces: Sequence[Piece], count: int, *, by_rows: bool) -> Iterator[tuple[int, int]]:
    """The rows and about the bytes of each of `count` shards."""
    rows = offsets_of([piece.rows for piece in pieces])
    sizes = offsets_of([piece.bytes for piece in pieces])
    if by_rows:
        cuts = [int(rows[-1]) * i // count for i in range(count + 1)]
    else:
        even = np.interp(np.linspace(0, sizes[-1], count + 1), sizes, rows)
        cuts = sorted({round(cut) for cut in even.tolist()})
    for start, stop in itertools.pairwise(cuts):
        yield stop - start, round(np.diff(np.interp([start, stop], rows, sizes))[0])


def pack(recipe: Recipe, receipts: Sequence[Receipt]) -> tuple[list[ShardPlan], dict[str, Shuffle]]:
    """Every shard of every channel, and for a shuffle, what each channel's are drawn from."""
    shards: list[ShardPlan] = []
    shuffles = {}
    exact = recipe.shards or (1 if recipe.algorithm and one_shard(recipe.algorithm) else None)
    for channel in recipe.split:
        pieces = [piece for receipt in receipts for piece in receipt.pieces.get(channel, ())]
        rows, size = sum(piece.rows for piece in pieces), sum(piece.bytes for piece in pieces)
        if not rows:
            raise DataError(
                f'no row fell into the channel "{channel}". Give it a larger share of '
                "--split, add rows or groups, or try another --seed."
            )
        if rows < (exact or 1):
            raise DataError(
                f'--shards {exact} needs as many rows, but the channel "{channel}" has '
                f"{rows}. Ask for fewer."
            )
        if recipe.shuffle:
            if size > limits.SHUFFLE_BYTES:
                raise too_much_to_shuffle(f"{size:,} bytes")
            spills = [s for receipt in receipts for s in receipt.spills if s.channel == channel]
            buckets = np.sum([r.buckets[channel] for r in receipts if channel in r.buckets], axis=0)
            if not rows == sum(spill.rows for spill in spills) == buckets.sum():
                raise lost_rows(f'the spills of "{channel}" do not hold its {rows:,} rows')
            shuffles[channel] = Shuffle(spills, buckets.tolist())
        whole = bool(exact or recipe.shuffle)
        cursor, first = Cursor(own for piece in pieces for own in piece.slices), 0
        for run in [pieces] if whole else _runs(pieces, recipe.shard_size):
            count = exact or min(
                shard_count(sum(p.bytes for p in run), recipe.shard_size), sum(p.rows for p in run)
            )
            for own_rows, own_size in _even_cuts(run, count, by_rows=whole):
                slices = [] if recipe.shuffle else cursor.take(own_rows)
                shards.append(ShardPlan(channel, own_rows, own_size, slices, first))
                first += own_rows
    return shards, shuffles
