"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from riskgraph.errors import is_number, is_whole, refuse
from riskgraph.report.files import checked_path, write_text

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_PLAIN_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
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
        "−": "$-$",
    }
)


def export_table(frame: pd.DataFrame | pd.Series, path: Any) -> Path:
    """Write a table as CSV, Markdown or LaTeX.

    CSV keeps every digit, and the others show four. Text stays text: nothing in a cell is run as a formula or
    read as markup.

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
    return write_text(target, FORMATS[target.suffix.lower()](pd.DataFrame(frame)))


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
    rows, is_numeric = as_cells(frame)
    rows = [[_MARKDOWN_SIGNS.sub(r"\\\g<0>", _one_line(cell)) for cell in row] for row in rows]
    rows.insert(1, ["---:" if numeric else "---" for numeric in is_numeric])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def as_latex(frame: pd.DataFrame) -> str:
    rows, is_numeric = as_cells(frame)
    heading, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in rows)
    sides = "".join("r" if numeric else "l" for numeric in is_numeric)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", heading, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


FORMATS: dict[str, Callable[[pd.DataFrame], str]] = {".csv": safe_csv, ".md": as_markdown, ".tex": as_latex}


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy with one line of headings, and with the index as columns unless it only counts rows."""
    table = frame.copy()
    table.columns = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    is_counter = frame.index.name is None and frame.index.dtype.kind in "iu"
    return table.reset_index(drop=is_counter, allow_duplicates=True)


def as_cells(frame: pd.DataFrame) -> tuple[list[list[str]], list[bool]]:
    """The headings and rows as text for reading, and which columns hold numbers."""
    table = flattened(frame)
    rows = [[_cell_text(cell) for cell in row] for row in table.itertuples(index=False, name=None)]
    return [list(table.columns), *rows], [dtype.kind in "iuf" for dtype in table.dtypes]


def _cell_text(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return "–"
    if is_number(cell) and not is_whole(cell):
        return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:.4g}"
    return str(cell)


def _defused(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _has_carriage_return(table: pd.DataFrame) -> bool:
    texts = [*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()]
    return any(isinstance(text, str) and "\r" in text for text in texts)


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _latex_cell(text: str) -> str:
    if text.startswith("-") and _PLAIN_NUMBER.fullmatch(text):
        return f"$-${text[1:]}"
    return _one_line(text).translate(_LATEX_SIGNS)
