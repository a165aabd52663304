"""The user's data, checked once."""

import copy
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.dimensions import rows_first, target_frame
from riskgraph.describe.data.features import count_rows, take
from riskgraph.describe.data.lazy import computed
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.partitions import Partitions
from riskgraph.describe.data.segments import segment_frame
from riskgraph.describe.data.source import FeatureSource, InMemory
from riskgraph.describe.data.target_columns import (
    as_table,
    check_finite,
    checked_horizon,
    has_records,
    has_several_columns,
    one_column,
    one_target,
    several_targets,
    survival_target,
)
from riskgraph.describe.data.targets import KINDS, SURVIVAL, GivenTarget, TargetKind
from riskgraph.errors import check_choice, refuse
from riskgraph.estimators.inputs.frames import as_features
from riskgraph.estimators.inputs.labelled import is_xarray
from riskgraph.estimators.inputs.zones import Zone, zone_of


@dataclass(frozen=True, eq=False)
class RowLabels:
    """What the user knows rows by: their `index`, and in `columns` any "id" and "time" as they were given.

    `roles` has the names of the "target" and "group" columns, if they had any.
    """

    index: pd.Index
    columns: dict[str, pd.Series]
    roles: dict[str, str]


class Data:
    """Features and a target, with what is known of how the rows relate.

    Everything is matched by position, not by a pandas index. That of `X`, or else of `y`, labels the rows of
    `Run.predictions`.

    Parameters
    ----------
    X : frame, array, sparse matrix or list
        The features, one row for each example: a pandas or polars frame, an Arrow table, an array, a
        sparse matrix, a list of texts or a precomputed kernel. Estimators get the same kind of container,
        or of xarray a frame. A large Dask or xarray object stays where it is, and the workers read it.
    y : array-like, optional
        The target. Leave it out for density estimation. If it is shaped (rows, 1), estimators get it so.
        Several numbers or several 0/1 labels are a frame, a matrix, or an xarray array or Dataset, whose
        labels are kept, less any target that it has no value for. For survival it is the durations, or
        scikit-survival's structured array.
    event : array-like, optional
        For survival: 1 or `True` where the duration ended in the event, and 0 or `False` where the row was
        censored. For other codes, set `positive` to that of the event, or to a list of them.
    horizon : number or list, optional
        For survival: the duration up to which Uno's concordance and the integrated Brier score go, or a
        list of all the times at which curves are scored. By default, a tenth of the rows outlast it.
    groups : array-like, optional
        A group for each row, such as its patient. No group is split between training and test.
    time : array-like, optional
        A number or date for each row. Training rows then always precede test rows. Dates with a time
        zone follow that zone's calendar.
    weights : array-like, optional
        A weight for each row, which counts in fitting and in scoring.
    positive : label, optional
        The class that scores such as F1 are about. Of two, it is by default 1 or `True`, or else the rarer.
    task : {"classification", "regression", "density", "survival"}, optional
        By default it follows from the estimators, and then from the target.
    ids : array-like, optional
        A name for each row, kept with the predictions.
    segments : frame, dict, array-like or column names, optional
        Columns by which to break the results down, such as a region, or the names of such columns of `X`.
        They are stored with the run for `Run.estimate(by=)` and the report, and change no fit or split.
    copies : {"together", "independent"}, optional
        Whether copies of a row stay on one side of each split, and count as one in intervals. By default
        they do, if chance does not explain them. Say "independent" if new rows will repeat old ones as often.

    Examples
    --------
    >>> X = pd.DataFrame({"dose": [1.0, 2.0, 1.5, 3.0], "age": [61, 61, 47, 47]})
    >>> rg.Data(X, ["ill", "well", "ill", "well"], groups=["ann", "ann", "bo", "bo"])
    <Data: 4 rows × 2 features; with y, groups>
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        event: Any = None,
        horizon: Any = None,
        groups: Any = None,
        time: Any = None,
        weights: Any = None,
        positive: Any = None,
        task: str | None = None,
        ids: Any = None,
        segments: Any = None,
        copies: str | None = None,
    ) -> None:
        given = {"y": y, "groups": groups, "time": time, "weights": weights, "ids": ids, "segments": segments}
        X, row_dimension = rows_first(X, given := given | {"event": event})
        X, given = computed(X, given)
        y, groups, time, weights, ids, segments, event = given.values()
        self.X = X if isinstance(X, Partitions | Partitioned) else as_features(X)
        source = self._source
        if 0 in source.shape:
            way_out = "Check what was loaded or dropped."
            raise refuse("X", "at least one row and one column", source.shape, way_out)
        rows = source.shape[0]
        if copies is not None:
            check_choice("copies", copies, ("together", "independent"))
        y, self._notices = target_frame(y, rows, row_dimension) if is_xarray(y) else (y, [])
        # For features with no index in memory. A frame's own is read when it is needed, since it may change.
        indexed = [each for each in (X, y) if isinstance(each, pd.Series | pd.DataFrame)]
        self._index = indexed[0].index if indexed and not isinstance(X, pd.DataFrame) else None
        y = as_table(y, rows)
        names = {"target": getattr(y, "name", None), "group": getattr(groups, "name", None)}
        self._roles = {role: name for role, name in names.items() if isinstance(name, str) and name}
        self.y: np.ndarray | None = None
        self.targets: pd.Index | None = None
        self._y_is_column = False
        if event is not None or has_records(y):
            self.y, positive = survival_target(y, event, positive, rows), None
        elif has_several_columns(y):
            self.y, self.targets = several_targets(y, rows)
        elif y is not None:
            self.y, self._y_is_column = one_target(y, rows), np.ndim(y) == 2
        self.horizon = None if horizon is None else checked_horizon(horizon)
        self._check_kind(task)
        self._has_categories = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        self.groups = None if groups is None else one_column("groups", groups, rows).to_numpy()
        self.time: np.ndarray | None
        self._zone: Zone
        time = None if time is None else one_column("time", time, rows)
        self.time, self._zone = (None, None) if time is None else as_times("time", time)
        self.weights = None if weights is None else _weights(one_column("weights", weights, rows))
        ids = None if ids is None else one_column("ids", ids, rows, complete=False)
        self.ids = None if ids is None else ids.astype(object).fillna("").to_numpy(str)
        self._as_given = {name: each for name, each in (("id", ids), ("time", time)) if each is not None}
        self.segments = None if segments is None else segment_frame(segments, source, rows)
        self.positive = positive
        self.task = task
        self.copies = copies
        # `read` records here how the file was read, so that new rows can be read the same way.
        self._origin: dict[str, Any] = {}
        self._unlabelled: Any = None
        self._as_written: Any = None

    def _check_kind(self, task: str | None) -> None:
        if self.horizon is not None and SURVIVAL not in self._kinds:
            raise refuse("horizon", "left out, unless there is an event", self.horizon, "Give the event too.")
        if task is None:
            return
        check_choice("task", task, dict.fromkeys(kind.single.name for kind in KINDS.values()))
        if KINDS[task].has_target != (self.y is not None):
            rule = "'density' when there is no target, and only then"
            raise refuse("task", rule, task, "Give a target to predict, or drop it to fit a density.")
        if KINDS[task] not in [kind.single for kind in self._kinds]:
            rule = "'survival' when there is an event, and only then"
            raise refuse("task", rule, task, "Give the durations as the target, and the event beside them.")

    @property
    def _kinds(self) -> list[TargetKind]:
        """Those that a target of this form may be."""
        return [kind for kind in KINDS.values() if kind.takes(self.y)]

    @property
    def _target(self) -> GivenTarget:
        return GivenTarget(self.y, len(self), self.weights, self.positive, self.targets, self.horizon)

    @property
    def X(self) -> Any:
        """The features. To ask for those of a large table that stay where they are is to load them."""
        # From now on it is what is in memory that counts, since the user may change it.
        vars(self)["X"] = self._source.take_all()
        return vars(self)["X"]

    @X.setter
    def X(self, X: Any) -> None:
        X = X.take_all() if isinstance(X, InMemory) else X
        vars(self)["X"] = Partitioned(X) if isinstance(X, Partitions) else X

    @property
    def _source(self) -> FeatureSource:
        return X if isinstance(X := vars(self)["X"], Partitioned) else InMemory(X)

    @property
    def _labels(self) -> RowLabels:
        X = vars(self)["X"]
        index = X.index if self._index is None and isinstance(X, pd.DataFrame) else self._index
        return RowLabels(pd.RangeIndex(len(self)) if index is None else index, self._as_given, self._roles)

    def __len__(self) -> int:
        return count_rows(vars(self)["X"])

    def __repr__(self) -> str:
        shape = self._source.shape
        columns = f" × {shape[1]} features" if len(shape) > 1 else ""
        known = [
            name for name in ("y", "groups", "time", "weights", "segments") if getattr(self, name) is not None
        ]
        if self.targets is not None or SURVIVAL in self._kinds:
            known[0] = "durations, events" if self.targets is None else f"{len(self.targets):,} targets"
        return f"<Data: {len(self):,} rows{columns}{'; with ' + ', '.join(known) if known else ''}>"

    def _take(self, rows: np.ndarray) -> "Data":
        """Some of the rows, with all that is known of the whole, such as its time zone."""
        subset = copy.copy(self)
        subset.X = self._source.only_rows(rows)
        for name in ("y", "groups", "time", "weights", "ids", "segments"):
            if (values := getattr(self, name)) is not None:
                setattr(subset, name, take(values, rows))
        subset._index = self._labels.index[rows]
        subset._as_given = {name: column.iloc[rows] for name, column in self._as_given.items()}
        subset._notices, subset._unlabelled, subset._as_written = [], None, None
        return subset


def _weights(column: pd.Series) -> np.ndarray:
    weights = pd.to_numeric(column, errors="coerce").to_numpy(float)
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad) or not weights.any():
        row = bad[0] if len(bad) else 0
        rule = "finite numbers, none negative and not all zero"
        raise refuse("weights", rule, column.tolist()[row], f"Mend row {row} and any like it.")
    return weights


def as_times(argument: str, column: pd.Series) -> tuple[np.ndarray, Zone]:
    """Numbers as they are, or dates in UTC without a zone; and the zone that the dates had."""
    if not isinstance(column.dtype, pd.DatetimeTZDtype):
        column = pd.Series(column.to_numpy()).infer_objects()
    if column.dtype.kind in "iuf":
        check_finite(argument, column.to_numpy())
        return column.to_numpy(float if column.dtype.kind == "f" else np.int64), None
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    # Only year-first dates are read, since 01/02/2024 has two meanings.
    dates = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
    if (is_bad := ~dates.dt.year.between(1678, 2261)).any():  # nanoseconds would wrap round
        value, is_read = column[is_bad].iloc[0], dates[is_bad].notna().iloc[0]
        year = re.match(r"(\d{4})-\d\d", str(value))  # pandas 2 reads no date beyond those years
        if is_read or (year and not 1678 <= int(year[1]) <= 2261):
            way_out = "Mend it, or give the times as numbers, such as years or days."
            raise refuse(argument, "dates in the years 1678 to 2261", str(value), way_out)
        way_out = "Write dates year first, or parse them with pandas.to_datetime and their format."
        raise refuse(argument, "numbers, or dates like 2024-01-31", value, way_out)
    return dates.dt.tz_localize(None).to_numpy("datetime64[ns]"), zone_of(column, dates)
