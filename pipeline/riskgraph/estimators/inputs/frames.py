"""Frames of pandas, polars and Arrow, told apart without importing a library that the user has not."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import listed, refuse
from riskgraph.estimators.inputs.labelled import as_frame, rows_of
from riskgraph.estimators.inputs.zones import in_own_zone

# The column that an unnamed index of dates becomes.
INDEX = "index"


def is_polars(value: Any, kind: str = "DataFrame") -> bool:
    return isinstance(value, getattr(sys.modules.get("polars"), kind, ()))


def is_arrow(value: Any, kind: str = "Table") -> bool:
    return isinstance(value, getattr(sys.modules.get("pyarrow"), kind, ()))


def is_frame(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or is_polars(value) or is_arrow(value)


def dimensions(X: Any) -> int:
    """A list of texts has one. Frames of polars and Arrow have no `ndim`."""
    return len(X.shape) if hasattr(X, "shape") else 1


def column_names(frame: Any) -> list[Any]:
    return list(frame.column_names if is_arrow(frame) else frame.columns)


def as_pandas(value: Any) -> Any:
    """A frame or column of polars or Arrow as one of pandas, and anything else as it is."""
    if is_polars(value) or is_polars(value, "Series"):
        return value.to_pandas()
    if is_arrow(value):
        # With its pandas metadata, a column that estimators see would turn into an index.
        return value.to_pandas(date_as_object=False, ignore_metadata=True)
    if is_arrow(value, "Array") or is_arrow(value, "ChunkedArray"):
        return value.to_pandas(date_as_object=False)
    return value


def index_dates(frame: pd.DataFrame) -> pd.Index | None:
    """The dates of an index, or of its first level that has any."""
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if isinstance(level, pd.PeriodIndex):
            return level.to_timestamp()
        if level.dtype.kind == "M" or level.inferred_type == "date":
            return level
    return None


def first_columns(X: Any, count: int) -> Any:
    """Of a frame or a matrix, in the same kind of container."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, :count]
    return X.select(column_names(X)[:count]) if is_frame(X) else X[:, :count]


def as_matrix(X: Any) -> Any:
    """A frame's values as an array, and anything else as it is."""
    return np.asarray(as_pandas(X)) if is_frame(X) else X


def stack_polars_or_arrow(top: Any, bottom: Any) -> Any:
    """Columns are matched by name, and widened to a type that holds both parts."""
    bottom = bottom.select(column_names(top))
    if is_polars(top):
        return sys.modules["polars"].concat([top, bottom], how="vertical_relaxed")
    stacked = sys.modules["pyarrow"].concat_tables([top, bottom], promote_options="permissive")
    return stacked.unify_dictionaries()


def widened(kind: pd.CategoricalDtype, values: pd.Series) -> pd.CategoricalDtype:
    """Concatenation would turn columns with different categories into plain ones."""
    new = [value for value in values.dropna().unique() if value not in kind.categories]
    return pd.CategoricalDtype([*kind.categories, *new], kind.ordered) if new else kind


def natively_typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Quantities and dates in the types of numbers and dates, though they came as objects or durations."""
    odd = [name for name, kind in frame.dtypes.items() if kind.kind in "Om" and not _is_for_labels(kind)]
    frame = frame.copy(deep=False) if odd else frame
    for name in odd:
        frame[name] = _natively_typed(frame[name])
    return frame


def _is_for_labels(kind: Any) -> bool:
    return isinstance(kind, pd.StringDtype | pd.CategoricalDtype)


def _natively_typed(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    cells = column.astype(object).where(column.notna(), None)
    match pd.api.types.infer_dtype(cells):
        case "integer":
            return pd.to_numeric(cells, dtype_backend="numpy_nullable")
        case "floating" | "mixed-integer-float" | "decimal":
            return cells.astype(float)
        case "boolean":
            return cells.astype("boolean")
        case "date" | "datetime":
            return in_own_zone(cells, pd.to_datetime(cells, utc=True))
        case "timedelta":
            return pd.to_timedelta(cells).dt.total_seconds()
    return cells


def column_kind(column: pd.Series) -> str:
    return dtype_kind(column.dtype)


def dtype_kind(dtype: Any) -> str:
    if dtype.kind == "M":
        return "date"
    # pandas counts every type of boolean as numeric but Arrow's.
    return "numeric" if dtype.kind in "biuf" or pd.api.types.is_numeric_dtype(dtype) else "categorical"


def column_kinds(frame: Any) -> dict[Any, str]:
    """Each column's kind, by its content, in a frame of any library."""
    return {name: dtype_kind(dtype) for name, dtype in natively_typed(as_pandas(frame)).dtypes.items()}


def as_features(X: Any) -> Any:
    """`X` in a container whose rows can be taken, changed no more than that needs."""
    from scipy import sparse  # slow to import, and a stored run has no need of it

    if is_polars(X, "LazyFrame"):
        raise refuse("X", "a frame that holds its rows", "LazyFrame", "Pass X.collect().")
    if hasattr(type(X), "data_vars"):
        X = as_frame(X, *rows_of(X))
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
