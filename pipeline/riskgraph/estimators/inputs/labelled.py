"""Features in xarray as frames, so that their columns are known by their labels and not by their places."""

from itertools import product
from typing import Any

import pandas as pd

from riskgraph.errors import refuse


def is_xarray(value: Any) -> bool:
    return hasattr(type(value), "coords")  # a frame itself answers to the names of its columns


def variables_of(value: Any) -> list[Any]:
    return list(value.values()) if hasattr(type(value), "data_vars") else [value]


def shared_dimensions(value: Any) -> list[Any]:
    """Those that all its variables have, and so that rows could lie along."""
    variables = variables_of(value)
    return [name for one in variables[:1] for name in one.dims if all(name in v.dims for v in variables)]


def as_dataset(X: Any) -> Any:
    """A DataArray with columns as a Dataset, and anything else as it is."""
    is_table = is_xarray(X) and not hasattr(type(X), "data_vars") and X.ndim > 1
    return X.reset_coords(drop=True).to_dataset(name="features") if is_table else X


def rows_of(dataset: Any, dimension: Any = None) -> tuple[Any, pd.Index]:
    """The dimension of its rows, by default the first, and their labels unless those only count them."""
    if not (shared := shared_dimensions(dataset)):
        dimensions = {name: each.dims for name, each in dataset.items()}
        way_out = "Pick the features, as in ds[['a', 'b']], or join dimensions with ds.stack(row=[...])."
        raise refuse("X's variables", "along one dimension of rows", dimensions, way_out)
    dimension = shared[0] if dimension is None else dimension
    counted = pd.RangeIndex(dataset.sizes[dimension])
    index = dataset.indexes.get(dimension, counted)
    return dimension, counted if index.equals(counted) else index


def column_labels(dataset: Any, dimension: Any) -> list[list[Any]]:
    """For each variable, the names of its columns: its own name, or one for each cell of a row."""
    found = []
    for name, variable in dataset.items():
        if not (others := [variable.get_index(each) for each in variable.dims if each != dimension]):
            found.append([name])
            continue
        cells = others[0].tolist()
        if len(others) > 1 or others[0].inferred_type != "string":
            named = (each for each in variable.dims if each != dimension)
            parts = [_as_pairs(each, index) for each, index in zip(named, others, strict=True)]
            # Sorted, so that a cell has one name whatever the order of the dimensions.
            cells = [", ".join(sorted(sum(cell, ()))) for cell in product(*parts)]
        found.append(cells if len(dataset) == 1 else [f"{name}_{cell}" for cell in cells])
    return found


def _as_pairs(dimension: Any, index: pd.Index) -> list[tuple[str, ...]]:
    """Each label as in ("lat=10.5", "lon=3"), with a part for each level."""
    names = index.names if index.nlevels > 1 else [dimension]
    levels = (
        [f"{name}={each}" for each in texts] for name, texts in zip(names, level_texts(index), strict=True)
    )
    return list(zip(*levels, strict=True))


def level_texts(index: pd.Index) -> list[Any]:
    """Each level's labels. pandas would write a single-precision 0.1 with 17 digits."""
    levels = map(index.get_level_values, range(index.nlevels))
    return [(each.to_numpy() if each.dtype.kind == "f" else each).astype(str) for each in levels]


def as_frame(dataset: Any, dimension: Any, index: pd.Index) -> pd.DataFrame:
    parts = [
        pd.Series(variable.to_series().array, name=names[0])
        if variable.ndim == 1
        else pd.DataFrame(
            variable.transpose(dimension, ...).to_numpy().reshape(len(index), len(names)),
            columns=names,
            copy=False,
        )
        for variable, names in zip(dataset.values(), column_labels(dataset, dimension), strict=True)
    ]
    return (pd.concat(parts, axis=1) if len(parts) > 1 else pd.DataFrame(parts[0])).set_axis(index)


def with_columns(X: Any, wanted: Any) -> Any:
    """New rows as a frame, along whichever dimension leaves the `wanted` columns.

    An array that has neither those nor any labels of its columns is left to be taken by position.
    """
    if not hasattr(type(dataset := as_dataset(X)), "data_vars"):
        return X
    for dimension in shared_dimensions(dataset):
        if set(wanted) <= {str(name) for each in column_labels(dataset, dimension) for name in each}:
            return as_frame(dataset, *rows_of(dataset, dimension))
    is_bare = dataset is not X and not set(X.dims[1:]) & set(X.indexes)
    return X if is_bare else as_frame(dataset, *rows_of(dataset))
