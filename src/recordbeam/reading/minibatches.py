"""rb.batches: from whatever it is given to an iterator."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recordbeam.dataset.locate import Located, locate
from recordbeam.errors import UsageError
from recordbeam.machine import cores
from recordbeam.reading import packs, pictures, scaling
from recordbeam.reading.batch import Collation, Lengths, sample_rows
from recordbeam.reading.dataset import Dataset
from recordbeam.reading.decoding import Decoder, RecordDecoder
from recordbeam.reading.iterator import BatchIterator, Schedule
from recordbeam.reading.orders import Files, Memory, Order, Stream, Tasks
from recordbeam.reading.pictures import EitherDecoder, ImageDecoder
from recordbeam.reading.sample import Sample, as_numbers, by_name, holds_arrays, is_record
from recordbeam.reading.sources import Blocks, is_path, is_pipe, pipe_blocks, stream_blocks
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import absolute, is_local, shown
from recordbeam.wire.frames import MAGIC, Place
from recordbeam.wire.rows import Blobs, Rows, Stack
from recordbeam.writing import require_same_count

if TYPE_CHECKING:
    from recordbeam.planning.direct import Inputs

PIPE_WAIT_SECONDS = 120  # SageMaker makes an epoch's FIFO only after the one before is closed.


def batches(
    source: Any,
    batch_size: int = 128,
    *,
    shuffle: bool = False,
    seed: int = 0,
    last: str = "keep",
    rank: int = 0,
    world_size: int = 1,
    padding: Lengths = False,
    label_padding: Lengths | None = None,
    pad_value: Any = 0,
    label_pad_value: Any = 0,
    group_by_length: bool = False,
    data_shape: int | Sequence[int] | None = None,
    channel: str | None = None,
    version: int | str | None = None,
    storage_options: Any = None,
    **options: Any,
) -> BatchIterator:
    """An iterator of minibatches, each with `data`, `label` and `num_pad`.

    `source` is a dataset, RecordIO files, bytes, a binary file or a pipe; `X` or `(X, y)`; a list
    of samples; or files of any input format, with the options of `rb.build` that read them. For
    records with several tensors, `features` and `label` name the ones that are `data` and `label`.

    `last` keeps a short last batch, drops it, or pads it with zero rows. A shuffle depends only on
    the data, `seed` and the epoch. Each of `world_size` ranks gets its own rows, in the same number
    of batches. The padding options are those of `rb.collate`, and `group_by_length` puts rows of
    similar length together. `data_shape` reshapes each row of `data`.

    Images become float32 [rows, channels, height, width], or stay uint8 with `dtype="uint8"`. They
    are decoded on `threads`, scaled to a shorter edge of `resize`, cut to `data_shape` in the
    middle or with `random_crop`, and flipped if `mirror` is True or "random". Any dense `data`
    takes `mean`, `std` and `scale`, `layout` ("NCHW" or "NHWC") and `flat`.
    """
    schedule = Schedule(
        batch_size=batch_size,
        shuffle=bool(shuffle),
        seed=seed,
        last=last,
        rank=rank,
        world_size=world_size,
        group_by_length=bool(group_by_length),
    )
    collation = Collation(
        padding=padding or bool(group_by_length),
        label_padding=label_padding,
        pad_value=pad_value,
        label_pad_value=label_pad_value,
        data_shape=None if data_shape is None else tuple(np.atleast_1d(data_shape).tolist()),
    )
    steps = {name: options.pop(name) for name in scaling.OPTIONS if name in options}
    given = {name: options.pop(name) for name in pictures.OPTIONS if name in options}
    images = ImageDecoder(data_shape=collation.data_shape, seed=schedule.seed, **given)
    either = EitherDecoder(images, next(iter(given), None))
    paths = [source] if is_path(source) else source
    if _are_files(paths):
        order = _file_order(paths, channel, version, storage_options, options, either)
    elif channel is not None or version is not None:
        raise UsageError("only the path of a dataset takes channel= or version=.")
    else:
        order = _other_order(source, collation, either)
    decoder = getattr(order, "decoder", None)
    pixels = isinstance(decoder, ImageDecoder | EitherDecoder)
    if given and not pixels:
        raise UsageError(f"{either.only_images}= is an option for images, and these are none.")
    if isinstance(order, Stream) and isinstance(decoder, ImageDecoder) and shuffle:
        raise UsageError(
            "images in folders or lists are read in their order. To shuffle them, pack them "
            "first: rb.build(source, output, shuffle=True)."
        )
    dtype = options.pop("dtype", "float32") if pixels else None
    if steps or pixels:
        finish = scaling.Scaling(
            **steps,
            floats=dtype in ("float32", np.float32),
            threads=images.threads or cores(),
        )
        if pixels and not finish.floats and (dtype not in ("uint8", np.uint8) or finish.computes):
            raise UsageError('images are float32, or "uint8" without mean=, std= and scale=.')
        collation = replace(collation, scaling=finish)
    if not isinstance(order, Tasks):
        if unknown := sorted(options.keys() - {"features", "label", "format"}):
            raise UsageError(
                f"{unknown[0]}= is not an option for records or arrays. Check its spelling."
            )
        for name in ("features", "label"):
            if not isinstance(options.get(name), str | None):
                raise UsageError(f"{name}= names one tensor. Give arrays as rb.batches((X, y)).")
        collation = replace(collation, features=options.get("features"), label=options.get("label"))
    return BatchIterator(order, schedule, collation)


def _are_files(paths: Any) -> bool:
    if not isinstance(paths, list | tuple) or not paths:
        return False
    return all(is_path(path) and not _is_piped(path) for path in paths)


def _is_piped(path: Any) -> bool:
    return is_pipe(path) or ("{epoch}" in os.fspath(path) and is_local(absolute(path)))


def _file_order(
    paths: Sequence[Any],
    channel: str | None,
    version: int | str | None,
    storage_options: Any,
    options: dict[str, Any],
    either: EitherDecoder,
) -> Order:
    storage = Storage(storage_options)
    found = [locate(storage, path, channel, version) for path in paths]
    located = found[0] if len(found) == 1 else Located([f for one in found for f in one.files])
    if _holds_records(storage, located, options.get("format")):
        return _files(storage, located, either.images)
    from recordbeam.planning.direct import open_inputs

    own = {n: v for n, v in options.items() if n != "dtype" or v not in ("uint8", np.uint8)}
    inputs = open_inputs(list(map(os.fspath, paths)), storage_options=storage_options, **own)
    if len(own) < len(options) and not inputs.packed:
        raise UsageError('dtype="uint8" is for images. Give float32, float64 or int32.')
    stamp = [len(inputs), sum(file.size for file in located.files)]
    name = ", ".join(shown(absolute(path)) for path in paths)
    if not inputs.packed:
        return Tasks(inputs, name, stamp)
    for option in options.keys() - {"dtype"}:
        del options[option]  # The build's steps have taken it.
    return Stream(functools.partial(_packed_blocks, inputs, name), either.images.check(), stamp)


def _files(storage: Storage, located: Located, images: ImageDecoder) -> Files:
    decoder: Decoder = RecordDecoder()
    if packs.holds_images(storage, located):
        located = packs.without_ranges(storage, located)
        decoder = replace(images.check(), faces=bool(located.spans))
    return Files(storage, located, decoder)


def _packed_blocks(inputs: Inputs, name: str, epoch: int) -> Blocks:
    place = Place(name)
    for task in range(len(inputs)):
        for stored in inputs.records(task):
            assert isinstance(stored, Blobs)
            yield place, stored
            place = place.after(stored, len(stored))


def _holds_records(storage: Storage, located: Located, name: str | None) -> bool:
    if name is not None:
        return name == "recordio"
    first = next((file for file in located.files if file.size), None)
    if located.snapshot or first is None or first.url.endswith((".pbr", ".rec")):
        return True
    if storage.read(first.url, 0, min(first.size, 4)) == MAGIC:
        return True
    from recordbeam.formats.registry import input_format

    return input_format(storage, located.files, None).name == "recordio"


def _other_order(source: Any, collation: Collation, either: EitherDecoder) -> Order:
    if isinstance(source, Dataset):
        return _files(source._shards.storage, source._shards.located, either.images)
    if is_path(source):
        return Stream(functools.partial(_epoch_pipe, os.fspath(source)), either)
    if isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read"):
        return Stream(_Rewinder(source), either)
    first = source[0] if isinstance(source, list | tuple) and source else None
    if isinstance(first, Sample) or is_record(first):
        return Memory(sample_rows(source, collation))
    if isinstance(source, list) and holds_arrays(source):
        raise UsageError(
            "a list of arrays could be rows, features, or X and y. Give np.stack(rows), a dict of "
            "arrays by name, the tuple (X, y), or a list of rb.Sample."
        )
    if source is None or (isinstance(source, tuple) and len(source) not in (1, 2)):
        raise UsageError("give arrays as X or (X, y). Either may be a dict of arrays by name.")
    return Memory(_array_rows(*(source if isinstance(source, tuple) else [source])))


def _array_rows(data: Any, labels: Any = None) -> Rows:
    groups: list[dict[str, Stack]] = [{}, {}]
    first = None
    for stacks, given, what in zip(groups, (data, labels), ("data", "labels"), strict=True):
        for name, tensor in by_name(given).items():
            called = f"the {what}" if name == "values" else f'the {what} "{name}"'
            if not (array := as_numbers(tensor, called)).ndim:
                raise UsageError(f"{called} must be an array of rows, not a single number.")
            first = array if first is None else first
            require_same_count(first, array, called)
            stacks[name] = Stack.of(array.reshape(-1, 1) if array.ndim == 1 else array)
    if first is None or not groups[0]:
        raise UsageError("there is no data. Give arrays as X or (X, y).")
    return Rows(first.shape[0], groups[0], groups[1])


def _epoch_pipe(pattern: str, epoch: int) -> Blocks:
    path, deadline = pattern.replace("{epoch}", str(epoch)), time.monotonic() + PIPE_WAIT_SECONDS
    waiting = path != pattern and os.path.isdir(os.path.dirname(absolute(path)))
    while waiting and not os.path.exists(absolute(path)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return pipe_blocks(path)


class _Rewinder:
    """Opens bytes or a binary file for each epoch, from where it stood at first."""

    def __init__(self, source: Any) -> None:
        stream_blocks(source)  # Refuses a text file now, rather than at the first batch.
        seekable = getattr(source, "seekable", bool)()
        self._source, self._start, self._spent = source, source.tell() if seekable else None, False

    def __call__(self, epoch: int) -> Blocks:
        if self._start is not None:
            self._source.seek(self._start)
        elif self._spent:
            raise UsageError(
                "the stream cannot go back to its start, so it gives one pass only. Give a path, "
                "or call rb.batches again with a new stream."
            )
        self._spent = hasattr(self._source, "read")
        return stream_blocks(self._source)
