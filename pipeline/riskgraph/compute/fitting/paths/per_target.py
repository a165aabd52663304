"""All sizes of the ensembles that a wrapper fits, one to each target."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from riskgraph.compute.fitting.paths.common import is_exactly
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath
from riskgraph.describe.models.shared_path import Answers
from riskgraph.estimators.per_target import PerTarget, TargetColumns


class _Fits(NamedTuple):
    wrapper: Any
    columns: TargetColumns
    fitted: list[Any]


class PerTargetPath(EnsemblePath):
    """Takes the `inner` path for each target."""

    takes_several_targets = True

    def __init__(self, inner: EnsemblePath) -> None:
        self.inner, self.parameter = inner, f"estimator__{inner.parameter}"

    def accepts(self, estimator: Any) -> bool:
        names = "MultiOutputRegressor", "MultiOutputClassifier"
        is_wrapper = type(estimator) is PerTarget or is_exactly(estimator, "sklearn.multioutput", *names)
        return (
            is_wrapper
            and is_classifier(estimator) == is_classifier(estimator.estimator)
            and self.inner.accepts(estimator.estimator)
        )

    def takes(self, estimator: Any, y: Any, weights: np.ndarray | None) -> bool:
        """scikit-learn's wrappers leave a constant target to the ensemble, which may refuse it."""
        if np.ndim(y) != 2:
            return False
        varying = len(TargetColumns.of(estimator, y, weights).varying)
        return varying > 0 if type(estimator) is PerTarget else varying == y.shape[1]

    def fit(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> _Fits:
        columns = TargetColumns.of(estimator, y, weights)
        fitted = [self.inner.fit(clone(estimator.estimator), X, each, weights) for each in columns.split(y)]
        return _Fits(estimator, columns, fitted)

    def answer(self, fitted: _Fits, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        for by_target in zip(*(self.inner.answer(each, sizes, test) for each in fitted.fitted), strict=True):
            yield fitted.columns.all_joined(by_target, fitted.wrapper)
