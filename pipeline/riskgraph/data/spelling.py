"""Values as a delimited file would spell them, so that 1, 1.0 and "1" are one category."""

import datetime
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

# What pandas 3 calls "str". Before it, that name means objects, and turns a missing cell into "nan".
TEXT = (
    pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2.") else pd.StringDtype(na_value=np.nan)
)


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
    texts = [spelled(value, decimal) for value in column.astype(object)]
    return pd.Series(texts, index=column.index, name=column.name, dtype=TEXT)


def loosely(label: Any) -> str:
    """The same for labels that differ only in letter case, spaces around them or a final period."""
    return unicodedata.normalize("NFKC", spelled(label) or "").lower().strip().rstrip(".")
