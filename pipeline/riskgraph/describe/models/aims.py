"""What a loss rewards a model for predicting, and the presets trained towards that."""

import copy
import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from riskgraph.describe.data.targets import SEVERAL_LABELS, SEVERAL_NUMBERS, Truth
from riskgraph.describe.losses.base import Loss, Outputs, RowLoss
from riskgraph.describe.losses.best_constants import best_constants
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.recipe import if_picklable
from riskgraph.describe.models.search import Params, Search
from riskgraph.describe.models.table_shape import MANY_TARGETS
from riskgraph.errors import InputError, Notice, listed
from riskgraph.estimators.labels import LeastCostClassifier
from riskgraph.estimators.layers import innermost
from riskgraph.estimators.linear_quantile import LinearQuantile
from riskgraph.estimators.per_target import ConstantLabels, PerTarget

_OF_THE_USUAL = ("zero_one", "accuracy", "squared", "rmse", "r2", "explained_variance")


class Aim(NamedTuple):
    """What a model should be trained to predict, to do well by some loss.

    `kind` is "quantile", "poisson", "gamma" or "costs"; or "other" for a loss that no estimator knows.
    `costs` has a row for each true class, and a column for each predicted one.
    """

    kind: str
    quantile: float = 0.5
    costs: np.ndarray | None = None

    def __str__(self) -> str:
        if self.kind == "quantile":
            return "the median" if self.quantile == 0.5 else f"the {self.quantile:g} quantile"
        if self.kind == "costs":
            return "the class of least expected cost"
        return f"the {self.kind.title()} deviance"


def aim_of(loss: Loss | None, truth: Truth) -> Aim | None:
    """None for the usual aim. A user's own loss is known by how it scores a few made-up predictions."""
    kind = truth.kind.single
    if loss is None or not (kind.has_target and kind.has_one_value) or loss.facts.needs != "prediction":
        return None
    name = loss.name if is_built_in(loss.facts) else ""
    if truth.kind is SEVERAL_LABELS:  # even the accuracy, which is of whole rows, has a constant of its own
        return None if name == "hamming" else Aim("other")
    if truth.kind is SEVERAL_NUMBERS and loss.single is not None:
        return aim_of(loss.single, truth.of_target(0))
    if name in _OF_THE_USUAL:
        return None
    if name in ("poisson", "gamma"):
        return Aim(name)
    if name == "median_absolute_error":
        return Aim("quantile")
    try:
        with np.errstate(all="ignore"):
            return _of_classes(loss, truth) if truth.class_count else _of_numbers(loss, truth)
    except InputError as error:
        logging.getLogger("riskgraph").info("The loss cannot score made-up predictions: %s", error)
        return Aim("other")


def _of_classes(loss: Loss, truth: Truth) -> Aim | None:
    if not isinstance(loss, RowLoss):
        return Aim("other")
    codes = np.arange(truth.class_count, dtype=np.int32)
    one_of_each = Truth(truth.task, codes, None, truth.classes, truth.positive)
    costs = loss.rows(one_of_each, Outputs(np.repeat(codes[:, None], len(codes), axis=1))).T
    regrets = (costs - np.diag(costs)[:, None])[~np.eye(len(codes), dtype=bool)]
    if not np.isfinite(costs).all():
        return Aim("other")
    return None if np.ptp(regrets) == 0 and regrets[0] > 0 else Aim("costs", costs=costs)


def _of_numbers(loss: Loss, truth: Truth) -> Aim:
    """It aims at a quantile if each unit too high has one price, and each unit too low another."""
    values, uneven = 50 + 10.0 * np.arange(6), np.array([0.1, -7, 3, -0.5, 19, -2])
    predictions = values + np.array([np.zeros(6), np.ones(6), -np.ones(6), uneven])
    if truth.targets is not None:
        values, predictions = (each[..., None].repeat(truth.width, -1) for each in (values, predictions))
    made_up = Truth(truth.task, values, None if truth.weights is None else np.ones(6), targets=truth.targets)
    risks = loss.risks(made_up, Outputs(predictions))
    over, under, found = risks[1:] - risks[0]
    if min(over, under) > 0 and np.isclose(found, np.maximum(over * uneven, -under * uneven).mean(), atol=0):
        return Aim("quantile", round(float(under / (under + over)), 9))
    return Aim("other")


# Whoever searches one of these has taken the aim into their own hands.
_SETS_THE_AIM = frozenset(
    {"objective", "objective_type", "app", "application", "loss", "loss_function", "criterion", "strategy"}
    | {"class_weight", "class_weights", "auto_class_weights", "scale_pos_weight"}
    | {"is_unbalance", "unbalance", "unbalanced_sets"}
)


class Aims:
    """Aims each preset of one study at its loss, and then says in a notice which could be."""

    def __init__(self, truth: Truth, has_budget: bool) -> None:
        self._truth, self._has_budget, self._towards = truth, has_budget, ""
        self._is_aimed: dict[str, bool] = {}

    def apply(
        self, model: str, name: str, preset: Search, searched: Collection[str], loss: Loss | None
    ) -> tuple[Search, np.ndarray | None]:
        """The preset of that `name`, and any costs that decide its labels. The user's are `searched`."""
        searched = {each.rpartition("__")[2] for each in searched}
        if searched & _SETS_THE_AIM or (aim := aim_of(loss, self._truth)) is None:
            return preset, None
        costs = None if name == "svm" else aim.costs  # that one has no probabilities
        found: Search | None = preset
        if costs is None:
            found = _aimed(name, preset, searched, aim, if_picklable(loss), self._truth, self._has_budget)
        has_own_level = searched & {"quantile", "quantile_alpha"} or (
            name == "lightgbm" and "alpha" in searched
        )
        # The mean is the best constant under a deviance.
        if aim.kind != "other" and not has_own_level and (found is not None or name != "baseline"):
            self._towards, self._is_aimed[model] = str(aim), found is not None
        return found or preset, costs

    def notices(self) -> Iterator[Notice]:
        done, left = ([m for m, each in self._is_aimed.items() if each == wanted] for wanted in (True, False))
        said = [f"{listed(done)} aim at {self._towards}, as the first loss asks"] * bool(done)
        said += [f"{listed(left)} cannot be trained for {'it' if done else self._towards}"] * bool(left)
        if said:
            way_out = "For another aim, pass your own estimator." if done else "Try 'linear' or 'boosting'."
            yield Notice("aimed_at_loss", f"The presets {'; '.join(said)}. {way_out}")


def _aimed(
    name: str, preset: Search, searched: set[str], aim: Aim, loss: Loss | None, truth: Truth, has_budget: bool
) -> Search | None:
    """The preset, trained towards the aim.

    None if it cannot be, or if the estimator that could lacks a parameter that is `searched`.
    """
    if settings := _settings(name, aim, truth):
        innermost(preset.learner).set_params(**settings)
        if name == "mlp":  # a Poisson target must not be centred
            preset.learner.set_params(model__transformer__with_mean=False)
        elif name in ("tree", "forest") and truth.targets is not None:
            # One tree for all targets could make no split that leaves any of them only zeros.
            preset.learner.set_params(model=PerTarget(innermost(preset.learner)))
        return preset
    estimator, grid = _replacement(name, aim, loss, truth)
    if estimator is None:
        return None
    lacking = innermost(preset.learner).get_params().keys() - estimator.get_params()
    if searched & lacking:
        return None
    if name == "linear" and truth.targets is not None:
        estimator = PerTarget(estimator)
        # Unlike ridge's, each of these penalties takes a fit for each target.
        grid = {key: values[2::3] if truth.width > MANY_TARGETS else values for key, values in grid.items()}
    if isinstance(preset.learner, Pipeline):
        estimator = preset.learner.set_params(model=estimator)
    from riskgraph.describe.models.preset_grids import grid_search  # it imports much of scikit-learn

    return grid_search(estimator, grid, has_budget, alpha=1 if aim.kind == "quantile" else 0.001)


def _settings(name: str, aim: Aim, truth: Truth) -> Params | None:
    """Those that aim the preset's own estimator."""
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
    """Another estimator, with its grid, for a preset whose own cannot be aimed."""
    from sklearn.linear_model import GammaRegressor, PoissonRegressor  # slow to import, and seldom needed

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


class BestConstant(BaseEstimator):
    """The baseline, under a loss for which its constant must be searched. `like` has the study's classes."""

    def __init__(self, loss: Loss, like: Truth) -> None:
        self.loss, self.like = loss, like

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from sklearn.dummy import DummyClassifier, DummyRegressor  # slow to import, and seldom needed

        like = self.like
        y = np.ravel(y) if like.targets is None else np.asarray(y)
        codes = {label: code for code, label in enumerate(like.class_names)}
        values = np.array([codes[label] for label in y.tolist()] if codes else y, like.values.dtype)
        best = best_constants(self.loss, replace(like, values=values, weights=sample_weight))
        if codes:
            costs = {label: {other: float(codes[other] != best) for other in codes} for label in codes}
            self.estimator_: Any = LeastCostClassifier(DummyClassifier(), costs)
            self.classes_ = np.unique(y)
        elif like.kind is SEVERAL_LABELS:
            self.estimator_ = ConstantLabels(best)
        else:
            self.estimator_ = DummyRegressor(strategy="constant", constant=np.asarray(best, float).tolist())
        self.estimator_.fit(X, y, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(X)

    @available_if(lambda self: "predict_proba" in self.like.kind.methods)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Once fitted it is stored as the plain estimator that it found, which needs no loss's code."""
        if hasattr(self, "estimator_"):
            return copy.copy, (self.estimator_,)
        return super().__reduce_ex__(protocol)
