"""Running a job from this process: submit it, follow it, stop it, and report its outcome."""

from __future__ import annotations

import contextlib
import re
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from recordbeam.errors import (
    NoInputError,
    RecordbeamError,
    RecordbeamWarning,
    RunnerError,
    StorageError,
)
from recordbeam.pipelines.progress import follow
from recordbeam.planning.job import Job
from recordbeam.planning.monitor import Failure
from recordbeam.planning.start import Build
from recordbeam.recipe.options import Recipe
from recordbeam.sharding.publish import Outcome, published_meanwhile, read_outcome
from recordbeam.storage.credentials import redact
from recordbeam.storage.files import Storage
from recordbeam.summary.result import BuildResult

if TYPE_CHECKING:
    from recordbeam.pipelines.runners import Runner

_OTHER_VERSION = re.compile(
    r"(a worker|the scheduler) has (no recordbeam|recordbeam \d).*?workers\."
)
_RAISED = re.compile(r"recordbeam\.errors\.(\w+): (.*?)(?: \[while running|$)", re.MULTILINE)


def choose_runner(storage: Storage, recipe: Recipe, beam_options: Any) -> Runner:
    from recordbeam.pipelines import runners

    return runners.choose(recipe, storage, beam_options)


def run(
    storage: Storage, job: Job, build: Build, runner: Runner, graph: Callable[[Any, Job], None]
) -> BuildResult:
    recipe, crashes, ended = build.plan.recipe, list[BaseException](), threading.Event()
    runner.graph = graph

    def submit() -> None:
        try:
            runner.submit(job)
            if not runner.detached:
                runner.wait()
        except BaseException as error:
            crashes.append(error)
        ended.set()

    with job.monitored(storage, retries=runner.retries) as monitor, contextlib.closing(runner):
        # On its own thread, so that Ctrl-C reaches this one, which can then stop the tasks.
        threading.Thread(target=submit, name="recordbeam-pipeline", daemon=True).start()
        try:
            follow(job, ended.wait, remote=not runner.in_process, quiet=recipe.quiet)
        except BaseException:
            with contextlib.suppress(RecordbeamError):
                job.stop()
            if _stop(runner, ended):
                _clear(job, storage)
            raise
        if runner.detached and not crashes:
            return _submitted(build, runner)
        outcome = _outcome(job)
        if not outcome and runner.running and not runner.cannot_detach:
            raise RunnerError(
                f"lost touch with {runner.title}, which may still be running and will then "
                f"publish by itself. The cause: {_cause(crashes, storage)}"
            )
        _clear(job, storage)
    if outcome and outcome.result:
        return outcome.result
    if outcome and outcome.failure:
        error = outcome.failure.error()
    else:
        error = monitor.raised or _crash(crashes, storage)
    if isinstance(error, StorageError | RunnerError | NoInputError):
        # A rival that publishes first also clears away this build's work.
        if result := published_meanwhile(storage, job, build.provenance.key, recipe.refit):
            return result
    raise error


def _outcome(job: Job) -> Outcome | None:
    """A store that has failed the workers may fail this too, and theirs is the better message."""
    try:
        return read_outcome(job)
    except StorageError:
        if job.monitor.raised:
            return None
        raise


def _clear(job: Job, storage: Storage) -> None:
    with contextlib.suppress(RecordbeamError):
        job.clear(storage)


def _stop(runner: Runner, ended: threading.Event) -> bool:
    """Cancels the job, or says that it goes on. One not yet submitted fails without its plan."""
    if runner.result is None:
        ended.wait(5)
    if not runner.running:
        return True
    try:
        runner.cancel()
    except Exception:
        note = f"{runner.title} could not be cancelled, and may still publish. Cancel it there."
        warnings.warn(note, RecordbeamWarning, stacklevel=2)
        return False
    warnings.warn(f"{runner.title} was cancelled.", RecordbeamWarning, stacklevel=2)
    return True


def _submitted(build: Build, runner: Runner) -> BuildResult:
    counts = ("rows_read", "rows_written", "rows_rejected", "tasks_run", "tasks_reused")
    nothing: dict[str, Any] = dict.fromkeys(counts, 0)
    return BuildResult(
        changed=False,
        feature_dim=None,
        content_type=build.plan.content_type,
        channels={},
        submitted=runner.title,
        **nothing,
    )


def _cause(crashes: list[BaseException], storage: Storage) -> str:
    if not crashes:
        return "the job ended without an outcome. See the runner's log."
    last = (str(crashes[0]).strip().splitlines() or [""])[-1]
    return f"{type(crashes[0]).__name__}: {redact(last, storage.options):.500}"


def _crash(crashes: list[BaseException], storage: Storage) -> RecordbeamError:
    if crashes and isinstance(crashes[0], RecordbeamError):
        return crashes[0]
    # Runners wrap what a worker raises in tracebacks of their own.
    trace = "\n".join(map(str, crashes))
    if raised := _RAISED.search(trace):
        return Failure(0, raised[1], raised[2]).error()
    plain = _OTHER_VERSION.search(trace)
    error = RunnerError(plain[0] if plain else f"the pipeline failed: {_cause(crashes, storage)}")
    error.__cause__ = crashes[0] if crashes else None
    return error
