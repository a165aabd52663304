"""What the user knows a run's rows by: their index, ids, groups and times, in the types that they had.

Each is stored as an Arrow file, which keeps pandas' types and needs no unpickling.
"""

import ast
import logging
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import as_times
from riskgraph.describe.data.table import Table
from riskgraph.estimators.inputs.zones import Zone, zone_of
from riskgraph.keep.results.scheme_results import StoredData
from riskgraph.keep.store.stored_run import StoredGroup, StoredRun
from riskgraph.keep.store.writer import RunWriter

_GROUP = "labels"
# Arrow gives these objects back as they were. It would turn tuples into arrays, and refuses mixed types.
_PLAIN_OBJECTS = ("string", "bytes", "integer", "floating", "boolean", "decimal", "date", "datetime", "time")
_VALUES, _LITERALS = "values", "literals"


def write_labels(writer: RunWriter, table: Table) -> None:
    """Only what the group `data` does not tell: of times, often just their type, and of a range its ends."""
    assert table.labels is not None
    index, columns = table.labels.index, dict(table.labels.columns)
    if table.time is None:
        columns.pop("time", None)
    elif "time" in columns and columns["time"].dtype.kind in "iufM":
        columns["time"] = columns["time"].iloc[:0]
    elif table.zone is not None and pd.api.types.infer_dtype(columns["time"]) == "datetime":
        # Arrow would give them all the first one's offset, in summer as in winter.
        columns["time"] = pd.Series(dtype=pd.DatetimeTZDtype(tz=table.zone))
    if "id" in columns and table.ids is not None and _is_whole_text(columns["id"]):
        del columns["id"]
    if table.group_names is not None:
        columns["group"] = pd.Series(table.group_names)
    facts: dict[str, Any] = {"first_row": len(table) - len(index), "names": list(map(_literal, index.names))}
    if isinstance(index, pd.RangeIndex):
        facts["range"] = [index.start, index.step]
    else:
        columns |= {f"index_{n}": pd.Series(index.get_level_values(n)) for n in range(index.nlevels)}
    if table.labels.roles and table.time is not None:  # only the plot of forecasts uses them
        facts["roles"] = table.labels.roles
    if columns or facts != {"first_row": 0, "names": ["None"], "range": [0, 1]}:
        variables = {name: (f"byte_of_{name}", _packed(column)) for name, column in columns.items()}
        writer.group(_GROUP, variables, {}, **facts)


def read_labels(data: StoredData, stored: StoredRun, rows: np.ndarray) -> tuple[pd.Index, dict[str, Any]]:
    """Of some rows: the index, and any "id", "group" and "time".

    A run of an earlier release has their positions, and its ids as text.
    """
    columns = {"id": data["id"][rows]} if "id" in data else {}
    if (group := stored.groups.get(_GROUP)) is None:
        return pd.Index(rows), columns
    places = rows - group.attrs["first_row"]
    if "id" in group:
        columns["id"] = _unpacked(group, "id").array.take(places)
    if "group" in group:
        columns["group"] = _unpacked(group, "group").array.take(data["group"][rows])
    if "time" in group:
        times = _unpacked(group, "time")
        columns["time"] = times.array.take(places) if len(times) else _typed(data["time"][rows], times.dtype)
    names = list(map(ast.literal_eval, group.attrs["names"]))
    if "range" in group.attrs:
        start, step = group.attrs["range"]
        return pd.Index(start + step * places, name=names[0]), columns
    levels = [_unpacked(group, f"index_{level}") for level in range(len(names))]
    if len(levels) == 1:
        return pd.Index(levels[0], tupleize_cols=False).take(places).set_names(names), columns
    return pd.MultiIndex.from_arrays(levels, names=names).take(places), columns


def own_index(data: StoredData, stored: StoredRun) -> pd.Index | None:
    """That of all the rows; None if it is only their positions, or some rows have none."""
    if _GROUP not in stored or stored.groups[_GROUP].attrs["first_row"]:
        return None
    index = read_labels(data, stored, np.arange(data.metadata.rows))[0]
    return None if index.equals(pd.RangeIndex(len(index))) else index


def read_zone(stored: StoredRun) -> tuple[Zone, bool]:
    """The zone of the times, and whether the run can tell. One of an earlier release cannot."""
    if (group := stored.groups.get(_GROUP)) is None or "time" not in group:
        return None, False
    if len(times := _unpacked(group, "time")):
        return as_times("time", times)[1], True
    return (zone_of(times, times), True) if times.dtype.kind == "M" else (None, False)


def column_name(stored: StoredRun, role: str) -> str:
    """What the user called the "target" or the "group", or else that word."""
    group = stored.groups.get(_GROUP)
    return str(({} if group is None else group.attrs.get("roles", {})).get(role, role))


def _is_whole_text(column: pd.Series) -> bool:
    return pd.api.types.is_string_dtype(column) and not column.hasnans


def _typed(times: np.ndarray, dtype: Any) -> Any:
    """From numbers, or from dates in UTC."""
    has_zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) is not None
    return (pd.Series(times).dt.tz_localize("UTC") if has_zone else pd.Series(times)).astype(dtype).array


def _packed(column: pd.Series) -> np.ndarray:
    import pyarrow as pa  # slow to import, and most runs have no labels

    table = None
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if values.dtype != object or pd.api.types.infer_dtype(values) in _PLAIN_OBJECTS:
        try:
            table = pa.Table.from_pandas(column.to_frame(_VALUES), preserve_index=False)
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            logging.getLogger("riskgraph").info("Row labels are stored as Python writes them: %r", error)
    if table is None:
        table = pa.table({_LITERALS: list(map(_literal, column))})
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as file:
        file.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _unpacked(group: StoredGroup, name: str) -> pd.Series:
    import pyarrow as pa

    table = pa.ipc.open_file(pa.py_buffer(group.load(name))).read_all()
    if _LITERALS in table.column_names:
        return pd.Series(list(map(ast.literal_eval, table[_LITERALS].to_pylist())), dtype=object)
    return table.to_pandas(integer_object_nulls=True)[_VALUES]


def _literal(value: Any) -> str:
    """As Python writes it if that can be read back, and else its text."""
    if isinstance(value, tuple):
        return f"({''.join(f'{_literal(each)},' for each in value)})"
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and np.isnan(value)):
        return "None"
    is_plain = type(value) in (str, bytes, int, bool) or (type(value) is float and np.isfinite(value))
    return repr(value if is_plain else str(value))
