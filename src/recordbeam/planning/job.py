"""One run of a build, as workers know it: a small handle to its files under _work/."""

from __future__ import annotations

import contextlib
import json
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import recordbeam
from recordbeam import errors
from recordbeam.building.plan import Plan
from recordbeam.building.processing import Processor
from recordbeam.dataset import documents
from recordbeam.dataset.output import run_prefix
from recordbeam.errors import NoInputError, RecordbeamError, RunnerError, StorageError
from recordbeam.storage import credentials
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import shown

T = TypeVar("T")
_GRACE_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Failure:
    """An error on its way to the last step. Of several, that of the earliest task is reported."""

    order: int
    kind: str
    message: str

    @classmethod
    def of(cls, error: RecordbeamError, order: int = -1) -> Failure:
        return cls(order, type(error).__name__, str(error))

    def error(self) -> RecordbeamError:
        kind = getattr(errors, self.kind, None)
        known = isinstance(kind, type) and issubclass(kind, RecordbeamError)
        return (kind if known and kind else RunnerError)(self.message)


class StoppedError(RunnerError):
    """The task gave up, because another failed or the user interrupted the build."""


@dataclass
class Monitor:
    """What the tasks share with a launcher in the same process: progress, and a way to stop."""

    options: credentials.Options = field(default_factory=dict)  # With the secrets.
    round: str = "plan"
    total: float = 0.0
    shares: dict[int, float] = field(default_factory=dict)
    outcome: Any = None
    _stop: tuple[int, float] | None = None

    @property
    def done(self) -> float:
        return min(sum(list(self.shares.values())) / self.total, 1.0) if self.total else 0.0

    def stop(self, order: int = -1) -> None:
        """Earlier tasks get a moment more, so that small builds always report their first error."""
        if self._stop is None or order < self._stop[0]:
            self._stop = order, time.monotonic() + _GRACE_SECONDS

    def check(self, order: int) -> None:
        if self._stop and (order > self._stop[0] or time.monotonic() > self._stop[1]):
            raise StoppedError("the build was stopped.")


_monitors: dict[str, Monitor] = {}
_processors: dict[tuple[str, str], Processor] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Job:
    """It travels in the job graph and in elements, so it holds no secret and nothing large."""

    output: str
    run: str
    rounds: tuple[str, ...]
    options: credentials.Options = field(hash=False)
    version: str = recordbeam.__version__

    @classmethod
    def start(cls, storage: Storage, plan: Plan) -> Job:
        """Stores the plan for the workers."""
        assert plan.recipe.output is not None
        job = cls(
            plan.recipe.output,
            run_prefix(plan.base) + uuid.uuid4().hex[8:],
            tuple(plan.rounds),
            credentials.public(storage.options),
        )
        storage.write(job.url("plan"), documents.dump(plan), durable=False)
        return job

    @contextlib.contextmanager
    def monitored(self, storage: Storage) -> Iterator[Monitor]:
        """Lets the workers in this process report, be stopped, and use the secret options."""
        _monitors[self.run] = Monitor(storage.options)
        try:
            yield _monitors[self.run]
        finally:
            del _monitors[self.run]
            self.forget()

    @property
    def monitor(self) -> Monitor:
        return _monitors.get(self.run) or Monitor(self.options)

    @property
    def storage(self) -> Storage:
        if self.version != recordbeam.__version__:
            raise RunnerError(
                f"a worker has recordbeam {recordbeam.__version__}, but the job was started with "
                f"{self.version}. Install the same version on the workers."
            )
        return Storage(self.monitor.options)

    @property
    def folder(self) -> str:
        return f"_work/runs/{self.run}"

    def url(self, name: str) -> str:
        return f"{self.output}/{self.folder}/{name}.json"

    def clear(self, storage: Storage, keep: Sequence[str] = ()) -> None:
        """Deletes the files of this run."""
        names = storage.tree(f"{self.output}/{self.folder}")
        storage.delete(self.output, [f"{self.folder}/{n}" for n in names if n not in keep])

    def processor(self, stage: str) -> Processor:
        """For the plan that a round starts with. A process loads it once, and keeps only a few."""
        with _loading:
            if (self.run, stage) not in _processors:
                storage, url = self.storage, self.url(stage)
                try:
                    plan = documents.parse(Plan, storage.read(url), shown(url))
                except NoInputError:
                    raise StorageError(
                        f"{shown(url)} is out of this worker's reach, or was removed. Check that "
                        "workers can read the output, and that nothing else cleans _work/."
                    ) from None
                self.forget()
                for key in list(_processors)[:-3]:
                    del _processors[key]
                _processors[self.run, stage] = Processor(storage, plan)
            return _processors[self.run, stage]

    def forget(self) -> None:
        for key in [key for key in list(_processors) if key[0] == self.run]:
            _processors.pop(key, None)


@dataclass(frozen=True)
class Memo:
    """The results of one round, by key, under _work/<round>/. They outlive the run that made them.

    A file has the keys on its first line, and then one result a line.
    """

    storage: Storage
    output: str
    round: str

    def save(self, keys: Sequence[str], results: Sequence[Any], kind: Any) -> None:
        lines = [json.dumps(keys).encode(), *(documents.dump(result, kind) for result in results)]
        data = b"\n".join([*lines, b""])
        self.storage.write(
            f"{self.output}/_work/{self.round}/{documents.digest(data)}.jsonl", data, durable=False
        )

    def find(self, keys: Sequence[str]) -> Iterator[tuple[str, str, bytes]]:
        """(file, key, JSON) for every stored result that has one of these keys."""
        folder, wanted = f"_work/{self.round}", set(keys)
        names = [
            f"{folder}/{n}"
            for n in self.storage.tree(f"{self.output}/{folder}")
            if n.endswith(".jsonl")
        ]

        def read(name: str) -> bytes:
            with contextlib.suppress(NoInputError):
                data = self.storage.read(f"{self.output}/{name}")
                if name.endswith(f"/{documents.digest(data)}.jsonl"):  # Else a power cut tore it.
                    return data
            return b"[]\n"

        for start in range(0, len(names), 16):
            some = names[start : start + 16]
            for name, data in zip(some, self.storage.each(self.output, read, some), strict=True):
                header, *lines = data.split(b"\n")
                pairs = zip(json.loads(header), lines, strict=False)
                yield from ((name, key, line) for key, line in pairs if key in wanted)
