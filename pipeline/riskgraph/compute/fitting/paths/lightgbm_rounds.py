"""All sizes of LightGBM from the longest fit."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from riskgraph.compute.fitting.paths.eligibility import is_exactly, is_one_of
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath
from riskgraph.compute.fitting.paths.labels import logistic_probabilities, winning_labels
from riskgraph.describe.models.shared_path import Answers
from riskgraph.estimators.iterates import LIGHTGBM_ROUNDS, OWN_STOPPING

# Extra keywords, under all their aliases, that override the size or a setting that `accepts` checks.
OVERRIDING_KEYWORDS = frozenset(
    LIGHTGBM_ROUNDS
    | OWN_STOPPING
    | {"boosting", "boost", "objective_type", "app", "application", "loss"}
    | {"callbacks", "pred_early_stop"}
)


class LongestFit(NamedTuple):
    estimator: Any
    # A round that finds no split adds no tree, though a later round on other rows or columns may.
    iterations_after_round: list[int]


class LightGBMPath(EnsemblePath):
    def accepts(self, estimator: Any) -> bool:
        if not is_exactly(estimator, "lightgbm", "LGBMClassifier", "LGBMRegressor"):
            return False
        settings = estimator.get_params()
        return (
            is_one_of(settings["boosting_type"], "gbdt", "goss")
            and not callable(settings["objective"])
            and OVERRIDING_KEYWORDS.isdisjoint(settings)
        )

    def fit(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> LongestFit:
        iterations: list[int] = []

        def count_iterations(progress: Any) -> None:
            iterations.append(progress.model.current_iteration())

        return LongestFit(
            estimator.fit(X, y, sample_weight=weights, callbacks=[count_iterations]), iterations
        )

    def answer(self, fitted: LongestFit, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        estimator = fitted.estimator
        for size in sizes:
            iterations = fitted.iterations_after_round[size - 1]
            if is_classifier(estimator):
                yield _classify(estimator, test, iterations)
            else:
                yield {"predict": estimator.predict(test, num_iteration=iterations)}


def _classify(estimator: Any, test: Any, iterations: int) -> Answers:
    scores = estimator.predict(test, num_iteration=iterations, raw_score=True)
    # With the usual objectives, the probabilities need no second pass through the trees.
    objective = estimator.objective_
    if objective == "multiclass" or (objective == "binary" and "sigmoid" not in estimator.get_params()):
        probabilities = logistic_probabilities(scores)
    else:
        probabilities = estimator.predict_proba(test, num_iteration=iterations)
    answers = {"predict": winning_labels(estimator.classes_, probabilities), "predict_proba": probabilities}
    if hasattr(estimator, "decision_function"):  # older releases have none
        answers["decision_function"] = scores
    return answers
