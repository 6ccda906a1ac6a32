"""rb.Encoder and rb.encode."""

import os
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recordbeam.checks.algorithms import RULES
from recordbeam.dataset import versions
from recordbeam.dataset.columns import columns_of
from recordbeam.dataset.locate import PathLike, find_dataset
from recordbeam.encoding import bodies
from recordbeam.errors import DataError, RecordbeamError, RecordbeamWarning, UsageError
from recordbeam.formats.inputs import no_rows
from recordbeam.planning.direct import open_inputs
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import absolute, shown
from recordbeam.wire.rows import Rows
from recordbeam.wording import size_text

Form = Literal["protobuf", "json", "jsonlines", "csv", "libsvm"]
FORMS = get_args(Form)
ENDPOINT_BYTES = 6 * 2**20  # InvokeEndpoint's limit on a body.


class Encoder:
    """Makes request bodies with a dataset's mapping, which it loads once. Threads may share it."""

    def __init__(
        self, dataset: PathLike, *, version: int | str | None = None, storage_options: Any = None
    ) -> None:
        storage = Storage(storage_options)
        found = find_dataset(storage, dataset, version)[0]
        self._dataset = found or versions.require(storage, absolute(dataset), version)
        self._algorithm = self._dataset.manifest.recipe.get("algorithm")
        self._rules = RULES.get(self._algorithm or "")
        self._storage_options = storage_options
        self._weighted = "weight" in columns_of(storage, self._dataset).labels

    def encode(self, rows: Any, *, to: Form = "protobuf", **options: Any) -> bytes:
        """The request body for these rows, without their labels. No row is left out.

        `rows` is a path or a file's bytes, and `options` are then those of its format, such as
        `delimiter`. Or it is in memory: a dict or Series for one row, a list of dicts, a DataFrame,
        an Arrow table, or an array or list with the columns by position.
        """
        if to not in FORMS:
            raise UsageError(f'"{to}" is no form of request body. Choose {", ".join(FORMS)}.')
        body = self._body(self._tensors(rows, options), to)
        for warning in self._warnings(to, len(body)):
            warnings.warn(warning, RecordbeamWarning, stacklevel=2)
        return body

    def _tensors(self, rows: Any, options: dict[str, Any]) -> list[Rows]:
        # In LibSVM, a leading pair is a feature, unless the lines opened with label:weight.
        options |= {"like": self._dataset.root, "no_label": not self._weighted}
        with tempfile.TemporaryDirectory() as folder:
            path = rows if isinstance(rows, str | os.PathLike) else _saved(rows, folder)
            try:
                inputs = open_inputs(path, storage_options=self._storage_options, **options)
                batches = [
                    Rows(len(b), b.features, {}, b.uids)
                    for n in range(len(inputs))
                    for b in inputs.rows(n)
                ]
                if not batches:
                    raise no_rows(shown(absolute(path)))
            except RecordbeamError as error:
                raise type(error)(str(error).replace(shown(absolute(folder)) + "/", "")) from None
        return batches

    def _body(self, batches: list[Rows], to: Form) -> bytes:
        if to == "protobuf":
            return bodies.protobuf_body(batches)
        if to == "csv":
            missing = self._rules and self._rules.absent_is_missing
            return bodies.csv_body(batches, np.nan if missing else 0)
        if to == "libsvm":
            return bodies.libsvm_body(batches)
        items = bodies.instances(batches)
        return bodies.json_body(items) if to == "json" else bodies.json_lines_body(items)

    def _warnings(self, to: Form, size: int) -> list[str]:
        found = []
        if self._rules and to not in self._rules.requests:
            found.append(
                f"the dataset was built for {self._algorithm}, whose endpoint does not read {to}. "
                f"It reads {', '.join(self._rules.requests) or 'image files'}."
            )
        if size > ENDPOINT_BYTES:
            found.append(
                f"the body has {size_text(size)}, past the 6 MB that a real-time endpoint takes "
                "(4 MB if serverless). Send fewer rows at a time, or use a batch transform."
            )
        return found


def encode(
    dataset: PathLike,
    rows: Any,
    *,
    to: Form = "protobuf",
    version: int | str | None = None,
    storage_options: Any = None,
    **options: Any,
) -> bytes:
    """One call of `Encoder.encode`. For many, keep an Encoder."""
    encoder = Encoder(dataset, version=version, storage_options=storage_options)
    return encoder.encode(rows, to=to, **options)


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
