"""The few rows of a table that decide how its columns are read.

One cell can settle its whole column: 25/03/2024 puts every day first, and 2.5 makes every number a float.
So the first row that has each form of cell is kept, and each partition is typed together with those rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.reading.cells import Cells, is_scalar_column, matches
from riskgraph.describe.reading.columns import without_missing
from riskgraph.describe.reading.files import joined_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import folded
from riskgraph.estimators.inputs.spelling import as_text

# The first rows show what is usual, so that an error names the cell that is not.
_FIRST_ROWS = 100
_MOST_FORMS = 1000
_ABOVE_12 = "(?:1[3-9]|[2-9][0-9])"
# What digits can show: not zero, a fraction, a leading zero, and a day in first or second place.
_SIGNS = ("[1-9]", "[.,][0-9]*[1-9]", "^[^0-9]*0", f"^[^0-9]*{_ABOVE_12}", f"^[^0-9]*[0-9]+[^0-9]{_ABOVE_12}")


class TellingRows:
    """Gathers them, of the features in `columns` and of the `id`."""

    def __init__(self, columns: dict[str, str], id: str | None, options: FormatOptions) -> None:
        self._kinds = defaultdict[str, set[str]](set)
        for name, kind in [*columns.items(), *([] if id is None else [(id, "id")])]:
            self._kinds[folded(name)].add(kind)
        codes = options.missing
        self._options = (
            replace(options, missing=list(chain(*codes.values()))) if isinstance(codes, dict) else options
        )
        self._seen = defaultdict[Any, set[Any]](set)
        self._parts: list[Cells] = []
        self._rows = 0

    def add(self, cells: Cells) -> None:
        """Takes the next rows of the table."""
        is_telling = np.arange(len(cells)) < _FIRST_ROWS - self._rows
        for key, firsts in self._first_of_each_form(cells):
            seen = self._seen[key]
            for form, row in firsts:
                if form not in seen and len(seen) < _MOST_FORMS:
                    seen.add(form)
                    is_telling[row] = True
        self._rows += len(cells)
        if is_telling.any():
            rows = cells.take(np.flatnonzero(is_telling))
            arrays = {
                name: values.remove_unused_categories() if isinstance(values, pd.Categorical) else values
                for name, values in rows.arrays.items()
            }
            self._parts.append(replace(rows, arrays=arrays))

    def cells(self, names: Iterable[str]) -> Cells:
        return joined([self._parts[0].only(names), *self._parts[1:]], self._options.decimal)

    def _first_of_each_form(self, cells: Cells) -> Iterator[tuple[Any, Iterable[tuple[Any, int]]]]:
        # With no header, the columns may stand elsewhere than they did.
        any_kind = {"numeric", "categorical"} if self._options.header is False else set()
        kinds = {name: self._kinds[folded(name)] | any_kind for name in cells.arrays}
        wanted = cells.only(name for name in kinds if kinds[name])
        # A code for a missing value may be meant for another column, so it counts as written too.
        readings = [wanted, without_missing(wanted, self._options, [])] if self._options.missing else [wanted]
        for reading, each in enumerate(readings):
            for name, values in each.arrays.items():
                for kind in kinds[name]:
                    yield (name, kind, values.dtype.name, reading), _forms(values, kind)


def _forms(values: Any, kind: str) -> Iterable[tuple[Any, int]]:
    """Each form that the cells have, and the first row with it. Cells of one form show the same."""
    if kind != "categorical" and values.dtype.kind in "iuf":
        numbers = values if isinstance(values, np.ndarray) else values.to_numpy(float, na_value=np.nan)
        signs = [np.isnan(numbers), np.floor(numbers) < numbers, abs(numbers) >= 2**53, numbers >= 2**63]
        codes = np.packbits(signs, axis=0)[0]
        return zip(*np.unique(codes, return_index=True), strict=True)
    column = pd.Series(values, copy=False)
    if not is_scalar_column(column):
        forms = column.map(type)
    elif kind == "id" or column.dtype.kind == "M":
        forms = column.isna()
    elif kind == "categorical":  # 2 and 2.0 are one code, if a column has both and no fraction
        texts = as_text(column.drop_duplicates()).fillna("")
        forms = texts.where(matches(texts, r"-?[0-9]+(?:\.0)?"), "")
        forms = forms.mask(matches(texts, r"-?[0-9]+\.(?:[1-9]|[0-9]{2,})"), "a fraction")
    else:
        texts = as_text(column.drop_duplicates()).fillna("")
        forms = texts.str.replace("[0-9]", "9", regex=True).str.replace(r"\b9{5,15}\b", "99999", regex=True)
        forms += texts.str[-6:].where(texts.str.contains(":.*[+-][0-9]"), "")  # a time's offset from UTC
        for number, sign in enumerate(_SIGNS):
            forms = forms.mask(texts.str.contains(sign), forms + f" {number}")
    firsts = forms.drop_duplicates()[:_MOST_FORMS]
    return zip(firsts, firsts.index, strict=True)


def joined(parts: list[Cells], decimal: str) -> Cells:
    """With the columns of the first. Their places are cut down, or every row before them would be listed."""
    own = []
    for part in parts:
        levels = zip(part.places.levels, part.places.codes, strict=True)
        places = pd.MultiIndex.from_arrays([level.take(codes) for level, codes in levels])
        own.append(replace(part, places=places))
    return joined_cells(own, decimal)
