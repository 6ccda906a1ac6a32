"""JSON Lines. pyarrow parses; a block that it cannot take is read line by line."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from recordbeam import limits
from recordbeam.errors import DataError
from recordbeam.formats.arrow_columns import describe_columns, flatten, is_list, plain
from recordbeam.formats.batch import BadRow, TableBatch
from recordbeam.formats.named import specs_of
from recordbeam.formats.reader import Column, Input, Layout, Wanted, leaving_out
from recordbeam.formats.text import json_values
from recordbeam.formats.text.dialect import Dialect
from recordbeam.formats.text.json_values import MISFIT, parse_object, type_as_json, type_from_json
from recordbeam.formats.text.lines import BLANK, decoded
from recordbeam.formats.text.reader import Block, TextReader
from recordbeam.recipe.options import Recipe
from recordbeam.recipe.selection import Selector, folded
from recordbeam.wire.spans import Array

# These take an object or a list as one value: its JSON text.
_AS_ONE_VALUE = ("one_hot", "hash", "id", "split_by")


class JsonLinesReader(TextReader):
    def describe(self, input: Input, known: Sequence[list[str]]) -> Layout | None:
        with self.opened(input) as (_, top):
            decoded(top.sample, input.shown, top.line)
            parsed = [parse_object(line) for line in top.sample.splitlines() if line.strip()]
        if not parsed:
            return None
        if not (objects := [item for item in parsed if isinstance(item, dict)]):
            command = "jq -c '.[]'" if top.sample.lstrip().startswith(b"[") else "jq -c ."
            raise DataError(
                f"{input.shown}:{top.line}: the line {parsed[0]}. JSON Lines has one whole object "
                f"on each line; `{command}` makes that from this file, if it is JSON."
            )
        names = list(dict.fromkeys(key for item in objects for key in item))
        if len(names) > limits.COLUMNS:
            raise DataError(f"{input.shown}: more than the limit of {limits.COLUMNS:,} keys.")
        sample = pa.table(
            {name: json_values.sample_array([item.get(name) for item in objects]) for name in names}
        )
        whole = Selector(names).select(specs_of(self.recipe, _AS_ONE_VALUE), None)
        found = zip(describe_columns(sample, whole), flatten(sample, whole).columns, strict=True)
        columns = [_with_type(column, cells, len(parsed)) for column, cells in found]
        return Layout(self.format, columns)

    def parser(
        self, input: Input, dialect: Dialect, layout: Layout, wanted: Wanted
    ) -> Callable[[Block], TableBatch]:
        return _Parser(self.recipe, layout, wanted).parse


def _with_type(column: Column, cells: pa.ChunkedArray, lines: int) -> Column:
    stored = type_as_json(cells.type)
    about = column.about
    if lines == 1 and isinstance(stored, list) and isinstance(stored[0], dict):
        about = f"is a list of objects (`jq -c '.{column.name}[]'` makes them rows)"
    return replace(column, stored=stored, about=about)


class _Parser:
    def __init__(self, recipe: Recipe, layout: Layout, wanted: Wanted) -> None:
        self._wanted = wanted
        columns = [column for column in layout.columns if not column.folder]
        self._known = {folded(column.name) for column in columns}
        self._objects = {
            folded(column.name[: dot.start()])
            for column in columns
            if column.parent
            for dot in re.finditer(r"\.", column.name)
        }
        selector = layout.selector()
        self._any_key = bool(recipe.features or recipe.tensor)
        dropped = set(selector.select(recipe.drop, None))
        kept = {column.parent for column in columns if column.name not in dropped}
        self._dropped_objects = {folded(top) for top in layout.parents.values() if top not in kept}
        # A position means a column of the first rows, never a new key.
        parts = [part for spec in recipe.drop for part in (spec, *spec.split(","))]
        self._drop = [part for part in parts if not re.fullmatch(r"[-:\d ]+|.*,.*", part)]
        self._advice = leaving_out(recipe)
        self._verdicts: dict[str, bool] = {}
        as_text = set(selector.select(specs_of(recipe, (*_AS_ONE_VALUE, "label")), None))
        self._types = {column.name: self._type(column) for column in columns}
        self._vectors = {c.name for c in columns if c.kind == "vector" and c.name not in as_text}
        self._vectors |= {name for name, kind in wanted.items() if kind == "vector"}
        nested = {name for name in wanted if pa.types.is_nested(self._types[name])}
        self._vectors &= nested
        self._lists = {n for n in nested - self._vectors - as_text if is_list(self._types[n])}
        self._by_line = bool(nested - self._vectors - self._lists)
        self._whole = [column.name for column in columns if not column.parent]
        self._options = arrow_json.ParseOptions(
            explicit_schema=self._schema(columns),
            unexpected_field_behavior="ignore" if self._any_key else "error",
        )

    def _type(self, column: Column) -> pa.DataType:
        stored, role = column.stored, self._wanted.get(column.name)
        if column.kind == "vector" and isinstance(stored, dict):
            return json_values.SPARK_TYPE
        if column.kind == "vector" and role != "text":
            stored = "double"
            for _ in column.shape or (0,):
                stored = [stored]
        if stored == "int64" and role in ("number", None):
            stored = "double"
        return type_from_json(stored)

    def _schema(self, columns: Sequence[Column]) -> pa.Schema:
        tree: dict[str, Any] = {}
        for column in columns:
            kind = self._types[column.name]
            if self._any_key and column.name not in self._wanted:
                continue
            path = [column.name]
            if column.parent:
                path = [column.parent, *column.name[len(column.parent) + 1 :].split(".")]
            node = tree
            for key in path[:-1]:
                if not isinstance(node.get(key), dict):
                    node[key] = {}
                node = node[key]
            node.setdefault(path[-1], kind)
        return pa.schema(list(type_from_json(tree)))

    def parse(self, block: Block) -> TableBatch:
        kept = block.records.flags & BLANK == 0
        lines = block.line + block.records.lines[kept]
        rows = block.row + np.arange(len(lines))
        skipped = {} if kept.all() else {"empty": len(kept) - len(lines)}
        if not self._by_line and (table := self._parse_block(block, kept)) is not None:
            return TableBatch(table, rows, lines, skipped=skipped)
        items, bad, good = [], [], []
        texts = (line for line in block.text.splitlines() if line.strip(b" \t"))
        for i, text in enumerate(texts):
            item = self._row(text)
            if isinstance(item, dict):
                items.append(item)
                good.append(i)
            else:
                value = text[:80].decode(errors="ignore")
                bad.append(BadRow(int(rows[i]), int(lines[i]), None, value, item))
        columns = {name: self._array(name, [item[name] for item in items]) for name in self._wanted}
        return TableBatch(pa.table(columns), rows[good], lines[good], bad=bad, skipped=skipped)

    def _parse_block(self, block: Block, kept: Array) -> pa.Table | None:
        """The table, if each line is one object of the expected types, and no value suffered."""
        firsts = np.frombuffer(block.text, np.uint8)[block.records.starts[kept]]
        if not len(firsts) or (firsts != ord("{")).any():
            return None
        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block.text) + 2**10)
        try:
            table = arrow_json.read_json(pa.py_buffer(block.text), reading, self._options)
            table = flatten(table, self._whole).select(list(self._wanted))
        except (pa.ArrowException, KeyError):
            return None
        if table.num_rows != len(firsts):
            return None
        for role, column in zip(self._wanted.values(), table.columns, strict=True):
            # Where other keys are ignored, a gap could be this key in another letter case.
            if self._any_key and column.null_count:
                return None
            if _reaches(plain(column), np.inf if role in ("number", "vector") else 2.0**53):
                return None
        return table

    def _row(self, line: bytes) -> dict[str, Any] | str:
        """The wanted values of a line, or what is wrong with it."""
        item = parse_object(line)
        if isinstance(item, str):
            return item
        values = dict(self._leaves(item, "")) if self._objects else item
        others = {folded(key): value for key, value in values.items() if key not in self._types}
        if others and not self._any_key:
            for key in values:
                if key not in self._types and not self._is_expected(key):
                    return f'has the key "{key:.40}", which the first rows lack ({self._advice})'
        row = {name: values.get(name) for name in self._wanted}
        if others:
            row = {name: values.get(name, others.get(folded(name))) for name in self._wanted}
        for name in self._vectors:
            try:
                pa.scalar(row[name], self._types[name])
            except MISFIT:
                return f'has no list of numbers under "{name}"'
        for name in self._lists:
            if not isinstance(row[name], list | None):
                return f'has no list under "{name}"'
        return row

    def _leaves(self, item: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in item.items():
            name = prefix + key
            if name in self._types or folded(name) not in self._objects:
                yield name, value
            elif isinstance(value, dict):
                yield from self._leaves(value, f"{name}.")
            elif value is not None:
                yield name, value

    def _is_expected(self, key: str) -> bool:
        """Whether a key that is no column is one in another letter case, or is dropped."""
        if key not in self._verdicts:
            top = key.partition(".")[0]
            selector = Selector([key], parents={key: top} if top != key else None)
            self._verdicts[key] = (
                folded(key) in self._known
                or folded(top) in self._dropped_objects
                or bool(selector.select(self._drop, None))
            )
        return self._verdicts[key]

    def _array(self, name: str, values: list[Any]) -> pa.Array:
        if name in self._vectors:
            return pa.array(values, self._types[name])
        if name in self._lists:
            return json_values.as_text_lists(values)
        if self._wanted[name] == "spelled":
            return json_values.typed_or_text(values)
        return json_values.as_text(values)


def _reaches(cells: pa.Array, size: float) -> bool:
    """Whether a float is that large. Infinity may be an overflow, and digits past 2^53 are lost."""
    while is_list(cells.type):
        cells = cells.flatten()
    if not pa.types.is_floating(cells.type):
        return False
    extremes = pc.min_max(cells).as_py().values()
    return any(value is not None and abs(value) >= size for value in extremes)
