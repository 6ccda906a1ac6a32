"""A build as one linear chain of fan-outs and gathers: the shape that runs on every runner."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from recordbeam.transforms.shards import ConvertToRecords, FrameRecordIO, ParseShards, WriteShards

from recordbeam.building import steps
from recordbeam.building.job import Failure, Job
from recordbeam.building.steps import Lot
from recordbeam.building.summary import BuildResult

Gathered = tuple[int, Iterable[Failure | None]]


def _begin(gathered: Gathered, job: Job, name: str) -> list[Lot]:
    return steps.begin(job, name, gathered[1])


def _finish(gathered: Gathered, job: Job) -> BuildResult:
    return steps.finish(job, gathered[1])


class _Gather(beam.PTransform):
    """Waits for every report of a round. Results go through storage, never through here."""

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        return reports | beam.WithKeys(0).with_output_types(tuple[int, Any]) | beam.GroupByKey()


class RunJob(beam.PTransform):
    """Runs the rounds of a started job, and gives its one BuildResult."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        reports = root | "Start" >> beam.Create([None])
        for name in self._job.rounds:
            title = name.title()
            lots = (
                reports
                | f"Before{title}" >> _Gather()
                | f"Plan{title}"
                >> beam.FlatMap(_begin, self._job, name).with_input_types(Any, Any, Any)
                | f"Spread{title}" >> beam.Reshuffle()
            )
            if name == "write":
                reports = (
                    lots | ParseShards() | ConvertToRecords() | FrameRecordIO() | WriteShards()
                )
            else:
                reports = lots | title >> beam.Map(steps.work).with_output_types(Any)
        return (
            reports
            | "BeforePublish" >> _Gather()
            | "Publish" >> beam.Map(_finish, self._job).with_input_types(Any, Any)
        )
