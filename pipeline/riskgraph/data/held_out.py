"""Checks of a separate test set against the training rows."""

import copy

import pandas as pd

from riskgraph.data.data import Data
from riskgraph.data.features import column_kind, feature_schema
from riskgraph.data.spelling import loosely
from riskgraph.errors import InputError, listed


def checked_test_set(data: Data, test_set: Data) -> Data:
    """With its empty columns, which show no type, given that of the training rows."""
    ours, theirs = feature_schema(data.X), feature_schema(test_set.X)
    if ours == theirs:
        return test_set
    found = f"The training data has {ours}, and it has {theirs}"
    if isinstance(ours, dict) and isinstance(theirs, dict):
        differing = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        if all(name in ours and name in theirs and test_set.X[name].isna().all() for name in differing):
            test_set = copy.copy(test_set)
            test_set.X = test_set.X.copy()
            for name in differing:
                test_set.X[name] = (
                    data.X[name].iloc[:0].reset_index(drop=True).reindex(range(len(test_set))).array
                )
            return test_set
        kinds = [
            f"{name!r} is {ours.get(name, 'absent')} there and {theirs.get(name, 'absent')} here"
            for name in differing
        ]
        found = "; ".join(kinds[:5])
    raise InputError(
        f"Holdout's data must have the features of the training data. {found}. Load both in the same way, "
        "and list a column of codes under categorical."
    )


def respelt(known: pd.Index, tested: pd.Index) -> list[tuple[object, object]]:
    """Each tested value that the training rows lack, with the one of theirs that differs only in spelling."""
    spellings = {loosely(value): value for value in known}
    return [
        (value, spellings[loosely(value)])
        for value in tested[~tested.isin(known)]
        if loosely(value) in spellings
    ]


def check_labels(data: Data, test_set: Data) -> None:
    """Every prediction of a label that is spelt otherwise would count as wrong."""
    if data.y is None or test_set.y is None:
        return
    known, tested = (pd.Index(pd.unique(each.y).tolist(), dtype=object) for each in (data, test_set))
    if respelt(known, tested) or not tested.isin(known).any():
        raise InputError(
            f"The labels of Holdout's data must be spelt as in the training data, {listed(known)}; got "
            f"{listed(tested)}. Rename them in one of the two."
        )


def unlike_categories(training: pd.DataFrame, tested: pd.DataFrame) -> list[str]:
    """In words, each column whose few categories are spelt otherwise in the test rows, or are all new."""
    found = []
    for name, column in training.items():
        if column_kind(column) != "categorical" or pd.api.types.infer_dtype(column) not in (
            "string",
            "categorical",
        ):
            continue
        known, new = (
            pd.Index(each.dropna().unique().tolist(), dtype=object) for each in (column, tested[name])
        )
        if len(known) > len(column) / 10:  # ids and free text are expected to be new
            continue
        if pairs := respelt(known, new):
            found.append(f"{name!r} has {pairs[0][0]!r} where the training rows have {pairs[0][1]!r}")
        elif len(new) and not new.isin(known).any():
            found.append(f"{name!r} has {listed(new, 3)}, and the training rows {listed(known, 3)}")
    return found
