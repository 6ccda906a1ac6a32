"""What a build reports: its result, its warnings, and the verdict of --for."""

from __future__ import annotations

import collections
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from recordbeam.building import documents
from recordbeam.building.receipts import Tally
from recordbeam.checks.facts import Facts
from recordbeam.checks.rules import Channel, Verdict, judge
from recordbeam.dataset.manifest import read_entry
from recordbeam.dataset.versions import Snapshot
from recordbeam.features.state import State
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import Storage
from recordbeam.wording import counted, listed


@dataclass(frozen=True)
class ChannelResult:
    path: str
    rows: int
    shards: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    """What `recordbeam build --json` prints. After a dry run, the counts are estimates."""

    changed: bool  # Whether the shards differ from those that were there.
    feature_dim: int | None
    content_type: str
    rows_read: int
    rows_written: int
    rows_rejected: int
    tasks_run: int
    tasks_reused: int
    channels: dict[str, ChannelResult]
    version: int | None = None
    classes: list[str] | None = None
    label_width: int | None = None  # The most labels in a record, where any has several.
    index_base: int | None = None
    unseen_rates: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    sagemaker: Verdict | None = None  # With --for: the hyperparameters and channel settings.
    preview: str | None = None  # With --dry-run.
    submitted: str | None = None  # Names a job that was not waited for. Its counts are all 0.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Statistics:
    """meta/statistics: counts of cells by column, over the rows that were written."""

    missing: dict[str, int]
    unseen: dict[str, int]
    rounded: dict[str, int]
    warnings: list[str] = field(default_factory=list)
    facts: dict[str, Facts] = field(default_factory=dict)
    refitted: bool = True
    tasks: int = 0
    index_base: int | None = None
    label_width: int | None = None


def statistics_of(storage: Storage, dataset: Snapshot) -> Statistics:
    if not (entry := dataset.manifest.meta.get("statistics")):
        return Statistics({}, {}, {})
    return documents.parse(Statistics, read_entry(storage, dataset.root, entry), entry.path)


def verdict_on(
    recipe: Recipe,
    facts: Mapping[str, Facts],
    shards: Mapping[str, int],
    root: str,
    content_type: str,
    classes: list[str] | None,
) -> Verdict | None:
    if not recipe.algorithm:
        return None
    channels = {
        name: Channel(f"{root}/{name}/", count, facts.get(name, Facts()))
        for name, count in shards.items()
    }
    return judge(
        recipe.algorithm,
        channels,
        content_type=content_type,
        objective=recipe.objective,
        classes=classes,
    )


def summarise(
    storage: Storage,
    dataset: Snapshot,
    changed: bool = False,
    tasks_run: int = 0,
    tasks_reused: int | None = None,
) -> BuildResult:
    manifest, statistics = dataset.manifest, statistics_of(storage, dataset)
    channels = {
        name: ChannelResult(
            f"{dataset.root}/{name}", manifest.rows(name), len(shards), sum(s.bytes for s in shards)
        )
        for name, shards in manifest.channels.items()
    }
    recipe = Recipe(
        algorithm=manifest.recipe.get("algorithm"), objective=manifest.recipe.get("objective")
    )
    shards = {name: channel.shards for name, channel in channels.items()}
    verdict = verdict_on(
        recipe, statistics.facts, shards, dataset.root, manifest.content_type, manifest.classes
    )
    return BuildResult(
        changed=changed,
        feature_dim=manifest.feature_dim,
        content_type=manifest.content_type,
        rows_read=manifest.rows_read,
        rows_written=manifest.rows(),
        rows_rejected=manifest.rows_rejected,
        tasks_run=tasks_run,
        tasks_reused=statistics.tasks if tasks_reused is None else tasks_reused,
        channels=channels,
        version=dataset.commit.number if dataset.commit else None,
        classes=manifest.classes,
        label_width=statistics.label_width,
        index_base=statistics.index_base,
        unseen_rates={name: count / manifest.rows() for name, count in statistics.unseen.items()},
        warnings=[*statistics.warnings, *(verdict.warnings if verdict else ())],
        sagemaker=verdict,
    )


def _by_column(counts: Mapping[str, int], rows: int | None = None) -> str:
    most = collections.Counter(counts).most_common(8)
    shown = ", ".join(
        f'{n:,}{f" ({n / rows:.1%})" if rows else ""} in "{name}"' for name, n in most
    )
    return shown + (f", and others in {len(counts) - 8} more columns" if len(counts) > 8 else "")


def warnings_about(tally: Tally, state: State | None, refitted: bool) -> list[str]:
    """Everything that happened to the data and that the user did not spell out."""
    found, counts = [], tally.counts
    written = tally.rows_read - tally.rows_rejected
    blocks = list(state.blocks()) if state else []
    numbers = {
        block.name for block in blocks if block.kind in ("number", "vector") and block.fill is None
    }
    if nans := {name: n for name, n in counts.get("missing", {}).items() if name in numbers}:
        found.append(
            f"{counted(sum(nans.values()), 'missing value')} became NaN: {_by_column(nans)}. Most "
            "algorithms refuse NaN; --fill replaces it."
        )
    if infinite := counts.get("infinite"):
        found.append(f"values are infinite: {_by_column(infinite)}. --clip limits them.")
    if rounded := counts.get("rounded"):
        found.append(
            f"large whole numbers were rounded: {_by_column(rounded)}. float32 is exact up to "
            "16777216, and --dtype float64 up to 2^53; --id and --one-hot keep any."
        )
    if not refitted and (unseen := counts.get("unseen")):
        found.append(
            f"values were not seen when the state was fitted: {_by_column(unseen, written)}. "
            "They share their column's last position; --refit starts afresh."
        )
    if skipped := counts.get("skipped"):
        kinds = {kind: f"{kind} line" if kind in ("empty", "title") else kind for kind in skipped}
        found.append(f"passed over: {', '.join(counted(n, kinds[k]) for k, n in skipped.items())}.")
    found += list(counts.get("doubts", ()))[:5]
    if tally.rows_rejected:
        found.append(
            f"{counted(tally.rows_rejected, 'bad row')} went to rejected/. The first is "
            f"{tally.first_rejected}."
        )
    if not state:
        return found
    if state.index_base is not None and "weight" in state.columns.labels:
        found.append(
            "a pair that opens a line was read as label:weight. If the rows have no label, "
            "pass --no-label."
        )
    if state.positive and tally.labels and sum(counts.get("positive", {}).values()) in (0, written):
        found.append(f"--positive {state.positive} gives every row the same label.")
    vocabularies = {f'categories of "{block.name}"': block.categories for block in blocks}
    for what, words in {"classes": state.classes, **vocabularies}.items():
        if alike := _lookalikes(words or []):
            found.append(
                f"the {what} {listed(alike, 6)} differ only in letter case, Unicode form or a "
                "final full stop, and are kept apart."
            )
    return found


def _lookalikes(words: list[str]) -> list[str]:
    texts = [word for word in words if not (word.isascii() and word.isdigit())]
    plain = [unicodedata.normalize("NFKC", word).casefold().rstrip(".") for word in texts]
    counts = collections.Counter(plain)
    return [
        word for own, word in sorted(p for p in zip(plain, texts, strict=True) if counts[p[0]] > 1)
    ]
