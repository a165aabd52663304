"""Features with some columns taken out or taken from other rows, in the container that they came in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.describe.data.features import copied, take
from riskgraph.estimators.inputs.frames import column_names, is_arrow, is_frame, is_polars


def only_columns(X: Any, places: Sequence[int]) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, list(places)]
    if not is_frame(X):
        return X[:, list(places)]
    names = [column_names(X)[place] for place in places]
    return X[names] if is_polars(X) else X.select(names)


def with_donated_columns(X: Any, source: Any, donors: np.ndarray, places: Sequence[int]) -> Any:
    """A copy of `X` in which the columns at `places` are those of the rows `donors` of `source`."""
    if not places:
        return copied(X)
    if sparse.issparse(X):
        is_donated = np.isin(np.arange(X.shape[1]), places)
        own, donated = X.copy(), source[donors]
        own.data[is_donated[own.indices]] = 0
        donated.data[~is_donated[donated.indices]] = 0
        return own + donated
    donated = only_columns(take(source, donors), places)
    if is_polars(X):
        return X.with_columns(donated.get_columns())
    X = copied(X)
    if isinstance(X, np.ndarray):
        X[:, list(places)] = donated
        return X
    for number, place in enumerate(places):
        if is_arrow(X):
            X = X.set_column(place, X.field(place), donated.column(number))
        else:
            X.isetitem(place, donated.iloc[:, number].set_axis(X.index))
    return X
