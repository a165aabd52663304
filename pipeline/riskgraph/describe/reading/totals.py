"""A row of totals under a file's rows, which would be learned from, and scored, as if it were data."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riskgraph.describe.reading.cells import Cells, is_text, place
from riskgraph.describe.reading.columns import is_amount, parsed_numbers
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.errors import InputError

_LABEL = re.compile(r"(?:(?:grand |sub)?totals?|sum|average):?", re.IGNORECASE)
# Among fewer rows, the last may be the sum of the others by chance.
_FEWEST_SUMMED_ROWS = 5
_ROUNDING = 1e-4


def without_totals(cells: Cells, options: FormatOptions) -> Cells:
    """A last row is left out if it has both the label and the sums, and refused if it has only one."""
    if len(cells) <= _FEWEST_SUMMED_ROWS:
        return cells
    lasts = {
        name: last
        for name, values in cells.arrays.items()
        if is_text(values) and values.dtype != "category" and isinstance(last := values[-1], str)
    }
    is_labelled = any(
        _LABEL.fullmatch(last) and (cells[name] == last).sum() == 1 for name, last in lasts.items()
    )
    spelt = {name for name, last in lasts.items() if is_amount(last)}
    # Other marks are proven only later, by the columns' types.
    marks = {(options.decimal, options.thousands)} | ({(",", "."), (".", ",")} if is_labelled else set())
    is_summed = any(_are_most(list(_sums(cells, spelt, mark, is_labelled))) for mark in marks)
    if is_labelled and is_summed:
        rows = cells.take(np.arange(len(cells) - 1))
        return replace(rows, how=[*cells.how, "the last row holds totals and is left out"])
    if is_labelled or is_summed:
        raise InputError(
            f"A table must hold only rows of data; {place(cells.places, -1)} looks like a row of totals. "
            "Delete it, or move it up if it is data."
        )
    return cells


def _are_most(chosen: list[bool]) -> bool:
    return 2 * sum(chosen) > len(chosen)


def _sums(cells: Cells, spelt: set[str], marks: tuple[str, str | None], is_labelled: bool) -> Iterator[bool]:
    """For each number of the last row, whether it is the sum of those above. `spelt` have them as text."""
    for name, values in cells.arrays.items():
        if name in spelt:
            values = parsed_numbers(cells[name].iloc[[*range(_FEWEST_SUMMED_ROWS), -1]], *marks).to_numpy()
        elif not cells.is_plain(name):
            continue
        if math.isnan(total := values[-1]):
            continue
        # With no label, only a number above all the others counts, which rules out nearly every column.
        if not is_labelled and (values[:_FEWEST_SUMMED_ROWS] >= total).any():
            yield False
            continue
        above = (parsed_numbers(cells[name], *marks).to_numpy() if name in spelt else values)[:-1]
        is_telling = total != 0 if is_labelled else total > np.fmax.reduce(above)
        yield bool(is_telling and abs(np.nansum(above) - total) <= _ROUNDING * abs(total))
