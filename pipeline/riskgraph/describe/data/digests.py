"""Digests of rows by their content, for keys that an edit to the data always changes."""

import io
import pickle
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.rows import Rows
from riskgraph.estimators.inputs.frames import is_arrow, is_polars

_ROWS_AT_ONCE = 16_384
# Sets with up to this many gaps are summed from running totals, so leave-one-out needs no pass a split.
_FEW = 3


def digest(*parts: bytes) -> bytes:
    return blake2b(
        b"".join(len(part).to_bytes(8, "little") + part for part in parts), digest_size=16
    ).digest()


class RowDigests:
    """Digests any ordered choice of rows of some columns, whatever other rows stand around them.

    Each row has a 128-bit hash. A choice's digest is the sum of those hashes, each mixed with its
    place in the choice, so order counts and sums over ranges can be reused.
    """

    def __init__(self, *columns: Any) -> None:
        present = [values for values in columns if values is not None]
        self._schema = repr([_schema(values) for values in columns]).encode()
        self.hashes = _row_hashes(present, count_rows(present[0]))
        self._running: dict[int, np.ndarray] = {}

    def of(self, rows: Rows) -> bytes:
        total = self._from_running_totals(rows)
        if total is None:
            total = _mixed(self.hashes[rows.positions()], np.arange(len(rows))).sum(axis=0)
        return digest(self._schema, total.astype("<u8").tobytes())

    def _from_running_totals(self, rows: Rows) -> np.ndarray | None:
        if len(rows.ranges) > _FEW:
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


def _row_hashes(columns: list[Any], count: int) -> np.ndarray:
    blocks = [block for values in columns for block in _blocks(values)]
    hashes = bytearray()
    for start in range(0, count, _ROWS_AT_ONCE):
        pieces = [np.ascontiguousarray(block[start : start + _ROWS_AT_ONCE]) for block in blocks]
        rows = np.hstack([piece.reshape(len(piece), -1).view(np.uint8) for piece in pieces])
        hashes += b"".join([blake2b(row, digest_size=16).digest() for row in rows])
    return np.frombuffer(hashes, dtype="<u8").reshape(count, 2)


def _blocks(values: Any) -> Iterator[np.ndarray]:
    """Arrays of fixed width that together hold each row's content."""
    if isinstance(values, pd.DataFrame):
        dtype, *others = set(values.dtypes.tolist())
        if not others and _has_fixed_width(dtype):
            yield values.to_numpy()
        else:
            for _, column in values.items():
                yield from _blocks(column)
        if has_telling_index(values):
            for level in range(values.index.nlevels):
                yield from _blocks(pd.Series(values.index.get_level_values(level)))
    elif is_polars(values):
        for column in values.iter_columns():
            # Arrow would hold only the addresses of Python objects.
            yield from (
                _blocks(column.to_list()) if column.dtype.is_object() else _arrow_blocks(column.to_arrow())
            )
    elif is_arrow(values):
        for column in values.columns:
            yield from _arrow_blocks(column)
    elif sparse.issparse(values):
        cuts = zip(values.indptr[:-1], values.indptr[1:], strict=True)
        yield _hashed(
            values.indices[a:b].astype("<i8").tobytes() + values.data[a:b].tobytes() for a, b in cuts
        )
    elif _has_fixed_width(getattr(values, "dtype", None)):
        yield np.asarray(values)
    elif isinstance(getattr(values, "dtype", None), pd.DatetimeTZDtype):  # the zone is in the schema
        yield values.dt.tz_convert(None).to_numpy()
    else:
        cells = values if isinstance(values, list) else values.tolist()
        yield _hashed(_cell_bytes(cell) for cell in cells)


def _has_fixed_width(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biufcmM"


def _arrow_blocks(column: Any) -> Iterator[np.ndarray]:
    """Nulls are hashed apart from the values, since NumPy would make them NaN, and integers inexact."""
    if pd.ArrowDtype(column.type).kind not in "biufmM":
        yield from _blocks(column.to_pylist())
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
