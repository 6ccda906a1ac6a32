"""--dry-run: the columns' roles, a few encoded rows and the estimated size, from a sample."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

from recordbeam.building.packing import shard_count
from recordbeam.building.plan import Plan
from recordbeam.building.processing import Processor, frame
from recordbeam.building.rounds import ScanRound
from recordbeam.checks import payloads
from recordbeam.dataset.columns import Block
from recordbeam.features.fitting import fitted_state
from recordbeam.features.tally import Tally
from recordbeam.formats.inputs import no_rows
from recordbeam.storage.files import Storage
from recordbeam.summary.result import BuildResult, ChannelResult
from recordbeam.summary.warnings import warnings_about
from recordbeam.wire.frames import Place
from recordbeam.wire.rows import Blobs, Rows, Stack

_SAMPLE_BATCHES, _SAMPLE_TASKS, _SHOWN = 4, 8, 12


def preview(storage: Storage, plan: Plan) -> BuildResult:
    recipe, tasks = plan.recipe, plan.tasks
    size = sum(task.size for task in tasks)
    firsts = [task for task in tasks if not task.start]
    sample = firsts[:: math.ceil(len(firsts) / _SAMPLE_TASKS)]
    plan = replace(plan, tasks=sample, recipe=replace(recipe, split={"train": 1.0}))
    if "scan" in plan.rounds:
        scan = ScanRound(Processor(storage, plan))
        scanned = scan.fold(
            (number, scan.work(number, lambda share: None)) for number in scan.keyed()
        )
        plan = replace(scanned, tasks=sample) if not all(task.whole for task in sample) else scanned
        plan = replace(plan, tasks=[replace(task, end=task.input.file.size) for task in plan.tasks])
    processor, most = Processor(storage, plan), max(1, _SAMPLE_BATCHES // len(sample))
    batches = [list(itertools.islice(processor.parse(n), most)) for n in range(len(plan.tasks))]
    assert plan.state is not None
    if not plan.state.fitted:
        evidence = (processor.fit(number, iter(own)) for number, own in enumerate(batches))
        plan = replace(plan, state=fitted_state(processor.converter, evidence))
        processor = Processor(storage, plan)
    tally, stored, examples = Tally(), 0, list[Rows]()
    for number, own in enumerate(batches):
        for converted in (
            c for i, batch in enumerate(own) for c in processor.convert(number, i, batch)
        ):
            tally.add(converted.tally)
            stored += frame(converted).nbytes
            examples = examples or [_rows(r.rows) for r in converted.channels.values()]
    if not tally.rows_read:
        raise no_rows(plan.inputs[0].shown)
    # A compressed file does not tell how far it has been read, so it counts as read to its end.
    read = sum(
        t.size * (own[-1].done or 1 if own else 1)
        for t, own in zip(plan.tasks, batches, strict=True)
    )
    scale, written = size / read, tally.rows_read - tally.rows_rejected
    channels = {
        name: ChannelResult(
            f"{recipe.output or 'OUT'}/{name}",
            round(written * scale * share),
            recipe.shards or shard_count(stored * scale * share, recipe.shard_size),
            round(stored * scale * share),
        )
        for name, share in recipe.split.items()
    }
    lines = [*_roles(plan), "", *_examples(examples[0] if examples else Rows(0)), ""]
    lines.append(
        f"From a sample of {tally.rows_read:,} rows. Sizes are estimates, and categories, "
        "classes and widths may grow."
    )
    assert plan.state is not None
    return BuildResult(
        changed=False,
        feature_dim=tally.feature_dim,
        content_type=plan.content_type,
        rows_read=round(tally.rows_read * scale),
        rows_written=round(written * scale),
        rows_rejected=round(tally.rows_read * scale) - round(written * scale),
        tasks_run=0,
        tasks_reused=0,
        channels=channels,
        classes=plan.state.classes,
        index_base=plan.state.index_base,
        warnings=[*plan.warnings, *warnings_about(tally, plan.state, plan.refitted)],
        preview="\n".join(lines),
    )


def _rows(records: Rows | Blobs) -> Rows:
    if isinstance(records, Rows):
        return records
    return next(payloads.runs([(Place(), records.take(slice(0, 3)))]))[1]


def _role(block: Block) -> str:
    steps = [f"fill {block.fill}"] * (block.fill is not None)
    steps += [step for step in ("clip", "log1p", "standardize") if getattr(block, step)]
    kinds = {
        "one_hot": f"one-hot, {len(block.categories or ())} categories and unseen",
        "hash": f"hashed into {block.width} buckets",
        "vector": f"vector of {block.width or 'any length'}",
    }
    return ", ".join([kinds.get(block.kind, block.kind), *steps])


def _roles(plan: Plan) -> list[str]:
    assert plan.state is not None and plan.layout is not None
    if plan.layout.format == "recordio":
        return ["The records pass through unchanged."]
    columns, roles = plan.state.columns, dict[str, list[str]]()
    for group, tensors in (("feature", columns.features), ("label", columns.labels)):
        for tensor, blocks in tensors.items():
            for block in blocks:
                role = group if tensor == "values" else f'{group} "{tensor}"'
                for name in block.hashed or [block.name]:
                    roles.setdefault(name, []).append(f"{role}: {_role(block)}")
    if columns.id:
        roles.setdefault(columns.id, []).append("id")
    names = [c.name for c in plan.layout.columns]
    width = min(max(map(len, names)), 30)
    lines = [f"  {name:{width}}  {'; '.join(roles.get(name, ['dropped']))}" for name in names]
    if len(lines) > 100:
        lines[80:-10] = [f"  ... {len(lines) - 90:,} more"]
    return [f"Columns of {plan.layout.format}:", *lines]


def _values(stack: Stack) -> str:
    values = [f"{value:g}" for value in stack.values.reshape(-1)[:_SHOWN].tolist()]
    if stack.keys is not None:
        values = [
            f"{key}:{value}"
            for key, value in zip(stack.keys[:_SHOWN].tolist(), values, strict=True)
        ]
    return "[" + " ".join(values) + (" ..." if stack.values.size > _SHOWN else "") + "]"


def _examples(rows: Rows) -> list[str]:
    lines = ["First records:"]
    for i in range(min(len(rows), 3)):
        row = rows.take(slice(i, i + 1))
        parts = [
            f"{group if name == 'values' else name}={_values(stack)}"
            for group, name, stack in row.stacks()
        ]
        lines.append(
            "  " + " ".join(parts + ([f"uid={row.uids[0].decode()!r}"] if row.uids else []))
        )
    return lines
