"""Planning, on the launcher: list the input, look at its first rows, and cut it into tasks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from recordbeam import limits
from recordbeam.building.packing import too_much_to_shuffle
from recordbeam.building.plan import REVISION, Plan
from recordbeam.building.processing import Processor
from recordbeam.dataset import documents, versions
from recordbeam.dataset.locate import find_dataset
from recordbeam.dataset.manifest import read_entry
from recordbeam.dataset.versions import Snapshot
from recordbeam.errors import UsageError
from recordbeam.features import pass_through
from recordbeam.features.roles import apply_state, assign_roles
from recordbeam.features.state import State
from recordbeam.formats.images.listing import Listing, list_images
from recordbeam.formats.inputs import list_inputs, no_rows
from recordbeam.formats.reader import Input, Layout
from recordbeam.formats.registry import input_format
from recordbeam.formats.source import Source
from recordbeam.recipe.loading import make_recipe
from recordbeam.recipe.options import DATASET_OPTIONS, STATE_OPTIONS, Recipe, flag, group
from recordbeam.recipe.selection import Selector
from recordbeam.storage.credentials import redact
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import absolute, shown
from recordbeam.wording import listed


def survey(storage: Storage, recipe: Recipe) -> Plan:
    """Lists the inputs and keys the build, without reading any of their rows."""
    if not recipe.inputs:
        raise UsageError("there is no input. Name a file, a folder or a glob.")
    paths = {
        n: getattr(recipe, n) for n in ("output", "labels", "schema", "like") if getattr(recipe, n)
    }
    for path in (*recipe.inputs, *paths.values()):
        if redact(path) != path:
            raise UsageError(
                f"{redact(path)}: a URL with a password or a query would be stored with the "
                "dataset. Give credentials with --storage-option, or in the environment."
            )
    recorded = recipe.given(*DATASET_OPTIONS)
    urls: dict[str, Any] = {name: absolute(path) for name, path in paths.items()}
    recipe = replace(recipe, inputs=[*map(absolute, recipe.inputs)], **urls)
    beside = (f"{recipe.output}/",) * bool(recipe.output)
    inputs = [
        input
        for input in list_inputs(storage, recipe.inputs)
        if not input.file.url.startswith(beside)
        and input.file.url not in (recipe.labels, recipe.schema)
    ]
    if not inputs:
        raise no_rows(shown(recipe.inputs[0]))
    listing = list_images(storage, recipe, inputs) or Listing("", inputs)
    inputs, tasks = listing.inputs, listing.tasks
    labels = list_inputs(storage, [recipe.labels]) if recipe.labels and not listing.format else []
    if len(labels) > 1:
        raise UsageError(f"--labels takes one file, but {recorded['labels']} names {len(labels)}.")
    named = {file.url: file for task in tasks for file in task.files if file.size >= 0}
    schema = None
    if recipe.schema:
        from recordbeam.convert.schema import Schema

        schema = Schema.load(recipe.schema, storage.options).to_dict()
    plan = Plan(
        recipe=recipe,
        recorded=recorded,
        inputs=inputs,
        labels=labels[0] if labels else None,
        schema=schema,
        tasks=tasks,
        named=[*named.values(), *listing.annotations],
        format=listing.format,
        classes=listing.classes,
        warnings=listing.warnings,
    )
    if recipe.like:
        like = find_dataset(storage, recipe.like)[0] or versions.require(storage, recipe.like)
        plan = with_state(storage, plan, like)
    files = [
        (file.url, file.size, file.stamp)
        for file in (*(input.file for input in (*inputs, *labels)), *plan.named)
    ]
    state = plan.frozen and documents.dump(plan.frozen)
    return replace(plan, build_key=documents.digest(REVISION, recorded, files, schema, state))


def with_state(storage: Storage, plan: Plan, dataset: Snapshot) -> Plan:
    """The plan, frozen to a dataset's state and the options that it stands for."""
    recipe, where = plan.recipe, shown(dataset.root)
    files = [input.file for input in plan.inputs if input.file.size] or [plan.inputs[0].file]
    format = input_format(storage, files, plan.format or recipe.format)
    if format.name == "recordio":  # Nothing is encoded, so there is nothing to hold fixed.
        return plan
    if not (entry := dataset.manifest.meta.get("state")):
        raise UsageError(f"{where} was not built from columns, so it has no encoding to apply.")
    state = documents.parse(State, read_entry(storage, dataset.root, entry), where)
    if (format.name in ("images", "lst")) == bool(state.columns.features):
        kinds = "tables or arrays" if state.columns.features else "images"
        raise UsageError(f"{where} was built from {kinds}, so it does not fit {format.name} input.")
    given = recipe.given(*STATE_OPTIONS)
    if recipe.like:
        own = {name: given.pop(name) for name in ("no_label", "drop") if name in given}
        differing = [name for name, value in given.items() if state.options.get(name) != value]
        remedy = "--like brings that dataset's options: leave it out"
    else:
        own, names = {}, {*given, *state.options}
        differing = sorted(name for name in names if state.options.get(name) != given.get(name))
        remedy = "A version keeps the columns of the one before: pass --refit to start afresh"
    if differing:
        was = state.options.get(differing[0], "not given")
        raise UsageError(f"{flag(differing[0])} differs from that of {where} ({was}). {remedy}.")
    # Options about the file's spelling carry over only to files that can take them.
    takes = format.options
    stored = make_recipe(
        {k: v for k, v in dataset.manifest.recipe.items() if k in ("decimal", "quote", "encoding")}
    )
    options = {
        **(stored.given() if recipe.like else {}),
        **recipe.given("decimal", "quote", "encoding"),
    }
    options |= make_recipe(state.options).given()
    if state.index_base is not None:
        options |= {"index_base": state.index_base, "feature_dim": next(state.blocks()).width}
    options = {n: v for n, v in options.items() if n in takes or n not in group("Input", "Images")}
    if "drop" in own:
        own["drop"] = [*options.get("drop", []), *own["drop"]]
    return replace(plan, recipe=replace(recipe, **(options | own)), frozen=state, refitted=False)


def lay_out(storage: Storage, plan: Plan) -> Plan:
    """Adds the layout, the columns' roles, the tasks and the rounds that the build needs."""
    recipe = plan.recipe
    size = sum(input.file.size for input in plan.inputs)
    if recipe.shuffle and size > 4 * limits.SHUFFLE_BYTES:
        raise too_much_to_shuffle(f"{size:,} bytes of input")
    known = plan.frozen.known_columns if plan.frozen else []
    if plan.schema and not known:
        known = [[column["name"] for column in plan.schema["columns"]]]
    source = Source.describe(storage, recipe, plan.inputs, plan.labels, known, plan.format)
    layout, selection = source.layout, source.reader.select(plan.inputs)
    if layout.packed:
        pass_through.refuse_options(recipe, layout, shown(recipe.inputs[0]))
    tasks = plan.tasks or list(source.reader.tasks(selection.inputs))
    plan = replace(
        plan,
        inputs=selection.inputs,
        tasks=tasks,
        content_type=layout.packed or plan.content_type,
        inherited=selection.state if layout.format == "recordio" else None,
        warnings=[*plan.warnings, *selection.warnings],
    )
    plan = with_roles(plan, layout)
    assert plan.state is not None
    if (classes := plan.classes or selection.classes) and not (
        plan.state.classes or plan.state.positive
    ):
        plan = replace(plan, state=replace(plan.state, classes=classes, fitted=True))
    assert plan.state is not None
    Processor(storage, plan).check()
    needed = {
        "scan": any(map(source.reader.needs_scan, tasks)),
        "count": recipe.stratify,
        "fit": not plan.state.fitted,
        "write": True,
        "arrange": True,
    }
    empty = [input.shown for input in plan.inputs if not input.file.size]
    if empty and layout.format != "images":  # An empty image is a bad row.
        plan = replace(
            plan, warnings=[*plan.warnings, f"{listed(empty, 3)}: empty, so passed over."]
        )
    return replace(plan, rounds=[name for name, wanted in needed.items() if wanted])


def with_roles(plan: Plan, layout: Layout) -> Plan:
    recipe, where = plan.recipe, _first(plan.inputs).shown
    if not plan.frozen:
        return replace(plan, layout=layout, state=assign_roles(recipe, layout, where))
    labels = (
        False
        if recipe.no_label and not plan.frozen.options.get("no_label")
        else None
        if recipe.like and not layout.packed
        else True
    )
    state, layout, ignored = apply_state(plan.frozen, layout, where, labels=labels)
    dropped = Selector(layout.names).select(recipe.drop, None)
    warnings = plan.warnings
    if layout.table and (ignored := [name for name in ignored if name not in dropped]):
        note = f"{where}: the dataset was built without {listed(ignored)}, so that is left out."
        warnings = list(dict.fromkeys([*warnings, note]))
    return replace(plan, layout=layout, state=state, warnings=warnings)


def _first(inputs: list[Input]) -> Input:
    return next((input for input in inputs if input.file.size), inputs[0])
