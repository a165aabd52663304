"""A frame as cells for reading: even digits and, for a run's own frames, intervals and marks."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.runs.figures import Digits, digits_of
from riskgraph.conclude.runs.ranking import p_text
from riskgraph.errors import is_number, is_whole

_P_VALUES = {"p": "p", "p_adjusted": "adjusted p", "p_rest": "adjusted p against the rest"}


class PaperTable(NamedTuple):
    """`rows` begins with the headings. `best` and `ties` are (row, column) places in it."""

    rows: list[list[str]]
    is_numeric: list[bool]
    notes: tuple[str, ...] = ()
    best: tuple[tuple[int, int], ...] = ()
    ties: tuple[tuple[int, int], ...] = ()


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy with one line of headings, and with the index as columns unless it only counts rows."""
    table = frame.copy()
    table.columns = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    is_counter = frame.index.name is None and frame.index.dtype.kind in "iu"
    return table.reset_index(drop=is_counter, allow_duplicates=True)


def plain_cells(frame: pd.DataFrame) -> PaperTable:
    table = flattened(frame)
    columns = [[name, *_texts(column)] for name, column in table.items()]
    rows = [list(row) for row in zip(*columns, strict=True)] or [[]]
    return PaperTable(rows, [dtype.kind in "iuf" for dtype in table.dtypes])


def paper_cells(frame: pd.DataFrame) -> PaperTable:
    """The frames of `estimate` and `compare` are known by their `attrs`; any other is given as it is."""
    table, about = flattened(frame), frame.attrs
    centre, score = "difference" if "difference" in table else "risk", about.get("score")
    shown = [centre, "low", "high"]
    if score:
        shown = [score if centre == "risk" else f"{score}_difference", f"{score}_low", f"{score}_high"]
    if not {"measure", "level"} <= about.keys() or not _has_figures(table, [centre, *shown]):
        return plain_cells(frame)

    is_best = table["model"].eq(about.get("best")).tolist() if "model" in table else []
    values, lows, highs = table[shown].to_numpy(float).T
    errors = table["se"].to_numpy(float) if _has_figures(table, ["se"]) else (highs - lows) / 4
    digits = digits_of(values, errors, is_best.index(True) if any(is_best) else None)
    digits = _no_more_than_held(digits, np.concatenate([values, lows, highs]))
    methods = table["method"].dropna().unique().tolist() if "method" in table else []
    rest = f"{score}_rest" if score else "rest"
    left_out = {*shown, "se", "low", "high", "method", "rest", "rows_needed"}

    columns: list[tuple[str, list[str], bool]] = []
    for name, column in table.items():
        if name == centre:
            place = len(columns)
            heading = about["measure"] if centre == "risk" else "a − b"
            columns.append((heading, list(map(digits.figure, values)), True))
            columns.append(
                (f"{100 * about['level']:g}% interval", list(map(digits.interval, lows, highs)), True)
            )
            if score and centre == "risk":
                columns.append(("risk", list(map(digits.figure, column)), True))
        elif name == rest and _has_figures(table, [rest]):
            columns.append(("the rest", list(map(digits.figure, column)), True))
        elif name in _P_VALUES and _has_figures(table, [name]):
            columns.append((_P_VALUES[name], list(map(p_text, column)), True))
        elif name not in left_out:
            columns.append((str(name), _texts(column), column.dtype.kind in "iuf"))

    is_tied = table["model"].isin(about.get("ties", [])).tolist() if any(is_best) else []
    best, ties = (
        tuple((1 + row, place) for row in np.flatnonzero(each).tolist()) for each in (is_best, is_tied)
    )
    sense = f"{'Higher' if score else 'Lower'} is better."
    notes = [
        sense if centre == "risk" else f"Differences in {about['measure']}. {sense}",
        *["Bold: the best figure."] * bool(best),
        *[f"† A paired test at {100 * (1 - about['level']):g}% cannot tell it from the best."] * bool(ties),
        *[f"Method: {', '.join(map(str, methods))}."] * bool(methods),
    ]
    rows = [list(row) for row in zip(*([heading, *texts] for heading, texts, _ in columns), strict=True)]
    return PaperTable(rows, [is_numeric for _, _, is_numeric in columns], tuple(notes), best, ties)


def _has_figures(table: pd.DataFrame, names: list[str]) -> bool:
    return table.columns.is_unique and all(name in table and table[name].dtype == float for name in names)


def _texts(column: pd.Series) -> list[str]:
    cells = column.tolist()
    fractions = np.array([cell for cell in cells if is_number(cell) and not is_whole(cell)], dtype=float)
    digits = _no_more_than_held(digits_of(fractions), fractions)
    return [_text(cell, digits) for cell in cells]


def _text(cell: Any, digits: Digits) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return "–"
    if not is_number(cell) or is_whole(cell):
        return str(cell)
    is_lost = cell != 0 and math.isfinite(cell) and round(cell, max(digits.decimals, 0)) == 0
    return f"{cell:.1e}" if is_lost else digits.figure(cell).replace(",", "")


def _no_more_than_held(digits: Digits, values: np.ndarray) -> Digits:
    """Figures that were rounded already get no zeros added."""
    values = values[np.isfinite(values)]
    with np.errstate(all="ignore"):
        held = (d for d in range(digits.decimals) if np.allclose(values.round(d), values, 1e-14, 0))
        return Digits(next(held, digits.decimals))
