"""The loss by which a search is tuned when a threshold or a calibration follows it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import CLASSIFICATION, Facts, Loss, Outputs, SetScore
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.losses.row_losses import HIGHEST_LOG_LOSS, log_losses
from riskgraph.estimators.layers import may_offer
from riskgraph.estimators.survival_answers import has_curves

# With fewer rows of either class, a test set says too little about their shares.
_FEWEST_OF_A_CLASS = 5
_MOST_STEPS, _LONGEST_STEP, _CLOSE = 50, 2.0, 1e-6


def search_loss(learner: Any, first: Loss, truth: Truth, is_calibrated: bool) -> Loss:
    """It is the study's `first`, unless that would count what the threshold or calibration then mends."""
    if truth.horizons is not None:
        return first if first.facts.needs == "order" or has_curves(learner) else as_loss("concordance", truth)
    if truth.targets is not None:
        single = search_loss(learner, first, truth.of_target(0), is_calibrated)
        facts = replace(single.facts, about_positive=False)
        of_labels = partial(_over_labels, single), partial(_is_defined_on_some, single)
        return first if single is first else SetScore(facts, (truth.task,), *of_labels)
    if not may_offer(learner, "predict_proba"):
        return first if first.facts.needs in ("ranking", "decision") else as_loss("roc_auc", truth)
    if first.facts.needs != "prediction" and not (is_calibrated and first.name == "log"):
        return first
    return _CENTRED_LOG if truth.class_count == 2 else as_loss("log", truth)


def _over_labels(single: Loss, truth: Truth, outputs: Outputs) -> np.ndarray:
    """The mean over the labels that these rows can score, so that a rare one does not stop the search."""
    each = ((place, truth.of_target(place)) for place in range(truth.width))
    risks = [single.risks(own, outputs.of_target(place)) for place, own in each if single.defined_on(own)]
    return single.facts.shown(np.mean(risks, axis=0))


def _is_defined_on_some(single: Loss, truth: Truth) -> bool:
    return any(single.defined_on(truth.of_target(place)) for place in range(truth.width))


def _centred_log(truth: Truth, outputs: Outputs) -> np.ndarray:
    """The log loss once the odds are scaled to give the test rows' share of each class.

    Class weights and resampling scale the odds. By the plain log loss, a booster with them would go on
    until overfitting had undone that. A score of ranks would not see odds that are too flat, as under a
    strong penalty, and their threshold would not suit a fit to more rows.
    """
    counted = truth.values if truth.weights is None else truth.values[truth.weights > 0]
    if np.bincount(counted, minlength=2).min() < _FEWEST_OF_A_CLASS:
        return truth.mean(log_losses(truth, outputs))
    assert outputs.probability is not None
    logits = np.clip(logit(outputs.probability[..., 1]), -HIGHEST_LOG_LOSS, HIGHEST_LOG_LOSS)
    share = truth.mean(truth.values)
    for _ in range(_MOST_STEPS):  # Newton's method
        chances = expit(logits)
        steps = (share - truth.mean(chances)) / np.maximum(truth.mean(chances * (1 - chances)), _CLOSE)
        if np.abs(steps).max() < _CLOSE:
            break
        logits += np.clip(steps, -_LONGEST_STEP, _LONGEST_STEP)[:, None]
    return truth.mean(np.logaddexp(0, logits) - truth.values * logits)


def _has_rows(truth: Truth) -> bool:
    return truth.total_weight > 0


_CENTRED_LOG = SetScore(
    Facts(name="centred_log", needs="probability", lowest=0, by_row=False),
    CLASSIFICATION,
    _centred_log,
    _has_rows,
)
