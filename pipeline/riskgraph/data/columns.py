"""Gives text columns their types, and refuses those whose type would be a guess."""

import pandas as pd

from riskgraph.errors import InputError

_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "?"]
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[iI]nf(?:inity)?)"
_GROUPED_NUMBER = "[+-]?\\d[\\d.,' \u00a0\u202f]*"
_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"


def as_text(column: pd.Series) -> pd.Series:
    return column.astype("str")


def as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """Raises unless every cell is a number or missing."""
    cells = _with_points(column.mask(column.isin(_MISSING)), decimal)
    bad = cells.notna() & ~cells.str.fullmatch(_NUMBER)
    if bad.any():
        row = bad.idxmax()
        raise InputError(
            f"Column {column.name!r} must hold only numbers; got {column[row]!r} in data row {row + 1}. "
            "Mend or empty that cell; set decimal to ',' if the file has decimal commas; "
            "or list the column under categorical if it is not a quantity."
        )
    whole = cells.notna().all() and cells.str.fullmatch(r"-?\d{1,18}").all()
    return cells.astype("int64[pyarrow]" if whole else "float64[pyarrow]").astype(int if whole else float)


def as_dates(column: pd.Series) -> pd.Series:
    cells = column.mask(column.isin(_MISSING))
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    bad = dates.isna() & cells.notna()
    if bad.any():
        row = bad.idxmax()
        raise InputError(
            f"Column {column.name!r} must hold dates like 2024-01-31; got {column[row]!r} in data row "
            f"{row + 1}. Write them year first."
        )
    return dates.dt.tz_localize(None)


def guess_kind(column: pd.Series, decimal: str) -> str:
    """What most cells are, so that one stray cell is reported and does not turn numbers into categories."""
    cells = column.dropna()
    cells = cells[~cells.isin(_MISSING)]
    if cells.empty:
        return "numeric"
    if cells.str.fullmatch(_DATE).mean() > 0.5:
        return "date"
    numeric = _with_points(cells, decimal).str.fullmatch(_NUMBER) | cells.str.fullmatch(_GROUPED_NUMBER)
    return "numeric" if numeric.mean() > 0.5 else "categorical"


def as_kind(column: pd.Series, kind: str, decimal: str) -> pd.Series:
    if kind == "numeric":
        return as_numbers(column, decimal)
    return as_dates(column) if kind == "date" else as_text(column)


def as_target(column: pd.Series, decimal: str) -> pd.Series:
    """Numbers if it holds numbers; otherwise labels, of which `NA`, `None` and `007` are as good as any."""
    padded = column.str.fullmatch(r"0\d+").any()
    return column if padded or guess_kind(column, decimal) != "numeric" else as_numbers(column, decimal)


def _with_points(cells: pd.Series, decimal: str) -> pd.Series:
    # Swapping the two marks makes a point in a file of decimal commas an error, not a decimal.
    return cells if decimal == "." else cells.str.translate(str.maketrans(",.", ".,"))
