"""Every epoch of a `partial_fit` learner, and every stage of a staged one, from one pass of training."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from riskgraph.fitting.paths.eligibility import is_count
from riskgraph.fitting.paths.ensemble import at_sizes
from riskgraph.models.iterates import Epochs, Staged
from riskgraph.models.shared_path import Answers, SharedPath


def _methods(estimator: Any, y: Any) -> list[str]:
    names = ("score_samples",) if y is None else ("predict", "predict_proba", "decision_function")
    return [name for name in names if hasattr(estimator, name)]


def _weighted(weights: np.ndarray | None) -> dict[str, np.ndarray]:
    return {} if weights is None else {"sample_weight": weights}


class EpochsPath(SharedPath):
    parameter = "epochs"

    def accepts(self, estimator: Any) -> bool:
        return type(estimator) is Epochs and is_count(estimator.epochs)

    def predict(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, tests: Sequence[Any], weights: Any
    ) -> list[list[Answers] | None]:
        # Here, since it imports estimators that other paths have no use for.
        from riskgraph.fitting.seeding import get_rng_state, set_rng_state

        estimator.set_params(epochs=max(values))
        wanted, found = set(values), {}
        # The learner may write to its rows.
        for epoch in estimator.passes(*deepcopy((X, y)), **_weighted(weights)):
            if epoch in wanted:
                rng_state, names = get_rng_state(), _methods(estimator, y)
                answers: list[Answers] = [
                    {name: np.array(getattr(estimator, name)(deepcopy(test))) for name in names}
                    for test in tests
                ]
                found[epoch] = answers
                set_rng_state(rng_state)  # a plain fit predicts nothing between its epochs
        return [found[value] for value in values]


class StagedPath(SharedPath):
    parameter = "stage"

    def accepts(self, estimator: Any) -> bool:
        return type(estimator) is Staged and is_count(estimator.stage)

    def predict(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, tests: Sequence[Any], weights: Any
    ) -> list[list[Answers] | None]:
        fitted = estimator.fit(*deepcopy((X, y)), **_weighted(weights)).estimator_
        stages = sorted(set(values))
        found: dict[int, list[dict[str, np.ndarray]]] = {stage: [{} for _ in tests] for stage in stages}
        for number, test in enumerate(tests):
            for name in _methods(estimator, y):
                answers = at_sizes(getattr(fitted, f"staged_{name}")(deepcopy(test)), stages)
                for stage, answer in zip(stages, answers, strict=True):
                    found[stage][number][name] = answer
        return [[*found[value]] for value in values]
