"""Existing RecordIO files of both kinds. Their payloads pass through a build unchanged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import xxhash

from recordbeam.checks import payloads
from recordbeam.dataset import versions
from recordbeam.dataset.manifest import read_entry
from recordbeam.errors import DataError, UsageError
from recordbeam.formats.batch import Packed, TableBatch
from recordbeam.formats.reader import Column, Input, Layout, Reader, Selection, Task, Wanted
from recordbeam.formats.streams import open_stream
from recordbeam.reading.batch import main_name
from recordbeam.storage.urls import shown
from recordbeam.wire import codec, frames, mxnet, reference
from recordbeam.wire.frames import Place
from recordbeam.wire.rows import Blobs, Rows
from recordbeam.wording import listed

LABEL = "label"
_KINDS = {mxnet.CONTENT_TYPE: "MXNet image records", codec.CONTENT_TYPE: "RecordIO-protobuf"}


def _kind(stored: bytes) -> str:
    return mxnet.CONTENT_TYPE if mxnet.is_image_record(stored) else codec.CONTENT_TYPE


class RecordIOReader(Reader):
    def splits(self, input: Input) -> bool:
        """Protobuf shards are not escaped, so nothing marks a record's start in their midst."""
        return False

    def describe(self, input: Input, known: Sequence[list[str]]) -> Layout | None:
        with open_stream(self.storage, input.file, buffer_bytes=2**16) as stream:
            head = stream.read(mxnet.SNIFF_BYTES)
        columns = [Column(LABEL, "vector", None, label="values")] * self.recipe.stratify
        return Layout(self.format, columns, table=False, packed=_kind(head)) if head else None

    def select(self, inputs: Sequence[Input]) -> Selection:
        """Class names and columns carry over from the datasets that the inputs belong to."""
        roots = list(dict.fromkeys(input.dataset for input in inputs))
        datasets = [versions.require(self.storage, root) for root in roots if root]
        named = [dataset for dataset in datasets if dataset.manifest.classes]
        classes = named[0].manifest.classes if named else None
        for other in named:
            if other.manifest.classes != classes:
                raise DataError(
                    f"{shown(named[0].root)} has the classes {listed(classes or [], 5)}, but "
                    f"{shown(other.root)} has {listed(other.manifest.classes or [], 5)}, so their "
                    "ids disagree. Build one of them again with --like the other."
                )
        states = {
            read_entry(self.storage, dataset.root, entry) if entry else None
            for dataset in datasets
            for entry in [dataset.manifest.meta.get("state")]
        }
        if len(states) == 1 and all(roots):
            return Selection(list(inputs), [], classes, (states.pop() or b"").decode())
        note = (
            "the inputs were not all built with one encoding, so the dataset has no column names. "
            "Check that their features and labels mean the same."
        )
        return Selection(list(inputs), [note] * any(states), classes)

    def read(self, task: Task, layout: Layout, wanted: Wanted) -> Iterator[TableBatch]:
        input, digest = task.input, xxhash.xxh3_64()
        with open_stream(self.storage, input.file) as stream:
            for first, block in frames.read_frames(stream, Place(input.shown)):
                digest.update(block.data.data)
                if (kind := _kind(block[0])) != layout.packed:
                    raise DataError(
                        f"{first}: it holds {_KINDS[kind]}, but the first input has "
                        f"{_KINDS[layout.packed]}. Build each kind into a dataset of its own."
                    )
                for place, rows in payloads.runs([(first, block)]):
                    start = place.record - first.record
                    stored = block.take(slice(start, start + len(rows)))
                    done = (place.offset + stored.nbytes) / input.file.size
                    batch = TableBatch(
                        pa.table({}),
                        np.arange(len(rows)) + (place.record - 1),
                        done=done if stream.seekable() else 0.0,
                        packed=Packed(_reframed(stored, place, kind), tensors=rows),
                    )
                    yield _with_label(batch, rows, place) if LABEL in wanted else batch
        if input.checksum not in ("", digest.hexdigest()):
            raise DataError(
                f"{input.shown}: its checksum is not the manifest's, so it changed. Copy or build "
                "that dataset again."
            )


def _with_label(batch: TableBatch, rows: Rows, place: Place) -> TableBatch:
    if not rows.labels or (len(rows.labels) > 1 and "values" not in rows.labels):
        raise UsageError(f'{place}: --stratify needs a label, and the record has no "values".')
    return replace(batch, stacks={LABEL: rows.labels[main_name(rows.labels, None, "label")]})


def _reframed(stored: Blobs, place: Place, kind: str) -> Blobs:
    """The records as we frame them: protobuf in one frame, and MXNet's escaped."""
    if kind == mxnet.CONTENT_TYPE:
        records = list(stored)
        for row, record in enumerate(records):
            if mxnet.is_range(record):
                raise DataError(
                    f"{place.after(stored, row)}: this is an InsightFace pack, whose identity "
                    "ranges would break in a build. Read it with rb.open or rb.batches, or "
                    "`recordbeam export` its images to a folder and build from that."
                )
        return Blobs.of([mxnet.escape(mxnet.unescape(record)) for record in records])
    if not (stored.data[stored.offsets[:-1] + 7] >> 5).any():  # No part flag is set.
        return stored
    return frames.frame_all(reference.parse_payload(record, place)[0] for record in stored)
