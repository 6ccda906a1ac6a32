"""Writing a file so that it appears whole, or not at all."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import uuid
from typing import TYPE_CHECKING, Any

from recordbeam.storage.disk import sync
from recordbeam.storage.urls import is_local, parent

if TYPE_CHECKING:
    from recordbeam.storage.files import Storage

TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")  # The name of a local file still being written.


class Upload:
    """A file being written on the local disk. Without `commit`, nothing appears anywhere."""

    def __init__(self, storage: Storage, near: str) -> None:
        self._storage, self._near = storage, near
        self._flushing = 0  # Up to this offset.
        with storage.errors(near, "write it"):
            folder = parent(near) if is_local(near) else tempfile.gettempdir()
            self._path = f"{folder}/.{uuid.uuid4().hex}.tmp"
            os.makedirs(folder or "/", exist_ok=True)
            self.file = open(self._path, "xb")  # noqa: SIM115

    def __enter__(self) -> Upload:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def write(self, data: Any) -> int:
        with self._storage.errors(self._near, "write it"):
            return self.file.write(data)

    def start_flush(self) -> None:
        """Has the system start on what is new, so that making the file durable later is quick."""
        if is_local(self._near) and hasattr(os, "posix_fadvise"):
            end = self.file.tell()
            with contextlib.suppress(OSError):  # It is only advice. Linux keeps unwritten pages.
                os.posix_fadvise(self.file.fileno(), self._flushing, 0, os.POSIX_FADV_DONTNEED)
            self._flushing = end

    def commit(self, url: str, *, durable: bool = True, exclusive: bool = False) -> None:
        """Gives the file its URL. With `durable`, a local one also outlives a power cut."""
        with self._storage.errors(url, "write it"):
            self.file.close()
            if not is_local(url):
                self._storage.put(self._path, url)
            else:
                if durable:
                    sync(self._path)
                (os.link if exclusive else os.replace)(self._path, url)
                if durable:
                    sync(parent(url) or "/")
        self.discard()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        with contextlib.suppress(OSError):
            os.remove(self._path)
