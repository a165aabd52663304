"""How much better than the tested fits the kept model may be, for having been trained on more rows.

A learning curve, a + b / rows ** c, flattens on logarithmic axes. So its slope at the tested size is at most
its mean slope since the model was no better than a constant, which is taken to be at the root of that size.
"""

import math

import numpy as np

from riskgraph.conclude.stats.codes import count_distinct
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

# The slope of a right parametric model with no noise, and that which is assumed for a user's own loss.
_STEEPEST, _USUAL = 1.0, 0.5
_SAMPLE = 10_000
# The strict schemes and the bootstrap have targets of their own.
_KINDS = ("holdout", "folds", "subsample", "sequential")


def growth(results: SchemeResults) -> float:
    """The kept model's training rows, as a multiple of the tested fits'. It is 1 if none is kept."""
    kept = results.metadata.trained_rows
    if kept is None or results.kind not in _KINDS:
        return 1.0
    return max(1.0, float(np.mean(kept / results["n_train"][results.main])))


@np.errstate(all="ignore")
def lower_limit(results: SchemeResults, scored: Scored, risk: float, low: float) -> float:
    """That of the kept model's risk, from the `risk` of the tested fits and its lower limit."""
    lowest, more = scored.facts.lowest, growth(results)
    if lowest is None or more == 1 or not lowest < low <= risk < math.inf:
        return low
    slope = _USUAL
    if scored.loss is not None and is_built_in(scored.facts):
        units = results.metadata.rows if results.data.units is None else count_distinct(results.data.units)
        fall = (_risk_of_constant(scored.loss, results.data.truth) - lowest) / (risk - lowest)
        slope = np.clip(np.nan_to_num(2 * np.log(fall) / math.log(max(2, units / more))), 0, _STEEPEST)
    return float(lowest + (low - lowest) / more**slope)


def _risk_of_constant(loss: Loss, truth: Truth) -> float:
    """Of a model that ignores the features."""
    rows = np.arange(0, len(truth), math.ceil(len(truth) / _SAMPLE))
    if truth.classes is None:
        tested = truth.tested(truth.take(rows), [len(rows)], lambda _: np.arange(len(truth)))
        is_scored = loss.defined_on(tested)
        return (
            float(loss.risks(tested, Outputs.of_constant([truth], len(rows)))[0]) if is_scored else math.nan
        )
    rows = np.union1d(rows, np.unique(truth.values, return_index=True)[1])
    shares, outputs = truth.class_weights() / truth.total_weight, Outputs.blank(3, 1, len(rows), truth)
    for name, array in outputs.items():
        array[:] = {"prediction": shares.argmax(), "probability": shares, "decision": 0}[name]
    return float(loss.risks(truth.take(rows), outputs)[0])
