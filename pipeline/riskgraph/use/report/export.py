"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import math
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import Digits, TableCells, digits_of, no_more_than_held
from riskgraph.conclude.runs.ranking import Ranking, p_text
from riskgraph.conclude.runs.score_table import is_over_data_sets, score_table
from riskgraph.describe.data.targets.base import target_texts
from riskgraph.errors import is_number, is_whole, listed, refuse

_P_VALUES = {"p": "p", "p_adjusted": "adjusted p", "p_rest": "adjusted p against the rest"}
_P_VALUES |= {"p_gain": "adjusted p"}
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_PLAIN_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FIGURES = re.compile(r"-?[\d.,]+(e[+-]\d+)?( (to|±) -?[\d.,]+(e[+-]\d+)?)?")
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|$&~]")
_SYMBOLS = "±≤≥≠≈∞αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_SYMBOL_NAMES = (
    "pm leq geq neq approx infty alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi "
    "pi rho sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
        "−": "$-$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "²": "$^2$",
        '"': r"\texttt{\char34}",
    }
    # pdfLaTeX has these only as mathematics.
    | {sign: f"$\\{name}$" for sign, name in zip(_SYMBOLS, _SYMBOL_NAMES.split(), strict=True)}
)

# This bold is no wider than plain digits. Only booktabs may be needed, so graphicx is used if it is loaded.
_LATEX_START = r"""{\def\textbf#1{{\fontseries{b}\selectfont#1}}\def\tablebody{%"""
_LATEX_FIT = r"""}% Smaller type if the table is too wide. With graphicx loaded, any table fits.
\def\fit#1{\ifdim\wd0>\linewidth#1\setlength\tabcolsep{.4em}\sbox0{\tablebody}\fi}%
\sbox0{\tablebody}\fit\relax\fit\small\fit\footnotesize
\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\tablebody}}\fi
\else\fit\scriptsize\fit\tiny\fi"""


def export_table(frame: pd.DataFrame | pd.Series | Ranking, path: Any) -> Path:
    """Write a table as CSV, Markdown or LaTeX.

    CSV keeps every column and digit. The others are for reading, and give each column one number of decimals.
    In them, `run.estimate()` and `run.compare()` get the loss's name and an interval; the best estimate is
    bold, and those that a paired test cannot tell from it have a dagger. A ranking gets a row for each data
    set and a column for each model, with those marks, standard errors and the mean ranks. Text stays text:
    nothing in a cell is run as a formula or read as markup.

    Parameters
    ----------
    frame : pandas.DataFrame, pandas.Series or Ranking
        Any table, such as `run.estimate()`. Its index is written too, if it has a name or holds labels.
        What `compare_runs` returns stands for its `table()`.
    path : str or path
        The file to write. Its ending picks the format: `.csv`, `.md` or `.tex` (which needs booktabs).
        A LaTeX table that is wider than the text is set in smaller type.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Examples
    --------
    >>> table = pd.DataFrame({"model": ["linear", "tree"], "risk": [0.123456, 0.234567]})
    >>> print(rg.export_table(table, "risks.md").read_text())
    | model | risk |
    | --- | ---: |
    | linear | 0.1235 |
    | tree | 0.2346 |
    """
    target = checked_path(path, FORMATS)
    if isinstance(frame, Ranking):
        frame = frame.table()
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise refuse("frame", "a DataFrame", type(frame).__name__, "Try run.estimate() or run.compare().")
    return write_text(target, FORMATS[target.suffix.lower()](frame.to_frame() if frame.ndim == 1 else frame))


def checked_path(path: Any, suffixes: Collection[str]) -> Path:
    """The path to write to. Its ending is checked, so that a slip cannot overwrite the data."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in suffixes:
        shown = os.fspath(path) if isinstance(path, os.PathLike) else path
        way_out = f"Try 'results{next(iter(suffixes))}'."
        raise refuse("path", f"a file name that ends in one of {listed(suffixes)}", shown, way_out)
    return Path(path).expanduser()


def write_text(path: Path, text: str) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    except OSError as error:
        way_out = f"{error.strerror}; choose another place."
        raise refuse("path", "a file that can be written", str(path), way_out) from None
    return path


def safe_csv(frame: pd.DataFrame) -> str:
    """As CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe; numbers do not."""
    table = _flattened(frame)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":
            cells = [_defused(cell) for cell in table.iloc[:, place]]
            table.isetitem(place, pd.Series(cells, table.index, dtype=object))
    # Only with this line ending does every Python quote a cell that holds a lone carriage return.
    cells = [*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()]
    ending = "\r\n" if any(isinstance(cell, str) and "\r" in cell for cell in cells) else "\n"
    return table.to_csv(index=False, header=[_defused(name) for name in table], lineterminator=ending)


def _defused(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def as_markdown(frame: pd.DataFrame) -> str:
    cells = _paper_cells(frame)
    rows = cells.marked(_markdown_text, "**{}**", "{}†", "{}‡")
    rows.insert(1, ["---:" if numeric else "---" for numeric in cells.is_numeric])
    notes = f"\n{_markdown_text(' '.join(cells.notes))}\n" if cells.notes else ""
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + notes


def as_latex(frame: pd.DataFrame) -> str:
    cells = _paper_cells(frame)
    # The dagger takes no room, so that the digits stay in line.
    rows = cells.marked(_latex_text, r"\textbf{{{}}}", r"{}\rlap{{$^\dagger$}}", r"{}\rlap{{$^\ddagger$}}")
    sides = ["r" if numeric else "l" for numeric in cells.is_numeric]
    if cells.has_footer:  # a figure and its error each get a column, so that both line up
        for place in (
            each for each in range(1, len(sides)) if any(" ± " in row[each] for row in cells.rows[1:])
        ):
            sides[place] = "r@{}l"
            for number, row in enumerate(rows):
                is_figure = 0 < number < len(rows) - 1
                row[place] = (
                    _at_error(row[place]) if is_figure else rf"\multicolumn{{2}}{{c}}{{{row[place]}}}"
                )
    heading, *body = (" & ".join(row) + r" \\" for row in rows)
    if cells.has_footer:
        body.insert(-1, r"\midrule")
    lines = [
        rf"\begin{{tabular}}{{{''.join(sides)}}}",
        r"\toprule",
        heading,
        r"\midrule",
        *body,
        r"\bottomrule",
    ]
    # The notes are our own words, whose apostrophes are no code.
    notes = _latex_text(" ".join(cells.notes)).replace(r"\textquotesingle{}s ", "'s ")
    notes = rf"\par\smallskip\footnotesize\raggedright {notes}" * bool(notes)
    end = rf"\noindent\parbox{{\wd0}}{{\usebox0{notes}}}}}"
    return "\n".join([_LATEX_START, *lines, r"\end{tabular}" + _LATEX_FIT, end, ""])


def _at_error(cell: str) -> str:
    """Parts a marked cell in two, before its ±."""
    value, sign, error = cell.partition(r" $\pm$ ")
    between = r"} & \textbf{" if cell.startswith(r"\textbf") else " & "
    return rf"{value}{between}\,$\pm$\,{error}" if sign else f"{cell} &"


FORMATS: dict[str, Callable[[pd.DataFrame], str]] = {".csv": safe_csv, ".md": as_markdown, ".tex": as_latex}


def _flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy with one line of headings, and with the index as columns unless it only counts rows."""
    table = frame.copy()
    table.columns = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    is_counter = frame.index.name is None and frame.index.dtype.kind in "iu"
    return table.reset_index(drop=is_counter, allow_duplicates=True)


def plain_cells(frame: pd.DataFrame) -> TableCells:
    table = _flattened(frame)
    columns = [[name, *_texts(column)] for name, column in table.items()]
    rows = [list(row) for row in zip(*columns, strict=True)] or [[]]
    return TableCells(rows, [dtype.kind in "iuf" for dtype in table.dtypes])


def _paper_cells(frame: pd.DataFrame) -> TableCells:
    """The frames of `estimate` and `compare`, which are known by their `attrs`, get intervals and marks."""
    if is_over_data_sets(frame):
        return score_table(frame)
    table, about = _flattened(frame), frame.attrs
    centre, score = "difference" if "difference" in table else "risk", about.get("score")
    shown = [centre, "low", "high"]
    if score:
        shown = [score if centre == "risk" else f"{score}_difference", f"{score}_low", f"{score}_high"]
    if not {"measure", "level"} <= about.keys() or not _has_figures(table, [centre, *shown]):
        return plain_cells(frame)

    is_best = table["model"].isin(about.get("best", [])).tolist() if "model" in table else []
    values, lows, highs = table[shown].to_numpy(float).T
    errors = table["se"].to_numpy(float) if _has_figures(table, ["se"]) else (highs - lows) / 4
    lead, held = is_best.index(True) if any(is_best) else None, np.concatenate([values, lows, highs])
    digits = row_digits(table, values, errors, lead)
    fewer = {each: no_more_than_held(each, held) for each in set(digits)}
    digits = [fewer[each] for each in digits]
    rest = f"{score}_rest" if score else "rest"
    left_out = {*shown, "se", "low", "high", "method", "rest", "rows_needed"}
    baseline = f"{score}_baseline" if score else "baseline"
    has_gains = _is_by_target(table) and _has_figures(table, [baseline, "gain", "gain_low", "gain_high"])
    left_out |= {baseline, "baseline", "gain_low", "gain_high", "beats_baseline"} if has_gains else set()

    def figures(column: Any) -> list[str]:
        return list(map(Digits.figure, digits, column))

    def intervals(low: Any, high: Any) -> tuple[str, list[str], bool]:
        return f"{100 * about['level']:g}% interval", list(map(Digits.interval, digits, low, high)), True

    columns: list[tuple[str, list[str], bool]] = []
    for name, column in table.items():
        if name == centre:
            place = len(columns)
            heading = about["measure"] if centre == "risk" else "a − b"
            columns += [(heading, figures(values), True), intervals(lows, highs)]
        elif name == "gain" and has_gains:
            columns += [("baseline", figures(table[baseline]), True), ("gain", figures(column), True)]
            columns.append(intervals(table["gain_low"], table["gain_high"]))
        elif name == "target" and _is_by_target(table):
            columns.append(("target", target_texts(column), False))
        elif name == rest and _has_figures(table, [rest]):
            columns.append(("the rest", figures(column), True))
        elif name in _P_VALUES and _has_figures(table, [name]):
            columns.append((_P_VALUES[name], list(map(p_text, column)), True))
        elif name not in left_out:
            columns.append((str(name), _texts(column), column.dtype.kind in "iuf"))

    is_tied = table["model"].isin(about.get("ties", [])).tolist() if any(is_best) else []
    best, ties = (
        tuple((1 + row, place) for row in np.flatnonzero(each).tolist()) for each in (is_best, is_tied)
    )
    sense, alpha = f"{'Higher' if score else 'Lower'} is better.", f"{100 * (1 - about['level']):g}%"
    notes = [
        sense if centre == "risk" else f"Differences in {about['measure']}. {sense}",
        *about.get("notes", ()),
        *["Adjusted p allows for the number of targets; the intervals do not."] * _is_by_target(table),
        *["Bold: the best figure."] * bool(best),
        *[f"† A two-sided paired test at {alpha}, with Holm's adjustment, cannot tell it from the best."]
        * bool(ties),
    ]
    rows = [list(row) for row in zip(*([heading, *texts] for heading, texts, _ in columns), strict=True)]
    return TableCells(rows, [is_numeric for _, _, is_numeric in columns], tuple(notes), best, ties)


def _is_by_target(table: pd.DataFrame) -> bool:
    return table.attrs.get("by") == "target" and "target" in table and table.columns.is_unique


def row_digits(table: pd.DataFrame, values: Any, errors: Any, lead: int | None = None) -> list[Digits]:
    """The same for all rows, but each of several targets has its own, since their scales may be far apart."""
    if not _is_by_target(table):
        return [digits_of(values, errors, lead)] * len(table)
    codes = pd.factorize(table["target"], use_na_sentinel=False)[0]
    own = [digits_of(values[rows], errors[rows]) for rows in pd.Series(codes).groupby(codes).indices.values()]
    decimals = [each.decimals for each in own]
    if max(decimals, default=0) - min(decimals, default=0) <= 1:
        return [digits_of(values, errors, lead)] * len(table)
    return [own[code] for code in codes]


def _has_figures(table: pd.DataFrame, names: list[str]) -> bool:
    return table.columns.is_unique and all(name in table and table[name].dtype == float for name in names)


def _texts(column: pd.Series) -> list[str]:
    cells = column.tolist()
    fractions = np.array([cell for cell in cells if is_number(cell) and not is_whole(cell)], dtype=float)
    digits = no_more_than_held(digits_of(fractions), fractions)
    return [_text(cell, digits) for cell in cells]


def _text(cell: Any, digits: Digits) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return "–"
    if not is_number(cell) or is_whole(cell):
        return str(cell)
    is_lost = cell != 0 and math.isfinite(cell) and round(cell, max(digits.decimals, 0)) == 0
    return f"{cell:.1e}" if is_lost else digits.figure(cell).replace(",", "")


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", _one_line(text))


def _latex_text(text: str) -> str:
    if _FIGURES.fullmatch(text):
        text = re.sub(r"(?<!e)-", "−", text)
    # TeX would join two hyphens into a dash.
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX_SIGNS))
