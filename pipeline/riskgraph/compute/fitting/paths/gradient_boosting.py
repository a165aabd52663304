"""All sizes of scikit-learn's gradient boosting, of both kinds, from the longest fit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskgraph.compute.fitting.paths.eligibility import is_exactly
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath, at_sizes
from riskgraph.compute.fitting.paths.labels import logistic_probabilities, winning_labels
from riskgraph.describe.models.shared_path import Answers


class GradientBoostingPath(EnsemblePath):
    class_names = ("GradientBoostingClassifier", "GradientBoostingRegressor")

    def accepts(self, estimator: Any) -> bool:
        return is_exactly(estimator, "sklearn.ensemble", *self.class_names)

    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        if not is_classifier(fitted):
            yield from ({"predict": stage} for stage in at_sizes(fitted.staged_predict(test), sizes))
            return
        # One pass through the trees serves all three methods.
        for stage in at_sizes(fitted.staged_decision_function(test), sizes):
            scores = stage.ravel() if len(fitted.classes_) == 2 else stage
            yield {
                "predict": self.labels(fitted.classes_, scores),
                "predict_proba": logistic_probabilities(
                    2 * scores if fitted.loss == "exponential" else scores
                ),
                "decision_function": scores,
            }

    def labels(self, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        # Unlike other classifiers, this one gives a score of zero to the second class.
        return classes[(scores >= 0).astype(np.intp)] if scores.ndim == 1 else winning_labels(classes, scores)


class HistogramBoostingPath(GradientBoostingPath):
    parameter = "max_iter"
    class_names = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")

    def accepts(self, estimator: Any) -> bool:
        # A loss object brings its own link from scores to probabilities.
        return super().accepts(estimator) and isinstance(estimator.loss, str)

    def labels(self, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return winning_labels(classes, scores)
