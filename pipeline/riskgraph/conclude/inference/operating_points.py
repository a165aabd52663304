"""What a classifier catches of the positive class and what it flags: at its threshold, and at any other."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.estimates import estimate_arrays
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.scores import counts_above, ranking_values
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, check_choice, check_count, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

RATES = ("recall", "precision", "share_flagged")


@holding()
def operating_points(run: RunContents, level: float = 0.95) -> pd.DataFrame:
    results, columns = _results(run), dict[str, np.ndarray]()
    flagged = results.score("share_flagged").risks[results.main]
    for rate in RATES:
        scored = results.score(rate)
        figures = _figures(results, scored, level)
        # A split with no row flagged has no precision, where the score takes 0. Such splits are pooled.
        if rate == "precision" and (has_none := (flagged == 0).any(axis=0)).any():
            pooled = (
                _figures(results, _pooled(results, scored), level) if flagged[:, has_none].any() else figures
            )
            figures = np.where((flagged == 0).all(axis=0), np.nan, np.where(has_none, pooled, figures))
        columns |= dict(zip((rate, f"{rate}_low", f"{rate}_high"), figures, strict=True))
    table = pd.DataFrame(columns, pd.Index(results.names, name="model"))
    table.attrs |= {"positive": run.metadata.positive, "level": float(level)}
    return table


def _results(run: RunContents) -> SchemeResults:
    if run.metadata.positive is None:
        way_out = "Set positive= in the data, if its target has classes."
        raise InputError(
            f"This needs a run with a positive class; this one of {run.metadata.task} has none. {way_out}"
        )
    return run.estimate


def _figures(results: SchemeResults, scored: Scored, level: float) -> np.ndarray:
    found = estimate_arrays(results, scored, level).shown(scored.facts)
    return np.array([found.risk, found.low, found.high])


def _pooled(results: SchemeResults, scored: Scored) -> Scored:
    assert scored.loss is not None
    risks = [results.tested.risks(scored.loss, results.outputs(slab), True) for slab in results.slabs()]
    return replace(scored, risks=np.hstack(risks), is_pooled=True, is_stored=False)


def gains(run: RunContents, model: str | None, bins: int) -> pd.DataFrame:
    """Rows that tie are flagged in proportion, as they would be at random."""
    check_count("bins", bins, 2, "bins=10")
    results = _results(run)
    if model is None:
        best = int(np.nan_to_num(results.mean(results.score()), nan=np.inf).argmin())
        model = SELECTED if SELECTED in results.names else results.names[best]
    check_choice("model", model, results.names, "one of the run's models")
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
        if len(truth) < bins:
            way_out = "Use fewer bins, or larger splits, such as KFold(5)."
            raise refuse("bins", f"at most the {len(truth)} rows of a test split", bins, way_out)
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
    table = pd.DataFrame(columns, pd.Index(shares[1:], name="share_flagged"))
    table.attrs |= {"positive": run.metadata.positive, "model": model}
    return table
