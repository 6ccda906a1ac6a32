import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from json import dumps, loads
from pathlib import Path

import numpy as np
import pytest

import recordbeam as rb
from recordbeam.reading import shards

# Spawned workers import the main module, so this runs from a file.
LOADER = """
import json, sys
import recordbeam as rb
from torch.utils.data import DataLoader

if __name__ == "__main__":
    path, options, context = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
    ds = rb.open(path, storage_options=options)
    ds[0]
    loader = DataLoader(ds, 50, True, num_workers=4, multiprocessing_context=context, timeout=200)
    seen = []
    for x, y in loader:
        assert x.to_dense()[:, 0].equal(y)
        seen += y.tolist()
    print(seen)
"""


@pytest.mark.parametrize("kind", ["dense", "sparse"])
@pytest.mark.parametrize("part", ["", "/train", "/train/*.pbr"])
def test_index_iteration_and_pickling_agree(tmp_path, numbered, dataset, kind, part):
    x, y = numbered(20, kind)
    expected = [rb.Sample(x[[n]] if kind == "sparse" else x[n], y[n]) for n in range(20)]
    ds = rb.open(dataset(tmp_path, x, y) + part)
    assert len(ds) == 20
    assert [ds[n] for n in np.arange(20)] == list(ds) == expected
    assert (ds[-1], ds[3:15:4]) == (expected[-1], expected[3:15:4])
    assert pickle.loads(pickle.dumps(ds))[:] == expected
    for outside in (20, -21):
        with pytest.raises(IndexError, match="among 20"):
            ds[outside]


@pytest.mark.parametrize("name", ["matrix_0.pbr", "nips-train_1.pbr", "xgb_sparse_train.pb"])
def test_other_writers_files_hold_what_the_sdk_reads(corpus, sdk, name):
    with open(path := corpus / "recordio_protobuf" / name, "rb") as file:
        records = sdk.read_records(file)
    ds = rb.open(path)
    assert len(ds) == len(records)
    for row in (0, len(ds) // 2, -1):
        assert ds[row].to_record() == rb.Record.FromString(records[row].SerializeToString())


def test_multi_part_records_are_joined(corpus):
    split, whole = (
        rb.open(corpus / f"recordio_protobuf/mlio_{name}_records.pr")
        for name in ("split", "complete")
    )
    assert split[0] == whole[0]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts open files through /proc")
def test_threads_share_few_open_files_and_offsets(tmp_path, numbered, dataset, monkeypatch):
    monkeypatch.setattr(shards, "OPEN_FILES", 3)
    monkeypatch.setattr(shards, "CACHED_OFFSETS", 100)
    ds = rb.open(dataset(tmp_path, *numbered(1000, "sparse"), 25))
    order, before = np.random.default_rng(0).permutation(1000), len(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda row: ds[row].label()[0] - 1, order)) == order.tolist()
    assert len(os.listdir("/proc/self/fd")) <= before + 3
    assert sum(map(len, ds._shards._indexed.values())) <= 100


def test_a_shard_that_changed_is_named(tmp_path, numbered, dataset):
    ds = rb.open(dataset(tmp_path, *numbered(9)))
    cut, _, gone = sorted(Path(tmp_path, "train").iterdir())
    os.truncate(cut, 70), gone.unlink()
    with pytest.raises(rb.DataError, match=f"{cut.name}: the records at offset"):
        ds[2]
    with pytest.raises(rb.NoInputError, match=gone.name):
        ds[8]


def test_what_cannot_seek_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for source in (b"", tmp_path / "pipe"):
        with pytest.raises(rb.UsageError, match="rb.batches or rb.read"):
            rb.open(source)


@pytest.mark.parametrize("context", ["fork", "spawn", "threads"])
@pytest.mark.parametrize("where", ["local", "s3"])
def test_loaders_see_every_record_once(request, tmp_path, numbered, dataset, where, context):
    root, options, count = tmp_path / "data", None, 1000
    if where == "s3":
        bucket = request.getfixturevalue("s3")
        root, options = f"{bucket.url}/data", bucket.options
    kind = "sparse" if context == "fork" else "dense"
    path = dataset(root, *numbered(count, kind), options=options)
    if context == "threads":
        ds = rb.open(path, storage_options=options)
        ds[0]
        with ThreadPoolExecutor(4) as pool:
            seen = list(pool.map(lambda row: ds[row].label()[0], range(count)))
    else:
        pytest.importorskip("torch")
        (script := tmp_path / "loader.py").write_text(LOADER)
        command = [sys.executable, script, path, dumps(options), context]
        seen = loads(subprocess.check_output(command, timeout=300))
    assert sorted(seen) == list(range(1, count + 1))


def test_a_loader_pads_sequences_and_keeps_names(tmp_path):
    data = pytest.importorskip("torch.utils.data")
    samples = [rb.Sample({"source": [1] * n, "target": [2.0]}) for n in (1, 3)]
    rb.write(path := tmp_path / "a.pbr", samples)
    [[features]] = data.DataLoader(rb.open(path), 2)
    assert features["source"].tolist() == [[1, 0, 0], [1, 1, 1]]
    [batch] = data.DataLoader(rb.open(path), 2, collate_fn=rb.collate)
    assert batch.feature_lengths["source"].tolist() == [1, 3]
