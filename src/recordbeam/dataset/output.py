"""The output folder: what is in it, and whether a build may write there."""

from __future__ import annotations

import re
from dataclasses import dataclass

from recordbeam.dataset import manifest as manifests
from recordbeam.dataset import versions
from recordbeam.dataset.versions import Snapshot
from recordbeam.errors import DataError, StorageError, UsageError
from recordbeam.storage.files import File, Storage
from recordbeam.storage.uploads import TEMPORARY
from recordbeam.storage.urls import basename, shown
from recordbeam.wording import listed

_PLAIN = rf"{manifests.DATA_PATH.pattern}|manifest\.json"
VERSION_FILE = re.compile(rf"versions/(?P<id>{versions.VERSION_ID})/({_PLAIN})", re.ASCII)
_VERSIONED = rf"{VERSION_FILE.pattern}|{versions.COMMIT_PATH.pattern}|latest\.json"
_WORK = r"_work/(runs|parts|scan|count|fit|write|arrange)/[0-9a-f]{16,32}(/[a-z]+\.json|\.jsonl)?"
_HARMLESS = (".DS_Store", "Thumbs.db", ".gitkeep", ".gitignore")


def is_work(name: str) -> bool:
    return bool(re.fullmatch(_WORK, name) or TEMPORARY.fullmatch(basename(name)))


@dataclass(frozen=True)
class Output:
    """One listing of the folder, and the dataset in it."""

    url: str
    files: dict[str, File]
    dataset: Snapshot | None

    @classmethod
    def listed(cls, storage: Storage, url: str) -> Output:
        """The files come first, so that none of a newer dataset can pass for a stray."""
        return cls(url, storage.tree(url), versions.find(storage, url))

    @classmethod
    def look(cls, storage: Storage, url: str, versioned: bool) -> Output:
        """Refuses a folder that holds anything but a dataset of this layout, or part of one."""
        if storage.stat(url):
            raise UsageError(f"{shown(url)} is a file. The output is a folder: choose another.")
        files = storage.tree(url)
        own, other = map(re.compile, (_VERSIONED, _PLAIN) if versioned else (_PLAIN, _VERSIONED))
        foreign = [
            n for n in files if not (own.fullmatch(n) or is_work(n) or basename(n) in _HARMLESS)
        ]
        if foreign and all(map(other.fullmatch, foreign)) and foreign != [manifests.NAME]:
            raise UsageError(
                f"{shown(url)} holds a dataset that was built {'without' if versioned else 'with'} "
                "--versioned. Build it the same way, or into another folder."
            )
        try:
            dataset = None if foreign else versions.find(storage, url)
        except DataError:
            if set(files) != {manifests.NAME}:
                raise
            foreign = [manifests.NAME]
        if foreign:
            raise UsageError(
                f"{shown(url)} holds files that no build wrote: {listed(foreign, 3)}. "
                "Move them, or build into an empty folder."
            )
        return cls(url, files, dataset)

    @property
    def prefix(self) -> str:
        """Of the dataset's files, within the folder."""
        return f"{self.dataset.root}/"[len(self.url) + 1 :] if self.dataset else ""

    @property
    def whole(self) -> bool:
        """Whether there is a dataset, with every file that its manifest lists."""
        return self.dataset is not None and all(
            (file := self.files.get(self.prefix + entry.path)) and file.size == entry.bytes
            for entry in self.dataset.manifest.entries()
        )

    def strays(self, dataset: Snapshot | None) -> list[str]:
        """The shards and metadata of a plain layout that are not this dataset's."""
        own = {entry.path for entry in dataset.manifest.entries()} if dataset else set()
        return [
            name for name in self.files if manifests.DATA_PATH.fullmatch(name) and name not in own
        ]


def identity(dataset: Snapshot | None) -> str:
    """Changes whenever another build publishes."""
    if dataset is None:
        return ""
    return dataset.commit.id if dataset.commit else manifests.checksum(dataset.manifest.dump())


def run_prefix(base: str) -> str:
    """Starts the name of each run on that base, so a listing shows which can still publish."""
    return manifests.checksum(base.encode())[:8]


def overtaken(url: str) -> StorageError:
    return StorageError(
        f"{shown(url)}: another build published there while this one ran, so this one published "
        "nothing. Run the command again."
    )
