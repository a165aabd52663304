"""Reads rows to predict, with the columns and kinds that a model was trained on."""

import os
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.reading.cells import Cells, places_in
from riskgraph.describe.reading.columns import typed_columns
from riskgraph.describe.reading.files import load_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import unnamed
from riskgraph.describe.reading.marks import checked_spelling, showing_numbers, with_proven_marks
from riskgraph.describe.reading.missing_codes import without_missing
from riskgraph.describe.reading.roles import matching_names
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
