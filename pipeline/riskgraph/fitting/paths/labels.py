"""Class labels from scores shaped (row,) for two classes, or (row, class)."""

import numpy as np


def winning_labels(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Ties go to the first class."""
    return classes[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]


def winning_margins(scores: np.ndarray) -> np.ndarray:
    """How far each row is from getting another label."""
    if scores.ndim == 1:
        return np.abs(scores)
    if scores.shape[1] == 1:
        return np.full(len(scores), np.inf)
    ranked = np.sort(scores, axis=1)
    return ranked[:, -1] - ranked[:, -2]
