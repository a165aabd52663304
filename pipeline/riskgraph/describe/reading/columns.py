"""Gives columns their types, and refuses those whose type would be a guess."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riskgraph.describe.reading.cells import (
    MISSING,
    NO_CATEGORY,
    Cells,
    emptied,
    first_of,
    from_arrow,
    is_scalar_column,
    is_text,
    matches,
    plain_numbers,
    to_arrow,
    without_markers,
)
from riskgraph.describe.reading.dates import DATE, as_dates, follows_format
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.errors import InputError
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.spelling import TEXT, as_text, is_untyped

_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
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
_BAND = re.compile(r"[0-9]+ ?(?:\+|or more)|[<>≤≥]=? ?[0-9]+")
LARGEST_EXACT_FLOAT = 2**53
_ASCII_DIGITS = str.maketrans("−０１２３４５６７８９．－", "-0123456789.-")
_SAMPLE_VALUES = 2000
_FEWEST_CODES, _SHARE_OF_CODES = 3, 0.05
FEWEST_MEASUREMENTS, _MOST_LEVELS = 10, 30
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).*")
CLOCK = re.compile(r"(?:[01]?\d|2[0-3])([.:])[0-5]\d(?:\1[0-5]\d)?")
_DECIMAL_COMMA = r"[+−-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:[. ][0-9]{3})+),[0-9]+(?:[eE][+-]?[0-9]+)?"
_EITHER = r"[+−-]?[1-9][0-9]{0,2},[0-9]{3}"
_NO_CATEGORY = pa.array(NO_CATEGORY)
_BOOLEANS = pa.array(["true", "TRUE", "false", "FALSE"])
_RESPELT = pa.concat_arrays([_NO_CATEGORY, _BOOLEANS]).cast(pa.large_string())


class NotNumbersError(InputError):
    """Another mark for decimals or thousands may mend it. `columns` are the table's numbers, as text."""

    columns: Sequence[pd.Series] = ()


def distinct_sample(column: Any) -> tuple[list[str], np.ndarray]:
    """Some of a column's distinct texts, spread evenly over them, and how often each comes."""
    texts = to_arrow(column)
    if len(texts) > 50 * _SAMPLE_VALUES:
        step = len(texts) // (25 * _SAMPLE_VALUES)
        # Chunk by chunk, or Arrow would first join them.
        texts = pa.chunked_array([chunk[::step] for chunk in getattr(texts, "chunks", [texts])])
    counts = pc.value_counts(texts)
    counts = counts if len(counts) <= _SAMPLE_VALUES else counts[:: len(counts) // _SAMPLE_VALUES + 1]
    pairs = zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True)
    known = {value: count for value, count in pairs if value is not None and value not in MISSING}
    return list(known), np.array(list(known.values()))


def are_codes(values: list[str]) -> bool:
    """Whether whole numbers stand among too many others, such as PC 17599, for those to be slips."""
    others = [value for value in values if not value.isdecimal()]
    codes = [value for value in others if _CODE.fullmatch(value) and not is_amount(value)]
    return len(codes) >= max(_FEWEST_CODES, _SHARE_OF_CODES * len(values), len(others) / 2)


def has_levels(column: Any, is_quoted: bool) -> bool:
    """Whether a few whole numbers stand among other values in a way that cannot be a slip.

    So it is with 0, 1, 2, 3+; with "0", "1", "a" where quotes mark text; and with 0, a, b.
    """
    firsts = to_arrow(column)[:_SAMPLE_VALUES].unique()
    if len(firsts) > _MOST_LEVELS or not any(cell and cell[0].isdecimal() for cell in firsts.to_pylist()):
        return False
    if len(distinct := to_arrow(column).unique()) > _MOST_LEVELS:
        return False
    values = [value for value in distinct.to_pylist() if value not in (None, *MISSING)]
    numbers = [value for value in values if re.fullmatch(r"-?[0-9]+(?:\.0)?", value)]
    others = set(values) - set(numbers)
    if not numbers or not others or guess_kind(column) != "numeric":
        return False
    are_words = all(value[0].isalpha() and not is_amount(value) for value in others)
    return all(map(_BAND.fullmatch, others)) or (are_words and (is_quoted or len(numbers) == 1))


def is_amount(value: str) -> bool:
    found = re.match(_AMOUNT, value)
    is_money = found and _MONEY_OR_PERCENT.fullmatch(found["unit1"] + found["unit2"])
    return bool(is_money or NUMBER_LIKE.fullmatch(value))


def _are_measurements(values: list[str]) -> bool:
    """Whether all have one unit, as 39 mm has. 12A and its like may be codes."""
    if len(values) < FEWEST_MEASUREMENTS or not all(re.match(_AMOUNT, value) for value in values):
        return False
    units = {found["unit2"] for value in values if value != "0" and (found := re.match(_AMOUNT, value))}
    return len(units) == 1 and "" not in units and any(re.search("[0-9][ .,°]", value) for value in values)


def guess_kind(column: Any, date_format: str | None = None) -> str:
    """What most cells are, so that one stray cell is reported and does not turn numbers into categories."""
    if not is_text(column):
        return "categorical" if column.dtype.kind == "b" else column_kind(column)
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    values, counts = distinct_sample(column)
    if not values and not is_declared and len(known := without_markers(pd.Series(column)).dropna()):
        values, counts = distinct_sample(known)  # too few for the sample to meet

    def are_most(chosen: Any) -> bool:
        # Counting distinct values as well finds numbers among many cells of "-" or "unknown".
        chosen = np.array(chosen, dtype=bool)
        return bool(2 * chosen.sum() > len(chosen) or 2 * counts[chosen].sum() > counts.sum())

    is_number = [bool(re.fullmatch(_NUMBER, value)) for value in values]
    if all(is_number):
        return "categorical" if is_declared else "numeric"
    follows = np.zeros(len(values), dtype=bool)
    if date_format is not None:
        follows = follows_format(pd.Series(values, dtype=TEXT), date_format).to_numpy() & ~np.array(is_number)
    # No date has a day or a month of 00, or both of them above 12.
    if all(map(CLOCK.fullmatch, values)) and not follows.all() and any(map(_is_no_date, values)):
        return "categorical"
    if are_most(follows | [bool(DATE.fullmatch(value)) for value in values]):
        return "date"
    is_numeric = (are_most(list(map(is_amount, values))) and not are_codes(values)) or _are_measurements(
        values
    )
    return "numeric" if is_numeric and not is_declared else "categorical"


def _is_no_date(clock: str) -> bool:
    first, second = map(int, re.split("[.:]", clock)[:2])
    return second == 0 or second > 31 or min(first, second) > 12


def proven_marks(columns: Sequence[pd.Series]) -> dict[str, str]:
    """The options for decimals and thousands under which alone these cells are numbers, if they show any."""
    bare = [split_amounts(cells) for cells in columns]

    def some(pattern: str, unless: str = "") -> bool:
        return any((matches(cells, pattern) & ~matches(cells, unless)).any() for cells, _ in bare)

    if some(_DECIMAL_COMMA, unless=_EITHER) or some(_grouped(".", ","), unless=_NUMBER):
        return {"decimal": ","} | ({"thousands": "."} if some(_grouped(".", ",")) else {})
    # The countries of these currencies have no decimal comma, and the dollar's none with three decimals.
    is_money = any(unit in ("$", "£", "¥", "₹") and matches(cells, _EITHER).any() for cells, unit in bare)
    return {"thousands": ","} if is_money or some(_grouped(",", "."), unless=_EITHER) else {}


def typed_columns(cells: Cells, kinds: dict[str, str | None], options: FormatOptions) -> dict[str, Any]:
    """Each column as an array of its kind, or of the kind that it seems to be."""
    typed = {}
    for name, kind in kinds.items():
        if cells.is_plain(name) and kind in (None, "numeric"):
            typed[name] = whole_if_all_are(cells.arrays[name])
            continue
        kind = kind or guess_kind(cells.arrays[name], options.date_format)
        if kind == "categorical" and is_untyped(cells.arrays[name]):
            typed[name] = categories_of(cells.arrays[name])
        else:
            column = as_kind(cells[name], kind, options)
            typed[name] = column.to_numpy() if column.dtype.kind in "iuf" else column.array
    return typed


def as_kind(column: pd.Series, kind: str, options: FormatOptions) -> pd.Series:
    check_scalars(column)
    if kind == "numeric":
        return as_numbers(column, options)
    return as_dates(column, options.date_format) if kind == "date" else as_categories(column)


def as_categories(column: pd.Series) -> pd.Series:
    return pd.Series(categories_of(as_text(column).array), column.index, name=column.name, copy=False)


def categories_of(cells: Any) -> Any:
    """Of an array of text."""
    cells = with_one_spelling(cells)
    if not pc.any(pc.is_in(texts := to_arrow(cells), _RESPELT)).as_py():
        return cells
    texts = emptied(texts, pc.is_in(texts, _NO_CATEGORY))
    # Each program spells these its own way.
    return from_arrow(pc.if_else(pc.is_in(texts, _BOOLEANS), pc.ascii_capitalize(texts), texts))


def with_one_spelling(cells: Any) -> Any:
    """2.0 beside 2 is that code, from a file that pandas saved with a gap; but not beside 2.1 as well."""
    if not pc.any(pc.ends_with(texts := to_arrow(cells), ".0")).as_py():
        return cells
    respelt = pc.replace_substring_regex(texts, r"^(-?[0-9]+)\.0$", r"\1")
    has_fractions = pc.any(
        pc.match_substring_regex(distinct := respelt.unique(), r"^-?[0-9]+\.[0-9]+$")
    ).as_py()
    return cells if has_fractions or len(distinct) == len(texts.unique()) else from_arrow(respelt)


def as_numbers(column: pd.Series, options: FormatOptions) -> pd.Series:
    """Integers if every cell is whole, else floats. Raises unless every cell is a number or missing."""
    if column.dtype.kind in "iu" and column.notna().all():
        return column.astype(np.uint64 if column.max() >= 2**63 else np.int64)
    if column.dtype.kind in "iuf":
        numbers: Any = column.to_numpy(float, na_value=np.nan)
    else:
        texts = as_text(column, options.decimal)
        if (numbers := plain_numbers(to_arrow(texts), options.decimal)) is None:
            cells = _plain_spelling(without_markers(texts), options.decimal, options.thousands)
            if (bad := cells.notna() & ~matches(cells, _NUMBER)).any():
                raise _not_numbers(texts, bad, options.decimal)
            numbers = cells.astype("float64[pyarrow]").astype(float).to_numpy()
        if (np.abs(numbers) >= LARGEST_EXACT_FLOAT).any() and matches(texts, _WHOLE).all():
            return texts.astype("int64[pyarrow]").astype(np.int64)
    return pd.Series(whole_if_all_are(numbers), column.index, name=column.name, copy=False)


def whole_if_all_are(numbers: np.ndarray) -> np.ndarray:
    if not len(numbers) or not numbers[0].is_integer():
        return numbers
    if not -LARGEST_EXACT_FLOAT < numbers.min() <= numbers.max() < LARGEST_EXACT_FLOAT:  # or one is missing
        return numbers
    whole = numbers.astype(np.int64)
    return whole if (whole == numbers).all() else numbers


def parsed_numbers(cells: pd.Series, decimal: str, thousands: str | None = None) -> pd.Series:
    """NaN for every cell that is not a number."""
    cells = _plain_spelling(cells, decimal, thousands)
    return cells.where(matches(cells, _NUMBER)).astype("float64[pyarrow]").astype(float)


def ungrouped(column: pd.Series, thousands: str, decimal: str) -> pd.Series:
    """Without the mark between thousands, in the cells that are numbers."""
    if not is_untyped(column):
        return column
    return column.mask(matches(column, _grouped(thousands, decimal)), column.str.replace(thousands, ""))


def _grouped(thousands: str, decimal: str) -> str:
    return rf"[+−-]?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+(?:[{decimal}][0-9]*)?"


def check_scalars(column: pd.Series) -> None:
    if not is_scalar_column(column):
        raise InputError(
            f"Column {column.name!r} must hold one number, date or text a row; it holds lists, records or "
            "bytes. List it under drop, or spread it over several columns."
        )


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
