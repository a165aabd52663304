"""Reads a table from a file and gives each column its role."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.data.columns import as_kind, as_numbers, as_target, as_text, guess_kind
from riskgraph.data.data import Data
from riskgraph.data.features import column_kind
from riskgraph.data.files import is_typed, load_frame
from riskgraph.errors import InputError, check_choice, listed, refuse
from riskgraph.notices import Notice


def read(
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    id: str | None = None,
    drop: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    positive: Any = None,
    task: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
) -> Data:
    """Read a CSV, TSV or Parquet file. Columns that are given no role and not dropped are the features.

    `categorical` names columns of numbers that are codes and not quantities. Rows with no target are
    left out, with a notice.
    """
    if not isinstance(path, str | os.PathLike):
        raise refuse("path", "a file's path", type(path).__name__, "For data in memory, use rg.Data.")
    check_choice("decimal", decimal, ".,", "'.' or ','")
    path = os.fspath(path)
    frame = load_frame(path, encoding)
    roles = {"target": target, "group": group, "time": time, "weight": weight, "id": id}
    roles = {role: name for role, name in roles.items() if name is not None}
    drop, categorical = _names(drop), _names(categorical)
    asked = [*roles.items(), *(("drop", n) for n in drop), *(("categorical", n) for n in categorical)]
    for argument, name in asked:
        check_choice(argument, name, frame.columns, f"a column of {os.path.split(path)[1]}")
    if target is not None and [*roles.values(), *drop].count(target) > 1:
        raise refuse("target", "a column with no other role", target, "Take it out of the other options.")

    features = [name for name in frame.columns if name not in (*roles.values(), *drop)]
    for name in categorical:
        frame[name] = as_text(frame[name])
    if not is_typed(path):
        for name in {*features, time} - {None, *categorical}:
            frame[name] = as_kind(frame[name], guess_kind(frame[name], decimal), decimal)
        if weight is not None:
            frame[weight] = as_numbers(frame[weight], decimal)
        if target is not None and target not in categorical:
            frame[target] = as_target(frame[target], decimal)

    frame, notices = _labelled_rows(frame, target)
    data = Data(
        frame[features].reset_index(drop=True),
        None if target is None else frame[target],
        groups=None if group is None else frame[group],
        time=None if time is None else frame[time],
        weights=None if weight is None else frame[weight],
        ids=None if id is None else frame[id],
        positive=positive,
        task=task,
    )
    data._origin = {"file": os.path.split(path)[1], **roles, "drop": drop}
    data._notices = notices
    return data


def read_new_rows(
    path: str, columns: dict[str, str], id: str | None, decimal: str, encoding: str
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The features, typed as `columns` were in training, and the ids if they are there."""
    check_choice("decimal", decimal, ".,", "'.' or ','")
    frame = load_frame(path, encoding)
    missing = [name for name in columns if name not in frame.columns]
    if missing:
        raise InputError(
            f"{path!r} must have every column that the model was trained on; it lacks {listed(missing)} "
            f"and has {listed(frame.columns)}. Add or rename them."
        )
    ids = frame.get(id)
    for name, kind in columns.items():
        if not is_typed(path) or column_kind(frame[name]) != kind:
            frame[name] = as_kind(as_text(frame[name]), kind, decimal)
    return frame[list(columns)], ids


def _names(names: Any) -> list[str]:
    return (
        list(names) if isinstance(names, list | tuple | set | pd.Index) else [] if names is None else [names]
    )


def _labelled_rows(frame: pd.DataFrame, target: str | None) -> tuple[pd.DataFrame, list[Notice]]:
    if target is None or frame[target].notna().all():
        return frame, []
    unlabelled = np.flatnonzero(frame[target].isna()) + 1
    if len(unlabelled) == len(frame):
        raise refuse("target", "a column with values", target, "It is empty; name another.")
    message = (
        f"{len(unlabelled)} of {len(frame)} rows have no {target!r} and were left out (data rows "
        f"{listed(unlabelled.tolist(), 5)}). Fill the target in to use them."
    )
    return frame[frame[target].notna()], [Notice("missing_target", message)]
