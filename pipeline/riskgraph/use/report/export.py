"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from riskgraph.errors import refuse
from riskgraph.use.report.files import checked_path, write_text
from riskgraph.use.report.paper import PaperTable, flattened, paper_cells, plain_cells

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_PLAIN_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FIGURES = re.compile(r"-?[\d.,]+(e[+-]\d+)?( to -?[\d.,]+(e[+-]\d+)?)?")
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|$&~]")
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
        "²": "$^2$",
    }
)


def export_table(frame: pd.DataFrame | pd.Series, path: Any) -> Path:
    """Write a table as CSV, Markdown or LaTeX.

    CSV keeps every column and digit. The others are for reading, and give each column one number of decimals.
    In them, `run.estimate()` and `run.compare()` get the loss's name and an interval; the best estimate is
    bold, and those that a paired test cannot tell from it have a dagger. Text stays text: nothing in a cell
    is run as a formula or read as markup.

    Parameters
    ----------
    frame : pandas.DataFrame or pandas.Series
        Any table, such as `run.estimate()`. Its index is written too, if it has a name or holds labels.
    path : str or path
        The file to write. Its ending picks the format: `.csv`, `.md` or `.tex` (which needs booktabs).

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
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise refuse("frame", "a DataFrame", type(frame).__name__, "Try run.estimate() or run.compare().")
    return write_text(target, FORMATS[target.suffix.lower()](frame.to_frame() if frame.ndim == 1 else frame))


def safe_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are left alone."""
    table = flattened(frame)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":
            cells = [_defused(cell) for cell in table.iloc[:, place]]
            table.isetitem(place, pd.Series(cells, table.index, dtype=object))
    # Only with this line ending does every Python quote a cell that holds a lone carriage return.
    ending = "\r\n" if _has_carriage_return(table) else "\n"
    return table.to_csv(index=False, header=[_defused(name) for name in table], lineterminator=ending)


def as_markdown(frame: pd.DataFrame) -> str:
    cells = paper_cells(frame)
    rows = _marked(cells, _markdown_text, "**{}**", "{}†")
    rows.insert(1, ["---:" if numeric else "---" for numeric in cells.is_numeric])
    notes = f"\n{_markdown_text(' '.join(cells.notes))}\n" if cells.notes else ""
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + notes


def as_latex(frame: pd.DataFrame) -> str:
    cells = paper_cells(frame)
    # The dagger takes no room, so that the digits stay in line.
    rows = _marked(cells, _latex_text, r"\textbf{{{}}}", r"{}\rlap{{$^\dagger$}}")
    heading, *body = (" & ".join(row) + r" \\" for row in rows)
    sides = "".join("r" if numeric else "l" for numeric in cells.is_numeric)
    notes = [
        rf"\multicolumn{{{len(sides)}}}{{l}}{{\footnotesize {_latex_text(note)}}} \\" for note in cells.notes
    ]
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", heading, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, *notes, r"\end{tabular}", ""])


FORMATS: dict[str, Callable[[pd.DataFrame], str]] = {".csv": safe_csv, ".md": as_markdown, ".tex": as_latex}


def as_cells(frame: pd.DataFrame) -> tuple[list[list[str]], list[bool]]:
    """The headings and rows as text for reading, and which columns hold numbers."""
    return plain_cells(frame)[:2]


def _marked(cells: PaperTable, escape: Callable[[str], str], best: str, tie: str) -> list[list[str]]:
    rows = [[escape(cell) for cell in row] for row in cells.rows]
    for places, template in ((cells.best, best), (cells.ties, tie)):
        for row, column in places:
            rows[row][column] = template.format(rows[row][column])
    return rows


def _defused(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _has_carriage_return(table: pd.DataFrame) -> bool:
    texts = [*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()]
    return any(isinstance(text, str) and "\r" in text for text in texts)


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", _one_line(text))


def _latex_text(text: str) -> str:
    if _FIGURES.fullmatch(text):
        text = re.sub(r"(?<!e)-", "−", text)
    # TeX would join two hyphens into a dash.
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX_SIGNS))
