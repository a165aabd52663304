"""The built-in scores of classes, values and rankings, and the test sets on which they are defined.

They are computed here because scikit-learn's checks of their input cost more than a small fit does. As
there, a share of nothing is 0. With a positive class, the ranking scores are about that class against
the rest. Without one they are the mean over classes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import CLASSIFICATION, REGRESSION, Facts, Outputs, Requirement, SetScore
from riskgraph.describe.losses.row_losses import brier_losses, log_losses, needs_positive

AUC_AVERAGES = ("ovo", "ovo_weighted", "ovr", "ovr_weighted")


def classes_scored(truth: Truth) -> list[int]:
    return list(range(truth.class_count)) if truth.positive is None else [truth.positive]


def has_both_sides(truth: Truth) -> bool:
    present = truth.class_weights() > 0
    return bool(present[classes_scored(truth)].all() and present.sum() > 1)


def has_all_classes(truth: Truth) -> bool:
    return bool(truth.class_weights().all())


def varies(truth: Truth) -> bool:
    counted = truth.values if truth.weights is None else truth.values[truth.weights > 0]
    return bool(len(counted) and np.ptp(counted, axis=0).any())


def all_vary(truth: Truth) -> bool:
    """Whether each of several targets does."""
    counted = truth.values if truth.weights is None else truth.values[truth.weights > 0]
    return bool(len(counted) and np.ptp(counted, axis=0).all())


def has_several_rows(truth: Truth) -> bool:
    return len(truth) > 1 and truth.total_weight > 0


def score_facts(name: str, lowest: float | None = 0, highest: float | None = 1, **facts: Any) -> Facts:
    """Of a score that is greater when better. The bounds are those of 1 − score."""
    return Facts(name=name, lowest=lowest, highest=highest, by_row=False, flipped=True, **facts)


class Tally(NamedTuple):
    """The weight of rows that are of a class, are predicted to be, and both. Shaped (candidate, class)."""

    actual: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray


def tally_of(truth: Truth, outputs: Outputs | Tally) -> Tally:
    """These scores read outputs only through their tally, so they take one in their place."""
    if isinstance(outputs, Tally):
        return outputs
    weights, classes = 1.0 if truth.weights is None else truth.weights, truth.class_count
    predicted = np.array([np.bincount(row, truth.weights, classes) for row in outputs.prediction], float)
    hits = [np.bincount(truth.values, (row == truth.values) * weights, classes) for row in outputs.prediction]
    return Tally(np.broadcast_to(truth.class_weights(), predicted.shape), predicted, np.array(hits))


def _ratio(top: np.ndarray, bottom: np.ndarray, if_undefined: float = 0.0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, if_undefined), where=bottom > 0)


def _precision(tally: Tally) -> np.ndarray:
    return _ratio(tally.hits, tally.predicted)


def _recall(tally: Tally) -> np.ndarray:
    return _ratio(tally.hits, tally.actual)


def _f_measure(tally: Tally) -> np.ndarray:
    return _ratio(2 * tally.hits, tally.actual + tally.predicted)


def _jaccard(tally: Tally) -> np.ndarray:
    return _ratio(tally.hits, tally.actual + tally.predicted - tally.hits)


def _averaged(
    by_class: Callable[[Tally], np.ndarray], average: str, truth: Truth, outputs: Outputs
) -> np.ndarray:
    """With no positive class, the average "positive" is "macro": over the classes that occur at all."""
    tally = tally_of(truth, outputs)
    if average == "micro":
        return by_class(Tally(*(counts.sum(axis=1) for counts in tally)))
    if average == "positive" and truth.positive is not None:
        return by_class(tally)[:, truth.positive]
    shares = tally.actual if average == "weighted" else tally.actual + tally.predicted > 0
    if average == "macro" and truth.weights is not None:  # scikit-learn counts a class of no weight too
        unweighted = tally_of(Truth(truth.task, truth.values, None, truth.classes), outputs)
        shares = unweighted.actual + unweighted.predicted > 0
    return _ratio((by_class(tally) * shares).sum(axis=1), shares.sum(axis=1))


def _balanced_accuracy(truth: Truth, outputs: Outputs) -> np.ndarray:
    tally = tally_of(truth, outputs)
    return _recall(tally).sum(axis=1) / np.count_nonzero(tally.actual, axis=1)


def _matthews(truth: Truth, outputs: Outputs) -> np.ndarray:
    tally = tally_of(truth, outputs)
    actual, predicted = (counts / counts.sum(axis=1, keepdims=True) for counts in tally[:2])
    covariance = tally.hits.sum(axis=1) / tally.actual.sum(axis=1) - (actual * predicted).sum(axis=1)
    spreads = [1 - np.square(shares).sum(axis=1) for shares in (actual, predicted)]
    return _ratio(covariance, np.sqrt(spreads[0] * spreads[1]))


def _likelihood_ratio(of_positive: bool, truth: Truth, outputs: Outputs) -> np.ndarray:
    """How much likelier a prediction is for a positive row than for another; 1 if no other gets it."""
    tally = tally_of(truth, outputs)
    actual, predicted, hits = (counts[:, truth.positive] for counts in tally)
    top, bottom = hits / actual, (predicted - hits) / (tally.actual.sum(axis=1) - actual)
    top, bottom = (top, bottom) if of_positive else (1 - top, 1 - bottom)
    bottom[bottom < 1e-12] = 0  # all that is left of it is the rounding of weights
    return _ratio(top, bottom, if_undefined=1.0)


def _family(name: str, by_class: Callable[[Tally], np.ndarray]) -> list[SetScore]:
    of_positive = SetScore(
        score_facts(name, about_positive=True),
        CLASSIFICATION,
        partial(_averaged, by_class, "positive"),
        has_both_sides,
        follows_shares=name != "recall",
        requires=None if name == "f1" else needs_positive(f"{name}_macro"),
    )
    averages = [
        SetScore(
            score_facts(f"{name}_{average}"),
            CLASSIFICATION,
            partial(_averaged, by_class, average),
            varies,
            follows_shares=True,
        )
        for average in ("macro", "micro", "weighted")
    ]
    return [of_positive, *averages]


SCORES_OF_A_TALLY = {"f1": _f_measure, "precision": _precision, "recall": _recall, "jaccard": _jaccard}

LABEL_SCORES = (
    *(score for name, by_class in SCORES_OF_A_TALLY.items() for score in _family(name, by_class)),
    SetScore(score_facts("balanced_accuracy"), CLASSIFICATION, _balanced_accuracy, has_all_classes),
    SetScore(
        score_facts("matthews_corrcoef", highest=2), CLASSIFICATION, _matthews, varies, follows_shares=True
    ),
    *(
        SetScore(
            facts,
            CLASSIFICATION,
            partial(_likelihood_ratio, facts.flipped),
            has_both_sides,
            requires=needs_positive("matthews_corrcoef"),
        )
        for facts in (
            score_facts("positive_likelihood_ratio", lowest=None, about_positive=True),
            Facts(name="negative_likelihood_ratio", lowest=0, by_row=False, about_positive=True),
        )
    ),
)

# Stored Threshold models refer to these names, and to `_balanced_accuracy`, in this module.
_f1 = partial(_averaged, _f_measure, "positive")
_has_all_classes = has_all_classes


def _r2(truth: Truth, outputs: Outputs) -> np.ndarray:
    variance = truth.mean(np.square(truth.values - truth.mean(truth.values)))
    return 1 - truth.mean(np.square(outputs.prediction - truth.values)) / variance


def _max_error(truth: Truth, outputs: Outputs) -> np.ndarray:
    counted = True if truth.weights is None else truth.weights > 0
    return np.abs(outputs.prediction - truth.values).max(axis=1, where=counted, initial=0)


def class_shares(truth: Truth) -> Outputs:
    """The outputs of a model that gives every row the shares of the classes among these rows."""
    return Outputs.of_constant([truth], len(truth))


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
    if weights is None:
        # Sorting values is much quicker than finding their order, and two sorted runs merge in one pass.
        both = np.concatenate([own := np.sort(values[positive]), np.sort(values[~positive])])
        order = np.argsort(both, kind="stable")[::-1]
        ranked = both[order]
        taken = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1], [True]]))
        hits = np.cumulative_sum(order < len(own), dtype=float, include_initial=True)[taken]
        return np.array([hits, taken - hits])
    order = np.argsort(values)[::-1]
    ranked = values[order]
    last_of_tie = np.append(ranked[1:] != ranked[:-1], True)
    sides = np.array([positive[order], ~positive[order]]) * weights[order]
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
