import io
import itertools
import json
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import recordbeam as rb
from recordbeam.reading import iterator, orders, prefetch, shards
from recordbeam.storage.files import Storage

KINDS = ["arrays", "samples", "bytes", "file", "folder", "dataset", "opened"]


@pytest.fixture(params=itertools.product(KINDS, ["dense", "sparse"]), ids="-".join)
def source(request, tmp_path, numbered, dataset, small_windows):
    """Makes each kind of source, of rows 1..n."""
    kind, layout = request.param

    def make(count):
        x, y = numbered(count, layout)
        root = tmp_path / str(count)
        if kind == "arrays":
            return x, y
        if kind == "samples":
            return [rb.Sample(x[[n]] if layout == "sparse" else x[n], y[n]) for n in range(count)]
        if kind in ("file", "bytes"):
            rb.write(root, x, y)
            return root if kind == "file" else root.read_bytes()
        path = dataset(root, x, y, min(count, 3))
        if kind == "folder":
            (root / "manifest.json").unlink()
            (root / "train" / "part-00001-empty.pbr").touch()
        return rb.open(path) if kind == "opened" else f"{path}/train"

    return make


def dense(array):
    return array.toarray() if sparse.issparse(array) else array


def numbers(batches):
    """Each batch's row numbers, with 0 for padding. Data and labels must have stayed together."""
    found = []
    for batch in batches:
        y = batch.label
        assert dense(batch.data).tolist() == np.stack([y, y % 2, y % 3], axis=1).tolist()
        assert (batch.num_pad, batch.size) == ((y == 0).sum(), len(y))
        found.append(y.astype(int).tolist())
    return found


def flat(batches):
    return [number for batch in batches for number in batch if number]


@pytest.mark.parametrize("last, end", [("keep", [[10]]), ("drop", []), ("pad", [[10, 0, 0]])])
def test_the_last_batch_never_leaks_into_the_next_epoch(source, last, end):
    it = rb.batches(source(10), batch_size=3, last=last)
    expected = [[1, 2, 3], [4, 5, 6], [7, 8, 9], *end]
    assert numbers(it) == numbers(it) == expected
    it.reset()
    next(it)
    it.reset()
    assert (it.epoch, numbers(it)) == (3, expected)
    assert next(it, None) is None


def test_a_shuffle_differs_by_epoch_and_seed_and_repeats(source):
    data = source(100)
    it, again = (rb.batches(data, 7, shuffle=True, seed=1) for _ in range(2))
    epochs = [flat(numbers(it)) for _ in range(3)]
    assert [flat(numbers(again)) for _ in range(3)] == epochs
    assert flat(numbers(rb.batches(data, 50, shuffle=True, seed=1))) == epochs[0]
    epochs.append(flat(numbers(rb.batches(data, 7, shuffle=True, seed=2))))
    assert len(set(map(tuple, epochs))) == 4
    for order in epochs:
        assert sorted(order) == list(range(1, 101))
        assert (np.diff(order) == 1).mean() < 0.25


def test_a_shuffle_mixes_shards_in_the_same_way_in_another_process(tmp_path, numbered, dataset):
    path = dataset(tmp_path, *numbered(3000, "sparse"), 10)
    first = next(rb.batches(path, 100, shuffle=True)).label
    assert len(set((first - 1) // 300)) == 10
    script = (
        "import sys, recordbeam as rb\n"
        "print(next(rb.batches(sys.argv[1], 100, shuffle=True)).label.tolist())\n"
        "assert not {'apache_beam', 'pyarrow', 'pydantic', 'torch'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path])
    assert json.loads(printed) == first.tolist()


def test_a_shuffle_holds_a_window_and_not_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr(orders, "WINDOW_BYTES", 2**21)
    monkeypatch.setattr(shards, "PIECE_BYTES", 2**17)
    rb.write(path := tmp_path / "x.pbr", np.ones((40_000, 250), np.float32))
    tracemalloc.start()
    try:
        it = rb.batches(path, shuffle=True)
        first = next(it).size
        tracemalloc.reset_peak()
        assert first + sum(batch.size for batch in it) == 40_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [1, 7, 12, 37])
def test_ranks_get_every_row_once_in_the_same_number_of_batches(source, count):
    data = source(count)
    for ranks, last, shuffle in itertools.product([2, 3], iterator.LAST, [False, True]):
        options = {"world_size": ranks, "last": last, "shuffle": shuffle}
        shares = [numbers(rb.batches(data, 3, rank=rank, **options)) for rank in range(ranks)]
        steps = count // (3 * ranks) if last == "drop" else -(-count // (3 * ranks))
        assert [len(share) for share in shares] == [steps] * ranks
        sizes = {len(batch) for share in shares for batch in share}
        assert sizes <= ({1, 2, 3} if last == "keep" else {3})
        seen = sorted(number for share in shares for number in flat(share))
        if last == "drop":
            assert len(seen) == len(set(seen)) == steps * 3 * ranks
        else:
            assert seen == list(range(1, count + 1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "last": "pad"},
        {"shuffle": True, "rank": 1, "world_size": 2},
        {"shuffle": True, "group_by_length": True},
    ],
    ids=str,
)
def test_an_epoch_resumes_at_any_step_with_the_same_remainder(source, options, monkeypatch):
    monkeypatch.setattr(iterator, "GROUP_BATCHES", 3)
    data = source(41)
    whole, it = (rb.batches(data, 5, **options) for _ in range(2))
    whole.reset(), numbers(whole), numbers(it)
    epoch, following = numbers(whole), numbers(whole)
    it.reset()
    for step in range(len(epoch) + 1):
        resumed = rb.batches(data, 5, **options)
        resumed.load_state_dict(json.loads(json.dumps(it.state_dict())))
        assert (numbers(resumed), numbers(resumed)) == (epoch[step:], following)
        assert numbers(pickle.loads(pickle.dumps(it))) == epoch[step:]
        next(it, None)


def test_a_state_of_other_data_or_options_is_refused(numbered):
    state = rb.batches(numbered(9), 3).state_dict()
    with pytest.raises(rb.UsageError, match="saved with batch_size=3, but this iterator has 4"):
        rb.batches(numbered(9), 4).load_state_dict(state)
    with pytest.raises(rb.UsageError, match="saved with source="):
        rb.batches(numbered(10), 3).load_state_dict(state)
    with pytest.raises(rb.UsageError, match="not an iterator's state"):
        rb.batches(numbered(9), 3).load_state_dict({})


@pytest.mark.parametrize("last", iterator.LAST)
def test_extract_gives_all_rows_in_the_order_of_the_next_epoch(source, last):
    it = rb.batches(source(10), 3, last=last, shuffle=True)
    next(it)
    labels, data = it.extract("label").tolist(), dense(it.extract("data"))
    assert sorted(labels) == list(range(1, 11))
    assert data[:, 0].tolist() == labels
    assert flat(numbers(it)) == labels[: 9 if last == "drop" else 10]
    with pytest.raises(rb.UsageError, match="no field 'lable'"):
        it.extract("lable")


def test_len_counts_batches_where_that_can_be_known(tmp_path, numbered):
    rb.write(path := tmp_path / "a.pbr", *numbered(10))
    assert [len(rb.batches(path, 3, last=last)) for last in iterator.LAST] == [4, 3, 4]
    assert len(rb.batches(numbered(10), 3, world_size=2)) == 2
    with pytest.raises(TypeError, match="known only by reading"):
        len(rb.batches(path.read_bytes()))


def test_changing_a_batch_changes_nothing_else(source):
    it = rb.batches(source(10), 4)
    for batch in it:
        values = batch.data.data if sparse.issparse(batch.data) else batch.data
        assert values.flags.c_contiguous
        values[:], batch.label[:] = -1, -1
    assert flat(numbers(it)) == list(range(1, 11))


def test_arrays_keep_their_axes_types_and_names():
    images, ids = np.arange(60, dtype=np.uint8).reshape(5, 3, 2, 2), np.arange(5) + 2**40
    last = list(rb.batches(({"image": images, "id": ids}, np.eye(5)), 3, last="pad"))[-1]
    assert last["image"].dtype == np.uint8
    assert last["image"].tolist() == [*images[3:].tolist(), np.zeros((3, 2, 2)).tolist()]
    assert last["id"].tolist() == [[ids[3]], [ids[4]], [0]]
    assert last.label.shape == (3, 5)
    with pytest.raises(rb.UsageError, match="Name one of id, image with features="):
        _ = last.data
    data, label = next(rb.batches({"a": ids, "b": images}, features="b", data_shape=(2, -1)))
    assert (data.shape, label) == ((5, 2, 6), None)


def test_a_list_of_arrays_is_not_guessed_at(numbered):
    with pytest.raises(rb.UsageError, match=r"the tuple \(X, y\)"):
        rb.batches(list(numbered(3)))


def test_a_column_major_array_is_shuffled_without_a_copy_of_it():
    x = np.asfortranarray(np.arange(4_000_000.0).reshape(-1, 100))
    it = rb.batches((x, x[:, 0]), shuffle=True)
    next(it)
    tracemalloc.start()
    try:
        for data, label in it:
            assert data.flags.c_contiguous and (data[:, 1] == label + 1).all()
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


def test_counts_that_differ_give_both_shapes():
    with pytest.raises(rb.DataError, match=r"\(4, 9\) and the labels \(9,\).*looks transposed"):
        rb.batches((np.ones((4, 9)), np.ones(9)))
    with pytest.raises(rb.DataError, match=r"\(4, 9\) and the labels \(5,\).*one label\.$"):
        rb.batches((np.ones((4, 9)), np.ones(5)))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"batch_size": 0}, "batch_size=0"),
        ({"batch_size": 2.5}, "whole number"),
        ({"last": "discard"}, "keep, drop, pad"),
        ({"rank": 2, "world_size": 2}, "below world_size"),
        ({"seed": -1}, "seed=-1"),
        ({"shufle": True}, "shufle= is not an option"),
        ({"padding": "longest"}, "give True"),
        ({"channel": "train"}, "only the path of a dataset"),
    ],
)
def test_a_wrong_option_is_named_at_once(numbered, options, message):
    with pytest.raises(rb.UsageError, match=message):
        rb.batches(numbered(3), **options)


def test_records_of_different_lengths_are_named_or_padded(tmp_path, either_path):
    path = tmp_path / "ragged.pbr"
    rb.write(path, [rb.Sample(np.arange(1, n + 1, dtype=np.int32), n) for n in (2, 5, 3)])
    with pytest.raises(rb.DataError, match=r"ragged.pbr: record 2 .*length 5.*padding=True"):
        next(rb.batches(path))
    batch = next(rb.batches(path, padding=True))
    assert batch.data.tolist() == [[1, 2, 0, 0, 0], [1, 2, 3, 4, 5], [1, 2, 3, 0, 0]]
    assert batch.lengths.tolist() == batch.label.tolist() == [2, 5, 3]
    batch = next(rb.batches(path, 4, padding=6, pad_value=-1, last="pad"))
    assert batch.data[2:].tolist() == [[1, 2, 3, -1, -1, -1], [0] * 6]
    assert batch.lengths.tolist() == [2, 5, 3, 0]
    with pytest.raises(rb.DataError, match=r"record 2 .*length 5, but padding is 4"):
        next(rb.batches(path, padding=4, shuffle=True))
    ranks = [next(rb.batches(path, padding=True, rank=r, world_size=4)) for r in range(4)]
    assert [batch.lengths.tolist() for batch in ranks] == [[2], [5], [3], [0]]


def test_grouping_by_length_spares_padding_and_loses_nothing(tmp_path):
    lengths = np.random.default_rng(0).integers(1, 100, 500)
    samples = [rb.Sample(np.full((n, 2), row), row, uid=str(row)) for row, n in enumerate(lengths)]
    rb.write(path := tmp_path / "a.pbr", samples)
    found = list(rb.batches(path, 16, shuffle=True, group_by_length=True))
    assert sorted(np.concatenate([batch.label for batch in found])) == list(range(500))
    assert sum(batch.data.size for batch in found) < 1.1 * 2 * lengths.sum()
    assert (np.diff([batch.data.shape[1] for batch in found]) < 0).sum() > 5
    for batch in found:
        assert batch.lengths.tolist() == lengths[batch.label].tolist()
        assert batch.data[:, 0, 0].tolist() == batch.label.tolist() == list(map(int, batch.uids))


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_damaged_record_is_named_and_never_passed_over(
    tmp_path, numbered, small_windows, shuffle
):
    rb.write(path := tmp_path / "a.pbr", *numbered(50))
    data = bytearray(path.read_bytes())
    size = len(data) // 50
    data[30 * size + 8 : 30 * size + 12] = b"\xff" * 4
    path.write_bytes(data)
    it = rb.batches(path, 4, shuffle=shuffle)
    for _ in range(2):
        with pytest.raises(rb.DataError, match=f"a.pbr: record 31 at offset {30 * size}: "):
            numbers(it)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_shard_that_lost_records_is_an_error(tmp_path, numbered, dataset, shuffle):
    path = dataset(tmp_path, *numbered(30))
    shard = max(Path(path, "train").iterdir())
    os.truncate(shard, shard.stat().st_size // 2)
    with pytest.raises(rb.DataError, match=shard.name):
        numbers(rb.batches(path, shuffle=shuffle))


def test_a_file_with_a_wrong_first_word_is_named_for_what_it_is(tmp_path):
    (path := tmp_path / "a.pbr").write_text("1,2\n3,4\n")
    with pytest.raises(rb.DataError, match="text, such as CSV"):
        next(rb.batches(path))


def test_an_empty_file_has_no_batches(tmp_path):
    (path := tmp_path / "a.pbr").touch()
    assert list(rb.batches(path, shuffle=True)) == list(rb.batches(path, world_size=2)) == []


def test_s3_gives_what_the_disk_gives(tmp_path, s3, numbered, dataset, small_windows):
    x, y = numbered(60, "sparse")
    local, remote = dataset(tmp_path, x, y), dataset(f"{s3.url}/d", x, y, options=s3.options)
    for end, options in itertools.product(
        ["", "/train/*.pbr"], [{}, {"shuffle": True, "world_size": 2, "rank": 1}]
    ):
        found = rb.batches(remote + end, 7, storage_options=s3.options, **options)
        assert numbers(found) == numbers(rb.batches(local + end, 7, **options))


@pytest.mark.parametrize("shuffle", [False, True])
def test_remote_shards_are_fetched_ahead(s3, numbered, dataset, monkeypatch, shuffle):
    path = dataset(f"{s3.url}/d", *numbered(30), options=s3.options)
    it = rb.batches(path, 1, shuffle=shuffle, storage_options=s3.options)
    together, read = threading.Barrier(3, timeout=20), Storage.read
    monkeypatch.setattr(Storage, "read", lambda *args: (together.wait(), read(*args))[1])
    assert sorted(flat(numbers(it))) == list(
        range(1, 31)
    )  # Only if all three are asked for at once.


def test_an_epoch_goes_on_after_a_storage_failure(s3, numbered, dataset, monkeypatch):
    monkeypatch.setattr(prefetch, "REMOTE_BLOCK_BYTES", 250)
    path = dataset(f"{s3.url}/d", *numbered(30), options=s3.options)
    it, read, seen = rb.batches(path, 4, storage_options=s3.options), Storage.read, []

    def failing(storage, url, *span):
        if "part-00002" in url:
            raise rb.StorageError("down")
        return read(storage, url, *span)

    with monkeypatch.context() as patch, pytest.raises(rb.StorageError):
        patch.setattr(Storage, "read", failing)
        for batch in it:
            seen.append(batch)
    assert len(seen) == 5
    assert flat(numbers([*seen, *it])) == list(range(1, 31))


def feed(paths, data):
    def run():
        for path in paths:
            if not path.exists():
                os.mkfifo(path)
            path.write_bytes(data)

    os.mkfifo(paths[0])
    threading.Thread(target=run, daemon=True).start()


def test_a_fifo_is_read_and_each_epoch_may_have_its_own(tmp_path, numbered):
    rb.write(buffer := io.BytesIO(), *numbered(5000))
    expected = list(range(1, 5001))
    feed([tmp_path / "whole"], buffer.getvalue())
    assert rb.read(tmp_path / "whole")[1].tolist() == expected
    feed([tmp_path / "plain"], buffer.getvalue())
    assert flat(numbers(list(rb.batches(tmp_path / "plain")))) == expected
    feed([tmp_path / "train_0", tmp_path / "train_1"], buffer.getvalue())
    it = rb.batches(tmp_path / "train_{epoch}", shuffle=True)
    first, second = flat(numbers(it)), flat(numbers(it))
    assert first != second and sorted(first) == sorted(second) == expected


def test_a_file_object_rewinds_or_says_that_it_cannot(numbered):
    rb.write(buffer := io.BytesIO(), *numbered(4))
    buffer.seek(buffer.tell() // 2)
    it = rb.batches(buffer)
    assert numbers(it) == numbers(it) == [[3, 4]]
    out, into = os.pipe()
    os.write(into, buffer.getvalue()), os.close(into)
    with open(out, "rb") as pipe:
        it = rb.batches(pipe)
        assert numbers(it) == [[1, 2, 3, 4]]
        with pytest.raises(rb.UsageError, match="one pass only"):
            numbers(it)
