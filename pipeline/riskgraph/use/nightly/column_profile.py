"""What a column was like at the promotion, and the rows since then in which it is plainly broken.

Rows come in batches: a day's, or else a night's. A sound batch widens what counts as seen, so that a trend
or a season is followed. The thresholds are set by benchmarks/nightly.py.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from riskgraph.errors import listed
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.use.nightly.summary import figure

Profile = dict[str, Any]

# How far beyond all that was seen a value must lie, in widths of that range: for several values, and for one.
_SEVERAL, _REACH_OF_SEVERAL, _REACH_OF_ONE = 5, 3, 5
# The range of a hundred normal values is about this many times that from the first decile to the last.
_NORMAL_TAILS, _HEAVIEST_TAILS = 1.8, 100
_CHANCE = 1e-4
# Missing values are counted in every stretch of so many rows, and of twice, four times... as many.
_SHORTEST_STRETCH = 10
# How far their share there must lie above the highest that was seen.
_MORE_MISSING = 0.15
_MOST_CATEGORIES = 2000
_FEWEST_CATEGORY_ROWS = 10


class Shift(NamedTuple):
    """One way in which a column is broken.

    `rows` are places among the rows that were examined. `words` follow the column's name in a message.
    """

    rows: np.ndarray
    words: str


def profile_of(column: pd.Series) -> Profile:
    """`column` is in the order in which its rows came."""
    is_missing, known = column.isna().to_numpy(), column.dropna()
    codes, distinct = pd.factorize(known)
    counts, runs = np.bincount(codes), _runs(codes)[1]
    starts, lengths = _runs(is_missing)
    gaps, missing = lengths[is_missing[starts]], int(is_missing.sum())
    profile: Profile = {
        "kind": column_kind(column),
        "rows": len(column),
        "missing": missing,
        "longest_gap": int(gaps.max(initial=0)),
        "gap_goes_on": max((missing + 3) / (len(column) + 3), (missing - len(gaps)) / (missing + 1)),
        "most_missing": [float(counts.max() / size) for size, counts in _stretches(is_missing)],
        "distinct": len(distinct),
    }
    if profile["kind"] == "date" or not len(known):
        return profile
    repeats = len(known) - len(runs)
    profile |= {
        "longest_run": int(runs.max()),
        "run_goes_on": (max(repeats, int(counts.max()) - 1) + 3) / (len(known) + 3),
        "common": distinct[counts > max(2, 0.02 * len(known))].tolist(),
    }
    if profile["kind"] == "categorical":
        cut = max(1, len(codes) * 4 // 5)
        # The share of new categories to expect: that of those seen once, or of those first seen late.
        unseen = max(
            np.mean(counts[codes] == 1), (codes[cut:] > codes[:cut].max()).sum() / max(len(codes) - cut, 1)
        )
        is_listed = len(distinct) <= _MOST_CATEGORIES and unseen < 0.25
        return profile | {
            "categories": distinct[np.argsort(-counts, kind="stable")].tolist() if is_listed else None,
            "unseen": float(unseen + 3 / (len(known) + 3)),
            "comes_in_runs": bool(
                repeats / len(known) > min(0.8, np.square(counts / len(known)).sum() + 0.2)
            ),
        }
    values = known.to_numpy(float)
    profile["common"] = [value for value in profile["common"] if math.isfinite(value)]
    if not len(values := values[np.isfinite(values)]):
        return profile
    low, first, median, last, high = np.quantile(values, [0, 0.1, 0.5, 0.9, 1]).tolist()
    tails = (high - low) / (_NORMAL_TAILS * (last - first)) if last > first else _HEAVIEST_TAILS
    return profile | {
        "low": low,
        "median": median,
        "high": high,
        "tails": min(max(tails, 1), _HEAVIEST_TAILS),
        # Such as a month or a day of the year, which starts again from 0 or 1.
        "may_wrap": bool(low >= 0 and high <= 366 and (values % 1 == 0).all()),
    }


def shifts_of(profile: Profile, column: pd.Series, batches: np.ndarray) -> Iterator[Shift]:
    """`column` holds the rows since the promotion in order, and `batches` numbers them from 0."""
    edges = np.append(_runs(batches)[0], len(batches))
    yield from _gaps(profile, column)
    if "most_missing" in profile:
        yield from _often_missing(profile, column.isna().to_numpy())
    if "low" in profile:
        yield from _far_values(profile, column.to_numpy(float), edges)
    if profile.get("categories"):
        yield from _new_categories(profile, column, edges)
    if "longest_run" in profile and profile["distinct"] > 1:
        yield from _stuck_values(profile, column, batches)


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal values starts, and its length."""
    starts = np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))
    return starts, np.diff(starts, append=len(values))


def _in_long_runs(values: np.ndarray, longest: int, goes_on: float, fewest: int, free: int = 0) -> np.ndarray:
    """Whether each value is in a run far longer than any seen, and too long for chance.

    So many values at the start of a run are `free`: they could have been anything.
    """
    starts, lengths = _runs(values)
    is_unlikely = goes_on ** (lengths - free) * np.maximum(starts + lengths, 100) < _CHANCE
    return np.repeat((lengths >= fewest) & (lengths > 4 * longest) & is_unlikely, lengths)


def _gaps(profile: Profile, column: pd.Series) -> Iterator[Shift]:
    is_missing = column.isna().to_numpy()
    is_gap = is_missing & _in_long_runs(is_missing, profile["longest_gap"], profile["gap_goes_on"], 3)
    if is_gap.any():
        before = f"{profile['missing']:,} of {profile['rows']:,} rows"
        yield Shift(np.flatnonzero(is_gap), f"was missing in {before}, and is now missing in rows on end")


def _stretches(is_missing: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each length of stretch, up to that of all the rows, with the missing values in each such stretch."""
    totals, size = np.cumulative_sum(is_missing, include_initial=True), _SHORTEST_STRETCH
    while size < len(is_missing):
        yield size, totals[size:] - totals[:-size]
        size *= 2
    yield len(is_missing), totals[-1:]


def _often_missing(profile: Profile, is_missing: np.ndarray) -> Iterator[Shift]:
    """Against the worst stretch as long before, since gaps may come in bursts or at weekends."""
    is_within, most = np.zeros(len(is_missing), dtype=bool), profile["most_missing"]
    for size, counts in _stretches(is_missing) if is_missing.any() else ():
        seen = most[min(int(math.log2(max(1, size / _SHORTEST_STRETCH))), len(most) - 1)]
        chance = max(seen, (profile["missing"] + 3) / (profile["rows"] + 3))
        is_high = counts >= size * (seen + _MORE_MISSING)
        is_high[is_high] = special.bdtrc(counts[is_high] - 1, size, chance) < _CHANCE / 1000
        begun = np.cumsum(np.pad(is_high, (0, size - 1)))
        is_within |= begun > np.pad(begun, (size, 0))[: len(begun)]
    if len(rows := np.flatnonzero(is_within & is_missing)):
        before, share = f"{profile['missing']:,} of {profile['rows']:,} rows", is_missing[rows[0] :].mean()
        yield Shift(rows, f"was missing in {before}, and is now missing in {share:.0%}")


def _stuck_values(profile: Profile, column: pd.Series, batches: np.ndarray) -> Iterator[Shift]:
    codes = pd.factorize(column)[0]
    # A common value may hold for a season, as no rain does. It is suspect only within one batch.
    keys = np.where(column.isin(profile["common"]), -2 - codes - batches * len(codes), codes)
    is_stuck = (codes >= 0) & _in_long_runs(keys, profile["longest_run"], profile["run_goes_on"], 5, free=1)
    if is_stuck.any():
        value = column[is_stuck].iloc[-1]
        shown = figure(value) if "low" in profile else repr(value)
        before = (
            f"ran {_span(profile['low'], profile['high'])}"
            if "low" in profile
            else f"had {profile['distinct']:,} values"
        )
        yield Shift(np.flatnonzero(is_stuck), f"{before}, and is now stuck at {shown}")


def _far_values(profile: Profile, values: np.ndarray, edges: np.ndarray) -> Iterator[Shift]:
    low, high, seen = 0 if profile["may_wrap"] else profile["low"], profile["high"], profile["rows"]
    is_far, is_known = np.zeros(len(values), dtype=bool), np.isfinite(values)
    if not ((values < low) | (values > high)).any():
        return
    for start, stop in pairwise(edges):
        places = start + np.flatnonzero(is_known[start:stop])
        batch = values[places]
        # A counter moves as far in a large batch as it did in as many rows before.
        width = (high - low or max(abs(high), 1)) * max(1, len(batch) / seen)
        beyond = np.maximum(batch - high, low - batch) / width
        if (
            len(np.unique(batch[beyond > _REACH_OF_SEVERAL])) >= _SEVERAL
            and np.mean(beyond > _REACH_OF_SEVERAL) >= 0.1
        ):
            is_far[places] = beyond > 0
        elif (beyond > _REACH_OF_ONE * profile["tails"]).sum() >= min(
            max(len(batch), 1) / 2, max(_SEVERAL, len(batch) / 5)
        ):
            is_far[places] = beyond > _REACH_OF_SEVERAL
        elif len(np.unique(batch)) >= _SEVERAL and 0 < np.median(batch) < min(
            low / 3, profile["median"] / 20
        ):
            is_far[places] = batch < low  # in units so much larger that the values huddle near zero
        else:
            near = batch[beyond <= _REACH_OF_SEVERAL * profile["tails"]]
            low, high, seen = near.min(initial=low), near.max(initial=high), seen + len(batch)
    if is_far.any():
        before, now = (
            _span(profile["low"], profile["high"]),
            _span(values[is_far].min(), values[is_far].max()),
        )
        yield Shift(np.flatnonzero(is_far), f"ran {before}, and is now {now.replace('at ', '')}")


def _new_categories(profile: Profile, column: pd.Series, edges: np.ndarray) -> Iterator[Shift]:
    seen, values = set(profile["categories"]), column.to_numpy(object)
    is_new, is_known, start = np.zeros(len(values), dtype=bool), column.notna().to_numpy(), 0
    for stop in edges[1:]:
        if stop - start < _FEWEST_CATEGORY_ROWS and stop < len(values):
            continue  # a few rows a night are judged together
        places, start = start + np.flatnonzero(is_known[start:stop]), stop
        new = places[[value not in seen for value in values[places]]]
        # A new month is one event, however many rows it has.
        events = len(_runs(values[new])[0]) if profile["comes_in_runs"] else len(new)
        trials = events + len(places) - len(new)
        if (
            2 * len(new) > len(places)
            and special.bdtrc(events - 1, trials, profile["unseen"]) < _CHANCE / 1000
        ):
            is_new[new] = True
        else:
            seen.update(values[new])
    if is_new.any():
        before, now = listed(profile["categories"], 4), listed(pd.unique(values[is_new]), 4)
        yield Shift(np.flatnonzero(is_new), f"had the values {before}, and now mostly has new ones: {now}")


def _span(low: float, high: float) -> str:
    return f"at {figure(low)}" if low == high else f"from {figure(low)} to {figure(high)}"
