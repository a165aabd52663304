"""Each model's risk, with its interval."""

import math

import numpy as np
import pandas as pd

from riskgraph.inference.contrast import SPREADS, Contrast, check_method, is_error_count, valid_spreads
from riskgraph.losses.no_information import no_information
from riskgraph.results.scheme_results import SchemeResults, Scored
from riskgraph.stats import out_of_bag
from riskgraph.stats.intervals import wilson
from riskgraph.stats.spread import check_level

_OUT_OF_BAG = [".632+", ".632", "out_of_bag"]


def estimates(
    results: SchemeResults, scored: Scored, level: float = 0.95, method: str | None = None
) -> pd.DataFrame:
    check_level(level)
    valid = ["wilson"] * is_error_count(results, scored) + valid_spreads(results, scored)
    if results.kind == "out_of_bag":
        valid = (
            _OUT_OF_BAG if scored.facts.by_row and results.data.truth.task != "density" else ["out_of_bag"]
        )
    is_default = method is None
    method = check_method(method, valid, ["wilson", *SPREADS, *_OUT_OF_BAG], results, scored)
    methods = [method] * len(results.names)
    table = np.full((len(results.names), 4), np.nan)
    means = results.mean(scored)
    for column in np.flatnonzero(~np.isnan(scored.risks).any(axis=0)).tolist():
        if method in _OUT_OF_BAG:
            table[column, 0] = _out_of_bag(results, scored, column, method)
        else:
            contrast = Contrast(results, scored, column)
            methods[column] = contrast.default(method, valid) if is_default else method
            table[column] = _with_interval(contrast, means[column], level, methods[column])
    frame = pd.DataFrame(table, pd.Index(results.names, name="model"), ["risk", "se", "low", "high"])
    return frame.assign(method=methods)


def _with_interval(contrast: Contrast, risk: float, level: float, method: str) -> tuple[float, ...]:
    facts = contrast.scored.facts
    if method == "wilson":
        rows = int(contrast.results["n_test"][0])
        se = math.sqrt(risk * (1 - risk) / rows) or math.nan
        return risk, se, *wilson(round(risk * rows), rows, level)
    spread = contrast.spread(method)
    (low, high), se = spread.limits(level), spread.se
    if contrast.is_squared:
        low, high = np.sqrt(np.maximum([low, high], 0))
        se = se / (2 * risk) if risk else math.nan
        low = np.minimum(low, risk)  # the mean of the splits' roots lies below the root of their mean
    elif method == "bates":
        risk = spread.centre
    lowest, highest = (
        bound if bound is not None else sign * np.inf
        for sign, bound in ((-1, facts.lowest), (1, facts.highest))
    )
    risk, low, high = np.clip([risk, low, high], lowest, highest)
    return risk, se, low, high


def _out_of_bag(results: SchemeResults, scored: Scored, column: int, method: str) -> float:
    if not scored.facts.by_row:
        return float(results.mean(scored)[column])
    losses = results.row_losses(scored, [column])[0]
    risk = out_of_bag.out_of_bag(losses, results["sample_row"], results.tested.truth.weights)
    if method != "out_of_bag":
        full = SchemeResults(results.stored, "apparent", results.data)
        if scored.is_stored:
            place = full["loss"].tolist().index(scored.facts.name)
            apparent, chance = full["risk"][place, 0, column], full["no_information"][place, column]
        else:
            assert scored.loss is not None
            truth, outputs = full.tested.truth, full.outputs([column])
            apparent, chance = (
                scored.loss.risks(truth, outputs)[0],
                no_information(scored.loss, truth, outputs)[0],
            )
        apparent = apparent**2 if scored.facts.rooted else apparent
        is_plus = method == ".632+"
        risk = (
            out_of_bag.point_632_plus(apparent, risk, chance)
            if is_plus
            else out_of_bag.point_632(apparent, risk)
        )
    return math.sqrt(risk) if scored.facts.rooted else risk
