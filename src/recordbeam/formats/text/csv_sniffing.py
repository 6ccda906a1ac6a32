"""Recognising a delimited file's separator, header and decimal mark, or saying why one cannot."""

from __future__ import annotations

import collections
import csv
import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from recordbeam import limits
from recordbeam.errors import DataError, UsageError
from recordbeam.formats.spelling import cell_kind, column_kind
from recordbeam.formats.text.lines import BLANK, decoded, find_records
from recordbeam.formats.text.reader import Dialect, Top
from recordbeam.recipe.options import Recipe
from recordbeam.recipe.selection import folded
from recordbeam.wording import listed

_DELIMITERS = "\t;,|"
_SAMPLE_CELLS = 20_000
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class Row:
    cells: list[str]
    offset: int
    lines: int  # Before it.
    end: int
    end_lines: int

    @property
    def kinds(self) -> list[str]:
        return [cell_kind(cell) for cell in self.cells]


@dataclass(frozen=True)
class Sniffed:
    dialect: Dialect
    header: bool
    body: list[Row]  # The sample's rows of the full width.


def _rows(sample: bytes, delimiter: str, quote: str) -> list[Row]:
    records = find_records(sample, delimiter, quote)
    starts = [*records.starts.tolist(), len(sample)]
    lines = [*records.lines.tolist(), records.line_count]
    rows: list[Row] = []
    cells = 0
    for i in range(len(records.starts)):
        if len(rows) >= 1000 or (cells > _SAMPLE_CELLS and len(rows) >= 8):
            break
        if not records.flags[i] & BLANK:
            text = sample[starts[i] : starts[i + 1]].decode().rstrip("\r\n")
            row = _split(text, delimiter, quote)
            rows.append(Row(row, starts[i], lines[i], starts[i + 1], lines[i + 1]))
            cells += len(row)
    return rows


def _split(text: str, delimiter: str, quote: str) -> list[str]:
    if not quote or quote not in text:
        return text.split(delimiter, limits.COLUMNS)
    if len(text) > csv.field_size_limit():  # That limit is the whole process's, so it stays.
        mark = re.escape(quote)
        text = re.sub(
            f"([^{mark}{re.escape(delimiter)}]{{999}})[^{mark}{re.escape(delimiter)}]+", r"\1", text
        )
    try:
        return next(csv.reader([text], delimiter=delimiter, quotechar=quote))
    except csv.Error:
        return [text]


def _width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. Of several, that of the earliest row with more than one."""
    counts = collections.Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1), default=0)


def _fitness(rows: list[Row]) -> tuple[int, float]:
    """How many rows agree on a width above 1, and then how many of their cells are not text."""
    several = [row for row in rows if len(row.cells) > 1]
    width = _width(several)
    agreeing = [row for row in several if len(row.cells) == width]
    if 3 * len(several) < len(rows) or not agreeing:
        return 0, 0.0
    kinds = [kind for row in agreeing[-5:] for kind in row.kinds]
    return len(agreeing), 1 - kinds.count("text") / len(kinds)


class Sniffer:
    """`known` are column lists to expect, and `decimal` is the mark where this file shows none."""

    def __init__(
        self, recipe: Recipe, where: str, top: Top, known: Sequence[list[str]], decimal: str | None
    ) -> None:
        self._recipe, self._where, self._top = recipe, where, top
        self._known, self._decimal = known, decimal

    def _at(self, row: Row) -> str:
        return f"{self._where}:{self._top.line + row.lines}"

    def sniff(self, fallback: str) -> Sniffed:
        sample, recipe = self._top.sample, self._recipe
        decoded(sample, self._where, self._top.line)
        quote = "" if recipe.quote == "none" else recipe.quote or '"'
        excel = re.match(rb'"?sep=(.)"?[\r\n]', sample, re.IGNORECASE)
        choices = recipe.delimiter or (excel[1].decode() if excel else fallback + _DELIMITERS)
        present = [c for c in dict.fromkeys(choices) if c.encode() in sample] or [choices[0]]
        tried = {delimiter: _rows(sample, delimiter, quote) for delimiter in present}
        delimiter = max(tried, key=lambda choice: _fitness(tried[choice]))
        rows = tried[delimiter][bool(excel) :]
        if not rows:
            return Sniffed(Dialect(delimiter=delimiter, quote=quote), False, [])
        width = _width([row for row in rows if len(row.cells) > 1] if _fitness(rows)[0] else rows)
        if width > limits.COLUMNS:
            raise DataError(
                f"{self._at(rows[0])}: more than the limit of {limits.COLUMNS:,} columns. "
                "Store such rows as LibSVM, NPY or a Parquet list."
            )
        titles = self._titles(rows, width)
        first, *rest = rows[titles:]
        header = self._is_header(first, [row for row in rest if len(row.cells) == width])
        if titles and not header:
            raise UsageError(
                f"{self._at(rows[0])}: the line is neither a row nor a header of {width} columns. "
                f"If it is a title, pass --skip-rows {self._top.line + first.lines - 1}; "
                "if it is a row, pass --no-header."
            )
        names = self._names(first, rest, width) if header else self._unnamed(width)
        body = [row for row in (rest if header else rows) if len(row.cells) == len(names)]
        start = (first.end, first.end_lines) if header else (first.offset, first.lines)
        dialect = Dialect(*start, delimiter, quote, self._mark(body, delimiter), names, titles)
        return Sniffed(dialect, header, body)

    def _titles(self, rows: list[Row], width: int) -> int:
        """Leading lines of words that do not fill the table's width."""

        def is_title(row: Row) -> bool:
            filled = [cell for cell in row.cells if cell.strip()]
            if width < 2 or cell_kind(row.cells[0]) != "text":
                return False
            if len(row.cells) > 1 and len(filled) > 1 and self._hinted(row):
                return False
            if len(row.cells) != width:
                return len(row.cells) < width - 1 or len(filled) == 1 or not is_data(row)
            return len(filled) == 1 or row.cells[0].startswith("# ")

        def is_data(row: Row) -> bool:
            after = rows[rows.index(row) + 1]
            return "number" in after.kinds or "missing" in after.kinds

        if self._recipe.header is False:
            return 0
        count = len(list(itertools.takewhile(is_title, rows[:-1])))
        # A row that fills the width is only a title if a header follows: it could be data.
        while count and len(rows[count - 1].cells) == width and "number" in rows[count].kinds:
            count -= 1
        return count

    @functools.cached_property
    def _expected(self) -> set[str]:
        """The names that an option or an earlier file uses, but for c0, c1, ... and positions."""
        recipe = self._recipe
        lists = (recipe.label, recipe.features, recipe.drop, recipe.one_hot, recipe.hash)
        specs = [*itertools.chain(*lists, *recipe.tensor.values()), recipe.id or ""]
        names = itertools.chain(*(spec.split(",") for spec in specs), *self._known)
        return {n for n in map(folded, names) if not re.fullmatch(r"c?[-+.\d]*", n)}

    def _hinted(self, row: Row) -> bool:
        return not self._expected.isdisjoint(map(folded, row.cells))

    def _is_header(self, first: Row, body: list[Row]) -> bool:
        """A header has words where the rows below have numbers, or names that are expected."""
        if self._recipe.header is not None:
            return self._recipe.header
        if self._hinted(first):
            return True
        kinds, below = first.kinds, list(zip(*(row.kinds for row in body[:50]), strict=True))
        if len(kinds) != len(below):  # No rows of its width to compare it with.
            return "text" in kinds and "number" not in kinds and bool(body or not self._known)
        over_numbers = {
            kind
            for kind, cells in zip(kinds, below, strict=True)
            if kind != "missing" and set(cells) != {"missing"} and column_kind(cells) != "text"
        }
        recurs = any(
            kind == "text" and any(row.cells[i] == first.cells[i] for row in body)
            for i, kind in enumerate(kinds)
        )
        if over_numbers == {"text"} and not recurs:
            return True
        named = self._known or self._recipe.columns
        like_a_row = "text" not in over_numbers and (over_numbers or named or "text" not in kinds)
        if like_a_row and (self._recipe.skip_rows or not _counts_columns(first, body)):
            return False
        raise UsageError(
            f"{self._at(first)}: cannot tell whether {listed(first.cells, 6)} is a header or a "
            "row. Pass --header or --no-header, or --skip-rows N to pass over a title."
        )

    def _names(self, header: Row, rest: list[Row], width: int) -> list[str]:
        names = [cell.strip().strip('"').strip() for cell in header.cells]
        alike = sum(len(row.cells) == len(names) for row in rest)
        if self._recipe.columns:
            return self._unnamed(len(names) if alike else width)
        if len(rest) > 1 and not alike:
            padded = all(not "".join(row.cells[len(names) :]).strip() for row in rest)
            if (width > len(names) and not padded) or any(names[width:]):
                raise DataError(
                    f"{self._at(header)}: the header has {len(names)} names, but the rows have "
                    f"{width} cells. Fix it, check --delimiter, or name the columns with "
                    "--header --columns, or pass over it with --skip-rows "
                    f"{self._top.line + header.lines}."
                )
            names = (names + [""] * width)[:width]
        if twice := [name for name, n in collections.Counter(names).items() if name and n > 1]:
            raise DataError(
                f"{self._at(header)}: the header has {listed(twice)} more than once. "
                "Rename one, or name all the columns with --header --columns."
            )
        return names

    def _unnamed(self, width: int) -> list[str]:
        if given := self._recipe.columns:
            if len(set(given)) != width or len(given) != width:
                raise UsageError(
                    f"--columns needs {width} different names for {self._where}, "
                    f"but gives {listed(given)}."
                )
            return given
        own = [f"c{i}" for i in range(width)]
        return next((names for names in self._known if len(names) == width), own)

    def _mark(self, body: list[Row], delimiter: str) -> str:
        """The decimal mark. 1,234 proves nothing, and nor does 1.234 between semicolons."""
        if self._recipe.decimal:
            return self._recipe.decimal
        proof: collections.Counter[str] = collections.Counter()
        doubt: dict[str, tuple[Row, str]] = {}
        for row in body:
            for cell in row.cells:
                if (marks := re.findall("[.,]", cell)) and cell_kind(cell) == "number":
                    if re.fullmatch(_THOUSANDS, cell.strip()):
                        doubt.setdefault(marks[0], (row, cell))
                    elif marks.count(marks[-1]) == 1:
                        proof[marks[-1]] += 1
        if proof:
            return "." if proof["."] >= (1 if delimiter == "," else proof[","]) else ","
        unsure = doubt.get(",") or (doubt.get(".") if delimiter == ";" else None)
        if unsure and not self._decimal:
            raise UsageError(
                f'{self._at(unsure[0])}: "{unsure[1].strip()}" could hold a decimal mark or a '
                "thousands separator. Name the decimal mark: --decimal , or --decimal ."
            )
        return self._decimal or "."


def _counts_columns(first: Row, body: list[Row]) -> bool:
    """Whether the row is 0, 1, 2, ..., as pandas heads unnamed columns, and unlike the next."""

    def counts(row: Row) -> bool:
        cells = [cell.strip() for cell in row.cells]
        start = int(cells[0]) if re.fullmatch(r"[0-9]{1,9}", cells[0]) else -1
        return cells == [str(start + i) for i in range(len(cells))]

    cells = first.cells[first.cells[0] == "" :]
    if len(cells) < 3 or cells != [str(i) for i in range(len(cells))] or not body:
        return False
    return not counts(body[0]) and (len(cells) > 4 or any("." in c for c in body[0].cells))
