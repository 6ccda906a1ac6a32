import io
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import recordbeam as rb

X = np.array([[0, 1, 0], [0, 0, 0], [1, 0, 1], [1, 1, 1]])
Y = np.array([0, 1, 1, 0])


def written(*arrays, **options):
    stream = io.BytesIO()
    assert rb.write(stream, *arrays, **options) == np.shape(arrays[0])[0]
    return stream.getvalue()


def python(script, *args, **environment):
    command = [sys.executable, "-c", script, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "u8", "f2", ">f4", "f8", ">f8", "O"])
def test_every_real_type_is_stored_as_float32(dtype):
    assert written(X.astype(dtype), Y.astype(dtype)) == written(X.astype("f4"), Y.astype("f4"))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_the_layout_in_memory_does_not_matter(dtype):
    x = X.astype(dtype)
    for same in (np.asfortranarray(x), x.repeat(2, 1)[:, ::2], x[::-1].copy()[::-1], x.tolist()):
        assert written(same, Y[:, None], dtype=dtype) == written(x, Y, dtype=dtype)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok"])
@pytest.mark.parametrize("flavour", ["matrix", "array"])
def test_every_sparse_format_gives_the_same_records(kind, flavour):
    data = written(getattr(sparse, f"{kind}_{flavour}")(X), Y)
    assert data == written(sparse.csr_array(X), Y)
    assert rb.read(data)[0].toarray().tolist() == X.tolist()


def test_sparse_rows_are_sorted_and_summed_on_a_copy_and_zeros_stay(sdk):
    x = sparse.csr_array(([1.0, 0.0, 2.0], [4, 1, 4], [0, 3]), shape=(1, 5))
    (record,) = sdk.read_records(io.BytesIO(written(x)))
    tensor = record.features["values"].float32_tensor
    assert (list(tensor.keys), list(tensor.values)) == ([1, 4], [0, 3])
    assert x.indices.tolist() == [4, 1, 4]


def test_shapes_and_types_come_back(either_path):
    images, labels = np.arange(48).reshape(4, 2, 3, 2), np.arange(8).reshape(4, 2)
    x, y = rb.read(written(images, labels, dtype="int32", label_dtype=np.float64))
    np.testing.assert_array_equal(x, images.astype("i4"), strict=True)
    np.testing.assert_array_equal(y, labels.astype("f8"), strict=True)
    assert rb.read(written(X))[1] is None


@pytest.mark.parametrize("shape", [(9000, 100), (3, 1_200_000)], ids=["many", "large"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_records_across_many_blocks_and_files_come_back_writable(tmp_path, shape, dtype, kind):
    values = np.random.default_rng(0).integers(0, 2, shape).astype(dtype)
    values[: len(values) // 3] = 0
    labels = np.arange(len(values))
    for name, part in (("a", slice(2)), ("b", slice(2, None))):
        rb.write(tmp_path / f"{name}.pbr", kind(values[part]), labels[part], dtype=dtype)
    x, y = rb.read(tmp_path)
    assert type(x) is type(kind(values))
    x = x.toarray() if sparse.issparse(x) else x
    np.testing.assert_array_equal(x, values, strict=True)
    np.testing.assert_array_equal(y, labels)
    assert x.flags.writeable and x.flags.c_contiguous and y.flags.writeable


def test_dense_and_sparse_files_of_different_types_are_read_together(tmp_path):
    rb.write(tmp_path / "a.pbr", X / 2)
    rb.write(tmp_path / "b.pbr", sparse.csr_array(X * (2**31 - 1)), dtype="int32")
    x, _ = rb.read(tmp_path / "*.pbr")
    assert x.toarray().tolist() == [*(X / 2).tolist(), *(X * (2**31 - 1)).tolist()]


def test_a_stream_that_moves_a_few_bytes_at_a_time_works():
    class Trickle:
        def __init__(self):
            self.data = b""

        def write(self, data):
            self.data += bytes(data[:7])
            return min(7, len(data))

        def read(self, size):
            taken, self.data = self.data[: min(size, 5)], self.data[min(size, 5) :]
            return taken

    stream = Trickle()
    rb.write(stream, X, Y)
    assert stream.data == written(X, Y)
    assert rb.read(stream)[0].tolist() == X.tolist()


def test_a_url_is_written_and_read(s3):
    rb.write(f"{s3.url}/train.pbr", X, Y, storage_options=s3.options)
    x, y = rb.read(f"{s3.url}/train.pbr", storage_options=s3.options)
    assert (x.tolist(), y.tolist()) == (X.tolist(), Y.tolist())


def outside(key):
    return sparse.csr_array(([1.0, 1.0], [0, key], [0, 1, 2]), shape=(2, 3))


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((X, Y[:3]), {}, "each row needs one label. An array looks transposed"),
        ((X, [1, 2]), {}, "each row needs one label"),
        ((Y,), {}, "needs rows and columns"),
        ((X.astype(str),), {}, "Give real numbers"),
        ((X * 1j,), {}, "Give real numbers"),
        (([[1, 2], [3]],), {}, "not an array of numbers"),
        ((X * 1e39,), {}, "data, row 0, column 1: 1e.39 is too large for float32"),
        ((sparse.csr_array(X * 2**31),), {"dtype": "int32"}, "row 0, column 1: 2147483648"),
        ((X, Y / 2), {"label_dtype": "int32"}, "labels, row 1, column 0: 0.5 is not a whole"),
        ((X, Y * np.nan), {"label_dtype": "int32"}, "labels, row 0, column 0: nan"),
        ((X,), {"dtype": "int64"}, "Choose one of float32, float64, int32"),
        ((outside(3),), {}, "row 1: the column index 3 is outside"),
        ((outside(-1),), {}, "row 1: the column index -1 is outside"),
        ((sparse.csr_array((1, 2**41)),), {}, "past the limit"),
        ((np.broadcast_to(np.float32(1), (1, 2**27)),), {}, "does not fit RecordIO's limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays_are_explained_and_leave_the_old_file(tmp_path, arrays, options, message):
    (tmp_path / "old.pbr").write_bytes(b"old")
    with pytest.raises(rb.RecordbeamError, match=message) as caught:
        rb.write(tmp_path / "old.pbr", *arrays, **options)
    assert isinstance(caught.value, ValueError)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_bad_last_row_leaves_a_stream_empty():
    x, stream = np.zeros((10_000, 100)), io.BytesIO()
    x[-1, 7] = 1e39
    with pytest.raises(rb.DataError, match="row 9999, column 7"):
        rb.write(stream, x)
    assert stream.getvalue() == b""


def test_rounding_a_whole_number_warns_once():
    with pytest.warns(rb.RecordbeamWarning, match="row 0, column 1: 16777217 is rounded") as caught:
        written(X * (2**24 + 1))
    assert [warning.filename for warning in caught] == [__file__]


def test_nan_infinity_and_masked_values_are_kept():
    x = np.ma.array([[np.nan, -np.inf, 5.0, -0.0]], mask=[[0, 0, 1, 0]])
    assert str(rb.read(written(x))[0].tolist()) == "[[nan, -inf, nan, -0.0]]"


def test_a_text_file_or_a_missing_path_is_explained(tmp_path):
    with pytest.raises(rb.UsageError, match='"wb"'):
        rb.write(io.StringIO(), X)
    with pytest.raises(rb.UsageError, match='"rb"'):
        rb.read(io.StringIO())
    with pytest.raises(rb.NoInputError, match="nothing.pbr"):
        rb.read(tmp_path / "nothing.pbr")


WIDE = """
import sys, tracemalloc, numpy as np, recordbeam as rb
from scipy import sparse
tracemalloc.start()
random, rows = np.random.default_rng(0), 200_000
keys = (random.integers(0, 275_000, (rows, 2)) + [0, 275_000]).ravel()
parts = random.random(2 * rows, "f4"), keys, np.arange(rows + 1) * 2
x, y = sparse.csr_array(parts, shape=(rows, 550_000)), random.random(rows, "f4")
rb.write(sys.argv[1], x, y)
back, labels = rb.read(sys.argv[1])
assert back.shape == x.shape and (back != x).nnz == 0 and (labels == y).all()
print(tracemalloc.get_traced_memory()[1])
"""


def test_a_very_wide_sparse_matrix_is_never_made_dense(tmp_path, sdk):
    assert int(python(WIDE, tmp_path / "wide.pbr")) < 200e6
    with open(tmp_path / "wide.pbr", "rb") as file:
        tensors = (record.features["values"].float32_tensor for record in sdk.read_records(file))
    assert {tuple(tensor.shape) for tensor in tensors} == {(550_000,)}


LIGHT = """
import sys, recordbeam as rb
rb.write(sys.argv[1], [[1, 2]], [3])
assert rb.read(sys.argv[1])[1] == [3]
print(sorted({"apache_beam", "pyarrow", "pydantic", "pandas", "typer", "PIL"} & set(sys.modules)))
"""


def test_writing_and_reading_import_neither_beam_nor_arrow_nor_pydantic(tmp_path):
    assert python(LIGHT, tmp_path / "small.pbr") == "[]"


def test_protobufs_pure_python_back_end_gives_the_same_bytes():
    script = """
import io, numpy as np, recordbeam as rb
from scipy import sparse
stream = io.BytesIO()
rb.write(stream, sparse.csr_array(np.eye(3)), [1, 2, 3])
print(stream.getvalue().hex(), rb.read(stream.getvalue())[0].data.tolist())
"""
    plain = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python", "RECORDBEAM_REFERENCE": "1"}
    expected = written(sparse.csr_array(np.eye(3)), [1, 2, 3]).hex()
    assert python(script, **plain) == f"{expected} [1.0, 1.0, 1.0]"
