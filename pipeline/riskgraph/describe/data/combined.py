"""Features with some columns changed, or with a test set's rows below. Large ones stay where they are."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from riskgraph.describe.data import partitions as limits
from riskgraph.describe.data.columns import distinct_values
from riskgraph.describe.data.features import only_columns, stack
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.partitions import Calls, Partitions, with_types_of
from riskgraph.describe.data.source import FeatureSource, InMemory
from riskgraph.estimators.inputs.frames import widened

T = TypeVar("T")
# By a column's name, a function that takes any of its rows and gives their new values, always of one type.
Changes = dict[Any, Callable[[pd.Series], pd.Series]]


def with_changed(source: FeatureSource, changes: Changes) -> FeatureSource:
    """A pandas frame's features, with a function applied to some columns."""
    if not changes:
        return source
    if not isinstance(source, Partitioned):
        return InMemory(_changed(source.take_all(), changes))
    partitions, rows, places = source.selection()
    combined = Partitioned(_Stacked([_Part(partitions, places, changes)], _changed(source.empty, changes)))
    return combined if rows is None else combined.only_rows(rows)


def with_values(source: FeatureSource, columns: dict[str, Any]) -> FeatureSource:
    """A pandas frame's features as they were read, with these whole columns added or put in."""
    if not columns:
        return source
    if not isinstance(source, Partitioned):
        return InMemory(source.take_all().assign(**columns))
    return Partitioned(_FromDriver(source, columns))


def stacked(top: FeatureSource, bottom: FeatureSource) -> FeatureSource:
    """The rows of one and then of the other, in types that hold both. Columns are matched by name."""
    if not isinstance(top, Partitioned) and not isinstance(bottom, Partitioned):
        return InMemory(stack(top.take_all(), bottom.take_all()))
    empty = top.empty
    if top.names is not None:
        bottom = bottom.only_named(top.names)
        coded = [name for name, kind in empty.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
        found = distinct_values(bottom, coded)
        empty = empty.astype({name: widened(empty[name].dtype, found[name]) for name in coded})
    (upper, upper_rows, upper_places), (lower, lower_rows, lower_places) = (
        each.selection() if isinstance(each, Partitioned) else (_FromDriver(each, {}), None, None)
        for each in (top, bottom)
    )
    parts = [_Part(upper, upper_places, {}), _Part(lower, lower_places, {})]
    combined = Partitioned(_Stacked(parts, stack(empty, bottom.empty)))
    if upper_rows is None and lower_rows is None:
        return combined
    upper_rows = np.arange(top.shape[0]) if upper_rows is None else upper_rows
    lower_rows = np.arange(bottom.shape[0]) if lower_rows is None else lower_rows
    return combined.only_rows(np.concatenate([upper_rows, sum(upper.sizes) + lower_rows]))


def _changed(frame: pd.DataFrame, changes: Changes) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name in filter(frame.__contains__, changes):
        frame[name] = changes[name](frame[name]).array
    return frame


class _Part(NamedTuple):
    """The columns of `partitions` at `places`, or all of them, with `changes`."""

    partitions: Partitions
    places: list[int] | None
    changes: Changes


class _Stacked(Partitions):
    """The partitions of each part in turn, in the types of `empty`."""

    def __init__(self, parts: list[_Part], empty: Any) -> None:
        sizes = [size for part in parts for size in part.partitions.sizes]
        super().__init__(sizes, empty, sum(part.partitions.nbytes for part in parts))
        self._parts = parts
        # For each partition, its part and its number there.
        self._homes = [(at, n) for at, part in enumerate(parts) for n in range(len(part.partitions.sizes))]

    def read(self, number: int, places: Sequence[int] | None = None) -> Any:
        at, own = self._homes[number]
        partitions, columns, changes = self._parts[at]
        return _finished(self.empty, changes, places, partitions.read(own, _among(columns, places)))

    def check_unchanged(self) -> None:
        for part in self._parts:
            part.partitions.check_unchanged()

    def computed(self, number: int) -> Any:
        at, own = self._homes[number]
        return self._parts[at].partitions.computed(own)

    def reader(self) -> Callable[[int, Sequence[int] | None, Any], Any]:
        homes, empty = self._homes, self.empty
        parts = [(partitions.reader(), columns, changes) for partitions, columns, changes in self._parts]

        def read(number: int, places: Sequence[int] | None, value: Any) -> Any:
            at, own = homes[number]
            read_part, columns, changes = parts[at]
            return _finished(empty, changes, places, read_part(own, _among(columns, places), value))

        return read

    def map(
        self, function: Callable[[Any, Any], T], places: Sequence[int] | None, calls: Calls
    ) -> Iterator[T]:
        """Each part goes through its own partitions, in the way that suits them."""
        for at, own in groupby(calls, lambda call: self._homes[call[0]][0]):
            partitions, columns, changes = self._parts[at]
            finish = partial(_finished, self.empty, changes, places)
            yield from partitions.map(
                lambda partition, argument, finish=finish: function(finish(partition), argument),  # type: ignore[misc]
                _among(columns, places),
                ((self._homes[number][1], argument) for number, argument in own),
            )


def _among(columns: list[int] | None, places: Sequence[int] | None) -> Sequence[int] | None:
    if columns is None or places is None:
        return places if columns is None else columns
    return [columns[place] for place in places]


def _finished(empty: Any, changes: Changes, places: Sequence[int] | None, partition: Any) -> Any:
    partition = _changed(partition, changes) if changes else partition
    partition = with_types_of(empty if places is None else only_columns(empty, places), partition)
    if isinstance(empty, pd.DataFrame):
        index = empty.index.append(partition.index)
        partition = partition.set_axis(index if index.nlevels > 1 else index.astype(empty.index.dtype))
    return partition


class _FromDriver(Partitions):
    """A source that is in the driver's memory, or one with whole `columns` put in that are."""

    def __init__(self, source: FeatureSource, columns: dict[str, Any]) -> None:
        rows, empty = source.shape[0], source.empty
        if isinstance(source, Partitioned):
            sizes = source.selection()[0].sizes
        else:
            step = max(1, limits.PARTITION_BYTES * rows // source.nbytes)
            sizes = [min(step, rows - start) for start in range(0, rows, step)]
        if columns:
            empty = empty.assign(**{name: values[:0] for name, values in columns.items()})
        super().__init__(sizes, empty, source.nbytes)
        self._source, self._columns = source, columns

    def read(self, number: int, places: Sequence[int] | None = None) -> Any:
        rows, source = sum(self.sizes[:number]) + np.arange(self.sizes[number]), self._source
        if not self._columns:
            return source.take(rows) if places is None else only_columns(source.take(rows), places)
        names = list(self.empty.columns if places is None else self.empty.columns[list(places)])
        given = {name: self._columns[name][rows] for name in names if name in self._columns}
        return source.only_named([n for n in names if n not in given]).take(rows).assign(**given)[names]

    def check_unchanged(self) -> None:
        self._source.check_unchanged()

    def reader(self) -> Callable[[int, Sequence[int] | None, Any], Any]:
        """What is small goes with it. Otherwise the workers fail, and the driver relays the partitions."""
        own = self._columns.values() or [self._source]
        is_small = sum(each.nbytes for each in own) <= limits.PARTITION_BYTES / 2
        return super().reader() if is_small else _not_here


def _not_here(number: int, places: Sequence[int] | None, value: Any) -> Any:
    raise LookupError(f"Partition {number} is in the driver's memory.")
