"""The built-in losses of several targets. Each is a mean over the targets, or one of scikit-learn's averages.

As there, a share of nothing is 0. R² and its like need every target to vary, or rounding would decide them.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riskgraph.describe.data.targets import SEVERAL_LABELS, SEVERAL_NUMBERS, Truth
from riskgraph.describe.losses.base import CLASSIFICATION, REGRESSION, Facts, Loss, Outputs, RowLoss, SetScore
from riskgraph.describe.losses.row_losses import ROW_LOSSES, minus_log
from riskgraph.describe.losses.scorers import DELEGATED_SCORES
from riskgraph.describe.losses.scores import (
    LABEL_SCORES,
    NUMERIC_SCORES,
    SCORES_OF_A_TALLY,
    Tally,
    all_vary,
    has_several_rows,
    score_facts,
    varies,
)

OF_NUMBERS, OF_LABELS = (SEVERAL_NUMBERS.name,), (SEVERAL_LABELS.name,)
STANDARDISED = "standardised_squared"
# A loss's temporary arrays then stay in the processor's cache.
_CELLS_AT_ONCE = 2**15
# It gives an array whose last axis is the targets.
_ByTarget = Callable[[Truth, Outputs], np.ndarray]

_SINGLE: dict[str, Any] = {
    loss.name: loss
    for loss in (*ROW_LOSSES, *LABEL_SCORES, *NUMERIC_SCORES, *DELEGATED_SCORES)
    if loss.tasks in (CLASSIFICATION, REGRESSION)
}


def over_rows(truth: Truth, values: np.ndarray) -> np.ndarray:
    """From values shaped (..., row, target), the weighted mean for each target."""
    return truth.mean(np.swapaxes(values, -1, -2))


def _spans(truth: Truth, outputs: Outputs) -> Iterator[slice]:
    step = max(1, _CELLS_AT_ONCE // max(1, len(outputs) * truth.width))
    return (slice(start, start + step) for start in range(0, max(1, len(truth)), step))


def _mean_of_targets(cells: _ByTarget, truth: Truth, outputs: Outputs) -> np.ndarray:
    by_span = (cells(truth.take(span), outputs[:, span]) for span in _spans(truth, outputs))
    return np.hstack([each.mean(axis=-1) for each in by_span])


def _mean_square(truth: Truth, outputs: Outputs) -> np.ndarray:
    errors = (outputs.prediction[:, span] - truth.values[span] for span in _spans(truth, outputs))
    return np.hstack([np.einsum("crt,crt->cr", each, each) for each in errors]) / truth.width


def _squares_by_target(truth: Truth, predictions: np.ndarray) -> np.ndarray:
    """The mean squared errors, shaped (candidate, target). Each candidate is summed as if it were alone."""
    sums, spans = np.zeros((len(predictions), truth.width)), list(_spans(truth, Outputs(predictions[:1])))
    for own, predicted in zip(sums, predictions, strict=True):
        for span in spans:
            errors = predicted[span] - truth.values[span]
            if truth.weights is not None:
                weights = truth.weights[span, None]
                errors = np.where(weights > 0, errors, 0) * np.sqrt(weights)
            own += np.einsum("rt,rt->t", errors, errors)
    return sums / truth.total_weight


def _squared(is_rooted: bool, truth: Truth, outputs: Outputs) -> np.ndarray:
    means = _squares_by_target(truth, outputs.prediction)
    return np.sqrt(means) if is_rooted else means


def _mean_of_rows(cells: _ByTarget, is_rooted: bool, truth: Truth, outputs: Outputs) -> np.ndarray:
    means = over_rows(truth, cells(truth, outputs))
    return np.sqrt(means) if is_rooted else means


def _mean_score(facts: Facts, by_target: _ByTarget, truth: Truth, outputs: Outputs) -> np.ndarray:
    return facts.shown(by_target(truth, outputs).mean(axis=-1))


def one_by_one(single: Loss, truth: Truth, outputs: Outputs) -> np.ndarray:
    """Each target's risks, by the loss of one target."""
    each = (single.risks(truth.of_target(place), outputs.of_target(place)) for place in range(truth.width))
    return np.column_stack(list(each))


def _tasks(single: Loss) -> tuple[str, ...]:
    return OF_NUMBERS if single.tasks == REGRESSION else OF_LABELS


def of_cells(single: RowLoss, cells: _ByTarget | None = None, **facts: Any) -> Loss:
    """From a loss of each row and target. Roots are taken before the mean over targets."""
    cells = single.function if cells is None else cells
    by_target = partial(_mean_of_rows, cells, single.facts.rooted)
    if single.facts.rooted:
        return _averaged(single, has_several_rows, by_target, by_row=False, rooted=False)
    return RowLoss(
        replace(single.facts, **facts),
        _tasks(single),
        partial(_mean_of_targets, cells),
        requires=single.requires,
        single=single,
        by_target=by_target,
    )


def _averaged(
    single: Loss, is_defined: Callable[[Truth], bool], by_target: _ByTarget | None = None, **changes: Any
) -> SetScore:
    facts = replace(single.facts, about_positive=False, **changes)
    by_target = by_target or partial(one_by_one, single)
    return SetScore(
        facts,
        _tasks(single),
        partial(_mean_score, facts, by_target),
        is_defined,
        requires=single.requires if single.tasks == REGRESSION else None,
        single=single,
        by_target=by_target,
    )


def varying_targets(truth: Truth) -> np.ndarray:
    return np.ptp(truth.values if truth.weights is None else truth.values[truth.weights > 0], axis=0) > 0


def _variances(truth: Truth) -> np.ndarray:
    return _squares_by_target(truth, np.broadcast_to(truth.centre, (1, *truth.values.shape)))[0]


def _unexplained(truth: Truth, outputs: Outputs) -> np.ndarray:
    errors = _squares_by_target(truth, outputs.prediction)
    return np.divide(errors, _variances(truth), out=(errors > 0) * 1.0, where=varying_targets(truth))


def standardised_squared(whole: Truth) -> RowLoss:
    """The squared loss of each target over its variance among these rows, so that all count alike."""
    scales = np.where(varying_targets(whole), _variances(whole), np.inf)

    def cells(truth: Truth, outputs: Outputs) -> np.ndarray:
        return np.square(outputs.prediction - truth.values) / scales

    facts = replace(_SINGLE["squared"].facts, name=STANDARDISED)
    return RowLoss(facts, OF_NUMBERS, partial(_mean_of_targets, cells))


def _by_scikit_learn(metric: str, facts: Facts, truth: Truth, outputs: Outputs) -> np.ndarray:
    from sklearn import metrics  # reading a run does not wait for it

    score = partial(getattr(metrics, metric), sample_weight=truth.weights, multioutput="raw_values")
    return facts.shown(np.array([score(truth.values, each) for each in outputs.prediction]))


def _log_cells(truth: Truth, outputs: Outputs) -> np.ndarray:
    assert outputs.probability is not None
    return minus_log(np.where(truth.values, outputs.probability, 1 - outputs.probability))


def _brier_cells(truth: Truth, outputs: Outputs) -> np.ndarray:
    return np.square(outputs.probability - truth.values)


def _any_is_wrong(truth: Truth, outputs: Outputs) -> np.ndarray:
    return (outputs.prediction != truth.values).any(axis=-1).astype(float)


def cells_of_tally(truth: Truth, outputs: Outputs) -> Tally:
    """Each is shaped (candidate, row, target)."""
    actual = np.broadcast_to(truth.values, outputs.prediction.shape)
    return Tally(actual, outputs.prediction, actual & outputs.prediction)


def _label_tally(truth: Truth, outputs: Outputs) -> Tally:
    return Tally(*(over_rows(truth, each) for each in cells_of_tally(truth, outputs)))


def averaged_tally(name: str, average: str, tally: Tally) -> np.ndarray:
    """A score from a tally whose last axis is the targets."""
    score = SCORES_OF_A_TALLY[name]
    if average == "micro":
        return score(Tally(*(each.sum(axis=-1) for each in tally)))
    shares = tally.actual if average == "weighted" else np.ones(tally.actual.shape)
    return (score(tally) * shares).sum(axis=-1) / np.maximum(shares.sum(axis=-1), np.finfo(float).tiny)


def _of_tally(name: str, average: str, truth: Truth, outputs: Outputs) -> np.ndarray:
    return averaged_tally(name, average, _label_tally(truth, outputs))


def _of_each_label(name: str, truth: Truth, outputs: Outputs) -> np.ndarray:
    return 1 - SCORES_OF_A_TALLY[name](_label_tally(truth, outputs))


def _of_each_row(name: str, truth: Truth, outputs: Outputs) -> np.ndarray:
    return 1 - averaged_tally(name, "micro", cells_of_tally(truth, outputs))


# By the name of each score of a tally: the score of one label, and how the labels are averaged.
TALLY_AVERAGES = {
    f"{name}{ending}": (name, ending[1:] or "macro")
    for name in SCORES_OF_A_TALLY
    for ending in ("", "_macro", "_micro", "_weighted")
}


def _tally_scores() -> list[Loss]:
    def of_one(name: str) -> dict[str, Any]:
        return {"single": _SINGLE[name], "by_target": partial(_of_each_label, name)}

    found: list[Loss] = [
        SetScore(score_facts(own), OF_LABELS, partial(_of_tally, name, average), varies, **of_one(name))
        for own, (name, average) in TALLY_AVERAGES.items()
    ]
    for name in SCORES_OF_A_TALLY:
        facts = Facts(name=f"{name}_samples", lowest=0, highest=1, flipped=True)
        found.append(RowLoss(facts, OF_LABELS, partial(_of_each_row, name), **of_one(name)))
    return found


def _by_support(by_target: _ByTarget, truth: Truth, outputs: Outputs) -> np.ndarray:
    return 1 - np.average(by_target(truth, outputs), axis=-1, weights=over_rows(truth, truth.values))


def _ranking_scores() -> list[Loss]:
    names = ("roc_auc", "average_precision", "roc_auc_ovr", "roc_auc_ovr_weighted")
    *found, weighted = (_averaged(_SINGLE[name], all_vary) for name in names)
    return [*found, replace(weighted, function=partial(_by_support, weighted.by_target))]  # type: ignore[arg-type]


_HAMMING = of_cells(_SINGLE["zero_one"], name="hamming")

LOSSES_OVER_TARGETS: tuple[Loss, ...] = (
    replace(of_cells(_SINGLE["squared"]), function=_mean_square, by_target=partial(_squared, False)),  # type: ignore[call-arg]
    _averaged(_SINGLE["rmse"], has_several_rows, partial(_squared, True), by_row=False, rooted=False),
    *(
        of_cells(loss)
        for loss in ROW_LOSSES
        if loss.tasks == REGRESSION and loss.name not in ("squared", "rmse")
    ),
    _averaged(_SINGLE["r2"], all_vary, _unexplained),
    _averaged(_SINGLE["max_error"], has_several_rows),
    *(
        _averaged(_SINGLE[name], is_defined, partial(_by_scikit_learn, metric, _SINGLE[name].facts))
        for name, metric, is_defined in (
            ("explained_variance", "explained_variance_score", all_vary),
            ("d2_absolute_error_score", "d2_absolute_error_score", all_vary),
            ("median_absolute_error", "median_absolute_error", has_several_rows),
        )
    ),
    _HAMMING,
    replace(of_cells(_SINGLE["accuracy"]), function=_any_is_wrong),  # type: ignore[call-arg]
    of_cells(_SINGLE["log"], _log_cells),
    of_cells(_SINGLE["brier"], _brier_cells, highest=1),
    *_tally_scores(),
    *_ranking_scores(),
    *(_averaged(_SINGLE[name], all_vary) for name in ("balanced_accuracy", "matthews_corrcoef")),
)
