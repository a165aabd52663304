"""Columns that give the target away or name the rows, found on a sample so that any size is cheap."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from riskgraph.data.features import column_kind, take
from riskgraph.data.table import Table
from riskgraph.errors import listed
from riskgraph.notices import Notice

SAMPLE_ROWS = 2000
_MOST_COLUMNS = 5000
_MOST_TERMS = 200
_FEWEST_ROWS = 30
# Sorted by a column that gives it away, the target changes by at most this share of what chance gives.
_LEAK = {"classification": 0.02, "regression": 0.002}
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index)$)|[a-z](Id|ID)$")


def column_notices(table: Table) -> Iterator[Notice]:
    X = table.X
    # A single column is all that there is to learn from, and a square matrix may be a kernel.
    is_table = isinstance(X, pd.DataFrame | np.ndarray) and X.ndim == 2
    if not is_table or len(table) < _FEWEST_ROWS or X.shape[1] in (1, len(table)):
        return
    rows = _sample(table)
    sample = sample_frame(X, rows)
    if table.y is not None and (
        names := _leaks(table, rows, sample) or _terms_of_target(table, rows, sample)
    ):
        yield Notice(
            "leaking_column",
            f"The target can be read almost exactly from the columns {listed(names, 5)}. Drop any that is "
            "made from the target, or is not known at the time of predicting.",
        )
    if names := [name for name, column in sample.items() if _is_id(table, rows, name, column)]:
        yield Notice(
            "id_column",
            f"The columns {listed(names, 5)} differ in every row and look like ids, from which a model "
            "learns only how the rows were collected. Drop them, or give one as the id.",
        )


def sample_frame(X: Any, rows: np.ndarray) -> pd.DataFrame:
    """Some rows of a frame or a matrix, with any cell that is no number or date as text."""
    part = take(X.iloc[:, :_MOST_COLUMNS] if isinstance(X, pd.DataFrame) else X[:, :_MOST_COLUMNS], rows)
    frame = pd.DataFrame(part).infer_objects()
    texts = {name: str for name, kind in frame.dtypes.items() if kind.kind not in "biufM"}
    return frame.astype(texts) if texts else frame


def _sample(table: Table) -> np.ndarray:
    """Shuffled, and with as many rows of rare classes as of common ones where there are so many."""
    rows, classes = np.random.default_rng(0).permutation(len(table)), table.truth.class_count
    if not classes or len(rows) <= SAMPLE_ROWS:
        return rows[:SAMPLE_ROWS]
    values = table.truth.values[rows]
    chances = max(2, SAMPLE_ROWS / classes) / np.bincount(values)
    return rows[np.random.default_rng(1).random(len(rows)) < chances[values]]


def _leaks(table: Table, rows: np.ndarray, sample: pd.DataFrame) -> list[Any]:
    target, classes = table.truth.values[rows], table.truth.class_count
    if classes:
        by_chance = 1 - np.square(np.bincount(target) / len(target)).sum()
    else:
        target = pd.Series(target).rank().to_numpy()
        by_chance = 2 * target.var()

    def roughness(order: np.ndarray) -> float:
        steps = np.diff(target[order])
        if table.groups is not None:  # rows of a group are alike in every column, and that is no leak
            steps = steps[np.diff(table.groups[rows[order]]) != 0]
        if len(steps) < _FEWEST_ROWS or len(steps) * by_chance < 10 * max(1, classes - 1):
            return np.inf
        change = np.count_nonzero(steps) - (classes - 1) if classes else np.square(steps).sum()
        return change / len(steps) / by_chance

    limit = _LEAK[table.task]
    if table.time is not None:  # a smooth series can be read from its last value, which is no leak either
        by_time = roughness(np.argsort(table.time[rows], kind="stable"))
        limit = min(limit, by_time / 20)
    return [name for name, column in sample.items() if roughness(_order(column)) < limit]


def _order(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan) if _is_numeric(column) else pd.factorize(column)[0]
    return np.argsort(values)


def _is_numeric(column: pd.Series) -> bool:
    return column_kind(column) == "numeric"


def _terms_of_target(table: Table, rows: np.ndarray, sample: pd.DataFrame) -> list[Any]:
    """The two or three columns whose sum or difference is the target, if there are such."""
    numbers = sample.select_dtypes("number")
    if table.task != "regression" or not 1 < numbers.shape[1] <= min(_MOST_TERMS, len(rows) // 2):
        return []
    values, target = numbers.to_numpy(float, na_value=np.nan), table.truth.values[rows]
    is_whole = (np.abs(values) < 1e100).all(axis=0)
    values = values[:, is_whole]
    if not is_whole.any():
        return []
    # An exact sum shows in a few rows, and is then checked on all.
    few = max(200, 2 * values.shape[1])
    signs = linalg.lstsq(values[:few], target[:few], lapack_driver="gelsy")[0].round()
    is_sum = np.abs(signs).max(initial=0) == 1 and np.abs(signs).sum() <= 3
    is_exact = is_sum and np.abs(values @ signs - target).max() < 1e-9 * np.ptp(target)
    return numbers.columns[is_whole][signs != 0].tolist() if is_exact else []


def _is_id(table: Table, rows: np.ndarray, name: Any, column: pd.Series) -> bool:
    is_named = bool(_ID_NAME.search(str(name)))
    if _is_numeric(column):
        values = column.to_numpy(float, na_value=np.nan)
        if not (np.isfinite(values) & (values == values.round())).all() or not column.is_unique:
            return False
        is_trend = table.time is not None and (np.diff(values[np.argsort(rows)]) > 0).all()
        return is_named or (np.ptp(values) < 2 * len(table) and not is_trend)
    if column_kind(column) == "date" or not column.is_unique:
        return False
    return is_named or not column.str.contains(r"\s").any()
