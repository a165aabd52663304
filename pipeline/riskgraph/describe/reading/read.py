"""Reads a table from files and gives each column its role."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data
from riskgraph.describe.reading.cells import MENDED, Cells, matches
from riskgraph.describe.reading.columns import has_levels, typed_columns, with_one_spelling, without_missing
from riskgraph.describe.reading.dates import proven_format
from riskgraph.describe.reading.files import SVMLIGHT, load_cells
from riskgraph.describe.reading.format_options import POINT_UNLESS_UNCLEAR, FormatOptions
from riskgraph.describe.reading.header import unnamed
from riskgraph.describe.reading.marks import checked_spelling, showing_numbers, with_proven_marks
from riskgraph.describe.reading.new_rows import AsWritten, Unlabelled
from riskgraph.describe.reading.numbers import has_fractions
from riskgraph.describe.reading.oddities import column_notices
from riskgraph.describe.reading.roles import (
    as_groups,
    as_time,
    as_weights,
    find_column,
    holds_ids,
    labelled_target,
)
from riskgraph.describe.reading.sources import as_path, shown_name
from riskgraph.errors import InputError, listed, refuse
from riskgraph.estimators.inputs.spelling import as_text, is_untyped
from riskgraph.notices import Notice

_WIDE = 50
_SAVED_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T].*)?"


def read(
    path: str | os.PathLike[str],
    *,
    target: str | int | None = None,
    group: str | int | None = None,
    time: str | int | None = None,
    weight: str | int | None = None,
    id: str | int | None = None,
    drop: str | int | Sequence[str | int] = (),
    keep: str | int | Sequence[str | int] = (),
    categorical: str | int | Sequence[str | int] = (),
    segments: str | int | Sequence[str | int] = (),
    positive: Any = None,
    task: str | None = None,
    copies: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    separator: str | None = None,
    decimal: str = POINT_UNLESS_UNCLEAR,
    thousands: str | None = None,
    encoding: str = "utf-8",
    date_format: str | None = None,
    sheet: str | None = None,
    missing: Any = None,
    max_gb: float | None = None,
) -> Data:
    """Read a table from a file, a folder or pattern of files, or a URL.

    It takes delimited text such as CSV, workbooks, Parquet, Feather, JSON Lines, ARFF and svmlight.
    Columns are given by name, in any letter case, or by position: 1 is the first and -1 the last. Those
    with no role and not dropped are the features. Ids, and rows with no target, are left out with a notice.

    Parameters
    ----------
    path : str or path
        A file, a folder (which may be partitioned), a pattern such as "days/*.csv", or a URL. Files may be
        compressed.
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
    keep : str, int or list of them
        Columns that stay features although they look like ids or saved row numbers.
    categorical : str, int or list of them
        Columns of numbers that are codes and not quantities.
    segments : str, int or list of them
        Columns by which to break the results down, which are stored with the run. They stay features, unless
        they are dropped or have another role.
    positive : label, optional
        The class that scores such as F1 are about. Of two, it is by default 1 or `True`, or else the rarer.
    task : {"classification", "regression", "density"}, optional
        By default it follows from the estimators, and then from the target.
    copies : {"together", "independent"}, optional
        Whether copies of a row stay on one side of each split. By default they do, if chance does not
        explain them.
    header : bool, optional
        Whether the first row names the columns. By default it must plainly do so.
    skip : int
        The number of lines above the table. A title or comments are passed over without it.
    separator : str, optional
        Found in the file by default. " " stands for runs of spaces.
    decimal : {".", ","}
        The mark before the decimals. It must be given only if the numbers could be read either way, as
        2.146 beside 950 can.
    thousands : {".", ","}, optional
        The mark between thousands.
    encoding : str
        Such as "cp1252" or "utf-16".
    date_format : str, optional
        Such as "%d/%m/%Y", for dates that could be read in two ways.
    sheet : str, optional
        The sheet of a workbook that has several.
    missing : number, str, list or dict, optional
        Values that stand for a missing one, such as -999: for every column but the id and the group, or
        as a dict by column.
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
    path = as_path(path)
    options = FormatOptions(
        header, skip, separator, decimal, thousands, encoding, date_format, sheet, missing
    )
    if target is None and task != "density" and has_own_target(path):
        target = "target"
    given = {"target": target, "group": group, "time": time, "weight": weight, "id": id}
    lists = {"drop": drop, "keep": keep, "categorical": categorical, "segments": segments}
    lists = {option: _several(names) for option, names in lists.items()}
    settings = {"positive": positive, "task": task, "copies": copies}
    return with_proven_marks(partial(_read, path, given, lists, settings, max_gb), options)


def has_own_target(path: str) -> bool:
    return not set(PurePosixPath(shown_name(path).lower()).suffixes).isdisjoint(SVMLIGHT)


def _read(
    path: str,
    given: dict[str, Any],
    lists: dict[str, Any],
    settings: dict[str, Any],
    max_gb: float | None,
    options: FormatOptions,
    how: list[str],
) -> Data:
    file = shown_name(path)
    named = [*given.values(), *(name for names in lists.values() for name in names)]
    as_written = [
        *(given[role] for role in ("group", "id", "time")),
        *lists["categorical"],
        *lists["segments"],
    ]
    cells = load_cells(path, options, max_gb, named, as_written)
    names = list(cells.arrays)
    roles = {role: find_column(role, name, cells, file) for role, name in given.items() if name is not None}
    dropped, kept, codes, divided_by = (
        [find_column(option, name, cells, file) for name in listing] for option, listing in lists.items()
    )
    if isinstance(options.missing, dict):
        by_column = {
            find_column("missing", name, cells, file): each for name, each in options.missing.items()
        }
        options = replace(options, missing=by_column)
    cells = without_missing(cells, options, [*dropped, roles.get("id"), roles.get("group")])

    if both := [name for name in kept if name in (*roles.values(), *dropped)]:
        raise refuse("keep", "columns that are not dropped and have no role", both[0], "Name it only once.")
    if "target" in roles and [*roles.values(), *dropped].count(roles["target"]) > 1:
        raise refuse(
            "target", "a column with no other role", given["target"], "Take it out of the other options."
        )
    notices: list[Notice] = []
    chosen, added = {*roles.values(), *dropped, *kept, *codes}, list(cells.added)
    if options.header is not False and names[0] == unnamed(0) and names[0] not in chosen:
        firsts = as_text(cells[names[0]].head())
        if matches(firsts, _SAVED_DATE).all():
            added.append(names[0])
        else:
            notices.append(_row_number_notice(firsts))
            dropped.append(names[0])
    no_features = {*roles.values(), *dropped}
    if no_features.issuperset(names):
        raise InputError(
            f"{file!r} must have a column left over as a feature; all of {listed(names)} have a role or are "
            "dropped. Drop fewer, or set separator if the columns were not told apart."
        )
    free = [name for name in names if name not in no_features]
    ids = [name for name in free if name not in chosen and name not in divided_by and holds_ids(cells, name)]
    if ids := ids if len(ids) < len(free) else []:
        notices.append(_id_notice(ids))
    no_features.update(ids)
    may_be_labels = [roles["target"]] if "target" in roles and settings["task"] != "regression" else []
    texts = [n for n in (*free, *may_be_labels) if n not in (*codes, *ids) and is_untyped(cells.arrays[n])]
    levels = [name for name in texts if has_levels(cells.arrays[name], name in cells.quoted)]
    codes += levels
    not_quantities = {*dropped, *ids, *codes, roles.get("id"), roles.get("group")}
    all_cells, columns, is_labelled = cells, {}, np.ones(len(cells), dtype=bool)
    with showing_numbers(cells, [name for name in names if name not in not_quantities]):
        if target := roles.get("target"):
            columns["target"], is_labelled, left_out = labelled_target(
                cells[target], target in codes, settings["task"], options
            )
            cells, notices = cells if is_labelled.all() else cells.take(is_labelled), notices + left_out
        features = typed_columns(
            cells, {n: "categorical" if n in codes else None for n in names if n not in no_features}, options
        )
        columns |= _role_columns(cells, roles, options)
    typed = features | {str(column.name): column for column in columns.values()}
    units, spelt = checked_spelling(cells, typed, options)
    texts = [
        each for name in features if is_untyped(features[name]) and is_untyped(each := cells.arrays[name])
    ]
    if any(with_one_spelling(each) is not each for each in texts):
        spelt.append(MENDED["respelt"])
    if how := cells.how + how + spelt + [f"the values of {listed(levels, 5)} are categories"] * bool(levels):
        notices.insert(0, Notice("read_as", f"In {file!r}, {'; '.join(how)}."))
    # Groups are names, however they are spelled.
    segment_kinds = {
        name: "categorical" if name in (*codes, roles.get("group")) else None for name in divided_by
    }
    labels = {role: column for role, column in columns.items() if role in ("target", "group")}
    notices += column_notices(cells, features, labels, codes)
    dates = [name for name, values in features.items() if values.dtype.kind == "M"]
    has_zones = any(isinstance(features[name].dtype, pd.DatetimeTZDtype) for name in dates)
    dates += [str(column.name) for column in columns.values() if column.dtype.kind == "M"]
    options = replace(
        options, date_format=options.date_format or proven_format([cells[name] for name in dates])
    )
    data = Data(
        # Copying joins the columns in blocks, without which a wide frame's rows are slow to take.
        pd.DataFrame(features, copy=len(features) > _WIDE),
        columns.get("target"),
        groups=columns.get("group"),
        time=columns.get("time"),
        weights=columns.get("weight"),
        ids=columns.get("id"),
        segments=pd.DataFrame(typed_columns(cells, segment_kinds, options)),
        **settings,
    )
    # Whole numbers show nothing of what a point would mean in new rows.
    is_shown = options.states_marks or any(map(has_fractions, typed.values()))
    decimal = str(options.decimal) if is_shown else None
    used = asdict(options) | {"header": options.header is not False, "decimal": decimal}
    data._origin = {"file": file, **roles, "drop": list(dict.fromkeys(dropped)), "format": used}
    data._origin |= {"rows_left_out": len(all_cells) - len(cells)}
    inferred = {
        "keeps_zones": has_zones,
        "ids": ids,
        "added": [n for n in added if n in features],
        "units": units,
    }
    inferred |= {key: words in how for key, words in MENDED.items()}
    data._origin |= {key: value for key, value in inferred.items() if value}
    data._as_written = AsWritten.of(cells, features, [*ids, *units], options)
    if len(cells) < len(all_cells):
        data._unlabelled = Unlabelled(
            all_cells.take(~is_labelled), is_labelled.cumsum()[~is_labelled], options
        )
    data._notices = notices
    return data


def _several(names: Any) -> list[Any]:
    if isinstance(names, list | tuple | set | range | pd.Index):
        return list(names)
    return [] if names is None else [names]


def _role_columns(cells: Cells, roles: dict[str, str], options: FormatOptions) -> dict[str, pd.Series]:
    readers: dict[str, Any] = {
        "group": as_groups,
        "time": lambda column: as_time(column, options),
        "weight": lambda column: as_weights(column, options),
        "id": as_text,
    }
    return {role: readers[role](cells[name]) for role, name in roles.items() if role != "target"}


def _row_number_notice(column: pd.Series) -> Notice:
    """pandas and R save their row names under no name. In a sorted file, these give the target away."""
    message = (
        f"The first column has no name, like saved row numbers, and was left out (it starts with "
        f"{listed(column.head(3))}). To use it as a feature, set keep to 1."
    )
    return Notice("unnamed_column", message)


def _id_notice(names: list[str]) -> Notice:
    message = (
        f"Left out {listed(names, 5)}: named like an id, and different in every row. To use such a column as "
        "a feature, list it under keep."
    )
    return Notice("id_left_out", message)
