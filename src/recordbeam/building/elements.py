"""Rows that come from a pipeline instead of files: batching them into a build's own steps."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from recordbeam.building import processing
from recordbeam.building.plan import Plan
from recordbeam.building.planning import with_roles, with_state
from recordbeam.building.processing import Converted, Processor, Records
from recordbeam.building.receipts import Receipt
from recordbeam.building.rounds import with_shards
from recordbeam.building.writer import Writer
from recordbeam.checks.facts import Facts
from recordbeam.checks.rules import rules_for
from recordbeam.dataset import documents, versions
from recordbeam.dataset.locate import find_dataset
from recordbeam.dataset.output import Output, identity
from recordbeam.errors import DataError, NoInputError, UsageError
from recordbeam.features.state import State
from recordbeam.features.tally import Tally
from recordbeam.formats.arrow_columns import describe_column
from recordbeam.formats.batch import BATCH_BYTES, TableBatch
from recordbeam.formats.reader import Input, Layout, Task
from recordbeam.planning.job import Job
from recordbeam.reading.sample import Sample, is_record
from recordbeam.recipe.options import DATASET_OPTIONS, Recipe, group
from recordbeam.storage.credentials import redact
from recordbeam.storage.files import File, Storage
from recordbeam.storage.urls import absolute, shown
from recordbeam.wire import codec
from recordbeam.wire.casting import tensor_dtype
from recordbeam.wire.frames import Place
from recordbeam.wire.rows import Blobs
from recordbeam.wording import listed
from recordbeam.writing import sample_frames

_WHERE = "the PCollection"
_INPUT = Input(File(_WHERE, 1), _WHERE, _WHERE)
_FORMAT = "parquet"  # Its batches are Arrow tables as they come, as these are.
_REFUSED = (
    *group("Input", "Images"),
    *("inputs", "shuffle", "stratify", "runner", "workers", "dry_run", "json", "quiet"),
)
_FOR_COLUMNS = (*group("Columns", "Features"), "sparse", "split_by")
_FEWEST_ROWS, _MOST_ROWS = 256, 16384  # Of Python objects, held for one batch.


@dataclass(frozen=True)
class Written:
    """What one bundle wrote, and how it read its columns, if it had any."""

    receipt: Receipt
    state: State | None
    warnings: list[str]


def check_options(recipe: Recipe) -> None:
    if not recipe.output:
        raise UsageError("WriteToRecordIO needs the path of its output folder.")
    for path in (recipe.output, recipe.like or ""):
        if redact(path) != path:
            raise UsageError(f"{redact(path)}: give credentials in storage_options, not in a URL.")
    for name in recipe.given(*_REFUSED):
        raise UsageError(f"WriteToRecordIO takes no {name}=. It applies to builds from files.")
    if len(recipe.split) > 1 and not (recipe.id or recipe.split_by or recipe.like):
        raise _unnumbered()
    if recipe.algorithm:
        rules_for(recipe.algorithm, recipe.objective)


def _unnumbered() -> UsageError:
    return UsageError(
        "the rows of a PCollection have no numbers, so split= needs id= or split_by=."
    )


def plan_for(storage: Storage, recipe: Recipe) -> Plan:
    url = absolute(recipe.output or "")
    dataset = Output.look(storage, url, recipe.versioned).dataset
    plan = Plan(
        recipe=replace(recipe, output=url, format=_FORMAT),
        recorded=recipe.given(*DATASET_OPTIONS),
        build_key=uuid.uuid4().hex,
        base=identity(dataset),
        rounds=["arrange"],
        inputs=[_INPUT],
        tasks=[Task(_INPUT, 0, 1)],
    )
    if recipe.like:
        like = absolute(recipe.like)
        return with_state(
            storage, plan, find_dataset(storage, like)[0] or versions.require(storage, like)
        )
    if dataset and recipe.versioned and not recipe.refit and "state" in dataset.manifest.meta:
        return with_state(storage, plan, dataset)
    return plan


class Bundle:
    """Writes the elements of one bundle. `seen` is given each framed batch."""

    def __init__(self, job: Job, seen: Callable[[Converted], None]) -> None:
        self._storage, self._plan, self._seen = job.storage, job.processor("plan").plan, seen
        self._writer = Writer(self._storage, self._plan.recipe)
        self._key, self._batches, self._rows = uuid.uuid4().hex, 0, 0
        self._held: list[Any] = []
        self._kind: Any = None  # Of what is held: Sample, dict, or the schema of tables.
        self._held_bytes, self._room = 0, _FEWEST_ROWS
        self._processors: dict[pa.Schema, Processor] = {}
        self._states: list[State | None] = []

    def add(self, element: Any) -> None:
        kind: Any = dict
        if isinstance(element, pa.Table | pa.RecordBatch):
            kind, element = element.schema, pa.table(element)
        elif isinstance(element, Sample) or is_record(element):
            kind = Sample
        elif hasattr(element, "_asdict"):
            element = element._asdict()
        elif isinstance(element, Mapping):
            element = dict(element)
        else:
            raise UsageError(
                "WriteToRecordIO takes Arrow tables, dicts, beam.Rows, rb.Samples or Records, not "
                f"{type(element).__name__}."
            )
        if type(kind) is not type(self._kind) or kind != self._kind:
            self._flush()
        self._kind = kind
        self._held.append(element)
        self._held_bytes += element.nbytes if isinstance(element, pa.Table) else 0
        if len(self._held) >= self._room or self._held_bytes >= BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        held, self._held, self._held_bytes, size = self._held, [], 0, 1
        if not held:
            return
        if self._kind is Sample:
            batches = self._of_samples(held)
        else:
            batches = self._of_table(_table(held) if self._kind is dict else pa.concat_tables(held))
        for batch in batches:
            self._writer.add(self._key, (self._batches, self._batches + 1), False, batch)
            self._batches, size = self._batches + 1, size + batch.nbytes
            self._seen(batch)
        # A number takes about eight times the memory in Python that it does in a record.
        self._room = min(max(len(held) * BATCH_BYTES // (2 * size), 16), _MOST_ROWS)

    def _of_samples(self, samples: list[Any]) -> Iterator[Converted]:
        recipe = self._plan.recipe
        for name in recipe.given(*_FOR_COLUMNS):
            raise UsageError(f"{name}= is for columns, but samples have their tensors already.")
        self._states = [_agreed([*self._states, None])]
        types = (t and tensor_dtype(t) for t in map(recipe.given().get, ("dtype", "label_dtype")))
        framed = Blobs.concat(list(sample_frames(samples, *types)))
        (channel,), tally = recipe.split, Tally()
        for _, rows in codec.decode_runs(framed, Place(_WHERE)):
            tally.add(
                replace(Tally.of(rows), facts={channel: Facts.of(rows)} if recipe.algorithm else {})
            )
        yield Converted({channel: Records(framed)}, tally)

    def _of_table(self, table: pa.Table) -> Iterator[Converted]:
        if not len(table):
            return
        if table.schema not in self._processors:
            self._processors[table.schema] = self._processor(table)
        processor = self._processors[table.schema]
        table = table.rename_columns(processor.source.layout.names)
        table = table.select(list(processor.converter.wanted))
        step = max(1, len(table) * BATCH_BYTES // max(table.nbytes, 1))
        for start in range(0, len(table), step):
            part, first = table.slice(start, step).combine_chunks(), self._rows
            self._rows += len(part)
            batch = TableBatch(part, np.arange(first, self._rows))
            yield from map(processing.frame, processor.convert(0, 0, batch))

    def _processor(self, table: pa.Table) -> Processor:
        names = table.column_names
        if len(set(names)) < len(names):
            raise DataError(f"{_WHERE}: the columns {listed(names)} need different names.")
        layout = Layout(_FORMAT, [describe_column(name, table[name]) for name in names])
        plan = with_roles(self._plan, layout)
        recipe, state = plan.recipe, plan.state
        assert state is not None
        if not state.fitted:
            raise UsageError(
                "WriteToRecordIO sees each row once, so it cannot fit categories, classes or "
                "means. Pass like= a dataset that was built with these options, or use hash= and "
                "a list of classes=."
            )
        if len(recipe.split) > 1 and not (state.columns.id or recipe.split_by):
            raise _unnumbered()
        self._states = [_agreed([*self._states, state])]
        # The writer refuses bad rows. A processor would first ask whether their file changed.
        return Processor(self._storage, replace(plan, recipe=replace(recipe, max_bad_rows="100%")))

    def finish(self) -> Written | None:
        self._flush()
        if not self._batches:
            return None
        (receipt,) = self._writer.finish()
        warnings = [note for own in self._processors.values() for note in own.plan.warnings]
        return Written(receipt, self._states[0], warnings)

    def discard(self) -> None:
        self._writer.discard()


def _table(rows: list[dict[Any, Any]]) -> pa.Table:
    """Every key is a column. Table.from_pylist would drop those that the first row lacks."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        try:
            columns[str(name)] = pa.array([row.get(name) for row in rows])
        except (pa.ArrowException, OverflowError) as error:
            raise DataError(
                f'{_WHERE}: the values of "{name}" do not make one column: {error!s:.200}. Give '
                "them one type."
            ) from None
    if not columns:
        raise DataError(f"{_WHERE}: a row has no columns.")
    return pa.table(columns)


def _agreed(states: list[State | None]) -> State | None:
    """Workers read the columns apart from each other, and must all have read them alike."""
    first = states[0]
    for other in states[1:]:
        if (first and (first.columns, first.sparse)) != (other and (other.columns, other.sparse)):
            one, two = (
                listed([f"{b.name}[{b.width}]" for b in own.blocks()]) if own else "samples"
                for own in (first, other)
            )
            raise DataError(
                f"{_WHERE}: some rows give {one} and others {two}. Give every row the same "
                "columns and types, and fix their order with features=."
            )
    return first


def collect(job: Job, written: Iterable[Written]) -> None:
    """Stores the plan of the arrange round, from the receipt of every bundle."""
    storage = job.storage
    if storage.stat(job.url("outcome")) or storage.stat(job.url("arrange")):
        return
    bundles = sorted({own.receipt.key: own for own in written}.items())
    if not bundles:
        raise NoInputError(f"{_WHERE} has no rows, so {shown(job.output)} is left as it was.")
    plan = replace(
        job.processor("plan").plan,
        inputs=[],
        state=_agreed([own.state for _, own in bundles]),
        warnings=sorted({note for _, own in bundles for note in own.warnings}),
        tasks_run=len(bundles),
    )
    plan = with_shards(plan, [own.receipt for _, own in bundles])
    storage.write(job.url("arrange"), documents.dump(plan), durable=False)
