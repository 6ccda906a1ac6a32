"""Running row steps on batches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordbeam.errors import DataError
from recordbeam.formats.arrow_columns import is_text
from recordbeam.formats.batch import BadRow, TableBatch
from recordbeam.formats.hashes import mix, salt
from recordbeam.formats.numbers import mask
from recordbeam.formats.reader import Input, Wanted
from recordbeam.formats.spelling import cell_kind
from recordbeam.preparing import lookups, values
from recordbeam.preparing.steps import NUMBER, TEXT, Step, Steps
from recordbeam.recipe.options import Recipe
from recordbeam.wire.spans import Array

if TYPE_CHECKING:
    from recordbeam.preparing.expressions import Argument, Expression

Action = Callable[[TableBatch, Input], TableBatch]


def used_steps(steps: Steps, columns: Iterable[str], *, filters: bool = True) -> Steps:
    """The steps, and the parts of them, that the filters and these columns need."""
    needed = set(columns)
    kept = []
    for step in reversed(steps):
        made = [name for name in step.makes if name in needed]
        if step.option == "missing":
            step = replace(step, reads={n: t for n, t in step.reads.items() if n in needed})
            used = bool(step.reads)
        else:
            used = filters if step.is_filter else bool(made)
        if used:
            kept.append(lookups.with_only(step, made) if step.option == "lookup" else step)
            needed = (needed - set(made)) | step.reads.keys()
    return kept[::-1]


class Preparer:
    """Gives batches the columns in `wanted`, from those that its own `wanted` asks the reader for.

    It keeps nothing between batches, so threads can share it.
    """

    def __init__(self, steps: Steps, wanted: Wanted, recipe: Recipe) -> None:
        self._recipe = recipe
        self.wanted = dict(wanted)
        self._actions: list[tuple[Step, Action]] = []
        for step in reversed(used_steps(steps, wanted)):
            made = {name: self.wanted.pop(name) for name in step.makes}
            self._actions.insert(0, (step, self._action(step, made)))

    def apply(self, batch: TableBatch, input: Input) -> TableBatch:
        for step, action in self._actions:
            try:
                batch = action(batch, input)
            except DataError as error:
                raise DataError(f"{step.shown}: {error}") from None
        return batch

    def _want(self, name: str, type: str) -> None:
        """Text wins, since numbers can be had from text, but no spelling from numbers."""
        if type.endswith("]") and type.startswith((NUMBER, "FLOAT")):
            self.wanted[name] = "vector"
        elif type == NUMBER:
            self.wanted.setdefault(name, "number")
        elif self.wanted.get(name) != "vector":
            self.wanted[name] = "text"

    def _action(self, step: Step, made: Wanted) -> Action:
        """What runs the step. Notes the columns that it will need."""
        if step.option == "lookup":
            join = lookups.Join(step, made)
            for name, kind in join.reads.items():
                self._want(name, NUMBER if kind == "number" else TEXT)
            return lambda batch, _: _look_up(step, join, batch)
        if step.option == "missing":
            numeric = all(cell_kind(mark) == "number" for mark in step.marks)
            for name in step.reads:
                self._want(name, NUMBER if numeric else TEXT)
            return lambda batch, _: _mark(step, batch)
        if step.option == "drop_missing":
            for name, type in step.reads.items():
                self._want(name, type)
            return lambda batch, _: _drop_missing(step, batch)

        from recordbeam.preparing.expressions import compile_step

        expression = compile_step(step)
        for argument in expression.arguments:
            if not argument.built_in:
                self._want(argument.column, argument.type)
        return functools.partial(self._evaluate, step, expression)

    def _evaluate(
        self, step: Step, expression: Expression, batch: TableBatch, input: Input
    ) -> TableBatch:
        bad: dict[int, BadRow] = {}
        columns = []
        for argument in expression.arguments:
            column, wrong = self._argument(argument, batch, input)
            columns.append(column)
            if len(wrong):
                cells = values.cells(batch, argument.column)
                reason = f"is not a number, which {step.shown} needs"
                bad = _bad_rows(batch, wrong, argument.column, cells, reason) | bad
            if argument.type == NUMBER:
                batch = _doubt_rounding(batch, argument.column, column)

        result, failed = expression.evaluate(columns, len(batch))
        if len(failed):
            bad = self._failures(step, expression, batch, columns, failed) | bad

        kept = np.ones(len(batch), bool)
        if step.is_filter:
            kept = mask(result).copy()
        else:
            batch = batch.with_columns(dict.fromkeys(step.makes, result))
        kept[list(bad)] = False
        return _keep(batch, kept, list(bad.values()))

    def _argument(
        self, argument: Argument, batch: TableBatch, input: Input
    ) -> tuple[pa.Array, Array]:
        """Its values, and the positions of the cells that should be numbers and are not."""
        name = argument.column
        if argument.built_in:
            column = self._built_in(name, batch, input)
        elif argument.type == NUMBER:
            return values.numbers(batch, name)
        else:
            column = values.cells(batch, name)
            if argument.type == TEXT or is_text(column.type):
                column = values.text(batch, name)
        return column, np.empty(0, np.int64)

    def _built_in(self, name: str, batch: TableBatch, input: Input) -> pa.Array:
        if name == "_file":
            return pa.repeat(input.name.encode(errors="replace").decode(), len(batch))
        if name == "_row":
            return pa.array(batch.rows)
        key = salt("random", self._recipe.seed, input.name, input.namesakes)
        return pa.array((mix(batch.rows.astype(np.uint64) + key) >> np.uint64(11)) / 2.0**53)

    def _failures(
        self,
        step: Step,
        expression: Expression,
        batch: TableBatch,
        columns: list[pa.Array],
        failed: Array,
    ) -> dict[int, BadRow]:
        name = None
        cells = None
        if len(columns) == 1:
            name = expression.arguments[0].column
            cells = columns[0]
        bad = _bad_rows(batch, failed, name, cells, f"fails in {step.shown}")
        # Asking why takes a query for each row, so only a row that stops the build is explained.
        if self._recipe.max_bad_rows == "0":
            first = int(failed[0])
            reason = f"{bad[first].reason}: {expression.failure(columns, first)}"
            bad[first] = replace(bad[first], reason=reason)
        return bad


def _bad_rows(
    batch: TableBatch, at: Array, column: str | None, cells: pa.Array | None, reason: str
) -> dict[int, BadRow]:
    """By their positions in the batch."""
    bad = {}
    shown = [None] * len(at) if cells is None else cells.take(at).to_pylist()
    for position, value in zip(at.tolist(), shown, strict=True):
        line = None if batch.lines is None else int(batch.lines[position])
        if isinstance(value, float):
            value = repr(value).removesuffix(".0")
        text = None if value is None else str(value)[:80]
        bad[position] = BadRow(int(batch.rows[position]), line, column, text, reason)
    return bad


def _doubt_rounding(batch: TableBatch, name: str, numbers: pa.Array) -> TableBatch:
    """Long ids are the usual case. Numbers past 64 bits are measurements, and not exact anyway."""
    sizes = pc.abs(numbers)
    if not pc.and_(pc.greater_equal(sizes, 2.0**53), pc.less(sizes, 2.0**64)).true_count:
        return batch
    doubt = (
        f'"{name}" has numbers of 16 digits or more, which expressions see rounded. For exact '
        f"ids, write {name}::VARCHAR, or {name}::VARCHAR::HUGEINT."
    )
    return replace(batch, doubts=[*batch.doubts, doubt])


def _keep(batch: TableBatch, kept: Array, bad: list[BadRow]) -> TableBatch:
    """The rows that are neither kept nor bad count as filtered."""
    if kept.all():
        return batch
    at = np.flatnonzero(kept)
    filtered = batch.filtered + len(batch) - len(at) - len(bad)
    bad = sorted([*batch.bad, *bad], key=lambda own: own.row)
    return replace(batch.take(at), filtered=filtered, bad=bad)


def _mark(step: Step, batch: TableBatch) -> TableBatch:
    return batch.with_columns({n: values.without_marks(batch, n, step.marks) for n in step.reads})


def _drop_missing(step: Step, batch: TableBatch) -> TableBatch:
    missing = np.zeros(len(batch), bool)
    for name, type in step.reads.items():
        missing |= values.is_missing(batch, name, type)
    return _keep(batch, ~missing, [])


def _look_up(step: Step, join: lookups.Join, batch: TableBatch) -> TableBatch:
    columns, unmatched = join(batch)
    batch = batch.with_columns(columns)
    if not unmatched:
        return batch
    counts = dict(batch.counts.get("unmatched", {}))
    counts[step.file] = counts.get(step.file, 0) + unmatched
    return replace(batch, counts={**batch.counts, "unmatched": counts})
