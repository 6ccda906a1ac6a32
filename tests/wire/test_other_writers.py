"""Any valid encoding is read, and damage is reported with its path, record and offset."""

import csv
import gzip
import re
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import recordbeam as rb

pytestmark = pytest.mark.usefixtures("either_path")
MAGIC = bytes.fromhex("0a23d7ce")


def varint(number, padding=0):
    groups = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    groups += [0] * padding
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def frame(payload, part=0):
    return MAGIC + struct.pack("<I", part << 29 | len(payload)) + payload + bytes(-len(payload) % 4)


def multi_part(parts):
    return b"".join(map(frame, parts, [1, *[2] * (len(parts) - 2), 3]))


def floats(*values):
    return field(1, struct.pack(f"<{len(values)}f", *values))


def packed(number, *values):
    return field(number, b"".join(map(varint, values)))


def entry(tensor, group=1, name=b"values"):
    return field(group, field(1, name) + field(2, field(2, tensor)))


def dense(*values):
    return frame(entry(floats(*values)))


def keyed(keys, values, size):
    return frame(entry(floats(*values) + packed(2, *keys) + packed(3, size)))


def table(matrix):
    return (matrix.toarray() if sparse.issparse(matrix) else matrix).tolist()


UNKNOWN = [b"", varint(100 << 3) + b"\x07", field(101, b"later"), varint(15 << 3 | 5) + b"1234"]


@st.composite
def spellings(draw, row, label):
    """One of the many encodings of a row, as a dense or a sparse record."""

    def repeated(number, wire_type, items):
        cut = draw(st.integers(0, len(items)))
        loose = [varint(number << 3 | wire_type) + item for item in items[cut:]]
        return (field(number, b"".join(items[:cut])) if cut else b"") + b"".join(loose)

    def shuffled(*parts):
        return b"".join(draw(st.permutations([*parts, draw(st.sampled_from(UNKNOWN))])))

    keys, more = range(len(row)), []
    if draw(st.booleans()):
        keys = draw(st.permutations([key for key in keys if row[key]]))
        more = [repeated(2, 0, [varint(key, draw(st.integers(0, 2))) for key in keys])]
    if more or draw(st.booleans()):
        more.append(repeated(3, 0, [varint(len(row))]))
    tensor = shuffled(repeated(1, 5, [struct.pack("<f", row[key]) for key in keys]), *more)
    pair = draw(st.permutations([field(1, b"values"), field(2, shuffled(field(2, tensor)))]))
    texts = [field(number, b"text") for number in draw(st.sets(st.sampled_from([3, 4, 5])))]
    payload = shuffled(field(1, b"".join(pair)), entry(floats(label), 2), *texts)
    if draw(st.booleans()):  # Of two entries with one name, the last counts.
        payload = entry(floats(-1, -1)) + payload
    if cuts := sorted(draw(st.lists(st.integers(0, len(payload)), max_size=2))):
        return multi_part([payload[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])
    return frame(payload)


@settings(max_examples=100)
@given(st.data(), st.lists(st.lists(st.integers(0, 3), min_size=4, max_size=4), min_size=1))
def test_any_spelling_gives_the_same_rows(data, rows):
    records = [
        data.draw(spellings(row, n) | st.just(frame(entry(floats(*row)) + entry(floats(n), 2))))
        for n, row in enumerate(rows)
    ]
    x, y = rb.read(b"".join(records))
    assert table(x) == rows
    assert y.tolist() == list(range(len(rows)))


@pytest.mark.parametrize(
    "after", [b"", entry(floats(1), 2), field(3, b"id"), field(3, b"idh1h2")], ids=repr
)
def test_magic_words_that_dmlcs_writer_dropped_are_put_back(after):
    magic = struct.unpack("<f", MAGIC)[0]
    for row in ([1, magic, 2], [magic, magic, 2], [1, 2, magic]):
        payload = entry(floats(*row)) + after
        assert payload.index(MAGIC) % 4 == 0
        assert table(rb.read(multi_part(payload.split(MAGIC)) * 2)[0]) == [row, row]
        assert table(rb.read(frame(payload) * 2)[0]) == [row, row]


def test_unsorted_and_repeated_keys_become_canonical():
    x, _ = rb.read(keyed([3, 0, 3], [1, 2, 4], 5) * 3)
    assert (x.indices.tolist(), x.data.tolist()) == ([0, 3] * 3, [2, 5] * 3)


def test_a_response_with_only_named_labels_is_read_by_name():
    data = frame(entry(floats(0.75), 2, b"score") + entry(floats(1), 2, b"predicted_label")) * 2
    x, y = rb.read(data, label="score")
    assert (x.shape, y.tolist()) == ((2, 0), [0.75, 0.75])
    with pytest.raises(rb.UsageError, match="predicted_label, score"):
        rb.read(data)


def test_a_file_cut_at_any_byte_gives_its_whole_records_or_the_place(tmp_path):
    payload = entry(floats(5, 6))
    records = [dense(1, 2), keyed([1], [4], 2), multi_part([payload[:5], payload[5:]]), dense(7, 8)]
    starts, path = np.cumsum([0, *map(len, records)]).tolist(), tmp_path / "cut.pbr"
    for size in range(starts[-1] + 1):
        path.write_bytes(b"".join(records)[:size])
        whole = sum(start <= size for start in starts) - 1
        if size in starts:
            assert table(rb.read(path)[0]) == [[1, 2], [0, 4], [5, 6], [7, 8]][:whole]
            continue
        place = f"cut.pbr: record {whole + 1} at offset {starts[whole]}: the file is cut short"
        with pytest.raises(rb.DataError, match=place):
            rb.read(path)


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        (b"\0\0\0\0" + dense(1, 2)[4:], "bad magic number 00000000"),
        (frame(b"abcd", 2), "out of order"),
        (frame(b"abcd", 1), "out of order"),
        (frame(b"abcd", 5), "out of order"),
        (frame(struct.pack("<IfQQ", 0, 1, 2, 0)), "not a SageMaker Record"),
        (frame(field(99, b"other")), "not a SageMaker Record"),
        (frame(entry(field(1, b"12345"))), "not a SageMaker Record"),
        (keyed([2], [1], 2), "has the key 2, outside its shape"),
        (keyed([2**32], [1], 2), "has the key 4294967296"),
        (keyed([0, 1], [1], 2), "has 2 keys for 1 values"),
        (frame(entry(floats(1) + packed(2, 0))), "is sparse but has no shape"),
        (frame(entry(floats(1) + packed(3, 2))), "has 1 values, but its shape"),
        (keyed([0], [1], 3), "but the records before it have"),
        (frame(entry(floats(1, 2), name=b"other")), "but the records before it have"),
        (frame(field(1, field(1, b"values") + field(2, field(9, b"")))), "holds bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named_by_file_number_and_offset(tmp_path, record, fault):
    good = keyed([1], [4], 2)
    (tmp_path / "bad.pbr").write_bytes(good * 9 + record + good * 5)
    place = f"bad.pbr: record 10 at offset {9 * len(good)}"
    with pytest.raises(rb.DataError, match=f"{place}.*{fault}"):
        rb.read(tmp_path / "bad.pbr")


def test_the_place_counts_on_across_blocks():
    good = dense(*range(1000))
    with pytest.raises(rb.DataError, match=f"record 901 at offset {900 * len(good)}: bad magic"):
        rb.read(good * 900 + b"12345678" + good)


def test_a_record_of_another_length_is_named():
    with pytest.raises(rb.DataError, match=r"record 3 has 3 values, but .* have 2"):
        rb.read(dense(1, 2) * 2 + dense(1, 2, 3))


def test_a_longer_dense_record_cannot_hide_among_sparse_ones():
    with pytest.raises(rb.DataError, match="record 3 at offset"):
        rb.read(dense(1, 2) + dense(1, 2, 3) + keyed([1], [4], 2))
    with pytest.raises(rb.DataError, match="record 3 at offset"):
        rb.read(dense(1, 2) + keyed([1], [4], 2) + dense(1, 2, 3))


@pytest.mark.parametrize(
    ("data", "kind"), [(b"1,2,3\n4,5,6\n", "text"), (gzip.compress(b"x", mtime=0), "gzip")]
)
def test_a_file_of_another_kind_is_called_by_its_name(data, kind):
    with pytest.raises(rb.DataError, match=f"the file is {kind}"):
        rb.read(data)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (MAGIC + struct.pack("<I", 500_000_000) + bytes(8), "cut short"),
        (keyed([0], [1], 2**60), "past the limit"),
        (frame(entry(packed(3, 2**30, 2**30))), "past the limit"),
        (frame(entry(packed(3, 0, 2**63))), "past the limit"),
        (frame(entry(floats(1) + packed(3, 2**39))), "has 1 values"),
    ],
    ids=["500 MB", "sparse", "empty", "zero axis", "dense"],
)
def test_a_claimed_size_allocates_nothing(tmp_path, data, fault):
    (tmp_path / "claim.pbr").write_bytes(data)
    (tmp_path / "warm.pbr").write_bytes(dense(1))
    rb.read(tmp_path / "warm.pbr")
    tracemalloc.start()
    try:
        with pytest.raises(rb.DataError, match=fault):
            rb.read(tmp_path / "claim.pbr")
        assert tracemalloc.get_traced_memory()[1] < 3 * 2**20
    finally:
        tracemalloc.stop()


def test_the_corpus_gives_its_recorded_facts(corpus):
    with open(corpus / "SOURCES.tsv") as file:
        sources = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        listed = {row["file"]: row["expected_facts"] for row in sources}
    paths = sorted((corpus / "recordio_protobuf").iterdir())
    assert paths
    for path in paths:
        facts = listed[f"recordio_protobuf/{path.name}"]
        if "records=" not in facts:
            fault = "not a SageMaker Record" if "REJECTED" in facts else "out of order"
            with pytest.raises(rb.DataError, match=f"{path.name}: record .*{fault}"):
                rb.read(path)
            continue
        count = int(re.search(r"\brecords=(\d+)", facts)[1])
        for array, group in zip(rb.read(path), ("features", "label"), strict=True):
            if not (found := re.search(rf"{group}\[values\]: (\w+)_tensor ([^;]*)", facts)):
                assert array is None
                continue
            fact = dict(pair.split("=") for pair in found[2].split())
            assert (array.dtype, array.shape[0]) == (found[1], count)
            assert array.size == int(fact["n_values"])
            assert array.astype(float).sum() == pytest.approx(float(fact["sum"]), rel=1e-9)
            assert sparse.issparse(array) == (fact["shape"] != "[()]")
            if sparse.issparse(array):
                assert fact["shape"] == f"[({array.shape[1]},)]"
                assert array.indices.sum() == int(fact["key_sum"])
                assert (np.diff(array.indptr) == 0).sum() == int(fact["empty_rows"])
