"""Checks a split that riskgraph did not draw itself."""

import numpy as np

from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Split
from riskgraph.errors import InputError


def check_no_leak(table: Table, split: Split, name: str) -> None:
    train, test = split.train.positions(), split.test.positions()
    if not len(train) or not len(test):
        raise InputError(
            f"{name} must have training rows and test rows; got {len(train)} and {len(test)}. Leave it out."
        )
    if (row := _first_shared(test, test, train)) is not None:
        raise InputError(
            f"{name} must not test on rows that it trains on; row {table.order[row]} is on both sides. "
            "Mend the split, or pass train_risk=True for the training risk."
        )
    groups = table.split_groups
    if groups is not None and (row := _first_shared(test, groups[test], groups[train])) is not None:
        raise InputError(
            f"{name} must keep each group on one side; the group of row {table.order[row]} is on both. "
            "Use rg.KFold or another scheme that splits whole groups."
        )
    if table.time is not None and table.time[train].max() >= table.time[test].min():
        raise InputError(
            f"{name} must train only on times before those that it tests; it trains on "
            f"{table.time[train].max()} and tests {table.time[test].min()}. Use rg.Sequential or rg.Holdout."
        )


def _first_shared(rows: np.ndarray, tested: np.ndarray, trained: np.ndarray) -> int | None:
    shared = np.isin(tested, trained)
    return int(rows[shared.argmax()]) if shared.any() else None
