"""Publishing: place the files, check them, and switch readers over in one step."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from recordbeam.building import documents, ledger
from recordbeam.building.output import Output, identity, overtaken
from recordbeam.building.parts import store
from recordbeam.building.plan import Plan
from recordbeam.building.processing import require_unchanged
from recordbeam.building.receipts import Tally
from recordbeam.building.summary import (
    BuildResult,
    Statistics,
    statistics_of,
    summarise,
    warnings_about,
)
from recordbeam.building.tidying import tidy
from recordbeam.dataset import index, versions
from recordbeam.dataset import manifest as manifests
from recordbeam.dataset.manifest import Entry, Manifest, Shard
from recordbeam.dataset.versions import Commit, Snapshot
from recordbeam.errors import NoInputError, RecordbeamError, StorageError
from recordbeam.formats.source import look_up
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import shown
from recordbeam.wire.codec import CONTENT_TYPE


def publish(storage: Storage, plan: Plan, files: Sequence[Shard], run: str) -> BuildResult:
    """Publishes the files that hold the plan's shards. Readers see the old dataset or the new."""
    url = plan.recipe.output or ""
    _require_same_inputs(storage, plan)
    with storage.lock(url):
        before = Output.look(storage, url, plan.recipe.versioned)
        if identity(before.dataset) != plan.base:
            return _concede(storage, plan, before, run)
        manifest, sources = _assemble(storage, plan, files)
        if not plan.recipe.versioned:
            dataset = _publish_plain(storage, before, manifest, sources)
        elif version := _publish_version(storage, before, manifest, sources, run):
            dataset = version
        else:
            return _concede(storage, plan, Output.listed(storage, url), run)
        after = Output.listed(storage, url)
        if not (dataset.commit or (identity(after.dataset) == identity(dataset) and after.whole)):
            raise StorageError(
                f"{shown(url)}: another build replaced files there at the same moment. Run the "
                "command again, and pass --versioned where builds can overlap."
            )
        notes = tidy(storage, after, plan.kept, run)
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
    commit = output.dataset.commit
    if commit and commit.run == run:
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
    counts = {kind: dict(sorted(own.items())) for kind, own in tally.counts.items()}
    statistics = Statistics(
        missing=counts.get("missing", {}),
        unseen=counts.get("unseen", {}),
        rounded=counts.get("rounded", {}),
        warnings=[
            *plan.warnings,
            *warnings_about(replace(tally, counts=counts), plan.state, plan.refitted),
        ],
        facts=dict(sorted(tally.facts.items())),
        refitted=plan.refitted,
        tasks=len(plan.receipts),
        index_base=plan.state.index_base if plan.state else None,
        label_width=tally.label_width if tally.label_width > 1 else None,
    )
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


def _place(
    storage: Storage, output: Output, prefix: str, manifest: Manifest, sources: dict[str, str]
) -> None:
    url, sizes = output.url, {prefix + entry.path: entry.bytes for entry in manifest.entries()}

    def place(path: str) -> None:
        if sources[path] != prefix + path:
            try:
                storage.place(f"{url}/{sources[path]}", f"{url}/{prefix}{path}")
            except NoInputError:
                raise StorageError(
                    f"{shown(url)}/{sources[path]} was removed before it could be published. "
                    "Run the command again."
                ) from None

    storage.each(url, place, sources)
    found = storage.tree(f"{url}/{prefix}".rstrip("/"))
    for name, size in sizes.items():
        if not (file := found.get(name.removeprefix(prefix))) or file.size != size:
            raise StorageError(
                f"{shown(url)}/{name} did not arrive whole, so nothing was published. Run the "
                "command again."
            )


def _publish_plain(
    storage: Storage, output: Output, manifest: Manifest, sources: dict[str, str]
) -> Snapshot:
    url, dataset = output.url, Snapshot(output.url, manifest)
    ours = identity(dataset)
    try:
        _place(storage, output, "", manifest, sources)
        # An object store has no lock, so this narrows the race as far as it can be narrowed.
        if identity(versions.find(storage, url)) not in (identity(output.dataset), ours):
            raise overtaken(url)
        storage.write(f"{url}/{manifests.NAME}", manifest.dump())
    except RecordbeamError:
        now = versions.find(storage, url)
        # If the manifest has become ours, only the reply was lost.
        if identity(now) != ours or identity(output.dataset) == ours:
            theirs = {entry.path for entry in now.manifest.entries()} if now else set()
            with contextlib.suppress(StorageError):
                storage.delete(url, [path for path in sources if path not in theirs])
            raise
    return dataset


def _publish_version(
    storage: Storage, output: Output, manifest: Manifest, sources: dict[str, str], run: str
) -> Snapshot | None:
    """None if another build took the number first."""
    url, data, before = output.url, manifest.dump(), output.dataset and output.dataset.commit
    number = before.number + 1 if before else 1
    id = f"{number:08d}-{manifests.checksum(data)[:8]}"
    _place(storage, output, f"versions/{id}/", manifest, sources)
    storage.write(f"{url}/versions/{id}/{manifests.NAME}", data)
    commit = Commit(number, id, datetime.now(UTC).isoformat(timespec="seconds"), run)
    won = storage.create(f"{url}/{versions.commit_path(number)}", commit.dump())
    return Snapshot(f"{url}/versions/{id}", manifest, commit) if won else None
