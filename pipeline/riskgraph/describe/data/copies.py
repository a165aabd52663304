"""Finds rows that repeat more than by chance, so that splits and intervals can take them as one."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.describe.data.features import SAMPLE_ROWS, sample_frame
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.table import Table
from riskgraph.errors import refuse
from riskgraph.estimators.inputs.frames import as_pandas

LEAST_SHARE = 0.01
_FEWEST_COPIES = 3
# A row that would fill one of five folds by itself is more likely a common value than a copy.
_COMMON = 1 / 5
_LARGEST_JOINED = 1 / 3
_WIDE = 1000


def with_copies(table: Table, asked: str | None) -> Table:
    """The table with its `copies`, and with the units that keep them together. `asked` is `Data.copies`."""
    is_forced = asked == "together"
    if is_forced and table.time is not None:
        rule = "left out or 'independent' for rows in time order, since time decides their splits"
        raise refuse("copies", rule, asked, "Remove the copies, or give no time.")
    if asked == "independent" or (copies := _find(table, is_forced)) is None:
        return table
    table = replace(table, copies=copies)
    # With a time, a row that comes again later is what a model will meet, and equal times stay together.
    if table.time is not None:
        return table
    rows = np.arange(len(table))
    if not is_forced:
        is_common = np.bincount(copies)[copies] > _COMMON * len(table)
        copies = pd.factorize(np.where(is_common, len(table) + rows, copies))[0]
    groups = rows if table.groups is None else table.groups
    originals = _firsts(copies)[copies]
    crosses = np.bincount(copies, groups != groups[originals])[copies] > 0
    if not crosses.any() or (crosses.mean() < LEAST_SHARE and not is_forced):
        return table
    if table.groups is None:
        return replace(table, joined=copies)
    return _joined_groups(table, groups, copies, originals)


def _joined_groups(table: Table, groups: np.ndarray, copies: np.ndarray, originals: np.ndarray) -> Table:
    """Groups that share a row become one unit, unless a chain of them would take in much of the table."""
    from scipy.sparse.csgraph import connected_components  # few studies need it

    links = np.ones(len(table)), (groups, groups[originals])
    graph = sparse.coo_matrix(links, shape=(groups.max() + 1,) * 2)
    units = connected_components(graph, directed=False)[1][groups]
    is_chained = np.bincount(units)[units] > _LARGEST_JOINED * len(table)
    joined = pd.factorize(np.where(is_chained, len(table) + groups, units))[0]
    is_whole = (joined == joined[originals]).all()
    return replace(table, joined=joined, chained=None if is_whole else copies)


def _find(table: Table, is_forced: bool) -> np.ndarray | None:
    by_features = table.source.distinct_rows()
    if by_features.max() + 1 == len(table):
        return None
    targets = table.truth.row_codes()
    by_all = pd.factorize(by_features * len(table) + targets)[0]
    if not (is_forced or _is_beyond_chance(table.source, by_all, targets)):
        return None
    # To part equal features only where their targets differ would train each model on the wrong answers.
    return by_features if _is_beyond_chance(table.source, by_features, None) else by_all


def _firsts(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_index=True)[1]


def _is_beyond_chance(source: FeatureSource, codes: np.ndarray, targets: np.ndarray | None) -> bool:
    repeats = len(codes) - codes.max() - 1
    return bool(repeats >= _FEWEST_COPIES and repeats > 10 * _pairs_by_chance(source, codes, targets))


def _pairs_by_chance(source: FeatureSource, codes: np.ndarray, targets: np.ndarray | None) -> float:
    """A generous guess at the pairs of equal rows that discrete columns would give by themselves."""
    firsts = _firsts(codes)
    rows = np.random.default_rng(0).permutation(firsts)[:SAMPLE_ROWS]
    X = as_pandas(source.take(rows))
    if isinstance(X, list) or X.ndim == 1 or (sparse.issparse(X) and X.shape[1] > _WIDE):
        return 0.0 if len(firsts) > len(codes) / 10 else np.inf  # texts, unless they are a few stock phrases
    X = X.toarray() if sparse.issparse(X) else X if X.ndim == 2 else X.reshape(len(X), -1)
    columns = [column for _, column in sample_frame(X, np.arange(len(rows))).items()]
    columns += [] if targets is None else [pd.Series(targets[rows])]
    matches = np.sort([np.square(each.value_counts(normalize=True, dropna=False)).sum() for each in columns])
    # Columns go together, so beyond the richest a discrete one counts by half, and a coarse one not at all.
    powers = np.where(matches < min(0.02, 1.5 / len(rows)), 1, np.where(matches < 0.15, 0.5, 0))
    powers[0] = 1
    return len(codes) ** 2 / 2 * float(np.prod(matches**powers))
