"""Recognising inputs whose rows are images that another file names."""

from dataclasses import dataclass, field, replace

from recordbeam.formats.images.lists import ListReader
from recordbeam.formats.reader import Input, Layout, Task
from recordbeam.formats.registry import by_extension
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import File, Storage


@dataclass(frozen=True)
class Listing:
    """The format and the inputs to build from. Without `tasks`, its reader cuts them."""

    format: str
    inputs: list[Input]
    tasks: list[Task] = field(default_factory=list)
    annotations: list[File] = field(default_factory=list)  # More files that the result rests on.
    warnings: list[str] = field(default_factory=list)
    classes: list[str] | None = None
    layout: Layout | None = None  # If set, no reader has to describe the inputs.


def list_images(
    storage: Storage, recipe: Recipe, inputs: list[Input], classes: list[str] | None = None
) -> Listing | None:
    """None for any other input. Otherwise it has taken care of --labels.

    `classes` are those of an earlier dataset, whose ids must be kept.
    """
    if lists := _lists_among(recipe, inputs):
        return Listing("lst", lists, ListReader(storage, recipe, "lst").list_tasks(lists))
    return None


def _lists_among(recipe: Recipe, inputs: list[Input]) -> list[Input]:
    """The .lst files that INPUTs name, each by itself or with none but others of its kind."""
    if (format := (recipe.format or "").lower()) not in ("", "lst"):
        return []
    paths = {path: number for number, path in enumerate(recipe.inputs)}

    def is_list(input: Input) -> bool:
        found = by_extension(input.name)
        return bool(found and found.name == "lst") or bool(format and input.file.url in paths)

    if not (lists := [input for input in inputs if ".lst" in input.name.lower() or format]):
        return []
    mixed = {input.argument for input in inputs if not is_list(input)}
    return [
        replace(input, argument=paths.get(input.file.url, input.argument))
        for input in filter(is_list, lists)
        if format or input.file.url in paths or input.argument not in mixed
    ]
