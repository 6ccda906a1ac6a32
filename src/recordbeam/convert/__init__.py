"""Rows of loose values to arrays, and back.

A row is a list whose elements are scalars or arrays, as a record reader or a schema gives it.
"""

from recordbeam.convert.tensors import to_matrix, to_minibatch, to_rows, to_time_series, to_vector

__all__ = ["to_matrix", "to_minibatch", "to_rows", "to_time_series", "to_vector"]
