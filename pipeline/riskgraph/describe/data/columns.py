"""What needs whole columns of a frame, found without holding all of a large table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data import partitions
from riskgraph.describe.data.source import FeatureSource

_MOST_BATCHES = 16


def column_batches(source: FeatureSource, names: Sequence[Any], rows: int) -> Iterator[Sequence[Any]]:
    """The `names` in batches, each to be taken in one pass: small ones in so many `rows`, yet few."""
    column_bytes = max(1, source.nbytes * rows // source.cells)
    step = max(partitions.PARTITION_BYTES // column_bytes, -(-len(names) // _MOST_BATCHES), 1)
    return (names[start : start + step] for start in range(0, len(names), step))


def distinct_values(
    source: FeatureSource, names: Sequence[Any], most: float = np.inf
) -> dict[Any, pd.Series]:
    """The values of each of these columns that has no more than `most`, in the order in which they appear."""
    found: dict[Any, pd.Series | None] = {}
    pieces = source.only_named(names).pieces(_firsts, np.arange(source.shape[0])) if names else ()
    for _, piece in pieces:
        for name, values in piece.items():
            if name not in found or found[name] is not None:
                values = pd.concat([found.get(name), values]).sort_index().drop_duplicates()
                found[name] = values if len(values) <= most else None
    return {name: values for name, values in found.items() if values is not None}


def _firsts(frame: pd.DataFrame, positions: np.ndarray) -> dict[Any, pd.Series]:
    """Each is indexed by where its values first appear."""
    frame = frame.set_axis(positions).sort_index()
    return {name: column.dropna().drop_duplicates() for name, column in frame.items()}
