"""Whether the differences between models are real."""

import math
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.inference.contrast import SPREADS, Contrast, check_method, is_error_count, valid_spreads
from riskgraph.models.labels import SELECTED
from riskgraph.results.scheme_results import SchemeResults, Scored
from riskgraph.stats import paired
from riskgraph.stats.spread import ROUNDING, check_level, check_margin

# On paired differences, the long-run variance gives Diebold and Mariano's test.
_AS_TEST = {"long_run": "diebold_mariano"}
_AS_SPREAD = {
    "diebold_mariano": "long_run",
    "bayes": "corrected_t",
    "5x2_f": "corrected_t",
    "5x2_t": "corrected_t",
}
_KNOWN = [*(_AS_TEST.get(name, name) for name in SPREADS), "mcnemar", "5x2_t", "5x2_f", "bayes"]
_MASSES = ["p_a_better", "p_equivalent", "p_b_better"]


def choose_pairs(names: list[str], against: Any) -> list[tuple[int, int]]:
    columns = [place for place, name in enumerate(names) if name != SELECTED]
    if against is None:
        return list(combinations(columns, 2))
    check_choice("against", against, [names[place] for place in columns], "a model's name, or another run")
    return [(place, names.index(against)) for place in columns if names[place] != against]


def comparisons(
    results: SchemeResults,
    scored: Scored,
    pairs: list[tuple[int, int]],
    margin: float | None = None,
    method: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    check_level(level)
    alternatives = valid_spreads(results, scored) if method is None else []
    method = _settle_method(results, scored, method, margin)
    names, means, rows, methods = results.names, results.mean(scored), [], []
    for a, b in pairs:
        with np.errstate(invalid="ignore"):
            difference = float(means[a] - means[b])
        found = [difference, *[math.nan] * 6]
        methods.append(method)
        if not np.isnan(scored.risks[:, [a, b]]).any():
            contrast = Contrast(results, scored, a, b)
            if _are_identical(contrast):
                found = [0, 0, 0, 1, 0, 1, 0]
            else:
                methods[-1] = contrast.default(method, alternatives)
                found = _test(contrast, difference, methods[-1], margin or 0, level)
        rows.append([names[a], names[b], *found])
    frame = pd.DataFrame(rows, columns=["a", "b", "difference", "low", "high", "p", *_MASSES])
    frame = frame.astype(dict.fromkeys(frame.columns[2:], float))
    if scored.facts.lowest is not None and scored.facts.highest is not None:
        span = scored.facts.highest - scored.facts.lowest
        frame[["low", "high"]] = frame[["low", "high"]].clip(-span, span)
    frame["p_adjusted"] = paired.holm(frame["p"])
    is_real = frame["p_adjusted"] < 1 - level
    if margin is not None:
        is_real &= frame[["p_a_better", "p_b_better"]].max(axis=1) >= level
    better = np.where(is_real, np.where(frame["difference"] < 0, frame["a"], frame["b"]), np.array(None))
    frame["better"], frame["method"] = pd.Series(better, dtype=object), pd.Series(methods, dtype=str)
    shown = ["a", "b", "difference", "low", "high", "p", "p_adjusted", "better", "method"]
    return frame[shown + _MASSES * (margin is not None or method == "bayes")]


def _settle_method(results: SchemeResults, scored: Scored, method: str | None, margin: float | None) -> str:
    valid = [_AS_TEST.get(name, name) for name in valid_spreads(results, scored)]
    if not valid:
        raise InputError(
            "compare needs a scheme that has a paired test, and out-of-bag estimates have none. "
            "Run the study with estimate=KFold(5, repeats=2)."
        )
    if is_error_count(results, scored):
        valid.insert(0, "mcnemar")
    if "corrected_t" in valid:
        valid.append("bayes")
        if results.kind == "folds" and results["fold"].tolist() == [0, 1] * 5 and not scored.is_pooled:
            valid += ["5x2_f", "5x2_t"]
    if margin is not None:
        check_margin(margin)
        if method in ("mcnemar", "5x2_f", "5x2_t"):
            raise refuse("method", "one with a posterior, beside a margin", method, "Leave the method out.")
        valid = [name for name in valid if name != "mcnemar"]
        if valid[0] == "corrected_t":
            valid = ["bayes", *(name for name in valid if name != "bayes")]
    return check_method(method, valid, _KNOWN, results, scored)


def _test(contrast: Contrast, difference: float, method: str, margin: float, level: float) -> list[float]:
    """The difference, its limits, the p-value and the three posterior masses."""
    if method == "mcnemar":
        counts = int((contrast.rows > 0).sum()), int((contrast.rows < 0).sum())
        limits = paired.paired_proportion_limits(*counts, len(contrast.rows), level)
        return [difference, *limits, paired.mcnemar(*counts), *[math.nan] * 3]
    spread = contrast.spread(_AS_SPREAD.get(method, method))
    if method == "5x2_f":
        p = paired.five_by_two_f(contrast.risks.reshape(5, 2))
    else:
        p = (paired.five_by_two_t(contrast.risks.reshape(5, 2)) if method == "5x2_t" else spread).p_value()
    centre = spread.centre if method == "bates" else difference
    return [centre, *spread.limits(level), p, *spread.masses(margin)]


def _are_identical(contrast: Contrast) -> bool:
    risks = contrast.scored.risks[:, contrast.columns]
    if not np.allclose(risks[:, 0], risks[:, 1], rtol=ROUNDING, atol=0):
        return False
    # On one split, equal risks may still come from different rows.
    results, scored = contrast.results, contrast.scored
    if len(risks) > 1 and not scored.is_pooled:
        return True
    if results.has_rows(scored):
        return bool(np.allclose(contrast.losses[0], contrast.losses[1], rtol=ROUNDING, atol=0))
    return "prediction" not in results.group or all(
        np.array_equal(a, b, equal_nan=True) for _, (a, b) in results.outputs(contrast.columns).items()
    )
