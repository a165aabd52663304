"""Whether models do better than they would if the target had nothing to do with the features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.forewarning import FEWER_FITS, forewarning
from riskgraph.compute.engine.connection import connected
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.selections import tested_by
from riskgraph.compute.planning.study import MAX_FITS, make_study
from riskgraph.conclude.stats.paired import holm
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.labels import SELECTED
from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.errors import InputError, check_count, refuse
from riskgraph.use.evaluation.running import Execution, fitted, split_arguments

# Each permutation has its own copy of the data on the workers, so only so many run together.
_CELLS_TOGETHER = 20_000_000


def permutation_test(
    data: Data,
    models: Any = None,
    *,
    n: int = 199,
    select: Any = None,
    estimate: Any = None,
    loss: Any = None,
    rule: Any = "best",
    seed: int = 0,
    average: str = "splits",
    train_risk: bool = False,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    keep: str = "predictions",
    progress: bool | None = None,
) -> pd.DataFrame:
    """Test whether the models do better than they would if the target were unrelated to the features.

    The whole study, selection included, is run on the data and on `n` shuffles of its target. With groups,
    the target is shuffled between them if each has one value, and otherwise within them. A row's
    several targets move together, and so do its duration and event.

    Parameters
    ----------
    data, models, select, estimate, loss, rule, seed, average, train_risk, fit_params, max_fits : Any
        The study, as in `evaluate`.
    n : int, default 199
        The number of shuffles. The smallest possible p-value is 1 / (n + 1).
    store, client, timeout, share, cache, keep, progress : Any
        How it runs, as in `evaluate`. A `store` serves only as a cache: no run is written.

    Returns
    -------
    pandas.DataFrame
        For each model: its `risk`, its mean risk by `chance`, the one-sided `p`, Holm's `p_adjusted`, the
        shuffles on which it `failed` (each counts against it), and what was `shuffled`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> data = rg.Data(*load_iris(return_X_y=True))
    >>> rg.permutation_test(data, {"bayes": GaussianNB()}, n=9, estimate=rg.KFold(3))["p"].tolist()
    [0.1]
    """
    execution, arguments = split_arguments(locals())
    check_count("n", arguments.pop("n"), 1, "n=199")
    with connected(execution.client):
        plan = make_plan(make_study(**arguments))
        _check(plan, n, max_fits)
        with forewarning(f"lower n, or {FEWER_FITS}", plan.count_fits()[1] * (n + 1)):
            return _against_shuffles(plan, n, execution)


def _against_shuffles(first: Plan, n: int, execution: Execution) -> pd.DataFrame:
    study, table = first.study, first.study.table
    how = _way_to_shuffle(table)
    cells = len(table) * (table.source.cells // len(table) + len(first.index.splits) * table.truth.width)
    together = max(1, int(_CELLS_TOGETHER // cells))
    risks: list[np.ndarray] = []
    for begin in range(0, n + 1, together):
        plans = [
            make_plan(replace(study, table=_shuffled(table, how, study.seed, number))) if number else first
            for number in range(begin, min(begin + together, n + 1))
        ]
        with fitted(plans, execution, same_candidates=True) as done:
            if not begin:
                done[0].check_some_fit_worked()
                names = done[0].columns
            risks += map(_risks, done)
    table.source.check_unchanged()
    return _table(names, risks[0], np.array(risks[1:])).assign(shuffled=how)


def _check(plan: Plan, n: int, max_fits: int) -> None:
    study = plan.study
    if study.table.y is None:
        raise InputError("permutation_test needs a target to shuffle; the data has none. Name the target.")
    if plan.outer is None:
        raise refuse("estimate", "a scheme, in a permutation test", None, "Pass estimate=rg.KFold(5) too.")
    if study.table.time is not None or plan.outer.kind == "sequential":
        raise InputError(
            "permutation_test needs rows that could have come in any order, and these are ordered in time: "
            "shuffling would make any two trends look related. Use compare(against=) with a baseline."
        )
    if (fits := plan.count_fits()[1] * (n + 1)) > max_fits:
        raise InputError(
            f"A permutation test must have at most max_fits={max_fits:,} fits; this has about {fits:,}. "
            "Lower n, use fewer candidates or splits, or raise max_fits."
        )


def _way_to_shuffle(table: Table) -> str:
    if table.groups is None:
        return "rows"
    return "between groups" if _is_of_group(table.truth.values, table.groups) else "within groups"


def _is_of_group(values: np.ndarray, groups: np.ndarray) -> bool:
    return bool((values == values[np.unique(groups, return_index=True)[1]][groups]).all())


def _shuffled(table: Table, how: str, seed: int, number: int) -> Table:
    """Weights go with the target, as they may be made from it. A separate test set keeps its own targets."""
    random = np.random.default_rng([seed, number, 3])
    side, weights = table.order >= len(table) - table.held_out, table.truth.weights
    if table.groups is None or how == "within groups":
        strata = side if table.groups is None else table.groups
        if table.copies is None:
            source = _permutation_within(strata, random)
        else:
            source = _permutation_of_sets(2 * table.copies + side, strata, random)
    else:
        units = np.unique(2 * np.asarray(table.units) + side, return_inverse=True)[1]
        units = units if _is_of_group(table.truth.values, units) else table.groups
        firsts = np.unique(units, return_index=True)[1]
        source = firsts[_permutation_within(side[firsts], random)][units]
        if weights is not None and not _is_of_group(weights, units):
            truth = replace(table.truth, values=table.truth.values[source])
            return replace(table, y=np.asarray(table.y)[source], truth=truth)
    return replace(table, y=np.asarray(table.y)[source], truth=table.truth.take(source))


def _permutation_of_sets(sets: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Sets of as many rows trade their targets row for row, so copies that agree still do."""
    _, firsts, sets, sizes = np.unique(sets, return_index=True, return_inverse=True, return_counts=True)
    donors = _permutation_within(strata[firsts] * (len(sets) + 1) + sizes, random)
    source = np.empty(len(sets), dtype=np.int64)
    source[np.argsort(donors[sets], kind="stable")] = np.argsort(sets, kind="stable")
    return source


def _permutation_within(strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    source = np.empty(len(strata), dtype=np.int64)
    source[np.argsort(strata, kind="stable")] = np.lexsort((random.random(len(strata)), strata))
    return source


def _risks(done: FittedPlan) -> np.ndarray:
    plan = done.plan
    assert plan.outer is not None
    study, splits = plan.study, [split for split in plan.outer.splits if not split.auxiliary]
    loss, tested = study.losses[0], tested_by(study, splits, plan.outer.kind)
    numbers, is_pooled = plan.outer.split_numbers[: len(splits)], loss.name in plan.outer.pooled
    columns = np.arange(len(done.columns))
    step = max(1, _CELLS_TOGETHER // (len(tested.truth) * tested.truth.width))
    risks = [
        tested.risks(loss, done.outputs(numbers, some), is_pooled)
        for some in np.split(columns, columns[step::step])
    ]
    return np.average(np.hstack(risks), 0, tested.shares)


def _table(names: list[str], observed: np.ndarray, by_chance: np.ndarray) -> pd.DataFrame:
    is_worse = (by_chance > observed) & ~np.isclose(by_chance, observed, rtol=ROUNDING, atol=0)
    p = np.where(np.isnan(observed), np.nan, (1 + (~is_worse).sum(axis=0)) / (1 + len(by_chance)))
    # The whole procedure is one test, which already allows for the choice among models.
    is_whole = np.array(names) == SELECTED
    columns = {
        "risk": observed,
        "chance": pd.DataFrame(by_chance).mean().to_numpy(),
        "p": p,
        "p_adjusted": np.where(is_whole, p, holm(np.where(is_whole, np.nan, p))),
        "failed": np.isnan(by_chance).sum(axis=0),
    }
    return pd.DataFrame(columns, pd.Index(names, name="model"))
