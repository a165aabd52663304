"""Each model's risk, with its interval."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.contrast import RunContrasts
from riskgraph.conclude.inference.design import design_of
from riskgraph.conclude.inference.formulas import Inference
from riskgraph.conclude.inference.methods import batches, choose_methods, infer
from riskgraph.conclude.stats.spread import check_level
from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

# A user's score may be called anything, and must not take the place of one of these columns.
_TAKEN = {"model", "segment", "rows", "risk", "se", "low", "high", "method", "rest", "p", "p_rest", "differs"}


class Estimates(NamedTuple):
    """Each field has a value for each column of the results. What cannot be estimated is NaN."""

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

    def records(self, names: list[str]) -> list[dict[str, Any]]:
        """Rows as JSON can hold them: what is not finite is null."""
        figures = np.where(np.isfinite(self[:-1]), self[:-1], np.array(None)).tolist()
        rows = zip(names, *figures, self.method, strict=True)
        return [dict(zip(("model", *self._fields), row, strict=True)) for row in rows]


def estimates(
    results: SchemeResults, scored: Scored, level: float = 0.95, method: str | None = None
) -> pd.DataFrame:
    found = estimate_arrays(results, scored, level, method)
    return estimate_frame(found, results.names, scored.facts)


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
    return estimate_arrays(results, scored).records(results.names)


def estimate_arrays(
    results: SchemeResults,
    scored: Scored,
    level: float = 0.95,
    method: str | None = None,
    textbook: bool = False,
) -> Estimates:
    check_level(level)
    design, count = design_of(results, scored), scored.risks.shape[1]
    methods = choose_methods(design, "estimate", method, scheme=results.metadata.estimate, textbook=textbook)
    figures, used = np.full((4, count), math.nan), np.zeros(count, dtype=int)
    has_risk = np.flatnonzero(~np.isnan(scored.risks).any(axis=0))
    for columns in batches(has_risk, results, design, methods, is_paired=False):
        contrasts = RunContrasts(results, scored, design, columns[:, None])
        found, used[columns] = infer(contrasts, methods, level)
        risks = found.centre if methods[0].corrects_risk else contrasts.means
        figures[:, columns] = _on_the_loss_scale(contrasts, risks, found)
    risk, se, low, high = figures
    return Estimates(risk, se, low, high, [methods[place].name for place in used])


@np.errstate(all="ignore")
def _on_the_loss_scale(contrasts: RunContrasts, risks: np.ndarray, found: Inference) -> tuple[Any, ...]:
    se, low, high, facts = found.se, found.low, found.high, contrasts.design.loss
    if contrasts.is_squared:
        low, high = np.sqrt(np.maximum([low, high], 0))
        se = np.where(risks != 0, se / (2 * risks), math.nan)
        low = np.minimum(low, risks)  # the mean of the splits' roots lies below the root of their mean
    lowest = -math.inf if facts.lowest is None else facts.lowest
    risks, low, high = (np.clip(each, lowest, facts.highest) for each in (risks, low, high))
    return risks, se, low, high
