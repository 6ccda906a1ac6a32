"""JSON Lines. pyarrow parses; a block that it cannot take is read line by line."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from recordbeam import limits
from recordbeam.errors import DataError
from recordbeam.formats.arrow_columns import describe_column, is_list, is_number, is_text
from recordbeam.formats.batch import BadRow, TableBatch
from recordbeam.formats.reader import Input, Layout, Wanted
from recordbeam.formats.text.lines import BLANK, decoded
from recordbeam.formats.text.reader import Block, Dialect, TextReader
from recordbeam.recipe.selection import folded
from recordbeam.wire.spans import Array

_TYPES = {"int64": pa.int64(), "double": pa.float64(), "bool": pa.bool_(), "string": pa.string()}
_MISFIT = (pa.ArrowException, OverflowError, TypeError, UnicodeError)


class JsonLinesReader(TextReader):
    def describe(self, input: Input, known: Sequence[list[str]]) -> Layout | None:
        with self.opened(input) as (_, top):
            decoded(top.sample, input.shown, top.line)
            parsed = [_parse(line) for line in top.sample.splitlines() if line.strip()]
        if not parsed:
            return None
        if not (objects := [item for item in parsed if isinstance(item, dict)]):
            raise DataError(
                f"{input.shown}:{top.line}: the line {parsed[0]}. JSON Lines has one whole object "
                "on each line; `jq -c '.[]'` makes that from an array."
            )
        names = list(dict.fromkeys(key for item in objects for key in item))
        if len(names) > limits.COLUMNS:
            raise DataError(f"{input.shown}: more than the limit of {limits.COLUMNS:,} keys.")
        columns, kinds = [], {}
        for name in names:
            values = [item.get(name) for item in objects]
            try:
                sample = pa.array(values)
            except _MISFIT:
                sample = _as_text(values)
            columns.append(describe_column(name, sample))
            kinds[name] = "list" if is_list(sample.type) else str(sample.type)
            if not (is_number(sample.type) or is_text(sample.type) or columns[-1].kind == "vector"):
                kinds[name] = "nested"
        return Layout(self.format, columns, details={"types": kinds})

    def parser(
        self, input: Input, dialect: Dialect, layout: Layout, wanted: Wanted
    ) -> Callable[[Block], TableBatch]:
        fields, nested = {}, False
        for column in layout.columns:
            kind = layout.details["types"].get(column.name, "string")
            if column.kind == "vector" and kind == "list":
                fields[column.name] = _list_type(len(column.shape or (0,)))
            elif kind == "nested":
                nested = True
            elif not column.folder:
                as_number = kind == "int64" and wanted.get(column.name) == "number"
                fields[column.name] = _TYPES.get("double" if as_number else kind, pa.string())
        lenient = nested or not self.unexpected(["\0"], layout)
        options = arrow_json.ParseOptions(
            explicit_schema=pa.schema(fields),
            unexpected_field_behavior="ignore" if lenient else "error",
        )

        def parse(block: Block) -> TableBatch:
            kept = block.records.flags & BLANK == 0
            lines = block.line + block.records.lines[kept]
            rows = block.row + np.arange(len(lines))
            skipped = {} if kept.all() else {"empty": len(kept) - len(lines)}
            table = _parse_block(block, kept, options)
            if table is not None and set(wanted) <= set(fields):
                table = table.select(list(wanted))
                # Where other keys are ignored, a gap could be this key in another letter case.
                if not (lenient and any(column.null_count for column in table.columns)):
                    return TableBatch(table, rows, lines, skipped=skipped)
            texts = (line for line in block.text.splitlines() if line.strip(b" \t"))
            items, bad, good = [], [], []
            for i, text in enumerate(texts):
                item = self._row(_parse(text), layout, wanted, fields, lenient)
                if isinstance(item, dict):
                    items.append(item)
                    good.append(i)
                else:
                    bad.append(
                        BadRow(
                            int(rows[i]),
                            int(lines[i]),
                            None,
                            text[:80].decode(errors="ignore"),
                            item,
                        )
                    )
            columns = {}
            for name in wanted:
                values = [item[name] for item in items]
                listed = name in fields and is_list(fields[name])
                columns[name] = pa.array(values, fields[name]) if listed else _as_text(values)
            return TableBatch(pa.table(columns), rows[good], lines[good], bad=bad, skipped=skipped)

        return parse

    def _row(
        self, item: dict[str, Any] | str, layout: Layout, wanted: Wanted, fields: Any, lenient: bool
    ) -> dict[str, Any] | str:
        """The wanted values of an object, or what is wrong with it."""
        if isinstance(item, str):
            return item
        strange = [key for key in item if key not in fields]
        if strange and not lenient and (extra := self.unexpected(strange, layout)):
            return f'has the key "{extra[0]:.40}", which the first rows lack (--drop leaves it out)'
        others = {folded(key): item[key] for key in strange}
        row = {name: item.get(name, others.get(folded(name))) for name in wanted}
        for name, value in row.items():
            if name in fields and is_list(fields[name]):
                try:
                    pa.scalar(value, fields[name])
                except _MISFIT:
                    return f'has no list of numbers under "{name}"'
        return row


def _parse_block(block: Block, kept: Array, options: Any) -> pa.Table | None:
    """The table, if each line is one object of the expected types."""
    firsts = np.frombuffer(block.text, np.uint8)[block.records.starts[kept]]
    if not len(firsts) or (firsts != ord("{")).any():
        return None
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block.text) + 2**10)
    try:
        table = arrow_json.read_json(pa.py_buffer(block.text), reading, options)
    except pa.ArrowException:
        return None
    return table if table.num_rows == len(firsts) else None


def _list_type(rank: int) -> pa.DataType:
    return pa.list_(_list_type(rank - 1)) if rank else pa.float64()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(item := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return item


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [v for v in level if isinstance(v, dict | list)]:
        level = [x for v in level for x in (v.values() if isinstance(v, dict) else v)]
        depth += 1
    return depth


def _parse(line: bytes) -> dict[str, Any] | str:
    """The object on a line, or what is wrong with it."""
    too_deep = f"is nested more than {limits.NESTING} deep"
    try:
        item = json.loads(line.decode(), object_pairs_hook=_unique)
        json.dumps(item, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
    except RecursionError:
        return too_deep
    except ValueError as error:
        return f"is not JSON: {getattr(error, 'msg', error)}"
    if line.count(b"[") + line.count(b"{") > limits.NESTING < _depth(item):
        return too_deep
    return item if isinstance(item, dict) else "is not a JSON object"


def _as_text(values: list[Any]) -> pa.Array:
    """Values of mixed types as text, with floats spelled as Arrow spells them."""
    floats = iter(
        pa.array([v for v in values if isinstance(v, float)], pa.float64())
        .cast(pa.string())
        .to_pylist()
    )
    return pa.array(
        [
            v
            if v is None or isinstance(v, str)
            else next(floats)
            if isinstance(v, float)
            else json.dumps(v)
            for v in values
        ],
        pa.string(),
    )
