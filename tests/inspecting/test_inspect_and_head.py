import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import recordbeam as rb
from recordbeam.wire.frames import frame


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    """Two versions. Between them one input is added, one corrected and one deleted."""
    folder = tmp_path_factory.mktemp("inspect")
    (folder / "in").mkdir()

    def build(**days):
        for name, rows in days.items():
            (folder / f"in/{name}.csv").write_text(f"id,city,price,kind\n{rows}")
        options = {"id": "id", "one_hot": ["city"], "versioned": True, "workers": 1}
        rb.build(folder / "in", folder / "out", label="kind", **options)

    build(a="1,Oslo,0.1,cat\n2,Rome,2,dog\n", b="3,Oslo,3,cat\n", c="4,Oslo,4,dog\n")
    (folder / "in/c.csv").unlink()
    build(b="3,Oslo,30,cat\n", d="5,Rome,5,dog\n6,Rome,6,cat\n")
    return folder / "out"


def test_inspect_lists_versions_and_what_changed(nightly, cli):
    found = json.loads(cli("inspect", nightly, "--json").stdout)
    assert (found["version"], found["rows"], found["feature_dim"]) == (2, 5, 4)
    assert found["classes"] == ["cat", "dog"]
    first, second = found["versions"]
    assert (first["rows"], first["changes"]) == (4, None)
    changes = second["changes"]
    names = [[p[-5:] for p in changes[f"inputs_{how}"]] for how in ("added", "changed", "removed")]
    assert names == [["d.csv"], ["b.csv"], ["c.csv"]]
    assert (changes["rows"], changes["options_changed"], changes["refitted"]) == (1, [], False)
    text = cli("inspect", nightly, "--dataset-version", 1).stdout
    assert "version 1\n" in text
    assert "train: 4 rows" in text
    assert "5 rows (+1); added " in text


def test_inspect_needs_no_shard_and_no_heavy_library(nightly, tmp_path):
    copy = shutil.copytree(nightly, tmp_path / "out", ignore=shutil.ignore_patterns("*.pbr"))
    rb.write(tmp_path / "bare.pbr", sparse.eye(3))
    for path, words in ((copy, "5 rows"), (tmp_path / "bare.pbr", "3 rows")):
        command = [sys.executable, "-X", "importtime", "-m", "recordbeam", "inspect", path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert words in done.stdout
        assert "fsspec" in loaded
        assert not loaded & {"apache_beam", "pyarrow", "scipy"}


def test_inspect_reads_bare_files_to_their_end(tmp_path, cli):
    rb.write(tmp_path / "in/a.pbr", np.ones((2, 2, 3)), [1, 2])
    rb.write(tmp_path / "in/b.pbr", np.full((1, 2, 3), np.nan), [-4])
    found = json.loads(cli("inspect", "in", "--json").stdout)
    assert (found["rows"], found["shards"], found["feature_dim"]) == (3, 2, 6)
    assert found["features"]["values"]["shape"] == [2, 3]
    assert (found["features"]["values"]["nans"], found["labels"]["values"]["least"]) == (6, -4)
    rb.write(tmp_path / "in/c.pbr", np.ones((1, 5, 3)))
    text = cli("inspect", "in").stdout
    assert "float32 ragged [any, 3]" in text
    assert "differs between records" in text
    (tmp_path / "in/d.pbr").write_bytes((tmp_path / "in/a.pbr").read_bytes()[:-4])
    assert "in/d.pbr: record 2 at offset" in cli("inspect", "in", code=3).stderr


def test_inspect_gives_the_known_facts_of_another_writers_file(corpus, cli):
    text = cli("inspect", corpus / "recordio_protobuf/nips-train_1.pbr").stdout
    assert "350 rows in 1 file, 1.1 MB" in text
    assert "float32 sparse [12419]" in text


def test_head_uses_the_datasets_column_and_class_names(nightly, cli):
    assert cli("head", nightly, "-n", 1).stdout.splitlines()[1:] == [
        "  uid       1",
        "  label     values float32 [1]  kind: 0 (cat)",
        "  features  values float32 sparse [4]  city=Oslo: 1, price: 0.1",
    ]


def test_head_crosses_files_and_stops_before_later_damage(tmp_path, cli):
    rb.write(tmp_path / "in/a.pbr", [[0.1, np.nan, -np.inf]])
    rb.write(tmp_path / "in/b.pbr", np.arange(200).reshape(2, 100), dtype="int32")
    (tmp_path / "in/c.pbr").write_text("not records")
    done = cli("head", "in", "-n", 3, "--json")
    records = json.loads(done.stdout, parse_constant=pytest.fail)["records"]
    assert [(r["file"], r["record"]) for r in records] == [
        ("in/a.pbr", 1),
        ("in/b.pbr", 1),
        ("in/b.pbr", 2),
    ]
    assert records[0]["features"]["values"]["values"] == [0.1, "NaN", "-Infinity"]
    assert records[2]["features"]["values"]["values"] == list(range(100, 200))
    assert "14, 15, ... 84 more" in cli("head", "in", "-n", 2).stdout


def test_head_shows_every_field_and_keeps_control_codes_from_the_terminal(tmp_path, cli):
    record = rb.Record(uid="\x1b[2Jx", metadata='{"a": 1}')
    record.features["photo"].bytes.value.append(b"abcd")
    record.features["photo"].bytes.content_type = "image/png"
    (tmp_path / "a.pbr").write_bytes(frame(record.SerializeToString()))
    assert cli("head", "a.pbr").stdout.splitlines() == [
        "a.pbr: record 1",
        '  uid       "\\u001b[2Jx"',
        '  metadata  {"a": 1}',
        "  features  photo bytes: 1 string, 4 B, image/png",
    ]
    assert "photo: bytes" in cli("inspect", "a.pbr").stdout
