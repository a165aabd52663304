"""Kaplan and Meier's estimate of a survival curve, from right-censored durations."""

from typing import Any, NamedTuple

import numpy as np


class StepCurve(NamedTuple):
    """A curve that starts at 1, and has each of its `values` from that one of its `times` on."""

    times: np.ndarray
    values: np.ndarray

    def at(self, times: Any) -> np.ndarray:
        return np.append(1.0, self.values)[np.searchsorted(self.times, times, side="right")]


def durations_and_events(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From scikit-survival's form of a target: records of an event and a duration, under any names."""
    event, duration = y.dtype.names or ()
    return np.asarray(y[duration], float), np.asarray(y[event], bool)


def as_records(durations: Any, events: Any, names: tuple[str, ...] = ("event", "time")) -> np.ndarray:
    y = np.empty(len(durations), list(zip(names, (bool, float), strict=True)))
    y[names[0]], y[names[1]] = events, durations
    return y


def kaplan_meier(
    durations: np.ndarray, events: np.ndarray, weights: np.ndarray | None = None, of_censoring: bool = False
) -> StepCurve:
    """The chance to be free of the event beyond each time, or to be still uncensored.

    Where an event and a censoring fall at one time, the event comes first.
    """
    times, places = np.unique(durations, return_inverse=True)
    weights = np.ones(len(places)) if weights is None else weights
    ended, censored = (np.bincount(places, weights * each, len(times)) for each in (events, events == 0))
    later = np.cumulative_sum((ended + censored)[::-1], include_initial=True)[-2::-1]
    lost, left = (censored, later) if of_censoring else (ended, later + censored)
    return StepCurve(times, np.cumprod(np.divide(left, left + lost, out=np.ones(len(times)), where=lost > 0)))
