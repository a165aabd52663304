"""Which columns matter: the rise in risk when they are shuffled, or when the model is fitted without them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.compute.driver.judging import Outcome
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.planning.limits import MAX_FITS
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import Study
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.rows import Rows, ShuffledRows
from riskgraph.describe.models.anatomy import takes_kernel
from riskgraph.errors import InputError, check_choice, check_count, listed, refuse
from riskgraph.keep.results.metadata import DiagnosticDetails
from riskgraph.notices import Notice
from riskgraph.use.diagnostics import curves
from riskgraph.use.diagnostics.column_notices import ColumnSample
from riskgraph.use.diagnostics.column_sets import ColumnSets, column_sets, takes_any_columns, without_columns
from riskgraph.use.diagnostics.curves import Gauge, Point
from riskgraph.use.diagnostics.importance_kind import FIGURES, Importance, model_reading
from riskgraph.use.diagnostics.rises import Rises, mean_point, with_donors_parts
from riskgraph.use.diagnostics.running import Findings, Pending, Variants, diagnose, tuned_study
from riskgraph.use.evaluation.running import FittedPlan

# By default, rows are shuffled until so many have been, for each column.
_SHUFFLED_ROWS, _MOST_SHUFFLES = 20_000, 5
# By model, what one plan gives: its own point, and then any for its shuffled sets.
_Points = dict[str, Iterable[Point]]


def importance(
    data: Data,
    models: Any = None,
    columns: Any = None,
    method: str = "permute",
    *,
    shuffles: int | None = None,
    shuffle_among: str = "auto",
    select: Any = None,
    estimate: Any = None,
    loss: Any = None,
    rule: Any = "best",
    seed: int = 0,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    progress: bool | None = None,
) -> Importance:
    """Find out which columns matter to each model.

    A column's importance is how much the risk on test rows rises without it. The columns are your own, as
    they are before any preprocessing.

    Parameters
    ----------
    data, models : Any
        As in `evaluate`. A model with a search is tuned inside each split.
    columns : list or dict, optional
        The columns to measure one by one; by default all. A dict names sets that are measured as one, as in
        `{"place": ["lat", "lon"], "age": "age"}`. A matrix's columns are given by position.
    method : {"permute", "drop"}, default "permute"
        "permute" shuffles the column among each split's test rows, and shows what the fitted model relies
        on. "drop" tunes and fits again without it, and shows what the other columns cannot make up for.
    shuffles : int, optional
        How often "permute" shuffles each column in each split. By default 5, or fewer with many rows.
    shuffle_among : {"auto", "split", "all"}, default "auto"
        Where a shuffled column gets its values: from the split's other test rows, or from all rows. "auto"
        takes all rows for a column that barely varies within a test set, such as the month within a week.
    select : scheme, optional
        Tunes the models that have several candidates. By default `SameFolds()`; or if you give `estimate`,
        `KFold(3)`, or `Holdout()` if the data has a time.
    estimate : scheme, optional
        The splits. By default those of `evaluate`.
    loss : str, function or Score, optional
        What to measure, as in `evaluate`.
    rule, seed, fit_params, max_fits, store, client, timeout, share, cache, progress : Any
        As in `evaluate`.

    Returns
    -------
    Importance
        Each column's importance with its interval, as a `reading` in words, a `table()` and a `plot()`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["dose", "noise"])
    >>> y = X["dose"] + np.random.default_rng(1).normal(size=100) / 2
    >>> rg.importance(rg.Data(X, y), Ridge()).table()[["column", "matters"]]
      column  matters
    0   dose     True
    1  noise    False
    """
    return diagnose(plan_importance, locals())


def plan_importance(
    data: Data,
    models: Any,
    *,
    columns: Any,
    method: str,
    shuffles: int | None,
    shuffle_among: str = "auto",
    **options: Any,
) -> Pending:
    check_choice("method", method, ("permute", "drop"), "'permute' or 'drop'")
    check_choice("shuffle_among", shuffle_among, ("auto", "split", "all"))
    if method == "drop" and shuffle_among != "auto":
        raise refuse(
            "shuffle_among", "left out, beside method='drop'", shuffle_among, "Nothing is shuffled then."
        )
    if shuffles is not None:
        check_count("shuffles", shuffles, 1, "shuffles=5")
        if method == "drop":
            raise refuse("shuffles", "left out, beside method='drop'", shuffles, "Nothing is shuffled then.")
    study = tuned_study(data, models, on_same_folds=options["estimate"] is None, **options)
    _check_features(study)
    sets, (_, kind) = column_sets(study.table.X, columns), curves.plain_splits(study)
    plan = make_plan(study)
    assert plan.outer is not None
    gauge, sample = (
        Gauge(plan, plan.outer.splits, kind, always_uses_rows=True),
        ColumnSample(study.table, sets),
    )
    notices, facts = list(sample.correlated()), study.losses[0].facts
    changes: _Shuffles | _Drops
    if method == "permute":
        steady = sample.steady(gauge.splits) if shuffle_among == "auto" else {}
        among_all = [shuffle_among == "all" or not steady.keys().isdisjoint(each) for each in sets.values()]
        changes = _Shuffles(gauge, sets, shuffles, among_all)
        if steady:
            message = (
                f"The columns {listed(steady.values(), 5)} vary far less within a test set than over all "
                "rows, so they were shuffled among all rows. shuffle_among='split' keeps to the test set."
            )
            notices.append(Notice("steady_columns", message))
    else:
        changes = _Drops(gauge, sets, options["max_fits"])

    def conclude(ledger: Ledger, outcome: Outcome | None, *measures: _Points) -> Findings:
        names = list(measures[0])
        changed = [chain.from_iterable([each[name] for each in measures]) for name in names]
        intact = [next(points) for points in changed]
        variables, reading = Rises(gauge, intact, changed).variables(), []
        for place, name in enumerate(names):
            figures = pd.DataFrame({each: variables[each][1][place] for each in FIGURES}, list(sets))
            reading.append(f"{name}: {model_reading(figures, variables['risk'][1][place], facts, method)}")
        caveat = f"{changes.caveat} Intervals are approximate, and none of this shows what causes the target."
        coordinates = {"model": ("model", names), "column": ("column", list(sets))}
        return Findings(variables, coordinates, [*reading, caveat], notices)

    subject = "sets of columns" if isinstance(columns, Mapping) else "columns"
    title = f"Importance of {subject}, when {'shuffled' if method == 'permute' else 'dropped'}"
    details = DiagnosticDetails(title=title, method=method)
    return Pending(Importance, details, changes.plan, conclude, variants=changes.variants)


def _check_features(study: Study) -> None:
    if study.table.task == "density":
        raise InputError("importance needs a target that the columns predict; the data has none. Name one.")
    if any(takes_kernel(recipe.estimator) for recipe in study.candidates.recipes):
        raise InputError(
            "importance needs columns that are features; those of a precomputed kernel or distances are "
            "rows. Pass the features, and an estimator that takes them."
        )


def _winners(gauge: Gauge, done: FittedPlan) -> Iterator[tuple[str, np.ndarray, Point]]:
    """Each model's name, its recipes shaped (split, 1), and its point on the test rows as they are."""
    outer, candidates = done.plan.outer, done.plan.study.candidates
    assert outer is not None
    # Where nothing is selected, every model has one candidate.
    winners = candidates.recipe_of[None] if done.outcome is None else done.outcome.recipes[:-1, :-1]
    by_model = np.broadcast_to(winners, (len(outer.splits), winners.shape[1])).T[:, :, None]
    for name, recipes in zip(candidates.models, by_model, strict=True):
        yield name, recipes, gauge.point(done.ledger.outputs(outer.split_numbers, recipes))


class _Shuffles:
    """In its `plan`, each split's winners also predict the split's test rows with each set shuffled."""

    def __init__(self, gauge: Gauge, sets: ColumnSets, count: int | None, among_all: list[bool]) -> None:
        plan, tested = gauge.plan, gauge.tested
        assert plan.outer is not None
        count = count or min(_MOST_SHUFFLES, math.ceil(_SHUFFLED_ROWS / len(tested.truth)))
        draws = {False: _donors_in_split, True: _donors_among_all}
        self._gauge, self._among_all = gauge, among_all
        self._donors = {
            kind: [draws[kind](gauge, number) for number in range(count)] for kind in set(among_all)
        }
        numbers = []
        for split, span in zip(gauge.splits, tested.spans(), strict=True):
            rows = split.scored_rows
            donors = {
                kind: [Rows.of(each.rows[span]) for each in drawn] for kind, drawn in self._donors.items()
            }
            shuffled = partial(ShuffledRows, rows.packed, rows.size)
            # The intact rows go to the very same fit, so a column that it ignores has exactly no importance.
            tests = [shuffled(rows, ())]
            for places, kind in zip(sets.values(), among_all, strict=True):
                tests += [shuffled(each, places) for each in donors[kind]]
            numbers.append(plan.index.add_shuffles(split.train, tests))
        intact, *others = np.array(numbers).T
        self._numbers = np.reshape(others, (len(sets), count, -1))
        self.plan = replace(plan, outer=replace(plan.outer, split_numbers=intact))
        self.variants = Variants([], self._points)
        often = f"{count} times" if count > 1 else "once"
        where = (
            "all rows" if all(among_all) else "the test rows of each split" + ", or all rows" * any(among_all)
        )
        self.caveat = (
            f"Each was shuffled {often} among {where}. That shows what a model uses, though it might do as "
            "well if fitted without."
        )

    def _points(self, done: FittedPlan) -> _Points:
        return {
            name: chain([intact], self._shuffled(done.ledger, recipes, intact))
            for name, recipes, intact in _winners(self._gauge, done)
        }

    def _shuffled(self, ledger: Ledger, recipes: np.ndarray, intact: Point) -> Iterator[Point]:
        """One model's, for each set in turn, since each has a value for every tested row."""

        def point(split_numbers: np.ndarray, donors: _Donors) -> Point:
            shuffled = self._gauge.point(ledger.outputs(split_numbers, recipes))
            return with_donors_parts(self._gauge, shuffled, intact, donors.samples)

        for numbers, kind in zip(self._numbers, self._among_all, strict=True):
            yield mean_point(list(map(point, numbers, self._donors[kind])), intact)


class _Donors(NamedTuple):
    """For each tested row, the row that gives it values: in the table, and among the tested rows or −1."""

    rows: np.ndarray
    samples: np.ndarray


def _donors_in_split(gauge: Gauge, shuffle: int) -> _Donors:
    """Rows of no weight take no part.

    No row keeps its own values, which would make importances too low in small test sets.
    """
    tested, alone = gauge.tested, 0
    donors, weights = np.arange(len(tested.truth)), tested.truth.weights
    for number, span in enumerate(tested.spans()):
        random = np.random.default_rng([gauge.plan.study.seed, number, shuffle, 4])
        order = random.permutation(donors[span] if weights is None else donors[span][weights[span] > 0])
        donors[order] = np.roll(order, 1)
        alone += len(order) < 2
    if alone > len(tested) / 10:
        rule = "a scheme whose test sets have two or more rows to shuffle"
        way_out = "Use larger ones, shuffle_among='all' or method='drop'."
        raise refuse("estimate", rule, gauge.plan.study.estimate, way_out)
    return _Donors(gauge.positions[donors], donors)


def _donors_among_all(gauge: Gauge, shuffle: int) -> _Donors:
    study = gauge.plan.study
    donors, weights = np.arange(len(study.table)), study.table.truth.weights
    order = np.random.default_rng([study.seed, shuffle, 5]).permutation(
        donors if weights is None else donors[weights > 0]
    )
    donors[order] = np.roll(order, 1)
    samples = np.full(len(donors), -1)
    samples[gauge.positions] = np.arange(len(gauge.positions))
    return _Donors(donors[gauge.positions], samples[donors[gauge.positions]])


class _Drops:
    """The whole study again for each set, on data without it."""

    def __init__(self, gauge: Gauge, sets: ColumnSets, max_fits: int) -> None:
        self._gauge, self.plan = gauge, gauge.plan
        study, plan = gauge.plan.study, gauge.plan
        if (fits := plan.count_fits()[1] * (1 + len(sets))) > max_fits:
            raise InputError(
                f"A plan must have at most max_fits={max_fits:,} fits; this has about {fits:,}. Use "
                "method='permute', fewer columns or fewer candidates, or raise max_fits."
            )
        self._keeps_shape = any(len(places) == study.table.X.shape[1] for places in sets.values()) or not all(
            takes_any_columns(recipe.estimator, recipe.arguments) for recipe in study.candidates.recipes
        )
        self.variants = Variants([partial(self._plan_without, each) for each in sets.values()], self._points)
        how = "with each held constant, so that the other columns keep their places"
        self.caveat = (
            f"The models were fitted again {how if self._keeps_shape else 'without each'}. A column that "
            "others can replace counts for little here."
        )

    def _plan_without(self, places: tuple[int, ...]) -> Plan:
        study = self.plan.study
        plan = make_plan(replace(study, table=without_columns(study.table, places, self._keeps_shape)))
        if plan.outer is None or plan.outer.splits != self._gauge.splits:
            rule = "a scheme that gives the same splits without a column"
            raise refuse("estimate", rule, study.estimate, "Pass its splits as a list of (train, test).")
        return plan

    def _points(self, done: FittedPlan) -> _Points:
        return {name: [point] for name, _, point in _winners(self._gauge, done)}
