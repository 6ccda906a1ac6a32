"""Fitting: each task counts and sums on its own, and the results add up in any order."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordbeam import limits
from recordbeam.dataset.columns import Block
from recordbeam.errors import DataError
from recordbeam.features.converter import Cleaned, Converter
from recordbeam.features.encoders import Classes, Numbers, OneHot
from recordbeam.features.moments import Moments
from recordbeam.features.state import State
from recordbeam.features.vocabulary import in_order
from recordbeam.wire.spans import Array


@dataclass
class Evidence:
    """What some rows show, by column. `raw` is before --clip and --log1p, and `shaped` after."""

    rows: int = 0
    categories: dict[str, tuple[list[str], list[int]]] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    raw: dict[str, list[Moments]] = field(default_factory=dict)
    shaped: dict[str, list[Moments]] = field(default_factory=dict)


class _Tally:
    """Counts of words. It adds them up whenever the pieces outgrow the sum, to stay linear."""

    def __init__(self, name: str, most: int, advice: str) -> None:
        self._name, self._most, self._advice = name, most, advice
        self._tables = [
            pa.table({"word": pa.array([], pa.string()), "n": pa.array([], pa.int64())})
        ]

    def add(self, words: pa.Array, counts: pa.Array) -> None:
        self._tables.append(pa.table({"word": words, "n": counts}))
        if sum(map(len, self._tables[1:])) > max(len(self._tables[0]), 2**19):
            self._sum()

    def _sum(self) -> pa.Table:
        groups = pa.concat_tables(self._tables).group_by("word", use_threads=False)
        summed = groups.aggregate([("n", "sum")])
        self._tables = [pa.table({"word": summed["word"], "n": summed["n_sum"]})]
        if len(summed) > self._most:
            raise DataError(
                f'"{self._name}" has more than the limit of {self._most:,} different values. '
                f"{self._advice}."
            )
        return self._tables[0]

    def total(self) -> tuple[list[str], list[int]]:
        table = self._sum()
        return table["word"].to_pylist(), table["n"].to_pylist()


class Fit:
    """Adds up evidence, from batches or from tasks."""

    def __init__(self, converter: Converter) -> None:
        self._converter, self._sums = converter, Evidence()
        self._classes = _Tally("the label", limits.CLASSES, "Check that it holds classes")
        self._words = {
            e.block.name: _Tally(e.block.name, limits.CATEGORIES, "Use --hash for it")
            for e in converter.encoders
            if isinstance(e, OneHot)
        }

    def observe(self, cleaned: Cleaned, training: Array) -> None:
        """Classes come from all good rows, and the rest from the good ones among `training`."""
        good = cleaned.audit.good
        training = training & good
        sums, done = Evidence(int(np.count_nonzero(training))), set()
        for encoder, values in cleaned.values.items():
            if isinstance(encoder, Classes):
                found = pc.value_counts(values.filter(pa.array(good)))
                self._classes.add(*found.flatten())
            elif isinstance(encoder, OneHot) and encoder.block.name not in done:
                done.add(encoder.block.name)
                found = pc.value_counts(values.filter(pa.array(training)))
                self._words[encoder.block.name].add(*found.flatten())
            elif isinstance(encoder, Numbers) and encoder.needs_fit:
                raw = values.values[training]
                if encoder.block.fill == "mean":
                    sums.raw |= _by_column(encoder, Moments.of(raw))
                if encoder.block.standardize:
                    sums.shaped |= _by_column(encoder, Moments.of(encoder.shaped(raw)))
        self.add(sums)

    def add(self, evidence: Evidence) -> None:
        self._sums.rows += evidence.rows
        for name, (words, counts) in evidence.categories.items():
            self._words[name].add(pa.array(words, pa.string()), pa.array(counts, pa.int64()))
        if evidence.classes:
            self._classes.add(pa.array(evidence.classes), pa.array([1] * len(evidence.classes)))
        for own, theirs in ((self._sums.raw, evidence.raw), (self._sums.shaped, evidence.shaped)):
            for name, found in theirs.items():
                before = own.get(name) or [Moments()] * len(found)
                own[name] = [a.plus(b) for a, b in zip(before, found, strict=True)]

    def evidence(self) -> Evidence:
        categories = {name: tally.total() for name, tally in self._words.items()}
        classed = any(isinstance(encoder, Classes) for encoder in self._converter.encoders)
        return replace(
            self._sums, categories=categories, classes=self._classes.total()[0] if classed else []
        )


def _by_column(encoder: Numbers, found: list[Moments]) -> dict[str, list[Moments]]:
    if encoder.block.kind == "vector":
        return {encoder.block.name: found}
    return {name: [own] for name, own in zip(encoder.names, found, strict=True)}


def fitted_state(converter: Converter, parts: Iterable[Evidence]) -> State:
    fit, state = Fit(converter), converter.state
    collections.deque(map(fit.add, parts), 0)
    evidence, least = fit.evidence(), state.options.get("min_count", 1)

    def fitted(block: Block) -> Block:
        if block.kind == "one_hot":
            words = zip(*evidence.categories[block.name], strict=True)
            categories = in_order(word for word, count in words if word and count >= least)
            return replace(block, categories=categories, width=len(categories) + 1)
        shaped = evidence.shaped.get(block.name) or [Moments()] * (
            (block.standardize and block.width) or 0
        )
        if block.fill == "mean":
            raw = evidence.raw.get(block.name) or [Moments()] * (block.width or 0)
            if evidence.rows and not all(own.count for own in raw):
                raise DataError(
                    f'"{block.name}" has no value in any training row, so it has no mean. '
                    "Fill it with a number, or --drop it."
                )
            block = replace(block, fill_values=[own.mean for own in raw])
            encoder = Numbers([block], state.dtype, label=False, exact=False)
            filled = Moments.of(encoder.shaped(np.array([block.fill_values])))
            shaped = [
                own.plus(one, evidence.rows - own.count)
                for own, one in zip(shaped, filled, strict=False)
            ]
        if block.standardize:
            return replace(
                block, mean=[own.mean for own in shaped], scale=[own.scale for own in shaped]
            )
        return block

    features = {name: list(map(fitted, blocks)) for name, blocks in state.columns.features.items()}
    classes = state.classes
    for encoder in converter.encoders:
        if isinstance(encoder, Classes) and classes is None:
            classes = in_order(evidence.classes, numeric=encoder.block.numeric)
    return replace(
        state, columns=replace(state.columns, features=features), classes=classes, fitted=True
    )
