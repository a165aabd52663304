"""A run's target as arrays, with the labels of its classes, targets or horizons; and back."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from riskgraph.describe.data.targets import Truth
from riskgraph.keep.results.metadata import RunMetadata
from riskgraph.keep.store.stored_run import StoredGroup


def axis_coordinates(truth: Truth) -> dict[str, Any]:
    if (labels := truth.axis_labels) is None or (axis := truth.kind.axis) is None:
        return {}
    if truth.targets is None:
        return {axis: (axis, labels)}
    # A store has no type for time spans.
    levels = [each.astype(str) if each.dtype.kind == "m" else each for each in _levels(truth.targets)]
    found = dict(zip(_level_arrays(truth.targets.names), levels, strict=True))
    return {name: (axis, values) for name, values in ({axis: truth.target_names} | found).items()}


def _levels(targets: pd.Index) -> list[pd.Index]:
    return list(map(targets.get_level_values, range(targets.nlevels)))


def _level_arrays(names: Sequence[Any]) -> list[str]:
    """Those of stacked targets are named as in target_lat, or numbered if a store cannot take the names."""
    if len(names) == 1:
        return ["target"]
    plain = {name.lower() for name in names if re.fullmatch(r"[A-Za-z]\w{0,40}", name or "", re.ASCII)}
    are_plain = len(plain - {"risk"}) == len(names)
    return [f"target_{each}" for each in (names if are_plain else range(len(names)))]


def truth_variables(truth: Truth, place: Any) -> dict[str, Any]:
    """Of the rows at `place`."""
    stored = truth.kind.stored(truth).items()
    return {name: (("row", "target")[: values.ndim], values[place]) for name, values in stored}


def truth_attributes(truth: Truth) -> dict[str, Any]:
    if truth.targets is None:
        return {}
    spans = [place for place, each in enumerate(_levels(truth.targets)) if each.dtype.kind == "m"]
    return {"target_levels": list(truth.targets.names)} | ({"target_spans": spans} if spans else {})


def read_truth(data: Any, group: StoredGroup, metadata: RunMetadata) -> Truth:
    """`data` gives the group's arrays by name."""
    classes, positive = data.get("class"), metadata.positive
    code = None if classes is None or positive is None else classes.tolist().index(positive)
    targets = None
    if names := group.attrs.get("target_levels"):
        levels = [pd.Index(data[each], dtype=data[each].dtype) for each in _level_arrays(names)]
        for place in group.attrs.get("target_spans", ()):
            levels[place] = pd.to_timedelta(levels[place]).as_unit("ns")
        targets = pd.MultiIndex.from_arrays(levels, names=names) if names[1:] else levels[0].rename(names[0])
    values = metadata.target_kind.values(data)
    return Truth(metadata.task, values, data.get("weight"), classes, code, targets, data.get("horizon"))
