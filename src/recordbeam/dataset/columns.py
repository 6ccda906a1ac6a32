"""Which input column each position of a tensor came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from recordbeam.dataset.manifest import damaged
from recordbeam.dataset.versions import Snapshot
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import shown

UNSEEN = "<unseen>"


@dataclass(frozen=True, slots=True)
class Block:
    """Neighbouring positions of a tensor that one input column, or all hashed ones, fill.

    `kind` is number, class, vector, one_hot or hash. A one-hot block has a position for each
    category and then one for unseen values. `width` is None for a vector of varying length.
    The other fields say how cells become values; `mean` and `scale` have one item a position.
    """

    name: str
    kind: str
    width: int | None = 1
    categories: list[str] | None = None
    shape: list[int] | None = None  # Of a vector with several axes.
    sparse: bool = False
    numeric: bool = False  # Whether the cells of a class or --positive label are numbers.
    hashed: list[str] | None = None
    fill: str | None = None  # A value, or "mean".
    fill_values: list[float] | None = None
    clip: list[float | None] | None = None
    log1p: bool = False
    standardize: bool = False
    mean: list[float] | None = None
    scale: list[float] | None = None

    def names(self) -> list[str]:
        if self.categories is not None:
            return [f"{self.name}={category}" for category in (*self.categories, UNSEEN)]
        if self.kind in ("number", "class"):
            return [self.name]
        return [f"{self.name}_{position}" for position in range(self.width or 0)]


@dataclass(frozen=True, slots=True)
class Columns:
    """The blocks of each feature and label tensor, and the column that became the uid."""

    features: dict[str, list[Block]] = field(default_factory=dict)
    labels: dict[str, list[Block]] = field(default_factory=dict)
    id: str | None = None

    @classmethod
    def parse(cls, body: Any) -> Columns:
        features, labels = (
            {name: [Block(**block) for block in blocks] for name, blocks in tensors.items()}
            for tensors in (body.get("features", {}), body.get("labels", {}))
        )
        return cls(features, labels, body.get("id"))


def columns_of(storage: Storage, snapshot: Snapshot) -> Columns:
    """A dataset's columns. One that was not built from columns has none."""
    if (state := snapshot.meta(storage, "state")) is None:
        return Columns()
    try:
        return Columns.parse(state["columns"])
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(shown(f"{snapshot.root}/meta"), f"its columns are wrong ({error})") from None
