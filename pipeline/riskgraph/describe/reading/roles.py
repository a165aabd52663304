"""Decides what each column is for, and types those that are not features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.targets import NUMBERS, TargetKind
from riskgraph.describe.reading.cells import (
    Cells,
    check_scalars,
    first_of,
    is_text,
    matches,
    place,
    without_markers,
)
from riskgraph.describe.reading.columns import guess_kind, has_levels, with_one_spelling
from riskgraph.describe.reading.dates import as_dates, follows_format
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import folded, unnamed
from riskgraph.describe.reading.numbers import as_numbers
from riskgraph.errors import InputError, Notice, is_whole, listed, nearest, refuse
from riskgraph.estimators.inputs.spelling import as_text, is_untyped

ZERO_PADDED = r"0[0-9]+"
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|identifier|key)$|^id[\W_]|^(?:index|row[\W_]?(?:id|names?|number|index)"
    r"|unnamed: \d+)$)|[a-z](?:Id|ID|Key)$"
    # Run together, "id" may end any word, as in "paid".
    r"|(?i:(?:account|case|client|customer|employee|item|member|object|order|patient|product|record|sample|session"
    r"|subject|transaction|user)id$)"
)
# Among fewer rows, a code such as a shop's id may differ in each by chance.
_FEWEST_IDS = 20
_SAVED_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T].*)?"


@dataclass
class ColumnUses:
    """What each of a file's columns is for, by its real name."""

    # From the options. `roles` has the event, group, time, weight and id, as far as they are given.
    targets: list[str]
    roles: dict[str, str]
    dropped: list[str]
    kept: list[str]
    categorical: list[str]
    segments: list[str]
    # From `choose_features`. The `levels` are categorical too; the `added` are no data of the file's own.
    features: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)

    @property
    def taken(self) -> list[str]:
        """Those that the options keep from being features, once for each time that they are named."""
        return [*self.targets, *self.roles.values(), *self.dropped]

    def check(self) -> None:
        counts = Counter(self.taken)
        if both := [name for name in self.kept if name in counts]:
            raise refuse(
                "keep", "columns that are not dropped and have no role", both[0], "Name it only once."
            )
        if twice := [name for name, count in Counter(self.targets).items() if count > 1]:
            raise refuse("target", "columns that are each named once", twice[0], "Take out the repeat.")
        for role, name in [*(("target", each) for each in self.targets), *self.roles.items()]:
            if role in ("target", "event") and counts[name] > 1:
                raise refuse(role, "a column with no other role", name, "Take it out of the other options.")


def choose_features(
    cells: Cells, uses: ColumnUses, file: str, has_header: bool, target_kind: TargetKind | None
) -> list[Notice]:
    """Fills in the `uses` that no option gives. Saved row numbers and ids are left out, with a notice."""
    names, notices = list(cells.arrays), []
    chosen = {*uses.taken, *uses.kept, *uses.categorical}
    uses.added = list(cells.added)
    # pandas and R save their row names under no name. In a sorted file, these give the target away.
    if has_header and names[0] == unnamed(0) and names[0] not in chosen:
        if matches(firsts := as_text(cells[names[0]].head()), _SAVED_DATE).all():
            uses.added.append(names[0])
        else:
            uses.dropped.append(names[0])
            message = (
                f"The first column has no name, like saved row numbers, and was left out (it starts with "
                f"{listed(firsts.head(3))}). To use it as a feature, set keep to 1."
            )
            notices.append(Notice("unnamed_column", message))
    taken = set(uses.taken)
    if not (free := [name for name in names if name not in taken]):
        raise InputError(
            f"{file!r} must have a column left over as a feature; all of {listed(names)} have a role or are "
            "dropped. Drop fewer, or set separator if the columns were not told apart."
        )
    ids = [n for n in free if n not in chosen and n not in uses.segments and _holds_ids(cells, n)]
    if 0 < len(ids) < len(free):
        uses.ids = ids
        message = (
            f"Left out {listed(ids, 5)}: named like an id, and different in every row. To use such a column "
            "as a feature, list it under keep."
        )
        notices.append(Notice("id_left_out", message))
    uses.features = [name for name in free if name not in uses.ids]
    may_be_classes = len(uses.targets) == 1 and "event" not in uses.roles and target_kind is not NUMBERS
    labels = uses.targets if may_be_classes else []
    texts = [n for n in uses.features + labels if n not in uses.categorical and is_untyped(cells.specimen(n))]
    uses.levels = [name for name in texts if has_levels(cells.arrays[name], name in cells.quoted)]
    uses.categorical += uses.levels
    return notices


def matching_names(name: str, columns: Sequence[str]) -> list[str]:
    """The exact name if it is there, or else those that differ only in letter case and spaces."""
    return [name] if name in columns else [column for column in columns if folded(column) == folded(name)]


def find_column(argument: str, given: Any, cells: Cells, file: str) -> str:
    """The real name of a column that is given by its name or its position."""
    columns = list(cells.arrays)
    width = len(columns) - len(cells.added)
    if not (isinstance(given, str) or is_whole(given)):
        raise refuse(argument, "a column's name or position", given, f"Choose from {listed(columns)}.")
    matches = matching_names(str(given), columns)
    position = int(given) if re.fullmatch(r"-?[0-9]{1,9}", str(given)) else None
    if position and abs(position) <= width and not (matches and isinstance(given, str)):
        matches = list(dict.fromkeys([*matches, columns[:width][position - (position > 0)]]))
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise refuse(argument, f"one column of {file!r}", given, f"Write one of {listed(matches)} exactly.")
    if position is not None:
        rule = f"a name or a position from 1 to {width}"
        raise refuse(argument, rule, given, "The first column is 1, and the last is -1.")
    way_out = nearest(given, columns)
    if all(matching_names(part.strip(), columns) for part in str(given).split(",")):
        way_out = "Where several are allowed, give a list, or repeat the flag."
    raise refuse(argument, f"a column of {file!r}", given, way_out)


def as_role(role: str, column: pd.Series, options: FormatOptions) -> pd.Series:
    """The groups, times, weights or ids that a column gives."""
    if role == "id":
        return as_text(column)
    if role == "weight":
        weights = _complete(role, as_numbers(column, options))
        if (is_negative := weights < 0).any():
            raise InputError(
                f"The weight column {column.name!r} must not be negative; got "
                f"{first_of(weights, is_negative)}. Mend it; a weight of 0 leaves a row out."
            )
        return weights
    check_scalars(column)
    if role == "group":
        cells = pd.Series(with_one_spelling(as_text(column).array), column.index, name=column.name)
        return _complete(role, without_markers(cells, ("?",)))
    if column.dtype.kind != "M":
        cells = as_text(column, options.decimal)
        if guess_kind(cells) == "numeric" and not follows_format(cells, options.date_format).any():
            return _complete(role, as_numbers(column, options))
    return _complete(role, as_dates(column, options.date_format))


def is_named_like_id(name: Any) -> bool:
    return bool(_ID_NAME.search(str(name)))


def _holds_ids(cells: Cells, name: str) -> bool:
    """Whether a column is named like an id and has another whole number or code in every row.

    A price index is a quantity, so a name that ends so counts only for a counter.
    """
    is_index = not is_named_like_id(name)
    if is_index and not re.search(r"(?i)[\W_](?:index|idx)$", name):
        return False
    if (column := cells[name]).dtype == object or (kind := guess_kind(column)) == "date":
        return False
    known = (without_markers(column) if is_text(column) else column).dropna()
    if len(known) < max(_FEWEST_IDS, len(column) / 2) or not known.is_unique:
        return False
    if not is_text(known):
        return bool((known % 1 == 0).all() and not (is_index and known.max() - known.min() >= len(column)))
    texts = as_text(known)
    is_quantity = kind == "numeric" and not matches(texts, r"-?[0-9]+(?:\.0+)?|[A-Za-z][\w-]*").all()
    return not (is_index or is_quantity or matches(texts, r"(?:\S+\s+){3}.*").any())


def _complete(role: str, column: pd.Series) -> pd.Series:
    if column.isna().any():
        raise InputError(
            f"The {role} column {column.name!r} must have a value in every row; {column.isna().sum():,} have "
            f"none, the first being {place(column.index, int(column.isna().argmax()))}. Fill them in, or "
            "delete those rows."
        )
    if column.dtype.kind == "f":
        check_finite_cells(role, column)
    return column


def check_finite_cells(role: str, column: pd.Series) -> None:
    if (infinite := np.isinf(column)).any():
        raise InputError(
            f"The {role} column {column.name!r} must be finite; got {first_of(column, infinite)}. "
            "Mend that cell, or delete the row."
        )
