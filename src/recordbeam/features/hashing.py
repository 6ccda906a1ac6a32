"""Stable hashes of text, and the hashed block of features."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import xxhash

from recordbeam import native
from recordbeam.features.cells import buffers, is_empty
from recordbeam.wire.rows import Stack, key_dtype
from recordbeam.wire.spans import Array, offsets_of

_CACHED_CELLS = 2**17


def hash_cells(cells: pa.Array, prefix: bytes) -> Array:
    """xxh3-64 of the prefix and each cell's UTF-8. The cells are strings with no nulls."""
    stored = buffers(cells)
    hashes = np.zeros(len(cells), np.uint64)
    if loops := native.loops():
        loops.hash_text(prefix, stored.data, stored.offsets, hashes)
    if not hashes.all():  # The C loop leaves long cells to the library.
        for row in np.flatnonzero(hashes == 0).tolist():
            hashes[row] = xxhash.xxh3_64_intdigest(prefix + stored[row])
    return hashes


def hashed_block(columns: Mapping[str, pa.Array], buckets: int) -> Stack:
    """Counts at xxh3-64(column name, NUL, cell) modulo `buckets`. An empty cell adds nothing."""
    count = len(next(iter(columns.values())))
    step = max(_CACHED_CELLS // len(columns), 1)
    parts = [
        _hash_rows({name: cells.slice(start, step) for name, cells in columns.items()}, buckets)
        for start in range(0, max(count, 1), step)
    ]
    return Stack.concat(parts)


def _hash_rows(columns: Mapping[str, pa.Array], buckets: int) -> Stack:
    count = len(next(iter(columns.values())))
    by_column = np.empty((len(columns), count), key_dtype(buckets))
    for own, (name, cells) in zip(by_column, columns.items(), strict=True):
        hashes = hash_cells(cells, name.encode() + b"\0")
        own[:] = (
            hashes % np.uint64(buckets)
            if buckets & (buckets - 1)
            else hashes & np.uint64(buckets - 1)
        )
        own[is_empty(cells)] = buckets  # Sorts last.
    table = np.ascontiguousarray(by_column.T)
    table.sort(axis=1)
    keys = table.reshape(-1)
    width = len(columns)
    repeated = np.append(False, keys[1:] == keys[:-1])[: len(keys)]
    repeated[::width] = False
    empty = keys == buckets
    left_out = np.flatnonzero(repeated | empty)
    values = np.ones(len(keys) - len(left_out), np.float32)
    # A collision adds to the last key that was kept before it.
    np.add.at(values, (left_out - np.arange(len(left_out)) - 1)[~empty[left_out]], 1)
    offsets = offsets_of(width - np.bincount(left_out // width, minlength=count))
    return Stack(values, offsets, keys[~(repeated | empty)], (buckets,))
