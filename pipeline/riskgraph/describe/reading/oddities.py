"""What a user should know about columns that were read without error."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.reading.cells import MISSING, Cells, matches, to_arrow
from riskgraph.describe.reading.columns import CLOCK, are_codes
from riskgraph.describe.reading.numbers import FEWEST_MEASUREMENTS, NUMBER_LIKE
from riskgraph.describe.reading.roles import ZERO_PADDED
from riskgraph.errors import Notice, listed
from riskgraph.estimators.inputs.spelling import is_untyped, loosely, spelled

MANY_CATEGORIES = 50
_SAMPLE_VALUES = 2000
_MEASUREMENT = re.compile(r"[<>~≈]? ?-?[0-9][0-9.,:]* ?([^0-9 ]{0,6})")
_MOST_UNITS = 5
_DATE_NAME = re.compile("date|day|time", re.IGNORECASE)
# The years 1954 to 2064 as a spreadsheet counts days, and 1900 to 2099 written as 20240131.
_DATE_NUMBERS = ((20_000, 60_000), (19_000_101, 20_991_231))

_MESSAGES = {
    "empty_column": "No row has a value in {}. Drop such columns, or check the export.",
    "constant_column": "Every row has the same value in {}, so there is nothing to learn there.",
    "infinite_values": "There are infinite values in {}. The presets treat them as missing.",
    "padded_numbers": "Zero-padded numbers in {} were read as quantities. List codes under categorical.",
    "dates_as_numbers": "What may be dates in {} were read as numbers. Write dates as 2024-01-31.",
    "date_feature": "The dates in {} are features. If the model is to predict later rows, give one as time.",
    "numbers_as_text": "What look like numbers in {} were read as categories. Save them as plain numbers.",
    "mixed_codes": "Many values in {} are no numbers, so all were read as codes. Mend any quantities.",
    "free_text": "There is free text in {}. The presets use its words; drop it if it was written afterwards.",
    "many_categories": (
        f"There are over {MANY_CATEGORIES} categories in {{}}. The presets merge the rarer ones. A column "
        "that names rows or their owners belongs under id or group."
    ),
    "similar_labels": "Some values of {} differ only in letter case or a period, and were kept apart.",
    "missing_like_label": "NA, None or the like is a value of its own in {}. Empty any cell that is missing.",
    "numbers_as_labels": "The numbers in {} were kept as labels. For quantities, set task to regression.",
}
_USUAL_CODE = re.compile(r"-(?:9{2,}(?:\.9+)?|[1-9]00+)")
_FEWEST_REPEATS, _SURE_REPEATS, _FEWEST_OTHERS = 3, 20, 5
_FIRST_ROWS = 1000


def column_notices(
    cells: Cells, features: dict[str, Any], labels: dict[str, pd.Series], categorical: list[str]
) -> list[Notice]:
    """One notice for each oddity. `cells` is the table before typing; `labels` has the target and groups."""
    found: dict[str, list[str]] = {code: [] for code in _MESSAGES}
    codes: dict[str, list[str]] = {}
    target = {
        str(each.name): each.to_numpy()
        for role, each in labels.items()
        if role == "target" and each.dtype.kind in "if"
    }
    for name, values in (features | target).items():
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            oddities = _number_oddities(cells, name, values, low, high) if name in features else iter(())
            if (code := _likely_code(values, low, high)) is not None:
                codes.setdefault(str(spelled(code)), []).append(name)
        else:
            oddities = _other_oddities(values, name in categorical)
        for oddity in oddities:
            found[oddity].append(name)
    for role, column in labels.items():
        for oddity in _label_oddities(column, role == "target" and column.name not in categorical):
            found[oddity].append(column.name)
    notices = [Notice(code, _MESSAGES[code].format(listed(names))) for code, names in found.items() if names]
    if codes:
        where = "; ".join(f"{code} in {listed(names)}" for code, names in list(codes.items())[:5])
        message = (
            "A value that is often repeated, and far from all the others, may stand for a missing one: "
            f"{where}. It was read as a number. If it is a code, list it under missing."
        )
        notices.append(Notice("missing_code", message))
    return notices


def _number_oddities(cells: Cells, name: str, values: np.ndarray, low: float, high: float) -> Iterator[str]:
    if np.isnan(low) or (low == high and not np.isnan(values).any()):
        yield "empty_column" if np.isnan(low) else "constant_column"
        return
    if np.isinf(low) or np.isinf(high):
        yield "infinite_values"
    if any(first <= low and high <= last for first, last in _DATE_NUMBERS) and _DATE_NAME.search(name):
        yield "dates_as_numbers"
    if not cells.is_plain(name) and is_untyped(cells[name]) and matches(cells[name], ZERO_PADDED).any():
        yield "padded_numbers"


def _other_oddities(values: Any, is_chosen: bool) -> Iterator[str]:
    is_date = values.dtype.kind == "M"
    distinct = values.unique() if is_date else to_arrow(values).unique()
    known = distinct.dropna() if is_date else distinct.drop_null()
    if not len(known) or len(distinct) == 1:
        yield "constant_column" if len(known) else "empty_column"
    elif is_date:
        yield "date_feature"
    else:
        yield from _category_oddities(known[:_SAMPLE_VALUES].to_pylist(), is_chosen)


def _category_oddities(values: list[str], is_chosen: bool) -> Iterator[str]:
    # Measurements share a few units, where ids such as 7590-VHVEG each have an ending of their own.
    units = [
        found[1]
        for value in values
        if (found := _MEASUREMENT.fullmatch(value)) and not CLOCK.fullmatch(value)
    ]
    numbers = sum(bool(NUMBER_LIKE.fullmatch(value)) and not CLOCK.fullmatch(value) for value in values)
    measurements = max(numbers, len(units) * (len(set(units)) <= _MOST_UNITS))
    if not is_chosen and numbers and 2 * measurements > len(values) and are_codes(values):
        yield "mixed_codes"
    elif not is_chosen and len(values) >= FEWEST_MEASUREMENTS and 2 * measurements > len(values):
        yield "numbers_as_text"
    elif len(values) > MANY_CATEGORIES:
        words = np.mean([len(re.findall(r"\w+", value[:200])) for value in values])
        yield "free_text" if words > 3 else "many_categories"
    if _has_similar(values):
        yield "similar_labels"


def _label_oddities(column: pd.Series, may_be_quantity: bool) -> Iterator[str]:
    if not is_untyped(column):
        return
    values = to_arrow(column).unique().to_pylist()
    if not set(values).isdisjoint(MISSING):
        yield "missing_like_label"
    if _has_similar(values):
        yield "similar_labels"
    if (
        may_be_quantity
        and len(values) > 2
        and 2 * sum(bool(NUMBER_LIKE.fullmatch(v)) for v in values) > len(values)
    ):
        yield "numbers_as_labels"


def _has_similar(values: list[str]) -> bool:
    return len(set(map(loosely, values))) < len(values)


def _likely_code(values: np.ndarray, low: float, high: float) -> float | None:
    """The lowest or highest value, if it is often repeated and far from all the others."""
    for end in (low, high):
        if end == 0 or not np.isfinite(end) or not (end % 1 == 0 or "99" in str(end)):
            continue
        # What the first rows rule out, more rows cannot bring back.
        if not _stands_apart(end, values[:_FIRST_ROWS]):
            continue
        if (
            np.count_nonzero(values == end) >= max(_FEWEST_REPEATS, min(_SURE_REPEATS, len(values) / 100))
            and _stands_apart(end, values)
            and len(pd.unique(values[values != end])) >= _FEWEST_OTHERS
        ):
            return end
    return None


def _stands_apart(end: float, values: np.ndarray) -> bool:
    others = values[values != end].astype(float)
    least = float(np.fmin.reduce(others, initial=np.inf))
    most = float(np.fmax.reduce(others, initial=-np.inf))
    is_far = max(least - end, end - most) > most - least
    return bool(is_far or (least >= 0 and _USUAL_CODE.fullmatch(f"{end:g}")))
