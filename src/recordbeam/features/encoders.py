"""One encoder for each kind of block.

`clean` reads the cells and finds the bad rows, and needs nothing fitted; `finish` applies what
was. So fitting sees exactly the rows that are later written.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordbeam.dataset.columns import Block
from recordbeam.features import cells, moments
from recordbeam.features.audit import Audit, spelled
from recordbeam.features.hashing import hashed_block
from recordbeam.features.state import State
from recordbeam.features.vocabulary import Vocabulary
from recordbeam.formats.batch import TableBatch
from recordbeam.formats.numbers import is_missing_word, mask
from recordbeam.recipe.values import COMPARISON
from recordbeam.wire.casting import cast, unfit_reason
from recordbeam.wire.rows import Stack, key_dtype
from recordbeam.wire.spans import Array, offsets_of, row_of

_COMPARE = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
NO_LABEL = "is missing, and every row needs a label"


class Encoder:
    def __init__(self, blocks: Sequence[Block], dtype: str) -> None:
        self.blocks, self.block, self.dtype = blocks, blocks[0], np.dtype(dtype)
        self.names = [name for block in blocks for name in block.hashed or [block.name]]

    @property
    def reads(self) -> str:
        """What it wants its columns as."""
        return "text"

    def clean(self, batch: TableBatch, audit: Audit) -> Any:
        raise NotImplementedError

    def finish(self, cleaned: Any, audit: Audit) -> Stack:
        raise NotImplementedError


class Numbers(Encoder):
    """Neighbouring number columns that take the same steps, or one column of vectors."""

    def __init__(self, blocks: Sequence[Block], dtype: str, *, label: bool, exact: bool) -> None:
        super().__init__(blocks, dtype)
        self._label, self._exact = label, exact
        self.needs_fit = self.block.standardize or self.block.fill == "mean"

    @property
    def reads(self) -> str:
        return self.block.kind

    def _reject(
        self, audit: Audit, stack: Stack, at: Array, reason: str, *, show: bool = True
    ) -> None:
        """Rejects the rows that hold these flat positions."""
        if not len(at):
            return
        bounds = stack.bounds()
        rows = row_of(bounds, at)
        places = at - bounds[rows] if stack.keys is None else stack.keys[at]

        def column(i: int) -> str:
            single = self.block.kind == "number"
            return self.names[places[i]] if single else f"{self.block.name}[{places[i]}]"

        audit.reject(rows, column, (lambda i: stack.values.flat[at[i]]) if show else None, reason)

    def _count(self, audit: Audit, kind: str, stack: Stack, at: Array) -> None:
        if len(at) and self.block.kind == "number":
            marks = np.zeros(stack.values.shape, bool)
            marks.flat[at] = True
            audit.count(kind, self.names, marks)
        elif len(at):
            audit.count(
                kind, self.names, np.bincount(row_of(stack.bounds(), at), minlength=len(stack))
            )

    def clean(self, batch: TableBatch, audit: Audit) -> Stack:
        block = self.block
        if block.kind == "number":
            stack = Stack(cells.numbers(batch, self.names, audit))
        else:
            stack = cells.vectors(batch, block, audit)
        values = stack.values
        ends = (float(values.min()), float(values.max())) if values.size else (0, 0)
        if values.dtype.kind == "f" and not np.isfinite(ends).all():
            missing = np.flatnonzero(np.isnan(values))
            if self._label:
                self._reject(audit, stack, missing, NO_LABEL, show=False)
                self._reject(audit, stack, np.flatnonzero(np.isinf(values)), "is no label")
            elif self.dtype.kind == "i" and block.fill is None:
                self._reject(
                    audit,
                    stack,
                    missing,
                    "is missing, and int32 has no NaN (see --fill)",
                    show=False,
                )
            self._count(audit, "missing", stack, missing)
            if block.clip is None:
                self._count(audit, "infinite", stack, np.flatnonzero(np.isinf(values)))
        if block.fill is None and block.clip is None and not (block.log1p or block.standardize):
            plain = ends[0] > -(2.0**24) and ends[1] < 2.0**24 and self.dtype.kind == "f"
            return (
                replace(stack, values=values.astype(self.dtype, copy=False))
                if plain
                else self._stored(stack, audit)
            )
        values = values.astype(np.float64, copy=False)
        if block.fill not in (None, "mean"):
            values = np.where(np.isnan(values), float(block.fill or 0), values)
        stack, shaped = replace(stack, values=values), self.shaped(values)
        if block.log1p:
            below = self._clipped(values) <= -1
            self._reject(
                audit,
                stack,
                np.flatnonzero(below),
                "is not above -1, as --log1p needs (see --clip)",
            )
        if not self.needs_fit:
            return self._stored(replace(stack, values=shaped), audit)
        huge = np.abs(values if block.fill == "mean" else shaped) > moments.GREATEST
        self._reject(audit, stack, np.flatnonzero(huge), "is too large to take a mean of")
        return stack

    def _clipped(self, values: Array) -> Array:
        low, high = self.block.clip or (None, None)
        return values if low is None and high is None else np.clip(values, low, high)

    def shaped(self, values: Array) -> Array:
        """After --clip and --log1p."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.log1p(self._clipped(values)) if self.block.log1p else self._clipped(values)

    def _fitted(self, field: str) -> Array:
        return np.array([value for block in self.blocks for value in getattr(block, field)])

    def finish(self, cleaned: Stack, audit: Audit) -> Stack:
        if not self.needs_fit:
            return cleaned
        values = cleaned.values
        if self.block.fill == "mean":
            values = np.where(np.isnan(values), self._fitted("fill_values"), values)
        values = self.shaped(values)
        if self.block.standardize:
            values = (values - self._fitted("mean")) / self._fitted("scale")
        return self._stored(replace(cleaned, values=values), audit)

    def _stored(self, stack: Stack, audit: Audit) -> Stack:
        result, rounded = cast(stack.values, self.dtype), None
        self._reject(audit, stack, result.unfit, f"{unfit_reason(self.dtype)} (see --dtype)")
        if not self.block.standardize:
            with np.errstate(invalid="ignore"):  # Past 2^53, parsing may have rounded it already.
                size = np.abs(stack.values.astype(np.float64, copy=False))
                rounded = np.union1d(
                    result.rounded, np.flatnonzero((size >= 2.0**53) & (size < 2.0**64))
                )
            if self._exact:
                self._reject(
                    audit,
                    stack,
                    rounded,
                    f"is a class id that {self.dtype} would round (see --classes)",
                )
            self._count(audit, "rounded", stack, rounded)
        return replace(stack, values=result.values)


class OneHot(Encoder):
    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.block.categories or [])

    def clean(self, batch: TableBatch, audit: Audit) -> pa.Array:
        words = _words(batch, self.block.name, audit)
        return (
            words
            if self.block.fill is None
            else pc.if_else(pc.equal(words, ""), self.block.fill, words)
        )

    def finish(self, cleaned: pa.Array, audit: Audit) -> Stack:
        width = self.block.width or 1
        keys, present = self._vocabulary.find(cleaned), ~_empty(cleaned)
        audit.count("unseen", self.names, (keys == width - 1) & present)
        keys = keys[present].astype(key_dtype(width), copy=False)
        return Stack(np.ones(len(keys), self.dtype), offsets_of(present), keys, (width,))


class Hashed(Encoder):
    def clean(self, batch: TableBatch, audit: Audit) -> dict[str, pa.Array]:
        return {name: _words(batch, name, audit) for name in self.names}

    def finish(self, cleaned: dict[str, pa.Array], audit: Audit) -> Stack:
        stack = hashed_block(cleaned, self.block.width or 1)
        return replace(stack, values=stack.values.astype(self.dtype, copy=False))


class Positive(Encoder):
    """A label that is 1 where it matches --positive, and otherwise 0."""

    def __init__(self, blocks: Sequence[Block], dtype: str, wanted: str) -> None:
        super().__init__(blocks, dtype)
        self._wanted = wanted

    @property
    def reads(self) -> str:
        return "number" if self.block.numeric else "text"

    def clean(self, batch: TableBatch, audit: Audit) -> Stack:
        if self.block.numeric:
            match = COMPARISON.fullmatch(self._wanted)
            compare = _COMPARE[match[1]] if match else operator.eq
            bound = float((match[2] if match else self._wanted).replace(",", "."))
            hits = compare(_label_numbers(batch, self.block.name, audit), bound)
        else:
            words = _label_words(batch, self.block.name, audit, [self._wanted])
            hits = mask(pc.equal(pc.utf8_lower(words), pc.utf8_lower(self._wanted)))
        audit.count("positive", self.names, hits)
        return Stack(hits.astype(self.dtype).reshape(-1, 1))

    def finish(self, cleaned: Stack, audit: Audit) -> Stack:
        return cleaned


class Classes(Encoder):
    """A label that becomes its position among the classes, which are None until fitted."""

    def __init__(
        self, blocks: Sequence[Block], dtype: str, classes: list[str] | None, listed: bool
    ) -> None:
        super().__init__(blocks, dtype)
        self._classes = classes
        self._advice = "list it in --classes" if listed else "--refit finds the classes afresh"
        if classes and self.block.numeric:
            classes = [_canonical(name, float(name.replace(",", "."))) for name in classes]
        self._vocabulary = Vocabulary(classes or [])

    def clean(self, batch: TableBatch, audit: Audit) -> pa.Array:
        name = self.block.name
        if self.block.numeric:  # So that 1 and 1.0 are one class, and a typo is none.
            values = _label_numbers(batch, name, audit)
            coded = cells.text(batch.cells[name], name).dictionary_encode()
            codes = np.asarray(coded.indices)
            examples = values[np.unique(codes, return_index=True)[1]].tolist()
            names = itertools.starmap(
                _canonical, zip(coded.dictionary.to_pylist(), examples, strict=True)
            )
            words = pa.array(list(names), pa.string()).take(codes)
        else:
            words = _label_words(batch, name, audit, self._classes or [])
        if self._classes is not None:
            unknown = self._vocabulary.find(words) == len(self._classes)
            audit.reject_cells(unknown, name, words, f"is not one of the classes ({self._advice})")
        return words

    def finish(self, cleaned: pa.Array, audit: Audit) -> Stack:
        return Stack(self._vocabulary.find(cleaned).astype(self.dtype).reshape(-1, 1))


def _canonical(word: str, value: float) -> str:
    return word if word.isdigit() and value >= 2**53 else spelled(value) or ""


def _empty(words: pa.Array) -> Array:
    offsets = cells.buffers(words).offsets
    return np.asarray(offsets[1:] == offsets[:-1])


def _words(batch: TableBatch, name: str, audit: Audit) -> pa.Array:
    words = cells.text(batch.cells[name], name)
    audit.count("missing", [name], _empty(words))
    return words


def _label_numbers(batch: TableBatch, name: str, audit: Audit) -> Array:
    values = cells.numbers(batch, [name], audit)[:, 0].astype(np.float64, copy=False)
    audit.reject_cells(np.isnan(values), name, None, NO_LABEL)
    return values


def _label_words(batch: TableBatch, name: str, audit: Audit, allowed: Sequence[str]) -> pa.Array:
    words = cells.text(batch.cells[name], name)
    audit.reject_cells(_empty(words), name, None, NO_LABEL)
    if (missing := is_missing_word(words)).any():
        missing &= ~mask(pc.is_in(words, pa.array(allowed, pa.string())))
        audit.reject_cells(
            missing, name, words, "is a missing label (if it is a class, list it in --classes)"
        )
    return words


def encoders_for(
    blocks: Sequence[Block], dtype: str, state: State, *, label: bool, exact: bool = False
) -> list[Encoder]:
    """With `exact`, the numbers are class ids, which must not be rounded."""

    def steps(item: tuple[int, Block]) -> object:
        i, block = item
        return (
            (block.fill, block.clip, block.log1p, block.standardize)
            if block.kind == "number"
            else i
        )

    found: list[Encoder] = []
    for _, items in itertools.groupby(enumerate(blocks), steps):
        run = [block for _, block in items]
        if (kind := run[0].kind) in ("number", "vector"):
            found.append(Numbers(run, dtype, label=label, exact=exact))
        elif kind != "class":
            found.append((OneHot if kind == "one_hot" else Hashed)(run, dtype))
        elif state.positive is not None:
            found.append(Positive(run, dtype, state.positive))
        else:
            listed = state.options.get("classes") == state.classes
            found.append(Classes(run, dtype, state.classes, listed))
    return found
