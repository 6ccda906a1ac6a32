"""Assembling the manifest, and finding where each of its files is until it is published."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from recordbeam.dataset import documents, index, parts
from recordbeam.dataset.manifest import Entry, Manifest, Shard, read_entry
from recordbeam.features.side_channels import side_channels
from recordbeam.features.state import State
from recordbeam.planning.job import Job
from recordbeam.planning.start import Provenance
from recordbeam.sharding import accounting, reuse
from recordbeam.sharding.record_files import is_keyed_by_id
from recordbeam.sharding.results import TaskResult
from recordbeam.storage.urls import shown
from recordbeam.summary.result import Statistics
from recordbeam.wire.codec import CONTENT_TYPE


class Assembly:
    """`sources` maps each path of the manifest to the path that its file has now."""

    def __init__(self, job: Job, provenance: Provenance) -> None:
        self._storage = job.storage
        self._job = job
        self._provenance = provenance
        self._reusable = not (job.by_hand or job.plan.recipe.shuffle)
        self.sources: dict[str, str] = {}

    def manifest(self, files: dict[str, list[Shard]], results: Sequence[TaskResult]) -> Manifest:
        plan, tally = self._job.plan, accounting.total(results)
        channels = {name: self._shards(name, own) for name, own in files.items()}
        statistics = Statistics.of(
            tally, plan.state, plan.refitted, plan.warnings, len(results), plan.recipe
        )
        inputs = {shown(f.url): {"size": f.size, "stamp": f.stamp} for f in self._provenance.files}
        meta = {
            "inputs": json.dumps(inputs, indent=0).encode(),
            "statistics": documents.dump(statistics),
        }
        if not (lent := self._provenance.lent):
            meta["state"] = documents.dump(plan.state)
        elif lent.state:
            meta["state"] = lent.state.encode()
        if self._reusable:
            meta["tasks"] = reuse.dump(results)
        rejected = [entry for result in results for entry in result.rejected]
        return Manifest(
            content_type=plan.content_type,
            feature_dim=tally.feature_dim,
            features=tally.features,
            labels=tally.labels,
            uid=tally.uid,
            classes=plan.state.classes if tally.labels else None,
            rows_read=tally.rows_read,
            rows_rejected=tally.rows_rejected,
            rows_filtered=tally.rows_filtered,
            format_version=self._state().format_version,
            channels=channels,
            side_channels=self._side_channels(),
            recipe=self._provenance.options,
            build_key=self._provenance.key,
            meta={name: self._meta(name, data) for name, data in meta.items()},
            rejected=[self._at(reuse.rejected_path(entry), entry) for entry in rejected],
        )

    def _state(self) -> State:
        """The one that is stored. Records that pass through keep that of their dataset."""
        if (lent := self._provenance.lent) and lent.state:
            return documents.parse(State, lent.state.encode(), "the input's state")
        return self._job.plan.state

    def _side_channels(self) -> dict[str, list[Entry]]:
        found = side_channels(self._state(), self._job.plan.recipe.algorithm)
        return {
            channel: [
                self._at(f"{channel}/{name}", self._store(data)) for name, data in own.items()
            ]
            for channel, own in found.items()
        }

    def _at(self, path: str, entry: Entry) -> Entry:
        self.sources[path] = entry.path
        return Entry(path, entry.bytes, entry.checksum)

    def _store(self, data: bytes) -> Entry:
        return parts.store(self._storage, self._job.output, data)

    def _meta(self, name: str, data: bytes) -> Entry:
        entry = self._store(data)
        return self._at(f"meta/{name}-{entry.checksum}.json", entry)

    def _shards(self, channel: str, files: list[Shard]) -> list[Shard]:
        if self._job.plan.content_type == CONTENT_TYPE:
            suffix, index_suffix, indexes = "pbr", "sizes", [file.index for file in files]
        else:
            suffix, index_suffix, indexes = "rec", "idx", self._idx_files(files)
        shards = []
        for number, (file, seek) in enumerate(zip(files, indexes, strict=True)):
            stem = f"{channel}/part-{number:05d}-{file.checksum[:8]}"
            seek = seek and self._at(f"index/{stem}.{index_suffix}", seek)
            shards.append(replace(file, path=self._at(f"{stem}.{suffix}", file).path, index=seek))
        return shards

    def _idx_files(self, files: list[Shard]) -> list[Entry | None]:
        """The keys are a list's ids, if those are unique. Otherwise they count the records."""
        storage, output = self._storage, self._job.output
        if is_keyed_by_id(self._job.plan):
            texts = [read_entry(storage, output, file.index) for file in files if file.index]
            keys = {key for text in texts for key in text.split()[::2]}
            if len(keys) == sum(file.rows for file in files):
                return [file.index for file in files]
            self._reusable = False  # The next build could not tell the ids from these keys.
        stored: list[Entry | None] = []
        first = 0
        for file in files:
            offsets = index.shard_offsets(storage, output, file)
            stored.append(self._store(index.dump_idx(offsets, first)))
            first += file.rows
        return stored
