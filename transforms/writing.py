"""WriteToRecordIO: any PCollection of rows to a dataset."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.utils.windowed_value import WindowedValue

from recordbeam.building import elements
from recordbeam.errors import UsageError
from recordbeam.planning.job import Job
from recordbeam.recipe.loading import resolve
from recordbeam.transforms import rounds
from recordbeam.transforms.builds import displayed, log_warnings, without_secrets
from recordbeam.transforms.reports import Report
from recordbeam.transforms.shards import count
from recordbeam.transforms.workers import Seed, lend_secrets


class WriteToRecordIO(beam.PTransform):
    """Writes a bounded PCollection as a dataset: each row once, in no promised order.

    Elements are Arrow tables or record batches, dicts, `beam.Row`s or named tuples, whose columns
    take the options of `rb.build`; or `rb.Sample`s or `Record`s, which are stored as they are.
    Rows are seen once, so whatever must be fitted comes from `like`, an earlier dataset.

    It gives one BuildResult. Nothing is published unless every row is, and retried bundles add no
    row. Applying it looks at `path` and stores a plan there, so the pipeline runs once.
    """

    def __init__(
        self,
        path: Any,
        *,
        label: Any = None,
        features: Any = None,
        id: str | None = None,
        like: Any = None,
        **options: Any,
    ) -> None:
        super().__init__()
        named = {"output": path, "label": label, "features": features, "id": id, "like": like}
        self._recipe, self._storage = resolve(None, None, {**options, **named})
        elements.check_options(self._recipe)

    def __getstate__(self) -> dict[str, Any]:
        return without_secrets(self)

    def display_data(self) -> dict[str, str]:
        return displayed(self._recipe.given())

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if not rows.is_bounded:
            raise UsageError("WriteToRecordIO publishes once, so it needs a bounded PCollection.")
        job = Job.start(self._storage, elements.plan_for(self._storage, self._recipe))
        lend_secrets(rows.pipeline, job, self._storage)
        if not rows.windowing.is_default():
            rows |= beam.WindowInto(beam.window.GlobalWindows(), trigger=None)
        # Receipts travel as elements, since a runner keeps those of only one try of each bundle.
        written = rows | "Write" >> beam.ParDo(_Write(job)).with_output_types(tuple[int, Any])
        even_if_empty = rows.pipeline | Seed() | beam.Map(_keyed)
        report = (
            (written, even_if_empty) | beam.Flatten() | beam.GroupByKey() | beam.Map(_collect, job)
        )
        return rounds.publish(report) | beam.Map(log_warnings)


def _keyed(written: elements.Written | None) -> tuple[int, Any]:
    return 0, written


def _collect(gathered: tuple[int, Iterable[Any]], job: Job) -> Report:
    elements.collect(job, filter(None, gathered[1]))
    return Report(job)


class _Write(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._bundle: elements.Bundle | None = None

    def start_bundle(self) -> None:
        self.teardown()

    def process(self, element: Any) -> None:
        self._bundle = self._bundle or elements.Bundle(self._job, count)
        self._bundle.add(element)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        if self._bundle:
            yield beam.window.GlobalWindows.windowed_value(_keyed(self._bundle.finish()))
        self.teardown()

    def teardown(self) -> None:
        if self._bundle:
            self._bundle.discard()
        self._bundle = None
