"""Data as a study uses it: in time order, with the task settled."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import stack, take
from riskgraph.describe.data.held_out import check_labels, checked_test_set
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.segments import joined_segments
from riskgraph.describe.data.truth import Truth
from riskgraph.errors import InputError, nearest, refuse
from riskgraph.estimators.inputs.frames import as_matrix
from riskgraph.estimators.inputs.zones import Zone

# Labels that are kept as text still mean 1 or True.
_ONE = re.compile(r"\+?0*1([.,]0*)?|true")


@dataclass(frozen=True, eq=False)
class Table:
    """Every position inside a study is a position in this table; `order` maps it back to the data.

    The last `held_out` rows of the data came from a separate test set. Dates in `time` are in UTC, and
    `zone` is the one that they were given in. `segments` are in the data's own order. `y` is flat,
    even if it was given as a column.

    `copies` is set if rows repeat more than by chance, and has one code for a row and its copies. `joined`
    is set if that changes the `units`. `chained` is set like `copies` if some still lie in different units.
    """

    X: Any
    y: np.ndarray | None
    truth: Truth
    groups: np.ndarray | None
    time: np.ndarray | None
    ids: np.ndarray | None
    order: np.ndarray
    held_out: int = 0
    group_names: np.ndarray | None = None
    zone: Zone = None
    positive_is_given: bool = False
    segments: pd.DataFrame | None = None
    copies: np.ndarray | None = None
    joined: np.ndarray | None = None
    chained: np.ndarray | None = None
    y_is_column: bool = False

    def __len__(self) -> int:
        return len(self.order)

    @property
    def task(self) -> str:
        return self.truth.task

    @property
    def all_rows(self) -> Rows:
        return Rows.between(0, len(self))

    @property
    def split_groups(self) -> np.ndarray | None:
        """The groups that splits keep whole. With a time as well, time decides."""
        return self.groups if self.time is None else None

    @property
    def units(self) -> np.ndarray | None:
        """A code from 0 for rows that are not independent: a group, or copies. None if every row is."""
        return self.groups if self.joined is None else self.joined

    def given_groups(self, rows: np.ndarray) -> np.ndarray | None:
        """As the user gave them, for splitters that read more into them than which are equal."""
        return (
            None if self.groups is None or self.group_names is None else self.group_names[self.groups[rows]]
        )

    def features(self, rows: np.ndarray, kernel_columns: np.ndarray | None = None) -> Any:
        """A copy of some rows' features; of a precomputed kernel, only the training rows' columns."""
        X = take(self.X, rows)
        if kernel_columns is None:
            return X
        return as_matrix(X)[:, self.order[kernel_columns]]


def make_table(data: Data, task: str, test_set: Data | None, rows_are_times: bool) -> Table:
    if test_set is not None:
        if task == "classification":
            check_labels(data, test_set)
        data = _joined(data, test_set)
    time = data.time
    if rows_are_times:
        time = pd.factorize(data.X.index, sort=True)[0] if has_dated_index(data.X) else np.arange(len(data))
    order = np.arange(len(data)) if time is None else np.argsort(time, kind="stable")
    in_order = bool((np.diff(order) == 1).all())

    def ordered(values: Any) -> Any:
        return values if values is None or in_order else take(values, order)

    groups, group_names = (None, None) if data.groups is None else pd.factorize(ordered(data.groups))
    held_out = 0 if test_set is None else len(test_set)
    return Table(
        X=ordered(data.X),
        y=ordered(data.y),
        truth=_truth(data, task, len(data) - held_out).take(order),
        groups=groups,
        time=ordered(time),
        ids=ordered(data.ids),
        order=order,
        held_out=held_out,
        group_names=group_names,
        zone=data._zone,
        positive_is_given=data.positive is not None,
        segments=data.segments,
        y_is_column=data._y_is_column,
    )


def has_dated_index(X: Any) -> bool:
    index = X.index if isinstance(X, pd.DataFrame) else None
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not index.hasnans


def _joined(data: Data, test_set: Data) -> Data:
    test_set = checked_test_set(data, test_set)
    parts = {}
    for name in ("y", "groups", "time", "weights", "ids"):
        first, second = getattr(data, name), getattr(test_set, name)
        if first is not None and second is not None:
            parts[name] = pd.concat([pd.Series(first), pd.Series(second)])
        elif name != "ids" and (first is not None or second is not None):
            raise InputError(
                f"Holdout's data and the training data must both have {name}, or neither; only one has. "
                "Load both in the same way."
            )
    positive = test_set.positive if data.positive is None else data.positive
    if test_set.positive is not None and str(test_set.positive) != str(positive):
        rule = f"that of the training data, {positive!r}"
        raise refuse("The positive class of Holdout's data", rule, test_set.positive, "Leave one out.")
    joined = Data(
        stack(data.X, test_set.X),
        positive=positive,
        segments=joined_segments(data.segments, test_set.segments, test_set.X),
        **parts,
    )
    joined._zone, joined._y_is_column = data._zone, data._y_is_column
    return joined


def _truth(data: Data, task: str, training_rows: int) -> Truth:
    if data.positive is not None and task != "classification":
        way_out = "Leave it out, or set task to classification."
        raise refuse("positive", f"absent for {task}, which has no classes", data.positive, way_out)
    if data.y is None:
        return Truth(task, np.zeros(len(data)), data.weights)
    if task == "regression":
        if data.y.dtype == object:
            raise refuse("the target", "numeric for regression", data.y[0], "Use classifiers for labels.")
        return Truth(task, data.y.astype(float), data.weights)
    if data.y.dtype.kind == "f" and (data.y % 1).any():
        fraction = data.y[data.y % 1 != 0][0].item()
        raise refuse("the target", "labels for classification", fraction, "Use regressors for quantities.")
    codes, classes = pd.factorize(data.y, sort=True)
    if len(classes) < 2:
        raise refuse("the target", "two classes or more", classes.tolist(), "Check the target column.")
    counts = np.bincount(codes[:training_rows], minlength=len(classes))
    positive = _positive(data.positive, classes.tolist(), counts)
    return Truth(task, codes.astype(np.int32), data.weights, classes, positive)


def _positive(given: Any, classes: list, counts: np.ndarray) -> int | None:
    if given is None:
        return _default_positive(classes, counts) if len(classes) == 2 else None
    for code, label in enumerate(classes):
        # The command line gives text, whatever the labels are.
        if label == given or str(label) == str(given):
            return code
    raise refuse("positive", "one of the target's classes", given, nearest(given, classes))


def _default_positive(classes: list, counts: np.ndarray) -> int:
    """The class that is 1 or True, and otherwise the rarer."""
    texts = [str(label).strip().lower() for label in classes]
    is_one = [bool(_ONE.fullmatch(text)) or (text == "t" and "f" in texts) for text in texts]
    return is_one.index(True) if sum(is_one) == 1 else int(counts[1] <= counts[0])
