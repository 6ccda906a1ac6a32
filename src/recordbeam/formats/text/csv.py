"""CSV and TSV. pyarrow parses; this finds each row's line, and the rows that it would misread."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recordbeam import native
from recordbeam.errors import DataError
from recordbeam.formats.batch import BadRow, Matrix, TableBatch
from recordbeam.formats.reader import Column, Input, Layout, Wanted
from recordbeam.formats.spelling import cell_kind, column_kind
from recordbeam.formats.text.csv_sniffing import Sniffed, Sniffer
from recordbeam.formats.text.lines import BLANK, STRAY_QUOTE
from recordbeam.formats.text.reader import Block, Dialect, TextReader, Top
from recordbeam.wire.spans import Array, gather
from recordbeam.wording import counted

_MARKS = set(",;|\t \"'")  # None of them can be part of a number.
_NO_COLUMNS = pa.table({})
_TOTALS = re.compile(rb'[\s",;|]*(grand |sub)?(totals?|sum):?[ "]*[\t,;|]', re.IGNORECASE)
_NULLS = ["", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL"]  # The rest take the slower way.


class CsvReader(TextReader):
    def _sniff(
        self, input: Input, top: Top, known: Sequence[list[str]], decimal: str | None
    ) -> Sniffed:
        sniffer = Sniffer(self.recipe, input.shown, top, known, decimal)
        return sniffer.sniff("\t" if self.format == "tsv" else ",")

    def describe(self, input: Input, known: Sequence[list[str]]) -> Layout | None:
        with self.opened(input) as (_, top):
            found = self._sniff(input, top, known, None)
        dialect = found.dialect
        if not dialect.names or not (top.sample[dialect.offset :] + top.beyond).strip():
            return None
        columns = []
        for i, name in enumerate(dialect.names):
            cells = [row.cells[i] for row in found.body]
            kinds = [cell_kind(cell) for cell in cells]
            if name and (kind := column_kind(kinds)) == "text":
                row = found.body[kinds.index("text")]
                about = (
                    f'holds text, such as "{row.cells[i].strip():.40}" on line '
                    f"{top.line + row.lines}"
                )
                if len(dialect.names) == 1:
                    about += " (if that is several columns, give their --delimiter)"
                columns.append(Column(name, kind, about=about))
            elif name:
                columns.append(Column(name, kind))
            elif "".join(cells).strip():
                columns.append(Column(f"c{i}", "other", about="has no name, as a row index has"))
        details = {"header": found.header, "decimal": dialect.decimal}
        if (dialect.delimiter, dialect.decimal, dialect.titles) == (",", ".", 0) and found.header:
            # A file that starts with the same line needs no second look.
            details |= {"top": top.sample[: dialect.offset].decode(), "lines": dialect.lines}
            details |= {"names": dialect.names}
        return Layout(self.format, columns, details=details)

    def dialect(self, input: Input, top: Top, layout: Layout) -> Dialect:
        details = layout.details
        if (header := details.get("top", "").encode()) and top.sample.startswith(header):
            body, names = top.sample[len(header) :], details["names"]
            if b'"' not in body and body.partition(b"\n")[0].count(b",") == len(names) - 1 > 0:
                quote = "" if self.recipe.quote == "none" else self.recipe.quote or '"'
                return Dialect(len(header), details["lines"], ",", quote, details["decimal"], names)
        found = self._sniff(input, top, [layout.names], details["decimal"])
        if found.body and found.header != details["header"]:
            raise DataError(
                f"{input.shown}:{top.line}: it has {'a' if found.header else 'no'} header, unlike "
                "the first file. Give all files a header, or none."
            )
        return found.dialect

    def totals(self, last: Block) -> int | None:
        filled = np.flatnonzero(last.records.flags & BLANK == 0)
        if len(filled) and _TOTALS.match(last.text, last.records.starts[filled[-1]]):
            return last.line + int(last.records.lines[filled[-1]])
        return None

    def parser(
        self, input: Input, dialect: Dialect, layout: Layout, wanted: Wanted
    ) -> Callable[[Block], TableBatch]:
        if not dialect.names:
            return lambda block: TableBatch(
                pa.table({name: pa.nulls(0) for name in wanted}), np.arange(0)
            )
        expected = set(layout.names)
        spare = [
            f"c{i}" for i, name in enumerate(dialect.names) if not name and f"c{i}" not in expected
        ]
        names = [name or f"c{i}" for i, name in enumerate(dialect.names)]
        own = self.match(input, [name for name in names if name not in spare], layout, wanted)
        booleans = {column.name for column in layout.columns if column.kind == "boolean"}
        numbers = [
            n
            for n, (name, kind) in zip(own, wanted.items(), strict=True)
            if kind == "number" and name not in booleans
        ]
        dialect = replace(dialect, names=names)
        quote_given = self.recipe.quote is not None
        general = functools.cache(lambda: _Parser(input, dialect, own, numbers, spare, quote_given))
        slot_of = {name: slot for slot, name in enumerate(own)}
        slots = np.array([slot_of.get(name, -1) for name in names], np.int64)
        positions = {name: slot for slot, name in enumerate(wanted)}
        # A schema and sequences work on Arrow's columns.
        spelled = list(wanted.values()).count("spelled")
        plain = len(numbers) + spelled == len(own)
        plain = plain and not (spare or self.recipe.given("schema", "sequences"))
        own_names = dict(zip(wanted, own, strict=True))

        def parse(block: Block) -> TableBatch:
            if plain and (values := _plain_numbers(block, dialect, slots, len(own))) is not None:
                rows, lines = block.row + np.arange(len(values)), block.line + block.records.lines
                spelling = _Spelling(block.text, dialect, own_names) if spelled else None
                matrix = Matrix(positions, values, spelling)
                return TableBatch(_NO_COLUMNS, rows, lines, matrix=matrix)
            batch = general().parse(block)
            table = batch.cells.rename_columns(list(wanted)) if own != list(wanted) else batch.cells
            grouped = self.recipe.decimal is not None
            return replace(batch, cells=table, decimal=dialect.decimal, grouped=grouped)

        return parse


def _plain_numbers(block: Block, dialect: Dialect, slots: Array, width: int) -> Array | None:
    """The block's numbers, if it has nothing but whole rows of them in their usual spelling.

    The C loop reads these three times as fast as pyarrow, and straight into rows.
    """
    loops, records = native.loops(), block.records
    odd_marks = dialect.decimal != "." or not set(dialect.delimiter + dialect.quote) <= _MARKS
    if (
        not loops
        or odd_marks
        or records.flags.any()
        or len(records.starts) * len(slots) > len(block.text) + 1
    ):
        return None
    text = block.text if block.text.endswith((b"\n", b"\r")) else block.text + b"\n"
    values, quote = np.empty((len(records.starts), width)), ord(dialect.quote or "\n")
    return (
        values if loops.parse_numbers(text, ord(dialect.delimiter), quote, slots, values) else None
    )


@dataclass(frozen=True)
class _Spelling:
    """The text of a column, from a block of whole rows. `own_names` are the file's names."""

    text: bytes
    dialect: Dialect
    own_names: dict[str, str]

    def __call__(self, name: str) -> pa.Array:
        own = self.own_names[name]
        table = csv.read_csv(
            pa.py_buffer(self.text),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(self.text) + 2**10,
                column_names=self.dialect.names,
            ),
            csv.ParseOptions(delimiter=self.dialect.delimiter, quote_char=False),
            csv.ConvertOptions(column_types={own: pa.string()}, include_columns=[own]),
        )
        return table[own].combine_chunks()


class _Parser:
    """Reads `columns`. Those in `spare` come from trailing separators, and must be empty."""

    def __init__(
        self,
        input: Input,
        dialect: Dialect,
        columns: list[str],
        numbers: list[str],
        spare: list[str],
        quote_given: bool,
    ) -> None:
        self._where, self._dialect, self._spare = input.shown, dialect, spare
        self._quote_given = quote_given
        as_text = dict.fromkeys([*columns, *spare], pa.string())
        self._as_text, self._typed = (
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(as_text),
                null_values=_NULLS,
                decimal_point=dialect.decimal,
                check_utf8=False,
            )
            for types in (as_text, as_text | dict.fromkeys(numbers, pa.float64()))
        )

    def parse(self, block: Block) -> TableBatch:
        records, text = block.records, block.text
        starts, lines = records.starts, block.line + records.lines
        bad: list[BadRow] = []
        kept = records.flags & BLANK == 0
        rows = block.row - 1 + np.cumsum(kept)
        blank = len(kept) - int(np.count_nonzero(kept))
        if records.line_count > len(starts):
            self._refuse_merged_rows(block)
        if records.flags.any():
            lengths = np.diff(starts, append=len(text))
            for i in np.flatnonzero(records.flags & STRAY_QUOTE).tolist():
                value = text[starts[i] : starts[i] + lengths[i]].decode().strip()
                reason = "has text after a closing quote (--quote none reads quotes as text)"
                bad.append(BadRow(int(rows[i]), int(lines[i]), None, value[:80], reason))
            kept = records.flags == 0
            text = gather(np.frombuffer(text, np.uint8), starts[kept], lengths[kept]).tobytes()
            rows, lines = rows[kept], lines[kept]
        table, uneven = self._read(text)
        kept = np.ones(len(rows), bool)
        for row in uneven:
            reason = f"has {counted(row.actual_columns, 'cell')}, not {row.expected_columns}"
            i = row.number - 1
            bad.append(BadRow(int(rows[i]), int(lines[i]), None, row.text[:80], reason))
            kept[i] = False
        batch = TableBatch(
            table, rows[kept], lines[kept], bad=bad, skipped={"empty": blank} if blank else {}
        )
        if table.num_rows != len(batch):
            raise DataError(
                f"{self._where}:{block.line}: the rows from here on cannot be told apart. "
                "Check the file's quotes, or pass --quote none."
            )
        return self._without_spare(batch) if self._spare else batch

    def _read(self, text: bytes) -> tuple[pa.Table, list[Any]]:
        dialect = self._dialect
        uneven: list[Any] = []

        def set_aside(row: Any) -> str:
            uneven.append(row)
            return "skip"

        reading = csv.ReadOptions(
            use_threads=False, block_size=len(text) + 2**10, column_names=dialect.names
        )
        parsing = csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote or False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        )
        source = pa.py_buffer(text or b"\n")
        try:
            return csv.read_csv(source, reading, parsing, self._typed), uneven
        except pa.ArrowInvalid:  # A cell is not a plain number, so the converter judges each.
            uneven.clear()
            return csv.read_csv(source, reading, parsing, self._as_text), uneven

    def _refuse_merged_rows(self, block: Block) -> None:
        """A quoted line break could be two stray quotes, with whole rows between them."""
        records, dialect = block.records, self._dialect
        spans: Array = np.diff(records.lines, append=records.line_count)
        ends = np.append(records.starts[1:], len(block.text))
        delimiter, count = dialect.delimiter.encode(), len(dialect.names) - 1
        for i in np.flatnonzero(spans > 1).tolist():
            if not records.flags[i] & STRAY_QUOTE:
                if self._quote_given:
                    continue
                pieces = block.text[records.starts[i] : ends[i]].splitlines()
                whole = sum(piece.count(delimiter) == count for piece in pieces)
                if delimiter != b"\t" and whole < max(2, len(pieces) / 2):
                    continue
            line = block.line + int(records.lines[i])
            raise DataError(
                f"{self._where}:{line}: a quote opens here and closes on line "
                f"{line + spans[i] - 1}, "
                "which would make those lines one row. If quotes are ordinary characters in this "
                "file, pass --quote none; if the cell does hold a line break, pass --quote '\"'."
            )

    def _without_spare(self, batch: TableBatch) -> TableBatch:
        assert batch.lines is not None
        for name in self._spare:
            cells = pc.utf8_trim_whitespace(batch.cells[name])
            if (i := pc.index(pc.not_equal(cells, ""), True).as_py()) >= 0:
                raise DataError(
                    f'{self._where}:{batch.lines[i]}: "{cells[i].as_py():.40}" stands in a column '
                    "that has no name in the header. Name it, or remove the cell."
                )
        return replace(batch, cells=batch.cells.drop_columns(self._spare))
