"""Records as LibSVM lines: `label[:weight] [qid:n] index:value ...`."""

import warnings
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordbeam.errors import RecordbeamWarning, UsageError
from recordbeam.exporting.source import Source
from recordbeam.wire.rows import Rows, Stack
from recordbeam.wire.spans import Array

_SINGLE_LABELS = ("qid", "weight")
_SLICE_BYTES = 2**19  # The text, in its several copies, takes some 30 times as much.


def write_libsvm(source: Source, file: IO[bytes], index_base: int) -> None:
    features, labels = source.contents.features, source.contents.labels
    extras = [name for name in labels if name in _SINGLE_LABELS and labels[name].shape == (1,)]
    targets = [name for name in labels if name not in extras]
    if (
        len(features) != 1
        or len(targets) > 1
        or (extras and not targets)
        or any(tensor.kind == "ragged" for tensor in features.values())
        or any(tensor.kind == "sparse" for tensor in labels.values())
    ):
        found = ", ".join(f'{t.kind} {group} "{n}"' for group, n, t in source.contents.tensors())
        raise UsageError(
            f"{source.path} has {found}, but LibSVM holds one feature tensor of one width and at "
            "most one dense label. Export to .parquet or .npz."
        )
    if source.contents.uid:
        warnings.warn(
            "LibSVM has no place for the ids. Export to .parquet or .npz to keep them.",
            RecordbeamWarning,
            stacklevel=3,
        )
    for rows in _slices(source.batches):
        pairs = _pairs(next(iter(rows.features.values())), index_base)
        head = _head(rows, targets[0]) if targets else pa.scalar("")
        lines = pc.ascii_rtrim(pc.binary_join_element_wise(head, pairs, " " * len(targets)), " ")
        # A row of zeros without a label would be a blank line, which readers pass over.
        lines = pc.if_else(pc.equal(lines, ""), f"{index_base}:0", lines)
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        file.write(text[0].as_buffer())
        file.write(b"\n")


def _slices(batches: Iterator[Rows]) -> Iterator[Rows]:
    for batch in batches:
        step = max(len(batch) * _SLICE_BYTES // max(batch.nbytes, 1), 1)
        for start in range(0, len(batch), step):
            yield batch.take(slice(start, start + step))


def _texts(values: Array) -> pa.Array:
    return pa.array(values.reshape(-1)).cast(pa.string())


def _join_rows(texts: pa.Array, offsets: Array, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), texts), separator)


def _pairs(stack: Stack, index_base: int) -> pa.Array:
    matrix = stack.sparse().array()
    indices = _texts(matrix.indices.astype(np.int64) + index_base)
    return _join_rows(
        pc.binary_join_element_wise(indices, _texts(matrix.data), ":"), matrix.indptr, " "
    )


def _head(rows: Rows, target: str) -> pa.Array:
    label = rows.labels[target]
    head = _join_rows(_texts(label.values), label.bounds(), ",")
    if target != "weight" and (weight := rows.labels.get("weight")):
        weighted = pc.binary_join_element_wise(head, _texts(weight.values), ":")
        head = pc.if_else(weight.values.reshape(-1) != 1, weighted, head)
    if target != "qid" and (qid := rows.labels.get("qid")):
        head = pc.binary_join_element_wise(head, _texts(qid.values), " qid:")
    return head
