"""The model that is a weighted mean of the others."""

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import BaseEstimator

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import OutputMap, Validated
from riskgraph.describe.losses.base import Loss, Outputs, RowLoss
from riskgraph.describe.losses.best_predictions import from_probabilities, lowest_places
from riskgraph.describe.losses.row_losses import log_losses, minus_log, of_true_class
from riskgraph.describe.models.search import Params
from riskgraph.errors import InputError
from riskgraph.estimators import combined
from riskgraph.estimators.labels import LeastCostClassifier

# Each step adds one model, so weights come in steps of about 1/25 or more.
_GREEDY_STEPS = 25


class Blend(BaseEstimator):
    """A weighted mean of the other models' winners: of their probabilities, values, densities or curves.

    The weights are found by greedy selection with replacement (Caruana et al., 2004), for the study's first
    loss. They are learnt from the selection's own predictions inside each `estimate` split, so a blend
    needs `select=` and no further search. A classifier with no probabilities is left out, and so is a
    survival model with no curves. Several targets share one set of weights.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> models = {"baseline": "baseline", "linear": "linear", "blend": rg.Blend()}
    >>> run = rg.evaluate(data, models, select=rg.KFold(3), loss="log", refit="all")
    >>> run.load_model("blend").weights_["linear"] > 0.8
    True
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> NoReturn:
        """Refuse, since only a study has the models to blend.

        Parameters
        ----------
        X, y, sample_weight : Any
            As in scikit-learn.
        """
        raise InputError(
            "A Blend must be one of a study's models, with nothing around it but Calibrate or a Threshold. "
            "Pass it to rg.evaluate beside the others, and get the fitted blend from run.load_model."
        )


class PortfolioBlend(Blend):
    """The blend of some default models. Under a loss of labels or ranks, it learns by the log loss.

    That varies less from one sample to the next, and is quicker to compute.
    """

    def __init__(self, members: tuple[str, ...]) -> None:
        self.members = members


@dataclass(frozen=True, eq=False)
class BlendWeights:
    """The map that averages its members' outputs. With `costs`, it predicts the class of least cost.

    A member that is calibrated takes part as such, by its map among the `calibrations`.
    """

    loss: Loss
    costs: np.ndarray | None = None
    calibrations: dict[str, OutputMap] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)

    def can_use(self, members: list[str], outputs: Outputs, truth: Truth) -> np.ndarray:
        can = outputs.offers(truth.kind.blended_output)
        for place, member in enumerate(members):
            if member in self.calibrations:
                can[place] = self.calibrations[member].can_use([member], outputs[place : place + 1], truth)[0]
        return can

    def learn(self, seen: Validated) -> Self:
        """Adds the member that helps most, again and again, and keeps the earliest of the best blends."""
        calibrations = {
            member: self.calibrations[member].learn(seen._replace(outputs=seen.outputs[place : place + 1]))
            for place, member in enumerate(seen.members)
            if member in self.calibrations
        }
        seen = seen._replace(outputs=_calibrated(calibrations, seen.members, seen.outputs, seen.truth))
        seen, one_more = self._what_counts(seen), np.eye(len(seen.outputs))
        counts, path = np.zeros(len(one_more)), []
        for step in range(1, _GREEDY_STEPS + 1):
            risks = self._risks(seen, (counts + one_more) / step)
            counts = counts + one_more[best := lowest_places(risks)[0]]
            path.append((risks[best], counts / step))
        _, weights = path[lowest_places(np.array([risk for risk, _ in path]))[0]]
        by_member = dict(zip(seen.members, weights.tolist(), strict=True))
        return replace(self, calibrations=calibrations, weights=by_member)

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        outputs = _calibrated(self.calibrations, tuple(self.weights), outputs, truth)
        return self._blended(outputs, np.array([list(self.weights.values())]), truth)

    def needs(self, members: tuple[str, ...]) -> list[str]:
        return [member for member in members if self.weights[member]]

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        for name in fitted.keys() & self.calibrations:
            fitted = fitted | {name: self.calibrations[name].around({name: fitted[name]}, truth)}
        blend = getattr(combined, truth.kind.blend_estimator)
        horizons = () if truth.horizons is None else (truth.horizons,)
        model = blend(fitted, self.shown({}), *horizons).around(fitted, truth.classes)
        if self.costs is not None:
            model = LeastCostClassifier.around(model, self.costs, truth.class_names)
            model.weights_ = self.shown({})
        return model

    def shown(self, params: Params) -> Params:
        return params | {member: weight for member, weight in self.weights.items() if weight}

    def _blended(self, outputs: Outputs, weights: np.ndarray, truth: Truth) -> Outputs:
        """A candidate for each row of `weights`. A member of no weight need have no outputs."""
        is_used = weights.any(axis=0)
        outputs, weights = outputs[is_used], weights[:, is_used]
        if truth.kind.blended_output == "prediction":
            return Outputs(truth.kind.average(outputs.prediction, weights))
        if outputs.probability is None or not outputs.offers("probability").all():
            return Outputs.absent(len(weights), outputs.prediction.shape[1], truth)
        probability = truth.kind.average(outputs.probability, weights)
        if self.costs is None:
            return Outputs(truth.kind.prediction_from(probability), probability)
        return from_probabilities(probability, self.costs)

    @property
    def _is_log_loss(self) -> bool:
        return isinstance(self.loss, RowLoss) and self.loss.function is log_losses

    def _what_counts(self, seen: Validated) -> Validated:
        """The log loss reads only the probability of the true class."""
        if not self._is_log_loss or (probability := seen.outputs.probability) is None:
            return seen
        return seen._replace(outputs=Outputs(of_true_class(probability, seen.truth)))

    def _risks(self, seen: Validated, weights: np.ndarray) -> np.ndarray:
        """Of the blend that each row of `weights` gives. Rankings by different fits are not pooled."""
        loss, truth = self.loss, seen.truth
        if self._is_log_loss:
            return truth.mean(minus_log(weights @ seen.outputs.prediction))
        blends = self._blended(seen.outputs, weights, truth)
        if isinstance(loss, RowLoss) or loss.facts.needs == "prediction":
            return loss.risks(truth, blends)
        parts = [np.flatnonzero(seen.splits == place) for place in np.unique(seen.splits)]
        parts = [part for part in parts if loss.defined_on(truth.take(part))] or [np.arange(len(truth))]
        return np.mean([loss.risks(truth.take(part), blends[:, part]) for part in parts], axis=0)


def _calibrated(
    maps: dict[str, OutputMap], members: tuple[str, ...], outputs: Outputs, truth: Truth
) -> Outputs:
    if not maps:
        return outputs
    each = ((maps.get(member), outputs[place : place + 1]) for place, member in enumerate(members))
    return Outputs.join(
        [own if its_map is None else its_map.apply(own, truth) for its_map, own in each], axis=0
    )
