"""Data as a study uses it: in time order, with the task settled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data, RowLabels
from riskgraph.describe.data.features import take
from riskgraph.describe.data.held_out import with_test_set
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.targets import KINDS, TargetKind, Truth
from riskgraph.estimators.inputs.zones import Zone


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a study: where their features come from, their target, and how they relate.

    Every position inside a study is a position in this table; `order` maps it back to the data.
    The last `held_out` rows of the data came from a separate test set. Dates in `time` are in UTC, and
    `zone` is the one that they were given in. `segments` are in the data's own order. `y` is flat
    if it was given as one column. `labels` are of the rows that can be tested, in the data's own order:
    those of a separate test set, or else all.

    `copies` is set if rows repeat more than by chance, and has one code for a row and its copies. `joined`
    is set if that changes the `units`. `chained` is set like `copies` if some still lie in different units.
    """

    source: FeatureSource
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
    labels: RowLabels | None = None

    def __len__(self) -> int:
        return len(self.order)

    @property
    def kind(self) -> TargetKind:
        return self.truth.kind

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

    @property
    def split_units(self) -> np.ndarray | None:
        """The units that splits keep whole. With a time as well, time decides."""
        return self.units if self.time is None else None

    def given_groups(self, rows: np.ndarray) -> np.ndarray | None:
        """As the user gave them, for splitters that read more into them than which are equal."""
        return (
            None if self.groups is None or self.group_names is None else self.group_names[self.groups[rows]]
        )


def make_table(data: Data, task: str, test_set: Data | None, rows_are_times: bool) -> Table:
    kind, labels = KINDS[task], (test_set or data)._labels
    if test_set is not None:
        if data.y is not None and kind.takes(test_set.y):
            kind.check_test_target(data.y, test_set.y)
        data = with_test_set(data, test_set)
    time, source = data.time, data._source
    source.check_unchanged()
    if rows_are_times:
        dates = source.dated_index()
        time = np.arange(len(data)) if dates is None else pd.factorize(dates, sort=True)[0]
    order = np.arange(len(data)) if time is None else np.argsort(time, kind="stable")
    in_order = bool((np.diff(order) == 1).all())

    def ordered(values: Any) -> Any:
        return values if values is None or in_order else take(values, order)

    groups, group_names = (None, None) if data.groups is None else pd.factorize(ordered(data.groups))
    held_out = 0 if test_set is None else len(test_set)
    truth = kind.truth(data._target._replace(held_out=held_out)).take(order)
    # Many targets are as large as the features, so they are held and sent only once.
    is_same = data.y is not None and truth.targets is not None and data.y.dtype == truth.values.dtype
    return Table(
        source=source if in_order else source.only_rows(order),
        y=truth.values if is_same else ordered(data.y),
        truth=truth,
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
        labels=labels,
    )
