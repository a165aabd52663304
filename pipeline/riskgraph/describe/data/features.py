"""The containers that features come in, and how to take, copy, edit and stack each."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.estimators.inputs.frames import (
    as_pandas,
    column_kinds,
    column_names,
    dtype_kind,
    first_columns,
    is_arrow,
    is_frame,
    is_polars,
    stack_polars_or_arrow,
    widened,
)

SAMPLE_ROWS = 2000
_MOST_COLUMNS = 5000
# From this many values on, a copy of some rows costs more than the care that avoids it.
LARGE_CELLS = 2**22
# pandas warns whoever adds a column to a frame of more blocks.
_MOST_BLOCKS = 64


def is_large(cells: int) -> bool:
    return cells >= LARGE_CELLS


def count_rows(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def take(values: Any, positions: np.ndarray) -> Any:
    """A copy of some rows, in the same kind of container."""
    if isinstance(values, pd.DataFrame) and is_large(values.size) and _suits_columns(values, len(positions)):
        return _take_by_column(values, positions)
    if isinstance(values, pd.DataFrame | pd.Series) or is_arrow(values):
        return values.take(positions)
    if isinstance(values, list):
        return [values[position] for position in positions]
    return values[positions]


def _take_by_column(frame: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """Numbers of one type come in one block, which an estimator can use as a matrix without a copy."""
    if type(frame) is not pd.DataFrame or not _is_matrix(frame):
        # Asked for all its rows in order, pandas may give a view.
        is_whole = len(positions) == len(frame) and np.array_equal(positions, np.arange(len(frame)))
        return frame.copy() if is_whole else frame.take(positions)
    index = frame.index.take(positions)  # it checks the positions, so that `np.take` need not buffer
    block = np.empty((frame.shape[1], len(positions)), frame.dtypes.iloc[0])
    for (_, column), taken in zip(frame.items(), block, strict=True):
        np.take(column.to_numpy(), positions, out=taken, mode="wrap")
    rows = pd.DataFrame(block.T, index, frame.columns.copy(), copy=False)
    rows.attrs = copy.deepcopy(frame.attrs)
    return rows


def _is_matrix(frame: pd.DataFrame) -> bool:
    kind, *others = set(frame.dtypes)
    return not others and isinstance(kind, np.dtype) and kind.kind in "biuf"


def _suits_columns(frame: pd.DataFrame, rows: int) -> bool:
    """Whether so many rows repay a call for each column, and each column is in one piece of memory."""
    columns = (column for _, column in frame.items() if isinstance(column.dtype, np.dtype))
    return is_large(256 * rows) and all(column.to_numpy().flags.c_contiguous for column in columns)


def as_copy(taken: Any) -> Any:
    """Rows that `take` has just given of a large table, as `copied` would give them. Most are so already."""
    if isinstance(taken, pd.DataFrame):
        cells = (column.to_numpy() for _, column in taken.items() if column.dtype == np.dtype(object))
        is_compact = taken.shape[1] <= _MOST_BLOCKS or _is_matrix(taken)
        is_ready = is_compact and _suits_columns(taken, len(taken)) and not any(map(_holds_containers, cells))
    else:
        is_ready = sparse.issparse(taken) or (isinstance(taken, np.ndarray) and not _holds_containers(taken))
    return taken if is_ready else copied(taken)


def copied(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        # The order in memory changes how sums round.
        return copy.deepcopy(values) if _holds_containers(values) else values.copy(order="K")
    if isinstance(values, pd.DataFrame):
        frame = values.copy()
        for place, kind in enumerate(values.dtypes.tolist()):
            if kind == np.dtype(object) and _holds_containers(cells := values.iloc[:, place].to_numpy()):
                frame.isetitem(place, copy.deepcopy(cells))
        return frame
    if is_arrow(values):  # it cannot be changed
        return values
    if is_polars(values):
        return values.clone()
    return values.copy() if hasattr(values, "shape") and hasattr(values, "copy") else copy.deepcopy(values)


def _holds_containers(cells: np.ndarray) -> bool:
    """Whether there are cells, such as lists, that an estimator could change in place."""
    return cells.dtype == object and not all(map(pd.api.types.is_scalar, cells.flat))


def sample_frame(X: Any, rows: np.ndarray) -> pd.DataFrame:
    """Some rows of a frame or a matrix, with any cell that is no number or date as text."""
    part = as_pandas(take(first_columns(X, _MOST_COLUMNS), rows))
    frame = pd.DataFrame(part).infer_objects()
    texts = {name: str for name, kind in frame.dtypes.items() if kind.kind not in "biufM"}
    return frame.astype(texts) if texts else frame


def stack(top: Any, bottom: Any) -> Any:
    if is_polars(top) or is_arrow(top):
        return stack_polars_or_arrow(top, bottom)
    if isinstance(top, pd.DataFrame):
        shared = {
            name: widened(kind, bottom[name])
            for name, kind in top.dtypes.items()
            if isinstance(kind, pd.CategoricalDtype)
        }
        return pd.concat([part[top.columns].astype(shared) for part in (top, bottom)])
    if sparse.issparse(top):
        return sparse.vstack([top, bottom], format="csr")
    return top + bottom if isinstance(top, list) else np.concatenate([top, bottom])


def feature_schema(X: Any) -> Any:
    """What two sets of features must have in common for one model to take both."""
    if isinstance(X, pd.DataFrame):
        return {name: dtype_kind(dtype) for name, dtype in X.dtypes.items()}
    if is_frame(X):
        return "polars" if is_polars(X) else "Arrow", column_kinds(X)
    return "list" if isinstance(X, list) else ("sparse" if sparse.issparse(X) else "array", *X.shape[1:])


def has_dated_index(X: Any) -> bool:
    index = X.index if isinstance(X, pd.DataFrame) else None
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not index.hasnans


def as_doubles(X: Any) -> np.ndarray:
    """It may be a view of `X`."""
    X = as_pandas(X)
    return X.to_numpy(float, na_value=np.nan) if isinstance(X, pd.DataFrame) else np.asarray(X, dtype=float)


def only_columns(X: Any, places: Sequence[int]) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, list(places)]
    if not is_frame(X):
        return X[:, list(places)]
    names = [column_names(X)[place] for place in places]
    return X[names] if is_polars(X) else X.select(names)


def with_donated_columns(X: Any, source: Any, donors: np.ndarray, places: Sequence[int]) -> Any:
    """A copy of `X` in which the columns at `places` are those of the rows `donors` of `source`."""
    if not places:
        return copied(X)
    if sparse.issparse(X):
        is_donated = np.isin(np.arange(X.shape[1]), places)
        own, donated = X.copy(), source[donors]
        own.data[is_donated[own.indices]] = 0
        donated.data[~is_donated[donated.indices]] = 0
        return own + donated
    donated = only_columns(take(source, donors), places)
    if is_polars(X):
        return X.with_columns(donated.get_columns())
    X = copied(X)
    if isinstance(X, np.ndarray):
        X[:, list(places)] = donated
        return X
    for number, place in enumerate(places):
        if is_arrow(X):
            X = X.set_column(place, X.field(place), donated.column(number))
        else:
            X.isetitem(place, donated.iloc[:, number].set_axis(X.index))
    return X
