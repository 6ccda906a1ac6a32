import numpy as np
import pytest
from scipy import sparse

import recordbeam as rb
from recordbeam.convert import to_matrix, to_minibatch, to_rows, to_time_series, to_vector


def test_scalars_and_row_vectors_join_in_order():
    vector = to_vector([1, np.array([[2, 3]]), True, [4.5], "6", sparse.csr_array([[0, 7]])])
    assert (vector.tolist(), vector.dtype) == ([1, 2, 3, 1, 4.5, 6, 0, 7], np.float32)
    assert to_vector([np.ones((2, 3, 4))]).shape == (2, 3, 4)
    assert to_vector([5]).shape == (1,)
    assert (
        to_vector([2**53 + 1, 1.0, str(2**53 + 1)], dtype="int64")[::2].tolist() == [2**53 + 1] * 2
    )


def test_rows_become_a_matrix_and_come_back():
    matrix = to_matrix(iter([[1, np.array([2, 3])], (4, 5, 6), [np.array([[7, 8, 9]])]]))
    assert to_rows(matrix) == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert to_matrix([[0.1]], dtype="float64").tolist() == [[0.1]]
    assert to_matrix([]).shape == (0, 0)


def test_sequences_become_a_masked_time_series_in_either_order():
    sequences = [[[1, 2], [3, 4], [5, 6]], [[7, np.array([8])]], []]
    tensor, mask = to_time_series(sequences)
    assert tensor.tolist() == [[[1, 3, 5], [2, 4, 6]], [[7, 0, 0], [8, 0, 0]], [[0] * 3] * 2]
    assert mask.tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]
    assert to_time_series(sequences, layout="NTC")[0].tolist() == tensor.swapaxes(1, 2).tolist()


def test_a_column_becomes_a_minibatch():
    assert to_minibatch([1, 2.5]).tolist() == [[1], [2.5]]
    assert to_minibatch([np.ones((1, 2, 3))] * 4, dtype="int32").shape == (4, 2, 3)


def test_one_hot_labels_are_judged_row_by_row():
    x = [[1], [2]]
    assert to_rows(x, [[0, 1], [1, 0]]) == [[1, 1], [2, 0]]
    assert to_rows(x, [[0, 1], [1, 0]], one_hot=False) == [[1, 0, 1], [2, 1, 0]]
    assert to_rows(x, [[1, 1], [0, 0]]) == [[1, 1, 1], [2, 0, 0]]  # They add up to one a row.
    assert to_rows(x, [[0.5, 0.5], [1, 0]]) == [[1, 0.5, 0.5], [2, 1, 0]]
    assert to_rows(x, [1, 1]) == [[1, 1], [2, 1]]
    assert [row[0].shape for row in to_rows(np.ones((2, 3, 4)), [0, 1])] == [(1, 3, 4)] * 2


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: to_vector([1, np.ones((2, 2))]), r"element 1: .*\(2, 2\) is not a row vector"),
        (lambda: to_vector([1, None]), "element 1: None is not a number"),
        (lambda: to_vector(["1", "x"]), "element 1: 'x' is not a number"),
        (lambda: to_vector([1.0, 1e39]), "element 1: 1e.39 does not fit float32"),
        (lambda: to_vector([1, 1.5], dtype="int32"), "1.5 does not fit int32"),
        (lambda: to_vector([1], dtype="text"), "dtype='text'"),
        (lambda: to_matrix([[1, 2], [3]]), "row 1 has 1 values, but row 0 has 2"),
        (lambda: to_matrix([1, 2]), "row 0 is 1, not a list"),
        (lambda: to_time_series([[[1]], [[1, 2]]]), "sequence 1 has 2 columns"),
        (lambda: to_time_series([[[1], [1, 2]]]), "sequence 0, step 1 has 2 values"),
        (lambda: to_time_series([], layout="TNC"), "layout='TNC'"),
        (lambda: to_minibatch([1, np.ones((1, 1))]), "element 1 mixes scalars and arrays"),
        (lambda: to_minibatch([np.ones((2, 1))]), "leading axis of 1"),
        (lambda: to_minibatch([np.ones((1, 1)), np.ones((1, 2))]), r"element 0 has \(1, 1\)"),
        (lambda: to_rows([[1]], [1, 2]), r"\(1, 1\) and the labels \(2,\)"),
        (lambda: to_rows([[1]], [[1, 1]], one_hot=True), "row 0: .* not a 1 among zeros"),
    ],
)
def test_a_fault_is_named_with_its_place(call, message):
    with pytest.raises(rb.RecordbeamError, match=message):
        call()


def test_a_checked_row_becomes_numbers():
    schema = rb.Schema(
        [
            {"name": "size", "type": "category", "categories": ["small", "large"]},
            {"name": "grade", "type": "category", "categories": [10, 20]},
            {"name": "at", "type": "time"},
            {"name": "price", "type": "float", "nullable": True},
            {"name": "pair", "type": "array", "shape": [2], "nullable": True},
            {"name": "new", "type": "boolean"},
            {"name": "nothing", "type": "null"},
        ]
    )
    row = schema.check(["large", "20", "1970-01-02T00:00:00Z", "", None, "yes", ""])
    expected = [1, 20, 86_400_000, np.nan, np.nan, np.nan, 1, np.nan]
    np.testing.assert_array_equal(to_vector(row), expected)
    np.testing.assert_array_equal(to_matrix([row, row]), [expected] * 2)


def test_records_that_each_hold_a_matrix_are_stacked():
    records = [[np.array([[1, 2], [3, 4]])], [np.array([[5, 6]])], [7, 8]]
    assert to_matrix(records).tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]
