"""The built-in scores of values, probabilities and rankings. Each function gives one score a candidate.

With a positive class, the ranking scores are about that class against the rest. Without one they are
the mean over classes. They are computed here because scikit-learn's checks of their input cost more
than a small fit does.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import CLASSIFICATION, REGRESSION, Facts, Requirement, SetScore
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.row_losses import brier_losses, log_losses
from riskgraph.describe.losses.scores import (
    classes_scored,
    has_all_classes,
    has_both_sides,
    has_several_rows,
    score_facts,
    varies,
)

AUC_AVERAGES = ("ovo", "ovo_weighted", "ovr", "ovr_weighted")


def _r2(truth: Truth, outputs: Outputs) -> np.ndarray:
    variance = truth.mean(np.square(truth.values - truth.mean(truth.values)))
    return 1 - truth.mean(np.square(outputs.prediction - truth.values)) / variance


def _max_error(truth: Truth, outputs: Outputs) -> np.ndarray:
    counted = True if truth.weights is None else truth.weights > 0
    return np.abs(outputs.prediction - truth.values).max(axis=1, where=counted, initial=0)


def class_shares(truth: Truth) -> Outputs:
    """The outputs of a model that gives every row the shares of the classes among these rows."""
    shares = np.tile(truth.class_weights() / truth.total_weight, (1, len(truth), 1))
    return Outputs(shares.argmax(axis=2), shares)


def _share_explained(
    losses: Callable[[Truth, Outputs], np.ndarray], truth: Truth, outputs: Outputs
) -> np.ndarray:
    """D²: the share of a loss that is saved against predicting the test rows' own class shares."""
    return 1 - truth.mean(losses(truth, outputs)) / truth.mean(losses(truth, class_shares(truth)))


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


def one_against_the_rest(
    average: str, truth: Truth, outputs: Outputs, candidate: int
) -> Iterator[tuple[float, np.ndarray, np.ndarray, np.ndarray | None]]:
    """For each class that is scored: its share in the score, and the arguments of `counts_above`.

    The mean of a class's AUCs against each other one is its AUC against the rest with those weighted alike.
    """
    scored = classes_scored(truth)
    if average != "positive":
        scored = [1] if truth.class_count == 2 else list(range(truth.class_count))
        outputs = Outputs(outputs.prediction, outputs.probability)
    totals = truth.class_weights()
    shares = {"ovr_weighted": totals, "ovo_weighted": (len(totals) - 2) * totals + totals.sum()}
    own = shares.get(average, np.ones(len(totals)))[scored]
    for code, share in zip(scored, own / own.sum(), strict=True):
        weights = truth.weights
        if average.startswith("ovo"):
            of_pairs = totals + totals[code] if average == "ovo_weighted" else 1
            weights = (of_pairs / totals)[truth.values] * (1 if weights is None else weights)
        yield share, ranking_values(outputs, candidate, code), truth.values == code, weights


def _ranking(
    area: Callable[[np.ndarray, np.ndarray], float], truth: Truth, outputs: Outputs, average: str = "positive"
) -> np.ndarray:
    def of_candidate(candidate: int) -> float:
        by_class = one_against_the_rest(average, truth, outputs, candidate)
        return sum(
            share * area(*counts_above(values, side, weights)) for share, values, side, weights in by_class
        )

    return np.array([of_candidate(candidate) for candidate in range(len(outputs))])


def _has_two_classes_or_no_weights(truth: Truth) -> bool:
    return truth.class_count == 2 or truth.weights is None


# As in scikit-learn.
_BY_PAIRS = Requirement(_has_two_classes_or_no_weights, "no weights, or two classes", "Use 'roc_auc_ovr'.")

NUMERIC_SCORES = (
    SetScore(score_facts("r2", highest=None), REGRESSION, _r2, varies),
    SetScore(Facts(name="max_error", lowest=0, by_row=False), REGRESSION, _max_error, has_several_rows),
    *(
        SetScore(
            score_facts(name, needs="ranking", about_positive=True),
            CLASSIFICATION,
            partial(_ranking, area),
            has_both_sides,
            follows_shares=name == "average_precision",
        )
        for name, area in (("roc_auc", _area_under_roc), ("average_precision", _average_precision))
    ),
    *(
        SetScore(
            score_facts(f"roc_auc_{average}", needs="probability"),
            CLASSIFICATION,
            partial(_ranking, _area_under_roc, average=average),
            has_all_classes,
            requires=_BY_PAIRS if average.startswith("ovo") else None,
        )
        for average in AUC_AVERAGES
    ),
    *(
        SetScore(
            score_facts(name, highest=None, needs="probability"),
            CLASSIFICATION,
            partial(_share_explained, losses),
            varies,
            follows_shares=True,
        )
        for name, losses in (("d2_log_loss_score", log_losses), ("d2_brier_score", brier_losses))
    ),
)
