"""Dask frames and arrays, and xarray's, as partitions. Dask is loaded already if the user has one of them."""

import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from riskgraph.describe.data import partitions as limits
from riskgraph.describe.data.digests import blocks
from riskgraph.describe.data.features import only_columns
from riskgraph.describe.data.partitions import Calls, Partitions, with_types_of
from riskgraph.describe.data.source import InMemory
from riskgraph.errors import RunError, refuse
from riskgraph.estimators.inputs.frames import as_features
from riskgraph.estimators.inputs.labelled import as_dataset, as_frame, rows_of

T = TypeVar("T")


def _is(value: Any, module: str, *kinds: str) -> bool:
    return any(isinstance(value, getattr(sys.modules.get(module), kind, ())) for kind in kinds)


def is_lazy(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def computed(X: Any, columns: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """`X` as `Partitions` if it is large and lazy, or else in memory; and the `columns` in memory.

    They are computed in one go, so that their rows agree even if Dask's order of rows is not fixed.
    """
    pieces = _pieces(X := as_dataset(X))
    if pieces is None and _is(X, "xarray", "Dataset"):
        X = as_frame(X, *rows_of(X))
    given = {"X": None if pieces else X, **columns}
    leaves = [each for values in given.values() for each in _leaves(values)]
    if pieces is None and not any(map(is_lazy, leaves)):
        return X, columns
    client = _holder([X, *leaves])
    lazy = {id(each): each for each in filter(is_lazy, leaves)}
    by_pieces = {key: _pieces(each, is_column=True) for key, each in lazy.items()}
    dask = sys.modules["dask"]
    surveys = [dask.delayed(_survey)(each, limits.LARGE_BYTES // len(pieces or ())) for each in pieces or ()]
    found, made = dask.compute(surveys, {key: by_pieces[key] or lazy[key] for key in lazy}, scheduler=client)

    def in_memory(values: Any) -> Any:
        if isinstance(values, dict):
            return {name: in_memory(each) for name, each in values.items()}
        if id(values) not in lazy:
            return values
        return _joined(made[id(values)]) if by_pieces[id(values)] else made[id(values)]

    columns = in_memory(columns)
    if pieces is None:
        return in_memory(X) if is_lazy(X) else X, columns
    partitions = DaskPartitions(pieces, found, client)
    if partitions.nbytes > limits.LARGE_BYTES:
        return partitions, columns
    # Only a Dask frame's own columns are sure to come of the same steps. Beside others, its order is checked.
    matched = [X, *(given[name] for name in columns if name != "segments" and given[name] is not None)]
    is_alike = all(_is(each, "dask.dataframe", "Series", "DataFrame") for each in matched)
    if is_alike and all(each.whole is not None for each in found):
        return _joined([each.whole for each in found]), columns
    return _joined(list(partitions.map_all())), columns


def _leaves(values: Any) -> list[Any]:
    """Segments may be a dict of columns."""
    return list(values.values()) if isinstance(values, dict) else [values]


def _pieces(X: Any, is_column: bool = False) -> list[Any] | None:
    """A `Delayed` for each partition. Optimised, the features and the target would share no step."""
    if _is(X, "dask.dataframe", "DataFrame") or (is_column and _is(X, "dask.dataframe", "Series")):
        return X.to_delayed(optimize_graph=False)
    if _is(X, "dask.array", "Array") and X.ndim >= (1 if is_column else 2):
        by_rows = X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if X.ndim > 1 else X
        return by_rows.to_delayed(optimize_graph=False).ravel().tolist()
    if is_column or not _is(X, "xarray", "Dataset"):
        return None
    dimension, index = rows_of(X)
    if X.nbytes <= limits.LARGE_BYTES or not (is_lazy(X) or X.encoding.get("source")):
        return None
    step = max(1, limits.PARTITION_BYTES * len(index) // X.nbytes)
    X = X.reset_coords(drop=True).drop_vars(dimension, errors="ignore")
    X = X if is_lazy(X) else X.chunk({dimension: step})
    # A stored chunk is read whole, so partitions end where those of the coarsest variable do.
    chunks = min((each.chunksizes.get(dimension) or (len(index),) for each in X.values()), key=len)
    edges = [0]
    for edge in np.cumsum(chunks).tolist():
        if edge - edges[-1] >= step or edge == len(index):
            edges.append(edge)
    spans = map(slice, edges[:-1], edges[1:])
    framed = sys.modules["dask"].delayed(as_frame)
    return [framed(X.isel({dimension: span}), dimension, index[span]) for span in spans]


def _holder(collections: list[Any]) -> Any:
    """The client of the cluster on which any of them is persisted."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    futures = (future for each in filter(is_lazy, collections) for future in distributed.futures_of(each))
    return next((future.client for future in futures if getattr(future, "client", None)), None)


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], pd.DataFrame | pd.Series):
        # Dask's partitions may each have categories of their own, which pandas would turn into text.
        dispatch = sys.modules.get("dask.dataframe.dispatch")
        return dispatch.concat(parts, uniform=True) if dispatch else pd.concat(parts)
    return np.concatenate(parts)


class _Survey(NamedTuple):
    """What the driver learns of a partition. It has the `whole` of a small one."""

    rows: int
    nbytes: int
    checksum: int
    first_row: Any
    whole: Any


def _survey(partition: Any, small: int) -> _Survey:
    if not isinstance(partition, pd.DataFrame | np.ndarray):
        rule = "pandas frames or NumPy arrays"
        raise refuse("X's partitions", rule, type(partition).__name__, "Pass X.compute().")
    nbytes = InMemory(as_features(partition)).nbytes
    first_row = getattr(partition, "iloc", partition)[:1].copy()
    return _Survey(
        len(partition), nbytes, _checksum(partition), first_row, partition if nbytes <= small else None
    )


def _checksum(partition: Any) -> int:
    total = len(partition)
    for block in blocks(partition) if partition.size else ():
        by_column = np.ascontiguousarray(block.T if isinstance(partition, pd.DataFrame) else block)
        total = zlib.crc32(by_column.reshape(-1).view(np.uint8).data, total)
    return total


class DaskPartitions(Partitions):
    """Dask computes a partition whenever it is needed, so each is checked against what it first gave."""

    def __init__(self, pieces: list[Any], found: list[_Survey], client: Any) -> None:
        first_rows = _joined([each.first_row for each in found if each.rows] or [found[0].first_row])
        empty = getattr(first_rows, "iloc", first_rows)[:0]
        super().__init__([each.rows for each in found], empty, sum(each.nbytes for each in found))
        self._pieces, self._client = pieces, client
        self._checksums = [each.checksum for each in found]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_client": None}

    def read(self, number: int, places: Sequence[int] | None = None) -> Any:
        return self.reader()(number, places, self._pieces[number].compute(scheduler=self._client))

    def check_unchanged(self) -> None:
        """Nothing shows until the partitions are read."""

    def computed(self, number: int) -> Any:
        return self._pieces[number]

    def reader(self) -> Callable[[int, Sequence[int] | None, Any], Any]:
        return partial(_checked, self._checksums, self.empty)

    def map(
        self, function: Callable[[Any, Any], T], places: Sequence[int] | None, calls: Calls
    ) -> Iterator[T]:
        """All at once, since partitions may have long steps in common."""
        dask, read = sys.modules["dask"], self.reader()

        def call(number: int, argument: Any) -> Callable[[Any], T]:
            return lambda partition: function(read(number, places, partition), argument)

        tasks = [dask.delayed(call(number, each))(self._pieces[number]) for number, each in calls]
        return iter(dask.compute(*tasks, scheduler=self._client))

    def map_all(self) -> Iterator[Any]:
        return self.map(lambda partition, _: partition, None, ((n, None) for n in range(len(self.sizes))))


def _checked(
    checksums: list[int], empty: Any, number: int, places: Sequence[int] | None, partition: Any
) -> Any:
    if _checksum(partition) != checksums[number]:
        raise RunError(
            f"X's partition {number} no longer has the rows that it had when rg.Data was made. If its files "
            "have changed, make the Data again. If Dask gives its rows in no fixed order, as after a merge "
            "or a shuffle, call persist() on the table before you take X and y from it."
        )
    if isinstance(empty, pd.DataFrame) and not partition.columns.equals(empty.columns):
        partition = partition.reindex(columns=empty.columns)  # by name, as Dask joins them
    partition = with_types_of(empty, partition)
    return partition if places is None else only_columns(partition, places)
