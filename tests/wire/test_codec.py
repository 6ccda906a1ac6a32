"""The extension against the reference path, on batches of every kind, sound and damaged."""

import io
import math
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from hypothesis import given, settings
from hypothesis import strategies as st

import recordbeam as rb
from recordbeam import native
from recordbeam.wire import codec, frames, reference
from recordbeam.wire.frames import Place
from recordbeam.wire.rows import Blobs, Rows, Stack, key_dtype
from recordbeam.wire.spans import offsets_of

NAMES = st.sampled_from(["values", "values_1", "a", "", "größe", "n" * 130])
needs_extension = pytest.mark.skipif(native.loops() is None, reason="the extension is not built")


@st.composite
def stacks(draw, count):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = draw(st.sampled_from(["float32", "float64", "int32"]))

    def values(size):
        return (random.integers(-2, 2**31, size) >> random.integers(0, 31, size)).astype(dtype)

    kind = draw(st.sampled_from(["dense", "ragged", "sparse"]))
    if kind == "dense":
        shape = draw(st.sampled_from([(0,), (1,), (3,), (40,), (150,), (2, 3), (2, 0), (1, 2, 2)]))
        declared = shape if len(shape) > 1 or draw(st.booleans()) else ()
        return Stack(values((count, math.prod(shape))), shape=declared)
    lengths = random.integers(0, draw(st.sampled_from([2, 6, 140])), count)
    if kind == "ragged":
        shape = draw(st.sampled_from([(), (-1,), (-1, 2)]))
        offsets = offsets_of(lengths * math.prod(shape[1:]))
        return Stack(values(offsets[-1]), offsets, None, shape)
    shape = draw(st.sampled_from([(1,), (200,), (30, 700), (2**29,), (2**40,)]))
    size, offsets = math.prod(shape), offsets_of(lengths)
    keys = random.integers(0, size, offsets[-1]) >> random.integers(0, 12, offsets[-1])
    return Stack(values(offsets[-1]), offsets, keys.astype(key_dtype(size)), shape)


@st.composite
def batches(draw):
    count = draw(st.integers(1, 7))
    tensors = st.dictionaries(NAMES, stacks(count), max_size=2)
    uids = st.lists(st.binary(max_size=5), min_size=count, max_size=count)
    return Rows(count, draw(tensors), draw(tensors), draw(st.none() | uids.map(Blobs.of)))


def described(rows, row):
    tensors = [
        (group, name, one.values.dtype, one.values.tobytes(), keys, shape)
        for group, name, stack in rows.stacks()
        for one in [stack.take(slice(row, row + 1))]
        for keys in [None if one.keys is None else one.keys.tolist()]
        for shape in [
            [one.values.size // math.prod(one.shape[1:]) if n < 0 else n for n in one.shape]
        ]
    ]
    return tensors, rows.uids and rows.uids[row]


def decoded(data):
    """Each record that can be read, then the error that stopped the reading, if any."""
    found = []
    try:
        for place, stored in frames.read_frames(io.BytesIO(data), Place()):
            for _, rows in codec.decode_runs(stored, place):
                found += [described(rows, row) for row in range(len(rows))]
    except rb.DataError as error:
        found.append(str(error))
    return found


def decoded_plainly(data):
    with (
        mock.patch.object(native, "loops", lambda: None),
        mock.patch.object(codec, "template_for", lambda rows: None),
    ):
        return decoded(data)


@needs_extension
@settings(max_examples=150)
@given(batches())
def test_the_fast_encoders_give_the_reference_paths_frames(rows):
    assert list(codec.encode(rows)) == list(reference.encode(rows))


@settings(max_examples=100)
@given(st.lists(batches(), min_size=1, max_size=3))
def test_both_decoders_give_back_the_rows(parts):
    data = b"".join(reference.encode(rows).data.tobytes() for rows in parts)
    expected = [described(rows, row) for rows in parts for row in range(len(rows))]
    assert decoded(data) == expected
    assert decoded_plainly(data) == expected


@needs_extension
@settings(max_examples=150)
@given(batches(), st.integers(0, 2**32))
def test_both_decoders_agree_on_damaged_bytes(rows, seed):
    random, sound = np.random.default_rng(seed), codec.encode(rows).data
    for _ in range(10):
        data = sound.copy()
        data[random.integers(len(data))] ^= 1 << random.integers(8)
        assert decoded(data.tobytes()) == decoded_plainly(data.tobytes())


@needs_extension
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("kind", [lambda stack: stack, Stack.sparse], ids=["dense", "sparse"])
def test_usual_records_stay_off_the_reference_path(dtype, kind):
    rows = Rows(500, {"values": kind(Stack(np.eye(500, dtype=dtype)))})
    with (
        mock.patch.object(reference, "to_record", wraps=reference.to_record) as encoded,
        mock.patch.object(reference, "to_rows", wraps=reference.to_rows) as parsed,
    ):
        assert len(codec.decode(codec.encode(rows), Place())) == 500
    assert (encoded.call_count, parsed.call_count) == (0, 1)


@needs_extension
@pytest.mark.parametrize("offsets", [[0, 9], [-1, 2], [3, 1], [0, 2**62]])
def test_the_extension_refuses_offsets_outside_the_values(offsets):
    stack = Stack(np.ones(4, np.float32), np.array(offsets))
    with pytest.raises(ValueError, match="out of bounds"):
        codec.encode(Rows(1, {"values": stack}))


def test_blocks_that_are_kept_are_not_overwritten_by_later_reads(either_path):
    data = b"".join(frames.frame(bytes([n]) * 24) for n in range(100))
    blocks = frames.read_frames(io.BytesIO(data), Place(), block_bytes=64)
    kept = [stored.data[8:].view(np.uint32) for n, (_, stored) in enumerate(blocks) if n % 5 == 0]
    assert [int(view[0]) & 255 for view in kept] == list(range(0, 100, 10))


def test_the_descriptor_is_that_of_record_proto(tmp_path):
    protoc = pytest.importorskip("grpc_tools.protoc")
    folder, compiled = Path(__file__).parents[2] / "proto", tmp_path / "compiled"
    assert protoc.main(["protoc", f"-I{folder}", f"-o{compiled}", "record.proto"]) == 0
    (expected,) = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file
    for message in expected.message_type:
        for nested in (message, *message.nested_type):
            for field in nested.field:
                field.ClearField("json_name")  # The compiler derives it from the name.
    ours = descriptor_pb2.FileDescriptorProto.FromString(rb.Record.DESCRIPTOR.file.serialized_pb)
    assert ours == expected


def test_a_record_with_every_field_pickles_and_is_read_by_the_sdk(sdk):
    record = rb.Record(uid="7", metadata="{}", configuration="[]")
    record.features["image"].bytes.value.extend([b"\xff\xd8", b""])
    record.features["image"].bytes.content_type = "image/jpeg"
    record.label["values"].int32_tensor.values.append(-1)
    assert pickle.loads(pickle.dumps(record)) == record
    (theirs,) = sdk.read_records(io.BytesIO(frames.frame(record.SerializeToString())))
    assert str(theirs) == str(record)
