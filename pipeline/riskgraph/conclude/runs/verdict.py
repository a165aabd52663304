"""A run's conclusion in the score that was asked for: in plain words, and as marks on its tables.

A verdict is at most three short sentences: which model, what to expect, and what it beats.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import Digits, digits_of
from riskgraph.conclude.inference.estimates import Estimates, score_column
from riskgraph.conclude.runs.operating_points import expected_rates
from riskgraph.conclude.runs.rivals import BETTER, TIED, UNTESTED, WORSE, Rivals, rivals_of, simple_model
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.labels import SELECTED
from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored

_LOSS_WORDS = {
    "zero_one": "error rate",
    "squared": "squared loss",
    "absolute": "absolute loss",
    "log": "log loss",
    "centred_log": "centred log loss",
    "brier": "Brier loss",
    "rmse": "RMSE",
    "rmsle": "RMSLE",
    "mape": "MAPE",
    "poisson": "Poisson deviance",
    "gamma": "gamma deviance",
    "squared_log": "squared log loss",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "share_flagged": "share flagged",
    "r2": "R²",
    "average_precision": "average precision",
    "balanced_accuracy": "balanced accuracy",
    "jaccard": "Jaccard index",
    "hamming": "Hamming loss",
    "standardised_squared": "standardised squared loss",
    "concordance": "Harrell's concordance",
    "uno_concordance": "Uno's concordance",
    "integrated_brier": "integrated Brier score",
}
_STANDING_WORDS = {
    WORSE: "is clearly better than",
    BETTER: "tested clearly worse than",
    TIED: "cannot be told from",
    UNTESTED: "could not be tested against",
}
_NO_PLAIN_MEAN = re.compile(r"accuracy|.*_(micro|weighted|samples)")
_IGNORES = ", which ignores the features"
_ALL_INFINITE = (
    "No model has a finite risk, so none can be called the best. Look for predictions that have diverged, or "
    "for rows on which the loss is infinite."
)


class Verdict(NamedTuple):
    """The sentences. If they rest on estimates, they are about the row `leader` and its `rivals`."""

    text: str
    leader: int | None = None
    rivals: Rivals | None = None


def spelled_out(loss: str) -> str:
    if quantile := re.fullmatch(r"pinball_(0?\.\d+)", loss):
        return f"{100 * float(quantile[1]):g}% quantile loss"
    if averaged := re.fullmatch(r"(f1|precision|recall|jaccard)_(macro|micro|weighted|samples)", loss):
        return f"{averaged[2].replace('samples', 'per-row')} {spelled_out(averaged[1])}"
    return _LOSS_WORDS.get(loss, loss)


def loss_words(run: RunContents, facts: Facts) -> str:
    words, positive = spelled_out(facts.name), run.metadata.positive
    return f"{words} for {positive!r}" if facts.about_positive and positive is not None else words


def target_facts(scored: Scored) -> Facts:
    """Of the loss by which each of several targets is scored."""
    return scored.loss.single.facts if scored.loss and scored.loss.single else scored.facts


def scope_notes(run: RunContents, losses: Sequence[Facts]) -> list[str]:
    """What the names of these losses leave open: how targets are averaged, or which times count."""
    names, notes = [facts.name for facts in losses if is_built_in(facts)], []
    if "target" in run.data:
        means = [spelled_out(name) for name in names if not _NO_PLAIN_MEAN.fullmatch(name)]
        which = "Each figure" if len(means) == len(losses) else f"The {in_words(means or [''], len(names))}"
        verb = "are means" if 1 < len(means) < len(losses) else "is a mean"
        notes += [f"{which} {verb} over the {len(run.data['target']):,} targets."] * bool(means)
        notes += ["Accuracy is the share of rows with every label right."] * ("accuracy" in names)
    if (horizons := run.data.get("horizon")) is not None:
        first, last = (f"{time:,.12g}" for time in horizons[[0, -1]])
        times = f"covers the times from {first} to {last}" if len(horizons) > 1 else f"is that at time {last}"
        notes += [f"Uno's concordance counts the events before time {last}."] * ("uno_concordance" in names)
        notes += [f"The integrated Brier score {times}."] * ("integrated_brier" in names)
    return notes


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


def row_models(run: RunContents) -> list[str]:
    """The model of each row of the estimates. With no selection, the rows are candidates."""
    return run.estimate.names if "selection" in run.stored else run.of_candidates("model").tolist()


def selection_risks(run: RunContents, scored: Scored) -> np.ndarray:
    """Of the candidates that entered the final selection. It is NaN for one that failed or was stopped."""
    return np.where(run.selection["can_win"], run.selection.mean(scored), np.nan)[run.entered]


def verdict_of_selection(run: RunContents, scored: Scored) -> Verdict:
    """The conclusion of a run that has no estimate."""
    risks, best = selection_risks(run, scored), run.best
    if np.fmin.reduce(risks) == math.inf:
        return Verdict(_ALL_INFINITE)
    shown, models = scored.facts.shown(risks), run.of_candidates("model")[run.entered]
    value = digits_of(shown, lead=best.candidate).figure(shown[best.candidate])
    measure = _measure(run, scored.facts, value)
    is_rival = ~run.of_candidates("failed")[run.entered] & (models != best.model)
    rivals = list(dict.fromkeys(models[is_rival]))
    sentences = [_which_model(run, scored.facts, best.model, len(set(models)))]
    if len(risks) > 1:
        sentences.append(f"Its {measure} is optimistic, since it was picked on the rows that scored it.")
    else:
        sentences.append(f"It had {_with_article(measure)} on the rows held out.")
    if rivals:
        sentences.append(f"It was chosen over {in_words(rivals, 3)}, but its lead was not tested.")
    elif len(set(models)) > 1:
        sentences.append("Every other model failed.")
    return Verdict(" ".join(sentences))


def verdict_of_estimates(run: RunContents, scored: Scored, found: Estimates) -> Verdict:
    """Says which model is best, what to expect of it on new rows, and whether its lead is clear."""
    names, models, has_risk = run.estimate.names, row_models(run), ~np.isnan(found.risk)
    if not has_risk.any():
        return Verdict("No model could be scored, since each had a fit that failed.")
    if found.risk[has_risk].min() == math.inf:
        return Verdict(_ALL_INFINITE)
    if is_selected := "selection" in run.stored:
        leader, expected = names.index(run.best.model), names.index(SELECTED)
    else:
        leader = expected = int(np.nanargmin(found.risk))
    rivals, digits = rivals_of(run, scored, leader, has_risk), estimate_digits(run, scored.facts, found)
    standings, count = rivals.standings(), int(has_risk.sum())
    is_clear = set(standings.values()) == {WORSE}
    picked_from = count if not is_selected and count > 2 and not is_clear else None
    is_beaten = BETTER in standings.values()
    sentences = [
        _which_model(run, scored.facts, models[leader], len(set(models) - {SELECTED}), is_beaten),
        _what_to_expect(run, scored.facts, found, expected, digits, picked_from),
        _what_it_beats(run, found, leader, standings),
    ]
    return Verdict(" ".join(filter(None, sentences)), leader, rivals)


def _which_model(run: RunContents, facts: Facts, model: str, count: int, is_beaten: bool = False) -> str:
    chosen_by, is_selected = run.metadata.losses[0], "selection" in run.stored
    if count == 1:
        return f"The only model is {model}."
    which = "best model here" if not is_selected else "chosen model" if is_beaten else "best model"
    if is_selected and facts != chosen_by:
        which = f"model chosen by {spelled_out(chosen_by.name)}"
    is_baseline = any(each.name == model and each.is_baseline for each in run.metadata.models)
    return f"The {which} is {model}{_IGNORES * is_baseline}."


def _what_to_expect(
    run: RunContents, facts: Facts, found: Estimates, row: int, digits: Digits, picked_from: int | None
) -> str:
    rows = "future rows" if "time" in run.data else "new groups" if "group" in run.data else "new rows"
    if not math.isfinite(found.risk[row]):
        reason = "a fit failed" if math.isnan(found.risk[row]) else "its loss was infinite"
        return f"No figure can be given for {rows}, since {reason} in testing."
    is_as_asked = not picked_from and facts == run.metadata.losses[0]
    if is_as_asked and (rates := expected_rates(run, run.estimate.names[row])):
        return rates
    value, _, low, high = (each[row] for each in found.shown(facts)[:4])
    spread = "with no interval" if math.isnan(low) else f"95% interval {digits.interval(low, high)}"
    if picked_from:
        measure = _measure(run, facts, digits.figure(value))
        return f"Its {measure} ({spread}) is optimistic, since it was picked as the best of {picked_from:,}."
    measure = _measure(run, facts, f"about {digits.figure(value)}")
    return f"Expect {_with_article(measure)} on {rows} ({spread})."


def _measure(run: RunContents, facts: Facts, value: str) -> str:
    name = spelled_out(facts.name)
    return f"{name} of {value}{loss_words(run, facts).removeprefix(name)}"


def _with_article(measure: str) -> str:
    return f"{'an' if re.match(r'[aeiou8]|RMS|R²|F1|Uno', measure) else 'a'} {measure}"


def _what_it_beats(run: RunContents, found: Estimates, leader: int, standings: dict[int, str]) -> str:
    models = row_models(run)
    others = [row for row, model in enumerate(models) if row != leader and model != SELECTED]
    if not others:
        return ""
    if math.isnan(found.risk[leader]):
        return "One of its fits failed, so it was not tested against the others."
    if np.isnan(found.risk[others]).all():
        return f"Every other {'setting' if len(set(models)) == 1 else 'model'} failed."
    if not standings:
        return "Its lead over the others was not tested."
    # A long list is cut short, and a tie with a baseline or the simple model is the one to know of.
    baselines = {each.name for each in run.metadata.models if each.is_baseline}
    simple = -1 if models[leader] in baselines else simple_model(run)
    order = sorted(standings, key=lambda row: (models[row] not in baselines, row != simple, found.risk[row]))
    by_model: dict[str, list[str]] = {}
    for row in order:
        name = models[row]
        if name == models[leader]:
            name = "its other settings"
        elif row == simple and standings[row] == TIED:
            name = f"{name} (a simpler model)"
        by_model.setdefault(name, []).append(standings[row])
    # A model is beaten only if all its settings are.
    closest = {name: min(own, key=[BETTER, TIED, UNTESTED, WORSE].index) for name, own in by_model.items()}
    if len(closest) > 1 and closest.get("its other settings") == WORSE:
        del closest["its other settings"]
    if tied := [name for name in closest if name in baselines and closest[name] == TIED]:
        closest = {name: kind for name, kind in closest.items() if kind != TIED}
        closest[tied[0] + _IGNORES] = TIED
    return standing_sentence(closest, is_everyone=len(standings) == len(others))


def standing_sentence(standings: Mapping[str, str], is_everyone: bool) -> str:
    """What the leader beats, and the gravest reservation. A table must give the other standings."""
    groups = {kind: [name for name in standings if standings[name] == kind] for kind in _STANDING_WORDS}
    if is_everyone and len(groups[WORSE]) == len(standings) > 3:
        return f"It is clearly better than all {len(standings)} other models."
    parts = [f"{_STANDING_WORDS[kind]} {in_words(names, 3)}" for kind, names in groups.items() if names]
    return f"It {', but '.join(parts[: 2 if groups[WORSE] else 1])}."


def in_words(names: list[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def with_measure(frame: pd.DataFrame, run: RunContents, facts: Facts, level: float) -> pd.DataFrame:
    score = score_column(facts) if facts.flipped else None
    frame.attrs |= {"measure": loss_words(run, facts), "score": score, "level": float(level)}
    if "target" not in [*frame.index.names, *frame] and (notes := scope_notes(run, [facts])):
        frame.attrs["notes"] = [*frame.attrs.get("notes", ()), *notes]
    return frame


def with_score(frame: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    """Adds to a frame of bare risks the score in its own direction."""
    return frame.assign(**{score_column(facts): facts.shown(frame["risk"])}) if facts.flipped else frame


def with_ties(estimates: pd.DataFrame, run: RunContents, scored: Scored, level: float) -> pd.DataFrame:
    """Adds the models with the best figure, and those that the paired tests cannot tell from them."""
    names, risks = run.estimate.names, estimates["risk"].to_numpy()
    if sum(name != SELECTED for name in names) > 1 and (leader := table_leader(names, risks)) is not None:
        rivals = rivals_of(run, scored, leader, ~np.isnan(risks), level)
        is_best = np.isclose(risks, risks[leader], rtol=ROUNDING, atol=0)
        estimates.attrs |= {
            "best": [names[row] for row in np.flatnonzero(is_best) if names[row] != SELECTED],
            "ties": [names[row] for row in rivals.columns[rivals.is_tied] if not is_best[row]],
        }
    return estimates
