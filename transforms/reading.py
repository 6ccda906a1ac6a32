"""ReadFromRecordIO: a dataset, or any RecordIO files, as a PCollection."""

import uuid
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from recordbeam.dataset.locate import locate
from recordbeam.planning.job import Job
from recordbeam.reading import ranges
from recordbeam.reading.decoding import RecordDecoder
from recordbeam.reading.sample import Sample
from recordbeam.storage import credentials
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import absolute
from recordbeam.transforms.builds import displayed, without_secrets
from recordbeam.transforms.workers import Seed, Spread, lend_secrets


class ReadFromRecordIO(beam.PTransform):
    """Gives an `rb.Sample` for each record of a dataset, channel, file, folder or glob.

    A dataset is read in parallel ranges of about 32 MB, and other writers' files one file a task.
    A missing path or channel is reported when the transform is applied, and a versioned dataset
    is read in the version that it had then.
    """

    def __init__(
        self,
        path: Any,
        *,
        channel: str | None = None,
        version: int | str | None = None,
        storage_options: Any = None,
    ) -> None:
        super().__init__()
        self._url, self._channel, self._version = absolute(path), channel, version
        self._storage = Storage(storage_options)

    def __getstate__(self) -> dict[str, Any]:
        return without_secrets(self)

    def display_data(self) -> dict[str, str]:
        given = {"path": self._url, "channel": self._channel, "version": self._version}
        return displayed({name: value for name, value in given.items() if value is not None})

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        storage = self._storage
        located = locate(storage, self._url, self._channel, self._version)
        url = located.snapshot.root if located.snapshot else self._url
        job = Job(url, uuid.uuid4().hex, (), credentials.public(storage.options))
        lend_secrets(root.pipeline, job, storage)
        return (
            root
            | Seed()
            # On a worker, so that the job graph does not grow with the files.
            | "List" >> beam.FlatMap(_list, job, located.channel, ranges.RANGE_BYTES)
            | Spread()
            | "Read" >> beam.FlatMap(_read, job).with_output_types(Sample)
        )


def _list(_: None, job: Job, channel: str | None, range_bytes: int) -> Iterator[ranges.Range]:
    return ranges.ranges(locate(job.storage, job.output, channel), range_bytes)


def _read(own: ranges.Range, job: Job) -> Iterator[Sample]:
    decoder = RecordDecoder()
    for place, stored in own.blocks(job.storage):
        for row, record in enumerate(stored):
            yield decoder.sample(record, place.after(stored, row))
        Metrics.counter("recordbeam", "records_read").inc(len(stored))
        Metrics.counter("recordbeam", "bytes_read").inc(int(stored.nbytes))
