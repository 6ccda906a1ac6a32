"""MXNet 1.9.1 as the oracle. It fills a last batch with other rows, and we with zeros."""

import json

import numpy as np
import pytest
from scipy import sparse

import recordbeam as rb

SCRIPT = """
import json, mxnet as mx, numpy as np
x, y = np.load("x.npy"), np.load("y.npy")
flat, io = x.reshape(len(x), -1), mx.io
iterators = {
    "pad": io.NDArrayIter(x, y, 3),
    "drop": io.NDArrayIter(x, y, 3, last_batch_handle="discard"),
    "csr": io.NDArrayIter(mx.nd.array(flat).tostype("csr"), y, 3, last_batch_handle="discard"),
    "csv": io.CSVIter(data_csv="x.csv", data_shape=(2, 3), label_csv="y.csv", batch_size=3),
    "libsvm": io.LibSVMIter(data_libsvm="x.libsvm", data_shape=(8,), batch_size=3),
}
print(json.dumps({
    name: [[b.data[0].asnumpy().tolist(), b.label[0].asnumpy().tolist(), b.pad or 0] for b in it]
    for name, it in iterators.items()
}))
"""
RANDOM = np.random.default_rng(0)
X = (RANDOM.integers(-9, 9, (10, 2, 3)) / 4 * RANDOM.integers(0, 2, (10, 2, 3))).astype("float32")
Y = np.arange(1, 11, dtype="float32")
FLAT = X.reshape(10, 6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("mxnet")
    np.save(path / "x.npy", X), np.save(path / "y.npy", Y)
    np.savetxt(path / "x.csv", FLAT, "%g", ","), np.savetxt(path / "y.csv", Y, "%g")
    with open(path / "x.libsvm", "w") as file:
        for label, row in zip(Y, FLAT, strict=True):
            print(label, *(f"{key}:{value}" for key, value in enumerate(row) if value), file=file)
    rb.write(path / "x.pbr", X, Y)
    return path


@pytest.fixture(scope="module")
def theirs(mxnet, folder):
    return json.loads(mxnet(SCRIPT, cwd=folder))


CASES = [
    ("pad", (X, Y), {"last": "pad"}),
    ("pad", "x.pbr", {"last": "pad"}),
    ("drop", (X, Y), {"last": "drop"}),
    ("csr", (sparse.csr_array(FLAT), Y), {"last": "drop"}),
    ("csv", "x.csv", {"last": "pad", "labels": "y.csv", "data_shape": (2, 3)}),
    ("libsvm", "x.libsvm", {"last": "pad", "index_base": 0, "feature_dim": 8}),
]


@pytest.mark.parametrize("name, source, options", CASES, ids=[case[0] for case in CASES])
def test_batches_are_mxnets(theirs, folder, monkeypatch, name, source, options):
    monkeypatch.chdir(folder)
    for batch, (data, label, pad) in zip(
        rb.batches(source, 3, **options), theirs[name], strict=True
    ):
        assert sparse.issparse(batch.data) == (name in ("csr", "libsvm"))
        ours = batch.data.toarray() if sparse.issparse(batch.data) else batch.data
        assert (batch.num_pad, ours.shape) == (pad, np.shape(data))
        assert ours[: 3 - pad].tolist() == data[: 3 - pad]
        assert batch.label[: 3 - pad].tolist() == np.ravel(label)[: 3 - pad].tolist()
        assert not ours[3 - pad :].any()
