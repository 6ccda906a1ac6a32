"""Committing: place a dataset's files, check them, and switch readers over in one step."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from recordbeam.dataset import manifest as manifests
from recordbeam.dataset import versions
from recordbeam.dataset.cleanup import tidy
from recordbeam.dataset.manifest import Manifest
from recordbeam.dataset.output import Output, identity, overtaken
from recordbeam.dataset.versions import Commit, Snapshot
from recordbeam.errors import NoInputError, RecordbeamError, StorageError
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import shown

Check = Callable[[], None]


@dataclass(frozen=True)
class Committed:
    before: Output
    dataset: Snapshot
    warnings: list[str]


def commit(
    storage: Storage,
    url: str,
    manifest: Manifest,
    sources: dict[str, str],
    *,
    versioned: bool,
    base: str,
    run: str,
    kept: Collection[str] | None,
    check: Check,
) -> Committed | None:
    """Readers see the old dataset or the new. None if the folder no longer holds `base`.

    `sources` says where each file of the manifest is now, relative to the folder. `kept` is what
    stays of the cache, or None for all. `check` runs last before the switch, and may raise.
    """
    with storage.lock(url):
        before = Output.look(storage, url, versioned)
        if identity(before.dataset) != base:
            return None
        if not versioned:
            dataset = _publish_plain(storage, before, manifest, sources, check)
        elif version := _publish_version(storage, before, manifest, sources, run, check):
            dataset = version
        else:
            return None
        after = Output.listed(storage, url)
        if not (dataset.commit or (identity(after.dataset) == identity(dataset) and after.whole)):
            raise StorageError(
                f"{shown(url)}: another build replaced files there at the same moment. Run the "
                "command again, and pass --versioned where builds can overlap."
            )
        return Committed(before, dataset, tidy(storage, after, kept, run))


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
    storage: Storage, output: Output, manifest: Manifest, sources: dict[str, str], check: Check
) -> Snapshot:
    url, dataset = output.url, Snapshot(output.url, manifest)
    ours = identity(dataset)
    try:
        _place(storage, output, "", manifest, sources)
        # An object store has no lock, so this narrows the race as far as it can be narrowed.
        if identity(versions.find(storage, url)) not in (identity(output.dataset), ours):
            raise overtaken(url)
        check()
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
    storage: Storage,
    output: Output,
    manifest: Manifest,
    sources: dict[str, str],
    run: str,
    check: Check,
) -> Snapshot | None:
    """None if another build took the number first."""
    url, data, before = output.url, manifest.dump(), output.dataset and output.dataset.commit
    number = before.number + 1 if before else 1
    id = f"{number:08d}-{manifests.checksum(data)[:8]}"
    _place(storage, output, f"versions/{id}/", manifest, sources)
    storage.write(f"{url}/versions/{id}/{manifests.NAME}", data)
    commit = Commit(number, id, datetime.now(UTC).isoformat(timespec="seconds"), run)
    check()
    won = storage.create(f"{url}/{versions.commit_path(number)}", commit.dump())
    return Snapshot(f"{url}/versions/{id}", manifest, commit) if won else None
