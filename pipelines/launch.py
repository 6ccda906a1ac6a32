"""rb.build: plan here, run the pipeline, and report its outcome."""

from __future__ import annotations

import contextlib
import re
import threading
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recordbeam.building import steps
from recordbeam.building.plan import Plan
from recordbeam.building.publishing import concluded
from recordbeam.building.start import plan_build
from recordbeam.errors import (
    NoInputError,
    RecordbeamError,
    RecordbeamWarning,
    RunnerError,
    StorageError,
)
from recordbeam.pipelines.noise import hushed
from recordbeam.pipelines.progress import follow, watching
from recordbeam.planning.job import Job
from recordbeam.recipe.loading import resolve
from recordbeam.recipe.options import Recipe
from recordbeam.storage.credentials import redact
from recordbeam.storage.files import Storage
from recordbeam.summary.result import BuildResult

if TYPE_CHECKING:
    from recordbeam.pipelines.runners import Runner

_OTHER_VERSION = re.compile(
    r"(a worker|the scheduler) has (no recordbeam|recordbeam \d).*?workers\."
)


def build(
    inputs: Any = None,
    output: Any = None,
    *,
    recipe: Any = None,
    var: Mapping[str, Any] | None = None,
    beam_options: Any = None,
    storage_options: Any = None,
    **options: Any,
) -> BuildResult:
    """Builds a dataset from files, folders or globs, and returns what `--json` prints.

    `options` are the flags of `recordbeam build`, as keywords: `--one-hot` is `one_hot`, and
    `--for` is `algorithm`. They override those of `recipe`, a YAML file, in which `var` fills
    each `{name}`. `beam_options` is a list of Beam's flags, or a PipelineOptions.

    Nothing is published unless the whole build succeeds. Running it again resumes it.
    With Beam's `--no_wait_until_finish`, the result has only `submitted`, which names the job.
    """
    checked, storage = resolve(
        recipe,
        var,
        {**options, "inputs": inputs, "output": output, "storage_options": storage_options},
    )
    return run_build(storage, checked, beam_options)


def run_build(storage: Storage, recipe: Recipe, beam_options: Any = None) -> BuildResult:
    with hushed():
        # A wrong choice is reported before planning. Without one, Beam may not be needed at all.
        chosen = beam_options is not None or recipe.given("runner")
        runner = _runner(storage, recipe, beam_options) if chosen else None
        result = plan_build(storage, recipe)
        if isinstance(result, Plan):
            result = _run(storage, result, runner or _runner(storage, recipe, None))
    for warning in result.warnings:
        warnings.warn(warning, RecordbeamWarning, stacklevel=3)
    return result


def _runner(storage: Storage, recipe: Recipe, beam_options: Any) -> Runner:
    from recordbeam.pipelines import runners

    return runners.choose(recipe, storage, beam_options)


def _run(storage: Storage, plan: Plan, runner: Runner) -> BuildResult:
    job, crashes, ended = Job.start(storage, plan), list[BaseException](), threading.Event()

    def run() -> None:
        try:
            runner.submit(job)
            if not runner.detached:
                runner.wait()
        except BaseException as error:
            crashes.append(error)
        ended.set()

    with job.monitored(storage) as monitor, contextlib.closing(runner):
        # On its own thread, so that Ctrl-C reaches this one, which can then stop the tasks.
        threading.Thread(target=run, name="recordbeam-pipeline", daemon=True).start()
        try:
            wait = ended.wait if runner.in_process else watching(job, ended.wait)
            follow(monitor, wait, quiet=plan.recipe.quiet)
        except BaseException:
            monitor.stop()
            if _stop(runner, ended):
                _clear(job, storage)
            raise
        if runner.detached and not crashes:
            return _submitted(plan, runner)
        outcome = steps.read_outcome(job)
        if not outcome and runner.running and not runner.cannot_detach:
            raise RunnerError(
                f"lost touch with {runner.title}, which may still be running and will then "
                f"publish by itself. The cause: {_cause(crashes, storage)}"
            )
        _clear(job, storage)
    if outcome and outcome.result:
        return outcome.result
    error = outcome.failure.error() if outcome and outcome.failure else _crash(crashes, storage)
    if isinstance(error, StorageError | RunnerError | NoInputError):
        # A rival that publishes first also clears away this build's work.
        if result := concluded(storage, plan, job.run):
            return result
    raise error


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


def _submitted(plan: Plan, runner: Runner) -> BuildResult:
    counts = ("rows_read", "rows_written", "rows_rejected", "tasks_run", "tasks_reused")
    nothing: dict[str, Any] = dict.fromkeys(counts, 0)
    return BuildResult(
        changed=False,
        feature_dim=None,
        content_type=plan.content_type,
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
    plain = _OTHER_VERSION.search("".join(map(str, crashes)))
    error = RunnerError(plain[0] if plain else f"the pipeline failed: {_cause(crashes, storage)}")
    error.__cause__ = crashes[0] if crashes else None
    return error
