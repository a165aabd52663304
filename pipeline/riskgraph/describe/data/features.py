"""The containers that features come in: frames, arrays, sparse matrices and lists of text."""

import copy
import sys
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.errors import listed, refuse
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


def as_features(X: Any) -> Any:
    """`X` in a container whose rows can be taken, changed no more than that needs."""
    if is_polars(X, "LazyFrame"):
        raise refuse("X", "a frame that holds its rows", "LazyFrame", "Pass X.collect().")
    if is_arrow(X, "RecordBatch"):
        X = sys.modules["pyarrow"].Table.from_batches([X])
    if is_frame(X):
        names = X.columns if isinstance(X, pd.DataFrame) else pd.Index(column_names(X))
        if names.has_duplicates:
            repeated = names[names.duplicated()].unique()
            raise refuse("X's column names", "distinct", listed(repeated), "Rename the repeated columns.")
        return X
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, str | bytes | dict) or not hasattr(X, "__len__"):
        raise refuse(
            "X", "a frame, an array, a sparse matrix or a list of texts", X, "To load a file, use rg.read."
        )
    X = as_pandas(X)  # a single column, as of texts
    if isinstance(X, list | tuple | pd.Series) and all(isinstance(row, str | dict) for row in X):
        return list(X)
    try:
        array = np.asarray(X)
    except ValueError:  # rows of unequal length, such as lists of tokens
        return list(X)
    if array.ndim < 2 and array.dtype.kind not in "OUT":
        raise refuse(
            "X", "two-dimensional (rows, columns)", array.shape, "For one feature, pass X.reshape(-1, 1)."
        )
    return array


def count_rows(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def take(values: Any, positions: np.ndarray) -> Any:
    """A copy of some rows, in the same kind of container."""
    if isinstance(values, pd.DataFrame | pd.Series) or is_arrow(values):
        return values.take(positions)
    if isinstance(values, list):
        return [values[position] for position in positions]
    return values[positions]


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
