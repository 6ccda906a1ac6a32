"""The row steps of a dataset, as its state stores them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Lookup:
    """A small table. Its first columns are its keys, and the rest are the step's `makes`."""

    file: str  # As the user named it.
    table: str = field(repr=False)  # An Arrow IPC stream, in base64.


@dataclass(frozen=True)
class Step:
    """One step. `option` is missing, lookup, derive, drop_missing or where.

    `reads` and `makes` give the type of each column that it takes and gives: see `values.py`.
    """

    option: str
    reads: dict[str, str]
    makes: dict[str, str] = field(default_factory=dict)
    expression: str = ""
    marks: list[str] = field(default_factory=list)
    lookup: Lookup | None = None

    @property
    def is_filter(self) -> bool:
        return self.option in ("drop_missing", "where")


Steps = list[Step]  # In the order in which they run.


def sources(steps: Steps, columns: Iterable[str]) -> set[str]:
    """The columns of the input that these columns are, or are made from."""
    needed = set(columns)
    for step in reversed(steps):
        if needed & step.makes.keys():
            needed = (needed - step.makes.keys()) | step.reads.keys()
    return needed
