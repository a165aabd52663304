"""How often a store's earlier runs have looked at the same hold-out."""

from collections.abc import Iterator

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.data.digests import digest
from riskgraph.describe.models.labels import as_text
from riskgraph.keep.results.metadata import HoldoutUse
from riskgraph.keep.results.summaries import studies_of_holdout
from riskgraph.keep.store.location import StoreLocation
from riskgraph.notices import Notice


def holdout_use(plan: Plan) -> HoldoutUse | None:
    """Identifies a study's hold-out, if it has one, and what was tried on it, for later runs to look up."""
    study, table, series = plan.study, plan.study.table, plan.outer or plan.selection_splits
    if series is None or series.kind != "holdout":
        return None
    (split,), digests = series.splits, plan.index.digests
    rows = split.test.positions()
    # Content survives another order of the rows, and places with their targets survive other features.
    marks = [digest(digests.hashes[rows].sum(axis=0).tobytes())]
    if table.kind.has_target:
        places = table.order[rows] - (len(table) - table.held_out if table.held_out else 0)
        marks.append(digest(places.astype(np.int64).tobytes(), table.truth.values[rows].tobytes()))
    settings = repr((study.pruning or study.select, study.seed, study.losses[0].name))
    rule = getattr(study.rule, "__qualname__", None) or as_text(study.rule)
    recipes = sorted(recipe.key for recipe in study.candidates.recipes)
    recipes += [each.key for each in study.candidates.all if each.recipe is None]
    tried = digest(digests.of(split.train), marks[0], settings.encode(), rule.encode(), *recipes)
    return HoldoutUse([mark.hex() for mark in marks], tried.hex())


def holdout_notices(use: HoldoutUse, location: StoreLocation) -> Iterator[Notice]:
    if count := len(studies_of_holdout(location, use) - {use.study}):
        yield Notice(
            "holdout_reused",
            f"This hold-out was already used by {count} other {'study' if count == 1 else 'studies'} in this "
            "store. Whatever was changed after seeing it makes its risk optimistic. Explore with select= on "
            "the training rows, and test the final choice on fresh rows.",
        )
