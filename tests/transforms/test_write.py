"""WriteToRecordIO. Its files are read back with the SageMaker SDK."""

import collections
import json

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import recordbeam as rb
from recordbeam.building import elements
from recordbeam.transforms import WriteToRecordIO

ROWS = [{"y": n, "a": n / 2, "b": n % 3} for n in range(700)]


def sample(row):
    return rb.Sample(np.float32([row["a"], row["b"]]), np.float32(row["y"]))


KINDS = {
    "dicts": lambda: ROWS,
    "rows": lambda: [beam.Row(**row) for row in ROWS],
    "tables": lambda: [pa.Table.from_pylist(ROWS[n : n + 70]) for n in range(0, 700, 70)],
    "batches": lambda: [pa.RecordBatch.from_pylist([row]) for row in ROWS],
    "samples": lambda: list(map(sample, ROWS)),
    "records": lambda: [sample(row).to_record() for row in ROWS],
}


@pytest.fixture
def write(pipeline, tmp_path):
    def run(rows, *, repeat=False, name="out", **options):
        with pipeline(repeat) as p:
            p | beam.Create(rows) | WriteToRecordIO(tmp_path / name, **options)
        return p

    return run


def stored(sdk, folder):
    records = []
    for path in folder.iterdir():
        with open(path, "rb") as file:
            records += sdk.read_records(file)
    return sorted(
        [*r.label["values"].float32_tensor.values, *r.features["values"].float32_tensor.values]
        for r in records
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_row_is_written_once_though_every_bundle_runs_twice(write, sdk, tmp_path, kind):
    options = {} if kind in ("samples", "records") else {"label": "y"}
    write(KINDS[kind](), repeat=True, shards=3, **options)
    assert stored(sdk, tmp_path / "out/train") == [list(row.values()) for row in ROWS]
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["feature_dim"], len(list((tmp_path / "out/train").iterdir()))) == (2, 3)
    assert not (tmp_path / "out/_work/parts").exists()


def test_equal_rows_in_equal_bundles_all_count(write, counters, sdk, tmp_path):
    p = write([ROWS[1]] * 10, label="y")
    assert stored(sdk, tmp_path / "out/train") == [[1, 0.5, 1]] * 10
    assert counters(p)["rows_written"] == 10


def test_like_gives_the_records_and_channels_that_a_build_gives(write, tmp_path):
    rows = [{"id": f"r{n}", "city": f"c{n % 5}", "x": n, "y": "ab"[n % 2]} for n in range(200)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    split = {"split": "train=0.7,test=0.3"}
    options = {"label": "y", "id": "id", "one_hot": "city", "standardize": "x"}
    rb.build(tmp_path / "in.jsonl", tmp_path / "built", **options, **split)
    write([dict(reversed(row.items())) for row in rows], like=tmp_path / "built", **split)
    for channel in ("train", "test"):
        ours, built = (rb.open(tmp_path / name, channel=channel) for name in ("out", "built"))
        assert collections.Counter(ours) == collections.Counter(built)


def test_sparse_and_ragged_samples_come_back(write, tmp_path):
    samples = [
        rb.Sample({"words": np.arange(n + 1), "tags": sparse.csr_array([[0.0, n + 1]])}, uid=str(n))
        for n in range(20)
    ]
    write(samples)
    assert collections.Counter(rb.open(tmp_path / "out")) == collections.Counter(samples)


def test_a_key_that_the_first_row_lacks_is_not_dropped(pipeline, tmp_path, caplog):
    with pipeline() as p:
        rows = p | beam.Create([0]) | beam.FlatMap(lambda _: [{"y": 0, "a": 1}, ROWS[2]])
        rows | WriteToRecordIO(tmp_path / "out", label="y")
    assert np.array_equal(rb.read(tmp_path / "out")[0], [[1, np.nan], [1, 2]], equal_nan=True)
    assert 'became NaN: 1 in "b"' in caplog.text


def test_bad_rows_are_refused_or_set_aside(write, tmp_path):
    rows = [{"y": n, "v": [1.0] * (3 if n == 5 else 2)} for n in range(40)]
    with pytest.raises(Exception, match='column "v".*--max-bad-rows'):
        write(rows, label="y")
    write(rows, label="y", max_bad_rows=1)
    assert sorted(rb.read(tmp_path / "out")[1]) == [n for n in range(40) if n != 5]


def test_windows_are_written_together(pipeline, tmp_path):
    with pipeline() as p:
        timed = p | beam.Create(ROWS) | beam.Map(lambda r: beam.window.TimestampedValue(r, r["y"]))
        windowed = timed | beam.WindowInto(beam.window.FixedWindows(100))
        windowed | WriteToRecordIO(tmp_path / "out", label="y")
    assert sorted(rb.read(tmp_path / "out")[1]) == list(range(700))


def test_versions_follow_each_other(write, tmp_path):
    for count in (3, 5):
        write(ROWS[:count], label="y", versioned=True)
    assert [len(rb.read(tmp_path / "out", version=n)[1]) for n in (1, 2)] == [3, 5]


def tables(*names):
    return [pa.table({name: [1] for name in own}) for own in names]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {"label": "y"}, "has no rows"),
        (ROWS, {}, "name the label"),
        ([1, 2], {}, "not int"),
        ([{"y": 1, "c": "x"}], {"label": "y", "one_hot": "c"}, "cannot fit .* Pass like="),
        ([{"y": 1, "a": [1, "x"]}], {"label": "y"}, 'values of "a" do not make one column'),
        (tables("yab", "yba"), {"label": "y"}, "fix their order with features="),
        ([rb.Sample([1.0]), rb.Sample({"other": [1.0]})], {}, "need the same tensors"),
        ([rb.Sample([1.0])], {"label": "y"}, "label= is for columns"),
        (ROWS, {"label": "y", "split": "a=0.5,b=0.5"}, "needs id= or split_by="),
        (ROWS, {"label": "y", "shuffle": True}, "takes no shuffle="),
    ],
)
def test_a_mistake_is_explained_and_keeps_the_old_dataset(write, tmp_path, rows, options, message):
    (tmp_path / "in.csv").write_text("y,x\n7,8\n")
    rb.build(tmp_path / "in.csv", tmp_path / "out", label="y")
    with pytest.raises(Exception, match=message):
        write(rows, **options)
    assert rb.read(tmp_path / "out")[1].tolist() == [7]


def test_rows_are_converted_in_batches(write, monkeypatch):
    sizes, real = [], elements._table
    monkeypatch.setattr(elements, "_table", lambda rows: sizes.append(len(rows)) or real(rows))
    write(ROWS * 10, label="y")
    assert sum(sizes) == 7000 and len(sizes) <= 4
