"""Parquet. A task takes the row groups that start in its share of the rows."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recordbeam import limits
from recordbeam.errors import DataError
from recordbeam.formats.arrow_columns import describe_column, is_number
from recordbeam.formats.batch import BATCH_BYTES, TableBatch
from recordbeam.formats.reader import Input, Layout, Reader, Task, Wanted
from recordbeam.formats.streams import open_stream, seekable
from recordbeam.recipe.selection import Selector


class ParquetReader(Reader):
    @contextlib.contextmanager
    def _open(self, input: Input) -> Iterator[pq.ParquetFile]:
        with (
            open_stream(self.storage, input.file, buffer_bytes=2**16) as raw,
            seekable(raw) as file,
        ):
            try:  # With a buffer, a row group need not fit in memory.
                yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise DataError(
                    f"{input.shown}: cannot read it as Parquet: "
                    f"{str(error).splitlines()[0].rstrip('.')}. "
                    "Copy the file again, or give its --format."
                ) from None

    def describe(self, input: Input, known: Sequence[list[str]]) -> Layout | None:
        with self._open(input) as file:
            if not file.metadata.num_rows:
                return None
            names = _names(input, file)
            samples = {f.name: pa.array([], f.type) for f in file.schema_arrow}
            # Text and lists show what they hold only in their rows.
            looked_at = [n for n in self._in_use(names) if not is_number(samples[n].type)]
            for first in file.iter_batches(min(_batch_rows(file), 1000), columns=looked_at):
                samples |= {name: first[name] for name in looked_at}
                break
            return Layout(self.format, [describe_column(name, samples[name]) for name in names])

    def _in_use(self, names: list[str]) -> list[str]:
        recipe, selector = self.recipe, Selector(names)
        chosen = (recipe.features, *recipe.tensor.values())
        specs = itertools.chain(*chosen, recipe.label, *recipe.label_tensor.values())
        dropped = selector.select(recipe.drop, None)
        used = selector.select(specs, None) if any(chosen) else names
        return [name for name in used if name not in dropped]

    def read(self, task: Task, layout: Layout, wanted: Wanted) -> Iterator[TableBatch]:
        with self._open(task.input) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            firsts, share = np.cumsum([0, *sizes]).tolist(), task.share(sum(sizes))
            groups = [i for i, size in enumerate(sizes) if size and firsts[i] in share]
            if not groups:
                return
            own = self.match(task.input, _names(task.input, file), layout, wanted)
            row = first = firsts[groups[0]]
            total = sum(sizes[i] for i in groups)
            for part in file.iter_batches(_batch_rows(file), groups, own, use_threads=False):
                table = pa.Table.from_batches([part]).select(own).rename_columns(list(wanted))
                rows = np.arange(row, row := row + part.num_rows)
                yield TableBatch(table, rows, done=(row - first) / total)


def _names(input: Input, file: pq.ParquetFile) -> list[str]:
    """The columns, without the unnamed row index that pandas stores."""
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    if len(names) > limits.COLUMNS or len(set(names)) < len(names):
        raise DataError(
            f"{input.shown}: it needs at most {limits.COLUMNS:,} columns, with different names."
        )
    return names


def _batch_rows(file: pq.ParquetFile) -> int:
    """Rows that take a few MB once decoded, which lists and compression make hard to see."""
    group = max(map(file.metadata.row_group, range(file.num_row_groups)), key=lambda g: g.num_rows)
    cells = sum(group.column(i).num_values for i in range(group.num_columns))
    row_bytes = max(group.total_byte_size, 8 * cells) / max(group.num_rows, 1)
    budget = min(max(2 * BATCH_BYTES, 2**14 * group.num_columns), 16 * BATCH_BYTES)
    return max(1, int(budget / max(row_bytes, 64)))
