"""For the commands that take all of a dataset's channels unless one is named."""

from recordbeam.dataset.locate import Located, PathLike, find_dataset, locate
from recordbeam.dataset.versions import Snapshot
from recordbeam.errors import UsageError
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import shown


def find_channels(
    storage: Storage, path: PathLike, channel: str | None, version: int | str | None
) -> tuple[Snapshot | None, list[str]]:
    """The dataset that a path names, if any, and the channels that are meant."""
    snapshot, named = find_dataset(storage, path, version)
    if snapshot and (named or channel):
        located = locate(storage, path, channel, version)
        return located.snapshot, [str(located.channel)]
    return snapshot, list(snapshot.manifest.channels) if snapshot else []


def refuse_as_output(url: str, located: Located) -> None:
    """Keeps a command from replacing what it reads, or leaving a stray file in a dataset."""
    if any(file.url == url for file in located.files):
        raise UsageError(f"{shown(url)} is being read. Give another name with -o.")
    if located.snapshot and url.startswith(f"{located.snapshot.root}/"):
        raise UsageError(
            f"{shown(url)} lies in the dataset, whose folder is for its own files alone. "
            "Give a path outside it with -o."
        )
