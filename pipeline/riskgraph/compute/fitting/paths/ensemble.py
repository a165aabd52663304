"""What the paths have in common whose smaller ensembles are prefixes of the largest."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from riskgraph.compute.fitting.paths.eligibility import is_count
from riskgraph.describe.models.shared_path import Answers, SharedPath


class EnsemblePath(SharedPath):
    """Fits the largest size asked for, and reads the others from its first members."""

    parameter = "n_estimators"

    @abstractmethod
    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterable[Answers]:
        """The answers at each of `sizes`, which are distinct and ascending."""

    def fit(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> Any:
        """Whatever `answer` needs of the largest fit."""
        return estimator.fit(X, y, sample_weight=weights)

    def predict(
        self,
        estimator: Any,
        values: Sequence[Any],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> list[list[Answers] | None]:
        sizes = sorted({int(value) for value in values if is_count(value)})
        if not sizes or np.ndim(y) != 1 or (is_classifier(estimator) and _has_one_class(y)):
            return [None] * len(values)
        estimator.set_params(**{self.parameter: sizes[-1]})
        # Trees sort sparse indices in place, and a user's inner estimator may write anywhere.
        if sparse.issparse(X) or _has_inner_estimator(estimator):
            X, y, tests = deepcopy((X, y, tests))
        fitted = self.fit(estimator, X, y, weights)
        by_test = [dict(zip(sizes, self.answer(fitted, sizes, test), strict=True)) for test in tests]
        return [[by_size[value] for by_size in by_test] if is_count(value) else None for value in values]


def at_sizes(stages: Iterable[np.ndarray], sizes: Iterable[int]) -> Iterator[np.ndarray]:
    """A copy of the stage at each ascending size. A fit that stopped early stays at its last stage."""
    remaining = iter(stages)
    stage, reached = next(remaining), 1
    for size in sizes:
        for later_stage in islice(remaining, size - reached):
            stage = later_stage
        reached = size
        yield stage.copy()


def _has_one_class(y: Any) -> bool:
    labels = np.asarray(y)
    return bool((labels == labels[0]).all())


def _has_inner_estimator(estimator: Any) -> bool:
    return any(hasattr(setting, "fit") for setting in estimator.get_params(deep=False).values())
