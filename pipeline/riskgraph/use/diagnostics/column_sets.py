"""The columns whose importance is asked for, and the data without them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.describe.data.column_edits import only_columns, with_donated_columns
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.anatomy import is_a, parameters, parts
from riskgraph.errors import is_whole, nearest, refuse
from riskgraph.estimators.inputs.frames import as_pandas, column_names, dimensions, is_frame

ColumnSets = dict[str, tuple[int, ...]]

_MOST_UNNAMED = 1000
_WAY_OUT = "Try ['age', 'job'], or {'person': ['age', 'job']} to measure the two together."
_KNOWN_PACKAGES = ("sklearn", "riskgraph", "lightgbm", "xgboost")
# Parameters that may list columns, or hold a value for each.
_BY_COLUMN = re.compile(r"feature|categor|monoton|mc$|interaction|length_scale|bin|_init|^w$")


def column_labels(X: Any) -> list[str]:
    """A matrix's columns are named as scikit-learn names them."""
    return list(map(str, column_names(X))) if is_frame(X) else [f"x{place}" for place in range(X.shape[1])]


def column_sets(X: Any, given: Any) -> ColumnSets:
    """By each set's name, the places of its columns."""
    if dimensions(X) != 2:
        way_out = "Put the features in a frame, where a text can be one column."
        raise refuse("X", "a table with columns, for their importance", type(X).__name__, way_out)
    labels = column_labels(X)
    known: dict[Any, int] = {name: place for place, name in enumerate(labels)}
    known |= {
        name: place for place, name in enumerate(column_names(X) if is_frame(X) else range(len(labels)))
    }

    def places(names: Any) -> tuple[int, ...]:
        is_several = pd.api.types.is_list_like(names) and not (isinstance(names, tuple) and names in known)
        names = list(names) if is_several else [names]
        if not names or not all(map(pd.api.types.is_hashable, names)):
            raise refuse("columns", "a list of columns, or a dict of such lists", given, _WAY_OUT)
        for name in names:
            if name not in known or isinstance(name, bool | np.bool_):
                way_out = nearest(name, labels)
                way_out = "Give a frame's columns by name." if is_whole(name) and is_frame(X) else way_out
                raise refuse("each of columns", "a column of the features", name, way_out)
        return tuple(dict.fromkeys(known[name] for name in names))

    if isinstance(given, Mapping):
        if not given or not all(isinstance(name, str) for name in given):
            raise refuse("columns", "one set or more, each named by a text", given, _WAY_OUT)
        return {name: tuple(sorted(places(names))) for name, names in given.items()}
    if given is None and len(labels) > _MOST_UNNAMED:
        rule = f"given, when there are over {_MOST_UNNAMED:,} (here {len(labels):,})"
        raise refuse("columns", rule, given, "Name some of them, or sets such as {'first': range(100)}.")
    return {labels[place]: (place,) for place in (range(len(labels)) if given is None else places(given))}


def takes_any_columns(estimator: Any, fit_arguments: dict[str, Any]) -> bool:
    """Whether it is known to pick no column by name or place, which would fail or shift if one were gone."""
    for part in parts(estimator).values():
        if type(part).__module__.partition(".")[0] not in _KNOWN_PACKAGES:
            return False
        if is_a(part, "sklearn.compose", "ColumnTransformer") or is_a(
            part, "sklearn.frozen", "FrozenEstimator"
        ):
            return False
    if any(
        not name.endswith("positive") for name in fit_arguments
    ):  # such as eval_set, which has all the columns
        return False
    return not any(
        _may_follow_columns(name.rpartition("__")[2], value) for name, value in parameters(estimator).items()
    )


def _may_follow_columns(name: str, value: Any) -> bool:
    if name in ("func", "metric_params") or name.endswith("_constraints"):
        return value is not None
    if name in ("k", "n_components", "max_features", "n_features_to_select"):
        return is_whole(value)  # it may be more than the columns that are left
    is_text_of_places = isinstance(value, str) and bool(re.search(r"\d,|name:|^\d+$", value))
    return bool(_BY_COLUMN.search(name)) and (pd.api.types.is_list_like(value) or is_text_of_places)


def without_columns(table: Table, places: tuple[int, ...], keeps_shape: bool) -> Table:
    """If it `keeps_shape`, the columns stay, with one value in all rows."""
    X = table.X
    if not keeps_shape:
        return replace(
            table, X=only_columns(X, [place for place in range(X.shape[1]) if place not in places])
        )
    donor = 0
    if not sparse.issparse(X):  # an imputer would remove a column that is all missing
        donor = int(np.asarray(pd.isna(as_pandas(only_columns(X, places)))).sum(axis=1).argmin())
    return replace(table, X=with_donated_columns(X, X, np.full(len(table), donor), places))
