"""Setting up the runner that a build names, and running its job there. A file for each runner."""

import importlib
from typing import Any

from recordbeam.pipelines import flags
from recordbeam.pipelines.runners.base import Runner
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import Storage

__all__ = ["Runner", "choose"]

_CLASSES = {
    "DirectRunner": "Local",
    "DataflowRunner": "Dataflow",
    "FlinkRunner": "Flink",
    "PortableRunner": "Portable",
    "DaskRunner": "Dask",
}


def choose(recipe: Recipe, storage: Storage, beam_options: Any) -> Runner:
    name, options = flags.parse(recipe.runner, beam_options)
    # Only the chosen runner is imported, since each needs libraries of its own.
    module = importlib.import_module(f"{__name__}.{_CLASSES[name].lower()}")
    runner: Runner = getattr(module, _CLASSES[name])(name, options, recipe, storage)
    return runner
