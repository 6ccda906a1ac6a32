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
from recordbeam.building.summary import BuildResult, Statistics, summarise, warnings_about
from recordbeam.dataset import index, versions
from recordbeam.dataset import manifest as manifests
from recordbeam.dataset.manifest import Entry, Manifest, Shard
from recordbeam.dataset.versions import Commit, Snapshot
from recordbeam.errors import NoInputError, RecordbeamError, StorageError
from recordbeam.storage.files import Storage, shown
from recordbeam.wire.codec import CONTENT_TYPE


def publish(storage: Storage, plan: Plan, files: Sequence[Shard], run: str) -> BuildResult:
    """Publishes the files that hold the plan's shards. Readers see the old dataset or the new."""
    url = plan.recipe.output or ""
    _require_same_inputs(storage, plan)
    with storage.lock(url):
        output = Output.look(storage, url, plan.recipe.versioned)
        dataset = output.dataset
        if identity(dataset) == plan.base:
            manifest, sources = _assemble(storage, plan, files)
            publisher = _publish_version if plan.recipe.versioned else _publish_plain
            dataset = publisher(storage, output, manifest, sources, run)
            ours = not dataset.commit or dataset.commit.run == run
            with contextlib.suppress(StorageError):  # The next build tidies what is left.
                made = {source for source in sources.values() if source.startswith("_work/")}
                storage.delete(url, sorted({*output.spent_work(plan.kept, run), *made}))
        elif dataset and dataset.manifest.build_key == plan.build_key and output.whole:
            # This very step, repeated; or a rival with the same result.
            ours = bool(dataset.commit and dataset.commit.run == run)
            output = replace(output, dataset=None) if ours else output
        else:
            raise overtaken(url)
    changed = ours and (not output.whole or _content(output.dataset) != _content(dataset))
    tasks = plan.tasks_run, len(plan.receipts) - plan.tasks_run
    return summarise(storage, dataset, changed, *tasks)


def _content(dataset: Snapshot | None) -> object:
    own = dataset and dataset.manifest
    return own and (own.channels, own.classes)


def _require_same_inputs(storage: Storage, plan: Plan) -> None:
    paths = [*plan.recipe.inputs, *filter(None, [plan.recipe.labels])] if plan.inputs else []
    now = {file.url: file for path in paths for file in storage.expand(path).values()}
    for input in filter(None, (*plan.inputs, plan.labels)):
        require_unchanged(input, now.get(input.file.url))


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
    )
    inputs = {
        i.shown: {"size": i.file.size, "stamp": i.file.stamp}
        for i in filter(None, (*plan.inputs, plan.labels))
    }
    meta = {
        "inputs": json.dumps(inputs, indent=0).encode(),
        "statistics": documents.dump(statistics),
    }
    if plan.state:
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
    storage: Storage, output: Output, manifest: Manifest, sources: dict[str, str], run: str
) -> Snapshot:
    url, dataset = output.url, Snapshot(output.url, manifest)
    try:
        _place(storage, output, "", manifest, sources)
        # An object store has no lock, so this narrows the race as far as it can be narrowed.
        if identity(versions.find(storage, url)) not in (
            identity(output.dataset),
            identity(dataset),
        ):
            raise overtaken(url)
        storage.write(f"{url}/{manifests.NAME}", manifest.dump())
    except RecordbeamError:
        if identity(now := versions.find(storage, url)) != identity(
            dataset
        ):  # Else only the reply was lost.
            theirs = {entry.path for entry in now.manifest.entries()} if now else set()
            with contextlib.suppress(StorageError):
                storage.delete(url, [path for path in sources if path not in theirs])
            raise
    storage.delete(url, output.strays(dataset))
    return dataset


def _publish_version(
    storage: Storage, output: Output, manifest: Manifest, sources: dict[str, str], run: str
) -> Snapshot:
    url, data, before = output.url, manifest.dump(), output.dataset and output.dataset.commit
    number = before.number + 1 if before else 1
    prefix = f"versions/{number:08d}-{manifests.checksum(data)[:8]}/"
    _place(storage, output, prefix, manifest, sources)
    storage.write(f"{url}/{prefix}{manifests.NAME}", data)
    commit = Commit(
        number, prefix.split("/")[1], datetime.now(UTC).isoformat(timespec="seconds"), run
    )
    if not storage.create(f"{url}/{versions.commit_path(number)}", commit.dump()):
        winner = versions.read_commit(storage, url, number)
        if winner.id != commit.id:
            storage.delete(url, [prefix + path for path in (manifests.NAME, *sources)])
            raise overtaken(url)
        commit = winner
    write_hint(storage, url, commit)
    return Snapshot(f"{url}/versions/{commit.id}", manifest, commit)


def write_hint(storage: Storage, url: str, commit: Commit) -> None:
    """latest.json is for shell scripts. Our readers list the commits instead."""
    with contextlib.suppress(StorageError):
        storage.write(f"{url}/latest.json", commit.dump())


def repair(storage: Storage, output: Output) -> None:
    """Finishes the tidying of a build that was killed just after it published."""
    dataset, url = output.dataset, output.url
    assert dataset is not None
    leftovers = output.strays(dataset) + [n for n in output.files if n.startswith("_work/parts/")]
    hint = dataset.commit and (
        "latest.json" not in output.files
        or storage.read(f"{url}/latest.json") != dataset.commit.dump()
    )
    if not (leftovers or hint):
        return
    with storage.lock(url):
        if identity(versions.find(storage, url)) != identity(dataset):
            return
        if hint and dataset.commit:
            write_hint(storage, url, dataset.commit)
        # Newer files may be those of a build that is running now.
        published = output.files[f"{output.prefix}{manifests.NAME}"].modified
        running = any(
            n.startswith("_work/runs/") and n.endswith("/plan.json") and f.modified > published
            for n, f in output.files.items()
        )
        storage.delete(
            url,
            [
                n
                for n in leftovers
                if not running
                or (output.files[n].modified < published and not n.startswith("_work/"))
            ],
        )
