"""How each preset is trained towards an aim, if its estimator can be."""

from typing import Any

from sklearn.linear_model import GammaRegressor, PoissonRegressor
from sklearn.pipeline import Pipeline

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.aims.aim import Aim
from riskgraph.describe.models.aims.constant import BestConstant
from riskgraph.describe.models.anatomy import innermost
from riskgraph.describe.models.search import Grid, Params, Search
from riskgraph.estimators.linear_quantile import LinearQuantile


def aimed(
    name: str, preset: Search, searched: set[str], aim: Aim, loss: Loss | None, truth: Truth
) -> Search | None:
    """None if it cannot be, or if the estimator that could lacks a parameter that is `searched`."""
    if settings := _settings(name, aim, truth):
        innermost(preset.learner).set_params(**settings)
        if name == "mlp":  # a Poisson target must not be centred
            preset.learner.set_params(model__transformer__with_mean=False)
        return preset
    estimator, grid = _replacement(name, aim, loss, truth)
    lacking = (
        () if estimator is None else innermost(preset.learner).get_params().keys() - estimator.get_params()
    )
    if estimator is None or searched.intersection(lacking):
        return None
    if isinstance(preset.learner, Pipeline):
        estimator = preset.learner.set_params(model=estimator)
    return Grid(estimator, grid, simplest=dict.fromkeys(grid, "high"))


def _settings(name: str, aim: Aim, truth: Truth) -> Params | None:
    if aim.costs is not None:
        # Without probabilities, each class weighs what a mistake on it costs.
        regrets = (aim.costs - aim.costs.min(axis=1, keepdims=True)).sum(axis=1)
        weights = dict(zip(truth.class_names, (regrets / (regrets.mean() or 1)).tolist(), strict=True))
        return {"class_weight": weights} if regrets.all() else None
    level = aim.quantile
    table: dict[str, dict[str, Params]] = {
        "quantile": {
            "baseline": {"strategy": "quantile", "quantile": level},
            "boosting": {"loss": "quantile", "quantile": level},
            "lightgbm": {"objective": "quantile", "alpha": level},
            "xgboost": {"objective": "reg:quantileerror", "quantile_alpha": level},
            "catboost": {"loss_function": f"Quantile:alpha={level}"},
        },
        "poisson": {
            "tree": {"criterion": "poisson"},
            "forest": {"criterion": "poisson"},
            "mlp": {"loss": "poisson"},
            "boosting": {"loss": "poisson"},
            "lightgbm": {"objective": "poisson"},
            "xgboost": {"objective": "count:poisson"},
            "catboost": {"loss_function": "Poisson"},
        },
        "gamma": {
            "boosting": {"loss": "gamma"},
            "lightgbm": {"objective": "gamma"},
            "xgboost": {"objective": "reg:gamma"},
            "catboost": {"loss_function": "Tweedie:variance_power=1.99"},
        },
    }
    return table.get(aim.kind, {}).get(name)


def _replacement(name: str, aim: Aim, loss: Loss | None, truth: Truth) -> tuple[Any, dict[str, list]]:
    if name == "baseline" and aim.kind == "other" and loss is not None:
        return BestConstant(loss, truth.take(slice(0))), {}
    if name == "linear" and aim.kind == "quantile":
        return LinearQuantile(aim.quantile), {"alpha": [10_000, 1000, 100, 10, 1, 0.01]}
    # These penalties are weighed against the mean deviance, and Poisson's grows with the counts.
    if name == "linear" and aim.kind == "poisson":
        return PoissonRegressor(max_iter=1000), {"alpha": [1000, 100, 10, 1, 0.1, 0.01, 0.001, 0.0001]}
    if name == "linear" and aim.kind == "gamma":
        return GammaRegressor(max_iter=1000), {"alpha": [10, 1, 0.1, 0.01, 0.001, 0.0001]}
    return None, {}
