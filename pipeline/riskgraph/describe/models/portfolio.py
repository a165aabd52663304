"""The default models: fixed settings of several families, from the most promising."""

from typing import NamedTuple

from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.aims import aim_of
from riskgraph.describe.models.kind_models import models_of
from riskgraph.describe.models.presets import preset
from riskgraph.describe.models.search import Search
from riskgraph.describe.models.table_shape import FEW_TARGETS, Shape, count_targets, shape_of

# By how much the learning rates are multiplied, if `seconds` is at least such a share of the nominal ones.
# The steps are coarse, so that a table that grows a little keeps its recipes.
_PACES = ((3, 0.5), (0.7, 1), (0.25, 2), (0, 4))
_MANY_ROWS = 100_000
_SIMPLE = ("baseline", "linear")


class Member(NamedTuple):
    """A model of the portfolio: its `search`, and the `preset` whose kind of estimator it has."""

    preset: str
    search: Search
    is_blended: bool = True


def nominal_seconds(table: Table) -> float:
    """About what one core takes to fit the whole portfolio once on all the rows. It is never measured."""
    return _nominal_seconds(shape_of(table))


def work_for_targets(table: Table, is_per_target: bool) -> float:
    """By how much to multiply a setting's share of the `nominal_seconds`, which follow other models.

    One that `is_per_target` makes a fit for each target. Any other shares most of its work among them.
    """
    shape = shape_of(table)
    fits = shape.targets if is_per_target else 1 + (shape.targets - 1) / 30
    return fits * _nominal_seconds(shape._replace(targets=1)) / _nominal_seconds(shape)


def default_presets(table: Table) -> list[str]:
    """Those that stand in for the portfolio, where nothing selects."""
    names = table.kind.default_models
    return [name for name in names if name != "boosting" or count_targets(table) <= FEW_TARGETS]


def portfolio(table: Table, seconds: float, has_budget: bool, loss: Loss | None = None) -> dict[str, Member]:
    """The members, set so that fitting them all once takes one core about so many `seconds`.

    Only under a budget do they have further settings to search. The network and the extra trees are left out
    if `loss` asks for something that they cannot be trained to predict. Some kinds of target have none.
    """
    if (members := models_of(table.kind).members) is None:
        return {}
    shape, aim = shape_of(table), aim_of(loss, table.truth)
    pace = next(pace for share, pace in _PACES if seconds >= share * _nominal_seconds(shape))
    for_the_mean = aim is None or aim.kind in ("costs", "other")
    found = members(shape, pace if has_budget else max(pace, 1), has_budget, for_the_mean)
    found.insert(0, ("baseline", "baseline", preset("baseline", "baseline", table)))
    # On many dense rows the simple ones add nothing, and their refits would take the others' time.
    blends_all = shape.rows < _MANY_ROWS or shape.is_sparse or len(found) <= len(_SIMPLE) + 1
    return {name: Member(kind, search, blends_all or kind not in _SIMPLE) for name, kind, search in found}


def _nominal_seconds(shape: Shape) -> float:
    """The work of a tree grows with its rows, and with the bins of all its leaves."""
    columns = min(shape.columns, 100 + shape.columns / 4)  # a tree draws fewer of many
    of_rows = 5e-6 * shape.rows * (columns + 25)
    of_bins = 1.5e-5 * min(shape.rows, 1000) * columns**0.8
    of_one = shape.trees**0.6 * of_rows + shape.trees * of_bins
    if shape.targets == 1:
        return 0.2 + of_one
    # However few the rows, each target's boosters take their rounds.
    if shape.targets <= FEW_TARGETS:
        return 0.2 + shape.targets * (1.2 + of_one)
    # The network and the linear model have an output for each target, beside at most one quick booster.
    of_outputs = (4e-6 if shape.classes else 2e-6) * shape.rows * shape.targets
    return 1 + of_one + of_outputs + shape.suits_boosting() * shape.targets * (0.2 + of_one / 6)
