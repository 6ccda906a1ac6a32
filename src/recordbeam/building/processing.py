"""The heart of a build: parse a task, convert its batches, frame them. And the passes before it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from recordbeam import limits
from recordbeam.building import splitting
from recordbeam.building.plan import Plan
from recordbeam.building.receipts import Tally
from recordbeam.checks.facts import Facts
from recordbeam.errors import DataError, InputChangedError, RecordbeamError, UsageError
from recordbeam.features.converter import Cleaned, Converter
from recordbeam.features.fitting import Evidence, Fit
from recordbeam.features.roles import selector_of
from recordbeam.formats.reader import BadRow, Batch, Input, Scan, Task
from recordbeam.formats.source import Source
from recordbeam.recipe.selection import listed
from recordbeam.storage.files import File, Storage
from recordbeam.wire import codec, frames
from recordbeam.wire.rows import Blobs, Rows, Stack
from recordbeam.wire.spans import Array


@dataclass(frozen=True)
class Records:
    """Rows of one channel, as tensors or as frames. `keys` order them in a shuffle."""

    rows: Rows | Blobs
    keys: Array | None = None


@dataclass(frozen=True)
class Converted:
    """A batch after conversion: its records by channel, and what became of its other rows."""

    channels: dict[str, Records]
    tally: Tally
    rejected: Sequence[tuple[str, BadRow]] = field(default=())  # Each with its file.
    done: float = 0.0

    @property
    def nbytes(self) -> int:
        return sum(records.rows.nbytes for records in self.channels.values())


def frame(converted: Converted) -> Converted:
    """Encodes and frames the rows. Records that have their frames already pass unchanged."""
    channels = {
        name: replace(own, rows=codec.encode(own.rows)) if isinstance(own.rows, Rows) else own
        for name, own in converted.channels.items()
    }
    return replace(converted, channels=channels)


def bad_rows_error(first: str | None, allowed: str, found: str = "more") -> DataError:
    if allowed == "0":
        return DataError(f"{first}. Fix the row, or allow it with --max-bad-rows.")
    return DataError(
        f"{found} bad rows than --max-bad-rows {allowed} allows. One is {first}. Fix them, or "
        "allow more."
    )


def require_unchanged(input: Input, now: File | None) -> None:
    if now is None or (now.size, now.stamp) != (input.file.size, input.file.stamp):
        raise InputChangedError(
            f"{input.shown} {'changed' if now else 'vanished'} during the build, so nothing was "
            "published. Run the command again once the input is complete."
        )


class Processor:
    """Works on the tasks of one plan. It keeps nothing between batches, and threads share it."""

    def __init__(self, storage: Storage, plan: Plan) -> None:
        self.storage, self.plan, self.recipe = storage, plan, plan.recipe

    @functools.cached_property
    def source(self) -> Source:
        assert self.plan.layout is not None
        return Source(self.storage, self.recipe, self.plan.layout, self.plan.labels)

    @functools.cached_property
    def groups(self) -> list[str]:
        return selector_of(self.source.layout).select(self.recipe.split_by, "--split-by")

    @functools.cached_property
    def converter(self) -> Converter:
        assert self.plan.state is not None
        schema, names = None, []
        if self.plan.schema:
            from recordbeam.convert.schema import Schema

            schema, layout = Schema.from_dict(self.plan.schema), self.source.layout
            selector = selector_of(layout)
            names = [name for column in schema.columns if (name := selector.named(column.name))]
            if len(names) < len(schema.columns) or set(layout.names) - set(names):
                raise DataError(
                    f"{self.plan.inputs[0].shown} has the columns {listed(layout.names)}, but the "
                    f"schema has {listed([c.name for c in schema.columns])}. Make them agree."
                )
        images = self.recipe.algorithm == "image-classification"
        class_ids = self.recipe.objective in ("binary", "multiclass") or images
        return Converter(
            self.plan.state,
            class_ids=class_ids,
            also_text=self.groups,
            schema=schema,
            schema_names=names,
        )

    def check(self) -> None:
        """Raises what can be known to be wrong before any row is read."""
        labels = self.converter.state.columns.labels
        blocks = labels.get("values") or next(iter(labels.values()), [])
        if self.recipe.stratify and [block.width for block in blocks] != [1]:
            raise UsageError("--stratify needs one label for each row. Name it with --label.")

    def _unchanged(self, task: Task, items: Iterator[Batch | Scan]) -> Iterator[Batch | Scan]:
        """A changed input explains any error better than the error does."""
        try:
            yield from items
        except RecordbeamError:
            require_unchanged(task.input, self.storage.stat(task.input.file.url))
            raise
        require_unchanged(task.input, self.storage.stat(task.input.file.url))

    def scan(self, number: int) -> Scan:
        task, source = self.plan.tasks[number], self.source
        with self.storage.errors(task.input.file.url, "read it"):
            (scan,) = self._unchanged(
                task, (source.reader.scan(task, source.own_layout) for _ in [0])
            )
        assert isinstance(scan, Scan)
        return scan

    def parse(self, number: int) -> Iterator[Batch]:
        task = self.plan.tasks[number]
        batches = self.source.read(task, self.converter.wanted)
        batches = _as_one(batches, task.input) if self.recipe.sequences else batches
        return (batch for batch in self._unchanged(task, batches) if isinstance(batch, Batch))

    def _clean(self, number: int, batch: Batch) -> tuple[Cleaned, Array]:
        """The cleaned batch, and the rows that each stand for one record."""
        try:
            cleaned = self.converter.clean(batch)
        except DataError as error:
            raise DataError(f"{self.plan.tasks[number].input.shown}: {error}") from None
        audit = cleaned.audit
        if audit.bad_rows and self.recipe.max_bad_rows == "0":
            task = self.plan.tasks[number]
            require_unchanged(task.input, self.storage.stat(task.input.file.url))
            raise bad_rows_error(audit.bad_rows[0].message(task.input.shown), "0")
        if self.recipe.sequences and audit.bad_rows:  # A sequence with a step missing is wrong.
            audit.good[:] = False
        return cleaned, np.flatnonzero(audit.good[: 1 if self.recipe.sequences else None])

    def _channels(self, number: int, batch_number: int, cleaned: Cleaned, heads: Array) -> Array:
        """The channel of each row in the batch. That of a bad row means nothing."""
        channels, recipe = np.zeros(len(cleaned.batch), np.int64), self.recipe
        if (strata := self.plan.strata) and len(heads):
            names, codes = splitting.classes_of(self.converter, cleaned, heads)
            before = strata.before[number][batch_number]
            channels[heads] = splitting.stratified_channels(
                recipe, names, codes, strata.totals, before
            )
        elif len(recipe.split) > 1:
            channels = splitting.hashed_channels(
                recipe, self.plan.tasks[number].input, cleaned, self.groups
            )
        return np.repeat(channels[:1], len(channels)) if recipe.sequences else channels

    def count(self, number: int, batches: Iterator[Batch]) -> splitting.ClassCounts:
        counts = []
        for batch in batches:
            names, codes = splitting.classes_of(self.converter, *self._clean(number, batch))
            counts.append(dict(zip(names, np.bincount(codes).tolist(), strict=True)))
        return counts

    def fit(self, number: int, batches: Iterator[Batch]) -> Evidence:
        fit, training = (
            Fit(self.converter),
            list(self.recipe.split).index(self.recipe.training_channel),
        )
        for batch_number, batch in enumerate(batches):
            cleaned, heads = self._clean(number, batch)
            fit.observe(cleaned, self._channels(number, batch_number, cleaned, heads) == training)
        return fit.evidence()

    def convert(self, number: int, batch_number: int, batch: Batch) -> Iterator[Converted]:
        """One converted batch or, if --dense makes it large, several. The first has the account."""
        input, recipe = self.plan.tasks[number].input, self.recipe
        cleaned, heads = self._clean(number, batch)
        channels = self._channels(number, batch_number, cleaned, heads)
        rows, audit = self.converter.finish(cleaned), cleaned.audit
        heads, bad = heads[audit.good[heads]], audit.bad_rows
        parts = self.converter.densify(rows)
        if recipe.sequences:
            bad, heads = bad[:1], heads[: not bad]
            folders = {column.name for column in self.source.layout.columns if column.folder}
            whole = [
                name
                for name, blocks in self.converter.state.columns.labels.items()
                if all(b.name in folders for b in blocks)
            ]
            parts = iter([_as_sequence(Rows.concat(list(parts)), whole) if len(heads) else Rows(0)])
        channels = channels[heads]
        keys = splitting.shuffle_keys(recipe, input, batch.rows[heads]) if recipe.shuffle else None
        account = Tally(
            len(bad), len(bad), bad[0].message(input.shown) if bad else None, audit.counts()
        )
        start, rejected = 0, [(input.shown, row) for row in bad]
        for part in parts:
            own = slice(start, start := start + len(part))
            account.add(Tally.of(part))
            routed = route(
                part, list(recipe.split), channels[own], None if keys is None else keys[own]
            )
            if recipe.algorithm:
                account.facts = {
                    name: Facts.of(r.rows) for name, r in routed.items() if isinstance(r.rows, Rows)
                }
            done = batch.done if len(part) == len(heads) else 0.0
            yield Converted(routed, account, rejected, done)
            account, rejected = Tally(), []


def route(
    rows: Rows | Blobs, names: Sequence[str], channels: Array, keys: Array | None
) -> dict[str, Records]:
    """The rows of each channel that has any."""
    if len(names) == 1:
        return {names[0]: Records(rows, keys)} if len(rows) else {}
    chosen = {name: np.flatnonzero(channels == i) for i, name in enumerate(names)}
    return {
        name: Records(rows.take(own), None if keys is None else keys[own])
        for name, own in chosen.items()
        if len(own)
    }


def _as_one(batches: Iterator[Batch], input: Input) -> Iterator[Batch]:
    """A whole file as one batch."""
    parts, size = [], 0
    for batch in batches:
        parts.append(batch)
        if (size := size + batch.nbytes) > 2 * limits.RECORD_BYTES:
            raise frames.too_large(f"{input.shown}: with --sequences, its record")
    if len(parts) < 2:
        yield from parts
        return
    tables = [part.table for part in parts]
    if len({table.schema for table in tables}) > 1:  # Where one batch had to be read as text.
        marks = parts[0].decimal
        tables = [
            pa.table(
                {
                    n: c
                    if pa.types.is_string(c.type) or pa.types.is_nested(c.type)
                    else pa.compute.replace_substring(c.cast(pa.string()), ".", marks)
                    for n, c in zip(t.column_names, t.columns, strict=True)
                }
            )
            for t in tables
        ]
    lines = [part.lines for part in parts if part.lines is not None]
    yield replace(
        parts[0],
        table=pa.concat_tables(tables),
        rows=np.concatenate([part.rows for part in parts]),
        lines=np.concatenate(lines) if lines else None,
        bad=[bad for part in parts for bad in part.bad],
    )


def _as_sequence(steps: Rows, whole: Sequence[str]) -> Rows:
    """The rows as one record of [time, values] tensors. The labels in `whole` have no time axis."""

    def stacked(stack: Stack) -> Stack:
        if stack.size is None:
            raise UsageError("--sequences needs columns of one length, but a list's length varies.")
        return Stack(
            stack.values.reshape(1, -1), shape=(len(stack), *(stack.shape or (stack.size,)))
        )

    first, record = steps.take(slice(0, 1)), steps.map(stacked)
    return Rows(
        1, record.features, {**record.labels, **{n: first.labels[n] for n in whole}}, first.uids
    )
