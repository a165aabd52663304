"""Checks the columns that `Data` is given, and reads a target of any form."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.errors import InputError, is_number, listed, nearest, refuse
from riskgraph.estimators.inputs.frames import as_pandas
from riskgraph.estimators.inputs.spelling import loosely
from riskgraph.estimators.kaplan_meier import as_records

_INDICATORS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False),
}


def one_column(argument: str, values: Any, rows: int, complete: bool = True) -> pd.Series:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise refuse(argument, "one value a row", values, "Pass the column itself, not its name.")
    values = as_pandas(values)
    shape = np.shape(values)
    if shape not in ((rows,), (rows, 1)):
        raise refuse(
            f"{argument}'s shape", f"({rows},), one value for each row of X", shape, "Pass a single column."
        )
    if len(shape) == 2:
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.asarray(values)[:, 0]
    column = pd.Series(values).reset_index(drop=True)
    missing = np.flatnonzero(column.isna())
    if complete and len(missing):
        raise InputError(
            f"{argument} must have no missing values; got {len(missing)}, the first in row {missing[0]}. "
            "Fill them in, or leave those rows out."
        )
    return column


def check_finite(argument: str, values: np.ndarray) -> None:
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        raise refuse(argument, "finite", values[bad[0]].item(), f"Mend row {bad[0]} and any like it.")


def as_table(y: Any, rows: int, row_dimensions: tuple[Any, ...]) -> Any:
    """Any matrix as an array or a frame with its targets along the columns, and anything else as it is.

    Of an xarray object, the rows lie along one of the `row_dimensions`, which are those of X, or else along
    the first of that length. All its other dimensions together make the targets.
    """
    if sparse.issparse(y):
        return y.toarray()
    if not hasattr(y, "coords"):
        return as_pandas(y)
    if hasattr(y, "data_vars"):
        y = next(iter(y.values())) if len(y) == 1 else y.to_dataarray("variable")
    dimensions = [each for each in (*row_dimensions[:1], *y.dims) if y.sizes.get(each) == rows]
    if y.ndim == 1 or not dimensions:
        return y
    others = [each for each in y.dims if each != dimensions[0]]
    labels = [y.get_index(each).rename(each) if y.get_index(each).nlevels == 1 else None for each in others]
    if len(others) > 1 and any(each is None for each in labels):
        raise refuse("y's dimensions", "all stacked into one, or none", y.dims, "Pass y.unstack().")
    columns = pd.MultiIndex.from_product(labels) if len(others) > 1 else y.get_index(others[0])
    return pd.DataFrame(y.transpose(dimensions[0], *others).to_numpy().reshape(rows, -1), columns=columns)


def has_several_columns(y: Any) -> bool:
    return not isinstance(y, str) and len(shape := np.shape(y)) == 2 and shape[1] > 1


def one_target(y: Any, rows: int) -> np.ndarray:
    column = one_column("y", y, rows)
    if isinstance(column.dtype, pd.StringDtype):  # rows then share each label's text
        codes, labels = pd.factorize(column)
        return labels.to_numpy(object)[codes]
    values = pd.Series(column.to_numpy()).infer_objects()
    if values.dtype.kind in "biuf":
        check_finite("y", values.to_numpy())
        return values.to_numpy(copy=True)
    if pd.api.types.infer_dtype(values) != "string":
        kinds = sorted({type(value).__name__ for value in values})
        raise refuse("y", "all numbers or all text", kinds, "Convert it, for instance with y.astype(str).")
    return values.to_numpy(object)


def several_targets(y: Any, rows: int) -> tuple[np.ndarray, pd.Index]:
    """Their values, shaped (row, target), and their labels."""
    frame = pd.DataFrame(y, copy=False).infer_objects()
    if len(frame) != rows:
        way_out = "Pass y.T." if frame.shape[1] == rows else "Take both from the same rows."
        raise refuse("y's shape", f"({rows}, targets), a row for each row of X", frame.shape, way_out)
    targets = _storable(frame.columns)
    if targets.has_duplicates:
        repeated = targets[targets.duplicated()].tolist()
        raise refuse("the targets' names", "all different", repeated, "Rename them, or leave the copies out.")
    if len(missing := np.argwhere(frame.isna().to_numpy())):
        names = listed(targets[np.unique(missing[:, 1])].tolist(), 3)
        raise InputError(
            f"y must have no missing values; got {len(missing):,}, of {names}, the first in row "
            f"{missing[0, 0]}. Fill them in, or leave those rows or targets out."
        )
    if all(isinstance(each, np.dtype) and each.kind in "biuf" for each in set(frame.dtypes.tolist())):
        values = frame.to_numpy(np.result_type(*set(frame.dtypes.tolist())))
    else:
        columns = zip(targets.tolist(), frame.items(), strict=True)
        values = np.column_stack([_numbers(name, column) for name, (_, column) in columns])
    if len(bad := np.argwhere(~np.isfinite(values))):
        check_finite(f"the target {targets.tolist()[bad[0, 1]]!r}", values[:, bad[0, 1]])
    return np.array(values, np.int64 if values.dtype.kind in "biu" else None, order="C"), targets


def _numbers(name: Any, column: pd.Series) -> np.ndarray:
    values = pd.Series(column.to_numpy()).infer_objects()
    if values.dtype.kind in "biuf":
        return values.to_numpy()
    if (marks := as_marks(values)).hasnans:
        way_out = "Give each class a column of 0 and 1, as pandas.get_dummies does, or study it by itself."
        raise refuse(f"the target {name!r}", "numbers, or yes and no", values.unique()[:5].tolist(), way_out)
    return marks.to_numpy(bool)


def _storable(labels: pd.Index) -> pd.Index:
    """Numbers and dates stay what they are, and any other label is text."""
    if isinstance(labels, pd.MultiIndex):
        levels = [_storable(labels.get_level_values(level)) for level in range(labels.nlevels)]
        return pd.MultiIndex.from_arrays(levels)
    labels, name = labels.infer_objects(), None if labels.name is None else str(labels.name)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iufM":
        return pd.Index(labels.to_numpy("datetime64[ns]" if labels.dtype.kind == "M" else None), name=name)
    return pd.Index(list(map(str, labels)), dtype=object, name=name)


def as_marks(column: pd.Series) -> pd.Series:
    """True and false, however they are spelt, and missing for anything else."""
    codes, values = pd.factorize(column)
    if column.dtype.kind in "iuf":  # quantities may have as many values as rows
        marks = pd.array(values == 1, "boolean")
        marks[np.asarray((values != 0) & (values != 1))] = pd.NA
    else:
        marks = pd.array([_INDICATORS.get(loosely(str(each))) for each in values.tolist()], "boolean")
    return pd.Series(marks.take(codes, allow_fill=True), column.index, name=column.name)


def has_records(y: Any) -> bool:
    return bool(getattr(getattr(y, "dtype", None), "names", None))


def survival_target(y: Any, event: Any, positive: Any, rows: int) -> np.ndarray:
    """In scikit-survival's form. Any `positive` is the value of `event` that marks an event."""
    names: tuple[str, ...] = ("event", "time")
    if has_records(y):
        if event is not None:
            raise InputError("event must be left out beside a structured y, which has its own. Drop one.")
        names = tuple(sorted(y.dtype.names, key=lambda name: y.dtype[name].kind != "b"))
        if len(names) != 2 or [y.dtype[name].kind == "b" for name in names] != [True, False]:
            rule, way_out = "a boolean event and a duration", "Pass rg.Data(X, durations, event=observed)."
            raise refuse("the fields of a structured y", rule, y.dtype, way_out)
        event, y = (y[name] for name in names)
    if y is None or has_several_columns(y):
        rule = "one duration a row, beside an event"
        raise refuse("y", rule, None if y is None else np.shape(y), "Pass the column of durations.")
    durations = pd.Series(one_column("y", y, rows).to_numpy()).infer_objects()
    durations = durations / pd.Timedelta(days=1) if durations.dtype.kind == "m" else durations
    if durations.dtype.kind not in "iuf":
        way_out = "For dates, subtract the start from the end."
        raise refuse("the durations", "numbers or time spans", str(durations[0]), way_out)
    check_finite("the durations", values := durations.to_numpy(float))
    if values[row := values.argmin()] < 0:
        raise refuse("the durations", "0 or more", values[row].item(), f"Mend row {row} and any like it.")
    return as_records(values, as_events(one_column("event", event, rows), positive), names)


def as_events(column: pd.Series, positive: Any) -> np.ndarray:
    """Which rows ended in the event. The command line gives `positive` as text, whatever the values are."""
    marks = as_marks(column)
    if not marks.hasnans and (side := positive is None or _INDICATORS.get(_code(positive))) is not None:
        return marks.to_numpy(bool) == side
    codes, values = pd.factorize(column)
    if positive is None:
        rule = "1 or True where the event was seen, and 0 or False where the row was censored"
        way_out = "Set positive to the value that marks an event; any other then counts as censored."
        raise refuse("event", rule, sorted(values.tolist(), key=str), way_out)
    if not (is_event := np.array([_code(each) == _code(positive) for each in values.tolist()])).any():
        raise refuse("positive", "one of the event's values", positive, nearest(positive, values.tolist()))
    return is_event[codes]


def _code(value: Any) -> str:
    """The same for 2 and 2.0, and for Dead and dead, or a slip would count as censored."""
    return loosely(str(value)).removesuffix(".0")


def checked_horizon(horizon: Any) -> Any:
    """A duration, or a list of them."""
    each = list(horizon) if np.ndim(horizon) == 1 else [horizon]
    each = [pd.Timedelta(one) / pd.Timedelta(days=1) if _is_span(one) else one for one in each]
    if not each or not all(is_number(one) and 0 < one < np.inf for one in each):
        raise refuse("horizon", "a duration above 0, or a list of them", horizon, "Try horizon=365.")
    return list(map(float, each)) if np.ndim(horizon) else float(each[0])


def _is_span(value: Any) -> bool:
    return isinstance(value, np.timedelta64) or hasattr(value, "total_seconds")
