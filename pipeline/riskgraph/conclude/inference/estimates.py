"""Each model's risk, with its interval."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.contrast import Design, RunContrasts, design_of
from riskgraph.conclude.inference.further_rows import lower_limit
from riskgraph.conclude.inference.methods import Method, batches, choose_methods, infer
from riskgraph.conclude.stats.spread import check_level
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.keying.libraries import own_digest
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import refuse
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

# A user's score may be called anything, and must not take the place of one of these columns.
_TAKEN = {"model", "segment", "rows", "risk", "se", "low", "high", "method", "rest", "p", "p_rest", "differs"}
_TAKEN |= {"baseline", "gain", "cause", "reason"}
_LEVEL = 0.95
# On fewer tested rows, working the estimates out takes less time than finding which build this is.
_MANY_ROWS = 100_000


class Estimates(NamedTuple):
    """The risk and interval of each column of some results. What cannot be estimated is NaN."""

    risk: np.ndarray
    se: np.ndarray
    low: np.ndarray
    high: np.ndarray
    method: list[str]

    def shown(self, facts: Facts) -> "Estimates":
        """With a score turned back from 1 − score."""
        return (
            self._replace(risk=1 - self.risk, low=1 - self.high, high=1 - self.low) if facts.flipped else self
        )


def estimate_arrays(
    results: SchemeResults,
    scored: Scored,
    level: float = _LEVEL,
    method: str | None = None,
    textbook: bool = False,
) -> Estimates:
    """Estimates every column's risk, by the method of that name or the default of `choose_methods`.

    By default the interval of the whole procedure is that of the kept model, which may have more rows.
    """
    check_level(level)
    design = design_of(results, scored)
    methods = choose_methods(design, "estimate", method, scheme=results.metadata.estimate, textbook=textbook)
    is_of_kept = method is None and not textbook and results.group is results.stored.groups.get("estimate")
    key = "estimate", float(level), is_of_kept, *(each.name for each in methods)
    if key not in scored.findings:
        found = _recorded(results, scored, methods) if is_of_kept and level == _LEVEL else None
        if found is None:
            found = worked_out(results, scored, design, methods, level)
            if is_of_kept and results.names[-1] == SELECTED:
                found.low[-1] = lower_limit(results, scored, found.risk[-1], found.low[-1])
        scored.findings[key] = found
    return scored.findings[key]


def method_for_part(results: SchemeResults, asked: str | None = None) -> str | None:
    """For one segment or target. The .632 estimates blend in figures that are kept only for the whole."""
    if results.kind != "out_of_bag":
        return asked
    if asked not in (None, "out_of_bag"):
        raise refuse("method", "'out_of_bag' for a bootstrap's segments or targets", asked, "Leave it out.")
    return "out_of_bag"


def _recorded(results: SchemeResults, scored: Scored, methods: list[Method]) -> Estimates | None:
    """The default estimates as the run recorded them, if working them out again would give the same.

    It might not in another build, or without a user's function. And the record holds infinity as it does NaN.
    """
    if results.main_samples.stop < _MANY_ROWS:
        return None
    metadata = results.metadata
    is_first = scored.is_stored and scored.loss is not None and scored.facts == metadata.losses[0]
    if not (is_first and metadata.risks):
        return None
    risk, se, low, high = figures = np.array(
        [[row[name] for row in metadata.risks] for name in Estimates._fields[:-1]], dtype=float
    )
    used = [row["method"] for row in metadata.risks]
    is_whole = not np.isnan(figures).any() and set(used) <= {each.name for each in methods}
    return Estimates(risk, se, low, high, used) if is_whole and metadata.build == own_digest() else None


@holding()
@np.errstate(all="ignore")
def worked_out(
    results: SchemeResults, scored: Scored, design: Design, methods: list[Method], level: float
) -> Estimates:
    facts, count = scored.facts, scored.risks.shape[1]
    lowest = -math.inf if facts.lowest is None else facts.lowest
    figures, used = np.full((4, count), math.nan), np.zeros(count, dtype=int)
    has_risk = np.flatnonzero(~np.isnan(scored.risks).any(axis=0))
    for columns in batches(has_risk, results, design, methods, is_paired=False):
        contrasts = RunContrasts(results, scored, design, columns[:, None])
        found, used[columns] = infer(contrasts, methods, level)
        risk = found.centre if methods[0].corrects_risk else contrasts.means
        se, low, high = found.se, found.low, found.high
        if contrasts.is_squared:
            low, high = np.sqrt(np.maximum([low, high], 0))
            se = np.where(risk != 0, se / (2 * risk), math.nan)
            low = np.minimum(low, risk)  # the mean of the splits' roots lies below the root of their mean
        risk, low, high = (np.clip(each, lowest, facts.highest) for each in (risk, low, high))
        figures[:, columns] = risk, se, low, high
    risk, se, low, high = figures
    return Estimates(risk, se, low, high, [methods[place].name for place in used])


def estimate_frame(found: Estimates, names: list[str], facts: Facts) -> pd.DataFrame:
    columns = found._asdict()
    if facts.flipped:
        name, shown = score_column(facts), found.shown(facts)
        columns |= {name: shown.risk, f"{name}_low": shown.low, f"{name}_high": shown.high}
    return pd.DataFrame(columns, pd.Index(names, name="model"))


def score_column(facts: Facts) -> str:
    """The heading of a score in its own direction."""
    return f"{facts.name}_score" if facts.name in _TAKEN else facts.name


def estimate_records(results: SchemeResults, scored: Scored) -> list[dict[str, Any]]:
    """The default estimates as JSON can hold them: what is not finite is null."""
    found = estimate_arrays(results, scored)
    figures = np.where(np.isfinite(found[:-1]), found[:-1], np.array(None)).tolist()
    rows = zip(results.names, *figures, found.method, strict=True)
    return [dict(zip(("model", *found._fields), row, strict=True)) for row in rows]
