"""The rounds of a build. Each fans work out by number, and folds the results into the next plan.

Every result is stored under a key that hashes all it depends on, so resuming a crashed build and
reusing yesterday's work are one look-up.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from recordbeam.building import shuffling
from recordbeam.building.packing import pack
from recordbeam.building.parts import RecordFile, read_slices, require_sound
from recordbeam.building.plan import REVISION, Plan, ShardPlan
from recordbeam.building.planning import with_roles
from recordbeam.building.processing import Processor, bad_rows_error
from recordbeam.building.receipts import Receipt, lost_rows
from recordbeam.building.splitting import ClassCounts, Strata
from recordbeam.dataset import documents
from recordbeam.dataset.manifest import Shard
from recordbeam.errors import DataError
from recordbeam.features.fitting import Evidence, fitted_state
from recordbeam.features.tally import Tally
from recordbeam.formats.batch import TableBatch
from recordbeam.formats.inputs import no_rows
from recordbeam.formats.reader import Scan, Task
from recordbeam.formats.text.reader import exact_tasks
from recordbeam.recipe.options import group
from recordbeam.storage.urls import shown
from recordbeam.summary.verdict import verdict_on

Report = Callable[[float], None]  # Takes the share done, and raises if the work should stop.
_READING = (*group("Input", "Images"), "no_label", "drop", "features", "tensor")
_SPLITTING = ("split", "split_by", "seed", "stratify", "objective")


class Round:
    result: ClassVar[Any]

    def __init__(self, processor: Processor) -> None:
        self.processor, self.plan, self.recipe = processor, processor.plan, processor.recipe

    def keyed(self) -> dict[int, str]:
        """The key of each item that needs a result, by its number."""
        raise NotImplementedError

    def size(self, number: int) -> int:
        return self.plan.tasks[number].size

    def work(self, number: int, report: Report) -> Any:
        raise NotImplementedError

    def fold(self, results: Iterable[tuple[int, Any]]) -> Plan:
        """The next plan, from one result for each key, in any order."""
        raise NotImplementedError

    def _task_keys(self, *more: Any, state: bool = True) -> dict[int, str]:
        plan, labels = self.plan, self.plan.labels and self.plan.labels.file
        assert plan.layout is not None
        shape = [(c.name, c.kind, c.shape) for c in plan.layout.columns]
        common = documents.digest(
            REVISION,
            type(self).__name__,
            # A frozen state spells out what was found before, and that is in the layout.
            {
                k: v
                for k, v in self.recipe.given(*_READING).items()
                if k not in ("index_base", "feature_dim")
            },
            (plan.layout.format, shape, plan.layout.details)
            if state
            else (plan.layout.format, plan.layout.names if plan.layout.table else None),
            (documents.dump(plan.state), plan.schema, labels and (labels.size, labels.stamp))
            if state
            else None,
            plan.strata and sorted(plan.strata.totals.items()),
            *more,
        )
        return {
            number: documents.digest(
                common, _identity(task), plan.strata and plan.strata.before[number]
            )
            for number, task in enumerate(plan.tasks)
        }

    def batches(self, number: int, report: Report) -> Iterator[TableBatch]:
        for batch in self.processor.parse(number, records=self.result is Receipt):
            report(batch.done)
            yield batch


def _identity(task: Task) -> bytes:
    """All of it, but for what follows from the working folder, the other INPUTs or the clock."""
    file, *files = (replace(own, modified=0.0) for own in (task.input.file, *task.files))
    input = replace(task.input, file=file, shown="", argument=0, also=())
    return documents.dump(replace(task, input=input, files=tuple(files)))


class ScanRound(Round):
    """Finds where rows start in the ranges of large text files, and LibSVM's width and base."""

    result = Scan

    def keyed(self) -> dict[int, str]:
        needs_scan = self.processor.source.reader.needs_scan
        return {
            n: key
            for n, key in self._task_keys(state=False).items()
            if needs_scan(self.plan.tasks[n])
        }

    def work(self, number: int, report: Report) -> Scan:
        return self.processor.scan(number)

    def fold(self, results: Iterable[tuple[int, Scan]]) -> Plan:
        scans, tasks, source = dict(results), list[Task](), self.processor.source
        for _, items in itertools.groupby(enumerate(self.plan.tasks), lambda item: item[1].input):
            numbers, own = zip(*items, strict=True)
            tasks += exact_tasks(own, [scans[n] for n in numbers]) if numbers[0] in scans else own
        layout = source.reader.settle(source.layout, [scans[n] for n in sorted(scans)])
        plan = with_roles(replace(self.plan, tasks=tasks), layout)
        Processor(self.processor.storage, plan).check()
        return plan


class CountRound(Round):
    """Counts the rows of each class, for --stratify."""

    result = ClassCounts

    def keyed(self) -> dict[int, str]:
        return self._task_keys(self.recipe.objective)

    def work(self, number: int, report: Report) -> ClassCounts:
        return self.processor.count(number, self.batches(number, report))

    def fold(self, results: Iterable[tuple[int, ClassCounts]]) -> Plan:
        return replace(
            self.plan, strata=Strata.of(counts for _, counts in sorted(results, key=lambda r: r[0]))
        )


class FitRound(Round):
    result = Evidence

    def keyed(self) -> dict[int, str]:
        return self._task_keys(self.recipe.given(*_SPLITTING))

    def work(self, number: int, report: Report) -> Evidence:
        return self.processor.fit(number, self.batches(number, report))

    def fold(self, results: Iterable[tuple[int, Evidence]]) -> Plan:
        return replace(
            self.plan, state=fitted_state(self.processor.converter, (own for _, own in results))
        )


class WriteRound(Round):
    """Its work is the four transforms: see `chunks.py`."""

    result = Receipt

    def keyed(self) -> dict[int, str]:
        options = self.recipe.given(*_SPLITTING, "shuffle", "shard_size", "algorithm")
        keys = self._task_keys(options)
        if self.recipe.shuffle:  # The tasks of a lot share spills, so they count only together.
            for lot in lots(self, list(keys)):
                together = documents.digest([keys[number] for number in lot])
                keys |= {number: documents.digest(together, keys[number]) for number in lot}
        return keys

    def fold(self, results: Iterable[tuple[int, Receipt]]) -> Plan:
        receipts = [receipt for _, receipt in sorted(results, key=lambda r: r[0])]
        # A task of images speaks for many inputs, and an empty file may have no task.
        rows_of = [
            *((input, 0) for input in self.plan.inputs if not input.file.size),
            *((t.input, r.tally.rows_read) for t, r in zip(self.plan.tasks, receipts, strict=True)),
        ]
        found = dict.fromkeys((input.argument for input in self.plan.inputs), 0)
        for input, count in rows_of:
            found |= {n: found.get(n, 0) + count for n in (input.argument, *input.also)}
        if empty := [argument for argument, count in found.items() if not count]:
            raise no_rows(shown(self.recipe.inputs[min(empty)]))
        rows = sum(receipt.tally.rows_read for receipt in receipts)
        self.processor.source.check_labels(self.plan.inputs[0], rows)
        return with_shards(self.plan, receipts)


def with_shards(plan: Plan, receipts: Sequence[Receipt]) -> Plan:
    """Checks that every row is accounted for and fit to publish, and plans the shards."""
    recipe, tally = plan.recipe, Tally()
    for receipt in receipts:
        tally.add(receipt.tally)
    written = sum(piece.rows for r in receipts for pieces in r.pieces.values() for piece in pieces)
    if written + tally.rows_rejected != tally.rows_read:
        raise lost_rows(
            f"{tally.rows_read:,} rows were read, but {written:,} written and "
            f"{tally.rows_rejected:,} rejected"
        )
    if tally.rows_rejected > recipe.allowed_bad_rows(tally.rows_read):
        found = f"{tally.rows_rejected:,} of {tally.rows_read:,} rows are bad: more"
        raise bad_rows_error(tally.first_rejected, recipe.max_bad_rows, found)
    if tally.rows_rejected and not written:
        raise DataError(
            f"every row is bad. The first is {tally.first_rejected}. Check the options."
        )
    state = plan.state
    if state and state.positive and plan.refitted and "positive" not in tally.counts:
        if not any(block.numeric for block in state.blocks()):
            raise DataError(f'no label is "{state.positive}", so all would be 0. Check --positive.')
    shards, shuffles = pack(recipe, receipts)
    counts = collections.Counter(shard.channel for shard in shards)
    verdict = verdict_on(
        recipe,
        tally.facts,
        counts,
        recipe.output or "",
        plan.content_type,
        state.classes if state else None,
    )
    if verdict and verdict.errors:
        raise DataError(
            f"not fit for {recipe.algorithm}, so nothing was published. " + " ".join(verdict.errors)
        )
    receipts = [replace(receipt, spills=[], buckets={}) for receipt in receipts]
    return replace(plan, receipts=receipts, shards=shards, shuffles=shuffles, strata=None, tasks=[])


def as_it_is(shard: ShardPlan) -> Shard | None:
    """The file that already holds exactly this shard's records, if there is one."""
    whole = len(shard.slices) == 1 and shard.slices[0].rows == shard.slices[0].part.rows
    return shard.slices[0].part if whole else None


class ArrangeRound(Round):
    """Makes each shard that no single file holds yet."""

    result = Shard

    def keyed(self) -> dict[int, str]:
        spills = {name: documents.dump(shuffle) for name, shuffle in self.plan.shuffles.items()}
        common = {name: documents.digest(data) for name, data in spills.items()}
        return {
            number: documents.digest(REVISION, documents.dump(shard), common.get(shard.channel))
            for number, shard in enumerate(self.plan.shards)
            if not as_it_is(shard)
        }

    def size(self, number: int) -> int:
        return self.plan.shards[number].bytes

    def work(self, number: int, report: Report) -> Shard:
        shard, storage, output = (
            self.plan.shards[number],
            self.processor.storage,
            self.recipe.output or "",
        )
        if shuffle := self.plan.shuffles.get(shard.channel):
            blocks = shuffling.shuffled_records(storage, output, shuffle, shard)
        else:
            # A new checksum must not hide an old shard's damage. Its first user checks it.
            before = self.plan.shards[number - 1] if number else None
            seen = {own.part for own in before.slices} if before and not as_it_is(before) else set()
            for part in {own.part for own in shard.slices} - seen:
                require_sound(storage, output, part)
            blocks = read_slices(storage, output, shard.slices)
        file = RecordFile(storage, output)
        try:
            for block in blocks:
                file.add(block)
                report(file.rows / shard.rows)
            if file.rows != shard.rows:
                raise lost_rows(f"a shard got {file.rows:,} of its {shard.rows:,} rows")
            return file.finish()
        finally:
            file.discard()


ROUNDS: dict[str, type[Round]] = {
    "scan": ScanRound,
    "count": CountRound,
    "fit": FitRound,
    "write": WriteRound,
    "arrange": ArrangeRound,
}


def lots(round: Round, numbers: Sequence[int]) -> list[list[int]]:
    """Groups small items, so that they share an element and files. It never affects the bytes."""
    most, found, size = min(max(len(numbers) // 64, 1), 500), list[list[int]](), 0
    for number in numbers:
        if not found or len(found[-1]) >= most or size + round.size(number) > 32 * 2**20:
            found.append([])
            size = 0
        found[-1].append(number)
        size += round.size(number)
    return found
