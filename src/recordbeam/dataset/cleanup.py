"""Clearing away what builds leave behind, without taking anything that a running one needs."""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Collection

from recordbeam.dataset import versions
from recordbeam.dataset.output import VERSION_FILE, Output, identity, is_work, run_prefix
from recordbeam.errors import RecordbeamError
from recordbeam.storage.files import Storage

# Results of the passes before writing. They are small, and spare the next build those passes.
CACHE = re.compile(r"_work/(scan|count|fit)/[0-9a-f]+\.jsonl")


def version_folders(output: Output) -> dict[str, list[str]]:
    """The files that builds wrote under versions/, committed or not, by the version's id."""
    folders = collections.defaultdict(list)
    for name in output.files:
        if match := VERSION_FILE.fullmatch(name):
            folders[match["id"]].append(name)
    return folders


def void_versions(storage: Storage, output: Output) -> list[str]:
    """The files of folders that can never be read: their number is another's, or was pruned."""
    folders, void = version_folders(output), []
    rivals = collections.Counter(int(id[:8]) for id in folders)
    for id, names in folders.items():
        number = int(id[:8])
        if not (commit := output.files.get(versions.commit_path(number))):
            continue
        if not commit.size or (
            rivals[number] > 1 and versions.read_commit(storage, output.url, number).id != id
        ):
            void += names
    return void


def _spent_work(output: Output, kept: Collection[str] | None, run: str) -> list[str]:
    """Runs share their work, so all of it stays while one of them can still publish."""
    work = [n for n in output.files if is_work(n) and not n.startswith(f"_work/runs/{run}/")]
    contender = f"_work/runs/{run_prefix(identity(output.dataset))}"
    if any(name.startswith(contender) for name in work):
        return [n for n in work if n.startswith("_work/runs/") and not n.startswith(contender)]
    return [n for n in work if not (CACHE.fullmatch(n) and (kept is None or n in kept))]


def _stale_hint(storage: Storage, output: Output) -> bytes | None:
    """latest.json is for shell scripts. Our readers list the commits instead."""
    if not (commit := output.dataset and output.dataset.commit):
        return None
    now = "latest.json" in output.files and storage.read(f"{output.url}/latest.json")
    return None if now == commit.dump() else commit.dump()


def tidy(
    storage: Storage, output: Output, kept: Collection[str] | None = None, run: str = ""
) -> list[str]:
    """Ends a build that published, or that was killed after it had. Returns any warning.

    The caller has held the lock since `output` was listed. `kept` is what stays of the cache.
    """
    url = output.url
    try:
        storage.delete(url, output.strays(output.dataset))
        if hint := _stale_hint(storage, output):
            storage.write(f"{url}/latest.json", hint)
        storage.delete(url, [*void_versions(storage, output), *_spent_work(output, kept, run)])
    except RecordbeamError as error:
        return [f"the dataset is published, but old files remain beside it. {error}"]
    return []


def repair(storage: Storage, output: Output) -> list[str]:
    """Tidies, for a build that has nothing else to do. Usually that writes nothing."""
    with contextlib.suppress(RecordbeamError):
        if not (
            output.strays(output.dataset)
            or _spent_work(output, None, "")
            or void_versions(storage, output)
            or _stale_hint(storage, output)
        ):
            return []
    with storage.lock(output.url):
        return tidy(storage, Output.listed(storage, output.url))
