"""rb.export: choosing the source and the format, and writing the file all at once."""

import posixpath
from typing import Any

from recordbeam.dataset.channels import refuse_as_output
from recordbeam.dataset.locate import PathLike, locate
from recordbeam.errors import UsageError
from recordbeam.exporting.images import write_folder, write_index
from recordbeam.exporting.join import joined_source
from recordbeam.exporting.libsvm import write_libsvm
from recordbeam.exporting.npz import write_npz
from recordbeam.exporting.source import records_source
from recordbeam.exporting.tables import write_csv, write_parquet
from recordbeam.reading.packs import holds_images
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import absolute, shown

FORMATS = ("csv", "parquet", "libsvm", "npz", "idx", "images")
_EXTENSIONS = {"svm": "libsvm", "pq": "parquet", "": "images"}


def export(
    path: PathLike,
    output: PathLike,
    *,
    join: PathLike | None = None,
    format: str | None = None,
    index_base: int = 1,
    channel: str | None = None,
    version: int | str | None = None,
    storage_options: Any = None,
) -> int:
    """Writes the records at `path` to one file, in bounded memory, and returns how many.

    `format` is csv, parquet, libsvm or npz, by default the extension of `output`. With `join`,
    `path` is a batch transform's output, and `join`, `channel` and `version` name the dataset
    that it read. `index_base` is LibSVM's first index. After an error, `output` is as it was.

    MXNet's image records go to a new folder, as "images", which a name without an extension
    means. "idx" writes the index of one .rec file.
    """
    storage, url, target = Storage(storage_options), absolute(path), absolute(output)
    extension = posixpath.splitext(target)[1][1:].lower()
    format = format.lower() if format else _EXTENSIONS.get(extension, extension)
    if format not in FORMATS:
        raise UsageError(
            f'{shown(target)}: cannot export as "{format}". End the name in '
            f"{', '.join(f'.{name}' for name in FORMATS[:-1])}, or give one of them with --format."
        )
    if index_base not in (0, 1):
        raise UsageError(f"--index-base is 0 or 1, not {index_base}.")
    located = locate(storage, url) if join else locate(storage, url, channel, version)
    refuse_as_output(target, located)
    if format == "idx" and not join:
        return write_index(storage, located, target)
    if holds_images(storage, located):
        if format != "images" or join:
            raise UsageError(f"{shown(url)} holds images. Export them to a folder: -o FOLDER.")
        return write_folder(storage, located, target)
    if format in ("idx", "images"):
        raise UsageError(
            f"{shown(url)} holds no images to put in a folder. End the name in .csv, .parquet, "
            ".libsvm or .npz, or give one of them with --format."
        )
    if join:
        source = joined_source(storage, url, join, channel, version)
    else:
        source = records_source(storage, located, shown(url))
    with storage.upload(target) as upload:
        with storage.errors(target, "write it"):
            if format == "libsvm":
                write_libsvm(source, upload.file, index_base)
            else:
                writers = {"csv": write_csv, "parquet": write_parquet, "npz": write_npz}
                writers[format](source, upload.file)
        upload.commit(target)
    return source.contents.rows
