"""The account of one batch: which rows are bad and why, and what was counted in the others."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from recordbeam.formats.batch import BadRow, TableBatch
from recordbeam.wire.spans import Array

Counts = dict[str, dict[str, int]]  # By kind (missing, unseen, ...), then by column.


def spelled(value: Any) -> str | None:
    """A cell as a message shows it."""
    value = value.as_py() if hasattr(value, "as_py") else value
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e19:
        value = int(value)
    return None if value is None else str(value)[:80]


class Audit:
    def __init__(self, batch: TableBatch) -> None:
        self._batch = batch
        self._bad = list(batch.bad)
        self._counted: list[tuple[str, Sequence[str], Array]] = []
        self.good = np.ones(len(batch), bool)

    def reject(
        self,
        rows: Array,
        column: str | Callable[[int], str] | None,
        value: Callable[[int], Any] | None,
        reason: str,
    ) -> None:
        """Marks rows as bad, each for its first reason. The callables take an index of `rows`."""
        if not len(rows):
            return
        unique, first = np.unique(rows, return_index=True)
        fresh, batch = self.good[unique], self._batch
        for row, i in zip(unique[fresh].tolist(), first[fresh].tolist(), strict=True):
            line = None if batch.lines is None else int(batch.lines[row])
            name = column(i) if callable(column) else column
            shown = spelled(value(i)) if value else None
            self._bad.append(BadRow(int(batch.rows[row]), line, name, shown, reason))
        self.good[unique] = False

    def reject_cells(self, mask: Array, column: str, cells: Any, reason: str) -> None:
        rows = np.flatnonzero(mask)
        self.reject(rows, column, None if cells is None else lambda i: cells[int(rows[i])], reason)

    def count(self, kind: str, columns: Sequence[str], cells: Array) -> None:
        """Notes a number for each row and column. One name may stand for all the columns."""
        if cells.any():
            self._counted.append((kind, columns, cells.reshape(len(self.good), -1)))

    @property
    def bad_rows(self) -> list[BadRow]:
        return sorted(self._bad, key=lambda bad: bad.row)

    def counts(self) -> Counts:
        """Over the good rows only."""
        noted = {
            "skipped": dict(self._batch.skipped),
            "doubts": dict.fromkeys(self._batch.doubts, 1),
        }
        noted |= {kind: dict(own) for kind, own in self._batch.counts.items()}
        counts: Counts = {kind: own for kind, own in noted.items() if own}
        for kind, columns, cells in self._counted:
            totals = (cells if self.good.all() else cells[self.good]).sum(0)
            for i in np.flatnonzero(totals).tolist():
                own, name = counts.setdefault(kind, {}), columns[i if len(columns) > 1 else 0]
                own[name] = own.get(name, 0) + int(totals[i])
        return counts
