"""A Dask frame that a function makes from each partition of the user's Dask frame or array."""

import uuid
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from distributed import warn

from riskgraph.compute.engine.on_dask.scheduler import by_name
from riskgraph.compute.engine.on_dask.sent_function import code_of, opened_function, packed_function
from riskgraph.compute.fitting.pickling import Packed
from riskgraph.errors import InputError, refuse


def without_rows(X: Any) -> Any:
    """Its columns and types, in pandas or NumPy. Nothing is computed."""
    if isinstance(X, dd.DataFrame | dd.Series):
        return make_meta(X)
    if not hasattr(X, "chunks") or np.isnan(X.shape[1:]).any():
        way_out = "Convert it to one, or call compute_chunk_sizes() on an array."
        raise refuse("A lazy X", "a Dask frame, or a Dask array of known width", type(X).__name__, way_out)
    return np.empty((0, *X.shape[1:]), X.dtype)


def map_lazily(
    function: Callable[[Any], tuple[pd.DataFrame, list[str]]], model: Any, X: Any, empty: pd.DataFrame
) -> dd.DataFrame:
    """`function`, which holds `model`, gives a partition's rows a frame like `empty`, and warnings."""
    # As a task of its own, it is in the graph once, and not once for each partition.
    packed = packed_function(function, code_of(model))
    sent = dask.delayed(packed, name=f"model-{uuid.uuid4().hex}", traverse=False)
    if isinstance(X, dd.DataFrame | dd.Series):
        empty = empty.set_axis(make_meta(X).index)
        return X.map_partitions(by_name(_of_partition), sent, empty, meta=empty, enforce_metadata=False)
    X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if X.ndim > 1 else X
    # If the chunks' sizes are not known, each numbers its own rows.
    starts = [0] * len(X.chunks[0]) if np.isnan(X.shape[0]) else accumulate(X.chunks[0], initial=0)
    call = dask.delayed(by_name(_of_partition))
    parts = [
        call(chunk, sent, empty, start) for chunk, start in zip(X.to_delayed().flat, starts, strict=False)
    ]
    # Dask would give text another type than it has in memory.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=empty, verify_meta=False)


def _of_partition(rows: Any, packed: Packed, empty: pd.DataFrame, start: int | None = None) -> pd.DataFrame:
    if not rows.shape[0]:
        return empty
    try:
        table, cautions = opened_function(packed)(rows)
    except InputError as error:
        first = rows.index[0] if start is None else start
        raise InputError(f"In the partition that begins at {first}: {error}") from error
    for caution in cautions:
        warn(caution)  # which reaches the client
    table = table.astype(empty.dtypes.to_dict())
    table.attrs = empty.attrs
    return table if start is None else table.set_axis(pd.RangeIndex(start, start + len(table)))
