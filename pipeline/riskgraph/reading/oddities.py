"""What a user should know about columns that were read without error."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from riskgraph.data.features import column_kind
from riskgraph.data.spelling import is_untyped
from riskgraph.errors import listed
from riskgraph.notices import Notice
from riskgraph.reading.cells import MISSING, matches
from riskgraph.reading.columns import looks_like_number
from riskgraph.reading.roles import ZERO_PADDED

MANY_CATEGORIES = 50
_SAMPLE_VALUES = 2000
_FEWEST_MEASUREMENTS = 10
_MEASUREMENT = r"[<>~≈]? ?-?[0-9][0-9.,:]* ?[^0-9 ]{0,6}"
_DATE_NAME = re.compile("date|day|time", re.IGNORECASE)
# The years 1954 to 2064 as a spreadsheet counts days, and 1900 to 2099 written as 20240131.
_DATE_NUMBERS = ((20_000, 60_000), (19_000_101, 20_991_231))

_MESSAGES = {
    "empty_column": "No row has a value in {}. Drop such columns, or check the export.",
    "constant_column": "Every row has the same value in {}, so there is nothing to learn there.",
    "infinite_values": "There are infinite values in {}. The presets treat them as missing.",
    "padded_numbers": "Zero-padded numbers in {} were read as quantities. List codes under categorical.",
    "grouped_digits": (
        "Numbers like 1.234 in {} were read as decimals. If they are thousands, set thousands to '.' and "
        "decimal to ','."
    ),
    "dates_as_numbers": "What may be dates in {} were read as numbers. Write dates as 2024-01-31.",
    "date_feature": "The dates in {} are features. If the model is to predict later rows, give one as time.",
    "numbers_as_text": "What look like numbers in {} were read as categories. Save them as plain numbers.",
    "free_text": "There is free text in {}. The presets use its words; drop it if it was written afterwards.",
    "many_categories": (
        f"There are over {MANY_CATEGORIES} categories in {{}}. The presets merge the rarer ones. A column "
        "that names rows or their owners belongs under id or group."
    ),
    "similar_labels": "Some values of {} differ only in letter case or a period, and were kept apart.",
    "missing_like_label": "NA, None or the like is a value of its own in {}. Empty any cell that is missing.",
    "numbers_as_labels": "The numbers in {} were kept as labels. For quantities, set task to regression.",
}


def column_notices(
    cells: pd.DataFrame, features: pd.DataFrame, labels: dict[str, pd.Series], categorical: list[str]
) -> list[Notice]:
    """One notice for each oddity. `cells` is the table before typing; `labels` has the target and groups."""
    found: dict[str, list[str]] = {code: [] for code in _MESSAGES}
    for name, column in features.items():
        for code in _feature_oddities(cells[name], column, name in categorical):
            found[code].append(name)
    for role, column in labels.items():
        for code in _label_oddities(column, role == "target" and column.name not in categorical):
            found[code].append(column.name)
    return [Notice(code, _MESSAGES[code].format(listed(names))) for code, names in found.items() if names]


def _feature_oddities(cells: pd.Series, column: pd.Series, is_chosen: bool) -> Iterator[str]:
    values = pd.Series(column.dropna().unique())
    if values.empty:
        yield "empty_column"
    elif len(values) == 1 and column.notna().all():
        yield "constant_column"
    elif column_kind(column) == "date":
        yield "date_feature"
    elif column_kind(column) == "numeric":
        yield from _number_oddities(cells, values)
    else:
        yield from _category_oddities(values, is_chosen)


def _number_oddities(cells: pd.Series, values: pd.Series) -> Iterator[str]:
    if np.isinf(values).any():
        yield "infinite_values"
    if _DATE_NAME.search(str(cells.name)) and any(values.between(*span).all() for span in _DATE_NUMBERS):
        yield "dates_as_numbers"
    if is_untyped(cells):
        if matches(cells, ZERO_PADDED).any():
            yield "padded_numbers"
        # Thousands with points: 950 and 1.250 together, and nothing like 1.25 or 1250.
        grouped, small = matches(cells, r"[1-9][0-9]{0,2}\.[0-9]{3}"), matches(cells, r"[0-9]{1,3}")
        if grouped.any() and small.any() and (grouped | small | cells.isin(MISSING) | cells.isna()).all():
            yield "grouped_digits"


def _category_oddities(values: pd.Series, is_chosen: bool) -> Iterator[str]:
    sample = values.head(_SAMPLE_VALUES)
    is_measurement = looks_like_number(sample) | matches(sample, _MEASUREMENT)
    if not is_chosen and len(values) >= _FEWEST_MEASUREMENTS and is_measurement.mean() > 0.5:
        yield "numbers_as_text"
    elif len(values) > MANY_CATEGORIES:
        yield "free_text" if sample.str.count(r"\w+").mean() > 3 else "many_categories"
    if _has_similar(sample):
        yield "similar_labels"


def _label_oddities(column: pd.Series, may_be_quantity: bool) -> Iterator[str]:
    if not is_untyped(column):
        return
    values = pd.Series(column.unique())
    if values.isin(MISSING).any():
        yield "missing_like_label"
    if _has_similar(values):
        yield "similar_labels"
    if may_be_quantity and len(values) > 2 and looks_like_number(values).mean() > 0.5:
        yield "numbers_as_labels"


def _has_similar(values: pd.Series) -> bool:
    return bool(values.str.normalize("NFKC").str.lower().str.rstrip(".").duplicated().any())
