"""`rg.read`: from files to `Data`.

`files.py` finds the files and parses them into `Cells`. `roles.py` decides what each column is for,
`targets.py` and `columns.py` type them, and `oddities.py` says what the user should know about them.
`large/` does the same for Parquet files that are too large to load, a column at a time.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.targets import KINDS, TargetKind
from riskgraph.describe.reading.cells import MENDED, Cells
from riskgraph.describe.reading.columns import (
    proving_marks,
    typed_columns,
    with_one_spelling,
    without_missing,
)
from riskgraph.describe.reading.dates import proven_format
from riskgraph.describe.reading.files import SVMLIGHT, read_table
from riskgraph.describe.reading.format_options import POINT_UNLESS_UNCLEAR, FormatOptions
from riskgraph.describe.reading.large.features import Features, partitioned_features
from riskgraph.describe.reading.large.table import CellsInPlace
from riskgraph.describe.reading.new_rows import AsWritten, Unlabelled
from riskgraph.describe.reading.numbers import checked_spelling, has_fractions
from riskgraph.describe.reading.oddities import column_notices, oddities_of
from riskgraph.describe.reading.roles import (
    ColumnUses,
    as_role,
    choose_features,
    find_column,
)
from riskgraph.describe.reading.sources import as_path, shown_name
from riskgraph.describe.reading.targets import read_target
from riskgraph.errors import Notice, listed, refuse
from riskgraph.estimators.inputs.spelling import is_untyped

_WIDE = 50


def read(
    path: str | os.PathLike[str],
    *,
    target: str | int | Sequence[str | int] | None = None,
    event: str | int | None = None,
    horizon: Any = None,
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
    target : str, int or list of them, optional
        The column to predict, or several that hold numbers or 0/1 labels. For survival it is the durations.
        Leave it out for density estimation.
    event : str or int, optional
        For survival: a column with 1, true or yes where the duration ended in the event, and 0, false or no
        where the row was censored. For other codes, set `positive` to that of the event.
    horizon : number or list, optional
        For survival: the duration up to which curves are scored, or a list of all the times, as in `Data`.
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
        For survival it is the code of the event, and any other counts as censored.
    task : {"classification", "regression", "density", "survival"}, optional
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
        The most data to load, decompressed. By default it is a quarter of the memory. The features of a large
        Parquet table are not loaded, and do not count.

    Returns
    -------
    Data
        With the features in a pandas frame. Those of a large Parquet table stay in their files, for the
        workers to read.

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
    target_kind = KINDS.get(str(task))  # `Data` refuses a task that is none of these
    given = {"event": event, "group": group, "time": time, "weight": weight, "id": id}
    listing = {"target": target, "drop": drop, "keep": keep, "categorical": categorical, "segments": segments}
    lists = {option: _several(names) for option, names in listing.items()}
    _check_question(target, lists["target"], event)
    settings = {"positive": positive, "horizon": horizon, "task": task, "copies": copies}
    named = [*given.values(), *(name for names in lists.values() for name in names)]
    as_written = [group, id, time, *lists["categorical"], *lists["segments"]]
    as_data = partial(_as_data, shown_name(path), given, lists, target_kind, settings)
    return read_table(path, options, max_gb, named, as_written, as_data, may_stay=True)


def _check_question(target: Any, targets: list[Any], event: Any) -> None:
    if event is not None and len(targets) != 1:
        way_out = "Name the time until the event as the target; the option time only puts rows in order."
        raise refuse("target", "one column of durations, beside an event", target, way_out)
    if target is not None and not targets:
        raise refuse("target", "one column or more", target, "Name it, or leave it out to fit a density.")


def has_own_target(path: str) -> bool:
    return not set(PurePosixPath(shown_name(path).lower()).suffixes).isdisjoint(SVMLIGHT)


def _as_data(
    file: str,
    given: dict[str, Any],
    lists: dict[str, Any],
    target_kind: TargetKind | None,
    settings: dict[str, Any],
    cells: Cells,
    options: FormatOptions,
) -> Data:
    # Find the columns that the options name, and the features among the rest.
    roles = {role: find_column(role, name, cells, file) for role, name in given.items() if name is not None}
    found = {option: [find_column(option, name, cells, file) for name in lists[option]] for option in lists}
    if not found["target"] and has_own_target(file) and (target_kind is None or target_kind.has_target):
        found["target"] = [name for name in cells.arrays if name.partition(" ")[0] == "target"]
    uses = ColumnUses(
        found["target"], roles, found["drop"], found["keep"], found["categorical"], found["segments"]
    )
    if isinstance(options.missing, dict):
        codes = {find_column("missing", name, cells, file): each for name, each in options.missing.items()}
        options = replace(options, missing=codes)
    uses.check()
    cells = all_cells = without_missing(cells, options, [*uses.dropped, roles.get("id"), roles.get("group")])
    notices = choose_features(cells, uses, file, options.header is not False, target_kind)

    # Type them, the target first: the rows that lack it are left out.
    no_quantities = {*uses.dropped, *uses.ids, *uses.categorical, roles.get("id"), roles.get("group")}
    with proving_marks(cells, [name for name in cells.arrays if name not in no_quantities], options):
        target = read_target(cells, uses, target_kind, settings["positive"], options)
        is_labelled = target.is_labelled
        cells = cells if is_labelled.all() else cells.take(is_labelled)
        notices += target.notices
        kinds = {name: "categorical" if name in uses.categorical else None for name in uses.features}
        X, features, oddities, shows_fractions = (
            partitioned_features(cells, kinds, options, len({*uses.targets, *roles.values(), *uses.segments}))
            if isinstance(cells, CellsInPlace)
            else _loaded_features(cells, kinds, options)
        )
        columns = {role: as_role(role, cells[roles[role]], options) for role in roles if role != "event"}
    beside = [*target.targets, *columns.values()]

    # Say what was inferred, and what is odd.
    typed = features | {str(column.name): column for column in beside}
    units, spelt = checked_spelling(cells, typed, options)
    how = cells.how + spelt + target.how
    texts = (cells.arrays[n] for n in features if is_untyped(features[n]) and is_untyped(cells.specimen(n)))
    if any(with_one_spelling(each) is not each for each in texts):
        how.append(MENDED["respelt"])
    if uses.levels:
        how.append(f"the values of {listed(uses.levels, 5)} are categories")
    if how:
        notices.insert(0, Notice("read_as", f"In {file!r}, {'; '.join(how)}."))
    notices += column_notices(oddities, target.targets, columns.get("group"), uses.categorical)

    dates = [name for name, values in features.items() if values.dtype.kind == "M"]
    dates += [str(column.name) for column in beside if column.dtype.kind == "M"]
    if options.date_format is None:
        written_dates = (cells[name] for name in dates if cells.specimen(name).dtype.kind != "M")
        options = replace(options, date_format=proven_format(written_dates))
    # Groups are names, however they are spelled.
    kinds = {
        n: "categorical" if n in (*uses.categorical, roles.get("group")) else None for n in uses.segments
    }
    data = Data(
        X,
        target.y,
        event=target.event,
        groups=columns.get("group"),
        time=columns.get("time"),
        weights=columns.get("weight"),
        ids=columns.get("id"),
        segments=pd.DataFrame(typed_columns(cells, kinds, options)),
        **settings | ({} if target.event is None else {"positive": None}),
    )
    data._notices = notices
    # Each row's place in the file, as pandas would number it.
    data._index = pd.RangeIndex(len(data)) if is_labelled.all() else pd.Index(np.flatnonzero(is_labelled))

    # Keep what is needed to read other rows alike. Whole numbers show nothing of what a point would mean.
    is_shown = options.states_marks or shows_fractions or any(map(has_fractions, beside))
    stated = {"header": options.header is not False, "decimal": str(options.decimal) if is_shown else None}
    inferred = {
        "keeps_zones": any(isinstance(values.dtype, pd.DatetimeTZDtype) for values in features.values()),
        "ids": uses.ids,
        "added": [name for name in uses.added if name in features],
        "units": units,
        **{key: words in how for key, words in MENDED.items()},
    }
    data._origin = {
        "file": file,
        **({"target": ", ".join(uses.targets)} if uses.targets else {}),
        **({"targets": uses.targets} if len(uses.targets) > 1 else {}),
        **roles,
        "drop": list(dict.fromkeys(uses.dropped)),
        "format": asdict(options) | stated,
        "rows_left_out": len(all_cells) - len(cells),
        **{key: value for key, value in inferred.items() if value},
    }
    # Dates and plain fractions have no other reading, and their text would only take memory.
    written = [n for n, values in features.items() if values.dtype.kind not in "Mf" and not cells.is_plain(n)]
    data._as_written = AsWritten(cells.only([*uses.ids, *units, *written]), options)
    if not is_labelled.all():
        rows_before = is_labelled.cumsum()[~is_labelled]
        data._unlabelled = Unlabelled(all_cells.take(~is_labelled), rows_before, options)
    return data


def _loaded_features(cells: Cells, kinds: dict[str, str | None], options: FormatOptions) -> Features:
    columns = typed_columns(cells, kinds, options)
    return Features(
        # Copying joins the columns in blocks, without which a wide frame's rows are slow to take.
        pd.DataFrame(columns, copy=len(columns) > _WIDE),
        columns,
        {name: oddities_of(cells, name, values, bool(kinds[name])) for name, values in columns.items()},
        any(map(has_fractions, columns.values())),
    )


def _several(names: Any) -> list[Any]:
    if isinstance(names, set):  # which has another order in each process
        return sorted(names, key=str)
    if isinstance(names, list | tuple | range | pd.Index | np.ndarray):
        return np.ravel(names).tolist() if isinstance(names, np.ndarray) else list(names)
    return [] if names is None else [names]
