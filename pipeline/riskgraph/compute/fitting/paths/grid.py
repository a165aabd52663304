"""The interface of a path that serves candidates which differ in several parameters."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from riskgraph.describe.models.search import Params
from riskgraph.describe.models.shared_path import Answers, SharedPath

# For some settings, by their places: the answers for each test set, or None to decline after all.
Batch = dict[int, list[Answers] | None]


class GridPath(SharedPath):
    """Its candidates may also differ in `other_parameters`.

    Each combination of those may take a fit of its own, so an executor is free to part them.
    """

    other_parameters: tuple[str, ...]

    @abstractmethod
    def predict_grid(
        self,
        estimator: Any,
        settings: Sequence[Params],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> Iterator[Batch]:
        """As `predict`, for settings that replace the estimator's own. Those in no batch get plain fits.

        The settings of a batch share the time that it took, and any warning that was given meanwhile.
        """

    def fitted(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> Any:
        """The estimator as its plain fit would leave it, if there is a quicker way to that, or else None."""
        return None

    def predict(
        self,
        estimator: Any,
        values: Sequence[Any],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> list[list[Answers] | None]:
        batches = self.predict_grid(estimator, [{self.parameter: v} for v in values], X, y, tests, weights)
        found = {place: answers for batch in batches for place, answers in batch.items()}
        return [found.get(place) for place in range(len(values))]
