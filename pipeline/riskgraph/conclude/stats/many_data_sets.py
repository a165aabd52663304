"""Comparing models over many data sets (Demšar; Benavoli et al.).

`scores` is shaped (data set, model), `a` and `b` are two of its columns, and lower is better. Data sets must
be independent, so folds cannot stand in for them. A NaN score gives NaN results: none is skipped.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from riskgraph.conclude.stats.spread import check_level, check_margin
from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.errors import check_count, refuse

DIGITS_COMPARED = 10
PRIOR_WEIGHT_AT_ZERO = 0.5
MOST_DATA_SETS_ENUMERATED = 13


class Significance(NamedTuple):
    statistic: float
    p_value: float


def mean_ranks(scores: ArrayLike) -> np.ndarray:
    """Each model's mean rank. Rank 1 is the best, and scores equal up to rounding share their ranks."""
    return data_set_ranks(scores).mean(axis=0)


def friedman(scores: ArrayLike, tie_correction: bool = True) -> Significance:
    """Friedman's χ² test that all models rank alike. It is cautious below about ten data sets.

    scipy corrects for ties and Demšar does not; the uncorrected statistic is smaller.
    """
    ranks = data_set_ranks(scores)
    data_sets, models = ranks.shape
    statistic = data_sets * (models - 1) * _concordance(ranks, tie_correction)
    return Significance(statistic, float(stats.chi2.sf(statistic, models - 1)))


def iman_davenport(scores: ArrayLike, tie_correction: bool = True) -> Significance:
    """The F form of Friedman's test, which is less cautious, and too bold for a handful of data sets.

    When all data sets rank the models alike F is infinite, and the p-value is the exact chance of that.
    """
    ranks = data_set_ranks(scores)
    data_sets, models = ranks.shape
    concordance = _concordance(ranks, tie_correction)
    if concordance > 1 - ROUNDING:
        _, tie_sizes = np.unique(ranks[0], return_counts=True)
        log_orderings = special.gammaln(models + 1) - special.gammaln(tie_sizes + 1).sum()
        return Significance(math.inf, math.exp(-(data_sets - 1) * log_orderings))
    statistic = (data_sets - 1) * concordance / (1 - concordance)
    return Significance(statistic, float(stats.f.sf(statistic, models - 1, (models - 1) * (data_sets - 1))))


def nemenyi_critical_difference(data_sets: int, models: int, level: float = 0.95) -> float:
    """The least gap in mean rank that is significant over all pairs of models.

    Its verdict on a pair depends on which other models were entered, which that of `wilcoxon` does not.
    """
    check_level(level)
    quantile = stats.studentized_range.ppf(level, models, math.inf) / math.sqrt(2)
    return float(quantile * math.sqrt(models * (models + 1) / (6 * data_sets)))


def wilcoxon(a: ArrayLike, b: ArrayLike) -> Significance:
    """The two-sided signed-rank test; the statistic is the smaller sum of ranks.

    The ranks of zero differences are split between the signs. Differences are ranked across data sets, so
    distrust it when their scales differ, as those of squared losses do.
    """
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    if len(a) < 2 or not np.isfinite([a, b]).all():
        return Significance(math.nan, math.nan)
    differences = _rounded(a - b, _typical_size(a, b))
    if len(differences) > MOST_DATA_SETS_ENUMERATED:
        outcome = stats.wilcoxon(differences, zero_method="zsplit")
        return Significance(float(outcome.statistic), float(outcome.pvalue))

    # scipy enumerates these too, but with ties it takes over a second a pair.
    ranks = stats.rankdata(np.abs(differences))
    imbalance = abs(np.sign(differences) @ ranks)
    null_imbalances = np.zeros(1)
    for rank in ranks[differences != 0]:
        null_imbalances = np.append(null_imbalances - rank, null_imbalances + rank)
    p_value = np.mean(np.abs(null_imbalances) >= imbalance)
    return Significance(float(ranks.sum() - imbalance) / 2, float(p_value))


def bayesian_signed_rank(
    a: ArrayLike, b: ArrayLike, margin: float, seed: int, draws: int = 10_000
) -> tuple[float, float, float]:
    """The posterior chances that a − b is most often below -margin (a is better), within it, or above it.

    They are simulated, with a standard error of up to 0.5/√draws. One margin must make sense on every data
    set, and with few data sets the chances are overconfident.
    """
    check_margin(margin)
    check_count("draws", draws, 1, "draws=10000")
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    if not len(a) or not np.isfinite([a, b]).all():
        return math.nan, math.nan, math.nan
    differences = np.append(0.0, a - b)
    pair_means = (differences[:, None] + differences) / 2
    is_outside = _rounded(np.abs(pair_means) - margin, _typical_size(a, b)) > 0
    regions = [is_outside & (pair_means < 0), ~is_outside, is_outside & (pair_means > 0)]

    concentration = np.append(PRIOR_WEIGHT_AT_ZERO, np.ones(len(a)))
    weights = np.random.default_rng(seed).dirichlet(concentration, size=draws)
    masses = [((weights @ region) * weights).sum(axis=1) for region in regions]
    below, within, above = np.bincount(np.argmax(masses, axis=0), minlength=3) / draws
    return float(below), float(within), float(above)


def data_set_ranks(scores: ArrayLike) -> np.ndarray:
    """Each model's rank on each data set."""
    scores = np.asarray(scores, dtype=float)
    if scores.ndim != 2 or min(scores.shape) < 2:
        raise refuse("scores", "shaped (data set, model)", scores.shape, "Give at least two of each.")
    return stats.rankdata([_rounded(row, _typical_size(row)) for row in scores], axis=1)


def _concordance(ranks: np.ndarray, tie_correction: bool) -> float:
    """Kendall's W, the share of the ranks' variance that lies between models: 1 when all data sets agree."""
    models = ranks.shape[1]
    variance = ranks.var() if tie_correction else (models**2 - 1) / 12
    return 0.0 if variance == 0 else float(ranks.mean(axis=0).var() / variance)


def _typical_size(*scores: np.ndarray) -> float:
    """The lower median, so that one diverged model does not blur the differences among the others."""
    sizes = np.abs(np.concatenate(scores))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 1.0


@np.errstate(over="ignore")
def _rounded(values: np.ndarray, size: float) -> np.ndarray:
    """Whole multiples of a decimal step far below `size`, so that 0.3 − 0.2 ties with 0.2 − 0.1."""
    return np.round(values / 10.0 ** (math.floor(math.log10(size)) - DIGITS_COMPARED))
