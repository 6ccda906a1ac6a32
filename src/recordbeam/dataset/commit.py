"""Committing: place a dataset's files, check them, and switch readers over in one step."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from recordbeam.dataset import manifest as manifests
from recordbeam.dataset import versions
from recordbeam.dataset.cleanup import tidy
from recordbeam.dataset.manifest import Entry, Manifest
from recordbeam.dataset.output import Output, identity, is_in_place, overtaken, write_journal
from recordbeam.dataset.versions import Commit, Snapshot
from recordbeam.errors import NoInputError, RecordbeamError, StorageError, UsageError
from recordbeam.storage.disk import link_above
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import parent, shown
from recordbeam.wording import listed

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
        if versioned:
            dataset = _publish_version(storage, before, manifest, sources, run, check)
        else:
            dataset = _publish_plain(storage, before, manifest, sources, check)
        if dataset is None:
            return None
        after = Output.listed(storage, url)
        if not (dataset.commit or (identity(after.dataset) == identity(dataset) and after.whole)):
            raise StorageError(
                f"{shown(url)}: another build replaced files there at the same moment. Run the "
                "command again, and pass --versioned where builds can overlap."
            )
        return Committed(before, dataset, tidy(storage, after, kept, run))


def _place(
    storage: Storage, url: str, prefix: str, entries: list[Entry], sources: dict[str, str]
) -> None:
    """Puts each file at the prefix and its path, and checks that it has arrived."""
    if not entries:
        return

    def place(entry: Entry) -> None:
        source, target = f"{url}/{sources[entry.path]}", f"{url}/{prefix}{entry.path}"
        try:
            if source != target:
                storage.place(source, target, entry.bytes)
        except NoInputError:
            raise StorageError(
                f"{shown(source)} was removed before it could be published. Run the command again."
            ) from None

    storage.each(url, place, entries)
    found = storage.tree(f"{url}/{prefix}".rstrip("/"))
    for entry in entries:
        if not (file := found.get(entry.path)) or file.size != entry.bytes:
            raise StorageError(
                f"{shown(url)}/{prefix}{entry.path} did not arrive whole. Run the command again."
            )


def _entries(manifest: Manifest) -> dict[str, Entry]:
    return {entry.path: entry for entry in manifest.entries()}


def _require_room(storage: Storage, output: Output, manifest: Manifest) -> None:
    """Refuses to write through a link, over a file of the user's, or beside one in a channel."""
    url, entries = output.url, _entries(manifest)
    for path in entries:
        if link := link_above(url, path):
            raise UsageError(
                f"{shown(url)}/{link} is a link, and a build never writes through one. Remove "
                "the link, or build into another folder."
            )
    channels = {*manifest.channels, *manifest.side_channels}
    in_the_way = [
        name
        for name in output.copies
        if parent(name) in channels
        and not (name in entries and is_in_place(storage, output.files[name], entries[name]))
    ]
    if in_the_way:
        raise UsageError(
            f"{shown(url)} holds files that its manifest does not list, and that training would "
            f"read with their channel: {listed(in_the_way, 3)}. Move or delete them."
        )


def _publish_plain(
    storage: Storage, output: Output, manifest: Manifest, sources: dict[str, str], check: Check
) -> Snapshot:
    url, dataset = output.url, Snapshot(output.url, manifest)
    _require_room(storage, output, manifest)
    old = _entries(output.dataset.manifest) if output.dataset else {}
    new = _entries(manifest)
    # The old dataset must stay whole up to the switch, so what overwrites a file of it waits.
    late = {path for path in new if path in old and old[path].checksum != new[path].checksum}
    write_journal(storage, url, [*output.strays, *old, *new])
    try:
        _place(storage, url, "", [new[path] for path in new if path not in late], sources)
        # An object store has no lock, so this narrows the race as far as it can be narrowed.
        now = versions.find(storage, url)
        if identity(now) not in (identity(output.dataset), identity(dataset)):
            raise overtaken(url)
        check()
        storage.write(f"{url}/{manifests.NAME}", manifest.dump())
    except RecordbeamError:
        now = versions.find(storage, url)
        # If the manifest has become ours, only the reply was lost.
        if identity(now) != identity(dataset) or identity(output.dataset) == identity(dataset):
            kept = {*output.copies, *(_entries(now.manifest) if now else ())}
            with contextlib.suppress(StorageError):
                storage.delete(url, [path for path in new if path not in kept])
            raise
    try:
        _place(storage, url, "", [new[path] for path in sorted(late)], sources)
    except StorageError as error:
        raise StorageError(
            f"the new records are published, but {listed(sorted(late), 3)} may still be the old "
            f"dataset's. {error}"
        ) from None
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
    url, data = output.url, manifest.dump()
    before = output.dataset and output.dataset.commit
    number = before.number + 1 if before else 1
    id = f"{number:08d}-{manifests.checksum(data)[:8]}"
    _place(storage, url, f"versions/{id}/", [*_entries(manifest).values()], sources)
    storage.write(f"{url}/versions/{id}/{manifests.NAME}", data)
    commit = Commit(number, id, datetime.now(UTC).isoformat(timespec="seconds"), run)
    check()
    won = storage.create(f"{url}/{versions.commit_path(number)}", commit.dump())
    return Snapshot(f"{url}/versions/{id}", manifest, commit) if won else None
