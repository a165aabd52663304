"""Whether the leading model beats predictions that need no model."""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from riskgraph.compute.planning.plan import KeptSplits, Plan
from riskgraph.conclude.figures import figure
from riskgraph.conclude.inference.baseline import beside, constant_outputs
from riskgraph.conclude.inference.comparison import pair_tests
from riskgraph.conclude.stats.intervals import corrected_t
from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.models.aims import aim_of
from riskgraph.errors import InputError, Notice
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

# From so many rows on, a gain of so many standard errors among the folds is not tested on the rows.
_MANY_ROWS, _PLAIN_GAIN = 100_000, 20


def baseline_notices(
    plan: Plan, results: SchemeResults, scored: Scored, leader: int, name: str, baselines: list[int]
) -> Iterator[Notice]:
    """Notices if the leading model does not clearly beat a constant, or the target's last known value.

    `leader` and `baselines` are columns. Where those may not be the best constant, that is tried too.
    """
    table, series = plan.study.table, plan.outer or plan.selection_splits
    assert series is not None
    found, loss = None, plan.study.losses[0]
    aim = aim_of(loss, table.truth)
    if baselines:
        found = _shortfall(results, scored, leader, min(baselines, key=results.mean(scored).__getitem__))
    has_best = "baseline" in plan.study.candidates.presets.values() or (baselines and aim is None)
    if not found and not has_best and table.kind.has_target:
        found = _shortfall_from(results, scored, leader, lambda: constant_outputs(results, loss))
    if found:
        yield Notice(
            "no_better_than_baseline",
            f"{name} is not clearly better than a baseline that ignores the features ({found}). Look for "
            f"better features or more rows{table.kind.baseline_advice}.",
        )
    has_last_value = table.time is not None and table.kind.has_target and scored.facts.needs == "prediction"
    if has_last_value and (
        found := _shortfall_from(results, scored, leader, lambda: _last_known(table, series))
    ):
        value = "the same group's target" if table.groups is not None else "the target"
        yield Notice(
            "no_better_than_last_value",
            f"{name} is not clearly better than repeating {value} from the time just before each row, or "
            f"before any gap, even if that time is in the test block too ({found}). Give the models that "
            "value as a feature, or predict the change from it; if it is not known in time, set "
            "Sequential's gap to the delay.",
        )


def gain_is_doubtful(results: SchemeResults, scored: Scored, leader: int, rival: int) -> bool:
    """Whether a one-sided test at 5% leaves the leader's gain open. Where there is none, the risks decide."""
    ours, theirs = results.mean(scored)[[leader, rival]]
    if math.isnan(theirs) or 0 <= ours < theirs / 2 or _is_plain_in_folds(results, scored, leader, rival):
        return False
    with contextlib.suppress(InputError):
        if ours < theirs:
            return bool(pair_tests(results, scored, [(leader, rival)]).p[0] / 2 >= 0.05)
    return bool(ours >= theirs)


def _is_plain_in_folds(results: SchemeResults, scored: Scored, leader: int, rival: int) -> bool:
    """A test on millions of independent rows takes more memory than all else that a driver does."""
    is_many = results.metadata.rows >= _MANY_ROWS and results.kind == "folds" and not scored.is_pooled
    if not is_many or any(name in results.data for name in ("group", "unit", "weight", "time")):
        return False
    gains = scored.risks[results.main, rival] - scored.risks[results.main, leader]
    folds = len(np.unique(results["fold"]))
    return folds > 2 and bool(gains.mean() > _PLAIN_GAIN * corrected_t(gains, 1 / (folds - 1)).se)


def _shortfall(results: SchemeResults, scored: Scored, leader: int, rival: int) -> str | None:
    if not gain_is_doubtful(results, scored, leader, rival):
        return None
    ours, theirs = map(figure, scored.facts.shown(results.mean(scored)[[leader, rival]]))
    return f"{scored.facts.name} {ours} against {theirs}" + ", out of bag" * (results.kind == "out_of_bag")


def _shortfall_from(
    results: SchemeResults, scored: Scored, leader: int, predict: Callable[[], Outputs]
) -> str | None:
    try:
        both, of_both = beside(results, scored, predict())
    except InputError:  # a user's loss need not be defined for these predictions
        return None
    return _shortfall(both, of_both, leader, len(results.names))


def _last_known(table: Table, series: KeptSplits) -> Outputs:
    """The target, of the same group if there is one, at the last time before the row and the split's gap."""
    assert table.time is not None
    points = np.unique(table.time, return_inverse=True)[1]
    groups = np.zeros(len(table), dtype=np.int64) if table.groups is None else table.groups
    count = points[-1] + 1
    by_key = pd.DataFrame(table.truth.values).groupby(groups * count + points)
    known = by_key.last() if table.truth.values.dtype.kind == "i" else by_key.mean()
    keys, values, found = known.index.to_numpy(), known.to_numpy(), []
    for split in series.splits:
        rows, last_trained = split.test.positions(), split.train.ranges.max() - 1
        delay = points[rows].min() - points[last_trained]
        places = np.searchsorted(keys, groups[rows] * count + points[rows] - delay, side="right") - 1
        is_known = (places >= 0) & (keys[places] // count == groups[rows])
        found.append(np.where(is_known[:, None], values[places], table.truth.values[last_trained]))
    return Outputs(np.concatenate(found).reshape(1, -1, *table.truth.values.shape[1:]))
