"""All that differs between two runs, and how their figures moved."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.changes.differences import (
    LABELS,
    Change,
    all_changes,
    is_same_figure,
    other_question,
    unexplained,
)
from riskgraph.conclude.changes.earlier import evaluations_with_inputs, run_before
from riskgraph.conclude.changes.rows import RowCounts, row_changes
from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.other_runs import open_other, store_of
from riskgraph.conclude.runs.summary import printable, text_table, wrapped
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import as_text
from riskgraph.errors import InputError, refuse
from riskgraph.keep.results.contents import RunContents, as_records
from riskgraph.keep.results.inputs import horizons_scored, inputs_of
from riskgraph.keep.results.summaries import described

_MOST_VALUES, _MOST_MODELS = 6, 20
_LONG_ESTIMATOR = 80


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    """What differs between two runs. Get one from `Run.changes`, and print it for a summary.

    Attributes
    ----------
    before, run : str
        The ids of the other run, and of the one that was asked.
    table : pandas.DataFrame
        A row for each difference: the `part` of the study, the `change` in words, and any `detail`. It is
        empty only if the runs have the same inputs, tags, commit and figures.
    rows : RowCounts
        How many rows were `added`, `removed` and `altered`.
    risks : pandas.DataFrame
        Each model's risk `before` and `now`, and their `difference`. Lower is better. A figure is NaN where
        a run lacks the model, or cannot be scored by the later one's loss.

    Examples
    --------
    >>> data = rg.problems.Linear().sample(60)
    >>> first, second = (rg.evaluate(data, "baseline", estimate=rg.KFold(3), seed=seed) for seed in (0, 1))
    >>> second.changes(first).table["change"].tolist()
    ['seed 0 -> 1']
    """

    before: str
    run: str
    table: pd.DataFrame
    rows: RowCounts
    risks: pd.DataFrame
    _heading: str = field(default="")
    _facts: Facts | None = field(default=None)
    _notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = []
        for part, own in self.table.groupby("part", sort=False):
            for place, (change, detail) in enumerate(zip(own["change"], own["detail"], strict=True)):
                text = f"{'' if place else part:<11}{change}{f': {detail}' if detail else ''}"
                lines.append(wrapped(text, " " * 13))
        blocks = [
            [wrapped(self._heading, "  ")],
            lines or ["Nothing changed."],
            self._figure_lines(),
            [wrapped(" ".join(self._notes))] * bool(self._notes),
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _figure_lines(self) -> list[str]:
        assert self._facts is not None
        shown = self._facts.shown(self.risks[["before", "now"]])
        digits, moves = digits_of(shown.to_numpy().ravel()), shown["now"] - shown["before"]
        rows = [[self._facts.name, "before", "now", "moved by"]]
        kept = self.risks["now"].sort_values(kind="stable").index[:_MOST_MODELS]
        for name in shown.index[shown.index.isin(kept)]:
            move = digits.figure(moves[name])
            sign = "+" * bool(moves[name] > 0 and move.strip("0."))
            rows.append([printable(name), *map(digits.figure, shown.loc[name]), sign + move])
        caption = f"{'Higher' if self._facts.flipped else 'Lower'} is better."
        caption += f" The best {_MOST_MODELS} of {len(shown):,} are shown." * (len(shown) > _MOST_MODELS)
        return [*text_table(rows, (1, 2, 3)), caption]

    def _as_object(self) -> dict[str, Any]:
        assert self._facts is not None
        return {
            "run": self.run,
            "before": self.before,
            "changes": as_records(self.table),
            "rows": self.rows._asdict(),
            "loss": self._facts.name,
            "risks": as_records(self.risks),
            "notes": self._notes,
        }


def changes_since(run: RunContents, other: Any) -> Changes:
    """`other` is a run's contents, its id or its name; or None for the run before."""
    new = replace(run.metadata, inputs=inputs_of(run))
    if other is None:
        earlier = [
            each for each in evaluations_with_inputs(store_of(run, "other", other)) if each.run < new.run
        ]
        if (before := run_before(new, earlier)) is None:
            raise InputError(
                f"The run {described(new)} must have an earlier one on its data set to be set against; it is "
                "the first. Name the other run; `riskgraph history` lists them."
            )
        other = before.run
    if isinstance(other, str):
        other = open_other(run, "other", other)
    if not isinstance(other, RunContents):
        raise refuse("other", "a run, its id or its name", other, "`riskgraph history` lists a store's runs.")
    old = replace(other.metadata, inputs=inputs_of(other))
    has_same_form = _have_same_form(other, run)
    counts, of_rows = row_changes(other, run, has_same_form)
    found = all_changes(old, new, of_rows)
    risks, notes = _risks(other, run)
    is_moved = not all(map(is_same_figure, risks["before"], risks["now"]))
    if is_moved and all(each.part in LABELS for each in found):
        found.insert(0, unexplained(inputs_of(run)))
    if old.best and new.best and risks["before"].notna().any() and old.best.label != new.best.label:
        notes.insert(0, f"The winner was {old.best.label}, and is {new.best.label}.")
    if not has_same_form:
        notes.append("With other columns, types or weights, an edit to a feature's values may not be seen.")
    if any(each.part == "unknown" for each in found):
        notes.append("A model may read a file or a server that has changed, or draw unseeded numbers.")
    table = pd.DataFrame(
        [(each.part, each.text, "; ".join(_details(each, other, run))) for each in found],
        columns=["part", "change", "detail"],
    )
    heading = f"From run {described(old)} to run {described(new)}"
    return Changes(old.run, new.run, table, counts, risks, heading, new.losses[0], notes)


def _have_same_form(old: RunContents, new: RunContents) -> bool:
    """Whether an unchanged row has the same digest in both."""

    def form(run: RunContents) -> tuple[Any, ...]:
        columns = list((run.metadata.columns or {}).items())
        return columns, "weight" in run.data, run.metadata.task, run.data.truth.target_names

    before, now = (each.metadata.inputs for each in (old, new))
    if form(old) != form(new):
        return False
    if before is None or now is None:  # the columns' types are not known
        return bool(np.isin(new.data["digest"][:1000, 0], old.data["digest"][:, 0]).any())
    return (before.column_count, before.digests["types"]) == (now.column_count, now.digests["types"])


def _risks(old: RunContents, new: RunContents) -> tuple[pd.DataFrame, list[str]]:
    """By the new run's loss, and what must be said of them."""
    loss, notes = new.metadata.losses[0].name, []
    is_estimate = "estimate" in new.stored

    def of(run: RunContents) -> pd.Series:
        results = run.estimate if is_estimate else run.selection
        risks = results.mean(results.score(loss))
        if is_estimate:
            return pd.Series(risks, results.names)
        return (
            pd.Series(np.where(results["can_win"], risks, np.nan))
            .groupby(run.candidates.models, sort=False)
            .min()
        )

    now = of(new)
    try:
        if other_question(*(replace(each.metadata, inputs=inputs_of(each)) for each in (old, new))):
            raise InputError("it has another target")
        before = of(old)
    except InputError:
        before = now[:0]
        notes.append(f"The earlier run has no figures to set beside these, by {loss} and for this target.")
    ours, theirs = (horizons_scored(loss, inputs_of(each).settings.get("horizons")) for each in (old, new))
    if len(before) and ours != theirs:
        before = now[:0]
        notes.append(
            f"Under other horizons, {loss} is another measure. To compare, give both runs one horizon."
        )
    if len(before) and old.metadata.losses[0].name != loss:
        notes.append(f"The earlier run is scored again by {loss}.")
    if not is_estimate:
        notes.append("These are each model's best in the selection, and so are optimistic.")
    risks = pd.concat({"now": now, "before": before}, axis=1, sort=False)[["before", "now"]]
    return risks.assign(difference=risks["now"] - risks["before"]).rename_axis("model"), notes


def _details(change: Change, old: RunContents, new: RunContents) -> Iterator[str]:
    """Of a model: its estimator, or the values of its parameters that were tried."""
    if change.model is None:
        return
    before, now = (_values_tried(run, change.model) for run in (old, new))
    if change.text.startswith("the grid"):
        for name in now | before:
            if before.get(name) != now.get(name):
                yield f"{name} {_values_words(before.get(name))} -> {_values_words(now.get(name))}"
    texts = [next(m.estimator for m in run.metadata.models if m.name == change.model) for run in (old, new)]
    # The text is of the first candidate, so it has that one's value of each searched parameter.
    searched = "|".join(re.escape(name.rpartition("__")[2]) for name in now | before)
    if searched and change.text.startswith(("the grid", "the search")):
        setting = rf"\b(?:{searched})=(?:\([^()]*\)|[^,()]*)"
        texts = [re.sub(rf", {setting}|{setting}(?:, )?", "", each) for each in texts]
    if texts[0] != texts[1]:
        yield " -> ".join(_where_they_differ(*texts))


def _values_tried(run: RunContents, model: str) -> dict[str, dict[str, Any]]:
    """By parameter, its values by their texts."""
    tried: dict[str, dict[str, Any]] = {}
    for own, params in zip(run.candidates.models, run.candidates.params, strict=True):
        for name, value in params.items() if own == model else ():
            tried.setdefault(name, {})[as_text(value)] = value
    return tried


def _values_words(values: dict[str, Any] | None) -> str:
    if not values:
        return "not searched"
    if len(values) <= _MOST_VALUES:
        return f"[{', '.join(values)}]"
    if all(isinstance(each, int | float) for each in values.values()):
        return (
            f"{len(values):,} values from {as_text(min(values.values()))} to {as_text(max(values.values()))}"
        )
    return f"{len(values):,} values"


def _where_they_differ(before: str, now: str) -> list[str]:
    """Of long texts, only the settings that differ."""
    if max(len(before), len(now)) <= _LONG_ESTIMATOR:
        return [before, now]
    old, new = (re.findall(r"[^\s(),\[\]]+", each) for each in (before, now))
    blocks = [each for each in SequenceMatcher(None, old, new, False).get_opcodes() if each[0] != "equal"]
    sides = [w for _, a, b, _, _ in blocks for w in old[a:b]], [w for *_, a, b in blocks for w in new[a:b]]
    return [textwrap.shorten(", ".join(each), 160, placeholder=" …") or "the defaults" for each in sides]
