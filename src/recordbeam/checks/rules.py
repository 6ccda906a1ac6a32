"""Holding the facts of a dataset against an algorithm's rules."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from recordbeam.checks.algorithms import (
    ERROR,
    IMAGES,
    OBJECTIVES,
    RULES,
    SHARDED,
    WARNING,
    Measured,
    Rules,
)
from recordbeam.errors import UsageError

if TYPE_CHECKING:
    from recordbeam.checks.facts import Facts, TensorFacts

ALGORITHMS = tuple(RULES)
DEFAULT_LABEL_WIDTH = 350  # Object detection's own.
Findings = Iterator[tuple[str | None, str]]  # How each fault counts, and its message.


@dataclass(frozen=True)
class Channel:
    """`path` is the channel's folder or, with `folder=False`, its one file."""

    path: str
    shards: int
    facts: Facts
    folder: bool = True


@dataclass(frozen=True)
class Verdict:
    """`channels` has the keyword arguments of the SageMaker SDK's TrainingInput for each."""

    algorithm: str
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    channels: dict[str, dict[str, str]] = field(default_factory=dict)
    choose: list[str] = field(default_factory=list)  # Required, but not decided by the data.
    notes: list[str] = field(default_factory=list)

    def text(self) -> str:
        """The hyperparameters and channel settings, for people."""
        lines = [f"Hyperparameters for {self.algorithm}:"]
        lines += [f"  {name}={value}" for name, value in self.hyperparameters.items()]
        lines += [f"  {name} is required: choose it" for name in self.choose]
        for channel, settings in self.channels.items():
            lines += [f"Channel {channel}:", *(f"  {k}={v}" for k, v in settings.items())]
        return "\n".join(lines + self.notes)


def rules_for(algorithm: str, objective: str | None = None) -> Rules:
    """The algorithm's rules, or a UsageError if it or the objective is unknown."""
    if algorithm not in RULES:
        close = difflib.get_close_matches(algorithm.lower(), ALGORITHMS, 1)
        hint = f' Did you mean "{close[0]}"?' if close else ""
        raise UsageError(f'--for takes {", ".join(ALGORITHMS)}, not "{algorithm}".{hint}')
    if objective not in (None, *OBJECTIVES):
        raise UsageError(f'--objective takes {", ".join(OBJECTIVES)}, not "{objective}".')
    return RULES[algorithm]


def one_shard(algorithm: str) -> bool:
    """Whether each channel must be one file."""
    return rules_for(algorithm).one_shard


def judge(
    algorithm: str,
    channels: Mapping[str, Channel],
    *,
    content_type: str,
    objective: str | None = None,
    classes: list[str] | None = None,
    unread: Mapping[str, int] | None = None,
) -> Verdict:
    """Whether the algorithm takes these channels, and the settings to train it with.

    `unread` gives the rows of the dataset's other channels, where only some were read.
    """
    rules = rules_for(algorithm, objective)
    if content_type != rules.content_type:
        kinds = ["RecordIO-protobuf", "MXNet image records"]
        wanted, found = reversed(kinds) if rules.content_type == IMAGES else kinds
        source = "a folder of images or a .lst file" if found == kinds[0] else "a table or arrays"
        return Verdict(
            algorithm, [f"{algorithm} reads {wanted}, not {found}. Build from {source}."]
        )
    facts = functools.reduce(lambda a, b: a.merge(b), (c.facts for c in channels.values()))
    rows = {**(unread or {}), **{name: channel.facts.rows for name, channel in channels.items()}}
    findings = [*_channels(rules, channels, rows), *_features(rules, facts)]
    label = facts.labels.get("values")
    if rules.labels == "target":
        findings += (faults := [*_one_label(rules, facts)])
        if label and not any(level == ERROR for level, _ in faults):
            if objective is None:
                objective, doubts = _guess_objective(rules, label, classes)
                findings += doubts
            findings += _objective(rules, label, objective, classes)
    else:
        if objective:
            findings.append((WARNING, "has no objective to choose, so --objective is ignored."))
        if rules.labels == "anomaly" and "test" in channels:
            findings += _anomalies(rules, channels["test"].facts)
        elif rules.labels in ("classes", "boxes"):
            findings += _image_labels(rules, facts)

    measures = _measures(rules, facts, rows.get("train", facts.rows), classes)
    settings = {**rules.hyperparameters, **rules.objectives.get(objective or "", {})}
    if rules.labels == "classes" and label and label.greatest_size > 1:
        settings |= {"multi_label": 1, "num_classes": label.greatest_size}
    notes = [rules.note] if rules.note else []
    notes += [
        f"Each instance gets whole shards of {name}, so use at most {channel.shards} "
        "(--shards makes more)."
        for name, channel in channels.items()
        if rules.channels.get(name) == SHARDED
    ]
    return Verdict(
        algorithm,
        [f"{algorithm} {text}" for level, text in findings if level == ERROR],
        [f"{algorithm} {text}" for level, text in findings if level == WARNING],
        {k: measures[v.name] if isinstance(v, Measured) else v for k, v in settings.items()},
        {
            name: {
                "s3_data": channel.path.rstrip("/") + "/" * channel.folder,
                "s3_data_type": "S3Prefix",
                "content_type": content_type,
                "distribution": rules.channels.get(name, "FullyReplicated"),
                "input_mode": "File",
            }
            for name, channel in channels.items()
        },
        list(rules.choose),
        notes,
    )


def _measures(rules: Rules, facts: Facts, rows: int, classes: list[str] | None) -> dict[str, int]:
    sizes = {n: t.greatest_size if (t := facts.features.get(n)) else 0 for n in rules.features}
    label = facts.labels.get("values")
    count = facts.boxes.greatest_class + 1 if rules.labels == "boxes" else _count(label, None)
    return {
        **sizes,
        "width": sizes.get("values", 0),
        "rows": rows,
        "batch": min(rows, 1000),
        "classes": max(count, len(classes or ())),
        "label_width": max(label.greatest_size if label else 0, DEFAULT_LABEL_WIDTH),
    }


def _count(label: TensorFacts | None, classes: list[str] | None) -> int:
    return max(int(label.greatest or 0) + 1 if label else 0, len(classes or ()))


def _channels(rules: Rules, channels: Mapping[str, Channel], present: Container[str]) -> Findings:
    for name, channel in channels.items():
        if name not in rules.channels:
            known = " or ".join(rules.channels)
            yield WARNING, f'reads no channel "{name}". In --split, name it {known}.'
        if rules.one_shard and channel.shards > 1:
            yield (
                ERROR,
                f"takes one file in a channel, but {channel.path} has {channel.shards}. "
                "Build with --shards 1.",
            )
    for name in rules.needs:
        if name not in present:
            yield WARNING, f'also needs a channel "{name}". Make one with --split.'


def _layout(what: str, tensor: TensorFacts, rows: int, ragged: str | None) -> Findings:
    if tensor.rows < rows:
        yield ERROR, f"needs {what} in every record, but {rows - tensor.rows:,} lack it."
    if len(tensor.kinds) > 1:
        yield ERROR, f"needs {what} all dense or all sparse. Build with --dense or --sparse."
    if tensor.least_size != tensor.greatest_size:
        yield (
            ragged,
            f"needs one width, but {what} has from {tensor.least_size:,} to "
            f"{tensor.greatest_size:,} values. Pad the rows, or build with --feature-dim.",
        )


def _dtype(rules: Rules, what: str, tensor: TensorFacts) -> Findings:
    if "uint8" in tensor.dtypes:
        yield ERROR, f"reads tensors, but {what} holds Bytes. Write numbers instead."
    elif tensor.dtypes != [rules.dtype]:
        verb = "takes only" if rules.other_dtype == ERROR else "is only known to take"
        yield (
            rules.other_dtype,
            f"{verb} {rules.dtype}, but {what} is {' and '.join(tensor.dtypes)}. "
            f"Build with --dtype {rules.dtype}.",
        )


def _features(rules: Rules, facts: Facts) -> Findings:
    if missing := [name for name in rules.features if name not in facts.features]:
        flags = " ".join(f"--tensor {name}=COLS" for name in missing)
        wanted, found = (", ".join(f'"{n}"' for n in names) for names in (missing, facts.features))
        yield (
            ERROR,
            f"reads the features {wanted}, but the records have {found or 'none'}. "
            f"Build with {'--features' if missing == ['values'] else flags}.",
        )
        return
    for name, tensor in facts.features.items():
        what = f'the feature tensor "{name}"'
        if name not in rules.features:
            yield WARNING, f"does not read {what}. Move its columns from --tensor to --features."
            continue
        yield from _layout(what, tensor, facts.rows, rules.ragged)
        yield from _dtype(rules, what, tensor)
        if "sparse" in tensor.kinds:
            verb = "does not take" if rules.sparse == ERROR else "is not documented to take"
            yield rules.sparse, f"{verb} sparse records. --dense writes dense ones."
        if tensor.nans:
            yield (
                rules.nan,
                f"cannot train on missing values, and {what} has {tensor.nans:,} NaN. "
                "Build with --fill COLS=VALUE or --fill COLS=mean.",
            )
        if tensor.infinities:
            yield (
                ERROR,
                f"cannot train on infinite values, and {what} has {tensor.infinities:,}. "
                "Build with --clip COLS=MIN:MAX.",
            )
        if (tensor.least or 0) < 0 or not tensor.whole:
            yield (
                rules.not_counts,
                f"expects whole numbers from 0, but {what} has {_values(tensor)}. Leave out "
                "--standardize and --log1p, or --drop those columns.",
            )
        if not tensor.greatest_size:
            yield ERROR, f"needs features, but {what} is empty. Name some with --features."
        elif tensor.empty_rows:
            yield (
                rules.empty_rows,
                f"would get {tensor.empty_rows:,} empty or all-zero rows in {what}, and "
                f"{rules.empty_rows_reason}. Remove them"
                + (", or build with --dense." if rules.labels else "."),
            )
        if rules.greatest_width and tensor.greatest_size > rules.greatest_width:
            yield (
                ERROR,
                f"takes a feature_dim of at most {rules.greatest_width:,}, not "
                f"{tensor.greatest_size:,}. Narrow it with --drop, --min-count or --hash-buckets.",
            )


def _values(tensor: TensorFacts) -> str:
    if tensor.distinct:
        return f"the values {', '.join(f'{value:g}' for value in tensor.distinct)}"
    kind = "whole numbers" if tensor.whole else "fractional values"
    return f"{kind} from {tensor.least or 0:g} to {tensor.greatest or 0:g}"


def _within(label: TensorFacts, greatest: float = float("inf")) -> bool:
    """Whether all values are whole numbers from 0 to `greatest`."""
    return label.whole and (label.least or 0) >= 0 and (label.greatest or 0) <= greatest


def _finite(label: TensorFacts) -> Findings:
    if count := label.nans + label.infinities:
        yield ERROR, f"needs finite labels, but {count:,} are NaN or infinite. Remove those rows."


def _one_label(rules: Rules, facts: Facts) -> Findings:
    if not (label := facts.labels.get("values")):
        yield (
            ERROR,
            'needs the label tensor "values", and there is none. Build with --label COLUMN.',
        )
        return
    yield from _layout("the label", label, facts.rows, None)
    yield from _dtype(rules, "the label", label)
    yield from _finite(label)
    if (label.least_size, label.greatest_size) != (1, 1):
        size = label.greatest_size if label.greatest_size != 1 else label.least_size
        yield ERROR, f"takes one label for each row, not {size}. Give --label one column."
    for name in sorted(facts.labels.keys() - {"values"}):
        yield WARNING, f'does not read the label tensor "{name}".'


def _guess_objective(
    rules: Rules, label: TensorFacts, classes: list[str] | None
) -> tuple[str, list[tuple[str | None, str]]]:
    """Class names and 0/1 speak for themselves. Other whole numbers may be classes or amounts."""
    if classes:
        return "binary" if len(classes) <= 2 else "multiclass", []
    if _within(label, 1):
        return "binary", []
    if not label.whole:
        return "regression", []
    ids = _within(label, 99) and label.least == 0 and "multiclass" in rules.objectives
    ids = ids and (label.distinct is None or len(label.distinct) == _count(label, None))
    guess = "multiclass" if ids else "regression"
    remedy = "Say which with --objective" + ("." if ids else "; --classes or --positive make ids.")
    return guess, [(WARNING, f"is set up for {guess}, as the label has {_values(label)}. {remedy}")]


def _objective(
    rules: Rules, label: TensorFacts, objective: str, classes: list[str] | None
) -> Findings:
    if objective not in rules.objectives:
        yield (
            ERROR,
            f"does {' and '.join(rules.objectives)}, not {objective}. Make two classes with "
            "--positive, or give --objective regression.",
        )
        return
    if objective == "regression":
        if classes:
            yield WARNING, "would regress on class ids. Check --objective and --classes."
        return
    if objective == "binary" and not _within(label, 1):
        two = label.distinct is not None and len(label.distinct) <= 2
        yield (
            rules.other_class_ids if two else ERROR,
            f"needs the labels 0 and 1 for binary, but the label has {_values(label)}. "
            "Build with --positive VALUE or --positive '>=N'.",
        )
    elif not _within(label):
        yield (
            rules.other_class_ids,
            f"needs class ids from 0 for multiclass, but the label has {_values(label)}. "
            "Build with --classes auto.",
        )
    elif objective == "multiclass":
        count, (least, most) = _count(label, classes), rules.class_range or (0, 2**31)
        if not least <= count <= most:
            remedy = "Give --objective binary." if count < least else "Build with --classes auto."
            yield (
                ERROR,
                f"takes {least} to {most:,} classes for multiclass, not {count:,}. {remedy}",
            )
        elif not classes and (label.least or len(label.distinct or range(count)) < count):
            yield (
                WARNING,
                f"counts {count:,} classes from 0, but the label has {_values(label)}. "
                "--classes auto numbers them without gaps.",
            )
    if label.least == label.greatest:
        yield WARNING, f"has one class to learn from: every label is {label.least:g}."


def _anomalies(rules: Rules, test: Facts) -> Findings:
    yield from _one_label(rules, test)
    if (label := test.labels.get("values")) and not _within(label, 1):
        yield (
            ERROR,
            f"needs test labels of 1 (anomaly) and 0, but the label has {_values(label)}. "
            "Build with --positive VALUE.",
        )


def _image_labels(rules: Rules, facts: Facts) -> Findings:
    if not (label := facts.labels.get("values")):
        yield ERROR, "needs labels. Build from one folder for each class, or from a .lst file."
        return
    yield from _finite(label)
    if rules.labels == "boxes":
        boxes = facts.boxes
        for level, count, wanted, unit in (
            (
                ERROR,
                boxes.malformed_rows,
                "labels of a header width (2 or more), a box width (5 or more) and whole boxes",
                "images",
            ),
            (ERROR, boxes.bad_classes, "box classes that are whole numbers from 0", "boxes"),
            (ERROR, boxes.inverted, "boxes with xmin < xmax and ymin < ymax", "boxes"),
            (WARNING, boxes.outside, "box corners scaled to lie from 0 to 1", "boxes"),
            (WARNING, boxes.empty_rows, "at least one box in an image", "images"),
        ):
            if count:
                yield level, f"needs {wanted}; {unit} at fault: {count:,}. Fix the .lst file."
    elif label.greatest_size > 1:
        if label.least_size != label.greatest_size or not _within(label, 1):
            yield (
                ERROR,
                "needs one class id for each image or, for multi_label, a 0 or 1 for every class, "
                f"but images have {label.least_size} to {label.greatest_size} labels with "
                f"{_values(label)}. Fix the .lst file, or build with --for object-detection.",
            )
    elif not _within(label):
        yield (
            ERROR,
            f"needs class ids from 0, but the label has {_values(label)}. Fix the .lst file.",
        )
    elif label.least == label.greatest:
        yield WARNING, f"has one class to learn from: every label is {label.least:g}."
