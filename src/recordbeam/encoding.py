"""rb.encode: new raw rows as an endpoint's request body, with a dataset's own mapping."""

import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recordbeam.dataset import versions
from recordbeam.dataset.columns import columns_of
from recordbeam.dataset.locate import PathLike, find_dataset
from recordbeam.errors import DataError, RecordbeamError, UsageError
from recordbeam.formats.inputs import no_rows
from recordbeam.planning.direct import open_inputs
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import absolute, shown
from recordbeam.wire import codec
from recordbeam.wire.rows import Rows, Stack


def encode(
    dataset: PathLike,
    rows: Any,
    *,
    to: Literal["protobuf", "json"] = "protobuf",
    version: int | str | None = None,
    storage_options: Any = None,
    **options: Any,
) -> bytes:
    """The request body for these rows, without their labels.

    `rows` is a path, a file's bytes, a dict for one row, a list of dicts, a DataFrame or an Arrow
    table. `options` are those of the input's format, such as `delimiter`.
    """
    if to not in ("protobuf", "json"):
        raise UsageError(f'"{to}" is no kind of request body. Choose protobuf or json.')
    storage = Storage(storage_options)
    found = find_dataset(storage, dataset, version)[0] or versions.require(
        storage, absolute(dataset), version
    )
    # In LibSVM, a leading pair is a feature, unless the dataset's lines opened with label:weight.
    weighted = "weight" in columns_of(storage, found).labels
    options |= {"like": found.root, "no_label": not weighted, "storage_options": storage_options}
    with tempfile.TemporaryDirectory() as folder:
        path = rows if isinstance(rows, str | os.PathLike) else _saved(rows, folder)
        try:
            inputs = open_inputs(path, **options)
            batches = [
                Rows(len(b), b.features, {}, b.uids)
                for n in range(len(inputs))
                for b in inputs.rows(n)
            ]
            if not batches:
                raise no_rows(shown(absolute(path)))
        except RecordbeamError as error:
            raise type(error)(str(error).replace(shown(absolute(folder)) + "/", "")) from None
    if to == "protobuf":
        return b"".join(codec.encode(batch).data.data for batch in batches)
    instances = [
        _instance(batch.take(slice(i, i + 1))) for batch in batches for i in range(len(batch))
    ]
    return json.dumps({"instances": instances}).encode()


def _saved(rows: Any, folder: str) -> str:
    """Rows in memory become a file, so that they take the same way as a build's."""
    path = os.path.join(folder, "rows")
    if isinstance(rows, bytes):
        with open(path, "wb") as file:
            file.write(rows)
        return path
    if isinstance(rows, Mapping | list | tuple):
        items = [rows] if isinstance(rows, Mapping) else rows
        if not all(isinstance(item, Mapping) for item in items):
            raise UsageError("each row must be a dict from column names to values.")
        names = dict.fromkeys(name for item in items for name in item)
        rows = {name: [item.get(name) for item in items] for name in names}
    try:
        table = rows if isinstance(rows, pa.Table) else pa.table(rows)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"the rows do not form a table: {error}. Give each column one type."
        ) from None
    pq.write_table(table, path)
    return path


def _tensor(stack: Stack) -> dict[str, Any]:
    if not np.isfinite(stack.values).all():
        raise DataError(
            "a value is missing or infinite, which JSON cannot hold. Give it, or build with --fill."
        )
    body: dict[str, Any] = {"values": stack.values.reshape(-1).tolist()}
    if stack.keys is not None:
        body["keys"] = stack.keys.tolist()
    if stack.shape:
        body["shape"] = [
            stack.values.size // int(np.prod(stack.shape[1:])) if n < 0 else n for n in stack.shape
        ]
    return body


def _instance(row: Rows) -> dict[str, Any]:
    """The JSON that SageMaker's built-in algorithms take for one record."""
    tensors = {
        "features" if n == "values" else n: _tensor(stack) for n, stack in row.features.items()
    }
    if list(tensors) == ["features"] and list(tensors["features"]) == ["values"]:
        return {"features": tensors["features"]["values"]}
    return {"data": tensors}
