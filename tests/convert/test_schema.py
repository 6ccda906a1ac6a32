import datetime as dt
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordbeam as rb
from recordbeam import limits
from recordbeam.convert.table_check import check_table

YAML = """
columns:
  - {name: f, type: float, min: -1, max: 1.5}
  - {name: d, type: double, nullable: true}
  - {name: i, type: int, max: 5}
  - {name: l, type: long, max: 9007199254740993}
  - {name: b, type: byte}
  - {name: ok, type: boolean}
  - {name: note, type: text}
  - {name: country, type: category, categories: [no, 01, SE, 1]}
  - {name: at, type: time, min: 2020-01-01}
  - {name: raw, type: bytes}
  - {name: v, type: array, shape: [2], min: 0}
  - {name: gap, type: null}
"""
ROW = [
    "0.5",
    "",
    5.0,
    "9007199254740993",
    -128,
    "TRUE",
    "x",
    "no",
    "2024-01-31 09:30+01:00",
    b"",
    [0, 1],
    None,
]


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    (path := tmp_path_factory.mktemp("schema") / "schema.yaml").write_text(YAML)
    return rb.Schema.load(path)


def test_a_row_comes_back_typed(schema):
    typed = schema.check(ROW)
    assert typed.pop(10).tolist() == [0, 1]
    when = dt.datetime(2024, 1, 31, 8, 30, tzinfo=dt.UTC)
    expected = [np.float32(0.5), None, 5, 2**53 + 1, -128, True, "x", "no", when, b"", None]
    assert [(type(v), v) for v in typed] == [(type(v), v) for v in expected]
    named = {column.name: value for column, value in zip(schema.columns, ROW, strict=True)}
    assert schema.check(named)[:10] == expected[:10]
    with pytest.raises(rb.DataError, match="no column 'x'"):
        schema.check({**named, "x": 1})
    with pytest.raises(rb.DataError, match="the row has 11 values, but the schema has 12 columns"):
        schema.check(ROW[1:])


@pytest.mark.parametrize(
    "position, value, reason",
    [
        (0, 1.6, "is above the maximum 1.5"),
        (0, "-2", "is below the minimum -1"),
        (0, float("nan"), "is missing"),
        (0, 1e39, "is too large for float"),
        (1, "1,5", "is not a number"),
        (1, 10**400, "is too large for double"),
        (2, 1.5, "is not a whole number"),
        (2, -(2**31) - 1, "is outside the range of int"),
        (3, 2**53 + 2, "is above the maximum"),
        (4, 128, "is outside the range of byte"),
        (5, 2, "is not true or false"),
        (6, 7, "is not text"),
        (7, "NO", "is not one of the categories no, 01, SE, 1"),
        (8, "01/02/2024", "is not an ISO 8601 time"),
        (8, 0, "is below the minimum 2020"),
        (9, 1, "is not bytes"),
        (10, [1, 2, 3], r"has the shape \[3\], not \[2\]"),
        (10, [1, -1], "has a value below the minimum 0"),
        (11, 0, "is not empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_names_the_element_column_and_type(schema, position, value, reason):
    column = schema.columns[position]
    place = f'element {position}, column "{column.name}" of type {column.type}'
    with pytest.raises(rb.DataError, match=f"{place}: .* {reason}"):
        schema.check([*ROW[:position], value, *ROW[position + 1 :]])


def test_json_yaml_and_urls_give_the_same_schema(schema, tmp_path, s3):
    from recordbeam.storage.files import Storage

    (path := tmp_path / "schema.json").write_text(json.dumps(schema.to_dict(), indent="\t"))
    Storage(s3.options).write(url := f"{s3.url}/s.yml", YAML.replace("\n", "\r\n").encode("utf-16"))
    assert rb.Schema.load(path) == rb.Schema.load(url, s3.options) == schema


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("s.yaml", "", 'one key, "columns"'),
        ("s.yaml", "columns: []", "1 to 100,000 columns"),
        ("s.yaml", "columns:\n\t- a", "line 2: .*spaces, not tabs"),
        ("s.yaml", "columns: [a]", "column 1 needs a name and a type"),
        ("s.yaml", "columns:\n- {name: a\n", "line 3: the file is not YAML"),
        ("s.yaml", "columns: [{name: a, type: str}]", "type 'str'. Choose one of float"),
        ("s.yaml", "columns: [{name: a, type: int, maximum: 1}]", "unknown key 'maximum'"),
        ("s.yaml", "columns: [{name: a, type: int, min: 1, min: 2}]", "'min' is given twice"),
        ("s.yaml", "columns: [{name: a, type: int, min: 2, max: 1}]", "min 2 above its max 1"),
        ("s.yaml", "columns: [{name: a, type: text, min: 2}]", "type text does not take"),
        ("s.yaml", "columns: [{name: a, type: category}]", "needs a list of categories"),
        ("s.yaml", "columns: [{name: a, type: array, shape: 3}]", "not a list of lengths"),
        ("s.yaml", "columns: [{name: a, type: int}, {name: a, type: int}]", 'the name "a"'),
        ("s.yaml", "a: &a [x, x]\nb: [*a, *a]", "line 2: a schema takes no YAML aliases"),
        ("s.yaml", "[" * 100, "nested past the limit"),
        ("s.yaml", "[" * 100_000, "nest"),
        ("s.json", "[" * 100_000, "nested too deeply"),
        ("s.json", '{"columns": [}', "not JSON: .*line 1"),
        ("s.json", " " * (limits.SCHEMA_BYTES + 1), "past the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_file_is_explained(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(rb.UsageError, match=f"{name}: .*{message}"):
        rb.Schema.load(tmp_path / name)


EDGES = [0, 1, 5, 6, -1, -2, 127, 128, -128, 2**31, -(2**31), 2**53 + 1, 2**53 + 2, -(2**63)]
WORDS = ["", "1", "01", "no", " 5", "nan", "2024-02-30", "2019-12-31", "2020-01-01T00:30:00+01:00"]
TIMES = st.datetimes(dt.datetime(2019, 12, 30), dt.datetime(2020, 1, 2))
CELLS = {
    pa.float64(): st.floats() | st.sampled_from([*map(float, EDGES), 1.5, 3.4028235e38, 2.0**63]),
    pa.float32(): st.floats(width=32),
    pa.int64(): st.sampled_from(EDGES),
    pa.bool_(): st.booleans(),
    pa.string(): st.sampled_from(WORDS) | TIMES.map(str),
    pa.large_string(): TIMES.map(lambda time: f"{time.isoformat()}-05:00"),
    pa.dictionary(pa.int32(), pa.string()): st.sampled_from(WORDS),
    pa.binary(): st.binary(max_size=1),
    pa.timestamp("us"): TIMES,
    pa.timestamp("us", "Asia/Tokyo"): TIMES,
    pa.date32(): TIMES.map(dt.datetime.date),
    pa.list_(pa.float64()): st.lists(st.sampled_from([0, 1, -1, np.nan, None]), max_size=3),
    pa.null(): st.none(),
}


@pytest.mark.parametrize("kind", CELLS, ids=str)
@settings(max_examples=15)
@given(data=st.data())
def test_a_table_and_its_rows_get_the_same_verdicts(schema, kind, data):
    cells = data.draw(st.lists(st.none() | CELLS[kind], max_size=12))
    values = pa.chunked_array([pa.array(cells, kind)] * 2)[1:]
    table, expected = pa.table({column.name: values for column in schema.columns}), set()
    for column in schema.columns:
        for row, value in enumerate(values.to_pylist()):
            try:
                rb.Schema([column]).check([value])
            except rb.DataError as error:
                expected.add((column.name, row, str(error)))
    found = {(name, row): why for name, rows, why in check_table(schema, table) for row in rows}
    assert found.keys() == {(name, row) for name, row, _ in expected}
    assert all(f" {found[name, row]}. Fix" in message for name, row, message in expected)
