"""What predictions are scored against."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Truth:
    """`values` holds positions in `classes`, or for regression the target, or for a density 0."""

    task: str
    values: np.ndarray
    weights: np.ndarray | None = None
    classes: np.ndarray | None = None
    positive: int | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: np.ndarray | slice) -> "Truth":
        weights = None if self.weights is None else self.weights[positions]
        return Truth(self.task, self.values[positions], weights, self.classes, self.positive)

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def class_names(self) -> list:
        return [] if self.classes is None else self.classes.tolist()

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def class_weights(self) -> np.ndarray:
        return np.bincount(self.values, self.weights, minlength=self.class_count)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Stored values or predictions as the user wrote them."""
        return values if self.classes is None else self.classes[values]

    def mean(self, losses: np.ndarray) -> np.ndarray:
        """The weighted mean along the last axis. A row of no weight counts for nothing, even if infinite."""
        if self.weights is None:
            return losses.mean(axis=-1)
        return (np.where(self.weights > 0, losses, 0) * self.weights).sum(axis=-1) / self.weights.sum()
