"""A run's conclusion in plain words, in the score that was asked for."""

import math
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError
from riskgraph.inference.comparison import choose_pairs, comparisons
from riskgraph.inference.estimates import estimates
from riskgraph.losses.base import Facts
from riskgraph.models.labels import SELECTED
from riskgraph.results.contents import RunContents
from riskgraph.results.scheme_results import Scored

_LOSS_WORDS = {
    "zero_one": "error rate",
    "squared": "squared loss",
    "absolute": "absolute loss",
    "log": "log loss",
    "brier": "Brier loss",
    "rmse": "RMSE",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "r2": "R²",
    "average_precision": "average precision",
    "balanced_accuracy": "balanced accuracy",
}
MOST_RIVALS = 30


def spelled_out(loss: str) -> str:
    return _LOSS_WORDS.get(loss, loss)


def loss_words(run: RunContents, facts: Facts) -> str:
    words, positive = spelled_out(facts.name), run.metadata.positive
    return f"{words} for {positive!r}" if facts.about_positive and positive is not None else words


def as_shown(table: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    """A table of `risk`, `low` and `high` with a score turned back from 1 − score."""
    if not facts.flipped:
        return table
    return table.assign(risk=1 - table["risk"], low=1 - table["high"], high=1 - table["low"])


def figure(value: float, se: float = math.nan) -> str:
    """Rounded to what its error supports: two digits of the error, or else four of the value."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else str(value)
    scale = se if se > 0 and math.isfinite(se) else abs(value) / 100 or 0.01
    decimals = 1 - math.floor(math.log10(max(scale, abs(value) * 1e-5)))
    return f"{value:.3g}" if decimals > 8 else f"{value:,.{max(decimals, 0)}f}"


def verdict(run: RunContents, loss: Any = None) -> str:
    if "estimate" not in run.stored:
        scored = run.selection.score(loss)
        risk = scored.facts.shown(run.selection.mean(scored)[run.best.candidate])
        return (
            f"The best candidate is {run.best.label}; its {loss_words(run, scored.facts)} in selection, "
            f"{figure(risk)}, is optimistic because it won there, so add an estimate for an honest figure."
        )
    scored = run.estimate.score(loss)
    table = estimates(run.estimate, scored)
    if table["risk"].isna().all():
        return "No model has a risk, since each had a fit that failed."
    if "selection" in run.stored:
        leader, expected = run.best.model, SELECTED
        opening = f"The best model is {run.best.label}: expect"
    else:
        leader = expected = str(table["risk"].idxmin())
        opening = f"The best model here is {leader}: it has" if len(table) > 1 else f"For {leader}, expect"
    row = as_shown(table, scored.facts).loc[expected]
    if math.isnan(row["low"]):
        spread = "no interval can be given"
    else:
        spread = f"95% interval {figure(row['low'], row['se'])} to {figure(row['high'], row['se'])}"
    measure = f"{loss_words(run, scored.facts)} of about {figure(row['risk'], row['se'])} on {_new_rows(run)}"
    article = "an" if measure[0] in "aeiou" or measure.startswith(("RMSE", "R²", "F1")) else "a"
    tests = against_leader(run, scored, leader)
    is_clear = tests is not None and (tests["better"] == leader).all()
    caution = ""
    if expected != SELECTED and (count := table["risk"].count()) > 2 and not is_clear:
        caution = f"; as the best of {count} its figure is optimistic, so add select= for an honest one"
    return f"{opening} {article} {measure} ({spread}){_standing(tests, leader)}{caution}."


def _new_rows(run: RunContents) -> str:
    return "future rows" if "time" in run.data else "new groups" if "group" in run.data else "new rows"


def against_leader(run: RunContents, scored: Scored, leader: str) -> pd.DataFrame | None:
    """The leader's rows among the tests of all pairs, since it was picked after seeing them all."""
    results = run.estimate
    if len(results.names) > MOST_RIVALS:
        return None
    try:
        tests = comparisons(results, scored, choose_pairs(results.names, None))
    except InputError:  # the scheme has no test, or the run kept too little for one
        return None
    tests = tests[((tests["a"] == leader) | (tests["b"] == leader)) & tests["difference"].notna()]
    return tests.assign(rival=np.where(tests["a"] == leader, tests["b"], tests["a"]))


def _standing(tests: pd.DataFrame | None, leader: str) -> str:
    if tests is None:
        return ""
    groups = {
        "is clearly better than": tests["better"] == leader,
        "cannot be told from": tests["better"].isna() & tests["p"].notna(),
        "could not be tested against": tests["p"].isna(),
        "did clearly worse on the test splits than": tests["better"] == tests["rival"],
    }
    parts = [
        f"{words} {in_words(tests['rival'][rows].tolist())}" for words, rows in groups.items() if rows.any()
    ]
    is_close = (groups["cannot be told from"] & (tests["p"] < 0.05)).any()
    hint = ", once the number of pairs compared is allowed for" * bool(is_close)
    return f"; it {', but '.join(parts)}{hint}" if parts else ""


def in_words(names: list[str]) -> str:
    if len(names) > 4:
        names = [*names[:3], f"{len(names) - 3} others"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
