"""What a user writes around a search or a blend: `Threshold(Calibrate(...))`, or either alone."""

from typing import Any

import numpy as np

from riskgraph.describe.data.targets import CLASSES, KINDS, Truth
from riskgraph.describe.derived.base import OutputMap
from riskgraph.describe.derived.blend import Blend
from riskgraph.describe.derived.calibration import METHODS, Calibrate, Calibration
from riskgraph.describe.derived.each_label import LabelCalibrations, LabelCuts
from riskgraph.describe.derived.hazards import SurvivalCalibration
from riskgraph.describe.derived.operating_point import POINT_ARGUMENTS, OperatingPoint
from riskgraph.describe.derived.predictions import Predictions
from riskgraph.describe.derived.threshold import Cut
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.models.labels import as_text
from riskgraph.describe.models.search import Search
from riskgraph.errors import check_choice, refuse
from riskgraph.estimators.layers import innermost
from riskgraph.estimators.threshold import Threshold

CALIBRATIONS = Calibration | LabelCalibrations | SurvivalCalibration


def wrapped_by(model: Any) -> Any:
    """What is inside any Threshold and Calibrate."""
    return wrapped_by(model.estimator) if isinstance(model, Threshold | Calibrate) else model


def wraps_default_models(models: dict[str, Search]) -> bool:
    return len(models) == 1 and all(wrapped_by(each.learner) is None for each in models.values())


def around_each(wrapper: Any, models: dict[str, Any]) -> dict[str, Any]:
    """The default `models`, each in the Threshold or Calibrate that was given with none."""

    def around(outer: Any, model: Any) -> Any:
        if outer is None:
            return model
        return type(outer)(**outer.get_params(deep=False) | {"estimator": around(outer.estimator, model)})

    # The baseline ranks all rows alike.
    return {name: model if name == "baseline" else around(wrapper, model) for name, model in models.items()}


def default_loss(models: dict[str, Search], task: str) -> str | None:
    """Where the error rate would not see what some model was asked to do.

    At a given recall, precision or share flagged, the better ranking has the higher balanced accuracy.
    """
    learners = [innermost(each.learner) for each in models.values()]
    has_point = any(isinstance(each, Threshold) and OperatingPoint.of(each) for each in learners)
    if has_point and KINDS[task].single is CLASSES:
        return "balanced_accuracy"
    return KINDS[task].probability_loss if any(isinstance(each, Calibrate) for each in learners) else None


def unwrapped(
    argument: str, model: Any, truth: Truth, costs: np.ndarray | None
) -> tuple[Any, tuple[OutputMap, ...]]:
    """What is inside a derived model, and the maps that follow it. `costs` are the study's."""
    maps: tuple[OutputMap, ...] = ()
    if isinstance(model, Threshold):
        model, maps = model.estimator, ((Cut if truth.targets is None else LabelCuts).of(model, truth),)
    if isinstance(model, Calibrate):
        model, maps = model.estimator, (_calibration(model.method, truth, None if maps else costs), *maps)
    learner = innermost(model.learner if isinstance(model, Search) else model)
    if model is None:
        rule, way_out = "given, beside other models", "Try 'linear', or pass this one alone."
        raise refuse(f"the estimator inside {argument}", rule, None, way_out)
    if not isinstance(model, Blend | Predictions) and isinstance(
        learner, Threshold | Calibrate | Blend | Predictions
    ):
        rule = "a classifier, a search, a preset's name, a Blend or Predictions"
        way_out = "The order is Threshold(Calibrate(search)), and either can be left out."
        raise refuse(f"the estimator inside {argument}", rule, learner, way_out)
    if (not isinstance(learner, str) and not hasattr(learner, "fit")) or isinstance(learner, type):
        rule, way_out = "a classifier, a search or a preset's name", "Try 'linear', or LogisticRegression()."
        raise refuse(f"the estimator inside {argument}", rule, learner, way_out)
    return model, maps


def _calibration(method: Any, truth: Truth, costs: np.ndarray | None) -> OutputMap:
    if truth.kind.probability_loss is None:
        rule, way_out = "one with probabilities: classes, labels or survival", "Use the estimator alone."
        raise refuse("the target of Calibrate", rule, truth.task, way_out)
    check_choice("Calibrate's method", method, METHODS if truth.horizons is None else METHODS[:1])
    loss = as_loss(truth.kind.probability_loss, truth)
    if truth.horizons is not None:
        return SurvivalCalibration(loss)
    if truth.targets is not None:
        return LabelCalibrations(loss, Calibration(loss.single or loss, method))
    return Calibration(loss, method, costs)


def wrappers_of(search: Search) -> dict[str, dict[str, Any]]:
    """What a run records: by "Threshold" and "Calibrate", the arguments that decide what is learnt."""
    model, found = innermost(search.learner), dict[str, dict[str, Any]]()
    if isinstance(model, Threshold):
        point = OperatingPoint.of(model)
        is_searched = any(name.rpartition("__")[2] in ("loss", *POINT_ARGUMENTS) for name in search.names)
        asked = {point.rate: point.value} if point else {"loss": as_text(model.loss)}
        model, found["Threshold"] = model.estimator, {} if is_searched else asked
    if isinstance(model, Calibrate):
        found["Calibrate"] = {"method": model.method}
    return found
