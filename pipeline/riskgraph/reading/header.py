"""Names the columns of a table, and refuses rows that only look like its names or its data."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from riskgraph.data.spelling import TEXT, is_untyped
from riskgraph.errors import InputError, listed
from riskgraph.reading.cells import MISSING, matches, place, tidied
from riskgraph.reading.columns import guess_kind, looks_like_number, parsed_numbers
from riskgraph.reading.dates import looks_like_date

_SAMPLE_ROWS = 1000
_MOST_TITLE_ROWS = 30
_TOTAL = r"(?i:(?:grand |sub)?totals?|sum|average):?"
# Among fewer rows, the last may be the sum of the others by chance.
_FEWEST_SUMMED_ROWS = 5


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def named_columns(cells: pd.DataFrame, file: str, header: bool | None) -> pd.DataFrame:
    cells = cells.apply(tidied).dropna(how="all")
    if cells.empty:
        return pd.DataFrame()
    filled = np.flatnonzero(cells.notna().any())
    if header is False:
        cells = cells.iloc[:, : filled[-1] + 1]
        return cells.set_axis([unnamed(position) for position in range(cells.shape[1])], axis="columns")
    _check_title(cells.iloc[:_MOST_TITLE_ROWS, filled], file, header)
    names = [unnamed(position) if pd.isna(name) else name for position, name in enumerate(cells.iloc[0])]
    return cells.iloc[1:].set_axis(names, axis="columns").iloc[:, filled]


def check_names(frame: pd.DataFrame, file: str, expected: Collection[object]) -> None:
    """Names are neither numbers nor dates, and one is `expected` or stands above numbers or dates."""
    names = pd.Series(frame.columns, dtype=TEXT)
    if not (looks_like_number(names) | looks_like_date(names)).any():
        asked = {name.strip().casefold() for name in expected if isinstance(name, str)}
        for position, (name, column) in enumerate(frame.head(_SAMPLE_ROWS).items()):
            if name in MISSING or name == unnamed(position):
                continue
            if name.casefold() in asked or (column.notna().any() and guess_kind(column) != "categorical"):
                return
    raise InputError(
        f"header must be given for {file!r}, since its first row could be data: {listed(frame.columns, 6)}. "
        "Set header to false (--no-header) if it is data, and give target and the other columns by "
        "position (1 is the first, -1 the last); set it to true if these are the column names."
    )


def check_repeated_names(frame: pd.DataFrame) -> None:
    texts = [name for name in frame.columns if is_untyped(frame[name])]
    named = [name for name in texts if name != unnamed(frame.columns.get_loc(name))]
    repeats = np.logical_and.reduce([frame[name] == name for name in named])
    if len(named) > 1 and repeats.any():
        raise InputError(
            f"The column names must appear once; {place(frame.index, int(repeats.argmax()))} repeats them. "
            "Delete that row. To read several files, give their folder as path."
        )


def check_totals(frame: pd.DataFrame, decimal: str) -> None:
    """A row of totals under one file's rows would be learned from, and scored, as if it were data."""
    if len(frame) <= _FEWEST_SUMMED_ROWS:
        return
    last = frame.iloc[-1][[is_untyped(column) for _, column in frame.items()]].astype(TEXT)
    labels = last.index[matches(last, _TOTAL)]
    is_labelled = any((frame[name] == last[name]).sum() == 1 for name in labels)
    totals = parsed_numbers(last, decimal).dropna()
    sums = 0
    # The first rows rule out nearly every column, at little cost.
    top = pd.Series(frame.iloc[:_FEWEST_SUMMED_ROWS][totals.index].to_numpy().ravel(), dtype=TEXT)
    top_numbers = parsed_numbers(top, decimal).to_numpy().reshape(_FEWEST_SUMMED_ROWS, len(totals))
    candidates = totals[~(top_numbers >= totals.to_numpy()).any(axis=0)]
    for name, total in candidates.items() if 2 * len(candidates) > len(totals) else ():
        above = parsed_numbers(frame[name].iloc[:-1], decimal)
        sums += bool(total > above.max() and np.isclose(above.sum(), total, rtol=1e-4))
    if is_labelled or 2 * sums > len(totals):
        raise InputError(
            f"A table must hold only rows of data; {place(frame.index, -1)} looks like a row of totals. "
            "Delete it, or move it up if it is data."
        )


def _check_title(top: pd.DataFrame, file: str, header: bool | None) -> None:
    """Only the first column may lack a name, as when pandas or R saves its row numbers."""
    is_named = top.notna().to_numpy()
    if is_named[0, 1:].all() or (header and 2 * is_named[0].sum() > top.shape[1]):
        return
    first_row = listed(top.iloc[0].dropna(), 4)
    for (line, cells), named in zip(top.iterrows(), is_named, strict=True):
        if named[1:].all() and not looks_like_number(cells).any():
            raise InputError(
                f"The first row of {file!r} must name every column; it has only {first_row}. If it is a "
                f"title and row {line} has the names, set skip to {line - 1}. If it is data, set header to "
                "false."
            )
    raise InputError(
        f"The first row of {file!r} must name every column; it has only {first_row}. Fill in the other "
        "names; set skip if it is a title; or set header to false if it is data."
    )
