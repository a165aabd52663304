"""The features of test sets in which some columns are shuffled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from riskgraph.describe.data.column_edits import with_donated_columns
from riskgraph.describe.data.rows import Rows, ShuffledRows
from riskgraph.describe.data.table import Table


@dataclass(frozen=True, eq=False)
class ShuffledTests:
    """Each is made only when its turn comes, since together they may be hundreds of copies of the rows."""

    table: Table
    tests: tuple[Rows, ...]
    transformers: tuple[Any, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        for test in self.tests:
            assert isinstance(test, ShuffledRows)
            own = self.table.features(test.positions())
            X = with_donated_columns(own, self.table.X, test.donors.positions(), test.columns)
            for transformer in self.transformers:
                X = transformer.transform(X)
            yield X

    def after(self, transformer: Any) -> "ShuffledTests":
        return replace(self, transformers=(*self.transformers, transformer))
