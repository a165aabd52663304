"""The columns whose importance is asked for, and those that need care: correlated ones and steady ones."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from riskgraph.describe.data.features import only_columns
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Split
from riskgraph.errors import Notice, is_whole, listed, nearest, refuse
from riskgraph.estimators.inputs.frames import (
    as_pandas,
    column_kind,
    natively_typed,
)

ColumnSets = dict[str, tuple[int, ...]]
_MOST_UNNAMED = 1000
_WAY_OUT = "Try ['age', 'job'], or {'person': ['age', 'job']} to measure the two together."
_SAMPLE_ROWS = 2000
_MOST_CATEGORIES = 24
_MOST_DIMENSIONS = 1500
_MOST_PAIRS_NAMED = 5
_CORRELATED = 0.7
# The share of a column's variance that all the others may explain, and that must lie within test sets.
_EXPLAINED, _WITHIN = 0.8, 0.5


def _column_labels(source: FeatureSource) -> list[str]:
    """A matrix's columns are named as scikit-learn names them."""
    if source.names is None:
        return [f"x{place}" for place in range(source.shape[1])]
    return list(map(str, source.names))


def column_sets(source: FeatureSource, given: Any) -> ColumnSets:
    """By each set's name, the places of its columns."""
    if len(source.shape) != 2:
        container = type(source.take(np.arange(1))).__name__
        way_out = "Put the features in a frame, where a text can be one column."
        raise refuse("X", "a table with columns, for their importance", container, way_out)
    labels = _column_labels(source)
    known: dict[Any, int] = {name: place for place, name in enumerate(labels)}
    known |= {name: place for place, name in enumerate(source.names or range(len(labels)))}

    def places(names: Any) -> tuple[int, ...]:
        is_several = pd.api.types.is_list_like(names) and not (isinstance(names, tuple) and names in known)
        names = list(names) if is_several else [names]
        if not names or not all(map(pd.api.types.is_hashable, names)):
            raise refuse("columns", "a list of columns, or a dict of such lists", given, _WAY_OUT)
        for name in names:
            if name not in known or isinstance(name, bool | np.bool_):
                way_out = nearest(name, labels)
                way_out = "Give a frame's columns by name." if is_whole(name) and source.names else way_out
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


class ColumnSample:
    """A sample of the features, to find the columns that others stand in for and those that barely move.

    It holds the columns in `sets`, and as many others as is cheap, as centred ranks or dummies.
    """

    def __init__(self, table: Table, sets: ColumnSets) -> None:
        self._sets, self._labels = sets, _column_labels(table.source)
        self._asked = dict.fromkeys(place for places in sets.values() for place in places)
        self._rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_SAMPLE_ROWS])
        places = list(self._asked | dict.fromkeys(range(len(self._labels))))[:_MOST_DIMENSIONS]
        part = as_pandas(only_columns(table.source.take(self._rows), places))
        frame = pd.DataFrame(part.toarray() if sparse.issparse(part) else part).set_axis(places, axis=1)
        self._encoded: dict[int, np.ndarray] = {}
        room = _MOST_DIMENSIONS
        for place, column in zip(places, (each for _, each in natively_typed(frame).items()), strict=True):
            if room > 0 and (encoded := _encoded(column)).any():
                self._encoded[place], room = encoded, room - encoded.shape[1]

    def correlated(self) -> Iterator[Notice]:
        """The notice of columns that are correlated, or that the others explain, if there are any."""
        if len(self._encoded) < 2:
            return
        bases = [linalg.orth(encoded, rcond=1e-8) for encoded in self._encoded.values()]
        joined, sizes = np.hstack(bases), np.array([basis.shape[1] for basis in bases])
        products, found = joined.T @ joined, []
        pairs = self._pairs(products, sizes)
        if pairs:
            names = [f"{self._labels[a]!r} with {self._labels[b]!r} ({size:.2f})" for size, a, b in pairs]
            more = f" and {len(names) - _MOST_PAIRS_NAMED} more pairs" * (len(names) > _MOST_PAIRS_NAMED)
            found.append(f"Some columns are correlated: {', '.join(names[:_MOST_PAIRS_NAMED])}{more}.")
        paired = {place for _, *pair in pairs for place in pair}
        if names := [
            self._labels[place] for place in self._explained(products, sizes) if place not in paired
        ]:
            found.append(f"Each of {listed(names, 5)} can almost be worked out from other columns.")
        if found:
            yield Notice(
                "correlated_columns",
                f"{' '.join(found)} Such columns stand in for each other, so each alone can look unimportant "
                "or, when shuffled, make rows that never occur. Measure them together, "
                "as a named set in columns=.",
            )

    def _pairs(self, products: np.ndarray, sizes: np.ndarray) -> list[tuple[float, int, int]]:
        """From the strongest: Spearman's ρ, the correlation ratio or Cramér's V, less what chance gives."""
        starts, places = np.cumsum(sizes) - sizes, list(self._encoded)
        shared = np.add.reduceat(np.add.reduceat(np.square(products), starts), starts, axis=1)
        chance = np.minimum(np.maximum.outer(sizes, sizes) / (len(self._rows) - 1), 0.99)
        squares = (shared / np.minimum.outer(sizes, sizes) - chance) / (1 - chance)
        pairs = [
            (float(np.sqrt(squares[a, b])), places[a], places[b])
            for a, b in np.argwhere(np.triu(squares >= _CORRELATED**2, 1))
            if self._are_apart(places[a], places[b])
        ]
        return sorted(pairs, key=lambda pair: -round(pair[0], 6))

    def _are_apart(self, a: int, b: int) -> bool:
        """Whether either is measured, and never together with the other."""
        return max((a in each) + (b in each) for each in self._sets.values()) == 1

    def _explained(self, products: np.ndarray, sizes: np.ndarray) -> list[int]:
        """The columns that a regression on all those outside their set nearly gives, as with dummies."""
        rows, owners = len(self._rows), np.repeat(list(self._encoded), sizes)
        if rows < 5 * len(owners):
            return []
        precision = np.linalg.inv(products + 1e-6 * np.eye(len(owners)))
        found: dict[int, None] = {}
        for places in self._sets.values():
            inside = np.isin(owners, places)
            left = np.diag(np.linalg.inv(precision[np.ix_(inside, inside)])) * rows / (rows - (~inside).sum())
            shares = pd.Series(1 - left).groupby(owners[inside]).mean()
            # A larger set that holds the column may be the user's answer to this very notice.
            if len(places) == 1 and any(places[0] in each and len(each) > 1 for each in self._sets.values()):
                continue
            found |= dict.fromkeys(shares.index[shares >= _EXPLAINED].tolist())
        return list(found)

    def steady(self, splits: list[Split]) -> dict[int, str]:
        """By place, the columns that vary far less within a test set than over all rows."""
        tests = [np.flatnonzero(np.isin(self._rows, split.scored_rows.positions())) for split in splits]
        if not (tests := [test for test in tests if len(test) > 1]):
            return {}
        found, sizes = {}, [len(test) - 1 for test in tests]
        for place, encoded in self._encoded.items():
            if place in self._asked:
                within = np.average(
                    [encoded[test].var(axis=0, ddof=1).sum() for test in tests], weights=sizes
                )
                if within < _WITHIN * encoded.var(axis=0, ddof=1).sum():
                    found[place] = self._labels[place]
        return found


def _encoded(column: pd.Series) -> np.ndarray:
    """Shaped (row, dimension). A missing number gets the middle rank."""
    if column_kind(column) == "categorical":
        texts = column.astype(str).fillna("")
        values = texts.to_numpy(object)[:, None] == texts.value_counts().index[:_MOST_CATEGORIES].to_numpy(
            object
        )
    else:
        ranks = column.rank().astype(float)
        values = ranks.fillna((ranks.count() + 1) / 2).to_numpy()[:, None]
    return values - values.mean(axis=0)
