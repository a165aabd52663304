"""Finds the names of a table's columns, and refuses rows that only look like its names or its data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.errors import InputError, counted, listed
from riskgraph.reading.cells import MISSING, UNSEEN, Cells, is_text, place
from riskgraph.reading.columns import NUMBER_LIKE, guess_kind, parsed_numbers
from riskgraph.reading.dates import DATE
from riskgraph.reading.roles import folded

# A row's number, and its cells.
Row = tuple[int, Sequence[str | None]]
TOP_ROWS = 60
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum|average):?", re.IGNORECASE)
# Among fewer rows, the last may be the sum of the others by chance.
_FEWEST_SUMMED_ROWS = 5


class Header(NamedTuple):
    """A name is empty where the file gives none. The data starts at the row numbered `first_row`."""

    names: list[str]
    first_row: int
    how: list[str]


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def tidied_name(name: str | None) -> str:
    return re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", name or "")).strip(UNSEEN)


def places_named(named: Collection[object], names: list[str]) -> set[int]:
    """The columns that these names or positions could mean, with or without the columns that have no name."""
    wanted, known = (
        {folded(str(each)) for each in named if each is not None},
        [p for p, n in enumerate(names) if n],
    )
    found = {place for place, name in enumerate(names) if folded(name or unnamed(place)) in wanted}
    positions = [int(each) for each in wanted if re.fullmatch(r"-?[1-9][0-9]{0,8}", each)]
    if positions and len(known) < len(names) and known:
        return set(range(len(names)))
    # With no names, empty columns at the end shift those that are counted from there.
    steps = range(1 if known else 4)
    return found | {
        each - 1 if each > 0 else len(names) + each - step for each in positions for step in steps
    }


def _is_value(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell) or DATE.fullmatch(cell))


def find_header(
    top: list[Row], width: int, file: str, header: bool | None, named: Collection[object]
) -> Header:
    """Passes over a title or comments, if what follows them can only be the names."""
    rows = [(number, [(cell or "").strip(UNSEEN) for cell in cells]) for number, cells in top]
    rows = [(number, cells) for number, cells in rows if any(cells)]
    if not rows:
        return Header([""] * width, 0, [])
    if header is False:
        comments = [
            cells[0].startswith("#") and (len(cells) != width or not any(cells[1:])) for _, cells in rows
        ]
        above = comments.index(False) if width > 1 and False in comments else 0
        return Header([""] * width, rows[above][0], _passed_over(above))
    body = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == width]
    filled = [place for place in range(width) if any(cells[place] for cells in body)]

    def names_all(cells: list[str], or_most: bool = False) -> bool:
        """Only the first column may lack a name, as when pandas or R saves its row numbers."""
        has_name = [place < len(cells) and bool(cells[place]) for place in filled]
        is_most = or_most and len(cells) >= width and 2 * sum(has_name) > len(filled)
        return not any(cells[width:]) and (all(has_name[1:]) or is_most)

    def are_surely_names(start: int) -> bool:
        cells, below = rows[start][1], [each for _, each in rows[start + 1 :] if len(each) == width][:5]
        if not names_all(cells) or cells[0].startswith("#") or any(map(_is_value, cells)):
            return False
        over_values = any(
            cell not in ("", *MISSING) and _is_value(value)
            for each in below
            for cell, value in zip(cells, each, strict=False)
        )
        return over_values or has_asked(cells)

    def has_asked(cells: list[str]) -> bool:
        return not {folded(each) for each in named if isinstance(each, str)}.isdisjoint(
            map(folded, filter(None, cells))
        )

    first = rows[0][1]
    start = 0 if names_all(first, bool(header)) else None
    # A full first row is a title only if it is a comment, or lacks the names that were asked for.
    if start is None or not has_asked(first):
        later = next((each for each in range(1, len(rows)) if are_surely_names(each)), None)
        earlier = [] if later is None else [cells for _, cells in rows[:later]]
        is_title = [not names_all(cells) or cells[0].startswith("#") for cells in earlier]
        has_no_data = all(
            title or not any(map(_is_value, cells)) or later == 1
            for title, cells in zip(is_title, earlier, strict=True)
        )
        if later is not None and (
            all(is_title)
            or (has_asked(rows[later][1]) and has_no_data and later < 4 and any(map(_is_value, rows[-1][1])))
        ):
            start = later
    if start is None:
        likely = next((number for number, cells in rows if names_all(cells)), rows[0][0] + 1)
        raise InputError(
            f"The first row of {file!r} must name each of its {len(filled)} columns; it has "
            f"{listed(filter(None, first), 4)}. Name every column; set skip to {likely - 1} if it is a "
            "title; set header to false if it is data; or set separator if the cells were not told apart."
        )
    number, names = rows[start]
    return Header([*map(tidied_name, names), *[""] * width][:width], number + 1, _passed_over(start))


def _passed_over(rows: int) -> list[str]:
    return (
        [f"{counted(rows, 'line')} above the table {'is' if rows == 1 else 'are'} passed over"]
        if rows
        else []
    )


def named_arrays(names: list[str], arrays: list[Any], file: str, header: bool | None) -> dict[str, Any]:
    """Without the columns that have neither a name nor a value; with no header, only those at the end."""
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
    """Names are neither numbers nor dates, and one is `expected` or stands above numbers or dates."""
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
    repeats, texts = (
        np.ones(len(cells), dtype=bool),
        [n for n in named if isinstance(cells.arrays[n].dtype, pd.StringDtype)],
    )
    for name in texts:
        if not (repeats := repeats & (cells[name] == name).to_numpy()).any():
            return
    if len(texts) > 1:
        raise InputError(
            f"The column names must appear once; {place(cells.places, int(repeats.argmax()))} repeats them. "
            "Delete that row. To read several files, give their folder as path."
        )


def check_totals(cells: Cells, decimal: str) -> None:
    """A row of totals under one file's rows would be learned from, and scored, as if it were data."""
    if len(cells) <= _FEWEST_SUMMED_ROWS:
        return
    is_labelled, totals, sums = False, 0, 0
    for name, values in cells.arrays.items():
        if is_text(values) and values.dtype != "category" and isinstance(last := values[-1], str):
            is_labelled |= bool(_TOTAL.fullmatch(last)) and (cells[name] == last).sum() == 1
            if NUMBER_LIKE.fullmatch(last):
                values = parsed_numbers(
                    cells[name].iloc[[*range(_FEWEST_SUMMED_ROWS), -1]], decimal
                ).to_numpy()
        if isinstance(values, np.ndarray) and values.dtype == float and not np.isnan(total := values[-1]):
            totals += 1
            if not (values[:_FEWEST_SUMMED_ROWS] >= total).any():  # which rules out nearly every column
                above = (values if cells.is_plain(name) else parsed_numbers(cells[name], decimal).to_numpy())[
                    :-1
                ]
                sums += bool(
                    total > np.fmax.reduce(above) and abs(np.nansum(above) - total) <= 1e-4 * abs(total)
                )
    if is_labelled or 2 * sums > totals:
        raise InputError(
            f"A table must hold only rows of data; {place(cells.places, -1)} looks like a row of totals. "
            "Delete it, or move it up if it is data."
        )
