"""A dataset's record of its tasks, from which the next build reuses their published records.

The pieces of a channel, in order, are its shards, in order. So the ledger stores only their sizes.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from recordbeam.building.plan import Plan
from recordbeam.building.receipts import Cursor, Receipt, Slice
from recordbeam.dataset import documents, versions
from recordbeam.dataset.manifest import Entry, read_entry
from recordbeam.errors import DataError
from recordbeam.storage.files import Storage


def rejected_path(entry: Entry) -> str:
    return f"rejected/rows-{entry.checksum}.jsonl"


def dump(receipts: Sequence[Receipt]) -> bytes:
    def bare(receipt: Receipt) -> Receipt:
        pieces = {
            name: [replace(p, slices=[]) for p in own] for name, own in receipt.pieces.items()
        }
        rejected = [replace(entry, path=rejected_path(entry)) for entry in receipt.rejected]
        return replace(receipt, pieces=pieces, rejected=rejected)

    return documents.dump(list(map(bare, receipts)), list[Receipt])


def receipts(storage: Storage, plan: Plan) -> Iterator[Receipt]:
    """The receipts of the dataset that a build replaces, with paths from its output folder."""
    output = plan.recipe.output or ""
    dataset = versions.find(storage, output)
    if not dataset or not (entry := dataset.manifest.meta.get("tasks")):
        return
    stored: list[Receipt] = []
    with contextlib.suppress(DataError):  # It only saves work, and may be another release's.
        stored = documents.parse(
            list[Receipt], read_entry(storage, dataset.root, entry), entry.path
        )
    prefix = f"{dataset.root}/"[len(output) + 1 :]
    cursors = {
        name: Cursor(
            [
                Slice(
                    replace(
                        s,
                        path=prefix + s.path,
                        index=s.index and replace(s.index, path=prefix + s.index.path),
                    ),
                    0,
                    s.rows,
                )
                for s in shards
            ]
        )
        for name, shards in dataset.manifest.channels.items()
    }
    for receipt in stored:
        pieces = {
            name: [replace(piece, slices=cursors[name].take(piece.rows)) for piece in own]
            for name, own in receipt.pieces.items()
        }
        rejected = [replace(own, path=prefix + rejected_path(own)) for own in receipt.rejected]
        yield replace(receipt, pieces=pieces, rejected=rejected)
