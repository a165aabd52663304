"""Search policies: for one selection, which settings of a model to fit on which splits.

A policy is a generator. It yields an `Ask`, and is told the risks, shaped (split, setting), with NaN for a
failure. It may be run again on a longer list of settings, and what it has asked before costs nothing.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from scipy import special

from riskgraph.compute.planning.selections import Selection, field_sizes
from riskgraph.describe.schemes.selection import ROUNDING, Halving, Race


class Ask(NamedTuple):
    """A policy's question: the risks of these `settings` on these `splits`, by their numbers in the index.

    `places` are the splits' own in the selection. A smaller version of a split has none.
    """

    settings: np.ndarray
    splits: np.ndarray
    places: np.ndarray


Policy = Generator[Ask, np.ndarray, None]
# The early steps of a policy, which return the settings that are to get every split.
Pruning = Generator[Ask, np.ndarray, np.ndarray]


def policy(
    pruning: Race | Halving | None, selection: Selection, settings: np.ndarray, keeps_first: bool = False
) -> Policy:
    """If it `keeps_first`, that setting gets every split however it fares."""
    alive = settings
    if isinstance(pruning, Race):
        alive = yield from _race(pruning, selection, settings)
    elif pruning is not None:
        halve = _halve_splits if len(selection.split_numbers) > 1 else _halve_rows
        alive = yield from halve(pruning, selection, settings)
    if keeps_first and len(settings) and settings[0] not in alive:
        alive = np.concatenate([settings[:1], alive])
    if len(alive):
        yield _on_first(len(selection.split_numbers), selection, alive)


def _on_first(count: int, selection: Selection, settings: np.ndarray) -> Ask:
    places = np.arange(count) if selection.order is None else np.sort(selection.order[:count])
    return Ask(settings, selection.split_numbers[places], places)


def _race(race: Race, selection: Selection, alive: np.ndarray) -> Pruning:
    for count in range(race.first, len(selection.split_numbers)):
        if len(alive) < 2:
            break
        risks = yield _on_first(count, selection, alive)
        is_sound = ~np.isnan(risks).any(axis=0)
        alive = alive[is_sound]
        if len(alive) > 1:
            alive = alive[survivors(risks[:, is_sound], race.alpha)]
    return alive


def _halve_splits(halving: Halving, selection: Selection, alive: np.ndarray) -> Pruning:
    for count in range(selection.fewest_splits, len(selection.split_numbers)):
        if len(alive) < 2:
            break
        ask = _on_first(count, selection, alive)
        means = selection.mean((yield ask), ask.places)
        alive = alive[_are_best(means, halving.factor)]
    return alive


def _halve_rows(halving: Halving, selection: Selection, alive: np.ndarray) -> Pruning:
    steps = len(field_sizes(len(alive), halving.factor))
    for split in selection.smaller[: max(0, steps - 1)][::-1]:
        (risks,) = yield Ask(alive, np.array([split]), np.arange(0))
        # A setting may fail for want of rows alone, so that is not held against it.
        alive = alive[_are_best(risks, halving.factor) | np.isnan(risks)]
    return alive


def _are_best(risks: np.ndarray, factor: float) -> np.ndarray:
    """Ties go to the first."""
    sound = np.flatnonzero(~np.isnan(risks))
    _, kept, *_ = *field_sizes(len(sound), factor), 1, 1
    return np.isin(np.arange(len(risks)), sound[np.argsort(risks[sound], kind="stable")[:kept]])


def survivors(risks: np.ndarray, alpha: float) -> np.ndarray:
    """Marks the columns of `risks`, shaped (split, candidate), that are not clearly worse than the leader.

    A risk is taken for a candidate's effect plus a split's, and the noise is pooled over candidates. Looks
    are not corrected for, so this saves fits and proves nothing.
    """
    alive = np.isfinite(risks).all(axis=0)
    if not alive.any():
        return ~alive
    # Hopeless candidates swell the pooled noise, so it is estimated again once they are gone.
    while (count := int(alive.sum())) > 1:
        running = risks[:, alive]
        means = running.mean(axis=0)
        residuals = running - means - running.mean(axis=1, keepdims=True) + running.mean()
        df = (len(running) - 1) * (count - 1)
        se = math.sqrt(2 * np.square(residuals).sum() / df / len(running))
        stays = means - means.min() <= -special.stdtrit(df, alpha / 2) * se + ROUNDING * np.abs(means).max()
        if stays.all():
            break
        alive[alive] = stays
    return alive
