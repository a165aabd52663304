"""The trainings of one learner for each target, all in step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from riskgraph.compute.fitting.curves.catboost_snapshots import CatBoostTraining
from riskgraph.compute.fitting.curves.learners import EnsembleTraining
from riskgraph.compute.fitting.curves.lightgbm_booster import LightGBMTraining
from riskgraph.compute.fitting.curves.training import MODEL_BYTES, Start, Training
from riskgraph.compute.fitting.curves.xgboost_booster import XGBoostTraining, may_pause
from riskgraph.compute.fitting.paths.per_target import PerTargetPath
from riskgraph.compute.fitting.paused import Shared, most_bytes
from riskgraph.compute.fitting.uncut import bytes_of
from riskgraph.describe.models.shared_path import Answers
from riskgraph.describe.models.table_shape import FEW_TARGETS
from riskgraph.estimators.per_target import TargetColumns

OF_ENSEMBLES: tuple[type[Training], ...] = (
    LightGBMTraining,
    XGBoostTraining,
    CatBoostTraining,
    EnsembleTraining,
)


class _Learners(NamedTuple):
    learners: list[Any]

    def predict(self, test: Any) -> np.ndarray:
        return np.column_stack([each.predict(test) for each in self.learners])


def _learners_at(step: int, sources: Sequence[Any]) -> _Learners | None:
    learners = [each.learner_at(step) if hasattr(each, "learner_at") else None for each in sources]
    return None if any(each is None for each in learners) else _Learners(learners)


class _Models(NamedTuple):
    wrapper: Any
    columns: TargetColumns
    models: list[Any]

    def __call__(self, step: int, test: Any) -> Answers:
        return self.columns.all_joined([each(step, test) for each in self.models], self.wrapper)

    def learner_at(self, step: int) -> _Learners | None:
        return _learners_at(step, self.models)


class PerTargetTraining(Training):
    @staticmethod
    def accepts(start: Start) -> bool:
        weights = start.arguments.get("sample_weight")
        if not isinstance(start.path, PerTargetPath) or not start.path.takes(
            start.estimator, start.y, weights
        ):
            return False
        # Those that would not fit in memory together are fitted in turn, to ever larger sizes.
        held = start.y.shape[1] * (2 * MODEL_BYTES + bytes_of(start.X) // 4)
        if start.y.shape[1] > FEW_TARGETS and held > most_bytes():
            return False
        kind = _kind(first := next(_starts(start)))
        return kind is not None and (kind is not XGBoostTraining or may_pause(first.estimator))

    def __init__(self, start: Start) -> None:
        self._wrapper, self._columns = start.estimator, _columns(start)
        self._trainings = [kind(each) for each in _starts(start) if (kind := _kind(each))]
        self._steps, self.size = start.steps, sum(each.size for each in self._trainings)

    def passes(self) -> Iterator[list[Answers]]:
        passes = [each.passes() for each in self._trainings]
        for _ in self._steps:
            for each in self._trainings:
                each.time_left = self.time_left
            by_target = list(map(next, passes))
            self.trained = min(each.trained for each in self._trainings)
            self.size = sum(each.size for each in self._trainings)
            yield self._joined(by_target)

    def answers_at(self, step: int) -> list[Answers]:
        return self._joined([each.answers_at(step) for each in self._trainings])

    def learner_at(self, step: int) -> _Learners | None:
        return _learners_at(step, self._trainings)

    def model(self) -> Shared | None:
        if not (models := [model for each in self._trainings if (model := each.model())]):
            return None
        joined = _Models(self._wrapper, self._columns, [each.value for each in models])
        return Shared(joined, sum(each.size for each in models))

    def _joined(self, by_target: list[Any]) -> list[Answers]:
        return [self._columns.all_joined(each, self._wrapper) for each in zip(*by_target, strict=True)]


def _kind(start: Start) -> type[Training] | None:
    return next((each for each in OF_ENSEMBLES if each.accepts(start)), None)


def _columns(start: Start) -> TargetColumns:
    return TargetColumns.of(start.estimator, start.y, start.arguments.get("sample_weight"))


def _starts(start: Start) -> Iterator[Start]:
    """One for each target that varies."""
    assert isinstance(start.path, PerTargetPath)
    inner = start.estimator.estimator
    common = replace(start, path=start.path.inner, classes=np.arange(2 if is_classifier(inner) else 0))
    columns = _columns(start)
    for place, unit, y in zip(columns.varying, columns.units, columns.split(start.y), strict=True):
        yield replace(common, estimator=clone(inner), y=y, target=(int(place), float(unit)))
