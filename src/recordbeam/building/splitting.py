"""Which channel each row goes to, and where a shuffle puts it. Both depend on the row alone."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recordbeam import limits
from recordbeam.errors import DataError
from recordbeam.features import cells
from recordbeam.features.converter import Cleaned, Converter
from recordbeam.features.hashing import hash_cells, mix, salt
from recordbeam.formats.reader import Input
from recordbeam.recipe.options import Recipe
from recordbeam.wire.rows import Stack
from recordbeam.wire.spans import Array

ClassCounts = list[dict[str, int]]  # For each batch of a task.


@dataclass(frozen=True)
class Strata:
    """Rows in each class, and for each task and batch, how many of them come before it."""

    totals: dict[str, int]
    before: list[ClassCounts]

    @classmethod
    def of(cls, tasks: Iterable[ClassCounts]) -> Strata:
        totals: collections.Counter[str] = collections.Counter()
        before: list[ClassCounts] = []
        for batches in tasks:
            before.append([])
            for counts in batches:
                before[-1].append({name: totals[name] for name in counts})
                totals.update(counts)
        if len(totals) > limits.CLASSES:
            raise _not_classes(f"more than {limits.CLASSES:,} values")
        return cls(dict(totals), before)


def _not_classes(what: str) -> DataError:
    return DataError(
        f"--stratify needs classes, but the label has {what}. Add --positive or --classes, or "
        "leave it out."
    )


def classes_of(converter: Converter, cleaned: Cleaned, rows: Array) -> tuple[list[str], Array]:
    """The classes that these rows have, and each row's position among them."""
    label = cleaned.values[
        (converter.labels.get("values") or next(iter(converter.labels.values())))[0]
    ]
    if not isinstance(label, Stack):
        coded = label.take(rows).dictionary_encode()
        return coded.dictionary.to_pylist(), np.asarray(coded.indices)
    if label.offsets is not None or label.size != 1:  # Only records and lists can have these.
        label = label.take(rows)
        if label.keys is not None or (np.diff(label.bounds()) != 1).any():
            raise DataError("--stratify needs one label for each row, not several. Leave it out.")
        label, rows = Stack(label.values.reshape(-1, 1)), np.arange(len(rows))
    values, codes = np.unique(label.values[rows, 0], return_inverse=True)
    if len(fractions := values[values != np.floor(values)]) > 1000:
        raise _not_classes(f"values such as {fractions[0]}")
    return [repr(value + 0.0) for value in values.tolist()], codes


def stratified_channels(
    recipe: Recipe, names: list[str], codes: Array, totals: dict[str, int], before: dict[str, int]
) -> Array:
    """Deals each class out in its exact shares, by a seeded permutation of its rows."""
    order = np.argsort(codes, kind="stable")
    ordinals = np.empty(len(codes), np.int64)
    ordinals[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    ordinals += np.array([before[name] for name in names], np.int64)[codes]
    sizes = np.array([totals[name] for name in names], np.uint64)[codes]
    keys = np.array([salt("stratify", recipe.seed, name) for name in names], np.uint64)[codes]
    places = _permute(ordinals.astype(np.uint64), sizes, keys)
    return np.asarray((places[:, None] >= np.floor(sizes[:, None] * _cuts(recipe) + 0.5)).sum(1))


def _permute(values: Array, sizes: Array, keys: Array) -> Array:
    """A Feistel network on just enough bits, repeated until each value is below its size."""
    half = ((np.frexp(sizes.astype(np.float64))[1] + 1) // 2).astype(np.uint64)
    rows = np.arange(len(values))
    while len(rows):
        bits, mask = half[rows], (np.uint64(1) << half[rows]) - np.uint64(1)
        left, right = values[rows] >> bits, values[rows] & mask
        for turn in range(4):
            left, right = (
                right,
                left ^ mix(right * np.uint64(4) + keys[rows] + np.uint64(turn)) & mask,
            )
        values[rows] = left << bits | right
        rows = rows[values[rows] >= sizes[rows]]
    return values


def _cuts(recipe: Recipe) -> Array:
    return np.cumsum(list(recipe.split.values()))[:-1]


def hashed_channels(recipe: Recipe, input: Input, cleaned: Cleaned, groups: Sequence[str]) -> Array:
    """By the --split-by columns, else the id, else the file's name and the row's number."""
    batch = cleaned.batch
    columns: list[pa.Array] = [cells.text(batch.cells[name], name) for name in groups]
    if columns := columns or [cleaned.uids] * (cleaned.uids is not None):
        hashes = np.full(len(batch), salt("split", recipe.seed))
        for column in columns:
            hashes = mix(hashes ^ hash_cells(column, b"\0"))
    else:
        hashes = mix(batch.rows.astype(np.uint64) + salt("split", recipe.seed, input.name))
    cuts = (np.minimum(_cuts(recipe), 1) * 2.0**53).astype(np.uint64)
    return np.searchsorted(cuts, hashes >> np.uint64(11), side="right")


def shuffle_keys(recipe: Recipe, input: Input, rows: Array) -> Array:
    """A shuffled channel holds its rows in the order of these."""
    return mix(rows.astype(np.uint64) + salt("shuffle", recipe.seed, input.name, input.namesakes))
