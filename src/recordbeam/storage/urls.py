"""A URL here is an absolute local path, or `protocol://path`."""

import os

from recordbeam.storage import credentials


def protocol_of(url: str) -> str:
    return url.split("://", 1)[0] if "://" in url else "file"


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(path: str | os.PathLike[str]) -> str:
    """The URL of a path, the same from any working folder."""
    text = os.fspath(path).removeprefix("file://")
    if not is_local(text):
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def shown(url: str) -> str:
    """A URL as messages give it: relative to the working folder if below it, and with no secret."""
    if not is_local(url):
        return credentials.redact(url)
    return url.removeprefix(absolute(".").rstrip("/") + "/")


def parent(url: str) -> str:
    return url.rpartition("/")[0]


def basename(url: str) -> str:
    return url.rpartition("/")[2]
