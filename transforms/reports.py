"""What crosses a gather. Results go through storage, so a report says only whether a lot failed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from recordbeam.planning.job import Failure, Job


@dataclass(frozen=True)
class Report:
    job: Job
    failure: Failure | None = None


class Gather(beam.PTransform):
    """Waits for every report of a round, and gives one for each job, with its first failure."""

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        return reports | beam.Map(_by_run) | beam.GroupByKey() | beam.Map(_first)


def _by_run(report: Report) -> tuple[str, Any]:
    return report.job.run, report


def _first(gathered: tuple[str, Iterable[Any]]) -> Report:
    first: Report = min(gathered[1], key=lambda r: r.failure.order if r.failure else math.inf)
    return first
