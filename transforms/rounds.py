"""A build as one linear chain of fan-outs and gathers: the shape that runs on every runner."""

import contextlib
from collections.abc import Iterator, Sequence

import apache_beam as beam

from recordbeam.building import chunks, steps
from recordbeam.building.steps import Lot
from recordbeam.errors import RecordbeamError
from recordbeam.planning.job import Job
from recordbeam.summary.result import BuildResult
from recordbeam.transforms.reports import Gather, Report
from recordbeam.transforms.shards import ConvertToRecords, FrameRecordIO, ParseShards, WriteShards
from recordbeam.transforms.workers import Seed, Spread, on_dask


def run(root: beam.pvalue.PBegin, job: Job) -> beam.PCollection:
    """Every round of a started job. It gives one BuildResult."""
    return publish(write(prepare(root, job)) | "AfterWrite" >> Gather())


def prepare(root: beam.pvalue.PBegin, job: Job) -> beam.PCollection:
    """The rounds before writing. It gives the lots of the write round."""
    report = root | Seed() | "Start" >> beam.Map(_start, job)
    return _lots(_rounds(report, job.rounds[: job.rounds.index("write")]), "write")


def write(lots: beam.PCollection) -> beam.PCollection:
    if on_dask(lots.pipeline):  # It does not fuse, and would hold each step's output in memory.
        return lots | "Write" >> beam.FlatMap(_process)
    return lots | ParseShards() | ConvertToRecords() | FrameRecordIO() | WriteShards()


def publish(report: beam.PCollection) -> beam.PCollection:
    """All that follows the gathered write round."""
    return _rounds(report, ["arrange"]) | "Publish" >> beam.Map(_finish)


def _lots(report: beam.PCollection, name: str) -> beam.PCollection:
    title, begin = name.title(), beam.FlatMap(_begin, name, on_dask(report.pipeline))
    return report | f"Plan{title}" >> begin | f"Spread{title}" >> Spread()


def _rounds(report: beam.PCollection, names: Sequence[str]) -> beam.PCollection:
    for name in names:
        title = name.title()
        report = _lots(report, name) | title >> beam.Map(_work) | f"After{title}" >> Gather()
    return report


def _start(_: None, job: Job) -> Report:
    return Report(job)


def _begin(report: Report, name: str, spare: bool) -> list[Lot]:
    """Dask may mix the lots of two tries. With a spare in each, the gather still gets a report."""
    lots = steps.begin(report.job, name, [report.failure])
    return [*lots, Lot(report.job, name, -1, failure=lots[0].failure)] if spare else lots


def _work(lot: Lot) -> Report:
    return Report(lot.job, steps.work(lot))


def _process(lot: Lot) -> Iterator[Report]:
    return (Report(lot.job, failure) for failure in chunks.process(lot))


def _finish(report: Report) -> BuildResult:
    job = report.job
    result = steps.finish(job, [report.failure])
    with contextlib.suppress(RecordbeamError):  # No launcher may be left to do it.
        job.clear(job.storage, keep=["outcome.json"])
    return result
