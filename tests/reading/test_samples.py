import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

import recordbeam as rb
from recordbeam.compat.sagemaker import read_records

DTYPES = st.sampled_from(["float16", "float32", "float64", "int32", "uint8", "bool"])
DENSE = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3))
SPARSE = arrays.arrays(
    st.sampled_from(["float32", "int32"]), arrays.array_shapes(min_dims=2, max_dims=2, max_side=3)
).map(sparse.coo_array)
NAMES, TEXT = st.sampled_from(["values", "values_2", "values_10", "a", "é"]), st.none() | st.text()
SAMPLES = st.builds(
    rb.Sample,
    st.dictionaries(NAMES, DENSE | SPARSE, min_size=1, max_size=2),
    st.dictionaries(NAMES, DENSE | SPARSE, max_size=2),
    uid=TEXT,
    metadata=st.sampled_from([None, None, "{}"]),
)


@settings(max_examples=80)
@given(st.lists(SAMPLES, max_size=3))
def test_samples_survive_records_files_copies_and_pickles(samples):
    samples = [sample for sample in samples for _ in range(2)]
    buffer = io.BytesIO()
    assert rb.write(buffer, iter(samples)) == len(samples)
    rb.write(plain := io.BytesIO(), [sample.to_record() for sample in samples])
    records = read_records(io.BytesIO(buffer.getvalue()))
    assert len(plain.getvalue()) == len(buffer.getvalue())
    for sample, record in zip(samples, records, strict=True):
        twins = rb.Sample.from_record(record), rb.Sample.from_record(sample.to_record())
        for twin in (*twins, sample.copy(), pickle.loads(pickle.dumps(sample))):
            assert (twin, hash(twin)) == (sample, hash(sample))
            assert twin.feature_shapes == sample.feature_shapes


def test_tensors_are_found_by_position_and_name():
    matrix = sparse.csr_array([[0, 2.0, 0], [3, 0, 0]])
    sample = rb.Sample([np.ones((4, 2), np.uint8), matrix, matrix[[1]]], {"y": 7, "box": [1.0, 2]})
    assert (sample.num_features, sample.num_labels) == (3, 2)
    assert list(sample.features) == ["values", "values_1", "values_2"]
    assert sample.feature_shapes == [(4, 2), (2, 3), (3,)]
    assert (sample.feature_length(), sample.feature_shape(1), sample.label_length("box")) == (
        4,
        (2, 3),
        2,
    )
    with pytest.warns(rb.RecordbeamWarning, match="values, values_1, values_2.*only the first"):
        assert sample.feature().dtype == np.uint8
    assert sample.feature("values_1").toarray().tolist() == [[0, 2, 0], [3, 0, 0]]
    assert list(sample.to_record().features["values_1"].float64_tensor.keys) == [1, 3]
    assert sample.label("y").tolist() == sample.label(1).tolist() == [7]
    assert rb.Sample([[1, 2], [3, 4]]).feature_shapes == [(2, 2)]
    assert tuple(rb.Sample(1))[1] is rb.Sample(1, []).label() is None
    with pytest.raises(KeyError, match="It has: box, y"):
        sample.label("z")
    many = rb.Sample.from_record(rb.Sample([np.array([n]) for n in range(12)]).to_record())
    assert [many.feature(n)[0] for n in range(12)] == list(range(12))


def test_samples_that_differ_in_anything_are_unequal():
    x = np.array([1.0, 0.0])
    samples = [
        rb.Sample(x),
        rb.Sample(x + 1),
        rb.Sample(x[None]),
        rb.Sample(x.astype("float32")),
        rb.Sample(sparse.csr_array(x[None])),
        rb.Sample(sparse.csr_array(x[None, ::-1])),
        rb.Sample({"x": x}),
        rb.Sample(x, 1),
        rb.Sample(x, uid=""),
    ]
    assert len(set(samples)) == len(samples)
    assert rb.Sample([-0.0, np.nan]) == rb.Sample([0.0, -np.nan])


def test_a_sample_and_its_copy_share_no_memory():
    sample = rb.Sample(x := np.zeros(2))
    x[0] = sample.copy().feature()[1] = 1
    assert sample.feature().tolist() == [0, 0]


def test_the_flat_buffer_holds_features_and_then_labels():
    sample = rb.Sample([np.arange(6.0).reshape(2, 3), np.array([6.0])], [7.0, 8.0])
    assert sample.buffer().tolist() == list(range(9))
    assert rb.Sample.from_buffer(sample.buffer(), [(2, 3), (1,)], [(2,)]) == sample
    with pytest.raises(rb.DataError, match="9 values, but the shapes need 6"):
        rb.Sample.from_buffer(sample.buffer(), [(2, 3)])
    with pytest.raises(rb.UsageError, match="a list of shapes"):
        rb.Sample.from_buffer(sample.buffer(), (3, 3))
    with pytest.raises(rb.UsageError, match="only dense"):
        rb.Sample(sparse.eye(2)).buffer()


def test_a_record_with_bytes_and_texts_comes_back_whole(tmp_path, sdk):
    from sagemaker.amazon.record_pb2 import Record

    record = Record(uid="7", metadata="m", configuration="{}")
    record.features["photo"].bytes.value.extend([b"\x00a", b"b"])
    record.features["photo"].bytes.content_type = "image/png"
    record.label["score"].float32_tensor.MergeFrom(
        type(record.label["score"].float32_tensor)(values=[1, 2], keys=[5, 0], shape=[2, 3])
    )
    rb.write(path := tmp_path / "a.pbr", [record])
    sample = rb.open(path)[0]
    assert sample.feature("photo") == [b"\x00a", b"b"]
    rb.write(path, [sample, sample])
    assert sdk.read_records(io.BytesIO(path.read_bytes())) == [record, record]


def test_samples_give_the_sdks_bytes(sdk):
    x, y = np.arange(12, dtype=np.float32).reshape(4, 3), np.arange(4)
    sdk.write_numpy_to_dense_tensor(theirs := io.BytesIO(), x, y)
    rb.write(ours := io.BytesIO(), map(rb.Sample, x, y))
    assert ours.getvalue() == theirs.getvalue()
    rb.write(ours := io.BytesIO(), map(rb.Sample, x, y), dtype="float64", label_dtype="float32")
    assert [a.dtype for a in rb.read(ours.getvalue())] == [np.float64, np.float32]


def test_a_bad_sample_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(rb.DataError, match='sample 1, tensor "values": 2147483648 is not'):
        rb.write(tmp_path / "a.pbr", [rb.Sample(1), rb.Sample(2**31)])
    with pytest.raises(rb.UsageError, match="sample 1 is a str"):
        rb.write(tmp_path / "a.pbr", [rb.Sample(1), "x"])
    assert not list(tmp_path.iterdir())


def test_collate_pads_features_and_labels_each_in_their_own_way():
    samples = [rb.Sample(np.ones((n, 2)), np.arange(m)) for n, m in [(1, 3), (2, 1)]]
    batch = rb.collate(samples, pad_value=[8, 9], label_padding=4, label_pad_value=-1)
    assert batch.data.tolist() == [[[1, 1], [8, 9]], [[1, 1], [1, 1]]]
    assert batch.label.tolist() == [[0, 1, 2, -1], [0, -1, -1, -1]]
    assert (batch.lengths.tolist(), batch.label_lengths["values"].tolist()) == ([1, 2], [3, 1])
    assert rb.collate(samples, padding={"values": 5}).data.shape == (2, 5, 2)
    for options, message in [
        ({"padding": 1}, "sample 1: .* length 2, but padding is 1"),
        ({"label_padding": False}, "sample 1: label .* label_padding=True"),
        ({"label_pad_value": 0.5}, "pad value 0.5 does not fit"),
        ({"padding": {"x": 5}}, 'padding names "x"'),
    ]:
        with pytest.raises(ValueError, match=message):
            rb.collate(samples, **options)


def test_collate_stacks_sparse_tensors_as_csr():
    matrix = sparse.csr_array([[0, 1.0, 0], [0, 0, 0], [2, 0, 3]])
    batch = rb.collate(rb.Sample([matrix[[n]], np.array([n])], n) for n in range(3))
    assert isinstance(batch.data, sparse.csr_array) and (batch.data != matrix).nnz == 0
    assert batch["values_1"].tolist() == [[0], [1], [2]]
    assert batch.label.tolist() == [0, 1, 2]


@pytest.mark.parametrize("odd", [np.ones((2, 3)), {"x": [1.0, 2]}, sparse.csr_array([[1.0, 2]])])
def test_collate_names_a_sample_that_does_not_belong(odd):
    with pytest.raises(rb.DataError, match="sample 2 has features"):
        rb.collate([rb.Sample([1.0, 2]), rb.Sample([1.0, 2, 3]), rb.Sample(odd)])
