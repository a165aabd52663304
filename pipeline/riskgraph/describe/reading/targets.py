"""Types the columns that say what is to be predicted, and finds the rows that have them all."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.describe.data.target_columns import as_events, as_marks
from riskgraph.describe.data.targets import CLASSES, NUMBERS, TargetKind
from riskgraph.describe.reading.cells import (
    MISSING,
    NO_CATEGORY,
    Cells,
    check_scalars,
    first_of,
    is_text,
    matches,
    place,
    without_markers,
)
from riskgraph.describe.reading.columns import guess_kind
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.numbers import as_numbers, split_amounts
from riskgraph.describe.reading.roles import ZERO_PADDED, ColumnUses, check_finite_cells
from riskgraph.errors import InputError, Notice, listed, refuse
from riskgraph.estimators.inputs.spelling import as_text, is_untyped

# Under such a name, 1 may well mark the rows that had no event.
_NAMED_FOR_NO_EVENT = re.compile("censor|cnsr|alive|surviv(?:ed|or)", re.IGNORECASE)


class FileTarget(NamedTuple):
    """The typed `targets` and any `event`, of the rows that have them all. `how` has words for a notice."""

    targets: list[pd.Series]
    event: pd.Series | None
    is_labelled: np.ndarray
    how: list[str]
    notices: list[Notice]

    @property
    def y(self) -> pd.Series | pd.DataFrame | None:
        if len(self.targets) > 1:
            return pd.DataFrame({each.name: each.to_numpy() for each in self.targets})
        return next(iter(self.targets), None)


def read_target(
    cells: Cells, uses: ColumnUses, target_kind: TargetKind | None, positive: Any, options: FormatOptions
) -> FileTarget:
    event, how = uses.roles.get("event"), []
    is_labelled, columns, incomplete = np.ones(len(cells), dtype=bool), {}, []
    for name in [*uses.targets, *filter(None, [event])]:
        check_scalars(column := cells[name])
        as_labels = name in uses.categorical
        if name == event:
            column, is_known = _event_codes(column, options)
        elif event is not None:
            column, is_known = _durations(column, options)
            if name in cells.spans:  # as `Data` counts them, and so the horizon
                column = column / pd.Timedelta(days=1).total_seconds()
                how.append(f"the time spans in {name!r} are days")
        elif len(uses.targets) > 1:
            column, is_known = _one_of_several(column, as_labels, options)
        else:
            column, is_known = _only_target(column, as_labels, target_kind, options)
        columns[name] = column, is_known
        is_labelled &= is_known
        incomplete += [name] * (not is_known.all())
    if not is_labelled.any():
        raise InputError(
            f"Some rows must have a value in each of {listed(incomplete, 5)}; none has. Study each target by "
            "itself, or fill them in."
        )
    typed = {
        name: each[is_labelled[known]] if incomplete else each for name, (each, known) in columns.items()
    }
    events, of_events = (None, []) if event is None else _events(typed.pop(event), positive)
    notices = [_left_out(incomplete, is_labelled, cells.places)] if incomplete else []
    return FileTarget(list(typed.values()), events, is_labelled, how + of_events, notices)


def _left_out(names: list[str], is_labelled: np.ndarray, places: pd.Index) -> Notice:
    lack = f"have no {names[0]!r}" if len(names) == 1 else f"lack some of {listed(names, 5)}"
    message = (
        f"{np.count_nonzero(~is_labelled):,} of {len(places):,} rows {lack} and were left out; the first is "
        f"{place(places, int(is_labelled.argmin()))}. Fill the target in to use them."
    )
    return Notice("missing_target", message)


def _known(role: str, column: pd.Series, markers: tuple[str, ...]) -> tuple[pd.Series, np.ndarray]:
    """The cells that are not missing, and which those are."""
    column = without_markers(as_text(column), markers) if is_text(column) else column
    if not (is_known := column.notna().to_numpy()).any():
        raise refuse(role, "a column with values", column.name, "It is empty; name another.")
    return column if is_known.all() else column[is_known], is_known


def _quantities(column: pd.Series, options: FormatOptions) -> pd.Series:
    check_finite_cells("target", column := as_numbers(column, options))
    return column


def _only_target(
    column: pd.Series, as_labels: bool, target_kind: TargetKind | None, options: FormatOptions
) -> tuple[pd.Series, np.ndarray]:
    is_number = not as_labels and _holds_numbers(column, target_kind)
    # Among labels, NA and None are as good as any.
    column, is_known = _known("target", column, MISSING if is_number else ("?",))
    if is_number:
        return _quantities(column, options), is_known
    if not as_labels and guess_kind(column) == "date":
        way_out = "It holds dates: turn them into numbers, or list it under categorical if they are labels."
        raise refuse("target", "numbers or labels", column.name, way_out)
    return column.astype(bool) if column.dtype.kind == "b" and not as_labels else as_text(column), is_known


def _holds_numbers(column: pd.Series, target_kind: TargetKind | None) -> bool:
    if target_kind is NUMBERS:
        return True
    if guess_kind(column) != "numeric":
        return False
    has_unit = target_kind is CLASSES and is_untyped(column) and split_amounts(column)[1]
    return not (has_unit or (is_untyped(column) and matches(column, ZERO_PADDED).any()))


def _one_of_several(
    column: pd.Series, as_labels: bool, options: FormatOptions
) -> tuple[pd.Series, np.ndarray]:
    column, is_known = _known("target", column, MISSING)
    if (marks := as_marks(column)).notna().all():
        if marks.all():
            _check_no_blanks("target", column, is_known, "where the label does not hold")
        return marks.astype(bool), is_known
    # Unlike a single target's, categories that are numbers cannot be classes.
    if not as_labels and guess_kind(as_text(column) if is_text(column) else column) == "numeric":
        return _quantities(column, options), is_known
    raise InputError(
        f"Each of several targets must hold quantities, or else 1 and 0, yes and no, or true and false; "
        f"{column.name!r} has {first_of(column, marks.isna())}. Mend it, give each of its classes a column "
        "of 1 and 0, or study it by itself."
    )


def _check_no_blanks(role: str, column: pd.Series, is_known: np.ndarray, where: str) -> None:
    """Of a column with one value. Its empty cells may mean no, and to leave their rows out would mislead."""
    if not is_known.all():
        raise InputError(
            f"The {role} column {column.name!r} must not mix one value, {str(column.iloc[0])!r}, with empty "
            f"cells, which could mean either no or unknown; it has {np.count_nonzero(~is_known):,}. Write 0 "
            f"{where}."
        )


def _durations(column: pd.Series, options: FormatOptions) -> tuple[pd.Series, np.ndarray]:
    column, is_known = _known("target", column, MISSING)
    if (kind := guess_kind(as_text(column) if is_text(column) else column)) != "numeric":
        way_out = "Name the time until the event, or until the row was censored, as the target."
        if kind == "date":
            way_out = "It holds dates: add a column of the days from each row's start, and name that."
        raise refuse("target", "a column of durations, beside an event", column.name, way_out)
    if (is_negative := (column := _quantities(column, options)) < 0).any():
        raise InputError(
            f"The durations in {column.name!r} must be 0 or more; got {first_of(column, is_negative)}. Mend "
            "it, or list it under missing if it is a code."
        )
    return column, is_known


def _event_codes(column: pd.Series, options: FormatOptions) -> tuple[pd.Series, np.ndarray]:
    is_number = _holds_numbers(column, None)
    column, is_known = _known("event", column, MISSING if is_number else NO_CATEGORY)
    if guess_kind(column) == "date":
        way_out = "It holds dates: add a column with 1 where the event was seen and 0 where it was not."
        raise refuse("event", "a column of codes", column.name, way_out)
    if column.nunique() == 1:
        _check_no_blanks("event", column, is_known, "where the row was censored")
    return as_numbers(column, options) if is_number else column, is_known


def _events(codes: pd.Series, positive: Any) -> tuple[pd.Series, list[str]]:
    events = pd.Series(as_events(codes, positive), codes.index, name=codes.name)
    if positive is None and _NAMED_FOR_NO_EVENT.search(str(codes.name)):
        raise InputError(
            f"positive must be given, since by its name {codes.name!r} may mark the rows that had no event. "
            f"Set it to the one of {listed(codes.unique().tolist(), 5)} that marks an event."
        )
    if positive is None or codes.nunique() <= 2:
        return events, []
    censored = sorted(codes[~events].unique().tolist())
    return events, [f"rows whose {codes.name!r} is one of {listed(censored, 8)} count as censored"]
