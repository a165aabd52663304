"""Numbers the distinct labels of rows, groups or times. Small whole numbers need no sort for that."""

import numpy as np


def distinct_codes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each label's place among them, which may be `labels` itself."""
    if (is_present := _presence(labels, 8)) is None:
        return np.unique(labels, return_inverse=True)
    distinct = np.flatnonzero(is_present)
    if len(distinct) == len(is_present):
        return distinct, labels.astype(np.intp, copy=False)
    places = np.empty(len(is_present), dtype=np.intp)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[labels]


def distinct(labels: np.ndarray) -> np.ndarray:
    """In order. NumPy's `unique` would hash them, which on millions takes many times as long as a sort."""
    if (is_present := _presence(labels, 64)) is not None:
        return np.flatnonzero(is_present)
    ordered = np.sort(labels)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def count_distinct(labels: np.ndarray) -> int:
    is_present = _presence(labels, 64)
    return len(distinct(labels)) if is_present is None else int(np.count_nonzero(is_present))


def _presence(labels: np.ndarray, sparsest: int) -> np.ndarray | None:
    """Which of the numbers from 0 are labels; None unless all labels lie below `sparsest` × their count."""
    if labels.dtype.kind not in "iu" or not len(labels) or labels.min() < 0:
        return None
    if (highest := int(labels.max())) >= sparsest * len(labels):
        return None
    is_present = np.zeros(highest + 1, dtype=bool)
    is_present[labels] = True
    return is_present
