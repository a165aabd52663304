"""A run's estimates and comparisons for each of several targets."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.inference.baseline import with_baseline
from riskgraph.conclude.inference.comparison import (
    PairTests,
    check_pair_count,
    decide,
    pair_frame,
    pair_tests,
)
from riskgraph.conclude.inference.estimates import (
    Estimates,
    estimate_arrays,
    estimate_frame,
    method_for_part,
    score_column,
)
from riskgraph.conclude.inference.targets import each_target, has_split_risks
from riskgraph.conclude.runs.loss_table import Detail
from riskgraph.conclude.runs.verdict import as_shown, in_words, spelled_out, target_facts, with_measure
from riskgraph.conclude.stats.paired import holm
from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_GAIN = ("baseline", "gain", "gain_low", "gain_high", "p_gain")
# A summary lists so many targets, and tests so many.
_MOST_LISTED, _MOST_TESTED = 12, 200
_MOST_NAMED = 6


def is_by_target(run: RunContents, by: Any) -> bool:
    return isinstance(by, str) and by == "target" and "target" in run.data


@np.errstate(invalid="ignore")
def estimates_by_target(
    run: RunContents, scored: Scored, level: float = 0.95, method: str | None = None
) -> pd.DataFrame:
    """The table of `Run.estimate(by="target")`, indexed by (model, target)."""
    names, found, gains = run.estimate.names, [], []
    for results, own in each_target(run.estimate, scored):
        with holding():
            found.append(estimate_arrays(results, own, level, method_for_part(results, method)))
            gains.append(_gains(*with_baseline(run, own, results), found[-1].risk, level))
    joined = Estimates._make(np.transpose(field).ravel() for field in zip(*found, strict=True))
    table = estimate_frame(joined, [""] * len(joined.risk), own.facts)
    *figures, p = np.stack(gains, axis=-1)
    table[list(_GAIN)] = np.reshape([*figures, list(map(holm, p))], (len(_GAIN), -1)).T
    table["beats_baseline"] = (table["p_gain"] < 1 - level) & (table["gain"] > 0)
    if own.facts.flipped:
        table[f"{score_column(own.facts)}_baseline"] = 1 - table["baseline"]
    codes = np.divmod(np.arange(len(table)), len(found))
    table.index = pd.MultiIndex([names, _labels(run.estimate)], codes, names=["model", "target"])
    table.attrs["by"] = "target"
    return with_measure(table, run, own.facts, level)


def _gains(
    results: SchemeResults, scored: Scored, baseline: int | None, risks: np.ndarray, level: float
) -> np.ndarray:
    """The figures of `_GAIN` for each column that has one of the `risks`."""
    found = np.full((len(_GAIN), len(risks)), math.nan)
    is_testable = results.kind != "out_of_bag" and (
        scored.loss is not None or has_split_risks(results, scored)
    )
    if baseline is not None and not is_testable:
        found[0] = estimate_arrays(results, scored, level, method_for_part(results)).risk[baseline]
        found[1] = found[0] - risks
    elif baseline is not None:
        tests = pair_tests(results, scored, [(baseline, each) for each in range(len(risks))], level=level)
        found[0], found[1:] = (
            results.mean(scored)[baseline],
            (tests.difference, tests.low, tests.high, tests.p),
        )
    return found


def _labels(results: SchemeResults) -> pd.Index:
    assert results.data.truth.targets is not None
    return results.data.truth.targets.to_flat_index()


def comparisons_by_target(
    results: SchemeResults,
    scored: Scored,
    pairs: ArrayLike,
    margin: float | None,
    method: str | None,
    level: float,
) -> pd.DataFrame:
    """The table of `Run.compare(by="target")`: a row for each pair and target, with Holm's p over all."""
    terms, labels, parts = np.asarray(pairs, dtype=np.intp).reshape(-1, 2), _labels(results), []
    check_pair_count(len(terms) * len(labels))
    if not has_split_risks(results, scored):
        results.predictions([0])  # it raises if the run has kept none
    for of_target, own in each_target(results, scored):
        parts.append(pair_tests(of_target, own, terms, margin, method, level))
    fields = (np.stack(field, axis=-1) for field in zip(*parts, strict=True))
    tests = PairTests(*(each.reshape(*each.shape[:-2], len(terms) * len(labels)) for each in fields))
    masses = None if margin is None else tests.masses
    adjusted, better = decide(tests.a, tests.b, tests.difference, tests.p, masses, level)
    table = pair_frame(tests._replace(p_adjusted=adjusted, better=better), results.names, own.facts)
    table.insert(2, "target", labels.take(np.tile(np.arange(len(labels)), len(terms))))
    table.attrs["by"] = "target"
    return table


def target_rows(run: RunContents, own: pd.DataFrame, facts: Facts, places: Iterable[int]) -> list[list[str]]:
    """The headings, and a row for some targets of one model's part of `estimates_by_target`."""
    rows = [
        ["target", spelled_out(facts.name), "95% interval", "baseline", "gain", "95% interval", "clear gain"]
    ]
    shown, names = as_shown(own, facts), run.data.truth.target_names
    for place in places:
        row = shown.iloc[place]
        digits = digits_of(row["risk"], row["se"])  # each has a scale of its own
        figures = digits.figure(row["risk"]), digits.interval(row["low"], row["high"])
        gain = digits.figure(row["gain"]), digits.interval(row["gain_low"], row["gain_high"])
        clear = "–" if np.isnan(row["p_gain"]) else "yes" if row["beats_baseline"] else "no"
        rows.append([names[place], *figures, digits.figure(facts.shown(row["baseline"])), *gain, clear])
    return rows


def baseline_finding(run: RunContents, own: pd.DataFrame, model: str) -> str:
    if own["p_gain"].isna().all() or model in run.baselines:
        return ""
    where = some_targets(run.data.truth.target_names, own["beats_baseline"].to_numpy())
    return f"Allowing for the number of targets, {model} clearly beats the baseline on {where}."


def some_targets(names: Sequence[str], is_meant: np.ndarray) -> str:
    """How many they are, with their names or else those of the rest, if that is a short list."""
    if is_meant.all() or not is_meant.any():
        return "every target" if is_meant.any() else "no target"
    text = f"{is_meant.sum():,} of the {len(names):,} targets"
    is_rest = bool(is_meant.sum() > max(_MOST_NAMED, len(names) / 2))
    few = [names[place] for place in np.flatnonzero(is_meant != is_rest).tolist()]
    return f"{text} ({'not ' * is_rest}{in_words(few, _MOST_NAMED)})" if len(few) <= _MOST_NAMED else text


def target_detail(run: RunContents, scored: Scored, column: int, in_full: bool = False) -> Detail | None:
    """What a summary says of one column on each target. None if the loss has no figure for each."""
    count, model = run.data.truth.width, run.estimate.names[column]
    if not (in_full or run.estimate.has_target_risks(scored)):
        return None
    if count > _MOST_TESTED and not in_full:
        return Detail(f'For each of the {count:,} targets, see estimate(by="target").')
    frame = estimates_by_target(run, scored)
    text = baseline_finding(run, own := frame.loc[model], model)
    if count > _MOST_LISTED and not in_full:
        return Detail(f'{text} For each, see estimate(by="target").'.strip(), frame=frame)
    rows = [row if in_full else row[:4] for row in target_rows(run, own, target_facts(scored), range(count))]
    basis = " (out of bag, where the mean above is by .632+)" * (run.estimate.kind == "out_of_bag")
    return Detail(text or f"By target, for {model}{basis}:", rows, (1, 3, 4), "targets", frame)
