"""From MXNet's image records to samples, and to rows of pixels, decoded on threads."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from recordbeam import limits
from recordbeam.errors import DataError, UsageError
from recordbeam.machine import cores
from recordbeam.reading.batch import Where
from recordbeam.reading.decoding import Chunk, Decoded, Decoder, RecordDecoder
from recordbeam.reading.sample import Sample, bytes_sample
from recordbeam.wire import mxnet
from recordbeam.wire.frames import Place
from recordbeam.wire.rows import Blobs, Rows, Stack
from recordbeam.wire.spans import Array

OPTIONS = ("resize", "random_crop", "mirror", "threads")
GROUP = 8  # Images that a thread decodes in one go.
AHEAD_BYTES = 48 * 2**20  # Of pixels, decoded before they are asked for.


@contextlib.contextmanager
def at(place: Where, row: int, advice: str = "") -> Iterator[None]:
    """Gives an image's fault its record's place."""
    from recordbeam.images.pixels import BadImageError

    try:
        yield
    except BadImageError as error:
        advice = advice or "rb.open(path, decode=False) gives its bytes"
        raise DataError(f"{place(row)}: the image {error}. {advice}.") from None


@dataclass(frozen=True, kw_only=True)
class ImageDecoder:
    """Rows are uint8 [channels, height, width]. With `faces`, the first label is the only one."""

    data_shape: tuple[int, ...] | None = None
    resize: int | None = None
    random_crop: bool = False
    mirror: bool | str = False
    threads: int | None = None
    seed: int = 0
    faces: bool = False
    decode: bool = True

    def check(self) -> ImageDecoder:
        shape = self.data_shape
        if shape and (len(shape) != 3 or shape[0] not in (1, 3) or min(shape) < 1):
            raise UsageError(
                f"data_shape={shape}: for images, give (channels, height, width) with 1 or 3 "
                'channels. layout="NHWC" and flat=True rearrange the result.'
            )
        if shape and shape[1] * shape[2] > limits.PIXELS:
            raise UsageError(f"data_shape={shape} is past the limit of {limits.PIXELS:,} pixels.")
        for name in ("resize", "threads"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int | np.integer) or value < 1):
                raise UsageError(f"{name}={value!r}: give a whole number, 1 or more.")
        if self.mirror not in (False, True, "random"):
            raise UsageError(f'mirror={self.mirror!r}: give True, False or "random".')
        if self.random_crop and not shape:
            raise UsageError("random_crop needs the size to cut: data_shape=(3, height, width).")
        return self

    def sample(self, stored: bytes, place: Place) -> Sample:
        record = mxnet.parse(stored, place)
        labels = record.labels[:1] if self.faces else record.labels
        if not self.decode:
            return bytes_sample(record.content, labels, str(record.id))
        from recordbeam.images import pixels

        with at(lambda _: place, 0):
            image = pixels.upright(pixels.opened(record.content))
        return Sample(np.asarray(image), labels, uid=str(record.id))

    def decoded(self, chunks: Iterable[Chunk], epoch: int) -> Decoded:
        threads, size = self.threads or cores(), int(np.prod(self.data_shape or (3, 2048, 2048)))
        # Images of unknown size go one by one, so that only neighbours are ever compared.
        step = max(1, min(GROUP, AHEAD_BYTES // (8 * size))) if self.data_shape else 1
        ahead = max(2 * threads, min(AHEAD_BYTES // (step * size), 256))
        pool = ThreadPoolExecutor(threads, "recordbeam-images")
        pending: collections.deque[tuple[Where, Future[Rows]]] = collections.deque()
        shapes: list[tuple[int, ...]] = []

        def oldest() -> tuple[Where, list[Rows]]:
            where, future = pending.popleft()
            shape = (rows := future.result()).features["values"].shape
            shapes[:] = shapes or [shape]
            if shape != shapes[0]:
                raise DataError(
                    f"{where(0)}: the image has the shape {shape}, but those before it have "
                    f"{shapes[0]}. Cut them to one with data_shape=(3, height, width)."
                )
            return where, [rows]

        try:
            for chunk in chunks:
                for start in range(0, len(chunk.stored), step):
                    where = functools.partial(_after, chunk.place, start)
                    own = slice(start, start + step)
                    part = Chunk(chunk.stored.take(own), chunk.numbers[own], where)
                    pending.append((where, pool.submit(self._rows, part, epoch)))
                    if len(pending) > ahead:
                        yield oldest()
            while pending:
                yield oldest()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _rows(self, chunk: Chunk, epoch: int) -> Rows:
        records, planes = [], []
        for row, (stored, number) in enumerate(zip(chunk.stored, chunk.numbers, strict=True)):
            try:
                records.append(mxnet.parse(stored, ""))
            except DataError:  # Again, now that the true place is worth looking up.
                mxnet.parse(stored, chunk.place(row))
            if not records[-1].content and not self.faces and len(stored) == mxnet.RANGE_BYTES:
                raise DataError(
                    f"{chunk.place(row)}: it holds a range of InsightFace's, and no image. Give "
                    "the path of the pack, so that its ranges can be found and passed over."
                )
            with at(chunk.place, row):
                own, (width, height) = self._planes(records[-1].content, f"{epoch}/{number}")
            planes += own
        values: Array = np.frombuffer(b"".join(planes), np.uint8).reshape(len(records), -1)
        return replace(
            mxnet.label_rows(records, faces=self.faces),
            features={"values": Stack(values, shape=(len(own), height, width))},
            uids=Blobs.of([b"%d" % record.id for record in records]),
        )

    def _planes(self, content: bytes, draw: str) -> tuple[list[bytes], tuple[int, int]]:
        """Each channel's pixels, and the size. Chance depends on the seed and `draw` alone."""
        from PIL import Image

        from recordbeam.images import pixels

        image = pixels.upright(pixels.opened(content), self.resize)
        across, down, flip = 0.5, 0.5, self.mirror is True
        if self.random_crop or self.mirror == "random":
            chance = random.Random(f"{self.seed}/{draw}").random
            across, down = (chance(), chance()) if self.random_crop else (across, down)
            flip = chance() < 0.5 if self.mirror == "random" else flip
        if self.data_shape:
            _, height, width = self.data_shape
            image = pixels.covering(image, (width, height))
            left, top = (
                int(share * (spare + 1)) if self.random_crop else spare // 2
                for share, spare in ((across, image.width - width), (down, image.height - height))
            )
            if image.size != (width, height):
                image = image.crop((left, top, left + width, top + height))
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image
        gray = self.data_shape and self.data_shape[0] == 1
        bands = [image.convert("L")] if gray else image.split()
        return [band.tobytes() for band in bands], image.size


@dataclass(frozen=True)
class EitherDecoder:
    """For a stream, whose first record shows the kind. `only_images` names an option for them."""

    images: ImageDecoder
    only_images: str | None

    def _for(self, stored: bytes) -> Decoder:
        if mxnet.is_image_record(stored):
            return self.images.check()
        if self.only_images:
            raise UsageError(f"{self.only_images}= is for images, but these are protobuf records.")
        return RecordDecoder()

    def decoded(self, chunks: Iterable[Chunk], epoch: int) -> Decoded:
        for first in (rest := iter(chunks)):
            yield from self._for(first.stored[0]).decoded(itertools.chain([first], rest), epoch)

    def sample(self, stored: bytes, place: Place) -> Sample:
        return self._for(stored).sample(stored, place)


def _after(place: Callable[[int], Place], start: int, row: int) -> Place:
    return place(start + row)
