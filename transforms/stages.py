"""A stage as Beam runs it: from one job, out to its tasks, and back to one job."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam

from recordbeam.planning import stages
from recordbeam.planning.stages import Results, Stage, TaskGroup
from recordbeam.transforms.portability import Spread


class HandOut(beam.PTransform):
    """From jobs to the groups of tasks that have no result yet, spread over the workers."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def expand(self, jobs: beam.PCollection) -> beam.PCollection:
        groups = beam.FlatMap(stages.hand_out, self._stage).with_output_types(TaskGroup)
        return jobs | groups | Spread()


class MergeResults(beam.CombineFn):
    """Adds up the results of one job. A runner keeps those of only one try of each bundle."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def create_accumulator(self) -> Results | None:
        return None

    def add_input(self, total: Results | None, results: Results | None) -> Results | None:
        if results is None:
            return total
        total = total or Results(results.job)
        total.add(results)
        return total

    def merge_accumulators(self, totals: Iterable[Results | None]) -> Results | None:
        merged = None
        for total in totals:
            merged = self.compact(self.add_input(merged, total))
        return merged

    def compact(self, total: Results | None) -> Results | None:
        return total and self._stage.merge(total)

    def extract_output(self, total: Results | None) -> Results | None:
        return total


class Gather(beam.PTransform):
    """Waits for all results of a stage, and gives them as one element for each job."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        keyed = results | beam.Map(_by_run).with_output_types(tuple[str, Any])
        return keyed | beam.CombinePerKey(MergeResults(self._stage)) | beam.Values()


def _by_run(results: Results) -> tuple[str, Results]:
    return results.job.run, results


class RunStage(beam.PTransform):
    """Takes jobs, and gives each again once the stage is done."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def expand(self, jobs: beam.PCollection) -> beam.PCollection:
        stage = self._stage
        return (
            jobs
            | HandOut(stage)
            | "Work" >> beam.Map(stages.work, stage)
            | Gather(stage)
            | "Finish" >> beam.Map(stages.finish, stage)
        )
