"""Writing and reading without Beam."""

import sys

import numpy as np
from scipy import sparse

import recordbeam as rb
from benchmarks import peers
from benchmarks.harness import RECORDBEAM, Figure, case, cost, require_equal, speedup
from benchmarks.workloads import WORKLOADS, Digest

SLICE = 10
ON_A_SLICE = "the SDK timed on a tenth of the rows"

EPOCH = """
import json, sys, time
import numpy.random, scipy.sparse  # Imports are left out of the SDK's time too.
from recordbeam import batches as open_batches
start = time.perf_counter()
batches = open_batches(sys.argv[1], batch_size=1024, shuffle=sys.argv[2] == "True", seed=1)
for batch in batches:
    pass
seconds = time.perf_counter() - start
batches.reset()
sums = [(len(b.label), b.label.sum(dtype=float), b.data.astype(float).sum()) for b in batches]
print(json.dumps({"seconds": seconds, "sums": [sum(column) for column in zip(*sums)]}))
"""


class Discard:
    def write(self, data) -> int:
        return len(data)


def same(ours, theirs) -> bool:
    return all(a.shape == b.shape and not (a != b).sum() for a, b in zip(ours, theirs, strict=True))


def sdk_reading_seconds(bench, x, y) -> float:
    count, path = len(y) // SLICE, bench.scratch / "slice.pbr"
    rb.write(path, x[:count], y[:count])

    def read():
        with open(path, "rb") as file:
            return peers.sdk_read(file)

    require_equal("the SDK reads our rows", same(read(), (x[:count], y[:count])), True)
    return bench.time(read) * len(y) / count


def compare_writing(bench, workload, target):
    from sagemaker.amazon import common

    x, y = workload.arrays(bench)
    count, sdk_write = len(y) // SLICE, common.write_numpy_to_dense_tensor
    head = x[:count], y[:count]
    if workload.is_sparse:
        head, sdk_write = (
            (sparse.csr_matrix(head[0]), head[1]),
            common.write_spmatrix_to_sparse_tensor,
        )
    ours, theirs = Digest(), Digest()
    rb.write(ours, *head)
    sdk_write(theirs, *head)
    require_equal("the bytes", ours.hexdigest(), theirs.hexdigest())

    def write():  # A new matrix each time, since SciPy remembers that one is canonical.
        new = sparse.csr_array((x.data, x.indices, x.indptr), x.shape) if workload.is_sparse else x
        rb.write(Discard(), new, y)

    peer = bench.time(lambda: sdk_write(Discard(), *head)) * len(y) / count
    name = f"Arrays to bytes, {workload.name}, against SDK v2"
    return speedup(name, bench.time(write), peer, target, ON_A_SLICE)


def compare_reading(bench, workload, target):
    x, y = workload.arrays(bench)
    path = bench.scratch / "all.pbr"
    rb.write(path, x, y)
    peer = sdk_reading_seconds(bench, x, y)
    require_equal("we read our rows", same(rb.read(path), (x, y)), True)
    ours = bench.time(lambda: rb.read(path))
    floor = bench.time(lambda: np.fromfile(path, np.uint8))
    name = f"File to arrays, {workload.name}, against SDK v2"
    return speedup(name, ours, peer, target, f"{ON_A_SLICE}; `np.fromfile` takes {floor:.2g} s")


@case
def arrays(bench):
    """`rb.write` and `rb.read`."""
    for workload, target in zip(WORKLOADS, (400, 250, 400), strict=True):
        yield compare_writing(bench, workload, target)
    for workload, target in zip(WORKLOADS, (60, 80, 40), strict=True):
        yield compare_reading(bench, workload, target)


@case
def epoch(bench):
    """An epoch of `rb.batches`, at batch size 1,024."""
    for workload, target in zip(WORKLOADS, (50, 50, 20), strict=True):
        x, y = workload.arrays(bench)
        peer, peaks = sdk_reading_seconds(bench, x, y), {}
        sums = np.array([len(y), y.sum(dtype=float), x.astype(float).sum()])
        for times in (1, 10):
            bench.build(workload.files(bench, times=times), *workload.options, repeat=1)
            for shuffle in (False, True):
                command = sys.executable, "-c", EPOCH, bench.scratch / "out", shuffle
                runs = [bench.run(*command, repeat=1) for _ in range(bench.repeat // times or 1)]
                np.testing.assert_allclose(runs[0].json["sums"], sums * times, rtol=1e-9)
                peaks[times] = max(peaks.get(times, 0), *(run.peak_mb for run in runs))
                if times == 1:
                    name = f"{'Shuffled epoch' if shuffle else 'Epoch'}, {workload.name}"
                    ours, least = min(run.json["seconds"] for run in runs), target / (1 + shuffle)
                    yield speedup(f"{name}, against SDK v2", ours, peer, least, ON_A_SLICE)
        name = f"Peak memory of an epoch, {workload.name}, ten times the size"
        yield Figure(
            name, peaks[10], "MB", at_most=500, note=f"{peaks[1]:.0f} MB at the usual size"
        )


@case
def start_up(bench):
    """Start-up, against importing NumPy, `scipy.sparse` and fsspec."""
    (bench.scratch / "rows.csv").write_text("label,x\n1,2\n")
    bench.build("rows.csv", "--label", "label", repeat=1)

    def seconds(*command):
        return bench.run(*command, repeat=3 * bench.repeat).seconds

    base = seconds(sys.executable, "-c", "import numpy, scipy.sparse, fsspec")
    for code in ("import recordbeam", "from recordbeam import batches, read, write"):
        yield cost(f"`{code}`", seconds(sys.executable, "-c", code), base, 1.3)
    yield cost("`recordbeam inspect`", seconds(*RECORDBEAM, "inspect", "out"), base, 2.5)
