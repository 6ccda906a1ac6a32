"""A batch transform's output beside the ids of the rows that it answers.

Responses carry no id. All that ties one to its row is the file's name and the order in it.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recordbeam.checks import payloads
from recordbeam.checks.contents import Contents, read_facts, size_of
from recordbeam.checks.facts import Facts
from recordbeam.dataset.channels import find_channels
from recordbeam.dataset.columns import Block, Columns, columns_of
from recordbeam.dataset.locate import Located, PathLike, locate
from recordbeam.dataset.manifest import Shard
from recordbeam.errors import DataError, NoInputError, RecordbeamWarning, UsageError
from recordbeam.exporting.source import Source, exportable, read_batches
from recordbeam.reading.sources import file_blocks
from recordbeam.storage.files import File, Storage
from recordbeam.storage.urls import absolute, basename, shown
from recordbeam.wire.rows import Blobs, Rows
from recordbeam.wording import counted

SUFFIX = ".out"
PREDICTED_CLASS = "predicted_label"
PER_CLASS = ("score", "probabilities")


def joined_source(
    storage: Storage, url: str, dataset: PathLike, channel: str | None, version: int | str | None
) -> Source:
    """Refuses before anything is written, unless each shard has as many predictions as rows."""
    snapshot, names = find_channels(storage, dataset, channel, version)
    if snapshot is None:
        raise UsageError(
            f"{shown(absolute(dataset))} is not a dataset. Give --join the folder that "
            "`recordbeam build` wrote."
        )
    manifest = snapshot.manifest
    pairs = _pair(storage, url, snapshot.root, {name: manifest.channels[name] for name in names})
    found = storage.each(url, lambda pair: read_facts(storage, Located([pair[1]])), pairs)
    for (shard, file), facts in zip(pairs, found, strict=True):
        if facts.rows != shard.rows:
            raise DataError(
                f"{shown(file.url)} has {counted(facts.rows, 'record')}, but its shard "
                f"{shown(f'{snapshot.root}/{shard.path}')} has {shard.rows:,}, so they cannot be "
                "paired. Run the transform again, with SplitType=RecordIO and AssembleWith=None."
            )
    contents = exportable(Contents.of(functools.reduce(Facts.merge, found)), shown(url))
    contents = replace(contents, uid=True)
    batches = read_batches(
        storage, Located([file for _, file in pairs]), replace(contents, uid=False)
    )
    if manifest.uid:
        shards = [File(f"{snapshot.root}/{shard.path}", shard.bytes) for shard, _ in pairs]
        batches = _with_ids(batches, storage, shards)
        id_column = columns_of(storage, snapshot).id
    else:
        warnings.warn(
            f'{shown(snapshot.root)} was built without --id, so the column "row" numbers the '
            "predictions from 0, in the order of the records.",
            RecordbeamWarning,
            stacklevel=3,
        )
        batches, id_column = _numbered(batches), "row"
    classes = manifest.classes or []
    scores = {
        name: [Block(f"{name}_{label}", "number") for label in classes]
        for name in PER_CLASS
        if name in contents.labels and size_of(contents.labels[name]) == len(classes) > 1
    }
    columns = Columns(labels=scores, id=id_column)
    return Source(
        shown(url), contents, batches, columns, {PREDICTED_CLASS: classes} if classes else {}
    )


def _pair(
    storage: Storage, url: str, root: str, channels: dict[str, list[Shard]]
) -> list[tuple[Shard, File]]:
    """One file with its shard, or the files of a folder with all the shards of their channels."""
    files = [file for file in locate(storage, url).files if file.url.endswith(SUFFIX)]
    if not files:
        raise NoInputError(
            f"{shown(url)}: no file is named <shard>{SUFFIX}, as a batch transform names them."
        )
    shards: dict[str, list[Shard]] = {}
    for shard in (shard for listed in channels.values() for shard in listed):
        shards.setdefault(basename(shard.path) + SUFFIX, []).append(shard)
    paired: dict[str, File] = {}
    for file in files:
        matches = shards.get(basename(file.url), [])
        if not matches:
            raise DataError(
                f"{shown(file.url)} answers no shard of {' or '.join(channels)} in {shown(root)}. "
                "Give the dataset, --channel and --dataset-version that the transform read."
            )
        path = matches[0].path  # Shards of one name have one checksum, and so the same ids.
        if path in paired:
            raise DataError(
                f"{shown(file.url)} and {shown(paired[path].url)} answer the same shard. "
                "Give the folder of one transform."
            )
        paired[path] = file
    touched = {path.split("/")[0] for path in paired}
    expected = [shard for name, listed in channels.items() if name in touched for shard in listed]
    for shard in expected if files[0].url != url else ():
        if shard.path not in paired:
            raise DataError(
                f"{shown(url)} has no {basename(shard.path)}{SUFFIX}, so the "
                f"{counted(shard.rows, 'row')} of {shown(f'{root}/{shard.path}')} would be lost. "
                "Let the transform finish, or give one file."
            )
    return [(shard, paired[shard.path]) for shard in expected if shard.path in paired]


def _with_ids(batches: Iterator[Rows], storage: Storage, shards: list[File]) -> Iterator[Rows]:
    runs = payloads.runs(file_blocks(storage, Located(shards)))
    ids = (rows.uids or Blobs.of([b""] * len(rows)) for _, rows in runs)
    rest = Blobs.of([])
    changed = DataError(
        "a shard does not hold the rows that its manifest lists. Run `recordbeam verify`."
    )
    for rows in batches:
        parts, count = [rest], len(rest)
        while count < len(rows):
            if (part := next(ids, None)) is None:
                raise changed
            parts.append(part)
            count += len(part)
        ready = Blobs.concat(parts)
        rest = ready.take(slice(len(rows), None))
        yield replace(rows, uids=ready.take(slice(len(rows))))
    if len(rest) or next(ids, None):
        raise changed


def _numbered(batches: Iterator[Rows]) -> Iterator[Rows]:
    done = 0
    for rows in batches:
        numbers = np.arange(done, done + len(rows)).astype(np.bytes_)
        yield replace(rows, uids=Blobs.of(numbers.tolist()))
        done += len(rows)
