"""Reaching the workers: checking their version, spreading work, and the secrets that stay here."""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam

import recordbeam
from recordbeam.errors import RecordbeamWarning
from recordbeam.planning.job import Job
from recordbeam.storage import credentials
from recordbeam.storage.files import Storage

_LOCAL = ("SwitchingDirectRunner", "BundleBasedDirectRunner", "FnApiRunner")


def on_dask(pipeline: beam.Pipeline) -> bool:
    return type(pipeline.runner).__name__ == "DaskRunner"


def version_check(who: str = "a worker") -> Callable[[], None]:
    """A closure, which pickles by value. So it runs with any version of the package, or none."""
    wanted = recordbeam.__version__

    def check() -> None:
        import importlib.util

        found = "no recordbeam"
        if importlib.util.find_spec("recordbeam"):
            found = f"recordbeam {importlib.import_module('recordbeam').__version__}"
        if found != f"recordbeam {wanted}":
            raise RuntimeError(
                f"{who} has {found}, but the job was started with {wanted}. Install the same "
                "version on the workers."
            )

    return check


class Seed(beam.PTransform):
    """Gives one None, once a worker has been seen to have this version of the package.

    The shuffle at its end keeps everything else out of the checking stage, since another version
    might not even unpickle it. On Dask, the first Create fixes how many tasks run at a time.
    """

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        options, check = root.pipeline.options.get_all_options(), version_check()
        lanes = (options.get("npartitions") or 1) if on_dask(root.pipeline) else 1

        def checked(_: int) -> tuple[int, None]:
            check()
            return 0, None

        return (
            root
            | beam.Create(range(lanes), reshuffle=False)
            | "CheckVersion" >> beam.Map(checked)
            | beam.GroupByKey()
            | "Once" >> beam.Map(lambda _: None).with_output_types(Any)
        )


class Spread(beam.PTransform):
    """Deals out elements that have a `number`. Reshuffle does that best, but nothing on Dask."""

    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        if not on_dask(numbered.pipeline):
            return numbered | beam.Reshuffle()
        return numbered | beam.Map(_by_number) | beam.GroupByKey() | beam.FlatMap(_values)


def _by_number(element: Any) -> tuple[int, Any]:
    return element.number, element


def _values(group: tuple[int, Iterable[Any]]) -> Iterable[Any]:
    return group[1]


def warn_of_secrets(storage: Storage) -> None:
    if names := credentials.withheld(storage.options):
        warnings.warn(
            f"the storage options {', '.join(names)} may be secret, so they are not sent to the "
            "workers. Give the workers their own: a role, or their environment.",
            RecordbeamWarning,
            stacklevel=2,
        )


def lend_secrets(pipeline: beam.Pipeline, job: Job, storage: Storage) -> None:
    """To the workers in this process, for as long as the pipeline exists."""
    if type(pipeline.runner).__name__ not in _LOCAL:
        warn_of_secrets(storage)
    held = contextlib.ExitStack()
    held.enter_context(job.monitored(storage))
    weakref.finalize(pipeline, held.close)
