"""From a column's values to segments that are large enough to judge."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskgraph.errors import counted, listed

FEWEST_ROWS = 20
MOST_SEGMENTS = 100
OTHER, MISSING = "(other)", "(missing)"
# Numbers with up to so many values, such as months, are taken one by one.
_MOST_LEVELS = 12
_QUANTILES = 4


class Segmentation(NamedTuple):
    """`codes` gives each row's place among the `labels`. `cut` and `merged` say what was done, or are ""."""

    codes: np.ndarray
    labels: list[str]
    cut: str
    merged: str


def segmentation(column: pd.Series, name: str) -> Segmentation:
    """`column` is as `segment_column` gives it, and holds the tested rows."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        found = Segmentation(column.cat.codes.to_numpy(np.int64), column.cat.categories.tolist(), "", "")
    else:
        found = _ranges(column, name)
    labels = np.array([*found.labels, MISSING], dtype=object)
    codes = found.codes % len(labels)  # a missing value has the code −1
    sizes = np.bincount(codes, minlength=len(labels))
    is_small = (sizes > 0) & (sizes < FEWEST_ROWS)
    reason = f"with fewer than {FEWEST_ROWS} tested rows"
    if (sizes >= FEWEST_ROWS).sum() > MOST_SEGMENTS:
        is_small[np.argsort(-sizes, kind="stable")[MOST_SEGMENTS : np.count_nonzero(sizes)]] = True
        reason = f"beyond the {MOST_SEGMENTS} largest"
    merged = found.merged
    if is_small.sum() > 1:
        count, names = counted(int(is_small.sum()), "value"), listed(labels[is_small], 5)
        merged = f"{merged} {count} of {name!r} {reason} were merged into {OTHER}: {names}.".strip()
        codes, labels = np.where(is_small[codes], len(labels), codes), np.append(labels, OTHER)
    # A value that is itself called (other) or (missing) joins the segment of that name.
    present, codes = np.unique(codes, return_inverse=True)
    same, distinct = pd.factorize(labels[present])
    return Segmentation(same[codes], distinct.tolist(), found.cut, merged)


def _ranges(column: pd.Series, name: str) -> Segmentation:
    """Equal values stay together, and a small range joins a neighbour."""
    codes, values = pd.factorize(column, sort=True)
    if not len(values):
        return Segmentation(codes, [], "", "")
    counts = np.bincount(codes[codes >= 0])
    starts, cut = np.arange(len(values)), ""
    if len(values) > _MOST_LEVELS:
        quantile = (_QUANTILES * (np.cumsum(counts) - counts / 2) / counts.sum()).astype(int)
        starts, cut = np.flatnonzero(np.diff(quantile, prepend=-1)), f"{name!r} was cut at its quartiles."
    merged = ""
    # Two ranges stay apart even so, or nothing would be left to compare.
    while len(starts) > 2 and (sizes := np.add.reduceat(counts, starts)).min() < FEWEST_ROWS:
        place, padded = int(sizes.argmin()), np.array([np.inf, *sizes, np.inf])
        starts = np.delete(starts, place if padded[place] <= padded[place + 2] else place + 1)
        merged = (
            f"Values of {name!r} with fewer than {FEWEST_ROWS} tested rows were merged with their neighbours."
        )
    ends = [(start, stop - 1) for start, stop in pairwise([*starts.tolist(), len(values)])]
    places = sorted({place for pair in ends for place in pair})
    texts = dict(zip(places, _distinct_texts(values[places]), strict=True))
    labels = [texts[low] if low == high else f"{texts[low]} to {texts[high]}" for low, high in ends]
    return Segmentation(np.searchsorted(starts, codes, side="right") - 1, labels, cut, merged)


def _distinct_texts(values: pd.Index) -> list[str]:
    """As short as they can be while no two are alike."""
    if values.dtype.kind == "M":
        spellings = [values.strftime(form).tolist() for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M")]
    elif values.dtype.kind == "f":
        spellings = [[_rounded(value, digits) for value in values] for digits in range(3, 16)]
    else:
        spellings = []
    return next((each for each in spellings if len(set(each)) == len(each)), list(map(str, values)))


def _rounded(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"
