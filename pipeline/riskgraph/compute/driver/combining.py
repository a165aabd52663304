"""Learns blending weights and thresholds from predictions, and applies them to others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from riskgraph.compute.planning.derived import Learnt
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss, RowLoss
from riskgraph.describe.losses.cuts import as_labels, best_threshold, lowest_places
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.estimators.least_cost import cheapest

# Each step adds one model, so weights come in steps of about 1/25 or more.
_GREEDY_STEPS = 25


class Validated(NamedTuple):
    """Some models' `outputs` on the test rows of a selection, and the place of each row's split."""

    truth: Truth
    outputs: Outputs
    splits: np.ndarray

    def take(self, samples: np.ndarray) -> "Validated":
        return Validated(self.truth.take(samples), self.outputs[:, samples], self.splits[samples])

    def risks(self, loss: Loss, outputs: Outputs) -> np.ndarray:
        """Of other outputs on the same rows. Rankings by different fits are not pooled."""
        if isinstance(loss, RowLoss) or loss.facts.needs == "prediction":
            return loss.risks(self.truth, outputs)
        parts = [np.flatnonzero(self.splits == place) for place in np.unique(self.splits)]
        parts = [part for part in parts if loss.defined_on(self.truth.take(part))] or [
            np.arange(len(self.truth))
        ]
        return np.mean([loss.risks(self.truth.take(part), outputs[:, part]) for part in parts], axis=0)


class Combination(NamedTuple):
    """`weights` and any `costs` are a blend's. Any `threshold` is of the positive class's `output`."""

    weights: np.ndarray | None = None
    threshold: float | None = None
    output: str = "probability"
    costs: np.ndarray | None = None

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        """From the outputs of the models that it was learnt on, those of one candidate."""
        if self.weights is not None:
            outputs = _blended(outputs, self.weights[None], truth.task, self.costs)
        if self.threshold is None:
            return outputs
        values = _towards_positive(outputs, self.output, truth)
        labels = np.where(np.isnan(values), np.int32(-1), as_labels(values >= self.threshold, truth))
        return replace(outputs, prediction=labels[None])


def learn(model: Learnt, seen: Validated) -> Combination:
    found = Combination(_greedy_weights(model, seen), costs=model.costs) if model.is_blend else Combination()
    if model.cut_loss is None:
        return found
    outputs = found.apply(seen.outputs, seen.truth)
    output = "probability" if outputs.offers("probability").all() else "decision"
    values = _towards_positive(outputs, output, seen.truth)
    return found._replace(threshold=best_threshold(model.cut_loss, seen.truth, values), output=output)


def cross_fitted(model: Learnt, seen: Validated, parts: np.ndarray, whole: Combination) -> Outputs:
    """Each part's outputs by what the other parts teach. Where those are too few, by the `whole`."""
    pieces, losses = [], [loss for loss in (model.loss, model.cut_loss) if loss]
    for part in np.unique(parts):
        rest = seen.take(np.flatnonzero(parts != part))
        is_enough = rest.truth.total_weight > 0 and all(loss.defined_on(rest.truth) for loss in losses)
        pieces.append(
            (learn(model, rest) if is_enough else whole).apply(seen.outputs[:, parts == part], seen.truth)
        )
    return Outputs.join(pieces, axis=1)[:, np.argsort(np.argsort(parts, kind="stable"))]


def _blended(outputs: Outputs, weights: np.ndarray, task: str, costs: np.ndarray | None) -> Outputs:
    """A candidate for each row of `weights`. A model of no weight need have no outputs."""
    is_used = weights.any(axis=0)
    outputs, weights = outputs[is_used], weights[:, is_used]
    if task == "regression":
        return Outputs(weights @ outputs.prediction)
    if task == "density":
        return Outputs(logsumexp(outputs.prediction[None], axis=1, b=weights[..., None]))
    if not outputs.offers("probability").all():
        return Outputs.absent(len(weights), outputs.prediction.shape[1], task)
    assert outputs.probability is not None
    probability = np.tensordot(weights, outputs.probability, 1)
    labels = probability.argmax(axis=-1).astype(np.int32) if costs is None else cheapest(probability, costs)
    return Outputs(labels, probability)


def _greedy_weights(model: Learnt, seen: Validated) -> np.ndarray:
    """Adds the model that helps most, again and again, and keeps the earliest of the best blends."""
    one_more = np.eye(len(seen.outputs))
    counts, path = np.zeros(len(one_more)), []
    for step in range(1, _GREEDY_STEPS + 1):
        blends = _blended(seen.outputs, (counts + one_more) / step, seen.truth.task, model.costs)
        risks = seen.risks(model.loss, blends)
        counts = counts + one_more[best := _first_lowest(risks)]
        path.append((risks[best], counts / step))
    return path[_first_lowest(np.array([risk for risk, _ in path]))][1]


def _first_lowest(risks: np.ndarray) -> int:
    return int(lowest_places(risks)[0])


def _towards_positive(outputs: Outputs, output: str, truth: Truth) -> np.ndarray:
    if (values := getattr(outputs, output)) is None:
        return np.full(outputs.prediction.shape[1], np.nan)
    return (
        values[0, :, truth.positive] if output == "probability" else values[0] * (1 if truth.positive else -1)
    )
