"""Adding up how often words occur, in linear time and under a limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from recordbeam.errors import DataError

_SCHEMA = pa.schema({"word": pa.string(), "rows": pa.int64(), "times": pa.int64()})
_LEAST_PIECES = 2**18


class WordCounts:
    """For each word, the rows that hold it and the times that it occurs."""

    def __init__(self, name: str, most: int, advice: str) -> None:
        self._name = name
        self._most = most
        self._advice = advice
        self._sum = _SCHEMA.empty_table()
        self._pieces: list[pa.Table] = []
        self._waiting = 0

    def add(self, words: Sequence[str] | pa.Array, rows: Any, times: Any = None) -> None:
        """Without `times`, a word occurs once in a row."""
        times = rows if times is None else times
        self._pieces.append(pa.table([words, rows, times], schema=_SCHEMA))
        self._waiting += len(words)
        if self._waiting > max(len(self._sum), _LEAST_PIECES):
            self.total()

    def total(self) -> pa.Table:
        if self._waiting:
            self._sum = _summed(pa.concat_tables([self._sum, *self._pieces]))
            pa.default_memory_pool().release_unused()  # Its hash table was large.
        self._pieces = []
        self._waiting = 0
        if len(self._sum) > self._most:
            raise DataError(
                f'"{self._name}" has more than the limit of {self._most:,} different values. '
                f"{self._advice}."
            )
        return self._sum


def _summed(table: pa.Table) -> pa.Table:
    """Three times as fast as Arrow's group_by."""
    coded = table["word"].combine_chunks().dictionary_encode()
    codes = np.asarray(coded.indices)
    sums = [np.bincount(codes, table[name].to_numpy()) for name in ("rows", "times")]
    return pa.table([coded.dictionary, *(own.astype(np.int64) for own in sums)], schema=_SCHEMA)
