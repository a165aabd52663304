"""The losses of survival: two concordances of a risk score, and the integrated Brier score of a curve.

They equal scikit-survival's, but for heavy ties, and also take weights. The chance of censoring is that among
the training rows of the split which tests a row. Where that chance is 1, the row counts for nothing.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from riskgraph.describe.data.targets import SURVIVAL, Truth
from riskgraph.describe.data.targets.survival import Censoring, outlasts
from riskgraph.describe.losses.base import Facts, Loss, Outputs, RowLoss, SetScore
from riskgraph.describe.losses.scores import score_facts

# Risk scores as close as this are tied, as in scikit-survival.
_TIED = 1e-8


def _by_split(truth: Truth) -> Iterator[tuple[np.ndarray, Censoring]]:
    assert truth.learnt is not None, "only a split's test rows can be scored"
    order = np.argsort(splits := truth.learnt.splits, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(splits[order])) + 1) if len(order) else ():
        yield rows, truth.learnt.of_split(int(splits[rows[0]]))


def _inverse_chances(truth: Truth, times: np.ndarray) -> np.ndarray:
    """For each row, 1 over its chance to be uncensored at its own `times`, which are shaped (row, ...)."""
    chances = np.empty(times.shape)
    for rows, censoring in _by_split(truth):
        chances[rows] = censoring.at(times[rows])
    return np.divide(1, chances, out=np.zeros(chances.shape), where=chances > 0)


def _weight_below(
    ranks: np.ndarray, weights: np.ndarray, counts: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """For each count and limit, the weight of those among the first `count` rows that rank below `limit`.

    The rows are sorted by one bit of their rank at a time (a wavelet matrix), so n rows take n log n steps.
    """
    total, start, stop = np.zeros(limits.shape), np.zeros(limits.shape, np.intp), counts
    for bit in reversed(range(len(ranks).bit_length())):
        is_low, is_past = ranks >> bit & 1 == 0, limits >> bit & 1 == 1
        lows = np.cumulative_sum(is_low, dtype=np.intp, include_initial=True)
        weighed = np.cumulative_sum(weights * is_low, include_initial=True)
        total += (weighed[stop] - weighed[start]) * is_past
        start, stop = (np.where(is_past, lows[-1] + end - lows[end], lows[end]) for end in (start, stop))
        order = np.argsort(~is_low, kind="stable")
        ranks, weights = ranks[order], weights[order]
    return total


def _against_later(
    ends: np.ndarray, scores: np.ndarray, weights: np.ndarray, asked: np.ndarray | slice
) -> tuple[np.ndarray, np.ndarray]:
    """For each row `asked`, the weight of later rows with a lower score, ties by half; and of them all."""
    order = np.argsort(-ends, kind="stable")
    counts = np.searchsorted(-ends[order], -ends[asked])
    ascending = np.sort(scores)
    own, ranks = scores[asked], np.searchsorted(ascending, scores[order])
    limits = np.array(
        [np.searchsorted(ascending, own - _TIED), np.searchsorted(ascending, own + _TIED, "right")]
    )
    later = np.cumulative_sum(weights[order], include_initial=True)[counts]
    return _weight_below(ranks, weights[order], counts, limits).mean(axis=0), later


class _Pairs(NamedTuple):
    """A pair of rows counts by the product of one's weight `as_earlier` and another's `as_later`.

    `ends` are in the order of the durations, where a censored row outlasts an event at the same time.
    """

    ends: np.ndarray
    as_earlier: np.ndarray
    as_later: np.ndarray

    @classmethod
    def of(cls, truth: Truth, by_censoring: bool) -> "_Pairs":
        durations, events = truth.values.T
        weights = np.ones(len(truth)) if truth.weights is None else truth.weights
        ends = 2 * np.unique(durations, return_inverse=True)[1] + (events == 0)
        if by_censoring:
            assert truth.horizons is not None
            events = events * (durations < truth.horizons[-1]) * np.square(_inverse_chances(truth, durations))
        return cls(ends, weights * events, weights)


def has_pairs(truth: Truth, by_censoring: bool = False) -> bool:
    ends, as_earlier, as_later = _Pairs.of(truth, by_censoring)
    return bool(as_earlier.any() and ends[as_earlier > 0].min() < ends[as_later > 0].max())


def _concordance(by_censoring: bool, truth: Truth, outputs: Outputs) -> np.ndarray:
    ends, as_earlier, as_later = _Pairs.of(truth, by_censoring)
    events = np.flatnonzero(as_earlier)
    sums = [
        np.array(_against_later(ends, each, as_later, events)) @ as_earlier[events]
        for each in outputs.prediction
    ]
    return np.array([right / every for right, every in sums])


def on_concordance(by_censoring: bool, truth: Truth, outputs: Outputs) -> np.ndarray:
    """How much higher it is with each row than without: a row takes its pairs with it, on either side."""
    (ends, as_earlier, as_later), scores = _Pairs.of(truth, by_censoring), outputs.prediction[0]
    first = np.array(_against_later(ends, scores, as_later, slice(None))) * as_earlier
    second = np.array(_against_later(-ends, -scores, as_earlier, slice(None))) * as_later
    (right, every), (own_right, own) = first.sum(axis=1), first + second
    return np.where(every - own > 1e-9 * every, right / every - (right - own_right) / (every - own), 0)


def brier_weights(truth: Truth) -> np.ndarray:
    """Shaped (row, horizon): the trapezoidal rule's, and more for rows that stand for censored ones.

    A row's add up to 1 on average, if it is censored as the training rows were.
    """
    (durations, events), horizons = truth.values.T, truth.horizons
    assert horizons is not None
    edges = np.concatenate([horizons[:1], (horizons[1:] + horizons[:-1]) / 2, horizons[-1:]])
    shares = np.diff(edges) / np.ptp(horizons) if len(horizons) > 1 else np.ones(1)
    is_known = (durations[:, None] > horizons) | (events[:, None] > 0)
    for rows in (rows for rows, censoring in _by_split(truth) if censoring.is_inclusive):
        is_known[rows] |= durations[rows, None] == horizons
    return _inverse_chances(truth, np.minimum(durations[:, None], horizons)) * is_known * shares


def _integrated_brier(truth: Truth, outputs: Outputs) -> np.ndarray:
    """With only one horizon, it is the Brier score there."""
    assert outputs.probability is not None
    is_free = outlasts(truth.values, truth.horizons)
    return np.vecdot(np.square(outputs.probability - is_free), brier_weights(truth))


# By each one's name, whether its pairs are weighted by the chance of censoring.
CONCORDANCES = {"concordance": False, "uno_concordance": True}

SURVIVAL_LOSSES: tuple[Loss, ...] = (
    *(
        SetScore(
            score_facts(name, needs="order"),
            (SURVIVAL.name,),
            partial(_concordance, by_censoring),
            partial(has_pairs, by_censoring=by_censoring),
        )
        for name, by_censoring in CONCORDANCES.items()
    ),
    RowLoss(
        Facts(name="integrated_brier", needs="probability", lowest=0), (SURVIVAL.name,), _integrated_brier
    ),
)
