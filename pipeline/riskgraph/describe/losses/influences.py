"""How much higher a built-in score is with each row than without it, at about the cost of the score itself.

Each function takes one candidate's outputs on one test set, and gives a value for each row.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Facts, Outputs
from riskgraph.describe.losses.over_targets import (
    TALLY_AVERAGES,
    averaged_tally,
    cells_of_tally,
    over_rows,
    varying_targets,
)
from riskgraph.describe.losses.resolve import is_built_in, losses_named
from riskgraph.describe.losses.row_losses import brier_losses, log_losses
from riskgraph.describe.losses.scores import (
    AUC_AVERAGES,
    LABEL_SCORES,
    Tally,
    class_shares,
    one_against_the_rest,
    tally_of,
)
from riskgraph.describe.losses.survival import CONCORDANCES, on_concordance

Influence = Callable[[Truth, Outputs], np.ndarray]


def influence_of(facts: Facts, truth: Truth) -> Influence | None:
    known = _INFLUENCES if truth.targets is None else _OVER_TARGETS
    is_ours = is_built_in(facts) and any(truth.task in loss.tasks for loss in losses_named(facts.name))
    return known.get(facts.name) if is_ours else None


def _weights(truth: Truth) -> np.ndarray:
    return np.ones(len(truth)) if truth.weights is None else truth.weights


def _on_labels(score: Callable[..., np.ndarray], truth: Truth, outputs: Outputs) -> np.ndarray:
    """Rows with the same true and predicted class are alike, so one of each kind is left out."""
    weights, count = _weights(truth), truth.class_count
    cells, codes = np.unique(
        truth.values.astype(np.int64) * count + outputs.prediction[0], return_inverse=True
    )
    steps = np.bincount(codes, weights) / np.bincount(codes, weights > 0)
    actual, predicted = (each[:, None] == np.arange(count) for each in np.divmod(cells, count))
    whole, rows = tally_of(truth, outputs), Tally(actual, predicted, actual & predicted)
    # Rounding must not leave a trace of a class whose only row is gone.
    left = [counts - steps[:, None] * row for counts, row in zip(whole, rows, strict=True)]
    without = Tally(*(np.where(each > 1e-9 * steps[:, None], each, 0) for each in left))
    return ((score(truth, whole) - score(truth, without)) / steps)[codes] * weights


def _levels(values: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's place among the distinct values from the top, and each value's weight of either side."""
    places = np.unique(-values, return_inverse=True)[1]
    return places, np.bincount(places, weights * is_positive), np.bincount(places, weights * ~is_positive)


def _on_auc(values: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From DeLong's placements: the share of the other side that a row is ranked rightly against."""
    places, hits, others = _levels(values, is_positive, weights)
    of_hits, of_others = (
        1 - (others.cumsum() - others / 2) / others.sum(),
        (hits.cumsum() - hits / 2) / hits.sum(),
    )
    placements = np.where(is_positive, of_hits[places], of_others[places])
    rest = np.where(is_positive, hits.sum(), others.sum()) - weights
    return np.where(rest > 1e-9 * weights, weights * (placements - hits @ of_hits / hits.sum()) / rest, 0)


def _on_average_precision(values: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row counts in the precision of every positive row that is not above it. Exact for equal weights."""
    places, hits, others = _levels(values, is_positive, weights)
    called, step = np.cumsum(hits + others), weights[weights > 0].mean()
    precision, others_called = np.nan_to_num(hits.cumsum() / called), np.maximum(called - step, step)
    of_hit, of_other = (
        np.cumsum((hits * (side - precision) / others_called)[::-1])[::-1][places] for side in (1, 0)
    )
    own = precision - precision @ hits / hits.sum() - step * (1 - precision) / others_called
    rest = hits.sum() - weights * is_positive
    return np.where(
        rest > 1e-9 * weights, weights * np.where(is_positive, own[places] + of_hit, of_other) / rest, 0
    )


def _on_ranking(
    of_class: Callable[..., np.ndarray], average: str, truth: Truth, outputs: Outputs
) -> np.ndarray:
    return np.sum(
        [
            share * of_class(values, is_positive, _weights(truth) if weights is None else weights)
            for share, values, is_positive, weights in one_against_the_rest(average, truth, outputs, 0)
        ],
        axis=0,
    )


def _on_share_explained(
    losses_of: Callable[[Truth, Outputs], tuple[np.ndarray, np.ndarray]], truth: Truth, outputs: Outputs
) -> np.ndarray:
    """Of a score that is 1 − the model's loss / a constant's."""
    weights = _weights(truth)
    own, constant = (np.where(weights > 0, each, 0) * weights for each in losses_of(truth, outputs))
    rest = constant.sum() - constant
    return np.where(rest > 1e-9 * constant, (own.sum() - own) / rest - own.sum() / constant.sum(), 0)


def _squares(truth: Truth, outputs: Outputs, centred: bool = False) -> tuple[np.ndarray, np.ndarray]:
    errors = truth.values - outputs.prediction[0]
    return np.square(errors - centred * truth.mean(errors)), np.square(
        truth.values - truth.mean(truth.values)
    )


def _distances(truth: Truth, outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    median = np.quantile(truth.values, 0.5, weights=truth.weights, method="inverted_cdf")
    return np.abs(truth.values - outputs.prediction[0]), np.abs(truth.values - median)


def _against_shares(
    losses: Callable[[Truth, Outputs], np.ndarray], truth: Truth, outputs: Outputs
) -> tuple[np.ndarray, np.ndarray]:
    return losses(truth, outputs)[0], losses(truth, class_shares(truth))[0]


_INFLUENCES: dict[str, Influence] = {
    **{score.name: partial(_on_labels, score.function) for score in LABEL_SCORES},
    "roc_auc": partial(_on_ranking, _on_auc, "positive"),
    **{f"roc_auc_{average}": partial(_on_ranking, _on_auc, average) for average in AUC_AVERAGES},
    "average_precision": partial(_on_ranking, _on_average_precision, "positive"),
    "r2": partial(_on_share_explained, _squares),
    "explained_variance": partial(_on_share_explained, partial(_squares, centred=True)),
    "d2_absolute_error_score": partial(_on_share_explained, _distances),
    "d2_log_loss_score": partial(_on_share_explained, partial(_against_shares, log_losses)),
    "d2_brier_score": partial(_on_share_explained, partial(_against_shares, brier_losses)),
    **{name: partial(on_concordance, by_censoring) for name, by_censoring in CONCORDANCES.items()},
}


def _on_each_target(influence: Influence, truth: Truth, outputs: Outputs) -> np.ndarray:
    """Of a mean over the targets. One that is constant on these rows has a score that they do not move."""
    total = np.zeros(len(truth))
    for place in np.flatnonzero(varying_targets(truth)).tolist():
        total += np.nan_to_num(
            influence(truth.of_target(place), outputs.of_target(place)), posinf=0, neginf=0
        )
    return total / truth.width


def _on_mean_r2(truth: Truth, outputs: Outputs) -> np.ndarray:
    """As `_on_each_target`, for all at once."""
    weights, centres = _weights(truth)[:, None], over_rows(truth, truth.values)
    own, constant = (np.square(truth.values - each) * weights for each in (outputs.prediction[0], centres))
    rest = constant.sum(axis=0) - constant
    effects = (own.sum(axis=0) - own) / rest - own.sum(axis=0) / constant.sum(axis=0)
    return np.where((rest > 1e-9 * constant) & varying_targets(truth), effects, 0).mean(axis=1)


def _on_mean_root(
    transform: Callable[[np.ndarray], np.ndarray], truth: Truth, outputs: Outputs
) -> np.ndarray:
    weights = _weights(truth)[:, None]
    squares = np.square(transform(truth.values) - transform(outputs.prediction[0]))
    squares = np.where(weights > 0, squares, 0) * weights
    without = np.maximum(squares.sum(axis=0) - squares, 0) / (weights.sum() - weights)
    return (np.sqrt(squares.sum(axis=0) / weights.sum()) - np.sqrt(without)).mean(axis=1)


def _on_tally_of_labels(name: str, average: str, truth: Truth, outputs: Outputs) -> np.ndarray:
    weights = _weights(truth)[:, None]
    rows = [each[0] * weights for each in cells_of_tally(truth, outputs)]
    # Rounding must not leave a trace of a label whose only row is gone.
    left = (np.where((rest := each.sum(axis=0) - each) > 1e-9 * weights, rest, 0) for each in rows)
    whole = Tally(*(each.sum(axis=0, keepdims=True) for each in rows))
    return averaged_tally(name, average, whole) - averaged_tally(name, average, Tally(*left))


_OVER_TARGETS: dict[str, Influence] = {
    **{name: partial(_on_each_target, each) for name, each in _INFLUENCES.items() if "weighted" not in name},
    **{own: partial(_on_tally_of_labels, *parts) for own, parts in TALLY_AVERAGES.items()},
    "r2": _on_mean_r2,
    "rmse": partial(_on_mean_root, np.asarray),
    "rmsle": partial(_on_mean_root, np.log1p),
}
