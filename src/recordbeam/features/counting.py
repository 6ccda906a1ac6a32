"""Adding up how often words occur, in linear time and under a limit."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from recordbeam.errors import DataError

_SCHEMA = pa.schema({"word": pa.string(), "rows": pa.int64(), "times": pa.int64()})
_LEAST_PIECES = 2**19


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
        self._pieces.append(
            pa.table([words, rows, rows if times is None else times], schema=_SCHEMA)
        )
        self._waiting += len(words)
        if self._waiting > max(len(self._sum), _LEAST_PIECES):
            self.total()

    def total(self) -> pa.Table:
        groups = pa.concat_tables([self._sum, *self._pieces]).group_by("word", use_threads=False)
        summed = groups.aggregate([("rows", "sum"), ("times", "sum")])
        self._sum = pa.table(
            [summed["word"], summed["rows_sum"], summed["times_sum"]], schema=_SCHEMA
        )
        self._pieces = []
        self._waiting = 0
        if len(summed) > self._most:
            raise DataError(
                f'"{self._name}" has more than the limit of {self._most:,} different values. '
                f"{self._advice}."
            )
        return self._sum
