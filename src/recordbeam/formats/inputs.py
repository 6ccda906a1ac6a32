"""From the INPUTs that a user names to the files that they mean."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from dataclasses import replace

from recordbeam.dataset.locate import SIDECARS, find_dataset
from recordbeam.errors import DataError, NoInputError, UsageError
from recordbeam.formats.reader import Input
from recordbeam.storage.files import File, Storage
from recordbeam.storage.urls import absolute, is_local, parent, shown


def list_inputs(storage: Storage, paths: Sequence[str]) -> list[Input]:
    """The files that the INPUTs name, once each, in order. It takes one listing for each INPUT."""
    inputs: dict[str, Input] = {}
    names: collections.Counter[str] = collections.Counter()
    for argument, path in enumerate(paths):
        shards = _shards(storage, absolute(path))
        if not (found := shards or _files(storage, absolute(path))):
            raise NoInputError(
                f"{shown(absolute(path))}: no such file, or no files in it. Check the path."
            )
        for input in found:
            if input.file.url not in inputs:
                inputs[input.file.url] = replace(
                    input, argument=argument, namesakes=names[input.name]
                )
                names[input.name] += 1
            else:
                known = inputs[input.file.url]
                inputs[input.file.url] = replace(known, also=(*known.also, argument))
    if any(url.endswith(".rec") for url in inputs):
        return [input for url, input in inputs.items() if not url.endswith(SIDECARS)]
    return list(inputs.values())


def _files(storage: Storage, url: str) -> list[Input]:
    return [Input(file, name, shown(file.url)) for name, file in storage.expand(url).items()]


def _shards(storage: Storage, url: str) -> list[Input]:
    """What the manifest lists, if the URL names one of our datasets or channels."""
    try:
        dataset, channel = find_dataset(storage, url)
    except DataError:
        if any(name.endswith((".pbr", ".rec")) for name in storage.tree(url)):
            raise
        return []  # The manifest.json is some other tool's.
    if not dataset:
        return []
    channels = dataset.manifest.channels
    if not channel and len(channels) > 1:
        raise UsageError(
            f"{shown(url)} has several channels. Name those to read: "
            f"{' '.join(f'{shown(url)}/{name}' for name in channels)}."
        )
    shards = {f"{dataset.root}/{s.path}": s for s in channels[channel or next(iter(channels))]}
    found = look_up(storage, shards)
    if missing := [url for url in shards if url not in found]:
        raise DataError(
            f"{shown(missing[0])}: in the manifest, but missing. Copy or build that dataset again."
        )
    return [
        Input(found[url], shard.path, shown(url), dataset=dataset.root, checksum=shard.checksum)
        for url, shard in shards.items()
    ]


def look_up(storage: Storage, urls: Iterable[str]) -> dict[str, File]:
    """Those of the files that exist. Many in one remote folder take one listing."""
    folders: dict[str, set[str]] = collections.defaultdict(set)
    for url in urls:
        folders[parent(url)].add(url)

    def within(folder: str) -> list[File | None]:
        if is_local(folder) or len(folders[folder]) < 4:
            return [storage.stat(url) for url in folders[folder]]
        return [file for file in storage.tree(folder).values() if file.url in folders[folder]]

    found = storage.each(next(iter(folders), ""), within, folders)
    return {file.url: file for files in found for file in files if file}


def no_rows(where: str) -> NoInputError:
    return NoInputError(f"{where}: the input holds no rows. Check that it is complete.")
