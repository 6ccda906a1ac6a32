"""The mapping from input columns to tensors, with all that was fitted. A dataset stores it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from recordbeam.dataset.columns import Block, Columns
from recordbeam.preparing.steps import Steps


@dataclass(frozen=True)
class State:
    columns: Columns
    dtype: str
    label_dtypes: dict[str, str]
    sparse: list[str]  # The feature tensors that are stored sparse.
    input_columns: list[str]  # In the input's order, for new files that have no header.
    options: dict[str, Any] = field(default_factory=dict)  # Those that this state stands for.
    classes: list[str] | None = None
    index_base: int | None = None
    fitted: bool = True
    steps: Steps = field(default_factory=list)  # The lookups and derived columns.

    def blocks(self) -> Iterator[Block]:
        for tensors in (self.columns.features, self.columns.labels):
            for blocks in tensors.values():
                yield from blocks

    @property
    def positive(self) -> str | None:
        return self.options.get("positive")

    @property
    def label_columns(self) -> list[str]:
        return [block.name for blocks in self.columns.labels.values() for block in blocks]

    @property
    def feature_columns(self) -> list[str]:
        blocks = (block for blocks in self.columns.features.values() for block in blocks)
        return [name for block in blocks for name in block.hashed or [block.name]]

    @property
    def known_columns(self) -> list[list[str]]:
        """The columns that new data may have: all, or without labels, or only those in use."""
        labels, used = set(self.label_columns), {*self.feature_columns, self.columns.id}
        return [
            self.input_columns,
            [name for name in self.input_columns if name not in labels],
            [name for name in self.input_columns if name in used],
        ]
