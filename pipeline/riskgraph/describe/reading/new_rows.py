"""Types other rows as the training rows were: rows to predict, a test set, and rows with no target yet."""

import os
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data, as_times
from riskgraph.describe.reading.cells import Cells, places_in
from riskgraph.describe.reading.columns import as_categories, proving_marks, typed_columns, without_missing
from riskgraph.describe.reading.files import read_table
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import unnamed
from riskgraph.describe.reading.numbers import checked_spelling, parsed_numbers
from riskgraph.describe.reading.roles import as_role, matching_names
from riskgraph.describe.reading.sources import as_path, shown_name
from riskgraph.errors import InputError, check_choice, listed
from riskgraph.estimators.inputs.spelling import as_text
from riskgraph.estimators.inputs.zones import without_zones


def read_new_rows(
    path: str | os.PathLike[str], columns: dict[str, str], id: str | None, **format_options: Any
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The features, of the kinds that `columns` had in training, and the ids if they are there.

    `format_options` are those of `read`, from `header` to `max_gb`. The frame's `attrs` have `how` it was
    read, and the `units` of its columns.
    """
    path, (options, max_gb) = as_path(path), checked_options(format_options)
    texts = columns_as_written(columns, id, options)
    return read_table(path, options, max_gb, columns, texts, partial(as_rows, shown_name(path), columns, id))


def checked_options(format_options: dict[str, Any]) -> tuple[FormatOptions, float | None]:
    """`max_gb` comes apart from the others."""
    given = {name: value for name, value in format_options.items() if name != "max_gb"}
    for name in given:
        check_choice("A format option", name, [field.name for field in fields(FormatOptions)])
    return FormatOptions(**given), format_options.get("max_gb")


def columns_as_written(columns: dict[str, str], id: str | None, options: FormatOptions) -> list[Any]:
    texts: list[Any] = [id, *(name for name, kind in columns.items() if kind != "numeric")]
    if options.header is False:  # the columns may stand elsewhere than they did
        texts += [place for place, kind in enumerate(columns.values(), 1) if kind != "numeric"]
    return texts


def as_rows(
    file: str, columns: dict[str, str], id: str | None, cells: Cells, options: FormatOptions
) -> tuple[pd.DataFrame, pd.Series | None]:
    """What `read_new_rows` gives, from the cells of `file`."""
    names = list(cells.arrays)
    if options.header is False and names[0] == unnamed(0):
        # Without a header, a file that lacks the target would shift the columns after it unnoticed.
        needed = {*columns, id} - {None}
        names = list(columns) if len(names) == len(columns) else list(map(unnamed, range(len(names))))
        if len(names) != len(columns) and set(names[: len(needed)]) != needed:
            raise InputError(
                f"{file!r} has no header, so it must hold just the {len(columns)} features, in order; it has "
                f"{len(names)} columns. Delete the others, or add a first row with the names "
                f"{listed(list(columns), 3)} and set header to true."
            )
        cells = replace(cells, arrays=dict(zip(names, cells.arrays.values(), strict=True)))
    matches = matched_columns(file, columns, names)
    found = without_missing(
        replace(cells, arrays={name: cells.arrays[matches[name]] for name in columns}), options, []
    )
    id_names = [] if id is None else matching_names(id, names)
    ids = pd.Series(cells.arrays[id_names[0]], name=id) if len(id_names) == 1 else None
    # Whole numbers that the file declares as such stay so, for the predictions to be joined on.
    ids = ids if ids is None or ids.dtype.kind in "iu" else as_text(ids)
    with proving_marks(found, [name for name, kind in columns.items() if kind == "numeric"], options):
        typed = typed_columns(found, dict(columns), options)
    features, (units, spelt) = pd.DataFrame(typed), checked_spelling(found, typed, options)
    features.attrs = {"how": cells.how + spelt, "units": units}
    return features, ids


def matched_columns(file: str, columns: dict[str, str], names: list[str]) -> dict[str, str]:
    """Each feature's name among the file's `names`."""
    known = set(names)
    matches = {name: [name] if name in known else matching_names(name, names) for name in columns}
    # Of two features that differ only in letter case, one must not stand in for the other.
    missing = [
        name
        for name, found in matches.items()
        if len(found) != 1 or (found[0] != name and found[0] in columns)
    ]
    if missing:
        raise InputError(
            f"{file!r} must have every column that the model was trained on; it lacks "
            f"{listed(missing)} and has {listed(names)}. Add or rename them, or check header and skip."
        )
    return {name: found[0] for name, found in matches.items()}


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
    frame.attrs = {"units": checked_spelling(cells, typed, options)[0]}
    return frame


def zoned_as_trained(features: pd.DataFrame, origin: dict[str, Any]) -> pd.DataFrame:
    """A model whose training file gave it dates with no zone gets new ones in UTC, with none."""
    had_no_zones = "file" in origin and not origin.get("keeps_zones")
    return without_zones(features) if had_no_zones else features


@dataclass(frozen=True, eq=False)
class AsWritten:
    """Columns of a `Data` as its file wrote them, so that a test set can be typed as its training rows were.

    They are the ids that were left out, and the features whose text has another reading.
    """

    cells: Cells
    options: FormatOptions

    def typed(self, name: str, kind: str) -> Any:
        """A column as that kind; None if there is no such column, or it is not of that kind."""
        if name not in self.cells.arrays:
            return None
        try:
            return typed_columns(self.cells, {name: kind}, self.options)[name]
        except InputError:  # the caller reports the column
            return None


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """A file's rows that have no target yet. `rows_before` counts the labelled rows before each."""

    cells: Cells
    rows_before: np.ndarray
    options: FormatOptions

    def typed(self, data: Data) -> tuple[pd.DataFrame, np.ndarray | None, np.ndarray]:
        """Their features, in which what is no number is missing; their times, if whole; and `rows_before`."""
        columns, decimal = {}, self.options.decimal
        for name, kind in data._source.kinds().items():
            cells = self.cells[name].reset_index(drop=True)
            if kind == "numeric":
                columns[name] = parsed_numbers(as_text(cells, decimal), decimal, self.options.thousands)
            else:  # of a date, only its presence is judged
                columns[name] = as_categories(cells)
        return pd.DataFrame(columns), self._times(data), self.rows_before

    def _times(self, data: Data) -> np.ndarray | None:
        if data.time is None:
            return None
        try:
            times = as_times("time", as_role("time", self.cells[data._origin["time"]], self.options))[0]
        except InputError:  # their order in the file then stands in
            return None
        return times if (times.dtype.kind == "M") == (data.time.dtype.kind == "M") else None
