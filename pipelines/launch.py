"""rb.build: plan here, run the pipeline, and report its outcome."""

import contextlib
import threading
import warnings
from collections.abc import Mapping
from typing import Any

from recordbeam.pipelines.progress import follow

from recordbeam.building import steps
from recordbeam.building.job import Job
from recordbeam.building.output import identity, overtaken
from recordbeam.building.plan import Plan
from recordbeam.building.start import plan_build
from recordbeam.building.summary import BuildResult, summarise
from recordbeam.dataset import versions
from recordbeam.errors import (
    NoInputError,
    RecordbeamError,
    RecordbeamWarning,
    RunnerError,
    StorageError,
)
from recordbeam.recipe.loading import make_recipe, override, read_recipe, substitute
from recordbeam.recipe.options import Recipe
from recordbeam.storage.credentials import parse_options, redact
from recordbeam.storage.files import Storage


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
    """
    checked, storage = resolve(
        recipe,
        var,
        {**options, "inputs": inputs, "output": output, "storage_options": storage_options},
    )
    return run_build(storage, checked, beam_options)


def resolve(
    path: Any, variables: Mapping[str, Any] | None, flags: Mapping[str, Any]
) -> tuple[Recipe, Storage]:
    """The recipe from its file and the flags. Storage options stay out of it: it is stored."""
    storage = Storage()

    def without_storage(options: Mapping[str, Any]) -> dict[str, Any]:
        rest = dict(options)
        for name in ("storage_option", "storage_options"):
            for protocol, own in parse_options(rest.pop(name, None)).items():
                storage.options[protocol] = own | storage.options.get(protocol, {})
        return rest

    flags = without_storage(flags)
    if variables:
        flags |= {name: substitute(flags.get(name), variables) for name in ("inputs", "output")}
    stored = (
        without_storage(substitute(read_recipe(storage, path), variables or {})) if path else {}
    )
    return make_recipe(override(stored, flags)), storage


def run_build(storage: Storage, recipe: Recipe, beam_options: Any = None) -> BuildResult:
    plan = plan_build(storage, recipe)
    result = plan if isinstance(plan, BuildResult) else _run(storage, plan, beam_options)
    for warning in result.warnings:
        warnings.warn(warning, RecordbeamWarning, stacklevel=3)
    return result


def _run(storage: Storage, plan: Plan, beam_options: Any) -> BuildResult:
    job, crashes, ended = Job.start(storage, plan), list[BaseException](), threading.Event()

    def run() -> None:
        try:
            from recordbeam.pipelines import runners

            runners.run(job, plan.recipe, beam_options)
        except BaseException as error:
            crashes.append(error)
        ended.set()

    with job.monitored(storage) as monitor:
        # On its own thread, so that Ctrl-C reaches this one, which can then stop the tasks.
        threading.Thread(target=run, name="recordbeam-pipeline", daemon=True).start()
        try:
            follow(monitor, ended.wait, quiet=plan.recipe.quiet)
            outcome = steps.read_outcome(job)
        except BaseException:
            monitor.stop()
            ended.wait(5)
            raise
        finally:
            with contextlib.suppress(RecordbeamError):
                storage.delete(
                    job.output,
                    [f"{job.folder}/{n}" for n in storage.tree(f"{job.output}/{job.folder}")],
                )
    if outcome and outcome.result:
        return outcome.result
    error = outcome.failure.error() if outcome and outcome.failure else _crash(crashes, storage)
    if isinstance(error, StorageError | RunnerError | NoInputError):
        # A rival that publishes first also clears away this build's work.
        if identity(dataset := versions.find(storage, job.output)) != plan.base:
            if dataset and dataset.manifest.build_key == plan.build_key:
                return summarise(storage, dataset)
            raise overtaken(job.output)
    raise error


def _crash(crashes: list[BaseException], storage: Storage) -> RecordbeamError:
    if not crashes:
        return RunnerError("the job ended without an outcome. See the runner's log.")
    if isinstance(crashes[0], RecordbeamError):
        return crashes[0]
    cause = (str(crashes[0]).strip().splitlines() or [""])[-1]
    error = RunnerError(
        redact(f"the pipeline failed: {type(crashes[0]).__name__}: {cause:.500}", storage.options)
    )
    error.__cause__ = crashes[0]
    return error
