"""Builds of images and of existing records, where columns give at most the label."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recordbeam.errors import UsageError
from recordbeam.formats.batch import Packed
from recordbeam.formats.reader import Layout
from recordbeam.recipe.options import Recipe, flag, group
from recordbeam.wire import mxnet
from recordbeam.wire.rows import Blobs, Rows, Stack
from recordbeam.wire.spans import Array

_OF_COLUMNS = (*group("Columns", "Features"), "dtype", "label_dtype", "sparse", "split_by")
_OF_IMAGES = ("no_label", "classes", "positive", "like", "refit")


def refuse_options(recipe: Recipe, layout: Layout, where: str) -> None:
    """Raises for an option that would have no effect, or a wrong one."""
    stored = layout.format == "recordio"
    for name in recipe.given(*_OF_COLUMNS):
        if name not in (("refit",) if stored else _OF_IMAGES):
            what = "records that pass through unchanged" if stored else "images"
            raise UsageError(f"{flag(name)} does not apply to {where}: these are {what}.")
    if recipe.no_label and (others := recipe.given("stratify", "algorithm")):
        raise UsageError(f"{flag(next(iter(others)))} needs labels, so leave out --no-label.")
    if recipe.center_crop and recipe.algorithm == "object-detection":
        raise UsageError("--center-crop would move the images under their boxes. Leave it out.")


def records_of(packed: Packed, labels: Rows, good: Array) -> tuple[Rows, Blobs]:
    """The tensors and the frames of a batch's good rows, whose labels are given."""
    every, blobs = len(good) == len(packed.blobs), packed.blobs
    blobs = blobs if every else blobs.take(good)
    if packed.tensors is not None:
        return packed.tensors if every else packed.tensors.take(good), blobs
    assert packed.ids is not None
    if not labels.labels:  # MXNet's header always has one.
        labels = replace(labels, labels={"values": Stack(np.zeros((len(good), 1), np.float32))})
    return labels, mxnet.encode(labels.labels["values"], packed.ids[good].tolist(), blobs)
