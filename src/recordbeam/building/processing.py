"""The heart of a build: parse a task, convert its batches, frame them. And the passes before it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from recordbeam.building import splitting
from recordbeam.building.plan import Plan
from recordbeam.checks.facts import Facts
from recordbeam.errors import DataError, InputChangedError, RecordbeamError, UsageError
from recordbeam.features import sequences
from recordbeam.features.converter import Cleaned, Converter
from recordbeam.features.fitting import Evidence, Fit
from recordbeam.features.roles import selector_of
from recordbeam.features.tally import Tally
from recordbeam.features.tensors import to_tensors
from recordbeam.formats.batch import BadRow, TableBatch
from recordbeam.formats.reader import RECORDS, Scan, Task
from recordbeam.formats.source import Source
from recordbeam.machine import keep_freed_pages
from recordbeam.storage.files import File, Storage
from recordbeam.storage.urls import shown
from recordbeam.wire import codec
from recordbeam.wire.rows import Blobs, Rows
from recordbeam.wire.spans import Array
from recordbeam.wording import listed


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


def require_unchanged(file: File, now: File | None) -> None:
    if now is None or (now.size, now.stamp) != (file.size, file.stamp):
        raise InputChangedError(
            f"{shown(file.url)} {'changed' if now else 'vanished'} during the build, so nothing "
            "was published. Run the command again once the input is complete."
        )


class Processor:
    """Works on the tasks of one plan. It keeps nothing between batches, and threads share it."""

    def __init__(self, storage: Storage, plan: Plan) -> None:
        self.storage, self.plan, self.recipe = storage, plan, plan.recipe
        keep_freed_pages()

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
            folders=[c.name for c in self.source.layout.columns if c.folder],
        )

    def check(self) -> None:
        """Raises what can be known to be wrong before any row is read."""
        labels = self.converter.state.columns.labels
        blocks = labels.get("values") or next(iter(labels.values()), [])
        widths = [block.width for block in blocks]
        if self.recipe.stratify and widths != [1] and not (widths and self.source.layout.packed):
            raise UsageError("--stratify needs one label for each row. Name it with --label.")

    def _require_unchanged(self, task: Task) -> None:
        files = [task.input.file, *(file for file in task.files if file.size >= 0)]
        now = self.storage.each(files[-1].url, self.storage.stat, [file.url for file in files])
        for file, own in zip(files, now, strict=True):
            require_unchanged(file, own)

    def _unchanged(
        self, task: Task, items: Iterator[TableBatch | Scan]
    ) -> Iterator[TableBatch | Scan]:
        """A changed input explains any error better than the error does."""
        try:
            yield from items
        except RecordbeamError:
            self._require_unchanged(task)
            raise
        self._require_unchanged(task)

    def scan(self, number: int) -> Scan:
        task, source = self.plan.tasks[number], self.source
        with self.storage.errors(task.input.file.url, "read it"):
            (scan,) = self._unchanged(
                task, (source.reader.scan(task, source.own_layout) for _ in [0])
            )
        assert isinstance(scan, Scan)
        return scan

    def parse(self, number: int, *, records: bool = True) -> Iterator[TableBatch]:
        """Without `records`, images are left out, but the batches and their rows are the same."""
        task, wanted = self.plan.tasks[number], self.converter.wanted
        if self.source.layout.packed and records:
            wanted = {**wanted, RECORDS: ""}
        elif task.files and self.recipe.max_bad_rows == "0":  # No image is opened.
            return self.source.read(task, wanted)
        batches = self.source.read(task, wanted)
        batches = sequences.as_one(batches, task.input) if self.recipe.sequences else batches
        return (batch for batch in self._unchanged(task, batches) if isinstance(batch, TableBatch))

    def _refuse(self, number: int, bad: Sequence[BadRow]) -> None:
        if bad and self.recipe.max_bad_rows == "0":
            task = self.plan.tasks[number]
            self._require_unchanged(task)
            file, first = self.source.reader.place(task, bad)[0]
            raise bad_rows_error(first.message(file), "0")

    def _clean(self, number: int, batch: TableBatch) -> tuple[Cleaned, Array]:
        try:
            cleaned = self.converter.clean(batch)
        except DataError as error:
            raise DataError(f"{self.plan.tasks[number].input.shown}: {error}") from None
        self._refuse(number, cleaned.audit.bad_rows)
        return cleaned, cleaned.heads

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

    def count(self, number: int, batches: Iterator[TableBatch]) -> splitting.ClassCounts:
        counts = []
        for batch in batches:
            names, codes = splitting.classes_of(self.converter, *self._clean(number, batch))
            counts.append(dict(zip(names, np.bincount(codes).tolist(), strict=True)))
        return counts

    def fit(self, number: int, batches: Iterator[TableBatch]) -> Evidence:
        fit, training = (
            Fit(self.converter),
            list(self.recipe.split).index(self.recipe.training_channel),
        )
        for batch_number, batch in enumerate(batches):
            cleaned, heads = self._clean(number, batch)
            fit.observe(cleaned, self._channels(number, batch_number, cleaned, heads) == training)
        return fit.evidence()

    def convert(self, number: int, batch_number: int, batch: TableBatch) -> Iterator[Converted]:
        """One converted batch or, if --dense makes it large, several. The first has the account."""
        task, recipe = self.plan.tasks[number], self.recipe
        names = list(recipe.split)
        found = to_tensors(
            batch, self.converter, names, lambda c: self._channels(number, batch_number, c, c.heads)
        )
        try:
            parts = list(found)
        except DataError as error:
            raise DataError(f"{task.input.shown}: {error}") from None
        for part in parts:
            self._refuse(number, part.bad)
            rejected = self.source.reader.place(task, part.bad)
            part.tally.first_rejected = rejected[0][1].message(rejected[0][0]) if rejected else None
            keys = splitting.shuffle_keys(recipe, task.input, part.rows) if recipe.shuffle else None
            routed = route(part.tensors, names, part.channels, keys)
            if recipe.algorithm:
                part.tally.facts = {
                    n: Facts.of(r.rows) for n, r in routed.items() if isinstance(r.rows, Rows)
                }
            if part.frames is not None:
                routed = route(part.frames, names, part.channels, keys)
            yield Converted(routed, part.tally, rejected, batch.done if len(parts) == 1 else 0.0)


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
