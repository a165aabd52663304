"""`ProportionalHazards` round by round, by the training of its regressor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from riskgraph.compute.fitting.curves.catboost_snapshots import CatBoostTraining
from riskgraph.compute.fitting.curves.learners import EnsembleTraining
from riskgraph.compute.fitting.curves.lightgbm_booster import LightGBMTraining
from riskgraph.compute.fitting.curves.training import Start, Training
from riskgraph.compute.fitting.curves.xgboost_booster import XGBoostTraining
from riskgraph.compute.fitting.paths.survival import HazardsPath, from_rates
from riskgraph.compute.fitting.paused import Shared
from riskgraph.compute.fitting.uncut import bytes_held, to_read
from riskgraph.describe.models.shared_path import Answers
from riskgraph.estimators.survival import Rates

_OF_REGRESSORS = (LightGBMTraining, XGBoostTraining, CatBoostTraining, EnsembleTraining)


def _rates(start: Start) -> Rates:
    def compute() -> Shared:
        rates = Rates(start.y, start.arguments.get("sample_weight"))
        return Shared(rates, 4 * rates.values.nbytes)

    return start.once("rates", compute)


def _rows_apart(rates: Rates, X: Any) -> Shared:
    """As a list of one test set, or of none."""
    found = [rates.rows_apart(to_read(X))] if rates.has_rows_apart else []
    return Shared(found, bytes_held(*found))


class HazardsTraining(Training):
    @staticmethod
    def accepts(start: Start) -> bool:
        is_plain = isinstance(start.path, HazardsPath) and start.arguments.keys() <= {"sample_weight"}
        return is_plain and len(_rates(start).hazard.times) > 0

    def __init__(self, start: Start) -> None:
        assert isinstance(start.path, HazardsPath)
        rates, once = _rates(start), start.once
        self._apart = once("apart", lambda: _rows_apart(rates, start.X))
        start = replace(
            start,
            estimator=start.estimator.regressor,
            path=start.path.inner,
            y=rates.values,
            tests=[*start.tests, *self._apart],
            arguments={"sample_weight": rates.weights},
            once=lambda key, compute: once(("rates", key), compute),
        )
        self._inner = next(each for each in _OF_REGRESSORS if each.accepts(start))(start)
        self._rates, self._needs_curves = rates, start.needs == "probability"
        self.size, self.can_go_on = self._inner.size, self._inner.can_go_on

    def passes(self) -> Iterator[list[Answers]]:
        self._inner.time_left = self.time_left
        for by_test in self._inner.passes():
            self.trained, self.size = self._inner.trained, self._inner.size
            yield from_rates(self._rates, by_test, self._needs_curves)
            self._inner.time_left = self.time_left

    def answers_at(self, step: int) -> list[Answers] | None:
        by_test = self._inner.answers_at(step)
        return by_test and from_rates(self._rates, by_test)

    def learner_at(self, step: int) -> Any:
        return self._inner.learner_at(step)

    def model(self) -> Shared | None:
        if (model := self._inner.model()) is None:
            return None
        rates, apart = self._rates, self._apart  # so that it does not hold this training, and its rows

        def answers(step: int, test: Any) -> Answers:
            return from_rates(rates, [model.value(step, each) for each in (test, *apart)])[0]

        return Shared(answers, model.size + 4 * rates.values.nbytes + bytes_held(*apart))
