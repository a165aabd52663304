"""All sizes of a model of survival from the largest. A path gives curves as a function of the times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from riskgraph.compute.fitting.paths.common import is_exactly
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath, at_sizes
from riskgraph.describe.models.shared_path import Answers, SharedPath
from riskgraph.estimators.survival import Hazard, ProportionalHazards, Rates, RiskSets, log_hazard_ratios
from riskgraph.estimators.survival_answers import SURVIVAL_BOOSTERS


def _with_curves(hazard: Hazard, scores: np.ndarray) -> Any:
    return {"predict": scores, "predict_survival_function": partial(hazard.survival_at, scores)}


def from_rates(rates: Rates, by_test: Sequence[Answers], has_curves: bool = True) -> list[Answers]:
    """What `ProportionalHazards` answers where its regressor answers so, and last for any rows apart."""
    scores = [log_hazard_ratios(each["predict"]) for each in by_test[: len(by_test) - rates.has_rows_apart]]
    if not has_curves:
        return [{"predict": each} for each in scores]
    hazard = rates.calibrated(by_test[-1]["predict"]) if rates.has_rows_apart else rates.hazard
    return [_with_curves(hazard, each) for each in scores]


@dataclass
class HazardsPath(SharedPath):
    """`ProportionalHazards`, by the `inner` path of its regressor."""

    inner: EnsemblePath

    def __post_init__(self) -> None:
        self.parameter = f"regressor__{self.inner.parameter}"

    def accepts(self, estimator: Any) -> bool:
        return type(estimator) is ProportionalHazards and self.inner.accepts(estimator.regressor)

    def predict(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, tests: Sequence[Any], weights: Any
    ) -> list[list[Answers] | None]:
        rates = Rates(y, weights)
        if not len(rates.hazard.times):
            return [None] * len(values)
        tests = [*tests, rates.rows_apart(X)] if rates.has_rows_apart else tests
        found = EnsemblePath.predict(
            self.inner, estimator.regressor, values, X, rates.values, tests, rates.weights
        )
        return [by_test and from_rates(rates, by_test) for by_test in found]


class _Boosted(NamedTuple):
    estimator: Any
    X: Any
    risk_sets: RiskSets


class SurvivalBoostingPath(EnsemblePath):
    """scikit-survival's boosting. Each size has its own baseline hazard, from the training rows' scores."""

    def accepts(self, estimator: Any) -> bool:
        if not is_exactly(estimator, "sksurv.ensemble", *SURVIVAL_BOOSTERS):
            return False
        return not (estimator.dropout_rate or getattr(estimator, "n_iter_no_change", None))

    def fit(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> _Boosted:
        return _Boosted(super().fit(estimator, X, y, weights), X, RiskSets(y))  # its hazard has no weights

    def answer(self, fitted: _Boosted, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        of_test, of_training = (at_sizes(_stages(fitted.estimator, X), sizes) for X in (test, fitted.X))
        for scores in of_test:
            if fitted.estimator.loss == "coxph":
                yield _with_curves(fitted.risk_sets.hazard(next(of_training)), scores)
            else:
                yield {"predict": scores}


def _stages(estimator: Any, X: Any) -> Iterator[np.ndarray]:
    if hasattr(estimator, "staged_predict"):
        return estimator.staged_predict(X)
    rows = np.insert(np.asarray(X, float), 0, 1, axis=1)  # the first component is a constant
    sums = accumulate(estimator.learning_rate * each.predict(rows) for each in estimator.estimators_)
    return sums if estimator.loss == "coxph" else map(np.exp, sums)
