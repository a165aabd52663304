"""Where each kind of target gets its presets, and the members of its portfolio."""

from collections.abc import Callable
from typing import Any, NamedTuple

from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import CLASSES, SEVERAL_LABELS, SEVERAL_NUMBERS, SURVIVAL, TargetKind
from riskgraph.describe.models.search import Search
from riskgraph.describe.models.table_shape import Shape


class KindModels(NamedTuple):
    """The built-in models of one kind of target."""

    # A preset's estimator and grid, from the argument that errors name, the preset's name and the table.
    preset: Callable[[str, str, Table], tuple[Any, dict[str, list]]]
    # As `members.members`, or None if the kind has no portfolio.
    members: Callable[[Shape, float, bool, bool], list[tuple[str, str, Search]]] | None = None
    # What goes around the estimator of LightGBM, XGBoost or CatBoost, from that preset's name.
    wrap_booster: Callable[[str, Any], Any] | None = None


def models_of(kind: TargetKind) -> KindModels:
    # These import much of scikit-learn.
    from riskgraph.describe.models.members import members
    from riskgraph.describe.models.preset_grids import densities, supervised
    from riskgraph.describe.models.several_presets import of_several
    from riskgraph.describe.models.survival_presets import of_survival, survival_members, with_poisson_loss
    from riskgraph.estimators.per_target import PerTarget

    if kind is SURVIVAL:
        return KindModels(of_survival, survival_members, with_poisson_loss)
    if kind in (SEVERAL_NUMBERS, SEVERAL_LABELS):
        return KindModels(of_several, members, lambda _, booster: PerTarget(booster))
    if kind.has_target:
        return KindModels(lambda _, name, table: supervised(kind is CLASSES, len(table))[name], members)
    return KindModels(lambda _, name, table: densities()[name])
