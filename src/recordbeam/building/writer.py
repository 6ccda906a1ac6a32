"""Writing framed batches into parts, and making the receipts that say where they are."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field

import numpy as np

from recordbeam.building import shuffling
from recordbeam.building.packing import LEEWAY, shard_count
from recordbeam.building.parts import PartFile, RecordFile
from recordbeam.building.processing import Converted, Records, bad_rows_error
from recordbeam.building.receipts import Piece, Receipt, Slice, Span
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import Storage
from recordbeam.wire.rows import Blobs
from recordbeam.wire.spans import Array, row_of


@dataclass
class _OpenPiece:
    """A piece whose part has no name yet."""

    pieces: list[Piece]  # The list that it will join.
    first: int
    rows: int = 0
    bytes: int = 0


@dataclass
class _Channel:
    file: RecordFile | None = None
    open_pieces: list[_OpenPiece] = field(default_factory=list)
    budget: float = 0.0  # Bytes for each piece of the current task.
    held: list[tuple[Blobs, Array]] = field(default_factory=list)  # For the next spill.


class Writer:
    """Takes the batches of some tasks. Small tasks share files; large ones fill several.

    Where a task's pieces end depends on that task alone, so that its shards do too.
    """

    def __init__(self, storage: Storage, recipe: Recipe) -> None:
        assert recipe.output is not None
        self._storage, self._recipe, self._output = storage, recipe, recipe.output
        self._receipts: list[Receipt] = []
        self._channels = {name: _Channel() for name in recipe.split}
        self._rejects: PartFile | None = None
        self._held_bytes = 0

    def add(self, key: str, span: Span, last: bool, batch: Converted) -> None:
        receipt = self._receipts[-1] if self._receipts else None
        if not receipt or (receipt.key, receipt.span[1], receipt.last) != (key, span[0], False):
            self._close_rejects()
            self._receipts.append(receipt := Receipt(key, span))
        receipt.span, receipt.last = (receipt.span[0], span[1]), last
        receipt.tally.add(batch.tally)
        allowed = self._recipe.max_bad_rows
        if not allowed.endswith("%") and receipt.tally.rows_rejected > int(allowed):
            raise bad_rows_error(receipt.tally.first_rejected, allowed)
        for file, bad in batch.rejected:
            self._rejects = self._rejects or PartFile(self._storage, self._output)
            line = {
                "file": file,
                "line": bad.line,
                "row": bad.row + 1,
                "column": bad.column,
                "value": bad.value,
                "reason": bad.reason,
            }
            self._rejects.write(json.dumps(line).encode() + b"\n")
        for name, records in batch.channels.items():
            if self._recipe.shuffle:
                self._hold(name, records, receipt)
            else:
                assert isinstance(records.rows, Blobs)
                self._append(
                    self._channels[name],
                    records.rows,
                    receipt.pieces.setdefault(name, []),
                    batch.done,
                )

    def _append(self, channel: _Channel, records: Blobs, pieces: list[Piece], done: float) -> None:
        size = self._recipe.shard_size
        if not channel.open_pieces or channel.open_pieces[-1].pieces is not pieces:
            # Pieces of an even size can be shards without being copied again.
            expected = records.nbytes / done if done else 0
            count = shard_count(expected, size)
            channel.budget = (
                min(1.02 * expected / count, LEEWAY * size)
                if count > 1
                else LEEWAY * size
                if done
                else size
            )
            self._open(channel, pieces)
        while len(records):
            piece = channel.open_pieces[-1]
            count = min(
                int(row_of(records.offsets, math.floor(channel.budget) - piece.bytes)), len(records)
            )
            if count <= 0 and piece.rows:
                self._close(channel)
                self._open(channel, pieces)
                continue
            part = records.take(slice(0, max(count, 1)))
            assert channel.file is not None
            channel.file.add(part)
            piece.rows, piece.bytes = piece.rows + len(part), piece.bytes + part.nbytes
            records = records.take(slice(len(part), None))

    def _open(self, channel: _Channel, pieces: list[Piece]) -> None:
        channel.file = channel.file or RecordFile(self._storage, self._output)
        channel.open_pieces.append(_OpenPiece(pieces, channel.file.rows))

    def _close(self, channel: _Channel) -> None:
        if channel.file:
            part = channel.file.finish()
            for piece in channel.open_pieces:
                piece.pieces.append(
                    Piece(piece.rows, piece.bytes, [Slice(part, piece.first, piece.rows)])
                )
            channel.file, channel.open_pieces = None, []

    def _hold(self, name: str, records: Records, receipt: Receipt) -> None:
        assert isinstance(records.rows, Blobs) and records.keys is not None
        (before,) = receipt.pieces.get(name) or [Piece(0, 0)]
        receipt.pieces[name] = [
            Piece(before.rows + len(records.rows), before.bytes + records.rows.nbytes)
        ]
        self._channels[name].held.append((records.rows, records.keys))
        self._held_bytes += records.rows.nbytes + shuffling.ROW_OVERHEAD_BYTES * len(records.rows)
        if self._held_bytes >= shuffling.SPILL_BYTES:
            self._spill()

    def _spill(self) -> None:
        self._held_bytes = 0
        for name, channel in self._channels.items():
            if channel.held:
                records = Blobs.concat([records for records, _ in channel.held])
                keys, channel.held = np.concatenate([keys for _, keys in channel.held]), []
                spill, counts = shuffling.spill(self._storage, self._output, name, records, keys)
                receipt = self._receipts[0]
                receipt.spills.append(spill)
                receipt.buckets[name] = (counts + receipt.buckets.get(name, 0)).tolist()

    def _close_rejects(self) -> None:
        if self._rejects:
            self._receipts[-1].rejected.append(self._rejects.close())
            self._rejects = None

    def finish(self) -> list[Receipt]:
        """Completes the files. Only then do the receipts hold."""
        self._close_rejects()
        self._spill()
        for channel in self._channels.values():
            self._close(channel)
        return self._receipts

    def discard(self) -> None:
        for file in (self._rejects, *(channel.file for channel in self._channels.values())):
            if file:
                file.discard()
