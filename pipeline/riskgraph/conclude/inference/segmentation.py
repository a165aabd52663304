"""Divides the rows into segments that are large enough to judge, and gives the results on one of them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.stats.codes import distinct_codes
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.splits import Tested
from riskgraph.errors import counted, listed
from riskgraph.keep.results.scheme_results import PLAIN_KINDS, SchemeResults, Scored, StoredData

FEWEST_ROWS = 20
MOST_SEGMENTS = 100
OTHER, MISSING = "(other)", "(missing)"
# Numbers with up to so many values, such as months, are taken one by one.
_MOST_LEVELS = 12
_QUANTILES = 4


class Segmentation(NamedTuple):
    """The segment that each tested row is in.

    `codes` gives each row's place among the `labels`. `cut` and `merged` say what was done, or are "".
    """

    codes: np.ndarray
    labels: list[str]
    cut: str
    merged: str


def segmentation(column: pd.Series, name: str) -> Segmentation:
    """Divides the tested rows by their values in a column, which is as `segment_column` gives it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        found = Segmentation(column.cat.codes.to_numpy(np.int64), column.cat.categories.tolist(), "", "")
    else:
        found = _ranges(column, name)
    labels = np.array([*found.labels, MISSING], dtype=object)
    codes = np.where(found.codes < 0, len(labels) - 1, found.codes)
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
    present, codes = distinct_codes(codes)
    same, distinct = pd.factorize(labels[present])
    return Segmentation(same[codes], distinct.tolist(), found.cut, merged)


def codes_of_all(column: pd.Series, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """From the `codes` of the tested `rows`, those of all the rows: −1 for a value that is in no segment."""
    values = pd.factorize(column, sort=True)[0]
    of_values = pd.Series(np.nan, range(values.max() + 2))  # the last is for empty cells
    of_values.iloc[values[rows]] = codes
    if not isinstance(column.dtype, pd.CategoricalDtype):
        below, above = of_values.iloc[:-1].ffill(), of_values.iloc[:-1].bfill()
        of_values = of_values.fillna(below.where(below == above))
    return of_values.fillna(-1).to_numpy(np.int64)[values]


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
    return Segmentation(np.searchsorted(starts, codes, side="right") - 1, _labels(values, ends), cut, merged)


def _labels(values: pd.Index, ends: list[tuple[int, int]]) -> list[str]:
    """As short as they can be while no two are alike. One range may seem to end where the next begins."""
    bounds = values[np.ravel(ends)]
    spellings: list[list[str]] = []
    if values.dtype.kind == "M":
        spellings = [bounds.strftime(form).tolist() for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M")]
    elif values.dtype.kind == "f":
        spellings = [_rounded(bounds.to_numpy(), digits) for digits in range(2, 16)]
    for texts in [*spellings, list(map(str, bounds))]:
        pairs = list(zip(texts[::2], texts[1::2], strict=True))
        is_range = [low < high for low, high in ends]
        if len(set(pairs)) == len(pairs) and is_range == [low != high for low, high in pairs]:
            break
    return [low if low == high else f"{low} to {high}" for low, high in pairs]


@np.errstate(invalid="ignore")
def _rounded(bounds: np.ndarray, digits: int) -> list[str]:
    """Each range's two ends in turn, to so many digits of the narrowest range that they border on.

    A value that stands alone keeps one digit more, of its own.
    """
    widths = np.repeat(bounds[1::2] - bounds[::2], 2)
    scales = np.where(widths > 0, widths, np.inf)
    scales[1:-1] = np.repeat(np.minimum(scales[1:-1:2], scales[2:-1:2]), 2)
    # A long tail is no reason to round its start to 0.
    scales[[0, -1]] = np.fmin(
        scales[[0, -1]], np.where(bounds[[0, -1]] == 0, np.inf, np.abs(bounds[[0, -1]]))
    )
    texts = []
    for value, scale in zip(bounds, np.where(widths > 0, scales, np.abs(bounds) / 10), strict=True):
        decimals = digits - 1 - math.floor(math.log10(scale)) if 0 < scale < math.inf else 0
        texts.append(f"{round(value, max(decimals, 0)):z.15g}")
    return texts


class _SegmentData(StoredData):
    """A run's rows, of which only those of one segment have any weight."""

    def __init__(self, whole: StoredData, rows: np.ndarray) -> None:
        self._group, self.metadata, self._loaded = whole._group, whole.metadata, whole._loaded
        self._whole, self._rows = whole, rows

    @cached_property
    def truth(self) -> Truth:
        truth = self._whole.truth
        weights = np.zeros(len(truth))
        weights[self._rows] = 1 if truth.weights is None else truth.weights[self._rows]
        return replace(truth, weights=weights)


class SegmentResults(SchemeResults):
    """Some of a scheme's main samples, as if no others had been tested, so that any method applies to them.

    Splits count by their weight of these samples, which may be very uneven, and those with none are left out.
    `truth`, `losses` and `outputs` are those of all the scheme's samples, as far as the loss needs them.
    `most_cosines` gives for each contrast's columns how many the memory of the whole series allows here.
    """

    def __init__(
        self,
        whole: SchemeResults,
        samples: np.ndarray,
        truth: Truth,
        losses: np.ndarray | None,
        outputs: Outputs | None,
        most_cosines: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.stored, self.group, self.dim, self._names = whole.stored, whole.group, whole.dim, whole.names
        # The figures are of the tested fits, with no allowance for the further rows of the kept model.
        self.metadata = replace(whole.metadata, average="rows", trained_rows=None)
        self.most_cosines = most_cosines
        self.kind = PLAIN_KINDS.get(whole.kind, whole.kind)
        self._losses = None if losses is None else losses.take(samples, axis=1)
        self._outputs = None if outputs is None else outputs[:, samples]

        splits, places = distinct_codes(whole["sample_split"][samples])
        sizes = np.bincount(places)
        rows = whole["sample_row"][samples]
        self._loaded = {name: whole[name][splits] for name in ("repeat", "fold", "replicate")} | {
            "sample_row": rows,
            "sample_split": places,
            "n_test": sizes,
            # The training sets overlap as much as before, which methods read from the ratio of these sizes.
            "n_train": whole["n_train"][splits] * (sizes.sum() / whole["n_test"][splits].sum()),
        }
        self.main, truth = slice(len(splits)), truth.take(samples)
        pools = self["replicate"] * (self.kind == "replicates")
        self.tested = Tested(truth, np.cumulative_sum(sizes, include_initial=True), pools, "rows")
        self.data = _SegmentData(whole.data, rows)

    @property
    def names(self) -> list[Any]:
        return self._names

    def outputs(self, columns: Any) -> Outputs:
        assert self._outputs is not None
        return self._outputs[columns]

    def output(self, name: str, columns: Any) -> np.ndarray | None:
        return getattr(self.outputs(columns), name)

    def has_rows(self, scored: Scored) -> bool:
        return self._losses is not None or super().has_rows(scored)

    def row_losses(self, scored: Scored, columns: Any) -> np.ndarray:
        return super().row_losses(scored, columns) if self._losses is None else self._losses[columns]

    def rescore(self, scored: Scored) -> Scored:
        """Scores of labels and values are pooled over the splits, and others are averaged."""
        facts, tested = scored.facts, self.tested
        if self._losses is None:
            assert scored.loss is not None
            is_pooled = self.kind != "holdout" and (facts.needs == "prediction" or len(tested) == 1)
            risks = tested.risks(scored.loss, self.outputs(slice(None)), is_pooled)
            return Scored(facts, risks, is_pooled, scored.loss, False)
        weighted = self._losses * (1 if tested.truth.weights is None else tested.truth.weights)
        sums, totals = np.add.reduceat(weighted, tested.edges[:-1], axis=1).T, tested.totals[:, None]
        if not facts.rooted:
            return Scored(facts, sums / totals, False, scored.loss, False)
        same_pool = tested.pool == np.unique(tested.pool)[:, None]
        risks = same_pool.T @ np.sqrt((same_pool @ sums) / (same_pool @ totals))
        return Scored(facts, risks, len(tested) > 1, scored.loss, False)
