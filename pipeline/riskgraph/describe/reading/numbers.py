"""Reads numbers as people write them: with marks for decimals and thousands, signs and units."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riskgraph.describe.reading.cells import (
    MISSING,
    UNSEEN,
    Cells,
    emptied,
    first_of,
    from_arrow,
    is_text,
    matches,
    to_arrow,
    without_markers,
)
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.errors import InputError, listed
from riskgraph.estimators.inputs.spelling import TEXT, as_text, is_untyped

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
_WHOLE = "-?[0-9]{1,18}"
_SPACED = r"[+-]?[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:\.[0-9]*)?"
_SYMBOL, _LETTERS = "[A-Z]{0,2}[$¢-¥₠-₿]", "(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN)"
CURRENCY = f"(?:{_SYMBOL}|{_LETTERS})"
# Also what a spreadsheet makes of a number, which must be reported rather than taken for a category.
NUMBER_LIKE = re.compile(
    r"[(+−-]?[$€£¥₹]? *[(+−-]?(?:[.,]?[0-9][0-9.,'’ ]*(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity)) ?[$€£¥₹%]?[)-]?"
)
# A number with its unit and its signs, as in ($3.50), 7%, 39 mm or 3.5-. Accountants write 0 as $ -.
# With no space, CAD001 is a code.
_AMOUNT = (
    rf"^(?P<sign1>[(+−-]?)(?P<unit1>{_SYMBOL}|{_LETTERS} |) *(?P<sign2>[(+−-]?)"
    r"(?P<number>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?|-)(?P<sign3>[)-]?) ?"
    rf"(?P<unit2>{CURRENCY}|%|[A-Za-zµμ°Ωł][A-Za-zµμ°Ωłč/²³]{{0,5}}|)(?P<sign4>[)+-]?)$"
)
_MONEY_OR_PERCENT = re.compile(f"{CURRENCY} ?|%")
_LARGEST_EXACT_FLOAT = 2**53
_ASCII_DIGITS = str.maketrans("−０１２３４５６７８９．－", "-0123456789.-")
_DECIMAL_COMMA = r"[+−-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:[. ][0-9]{3})+),[0-9]+(?:[eE][+-]?[0-9]+)?"
_EITHER = r"[+−-]?[1-9][0-9]{0,2},[0-9]{3}"
# What a number may be, whether a point marks decimals or thousands.
MAY_BE_GROUPED = r"[+−-]?(?:[0-9]{1,3}|[1-9][0-9]{0,2}\.[0-9]{3})"
_MAY_BE_NUMBER = re.compile(r"\s*[+-]?(?:[0-9.,]+(?:e[+-]?[0-9]+)?|inf|infinity)\s*", re.IGNORECASE)
_MARKERS, _FALSE = pa.array(["", *MISSING]), pa.scalar(False)
FEWEST_MEASUREMENTS = 10


class NotNumbersError(InputError):
    """A cell among numbers is none. `marks` are the options for decimals and thousands that may mend it."""

    marks: Mapping[str, Any] = {}


def as_numbers(column: pd.Series, options: FormatOptions) -> pd.Series:
    """A column as integers if all are whole, else as floats. Every cell must be a number or missing."""
    if column.dtype.kind in "iu" and column.notna().all():
        return column.astype(np.uint64 if column.max() >= 2**63 else np.int64)
    numbers = as_floats(column, options)
    is_long = column.dtype.kind not in "iuf" and (np.abs(numbers) >= _LARGEST_EXACT_FLOAT).any()
    if is_long and matches(texts := as_text(column, options.decimal), _WHOLE).all():
        return texts.astype("int64[pyarrow]").astype(np.int64)
    return pd.Series(whole_if_all_are(numbers), column.index, name=column.name, copy=False)


def as_floats(column: pd.Series, options: FormatOptions) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    texts = as_text(column, options.decimal)
    if (numbers := plain_numbers(to_arrow(texts), options.decimal)) is not None:
        return numbers
    cells = _plain_spelling(without_markers(texts), options.decimal, options.thousands)
    if (bad := cells.notna() & ~matches(cells, NUMBER)).any():
        raise _not_numbers(texts, bad, options.decimal)
    return cells.astype("float64[pyarrow]").astype(float).to_numpy()


def plain_numbers(texts: Any, decimal: str) -> np.ndarray | None:
    """Arrow's text as floats, if its parser takes every cell that is not missing."""
    # A cast that fails takes far longer than one that works.
    first = (texts[0].as_py() if len(texts) else None) or ""
    if first.strip(UNSEEN) not in ("", *MISSING) and not _MAY_BE_NUMBER.fullmatch(first):
        return None
    if decimal == ",":
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    if (floats := _floats(texts)) is None:
        trimmed = pc.utf8_trim(texts, UNSEEN)
        return _floats(emptied(trimmed, pc.is_in(trimmed, _MARKERS)))
    return floats


def _floats(texts: Any) -> np.ndarray | None:
    try:
        return np.asarray(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def parsed_numbers(cells: pd.Series, decimal: str, thousands: str | None = None) -> pd.Series:
    """Text as floats, with NaN for every cell that is not a number."""
    cells = _plain_spelling(cells, decimal, thousands)
    return cells.where(matches(cells, NUMBER)).astype("float64[pyarrow]").astype(float)


def _plain_spelling(cells: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    if cells.str.contains("[−０-９．－]", na=False).any():
        cells = cells.str.translate(_ASCII_DIGITS)
    cells, unit = split_amounts(cells)
    cells = ungrouped(cells, thousands, decimal) if thousands else cells
    if decimal == ",":
        # Swapping the two marks makes a point in a file of decimal commas an error, not a decimal.
        cells = cells.str.replace(",", "\0").str.replace(".", ",").str.replace("\0", ".")
    if (spaced := matches(cells, _SPACED)).any():
        cells = cells.mask(spaced, cells.str.replace("[ '’]", "", regex=True))
    return cells + "e-2" if unit == "%" else cells


def split_amounts(cells: pd.Series) -> tuple[pd.Series, str]:
    """The numbers with a plain sign and without the column's unit; and that unit. Other cells stay.

    A currency may be missing from some cells. Any other unit must be in most, and is then wanted in all
    but 0: 6 beside 5% has two meanings.
    """
    if not cells.str.contains(r"[^0-9.,-]|.-", na=False).any():
        return cells, ""
    found = pc.extract_regex(to_arrow(cells), _AMOUNT)

    def joined(*names: str) -> pd.Series:
        parts = [pc.struct_field(found, name) for name in names]
        return pd.Series(from_arrow(pc.binary_join_element_wise(*parts, pa.scalar("", parts[0].type))))

    numbers, units = joined("number"), joined("unit1", "unit2").str.strip()
    signs = joined("sign1", "sign2", "sign3", "sign4")
    unit = next(iter(units[units != ""].value_counts().index), "")
    is_money, has_unit = bool(re.fullmatch(CURRENCY, unit)), units == unit
    is_zero = matches(numbers, "0(?:[.,]0+)?")
    if not is_money and 2 * has_unit.sum() <= (~is_zero & numbers.notna()).sum():
        unit, has_unit = "", units == ""
    is_bare, is_dash = (units == "") & numbers.notna(), numbers == "-"
    is_negative = signs.isin(["-", "−", "()"])
    is_read = (has_unit | is_bare & (is_money | is_zero)) & (is_negative | signs.isin(["", "+"]))
    is_read &= ~is_dash | has_unit & is_money
    if ((last := joined("sign3", "sign4")) == "-").any():  # 2+ beside 2- is a grade
        is_read &= last != "+"
    numbers = numbers.mask(is_dash, "0")
    numbers = numbers.mask(is_negative, "-" + numbers).where(is_read, cells.array)
    # No number has a question mark, so a cell that lacks the unit is refused.
    numbers = numbers.mask(is_bare & ~is_read, "?")
    return numbers.set_axis(cells.index).rename(cells.name), unit


def ungrouped(column: pd.Series, thousands: str, decimal: str) -> pd.Series:
    """Without the mark between thousands, in the cells that are numbers."""
    if not is_untyped(column):
        return column
    return column.mask(matches(column, _grouped(thousands, decimal)), column.str.replace(thousands, ""))


def _grouped(thousands: str, decimal: str) -> str:
    return rf"[+−-]?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+(?:[{decimal}][0-9]*)?"


def _not_numbers(column: pd.Series, bad: pd.Series, decimal: str) -> InputError:
    cell, other_mark = column[bad].iloc[0], "," if decimal == "." else "."
    unit, own = split_amounts(column)[1], re.match(_AMOUNT, cell)
    if unit and own and own["unit1"] + own["unit2"] != unit:
        way_out = f"Other cells are in {unit}: write them all in one unit"
    elif other_mark in cell and (own or NUMBER_LIKE.fullmatch(cell)):
        way_out = (
            f"Set decimal to {other_mark!r} if that marks the decimals, or thousands if it groups digits"
        )
    elif bad.iloc[0] and bad.sum() == 1:
        way_out = "Delete that row if it holds units, set skip if it holds the names, or mend the cell"
    else:
        way_out = "Write a plain number there, leave it empty, or list it under missing"
    return NotNumbersError(
        f"Column {column.name!r} must hold only numbers; got {first_of(column, bad)}. {way_out}. "
        "If the column is not a quantity, list it under categorical or drop."
    )


def is_amount(value: str) -> bool:
    found = re.match(_AMOUNT, value)
    is_money = found and _MONEY_OR_PERCENT.fullmatch(found["unit1"] + found["unit2"])
    return bool(is_money or NUMBER_LIKE.fullmatch(value))


def are_measurements(values: list[str]) -> bool:
    """Whether all have one unit, as 39 mm has. 12A and its like may be codes."""
    if len(values) < FEWEST_MEASUREMENTS or not all(re.match(_AMOUNT, value) for value in values):
        return False
    units = {found["unit2"] for value in values if value != "0" and (found := re.match(_AMOUNT, value))}
    return len(units) == 1 and "" not in units and any(re.search("[0-9][ .,°]", value) for value in values)


def whole_if_all_are(numbers: np.ndarray) -> np.ndarray:
    if not len(numbers) or not numbers[0].is_integer():
        return numbers
    if not -_LARGEST_EXACT_FLOAT < numbers.min() <= numbers.max() < _LARGEST_EXACT_FLOAT:  # or one is missing
        return numbers
    whole = numbers.astype(np.int64)
    return whole if (whole == numbers).all() else numbers


def has_fractions(column: Any) -> bool:
    if column.dtype.kind != "f":
        return False
    numbers = np.asarray(column)
    # The first number settles most columns.
    return any((np.floor(some) < some).any() for some in (numbers[:1], numbers))


def may_be_codes(texts: Any, numbers: np.ndarray) -> bool:
    """Whether whole numbers lose something as floats: zeros as in 007, or the last digits of a long id."""
    is_padded = np.asarray(pc.starts_with(texts, "0").fill_null(_FALSE)) & (numbers != 0)
    return bool(is_padded.any() or (np.abs(numbers) >= _LARGEST_EXACT_FLOAT).any())


def proven_marks(columns: Sequence[pd.Series]) -> dict[str, str]:
    """The options for decimals and thousands under which alone these cells are numbers, if they show any."""
    bare = [split_amounts(as_text(cells)) for cells in columns if is_untyped(cells)]
    for numbers in (each for each in columns if each.dtype == float):
        # A fraction, as it must have been written if its point marks thousands.
        bare.append((pd.Series([f"{each:.3f}" for each in numbers[numbers % 1 > 0].head(1)], dtype=TEXT), ""))

    def some(pattern: str, unless: str = "") -> bool:
        return any((matches(cells, pattern) & ~matches(cells, unless)).any() for cells, _ in bare)

    if some(_DECIMAL_COMMA, unless=_EITHER) or some(_grouped(".", ","), unless=NUMBER):
        return {"decimal": ","} | ({"thousands": "."} if some(_grouped(".", ",")) else {})
    # The countries of these currencies have no decimal comma, and the dollar's none with three decimals.
    is_money = any(unit in ("$", "£", "¥", "₹") and matches(cells, _EITHER).any() for cells, unit in bare)
    return {"thousands": ","} if is_money or some(_grouped(",", "."), unless=_EITHER) else {}


def checked_spelling(
    cells: Cells, typed: Mapping[str, Any], options: FormatOptions
) -> tuple[dict[str, str], list[str]]:
    """How the `typed` numbers that came as text were written: each column's unit, and words for a notice.

    It refuses 2.146 beside 950, if nothing shows what the point is.
    """
    units, bare, how = {}, [], []
    for name, values in typed.items():
        if values.dtype.kind in "iuf" and is_text(cells.specimen(name)):
            texts = as_text(cells[name])
            if plain_numbers(to_arrow(texts), options.decimal) is not None:
                bare.append((texts, False))
                continue
            texts = without_markers(texts).dropna()
            numbers, units[name] = split_amounts(texts)
            bare.append((numbers, bool(re.fullmatch(CURRENCY, units[name]))))
            if (is_odd := matches(texts, r".*[0-9].*[)+-].{0,2}") & ~matches(texts, ".*[0-9]")).any():
                how.append(f"{texts[is_odd].iloc[0]!r} in {name!r} is {numbers[is_odd].iloc[0]}")
    if not (options.states_marks or cells.has_typed_numbers):
        _check_points(cells, bare)
    units = {name: unit for name, unit in units.items() if unit}
    for unit in dict.fromkeys(units.values()):
        names = listed([name for name in units if units[name] == unit], 5)
        how.append(
            f"percentages in {names} are fractions"
            if unit == "%"
            else f"amounts in {names} are numbers in {unit}"
        )
    return units, how[-5:]


def _check_points(cells: Cells, columns: list[tuple[pd.Series, bool]]) -> None:
    """Refuses a point that could mark thousands. Each column says if it is money, as 1.200 € is."""
    unclear = None
    for column, is_money in columns:
        if not (has_point := column.str.contains(".", regex=False, na=False)).any():
            continue
        # With a point in every cell, a few cells will do.
        column = column.head(1000) if has_point.all() else without_markers(column).dropna()
        has_point = column.str.contains(".", regex=False)
        if not (fits := matches(column, MAY_BE_GROUPED))[has_point].all():
            return
        if unclear is None and fits.all() and (is_money or not has_point.all()):
            unclear = f"{column.name!r} has {first_of(column, has_point)}"
            unclear += "" if has_point.all() else f" beside {column[~has_point].iloc[0]!r}"
    if unclear and not any(
        has_fractions(cells.arrays[name]) for name in filter(cells.is_plain, cells.arrays)
    ):
        raise InputError(
            f"decimal must be given, since a point may mark decimals or thousands: column {unclear}. Set "
            "decimal to '.' for decimals; for thousands, set thousands to '.' and decimal to ','."
        )
