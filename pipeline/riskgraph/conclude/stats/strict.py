"""Intervals that pay with extra fits for a better estimate of variance.

Each also takes many models or pairs at once, along axes before those that it names.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from riskgraph.conclude.stats.spread import Spread, spread_from_variance


@np.errstate(all="ignore")
def conservative_z(full: ArrayLike, halves: ArrayLike) -> Spread:
    """The risk of a learning procedure, with a variance measured on disjoint halves (Nadeau-Bengio).

    `full`, shaped (split,), holds subsampling risks on all rows and alone gives the centre. `halves`,
    shaped (halving, 2), holds the mean risk of the same subsampling, at the same test size, within each
    half. Half the rows vary more than all of them, so the interval errs wide; but with fewer than about
    ten halvings its width is too noisy for the normal quantile.
    """
    full, halves = np.asarray(full, dtype=float), np.asarray(halves, dtype=float)
    variance = np.square(halves[..., 0] - halves[..., 1]).sum(axis=-1) / (2 * halves.shape[-2])
    return spread_from_variance(full.sum(axis=-1) / full.shape[-1], variance, math.inf, halves)


@np.errstate(all="ignore")
def bates(
    inner_means: ArrayLike,
    inner_sd: ArrayLike,
    outer_means: ArrayLike,
    outer_variances: ArrayLike,
    fold_sizes: ArrayLike,
    rows: int,
) -> Spread:
    """The risk of the model fitted on all `rows`, by nested cross-validation (Bates-Hastie-Tibshirani).

    Arrays are shaped (repeat, fold), with at least three folds. For each outer fold they hold the mean loss
    of cross-validating over the other folds, and the mean, sample variance and number of its own losses.
    `inner_sd` is the standard deviation of all inner losses. With few repeats the variance is noisy, and
    often rests on a bound: that of `rows` independent losses, or that of one fold. The centre is
    extrapolated to the full training size, so it can leave the loss's range.
    """
    inner, outer = np.asarray(inner_means, dtype=float), np.asarray(outer_means, dtype=float)
    folds, splits = inner.shape[-1], (-2, -1)
    centre = inner.mean(splits) - (1 + (folds - 2) / folds) * (inner.mean(splits) - outer.mean(splits))
    outer_noise = np.asarray(outer_variances, dtype=float) / np.asarray(fold_sizes)
    squared_error = (folds - 1) / folds * (np.square(inner - outer) - outer_noise).mean(splits)
    if_independent = np.square(inner_sd) / rows
    variance = np.clip(squared_error, if_independent, folds * if_independent)
    # The bounds would turn an infinite error into a finite one.
    is_known = np.isfinite(squared_error) & (folds >= 3)
    return spread_from_variance(centre, np.where(is_known, variance, math.nan), math.inf, inner)
