"""What a file holds beside its `Data`: rows that have no target yet, and columns as they were written."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data, as_times
from riskgraph.describe.reading.cells import Cells
from riskgraph.describe.reading.columns import as_categories, parsed_numbers, typed_columns
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.roles import as_time
from riskgraph.errors import InputError
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.spelling import as_text


@dataclass(frozen=True, eq=False)
class AsWritten:
    """The ids that were left out, and the features that came as text, which other rows may type otherwise."""

    cells: Cells
    options: FormatOptions

    @classmethod
    def of(cls, cells: Cells, features: dict[str, Any], also: list[str], options: FormatOptions) -> Self:
        """Dates and plain fractions have no other reading, and their text would only take memory."""
        texts = [
            name
            for name, each in features.items()
            if each.dtype.kind not in "Mf" and not cells.is_plain(name)
        ]
        return cls(replace(cells, arrays={name: cells.arrays[name] for name in (*also, *texts)}), options)

    def typed(self, name: str, kind: str) -> Any:
        """None if there is no such column, or it is not of that kind."""
        try:
            return (
                typed_columns(self.cells, {name: kind}, self.options)[name]
                if name in self.cells.arrays
                else None
            )
        except InputError:  # the caller reports the column
            return None


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """`rows_before` says for each how many labelled rows stand before it."""

    cells: Cells
    rows_before: np.ndarray
    options: FormatOptions

    def typed(self, data: Data) -> tuple[pd.DataFrame, np.ndarray | None, np.ndarray]:
        """Their features, in which what is no number is missing; their times, if whole; and `rows_before`."""
        columns, decimal = {}, self.options.decimal
        for name, known in data.X.items():
            cells, kind = self.cells[name].reset_index(drop=True), column_kind(known)
            if kind == "numeric":
                columns[name] = parsed_numbers(as_text(cells, decimal), decimal, self.options.thousands)
            else:  # of a date, only its presence is judged
                columns[name] = as_categories(cells)
        return pd.DataFrame(columns), self._times(data), self.rows_before

    def _times(self, data: Data) -> np.ndarray | None:
        if data.time is None:
            return None
        try:
            times = as_times("time", as_time(self.cells[data._origin["time"]], self.options))[0]
        except InputError:  # their order in the file then stands in
            return None
        return times if (times.dtype.kind == "M") == (data.time.dtype.kind == "M") else None
