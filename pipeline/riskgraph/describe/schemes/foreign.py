"""scikit-learn splitters and lists of splits, held to the same rules as the built-in schemes."""

import copy
import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Kind, Scheme, Split, check_no_leak, count_units
from riskgraph.errors import InputError, counted, refuse


class Foreign(Scheme):
    """Splits that riskgraph did not draw. They are checked and labelled, but never altered."""

    def check(self, table: Table, split: Split, name: str) -> None:
        check_no_leak(table, split, name)

    def _checked(
        self, table: Table, rows: Rows, pairs: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> list[Split]:
        splits = [Split(Rows.of(train), Rows.of(test)) for train, test in pairs]
        if not splits:
            raise InputError(f"{self} must give at least one split; it gave none. Try rg.KFold(5).")
        for number, split in enumerate(splits):
            self.check(table, split, f"Split {number} of {self}")
        if _move_forward(splits):
            return [replace(split, fold=number) for number, split in enumerate(splits)]
        return _as_partitions(splits, rows) or [replace(s, repeat=number) for number, s in enumerate(splits)]

    def kind_of(self, splits: Sequence[Split]) -> Kind:
        if len(splits) == 1:
            return "holdout"
        if _move_forward(splits):
            return "sequential"
        return "folds" if splits[-1].fold else "subsample"


class Splitter(Foreign):
    """A scikit-learn splitter as a scheme."""

    def __init__(self, splitter: Any) -> None:
        self.splitter = splitter

    def __repr__(self) -> str:
        return " ".join(repr(self.splitter).split())

    def count_splits(self, table: Table) -> int:
        """It is 1 if the splitter cannot say beforehand."""
        units = len(table) if table.split_groups is None else int(table.split_groups.max()) + 1
        try:
            return int(self.splitter.get_n_splits(np.empty((units, 0)), None, np.arange(units)))
        except (AttributeError, TypeError, ValueError):
            return 1

    def count_folds(self, table: Table) -> int:
        return min(self.count_splits(table) // getattr(self.splitter, "n_repeats", 1), count_units(table))

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        return self._checked(table, rows, self._pairs(table, rows, seed))

    def _pairs(self, table: Table, rows: Rows, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        splitter = copy.deepcopy(self.splitter)
        if getattr(splitter, "random_state", seed) is None:
            splitter.random_state = seed
        # The splitter sees each row once, and the row's bootstrap copies follow it.
        distinct, copies = np.unique(rows.positions(), return_counts=True)
        y, groups = None if table.y is None else table.y[distinct], table.given_groups(distinct)
        if y is not None and y.dtype.names:  # a splitter can stratify by the event, but not by such records
            y = y[y.dtype.names[0]]
        # scikit-learn's own splitters only count the rows, so a large table need not be loaded for them.
        is_known = type(splitter).__module__.startswith("sklearn.")
        X = np.empty((len(distinct), 0)) if is_known else table.source.take(distinct)
        try:
            drawn = iter(splitter.split(X, y, groups))
            while (pair := next(drawn, None)) is not None:
                train, test = (np.repeat(distinct[side], copies[side]) for side in pair)
                yield train, test
        except (ValueError, TypeError, IndexError) as error:
            way_out = "Try rg.KFold(5)."
            if groups is None and "groups" in str(error):
                way_out = "Give them with the data: rg.Data(X, y, groups=groups)."
            raise InputError(f"{self} could not split {len(distinct)} rows: {error} {way_out}") from error


class Listed(Foreign):
    """A list of splits as a scheme. They are positions in the user's data, so it cannot be nested."""

    def __init__(self, argument: str, pairs: Iterable[Any]) -> None:
        self.argument, self.pairs = argument, list(pairs)

    def __repr__(self) -> str:
        return f"a list of {counted(len(self.pairs), 'split')}"

    def count_splits(self, table: Table) -> int:
        return len(self.pairs)

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        place = np.argsort(table.order)
        return self._checked(table, rows, (self._placed(pair, place) for pair in self.pairs))

    def _placed(self, pair: Any, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rule = f"a pair (train, test) of row positions from 0 to {len(place) - 1}, or of masks"
        way_out = "Try list(splitter.split(X, y))."
        error = functools.partial(refuse, f"each split in {self.argument}", rule, pair, way_out)
        if not isinstance(pair, Sequence | np.ndarray) or len(pair) != 2:
            raise error()
        sides = []
        for side in map(np.asarray, pair):
            if side.dtype == bool and side.shape == place.shape:
                side = np.flatnonzero(side)
            if side.ndim != 1 or (
                side.size and (side.dtype.kind not in "iu" or not _within(side, len(place)))
            ):
                raise error()
            sides.append(place[side.astype(np.int64)])
        return sides[0], sides[1]


def as_scheme(argument: str, given: Any) -> Scheme:
    if isinstance(given, Scheme):
        return given
    if isinstance(given, type):
        raise refuse(argument, "a scheme, not its class", given, f"Call it: {given.__name__}(...).")
    # Whoever has one has imported its module, which is slow to import for everyone else.
    module = sys.modules.get("sklearn.model_selection")
    if module is not None and isinstance(given, module.PredefinedSplit):
        return Listed(argument, given.split())
    if not isinstance(given, str | bytes | dict):
        if hasattr(given, "split"):
            return Splitter(given)
        if isinstance(given, Iterable):
            return Listed(argument, given)
    rule = "a scheme, a scikit-learn splitter or a list of (train, test)"
    raise refuse(argument, rule, given, "Try rg.KFold(5).")


def _within(positions: np.ndarray, count: int) -> bool:
    return positions.min() >= 0 and positions.max() < count


def _move_forward(splits: Sequence[Split]) -> bool:
    return all(split.train.ranges.max() <= split.test.ranges.min() for split in splits) and all(
        before.test.ranges.max() <= after.test.ranges.min() for before, after in pairwise(splits)
    )


def _as_partitions(splits: list[Split], rows: Rows) -> list[Split]:
    """The splits labelled by repeat and fold, if runs of them each test every row once; else nothing."""
    labelled: list[Split] = []
    tested: list[np.ndarray] = []
    repeat = count = 0
    for split in splits:
        labelled.append(replace(split, repeat=repeat, fold=len(tested)))
        tested.append(split.test.positions())
        count += len(split.test)
        if count >= len(rows):
            if Rows.of(np.sort(np.concatenate(tested))) != rows:
                return []
            tested, repeat, count = [], repeat + 1, 0
    return [] if tested else labelled
