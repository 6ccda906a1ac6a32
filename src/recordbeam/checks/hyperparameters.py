"""The hyperparameters that the data decides."""

from collections.abc import Mapping

from recordbeam.checks.algorithms import Measured, Rules
from recordbeam.checks.facts import Facts
from recordbeam.checks.label_rules import class_count

DEFAULT_LABEL_WIDTH = 350  # Object detection's own.


def hyperparameters_for(
    rules: Rules,
    facts: Facts,
    rows: Mapping[str, int],
    objective: str | None,
    classes: list[str] | None,
) -> dict[str, str | int]:
    """`rows` counts each channel that the job reads. A default that suits the data is left out."""
    measures = _measures(rules, facts, rows.get("train", facts.rows), classes)
    settings = {**rules.hyperparameters, **rules.objectives.get(objective or "", {})}
    values = {
        name: measures[value.name] if isinstance(value, Measured) else value
        for name, value in settings.items()
    }
    label = facts.labels.get("values")
    if rules.labels == "classes" and label and label.greatest_size > 1:
        values |= {"multi_label": 1, "num_classes": label.greatest_size}
    if rules.batch:
        name, default = rules.batch
        fewest = min(filter(None, rows.values()), default=default)
        if fewest < default:
            values[name] = fewest
    edge = facts.shortest_edge
    if rules.image_edge and edge and edge < rules.image_edge:
        values["image_shape"] = f"3,{edge},{edge}"
    return values


def _measures(rules: Rules, facts: Facts, rows: int, classes: list[str] | None) -> dict[str, int]:
    measures = dict.fromkeys(["classes", *rules.features], 0)
    measures |= {name: tensor.greatest_size for name, tensor in facts.features.items()}
    measures |= {"width": measures.get("values", 0), "rows": rows}
    measures["label_width"] = DEFAULT_LABEL_WIDTH
    if label := facts.labels.get("values"):
        measures["label_width"] = max(label.greatest_size, DEFAULT_LABEL_WIDTH)
        measures["classes"] = class_count(label, classes)
    if rules.labels == "boxes":
        measures["classes"] = max(facts.boxes.greatest_class + 1, len(classes or ()))
    return measures
