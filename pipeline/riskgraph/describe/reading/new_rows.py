"""Types other rows as the training rows were: rows to predict, a test set, and rows with no target yet."""

import os
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data, as_times
from riskgraph.describe.reading.cells import Cells, places_in
from riskgraph.describe.reading.columns import as_categories, typed_columns, without_missing
from riskgraph.describe.reading.files import load_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import unnamed
from riskgraph.describe.reading.marks import checked_spelling, showing_numbers, with_proven_marks
from riskgraph.describe.reading.numbers import parsed_numbers
from riskgraph.describe.reading.roles import as_time, matching_names
from riskgraph.describe.reading.sources import as_path, shown_name
from riskgraph.errors import InputError, check_choice, listed
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.spelling import as_text
from riskgraph.estimators.inputs.zones import without_zones


def read_new_rows(
    path: str | os.PathLike[str], columns: dict[str, str], id: str | None, **format_options: Any
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The features, of the kinds that `columns` had in training, and the ids if they are there.

    `format_options` are those of `read`, from `header` to `max_gb`. The frame's `attrs` have `how` it was
    read, and the `units` of its columns.
    """
    path = as_path(path)
    max_gb = format_options.pop("max_gb", None)
    for name in format_options:
        check_choice("A format option", name, [field.name for field in fields(FormatOptions)])
    return with_proven_marks(
        partial(_read_new_rows, path, columns, id, max_gb), FormatOptions(**format_options)
    )


def _read_new_rows(
    path: str,
    columns: dict[str, str],
    id: str | None,
    max_gb: float | None,
    options: FormatOptions,
    how: list[str],
) -> tuple[pd.DataFrame, pd.Series | None]:
    texts: list[Any] = [id, *(name for name, kind in columns.items() if kind != "numeric")]
    if options.header is False:  # the columns may stand elsewhere than they did
        texts += [place for place, kind in enumerate(columns.values(), 1) if kind != "numeric"]
    cells = load_cells(path, options, max_gb, columns, texts)
    names = list(cells.arrays)
    if options.header is False and names[0] == unnamed(0):
        names = _names_in_training(len(names), list(columns), id, shown_name(path))
        cells = replace(cells, arrays=dict(zip(names, cells.arrays.values(), strict=True)))
    matches = {name: [name] if name in cells.arrays else matching_names(name, names) for name in columns}
    # Of two features that differ only in letter case, one must not stand in for the other.
    missing = [
        name
        for name, found in matches.items()
        if len(found) != 1 or (found[0] != name and found[0] in columns)
    ]
    if missing:
        raise InputError(
            f"{shown_name(path)!r} must have every column that the model was trained on; it lacks "
            f"{listed(missing)} and has {listed(names)}. Add or rename them, or check header and skip."
        )
    found = without_missing(
        replace(cells, arrays={name: cells.arrays[matches[name][0]] for name in columns}), options, []
    )
    id_names = [] if id is None else matching_names(id, names)
    ids = as_text(cells[id_names[0]]).reset_index(drop=True).rename(id) if len(id_names) == 1 else None
    with showing_numbers(found, [name for name, kind in columns.items() if kind == "numeric"]):
        typed = typed_columns(found, dict(columns), options)
    features, (units, spelt) = pd.DataFrame(typed), checked_spelling(found, typed, options)
    features.attrs = {"how": cells.how + how + spelt, "units": units}
    return features, ids


def read_texts(frame: pd.DataFrame, columns: dict[str, str], **format_options: Any) -> pd.DataFrame:
    """Reads the numbers and dates that a frame holds as text, as a file's. Its `attrs` have the `units`."""
    kinds: dict[str, Any] = {
        name: columns[name]
        for name, kind in frame.dtypes.items()
        if columns[name] != "categorical" and isinstance(kind, pd.StringDtype)
    }
    cells = Cells({name: frame[name].array for name in kinds}, places_in("X", np.arange(len(frame))))
    typed = typed_columns(cells, kinds, options := FormatOptions(**format_options))
    frame = frame.assign(**typed)
    frame.attrs = {"units": checked_spelling(cells, typed, options).units}
    return frame


def zoned_as_trained(features: pd.DataFrame, origin: dict[str, Any]) -> pd.DataFrame:
    """A model whose training file gave it dates with no zone gets new ones in UTC, with none."""
    had_no_zones = "file" in origin and not origin.get("keeps_zones")
    return without_zones(features) if had_no_zones else features


def _names_in_training(width: int, features: list[str], id: str | None, file: str) -> list[str]:
    """Without a header, a file that lacks the target would shift the columns after it unnoticed."""
    if width == len(features):
        return features
    names = [unnamed(position) for position in range(width)]
    needed = {*features, id} - {None}
    if set(names[: len(needed)]) != needed:
        raise InputError(
            f"{file!r} has no header, so it must hold just the {len(features)} features, in order; it has "
            f"{width} columns. Delete the others, or add a first row with the names {listed(features, 3)} "
            "and set header to true."
        )
    return names


@dataclass(frozen=True, eq=False)
class AsWritten:
    """The ids that were left out, and the features that came as text, which other rows may type otherwise."""

    cells: Cells
    options: FormatOptions

    @classmethod
    def of(cls, cells: Cells, features: dict[str, Any], also: list[str], options: FormatOptions) -> Self:
        """Dates and plain fractions have no other reading, and their text would only take memory."""
        texts = [
            name
            for name, each in features.items()
            if each.dtype.kind not in "Mf" and not cells.is_plain(name)
        ]
        return cls(replace(cells, arrays={name: cells.arrays[name] for name in (*also, *texts)}), options)

    def typed(self, name: str, kind: str) -> Any:
        """None if there is no such column, or it is not of that kind."""
        try:
            return (
                typed_columns(self.cells, {name: kind}, self.options)[name]
                if name in self.cells.arrays
                else None
            )
        except InputError:  # the caller reports the column
            return None


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """`rows_before` says for each how many labelled rows stand before it."""

    cells: Cells
    rows_before: np.ndarray
    options: FormatOptions

    def typed(self, data: Data) -> tuple[pd.DataFrame, np.ndarray | None, np.ndarray]:
        """Their features, in which what is no number is missing; their times, if whole; and `rows_before`."""
        columns, decimal = {}, self.options.decimal
        for name, known in data.X.items():
            cells, kind = self.cells[name].reset_index(drop=True), column_kind(known)
            if kind == "numeric":
                columns[name] = parsed_numbers(as_text(cells, decimal), decimal, self.options.thousands)
            else:  # of a date, only its presence is judged
                columns[name] = as_categories(cells)
        return pd.DataFrame(columns), self._times(data), self.rows_before

    def _times(self, data: Data) -> np.ndarray | None:
        if data.time is None:
            return None
        try:
            times = as_times("time", as_time(self.cells[data._origin["time"]], self.options))[0]
        except InputError:  # their order in the file then stands in
            return None
        return times if (times.dtype.kind == "M") == (data.time.dtype.kind == "M") else None
