"""Survival curves for any risk score, learnt from a search's predictions by Cox's and Breslow's methods."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtri

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import OneMember, Validated, weight_of_a_row
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.models.search import Params
from riskgraph.estimators.calibrated import CalibratedSurvival, Hazards, score_of_curves
from riskgraph.estimators.kaplan_meier import as_records
from riskgraph.estimators.survival import RiskSets

_KNOTS = 201
# Of the log hazard, for each standard deviation of the scores.
_STEEPEST = 10


@dataclass(frozen=True, eq=False)
class SurvivalCalibration(OneMember):
    """The map to curves of proportional hazards. The risk score stays as it is.

    It reads a model's own curves if it has any, since a forest's score grows with its training rows.
    """

    loss: Loss
    of_curves: bool = False
    hazards: Hazards | None = None

    def can_use(self, members: list[str], outputs: Outputs, truth: Truth) -> np.ndarray:
        return outputs.offers("prediction")

    def learn(self, seen: Validated) -> Self:
        """From the scores as they are, or from their normal quantiles if those fit better."""
        learnt, truth = replace(self, of_curves=bool(seen.outputs.offers("probability").all())), seen.truth
        weights = np.ones(len(truth)) if truth.weights is None else truth.weights
        weights, counts = weights / weight_of_a_row(weights, seen.rows), weights > 0
        scores, shares = learnt._scores(seen.outputs)[counts], np.linspace(0, 1, _KNOTS)
        knots, places = np.unique(np.quantile(scores, shares), return_inverse=True)
        normal = np.bincount(places, ndtri(shares.clip(0.002, 0.998))) / np.bincount(places)
        fits = [_cox(scores, knots, each, truth.values[counts], weights[counts]) for each in (knots, normal)]
        return replace(learnt, hazards=min(fits, key=lambda fit: fit[0])[1])

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        if not outputs.offers("probability" if self.of_curves else "prediction").all():
            return Outputs.absent(1, outputs.prediction.shape[1], truth)
        assert self.hazards is not None
        return Outputs(outputs.prediction, self.hazards.survival(self._scores(outputs), truth.horizons)[None])

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        assert self.hazards is not None
        (member,) = fitted.values()
        return CalibratedSurvival(member, self.hazards, truth.horizons if self.of_curves else None).around(
            member
        )

    def shown(self, params: Params) -> Params:
        return params | {"calibration": "breslow"}

    def _scores(self, outputs: Outputs) -> np.ndarray:
        return (
            score_of_curves(np.asarray(outputs.probability)[0]) if self.of_curves else outputs.prediction[0]
        )


def _cox(
    scores: np.ndarray, knots: np.ndarray, levels: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[float, Hazards]:
    """Minus the partial log likelihood of hazards that follow the `levels`, and those hazards.

    They never fall with the score, since that would be noise. A weak penalty keeps them finite.
    """
    levels = (levels - (own := np.interp(scores, knots, levels)).mean()) / (own.std() or 1)
    own, sets = np.interp(scores, knots, levels), RiskSets(as_records(*values.T), weights)
    best = minimize_scalar(lambda slope: sets.cox_loss(slope * own)[0] + slope**2 / 8, bounds=(0, _STEEPEST))
    return best.fun, Hazards(knots, best.x * levels, sets.hazard(best.x * own))
