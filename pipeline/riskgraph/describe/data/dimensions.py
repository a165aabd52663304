"""Finds which dimension of xarray objects has the rows, and makes the others of a target into columns."""

from typing import Any, NamedTuple

import pandas as pd

from riskgraph.errors import Notice, listed, refuse
from riskgraph.estimators.inputs.labelled import is_xarray, shared_dimensions, variables_of


class RowDimension(NamedTuple):
    name: Any
    labels: pd.Index


def rows_first(X: Any, columns: dict[str, Any]) -> tuple[Any, RowDimension | None]:
    """An xarray `X` led by the dimension that it shares with the `columns`, which is that of the rows."""
    if not is_xarray(X) or not (own := shared_dimensions(X)):
        return X, None
    beside = {argument: each for argument, each in columns.items() if is_xarray(each)}
    counts = {name: sum(each.sizes.get(name) == X.sizes[name] for each in beside.values()) for name in own}
    name, *rivals = (each for each in own if counts[each] == max(counts.values()))
    if (
        "y" in beside
        and next((n for n in shared_dimensions(beside["y"]) if n in (name, *rivals)), name) != name
    ):
        way_out = "Put that of the rows first in both, as in X.transpose('time', ...)."
        raise refuse("X's dimensions", "in the order of y's, since they share several", tuple(own), way_out)
    along = RowDimension(name, X.get_index(name))
    for argument, each in beside.items():
        if name in each.dims:
            _check_same_order(argument, each.get_index(name), along)
    return X if name == own[0] else X.transpose(name, ...), along


def in_levels_of(labels: pd.Index, like: pd.Index) -> pd.Index:
    """Stacked targets' labels, whose dimensions may have come in another order."""
    is_alike = labels.nlevels > 1 and None not in like.names and set(labels.names) == set(like.names)
    return labels.reorder_levels(like.names) if is_alike else labels


def target_frame(y: Any, rows: int, along: RowDimension | None) -> tuple[Any, list[Notice]]:
    """An xarray target of several dimensions as a frame. All but that of the rows make its columns.

    The rows lie `along` those of X if it has that dimension, or else along the first of their length.
    """
    if (y := _one_array(y)).ndim <= 1:
        return y, []
    along = along if along is not None and along.name in y.dims else None
    name = along.name if along else next((each for each in y.dims if y.sizes[each] == rows), y.dims[0])
    if y.sizes[name] != rows:
        rule = f"such that {repr(name) if along else 'one'} has the {rows:,} rows of X"
        raise refuse("y's dimensions", rule, dict(y.sizes), "Take both from the same rows.")
    others = {each: y.get_index(each) for each in y.dims if each != name}
    labels = [own if own.nlevels > 1 else own.rename(each) for each, own in others.items()]
    if len(labels) > 1 and any(each.nlevels > 1 for each in labels):
        raise refuse("y's dimensions", "all stacked into one, or none", y.dims, "Pass y.unstack().")
    columns = pd.MultiIndex.from_product(labels) if len(labels) > 1 else labels[0]
    values = y.transpose(name, *others).to_numpy().reshape(rows, -1)
    return _without_masked(pd.DataFrame(values, y.indexes.get(name), columns, copy=False))


def _one_array(y: Any) -> Any:
    variables = variables_of(y)
    if len({frozenset(each.dims) for each in variables}) != 1:  # xarray would repeat values to fill them out
        dimensions = {each.name: each.dims for each in variables}
        raise refuse(
            "y's variables", "of the same dimensions", dimensions, "Pick some, as in ds[['u', 'v']]."
        )
    return variables[0] if len(variables) == 1 else y.to_dataarray("variable")


def _check_same_order(argument: str, index: pd.Index, along: RowDimension) -> None:
    """Other labels may be meant, as for a forecast. The same in another order would pair the wrong rows."""
    if (
        index.nlevels == along.labels.nlevels
        and not index.equals(along.labels)
        and index.isin(along.labels).all()
        and along.labels.isin(index).all()
    ):
        way_out = (
            f"Rows are matched by position, so pass {argument}.sel({{{along.name!r}: X[{along.name!r}]}})."
        )
        raise refuse(
            f"{along.name!r} of {argument}", "in the order of X's", list(map(str, index[:3])), way_out
        )


def _without_masked(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Notice]]:
    """A grid has cells that never have a value, such as the land in a map of the sea."""
    is_masked = frame.isna().to_numpy().all(axis=0)
    if is_masked.all() or not is_masked.any():
        return frame, []
    message = (
        f"{is_masked.sum():,} of {len(is_masked):,} targets have no value in any row and were left out: "
        f"{listed(frame.columns[is_masked].tolist(), 3)}."
    )
    return frame.loc[:, ~is_masked], [Notice("missing_target", message)]
