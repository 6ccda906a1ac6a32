"""Cells that hold several items: the words of a text, its tokens, or a list of categories."""

from __future__ import annotations

import collections
import functools
import mmap
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordbeam import native
from recordbeam.features import cells
from recordbeam.wire.spans import Array, offsets_of

_PAST_LETTERS = 0x40000  # Unicode's later planes have none.
_WORD = re.compile(r"\w\w+")
# The lower case of these is no single letter: it is two, or depends on the neighbours.
_IRREGULAR = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}\N{GREEK CAPITAL LETTER SIGMA}"


@dataclass(frozen=True)
class Bags:
    """Row i holds `items[ids[j]]`, `counts[j]` times, for j from `offsets[i]` to `offsets[i + 1]`.

    Each item is spelled once, so that looking the items up costs little.
    """

    items: pa.Array
    offsets: Array
    ids: Array
    counts: Array

    @classmethod
    def of_lists(cls, items: pa.Array, offsets: Array) -> Bags:
        """From the rows' items, back to back and in order. Empty ones are left out."""
        if (empty := cells.is_empty(items)).any():
            offsets = offsets_of(~empty)[offsets]
            items = items.filter(pa.array(~empty))
        coded = items.dictionary_encode()
        return cls(
            coded.dictionary, offsets, np.asarray(coded.indices), np.ones(len(items), np.int32)
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def spread(self, by_row: Array) -> Array:
        """Each row's value, once for each of its entries."""
        return np.repeat(by_row, np.diff(self.offsets))

    def only(self, entries: Array) -> Bags:
        """Without the entries that are not marked."""
        if entries.all():
            return self
        kept = np.flatnonzero(entries)
        offsets = offsets_of(row_sums(entries, self.offsets))
        return Bags(self.items, offsets, self.ids[kept], self.counts[kept])

    def in_order(self) -> Bags:
        """With each row's ids rising."""
        order = np.argsort(self._places())
        return replace(self, ids=self.ids[order], counts=self.counts[order])

    def distinct(self) -> Bags:
        """In order, and with each id once in a row."""
        ordered = self.in_order()
        return ordered.only(np.diff(ordered._places(), prepend=-1) != 0)

    def _places(self) -> Array:
        return np.asarray(self.spread(np.arange(len(self), dtype=np.int64) << 32) + self.ids)

    def totals(self, weights: Array) -> tuple[pa.Array, Array, Array]:
        """The items with their numbers of entries and their summed counts.

        Each row counts as often as its weight says.
        """
        by_entry = self.spread(weights)
        entries = np.bincount(self.ids, by_entry, len(self.items)).astype(np.int64)
        summed = np.bincount(self.ids, by_entry * self.counts, len(self.items)).astype(np.int64)
        present = np.flatnonzero(entries)
        return self.items.take(present), entries[present], summed[present]


def row_sums(values: Array, offsets: Array) -> Array:
    """The sum of each row's values, in 64 bits. It does not depend on the other rows."""
    sums = np.zeros(len(offsets) - 1, np.float64 if values.dtype.kind == "f" else np.int64)
    filled = np.flatnonzero(np.diff(offsets))
    sums[filled] = np.add.reduceat(values, offsets[filled], dtype=sums.dtype)
    return sums


def split_tokens(texts: pa.Array) -> Bags:
    """As `str.split` cuts each text."""
    return Bags.of_lists(*cells.flatten(pc.utf8_split_whitespace(texts)))


def count_words(texts: pa.Array) -> Bags:
    """The words of each text, once each, as scikit-learn's CountVectorizer finds them."""
    loops = native.loops()
    if not loops:
        return _count_words_plainly(texts)
    stored = cells.buffers(texts)
    data = cells.used_bytes(texts)
    offsets = np.zeros(len(texts) + 1, np.int64)
    ids = _scratch(len(data) // 2 + 2, np.int32)
    counts = _scratch(len(ids), np.int32)
    spelling = _scratch(2 * len(data) + 16, np.uint8)
    bounds = _scratch(len(ids) + 1, np.int32)
    letters = _letters(128 if data.max(initial=0) < 128 else _PAST_LETTERS)
    found = loops.count_words(
        stored.data, stored.offsets, letters, offsets[1:], ids, counts, spelling, bounds
    )
    if found < 0:  # The texts hold one of _IRREGULAR.
        return count_words(pa.array([text.lower() for text in texts.to_pylist()], pa.string()))
    items = pa.StringArray.from_buffers(
        found,
        pa.py_buffer(bounds[: found + 1].copy()),
        pa.py_buffer(spelling[: bounds[found]].copy()),
    )
    return Bags(items, offsets, ids[: offsets[-1]], counts[: offsets[-1]])


def _scratch(size: int, dtype: type[np.integer[Any]]) -> Array:
    """Room for the worst case, of which only the pages in use cost memory."""
    pages = mmap.mmap(-1, size * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, dtype)


@functools.cache
def _letters(count: int) -> Array:
    """The lower case of each of the first code points, or 0 where it is no part of a word."""
    points = np.arange(count, dtype=np.uint32)
    points[np.isin(points, [ord(letter) for letter in _IRREGULAR])] = 0
    lower = points.tobytes().decode("utf-32-le", "replace").lower()
    letters = np.frombuffer(lower.encode("utf-32-le"), np.uint32)
    return np.where(np.char.isalnum(letters.view("U1")) | (letters == ord("_")), letters, 0)


def _count_words_plainly(texts: pa.Array) -> Bags:
    numbers: dict[str, int] = {}
    lengths, ids, counts = [], [], []
    for text in texts.to_pylist():
        found = collections.Counter(_WORD.findall(text.lower()))
        lengths.append(len(found))
        ids += [numbers.setdefault(word, len(numbers)) for word in found]
        counts += list(found.values())
    return Bags(
        pa.array(list(numbers), pa.string()),
        offsets_of(lengths),
        np.array(ids, np.int32),
        np.array(counts, np.int32),
    )
