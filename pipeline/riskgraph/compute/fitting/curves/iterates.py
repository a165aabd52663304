"""A learner with `partial_fit`, epoch by epoch; and one with `staged_predict`, stage by stage."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np

from riskgraph.compute.fitting.curves.training import Start, Training
from riskgraph.compute.fitting.paths.iterates import EpochsPath, StagedPath, by_epoch, by_stage
from riskgraph.describe.models.shared_path import Answers

_MOST_HISTORY_BYTES = 64 * 2**20
# A staged learner that can be stopped cannot go on, so it starts again, larger.
_FIRST_SIZE, _GROWTH = 64, 3


class EpochsTraining(Training):
    """An earlier epoch cannot be had again from the learner, so its answers are kept while they are small."""

    @staticmethod
    def accepts(start: Start) -> bool:
        return isinstance(start.path, EpochsPath)

    def __init__(self, start: Start) -> None:
        super().__init__(start)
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


class StagedTraining(Training):
    @staticmethod
    def accepts(start: Start) -> bool:
        return isinstance(start.path, StagedPath)

    def passes(self) -> Iterator[list[Answers]]:
        start, steps, done = self.start, self.start.steps, 0
        size = (
            _FIRST_SIZE if start.may_stop and start.estimator.stops_at_stage(start.arguments) else steps.last
        )
        while done < len(steps):
            stages = steps.first(steps.count_to(size))[done:].tolist()
            start.estimator.set_params(stage=stages[-1]).fit(*deepcopy((start.X, start.y)), **start.arguments)
            yield from by_stage(start.estimator, stages, start.tests)
            done, size = done + len(stages), _GROWTH * stages[-1]

    def answers_at(self, step: int) -> list[Answers]:
        return next(by_stage(self.start.estimator, [step], self.start.tests))
