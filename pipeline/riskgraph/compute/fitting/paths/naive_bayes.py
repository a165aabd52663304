"""Every smoothing of Gaussian naive Bayes from one pass over the classes' means and variances."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.common import (
    is_exactly,
    is_finite_number,
    logistic_probabilities,
    winning_labels,
    winning_margins,
)
from riskgraph.describe.models.shared_path import Answers, SharedPath

# Log densities are sums of terms up to some size, and rounding moves them by less than this share of it.
ROUNDING = 1e-14
MAX_ERROR = 1e-8


class GaussianNBPath(SharedPath):
    parameter = "var_smoothing"

    def accepts(self, estimator: Any) -> bool:
        return is_exactly(estimator, "sklearn.naive_bayes", "GaussianNB")

    def predict(
        self,
        estimator: Any,
        values: Sequence[Any],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> list[list[Answers] | None]:
        declined: list[list[Answers] | None] = [None] * len(values)
        if np.ndim(y) != 1:
            return declined
        fitted = estimator.set_params(var_smoothing=0.0).fit(X, y, sample_weight=weights)
        X, *tests = (validate_data(fitted, part, reset=False) for part in (X, *tests))
        is_double = all(part.dtype == np.float64 or part.dtype.kind in "biu" for part in (X, *tests))
        if not (is_double and fitted.var_.dtype == np.float64 and (fitted.class_prior_ > 0).all()):
            return declined
        largest_variance = X.var(axis=0).max()
        return [
            _answers(fitted, fitted.var_ + value * largest_variance, tests)
            if is_finite_number(value) and value >= 0
            else None
            for value in values
        ]


def _answers(fitted: Any, variances: np.ndarray, tests: Sequence[np.ndarray]) -> list[Answers] | None:
    if not ((variances > 1e-300) & (variances < 1e300)).all():
        return None
    logs, log_priors = np.log(2 * np.pi * variances), np.log(fitted.class_prior_)
    answers: list[Answers] = []
    for test in tests:
        classes = zip(fitted.theta_, variances, strict=True)
        distances = np.column_stack([(np.square(test - means) / each).sum(axis=1) for means, each in classes])
        scores = log_priors - (logs.sum(axis=1) + distances) / 2
        # Only the classes near a row's best have a say in its answer.
        error = ROUNDING * (np.abs(scores.max(axis=1)) + np.abs(logs).sum(axis=1).max() - log_priors.min())
        if not ((error < MAX_ERROR) & (winning_margins(scores) > 2 * error)).all():
            return None
        labels = winning_labels(fitted.classes_, scores)
        answers.append({"predict": labels, "predict_proba": logistic_probabilities(scores)})
    return answers
