"""What a classifier catches of the positive class and what it flags: at its threshold, and at any other."""

from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.contrast import design_of
from riskgraph.conclude.inference.estimates import estimate_arrays, method_for_part
from riskgraph.conclude.inference.target_tables import results_by_target, with_targets
from riskgraph.conclude.inference.targets import TargetResults
from riskgraph.conclude.stats.spread import check_level
from riskgraph.describe.data.targets import SEVERAL_LABELS
from riskgraph.describe.derived.operating_point import OperatingPoint
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.losses.scores import counts_above, ranking_values
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, check_choice, check_count, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import held, holding
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

RATES = ("recall", "precision", "share_flagged")
# The rates of more labels than this take too long to be worked out unasked.
_MOST_LABELS = 30


@holding()
def operating_points(run: RunContents, level: float = 0.95) -> pd.DataFrame:
    """A verdict, its table and a report's plots share one frame, so do not change it."""
    check_level(level)
    return held((run, "operating points", level), lambda: _operating_points(run, level))


def _operating_points(run: RunContents, level: float) -> pd.DataFrame:
    results = _results(run)
    is_learnt = np.isin(results.names, list(thresholds_of(run)))
    table = with_targets(
        [_rates(each, level, is_learnt) for each in results_by_target(results)], run.data.truth
    )
    if "target" in run.data:  # model by model, as in the estimates
        table = table.swaplevel().take(np.argsort(table.index.codes[1], kind="stable"))
    table.attrs |= {"positive": _positive(run), "level": float(level)}
    return table


def _rates(results: SchemeResults, level: float, is_learnt: np.ndarray) -> pd.DataFrame:
    names = [f"{rate}{part}" for rate in RATES for part in ("", "_low", "_high")]
    table = pd.DataFrame(np.nan, pd.Index(results.names, name="model"), names)
    scored = {rate: each for rate in RATES if (each := _scored(results, rate))}
    figures = {rate: _figures(results, each, level, is_learnt) for rate, each in scored.items()}
    if "precision" in scored:
        _mend_precision(results, scored, figures["precision"], level, is_learnt)
    table[[name for name in names if name.startswith(tuple(scored))]] = np.vstack(list(figures.values())).T
    return table


def _scored(results: SchemeResults, rate: str) -> Scored | None:
    """None for one of several labels that has too few 1s. What a run stores of these is their mean."""
    if not isinstance(results, TargetResults):
        return results.score(rate)
    loss = as_loss(rate, results.data.truth)
    if not loss.defined_on(results.tested.truth):
        return None
    return results.scored_by(loss, results.tested.needs_pooling(loss))


def _mend_precision(
    results: SchemeResults, scored: dict[str, Scored], found: np.ndarray, level: float, is_learnt: np.ndarray
) -> None:
    # A split with no row flagged has no precision, where the score takes 0. So its model's splits are pooled.
    is_empty = scored["share_flagged"].risks[results.main] == 0
    if (is_pooled := is_empty.any(axis=0) & ~is_empty.all(axis=0)).any():
        precision = scored["precision"].loss
        assert precision is not None
        pooled = _figures(results, results.scored_by(precision, is_pooled=True), level, is_learnt)
        found[:, is_pooled] = pooled[:, is_pooled]
    found[:, is_empty.all(axis=0)] = np.nan


def has_operating_points(run: RunContents) -> bool:
    """Whether some model learns a threshold, and the run has kept enough to say what that does."""
    if (
        "estimate" not in run.stored
        or not thresholds_of(run)
        or len(run.data.truth.target_names) > _MOST_LABELS
    ):
        return False
    return "prediction" in run.estimate.group


def points_asked(run: RunContents) -> dict[str, OperatingPoint]:
    """By the models that are set to one."""
    return {
        model.name: point
        for model in run.metadata.models
        if (point := OperatingPoint.recorded((model.wrappers or {}).get("Threshold", {})))
    }


def thresholds_of(run: RunContents) -> dict[str, dict[str, Any]]:
    """By the estimate's columns that learn a threshold: what it is to reach, or its loss.

    So is the whole procedure, if all the models that it chooses from, but baselines, ask the same.
    """
    wrappers = {model.name: model.wrappers or {} for model in run.metadata.models}
    asked = {name: each["Threshold"] for name, each in wrappers.items() if "Threshold" in each}
    if "selection" not in run.stored:
        models = dict(zip(run.labels.tolist(), run.candidates.models, strict=True))
    else:
        rivals = {*(run.metadata.chosen or ())} - {*run.baselines}
        is_alike = all(asked.get(name) == asked.get(run.best.model) for name in rivals)
        models = {name: name for name in run.estimate.names} | (
            {SELECTED: run.best.model} if is_alike else {}
        )
    return {name: asked[model] for name, model in models.items() if model in asked}


def _positive(run: RunContents) -> Any:
    return 1 if run.metadata.target_kind is SEVERAL_LABELS else run.metadata.positive


def _results(run: RunContents) -> SchemeResults:
    if not (kind := run.metadata.target_kind).has_one_value and kind is not SEVERAL_LABELS:
        rule = "of classes or 0/1 labels, for gains and operating points"
        raise refuse("the run", rule, kind.name, "Try run.estimate(), or at the command line plain show.")
    if _positive(run) is None:
        raise InputError(
            "This needs a run with a positive class, and this one has none. If its target has more than two "
            "classes, name one with the data's positive=."
        )
    return run.estimate


def _figures(results: SchemeResults, scored: Scored, level: float, is_learnt: np.ndarray) -> np.ndarray:
    """Each column's rate, and its two limits."""
    method = method_for_part(results) if isinstance(results, TargetResults) else None
    found = estimate_arrays(results, scored, level, method).shown(scored.facts)
    low, high = found.low, found.high
    if results.kind == "sequential" and is_learnt.any() and design_of(results, scored).has_split_risks:
        # All the rows of a block share its threshold's error, and the kept model has such an error too. That
        # shows between the splits, and hardly in the series of rows.
        by_splits = estimate_arrays(results, scored, level, "corrected_t+").shown(scored.facts)
        low, high = np.where(
            is_learnt, [np.fmin(low, by_splits.low), np.fmax(high, by_splits.high)], [low, high]
        )
    return np.array([found.risk, low, high])


def gains(run: RunContents, model: str | None, bins: int) -> pd.DataFrame:
    """Rows that tie are flagged in proportion, as they would be at random."""
    check_count("bins", bins, 2, "bins=10")
    results = _results(run)
    if model is None:
        best = int(np.nan_to_num(results.mean(results.score()), nan=np.inf).argmin())
        model = SELECTED if SELECTED in results.names else results.names[best]
    check_choice("model", model, results.names, "one of the run's models")
    if (fewest := results["n_test"][results.main].min()) < bins:
        way_out = "Use fewer bins, or larger splits, such as KFold(5)."
        raise refuse("bins", f"no more than the rows of a test split, here {fewest}", bins, way_out)
    table = with_targets([_gains(each, model, bins) for each in results_by_target(results)], run.data.truth)
    table.attrs |= {"positive": _positive(run), "model": model, "is_weighted": "weight" in run.data}
    table.attrs |= {"targets": run.data.truth.target_names} if "target" in run.data else {}
    return table


def _gains(results: SchemeResults, model: str, bins: int) -> pd.DataFrame:
    column = [results.names.index(model)]
    outputs = Outputs(
        np.empty((1, 0)), results.output("probability", column), results.output("decision", column)
    )
    shares, hits = np.arange(bins + 1) / bins, []
    for span in list(results.tested.spans())[results.main]:
        truth, own = results.tested.truth.take(span), outputs[:, span]
        if not (own.offers("probability") | own.offers("decision")).all():
            rule = "one with probabilities or decision values on every split"
            raise refuse("model", rule, model, "Choose another.")
        assert truth.positive is not None
        values = np.nan_to_num(ranking_values(own, 0, truth.positive))
        caught, others = counts_above(values, truth.values == truth.positive, truth.weights)
        hits.append(np.interp(shares, (caught + others) / truth.total_weight, caught / truth.total_weight))
    mean = np.average(hits, axis=0, weights=results.shares)
    with np.errstate(invalid="ignore"):
        recall = mean[1:] / mean[-1]
    columns = {
        "recall": recall,
        "precision": mean[1:] / shares[1:],
        "lift": recall / shares[1:],
        "precision_in_bin": np.diff(mean) * bins,
    }
    return pd.DataFrame(columns, pd.Index(shares[1:], name="share_flagged"))
