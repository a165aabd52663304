"""Every epoch of a `partial_fit` learner, and every stage of a staged one, from one pass of training."""

from collections.abc import Container, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from riskgraph.compute.fitting.paths.common import is_count
from riskgraph.compute.fitting.paths.ensemble import at_sizes
from riskgraph.compute.fitting.uncut import to_change
from riskgraph.describe.models.shared_path import Answers, SharedPath
from riskgraph.estimators.iterates import Epochs, Staged
from riskgraph.estimators.label_columns import dense

_SUPERVISED = ("predict", "predict_proba", "decision_function")


def _methods(estimator: Any, y: Any) -> list[str]:
    names = ("score_samples",) if y is None else _SUPERVISED
    return [name for name in names if hasattr(estimator, name)]


def _weighted(weights: np.ndarray | None) -> dict[str, np.ndarray]:
    return {} if weights is None else {"sample_weight": weights}


class EpochsPath(SharedPath):
    parameter = "epochs"
    takes_several_targets = True

    def accepts(self, estimator: Any) -> bool:
        return type(estimator) is Epochs and is_count(estimator.epochs)

    def predict(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, tests: Sequence[Any], weights: Any
    ) -> list[list[Answers] | None]:
        epochs = sorted(set(values))
        estimator.set_params(epochs=epochs[-1])
        found = dict(
            zip(epochs, by_epoch(estimator, set(epochs), X, y, tests, _weighted(weights)), strict=True)
        )
        return [found[value] for value in values]


class StagedPath(SharedPath):
    parameter = "stage"
    takes_several_targets = True

    def accepts(self, estimator: Any) -> bool:
        return type(estimator) is Staged and is_count(estimator.stage)

    def predict(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, tests: Sequence[Any], weights: Any
    ) -> list[list[Answers] | None]:
        stages = sorted(set(values))
        estimator.set_params(stage=stages[-1]).fit(*deepcopy((X, y)), **_weighted(weights))
        found = dict(zip(stages, by_stage(estimator, stages, tests), strict=True))
        return [found[value] for value in values]


def by_epoch(
    estimator: Epochs, epochs: Container[int], X: Any, y: Any, tests: Sequence[Any], arguments: dict[str, Any]
) -> Iterator[list[Answers]]:
    """Trains, and pauses with the answers for each test set after each of `epochs`."""
    # Here, since it imports estimators that other paths have no use for.
    from riskgraph.compute.fitting.surroundings import get_rng_state, set_rng_state

    # The learner may write to its rows.
    for epoch in estimator.passes(to_change(X), deepcopy(y), **arguments):
        if epoch in epochs:
            rng_state, names = get_rng_state(), _methods(estimator, y)
            answers: list[Answers] = [
                {name: _kept(getattr(estimator, name)(to_change(test))) for name in names} for test in tests
            ]
            set_rng_state(rng_state)  # a plain fit predicts nothing between its epochs
            yield answers


def _kept(answer: Any) -> Any:
    """A copy. The probabilities of several labels may be a list of arrays, and their labels sparse."""
    is_by_label = isinstance(answer, list) and np.ndim(answer[0]) == 2
    return list(map(np.array, answer)) if is_by_label else np.array(dense(answer))


def by_stage(fitted: Staged, stages: Sequence[int], tests: Sequence[Any]) -> Iterator[list[Answers]]:
    """The answers for each test set at each of `stages`, which ascend."""
    names = [name for name in _SUPERVISED if hasattr(fitted, name)]
    series = [
        {
            name: at_sizes(getattr(fitted.estimator_, f"staged_{name}")(to_change(test)), stages)
            for name in names
        }
        for test in tests
    ]
    for _ in stages:
        yield [{name: next(each) for name, each in by_name.items()} for by_name in series]
