"""Columns that give the target away or name the rows, found on a sample so that any size is cheap."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.features import SAMPLE_ROWS
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.reading.roles import is_named_like_id
from riskgraph.errors import Notice, listed
from riskgraph.estimators.inputs.frames import dtype_kind

_COLUMNS_AT_ONCE = 250
_MOST_TERMS, _MOST_TARGETS = 200, 8
_FEWEST_ROWS = 30
# Sorted by a column that gives it away, the target changes by at most this share of what chance gives.
_LEAK_OF_CLASSES, _LEAK_OF_NUMBERS = 0.02, 0.002


def column_notices(table: Table) -> Iterator[Notice]:
    source = table.source
    # A single column is all that there is to learn from, and a square matrix may be a kernel.
    is_table = len(source.shape) == 2 and source.container != "sparse"
    if not is_table or len(table) < _FEWEST_ROWS or source.shape[1] in (1, len(table)):
        return
    rows = _sample(table)
    sample = source.sample(rows)
    is_numeric = np.array([dtype_kind(dtype) == "numeric" for dtype in sample.dtypes.tolist()])
    # Shaped (column, row), with a code for each distinct text or date.
    values = np.empty(sample.shape[::-1])
    values[is_numeric] = sample.loc[:, is_numeric].to_numpy(float, na_value=np.nan).T
    for place in np.flatnonzero(~is_numeric):
        values[place] = pd.factorize(sample.iloc[:, place])[0]
    if table.kind.has_target and (names := _leaking(table, rows, sample, values)):
        yield Notice(
            "leaking_column",
            f"The target can be read almost exactly from the columns {listed(names, 5)}. Drop any that is "
            "made from the target, or is not known at the time of predicting.",
        )
    if names := _ids(table, rows, sample, values, is_numeric):
        yield Notice(
            "id_column",
            f"The columns {listed(names, 5)} differ in every row and look like ids, from which a model "
            "learns only how the rows were collected. Drop them, or give one as the id.",
        )


def _leaking(table: Table, rows: np.ndarray, sample: pd.DataFrame, values: np.ndarray) -> list[Any]:
    """Of many targets, only the first few are looked at."""
    truth = table.truth.take(rows)
    targets = list(map(truth.of_target, range(min(truth.values[0].size, _MOST_TARGETS))))
    orders, names = np.argsort(values), list[Any]()
    for each, terms in zip(targets, _terms_of_targets(targets, sample), strict=True):
        names += sample.columns[_leaks(table, rows, each, orders)].tolist() or terms
    return list(dict.fromkeys(names))


def _sample(table: Table) -> np.ndarray:
    """Shuffled, and with as many rows of rare classes as of common ones where there are so many."""
    rows, classes = np.random.default_rng(0).permutation(len(table)), table.truth.class_count
    if not classes or len(rows) <= SAMPLE_ROWS:
        return rows[:SAMPLE_ROWS]
    values = table.truth.values[rows]
    chances = max(2, SAMPLE_ROWS / classes) / np.bincount(values)
    return rows[np.random.default_rng(1).random(len(rows)) < chances[values]]


def _leaks(table: Table, rows: np.ndarray, truth: Truth, by_column: np.ndarray) -> np.ndarray:
    """For each column, whether the target hardly changes between rows that are next to each other in it."""
    target, classes = truth.values, truth.class_count
    if classes:
        by_chance = 1 - np.square(np.bincount(target) / len(target)).sum()
    else:
        target = pd.Series(target).rank().to_numpy()
        by_chance = 2 * target.var()

    def roughness(orders: np.ndarray) -> np.ndarray:
        steps = np.diff(target[orders])
        counted = np.ones(steps.shape, dtype=bool)
        # Rows of a group, and copies, are alike in every column, and that is no leak.
        if table.units is not None:
            counted = np.diff(table.units[rows][orders]) != 0
        steps, counts = steps * counted, counted.sum(axis=1)
        change = np.count_nonzero(steps, axis=1) - (classes - 1) if classes else np.square(steps).sum(axis=1)
        is_enough = (counts >= _FEWEST_ROWS) & (counts * by_chance >= 10 * max(1, classes - 1))
        return np.divide(change, counts * by_chance, out=np.full(len(orders), np.inf), where=is_enough)

    limit = _LEAK_OF_CLASSES if classes else _LEAK_OF_NUMBERS
    if table.time is not None:  # a smooth series can be read from its last value, which is no leak either
        by_time = roughness(np.argsort(table.time[rows], kind="stable")[None])[0]
        limit = min(limit, by_time / 20)
    parts = np.split(by_column, range(_COLUMNS_AT_ONCE, len(by_column), _COLUMNS_AT_ONCE))
    return np.concatenate([roughness(part) for part in parts]) < limit


def _terms_of_targets(targets: list[Truth], sample: pd.DataFrame) -> list[list[Any]]:
    """For each target, the two or three columns whose sum or difference it is, if there are such."""
    found: list[list[Any]] = [[] for _ in targets]
    if not (places := [place for place, each in enumerate(targets) if each.kind.has_residuals]):
        return found
    numbers = sample.select_dtypes("number")
    if not 1 < numbers.shape[1] <= min(_MOST_TERMS, len(sample) // 2):
        return found
    values = numbers.to_numpy(float, na_value=np.nan)
    is_whole = (np.abs(values) < 1e100).all(axis=0)
    values, sums = values[:, is_whole], np.column_stack([targets[place].values for place in places])
    if not is_whole.any():
        return found
    # An exact sum shows in a few rows, and is then checked on all.
    few = max(200, 2 * values.shape[1])
    by_target = np.linalg.lstsq(values[:few], sums[:few], rcond=np.finfo(float).eps)[0].round().T
    for place, signs, target in zip(places, by_target, sums.T, strict=True):
        is_sum = np.abs(signs).max(initial=0) == 1 and np.abs(signs).sum() <= 3
        if is_sum and np.abs(values @ signs - target).max() < 1e-9 * np.ptp(target):
            found[place] = numbers.columns[is_whole][signs != 0].tolist()
    return found


def _ids(
    table: Table, rows: np.ndarray, sample: pd.DataFrame, values: np.ndarray, is_numeric: np.ndarray
) -> list[Any]:
    names = []
    is_whole = (np.isfinite(values) & (values == values.round())).all(axis=1)
    # Floats cannot tell the largest integers apart, so those are left to pandas.
    may_differ = is_whole & (np.abs(values).max(axis=1) >= 2**53)
    may_differ[is_whole] |= np.diff(np.sort(values[is_whole])).all(axis=1)
    for place in np.flatnonzero(may_differ):
        name, column = sample.columns.tolist()[place], sample.iloc[:, place]
        if column.dtype.kind == "M" or not column.is_unique:
            continue
        if is_numeric[place]:
            is_trend = table.time is not None and (np.diff(values[place, np.argsort(rows)]) > 0).all()
            looks_like_id = np.ptp(values[place]) < 2 * len(table) and not is_trend
        else:
            looks_like_id = not column.str.contains(r"\s").any()
        if looks_like_id or is_named_like_id(name):
            names.append(name)
    return names
