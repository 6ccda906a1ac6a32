"""Running a started job on the runner that the recipe names."""

import logging
import os
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from recordbeam.transforms.rounds import RunJob

from recordbeam.building.job import Job
from recordbeam.recipe.options import Recipe


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(job: Job, recipe: Recipe, beam_options: Any) -> None:
    """Returns when the job has ended."""
    # Plain DirectRunner would download Prism, and the other modes listen on every interface.
    flags = [f"--direct_num_workers={recipe.workers or cores()}", "--direct_running_mode=in_memory"]
    logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
    pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([*flags, *(beam_options or ())]))
    pipeline | RunJob(job)
    pipeline.run().wait_until_finish()
