"""Search policies: for one selection, which settings of a model to fit on which splits.

A policy is a generator. It yields an `Ask`, and is told the risks, shaped (split, setting), with NaN for a
failure. It may be run again on a longer list of settings, and what it has asked before costs nothing.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from riskgraph.compute.planning.racing import survivors
from riskgraph.compute.planning.selections import Selection
from riskgraph.describe.schemes.halving import Halving
from riskgraph.describe.schemes.race import Race


class Ask(NamedTuple):
    """`splits` are numbers in the index, and `places` theirs in the selection. A smaller one has none."""

    settings: np.ndarray
    splits: np.ndarray
    places: np.ndarray


Policy = Generator[Ask, np.ndarray, None]


def policy(pruning: Race | Halving | None, selection: Selection, settings: np.ndarray) -> Policy:
    if pruning is None:
        return _full(selection, settings)
    if isinstance(pruning, Race):
        return _race(pruning, selection, settings)
    return (_halve_splits if len(selection.split_numbers) > 1 else _halve_rows)(pruning, selection, settings)


def field_sizes(settings: int, factor: float) -> list[int]:
    """How many settings each step of a halving has, while there are several."""
    sizes = []
    while settings > 1:
        sizes.append(settings)
        settings = min(settings - 1, math.ceil(settings / factor))
    return sizes


def _on_first(count: int, selection: Selection, settings: np.ndarray) -> Ask:
    places = np.arange(count) if selection.order is None else np.sort(selection.order[:count])
    return Ask(settings, selection.split_numbers[places], places)


def _full(selection: Selection, settings: np.ndarray) -> Policy:
    if len(settings):
        yield _on_first(len(selection.split_numbers), selection, settings)


def _race(race: Race, selection: Selection, alive: np.ndarray) -> Policy:
    for count in range(race.first, len(selection.split_numbers)):
        if len(alive) < 2:
            break
        risks = yield _on_first(count, selection, alive)
        is_sound = ~np.isnan(risks).any(axis=0)
        alive = alive[is_sound]
        if len(alive) > 1:
            alive = alive[survivors(risks[:, is_sound], race.alpha)]
    yield from _full(selection, alive)


def _halve_splits(halving: Halving, selection: Selection, alive: np.ndarray) -> Policy:
    for count in range(selection.fewest_splits, len(selection.split_numbers)):
        if len(alive) < 2:
            break
        ask = _on_first(count, selection, alive)
        means = selection.mean((yield ask), ask.places)
        alive = alive[_are_best(means, halving.factor)]
    yield from _full(selection, alive)


def _halve_rows(halving: Halving, selection: Selection, alive: np.ndarray) -> Policy:
    steps = len(field_sizes(len(alive), halving.factor))
    for split in selection.smaller[: max(0, steps - 1)][::-1]:
        (risks,) = yield Ask(alive, np.array([split]), np.arange(0))
        # A setting may fail for want of rows alone, so that is not held against it.
        alive = alive[_are_best(risks, halving.factor) | np.isnan(risks)]
    yield from _full(selection, alive)


def _are_best(risks: np.ndarray, factor: float) -> np.ndarray:
    """Ties go to the first."""
    sound = np.flatnonzero(~np.isnan(risks))
    _, kept, *_ = *field_sizes(len(sound), factor), 1, 1
    return np.isin(np.arange(len(risks)), sound[np.argsort(risks[sound], kind="stable")[:kept]])
