"""The time to an event, which for some rows is only known to be longer than they were followed."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.data.targets.base import GivenTarget, TargetKind, Truth
from riskgraph.describe.data.targets.several import SEVERAL_LABELS, SEVERAL_NUMBERS
from riskgraph.errors import InputError, refuse
from riskgraph.estimators.kaplan_meier import StepCurve, as_records, durations_and_events, kaplan_meier

_MOST_HORIZONS = 20
# Of the events before the last horizon, the share before the first; and the least share of the rows that
# outlast the last.
_TAIL = 0.1
_CURVES_KEPT = 64
# Ties matter if over this share of the rows at risk are censored at the very time of a typical event.
_MOST_TIED = 0.02


class Censoring(NamedTuple):
    """The chance to be still uncensored, by Kaplan and Meier.

    scikit-survival takes it just after a time, which overweights an event that ties with censored rows. So
    where such ties matter it `is_inclusive`: a row that is censored at a time was still seen at that time.
    """

    curve: StepCurve
    is_inclusive: bool = False

    @classmethod
    def of(cls, truth: Truth) -> "Censoring":
        assert truth.horizons is not None
        (durations, events), end = truth.values.T, truth.horizons[-1]
        curve = kaplan_meier(durations, events, truth.weights, of_censoring=True)
        before, counts = cls(curve, True), events * (durations <= end)
        tied = 1 - curve.at(durations) / np.maximum(before.at(durations), np.finfo(float).tiny)
        ends_there = curve.at(end) == 0 < before.at(end)
        return cls(curve, bool(ends_there or truth.mean(counts * (tied - _MOST_TIED)) > 0))

    def at(self, times: Any) -> np.ndarray:
        return self.curve.at(np.nextafter(times, -np.inf) if self.is_inclusive else times)


def outlasts(outcomes: np.ndarray, times: Any) -> np.ndarray:
    """Shaped (row, time): whether a row's duration and event show that it had no event by then."""
    return np.where(outcomes[:, 1:], outcomes[:, :1] > times, outcomes[:, :1] >= times)


class Survival(TargetKind):
    """A duration for each row, and whether it ended in the event.

    A prediction is a risk score, which is higher for an earlier event. The probabilities are those of being
    free of the event beyond each horizon.
    """

    name = "survival"
    estimator_type = "survival"
    has_one_value = False
    methods = ("predict", "predict_survival_function")
    axis = "horizon"
    blended_output = "probability"
    blend_estimator = "BlendedSurvival"
    default_loss = "concordance"
    usual_losses = ("concordance", "uno_concordance", "integrated_brier")
    probability_loss = "integrated_brier"
    needed_to_rank = "an event before the horizon that another row outlasts", "'integrated_brier'"
    baseline_advice = ", and check that your own risk scores are higher for an earlier event"

    def takes(self, y: np.ndarray | None) -> bool:
        return y is not None and bool(y.dtype.names)

    def truth(self, given: GivenTarget) -> Truth:
        self._check_no_positive(given.positive)
        durations, events = durations_and_events(given.y)
        counts = np.arange(given.rows) < given.rows - given.held_out
        counts &= True if given.weights is None else given.weights > 0
        if not events[counts].any():
            raise InputError(
                "event must be 1 or True for some rows; every row is censored. Check that it marks the rows "
                "whose event was seen, and not those that were censored."
            )
        horizons = _horizons(durations[counts], events[counts], given.horizon)
        return Truth(self.name, np.column_stack([durations, events]), given.weights, horizons=horizons)

    def of_target(self, truth: Truth, place: int) -> Truth:
        """The duration as a number, and then the event as a class."""
        if not place:
            return SEVERAL_NUMBERS.of_target(truth, 0)
        return SEVERAL_LABELS.of_target(replace(truth, values=truth.values[:, 1:].astype(np.int32)), 0)

    def as_given(self, truth: Truth) -> np.ndarray:
        return as_records(*truth.values.T)

    def stored(self, truth: Truth) -> dict[str, np.ndarray]:
        return {"truth": truth.values[:, 0], "event": truth.values[:, 1] > 0}

    def values(self, stored: Any) -> np.ndarray:
        return np.column_stack([stored["truth"], stored["event"]])

    def strata(self, truth: Truth) -> np.ndarray:
        return truth.values[:, 1].astype(np.int32)

    def rare_rows(self, truth: Truth, is_mean_of_rows: bool) -> Iterator[np.ndarray]:
        yield truth.values[:, 1] > 0

    def learner(self, whole: Truth, training_rows: Callable[[int], np.ndarray]) -> Callable[[int], Censoring]:
        return lru_cache(_CURVES_KEPT)(lambda split: Censoring.of(whole.take(training_rows(split))))

    def output_shapes(self, truth: Truth) -> dict[str, tuple[int, ...]]:
        return {"prediction": (), "probability": (truth.width,)}

    def as_kept(self, fitted: Any) -> Any:
        from sklearn.pipeline import Pipeline

        from riskgraph.estimators.survival_answers import SurvivalPipeline, has_curves

        is_plain = type(fitted) is Pipeline and has_curves(fitted)
        return SurvivalPipeline(**fitted.get_params(deep=False)) if is_plain else fitted

    def answering(self, estimator: Any) -> list[str]:
        # This imports scikit-learn, which reading a run does without.
        from riskgraph.estimators.survival_answers import has_curves, has_scores

        return ["predict"] * has_scores(estimator) + [self.methods[1]] * has_curves(estimator)

    def answer(self, fitted: Any, method: str, X: Any, truth: Truth) -> Any:
        from riskgraph.estimators.survival_answers import survival_at

        assert truth.horizons is not None
        return fitted.predict(X) if method == "predict" else survival_at(fitted, X, truth.horizons)

    def read(
        self, answers: Mapping[str, Any], rows: int, truth: Truth, estimator: Any
    ) -> dict[str, np.ndarray]:
        from riskgraph.estimators.survival_answers import predicts_durations

        scores = super().read(answers, rows, truth, estimator)["prediction"]
        found = {"prediction": -scores if predicts_durations(estimator) else scores}
        if (curves := answers.get(self.methods[1])) is not None:
            curves = curves(truth.horizons) if callable(curves) else curves  # a path knows no horizons
            found["probability"] = curves = np.asarray(curves, float).reshape(rows, truth.width)
            if (is_outside := ~(np.abs(curves - 0.5) <= 0.501)).any():
                raise ValueError(f"{self.methods[1]} must give probabilities; got {curves[is_outside][0]:g}")
        return found

    def columns(self, outputs: Mapping[str, np.ndarray], truth: Truth) -> dict[str, np.ndarray]:
        curves = (
            zip(np.asarray(truth.horizons), outputs["probability"].T, strict=True)
            if "probability" in outputs
            else ()
        )
        return super().columns(outputs, truth) | {f"survival_{time:.12g}": each for time, each in curves}

    def prediction_from(self, probability: np.ndarray) -> np.ndarray:
        """The mean chance of the event by a horizon."""
        return 1 - probability.mean(axis=-1)

    def perfect(self, truth: Truth) -> np.ndarray:
        return -truth.values[:, 0]

    def constant(self, truth: Truth) -> dict[str, np.ndarray]:
        curve = kaplan_meier(truth.values[:, 0], truth.values[:, 1], truth.weights)
        return {"prediction": np.zeros(()), "probability": curve.at(truth.horizons)}


SURVIVAL = Survival()


def _horizons(durations: np.ndarray, events: np.ndarray, asked: Any) -> np.ndarray:
    """They are round numbers, so that a table which grows a little keeps them, and with them its fits.

    By default they end while a tenth of the rows are still followed, so that no row gets a huge weight.
    """
    longest = durations.max()
    if asked is not None and not outlasts(np.column_stack([durations, events]), np.max(asked)).any():
        rule = f"one that some row is seen to outlast, and the longest duration is {longest:g}"
        raise refuse("horizon", rule, asked, "Lower it, or leave it out.")
    if np.ndim(asked):
        return np.unique(np.asarray(asked, float))
    end = asked or np.quantile(durations, 1 - _TAIL, method="lower") or longest
    if durations.min() == longest:
        raise refuse("the durations", "of more than one length", float(longest), "Check the target column.")
    earlier = durations[events & (durations < end) & ~np.isclose(durations, end, rtol=1e-6, atol=0)]
    start = np.quantile(earlier, _TAIL) if len(earlier) else end / 2
    least = (end - start) / _MOST_HORIZONS
    digits = -math.floor(math.log10(least))
    step = next(each for each in np.array([1, 2, 5, 10]) / 10.0**digits if each >= least)
    times = np.round(step * np.arange(max(1, math.ceil(start / step)), end / step + 1), digits)
    return np.array([*times[times < end], *[asked] * (asked is not None)], float)
