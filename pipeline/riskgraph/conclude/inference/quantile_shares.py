"""Under a quantile loss, the share of rows that fall below the prediction, against the quantile asked for."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.contrast import design_of
from riskgraph.conclude.inference.estimates import Estimates, worked_out
from riskgraph.conclude.inference.methods import choose_methods
from riskgraph.conclude.inference.share_words import distance_words, doubt_words, is_telling
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Facts, Outputs, RowLoss
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

# Rows that equal their prediction are worth a word from this share up.
_FEWEST_EQUAL = 0.005


def quantile_of(results: SchemeResults, facts: Facts) -> float | None:
    """None for another kind of loss, or if the run kept no predictions to hold against the quantile."""
    found = re.fullmatch(r"pinball_(.+)", facts.name)
    has_residuals = results.metadata.target_kind.has_residuals and "prediction" in results.group
    return float(found[1]) if found and is_built_in(facts) and has_residuals else None


def with_share_below(
    frame: pd.DataFrame, results: SchemeResults, scored: Scored, level: float
) -> pd.DataFrame:
    """Adds to a frame of estimates the share of rows `below` the prediction, and of those `equal` to it."""
    if (quantile := quantile_of(results, scored.facts)) is None:
        return frame
    below, equal = _shares(results, scored, np.less, level), _scored(results, np.equal)
    frame.attrs["quantile"] = quantile
    return frame.assign(
        below=below.risk, below_low=below.low, below_high=below.high, equal=results.mean(equal)
    )


def share_below_text(results: SchemeResults, scored: Scored, column: int | None) -> str:
    """Words on one column's predictions; empty under another loss, or if the column has none."""
    if column is None or (quantile := quantile_of(results, scored.facts)) is None:
        return ""
    below, not_above = (_shares(results, scored, each, 0.95) for each in (np.less, np.less_equal))
    share, low, high = below.risk[column], below.low[column], below.high[column]
    if np.isnan(share):
        return ""
    whole = "the rows' weight" if "weight" in results.data else "rows"
    text = f"{share:.1%} of {whole} fell below the predictions of {results.names[column]}"
    if is_told := is_telling(low, high, quantile):
        text += f" (95% interval {low:.1%} to {high:.1%})"
    # With ties, as among counts, a right quantile lies anywhere between the two shares.
    if (equal := not_above.risk[column] - share) >= _FEWEST_EQUAL:
        text += f" and {equal:.1%} equalled them"
    text += f"; the aim is {100 * quantile:g}%"
    if low > quantile or not_above.high[column] < quantile:
        return f"{text}, so they are too {'high' if low > quantile else 'low'}."
    if distance := distance_words(np.clip(quantile, share, not_above.risk[column]), quantile):
        text += f", and that is {distance} it" + ", though perhaps by chance" * is_told
    return f"{text}." if is_told else f"{text}. {doubt_words(_by_split(results, column))}."


def _by_split(results: SchemeResults, column: int) -> np.ndarray:
    truth = results.tested.truth
    is_below = truth.values < results.predictions([column])[0]
    with np.errstate(invalid="ignore"):
        spans = list(results.tested.spans())[results.main]
        shares = np.array([truth.take(span).mean(is_below[None, span])[0] for span in spans])
    return shares[~np.isnan(shares)]


@holding()
def _shares(results: SchemeResults, scored: Scored, relation: np.ufunc, level: float) -> Estimates:
    """A share is a risk like any other, so its interval allows for groups, time and shared training rows."""
    if (key := (relation.__name__, float(level))) not in scored.findings:
        shares = _scored(results, relation)
        design = design_of(results, shares)
        methods = choose_methods(design, "estimate", "out_of_bag" if design.kind == "out_of_bag" else None)
        scored.findings[key] = worked_out(results, shares, design, methods, level)
    found: Estimates = scored.findings[key]
    return found


def _scored(results: SchemeResults, relation: np.ufunc) -> Scored:
    """Pooled, so that every row counts by its weight, whatever the size of its split."""
    facts = Facts(name=relation.__name__, lowest=0, highest=1)
    loss = RowLoss(facts, (results.metadata.task,), partial(_holds, relation))
    return results.scored_by(loss, is_pooled=results.kind in ("folds", "subsample", "sequential"))


def _holds(relation: Callable[..., Any], truth: Truth, outputs: Outputs) -> np.ndarray:
    return np.asarray(relation(truth.values, outputs.prediction), dtype=float)
