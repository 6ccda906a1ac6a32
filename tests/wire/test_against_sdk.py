"""SageMaker SDK v2 is the oracle: for the same type and canonical input, the bytes are equal."""

import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

import recordbeam as rb

pytestmark = pytest.mark.usefixtures("either_path")
DTYPES = st.sampled_from(["float32", "float64", "int32"])


def numbers(dtype, shape):
    """Any values but signalling NaNs, which the SDK changes on their way through Python floats."""
    elements = arrays.from_dtype(np.dtype(dtype)).map(lambda v: v if v == v else np.nan)
    return arrays.arrays(dtype, shape, elements=elements)


def for_sdk(array):
    """The SDK writes Int32Tensor for int64, and refuses int32."""
    return array.astype(np.int64) if array is not None and array.dtype == np.int32 else array


def both(write, data, labels):
    theirs, ours = io.BytesIO(), io.BytesIO()
    write(theirs, for_sdk(data), for_sdk(labels))
    rb.write(ours, data, labels, dtype=data.dtype, label_dtype=getattr(labels, "dtype", None))
    return theirs.getvalue(), ours.getvalue()


@st.composite
def labelled(draw, rows):
    return draw(st.none() | numbers(draw(DTYPES), rows))


@settings(max_examples=60)
@given(st.data(), DTYPES, st.integers(1, 5), st.sampled_from([1, 2, 3, 26, 29, 31, 32, 140, 4096]))
def test_dense_bytes_equal_the_sdks(sdk, data, dtype, rows, width):
    x, y = data.draw(numbers(dtype, (rows, width))), data.draw(labelled(rows))
    theirs, ours = both(sdk.write_numpy_to_dense_tensor, x, y)
    assert ours == theirs
    back, labels = rb.read(theirs)
    np.testing.assert_array_equal(back, x, strict=True)
    np.testing.assert_array_equal(labels, y, strict=True)


@settings(max_examples=60)
@given(st.data(), DTYPES, st.sampled_from([1, 5, 128, 129, 2**14 + 1, 2**21 + 9, 2**31, 2**40]))
def test_sparse_bytes_equal_the_sdks(sdk, data, dtype, width):
    key = st.integers(0, width - 1) | st.integers(max(0, width - 12), width - 1)
    keys = data.draw(st.lists(st.sets(key, max_size=12).map(sorted), min_size=1, max_size=5))
    offsets = np.cumsum([0, *map(len, keys)])
    parts = data.draw(numbers(dtype, int(offsets[-1]))), [k for row in keys for k in row], offsets
    x, y = sparse.csr_matrix(parts, shape=(len(keys), width)), data.draw(labelled(len(keys)))
    theirs, ours = both(sdk.write_spmatrix_to_sparse_tensor, x, y)
    assert ours == theirs
    back, _ = rb.read(theirs)
    assert back.shape == x.shape
    assert (back.indices.tolist(), back.indptr.tolist()) == (parts[1], offsets.tolist())
    np.testing.assert_array_equal(back.data, x.data, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_every_width_around_a_longer_length_prefix_equals_the_sdks(sdk, dtype):
    for width in [*range(130), *range(2040, 2050), *range(4088, 4098)]:
        x = np.arange(2 * width).reshape(2, width).astype(dtype)
        theirs, ours = both(sdk.write_numpy_to_dense_tensor, x, np.ones(2, dtype))
        assert ours == theirs, width


def test_long_rows_with_keys_of_every_length_equal_the_sdks(sdk):
    edges = [2**bits + step for bits in (7, 14, 21, 28) for step in (-1, 0)]
    rows = [sorted({*range(count), *edges[:last]}) for count in (63, 64, 200) for last in (7, 8)]
    keys, offsets = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    x = sparse.csr_matrix((keys.astype(np.int32), keys, offsets), shape=(len(rows), 2**29))
    theirs, ours = both(sdk.write_spmatrix_to_sparse_tensor, x, None)
    assert ours == theirs
    assert rb.read(ours)[0].indices.tolist() == keys.tolist()


BESIDE = """
import io, numpy
{}
{}
stream = io.BytesIO()
rb.write(stream, numpy.eye(2))
theirs = common.read_records(io.BytesIO(stream.getvalue()))[1]
ours = rb.Record.FromString(theirs.SerializeToString())
assert type(ours) is not type(theirs)
print(list(ours.features["values"].float32_tensor.values))
"""


@pytest.mark.parametrize("either_path", ["extension"], indirect=True)
@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "the SDK first"])
def test_record_loads_beside_the_sdks(order, sdk):
    imports = ["import recordbeam as rb; rb.Record", "from sagemaker.amazon import common"]
    script = BESIDE.format(*imports[::order])
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == ["[0.0, 1.0]"], done.stderr
