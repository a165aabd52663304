"""Where a study gets its features from. Nothing outside this folder holds them itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.describe.data.digests import RowDigests, has_telling_index
from riskgraph.describe.data.features import (
    as_doubles,
    has_dated_index,
    only_columns,
    sample_frame,
    take,
    with_donated_columns,
)
from riskgraph.estimators.inputs.frames import (
    as_matrix,
    as_pandas,
    column_kinds,
    column_names,
    first_columns,
    is_arrow,
    is_frame,
    is_polars,
)
from riskgraph.estimators.inputs.layout import layout_of

Container = Literal["pandas", "polars", "Arrow", "array", "sparse", "list"]

_CELLS_OF_A_TEXT = 100
_CELLS_AT_ONCE = 2**20
_QUICK_COLUMNS = 32


class FeatureSource(ABC):
    """The features of a table's rows. Only `take_all` needs all of them in one process.

    Rows are given by position, and columns by their places. A source is never changed, and can be pickled.
    """

    # What rows come in when they are taken, and so what estimators get.
    container: Container
    # Texts, and other rows without columns, have one dimension.
    shape: tuple[int, ...]
    # Of a frame's columns. None if it is no frame.
    names: list[Any] | None
    # About how many values are stored, as a measure of size.
    cells: int
    # Of a pandas frame: its `attrs`, and whether its index has a date for every row.
    attrs: dict[Any, Any]
    has_dated_index: bool
    # The same for sources of the very same features, while they exist, so that those are sent only once.
    identity: Hashable

    @abstractmethod
    def kinds(self) -> dict[Any, str]:
        """Whether each column of a frame is "numeric", "categorical" or "date". Empty if it is no frame."""

    @abstractmethod
    def layout(self) -> dict[str, Any] | None:
        """What a run records of a frame, so that new rows can be put into its form."""

    @abstractmethod
    def number_types(self) -> set[np.dtype]:
        """The columns' types, if they are dense and hold only finite numbers. Otherwise it is empty."""

    @abstractmethod
    def missing_by_row(self, places: Sequence[int] | None = None) -> np.ndarray:
        """How many values each row lacks, in some columns or in all."""

    @abstractmethod
    def digests(self, *beside: np.ndarray | None) -> RowDigests:
        """Of each row's features, together with its values in the columns `beside` them."""

    @abstractmethod
    def index_digests(self) -> RowDigests | None:
        """Of a pandas frame's row numbers, if it has such an index, which `digests` leaves out."""

    @abstractmethod
    def distinct_rows(self) -> np.ndarray:
        """A code for each row, which equal rows share, from 0 in the order of their first appearance."""

    @abstractmethod
    def sample(self, rows: np.ndarray) -> pd.DataFrame:
        """A few rows to look at, of a frame or a dense matrix. Any cell that is no number or date is text."""

    @abstractmethod
    def take(self, rows: np.ndarray, kernel_columns: np.ndarray | None = None) -> Any:
        """A copy of some rows. Of a precomputed kernel, it is a matrix of only `kernel_columns`."""

    @abstractmethod
    def take_replaced(self, rows: np.ndarray, places: Sequence[int], donors: np.ndarray) -> Any:
        """A copy of some rows, each of which has at `places` the values of its row among `donors`."""

    @abstractmethod
    def take_all(self) -> Any:
        """Every row, in this process's memory. It may be the user's own object, so do not change it."""

    @abstractmethod
    def only_columns(self, places: Sequence[int]) -> "FeatureSource":
        """The same rows, with just these columns."""

    @abstractmethod
    def with_replaced(self, places: Sequence[int], donors: np.ndarray) -> "FeatureSource":
        """The same rows, each of which has at `places` the values of its row among `donors`."""

    def without_columns(self, places: Sequence[int]) -> "FeatureSource":
        return self.only_columns([place for place in range(self.shape[1]) if place not in places])


class InMemory(FeatureSource):
    """Features that are all in this process, in the container that they came in. It makes no copy of it."""

    def __init__(self, X: Any) -> None:
        self._X, self.identity = X, id(X)
        self.container = _container_of(X)
        self.shape = tuple(getattr(X, "shape", None) or (len(X),))
        self.names = column_names(X) if is_frame(X) else None
        self.cells = math.prod(self.shape) if len(self.shape) > 1 else self.shape[0] * _CELLS_OF_A_TEXT
        if sparse.issparse(X):
            self.cells = X.nnz or self.cells
        self.attrs = X.attrs if isinstance(X, pd.DataFrame) else {}
        self.has_dated_index = has_dated_index(X)

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self._X,)

    def kinds(self) -> dict[Any, str]:
        return column_kinds(self._X) if is_frame(self._X) else {}

    def layout(self) -> dict[str, Any] | None:
        return layout_of(self._X)

    def number_types(self) -> set[np.dtype]:
        X = as_pandas(self._X)
        if isinstance(X, pd.DataFrame):
            types = {getattr(dtype, "numpy_dtype", dtype) for dtype in X.dtypes}
        else:
            types = {X.dtype} if isinstance(X, np.ndarray) and X.ndim == 2 and X.size else set()
        if not types or not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
            return set()
        rows, step = getattr(X, "iloc", X), max(1, _CELLS_AT_ONCE // X.shape[1])
        parts = (as_doubles(rows[start : start + step]) for start in range(0, len(X), step))
        return types if all(np.isfinite(part).all() for part in parts) else set()

    def missing_by_row(self, places: Sequence[int] | None = None) -> np.ndarray:
        X = as_pandas(self._X if places is None else only_columns(self._X, places))
        if sparse.issparse(X):
            return np.diff(np.cumulative_sum(pd.isna(X.data), include_initial=True)[X.indptr])
        return np.asarray(pd.isna(X)).reshape(len(X), -1).sum(axis=1)

    def digests(self, *beside: np.ndarray | None) -> RowDigests:
        return RowDigests(self._X, *beside)

    def index_digests(self) -> RowDigests | None:
        has_row_numbers = self.container == "pandas" and not has_telling_index(self._X)
        return RowDigests(self._X.index.to_numpy()) if has_row_numbers else None

    def distinct_rows(self) -> np.ndarray:
        X = self._X
        codes = suspects = np.arange(self.shape[0])
        if len(self.shape) == 2 and self.container != "sparse":
            # A quick hash of a few columns clears most rows of most tables.
            first = pd.DataFrame(as_pandas(first_columns(X, _QUICK_COLUMNS)), copy=False)
            numbers = first.loc[
                :, [dtype.kind in "biuf" and dtype != np.longdouble for dtype in first.dtypes]
            ]
            if numbers.shape[1]:
                hashes = pd.util.hash_pandas_object(numbers, index=False)
                suspects = np.flatnonzero(hashes.duplicated(keep=False))
        if not len(suspects):
            return codes
        part = X if len(suspects) == len(codes) else take(X, suspects)
        if isinstance(part, pd.DataFrame):
            part = part.set_axis(np.zeros(len(part), dtype=int))  # a copy may have a name of its own
        _, firsts, equal = np.unique(RowDigests(part).hashes[:, 0], return_index=True, return_inverse=True)
        codes[suspects] = suspects[firsts][equal]
        return pd.factorize(codes)[0]

    def sample(self, rows: np.ndarray) -> pd.DataFrame:
        return sample_frame(self._X, rows)

    def take(self, rows: np.ndarray, kernel_columns: np.ndarray | None = None) -> Any:
        X = take(self._X, rows)
        return X if kernel_columns is None else as_matrix(X)[:, kernel_columns]

    def take_replaced(self, rows: np.ndarray, places: Sequence[int], donors: np.ndarray) -> Any:
        return with_donated_columns(take(self._X, rows), self._X, donors, places)

    def take_all(self) -> Any:
        return self._X

    def only_columns(self, places: Sequence[int]) -> "InMemory":
        return InMemory(only_columns(self._X, places))

    def with_replaced(self, places: Sequence[int], donors: np.ndarray) -> "InMemory":
        return InMemory(with_donated_columns(self._X, self._X, donors, places))


def _container_of(X: Any) -> Container:
    if isinstance(X, pd.DataFrame):
        return "pandas"
    if is_polars(X):
        return "polars"
    if is_arrow(X):
        return "Arrow"
    if sparse.issparse(X):
        return "sparse"
    return "list" if isinstance(X, list) else "array"
