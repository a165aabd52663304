"""Where a study gets its features from. Nothing outside this folder holds them itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.describe.data.digests import RowDigests, has_telling_index, quick_hashes, row_hashes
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

T = TypeVar("T")
Container = Literal["pandas", "polars", "Arrow", "array", "sparse", "list"]

_CELLS_OF_A_TEXT = 100
_CELLS_AT_ONCE = 2**20
_QUICK_COLUMNS = (3, 32)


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
    # About how much memory all the rows take.
    nbytes: int
    # Of a pandas frame.
    attrs: dict[Any, Any]
    # The container without any rows, which shows the columns' types.
    empty: Any
    # The same for sources of the very same features, while they exist, so that those are sent only once.
    identity: Hashable

    @abstractmethod
    def pieces(
        self, function: Callable[..., T], *beside: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray | slice, T]]:
        """For each piece of the table, its rows' positions and `function(X, *beside)` of those rows.

        The function runs where the rows are, so it must be one that can be pickled, and must not change them.
        """

    @abstractmethod
    def kinds(self) -> dict[Any, str]:
        """Whether each column of a frame is "numeric", "categorical" or "date". Empty if it is no frame."""

    @abstractmethod
    def layout(self) -> dict[str, Any] | None:
        """What a run records of a frame, so that new rows can be put into its form."""

    @abstractmethod
    def index(self) -> pd.Index | None:
        """Of a pandas frame."""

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
    def only_rows(self, rows: np.ndarray) -> "FeatureSource":
        """The same columns, with just these rows, in this order."""

    @abstractmethod
    def only_columns(self, places: Sequence[int]) -> "FeatureSource":
        """The same rows, with just these columns."""

    @abstractmethod
    def with_replaced(self, places: Sequence[int], donors: np.ndarray) -> "FeatureSource":
        """The same rows, each of which has at `places` the values of its row among `donors`."""

    def only_named(self, names: Iterable[Any]) -> "FeatureSource":
        places = {name: place for place, name in enumerate(self.names or ())}
        return self.only_columns([places[name] for name in names])

    def without_columns(self, places: Sequence[int]) -> "FeatureSource":
        return self.only_columns([place for place in range(self.shape[1]) if place not in places])

    def check_unchanged(self) -> None:  # noqa: B027
        """Raises `RunError` if the features are in files that have changed, or that this process lacks."""

    def by_row(self, function: Callable[..., np.ndarray], *beside: np.ndarray | None) -> np.ndarray:
        """As `pieces`, for a function that answers for each row: all the answers, in the rows' order."""
        found = np.empty(0)
        for positions, values in self.pieces(function, *beside):
            if len(values) == self.shape[0] and isinstance(positions, slice):
                found = values
                continue
            if not len(found):
                found = np.empty((self.shape[0], *values.shape[1:]), values.dtype)
            found[positions] = values
        return found

    def dated_index(self) -> pd.Index | None:
        """A pandas frame's index, if that has a date for every row."""
        index = self.index() if has_dated_index(self.empty) else None
        return None if index is None or index.hasnans else index

    def number_types(self) -> set[np.dtype]:
        """The columns' types, if they are dense and hold only finite numbers. Otherwise it is empty."""
        X = as_pandas(self.empty)
        if isinstance(X, pd.DataFrame):
            types = {getattr(dtype, "numpy_dtype", dtype) for dtype in X.dtypes}
        else:
            types = {X.dtype} if isinstance(X, np.ndarray) and X.ndim == 2 and self.cells else set()
        if not types or not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
            return set()
        return types if all(is_finite for _, is_finite in self.pieces(_is_finite)) else set()

    def missing_by_row(self, places: Sequence[int] | None = None) -> np.ndarray:
        """How many values each row lacks, in some columns or in all."""
        return (self if places is None else self.only_columns(places)).by_row(_count_missing)

    def digests(self, *beside: np.ndarray | None) -> RowDigests:
        """Of each row's features, together with its values in the columns `beside` them."""
        return RowDigests(self.empty, *beside, hashes=self.by_row(row_hashes, *beside))

    def index_digests(self) -> RowDigests | None:
        """Of a pandas frame's row numbers, if it has such an index, which `digests` leaves out."""
        index = None if has_telling_index(self.empty) else self.index()
        return None if index is None else RowDigests(index.to_numpy())

    def distinct_rows(self) -> np.ndarray:
        """A code for each row, which equal rows share, from 0 in the order of their first appearance."""
        codes = suspects = np.arange(self.shape[0])
        source = self
        # A quick hash of a few columns clears most rows of most tables.
        for count in _QUICK_COLUMNS if len(self.shape) == 2 and self.container != "sparse" else ():
            hashes = source.only_columns(range(min(count, self.shape[1]))).by_row(quick_hashes)
            ordered = np.sort(hashes)
            if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
                return codes
            # Where most are still suspect, to take them out would copy most of the table.
            if len(repeated) < len(hashes) / 4:
                suspects = suspects[pd.Series(hashes).isin(repeated).to_numpy()]
                source = self.only_rows(suspects)
        _, firsts, equal = np.unique(source.by_row(_content_hashes), return_index=True, return_inverse=True)
        codes[suspects] = suspects[firsts][equal]
        return pd.factorize(codes)[0]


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

    @cached_property
    def nbytes(self) -> int:  # type: ignore[override]
        X = self._X
        if isinstance(X, pd.DataFrame):
            return int(X.memory_usage().sum())
        if sparse.issparse(X):
            return X.data.nbytes + X.indices.nbytes
        return int(X.estimated_size()) if is_polars(X) else getattr(X, "nbytes", self.cells)

    @cached_property
    def empty(self) -> Any:
        return getattr(self._X, "iloc", self._X)[:0]

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self._X,)

    def pieces(
        self, function: Callable[..., T], *beside: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray | slice, T]]:
        yield slice(None), function(self._X, *beside)

    def digests(self, *beside: np.ndarray | None) -> RowDigests:
        return RowDigests(self._X, *beside)  # an Arrow table's categories show only in its rows

    def kinds(self) -> dict[Any, str]:
        return column_kinds(self._X) if is_frame(self._X) else {}

    def layout(self) -> dict[str, Any] | None:
        return layout_of(self._X)

    def index(self) -> pd.Index | None:
        return self._X.index if self.container == "pandas" else None

    def sample(self, rows: np.ndarray) -> pd.DataFrame:
        return sample_frame(self._X, rows)

    def take(self, rows: np.ndarray, kernel_columns: np.ndarray | None = None) -> Any:
        X = take(self._X, rows)
        return X if kernel_columns is None else as_matrix(X)[:, kernel_columns]

    def take_replaced(self, rows: np.ndarray, places: Sequence[int], donors: np.ndarray) -> Any:
        return with_donated_columns(take(self._X, rows), self._X, donors, places)

    def take_all(self) -> Any:
        return self._X

    def only_rows(self, rows: np.ndarray) -> "InMemory":
        return InMemory(take(self._X, rows))

    def only_columns(self, places: Sequence[int]) -> "InMemory":
        if isinstance(places, range) and places == range(len(places)):  # a view will do
            return InMemory(first_columns(self._X, len(places)))
        return InMemory(only_columns(self._X, places))

    def with_replaced(self, places: Sequence[int], donors: np.ndarray) -> "InMemory":
        return InMemory(with_donated_columns(self._X, self._X, donors, places))


def _is_finite(X: Any) -> bool:
    X = as_pandas(X)
    rows, step = getattr(X, "iloc", X), max(1, _CELLS_AT_ONCE // X.shape[1])
    return all(np.isfinite(as_doubles(rows[start : start + step])).all() for start in range(0, len(X), step))


def _count_missing(X: Any) -> np.ndarray:
    X = as_pandas(X)
    if sparse.issparse(X):
        return np.diff(np.cumulative_sum(pd.isna(X.data), include_initial=True)[X.indptr])
    return np.asarray(pd.isna(X)).reshape(len(X), -1).sum(axis=1)


def _content_hashes(X: Any) -> np.ndarray:
    if isinstance(X, pd.DataFrame):
        X = X.set_axis(np.zeros(len(X), dtype=int))  # a copy may have a name of its own
    return row_hashes(X)[:, 0].copy()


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
