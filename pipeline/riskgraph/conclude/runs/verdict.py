"""A run's conclusion in the score that was asked for: in plain words, and as marks on its tables."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import Digits, digits_of, figure
from riskgraph.conclude.inference.comparison import choose_pairs, pair_tests
from riskgraph.conclude.inference.estimates import Estimates, score_column
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored

_LOSS_WORDS = {
    "zero_one": "error rate",
    "squared": "squared loss",
    "absolute": "absolute loss",
    "log": "log loss",
    "brier": "Brier loss",
    "rmse": "RMSE",
    "rmsle": "RMSLE",
    "mape": "MAPE",
    "poisson": "Poisson deviance",
    "gamma": "gamma deviance",
    "squared_log": "squared log loss",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "r2": "R²",
    "average_precision": "average precision",
    "balanced_accuracy": "balanced accuracy",
}
MOST_RIVALS, _MANY_ROWS = 30, 5
# The verdict leaves the settings of a longer one to the table.
_LONG_LABEL = 50
_ALLOWED_FOR = ", once the number of pairs compared is allowed for"
_ALL_INFINITE = (
    "No model has a finite risk, so none can be called the best. Look for predictions that have diverged, or "
    "for rows on which the loss is infinite."
)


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


def table_leader(names: list[str], risks: np.ndarray) -> int | None:
    """The model with the lowest risk, if any has a finite one."""
    risks = np.where([name == SELECTED for name in names] | np.isnan(risks), math.inf, risks)
    return int(risks.argmin()) if risks.min() < math.inf else None


def headline(run: RunContents, found: Estimates) -> int | None:
    """The row whose figure the verdict quotes."""
    names = run.estimate.names
    return names.index(SELECTED) if "selection" in run.stored else table_leader(names, found.risk)


def estimate_digits(run: RunContents, facts: Facts, found: Estimates) -> Digits:
    """The verdict and its table round alike."""
    return digits_of(found.shown(facts).risk, found.se, headline(run, found))


def verdict_of_selection(run: RunContents, scored: Scored) -> str:
    """The conclusion of a run that has no estimate."""
    risks = run.selection.mean(scored)
    if np.fmin.reduce(risks) == math.inf:
        return _ALL_INFINITE
    return (
        f"The best candidate is {run.best.label}; its {loss_words(run, scored.facts)} in selection, "
        f"{figure(scored.facts.shown(risks[run.best.candidate]))}, is optimistic because it won there, "
        "so add an estimate for an honest figure."
    )


def verdict_of_estimates(run: RunContents, scored: Scored, found: Estimates) -> str:
    """Says which model is best, what to expect of it on new rows, and whether its lead is clear."""
    names, has_risk = run.estimate.names, ~np.isnan(found.risk)
    if not has_risk.any():
        return "No model has a risk, since each had a fit that failed."
    if found.risk[has_risk].min() == math.inf:
        return _ALL_INFINITE
    if is_selected := "selection" in run.stored:
        leader, expected = names.index(run.best.model), names.index(SELECTED)
        is_in_table = len(run.best.label) > _LONG_LABEL and run.best.model in (run.metadata.chosen or {})
        opening = f"The best model is {run.best.model if is_in_table else run.best.label}: expect"
    else:
        leader = expected = int(np.nanargmin(found.risk))
        name = names[leader]
        opening = f"The best model here is {name}: it has" if len(names) > 1 else f"For {name}, expect"
    shown, digits = found.shown(scored.facts), estimate_digits(run, scored.facts, found)
    spread = f"95% interval {digits.interval(shown.low[expected], shown.high[expected])}"
    spread = "no interval can be given" if math.isnan(shown.low[expected]) else spread
    figures = [digits.figure(risk) for risk in shown.risk]
    rows = "future rows" if "time" in run.data else "new groups" if "group" in run.data else "new rows"
    measure = f"{loss_words(run, scored.facts)} of about {figures[expected]} on {rows}"
    article = "an" if measure[0] in "aeiou" or measure.startswith(("RMSE", "R²", "F1")) else "a"
    rivals = rivals_of(run, scored, leader, has_risk)
    is_tied = (rivals.better < 0) & ~np.isnan(rivals.p)
    is_simple = is_tied & (rivals.columns == _simple_model(run))
    standing, is_clear = _standing(names, leader, rivals, is_simple)
    caution = ""
    if not is_selected and (count := has_risk.sum()) > 2 and not is_clear:
        caution = f"; as the best of {count} its figure is optimistic, so add select= for an honest one"
    sentences = [f"{opening} {article} {measure} ({spread}){standing}{caution}."]
    if is_simple.any():
        sentences.append(_simple_tie(names, leader, rivals, int(is_simple.argmax()), digits))
    else:
        lowest = scored.facts.lowest
        room = math.inf if lowest is None else found.high[leader] - lowest
        sentences += _still_possible(names, rivals, room, digits)
    if is_selected and has_risk[leader]:
        if has_risk[expected] and figures[expected] != figures[leader]:
            sentences.append(_why_not_its_row(run, leader, expected, figures))
        first = table_leader(names, found.risk)
        # Among many models some other one usually leads, by a margin that the verdict has called unclear.
        is_usual = len(names) > _MANY_ROWS and first in rivals.columns[is_tied].tolist()
        if first is not None and figures[first] != figures[leader] and not is_usual:
            sentences.append(_why_not_the_first(run, scored.facts, names[first]))
    return " ".join(sentences)


def _why_not_its_row(run: RunContents, leader: int, expected: int, figures: list[str]) -> str:
    winners = run.estimate["winner"][run.estimate.main]
    count = int((winners[:, leader] != winners[:, expected]).sum())
    where = f" on {count:,} of the {len(winners):,} splits" if len(winners) > 1 else ""
    return (
        f"That {figures[expected]} is the row {SELECTED}, not {run.best.model}'s own {figures[leader]}: "
        f"without the test rows the selection chose otherwise{where}, and an honest figure includes that."
    )


def _why_not_the_first(run: RunContents, facts: Facts, first: str) -> str:
    if first not in (run.metadata.chosen or {first: ""}):
        return f"Although {first} leads the table, it had no part in the final selection."
    chosen_by, rule = run.metadata.losses[0], run.metadata.rule
    how = f" by {loss_words(run, chosen_by)}" if facts != chosen_by else ""
    if rule.strip("'") != "best":
        how += f" under the rule {rule}"
    return (
        f"Although {first} leads the table, {run.best.model} won the final selection{how}, which makes the "
        "choice; the table only tests it."
    )


class Rivals(NamedTuple):
    """The tests of the leading model against each of the others.

    `better` is the better of each pair, or −1. The limits are of the rival's risk less the leader's.
    """

    columns: np.ndarray
    better: np.ndarray
    p: np.ndarray
    low: np.ndarray
    high: np.ndarray


def rivals_of(
    run: RunContents, scored: Scored, leader: int, has_risk: np.ndarray, level: float = 0.95
) -> Rivals:
    """Tests the leader against the other models. The result is empty if there is no test.

    All pairs are tested and allowed for, since the leader was picked after seeing them all.
    """
    names, nobody = run.estimate.names, Rivals(*np.zeros((5, 0), dtype=int))
    if len(names) > MOST_RIVALS:
        return nobody
    try:
        tests = pair_tests(run.estimate, scored, choose_pairs(names, None), level=level)
    except InputError:  # the scheme has no test, or the run kept too little for one
        return nobody
    is_own = ((tests.a == leader) | (tests.b == leader)) & has_risk[tests.a] & has_risk[tests.b]
    low, high = np.where(tests.b == leader, [tests.low, tests.high], [-tests.high, -tests.low])
    found = Rivals(*(each[is_own] for each in (tests.a + tests.b - leader, tests.better, tests.p, low, high)))
    # The whole procedure was picked from nothing, so against the simplest no other pairs need be allowed for.
    simplest = [
        names.index(each.name) for each in run.metadata.models if each.is_baseline and each.name in names
    ]
    is_simplest = np.isin(found.columns, [*simplest, _simple_model(run)])
    if SELECTED in names and (is_simplest & (found.better < 0)).any():
        pairs = [(names.index(SELECTED), each) for each in found.columns[is_simplest]]
        is_beaten = pair_tests(run.estimate, scored, pairs, level=level).better == names.index(SELECTED)
        found.better[np.flatnonzero(is_simplest)[is_beaten & (found.low[is_simplest] > 0)]] = leader
    return found


def _still_possible(names: list[str], rivals: Rivals, room: float, digits: Digits) -> list[str]:
    """How far ahead the likeliest of the rivals that cannot be told from the leader might be.

    None can be ahead by more than `room`, which is all that the leader might lose.
    """
    if not len(tied := np.flatnonzero((rivals.better < 0) & (rivals.low < rivals.high))):
        return []
    one = tied[rivals.low[tied].argmin()]
    name, low, high = names[rivals.columns[one]], rivals.low[one], rivals.high[one]
    ways = [
        f"{word} by up to {digits.figure(gap)}"
        for word, gap in (("better", np.fmin(-low, room)), ("worse", high))
        if gap > 0
    ]
    return [f"On this evidence {name} could still be {', or '.join(ways)}."]


def _simple_model(run: RunContents) -> int:
    """The column of the preset `linear`, or −1. Others of the default models may be built on it."""
    linear = [model.name for model in run.metadata.models if model.preset == "linear"]
    if "linear" in linear or run.metadata.boosting:
        linear = [name for name in linear if name == "linear"]
    return next((place for place, name in enumerate(run.estimate.names) if name in linear), -1)


def _simple_tie(names: list[str], leader: int, rivals: Rivals, one: int, digits: Digits) -> str:
    text = f"The simple model, {names[rivals.columns[one]]}, cannot be told from {names[leader]}"
    text += _ALLOWED_FOR * bool(rivals.p[one] < 0.05)
    worse = rivals.high[one]
    return f"{text}; it could be worse by up to {digits.figure(worse)}." if worse > 0 else f"{text}."


def _standing(names: list[str], leader: int, found: Rivals, has_own_sentence: np.ndarray) -> tuple[str, bool]:
    """How the leader fares against its rivals, and whether it clearly beats them all."""
    rivals, better, p, *_ = found
    if not len(rivals):
        return "", False
    groups = {
        "is clearly better than": better == leader,
        "cannot be told from": (better < 0) & ~np.isnan(p) & ~has_own_sentence,
        "could not be tested against": np.isnan(p),
        "did clearly worse on the test splits than": better == rivals,
    }
    parts = [
        f"{words} {in_words([names[rival] for rival in rivals[among]])}"
        for words, among in groups.items()
        if among.any()
    ]
    is_close = (groups["cannot be told from"] & (p < 0.05)).any()
    hint = _ALLOWED_FOR * bool(is_close)
    return f"; it {', but '.join(parts)}{hint}" if parts else "", bool((better == leader).all())


def in_words(names: list[str]) -> str:
    if len(names) > 4:
        names = [*names[:3], f"{len(names) - 3} others"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def with_measure(frame: pd.DataFrame, run: RunContents, facts: Facts, level: float) -> pd.DataFrame:
    score = score_column(facts) if facts.flipped else None
    frame.attrs |= {"measure": loss_words(run, facts), "score": score, "level": float(level)}
    return frame


def with_score(frame: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    """Adds to a frame of bare risks the score in its own direction."""
    return frame.assign(**{score_column(facts): facts.shown(frame["risk"])}) if facts.flipped else frame


def with_ties(estimates: pd.DataFrame, run: RunContents, scored: Scored, level: float) -> pd.DataFrame:
    """Adds the model with the best figure, and those that the paired tests cannot tell from it."""
    names, risks = run.estimate.names, estimates["risk"].to_numpy()
    if sum(name != SELECTED for name in names) > 1 and (leader := table_leader(names, risks)) is not None:
        rivals, better, p, *_ = rivals_of(run, scored, leader, ~np.isnan(risks), level)
        is_tied = (better < 0) & ~np.isnan(p)
        estimates.attrs |= {"best": names[leader], "ties": [names[rival] for rival in rivals[is_tied]]}
    return estimates
