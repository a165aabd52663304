"""A run's estimates and comparisons for each of several targets."""

import math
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
from riskgraph.conclude.inference.estimates import Estimates, estimate_arrays, estimate_frame, score_column
from riskgraph.conclude.inference.targets import each_target, has_split_risks
from riskgraph.conclude.runs.loss_table import Detail
from riskgraph.conclude.runs.verdict import as_shown, in_words, with_measure
from riskgraph.conclude.stats.paired import holm
from riskgraph.errors import counted
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_GAIN = ("baseline", "gain", "gain_low", "gain_high", "p_gain")
# A summary lists so many targets, and tests so many.
_MOST_LISTED, _MOST_TESTED = 12, 200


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
            found.append(estimate_arrays(results, own, level, _method(results, method)))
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


def _method(results: SchemeResults, asked: str | None) -> str | None:
    """The .632 estimates blend in figures that are kept only for the mean."""
    return asked or ("out_of_bag" if results.kind == "out_of_bag" else None)


def _gains(
    results: SchemeResults, scored: Scored, baseline: int | None, risks: np.ndarray, level: float
) -> np.ndarray:
    """The figures of `_GAIN` for each column that has one of the `risks`."""
    found = np.full((len(_GAIN), len(risks)), math.nan)
    is_testable = results.kind != "out_of_bag" and (
        scored.loss is not None or has_split_risks(results, scored)
    )
    if baseline is not None and not is_testable:
        found[0] = estimate_arrays(results, scored, level, _method(results, None)).risk[baseline]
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


def target_detail(run: RunContents, scored: Scored, column: int) -> Detail | None:
    """What a summary says of one column on each target. None if the loss has no figure for each."""
    results, names = run.estimate, run.data.truth.target_names
    if not results.has_target_risks(scored):
        return None
    if len(names) > _MOST_TESTED:
        return Detail(f'For each of the {len(names):,} targets, see estimate(by="target").')
    frame, model = estimates_by_target(run, scored), results.names[column]
    single = scored.loss and scored.loss.single
    facts, own = single.facts if single else scored.facts, frame.loc[model].set_axis(names)
    beaten, text = own["beats_baseline"], f"By target, for {model}."
    if own["p_gain"].notna().any():
        few = own.index[beaten == (beaten.mean() <= 0.5)].tolist()
        which = f"{beaten.sum():,} of the {counted(len(own), 'target')}"
        which = "every target" if beaten.all() else which if beaten.any() else "no target"
        if 0 < len(few) <= 3:
            which += f" ({'not' if beaten.mean() > 0.5 else 'only'} {in_words(few)})"
        text = f"{model} clearly beats the baseline on {which}, allowing for their number."
    if len(own) > _MOST_LISTED:
        return Detail(f'{text} For each, see estimate(by="target").', frame=frame)
    rows = [["target", facts.name, "95% interval", "baseline"]]
    for label, row in as_shown(own, facts).iterrows():
        digits = digits_of(np.array([row["risk"]]), np.array([row["se"]]))
        figures = digits.figure(row["risk"]), digits.interval(row["low"], row["high"])
        rows.append([str(label), *figures, digits.figure(facts.shown(row["baseline"]))])
    return Detail(text, rows, (1, 3), "targets", frame)
