"""What happens on the launcher before any pipeline: deciding whether there is anything to do."""

from __future__ import annotations

from dataclasses import replace

from recordbeam.building.plan import Plan
from recordbeam.building.planning import lay_out, survey, with_state
from recordbeam.building.preview import preview
from recordbeam.building.publishing import is_built
from recordbeam.checks.rules import one_shard, rules_for
from recordbeam.dataset.cleanup import repair
from recordbeam.dataset.output import Output, identity
from recordbeam.errors import UsageError
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import Storage
from recordbeam.summary.result import BuildResult, summarise


def plan_build(storage: Storage, recipe: Recipe) -> Plan | BuildResult:
    """The plan, or the result at once: of a dry run, or of a build with nothing to do."""
    if not (recipe.output or recipe.dry_run):
        raise UsageError("there is no output. Name its folder with -o OUT.")
    if recipe.algorithm:
        rules_for(recipe.algorithm, recipe.objective)
        if one_shard(recipe.algorithm) and recipe.shards not in (None, 1):
            raise UsageError(f"{recipe.algorithm} takes one file a channel. Leave out --shards.")
    plan = survey(storage, recipe)
    if plan.recipe.output:
        output = Output.look(storage, plan.recipe.output, recipe.versioned)
        dataset = output.dataset
        if dataset and not recipe.dry_run and is_built(storage, plan, output):
            result, notes = summarise(storage, dataset), repair(storage, output)
            return replace(result, warnings=[*result.warnings, *notes])
        if dataset and recipe.versioned and not (recipe.refit or recipe.like):
            plan = with_state(storage, plan, dataset)
        plan = replace(plan, base=identity(dataset), reusable=output.whole)
    plan = lay_out(storage, plan)
    return preview(storage, plan) if recipe.dry_run else plan
