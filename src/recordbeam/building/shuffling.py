"""A global shuffle through storage. Tasks spill, and each shard takes one range of the keys.

A spill holds a fence (the rows and bytes before each bucket), an entry for each record (its key
and size), and the records, all in bucket order. So a range of buckets costs three reads.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from recordbeam.building.parts import PartFile, read_exactly
from recordbeam.building.plan import ShardPlan, Shuffle
from recordbeam.building.receipts import Spill
from recordbeam.storage.files import Storage
from recordbeam.wire.rows import Blobs
from recordbeam.wire.spans import Array, offsets_of, row_of

BUCKET_BITS = 12  # At the ceiling of 256 GiB, a bucket is 64 MiB.
BUCKETS = 2**BUCKET_BITS
SPILL_BYTES = 64 * 2**20
WINDOW_BYTES = 96 * 2**20  # Of a shard, sorted at a time.
ROW_OVERHEAD_BYTES = 48  # The keys, offsets and sort order that each record needs in memory.
_ENTRY = np.dtype([("key", "<u8"), ("size", "<u4")])
_FENCE_BYTES = (BUCKETS + 1) * 16


def _in_order(records: Blobs, order: Array) -> Iterator[Blobs]:
    step = max(1, len(records) * 2**20 // max(records.nbytes, 1))
    return (records.take(order[start : start + step]) for start in range(0, len(order), step))


def spill(
    storage: Storage, output: str, channel: str, records: Blobs, keys: Array
) -> tuple[Spill, Array]:
    """Writes one spill, and returns it with the number of rows in each bucket."""
    buckets = (keys >> np.uint64(64 - BUCKET_BITS)).astype(np.uint16)
    order, counts = np.argsort(buckets, kind="stable"), np.bincount(buckets, minlength=BUCKETS)
    entries = np.empty(len(keys), _ENTRY)
    entries["key"], entries["size"] = keys[order], np.diff(records.offsets)[order]
    rows = offsets_of(counts)
    file = PartFile(storage, output)
    try:
        file.write(
            np.column_stack([rows, offsets_of(entries["size"])[rows]]).astype("<i8").tobytes()
        )
        file.write(entries.view(np.uint8))
        for block in _in_order(records, order):
            file.write(block.data)
        return Spill(channel, file.close(), len(keys)), counts
    finally:
        file.discard()


def shuffled_records(
    storage: Storage, output: str, shuffle: Shuffle, shard: ShardPlan
) -> Iterator[Blobs]:
    """The records of one shard, in key order."""
    before = offsets_of(shuffle.buckets)
    windows = 1 + (shard.bytes + ROW_OVERHEAD_BYTES * shard.rows) // WINDOW_BYTES
    cuts = sorted({shard.first + shard.rows * i // windows for i in range(windows + 1)})
    for start, stop in itertools.pairwise(cuts):
        low, high = int(row_of(before, start)), int(row_of(before, stop - 1)) + 1
        records, keys = _read_buckets(storage, output, shuffle.spills, low, high)
        yield from _in_order(records, np.argsort(keys)[start - before[low] : stop - before[low]])
        del records, keys


def _read_buckets(
    storage: Storage, output: str, spills: list[Spill], low: int, high: int
) -> tuple[Blobs, Array]:
    def fence(own: Spill) -> Array:
        posts = read_exactly(storage, f"{output}/{own.file.path}", 16 * low, 16 * high + 16)
        return posts.view("<i8").reshape(-1, 2)[[0, -1]]

    fences = np.array(storage.each(output, fence, spills))  # [spill, low or high, rows or bytes]
    rows, sizes = (offsets_of(fences[:, 1, i] - fences[:, 0, i]) for i in (0, 1))
    entries, data = np.empty(rows[-1], _ENTRY), np.empty(sizes[-1], np.uint8)

    def fetch(i: int) -> None:
        url, (first, after) = f"{output}/{spills[i].file.path}", fences[i].tolist()
        start, end = (_FENCE_BYTES + _ENTRY.itemsize * post[0] for post in (first, after))
        entries[rows[i] : rows[i + 1]] = read_exactly(storage, url, start, end).view(_ENTRY)
        origin = _FENCE_BYTES + _ENTRY.itemsize * spills[i].rows
        data[sizes[i] : sizes[i + 1]] = read_exactly(
            storage, url, origin + first[1], origin + after[1]
        )

    storage.each(output, fetch, range(len(spills)))
    return Blobs(data, offsets_of(entries["size"])), np.ascontiguousarray(entries["key"])
