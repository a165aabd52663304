"""The presets of survival, and its default models. Every list of values runs from the simplest."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor

from riskgraph.describe.data.table import Table
from riskgraph.describe.models import members
from riskgraph.describe.models.booster_presets import DefaultsThenSample
from riskgraph.describe.models.preset_grids import grid_search
from riskgraph.describe.models.search import Grid, Params, Search
from riskgraph.describe.models.stages import Stages, patience_for
from riskgraph.describe.models.table_shape import Shape, shape_of
from riskgraph.errors import refuse
from riskgraph.estimators.prepare import NativeColumns, Prepare, SparseColumns
from riskgraph.estimators.survival import Cox, KaplanMeier, LogRankForest, ProportionalHazards

_LARGE, _VERY_LARGE, _WIDE = 10_000, 100_000, 100
# These bound the size of a forest, however large its table.
_ROWS_OF_A_TREE, _ROWS_FOR_A_LEAF_ROW = 30_000, 3000
_RATE, _ROUNDS, _SETTINGS = 0.05, 1000, 100
# By library, the settings for a Poisson loss. LightGBM's default would halve every step.
_POISSON: dict[str, Params] = {
    "lightgbm": {"objective": "poisson", "poisson_max_delta_step": 0.01},
    "xgboost": {"objective": "count:poisson"},
    "catboost": {"loss_function": "Poisson"},
}


def of_survival(argument: str, name: str, table: Table) -> tuple[Any, dict[str, list]]:
    """The estimator and grid of a preset that needs no other library."""
    if name not in (presets := survival_presets(len(table), shape_of(table).columns)):
        way_out = "Use 'forest', or pip install 'riskgraph[survival]' and pass its FastKernelSurvivalSVM()."
        raise refuse(argument, "a preset that can learn from censored durations", name, way_out)
    return presets[name]


def survival_presets(rows: int, columns: int) -> dict[str, tuple[Any, dict[str, list]]]:
    leaf, least = _leaf(rows), max(5, min(rows, _ROWS_OF_A_TREE) // _ROWS_FOR_A_LEAF_ROW)
    share = None if rows <= _ROWS_OF_A_TREE else float(f"{_ROWS_OF_A_TREE / rows:.1g}")
    forest = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=least, max_samples=share)
    tree = DecisionTreeRegressor(criterion="poisson", min_samples_leaf=leaf)
    network = MLPRegressor(loss="poisson", hidden_layer_sizes=(64,), max_iter=300, learning_rate_init=0.003)
    # A stronger penalty may rank as well, and so be chosen, but would give every row much the same curve.
    penalties = [each for each in (10_000, 1000, 100, 10, 1, 0.1) if each <= 10 * max(1, columns)]
    return {
        "baseline": (KaplanMeier(), {}),
        "linear": (Cox(), {"alpha": penalties}),
        "tree": (ProportionalHazards(tree), {"max_leaf_nodes": [2, 4, 8, 16, 32, 64, 128, 512]}),
        "forest": (LogRankForest(forest), {"min_samples_leaf": [3 * least, least]}),
        "boosting": (
            ProportionalHazards(_histogram_boosting(rows)),
            {"max_leaf_nodes": [4, 16], "max_iter": [10, 25, 50, 100, 200]},
        ),
        "mlp": (ProportionalHazards(network), {"alpha": [10, 1, 0.01]}),
    }


def with_poisson_loss(library: str, regressor: Any) -> ProportionalHazards:
    """A booster of that library, as a model of survival."""
    return ProportionalHazards(regressor.set_params(**_POISSON[library]))


def _leaf(rows: int) -> int:
    return 20 if rows >= 2000 else 10 if rows >= 200 else 5


def _histogram_boosting(rows: int) -> HistGradientBoostingRegressor:
    return HistGradientBoostingRegressor(
        "poisson", early_stopping=False, min_samples_leaf=_leaf(rows), l2_regularization=3, max_features=0.5
    )


def survival_members(
    shape: Shape, pace: float, has_budget: bool, for_the_mean: bool
) -> list[tuple[str, str, Search]]:
    """As `members` gives them for other targets."""
    library, presets = members.boosting_library(), survival_presets(shape.rows, shape.columns)
    cox, penalties = presets["linear"]
    if shape.rows >= _LARGE and shape.columns <= _WIDE:  # each penalty is a fit, and matters little
        penalties = {"alpha": [10]}
    linear = Pipeline([("prepare", SparseColumns() if shape.rows >= _LARGE else Prepare()), ("model", cox)])
    found = [
        ("linear", "linear", grid_search(linear, penalties, has_budget, alpha=10)),
        (library, library, _booster(library, shape, pace, 16 if shape.rows < _LARGE else 31, has_budget)),
        (f"{library}_shallow", library, _booster(library, shape, 2 * pace, 4, False)),
    ]
    if shape.rows < _LARGE and not shape.is_sparse:
        forest, _ = presets["forest"]
        forest.regressor.set_params(n_estimators=60, min_samples_leaf=_leaf(shape.rows))
        if shape.columns > _WIDE:
            forest.regressor.set_params(max_features="sqrt")
        found.append(("forest", "forest", Grid(Pipeline([("prepare", Prepare()), ("model", forest)]), {})))
    return found


def _booster(library: str, shape: Shape, pace: float, leaves: int, is_searched: bool) -> Search:
    leaf, rate = _leaf(shape.rows), min(_RATE * pace, 0.2)
    share, bins = (0.5, 255) if shape.columns <= _WIDE or shape.is_sparse else (0.2, 63)
    if library == "lightgbm":
        from lightgbm import LGBMRegressor

        regressor = LGBMRegressor(
            num_leaves=leaves, learning_rate=rate, min_child_samples=leaf, reg_lambda=3, max_bin=bins
        ).set_params(
            colsample_bytree=share,
            subsample=0.8,
            subsample_freq=1,
            feature_pre_filter=False,
            min_data_per_group=leaf if shape.rows < _VERY_LARGE else 100,
        )
        prepare: Prepare = NativeColumns()
        model = with_poisson_loss(library, regressor)
        size, leaf_size, columns = "num_leaves", "min_child_samples", "colsample_bytree"
    else:
        regressor = _histogram_boosting(shape.rows).set_params(
            max_leaf_nodes=leaves, learning_rate=rate, max_features=share, max_bins=bins
        )
        prepare, model = Prepare(dense=True), ProportionalHazards(regressor)
        size, leaf_size, columns = "max_leaf_nodes", "min_samples_leaf", "max_features"
    stages = Stages(
        Pipeline([("prepare", prepare), ("model", model)]),
        round(_ROUNDS * _RATE / rate),
        every=5,
        patience=max(20, round(patience_for(shape.rows) * _RATE / rate)),
    )
    if not is_searched:
        return Grid(stages, {})
    space: dict[str, list] = {
        size: [2, 4, 8, 16, 31, 63, 127],
        leaf_size: [each for each in (5, 10, 20, 50, 100) if each <= max(5, shape.rows / 20)],
        columns: [0.2, 0.3, 0.5, 0.7, 1.0],
    }
    return DefaultsThenSample(stages, space, n=_SETTINGS, simplest={size: "low"})
