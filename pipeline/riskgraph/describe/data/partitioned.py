"""The source of a large table's features, which brings only small answers to the process that asks."""

import copy
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from riskgraph.describe.data.features import only_columns, sample_frame, take
from riskgraph.describe.data.partitions import Partitions, map_on_workers
from riskgraph.describe.data.source import FeatureSource, InMemory
from riskgraph.estimators.inputs.frames import as_matrix, column_kinds
from riskgraph.estimators.inputs.layout import layout_of

T = TypeVar("T")


class _Donated(NamedTuple):
    """A column that has, in each row, the one of these `values` that the row's code picks."""

    values: Any
    codes: np.ndarray


class Partitioned(FeatureSource):
    """Some rows and columns of `partitions`, in any order. It answers as `InMemory` does for the same table.

    Each answer is a pass over the partitions, until it is given the whole table to work `over`.
    """

    def __init__(self, partitions: Partitions) -> None:
        self.partitions = partitions
        self._all = partitions.empty, sum(partitions.sizes), partitions.nbytes
        self.identity = partitions.token
        # Of the partitions' own, or None for all.
        self._rows: np.ndarray | None = None
        self._places: list[int] | None = None
        # By their places, the columns that have other values.
        self._replaced: dict[int, _Donated] = {}
        self._whole: FeatureSource | None = None
        self._describe()

    def _describe(self) -> None:
        whole, rows, nbytes = self._all
        self.empty = whole if self._places is None else only_columns(whole, self._places)
        like = InMemory(self.empty)
        self.container, self.names, self.attrs = like.container, like.names, like.attrs
        self.shape = (rows if self._rows is None else len(self._rows), *like.shape[1:])
        self.cells = int(np.prod(self.shape))
        self.nbytes = nbytes * self.cells // max(1, rows * int(np.prod(whole.shape[1:])))

    def over(self, whole: FeatureSource) -> "Partitioned":
        """The same, with its rows taken from `whole`, which holds all the partitions."""
        source = copy.copy(self)
        source._whole = whole
        return source

    def for_workers(self) -> "Partitioned":
        """Without what it takes to read the partitions, since workers are given the table to work `over`."""
        source = copy.copy(self)
        source.partitions = None  # type: ignore[assignment]
        return source

    def selection(self) -> tuple[Partitions, np.ndarray | None, list[int] | None]:
        """The partitions, and which of their rows and columns it has. None stands for all."""
        assert not self._replaced
        return self.partitions, self._rows, self._places

    def check_unchanged(self) -> None:
        self.partitions.check_unchanged()

    def pieces(
        self, function: Callable[..., T], *beside: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray | slice, T]]:
        if self._whole is not None:
            yield from InMemory(self.take_all()).pieces(function, *beside)
            return
        edges = np.cumulative_sum(self.partitions.sizes, include_initial=True)
        rows = self._rows
        by_place = None if rows is None else np.argsort(rows, kind="stable")
        cuts = edges if rows is None else np.searchsorted(rows, edges, sorter=by_place)
        numbers = np.flatnonzero(np.diff(cuts)).tolist()
        spans = [slice(cuts[number], cuts[number + 1]) for number in numbers]
        positions: list[Any] = spans if by_place is None else [by_place[span] for span in spans]

        def argument(number: int, own: np.ndarray | slice) -> tuple[Any, ...]:
            inside = None if rows is None else (rows[own] - edges[number]).astype(np.uint32)
            return (
                inside,
                self._replaced_in(own),
                [None if values is None else values[own] for values in beside],
            )

        calls = ((number, argument(number, own)) for number, own in zip(numbers, positions, strict=True))
        each = map_on_workers.get() or type(self.partitions).map
        answers = each(self.partitions, partial(_answer, function), self._places, calls)
        yield from zip(positions, answers, strict=True)

    def kinds(self) -> dict[Any, str]:
        kinds = InMemory(self.empty).kinds()
        # Only their content shows what columns of objects hold.
        for column in self._telling_cells if np.dtype(object) in self._types() else ():
            kinds |= column_kinds(column.to_frame())
        return kinds

    def layout(self) -> dict[str, Any] | None:
        if (layout := layout_of(self.empty)) is None:
            return None
        by_column = ((layout_of(column.to_frame()) or layout)["texts"] for column in self._telling_cells)
        return layout | {"texts": {name: style for texts in by_column for name, style in texts.items()}}

    @cached_property
    def _telling_cells(self) -> list[pd.Series]:
        """Of each column of texts or objects."""
        places = [
            place
            for place, kind in enumerate(self._types())
            if kind.kind in "OU" and not isinstance(kind, pd.CategoricalDtype)
        ]
        found = [each for _, each in self.only_columns(places).pieces(_spellings)] if places else []
        return [pd.concat(each) for each in zip(*found, strict=True)]

    def index(self) -> pd.Index | None:
        return self.only_columns([]).take_all().index if self.container == "pandas" else None

    def sample(self, rows: np.ndarray) -> pd.DataFrame:
        return sample_frame(self.take(rows), np.arange(len(rows)))

    def take(self, rows: np.ndarray, kernel_columns: np.ndarray | None = None) -> Any:
        if self._whole is None:
            X = self.only_rows(rows).take_all()
        else:
            X = self._whole.take(rows if self._rows is None else self._rows[rows])
            X = X if self._places is None else only_columns(X, self._places)
            X = _with_columns(X, self._replaced_in(rows))
        return X if kernel_columns is None else as_matrix(X)[:, kernel_columns]

    def take_replaced(self, rows: np.ndarray, places: Sequence[int], donors: np.ndarray) -> Any:
        return _with_columns(self.take(rows), self._columns(places, donors))

    def take_all(self) -> Any:
        if self._whole is not None:
            is_same = self._rows is None and self._places is None and not self._replaced
            return self._whole.take_all() if is_same else self.take(np.arange(self.shape[0]))
        if not (found := list(self.pieces(_same))):
            return self.empty
        positions, parts = zip(*found, strict=True)
        X = pd.concat(parts) if self.container == "pandas" else np.concatenate(parts)
        del found, parts
        if self._rows is None or (self._rows[1:] >= self._rows[:-1]).all():
            return X
        return take(X, np.argsort(np.concatenate(positions)))

    def only_rows(self, rows: np.ndarray) -> "Partitioned":
        return self._with(
            rows if self._rows is None else self._rows[rows], self._places, self._replaced_in(rows)
        )

    def only_columns(self, places: Sequence[int]) -> "Partitioned":
        replaced = {new: self._replaced[old] for new, old in enumerate(places) if old in self._replaced}
        own = list(places) if self._places is None else [self._places[place] for place in places]
        return self._with(self._rows, own, replaced)

    def with_replaced(self, places: Sequence[int], donors: np.ndarray) -> "Partitioned":
        return self._with(self._rows, self._places, self._replaced | self._columns(places, donors))

    def _with(
        self, rows: np.ndarray | None, places: list[int] | None, replaced: dict[int, _Donated]
    ) -> "Partitioned":
        source = copy.copy(self)
        vars(source).pop("_telling_cells", None)
        source._rows, source._places, source._replaced, source.identity = (
            rows,
            places,
            replaced,
            uuid.uuid4().hex,
        )
        source._describe()
        return source

    def _columns(self, places: Sequence[int], donors: np.ndarray) -> dict[int, _Donated]:
        """Each donor is taken once, since one row may give its values to all."""
        codes, rows = pd.factorize(donors)
        if self._whole is None:
            X = self.only_columns(places).take(rows)
        else:
            X = only_columns(self.take(rows), places)
        codes, is_frame = codes.astype(np.min_scalar_type(len(rows))), isinstance(X, pd.DataFrame)
        return {
            place: _Donated(X.iloc[:, at].array if is_frame else X[:, at], codes)
            for at, place in enumerate(places)
        }

    def _replaced_in(self, rows: np.ndarray | slice) -> dict[int, _Donated]:
        return {place: _Donated(values, codes[rows]) for place, (values, codes) in self._replaced.items()}

    def _types(self) -> list[Any]:
        return self.empty.dtypes.tolist() if self.container == "pandas" else []


def _answer(function: Callable[..., T], partition: Any, argument: tuple[Any, ...]) -> T:
    rows, replaced, beside = argument
    X = partition if rows is None else take(partition, rows.astype(np.intp))
    return function(_with_columns(X.copy() if replaced else X, replaced), *beside)


def _with_columns(X: Any, columns: dict[int, _Donated]) -> Any:
    """It changes `X`."""
    for place, (values, codes) in columns.items():
        if isinstance(X, pd.DataFrame):
            X.isetitem(place, pd.Series(values[codes], X.index, X.dtypes.iloc[place]))
        else:
            X[:, place] = values[codes]
    return X


def _same(X: Any) -> Any:
    return X


def _spellings(frame: pd.DataFrame) -> list[pd.Series]:
    """Of each column, the few cells that show whether it is text, and each way that it writes numbers."""
    found = []
    for _, column in frame.items():
        if pd.api.types.infer_dtype(column) != "string":
            found.append(column[~column.map(type).duplicated().to_numpy()])
            continue
        texts = column.drop_duplicates()
        is_number = texts.str.fullmatch(r"[-0-9.,]+", na=False)
        forms = texts.str.replace("[1-9][0-9]*", "1", regex=True) + texts.str.len().astype(str)
        is_first = ~forms.where(is_number, "").duplicated().to_numpy()
        found.append(pd.concat([texts[is_first], texts.dropna()[:1]]))
    return found
