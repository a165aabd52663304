"""Columns that divide the rows into segments, as the user gave them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.source import FeatureSource
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.estimators.inputs.frames import as_pandas
from riskgraph.estimators.inputs.spelling import as_text

UNNAMED = "segment"


def segment_frame(given: Any, source: FeatureSource, rows: int) -> pd.DataFrame | None:
    """From a frame, a dict of columns, one column, or the names of some of X's columns."""
    given = as_pandas([given] if isinstance(given, str) else given)
    if isinstance(given, list | tuple | pd.Index) and _are_names(list(given), source.names, rows):
        for name in given:
            check_choice("segments", name, source.names or (), "columns of X")
        X = source.only_named(dict.fromkeys(given)).take_all()
        columns = [(name, X[name]) for name in dict.fromkeys(given)]
    elif isinstance(given, pd.DataFrame | Mapping):
        columns = list(given.items())
    elif getattr(given, "ndim", 1) == 2:
        columns = [(f"{UNNAMED} {place + 1}", column) for place, column in enumerate(given.T)]
    else:
        columns = [(name_of(given), given)]
    names = [str(name) for name, _ in columns]
    if len(set(names)) < len(names):
        raise refuse("segments", "columns with distinct names", names, "Rename them, or give each once.")
    found = {str(name): segment_column("segments", values, rows) for name, values in columns}
    return pd.DataFrame(found) if found else None


def joined_segments(
    training: pd.DataFrame | None, test: pd.DataFrame | None, test_source: FeatureSource
) -> pd.DataFrame | None:
    """Of the data and of a separate test set, which may hold them among its features instead."""
    if training is None and test is None:
        return None
    if training is None:
        raise InputError("Holdout's data has segments, so the training data must too. Give both the same.")
    given = {} if test is None else dict(test.items())
    others = [name for name in training if name not in given]
    if lacking := [name for name in others if name not in (test_source.names or ())]:
        raise InputError(
            f"Holdout's data must have the segments of the training data; it lacks {lacking[0]!r}. Give both "
            "the same segments."
        )
    features, columns = test_source.only_named(others).take_all() if others else {}, {}
    for name, column in training.items():
        more = segment_column("segments", (given if name in given else features)[name], test_source.shape[0])
        columns[name] = pd.concat([column, more], ignore_index=True)
    return pd.DataFrame(columns)


def name_of(values: Any) -> str:
    name = getattr(values, "name", None)
    return UNNAMED if name is None or name == "" else str(name)


def segment_column(argument: str, values: Any, rows: int) -> pd.Series:
    """Numbers, dates by their own clock, or categories of text. Any of them may be missing."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, str | Mapping | set) or not hasattr(values, "__len__"):
        raise refuse(argument, "one value a row", values, "Pass the column itself, such as table['region'].")
    if (shape := getattr(values, "shape", (len(values),))) != (rows,):
        rule = f"({rows},), one value for each row of the data"
        raise refuse(f"The shape of {argument}", rule, shape, "Pass a whole column, such as table['region'].")
    column = pd.Series(values).reset_index(drop=True).infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _as_categories(column.cat.codes.to_numpy(), column.cat.categories)
    if column.dtype.kind in "iuf":
        return column.astype(np.int64 if column.dtype.kind in "iu" and column.notna().all() else float)
    if column.dtype.kind == "M":
        dates = pd.Series(pd.DatetimeIndex(column).tz_localize(None))
        if dates.dropna().dt.year.between(1678, 2261).all():  # beyond these, nanoseconds wrap round
            return dates.astype("datetime64[ns]")
    return _as_categories(*pd.factorize(as_text(column), sort=True))


def _are_names(given: list[Any], names: list[Any] | None, rows: int) -> bool:
    if names is None or not all(isinstance(each, str | int) for each in given):
        return False
    if len(given) == rows:
        return len(set(given)) == rows and set(given) <= set(names)
    return len(given) <= len(names)


def _as_categories(codes: np.ndarray, levels: pd.Index) -> pd.Series:
    """In the order of `levels`. Two that are spelled alike become one."""
    merged, texts = pd.factorize(as_text(pd.Series(levels, dtype=object)))
    return pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[codes], texts.astype(object)))
