"""What a user should know about columns that were read without error."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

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
_HIGHEST_USUAL_CODE = -99
_FEWEST_REPEATS, _SURE_REPEATS, _FEWEST_OTHERS = 3, 20, 5
_FIRST_ROWS = 1000


class Oddities(NamedTuple):
    """The codes of one column's notices, and a value in it that may stand for a missing one."""

    codes: list[str]
    missing_code: float | None = None


def oddities_of(cells: Cells, name: str, values: Any, is_chosen: bool) -> Oddities:
    """Of a feature's typed `values`. It `is_chosen` if it was listed as categorical."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "iuf"):
        return Oddities(list(_other_oddities(values, is_chosen)))
    low, high = _range_of(values)
    if np.isnan(low) or (low == high and not np.isnan(values).any()):
        codes = ["empty_column" if np.isnan(low) else "constant_column"]
    else:
        codes = list(_range_oddities(name, low, high))
        if is_untyped(cells.specimen(name)) and matches(cells[name], ZERO_PADDED).any():
            codes.append("padded_numbers")
    return Oddities(codes, _likely_code(values, low, high))


def oddities_from_some(
    name: str, some: np.ndarray, low: float, high: float, are_whole: bool
) -> Oddities | None:
    """Of a column of numbers, if `some` of its values and bounds on the rest leave no doubt about them."""
    least, most = _range_of(some)
    codes = list(_range_oddities(name, low, high))
    if not least < most or codes != list(_range_oddities(name, least, most)):
        return None
    if are_whole and high - low < _FEWEST_OTHERS:
        return Oddities(codes)
    # Either end of the column is one that was seen, or lies between that and its bound.
    may_have_code = (
        any(_looks_like_code(end) and _stands_apart(end, some) for end in (least, most))
        or any(_stands_apart(bound, some) for bound in {low, high} - {least, most})
        or (least >= 0 and low <= _HIGHEST_USUAL_CODE)
    )
    return None if may_have_code else Oddities(codes)


def column_notices(
    features: dict[str, Oddities], targets: list[pd.Series], groups: pd.Series | None, categorical: list[str]
) -> list[Notice]:
    """One notice for each oddity."""
    found: dict[str, list[str]] = {code: [] for code in _MESSAGES}
    codes: dict[str, list[str]] = {}
    for target in targets:
        if target.dtype.kind in "if":
            values = target.to_numpy()
            features = features | {str(target.name): Oddities([], _likely_code(values, *_range_of(values)))}
    for name, oddities in features.items():
        for oddity in oddities.codes:
            found[oddity].append(name)
        if oddities.missing_code is not None:
            codes.setdefault(str(spelled(oddities.missing_code)), []).append(name)
    for column in targets if groups is None else [*targets, groups]:
        for oddity in _label_oddities(column, column is not groups and column.name not in categorical):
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


def _range_of(values: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))


def _range_oddities(name: str, low: float, high: float) -> Iterator[str]:
    if np.isinf(low) or np.isinf(high):
        yield "infinite_values"
    if any(first <= low and high <= last for first, last in _DATE_NUMBERS) and _DATE_NAME.search(name):
        yield "dates_as_numbers"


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
        # What the first rows rule out, more rows cannot bring back.
        if not (_looks_like_code(end) and _stands_apart(end, values[:_FIRST_ROWS])):
            continue
        if (
            np.count_nonzero(values == end) >= max(_FEWEST_REPEATS, min(_SURE_REPEATS, len(values) / 100))
            and _stands_apart(end, values)
            and len(pd.unique(values[values != end])) >= _FEWEST_OTHERS
        ):
            return end
    return None


def _looks_like_code(end: float) -> bool:
    return bool(end != 0 and np.isfinite(end) and (end % 1 == 0 or "99" in str(end)))


def _stands_apart(end: float, values: np.ndarray) -> bool:
    others = values[values != end].astype(float)
    least = float(np.fmin.reduce(others, initial=np.inf))
    most = float(np.fmax.reduce(others, initial=-np.inf))
    is_far = max(least - end, end - most) > most - least
    return bool(is_far or (least >= 0 and _USUAL_CODE.fullmatch(f"{end:g}")))
