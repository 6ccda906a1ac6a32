"""Giving each input column its role, from the options or from an earlier dataset's state."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from recordbeam import limits
from recordbeam.dataset.columns import Block, Columns
from recordbeam.errors import DataError, UsageError
from recordbeam.features.state import State
from recordbeam.formats.reader import Column, Layout
from recordbeam.formats.spelling import cell_kind
from recordbeam.recipe.options import STATE_OPTIONS, Recipe, flag
from recordbeam.recipe.selection import Selector
from recordbeam.recipe.values import COMPARISON
from recordbeam.wording import listed

_TEXT_ROLES = ("one_hot", "hash")
_NUMBER_STEPS = ("clip", "log1p", "standardize")


def selector_of(layout: Layout) -> Selector:
    return Selector(layout.names, [column.name for column in layout.columns if column.folder])


def assign_roles(recipe: Recipe, layout: Layout, where: str) -> State:
    """The state that the options ask for. Whatever needs the rows is not fitted yet."""
    return _Roles(recipe, layout, where).state()


class _Roles:
    def __init__(self, recipe: Recipe, layout: Layout, where: str) -> None:
        self._recipe, self._layout, self._where = recipe, layout, where
        self._columns = {column.name: column for column in layout.columns}
        self._selector = selector_of(layout)
        self._steps: dict[str, dict[str, Any]] = {}
        for step in (*_TEXT_ROLES, "fill", *_NUMBER_STEPS):
            given = getattr(recipe, step)
            pairs = given.items() if isinstance(given, dict) else ((spec, True) for spec in given)
            self._steps[step] = {
                name: value for spec, value in pairs for name in self._select([spec], step)
            }

    def _select(self, specs: list[str], option: str) -> list[str]:
        return self._selector.select(specs, flag(option))

    def state(self) -> State:
        recipe = self._recipe
        ids = self._select([recipe.id] if recipe.id else [], "id")
        if len(ids) > 1:
            raise UsageError(f"--id takes one column, but matches {listed(ids)}.")
        labels = self._labels()
        named = {n for names in labels.values() for n in names}
        features = {} if self._layout.packed else self._features(named, ids)
        columns = Columns(
            {tensor: self._feature_blocks(names) for tensor, names in features.items()},
            {
                tensor: self._label_blocks(names, tensor == self._main(labels))
                for tensor, names in labels.items()
            },
            ids[0] if ids else None,
        )
        classed = [
            b.name for blocks in columns.labels.values() for b in blocks if b.kind == "class"
        ]
        needs_class = recipe.positive or (recipe.classes and not self._layout.packed)
        if len(classed) > 1 or (needs_class and not classed):
            raise UsageError(
                "text labels, --classes and --positive need exactly one label column of single "
                "values, but the labels are "
                f"{listed(classed or [n for v in labels.values() for n in v]) or 'none'}."
            )
        label_dtype = recipe.label_dtype or ("float64" if recipe.dtype == "float64" else "float32")
        classes = None if recipe.classes in ([], ["auto"]) else recipe.classes
        blocks = [b for tensor in columns.features.values() for b in tensor]
        open_ended = any(b.kind == "one_hot" or b.standardize or b.fill == "mean" for b in blocks)
        return State(
            columns,
            recipe.dtype,
            {n: "int32" if n == "qid" and not self._layout.table else label_dtype for n in labels},
            [name for name, blocks in columns.features.items() if self._is_sparse(name, blocks)],
            self._layout.names,
            recipe.given(*STATE_OPTIONS),
            classes,
            self._layout.details.get("index_base"),
            fitted=not open_ended and not (classed and not classes and not recipe.positive),
        )

    @staticmethod
    def _main(labels: dict[str, list[str]]) -> str | None:
        return "values" if "values" in labels else next(iter(labels), None)

    def _labels(self) -> dict[str, list[str]]:
        recipe, dropped = (
            self._recipe,
            self._select(self._recipe.drop, "drop")
            if self._layout.table
            else self._selector.select(self._recipe.drop, None),
        )
        labels = {
            c.label: [c.name] for c in self._layout.columns if c.label and c.name not in dropped
        }
        if recipe.no_label:
            labels.pop("values", None)
        if recipe.label:
            labels["values"] = self._select(recipe.label, "label")
        for tensor, specs in recipe.label_tensor.items():
            if tensor in labels:
                raise UsageError(f'--label-tensor: the label "{tensor}" exists already.')
            labels[tensor] = self._select(specs, "label_tensor")
        if self._layout.table and not (labels or recipe.no_label or recipe.tensor):
            raise UsageError(
                f"{self._where}: name the label with --label COLUMN, or pass --no-label. "
                f"The columns are {listed(self._layout.names)}."
            )
        return labels

    def _features(self, labels: set[str], ids: list[str]) -> dict[str, list[str]]:
        recipe = self._recipe
        dropped = set(
            self._selector.select(
                recipe.drop, "--drop" if self._layout.details.get("index_base") is None else None
            )
        )
        encoded = {*self._steps["one_hot"], *self._steps["hash"]}
        tensors = {name: self._select(specs, "tensor") for name, specs in recipe.tensor.items()}
        if recipe.features:
            if "values" in tensors:
                raise UsageError("--features and --tensor values=... both define one tensor.")
            tensors["values"] = self._select(recipe.features, "features")
        elif not tensors:
            # An id or a group is a feature only if an option encodes it, or it is a plain number.
            groups = [
                n
                for n in self._select(recipe.split_by, "split_by")
                if self._columns[n].kind in ("text", "other")
            ]
            aside = {*ids, *groups} - encoded
            stepped = {name for step in self._steps.values() for name in step}
            tensors["values"] = [
                c.name
                for c in self._layout.columns
                if not (c.name in labels or c.name in aside or c.label)
                and (not c.folder or c.name in stepped)
            ]
        explicit = {
            n
            for specs in (recipe.features, *recipe.tensor.values())
            for s in specs
            for part in (s, *s.split(","))
            if (n := self._selector.named(part))
        }
        if both := sorted(explicit & (labels | dropped)) or sorted(labels & dropped):
            raise UsageError(f"{listed(both)} cannot be two of label, feature and dropped at once.")
        tensors = {
            t: [n for n in names if n not in dropped and n not in labels]
            for t, names in tensors.items()
        }
        if not all(tensors.values()):
            raise UsageError(
                f"{self._where}: no column is left to be a feature. Check --drop and --label, "
                "and the --delimiter."
            )
        used = {name for names in tensors.values() for name in names}
        for step in self._steps:
            for spec in getattr(recipe, step):
                for part in [spec] if self._selector.named(spec) else spec.split(","):
                    if not used.intersection(self._selector.find(part)):
                        raise UsageError(
                            f'{flag(step)} "{part}" names no feature: it is a label, dropped, '
                            "or not in --features."
                        )
        return tensors

    def _feature_blocks(self, names: list[str]) -> list[Block]:
        blocks, hashed = [], []
        for name in names:
            steps = {step: given[name] for step, given in self._steps.items() if name in given}
            column, fill = self._columns[name], steps.get("fill")
            if roles := [role for role in _TEXT_ROLES if role in steps]:
                clash = [s for s in steps if s not in (roles[0], "fill")] or ["fill"] * (
                    fill == "mean" or (fill is not None and roles == ["hash"])
                )
                if clash or column.kind == "vector":
                    other = f"take {flag(clash[0])}" if clash else "be a list"
                    raise UsageError(f'"{name}" is under {flag(roles[0])}, so it cannot {other}.')
                if roles == ["hash"]:
                    hashed.append(name)
                else:
                    blocks.append(Block(name, "one_hot", fill=fill))
                continue
            alone = len(names) == 1 and bool(self._recipe.tensor)
            block = self._numbers(column, ragged=alone)
            if steps and (block.sparse or block.width is None):
                raise UsageError(
                    f'{flag(next(iter(steps)))} needs "{name}" to be dense and of one length.'
                )
            if fill not in (None, "mean"):
                try:
                    math.floor(float(fill))
                except (ValueError, OverflowError):
                    raise UsageError(f'--fill: "{fill}" is neither a number nor "mean".') from None
            blocks.append(replace(block, **steps))
        if self._recipe.hash_buckets > limits.TENSOR_SIZE // 2:
            raise UsageError(f"--hash-buckets may be at most {limits.TENSOR_SIZE // 2:,}.")
        return blocks + [Block("hash", "hash", self._recipe.hash_buckets, hashed=hashed)] * bool(
            hashed
        )

    def _numbers(self, column: Column, *, ragged: bool) -> Block:
        """A list that is a named tensor by itself keeps each row's length."""
        shape = column.shape
        listed_numbers = column.kind == "vector" and not column.sparse and len(shape or (0,)) == 1
        if shape is None or (ragged and (column.kind == "text" or listed_numbers)):
            return Block(column.name, "vector", None)
        if column.kind == "vector":
            axes = list(shape) if len(shape) > 1 else None
            return Block(column.name, "vector", math.prod(shape), shape=axes, sparse=column.sparse)
        if column.kind in ("number", "boolean"):
            return Block(column.name, "number")
        others = [
            c.name
            for c in self._layout.columns
            if c.kind in ("text", "other") and c.name != column.name
        ]
        raise DataError(
            f'{self._where}: the column "{column.name}" {column.about}, so it cannot be a feature '
            "as it is. Encode it with --one-hot or --hash, or give it to --drop, --id or --label."
            + (f" Other columns that are not numbers: {listed(others)}." if others else "")
        )

    def _label_blocks(self, names: list[str], main: bool) -> list[Block]:
        recipe, blocks = self._recipe, []
        for name in names:
            column = self._columns[name]
            asked = main and (recipe.classes or recipe.positive) and column.kind != "vector"
            if asked or column.kind == "text":
                if COMPARISON.fullmatch(recipe.positive or "") and column.kind == "text":
                    raise UsageError(
                        f'--positive {recipe.positive} needs numbers, but "{name}" {column.about}.'
                    )
                wanted = [
                    c
                    for c in (*recipe.classes, recipe.positive)
                    if c and c != "auto" and not COMPARISON.fullmatch(c)
                ]
                numeric = column.kind == "number" and all(cell_kind(c) == "number" for c in wanted)
                blocks.append(
                    Block(
                        name,
                        "class",
                        numeric=numeric or bool(COMPARISON.fullmatch(recipe.positive or "")),
                    )
                )
            else:
                blocks.append(
                    self._numbers(
                        column,
                        ragged=len(names) == 1
                        and name not in recipe.label
                        and bool(recipe.label_tensor),
                    )
                )
        if len(blocks) > 1 and any(block.sparse for block in blocks):
            raise UsageError(
                "a sparse label column must be a tensor by itself: use --label-tensor."
            )
        return blocks

    def _is_sparse(self, tensor: str, blocks: list[Block]) -> bool:
        natural = any(block.sparse or block.kind in ("one_hot", "hash") for block in blocks)
        sparse = natural if self._recipe.sparse is None else self._recipe.sparse
        if sparse and (self._recipe.sequences or any(block.width is None for block in blocks)):
            raise UsageError(
                f'the records of "{tensor}" differ in length, so they cannot be sparse. Pass '
                "--dense."
            )
        return sparse


def apply_state(
    state: State, layout: Layout, where: str, *, labels: bool | None
) -> tuple[State, Layout, list[str]]:
    """An earlier state on new input: the state, the layout in its spelling, and unused columns.

    `labels` says whether the input's labels are needed (True), unwanted (False) or welcome (None).
    """
    selector = selector_of(layout)
    names = [*state.input_columns, *state.feature_columns, *state.label_columns]
    spelling = {
        own: name for name in (*names, state.columns.id or "") if (own := selector.named(name))
    }
    present = set(spelling.values())
    kept = {
        tensor: blocks
        for tensor, blocks in state.columns.labels.items()
        if labels or (labels is None and any(block.name in present for block in blocks))
    }
    uid = state.columns.id if labels or state.columns.id in present else None
    state = replace(state, columns=replace(state.columns, labels=kept, id=uid))
    needed = [*state.feature_columns, *state.label_columns, *[uid] * bool(uid)]
    if missing := [name for name in needed if name and name not in present]:
        raise DataError(
            f"{where}: it has no column {listed(missing)}, which the dataset was built with; its "
            f"columns are {listed(layout.names)}. Add it, or build afresh (--refit)."
        )
    columns = [replace(c, name=spelling.get(c.name, c.name)) for c in layout.columns]
    ignored = [name for name in layout.names if name not in spelling]
    return state, replace(layout, columns=columns), ignored
