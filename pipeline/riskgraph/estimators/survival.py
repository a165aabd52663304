"""Models of the time to an event. They take weights, and their time and memory grow as the rows do.

Each is fitted to records of an event and a duration. `predict` gives a risk score, and `survival_at` the
chance to be free of the event beyond some times, shaped (row, time).
"""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, validate_data

from riskgraph.errors import refuse
from riskgraph.estimators.kaplan_meier import durations_and_events, kaplan_meier

# Exponentials within this range can be summed, and divided by, without overflow.
_WIDEST_SCORE = 300
_MOST_ITERATIONS = 1000
# Added to each event's exposure. Boosting steps by events over exposure, and would diverge on early ones.
_EXPOSURE_OF_AN_EVENT = 0.02
# Of the rows that calibrate curves. With fewer events they would add more noise than they take bias away.
_ROWS_FOR_ONE_APART, _MOST_APART, _EVENTS_APART = 10, 20_000, 500


class Hazard(NamedTuple):
    """A cumulative hazard that starts at 0, and has each of its `values` from that one of its `times` on."""

    times: np.ndarray
    values: np.ndarray
    slope: float = 1.0

    def at(self, times: Any) -> np.ndarray:
        return np.append(0.0, self.values)[np.searchsorted(self.times, times, side="right")]

    def survival_at(self, scores: np.ndarray, times: Any) -> np.ndarray:
        """Of rows whose hazard is this one times the exponential of `slope` times their score."""
        return np.exp(-np.outer(_ratios(self.slope * scores), self.at(times)))


def _ratios(scores: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(scores, -_WIDEST_SCORE, _WIDEST_SCORE))


class RiskSets:
    """The rows that are still followed at each event's time. Ties are treated as Breslow does."""

    def __init__(self, y: np.ndarray, weights: Any = None) -> None:
        durations, self.events = durations_and_events(y)
        self.weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        self.times = np.unique(durations[self.events & (self.weights > 0)])
        # How many of the times each row has reached.
        self.reached = np.searchsorted(self.times, durations, side="right")
        self.ended = self._sums(self.events)

    def _sums(self, values: Any) -> np.ndarray:
        return np.bincount(self.reached, self.weights * values, len(self.times) + 1)[1:]

    def _at_risk(self, ratios: Any) -> np.ndarray:
        return np.cumsum(self._sums(ratios)[::-1])[::-1]

    def hazard(self, scores: Any = 0.0) -> Hazard:
        """Breslow's estimate for a score of 0. With no scores, it is Nelson and Aalen's."""
        return Hazard(self.times, np.cumsum(self.ended / self._at_risk(_ratios(scores))))

    def exposures(self, hazard: Hazard) -> np.ndarray:
        """Each row's cumulative hazard at its own duration."""
        return np.append(0.0, hazard.values)[self.reached]

    def cox_loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log of the partial likelihood, and its slope by each score."""
        at_risk = self._at_risk(ratios := _ratios(scores))
        expected = ratios * self.exposures(Hazard(self.times, np.cumsum(self.ended / at_risk)))
        loss = self.ended @ np.log(at_risk) - (self.weights * self.events) @ np.log(ratios)
        return loss, self.weights * (expected - self.events)


def _count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


class KaplanMeier(BaseEstimator):
    """Gives every row the training rows' survival curve, and the same risk score."""

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Self:
        self.curve_ = kaplan_meier(*durations_and_events(y), sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.zeros(_count_rows(X))

    def survival_at(self, X: Any, times: Any) -> np.ndarray:
        return np.tile(self.curve_.at(times), (_count_rows(X), 1))


class _Proportional(BaseEstimator):
    """Its curves follow from its scores."""

    hazard_: Hazard
    predict: Any

    def survival_at(self, X: Any, times: Any) -> np.ndarray:
        return self.hazard_.survival_at(self.predict(X), times)


class Cox(_Proportional):
    """Cox's proportional hazards, with a penalty of `alpha` / 2 times the squared coefficients.

    The columns should be of like scale. The score is the log of the hazard ratio to the mean training row.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Self:
        if not 0 <= self.alpha < np.inf:
            raise refuse("alpha", "a number from 0", self.alpha, "Try alpha=1.")
        X, sets = validate_data(self, X, accept_sparse="csr", dtype=float), RiskSets(y, sample_weight)
        self.mean_, events = sets.weights @ X / sets.weights.sum(), sets.ended.sum() or 1.0

        def loss_and_slope(coef: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slopes = sets.cox_loss(X @ coef - self.mean_ @ coef)
            return (loss + self.alpha / 2 * coef @ coef) / events, (slopes @ X + self.alpha * coef) / events

        options = {"maxiter": _MOST_ITERATIONS, "maxcor": 30, "ftol": 1e-14, "gtol": 1e-6}
        found = minimize(loss_and_slope, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", options=options)
        if found.nit >= _MOST_ITERATIONS:
            warnings.warn("Cox's model did not converge; raise alpha.", ConvergenceWarning, stacklevel=2)
        self.coef_ = found.x
        self.hazard_ = sets.hazard(X @ self.coef_ - self.mean_ @ self.coef_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        X = validate_data(self, X, accept_sparse="csr", dtype=float, reset=False)
        return X @ self.coef_ - self.mean_ @ self.coef_


class ByRegression(_Proportional):
    """Learns survival by a `regressor`, which it fits in place, as a pipeline does its steps."""

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor


def _calibrated(scores: np.ndarray, y: np.ndarray, weights: np.ndarray, is_known: Any = True) -> Hazard:
    """Cox's model of some scores, by those that are known, and that were not fitted to their own rows."""
    slope, counted = 0.0, weights * is_known
    if (spread := scores.std()) > 1e-9 and counted.any():
        cox = Cox().fit(scores[:, None] / spread, y, counted / counted.mean())
        slope = max(0.0, cox.coef_[0] / spread)
    return RiskSets(y, weights).hazard(slope * scores)._replace(slope=slope)


class Rates:
    """Survival as a Poisson regression of `values` with `weights`: of events, over those of a `hazard`.

    That hazard is of all the rows, so curves spread too little where risks differ much and few rows are
    censored. If there are events to spare, a few rows are given no weight, and calibrate the curves.
    """

    def __init__(self, y: np.ndarray, weights: Any) -> None:
        sets = RiskSets(y, weights)
        self.hazard = sets.hazard()
        exposures = sets.exposures(self.hazard) + _EXPOSURE_OF_AN_EVENT * sets.events
        self.values, self.weights = (
            sets.events / np.where(sets.events, exposures, 1),
            sets.weights * exposures,
        )
        # Drawn at random, since the rows may come in a pattern.
        count = min(len(y) // _ROWS_FOR_ONE_APART, _MOST_APART)
        apart = np.random.default_rng(0).choice(len(y), count, replace=False)
        self._apart = (
            apart if np.count_nonzero((sets.weights * sets.events)[apart]) >= _EVENTS_APART else None
        )
        if self._apart is not None:
            self.weights[apart], self._outcomes = 0, (y[apart], sets.weights[apart])

    @property
    def has_rows_apart(self) -> bool:
        return self._apart is not None

    def rows_apart(self, X: Any) -> Any:
        return getattr(X, "iloc", X)[self._apart]

    def calibrated(self, rates: np.ndarray) -> Hazard:
        """From the rates that are predicted for the rows apart."""
        return _calibrated(log_hazard_ratios(rates), *self._outcomes)


def log_hazard_ratios(rates: Any) -> np.ndarray:
    """From predicted `Rates`. The second term undoes, to first order, what was added to the exposures."""
    rates = np.asarray(rates, float)
    return np.log(np.maximum(rates, np.exp(-_WIDEST_SCORE))) + _EXPOSURE_OF_AN_EVENT * rates


class ProportionalHazards(ByRegression):
    """Each row's hazard is a multiple of that of all the rows, which a regressor with a Poisson loss learns.

    The score is the log of that multiple. The regressor's target does not change as it learns, so its
    rounds can be shared and stopped like those of any regression.
    """

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Self:
        rates = Rates(y, sample_weight)
        self.hazard_ = rates.hazard
        if len(rates.hazard.times):  # with no event there is nothing to learn
            self.regressor.fit(X, rates.values, sample_weight=rates.weights)
        if rates.has_rows_apart:
            self.hazard_ = rates.calibrated(self.regressor.predict(rates.rows_apart(X)))
        return self

    def predict(self, X: Any) -> np.ndarray:
        has_learnt = len(self.hazard_.times)
        return log_hazard_ratios(self.regressor.predict(X)) if has_learnt else np.zeros(_count_rows(X))


class LogRankForest(ByRegression):
    """A forest of each row's events less those expected of it, which splits much as the log-rank test does.

    Its curves are those of Cox's model of the out-of-bag scores, so they spread no more than is borne out.
    """

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Self:
        if not self.regressor.bootstrap:
            raise refuse("bootstrap", "True, for the curves' out-of-bag scores", False, "Leave it out.")
        X, sets = check_array(X, "csr", dtype=np.float32), RiskSets(y, sample_weight)
        weights = sets.weights / sets.weights.mean()  # a forest draws a share of the weights' sum
        residuals = sets.events - sets.exposures(sets.hazard())
        self.regressor.fit(X, residuals, sample_weight=None if sample_weight is None else weights)
        scores, is_known = self._out_of_bag(X)
        self.hazard_ = _calibrated(scores, y, weights, is_known)
        return self

    def _out_of_bag(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score, and whether it has one. A heavy row may be in every bag, and then gets 0."""
        sums, counts = np.zeros((2, X.shape[0]))
        for tree, drawn in zip(self.regressor, self.regressor.estimators_samples_, strict=True):
            is_out = np.bincount(drawn, minlength=len(sums)) == 0
            sums += is_out * tree.predict(X)
            counts += is_out
        return sums / np.maximum(counts, 1), counts > 0

    def predict(self, X: Any) -> np.ndarray:
        return self.regressor.predict(X)
