"""Tells a table's data from the rows around it: a title and the columns' names above, and totals below."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.describe.reading.cells import MISSING, UNSEEN, Cells, place
from riskgraph.describe.reading.columns import guess_kind
from riskgraph.describe.reading.dates import DATE
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.numbers import is_amount, parsed_numbers
from riskgraph.errors import InputError, counted, listed
from riskgraph.estimators.inputs.spelling import is_untyped

# A row's number, and its cells.
Row = tuple[int, Sequence[str | None]]
TOP_ROWS = 60
TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum|average):?", re.IGNORECASE)
# Among fewer rows, the last may be the sum of the others by chance.
FEWEST_SUMMED_ROWS = 5
_ROUNDING = 1e-4
TOTALS_LEFT_OUT = "the last row holds totals and is left out"


class Header(NamedTuple):
    """The columns' names, empty where the file gives none, and the number of the first row of data."""

    names: list[str]
    first_row: int
    how: list[str]


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def tidied_name(name: str | None) -> str:
    return re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", name or "")).strip(UNSEEN)


def places_named(named: Collection[object], names: list[str]) -> set[int]:
    """The columns that these names or positions could mean, with or without the columns that have no name."""
    wanted = {folded(str(each)) for each in named if each is not None}
    found = {place for place, name in enumerate(names) if folded(name or unnamed(place)) in wanted}
    positions = [int(each) for each in wanted if re.fullmatch(r"-?[1-9][0-9]{0,8}", each)]
    if positions and any(names) and not all(names):
        return set(range(len(names)))
    # With no names, empty columns at the end shift those that are counted from there.
    steps = range(1 if any(names) else 4)
    return found | {
        each - 1 if each > 0 else len(names) + each - step for each in positions for step in steps
    }


def _is_value(cell: str) -> bool:
    return bool(is_amount(cell) or DATE.fullmatch(cell))


def find_header(
    top: list[Row],
    width: int,
    file: str,
    header: bool | None,
    named: Collection[object],
    quotes_numbers: bool = False,
) -> Header:
    """Finds the names among the `top` rows. A title or comments are passed over, if only names can follow.

    A file `quotes_numbers` if some line begins with a whole number in quotes.
    """
    stripped = {number: [(cell or "").strip(UNSEEN) for cell in cells] for number, cells in top}
    numbers = [number for number, cells in stripped.items() if any(cells)]
    if not (rows := [stripped[number] for number in numbers]):
        return Header([""] * width, 0, [])
    if header is False:
        is_comment = [
            cells[0].startswith("#") and (len(cells) != width or not any(cells[1:])) for cells in rows
        ]
        above = is_comment.index(False) if width > 1 and False in is_comment else 0
        return Header([""] * width, numbers[above], _passed_over(above))
    first_rows = _FirstRows(rows, width, named)
    start, how = first_rows.place_of_names(bool(header)), []
    if start is None and _begin_with_row_names(
        [cells for cells in rows if len(cells) == width], quotes_numbers
    ):
        shifted = [["", *cells] if len(cells) == width - 1 else cells for cells in rows]
        if (start := _FirstRows(shifted, width, named).place_of_names(bool(header))) is not None:
            rows, how = shifted, ["the header has no cell for the first column, which holds row names"]
    if start is None:
        likely = next((n for n in numbers if first_rows.is_full(stripped[n])), numbers[0] + 1)
        raise InputError(
            f"The first row of {file!r} must name each of its {len(first_rows.filled)} columns; it has "
            f"{listed(filter(None, rows[0]), 4)}. Name every column; set skip to {likely - 1} if it is a "
            "title; set header to false if it is data; or set separator if the cells were not told apart."
        )
    names = [*map(tidied_name, rows[start]), *[""] * width][:width]
    return Header(names, numbers[start] + 1, _passed_over(start) + how)


def _begin_with_row_names(rows: list[list[str]], quotes_numbers: bool) -> bool:
    """Whether the first cells can be R's row names, which differ in every row and are no measurements."""
    firsts = [cells[0] for cells in rows]
    is_measured = any(_is_value(cell) and not (cell.isdecimal() or DATE.fullmatch(cell)) for cell in firsts)
    # Row numbers rise, unless the rows were shuffled, and then only R's quotes tell them from quantities.
    numbers = [int(cell) for cell in firsts if cell.isdecimal()]
    is_measured |= len(numbers) == len(firsts) and numbers != sorted(numbers) and not quotes_numbers
    may_be_one_column = all(len(cells) == 2 and "".join(cells).isdecimal() for cells in rows)  # as 1,5 is
    return all(firsts) and len(set(firsts)) == len(firsts) and not (is_measured or may_be_one_column)


class _FirstRows:
    """Looks for the names among the first rows that are not blank. `filled` columns have values below."""

    def __init__(self, rows: list[list[str]], width: int, named: Collection[object]) -> None:
        self._rows, self._width = rows, width
        self._asked = {folded(each) for each in named if isinstance(each, str)}
        body = [cells for cells in rows[len(rows) // 2 :] if len(cells) == width]
        self.filled = [place for place in range(width) if any(cells[place] for cells in body)]

    def place_of_names(self, is_stated: bool) -> int | None:
        first = 0 if self.is_full(self._rows[0], or_mostly=is_stated) else None
        if first == 0 and self._has_asked(self._rows[0]):
            return 0
        later = next(filter(self._are_surely_names, range(1, len(self._rows))), None)
        if later is None:
            return first
        full = [cells for cells in self._rows[:later] if self.is_full(cells) and not cells[0].startswith("#")]
        # One full row above is a title only if the names asked for follow it, and numbers follow those.
        is_title = later == 1 and self._has_asked(self._rows[1]) and any(map(_is_value, self._rows[-1]))
        return later if not full or is_title else first

    def is_full(self, cells: list[str], or_mostly: bool = False) -> bool:
        """Whether a row could name every column. The first needs no name, as saved row numbers have none."""
        has_name = [place < len(cells) and bool(cells[place]) for place in self.filled]
        is_mostly = or_mostly and len(cells) >= self._width and 2 * sum(has_name) > len(has_name)
        return not any(cells[self._width :]) and (all(has_name[1:]) or is_mostly)

    def _has_asked(self, cells: list[str]) -> bool:
        return bool(self._asked) and not self._asked.isdisjoint(map(folded, filter(None, cells)))

    def _are_surely_names(self, place: int) -> bool:
        """Whether none is a number or date, and one was asked for or stands above a number or date."""
        cells = self._rows[place]
        if not self.is_full(cells) or cells[0].startswith("#") or any(map(_is_value, cells)):
            return False
        below = (pair for row in self._rows[place + 1 : place + 6] for pair in zip(cells, row, strict=False))
        return self._has_asked(cells) or any(
            name not in ("", *MISSING) and _is_value(cell) for name, cell in below
        )


def _passed_over(rows: int) -> list[str]:
    words = f"{counted(rows, 'line')} above the table {'is' if rows == 1 else 'are'} passed over"
    return [words] if rows else []


def named_arrays(names: list[str], arrays: list[Any], file: str, header: bool | None) -> dict[str, Any]:
    """The columns by name, but for those with no name and no value (with no header, only the last such)."""
    kept = [place for place, name in enumerate(names) if name or not pd.isna(arrays[place]).all()]
    kept = list(range(kept[-1] + 1)) if header is False and kept else kept
    return by_name(
        [names[place] or unnamed(place) for place in kept], [arrays[place] for place in kept], file
    )


def by_name(names: list[str], arrays: list[Any], file: str) -> dict[str, Any]:
    if not names:
        raise InputError(f"{file!r} must hold a table; it is empty. Check the file and skip.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The column names of {file!r} must be distinct; got {listed(repeated)} more than once. "
            "Rename them, or set header to false if the first row is data."
        )
    return dict(zip(names, arrays, strict=True))


def check_names(cells: Cells, file: str, expected: Collection[object]) -> None:
    """Refuses a first row that could be data.

    Names are neither numbers nor dates, and one is `expected` or stands above numbers or dates.
    """
    if not any(map(_is_value, cells.arrays)):
        asked = {name.strip().casefold() for name in expected if isinstance(name, str)}
        for position, name in enumerate(cells.arrays):
            if name in MISSING or name == unnamed(position):
                continue
            top = cells[name].head(1000)
            if name.casefold() in asked or (top.notna().any() and guess_kind(top) != "categorical"):
                return
    raise InputError(
        f"header must be given for {file!r}, since its first row could be data: {listed(cells.arrays, 6)}. "
        "Set header to false (--no-header) if it is data, and give target and the other columns by "
        "position (1 is the first, -1 the last); set it to true if these are the column names."
    )


def check_repeated_names(cells: Cells) -> None:
    named = [name for position, name in enumerate(cells.arrays) if name != unnamed(position)]
    if len(named) < 2 or any(map(cells.is_plain, named)):
        return
    if len(texts := [name for name in named if is_untyped(cells.specimen(name))]) < 2:
        return
    repeats = np.ones(len(cells), dtype=bool)
    for name in texts:
        if not (repeats := repeats & (cells[name] == name).to_numpy()).any():
            return
    raise InputError(
        f"The column names must appear once; {place(cells.places, int(repeats.argmax()))} repeats them. "
        "Delete that row. To read several files, give their folder as path."
    )


def without_totals(cells: Cells, options: FormatOptions) -> Cells:
    """Leaves out a last row that has both the label and the sums of a total. With only one, it is refused."""
    is_labelled = len(cells) > FEWEST_SUMMED_ROWS and any(
        is_untyped(values) and TOTAL.fullmatch(str(values[-1])) and (cells[name] == values[-1]).sum() == 1
        for name, values in cells.arrays.items()
    )
    if not is_labelled:
        refuse_sums(cells, options)
        return cells
    # Other marks are proven only later, by the columns' types.
    marks = {(options.decimal, options.thousands), (",", "."), (".", ",")}
    if not any(_ends_in_sums(cells, *each, is_labelled=True) for each in marks):
        raise _totals_error(cells)
    rows = cells.take(np.arange(len(cells) - 1))
    return replace(rows, how=[*cells.how, TOTALS_LEFT_OUT])


def refuse_sums(cells: Cells, options: FormatOptions) -> None:
    if len(cells) > FEWEST_SUMMED_ROWS and _ends_in_sums(cells, options.decimal, options.thousands):
        raise _totals_error(cells)


def _totals_error(cells: Cells) -> InputError:
    return InputError(
        f"A table must hold only rows of data; {place(cells.places, -1)} looks like a row of totals. "
        "Delete it, or move it up if it is data."
    )


def _ends_in_sums(cells: Cells, decimal: str, thousands: str | None, is_labelled: bool = False) -> bool:
    """Whether most numbers of the last row are the sums of those above them."""
    numbers, sums = 0, 0
    for name, values in cells.arrays.items():
        if is_spelt := is_untyped(values) and isinstance(values[-1], str) and is_amount(values[-1]):
            ends = cells[name].iloc[[*range(FEWEST_SUMMED_ROWS), -1]]
            values = parsed_numbers(ends, decimal, thousands).to_numpy()
        if not (is_spelt or cells.is_plain(name)) or math.isnan(total := values[-1]):
            continue
        numbers += 1
        # With no label, only a number above all the others counts, which rules out nearly every column.
        if is_labelled or not (values[:FEWEST_SUMMED_ROWS] >= total).any():
            above = (parsed_numbers(cells[name], decimal, thousands).to_numpy() if is_spelt else values)[:-1]
            is_telling = total != 0 if is_labelled else total > np.fmax.reduce(above)
            sums += bool(is_telling and abs(np.nansum(above) - total) <= _ROUNDING * abs(total))
    return 2 * sums > numbers


def folded(name: str) -> str:
    """A name without the differences of letter case and spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
