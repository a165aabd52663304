"""Reads a table from files and gives each column its role."""

import os
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import Any

import pandas as pd

from riskgraph.data.data import Data
from riskgraph.data.features import column_kind
from riskgraph.data.spelling import as_text
from riskgraph.data.zones import without_zones
from riskgraph.errors import InputError, check_choice, listed, refuse
from riskgraph.notices import Notice
from riskgraph.reading.columns import as_kind, guess_kind
from riskgraph.reading.dates import proven_format
from riskgraph.reading.files import load_frame
from riskgraph.reading.format_options import FormatOptions
from riskgraph.reading.header import unnamed
from riskgraph.reading.oddities import column_notices
from riskgraph.reading.roles import as_groups, as_time, as_weights, find_column, labelled_rows, matching_names
from riskgraph.reading.sources import shown_name
from riskgraph.reading.unlabelled import Unlabelled


def read(
    path: str | os.PathLike[str],
    *,
    target: str | int | None = None,
    group: str | int | None = None,
    time: str | int | None = None,
    weight: str | int | None = None,
    id: str | int | None = None,
    drop: str | int | Sequence[str | int] = (),
    categorical: str | int | Sequence[str | int] = (),
    segments: str | int | Sequence[str | int] = (),
    positive: Any = None,
    task: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    separator: str | None = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8",
    date_format: str | None = None,
    sheet: str | None = None,
    max_gb: float | None = None,
) -> Data:
    """Read a CSV, TSV, Parquet, xlsx, JSON Lines or ARFF file, a folder or pattern of them, or a URL.

    Columns are given by name, in any letter case, or by position: 1 is the first and -1 the last. Those
    with no role and not dropped are the features. Rows with no target are left out, with a notice.

    Parameters
    ----------
    path : str or path
        A file, a folder, a pattern such as "days/*.csv", or a URL. Files may be compressed.
    target : str or int, optional
        The column to predict. Leave it out for density estimation.
    group : str or int, optional
        A column whose equal values are never split between training and test.
    time : str or int, optional
        A column of numbers or dates. Training rows then always precede test rows.
    weight : str or int, optional
        A column of weights, which count in fitting and in scoring.
    id : str or int, optional
        A column that names the rows, kept with the predictions.
    drop : str, int or list of them
        Columns to leave out.
    categorical : str, int or list of them
        Columns of numbers that are codes and not quantities.
    segments : str, int or list of them
        Columns by which to break the results down, which are stored with the run. They stay features, unless
        they are dropped or have another role.
    positive : label, optional
        The class that scores such as F1 are about. By default it is the rarer of two.
    task : {"classification", "regression", "density"}, optional
        By default it follows from the estimators, and then from the target.
    header : bool, optional
        Whether the first row names the columns. By default it must plainly do so.
    skip : int
        The number of lines above the table.
    separator : str, optional
        Found in the file by default. " " stands for runs of spaces.
    decimal : {".", ","}
        The mark before the decimals.
    thousands : {".", ","}, optional
        The mark between thousands.
    encoding : str
        Such as "cp1252" or "utf-16".
    date_format : str, optional
        Such as "%d/%m/%Y", for dates that could be read in two ways.
    sheet : str, optional
        The sheet of a workbook that has several.
    max_gb : float, optional
        The most data to read, decompressed. By default it is a quarter of the memory.

    Returns
    -------
    Data
        With the features in a pandas frame.

    Examples
    --------
    >>> table = pd.DataFrame({"area": [50, 72, 64], "town": ["Ayr", "Ely", "Ayr"], "price": [110, 185, 140]})
    >>> table.to_csv("houses.csv", index=False)
    >>> rg.read("houses.csv", target="price")
    <Data: 3 rows × 2 features; with y>
    """
    path = _as_path(path)
    file = shown_name(path)
    options = FormatOptions(header, skip, separator, decimal, thousands, encoding, date_format, sheet)
    given = {"target": target, "group": group, "time": time, "weight": weight, "id": id}
    named = [*given.values(), *_several(drop), *_several(categorical), *_several(segments)]
    cells = load_frame(path, options, max_gb, named)
    names, rows_read = list(cells.columns), len(cells)
    roles = {role: find_column(role, name, names, file) for role, name in given.items() if name is not None}
    dropped = [find_column("drop", name, names, file) for name in _several(drop)]
    codes = [find_column("categorical", name, names, file) for name in _several(categorical)]
    divided_by = [find_column("segments", name, names, file) for name in _several(segments)]

    notices: list[Notice] = []
    all_cells = cells
    if header is not False and names[0] == unnamed(0) and names[0] not in (*roles.values(), *dropped, *codes):
        notices.append(_row_number_notice(cells[names[0]]))
        dropped.append(names[0])
    if "target" in roles:
        if [*roles.values(), *dropped].count(roles["target"]) > 1:
            raise refuse("target", "a column with no other role", target, "Take it out of the other options.")
        cells, left_out = labelled_rows(cells, roles["target"], roles["target"] in codes, task, decimal)
        notices += left_out

    kinds = {
        name: "categorical" if name in codes else guess_kind(cells[name], date_format)
        for name in names
        if name not in (*roles.values(), *dropped)
    }
    if not kinds:
        raise InputError(
            f"{file!r} must have a column left over as a feature; all of {listed(names)} have a role or are "
            "dropped. Drop fewer, or set separator if the columns were not told apart."
        )
    features = _features(cells, kinds, options)
    columns = _role_columns(cells, roles, options)
    # Groups are names, however they are spelled.
    segment_kinds = {
        name: "categorical" if name in (*codes, roles.get("group")) else guess_kind(cells[name], date_format)
        for name in divided_by
    }
    data = Data(
        features,
        columns.get("target"),
        groups=columns.get("group"),
        time=columns.get("time"),
        weights=columns.get("weight"),
        ids=columns.get("id"),
        segments=_features(cells, segment_kinds, options),
        positive=positive,
        task=task,
    )
    typed = [*(column for _, column in features.items()), *columns.values()]
    dates = [cells[column.name] for column in typed if column_kind(column) == "date"]
    used: dict[str, Any] = asdict(options) | {
        "header": header is not False,
        "date_format": date_format or proven_format(dates),
    }
    data._origin = {"file": file, **roles, "drop": list(dict.fromkeys(dropped)), "format": used}
    data._origin["rows_left_out"] = rows_read - len(cells)
    if len(cells) < rows_read:
        is_labelled = all_cells.index.isin(cells.index)
        proven = replace(options, date_format=used["date_format"])
        data._unlabelled = Unlabelled(all_cells[~is_labelled], is_labelled.cumsum()[~is_labelled], proven)
    if any(isinstance(dtype, pd.DatetimeTZDtype) for dtype in features.dtypes):
        data._origin["keeps_zones"] = True
    labels = {role: column for role, column in columns.items() if role in ("target", "group")}
    data._notices = notices + column_notices(cells, features, labels, codes)
    return data


def read_new_rows(
    path: str | os.PathLike[str], columns: dict[str, str], id: str | None, **format_options: Any
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The features, of the kinds that `columns` had in training, and the ids if they are there.

    `format_options` are those of `read`, from `header` to `max_gb`.
    """
    path = _as_path(path)
    max_gb = format_options.pop("max_gb", None)
    for name in format_options:
        check_choice("A format option", name, [field.name for field in fields(FormatOptions)])
    options = FormatOptions(**format_options)
    cells = load_frame(path, options, max_gb, columns)
    names = list(cells.columns)
    if options.header is False and names[0] == unnamed(0):
        names = _names_in_training(len(names), list(columns), id, shown_name(path))
        cells = cells.set_axis(names, axis="columns")
    matches = {name: matching_names(name, names) for name in columns}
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
    found = cells[[matches[name][0] for name in columns]].set_axis(list(columns), axis="columns")
    id_names = [] if id is None else matching_names(id, names)
    ids = as_text(cells[id_names[0]]).reset_index(drop=True).rename(id) if len(id_names) == 1 else None
    return _features(found, columns, options), ids


def zoned_as_trained(features: pd.DataFrame, origin: dict[str, Any]) -> pd.DataFrame:
    """A model whose training file gave it dates with no zone gets new ones in UTC, with none."""
    had_no_zones = "file" in origin and not origin.get("keeps_zones")
    return without_zones(features) if had_no_zones else features


def _as_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise refuse("path", "a file's path", type(path).__name__, "For data in memory, use rg.Data.")
    if not os.fspath(path):
        raise refuse("path", "a file's path", "", "Name a file, a folder or a URL.")
    return os.fsdecode(path)


def _several(names: Any) -> list[Any]:
    if isinstance(names, list | tuple | set | range | pd.Index):
        return list(names)
    return [] if names is None else [names]


def _features(cells: pd.DataFrame, kinds: dict[str, str], options: FormatOptions) -> pd.DataFrame:
    typed = {name: as_kind(cells[name], kind, options).reset_index(drop=True) for name, kind in kinds.items()}
    return pd.DataFrame(typed)


def _role_columns(cells: pd.DataFrame, roles: dict[str, str], options: FormatOptions) -> dict[str, pd.Series]:
    readers: dict[str, Any] = {
        "target": lambda column: column,
        "group": as_groups,
        "time": lambda column: as_time(column, options),
        "weight": lambda column: as_weights(column, options.decimal),
        "id": as_text,
    }
    return {role: readers[role](cells[name]) for role, name in roles.items()}


def _row_number_notice(column: pd.Series) -> Notice:
    """pandas and R save their row names under no name. In a sorted file, these give the target away."""
    message = (
        f"The first column has no name, like saved row numbers, and was left out (it starts with "
        f"{listed(column.head(3))}). Name it to use it as a feature."
    )
    return Notice("unnamed_column", message)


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
