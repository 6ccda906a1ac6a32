"""Files under _work/parts/. Each is named by its checksum, so writing one twice does no harm."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xxhash

from recordbeam.building.receipts import Slice
from recordbeam.dataset import index
from recordbeam.dataset.manifest import Entry, Shard, checksum
from recordbeam.errors import DataError, NoInputError, StorageError
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import is_local, shown
from recordbeam.wire.rows import Blobs
from recordbeam.wire.spans import Array, offsets_of

FOLDER = "_work/parts"
_LOCAL_BYTES, _REMOTE_BYTES = 2**20, 32 * 2**20


class PartFile:
    """Nothing appears until `close`. Parts are flushed to disk only if they are published."""

    def __init__(self, storage: Storage, output: str) -> None:
        self._storage, self._output = storage, output
        self._upload = storage.upload(f"{output}/{FOLDER}/part")
        self._hash, self.bytes = xxhash.xxh3_64(), 0

    def write(self, data: Any) -> None:
        self._hash.update(data)
        self.bytes += self._upload.write(data)

    def close(self) -> Entry:
        entry = Entry(f"{FOLDER}/{self._hash.hexdigest()}", self.bytes, self._hash.hexdigest())
        self._upload.commit(f"{self._output}/{entry.path}", durable=False)
        return entry

    def discard(self) -> None:
        self._upload.discard()


def store(storage: Storage, output: str, data: bytes) -> Entry:
    entry = Entry(f"{FOLDER}/{checksum(data)}", len(data), checksum(data))
    storage.write(f"{output}/{entry.path}", data, durable=False)
    return entry


class RecordFile(PartFile):
    """A part of framed records, which can become a shard as it is."""

    def __init__(self, storage: Storage, output: str) -> None:
        super().__init__(storage, output)
        self._sizes: list[Array] = []
        self.rows = 0

    def add(self, records: Blobs) -> None:
        sizes = np.diff(records.offsets).astype(np.uint32)
        # Records of one size take no memory.
        self._sizes.append(
            np.broadcast_to(sizes[0], sizes.shape) if sizes.min() == sizes.max() else sizes
        )
        self.rows += len(records)
        self.write(records.data)

    def finish(self) -> Shard:
        entry, first = self.close(), int(self._sizes[0][0])
        if all(sizes.strides == (0,) or len(sizes) == 1 for sizes in self._sizes) and all(
            sizes[0] == first for sizes in self._sizes
        ):
            return Shard(entry.path, entry.bytes, entry.checksum, self.rows, first)
        sizes = store(
            self._storage, self._output, index.dump_sizes(offsets_of(np.concatenate(self._sizes)))
        )
        return Shard(entry.path, entry.bytes, entry.checksum, self.rows, None, sizes)


def read_exactly(storage: Storage, url: str, start: int, end: int) -> Array:
    data = b""
    with contextlib.suppress(NoInputError):  # That would blame the build's input.
        data = storage.read(url, start, end)
    if len(data) != end - start:
        raise StorageError(f"{shown(url)} was removed or cut short. Run the command again.")
    return np.frombuffer(data, np.uint8)


def read_slices(storage: Storage, output: str, slices: Iterable[Slice]) -> Iterator[Blobs]:
    """The records of the slices, in bounded blocks."""
    step = _LOCAL_BYTES if is_local(output) else _REMOTE_BYTES
    offsets_in = functools.lru_cache(4)(functools.partial(index.shard_offsets, storage, output))
    for own in slices:
        url, offsets = f"{output}/{own.part.path}", offsets_in(own.part)
        row, stop = own.first, own.first + own.rows
        while row < stop:
            end = min(max(int(np.searchsorted(offsets, offsets[row] + step)), row + 1), stop)
            data = read_exactly(storage, url, int(offsets[row]), int(offsets[end]))
            yield Blobs(data, offsets[row : end + 1] - offsets[row])
            row = end


def is_intact(storage: Storage, output: str, entry: Entry) -> bool:
    """Whether a file still has its content, which a power cut may have taken."""
    digest, url = xxhash.xxh3_64(), f"{output}/{entry.path}"
    step = _LOCAL_BYTES if is_local(output) else _REMOTE_BYTES
    for start in range(0, entry.bytes, step):
        digest.update(read_exactly(storage, url, start, min(start + step, entry.bytes)).data)
    return digest.hexdigest() == entry.checksum


def require_sound(storage: Storage, output: str, shard: Shard) -> None:
    """Of a published shard whose records a build reuses. A part was written moments ago."""
    if not shard.path.startswith(FOLDER) and not is_intact(storage, output, shard):
        raise DataError(
            f"{shown(output)}/{shard.path} is damaged: its checksum is not the manifest's. Delete "
            "that file, and the same command builds everything from the input again."
        )
