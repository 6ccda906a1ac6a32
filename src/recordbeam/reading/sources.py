"""Streaming the stored records of whatever a reader was given."""

import io
import os
from collections.abc import Iterator
from typing import IO

from recordbeam.dataset.locate import Located, PathLike
from recordbeam.errors import DataError, UsageError
from recordbeam.storage.files import Storage, shown
from recordbeam.wire.frames import Place, read_frames
from recordbeam.wire.rows import Blobs

Source = PathLike | bytes | bytearray | memoryview | IO[bytes]
Blocks = Iterator[tuple[Place, Blobs]]


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def stream_blocks(source: object) -> Blocks:
    """The records in bytes or in a binary file, from where it stands."""
    if isinstance(source, bytes | bytearray | memoryview):
        return read_frames(io.BytesIO(source), Place())
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise UsageError(
            f"cannot read records from {type(source).__name__}. Give a path, a URL, bytes, or a "
            'file opened with "rb".'
        )
    return read_frames(source, Place(str(getattr(source, "name", "<stream>"))))  # type: ignore[arg-type]


def file_blocks(storage: Storage, located: Located) -> Blocks:
    """The records of each file in turn. A shard must hold as many as its manifest says."""
    for number, file in enumerate(located.files):
        end = Place(shown(file.url))
        with storage.open(file) as stream, storage.errors(file.url, "read it"):
            for place, stored in read_frames(stream, end):
                yield place, stored
                end = place.after(stored, len(stored))
        if located.shards and end.record - 1 != (rows := located.shards[number].rows):
            raise DataError(
                f"{end}: the file ends here, but the manifest lists {rows:,} records in it. "
                "Copy or build the dataset again."
            )
