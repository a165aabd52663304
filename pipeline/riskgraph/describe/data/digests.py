"""Digests of rows by their content, for keys that an edit to the data always changes."""

import io
import pickle
from collections import deque
from collections.abc import Iterator
from hashlib import blake2b
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.rows import Rows
from riskgraph.estimators.inputs.frames import as_pandas, is_arrow, is_polars

# Few enough to stay in the processor's cache.
_ROWS_AT_ONCE, _ROWS_HASHED_AT_ONCE = 16_384, 1024
_QUICK_FACTOR = np.uint64(0x9E3779B97F4A7C15)
# Sets with up to this many gaps are summed from running totals, so leave-one-out needs no pass a split.
_FEW = 3
_MANY_SETS = 100


def digest(*parts: bytes) -> bytes:
    return blake2b(
        b"".join(len(part).to_bytes(8, "little") + part for part in parts), digest_size=16
    ).digest()


class RowDigests:
    """Digests any ordered choice of rows of some columns, whatever other rows stand around them.

    Each row has a 128-bit hash. A choice's digest is the sum of those hashes, each mixed with its
    place in the choice, so order counts and sums over ranges can be reused. If the `hashes` are given,
    the columns need only have their types.
    """

    def __init__(self, *columns: Any, hashes: np.ndarray | None = None) -> None:
        self._schema = repr([_schema(values) for values in columns]).encode()
        self.hashes = row_hashes(*columns) if hashes is None else hashes
        self._running: dict[int, np.ndarray] = {}
        self._passes = 0

    def of(self, rows: Rows) -> bytes:
        total = self._from_running_totals(rows)
        if total is None:
            total = self._summed(rows.positions())
        return digest(self._schema, total.astype("<u8").tobytes())

    def _summed(self, positions: np.ndarray) -> np.ndarray:
        total = np.zeros(2, dtype=np.uint64)
        for start in range(0, len(positions), _ROWS_AT_ONCE):
            hashes = self.hashes.take(positions[start : start + _ROWS_AT_ONCE], axis=0)
            mixed = _mixed(hashes, np.arange(start, start + len(hashes)))
            total += np.array([mixed[:, 0].sum(), mixed[:, 1].sum()])
        return total

    def _from_running_totals(self, rows: Rows) -> np.ndarray | None:
        self._passes += 1
        # The totals take memory, and repay it only if there are many sets.
        if rows.range_count > _FEW or (len(self.hashes) > _ROWS_AT_ONCE and self._passes < _MANY_SETS):
            return None
        total, place = np.zeros(2, dtype=np.uint64), 0
        for start, stop in rows.ranges.tolist():
            shift = start - place
            if not 0 <= shift < _FEW:
                return None
            if shift not in self._running:
                mixed = _mixed(self.hashes, np.arange(len(self.hashes)) - shift)
                self._running[shift] = np.cumulative_sum(mixed, axis=0, include_initial=True)
            total += self._running[shift][stop] - self._running[shift][start]
            place += stop - start
        return total


def _mixed(hashes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, on each half of each hash stepped by its place."""
    mixed = hashes + (places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))[:, None]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def has_telling_index(X: Any) -> bool:
    """An index may be made into features. Unnamed row numbers shift as rows come, so are left out."""
    return isinstance(X, pd.DataFrame) and (X.index.name is not None or X.index.dtype.kind not in "iu")


def _schema(values: Any) -> Any:
    if isinstance(values, pd.DataFrame):
        index = [list(values.index.names)] if has_telling_index(values) else []
        described = {dtype: str(dtype) for dtype in set(values.dtypes.tolist())}
        columns = [
            (name, _categories(dtype) or ("Series", described[dtype], ()))
            for name, dtype in zip(values.columns, values.dtypes.tolist(), strict=True)
        ]
        return [*columns, *index]
    if is_polars(values):
        return "polars", [(name, str(dtype)) for name, dtype in values.schema.items()]
    if is_arrow(values):
        return "Arrow", [
            (field.name, str(field.type), _dictionaries(column))
            for field, column in zip(values.schema, values.columns, strict=True)
        ]
    dtype = getattr(values, "dtype", None)
    return _categories(dtype) or (type(values).__name__, str(dtype), getattr(values, "shape", ())[1:])


def _categories(dtype: Any) -> Any:
    return (dtype.categories.tolist(), dtype.ordered) if isinstance(dtype, pd.CategoricalDtype) else None


def _dictionaries(column: Any) -> list[Any]:
    """An Arrow column's categories in their order, which an estimator may use as codes."""
    return [chunk.dictionary.to_pylist() for chunk in column.chunks if hasattr(chunk, "dictionary")]


def row_hashes(*columns: Any) -> np.ndarray:
    """Shaped (row, 2): the BLAKE2b hash of each row's bytes. Stored runs and nightly states hold these."""
    present = [values for values in columns if values is not None]
    parts, count = [block for values in present for block in blocks(values)], count_rows(present[0])
    hashes, blank = np.empty((count, 2), dtype="<u8"), blake2b(digest_size=16)
    for start in range(0, count, _ROWS_HASHED_AT_ONCE):
        span = slice(start, start + _ROWS_HASHED_AT_ONCE)
        pieces = [np.ascontiguousarray(block[span]) for block in parts]
        rows = np.hstack([piece.reshape(len(piece), -1).view(np.uint8) for piece in pieces])
        # No line of Python runs for each row, which would take longer than the hash itself.
        states = list(map(blake2b.copy, repeat(blank, len(rows))))
        deque(map(blake2b.update, states, rows.view(f"V{rows.shape[1]}").ravel().tolist()), maxlen=0)
        hashes[span] = np.frombuffer(b"".join(map(blake2b.digest, states)), "<u8").reshape(-1, 2)
    return hashes


def quick_hashes(X: Any) -> np.ndarray:
    """Of each row's numbers alone. Equal rows have equal hashes, and others seldom do."""
    frame = pd.DataFrame(as_pandas(X), copy=False)
    hashes = np.zeros(len(frame), dtype=np.uint64)
    for _, column in frame.items():
        if column.dtype.kind in "biuf":
            hashes ^= column.to_numpy(float, na_value=np.nan).view(np.uint64)
            hashes *= _QUICK_FACTOR
            hashes ^= hashes >> np.uint64(29)
    return hashes


def blocks(values: Any) -> Iterator[np.ndarray]:
    """Arrays of fixed width that together hold each row's content."""
    if isinstance(values, pd.DataFrame):
        dtype, *others = set(values.dtypes.tolist())
        if not others and _has_fixed_width(dtype):
            yield values.to_numpy()
        else:
            for _, column in values.items():
                yield from blocks(column)
        if has_telling_index(values):
            for level in range(values.index.nlevels):
                labels = values.index.get_level_values(level)
                yield from blocks(pd.Series(labels, dtype=labels.dtype))
    elif is_polars(values):
        for column in values.iter_columns():
            # Arrow would hold only the addresses of Python objects.
            yield from (
                blocks(column.to_list()) if column.dtype.is_object() else _arrow_blocks(column.to_arrow())
            )
    elif is_arrow(values):
        for column in values.columns:
            yield from _arrow_blocks(column)
    elif sparse.issparse(values):
        cuts = zip(values.indptr[:-1], values.indptr[1:], strict=True)
        yield _hashed(
            values.indices[a:b].astype("<i8").tobytes() + values.data[a:b].tobytes() for a, b in cuts
        )
    elif isinstance(values, np.ndarray) and values.dtype.names:
        for name in values.dtype.names:
            yield from blocks(values[name])
    elif _has_fixed_width(getattr(values, "dtype", None)):
        yield np.asarray(values)
    elif isinstance(getattr(values, "dtype", None), pd.DatetimeTZDtype):  # the zone is in the schema
        yield values.dt.tz_convert(None).to_numpy()
    elif _has_exact_codes(getattr(values, "dtype", None)):  # each distinct value is hashed once
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        firsts = np.flatnonzero(~pd.Series(codes).duplicated())
        distinct = values.take(firsts)
        cells = distinct.tolist()
        # Beside a missing value, pandas gives whole intervals as floats, which would hash otherwise.
        if isinstance(getattr(values.dtype, "categories", None), pd.IntervalIndex):
            intervals = [*values.dtype.categories.tolist(), np.nan]
            cells = [intervals[code] for code in pd.Categorical(distinct).codes]
        yield _hashed(map(_cell_bytes, cells))[codes]
    else:
        cells = values if isinstance(values, list) else values.tolist()
        yield _hashed(_cell_bytes(cell) for cell in cells)


def _has_fixed_width(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biufcmM"


def _has_exact_codes(dtype: Any) -> bool:
    """Whether values that pandas takes for equal are the same. Among objects, it takes 1 for 1.0."""
    if isinstance(dtype, pd.StringDtype):
        return dtype.storage != "python"
    is_masked = isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "biu"
    return is_masked or isinstance(dtype, pd.CategoricalDtype)


def _arrow_blocks(column: Any) -> Iterator[np.ndarray]:
    """Nulls are hashed apart from the values, since NumPy would make them NaN, and integers inexact."""
    if pd.ArrowDtype(column.type).kind not in "biufmM":
        yield from blocks(column.to_pylist())
        return
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    present = column.drop_null().to_numpy(zero_copy_only=False)
    values = np.zeros(len(column), present.dtype)
    values[~is_null] = present
    yield from (is_null, values)


def _cell_bytes(cell: Any) -> bytes:
    if isinstance(cell, list | tuple):
        return digest(*map(_cell_bytes, cell))
    if isinstance(cell, dict):
        return digest(b"dict", *map(_cell_bytes, cell.items()))
    # repr tells 1 from "1"; pickle is for objects whose repr leaves content out.
    if isinstance(cell, str | int | float):
        return repr(cell).encode()
    _SetSortingPickler(pickled := io.BytesIO(), protocol=5).dump(cell)
    return pickled.getvalue()


class _SetSortingPickler(pickle.Pickler):
    """The order of a set of strings differs in each process."""

    def persistent_id(self, value: Any) -> bytes | None:
        if type(value) not in (set, frozenset):
            return None
        return digest(type(value).__name__.encode(), *sorted(map(_cell_bytes, value)))


def _hashed(contents: Iterator[bytes]) -> np.ndarray:
    hashes = b"".join([blake2b(content, digest_size=16).digest() for content in contents])
    return np.frombuffer(hashes, dtype=np.uint8).reshape(-1, 16)
