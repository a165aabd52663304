"""The presets of LightGBM, XGBoost and CatBoost: each one's estimator, sampled space and early stopping."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sklearn.pipeline import Pipeline

from riskgraph.describe.models.search import Params, Sample
from riskgraph.describe.models.stages import Stages, patience_for
from riskgraph.errors import InputError
from riskgraph.estimators.layers import innermost
from riskgraph.estimators.prepare import NativeColumns

_SETTINGS, _SETTINGS_UNDER_BUDGET = 20, 1000
# With no selection, nothing can stop the training.
_UNSTOPPED_ROUNDS = 100
_SHARES = [0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
_RATES = [0.03, 0.04, 0.05, 0.07, 0.1, 0.15, 0.2]
_PENALTIES = [0.1, 0.3, 1, 3, 10, 30]


@dataclass(frozen=True, eq=False)
class DefaultsThenSample(Sample):
    """A random search whose first setting is the estimator's own, since a short budget may try no other."""

    def draw(self, seed: int) -> Iterator[Params]:
        own = innermost(self.learner).get_params()
        first = {name: own[name] for name in sorted(self.names)}
        yield first
        yield from islice((each for each in super().draw(seed) if each != first), self.n - 1)


def booster_search(
    argument: str,
    name: str,
    classifies: bool,
    rows: int,
    has_budget: bool,
    wrap: Callable[[str, Any], Any] | None = None,
) -> Sample:
    """`wrap` makes, of the library's name and its estimator, one for another kind of target."""
    try:
        importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"{argument} is the preset {name!r}, whose library could not be imported ({error}). "
            f"Run pip install 'riskgraph[{name}]', or use the preset 'boosting', which needs none."
        ) from error
    build = {"lightgbm": _lightgbm, "xgboost": _xgboost, "catboost": _catboost}[name]
    estimator, space = build(classifies, rows)
    estimator = wrap(name, estimator) if wrap else estimator
    pipeline = Pipeline([("prepare", NativeColumns(code_missing=name == "catboost")), ("model", estimator)])
    stages = Stages(pipeline, Stages(name).iterations, patience=patience_for(rows))
    size = "num_leaves" if name == "lightgbm" else "max_depth" if name == "xgboost" else "depth"
    count = _SETTINGS_UNDER_BUDGET if has_budget else _SETTINGS
    return DefaultsThenSample(stages, space, n=count, simplest={size: "low"})


def _lightgbm(classifies: bool, rows: int) -> tuple[Any, dict[str, list]]:
    from lightgbm import LGBMClassifier, LGBMRegressor

    leaf = 20 if rows >= 200 else 5
    estimator = (LGBMClassifier if classifies else LGBMRegressor)(
        n_estimators=_UNSTOPPED_ROUNDS,
        learning_rate=0.1,
        num_leaves=16,
        min_child_samples=leaf,
        subsample=0.9,
        subsample_freq=1,
        colsample_bytree=0.8,
        reg_lambda=1,
        # By default it cannot split a category of fewer than 100 rows.
        min_data_per_group=leaf,
        # Then the size of a leaf plays no part in binning, and one binning serves all settings.
        feature_pre_filter=False,
    )
    return estimator, {
        "learning_rate": _RATES,
        "num_leaves": [4, 6, 8, 12, 16, 24, 32, 48, 64, 128],
        "min_child_samples": [size for size in (2, 5, 10, 20, 40, 80) if size <= max(leaf, rows / 10)],
        "subsample": _SHARES,
        "colsample_bytree": _SHARES,
        "reg_lambda": _PENALTIES,
    }


def _xgboost(classifies: bool, rows: int) -> tuple[Any, dict[str, list]]:
    from xgboost import XGBClassifier, XGBRegressor

    estimator = (XGBClassifier if classifies else XGBRegressor)(
        n_estimators=_UNSTOPPED_ROUNDS,
        learning_rate=0.1,
        max_depth=4,
        min_child_weight=1,
        subsample=0.9,
        colsample_bytree=0.8,
        reg_lambda=1,
        tree_method="hist",
        enable_categorical=True,
        # Then a fit can pause while others draw from XGBoost's one random generator.
        seed_per_iteration=True,
    )
    return estimator, {
        "learning_rate": _RATES,
        "max_depth": [2, 3, 4, 5, 6, 8, 10],
        # A row of a classifier weighs a quarter at most.
        "min_child_weight": [weight for weight in (0.5, 1, 2, 5, 10, 20) if weight <= max(1, rows / 100)],
        "subsample": _SHARES,
        "colsample_bytree": _SHARES,
        "reg_lambda": _PENALTIES,
    }


def _catboost(classifies: bool, rows: int) -> tuple[Any, dict[str, list]]:
    from riskgraph.estimators.catboost_estimators import CatBoostClassifier, CatBoostRegressor

    estimator = (CatBoostClassifier if classifies else CatBoostRegressor)(
        iterations=_UNSTOPPED_ROUNDS,
        learning_rate=0.1,
        depth=5,
        l2_leaf_reg=3,
        random_strength=1,
        rsm=0.8,
        # The statistics that it would keep of a column of few categories are slow to compute.
        one_hot_max_size=16,
        # Left unset, these would depend on the iterations.
        boosting_type="Plain",
        leaf_estimation_iterations=1,
        max_ctr_complexity=1,
    )
    return estimator, {
        "learning_rate": [0.05, 0.07, 0.1, 0.15, 0.2, 0.3],
        "depth": [3, 4, 5, 6, 7, 8],
        "l2_leaf_reg": _PENALTIES[1:],
        "random_strength": [0.1, 0.3, 1, 3],
        "rsm": _SHARES,
    }
