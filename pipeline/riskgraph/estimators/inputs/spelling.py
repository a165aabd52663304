"""Values as a delimited file would spell them, so that 1, 1.0 and "1" are one category."""

import datetime
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError

# What pandas 3 calls "str". Before it, that name means objects, and turns a missing cell into "nan".
TEXT = (
    pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2.") else pd.StringDtype(na_value=np.nan)
)
_WHOLE = r"^(-?[0-9]{1,40})([.,]0+)?$"


def is_untyped(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def spelled(value: Any, decimal: str = ".") -> str | None:
    """A typed value as a delimited file would hold it."""
    if isinstance(value, str):
        return value
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, float | np.floating | Decimal):
        return str(int(value)) if float(value).is_integer() else str(value).replace(".", decimal)
    if isinstance(value, datetime.datetime) and value.tzinfo is None and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def as_text(column: pd.Series, decimal: str = ".") -> pd.Series:
    if is_untyped(column):
        return column.astype(TEXT)
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = as_text(column.cat.categories.to_series(), decimal).array
        return pd.Series(
            known.take(column.cat.codes.to_numpy(int), allow_fill=True), column.index, name=column.name
        )
    texts = [spelled(value, decimal) for value in column.astype(object)]
    return pd.Series(texts, index=column.index, name=column.name, dtype=TEXT)


def code_style(codes: pd.Series) -> list[Any] | None:
    """How the whole numbers among these texts are written, if all alike: the 3 and ".0" of 007.0."""
    numbers = as_text(codes[codes.str.contains(r"^-?[0-9]+(?:[.,][0-9]+)?$", na=False)])
    if not len(numbers):
        return None
    parts = numbers.str.extract(_WHOLE)
    padded = parts[0][parts[0].str.contains("^0.", na=False)]
    style = [len(padded.iloc[0]) if len(padded) else 0, parts[1].fillna("").iloc[0]]
    return style if parts[0].notna().all() and in_code_style(numbers, style).equals(numbers) else None


def in_code_style(codes: pd.Series, style: list[Any] | None) -> pd.Series:
    """So that the code 2 is still that after a program has saved it as 2.0, and 007 after it became 7."""
    if style is None:
        return codes
    width, ending = style
    places, distinct = pd.factorize(codes)
    respelt = [
        str(int(found[1])).zfill(width) + ending if (found := re.match(_WHOLE, code)) else code
        for code in distinct.tolist()
    ]
    return pd.Series(pd.array(respelt, TEXT).take(places, allow_fill=True), codes.index, name=codes.name)


def check_units(trained: dict[str, str], new: dict[str, str], what: str) -> None:
    """Each gives the unit of the columns that have one. A spreadsheet may or may not show money and %."""
    for name, unit in new.items():
        if trained.get(name, None if unit.isalpha() else unit) != unit:
            raise InputError(
                f"Column {name!r} of {what} must be in the unit of the training rows, which is "
                f"{trained.get(name, 'not stated')}; it is in {unit}. Convert it, and save plain numbers."
            )


def loosely(label: Any) -> str:
    """The same for labels that differ only in letter case, spaces around them or a final period."""
    return unicodedata.normalize("NFKC", spelled(label) or "").lower().strip().rstrip(".")
