"""The columns that options name, which a reader may need to know before they have roles."""

import itertools
from collections.abc import Sequence

from recordbeam.recipe.options import Recipe

TEXT_ROLES = ("one_hot", "hash", "multi_hot", "ordinal", "words", "tokens")


def specs_of(recipe: Recipe, options: Sequence[str]) -> list[str]:
    """The COLS of these options."""
    specs: list[str] = []
    for value in recipe.given(*options).values():
        if isinstance(value, dict):
            specs += itertools.chain(*value.values())
        else:
            specs += [value] if isinstance(value, str) else value
    return specs
