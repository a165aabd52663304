"""A run's target as arrays, with the labels of its classes, targets or horizons; and back."""

from typing import Any

import pandas as pd

from riskgraph.describe.data.targets import Truth
from riskgraph.keep.results.metadata import RunMetadata
from riskgraph.keep.store.stored_run import StoredGroup


def axis_coordinates(truth: Truth) -> dict[str, Any]:
    """The levels of stacked targets are numbered, since their names need not be valid in a store."""
    if (labels := truth.axis_labels) is None or (axis := truth.kind.axis) is None:
        return {}
    if not isinstance(labels, pd.MultiIndex):
        return {axis: (axis, labels)}
    levels = {f"{axis}_{level}": (axis, labels.get_level_values(level)) for level in range(labels.nlevels)}
    return {axis: (axis, truth.target_names), **levels}


def truth_variables(truth: Truth, place: Any) -> dict[str, Any]:
    """Of the rows at `place`."""
    stored = truth.kind.stored(truth).items()
    return {name: (("row", "target")[: values.ndim], values[place]) for name, values in stored}


def truth_attributes(truth: Truth) -> dict[str, Any]:
    return {} if truth.targets is None else {"target_levels": list(truth.targets.names)}


def read_truth(data: Any, group: StoredGroup, metadata: RunMetadata) -> Truth:
    """`data` gives the group's arrays by name."""
    classes, positive = data.get("class"), metadata.positive
    code = None if classes is None or positive is None else classes.tolist().index(positive)
    targets = None
    if len(levels := group.attrs.get("target_levels", ())) > 1:
        targets = pd.MultiIndex.from_arrays([data[f"target_{n}"] for n in range(len(levels))], names=levels)
    elif levels:
        targets = pd.Index(data["target"], dtype=data["target"].dtype, name=levels[0])
    values = metadata.target_kind.values(data)
    return Truth(metadata.task, values, data.get("weight"), classes, code, targets, data.get("horizon"))
