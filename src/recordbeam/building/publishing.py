"""Publishing: place the files, check them, and switch readers over in one step."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from recordbeam.building import ledger
from recordbeam.building.parts import store
from recordbeam.building.plan import Plan
from recordbeam.building.processing import require_unchanged
from recordbeam.dataset import documents, index, versions
from recordbeam.dataset.cleanup import tidy
from recordbeam.dataset.commit import commit
from recordbeam.dataset.manifest import Entry, Manifest, Shard
from recordbeam.dataset.output import Output, identity, overtaken
from recordbeam.dataset.versions import Snapshot
from recordbeam.features.tally import Tally
from recordbeam.formats.inputs import look_up
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import shown
from recordbeam.summary.result import (
    BuildResult,
    Statistics,
    statistics_of,
    summarise,
)
from recordbeam.wire.codec import CONTENT_TYPE


def publish(storage: Storage, plan: Plan, files: Sequence[Shard], run: str) -> BuildResult:
    """Publishes the files that hold the plan's shards. Readers see the old dataset or the new."""
    url = plan.recipe.output or ""
    _require_same_inputs(storage, plan)
    manifest, sources = _assemble(storage, plan, files)
    done = commit(
        storage,
        url,
        manifest,
        sources,
        versioned=plan.recipe.versioned,
        base=plan.base,
        run=run,
        kept=plan.kept,
        check=lambda: None,
    )
    if not done:
        with storage.lock(url):
            return _concede(storage, plan, Output.listed(storage, url), run)
    before, dataset, notes = done.before, done.dataset, done.warnings
    changed = not before.whole or _content(before.dataset) != _content(dataset)
    result = summarise(storage, dataset, changed, *_tasks(plan))
    return replace(result, warnings=[*result.warnings, *notes])


def concluded(storage: Storage, plan: Plan, run: str) -> BuildResult | None:
    """None while the plan can still be published. Else the same result, or it raises."""
    url = plan.recipe.output or ""
    if identity(versions.find(storage, url)) == plan.base:
        return None
    with storage.lock(url):
        return _concede(storage, plan, Output.listed(storage, url), run)


def is_built(storage: Storage, plan: Plan, output: Output) -> bool:
    """Whether the output already holds what the plan would make."""
    if not (dataset := output.dataset) or dataset.manifest.build_key != plan.build_key:
        return False
    return output.whole and (not plan.recipe.refit or statistics_of(storage, dataset).refitted)


def _concede(storage: Storage, plan: Plan, output: Output, run: str) -> BuildResult:
    """Something was published since the plan: by a rival, or by an earlier try of this step."""
    notes = tidy(storage, output, None, run) if output.whole else []
    if not (output.dataset and is_built(storage, plan, output)):
        raise overtaken(output.url)
    if output.dataset.commit and output.dataset.commit.run == run:
        result = summarise(storage, output.dataset, True, *_tasks(plan))
    else:
        result = summarise(storage, output.dataset)
    return replace(result, warnings=[*result.warnings, *notes])


def _tasks(plan: Plan) -> tuple[int, int]:
    return plan.tasks_run, len(plan.receipts) - plan.tasks_run


def _content(dataset: Snapshot | None) -> object:
    own = dataset and dataset.manifest
    return own and (own.channels, own.classes)


def _require_same_inputs(storage: Storage, plan: Plan) -> None:
    paths = [*plan.recipe.inputs, *filter(None, [plan.recipe.labels])] if plan.inputs else []
    now = {file.url: file for path in paths for file in storage.expand(path).values()}
    files = [input.file for input in filter(None, (*plan.inputs, plan.labels))] + plan.named
    now |= look_up(storage, (file.url for file in files if file.url not in now))
    for file in files:
        require_unchanged(file, now.get(file.url))


def _assemble(
    storage: Storage, plan: Plan, files: Sequence[Shard]
) -> tuple[Manifest, dict[str, str]]:
    """The manifest, and where each of its files is now, relative to the output folder."""
    url, sources, tally = plan.recipe.output or "", {}, Tally()

    def at(path: str, entry: Entry) -> Entry:
        sources[path] = entry.path
        return Entry(path, entry.bytes, entry.checksum)

    channels: dict[str, list[Shard]] = {name: [] for name in plan.recipe.split}
    for own, file in zip(plan.shards, files, strict=True):
        shards, protobuf = channels[own.channel], plan.content_type == CONTENT_TYPE
        stem = f"{own.channel}/part-{len(shards):05d}-{file.checksum[:8]}"
        seek = file.index and at(f"index/{stem}.sizes", file.index) if protobuf else None
        if not protobuf:  # Keys run on through the channel.
            text = index.dump_idx(index.shard_offsets(storage, url, file), own.first)
            seek = at(f"index/{stem}.idx", store(storage, url, text))
        shards.append(
            replace(file, path=at(f"{stem}.{'pbr' if protobuf else 'rec'}", file).path, index=seek)
        )
    for receipt in plan.receipts:
        tally.add(receipt.tally)
    statistics = Statistics.of(tally, plan.state, plan.refitted, plan.warnings, len(plan.receipts))
    inputs = {
        i.shown: {"size": i.file.size, "stamp": i.file.stamp}
        for i in filter(None, (*plan.inputs, plan.labels))
    }
    inputs |= {shown(file.url): {"size": file.size, "stamp": file.stamp} for file in plan.named}
    meta = {
        "inputs": json.dumps(inputs, indent=0).encode(),
        "statistics": documents.dump(statistics),
    }
    if plan.inherited:
        meta["state"] = plan.inherited.encode()
    elif plan.state and plan.inherited is None:
        meta["state"] = documents.dump(plan.state)
    if plan.inputs and not plan.recipe.shuffle:
        meta["tasks"] = ledger.dump(plan.receipts)
    stored = {name: store(storage, url, data) for name, data in meta.items()}
    manifest = Manifest(
        content_type=plan.content_type,
        feature_dim=tally.feature_dim,
        features=tally.features,
        labels=tally.labels,
        uid=tally.uid,
        classes=plan.state.classes if plan.state and tally.labels else None,
        rows_read=tally.rows_read,
        rows_rejected=tally.rows_rejected,
        channels=channels,
        recipe=plan.recorded,
        build_key=plan.build_key,
        meta={name: at(f"meta/{name}-{own.checksum}.json", own) for name, own in stored.items()},
        rejected=[at(ledger.rejected_path(own), own) for r in plan.receipts for own in r.rejected],
    )
    return manifest, sources
