"""Numbers as text, rounded to what their errors support, and tables of them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# From here on, and beyond so many decimals, a number is easier to read with an exponent.
_HUGE = 1e12
_MOST_DECIMALS = 8


class Digits(NamedTuple):
    """The number of decimals that all of a column's figures have."""

    decimals: int

    def figure(self, value: float) -> str:
        if not math.isfinite(value):
            return "–" if math.isnan(value) else str(value)
        if abs(value) >= _HUGE or self.decimals > _MOST_DECIMALS:
            digits = math.floor(math.log10(abs(value))) + self.decimals if value else 2
            return f"{value:.{min(max(digits, 0), 5)}e}"
        return f"{value:z,.{max(self.decimals, 0)}f}"

    def interval(self, low: float, high: float) -> str:
        return "–" if math.isnan(low) else f"{self.figure(low)} to {self.figure(high)}"


def digits_of(values: ArrayLike, errors: ArrayLike = math.nan, lead: int | None = None) -> Digits:
    """Two digits of the error, or else four of the value: those of the row `lead`, or of a precise row."""
    values, errors = np.broadcast_arrays(np.abs(np.atleast_1d(values)), errors)
    errors = np.where(errors > 0, np.fmax(errors, values * 1e-5), math.nan)
    for scales in (errors, values / 100):
        is_usable = np.isfinite(scales) & (scales > 0)
        if lead is not None and is_usable[lead]:
            scale = scales[lead]
        elif len(usable := np.sort(scales[is_usable])):
            # One row that is far more precise than most must not stretch them all.
            scale = usable[usable >= usable[(len(usable) - 1) // 2] / 10][0]
        else:
            continue
        return Digits(1 - math.floor(math.log10(scale)))
    return Digits(3)


def figure(value: float, se: float = math.nan) -> str:
    return digits_of(value, se).figure(value)


def no_more_than_held(digits: Digits, values: np.ndarray) -> Digits:
    """Figures that were rounded already get no zeros added."""
    values = values[np.isfinite(values)]
    with np.errstate(all="ignore"):
        held = (d for d in range(digits.decimals) if np.allclose(values.round(d), values, 1e-14, 0))
        return Digits(next(held, digits.decimals))


class TableCells(NamedTuple):
    """A table as text for reading, with marks for the best figure and for those that tie with it.

    `rows` begins with the headings. `best`, `ties` and `untested` are (row, column) places in it.
    A footer is a last row that sums up the others.
    """

    rows: list[list[str]]
    is_numeric: list[bool]
    notes: tuple[str, ...] = ()
    best: tuple[tuple[int, int], ...] = ()
    ties: tuple[tuple[int, int], ...] = ()
    untested: tuple[tuple[int, int], ...] = ()
    has_footer: bool = False

    def marked(self, escape: Callable[[str], str], best: str, tie: str, untested: str) -> list[list[str]]:
        """The rows, escaped, with each marked cell put into its template."""
        rows = [[escape(cell) for cell in row] for row in self.rows]
        for places, template in ((self.best, best), (self.ties, tie), (self.untested, untested)):
            for row, column in places:
                rows[row][column] = template.format(rows[row][column])
        return rows
