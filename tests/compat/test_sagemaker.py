import inspect
import io

import numpy as np
import pytest
from scipy import sparse

import recordbeam as rb
from recordbeam.compat import sagemaker as ours
from recordbeam.wire import frames

X = np.array([[0, -1, 2], [0, 0, 0], [3, 0, 100], [1, 1, 0]])
WRITERS = {
    "write_numpy_to_dense_tensor": np.asarray,
    "write_spmatrix_to_sparse_tensor": sparse.csr_matrix,
}


def written(module, writer, *arrays):
    getattr(module, writer)(buffer := io.BytesIO(), *arrays)
    return buffer.getvalue()


def test_the_signatures_are_the_sdks(sdk):
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    for name in set(ours.__all__) - {"Record"}:
        assert parameters(getattr(ours, name)) == parameters(getattr(sdk, name))
    assert parameters(ours.RecordSerializer.serialize) == parameters(sdk.RecordSerializer.serialize)
    mine, theirs = ours.RecordDeserializer, sdk.RecordDeserializer
    assert parameters(mine.deserialize) == parameters(theirs.deserialize)
    assert mine().ACCEPT == theirs().ACCEPT
    assert ours.RecordSerializer().CONTENT_TYPE == sdk.RecordSerializer().CONTENT_TYPE


@pytest.mark.parametrize("label", [None, "float32", "float64", "int64"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("writer", WRITERS)
def test_the_bytes_are_the_sdks(sdk, writer, dtype, label):
    arrays = WRITERS[writer](X.astype(dtype)), label and np.arange(-1, 3).astype(label)
    data = written(ours, writer, *arrays)
    assert data == written(sdk, writer, *arrays)
    assert list(ours.read_recordio(io.BytesIO(data))) == list(sdk.read_recordio(io.BytesIO(data)))
    mine, theirs = (module.read_records(io.BytesIO(data)) for module in (ours, sdk))
    assert list(map(str, mine)) == list(map(str, theirs))


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_empty_arrays_give_the_sdks_bytes(sdk, shape):
    writer = "write_numpy_to_dense_tensor"
    assert written(ours, writer, np.ones(shape)) == written(sdk, writer, np.ones(shape))


@pytest.mark.parametrize(
    "dtype, like", [("int32", int), ("uint8", int), ("bool", int), ("float16", "float32")]
)
def test_types_and_labels_that_the_sdk_refuses_are_written(sdk, dtype, like):
    x, writer = abs(X).astype(dtype), "write_numpy_to_dense_tensor"
    expected = written(sdk, writer, x.astype(like), x[:, 0].astype(like))
    assert written(ours, writer, x, x[:, :1]) == expected


def test_sparse_arrays_are_taken_and_their_keys_made_canonical(sdk):
    writer = "write_spmatrix_to_sparse_tensor"
    messy = sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert written(ours, writer, messy) == written(sdk, writer, sparse.csr_matrix([[2.0, 0, 5]]))
    assert messy.indices.tolist() == [2, 0, 2]


def test_wrong_arrays_raise_the_sdks_exceptions_and_write_nothing():
    huge, buffer = np.zeros((300_000, 2), np.int64), io.BytesIO()
    huge[-1, 1] = 2**31
    for arrays, message in [
        ((X, np.ones(3)), "transposed"),
        ((X[0],), "Array must be a Matrix"),
        ((X, X), "Labels must be a Vector"),
        ((huge,), "row 299999, column 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.write_numpy_to_dense_tensor(buffer, *arrays)
    with pytest.raises(TypeError, match="Array must be sparse"):
        ours.write_spmatrix_to_sparse_tensor(buffer, X)
    assert not buffer.getvalue()


def test_a_file_cut_anywhere_inside_a_record_is_an_error():
    data = written(ours, "write_numpy_to_dense_tensor", np.ones((2, 2)))
    for size in range(len(data) // 2 + 1, len(data)):
        for read in (ours.read_records, ours.read_recordio):
            with pytest.raises(rb.DataError, match="record 2"):
                list(read(io.BytesIO(data[:size])))
    with pytest.raises(rb.DataError, match=f"record 3 at offset {len(data)}"):
        ours.read_records(io.BytesIO(data + frames.frame(b"\xff\xff")))


def test_multi_part_records_are_joined_in_their_writers_way():
    def read(first, last):
        stored = frames.frame(first, frames.FIRST) + frames.frame(last, frames.LAST)
        return list(ours.read_recordio(io.BytesIO(stored)))

    payload = rb.Sample([1.0, 2.0]).to_record().SerializeToString()
    assert read(payload[:5], payload[5:]) == read(payload[:8], payload[8:]) == [payload]
    assert read(b"abcd", b"xy") == [b"abcd" + frames.MAGIC + b"xy"]


def test_the_sdks_predictor_takes_the_serializers(sdk):
    from unittest.mock import MagicMock

    from sagemaker.predictor import Predictor

    session, response = MagicMock(), io.BytesIO()
    rb.write(response, [rb.Sample([0.0], {"score": np.float32(0.5)})])
    response.seek(0)
    invoke = session.sagemaker_runtime_client.invoke_endpoint
    invoke.return_value = {"Body": response}
    predictor = Predictor("endpoint", session, ours.RecordSerializer(), ours.RecordDeserializer())
    [record] = predictor.predict(X[0])
    assert record.label["score"].float32_tensor.values == [0.5] and response.closed
    request = invoke.call_args.kwargs
    assert request["ContentType"] == request["Accept"] == "application/x-recordio-protobuf"
    assert request["Body"].read() == sdk.RecordSerializer().serialize(X[0]).read()


@pytest.mark.parametrize("payload", [b"", b"a", b"abcd", b"abcde"])
def test_a_payload_is_framed_as_the_sdk_frames_it(sdk, payload):
    from sagemaker.serializer_utils import _write_recordio as original

    from recordbeam.compat.sagemaker import _write_recordio

    ours = io.BytesIO()
    theirs = io.BytesIO()
    _write_recordio(ours, payload)
    original(theirs, payload)
    assert ours.getvalue() == theirs.getvalue()
