"""Values such as −999 that stand for a missing one: the option that names them, and signs of one."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.reading.cells import Cells
from riskgraph.describe.reading.columns import is_amount, parsed_numbers
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.estimators.inputs.spelling import TEXT, as_text, spelled

_USUAL_CODE = re.compile(r"-(?:9{2,}(?:\.9+)?|[1-9]00+)")
_FEWEST_REPEATS, _SURE_REPEATS, _FEWEST_OTHERS = 3, 20, 5
_FIRST_ROWS = 1000


def without_missing(cells: Cells, options: FormatOptions, spared: list[Any]) -> Cells:
    """Applies the option `missing`. A list of codes holds for every column but those `spared`."""
    if not (codes := options.missing):
        return cells
    if not isinstance(codes, dict):
        codes = {name: codes for name in cells.arrays if name not in spared}
    return _without_codes(
        cells, {name: each for name, each in codes.items() if name in cells.arrays}, options.decimal
    )


def _without_codes(cells: Cells, codes_of: dict[str, list[Any]], decimal: str) -> Cells:
    """A code matches a cell as text, or as a number however that is written."""
    arrays = dict(cells.arrays)
    for name, codes in codes_of.items():
        texts = pd.Series([spelled(code) for code in codes], dtype=TEXT)
        amounts = pd.Series(list(filter(is_amount, texts)), dtype=TEXT)
        numbers = pd.concat([parsed_numbers(amounts, mark) for mark in {".", decimal}]).dropna().to_numpy()
        if cells.is_plain(name):
            arrays[name] = np.where(np.isin(arrays[name], numbers), np.nan, arrays[name])
        elif (column := cells[name]).dtype.kind in "iuf":
            arrays[name] = column.mask(column.isin(numbers)).array
        elif column.dtype != object:
            written = as_text(column, decimal)
            arrays[name] = column.mask(
                written.isin(texts)
                | parsed_numbers(written, decimal).isin(numbers)
                | written.str.rstrip(" %").isin(texts)
            ).array
    return replace(cells, arrays=arrays)


def likely_code(values: np.ndarray, low: float, high: float) -> float | None:
    """The lowest or highest value, if it is often repeated and far from all the others."""
    for end in (low, high):
        if end == 0 or not np.isfinite(end) or not (end % 1 == 0 or "99" in str(end)):
            continue
        # What the first rows rule out, more rows cannot bring back.
        if not _stands_apart(end, values[:_FIRST_ROWS]):
            continue
        if (
            np.count_nonzero(values == end) >= max(_FEWEST_REPEATS, min(_SURE_REPEATS, len(values) / 100))
            and _stands_apart(end, values)
            and len(pd.unique(values[values != end])) >= _FEWEST_OTHERS
        ):
            return end
    return None


def _stands_apart(end: float, values: np.ndarray) -> bool:
    others = values[values != end].astype(float)
    least = float(np.fmin.reduce(others, initial=np.inf))
    most = float(np.fmax.reduce(others, initial=-np.inf))
    is_far = max(least - end, end - most) > most - least
    return bool(is_far or (least >= 0 and _USUAL_CODE.fullmatch(f"{end:g}")))
