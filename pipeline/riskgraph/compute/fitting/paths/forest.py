"""All sizes of a forest from the largest, predicting each tree once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.eligibility import is_exactly
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath, at_sizes
from riskgraph.compute.fitting.paths.labels import winning_labels
from riskgraph.describe.models.shared_path import Answers

FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")


class ForestPath(EnsemblePath):
    def accepts(self, estimator: Any) -> bool:
        # A user's out-of-bag score might fail for the small sizes only.
        return is_exactly(estimator, "sklearn.ensemble", *FORESTS) and not callable(estimator.oob_score)

    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        for size, total in zip(sizes, at_sizes(_running_totals(fitted, test), sizes), strict=True):
            mean = total / size
            if is_classifier(fitted):
                yield {"predict": winning_labels(fitted.classes_, mean), "predict_proba": mean}
            else:
                yield {"predict": mean}


def _running_totals(forest: Any, test: Any) -> Iterator[np.ndarray]:
    rows = validate_data(
        forest, test, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False, reset=False
    )
    method = "predict_proba" if is_classifier(forest) else "predict"
    first, *others = forest.estimators_
    # The first tree checks the rows for all, since it knows whether missing values are allowed.
    total = getattr(first, method)(rows).copy()
    yield total
    for tree in others:
        total += getattr(tree, method)(rows, check_input=False)
        yield total
