"""The columns that a run stores to divide its rows into segments."""

from typing import Any

import pandas as pd

from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter

_GROUP = "segments"


def write_segments(writer: RunWriter, columns: pd.DataFrame | None) -> None:
    """The arrays are numbered, since a column's name need not be a valid name in a store."""
    if columns is None:
        return
    variables: dict[str, Any] = {}
    for place, (_, column) in enumerate(columns.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            variables[f"label_{place}"] = (f"level_{place}", column.cat.categories.to_numpy(object))
            column = column.cat.codes
        variables[f"column_{place}"] = ("row", column.to_numpy(copy=True))
    writer.group(_GROUP, variables, {}, names=list(columns))


def segment_names(stored: StoredRun) -> list[str]:
    return list(stored.groups[_GROUP].attrs["names"]) if _GROUP in stored else []


def read_segment(stored: StoredRun, name: str) -> pd.Series:
    group, place = stored.groups[_GROUP], segment_names(stored).index(name)
    values = group.load(f"column_{place}")
    if f"label_{place}" in group:
        return pd.Series(pd.Categorical.from_codes(values, group.load(f"label_{place}")))
    return pd.Series(values)
