"""Publishing: the last step of a job. It commits the dataset, and stores the job's outcome."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from recordbeam.dataset import documents, versions
from recordbeam.dataset.cleanup import tidy
from recordbeam.dataset.commit import commit
from recordbeam.dataset.manifest import Shard
from recordbeam.dataset.output import Output, identity, overtaken
from recordbeam.dataset.versions import Snapshot
from recordbeam.errors import RecordbeamError
from recordbeam.formats.inputs import look_up
from recordbeam.planning.job import CAUGHT, Job, lost_rows
from recordbeam.planning.monitor import Failure
from recordbeam.planning.parse import require_same
from recordbeam.planning.start import Provenance, is_built
from recordbeam.sharding import accounting
from recordbeam.sharding.assemble import Assembly
from recordbeam.sharding.write import Written
from recordbeam.storage.files import Storage
from recordbeam.summary.result import BuildResult, summarise


@dataclass(frozen=True)
class Outcome:
    result: BuildResult | None = None
    failure: Failure | None = None


def publish(job: Job) -> BuildResult:
    """It raises the job's failure, so that a job which nobody waits for is seen to fail."""
    if not (outcome := read_outcome(job)):
        try:
            outcome = Outcome(failure=job.failure) if job.failure else Outcome(_publish(job))
        except CAUGHT as error:
            outcome = Outcome(failure=job.failed(error).failure)
        job.monitor.outcome = outcome
        with contextlib.suppress(RecordbeamError):  # A full disk must not hide what happened.
            job.save("outcome", outcome)
            job.clear(job.storage, keep=["outcome.json"])  # No launcher may be left to do it.
    if outcome.failure:
        raise outcome.failure.error()
    if not outcome.result:
        raise lost_rows("the outcome is empty")
    return outcome.result


def read_outcome(job: Job) -> Outcome | None:
    known: Outcome | None = job.monitor.outcome
    if known or not job.has("outcome"):
        return known
    return job.load("outcome", Outcome)


def _publish(job: Job) -> BuildResult:
    job.check()
    job.begin("publish")
    storage, recipe = job.storage, job.plan.recipe
    provenance, written = job.load("provenance", Provenance), job.load("written", Written)
    files = job.load("channels", dict[str, list[Shard]])
    tasks = written.tasks_run, len(written.results) - written.tasks_run
    if provenance.by_content:
        checksums = {name: [file.checksum for file in own] for name, own in files.items()}
        state = documents.dump(job.plan.state)
        counts = accounting.total(written.results)
        key = documents.digest(
            provenance.options, checksums, state, counts.rows_read, counts.rows_rejected
        )
        provenance = replace(provenance, key=key)
        if result := _already_there(storage, job, provenance.key, recipe.refit, tasks):
            return result
    if result := published_meanwhile(storage, job, provenance.key, recipe.refit, tasks):
        return result
    now = look_up(storage, [file.url for file in provenance.files])
    for file in provenance.files:
        require_same(file, now.get(file.url))
    assembly = Assembly(job, provenance)
    done = commit(
        storage,
        job.output,
        assembly.manifest(files, written.results),
        assembly.sources,
        versioned=recipe.versioned,
        base=job.base,
        run=job.run,
        kept=None if job.by_hand else _cached(job),
        check=job.check_before_commit,
    )
    if not done:
        return _concede(storage, job, provenance.key, recipe.refit, tasks)
    changed = not done.before.whole or _content(done.before.dataset) != _content(done.dataset)
    result = summarise(storage, done.dataset, changed, *tasks)
    return replace(result, warnings=[*result.warnings, *done.warnings])


def _cached(job: Job) -> list[str]:
    """The files of the cache that the next build can use."""
    return [path for stage in job.stages for path in job.load(f"cached-{stage}", list[str])]


def _content(dataset: Snapshot | None) -> object:
    return dataset and (dataset.manifest.channels, dataset.manifest.classes)


def _already_there(
    storage: Storage, job: Job, key: str, refit: bool, tasks: tuple[int, int]
) -> BuildResult | None:
    if is_built(storage, Output.listed(storage, job.output), key, refit):
        return _concede(storage, job, key, refit, tasks)
    return None


def published_meanwhile(
    storage: Storage, job: Job, key: str, refit: bool, tasks: tuple[int, int] = (0, 0)
) -> BuildResult | None:
    """None while the job can still publish. Else the same result from another, or it raises."""
    if identity(versions.find(storage, job.output)) == job.base:
        return None
    return _concede(storage, job, key, refit, tasks)


def _concede(
    storage: Storage, job: Job, key: str, refit: bool, tasks: tuple[int, int]
) -> BuildResult:
    """A rival has published, or an earlier try of this step."""
    with storage.lock(job.output):
        output = Output.listed(storage, job.output)
        warnings = tidy(storage, output, None, job.run) if output.whole else []
    dataset = output.dataset
    if not dataset or not is_built(storage, output, key, refit):
        raise overtaken(job.output)
    if dataset.commit and dataset.commit.run == job.run:
        result = summarise(storage, dataset, True, *tasks)
    else:
        result = summarise(storage, dataset)
    return replace(result, warnings=[*result.warnings, *warnings])
