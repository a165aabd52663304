"""Class labels and probabilities from scores shaped (row,) for two classes, or (row, class)."""

import numpy as np
from scipy.special import expit, softmax


def logistic_probabilities(scores: np.ndarray) -> np.ndarray:
    """From log odds, shaped (row, class)."""
    if scores.ndim == 2:
        return softmax(scores, axis=1)
    second_class = expit(scores)
    return np.column_stack([1 - second_class, second_class])


def winning_labels(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Ties go to the first class."""
    return classes[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]


def winning_margins(scores: np.ndarray) -> np.ndarray:
    """How far each row is from getting another label."""
    if scores.ndim == 1:
        return np.abs(scores)
    if scores.shape[1] == 1:
        return np.full(len(scores), np.inf)
    if scores.shape[1] == 2:
        return np.abs(scores[:, 1] - scores[:, 0])
    ranked = np.sort(scores, axis=1)
    return ranked[:, -1] - ranked[:, -2]
