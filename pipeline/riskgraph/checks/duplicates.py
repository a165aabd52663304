"""Rows that are tested by a fit which was trained on a copy of them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.checks.columns import SAMPLE_ROWS, sample_frame
from riskgraph.data.digests import RowDigests, has_telling_index
from riskgraph.data.features import take
from riskgraph.data.frames import as_pandas
from riskgraph.data.table import Table
from riskgraph.notices import Notice
from riskgraph.planning.plan import Plan

_LEAST_SHARE = 0.01
_FEWEST_COPIES = 3
_ROWS_VISITED = 5_000_000
_MOST_SPLITS = 500
_WIDE = 1000


def duplicate_notices(plan: Plan) -> Iterator[Notice]:
    table, series = plan.study.table, plan.outer or plan.selection_splits
    digests = plan.index.digests
    if has_telling_index(table.X) and not isinstance(table.X.index, pd.DatetimeIndex | pd.PeriodIndex):
        digests = RowDigests(table.X.reset_index(drop=True), table.y)  # a copy may have a name of its own
    codes, distinct = pd.factorize(digests.hashes[:, 0])
    copies = len(table) - len(distinct)
    if series is None or copies < _FEWEST_COPIES:
        return
    seen = tested = 0
    step = -(-len(series.splits) // int(np.clip(_ROWS_VISITED // len(table), 1, _MOST_SPLITS)))
    for split in series.splits[::step]:
        in_train = np.zeros(len(distinct), dtype=bool)
        in_train[codes[split.train.positions()]] = True
        seen, tested = seen + in_train[codes[split.test.positions()]].sum(), tested + len(split.test)
    if seen >= _LEAST_SHARE * tested and copies > 10 * _pairs_by_chance(table, codes):
        yield Notice(
            "duplicate_rows",
            f"About {seen / tested:.0%} of tested rows have an exact copy among the training rows, which "
            "flatters models that memorise. Remove the copies, or give them one group, unless new rows will "
            "repeat old ones as often.",
        )


def _pairs_by_chance(table: Table, codes: np.ndarray) -> float:
    """A generous guess at the pairs of equal rows that discrete columns would give by themselves."""
    firsts = np.flatnonzero(~pd.Series(codes).duplicated())
    rows = np.random.default_rng(0).permutation(firsts)[:SAMPLE_ROWS]
    X = as_pandas(take(table.X, rows))
    if isinstance(X, list) or X.ndim == 1 or (sparse.issparse(X) and X.shape[1] > _WIDE):
        return 0.0 if len(firsts) > len(table) / 10 else np.inf  # texts, unless they are a few stock phrases
    X = X.toarray() if sparse.issparse(X) else X if X.ndim == 2 else X.reshape(len(X), -1)
    columns = [column for _, column in sample_frame(X, np.arange(len(rows))).items()]
    columns.append(pd.Series(table.truth.values[rows]))
    matches = np.sort([np.square(each.value_counts(normalize=True, dropna=False)).sum() for each in columns])
    # Columns go together, so beyond the richest a discrete one counts by half, and a coarse one not at all.
    powers = np.where(matches < min(0.02, 1.5 / len(rows)), 1, np.where(matches < 0.15, 0.5, 0))
    powers[0] = 1
    return len(table) ** 2 / 2 * float(np.prod(matches**powers))
