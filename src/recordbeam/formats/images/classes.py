"""Settling the classes of annotations, and leaving out the boxes and images that have none."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from recordbeam import limits
from recordbeam.errors import DataError, UsageError
from recordbeam.formats.images.annotations import FLAGS, Annotation, Annotations
from recordbeam.recipe.options import Recipe
from recordbeam.wording import counted, listed


def settle(recipe: Recipe, found: Annotations, earlier: list[str] | None, where: str) -> None:
    """Gives `found` its final classes: an earlier dataset's, those of --classes, or its own."""
    chosen = [] if recipe.classes == ["auto"] else recipe.classes
    if chosen and (found.boxes or found.several):
        _keep_only(found, chosen, where)
    found.classes = earlier or chosen or found.classes
    if len(found.classes or ()) > limits.CLASSES:
        raise DataError(f"{where}: more than the limit of {limits.CLASSES:,} classes. Check it.")
    if recipe.stratify:
        _stratify(found)


def names_of(found: Annotations, row: Annotation) -> Sequence[str] | None:
    """The row's classes, if a row can have several."""
    if found.boxes:
        return row.classes or []
    cells = row.cells or {}
    if found.several:
        return cells.get(found.several) or []
    labels = [column.name for column in found.columns if column.label]
    if len(labels) > 1 and found.classes:
        return [name for name in labels if FLAGS.get(str(cells.get(name)).strip().lower())]
    return None


def _keep_only(found: Annotations, chosen: list[str], where: str) -> None:
    wanted = set(chosen)
    if wanted.isdisjoint(found.classes or ()):
        raise UsageError(
            f"--classes names none of the classes of {where}, which are "
            f"{listed(found.classes or [])}. Check their spelling."
        )
    others: collections.Counter[str] = collections.Counter()
    for row in found.rows:
        names = names_of(found, row) or []
        others.update(name for name in names if name not in wanted)
        kept = [at for at, name in enumerate(names) if name in wanted]
        if row.corners:
            row.corners = [value for at in kept for value in row.corners[4 * at : 4 * at + 4]]
            row.classes = [names[at] for at in kept]
        elif names and row.cells:
            row.cells[found.several] = [names[at] for at in kept]
    if others:
        found.warnings.append(
            f"left out {counted(others.total(), 'label')} of classes that --classes does not "
            f"name: {listed([name for name, _ in others.most_common()], 5)}."
        )


def _stratify(found: Annotations) -> None:
    """An image of several classes counts as the rarest, so that each channel gets its share."""
    lists = [names_of(found, row) for row in found.rows]
    counts = collections.Counter(name for names in lists for name in set(names or ()))
    for row, names in zip(found.rows, lists, strict=True):
        if names is not None:
            row.stratum = min(names, key=lambda name: (counts[name], name), default="(none)")
