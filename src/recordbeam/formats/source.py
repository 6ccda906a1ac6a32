"""All of a build's input: its files, their format, and the columns that come from beside them."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from recordbeam.errors import DataError, UsageError
from recordbeam.formats.batch import TableBatch
from recordbeam.formats.inputs import no_rows
from recordbeam.formats.making import check_options, make_reader
from recordbeam.formats.reader import Column, Input, Layout, Reader, Task, Wanted
from recordbeam.formats.registry import input_format
from recordbeam.formats.spelling import cell_kind
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import parent
from recordbeam.wire.rows import Stack


def _folders(input: Input) -> dict[str, str | None]:
    pairs = re.findall(r"(?<=/)([^/=]+)=([^/]*)", parent(input.file.url))
    return {unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


@dataclass(frozen=True)
class Source:
    """Reads tasks: the format's own columns, key=value folders, and the --labels file."""

    storage: Storage
    recipe: Recipe
    layout: Layout
    labels: Input | None = None

    @classmethod
    def describe(
        cls,
        storage: Storage,
        recipe: Recipe,
        inputs: Sequence[Input],
        labels: Input | None = None,
        known: Sequence[list[str]] = (),
        format_name: str | None = None,
    ) -> Source:
        """Looks at the first file that has rows."""
        filled = [input for input in inputs if input.file.size]
        if not filled:
            raise no_rows(inputs[0].shown)
        format = input_format(
            storage, [input.file for input in filled], format_name or recipe.format
        )
        check_options(recipe, format, filled[0].shown)
        reader = make_reader(storage, recipe, format.name)
        layouts = ((input, reader.describe(input, known)) for input in filled)
        first, layout = next(((i, found) for i, found in layouts if found), (filled[0], None))
        if layout is None:
            raise no_rows(first.shown)
        added = [
            Column(
                key,
                "text" if cell_kind(value or "") == "text" else "number",
                folder=True,
                about="holds text",
            )
            for key, value in _folders(first).items()
            if key not in layout.names and not layout.packed
        ]
        layout = replace(layout, columns=[*layout.columns, *added])
        if labels is None:
            return cls(storage, recipe, layout)
        if len(inputs) > 1:
            raise UsageError(f"--labels goes with one input file, but there are {len(inputs)}.")
        if any(column.label or column.name == "label" for column in layout.columns):
            raise UsageError(f"{first.shown} has labels of its own, so leave out --labels.")
        column = _read_labels(storage, labels, recipe.header)[0]
        return cls(storage, recipe, replace(layout, columns=[*layout.columns, column]), labels)

    @functools.cached_property
    def reader(self) -> Reader:
        return make_reader(self.storage, self.recipe, self.layout.format)

    def read(self, task: Task, wanted: Wanted) -> Iterator[TableBatch]:
        beside = {c.name for c in self.layout.columns if c.folder and c.name in wanted}
        own = {
            n: kind
            for n, kind in wanted.items()
            if n not in beside and not (self.labels and n == "label")
        }
        folders = _folders(task.input) if beside else {}
        if missing := beside - folders.keys():
            raise DataError(
                f"{task.input.shown}: it is in no folder {missing.pop()}=... Move it into one."
            )
        with self.storage.errors(task.input.file.url, "read it"):
            for batch in self.reader.read(task, self.own_layout, own):
                added: dict[str, Any] = {
                    name: pa.repeat(pa.scalar(folders[name], pa.string()), len(batch))
                    for name in beside
                }
                if self.labels and len(batch):
                    self.check_labels(task.input, int(batch.rows[-1]) + 1, more=True)
                if self.labels:
                    added["label"] = self._labels.take(batch.rows)
                yield batch.with_columns(added) if added else batch

    @functools.cached_property
    def own_layout(self) -> Layout:
        """The layout as the format's reader knows it."""
        return (
            replace(self.layout, columns=self.layout.columns[:-1]) if self.labels else self.layout
        )

    @functools.cached_property
    def _labels(self) -> Any:
        assert self.labels is not None
        return _read_labels(self.storage, self.labels, self.recipe.header)[1]

    def check_labels(self, input: Input, rows: int, *, more: bool = False) -> None:
        """With `more`, the input may go on past `rows`."""
        if self.labels and (rows > len(self._labels) or (rows < len(self._labels) and not more)):
            raise DataError(
                f"{input.shown} has {'at least ' * more}{rows:,} rows, but {self.labels.shown} has "
                f"{len(self._labels):,} labels. Each row needs one: check that the files belong "
                "together, and that the rows are on the first axis."
            )


def _read_labels(storage: Storage, input: Input, header: bool | None) -> tuple[Column, Any]:
    """A whole --labels file, as one column: an Arrow array, or a stack if a row has several."""
    source = Source.describe(storage, Recipe(header=header), [input])
    columns = [column for column in source.layout.columns if not column.folder]
    wanted = {c.name: "number" if c.kind == "boolean" else c.kind for c in columns}
    batches = [
        batch.with_columns(batch.matrix.columns()) if batch.matrix else batch
        for batch in source.read(Task(input, 0, input.file.size), wanted)
    ]
    if bad := [row for batch in batches for row in batch.bad]:
        raise DataError(f"{bad[0].message(input.shown)}. Fix the row.")
    first = columns[0]
    if first.kind == "vector" and len(columns) == 1 and first.name in batches[0].stacks:
        labels: Any = Stack.concat([batch.stacks[first.name] for batch in batches])
        if first.shape == (1,):
            first, labels = Column("label", "number"), pa.array(labels.values[:, 0].astype(float))
    elif len(columns) == 1:
        chunks = [batch.cells[first.name] for batch in batches]
        mixed = len({chunk.type for chunk in chunks}) > 1
        labels = pa.concat_arrays(
            [(c.cast(pa.string()) if mixed else c).combine_chunks() for c in chunks]
        )
    else:
        try:
            table = pa.concat_tables([batch.cells for batch in batches])
            labels = Stack(
                np.column_stack([c.cast(pa.float64()).to_numpy() for c in table.columns])
            )
        except (pa.ArrowException, ValueError):
            raise DataError(
                f"{input.shown}: a file with several labels a row must hold only numbers."
            ) from None
        first = Column("label", "vector", (len(columns),))
    return replace(first, name="label", label="values"), labels
