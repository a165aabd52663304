"""Questions about a run's choice, answered from its stored risks and predictions."""

import math
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError, refuse
from riskgraph.planning.plan import count_folds
from riskgraph.runs.contents import Choice, Contents
from riskgraph.runs.evidence import resampling_units
from riskgraph.runs.sheet import Scored
from riskgraph.stats.among_many import bias_corrected_risk, confidence_set
from riskgraph.stats.rules import check_rule
from riskgraph.stats.spread import check_level


def choose_again(run: Contents, rule: Any, loss: Any) -> Choice:
    check_rule(rule)
    sheet = run.selection
    scored = sheet.score(loss)
    if rule == "one_se" and (len(scored.risks) < 2 or scored.is_pooled):
        way_out = "Try rg.Tolerance(0.02), or run with select=KFold(5)."
        raise refuse(
            "rule", "one that needs no spread, since there is only one risk a candidate", rule, way_out
        )
    among = np.flatnonzero(sheet["can_win"] & ~np.isnan(scored.risks).any(axis=0))
    if not len(among):
        raise refuse("loss", "one that some candidate can be scored by", scored.facts.name, "Use another.")
    folds = count_folds(sheet["n_train"].tolist(), sheet["n_test"].tolist())
    return run.choice(run.field.pick(rule, scored.risks, among, sheet.shares, folds))


def stability(run: Contents) -> pd.DataFrame:
    _ = run.selection
    winners = run.estimate["winner"][run.estimate.main]

    def share(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(chosen[chosen >= 0], minlength=len(run.labels)) / len(winners)

    table = pd.DataFrame(
        {
            "model": run.field.models,
            "label": run.labels,
            "within_model": share(winners[:, :-1]),
            "among_all": share(winners[:, -1]),
        }
    ).rename_axis("candidate")
    won = table[(table["within_model"] > 0) | (table["among_all"] > 0)]
    return won.sort_values(["among_all", "within_model"], ascending=False, kind="stable")


def contenders(run: Contents, loss: Any, level: float) -> pd.DataFrame:
    check_level(level)
    scored, losses = _candidate_losses(run, loss, "contenders")
    sheet = run.selection
    p = confidence_set(losses, resampling_units(sheet), sheet.row_shares(), run.attrs["seed"])
    table = pd.DataFrame({"model": run.field.models, "label": run.labels, "risk": sheet.mean(scored), "p": p})
    return table.rename_axis("candidate")[p >= 1 - level].sort_values("risk", kind="stable")


def corrected_risk(run: Contents, loss: Any, level: float) -> pd.Series:
    check_level(level)
    scored, losses = _candidate_losses(run, loss, "corrected_risk")
    sheet = run.selection
    found = bias_corrected_risk(losses, resampling_units(sheet), sheet.row_shares(), level, run.attrs["seed"])
    risk, low, high = map(math.sqrt, found) if scored.facts.rooted else found
    optimistic = float(np.nanmin(sheet.mean(scored)[sheet["can_win"]]))
    return pd.Series(
        {"risk": risk, "low": low, "high": high, "uncorrected": optimistic}, name=scored.facts.name
    )


def _candidate_losses(run: Contents, loss: Any, purpose: str) -> tuple[Scored, np.ndarray]:
    """Shaped (candidate, sample); NaN for candidates that cannot win."""
    sheet = run.selection
    scored = sheet.score(loss)
    if not scored.facts.by_row:
        way_out = "Pass loss='log', 'brier', 'zero_one' or 'squared', or use estimate= for an honest score."
        raise refuse(f"the loss of {purpose}", "one with a value for each row", scored.facts.name, way_out)
    if not (sheet["can_win"] | run.of_candidates("failed")).all():
        raise InputError(
            f"{purpose} needs every candidate's loss on every split, and a race dropped some. Run the study "
            "without Race, which reuses the cache, or pass estimate= for an honest risk."
        )
    return scored, np.where(sheet["can_win"][:, None], sheet.row_losses(scored, slice(None)), np.nan)
