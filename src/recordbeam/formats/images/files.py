"""What folders of images and .lst files share: tasks of many files, and reading them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import xxhash

from recordbeam.formats.batch import BATCH_BYTES
from recordbeam.formats.reader import RECORDS, Reader, Wanted
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import File

TASK_BYTES = 8 * 2**20
LEAST_FILE_BYTES = 32 * 2**10  # A tiny image costs about as much as one of this size.


def name_hash(name: str) -> int:
    """53 bits, so that it stays exact as a number in JSON."""
    return xxhash.xxh3_64_intdigest(name.encode(errors="backslashreplace")) >> 11


def ends_task(recipe: Recipe, name: str, file: File) -> bool:
    """It depends on this file alone, so that a new file changes no task but the one it joins."""
    share = max(file.size, LEAST_FILE_BYTES) / (recipe.task_size or TASK_BYTES)
    return name_hash(f"task\0{name}") < share * 2**53


class ImageReader(Reader):
    def spans(self, files: Sequence[File | None]) -> Iterator[range]:
        """The files of each batch. Listed sizes decide, so every round cuts alike."""
        start, size, least = 0, 0, max(LEAST_FILE_BYTES, (self.recipe.resize or 0) ** 2 // 4)
        for number, file in enumerate(files, 1):
            size += max(file.size if file else 0, least)
            if size >= BATCH_BYTES or number == len(files):
                yield range(start, number)
                start, size = number, 0

    def images(self, files: Sequence[File], wanted: Wanted) -> list[bytes | str]:
        """For each file, the bytes to store or what is wrong with it.

        Rounds that want no records get empty bytes. They check an image only if bad rows are
        allowed: otherwise a bad one ends the build anyway.
        """
        from recordbeam.images.pixels import BadImageError
        from recordbeam.images.storing import Storing, require_size

        recipe = self.recipe
        if not files or (RECORDS not in wanted and recipe.max_bad_rows == "0"):
            return [b""] * len(files)
        storing = Storing(recipe.resize, recipe.center_crop, recipe.quality)

        def fetch(file: File) -> bytes | str:
            try:
                require_size(file.size)
            except BadImageError as error:
                return str(error)
            return self.storage.read(file.url)

        def store(data: bytes) -> bytes | str:
            try:
                if RECORDS in wanted:
                    return storing.stored(data)
                storing.check(data)
            except BadImageError as error:
                return str(error)
            return b""

        fetched = self.storage.each(files[0].url, fetch, files)
        return [data if isinstance(data, str) else store(data) for data in fetched]
