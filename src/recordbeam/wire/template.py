"""Dense float records of one size: constant bytes with the values at fixed places."""

import functools
from dataclasses import dataclass

import numpy as np

from recordbeam import limits
from recordbeam.wire import frames
from recordbeam.wire.rows import Blobs, Rows, Stack
from recordbeam.wire.spans import Array

MAP_TAGS = {"features": 0x0A, "label": 0x12}
TYPE_TAGS = {"float32": 0x12, "float64": 0x1A, "int32": 0x3A}
Layout = tuple[tuple[str, str, str, int, tuple[int, ...]], ...]  # group, name, dtype, size, shape


def varints(*numbers: int) -> bytes:
    out = bytearray()
    for number in numbers:
        while number >= 128:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


@dataclass(frozen=True)
class Template:
    """The frame of a record whose values are all zero, and where each tensor's values start."""

    layout: Layout
    blank: Array
    starts: tuple[int, ...]
    constant: Array  # The positions of all other bytes.

    def _windows(self, table: Array) -> list[Array]:
        return [
            table[:, start : start + size * np.dtype(dtype).itemsize].view(dtype)
            for start, (_, _, dtype, size, _) in zip(self.starts, self.layout, strict=True)
        ]

    def encode(self, rows: Rows) -> Blobs:
        table = np.empty((len(rows), len(self.blank)), np.uint8)
        if len(self.blank) <= 512:  # One pass over short records beats several.
            table[:] = self.blank
        else:
            table[:, self.constant] = self.blank[self.constant]
        for window, (_, _, stack) in zip(self._windows(table), rows.stacks(), strict=True):
            window[:] = stack.values
        return Blobs(table.reshape(-1), np.arange(len(rows) + 1, dtype=np.int64) * len(self.blank))

    def decode(self, stored: Blobs) -> Rows | None:
        """The rows, as strided views of `stored`, if every record fits this template."""
        if stored.nbytes != len(stored) * len(self.blank):
            return None
        table = stored.data.reshape(len(stored), -1)
        words = np.unique(self.constant // 4)
        mask = np.zeros(len(self.blank), np.uint8)
        mask[self.constant] = 255
        found = table.view(np.uint32).take(words, 1) & mask.view(np.uint32)[words]
        if not (found == self.blank.view(np.uint32)[words]).all():
            return None
        groups: dict[str, dict[str, Stack]] = {"features": {}, "label": {}}
        for window, (group, name, *_, shape) in zip(self._windows(table), self.layout, strict=True):
            groups[group][name] = Stack(window, shape=shape)
        return Rows(len(stored), groups["features"], groups["label"])


def template_for(rows: Rows) -> Template | None:
    """The template of these rows, if they have one."""
    layout = []
    for group, name, stack in rows.stacks():
        if stack.offsets is not None or stack.values.dtype.kind != "f" or not stack.size:
            return None
        layout.append((group, name, stack.values.dtype.name, stack.size, stack.shape))
    if rows.uids is not None or not np.little_endian:
        return None
    return _template(tuple(layout))


@functools.lru_cache(maxsize=4)
def _template(layout: Layout) -> Template:
    payload, starts, constant = bytearray(), [], list(range(8))
    for group, name, dtype, size, shape in layout:
        length, key = size * np.dtype(dtype).itemsize, name.encode()
        if length > limits.RECORD_BYTES:
            raise frames.too_large(f'the tensor "{name}" of {size:,} values')
        tail = b"\x1a" + varints(len(varints(*shape)), *shape) if shape else b""
        head = b"\x0a" + varints(length)
        for before, tag in (
            (b"", TYPE_TAGS[dtype]),
            (b"\x0a" + varints(len(key)) + key, 0x12),
            (b"", MAP_TAGS[group]),
        ):
            head = before + varints(tag, len(head) + length + len(tail)) + head
        start = 8 + len(payload) + len(head)
        starts.append(start)
        constant += range(start - len(head), start)
        constant += range(start + length, start + length + len(tail))
        payload += head + bytes(length) + tail
    blank = np.frombuffer(frames.frame(bytes(payload)), np.uint8)
    constant += range(8 + len(payload), len(blank))
    return Template(layout, blank, tuple(starts), np.array(constant))
