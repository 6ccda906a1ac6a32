"""From stored frames to Records and Rows, for every command that looks at anyone's files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from recordbeam.errors import DataError
from recordbeam.wire import codec, frames, reference
from recordbeam.wire.frames import Place
from recordbeam.wire.rows import Blobs, Rows, Stack

BYTES = "uint8"  # The type under which Rows hold a Bytes value, its strings back to back.
_IMAGE_HEADER_BYTES = 24
_IMAGE_SIGNATURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG"}


def image_format(stored: bytes) -> str | None:
    """JPEG or PNG, if the record is MXNet's: a header, the labels that it counts, and an image."""
    payload = frames.MAGIC.join(frames.parts(stored))
    start = _IMAGE_HEADER_BYTES + 4 * int.from_bytes(payload[:4], "little")
    return next((v for k, v in _IMAGE_SIGNATURES.items() if payload.startswith(k, start)), None)


def record(stored: bytes, place: Place) -> Any:
    """The Record in the frames of one record."""
    try:
        return reference.parse_record(stored, place)
    except DataError:
        if not (image := image_format(stored)):
            raise
    raise DataError(
        f"{place}: the file holds MXNet image records ({image}), not RecordIO-protobuf. Only "
        "image-classification and object-detection read them, as application/x-recordio."
    )


def runs(blocks: Iterable[tuple[Place, Blobs]]) -> Iterator[tuple[Place, Rows]]:
    """Every record, in runs that share their tensors' names, types and kinds."""
    for place, stored in blocks:
        done = 0
        try:
            for here, rows in codec.decode_runs(stored, place):
                yield here, rows
                done += len(rows)
        except DataError:
            pass  # The record holds Bytes, or its fault is met again below.
        for number in range(done, len(stored)):
            here = place.after(stored, number)
            yield here, _with_bytes(record(stored[number], here), here)


def _with_bytes(parsed: Any, place: Place) -> Rows:
    features, labels = (
        {
            name: Stack(np.frombuffer(b"".join(group.pop(name).bytes.value), BYTES).reshape(1, -1))
            for name in [n for n in group if isinstance(n, str) and group[n].HasField("bytes")]
        }
        for group in (parsed.features, parsed.label)
    )
    rows = reference.to_rows(parsed, place)
    return replace(rows, features={**rows.features, **features}, labels={**rows.labels, **labels})
