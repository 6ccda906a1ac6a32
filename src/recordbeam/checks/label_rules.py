"""The rules for labels, and the objective that labels suggest."""

from recordbeam.checks.algorithms import ERROR, WARNING, Rules
from recordbeam.checks.facts import BoxFacts, Facts, TensorFacts
from recordbeam.checks.feature_rules import check_dtype, check_layout
from recordbeam.checks.findings import Finding, Findings, holds_ids, values_of

_GREATEST_GUESSED_CLASS = 99


def class_count(label: TensorFacts, classes: list[str] | None) -> int:
    return max(int(label.greatest or 0) + 1, len(classes or ()))


def check_prediction_label(
    rules: Rules, facts: Facts, objective: str | None, classes: list[str] | None
) -> tuple[str | None, list[Finding]]:
    """For an algorithm that predicts one label: its objective, given or guessed, and the faults."""
    findings = list(_one_label(rules, facts))
    if any(finding.level == ERROR for finding in findings):
        return objective, findings
    label = facts.labels["values"]
    objective = objective or _evident_objective(label, classes)
    if not objective:
        objective = "multiclass" if _looks_like_classes(rules, label) else "regression"
        text = f"is set up for {objective}, as the label has {values_of(label)}."
        findings.append(Finding(WARNING, f"{text} Say which with --objective."))
    return objective, [*findings, *_suits_objective(rules, label, objective, classes)]


def _one_label(rules: Rules, facts: Facts) -> Findings:
    if not (label := facts.labels.get("values")):
        text = 'needs the label tensor "values", and there is none.'
        yield Finding(ERROR, text, "Build with --label COLUMN.")
        return
    yield from check_layout("the label", label, facts.rows, None)
    yield from check_dtype(rules, "the label", label, "--label-dtype")
    yield from _finite(label)
    if (label.least_size, label.greatest_size) != (1, 1):
        size = label.greatest_size if label.greatest_size != 1 else label.least_size
        yield Finding(
            ERROR, f"takes one label for each row, not {size}.", "Give --label one column."
        )
    for name in sorted(facts.labels.keys() - {"values"}):
        yield Finding(WARNING, f'does not read the label tensor "{name}".')


def _finite(label: TensorFacts) -> Findings:
    if count := label.nans + label.infinities:
        text = f"needs finite labels, but {count:,} are NaN or infinite."
        yield Finding(ERROR, text, "Remove those rows.")


def _varies(label: TensorFacts) -> Findings:
    if label.least == label.greatest:
        yield Finding(WARNING, f"has one class to learn from: every label is {label.least:g}.")


def _evident_objective(label: TensorFacts, classes: list[str] | None) -> str | None:
    """None for whole numbers other than 0 and 1, which may be classes or amounts."""
    if classes:
        return "binary" if len(classes) <= 2 else "multiclass"
    if holds_ids(label, 1):
        return "binary"
    return None if label.whole else "regression"


def _looks_like_classes(rules: Rules, label: TensorFacts) -> bool:
    if "multiclass" not in rules.objectives:
        return False
    small = holds_ids(label, _GREATEST_GUESSED_CLASS)
    if rules.counts_classes:
        return small and _numbered_from_zero(label)
    if label.distinct and len(label.distinct) == 2:
        return True
    if not small or label.least not in (0, 1):
        return False
    return label.distinct is None or len(label.distinct) > label.distinct[-1] - label.distinct[0]


def _numbered_from_zero(label: TensorFacts) -> bool:
    """Gaps are known only among few values."""
    gaps = label.distinct is not None and len(label.distinct) < class_count(label, None)
    return label.least == 0 and not gaps


def _suits_objective(
    rules: Rules, label: TensorFacts, objective: str, classes: list[str] | None
) -> Findings:
    if objective not in rules.objectives:
        yield Finding(
            ERROR,
            f"does {' and '.join(rules.objectives)}, not {objective}. Give --objective regression, "
            "or make two classes.",
            "Build with --positive VALUE to make them.",
        )
    elif objective == "binary":
        yield from _binary(rules, label)
        yield from _varies(label)
    elif objective == "multiclass":
        yield from _multiclass(rules, label, classes)
        yield from _varies(label)
    elif classes:
        yield Finding(WARNING, "would regress on class ids. Check --objective and --classes.")


def _binary(rules: Rules, label: TensorFacts) -> Findings:
    if not holds_ids(label, 1):
        two = label.distinct is not None and len(label.distinct) <= 2
        yield Finding(
            rules.other_class_ids if two else ERROR,
            f"needs the labels 0 and 1 for binary, but the label has {values_of(label)}.",
            "Build with --positive VALUE or --positive '>=N'.",
        )


def _multiclass(rules: Rules, label: TensorFacts, classes: list[str] | None) -> Findings:
    renumber = "Build with --classes auto."
    if not holds_ids(label):
        text = f"needs class ids from 0 for multiclass, but the label has {values_of(label)}."
        yield Finding(rules.other_class_ids, text, renumber)
        return
    if not rules.counts_classes:
        return
    count = class_count(label, classes)
    least, most = rules.class_range or (0, 2**31)
    out_of_range = f"takes {least} to {most:,} classes for multiclass, not {count:,}."
    if count < least:
        yield Finding(ERROR, f"{out_of_range} Give --objective binary.")
    elif count > most:
        yield Finding(ERROR, out_of_range, renumber)
    elif not classes and not _numbered_from_zero(label):
        text = f"counts {count:,} classes from 0, but the label has {values_of(label)}."
        yield Finding(WARNING, text, renumber)


def check_anomalies(rules: Rules, test: Facts) -> Findings:
    yield from _one_label(rules, test)
    if (label := test.labels.get("values")) and not holds_ids(label, 1):
        yield Finding(
            ERROR,
            f"needs test labels of 1 (anomaly) and 0, but the label has {values_of(label)}.",
            "Build with --positive VALUE.",
        )


def check_image_labels(rules: Rules, facts: Facts) -> Findings:
    if not (label := facts.labels.get("values")):
        yield Finding(ERROR, "needs labels. Build from a folder for each class, or give --labels.")
        return
    yield from _finite(label)
    if rules.labels == "boxes":
        yield from _boxes(facts.boxes)
    elif label.greatest_size > 1:
        if label.least_size != label.greatest_size or not holds_ids(label, 1):
            yield Finding(
                ERROR,
                "needs one class id for each image or, for multi_label, a 0 or 1 for every class, "
                f"but images have {label.least_size} to {label.greatest_size} labels with "
                f"{values_of(label)}. Fix the labels, or use --for object-detection.",
            )
    elif not holds_ids(label):
        text = f"needs class ids from 0, but the label has {values_of(label)}. Fix the labels."
        yield Finding(ERROR, text)
    else:
        yield from _varies(label)


def _boxes(boxes: BoxFacts) -> Findings:
    layout = "labels of a header width (2 or more), a box width (5 or more) and whole boxes"
    for level, count, wanted, unit in (
        (ERROR, boxes.malformed_rows, layout, "images"),
        (ERROR, boxes.bad_classes, "box classes that are whole numbers from 0", "boxes"),
        (ERROR, boxes.inverted, "boxes with xmin < xmax and ymin < ymax", "boxes"),
        (WARNING, boxes.outside, "box corners scaled to lie from 0 to 1", "boxes"),
        (WARNING, boxes.empty_rows, "at least one box in an image", "images"),
    ):
        if count:
            yield Finding(level, f"needs {wanted}; {unit} at fault: {count:,}. Fix the labels.")
