import itertools
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import recordbeam as rb


def labels(batches):
    return [int(number) for batch in batches for number in batch.label if number]


@pytest.fixture(params=["csv", "libsvm", "parquet", "jsonl"])
def files(request, tmp_path, small_windows):
    """Rows 1..60 in six files, and the options that read them."""
    for part, y in enumerate(np.arange(1, 61).reshape(6, 10).tolist()):
        path = tmp_path / f"{part}.{request.param}"
        if request.param == "parquet":
            pq.write_table(pa.table({"y": y, "a": y, "b": [2] * 10}), path)
            continue
        head, line = {
            "csv": ("y,a,b\n", "{0},{0},2\n"),
            "libsvm": ("", "{0} 1:{0} 2:2\n"),
            "jsonl": ("", '{{"y": {0}, "a": {0}, "b": 2}}\n'),
        }[request.param]
        path.write_text(head + "".join(map(line.format, y)))
    return tmp_path, {} if request.param == "libsvm" else {"label": "y"}


def test_every_format_gives_its_rows_in_every_epoch(files):
    path, options = files
    it = rb.batches(path, 7, last="pad", **options)
    assert labels(it) == labels(it) == list(range(1, 61))
    assert [batch.num_pad for batch in it] == [0] * 8 + [3]
    data = it.extract("data")
    data = data.toarray() if sparse.issparse(data) else data
    assert (data.dtype, data.tolist()) == (np.float32, [[n, 2] for n in range(1, 61)])


def test_formats_shuffle_share_and_resume(files):
    path, options = files
    ranks = [rb.batches(path, 7, shuffle=True, rank=r, world_size=2, **options) for r in (0, 1)]
    first, second = ([labels(it) for it in ranks] for _ in range(2))
    assert first != second
    assert sorted(itertools.chain(*first)) == sorted(itertools.chain(*second)) == list(range(1, 61))
    it = iter(ranks[1])
    next(it)
    resumed = rb.batches(path, 7, shuffle=True, rank=1, world_size=2, **options)
    resumed.load_state_dict(it.state_dict())
    assert labels(pickle.loads(pickle.dumps(it))) == labels(resumed) == labels(it)


def test_a_builds_mistakes_are_explained_here_too(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,a\n1,2\n3,4\n5\n")
    with pytest.raises(rb.UsageError, match="label"):
        rb.batches(path)
    with pytest.raises(rb.UsageError, match="lable"):
        rb.batches(path, lable="y")
    with pytest.raises(rb.DataError, match="a.csv:4"):
        list(rb.batches(path, label="y"))


def test_a_built_dataset_gives_the_batches_of_its_input(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,y,city,a\nk,1,x,0\nl,2,z,1.5\nm,3,x,2\n")
    options = {"label": "y", "one_hot": "city", "id": "id"}
    rb.build(path, out := tmp_path / "out", **options)
    [built], [direct] = rb.batches(out), rb.batches(path, **options)
    assert built.uids == direct.uids == [sample.uid for sample in rb.open(out)] == ["k", "l", "m"]
    expected = [[1, 0, 0, 0], [0, 1, 0, 1.5], [1, 0, 0, 2]]
    assert built.data.toarray().tolist() == direct.data.toarray().tolist() == expected
    assert rb.open(out, channel="train")[1].feature().toarray().tolist() == [expected[1]]


def test_a_fault_that_shows_only_at_the_end_shows_in_every_pass(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,a\n1,2\n3,4\n5\n6,7\n")
    it = rb.batches(path, label="y", max_bad_rows="10%")
    for _ in range(2):
        with pytest.raises(rb.DataError, match="a.csv:4"):
            list(it)
