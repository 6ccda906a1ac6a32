"""The verdict of --for on a dataset that is built, or about to be."""

from collections.abc import Mapping

from recordbeam.checks.facts import Facts
from recordbeam.checks.rules import Channel, Verdict, judge
from recordbeam.recipe.options import Recipe


def verdict_on(
    recipe: Recipe,
    facts: Mapping[str, Facts],
    shards: Mapping[str, int],
    root: str,
    content_type: str,
    classes: list[str] | None,
) -> Verdict | None:
    if not recipe.algorithm:
        return None
    channels = {
        name: Channel(f"{root}/{name}/", count, facts.get(name, Facts()))
        for name, count in shards.items()
    }
    return judge(
        recipe.algorithm,
        channels,
        content_type=content_type,
        objective=recipe.objective,
        classes=classes,
    )
