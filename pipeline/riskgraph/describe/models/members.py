"""The estimators and settings of the portfolio's members.

A `pace` multiplies the learning rates, and so divides the iterations that a fit takes.
"""

import importlib
import logging
from typing import Any

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from riskgraph.describe.models.booster_presets import DefaultsThenSample
from riskgraph.describe.models.preset_grids import grid_search, supervised, with_scaled_target
from riskgraph.describe.models.search import Grid, Params, Search
from riskgraph.describe.models.stages import Stages, patience_for
from riskgraph.describe.models.table_shape import FEW_TARGETS, MANY_TARGETS, Shape
from riskgraph.estimators.encodings import MANY_CATEGORIES, FillEmpty, NetworkInputs, TargetMeans
from riskgraph.estimators.logistic_labels import LogisticLabels
from riskgraph.estimators.network import NetworkClassifier, NetworkLabels, NetworkRegressor
from riskgraph.estimators.per_target import PerTarget
from riskgraph.estimators.prepare import NativeColumns, Prepare, SparseColumns
from riskgraph.estimators.top_columns import MOST_RANKED, TopColumns

_SMALL, _LARGE, _VERY_LARGE = 2000, 10_000, 100_000
_WIDE, _VERY_WIDE = 100, 1000
_RATE, _MOST_RATE = 0.05, 0.25
# With no budget, nothing else bounds the time of a fit that keeps improving.
_ROUNDS, _ROUNDS_UNDER_BUDGET = 1000, 3000
_SETTINGS = 100
# Each node of the extra trees holds every target.
_MOST_TREE_CELLS = 50_000
_LEAVES = [4, 8, 16, 31, 63, 127, 255]
_SHARES = [0.2, 0.3, 0.5, 0.7, 1.0]

_Steps = list[tuple[str, Any]]
_Members = list[tuple[str, str, Search]]


def members(shape: Shape, pace: float, has_budget: bool, for_the_mean: bool) -> _Members:
    """Each one's name, preset and search: the linear model, and then the others from the most promising."""
    library = boosting_library()
    found = [
        (library + suffix, library, _booster(library, suffix, shape, pace, has_budget, []))
        for suffix in (_trees(shape, pace) if shape.suits_boosting(has_budget) else ())
        # scikit-learn's has no extra trees, and without its own categories it would repeat the deep ones.
        if library == "lightgbm" or suffix not in ("_extra", "_deep")
    ]
    if _suits_top_columns(shape):
        first, *others = _on_top_columns(library, shape, pace, has_budget, for_the_mean)
        on_all = found if shape.columns <= MOST_RANKED else []
        found = [first, *on_all[:1], *others, *on_all[1:]]
    if for_the_mean and (not found if shape.is_sparse else shape.columns <= _VERY_WIDE):
        place = 0 if _has_many_outputs(shape) else 3 if shape.rows >= _VERY_LARGE else 2
        found.insert(place, ("network", "mlp", _network(shape, pace, has_budget, [])))
    is_small = shape.rows < _LARGE and shape.rows * shape.targets <= _MOST_TREE_CELLS
    if for_the_mean and is_small and not shape.is_sparse and shape.columns <= _WIDE:
        found.append(("extra_trees", "forest", _extra_trees(shape)))
    return [("linear", "linear", _linear(shape, has_budget)), *found]


def _on_top_columns(
    library: str, shape: Shape, pace: float, has_budget: bool, for_the_mean: bool
) -> _Members:
    """Where few of many columns matter, a model of those alone is both better and quicker."""

    def narrowed(count: int) -> tuple[Shape, float, bool, _Steps]:
        top = TopColumns(_ranker(library, shape), count)
        return shape._replace(columns=count), pace, has_budget, [("top", top)]

    found = [(f"{library}_top50", library, _booster(library, "", *narrowed(50)))]
    if not _has_many_outputs(shape):
        found.append((f"{library}_top20", library, _booster(library, "_shallow", *narrowed(20))))
        found += [("network_top30", "mlp", _network(*narrowed(30)))] if for_the_mean else []
    return found


def _ranker(library: str, shape: Shape) -> Any:
    leaf = min(20, max(1, shape.rows // 20))
    if library != "lightgbm":  # scikit-learn's boosting gives no importances
        kind = ExtraTreesClassifier if shape.classes else ExtraTreesRegressor
        return kind(20, max_depth=8, min_samples_leaf=leaf, max_features=0.3)
    trees = {"n_estimators": max(5, 30 // shape.trees), "num_leaves": 12, "min_child_samples": leaf}
    quick = {"learning_rate": 0.2, "max_bin": 15, "colsample_bytree": 0.7, "subsample": 0.8}
    return _lightgbm(shape, trees | quick)[0].set_params(importance_type="gain")


def boosting_library() -> str:
    try:
        importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:  # the latter, where it lacks OpenMP
        logging.getLogger("riskgraph").info("scikit-learn's boosting stands in for LightGBM: %r", error)
        return "boosting"
    return "lightgbm"


def _linear(shape: Shape, has_budget: bool) -> Search:
    estimator, grid = supervised(shape.classes > 0, shape.rows)["linear"]
    is_large = shape.rows >= _LARGE
    # All of ridge's penalties come from one computation, but each logistic regression is a fit.
    if shape.classes and not has_budget:
        grid = {"C": [1] if is_large else [0.01, 0.1, 1, 30]}
    if shape.classes and is_large:
        estimator.set_params(tol=1e-3 / shape.trees**0.5)
    if shape.classes and shape.targets > 1:
        estimator = LogisticLabels() if shape.targets > FEW_TARGETS else PerTarget(estimator)
        if shape.is_sparse:  # a label's few rows, with their small values, need a weak penalty
            grid = {"C": [10] if is_large and not has_budget else [1, 30, 1000]}
    prepare = SparseColumns() if shape.classes and is_large else Prepare()
    pipeline = Pipeline([("prepare", prepare), ("model", estimator)])
    return grid_search(pipeline, grid, has_budget)


def _extra_trees(shape: Shape) -> Search:
    kind = ExtraTreesClassifier if shape.classes else ExtraTreesRegressor
    estimator = kind(60, min_samples_leaf=3, max_features=0.5)
    if shape.targets > 1 and not shape.classes:  # or the widest target would decide every split
        estimator = with_scaled_target(estimator)
    return Grid(Pipeline([("prepare", Prepare()), ("model", estimator)]), {})


def _trees(shape: Shape, pace: float) -> dict[str, Params]:
    """By the end of its name, each booster's own settings in LightGBM's terms."""
    trees: dict[str, Params] = {
        "": {"num_leaves": 31, "subsample": 0.8, "path_smooth": 20},
        "_shallow": {"num_leaves": 8, "reg_lambda": 1},
        "_extra": {"num_leaves": 31, "subsample": 0.7, "colsample_bytree": 1.0, "extra_trees": True},
    }
    trees["_extra"] |= {"min_child_samples": 3, "reg_lambda": 3 if shape.trees == 1 else 0.1}
    if shape.rows >= _VERY_LARGE:
        deep = {"num_leaves": 255, "min_child_samples": 20, "reg_lambda": 5, "max_bin": 127}
        # Where their inputs differ, two of one size differ enough.
        trees = {"_deep": deep} | trees | ({"": deep} if shape.has_many_categories else {})
    # These take the most rounds, and add the least.
    if shape.targets > MANY_TARGETS or (shape.rows >= _LARGE and (pace > 1 or _has_many_outputs(shape))):
        del trees["_extra"]
    if shape.classes > 4:
        trees[""]["min_child_samples"] = 20
    elif shape.classes and shape.targets > FEW_TARGETS:  # some are rare, and need small leaves of their own
        trees[""] |= {"num_leaves": 15, "path_smooth": 0, "min_child_samples": 3, "reg_lambda": 1}
    if _has_many_outputs(shape) or _suits_top_columns(shape):
        del trees["_shallow"]
    return trees


def _suits_top_columns(shape: Shape) -> bool:
    """A step is not told the rows' weights, so rows of no weight would have a say in its choice.

    Many targets seldom depend on the same few columns.
    """
    is_wide = shape.columns > _WIDE and shape.targets <= FEW_TARGETS
    return is_wide and not (shape.is_sparse or shape.has_weightless_rows)


def _has_many_outputs(shape: Shape) -> bool:
    """Boosting then grows many trees a round, where a network only has more outputs."""
    return shape.classes > 4 or shape.targets > FEW_TARGETS


def _booster(library: str, suffix: str, shape: Shape, pace: float, has_budget: bool, top: _Steps) -> Search:
    own = _trees(shape, pace)[suffix]
    pace *= 2 if _has_many_outputs(shape) else 1
    patience = max(15, round(patience_for(shape.rows) / pace))
    pace *= 2 if suffix == "_shallow" else 1
    rate = min(_RATE * pace, _MOST_RATE)
    settings = {"learning_rate": rate, "min_child_samples": 5, "colsample_bytree": 0.5, "reg_lambda": 0} | own
    settings["min_child_samples"] = min(settings["min_child_samples"], max(1, shape.rows // 10))
    if shape.columns > _WIDE and not shape.is_sparse:
        settings["max_bin"] = 63 if shape.columns <= _VERY_WIDE else 15
        settings["colsample_bytree"] *= 0.5 if shape.columns <= _VERY_WIDE else 0.2
    means = _target_means(shape, of_numbers=suffix == "_shallow", of_pairs=suffix in ("_extra", "_deep"))
    # The first of LightGBM's splits on the categories themselves, and so errs unlike the others.
    if is_lightgbm := library == "lightgbm":
        steps = [("prepare", NativeColumns()), *top, *(means if suffix else ())]
    elif shape.is_sparse:
        steps = [("prepare", Prepare(dense=True))]
    else:
        steps = [("prepare", NativeColumns()), *top, *means, ("fill", FillEmpty())]
    estimator, space = (_lightgbm if is_lightgbm else _histogram_boosting)(shape, settings)
    estimator = PerTarget(estimator) if shape.targets > 1 else estimator
    stages = Stages(
        Pipeline([*steps, ("model", estimator)]),
        round((_ROUNDS_UNDER_BUDGET if has_budget else _ROUNDS) / pace),
        every=5,
        patience=patience,
    )
    if not has_budget or suffix:
        return Grid(stages, {})
    size = "num_leaves" if is_lightgbm else "max_leaf_nodes"
    return DefaultsThenSample(stages, space, n=_SETTINGS, simplest={size: "low"})


def _target_means(shape: Shape, of_numbers: bool, of_pairs: bool = False) -> _Steps:
    suits = shape.rows >= _SMALL and shape.columns <= _WIDE and not (shape.is_sparse or shape.is_weighted)
    of_numbers, of_pairs = of_numbers and suits, of_pairs and suits
    means = TargetMeans(shape.classes > 0, shape.in_runs, of_numbers, of_pairs, counts_only=shape.is_weighted)
    return [("means", means)] if shape.has_categories or of_numbers or of_pairs else []


def _lightgbm(shape: Shape, settings: Params) -> tuple[Any, dict[str, list]]:
    from lightgbm import LGBMClassifier, LGBMRegressor

    # By default it cannot split a category of fewer than 100 rows, and overfits those that it can.
    rows = 100 if shape.rows >= _VERY_LARGE else 30 if shape.rows >= _LARGE else 5
    categories: Params = {"min_data_per_group": rows, "cat_smooth": rows, "cat_l2": max(30, rows)}
    # Or a class with few rows would get huge steps.
    bound: Params = {"max_delta_step": 2} if shape.classes else {}
    settings = {"path_smooth": 0} | settings
    estimator = (LGBMClassifier if shape.classes else LGBMRegressor)(
        subsample_freq=1, feature_pre_filter=False, max_cat_threshold=8, **categories, **bound, **settings
    )
    return estimator, {
        "num_leaves": _LEAVES,
        "min_child_samples": _leaf_sizes(shape),
        "subsample": [0.6, 0.8, 1.0],
        "colsample_bytree": _SHARES,
        "reg_lambda": [0, 1, 10],
        "path_smooth": [0, 5, 20, 100],
    }


def _leaf_sizes(shape: Shape) -> list[int]:
    return [size for size in (2, 5, 10, 20, 50, 100) if size <= max(2, shape.rows / 20)]


def _histogram_boosting(shape: Shape, settings: Params) -> tuple[Any, dict[str, list]]:
    estimator, _ = supervised(shape.classes > 0, shape.rows)["boosting"]
    estimator.set_params(
        learning_rate=settings["learning_rate"],
        max_leaf_nodes=settings["num_leaves"],
        min_samples_leaf=min(4 * settings["min_child_samples"], estimator.min_samples_leaf),
        max_features=settings["colsample_bytree"],
        l2_regularization=max(1, settings["reg_lambda"]),
        max_bins=max(settings.get("max_bin", 255), MANY_CATEGORIES if shape.has_categories else 0),
    )
    return estimator, {
        "max_leaf_nodes": _LEAVES,
        "min_samples_leaf": _leaf_sizes(shape),
        "max_features": _SHARES,
        "l2_regularization": [0.1, 1, 10],
    }


def _network(shape: Shape, pace: float, has_budget: bool, top: _Steps) -> Search:
    size = sum(shape.rows >= rows for rows in (_SMALL, _LARGE, _VERY_LARGE))
    is_deep, classifier = shape.classes > 4, NetworkLabels if shape.targets > 1 else NetworkClassifier
    estimator = (classifier if shape.classes else NetworkRegressor)(
        width=64 * ((2 if pace < 2 else 1) + _has_many_outputs(shape)),
        depth=3 if is_deep else 2,
        learning_rate=(0.002, 0.003, 0.005, 0.005)[size],
        decay=0.3,
        batch_size=(64 if is_deep else 32, 128, 256, 512)[size],
    )
    inputs = NetworkInputs(knots=9 if shape.columns <= _WIDE else 0)
    steps = [("prepare", NativeColumns()), *top, *_target_means(shape, of_numbers=True), ("inputs", inputs)]
    if shape.is_sparse:
        steps = [("prepare", Prepare(dense=True)), ("inputs", StandardScaler())]
    epochs = (50, 50, 50, 12)[size] * (3 if has_budget else 1) / max(1, pace / 2)
    stages = Stages(Pipeline([*steps, ("model", estimator)]), round(epochs), patience=(8, 8, 6, 3)[size])
    if not has_budget:
        return Grid(stages, {})
    space = {"width": [64, 128, 256], "learning_rate": [0.001, 0.002, 0.005], "decay": [0.03, 0.1, 0.3, 1]}
    return DefaultsThenSample(stages, space, n=_SETTINGS, simplest={"width": "low"})
