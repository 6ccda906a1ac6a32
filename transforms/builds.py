"""A build inside a pipeline of the user's: whole, or as its start and its finish."""

import logging
import uuid
from typing import Any

import apache_beam as beam

from recordbeam.building import steps
from recordbeam.building.start import plan_build
from recordbeam.dataset import documents
from recordbeam.errors import UsageError
from recordbeam.planning.job import Job
from recordbeam.recipe.loading import resolve
from recordbeam.recipe.options import flag
from recordbeam.storage import credentials
from recordbeam.storage.urls import absolute
from recordbeam.summary.result import BuildResult
from recordbeam.transforms import rounds
from recordbeam.transforms.reports import Gather
from recordbeam.transforms.workers import lend_secrets

_LAUNCHER_OPTIONS = ("runner", "workers", "dry_run", "json", "quiet")


class StartBuild(beam.PTransform):
    """Plans a build, scans and fits where needed, and gives the lots that ParseShards takes.

    The arguments are those of `rb.build`, without the options that choose a runner. Applying it
    lists the inputs and stores the plan under the output's _work/, so the pipeline runs once.
    """

    def __init__(
        self,
        inputs: Any = None,
        output: Any = None,
        *,
        recipe: Any = None,
        var: Any = None,
        **options: Any,
    ) -> None:
        super().__init__()
        flags = {**options, "inputs": inputs, "output": output}
        self._recipe, self._storage = resolve(recipe, var, flags)
        for name in self._recipe.given(*_LAUNCHER_OPTIONS):
            raise UsageError(f"{flag(name)} does not apply inside a pipeline. Leave it out.")

    def __getstate__(self) -> dict[str, Any]:
        return without_secrets(self)

    def display_data(self) -> dict[str, str]:
        return displayed(self._recipe.given())

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        storage = self._storage
        plan = plan_build(storage, self._recipe)
        if isinstance(plan, BuildResult):  # Nothing to do: every step finds the outcome in place.
            output, options = (
                absolute(self._recipe.output or ""),
                credentials.public(storage.options),
            )
            job = Job(output, uuid.uuid4().hex, ("write", "arrange"), options)
            storage.write(job.url("outcome"), documents.dump(steps.Outcome(plan)), durable=False)
        else:
            job = Job.start(storage, plan)
        lend_secrets(root.pipeline, job, storage)
        return rounds.prepare(root, job)


class FinishBuild(beam.PTransform):
    """Takes the reports of WriteShards, arranges the shards and publishes them.

    It gives one BuildResult for each build, and logs its warnings. If any row is unaccounted for,
    it publishes nothing, and fails the pipeline.
    """

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        return rounds.publish(reports | "AfterWrite" >> Gather()) | beam.Map(log_warnings)


class BuildDataset(StartBuild):
    """A whole build, as `rb.build` runs it and with its arguments. It gives one BuildResult."""

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        return rounds.write(super().expand(root)) | FinishBuild()


def log_warnings(result: BuildResult) -> BuildResult:
    for warning in result.warnings:
        logging.getLogger("recordbeam").warning("%s", warning)
    return result


def displayed(options: dict[str, Any]) -> dict[str, str]:
    return {name: credentials.redact(str(value))[:500] for name, value in options.items()}


def without_secrets(transform: beam.PTransform) -> dict[str, Any]:
    """Beam may pickle a composite transform into the job graph, though no worker runs it."""
    return {name: value for name, value in vars(transform).items() if name != "_storage"}
