"""What a runner calls between and within rounds. Any step may run twice, or late, without harm.

Errors travel as values to the last step, which stores the outcome for the launcher.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from recordbeam.building import ledger, parts
from recordbeam.building.plan import Plan
from recordbeam.building.processing import Processor
from recordbeam.building.publishing import concluded, publish
from recordbeam.building.receipts import Receipt, lost_rows, whole_receipt
from recordbeam.building.rounds import ROUNDS, Report, Round, as_it_is, lots
from recordbeam.dataset import documents
from recordbeam.dataset.manifest import Entry, Shard
from recordbeam.errors import RecordbeamError
from recordbeam.planning.job import Failure, Job, Memo, StoppedError
from recordbeam.storage.urls import is_local, shown
from recordbeam.summary.result import BuildResult


@dataclass(frozen=True)
class Lot:
    """Items of a round for one worker: (number, key) each. It may be empty, or hold a failure."""

    job: Job
    round: str
    number: int = 0
    items: tuple[tuple[int, str], ...] = ()
    failure: Failure | None = None


@dataclass(frozen=True)
class Outcome:
    result: BuildResult | None = None
    failure: Failure | None = None


def failed(job: Job, error: RecordbeamError, order: int) -> Failure:
    """Stops the other tasks. Having been stopped is the last thing worth reporting."""
    if isinstance(error, StoppedError):
        return Failure.of(error, 2**62)
    job.monitor.stop(order)
    return Failure.of(error, order)


def reporter(job: Job, round: Round, number: int) -> Report:
    monitor, size = job.monitor, round.size(number)

    def report(share: float) -> None:
        monitor.shares[number] = share * size
        monitor.check(number)

    report(0.0)
    return report


def _first(reports: Iterable[Failure | None]) -> Failure | None:
    return min(filter(None, reports), key=lambda failure: failure.order, default=None)


def begin(job: Job, name: str, reports: Iterable[Failure | None] = ()) -> list[Lot]:
    """Folds the round before, and hands out what this one still has to do.

    There is always a lot, since a gather after an empty collection would never fire.
    """
    if failure := _first(reports):
        return [Lot(job, name, failure=failure)]
    try:
        job.monitor.check(0)
        storage, position = job.storage, job.rounds.index(name)
        if storage.stat(job.url("outcome")):
            return [Lot(job, name)]
        fresh = not storage.stat(job.url(name))
        if not fresh:
            processor = job.processor(name)
        elif position:
            processor = Processor(storage, _fold(job, job.rounds[position - 1]))
        else:
            processor = job.processor("plan")
        round = ROUNDS[name](processor)
        keys = round.keyed()
        done = {number for number, _ in _results(job, name, round, keys, set(), check=True)}
        pending = [number for number in keys if number not in done]
        if fresh:
            plan = (
                replace(processor.plan, tasks_run=len(pending))
                if name == "write"
                else processor.plan
            )
            storage.write(job.url(name), documents.dump(plan), durable=False)
    except RecordbeamError as error:
        return [Lot(job, name, failure=failed(job, error, -1))]
    monitor = job.monitor
    monitor.round, monitor.shares, monitor.total = name, {}, sum(map(round.size, pending))
    # A lot keeps its number and its items whatever is done, since Dask may repeat this step and
    # then take some lots from each answer.
    together = name == "write" and round.recipe.shuffle
    return [
        Lot(job, name, i, tuple((n, keys[n]) for n in group if together or n not in done))
        for i, group in enumerate(lots(round, list(keys)))
        if not done.issuperset(group)
    ] or [Lot(job, name)]


def work(lot: Lot) -> Failure | None:
    """Does a lot of any round but the write round, and stores its results."""
    if not lot.items:
        return lot.failure
    job, number = lot.job, lot.items[0][0]
    try:
        round, results = ROUNDS[lot.round](job.processor(lot.round)), []
        for number, _ in lot.items:
            report = reporter(job, round, number)
            results.append(round.work(number, report))
            job.monitor.shares[number] = round.size(number)
        Memo(job.storage, job.output, lot.round).save(
            [key for _, key in lot.items], results, round.result
        )
    except RecordbeamError as error:
        return failed(job, error, number)
    return None


def _results(
    job: Job, name: str, round: Round, keys: dict[int, str], used: set[str], *, check: bool = False
) -> Iterator[tuple[int, Any]]:
    """One stored result for each item that has one. Adds the files that held them to `used`.

    With `check`, results whose parts are gone or damaged are removed first.
    """
    storage, numbers = job.storage, collections.defaultdict(list)
    for number, key in keys.items():
        numbers[key].append(number)
    if name == "write" and round.plan.reusable:
        for receipt in ledger.receipts(storage, round.plan):
            yield from ((number, receipt) for number in numbers.pop(receipt.key, ()))
    found = Memo(storage, job.output, name).find(list(numbers))
    if name not in ("write", "arrange"):
        for file, key, line in found:
            used.add(file)
            for number in numbers.pop(key, ()):
                yield number, None if check else documents.parse(round.result, line, file)
        return
    stored = [(file, key, documents.parse(round.result, line, file)) for file, key, line in found]
    broken = _broken(job, stored) if check and stored else set()
    storage.delete(job.output, sorted(broken))
    by_key = collections.defaultdict(list)
    for file, key, result in stored:
        if file not in broken:
            by_key[key].append(result)
    for key, results in by_key.items():
        if result := whole_receipt(results) if name == "write" else results[0]:
            yield from ((number, result) for number in numbers[key])


def _broken(job: Job, stored: list[tuple[str, str, Receipt | Shard]]) -> set[str]:
    storage, output = job.storage, job.output
    sizes = {
        f"{parts.FOLDER}/{n}": f.size for n, f in storage.tree(f"{output}/{parts.FOLDER}").items()
    }
    files: dict[Entry, set[str]] = collections.defaultdict(set)
    for file, _, result in stored:
        for entry in (
            result.files() if isinstance(result, Receipt) else filter(None, (result, result.index))
        ):
            files[entry].add(file)
    return {
        file
        for entry, own in files.items()
        if sizes.get(entry.path) != entry.bytes
        or (is_local(output) and not parts.is_intact(storage, output, entry))
        for file in own
    }


def _all_results(job: Job, name: str, round: Round, used: set[str]) -> Iterator[tuple[int, Any]]:
    keys, count = round.keyed(), 0
    for item in _results(job, name, round, keys, used):
        count += 1
        yield item
    if count != len(keys):
        raise lost_rows(
            f"{len(keys) - count} of {len(keys)} results of the {name} round are missing from "
            f"{shown(job.output)}/_work"
        )


def _fold(job: Job, name: str) -> Plan:
    round, used = ROUNDS[name](job.processor(name)), set[str]()
    plan = round.fold(_all_results(job, name, round, used))
    return replace(plan, kept=[*plan.kept, *sorted(used)])


def _publish(job: Job, round: Round) -> BuildResult:
    made = dict(_all_results(job, "arrange", round, set()))
    files = [as_it_is(shard) or made[n] for n, shard in enumerate(round.plan.shards)]
    return publish(job.storage, round.plan, files, job.run)


def finish(job: Job, reports: Iterable[Failure | None] = ()) -> BuildResult:
    """Publishes, and stores the outcome. Raises on failure, so that a detached job fails."""
    storage = job.storage
    if not (outcome := read_outcome(job)):
        try:
            if failure := _first(reports):
                raise failure.error()
            job.monitor.check(0)
            job.monitor.round, job.monitor.total = "publish", 0
            round = ROUNDS["arrange"](job.processor("arrange"))
            outcome = Outcome(concluded(storage, round.plan, job.run) or _publish(job, round))
        except RecordbeamError as error:
            outcome = Outcome(failure=Failure.of(error))
        job.monitor.outcome = outcome
        job.forget()
        storage.write(job.url("outcome"), documents.dump(outcome), durable=False)
    if outcome.failure or not outcome.result:
        raise outcome.failure.error() if outcome.failure else lost_rows("the outcome is empty")
    return outcome.result


def read_outcome(job: Job) -> Outcome | None:
    """From memory if this process made it, since a full disk may have kept it off storage."""
    storage, url = job.storage, job.url("outcome")
    known: Outcome | None = job.monitor.outcome
    if known or not storage.stat(url):
        return known
    return documents.parse(Outcome, storage.read(url), shown(url))
