"""Step by step through scikit-learn's ensembles, and learners with `partial_fit` or `staged_predict`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from riskgraph.compute.fitting.curves.training import Start, Training
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath
from riskgraph.compute.fitting.paths.iterates import EpochsPath, StagedPath, by_epoch, by_stage
from riskgraph.compute.fitting.surroundings import get_rng_state, set_rng_state
from riskgraph.compute.fitting.uncut import bytes_of, to_change
from riskgraph.describe.data.features import copied
from riskgraph.describe.models.shared_path import Answers

_OF_FIXED_SIZE = ("riskgraph.estimators.network", "sklearn.neural_network", "sklearn.linear_model")
_MOST_HISTORY_BYTES = 64 * 2**20
# A warm start predicts all the training rows again, and a cold one repeats the training too.
_FIRST_SIZE, _WARM_GROWTH, _COLD_GROWTH = 32, 1.4, 3


class EpochsTraining(Training):
    """An earlier epoch cannot be had again from the learner, so its answers are kept while they are small."""

    @staticmethod
    def accepts(start: Start) -> bool:
        return isinstance(start.path, EpochsPath)

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self.size += bytes_of(start.X)  # the learner's own copy
        self._history: dict[int, list[Answers]] = {}

    def passes(self) -> Iterator[list[Answers]]:
        start, limit = self.start, self.size + _MOST_HISTORY_BYTES
        epochs = by_epoch(start.estimator, start.steps, start.X, start.y, start.tests, start.arguments)
        for step, by_test in zip(start.steps, epochs, strict=True):
            if self.size < limit:
                self._history[step] = by_test
                self.size += sum(np.asarray(each).nbytes for answers in by_test for each in answers.values())
            yield by_test

    def answers_at(self, step: int) -> list[Answers] | None:
        return self._history.get(step)

    def learner_at(self, step: int) -> Any:
        """These have as many weights after any epoch, whereas another learner may grow."""
        learner = self.start.estimator
        is_fixed = type(learner.estimator).__module__.startswith(_OF_FIXED_SIZE)
        return learner if is_fixed else None


class StagedTraining(Training):
    @staticmethod
    def accepts(start: Start) -> bool:
        return isinstance(start.path, StagedPath)

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        # Each of its staged methods is paused with a copy of the test rows.
        self.size += 3 * sum(map(bytes_of, start.tests))

    def passes(self) -> Iterator[list[Answers]]:
        start, steps, done = self.start, self.start.steps, 0
        size = (
            _FIRST_SIZE if start.may_stop and start.estimator.stops_at_stage(start.arguments) else steps.last
        )
        while done < len(steps):
            stages = steps.first(steps.count_to(size))[done:].tolist()
            start.estimator.set_params(stage=stages[-1])
            start.estimator.fit(to_change(start.X), copied(start.y), **start.arguments)
            self.trained = stages[-1]
            yield from by_stage(start.estimator, stages, start.tests)
            done += len(stages)
            size = max(self.next_size(_COLD_GROWTH, is_warm=False), self.trained + 1)

    def answers_at(self, step: int) -> list[Answers]:
        return next(by_stage(self.start.estimator, [step], self.start.tests))


class EnsembleTraining(Training):
    _fitted: Any

    @staticmethod
    def accepts(start: Start) -> bool:
        if not isinstance(start.path, EnsemblePath) or start.arguments.keys() - {"sample_weight"}:
            return False
        return start.path.takes(start.estimator, start.y, start.arguments.get("sample_weight"))

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        # Its staged method is paused with a copy of the test rows, and with what it converted them to.
        self.size += 2 * sum(map(bytes_of, start.tests))

    def passes(self) -> Iterator[list[Answers]]:
        start, rng_state = self.start, get_rng_state()
        path, estimator, steps = start.path, start.estimator, start.steps
        assert isinstance(path, EnsemblePath)
        if is_warm := "warm_start" in estimator.get_params(deep=False):
            estimator.set_params(warm_start=True)
        size = max(_FIRST_SIZE, steps[0]) if start.may_stop else steps[-1]
        done = 0
        while done < len(steps):
            sizes = [step for step in steps.first(steps.count_to(size))[done:].tolist() if step <= size]
            if not is_warm:
                set_rng_state(rng_state)
            estimator.set_params(**{path.parameter: sizes[-1]})
            self._fitted = path.fit(
                estimator, to_change(start.X), copied(start.y), start.arguments.get("sample_weight")
            )
            self.trained = sizes[-1]
            yield from map(list, zip(*(self._answers(sizes, test) for test in start.tests), strict=True))
            done += len(sizes)
            size = self.next_size(_WARM_GROWTH if is_warm else _COLD_GROWTH, is_warm)
            size = max(size, self.trained + steps.every)

    def answers_at(self, step: int) -> list[Answers]:
        return [answers for test in self.start.tests for answers in self._answers([step], test)]

    def _answers(self, sizes: list[int], test: Any) -> Iterator[Answers]:
        assert isinstance(self.start.path, EnsemblePath)
        return iter(self.start.path.answer(self._fitted, sizes, to_change(test)))
