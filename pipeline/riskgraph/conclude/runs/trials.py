"""The settings that a run tried: for each model, and as one table."""

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.inference.estimates import score_column
from riskgraph.conclude.runs.verdict import loss_words
from riskgraph.describe.models.labels import label
from riskgraph.errors import is_number, is_whole
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored
from riskgraph.keep.results.trials import TriedSetting, read_trials

_ITERATIONS = ("n_estimators", "max_iter", "iterations", "epochs", "stage")
# A run of an earlier release does not say what was Stages, so more iterations than this are taken for them.
_MOST_IN_A_GRID = 15
_COLUMNS = ("model", "risk", "tuned_by", "splits", "stop", "status", "seconds")
# The places of the figures in `trial_rows`.
NUMERIC_COLUMNS = (1, 2, 3, 4, 6)


class CandidateRisks(NamedTuple):
    """Where each candidate stood in a search. One that was stopped has the leader's risk plus its gap."""

    risks: np.ndarray
    is_complete: np.ndarray
    has_failed: np.ndarray
    entered: np.ndarray


def searched(run: RunContents) -> SchemeResults:
    return run.selection if "selection" in run.stored else run.estimate


def candidate_risks(run: RunContents, scored: Scored) -> CandidateRisks:
    results, has_failed = searched(run), run.of_candidates("failed")
    risks = results.mean(scored)
    entered = run.entered if "selection" in run.stored else np.ones(len(risks), dtype=bool)
    is_complete = ~np.isnan(risks)
    if "expected_risk" in results.group and scored.facts == run.metadata.losses[0]:
        risks = np.where(is_complete | has_failed, risks, results["expected_risk"])
    return CandidateRisks(risks, is_complete, has_failed, entered)


class ModelTrials:
    """One model's settings in the final selection, or with none on the `estimate` splits, in the order tried.

    Their risks are by `loss`, which is the run's first unless the model was tuned by another.
    """

    def __init__(self, run: RunContents, model: str) -> None:
        self.run, self.model, self._stored = run, model, read_trials(run.stored, model)
        self.loss = (self._stored and self._stored.loss) or run.metadata.losses[0]

    @cached_property
    def settings(self) -> list[TriedSetting]:
        if self._stored is not None:
            tried, iteration = self._stored.settings or list(self.candidates.values()), self._stored.iteration
        else:
            tried, iteration = list(self.candidates.values()), self.iteration
            if not self.with_curves and len(tried) <= _MOST_IN_A_GRID * len(by_setting(tried, iteration)):
                iteration = None
        return [at_best(each, iteration) for each in by_setting(tried, iteration)]

    @cached_property
    def candidates(self) -> dict[int, TriedSetting]:
        """By their numbers, and with any iteration among their parameters."""
        run, results = self.run, searched(self.run)
        risks, is_complete, has_failed, entered = candidate_risks(run, scored := results.score())
        is_own = np.array(run.candidates.models) == self.model
        own = np.flatnonzero(is_own & entered)
        splits = np.sum(~np.isnan(scored.risks[results.main][:, own]), axis=0)
        seconds = run.stored.groups["fits"].load("seconds")
        has_failed = has_failed[own] | (np.isnan(risks[own]) & (splits == 0))
        status = np.select([is_complete[own], has_failed], ["finished", "failed"], "dropped")
        # What a model with no fits of its own shows, such as a blend's weights, was learnt and not set.
        is_set = not np.isnan(seconds[:, is_own]).all()
        return {
            each: TriedSetting(
                run.candidates.params[each] if is_set else {},
                *(float(risks[each]), int(splits[place]), None, str(status[place])),
                float(np.nansum(seconds[:, each])),
            )
            for place, each in enumerate(own.tolist())
        }

    @cached_property
    def with_curves(self) -> dict[int, int]:
        """Those of the `candidates` that have a stored validation curve, and the curve's place."""
        numbers = self.run.stored.groups["curves"].load("candidate") if "curves" in self.run.stored else ()
        return {int(each): place for place, each in enumerate(numbers) if each in self.candidates}

    @cached_property
    def iteration(self) -> str | None:
        """The parameter along which each setting has a curve, if they have one in common."""
        tried = [self.candidates[each] for each in self.with_curves or self.candidates]
        for name in reversed(tried[0].params if tried else {}):
            if name not in _ITERATIONS or not all(isinstance(each.params.get(name), int) for each in tried):
                continue
            if self.with_curves or min(map(len, by_setting(tried, name))) > 1:
                return name
        return None


def by_setting(tried: list[TriedSetting], iteration: str | None) -> list[list[TriedSetting]]:
    """Those that differ only in their `iteration` go together."""
    groups: dict[Any, list[TriedSetting]] = {}
    for place, each in enumerate(tried):
        groups.setdefault(repr(each.params | {iteration: 0}) if iteration else place, []).append(each)
    return list(groups.values())


def at_best(steps: list[TriedSetting], iteration: str | None) -> TriedSetting:
    best = min(steps, key=lambda each: each.rank)
    if iteration is None:
        return best
    return best._replace(
        params={name: value for name, value in best.params.items() if name != iteration},
        stop=None if np.isnan(best.risk) else best.params.get(iteration),
        seconds=sum(each.seconds for each in steps),
    )


def all_trials(run: RunContents) -> list[ModelTrials]:
    return [ModelTrials(run, model.name) for model in run.metadata.models]


def count_candidates(run: RunContents) -> int:
    """Those that were tried, as a plan counts them. The run lists the winners of inner selections too."""
    if "selection" not in run.stored:
        return len(run.labels)
    entered = Counter(run.of_candidates("model")[run.entered].tolist())
    return sum(max(entered[each.model], len(each.settings), 1) for each in all_trials(run))


def trials_frame(run: RunContents) -> pd.DataFrame:
    first = run.metadata.losses[0]
    rows = [(model, each) for model in all_trials(run) for each in model.settings]
    score, risks = score_column(first), np.array([each.risk for _, each in rows])
    is_by_first = np.array([model.loss == first for model, _ in rows])
    columns: dict[str, Any] = {"model": [model.model for model, _ in rows]}
    names = dict.fromkeys(name for _, each in rows for name in each.params)
    for name in names:
        heading = name
        while heading in (*_COLUMNS, score * first.flipped) or (heading != name and heading in names):
            heading = f"param_{heading}"
        columns[heading] = _typed([each.params.get(name, pd.NA) for _, each in rows])
    columns["risk"] = risks
    if first.flipped:
        columns[score] = np.where(is_by_first, first.shown(risks), np.nan)
    if not is_by_first.all():
        columns["tuned_by"] = [model.loss.name for model, _ in rows]
    columns["splits"] = [each.splits for _, each in rows]
    columns["stop"] = pd.array([each.stop for _, each in rows], "Int64")
    columns["status"] = [each.status for _, each in rows]
    columns["seconds"] = [each.seconds for _, each in rows]
    return pd.DataFrame(columns)


def _typed(values: list[Any]) -> pd.Series:
    """NA marks the settings that lack the parameter. A value of None stays apart from that, as an object."""
    column, given = pd.Series(values, dtype=object), [each for each in values if each is not pd.NA]
    is_full = len(given) == len(values)
    if all(isinstance(each, bool) for each in given):
        return column.astype(bool if is_full else "boolean")
    if all(map(is_whole, given)):
        return column.astype("int64" if is_full else "Int64") if max(map(abs, given)) < 2**63 else column
    if all(map(is_number, given)):
        return pd.to_numeric(column).astype(float)
    return column.astype("string") if all(isinstance(each, str) for each in given) else column


def trial_rows(run: RunContents, best: int | None = None) -> tuple[list[list[str]], str]:
    """The table for reading, and its caption: all in the order tried, or each search's `best` so many."""
    models = all_trials(run)
    # The heading is the loss of those that had a choice, if they have one in common.
    losses = {each.loss for each in models if len(each.settings) > 1}
    first = losses.pop() if len(losses) == 1 else run.metadata.losses[0]
    rows = [["model", "trial", loss_words(run, first), "splits", "stop", "status", "seconds", "setting"]]
    for model in (each for each in models if best is None or len(each.settings) > 1):
        numbered = list(enumerate(model.settings, 1))
        numbered = numbered if best is None else sorted(numbered, key=lambda each: each[1].rank)[:best]
        values = [model.loss.shown(each.risk) for _, each in numbered]
        digits, other = digits_of(values), "" if model.loss == first else f" ({loss_words(run, model.loss)})"
        for (number, each), value in zip(numbered, values, strict=True):
            stop = "–" if each.stop is None else f"{each.stop:,}"
            figures = [str(number), digits.figure(value) + other, f"{each.splits:,}", stop]
            rows.append(
                [model.model, *figures, each.status, f"{each.seconds:,.2f}", label("", each.params)[1:-1]]
            )
    caption = "These figures chose among the settings, so the best are optimistic." * (
        "selection" in run.stored
    )
    if any(row[5] == "dropped" for row in rows):
        caption += " A dropped setting is placed by its gap to the leader on the splits that it had."
    if any(row[4] != "–" for row in rows[1:]):
        caption += " The stop is a setting's best iteration."
    return rows, caption.strip()
