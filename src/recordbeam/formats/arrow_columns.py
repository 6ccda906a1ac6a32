"""What the columns of an Arrow table can become."""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from recordbeam import limits
from recordbeam.formats.reader import Column
from recordbeam.formats.spelling import cell_kind, column_kind

SPARK_VECTOR = {"type", "size", "indices", "values"}


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_number(kind: pa.DataType) -> bool:
    checks = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return any(check(kind) for check in checks)


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, without a dictionary or an extension type around its values."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        return array.storage
    return array.dictionary_decode() if types.is_dictionary(array.type) else array


def describe_column(name: str, sample: pa.Array | pa.ChunkedArray) -> Column:
    """A column, from its type and its first rows."""
    values = plain(sample).drop_null()
    kind = values.type
    if is_number(kind):
        return Column(name, "number")
    if is_text(kind):
        cells = values[:1000].to_pylist()
        kinds = [cell_kind(cell) for cell in cells]
        if column_kind(kinds) != "text":
            return Column(name, "number")
        return Column(name, "text", about=f'holds text, such as "{cells[kinds.index("text")]:.40}"')
    if types.is_struct(kind) and {field.name for field in kind} == SPARK_VECTOR and len(values):
        first = values[0].as_py()
        width = len(first["values"] or ()) if first["type"] else first["size"]
        if 0 < (width or 0) <= limits.TENSOR_SIZE:
            return Column(name, "vector", (width,), pc.min(values.field("type")).as_py() == 0)
    shape: list[int] = []
    while is_list(values.type) and len(shape) < limits.TENSOR_RANK:
        lengths = pc.mode(pc.list_value_length(values))
        shape.append(lengths[0]["mode"].as_py() if len(lengths) else 0)
        values = values.flatten()
    if shape and is_number(values.type):
        return Column(name, "vector", tuple(shape))
    return Column(name, "other", about=f"has the type {kind!s:.60}")
