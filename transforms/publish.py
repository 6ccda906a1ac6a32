"""The end of a job."""

import logging

import apache_beam as beam

from recordbeam.sharding.publish import publish
from recordbeam.summary.result import BuildResult


class Publish(beam.PTransform):
    """Commits each job's dataset and gives its BuildResult, or raises the job's failure."""

    def expand(self, jobs: beam.PCollection) -> beam.PCollection:
        return jobs | beam.Map(publish)


def log_warnings(result: BuildResult) -> BuildResult:
    for warning in result.warnings:
        logging.getLogger("recordbeam").warning("%s", warning)
    return result
