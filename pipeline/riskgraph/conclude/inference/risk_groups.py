"""The survival of the tested rows, in groups of their predicted risk."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from riskgraph.conclude.stats.codes import distinct_codes
from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.errors import check_count, refuse
from riskgraph.estimators.kaplan_meier import StepCurve, kaplan_meier
from riskgraph.keep.results.scheme_results import SchemeResults

LEVEL = 0.95
# With fewer rows, groups or blocks of time still at risk, limits would cover too seldom.
_FEWEST_AT_RISK = 5


class RiskGroup(NamedTuple):
    """The tests whose risk score has one `rank` among the groups, from 0 for the lowest.

    A row's `shares` add up to 1 over all its tests, and are part of the `weights`. `units` has codes for each
    way in which tests depend on each other, the first being their rows. `predicted` is the mean predicted
    curve at the horizons, or None if the model has none.
    """

    rank: int
    durations: np.ndarray
    events: np.ndarray
    shares: np.ndarray
    weights: np.ndarray
    units: list[np.ndarray]
    predicted: np.ndarray | None

    def curve(self) -> StepCurve:
        return kaplan_meier(self.durations, self.events, self.weights)

    def at_risk(self, times: np.ndarray) -> np.ndarray:
        return np.array([self.shares[self.durations >= time].sum() for time in times])

    @np.errstate(all="ignore")
    def limits(self, times: np.ndarray) -> np.ndarray:
        """The curve's pointwise limits on the log-log scale, shaped (2, time); NaN where it has none.

        The variance is the infinitesimal jackknife's, which for independent, equal rows is Greenwood's.
        """
        distinct, places = np.unique(self.durations, return_inverse=True)
        ended = np.bincount(places, self.weights * self.events)
        exposed = np.cumsum(np.bincount(places, self.weights)[::-1])[::-1]
        greenwood = np.cumsum(ended / (exposed * (exposed - ended)))
        # A test's influence on the curve's logarithm is `greenwood` up to its duration, and then this.
        final = greenwood[places] - np.where(self.events, 1 / (exposed - ended)[places], 0)
        lasts, reach = np.searchsorted(distinct, times, "right") - 1, np.zeros(len(times))
        order = np.argsort(places)
        tests = pd.DataFrame({"ended": self.weights * final, "weight": self.weights}).iloc[order]
        for number, units in enumerate(self.units):
            totals = np.bincount(units, self.weights)
            # A unit's influence is a + b × greenwood, and these are the sums of a², ab and b² at each time.
            a, gone = tests.groupby(units[order]).cumsum().to_numpy().T
            after = np.array([a, totals[units[order]] - gone])
            before = after - tests.to_numpy().T * [[1], [-1]]
            aa, ab, bb = (
                np.bincount(places[order], after[i] * after[j] - before[i] * before[j]).cumsum()[lasts]
                for i, j in ((0, 0), (0, 1), (1, 1))
            )
            variance = aa + 2 * ab * greenwood[lasts] + (bb + totals @ totals) * greenwood[lasts] ** 2
            # Groups and blocks may be few, and then their variance is itself uncertain.
            count = totals.sum() ** 2 / (totals @ totals)
            factor = special.stdtrit(count - 1, (1 + LEVEL) / 2) * np.sqrt(count / (count - 1))
            factor = factor if number else special.ndtri((1 + LEVEL) / 2)
            reach = np.maximum(reach, factor * np.sqrt(np.maximum(variance, 0)))
            longest = np.zeros(len(totals))
            np.maximum.at(longest, units, self.durations)
            reach[len(longest) - np.searchsorted(np.sort(longest), times) < _FEWEST_AT_RISK] = np.nan
        chances = self.curve().at(times)
        limits = chances ** np.exp(np.array([[-1], [1]]) * reach / np.log(chances))
        return np.where((chances > 0) & (chances < 1), limits, np.nan)


def risk_groups(results: SchemeResults, column: int, count: int) -> list[RiskGroup]:
    """Those of `count` groups that have any rows. Each split is cut by itself, into parts of equal weight."""
    check_count("groups", count, 1, "groups=3")
    if (usual := int(np.median(results["n_test"][results.main]))) < count:
        rule = f"no more than the rows of a test split, here {usual}, as only one fit's scores can be ranked"
        raise refuse("groups", rule, count, f"Try groups={usual}, or larger splits, such as KFold(5).")
    main = results.main_samples
    truth, rows = results.tested.truth.take(main), results["sample_row"][main]
    scores, curves = results.predictions([column])[0], results.output("probability", [column])
    weights = np.ones(len(rows)) if truth.weights is None else truth.weights
    ranks = np.full(len(rows), -1)
    for span in list(results.tested.spans())[results.main]:
        counting = np.arange(span.start, span.stop)[weights[span] > 0]
        ranks[counting] = _ranks(scores[counting], weights[counting], count)
    shares, variation = 1 / np.bincount(rows)[rows], results.variation
    ways = [rows, *[variation.units] * (results.data.units is not None)]
    ways += [variation.drawn_together] * (variation.times is not None)
    groups = []
    for rank in np.unique(ranks[ranks >= 0]).tolist():
        own = np.flatnonzero(ranks == rank)
        (durations, events), counted = truth.values[own].T, (weights * shares)[own]
        mean = None if curves is None else np.average(curves[0, own], axis=0, weights=counted)
        predicted = None if mean is None or np.isnan(mean).any() else mean
        units = [distinct_codes(each[own])[1] for each in ways]
        groups.append(RiskGroup(rank, durations, events > 0, shares[own], counted, units, predicted))
    return groups


def _ranks(scores: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Scores that tie go together to the group in which their middle lies."""
    order, ranks = np.argsort(scores), np.empty(len(scores), dtype=int)
    ascending = scores[order]
    ties = np.cumsum(np.diff(ascending, prepend=ascending[:1]) > ROUNDING * np.abs(ascending))
    totals = np.bincount(ties, weights[order])
    ranks[order] = np.minimum((np.cumsum(totals) - totals / 2) * count // totals.sum(), count - 1)[ties]
    return ranks
