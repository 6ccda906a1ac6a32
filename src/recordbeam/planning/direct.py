"""An input's rows in this process, through the build's own steps, with nothing written."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from recordbeam.building.plan import Plan
from recordbeam.building.planning import lay_out, survey
from recordbeam.building.processing import Processor, bad_rows_error
from recordbeam.building.rounds import ROUNDS
from recordbeam.errors import RecordbeamWarning, UsageError
from recordbeam.features.tally import Tally
from recordbeam.recipe.loading import make_recipe
from recordbeam.recipe.options import flag, group
from recordbeam.storage.files import Storage
from recordbeam.summary.warnings import warnings_about
from recordbeam.wire.rows import Blobs, Rows

_ONLY_FOR_BUILDS = [
    name
    for name in group("Output", "Run")
    if name not in ("dtype", "label_dtype", "sparse", "max_bad_rows")
]


def prepared(storage: Storage, plan: Plan) -> Processor:
    """Runs the rounds that come before writing."""
    for name in plan.rounds[: plan.rounds.index("write")]:
        round = ROUNDS[name](Processor(storage, plan))
        plan = round.fold(
            (number, round.work(number, lambda share: None)) for number in round.keyed()
        )
    return Processor(storage, plan)


class Inputs:
    """The tasks of an input, each of which can be read any number of times."""

    def __init__(self, processor: Processor) -> None:
        self._storage, self._plan = processor.storage, processor.plan
        self._processor: Processor | None = processor
        self._tallies: dict[int, Tally] = {}
        self._accounted = False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_processor": None}

    @property
    def packed(self) -> str:
        """The content type, if its rows come as framed records."""
        return self._plan.layout.packed if self._plan.layout else ""

    def __len__(self) -> int:
        return len(self._plan.tasks)

    def rows(self, number: int) -> Iterator[Rows]:
        return (rows for rows in self.records(number) if isinstance(rows, Rows))

    def records(self, number: int) -> Iterator[Rows | Blobs]:
        """The good rows of one task. Once every task has been read, the build's warnings come."""
        processor = self._processor = self._processor or Processor(self._storage, self._plan)
        tally = Tally()
        for batch_number, batch in enumerate(processor.parse(number)):
            for converted in processor.convert(number, batch_number, batch):
                tally.add(converted.tally)
                yield from (records.rows for records in converted.channels.values())
        self._tallies[number] = tally
        if not self._accounted and len(self._tallies) == len(self):
            self._account(processor)  # If it raises, it does so again on the next pass.
            self._accounted = True

    def _account(self, processor: Processor) -> None:
        plan, total = self._plan, Tally()
        for number in range(len(self)):
            total.add(self._tallies[number])
        processor.source.check_labels(plan.inputs[0], total.rows_read)
        if total.rows_rejected > plan.recipe.allowed_bad_rows(total.rows_read):
            raise bad_rows_error(total.first_rejected, plan.recipe.max_bad_rows)
        notes = [
            *plan.warnings,
            *warnings_about(
                replace(total, rows_rejected=0, rows_read=total.rows_read - total.rows_rejected),
                plan.state,
                plan.refitted,
            ),
        ]
        if total.rows_rejected:
            notes.append(
                f"{total.rows_rejected:,} bad rows were left out. The first is "
                f"{total.first_rejected}."
            )
        for note in notes:
            warnings.warn(note, RecordbeamWarning, stacklevel=2)


def open_inputs(source: Any, *, storage_options: Any = None, **options: Any) -> Inputs:
    """Takes a build's Input, Columns and Features options."""
    recipe, storage = make_recipe({**options, "inputs": source}), Storage(storage_options)
    for name in recipe.given(*_ONLY_FOR_BUILDS):
        raise UsageError(f"{flag(name)} is an option of builds, not of reading.")
    return Inputs(prepared(storage, lay_out(storage, survey(storage, recipe))))
