"""Rows that were read apart from the training rows, such as a test set: matched to those, and checked."""

import copy
from typing import Any

import pandas as pd

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import feature_schema, stack
from riskgraph.describe.data.segments import joined_segments
from riskgraph.describe.data.targets import respelt
from riskgraph.errors import InputError, Notice, listed, refuse
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.layout import layout_of
from riskgraph.estimators.inputs.spelling import as_text, check_units, in_code_style, is_untyped, loosely


def read_as_trained(data: Data, trained: Any) -> Data:
    """With what `read` infers from a file's own rows as it was for the run whose metadata is `trained`."""
    return _read_as(data, trained.columns or {}, trained.origin, trained.layout or {})


def _read_as(data: Data, kinds: dict[str, str], origin: dict[str, Any], layout: dict[str, Any]) -> Data:
    if data._as_written is None or not kinds or len(data._as_written.cells) != len(data):
        return data
    styles, changed = layout.get("texts", {}), {}
    for name, kind in kinds.items():
        column = data.X.get(name)
        # Numbers where training had words alone are a fault, which must show.
        are_codes = styles.get(name) is not None
        if column is None or column_kind(column) != kind:
            if column is None or kind == "numeric" or are_codes or name in data._origin.get("units", ()):
                changed[name] = data._as_written.typed(name, kind)
            if changed.get(name) is None and are_codes and column is not None and column.dtype.kind in "iuf":
                changed[name] = as_text(column).array
        if are_codes and (codes := changed.get(name, column)) is not None and is_untyped(codes):
            changed[name] = in_code_style(pd.Series(codes), styles[name]).array
    extra = {*origin.get("ids", ()), *data._origin.get("added", ())} - kinds.keys()
    data = copy.copy(data)
    X = data.X.assign(**{name: values for name, values in changed.items() if values is not None})
    data.X = X.drop(columns=[name for name in X if name in extra])
    return data


def matched_test_set(data: Data, test_set: Data) -> tuple[Data, list[Notice]]:
    """Read as the training rows were, and with their spelling of labels and categories."""
    notices = [each for each in test_set._notices if each.code in ("read_as", "missing_target")]
    test_set, pairs = copy.copy(test_set), dict[Any, Any]()
    if isinstance(data.X, pd.DataFrame) and isinstance(test_set.X, pd.DataFrame):
        if "file" in data._origin:
            check_units(data._origin.get("units", {}), test_set._origin.get("units", {}), "Holdout's data")
        layout = layout_of(data.X) or {}
        test_set = _read_as(test_set, feature_schema(data.X), data._origin, layout)
        test_set.X = test_set.X.drop(columns=data._origin.get("ids", []), errors="ignore")
        for name in filter(test_set.X.__contains__, layout["texts"].keys() & set(data.X)):
            if data.X[name].nunique() <= len(data) / 10:  # ids may differ by their case alone
                test_set.X[name] = _spelt_as(data.X[name], test_set.X[name], pairs)
    if data.y is not None and test_set.y is not None and data.y.dtype == object:
        # A file's labels are numbers if it happens to lack the one that is not, such as 3+.
        labels = as_text(pd.Series(test_set.y)) if "file" in test_set._origin else pd.Series(test_set.y)
        if labels.dtype.kind == "O":
            test_set.y = _spelt_as(pd.Series(data.y), labels, pairs).to_numpy(object)
    if pairs:
        words = ", ".join(f"{new!r} as {known!r}" for new, known in sorted(pairs.items())[:5])
        notices.append(Notice("read_as", f"The test set is read in the training rows' spelling: {words}."))
    return test_set, notices


def _spelt_as(training: pd.Series, tested: pd.Series, found: dict[Any, Any]) -> pd.Series:
    """Only where each set keeps to one spelling. What was replaced is added to `found`."""
    known, new = (pd.Index(each.dropna().unique().tolist(), dtype=object) for each in (training, tested))
    known = known[~known.map(loosely).duplicated(keep=False)]
    pairs = {value: own for value, own in respelt(known, new) if own not in new}
    found |= pairs
    return (
        tested.astype(object).map(lambda value: pairs.get(value, value)).astype(training.dtype)
        if pairs
        else tested
    )


def with_test_set(data: Data, test_set: Data) -> Data:
    """The training rows, and then those of a separate test set."""
    test_set = _checked_test_set(data, test_set)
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


def _checked_test_set(data: Data, test_set: Data) -> Data:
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
