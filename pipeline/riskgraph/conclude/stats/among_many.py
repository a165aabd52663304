"""What may be said after choosing among many candidates, by resampling their stored losses.

`losses` is shaped (candidate, tested row). `units` and `weights` are shaped (tested row,): rows with the same
unit code, such as a row's repeats or a group's rows, are drawn together, and None weighs rows equally.
Nothing is refitted, so variation from training is ignored. The candidates must be fixed in advance.
"""

import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from riskgraph.conclude.stats.spread import check_level, relative_weights
from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.errors import InputError, check_count

# Bounds each (draw, unit) array at 16 MB.
CELLS_IN_BATCH = 2_000_000
# A confidence set looks at every pair in every draw, and holds three arrays shaped (candidate, candidate).
MOST_CANDIDATES = 5_000
# So many candidates' draws stay in the processor's cache between one operation and the next.
_CANDIDATES_IN_BLOCK = 48
# A variance below this share of the two that it is the difference of has lost too many digits.
_CANCELLED = 1e-4


class _Totals(NamedTuple):
    losses: np.ndarray  # (sound candidate, unit), weighted
    weights: np.ndarray  # (unit,), all positive
    is_sound: np.ndarray  # (candidate,): every loss is finite


@np.errstate(all="ignore")
def _total_by_unit(losses: ArrayLike, units: ArrayLike, weights: ArrayLike | None) -> _Totals:
    losses = np.asarray(losses)
    weights = relative_weights(weights, losses.shape[1])
    _, codes = np.unique(units, return_inverse=True)
    unit_weights = np.bincount(codes, weights=weights)
    totals = np.empty((len(losses), len(unit_weights)))
    for candidate, row_losses in enumerate(losses):
        totals[candidate] = np.bincount(codes, weights=weights * row_losses)
    is_sound = np.isfinite(np.abs(totals).sum(axis=1))
    is_counted = unit_weights > 0
    return _Totals(totals[np.ix_(is_sound, is_counted)], unit_weights[is_counted], is_sound)


def times_drawn(units: int, draws: int, seed: int) -> Iterator[np.ndarray]:
    """How often each unit is in each bootstrap sample, in batches shaped (draw, unit)."""
    check_count("draws", draws, 1, "draws=1000")
    random = np.random.default_rng(seed)
    batch_size = max(1, CELLS_IN_BATCH // units)
    for done in range(0, draws, batch_size):
        size = min(batch_size, draws - done)
        cells = random.integers(units, size=(size, units)) + units * np.arange(size)[:, None]
        yield np.bincount(cells.ravel(), minlength=size * units).reshape(size, units).astype(float)


def bias_corrected_risk(
    losses: ArrayLike, units: ArrayLike, weights: ArrayLike | None, level: float, seed: int, draws: int = 1000
) -> tuple[float, float, float]:
    """The risk of picking the best candidate, free of the winner's optimism: (risk, low, high).

    Each draw picks on the units drawn and scores on the rest (BBC-CV, Tsamardinos et al.). The pick sees only
    about 63% of the units, so the risk is slightly pessimistic. The limits are percentiles of the draws, and
    NaN if these all agree. A candidate with a NaN or infinite loss is never picked.
    """
    check_level(level)
    totals = _total_by_unit(losses, units, weights)
    if len(totals.weights) < 2 or not totals.is_sound.any():
        return math.nan, math.nan, math.nan

    batches = []
    for copies in times_drawn(len(totals.weights), draws, seed):
        testable = copies[(copies == 0).any(axis=1)]
        winners = (testable @ totals.losses.T).argmin(axis=1)
        is_left_out = testable == 0
        batches.append((is_left_out * totals.losses[winners]).sum(axis=1) / (is_left_out @ totals.weights))
    return _mean_and_limits(np.concatenate(batches), level)


def bias_corrected_score(
    whole: np.ndarray, drawn: np.ndarray, left_out: np.ndarray, level: float
) -> tuple[float, float, float]:
    """As `bias_corrected_risk`, from risks on all rows and, shaped (draw, candidate), on each side of draws.

    Scores such as average precision are biased on few rows. So each candidate's risks on the rows left out
    are shifted to average its risk on all rows, as those of a mean loss do by themselves.
    """
    check_level(level)
    usable = np.isfinite(drawn + left_out).all(axis=1)
    if usable.mean() < 0.5:
        return math.nan, math.nan, math.nan
    shifted = left_out[usable] - left_out[usable].mean(axis=0) + whole
    return _mean_and_limits(shifted[np.arange(len(shifted)), drawn[usable].argmin(axis=1)], level)


def _mean_and_limits(risks: np.ndarray, level: float) -> tuple[float, float, float]:
    if not len(risks):
        return math.nan, math.nan, math.nan

    low, high = np.quantile(risks, [(1 - level) / 2, (1 + level) / 2])
    if high - low <= ROUNDING * np.abs(risks).max():
        low = high = math.nan
    return float(risks.mean()), float(low), float(high)


def confidence_set(
    losses: ArrayLike, units: ArrayLike, weights: ArrayLike | None, seed: int, draws: int = 1000
) -> np.ndarray:
    """P-values shaped (candidate,); those of at least α form the model confidence set (Hansen et al.).

    With chance 1 − α the set holds every best candidate. For a time series, let the units be blocks of
    time. A candidate with a NaN or infinite loss gets NaN; with fewer than two units the rest all get 1.
    Unlike the paper, gaps are read on Student's scale, or few units would give far too small a set. A
    candidate whose poor risk comes from one or two huge losses is not excluded.
    """
    totals = _total_by_unit(losses, units, weights)
    p_values = np.where(totals.is_sound, 1.0, math.nan)
    if len(totals.weights) < 2 or len(totals.losses) < 2:
        return p_values

    # Sorting by content merges identical candidates, and keeps their order from deciding any tie.
    digests = [hashlib.sha256(candidate.tobytes()).hexdigest() for candidate in totals.losses]
    _, distinct, copy_of = np.unique(digests, return_index=True, return_inverse=True)
    check_candidate_count(len(distinct))
    unit_losses = totals.losses[distinct]
    risks = unit_losses.sum(axis=1) / totals.weights.sum()
    drawn_risks = np.hstack(
        [
            unit_losses @ copies.T / (copies @ totals.weights)
            for copies in times_drawn(len(totals.weights), draws, seed)
        ]
    )
    p_values[totals.is_sound] = eliminate(risks, drawn_risks, len(totals.weights))[copy_of]
    return p_values


def check_candidate_count(count: int) -> None:
    if count > MOST_CANDIDATES:
        raise InputError(
            f"contenders tests every pair of candidates, so there must be at most {MOST_CANDIDATES:,}; got "
            f"{count:,}. Run the study again with a coarser grid, which reuses a store's cache, or use "
            "corrected_risk() or select(rule='one_se'), which take any number."
        )


def eliminate(risks: np.ndarray, drawn_risks: np.ndarray, units: int) -> np.ndarray:
    """P-values of the range statistic, from risks shaped (candidate,) and (candidate, draw)."""
    errors = drawn_risks - risks[:, None]
    gap_errors = _gap_standard_errors(errors, sizes=np.abs(drawn_risks).max(axis=1))
    gaps = (risks[:, None] - risks) / gap_errors
    worst_first = _worst_first(gaps)

    # The order of removal does not depend on the null distribution. Growing the set from the best candidate
    # therefore visits each pair once, where shrinking it would visit each pair at every step.
    best_first, draws = worst_first[::-1], errors.shape[1]
    errors, null_range = errors[best_first], np.zeros(draws)
    block = np.empty((_CANDIDATES_IN_BLOCK, draws))
    p_values = np.ones(len(risks))
    for size in range(1, len(risks)):
        worst, rest = best_first[size], best_first[:size]
        scales = 1 / gap_errors[worst, rest, None]
        for start in range(0, size, len(block)):
            part = slice(start, min(size, start + len(block)))
            null_gaps = np.subtract(errors[part], errors[size], out=block[: part.stop - start])
            null_gaps *= scales[part]
            np.maximum(null_range, np.abs(null_gaps, out=null_gaps).max(axis=0), out=null_range)
        as_extreme = np.count_nonzero(null_range >= _on_normal_scale(gaps[worst, rest].max(), units))
        p_values[worst] = (1 + as_extreme) / (1 + draws)
    p_values[worst_first] = np.maximum.accumulate(p_values[worst_first])
    return p_values


def _on_normal_scale(gap: float, units: int) -> float:
    """The normal deviate as rare as this t statistic, since the draws treat standard errors as known."""
    # Less a hair, so that a gap of mere rounding ties with draws that show none.
    t = gap * math.sqrt(1 - 1 / units) - 1e-4
    return float(-special.ndtri(special.stdtr(units - 1, -t)))


def _gap_standard_errors(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Shaped (candidate, candidate), with a floor that keeps rounding from passing for a significant gap."""
    # In units of each pair's size, since squaring the errors of a diverged candidate could overflow.
    sizes, draws = np.maximum(sizes, 1e-290), errors.shape[1]
    # What all candidates share drops out of every gap. Taking it out first spares digits.
    scaled = (errors - errors[sizes.argmin()]) / sizes[:, None]
    products = scaled @ scaled.T / draws
    squares, standard_errors = products.diagonal(), np.zeros_like(products)
    for candidate, size in enumerate(sizes):
        upto = slice(candidate + 1)
        pair_sizes = np.maximum(sizes[upto], size)
        own, other = size / pair_sizes, sizes[upto] / pair_sizes
        apart = own**2 * squares[candidate] + other**2 * squares[upto]
        variances = apart - 2 * own * other * products[candidate, upto]
        close = np.flatnonzero(variances < _CANCELLED * apart)
        differences = (errors[close] - errors[candidate]) / pair_sizes[close, None]
        variances[close] = np.vecdot(differences, differences) / draws
        found = pair_sizes * np.maximum(np.sqrt(variances), 100 * ROUNDING)
        standard_errors[candidate, upto] = standard_errors[upto, candidate] = found
    return standard_errors


def _worst_first(gaps: np.ndarray) -> np.ndarray:
    """The order of removal: always the candidate that most clearly trails one of those remaining."""
    remaining, removed = np.arange(len(gaps)), []
    rivals = gaps.argmax(axis=1)
    while len(remaining) > 1:
        worst = remaining[gaps[remaining, rivals[remaining]].argmax()]
        removed.append(worst)
        remaining = remaining[remaining != worst]
        # A candidate's largest gap changes only when the rival that it is measured from leaves.
        stale = remaining[rivals[remaining] == worst]
        rivals[stale] = remaining[gaps[np.ix_(stale, remaining)].argmax(axis=1)]
    return np.append(removed, remaining).astype(int)
