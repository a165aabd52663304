"""Rows that stay in the table until they are used, so that the cut is the only copy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from riskgraph.describe.data.features import as_copy, copied
from riskgraph.describe.data.rows import Rows, ShuffledRows
from riskgraph.describe.data.source import FeatureSource


@dataclass(frozen=True, eq=False)
class Uncut:
    """Rows that are cut from the table, and put through any fitted `transformers`, at each use."""

    source: FeatureSource
    rows: Rows
    kernel_columns: np.ndarray | None = None
    transformers: tuple[Any, ...] = ()

    def cut(self) -> Any:
        rows = self.rows
        if isinstance(rows, ShuffledRows):
            X = self.source.take_replaced(rows.positions(), rows.columns, rows.donors.positions())
        else:
            X = self.source.take(rows.positions(), self.kernel_columns)
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def after(self, transformer: Any) -> "Uncut":
        return replace(self, transformers=(*self.transformers, transformer))

    def head(self) -> Any:
        """The first row, which shows the columns and their types."""
        first = int(self.rows.ranges[0, 0])
        return replace(self, rows=Rows.between(first, first + 1)).cut()


def to_read(X: Any) -> Any:
    """The rows, for code that leaves them as they are."""
    return X.cut() if isinstance(X, Uncut) else X


def to_change(X: Any) -> Any:
    """The rows, in memory that nothing else uses."""
    return as_copy(X.cut()) if isinstance(X, Uncut) and not X.transformers else copied(to_read(X))


def bytes_of(X: Any) -> int:
    """About how many the rows take once they are cut."""
    if isinstance(X, Uncut):
        return 8 * X.source.cells * len(X.rows) // X.source.shape[0]
    if isinstance(X, np.ndarray):
        return X.nbytes
    return 16 * X.nnz if sparse.issparse(X) else 8 * int(np.prod(getattr(X, "shape", (len(X), 100))))


def bytes_held(*rows: Any) -> int:
    return sum(len(each.rows.packed) if isinstance(each, Uncut) else bytes_of(each) for each in rows)
