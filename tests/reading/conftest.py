import io

import numpy as np
import pytest
from scipy import sparse

import recordbeam as rb
from recordbeam.dataset.index import dump_sizes
from recordbeam.dataset.manifest import Entry, Manifest, Shard, checksum
from recordbeam.reading import orders, shards
from recordbeam.storage.files import Storage
from recordbeam.wire import frames


@pytest.fixture
def numbered():
    """Makes rows 1..n, with that number as label and first value. Sparse ones differ in size."""

    def make(count, kind="dense"):
        y = np.arange(1, count + 1, dtype=np.float32)
        x = np.stack([y, y % 2, y % 3], axis=1)
        return sparse.csr_array(x) if kind == "sparse" else x, y

    return make


@pytest.fixture
def dataset():
    """Lays out arrays as a dataset with one channel, without the cost of starting Beam."""

    def make(root, x, y, count=3, options=None):
        storage, listed = Storage(options), []
        for number, rows in enumerate(np.array_split(np.arange(len(y)), count)):
            rb.write(buffer := io.BytesIO(), x[rows], y[rows])
            data = buffer.getvalue()
            name, digest = f"train/part-{number:05d}-{checksum(data)[:8]}", checksum(data)
            storage.write(f"{root}/{name}.pbr", data, durable=False)
            size, index = len(data) // len(rows), None
            if sparse.issparse(x):
                sizes = dump_sizes(frames.walk(np.frombuffer(data, np.uint8)).offsets)
                size, index = None, Entry(f"index/{name}.sizes", len(sizes), checksum(sizes))
                storage.write(f"{root}/{index.path}", sizes, durable=False)
            listed.append(Shard(f"{name}.pbr", len(data), digest, len(rows), size, index))
        manifest = Manifest(
            content_type="application/x-recordio-protobuf",
            feature_dim=x.shape[1],
            features={},
            labels={},
            uid=False,
            classes=None,
            rows_read=len(y),
            rows_rejected=0,
            channels={"train": listed},
        )
        storage.write(f"{root}/manifest.json", manifest.dump(), durable=False)
        return str(root)

    return make


@pytest.fixture
def small_windows(monkeypatch):
    """Gives a few kilobytes as many pieces and windows as gigabytes have."""
    monkeypatch.setattr(shards, "PIECE_BYTES", 200)
    monkeypatch.setattr(orders, "WINDOW_BYTES", 1000)
    monkeypatch.setattr(orders, "CHUNK_BYTES", 300)
