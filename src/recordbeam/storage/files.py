"""The one module that touches fsspec.

An exception inside `with fs.open(path, "wb")` publishes the partial file on every backend, so
nothing here writes that way: an object appears whole, or not at all.
"""

from __future__ import annotations

import contextlib
import errno
import glob
import io
import logging
import os
import random
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any, TypeVar

import fsspec

from recordbeam.errors import NoInputError, RecordbeamError, StorageError, UsageError
from recordbeam.storage import credentials, faults
from recordbeam.storage.uploads import Upload, sync
from recordbeam.storage.urls import absolute, basename, is_local, parent, protocol_of, shown

T = TypeVar("T")
R = TypeVar("R")

ATTEMPTS = 4
RETRY_SECONDS = 20  # From the first failure. The stores' own libraries have retried before that.
REMOTE_BLOCK_BYTES = 8 * 2**20
EXTRAS = {"s3": "s3", "gs": "gcp", "az": "azure"}
_STAMPS = ("generation", "ETag", "etag", "mtime", "created")  # In listings and look-ups alike.
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "created")
_FINAL = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, TypeError)
# Or else s3fs asks for a file's size before each whole read, and holds 500 MB for each upload.
_DEFAULTS = {"s3": {"max_concurrency": 1}}

# It logs a traceback, and then raises.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was listed. `stamp` changes whenever its content does."""

    url: str
    size: int
    stamp: str = ""
    modified: float = 0.0


class Storage:
    """Reads and writes by URL. It holds only options, so it pickles and survives a fork.

    Failures become NoInputError (nothing there) or StorageError, after retries if they may pass.
    """

    def __init__(self, options: Any = None) -> None:
        self.options = credentials.parse_options(options)

    def _fs(self, url: str) -> Any:
        protocol = protocol_of(url)
        family = credentials.family(protocol)
        if protocol == "file":
            return fsspec.filesystem("file")
        try:
            options = {
                **_DEFAULTS.get(family, {}),
                **fsspec.get_filesystem_class(protocol)._get_kwargs_from_urls(url),
                **self.options.get("", {}),
                **self.options.get(family, {}),
                "use_listings_cache": False,  # A stale size makes gcsfs and adlfs read short.
            }
        except ImportError as error:
            extra = EXTRAS.get(family)
            remedy = f"Install recordbeam with its [{extra}] extra." if extra else str(error)
            raise UsageError(f"{protocol}:// needs a package that is missing. {remedy}") from None
        except ValueError:
            raise UsageError(f"{shown(url)}: fsspec knows no protocol {protocol}://.") from None
        return fsspec.filesystem(protocol, **options)

    @contextlib.contextmanager
    def errors(self, url: str, doing: str, catch: type[Exception] = OSError) -> Iterator[None]:
        """Turns any failure of storage into one clear line."""
        try:
            yield
        except RecordbeamError:
            raise
        except (FileNotFoundError, NotADirectoryError) as error:
            if isinstance(error, NotADirectoryError) and doing == "write it":
                raise StorageError(
                    f"{shown(url)}: cannot write below a file. Choose another folder."
                ) from None
            raise NoInputError(
                f"{shown(url)}: cannot {doing}: no such file, folder or bucket. Check the path."
            ) from None
        except catch as error:
            remedy = "Check the storage and its options, then run the command again."
            if isinstance(error, PermissionError):
                remedy = "Check the permissions and credentials."
            elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                remedy = "The disk is full: free some space, then run the command again."
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            cause = credentials.redact(str(cause).splitlines()[0], self.options).rstrip(".")
            raise StorageError(f"{shown(url)}: cannot {doing}: {cause}. {remedy}") from None

    def _call(self, url: str, doing: str, action: Callable[[Any], T]) -> T:
        with self.errors(url, doing, Exception):  # Each store has exceptions of its own.
            fs, deadline, attempt = self._fs(url), 0.0, 0
            if is_local(url):
                return action(fs)
            while True:
                try:
                    return action(fs)
                except Exception as raised:
                    error, attempt = faults.plain(raised), attempt + 1
                    deadline = deadline or time.monotonic() + RETRY_SECONDS
                    if (
                        isinstance(error, _FINAL)
                        or attempt == ATTEMPTS
                        or time.monotonic() > deadline
                    ):
                        raise error from None
                time.sleep(0.1 * 2**attempt * (1 + random.random()))

    def each(self, url: str, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`action` on all items, several at once where requests to `url` are slow."""
        if is_local(url):
            return [action(item) for item in items]
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(action, items))

    def stat(self, url: str) -> File | None:
        """The file at `url`, or None if there is a folder or nothing."""
        try:
            info = self._call(url, "look it up", lambda fs: fs.info(url))
        except NoInputError:
            return None
        return None if info["type"] == "directory" else _file(url, info)

    def tree(self, folder: str) -> dict[str, File]:
        """Every file below a folder, by relative path, in path order. It takes one listing."""

        def find(fs: Any) -> dict[str, Any]:
            root = fs._strip_protocol(folder).rstrip("/") + "/"
            found = fs.find(folder, detail=True)
            if isinstance(found, list):  # What adlfs gives for a file.
                return {}
            return {n[len(root) :]: info for n, info in found.items() if n.startswith(root)}

        try:
            found = self._call(folder, "list it", find)
        except NoInputError:
            return {}
        files: dict[str, File] = {}
        for name, info in sorted(found.items()):
            url = f"{folder}/{name}"
            if info.get("islink") and os.path.isdir(url):
                if not absolute(os.path.realpath(parent(url)) + "/x").startswith(
                    absolute(os.path.realpath(url)) + "/"
                ):  # A link to a folder above it would never end.
                    files |= {f"{name}/{n}": file for n, file in self.tree(url).items()}
            elif name and not name.endswith("/") and info["type"] != "directory":
                files[name] = _file(url, info)
        return files

    def expand(self, url: str) -> dict[str, File]:
        """The files that a file, folder or glob names, by their path below its non-glob prefix.

        In folders, markers and hidden files (names that start with `_` or `.`) are passed over.
        """
        magic = protocol_of(url) not in ("http", "https") and glob.has_magic(url)
        if (not magic or is_local(url)) and (file := self.stat(url)):
            return {basename(url): file}
        if not magic or (is_local(url) and os.path.isdir(url)):
            return {name: file for name, file in self.tree(url).items() if not _hidden(name)}
        root = parent(re.split(r"[*?\[]", url)[0])
        pattern = url[len(root) + 1 :]
        match = re.compile(fsspec.utils.glob_translate(pattern)).match
        if is_local(url) and "**" not in pattern:  # Spares walking folders that cannot match.
            tops = sorted(glob.glob(glob.escape(root) + "/" + pattern.split("/")[0]))
            files: dict[str, File] = {}
            for top in map(absolute, tops):
                below = self.tree(top).values() if os.path.isdir(top) else [self.stat(top)]
                files |= {file.url[len(root) + 1 :]: file for file in below if file}
        else:
            files = self.tree(root)
        return {
            name: file
            for name, file in files.items()
            if not _hidden(name)
            and any(match(name[: m.start()]) for m in re.finditer(r"/|\Z", name))
        }

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        """The whole file, or the bytes from `start` up to `end`, in one request."""
        if start is not None and end is not None and start >= end:
            return b""

        def cat(fs: Any) -> bytes:
            try:
                return bytes(fs.cat_file(url, start=start, end=end))
            except Exception as error:
                if faults.status(error) == 416:  # It starts past the end.
                    return b""
                raise

        return self._call(url, "read it", cat)

    def open(self, file: File, buffer_bytes: int = REMOTE_BLOCK_BYTES) -> IO[bytes]:
        """A buffered, seekable reader. A remote one makes a ranged request for each buffer."""
        if is_local(file.url):
            with self.errors(file.url, "read it"):
                opened: IO[bytes] = self._fs(file.url).open(file.url, "rb")
                return opened
        return io.BufferedReader(_RangeReader(self, file), buffer_bytes)

    def upload(self, near: str) -> Upload:
        """A new file, to be given its URL, in the same folder as `near`, once it is whole."""
        return Upload(self, near)

    def write(self, url: str, data: bytes, *, durable: bool = True) -> None:
        """Creates or replaces a file, all at once."""
        if is_local(url):
            with self.upload(url) as upload:
                upload.write(data)
                upload.commit(url, durable=durable)
        else:
            self._call(url, "write it", lambda fs: fs.pipe_file(url, data))

    def create(self, url: str, data: bytes) -> bool:
        """Creates a file unless it exists. Returns whether it now holds `data`.

        The answer comes from reading it back, since a reply can be lost, and stores differ in how
        they refuse. So `data` must tell this writer from any other.
        """
        failure = None
        try:
            if is_local(url):  # fsspec's local "create" checks and then writes; a link is atomic.
                with self.upload(url) as upload:
                    upload.write(data)
                    upload.commit(url, exclusive=True)
            else:
                self._call(url, "write it", lambda fs: fs.pipe_file(url, data, mode="create"))
        except StorageError as error:
            failure = error
        if failure and not self.stat(url):
            raise failure
        return self.read(url) == data

    def place(self, source: str, target: str) -> None:
        """Makes `target` a durable copy of `source`: a hard link, or a copy on the server."""
        if not is_local(target):
            self._call(target, "copy to it", lambda fs: _copy(fs, source, target))
            return
        with self.errors(target, "write it"), open(source, "rb") as original:
            os.makedirs(parent(target), exist_ok=True)
            sync(source)
            with contextlib.suppress(FileNotFoundError):
                if os.path.samefile(source, target):
                    return
            try:
                os.link(source, target)
            except OSError:  # It exists, or the filesystem has no hard links.
                with self.upload(source) as upload:
                    shutil.copyfileobj(original, upload)
                    upload.commit(target)
            sync(parent(target))

    def delete(self, root: str, names: Sequence[str]) -> None:
        """Deletes files below `root`, if they exist, and the local folders that this empties."""

        def remove(name: str) -> None:
            url = f"{root}/{name}"
            with contextlib.suppress(NoInputError):
                self._call(url, "delete it", lambda fs: fs.rm_file(url))

        self.each(root, remove, names)
        for folder in {parent(name) for name in names} if is_local(root) else ():
            with contextlib.suppress(OSError):
                while folder:
                    os.rmdir(f"{root}/{folder}")
                    folder = parent(folder)

    @contextlib.contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """Keeps other holders out of a local folder. Object stores and Windows have no lock."""
        if not is_local(folder) or os.name != "posix":
            yield
            return
        import fcntl

        with self.errors(folder, "open it"):
            descriptor = os.open(folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # Some network filesystems have none either.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def put(self, spool: str, url: str) -> None:
        """Sends a local file to a store. Only an Upload calls this."""
        self._call(url, "write it", lambda fs: fs.put_file(spool, url))


class _RangeReader(io.RawIOBase):
    def __init__(self, storage: Storage, file: File) -> None:
        self._storage, self._file, self._position = storage, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def _take(self, size: int) -> bytes:
        start, end = self._position, min(self._position + size, self._file.size)
        data = self._storage.read(self._file.url, start, end)
        if len(data) != max(end - start, 0):
            raise StorageError(
                f"{shown(self._file.url)}: got {len(data):,} bytes at offset {start}, not "
                f"{end - start:,}. The file changed while it was read; run the command again."
            )
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self._take(self._file.size)

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _copy(fs: Any, source: str, target: str) -> None:
    """Each library splits a copy that is too large for one request. Azure's is only started."""
    fs.cp_file(source, target)
    while credentials.family(protocol_of(target)) == "az":
        blob = fs.service_client.get_blob_client(*fs.split_path(target)[:2])
        copy = fsspec.asyn.sync(fs.loop, blob.get_blob_properties).copy
        if copy.status in (None, "success"):
            return
        if copy.status != "pending":
            raise OSError(f"the copy ended as {copy.status}: {copy.status_description}")
        time.sleep(0.5)


def _hidden(name: str) -> bool:
    if name.lower().endswith((".jpg", ".jpeg", ".png")):  # Cameras write _DSC0001.JPG.
        name = f"{parent(name)}/{basename(name).lstrip('_')}"
    return any(p.startswith(".") or (p.startswith("_") and "=" not in p) for p in name.split("/"))


def _file(url: str, info: dict[str, Any]) -> File:
    if is_local(url):  # The change time also moves when a tool puts the old mtime back.
        stamp = f"{info['mtime']!r}/{info['created']!r}"
    else:
        mark = next((info[key] for key in _STAMPS if info.get(key)), "")
        # A time may be a number in listings and a datetime in look-ups.
        stamp = str(mark.timestamp() if isinstance(mark, datetime) else mark).strip('"')
    when = next((info[key] for key in _TIMES if info.get(key)), 0.0)
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    modified = when.timestamp() if isinstance(when, datetime) else float(when)
    return File(url, int(info.get("size") or 0), stamp, modified)
