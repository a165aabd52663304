"""Rows that were read apart from the training rows, such as a test set: matched to those, and checked."""

import copy
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.columns import distinct_values
from riskgraph.describe.data.combined import Changes, stacked, with_changed, with_values
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.dimensions import in_levels_of
from riskgraph.describe.data.features import feature_schema
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.segments import joined_segments
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.targets.single import CLASSES, respelt
from riskgraph.errors import InputError, Notice, listed, refuse
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.spelling import as_text, check_units, in_code_style, is_untyped, loosely


def read_as_trained(data: Data, trained: Any) -> Data:
    """With what `read` infers from a file's own rows as it was for the run whose metadata is `trained`."""
    return _read_as(data, trained.columns or {}, trained.origin, trained.layout or {})


def _read_as(data: Data, kinds: dict[str, str], origin: dict[str, Any], layout: dict[str, Any]) -> Data:
    if data._as_written is None or not kinds or len(data._as_written.cells) != len(data):
        return data
    styles, source, retyped = layout.get("texts", {}), data._source, {}
    changes: Changes = {}
    for name, kind in kinds.items():
        column = source.empty.get(name)
        # Numbers where training had words alone are a fault, which must show.
        are_codes, values = styles.get(name) is not None, None
        is_other = column is None or column_kind(column) != kind
        if is_other and (
            column is None or kind == "numeric" or are_codes or name in data._origin.get("units", ())
        ):
            values = data._as_written.typed(name, kind)
        if values is not None:
            is_styled = are_codes and is_untyped(values)
            retyped[name] = _as_codes(pd.Series(values), styles[name]).array if is_styled else values
        elif (
            are_codes
            and column is not None
            and (is_untyped(column) or (is_other and column.dtype.kind in "iuf"))
        ):
            changes[name] = partial(_as_codes, style=styles[name])
    data = copy.copy(data)
    data.X = with_changed(with_values(source, retyped), changes)
    return _without(data, {*origin.get("ids", ()), *data._origin.get("added", ())} - kinds.keys())


def _as_codes(column: pd.Series, style: list[Any]) -> pd.Series:
    return in_code_style(column if is_untyped(column) else as_text(column), style)


def _without(data: Data, names: Collection[Any]) -> Data:
    """It changes `data`."""
    if places := [place for place, name in enumerate(data._source.names or ()) if name in names]:
        data.X = data._source.without_columns(places)
    return data


def matched_test_set(data: Data, test_set: Data) -> tuple[Data, list[Notice]]:
    """Read as the training rows were, and with their spelling of labels and categories."""
    notices = [each for each in test_set._notices if each.code in ("read_as", "missing_target")]
    test_set, pairs = copy.copy(test_set), dict[Any, Any]()
    if (source := data._source).container == test_set._source.container == "pandas":
        if "file" in data._origin:
            check_units(data._origin.get("units", {}), test_set._origin.get("units", {}), "Holdout's data")
        layout = source.layout() or {"texts": {}}
        test_set = _read_as(test_set, feature_schema(source.empty), data._origin, layout)
        tested = _without(test_set, data._origin.get("ids", ()))._source
        texts = [name for name in source.names or () if name in layout["texts"] and name in tested.empty]
        known = distinct_values(source, texts, most=len(data) / 10)  # ids may differ by their case alone
        changes: Changes = {}
        for name, values in distinct_values(tested, list(known)).items():
            if own := _spellings(known[name], values):
                changes[name], pairs = partial(_spelt_as, pairs=own, dtype=known[name].dtype), pairs | own
        test_set.X = with_changed(tested, changes)
    if data.y is not None and test_set.y is not None and data.y.dtype == object and CLASSES.takes(test_set.y):
        # A file's labels are numbers if it happens to lack the one that is not, such as 3+.
        labels = as_text(pd.Series(test_set.y)) if "file" in test_set._origin else pd.Series(test_set.y)
        if labels.dtype.kind == "O":
            own = _spellings(pd.Series(data.y), labels)
            test_set.y = (_spelt_as(labels, own, object) if own else labels).to_numpy(object)
            pairs |= own
    if pairs:
        words = ", ".join(f"{new!r} as {known!r}" for new, known in sorted(pairs.items())[:5])
        notices.append(Notice("read_as", f"The test set is read in the training rows' spelling: {words}."))
    return test_set, notices


def _spellings(training: pd.Series, tested: pd.Series) -> dict[Any, Any]:
    """The training rows' spelling of each tested value that has another, where each set keeps to one."""
    known, new = (pd.Index(each.dropna().unique().tolist(), dtype=object) for each in (training, tested))
    known = known[~known.map(loosely).duplicated(keep=False)]
    return {value: own for value, own in respelt(known, new) if own not in new}


def _spelt_as(column: pd.Series, pairs: dict[Any, Any], dtype: Any) -> pd.Series:
    return column.astype(object).map(lambda value: pairs.get(value, value)).astype(dtype)


def with_test_set(data: Data, test_set: Data) -> Data:
    """The training rows, and then those of a separate test set."""
    test_set = _checked_test_set(data, test_set)
    parts = {"y": _joined_targets(data, test_set)}
    for name in ("groups", "time", "weights", "ids"):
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
    source = stacked(data._source, test_set._source)
    joined = Data(
        source if isinstance(source, Partitioned) else source.take_all(),
        positive=positive,
        horizon=data.horizon,
        segments=joined_segments(data.segments, test_set.segments, test_set._source),
        **parts,
    )
    joined._zone, joined._y_is_column = data._zone, data._y_is_column
    return joined


def _joined_targets(data: Data, test_set: Data) -> Any:
    ours, theirs = data.y, test_set.y
    if data._kinds != test_set._kinds:
        forms = (" or ".join(kind.name for kind in each._kinds) for each in (data, test_set))
        raise InputError(
            "Holdout's data must have a target of the training data's form, which suits {}; its own suits "
            "{}. Load both in the same way.".format(*forms)
        )
    if ours is None or theirs is None:
        return None
    if data.targets is not None and test_set.targets is not None:
        places = in_levels_of(test_set.targets, data.targets).get_indexer(data.targets)
        if (places < 0).any() or len(places) != len(test_set.targets):
            rule = f"those of the training data, {listed(data.targets.tolist(), 5)}"
            raise refuse("The targets of Holdout's data", rule, test_set.targets.tolist(), "Name them alike.")
        return pd.DataFrame(np.vstack([ours, theirs[:, places]]), columns=data.targets)
    if ours.dtype.names:
        return np.concatenate([ours, theirs.astype(ours.dtype)])
    return pd.concat([pd.Series(ours), pd.Series(theirs)])


def _checked_test_set(data: Data, test_set: Data) -> Data:
    """With its empty columns, which show no type, given that of the training rows."""
    ours, theirs = _schema(data._source), _schema(tested := test_set._source)
    if ours == theirs:
        return test_set
    found = f"The training data has {ours}, and it has {theirs}"
    if isinstance(ours, dict) and isinstance(theirs, dict):
        differing = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        are_shared = all(name in ours and name in theirs for name in differing)
        if are_shared and (tested.only_named(differing).missing_by_row() == len(differing)).all():
            test_set, empty = copy.copy(test_set), data._source.empty
            blanks: Changes = {name: partial(_blank, empty=empty[name].copy()) for name in differing}
            test_set.X = with_changed(tested, blanks)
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


def _schema(source: FeatureSource) -> Any:
    # Other containers, which are always in memory, show their kinds only by their content.
    return feature_schema(source.empty if source.container in ("pandas", "array") else source.take_all())


def _blank(column: pd.Series, empty: pd.Series) -> pd.Series:
    """As many missing values, in the type of `empty` or the nearest that can hold them."""
    return empty.reset_index(drop=True).reindex(range(len(column) + 1))[1:]


def unlike_categories(source: FeatureSource, is_tested: np.ndarray) -> list[str]:
    """In words, each column whose few categories are spelt otherwise in the test rows, or are all new."""
    source = source.only_named(n for n, kind in feature_schema(source.empty).items() if kind == "categorical")
    training, tested = (source.only_rows(np.flatnonzero(rows)) for rows in (~is_tested, is_tested))
    layout = training.layout() or {"texts": {}, "categories": {}}
    names = [name for name in source.names or () if str(name) in layout["texts"] | layout["categories"]]
    # Ids and free text are expected to be new.
    few, found = distinct_values(training, names, most=training.shape[0] / 10), []
    for name, values in distinct_values(tested, list(few)).items():
        known, new = (pd.Index(each.tolist(), dtype=object) for each in (few[name], values))
        if pairs := respelt(known, new):
            found.append(f"{name!r} has {pairs[0][0]!r} where the training rows have {pairs[0][1]!r}")
        elif len(new) and not new.isin(known).any():
            found.append(f"{name!r} has {listed(new, 3)}, and the training rows {listed(known, 3)}")
    return found
