"""A test that a model's risk has passed a limit, which may be looked at after every row for ever.

Each step, such as a night, opens an account with a small share of one unit of money, and every account
bets that the coming losses exceed the limit. The shares sum to 1. While each observation's expected loss,
given the past, is at most the limit, Ville's inequality bounds by α the chance that the total ever reaches
1/α. Fresh accounts catch a late change as quickly as an early one, however much the old ones have lost.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

# The fractions of an account that are staked. Small ones suit rare errors, and large ones steady losses.
BETS = np.array([0.9, *0.5 ** np.arange(1, 11)])
# Half of the money goes to the accounts of this many first steps.
_HALF_LIFE = 365
# Of the chance of a false alarm, the part that is allowed for a promoted risk that was estimated too low.
_FOR_ESTIMATE = 0.8
_DEFAULT_MARGIN = 0.1
_CAP_IN_LIMITS = 10
_TINY = 1e-12


class Scale(NamedTuple):
    """What the test bets on: losses are clipped to [`floor`, `cap`], and their mean is held to `limit`."""

    floor: float
    limit: float
    cap: float


def interval_level(false_alarms: float) -> float:
    """The level of the two-sided interval whose upper end the limit must reach."""
    return 1 - 2 * _FOR_ESTIMATE * false_alarms


def alarm_level(false_alarms: float) -> float:
    """The log evidence at which to alarm."""
    return -math.log((1 - _FOR_ESTIMATE) * false_alarms)


def make_scale(
    losses: np.ndarray,
    risk: float,
    high: float,
    margin: float | None,
    lowest: float | None,
    highest: float | None,
) -> Scale:
    """Sets the limit, from the `losses` of rows that gave the estimate `risk` and its upper limit `high`.

    The limit is never below `high`: a year of rows would expose any luck in the estimate as a change.
    `lowest` and `highest` are the loss's own bounds, where it has them.
    """
    least, most = float(losses.min()), float(losses.max())
    floor = lowest if lowest is not None else 0.0 if least >= 0 else 2 * least - risk
    margin = _DEFAULT_MARGIN * (risk - floor) if margin is None else margin
    limit = max(float(np.fmax(risk + margin, high)), floor + _TINY * max(1, abs(floor)))
    cap = max(most, floor + _CAP_IN_LIMITS * (limit - floor)) if highest is None else highest
    return Scale(floor, limit, cap)


def excesses(losses: ArrayLike, scale: Scale) -> np.ndarray:
    """What a stake of 1 wins on each loss: 0 at the limit, and never less than −1."""
    return (np.clip(losses, scale.floor, scale.cap) - scale.limit) / (scale.limit - scale.floor)


def by_unit(excess: np.ndarray, weights: np.ndarray, units: np.ndarray, heaviest: float) -> np.ndarray:
    """One observation for each unit of dependent rows, staked by its weight. Arrays are shaped (row,).

    A full stake goes to the weight `heaviest`, or to the heaviest unit here if that is more.
    """
    codes = np.unique(units, return_inverse=True)[1]
    return np.bincount(codes, excess * weights) / max(heaviest, np.bincount(codes, weights).max())


def no_wealth(*shape: int) -> np.ndarray:
    return np.full((*shape, len(BETS)), -np.inf)


def advance(log_wealth: np.ndarray, step: int, excess: np.ndarray) -> np.ndarray:
    """The log wealth, shaped (..., bet), after step 0, 1, ... with `excess` shaped (..., observation)."""
    share = _HALF_LIFE / ((_HALF_LIFE + step) * (_HALF_LIFE + step + 1))
    growth = np.stack([np.log1p(bet * excess).sum(axis=-1) for bet in BETS], axis=-1)
    return np.logaddexp(log_wealth, math.log(share)) + growth


def log_evidence(log_wealth: np.ndarray) -> np.ndarray:
    return special.logsumexp(log_wealth, axis=-1) - math.log(len(BETS))


def move_together(losses: np.ndarray, units: np.ndarray) -> bool:
    """Whether the losses of a unit's rows are plainly alike, by analysis of variance. Shaped (row,)."""
    _, codes, sizes = np.unique(units, return_inverse=True, return_counts=True)
    between_df, within_df = len(sizes) - 1, len(losses) - len(sizes)
    if between_df < 1 or within_df < 1:
        return False
    means = (np.bincount(codes, losses) / sizes)[codes]
    between, within = np.square(means - losses.mean()).sum(), np.square(losses - means).sum()
    # Half as much variance again is tolerated, since enough rows show some likeness in any data.
    critical = max(1.5, special.fdtri(between_df, within_df, 0.999))
    return bool(between / between_df > critical * within / within_df)
