"""Bias and variance, from `predictions` shaped (fit, row): many training samples, the same test rows.

Each function returns its terms by name and then "risk", which they add up to in every row. Against observed
targets, bias and noise cannot be told apart and are one term. The `_known` functions take the true
conditional in their place, and separate them. Classes are given by position, from 0.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskgraph.conclude.stats.spread import relative_weights
from riskgraph.errors import refuse

_HALVES = 200
_ROUNDING = 1e-12
_Rows = dict[str, np.ndarray]
_Losses = Callable[[np.ndarray], np.ndarray]


class Term(NamedTuple):
    """A term in each row, and its weighted mean over the rows.

    `se` is the jackknife error of `mean` over fits: how it would vary with other independent training
    samples from the same source. It covers neither the choice of test rows nor their targets' noise, nor,
    where the samples are drawn from one data set, the luck of that data set.

    Few fits inflate bias² and deflate variance, each by variance / (fits − 1), which `se` does not cover
    either. `corrected` is `mean` without that, and may fall below 0. Domingos's terms have no such
    correction, and hold NaN.
    """

    rows: np.ndarray
    mean: float
    se: float
    corrected: float


def squared(predictions: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None) -> dict[str, Term]:
    """Squared loss as "bias2_plus_noise" and "variance"."""
    values = _values(predictions)
    return _squared(values, _per_row("y", y, values), "bias2_plus_noise", {}, weights)


def squared_known(
    predictions: ArrayLike, mean: ArrayLike, variance: ArrayLike, *, weights: ArrayLike | None = None
) -> dict[str, Term]:
    """Squared loss as "residual_error", "bias2" and "variance", given each row's conditional moments."""
    values = _values(predictions)
    noise = _per_row("variance", variance, values)
    if (noise < 0).any():
        raise refuse("variance", "at least 0", float(noise.min()), "Pass the mean first, then the variance.")
    return _squared(values, _per_row("mean", mean, values), "bias2", {"residual_error": noise}, weights)


def domingos(predictions: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None) -> dict[str, Term]:
    """0-1 loss as "bias_plus_noise", 1 where the modal prediction is wrong, and the net "variance".

    Where the mode is right, variance is the share of fits that dissent. Where it is wrong, it is minus the
    share of fits that are right: there, varying helps. Of tied modes the first class is taken.
    """
    codes, truth = _observed(predictions, y)
    return _domingos(codes, truth, "bias_plus_noise", {}, weights)


def domingos_known(
    predictions: ArrayLike, probabilities: ArrayLike, *, weights: ArrayLike | None = None
) -> dict[str, Term]:
    """0-1 loss as "residual_error", "bias" and the net "variance", given `probabilities` shaped (row, class).

    These are the terms of `domingos` in expectation over the target, with the Bayes model's risk taken out
    of the first. So bias is what the modal prediction loses to the Bayes model.
    """
    codes, truth = _known(predictions, probabilities)
    return _domingos(codes, truth, "bias", {"residual_error": 1 - truth.max(axis=1)}, weights)


def kohavi_wolpert(
    predictions: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None
) -> dict[str, Term]:
    """0-1 loss as "bias2_plus_noise" and "variance", neither ever negative."""
    codes, truth = _observed(predictions, y)
    return _kohavi_wolpert(codes, truth, "bias2_plus_noise", {}, weights)


def kohavi_wolpert_known(
    predictions: ArrayLike, probabilities: ArrayLike, *, weights: ArrayLike | None = None
) -> dict[str, Term]:
    """0-1 loss as "noise", "bias2" and "variance", given `probabilities` shaped (row, class).

    Noise is (1 − Σp²)/2. It is less than the residual error, so even the Bayes model has some bias² here.
    """
    codes, truth = _known(predictions, probabilities)
    return _kohavi_wolpert(codes, truth, "bias2", {"noise": (1 - np.square(truth).sum(axis=1)) / 2}, weights)


def about_the_mean(
    predictions: Callable[[int], np.ndarray], fits: int, losses: _Losses, *, weights: ArrayLike | None = None
) -> dict[str, Term]:
    """As `squared`, for any weighted sum of squares in each row, such as a mean over several targets.

    `predictions` gives one fit's, so they are never all held. `losses` gives the rows' from such an array.
    """

    def terms(total: np.ndarray, loss: np.ndarray, count: int) -> _Rows:
        bias = losses(total / count)
        variance = loss / count - bias
        return {"bias2_plus_noise": bias, "variance": np.where(variance > _ROUNDING * bias, variance, 0)}

    total: Any = 0.0
    loss: Any = 0.0
    for own in map(predictions, range(fits)):
        total, loss = total + own, loss + losses(own)
    without_one = (terms(total - own, loss - losses(own), fits - 1) for own in map(predictions, range(fits)))
    return _jackknife({}, terms(total, loss, fits), without_one, fits, 1, weights)


def about_the_vote(
    predictions: Callable[[int], np.ndarray], fits: int, losses: _Losses, *, weights: ArrayLike | None = None
) -> dict[str, Term]:
    """As `domingos`, for the mean over several labels of 0 and 1. It takes what `about_the_mean` does."""
    labels = np.array([predictions(fit).astype(bool) for fit in range(fits)])
    by_fit = np.array([losses(each) for each in labels])

    def terms(kept: np.ndarray) -> _Rows:
        bias = losses(labels[kept].sum(axis=0, dtype=np.min_scalar_type(fits)) > len(kept) // 2)
        return {"bias_plus_noise": bias, "variance": (by_fit[kept] - bias).mean(axis=0)}

    return _by_halves({}, terms, fits, weights)


def _squared(
    values: np.ndarray, truth: np.ndarray, bias: str, fixed: _Rows, weights: ArrayLike | None
) -> dict[str, Term]:
    fits = len(values)
    errors = values - truth
    centre = errors.mean(axis=0)
    deviations = errors - centre
    scatter = np.square(deviations).sum(axis=0)
    without_one = (
        {
            bias: np.square(centre - deviation / (fits - 1)),
            "variance": (scatter - np.square(deviation) * fits / (fits - 1)) / (fits - 1),
        }
        for deviation in deviations
    )
    whole = {bias: np.square(centre), "variance": scatter / fits}
    return _jackknife(fixed, whole, without_one, fits, 1, weights)


def _kohavi_wolpert(
    codes: np.ndarray, truth: np.ndarray, bias: str, fixed: _Rows, weights: ArrayLike | None
) -> dict[str, Term]:
    def terms(shares: np.ndarray) -> _Rows:
        return {
            bias: np.square(truth - shares).sum(axis=1) / 2,
            "variance": (1 - np.square(shares).sum(axis=1)) / 2,
        }

    fits, count = len(codes), _vote_counter(truth)
    votes = count(codes)
    without_one = (terms((votes - count(fit)) / (fits - 1)) for fit in codes)
    return _jackknife(fixed, terms(votes / fits), without_one, fits, 1, weights)


def _domingos(
    codes: np.ndarray, truth: np.ndarray, bias: str, fixed: _Rows, weights: ArrayLike | None
) -> dict[str, Term]:
    count, rows = _vote_counter(truth), np.arange(len(truth))
    best = truth.max(axis=1)

    def terms(kept: np.ndarray) -> _Rows:
        votes = count(codes[kept])
        of_mode = truth[rows, votes.argmax(axis=1)]
        return {bias: best - of_mode, "variance": of_mode - (votes * truth).sum(axis=1) / len(kept)}

    return _by_halves(fixed, terms, len(codes), weights)


def _by_halves(
    fixed: _Rows, terms: Callable[[np.ndarray], _Rows], fits: int, weights: ArrayLike | None
) -> dict[str, Term]:
    """A mode jumps, and leaving out one fit at a time misjudges the error of what jumps. Halves do not."""
    random = np.random.default_rng(0)
    halves = (terms(random.permutation(fits)[fits // 2 :]) for _ in range(_HALVES))
    result = _jackknife(fixed, terms(np.arange(fits)), halves, fits, fits // 2, weights)
    return {name: term._replace(corrected=np.nan) for name, term in result.items()}


def _vote_counter(truth: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from some fits' predictions to their votes, shaped (row, class)."""
    starts = np.arange(len(truth)) * truth.shape[1]
    return lambda codes: np.bincount((codes + starts).ravel(), minlength=truth.size).reshape(truth.shape)


def _jackknife(
    fixed: _Rows, whole: _Rows, subsets: Iterable[_Rows], fits: int, left_out: int, weights: ArrayLike | None
) -> dict[str, Term]:
    """`fixed` terms do not depend on the fits. Each of `subsets` is `whole` without `left_out` fits."""
    shares = relative_weights(weights, len(whole["variance"]))
    if not 0 < shares.sum() < np.inf:
        raise refuse("weights", "finite and not all zero", weights, "Mend them, or give none.")
    shares = shares / shares.sum()
    changes = np.array([[(part[name] - whole[name]) @ shares for name in whole] for part in subsets])
    by_name = {name: np.zeros(1) for name in fixed} | dict(zip(whole, changes.T, strict=True))
    by_name["risk"] = changes.sum(axis=1)
    rows = fixed | whole
    rows["risk"] = np.sum(list(rows.values()), axis=0)
    scale = (fits - left_out) / left_out
    # Every single fit is left out once, whereas halves are drawn at random.
    ddof = 0 if left_out == 1 and len(changes) == fits else 1
    terms = {}
    for name, change in by_name.items():
        mean = float(rows[name] @ shares)
        se = 0.0 if name in fixed else float(np.sqrt(scale * change.var(ddof=ddof)))
        terms[name] = Term(rows[name], mean, se, mean - scale * float(change.mean()))
    return terms


def _values(predictions: ArrayLike) -> np.ndarray:
    values = _numbers("predictions", predictions)
    if values.ndim != 2 or len(values) < 3 or not values.size:
        rule = "(fit, row), with at least 3 fits and a row"
        raise refuse("predictions' shape", rule, values.shape, "Stack the predictions of more fits.")
    return values


def _numbers(argument: str, given: ArrayLike) -> np.ndarray:
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise refuse(argument, "an array of numbers", given, "Give classes by position.") from None
    if not np.isfinite(values).all():
        way_out = "Mend what failed: leaving it out would flatter the model."
        raise refuse(argument, "finite", values[~np.isfinite(values)][0].item(), way_out)
    return values


def _per_row(argument: str, given: ArrayLike, predictions: np.ndarray) -> np.ndarray:
    values = _numbers(argument, given)
    if values.shape != predictions.shape[1:]:
        rule = f"{predictions.shape[1:]}, one value for each row predicted"
        raise refuse(f"{argument}'s shape", rule, values.shape, "Shape the predictions (fit, row).")
    return values


def _codes(argument: str, values: np.ndarray) -> np.ndarray:
    bad = (values < 0) | (values % 1 != 0)
    if bad.any():
        way_out = "Encode the labels, and mend any fit that failed."
        raise refuse(argument, "positions of classes, from 0", values[bad][0].item(), way_out)
    return values.astype(np.intp)


def _observed(predictions: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Predictions, and the targets as a conditional that is certain of them."""
    codes = _codes("predictions", _values(predictions))
    actual = _codes("y", _per_row("y", y, codes))
    return codes, (actual[:, None] == np.arange(max(codes.max(), actual.max()) + 1)).astype(float)


def _known(predictions: ArrayLike, probabilities: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    codes = _codes("predictions", _values(predictions))
    truth = _numbers("probabilities", probabilities)
    if truth.ndim != 2 or len(truth) != codes.shape[1] or truth.shape[1] <= codes.max():
        rule = f"({codes.shape[1]}, classes), with at least {codes.max() + 1} classes"
        raise refuse("probabilities' shape", rule, truth.shape, "Give a column for every class.")
    bad = (truth < 0).any(axis=1) | (np.abs(truth.sum(axis=1) - 1) > 1e-6)
    if bad.any():
        rule = "at least 0, and sum to 1 in each row"
        raise refuse("probabilities", rule, truth[bad][0].tolist(), f"Mend row {bad.argmax()}.")
    return codes, truth / truth.sum(axis=1, keepdims=True)
