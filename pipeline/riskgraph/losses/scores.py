"""The built-in scores of a whole test set. Each function gives one score a candidate.

With a positive class, F1 and the ranking scores are about that class against the rest. Without one
they are the mean over classes. They are computed here because scikit-learn's checks of their input
cost more than a small fit does.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from riskgraph.data.truth import Truth
from riskgraph.losses.base import CLASSIFICATION, REGRESSION, Facts, SetScore
from riskgraph.losses.outputs import Outputs


def _classes_scored(truth: Truth) -> list[int]:
    return list(range(truth.class_count)) if truth.positive is None else [truth.positive]


def _hits(truth: Truth, prediction: np.ndarray) -> np.ndarray:
    right = (prediction == truth.values) * (1.0 if truth.weights is None else truth.weights)
    return np.bincount(truth.values, right, minlength=truth.class_count)


def _f1(truth: Truth, outputs: Outputs) -> np.ndarray:
    scored, actual = _classes_scored(truth), truth.class_weights()
    scores = []
    for prediction in outputs.prediction:
        mentions = (actual + np.bincount(prediction, truth.weights, minlength=truth.class_count))[scored]
        hits = _hits(truth, prediction)[scored]
        scores.append(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]) if mentions.any() else 0.0)
    return np.array(scores)


def _balanced_accuracy(truth: Truth, outputs: Outputs) -> np.ndarray:
    actual = truth.class_weights()
    return np.array(
        [np.mean(_hits(truth, row)[actual > 0] / actual[actual > 0]) for row in outputs.prediction]
    )


def _r2(truth: Truth, outputs: Outputs) -> np.ndarray:
    variance = truth.mean(np.square(truth.values - truth.mean(truth.values)))
    return 1 - truth.mean(np.square(outputs.prediction - truth.values)) / variance


def ranking_values(outputs: Outputs, candidate: int, towards: int) -> np.ndarray:
    """Values that grow with one class. As in scikit-learn, two classes are ranked by decision values."""
    decision = None if outputs.decision is None else outputs.decision[candidate]
    probability = None if outputs.probability is None else outputs.probability[candidate]
    if decision is not None and decision.ndim == 1 and not np.isnan(decision).any():
        return decision if towards == 1 else -decision
    values = decision if probability is None or np.isnan(probability).any() else probability
    assert values is not None
    return values[:, towards]


def counts_above(values: np.ndarray, positive: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The weight of positive and of negative rows at or above each distinct value, from 0 and the top."""
    order = np.argsort(values)[::-1]
    ranked = values[order]
    last_of_tie = np.append(ranked[1:] != ranked[:-1], True)
    sides = np.array([positive[order], ~positive[order]]) * (1.0 if weights is None else weights[order])
    return np.cumulative_sum(sides, axis=1, include_initial=True)[:, np.append(True, last_of_tie)]


def _area_under_roc(hits: np.ndarray, false_alarms: np.ndarray) -> float:
    return float(np.trapezoid(hits, false_alarms) / (hits[-1] * false_alarms[-1]))


def _average_precision(hits: np.ndarray, false_alarms: np.ndarray) -> float:
    gained = np.flatnonzero(np.diff(hits)) + 1
    precision = hits[gained] / (hits + false_alarms)[gained]
    return float(precision @ np.diff(hits)[gained - 1] / hits[-1])


def _ranking(area: Callable[[np.ndarray, np.ndarray], float], truth: Truth, outputs: Outputs) -> np.ndarray:
    def of_class(candidate: int, code: int) -> float:
        return area(
            *counts_above(ranking_values(outputs, candidate, code), truth.values == code, truth.weights)
        )

    scored = _classes_scored(truth)
    return np.array([np.mean([of_class(c, code) for code in scored]) for c in range(len(outputs))])


def has_both_sides(truth: Truth) -> bool:
    present = truth.class_weights() > 0
    return bool(present[_classes_scored(truth)].all() and present.sum() > 1)


def _has_all_classes(truth: Truth) -> bool:
    return bool(truth.class_weights().all())


def varies(truth: Truth) -> bool:
    counted = truth.values if truth.weights is None else truth.values[truth.weights > 0]
    return bool(len(counted) and np.ptp(counted) > 0)


def _score(name: str, highest: float | None = 1, **facts: Any) -> Facts:
    return Facts(name=name, lowest=0, highest=highest, by_row=False, flipped=True, **facts)


SCORES = (
    SetScore(_score("f1", about_positive=True), CLASSIFICATION, _f1, has_both_sides),
    SetScore(_score("balanced_accuracy"), CLASSIFICATION, _balanced_accuracy, _has_all_classes),
    SetScore(_score("r2", highest=None), REGRESSION, _r2, varies),
    *(
        SetScore(
            _score(name, needs="ranking", about_positive=True),
            CLASSIFICATION,
            partial(_ranking, area),
            has_both_sides,
        )
        for name, area in (("roc_auc", _area_under_roc), ("average_precision", _average_precision))
    ),
)
