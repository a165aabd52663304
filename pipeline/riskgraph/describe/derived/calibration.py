"""Probabilities that can be taken at face value, learnt from a search's predictions."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import OneMember, Validated, weight_of_a_row
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.best_predictions import from_probabilities
from riskgraph.describe.models.search import Params
from riskgraph.errors import InputError
from riskgraph.estimators.calibrated import CalibratedClassifier, CalibrationCurve, calibrated, scores_of
from riskgraph.estimators.labels import LeastCostClassifier

METHODS = ("auto", "sigmoid", "isotonic")
_MOST_BINS = 10_000
# In logits for each standard deviation of the scores. It keeps rows in order where a curve is flat.
_LEAST_SLOPE = 1e-9
# What a step of an isotonic curve is worth in parameters, since its place is fitted too (Meyer and
# Woodroofe, 2000).
_PARAMETERS_OF_A_STEP = 1.5


class Calibrate(ClassifierMixin, BaseEstimator):
    """A classifier whose probabilities are mapped to the shares seen on rows that it was not fitted on.

    The map is learnt from its winner's predictions in each of a study's selections, so it needs `select=`,
    takes no further fits, and never sees a test row. Of two classes, it keeps the rows in their order.
    Of several labels, each has a map of its own. For survival, it gives any risk score survival curves.

    Parameters
    ----------
    estimator : classifier, Grid, Sample, Tune, Stages, Blend, Predictions or str, optional
        A classifier with `predict_proba` or `decision_function`, a search of one, a blend or a preset's name.
        By default, each of the default models.
    method : "auto", "sigmoid" or "isotonic", default "auto"
        Platt's logistic curve, on the logits of any probabilities; or a rising curve of any shape, which
        needs more rows. "auto" takes that only where it gains more than its further parameters cost (AIC).
        Survival has only "auto".

    Examples
    --------
    >>> from sklearn.svm import LinearSVC
    >>> data = rg.problems.GaussianClasses().sample(200)
    >>> svm = rg.Calibrate(rg.Grid(LinearSVC(), {"C": [0.1, 1]}))
    >>> run = rg.evaluate(data, {"svm": svm}, select=rg.KFold(3))
    >>> run.load_model().predict_proba(data.X).shape
    (200, 2)
    """

    def __init__(self, estimator: Any = None, *, method: str = "auto") -> None:
        self.estimator, self.method = estimator, method

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> NoReturn:
        """Refuse, since only a study has the predictions to learn from.

        Parameters
        ----------
        X, y, sample_weight : Any
            As in scikit-learn.
        """
        raise InputError(
            "Calibrate must be one of a study's models, with nothing around it but a Threshold. Pass it to "
            "rg.evaluate, and get the fitted model from run.load_model."
        )


@dataclass(frozen=True, eq=False)
class Calibration(OneMember):
    """The map from one member's `output` to probabilities. With `costs`, it predicts the class of least cost.

    It has a curve for each class, or of two classes for the second.
    """

    loss: Loss
    method: str = "auto"
    costs: np.ndarray | None = None
    output: str = "probability"
    margin: float | None = None
    curves: tuple[CalibrationCurve, ...] = ()

    def learn(self, seen: Validated) -> Self:
        output = "probability" if seen.outputs.offers("probability").all() else "decision"
        values, truth = getattr(seen.outputs, output)[0], seen.truth
        margin = _margin(values) if output == "probability" else None
        weights = np.ones(len(truth)) if truth.weights is None else truth.weights
        scores, weights = scores_of(values, margin), weights / weight_of_a_row(weights, seen.rows)
        codes = range(truth.class_count)[-scores.shape[1] :]
        bins = [
            _Bins.of(each, truth.values == code, weights) for code, each in zip(codes, scores.T, strict=True)
        ]
        fits = {"sigmoid": [_sigmoid(each) for each in bins]}
        if self.method != "sigmoid":
            fits["isotonic"] = [
                _isotonic(each, fit.curve) for each, fit in zip(bins, fits["sigmoid"], strict=True)
            ]
        allowed = fits if self.method == "auto" else [self.method]
        method = min(allowed, key=lambda name: sum(fit.penalised_loss for fit in fits[name]))
        curves = tuple(fit.curve for fit in fits[method])
        return replace(self, method=method, output=output, margin=margin, curves=curves)

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        if not outputs.offers(self.output).all():
            return Outputs.absent(1, outputs.prediction.shape[1], truth)
        probability = calibrated(getattr(outputs, self.output)[0], self.margin, self.curves)[None]
        return from_probabilities(probability, self.costs)

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        assert truth.classes is not None
        (member,) = fitted.values()
        model = CalibratedClassifier(member, self.margin, self.curves).around(member, truth.classes)
        return (
            model if self.costs is None else LeastCostClassifier.around(model, self.costs, truth.class_names)
        )

    def shown(self, params: Params) -> Params:
        return params | {"calibration": self.method}


def _margin(probabilities: np.ndarray) -> float:
    """Half the least above 0, if some are 0 as a forest's are. Their logits would otherwise rule the fit."""
    if probabilities.all():
        return float(np.finfo(float).tiny)
    return float(probabilities.min(initial=0.5, where=probabilities > 0)) / 2 or float(np.finfo(float).tiny)


class _Bins(NamedTuple):
    """Rows in the order of their `scores`: each bin's `weights`, and the part that are `hits` of a class."""

    scores: np.ndarray
    weights: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, is_hit: np.ndarray, weights: np.ndarray) -> "_Bins":
        counts = (weights > 0) & np.isfinite(scores)  # a fit gives no score to a class that it never saw
        scores, is_hit, weights = (each[counts] for each in (scores, is_hit, weights))
        if not len(scores):
            return cls(np.zeros(1), np.ones(1), np.zeros(1))
        distinct, places = np.unique(scores, return_inverse=True)
        if len(distinct) > _MOST_BINS:
            places = places * _MOST_BINS // len(distinct)
        totals = np.bincount(places, weights)
        return cls(
            np.bincount(places, weights * scores) / totals, totals, np.bincount(places, weights * is_hit)
        )

    def log_loss(self, logits: np.ndarray, hits: np.ndarray) -> float:
        return float(self.weights @ np.logaddexp(0, logits) - hits @ logits)

    @property
    def centre_and_spread(self) -> tuple[float, float]:
        centre = np.average(self.scores, weights=self.weights)
        spread = np.sqrt(np.average(np.square(self.scores - centre), weights=self.weights))
        # Scores that only rounding tells apart are one score.
        return float(centre), float(spread) if spread > 1e-12 * abs(centre) else 1.0


class _Fit(NamedTuple):
    curve: CalibrationCurve
    penalised_loss: float


def _sigmoid(bins: _Bins) -> _Fit:
    """Platt's (1999), with his targets just inside 0 and 1. It never falls, since that would be noise."""
    hits, others = bins.hits, bins.weights - bins.hits
    targets = hits * (hits.sum() + 1) / (hits.sum() + 2) + others / (others.sum() + 2)
    (centre, spread), total = bins.centre_and_spread, bins.weights.sum()
    inputs = np.column_stack([(bins.scores - centre) / spread, np.ones(len(hits))])

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ line
        gradient = (bins.weights * expit(logits) - targets) @ inputs
        return bins.log_loss(logits, targets) / total, gradient / total

    start, bounds = [_LEAST_SLOPE, logit(targets.sum() / total)], [(_LEAST_SLOPE, None), (None, None)]
    slope, level = line = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-13).x
    curve = CalibrationCurve(np.zeros(1), np.array([level - slope * centre / spread]), slope / spread)
    return _Fit(curve, bins.log_loss(inputs @ line, hits) + 2)


def _isotonic(bins: _Bins, sigmoid: CalibrationCurve) -> _Fit:
    """Through the centres of the isotonic regression's steps, so that it has no jumps and no ties.

    Each step has one more row, which follows the `sigmoid`. So no probability is 0 or 1.
    """
    starts = isotonic_regression(bins.hits / bins.weights, weights=bins.weights).blocks[:-1]
    weights, hits, sums = (
        np.add.reduceat(each, starts) for each in (bins.weights, bins.hits, bins.weights * bins.scores)
    )
    knots = sums / weights
    shares = (hits + expit(sigmoid(knots).clip(-20, 20))) / (weights + 1)
    logits = logit(isotonic_regression(shares, weights=weights + 1).x)
    slope = _LEAST_SLOPE / bins.centre_and_spread[1]
    steps = np.repeat(logits, np.diff(starts, append=len(bins.hits)))
    penalty = max(2, _PARAMETERS_OF_A_STEP * len(starts))
    return _Fit(
        CalibrationCurve(knots, logits - slope * knots, slope), bins.log_loss(steps, bins.hits) + penalty
    )
