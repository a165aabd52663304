"""What a classifier of several 0/1 labels answers, as one column for each label."""

from typing import Any

import numpy as np

# Well above what float32 loses.
_ROUNDING = 1e-3


def dense(answer: Any) -> np.ndarray:
    return answer.toarray() if hasattr(answer, "toarray") else np.asarray(answer)


def label_probabilities(answer: Any, labels: np.ndarray) -> np.ndarray | None:
    """Of a 1, from `predict_proba`; None if that has another shape than the predicted `labels`.

    Some classifiers give a list, with a column for each value that a label had in training. If it had only
    one, that is the value which they predict.
    """
    if isinstance(answer, list) and len(answer) == labels.shape[1] and np.ndim(answer[0]) == 2:
        pairs = zip(map(np.asarray, answer), labels.T, strict=True)
        answer = np.column_stack([each[:, 1] if each.shape[1] > 1 else only for each, only in pairs])
    values = label_decisions(answer, labels)
    if values is not None and (is_outside := np.abs(values - 0.5) > 0.5 + _ROUNDING).any():
        raise ValueError(f"predict_proba must return probabilities; got {values[is_outside][0]:g}")
    return values


def label_decisions(answer: Any, labels: np.ndarray) -> np.ndarray | None:
    values = None if answer is None else dense(answer)
    return np.asarray(values, float) if values is not None and values.shape == labels.shape else None


def chances_of_labels(fitted: Any, X: Any) -> np.ndarray:
    found = label_probabilities(fitted.predict_proba(X), dense(fitted.predict(X)))
    if found is None:
        raise ValueError("predict_proba must return a probability for each row and label")
    return found
