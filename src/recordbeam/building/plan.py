"""The plan of a build. It lives under _work/, and each round of the build hands on a newer one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from recordbeam.building.receipts import Receipt, Slice, Spill
from recordbeam.building.splitting import Strata
from recordbeam.features.state import State
from recordbeam.formats.reader import Input, Layout, Task
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import File
from recordbeam.wire.codec import CONTENT_TYPE

# Part of every key. Raise it whenever the same input and options would give other bytes, or a
# receipt changes its meaning, so that no earlier work is reused.
REVISION = 1


@dataclass(frozen=True, slots=True)
class ShardPlan:
    """One shard: slices in order or, in a shuffle, the rows from the `first`th of its channel."""

    channel: str
    rows: int
    bytes: int  # An estimate.
    slices: list[Slice] = field(default_factory=list)
    first: int = 0


@dataclass(frozen=True, slots=True)
class Shuffle:
    spills: list[Spill]
    buckets: list[int]  # Rows in each, over all the spills.


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`recipe` has absolute URLs and what a frozen state adds; `recorded` is as it was given."""

    recipe: Recipe
    recorded: dict[str, Any] = field(default_factory=dict)
    build_key: str = ""
    format: str = ""
    classes: list[str] | None = None
    base: str = ""  # Stands for the dataset that this build replaces.
    reusable: bool = False  # Whether that dataset is whole, so that its tasks can be reused.
    content_type: str = CONTENT_TYPE
    rounds: list[str] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    labels: Input | None = None
    named: list[File] = field(default_factory=list)  # The images that the inputs list.
    inherited: str | None = None  # For existing records: the state to store instead, if any.
    schema: dict[str, Any] | None = None
    layout: Layout | None = None
    frozen: State | None = None  # From --like or the last version, until it has been applied.
    refitted: bool = True
    state: State | None = None
    tasks: list[Task] = field(default_factory=list)
    strata: Strata | None = None
    warnings: list[str] = field(default_factory=list)
    tasks_run: int = 0
    kept: list[str] = field(default_factory=list)  # Files under _work/ that a later build can use.
    receipts: list[Receipt] = field(default_factory=list)
    shuffles: dict[str, Shuffle] = field(default_factory=dict)
    shards: list[ShardPlan] = field(default_factory=list)
