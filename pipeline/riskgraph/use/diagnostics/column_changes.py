"""The two ways in which importance takes columns away: by shuffling them, and by fitting without them."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.compute.driver.refitting import StudyOfWinners
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.describe.data.rows import Rows, ShuffledRows
from riskgraph.describe.losses.base import row_bytes
from riskgraph.describe.models.anatomy import parts
from riskgraph.errors import InputError, is_whole, refuse
from riskgraph.estimators.layers import is_a, parameters
from riskgraph.use.diagnostics.column_sets import ColumnSets
from riskgraph.use.diagnostics.points import Point, PointMeasurer
from riskgraph.use.diagnostics.running import Fits

# By default, rows are shuffled until so many have been for each column, or so many rows × targets.
_SHUFFLED_ROWS, _SHUFFLED_CELLS, _MOST_SHUFFLES = 20_000, 2_000_000, 5
# One fit's predictions may take so much, or twice as much as the features.
_BYTES_OF_A_FIT = 2**27
_KNOWN_PACKAGES = ("sklearn", "riskgraph", "lightgbm", "xgboost", "sksurv")
# Parameters that may list columns, or hold a value for each.
_BY_COLUMN = re.compile(
    r"feature|categor|monoton|mc$|interaction|length_scale|bin|_init|^w$|^alpha$|penalty_factor"
)

# For one model: its point on the data as it is, and one for each set of columns.
ModelPoints = tuple[Point, Iterable[Point]]


class Shuffles:
    """The method "permute": each split's winners also predict its test rows with each set shuffled.

    For each set, `among_all` says whether its values come from all rows, or from the split's test rows.
    Where a fit's predictions of all the shuffles are too many to hold, as with a thousand targets, the
    winners are fitted again for each batch of sets, and those predictions are not cached.
    """

    def __init__(
        self, measurer: PointMeasurer, sets: ColumnSets, count: int | None, among_all: list[bool]
    ) -> None:
        table, tested = measurer.plan.study.table, measurer.tested
        enough = min(_SHUFFLED_ROWS, _SHUFFLED_CELLS / table.truth.width)
        count = count or min(_MOST_SHUFFLES, math.ceil(enough / len(tested.truth)))
        draws = {False: _donors_in_split, True: _donors_among_all}
        donors = {kind: [draws[kind](measurer, number) for number in range(count)] for kind in set(among_all)}
        changes = [(places, donors[kind]) for places, kind in zip(sets.values(), among_all, strict=True)]
        of_a_set = count * int(np.diff(tested.edges).max()) * row_bytes(table.truth)
        size = max(1, max(_BYTES_OF_A_FIT, 16 * table.source.cells) // of_a_set)
        self._measurer, self._batches = measurer, []
        if size < len(changes):
            self._batches = [changes[start : start + size] for start in range(0, len(changes), size)]
        self._at_once = _ShuffledPlan(measurer, measurer.plan, [] if self._batches else changes)
        self.plan, self.variants = self._at_once.plan, len(self._batches)
        often = f"{count} times" if count > 1 else "once"
        where = (
            "all rows" if all(among_all) else "the test rows of each split" + ", or all rows" * any(among_all)
        )
        self.caveat = (
            f"Each was shuffled {often} among {where}. That shows what a model uses, though it might do as "
            "well if fitted without."
        )

    def points(self, fits: Fits) -> list[ModelPoints]:
        found = self._at_once.points(fits)
        for batch in self._batches:
            plan = make_plan(fits.winners_of(self.plan.study))
            shuffled = _ShuffledPlan(self._measurer, plan, batch)
            with fits.of_further([shuffled.plan], cache=False) as (again,):
                found = [
                    (intact, [*earlier, *(_moved(each, own, intact) for each in changed)])
                    for (intact, earlier), (own, changed) in zip(found, shuffled.points(again), strict=True)
                ]
        return found


class _ShuffledPlan:
    """A plan that also tests some `changes`: each is a set's columns, and the donors of its shuffles."""

    def __init__(
        self, measurer: PointMeasurer, plan: Plan, changes: list[tuple[tuple[int, ...], list["_Donors"]]]
    ) -> None:
        assert plan.outer is not None
        self._measurer, self._changes, numbers = measurer, changes, []
        distinct = {id(each): each for _, donors in changes for each in donors}
        for split, span in zip(measurer.splits, measurer.tested.spans(), strict=True):
            rows = split.scored_rows
            own = {key: Rows.of(each.rows[span]) for key, each in distinct.items()}
            shuffled = partial(ShuffledRows, rows.packed, rows.size)
            # The intact rows go to the very same fit, so a column that it ignores has exactly no importance.
            tests = [shuffled(rows, ())]
            tests += [shuffled(own[id(each)], places) for places, donors in changes for each in donors]
            numbers.append(plan.index.add_shuffles(split.train, tests))
        intact, *self._numbers = np.array(numbers).T
        self.plan = replace(plan, outer=replace(plan.outer, split_numbers=intact))

    def points(self, fits: Fits) -> list[ModelPoints]:
        found: list[ModelPoints] = []
        for model in range(len(self._measurer.plan.study.models)):
            intact = self._measurer.point(fits.test_outputs(model))
            found.append((intact, self._shuffled(fits, model, intact)))
        return found

    def _shuffled(self, fits: Fits, model: int, intact: Point) -> Iterator[Point]:
        """One model's, for each set in turn, since each has a value for every tested row."""
        numbers = iter(self._numbers)
        for _, by_shuffle in self._changes:
            points = []
            for donors in by_shuffle:
                shuffled = self._measurer.point(fits.outputs(next(numbers), model))
                points.append(_with_donors_parts(self._measurer, shuffled, intact, donors.samples))
            yield _mean_point(points, intact)


@np.errstate(invalid="ignore")
def _moved(point: Point, own: Point, intact: Point) -> Point:
    """As far from `intact` as it is from the `own` intact point of its fits, which may be random."""
    triples: Any = zip(point, own, intact, strict=True)
    return Point._make(None if to is None else value - start + to for value, start, to in triples)


class _Donors(NamedTuple):
    """Where one shuffle takes each tested row's values from.

    `rows` are places in the table. `samples` are the same rows' places among the tested rows, or −1.
    """

    rows: np.ndarray
    samples: np.ndarray


def _donors_in_split(measurer: PointMeasurer, shuffle: int) -> _Donors:
    """Each tested row gets the values of another in its split. Rows of no weight take no part.

    No row keeps its own values, which would make importances too low in small test sets.
    """
    tested, alone = measurer.tested, 0
    donors, weights = np.arange(len(tested.truth)), tested.truth.weights
    for number, span in enumerate(tested.spans()):
        random = np.random.default_rng([measurer.plan.study.seed, number, shuffle, 4])
        order = random.permutation(donors[span] if weights is None else donors[span][weights[span] > 0])
        donors[order] = np.roll(order, 1)
        alone += len(order) < 2
    if alone > len(tested) / 10:
        rule = "a scheme whose test sets have two or more rows to shuffle"
        way_out = "Use larger ones, shuffle_among='all' or method='drop'."
        raise refuse("estimate", rule, measurer.plan.study.estimate, way_out)
    return _Donors(measurer.positions[donors], donors)


def _donors_among_all(measurer: PointMeasurer, shuffle: int) -> _Donors:
    study = measurer.plan.study
    donors, weights = np.arange(len(study.table)), study.table.truth.weights
    order = np.random.default_rng([study.seed, shuffle, 5]).permutation(
        donors if weights is None else donors[weights > 0]
    )
    donors[order] = np.roll(order, 1)
    samples = np.full(len(donors), -1)
    samples[measurer.positions] = np.arange(len(measurer.positions))
    return _Donors(donors[measurer.positions], samples[donors[measurer.positions]])


@np.errstate(invalid="ignore")
def _with_donors_parts(measurer: PointMeasurer, shuffled: Point, intact: Point, donors: np.ndarray) -> Point:
    """Credits each row with the rise that its value caused in another row, too.

    A row acts twice in a shuffle, and an interval from the rows' own losses alone is up to half too narrow.
    `donors` gives places among the tested rows, or −1 for a row that is not tested.
    """
    if shuffled.rows is None or intact.rows is None:
        return shuffled
    tested = measurer.tested
    weights = np.ones(len(donors)) if tested.truth.weights is None else tested.truth.weights
    rises = shuffled.rows - intact.rows - np.repeat(shuffled.risks - intact.risks, np.diff(tested.edges))
    counted = (weights > 0) & (donors >= 0)
    parts = rises[counted] * weights[counted] / weights[donors[counted]]
    parts = np.bincount(donors[counted], parts, len(donors))
    return shuffled._replace(rows=shuffled.rows + parts)


def _mean_point(points: list[Point], intact: Point) -> Point:
    """The mean over the shuffles. If all equal `intact`, it is that, which rounding would miss."""

    def mean(own: Any, *values: Any) -> Any:
        is_same = all(np.array_equal(each, own) for each in values)
        return own if own is None or is_same else np.mean(values, axis=0)

    return Point(*map(mean, intact, *points))


class Drops:
    """The method "drop": the whole study again for each set, on data without it."""

    def __init__(self, measurer: PointMeasurer, sets: ColumnSets, max_fits: int) -> None:
        self._measurer, self._sets, self.plan, self.variants = measurer, sets, measurer.plan, len(sets)
        study, plan = measurer.plan.study, measurer.plan
        if (fits := plan.count_fits()[1] * (1 + len(sets))) > max_fits:
            raise InputError(
                f"A plan must have at most max_fits={max_fits:,} fits; this has about {fits:,}. Use "
                "method='permute', fewer columns or fewer candidates, or raise max_fits."
            )
        leaves_none = any(len(places) == study.table.source.shape[1] for places in sets.values())
        self._keeps_shape = leaves_none or not all(
            _takes_any_columns(recipe.estimator, recipe.arguments) for recipe in study.candidates.recipes
        )
        how = "with each held constant, so that the other columns keep their places"
        who = "The run's winners, with their settings," if isinstance(study, StudyOfWinners) else "The models"
        self.caveat = (
            f"{who} were fitted again {how if self._keeps_shape else 'without each'}. A column that "
            "others can replace counts for little here."
        )

    def points(self, fits: Fits) -> list[ModelPoints]:
        def by_model(fits: Fits) -> list[Point]:
            models = range(len(self.plan.study.models))
            return [self._measurer.point(fits.test_outputs(model)) for model in models]

        by_set = fits.of_variants(
            [partial(self._plan_without, each) for each in self._sets.values()], by_model
        )
        return [(intact, [each[model] for each in by_set]) for model, intact in enumerate(by_model(fits))]

    def _plan_without(self, places: tuple[int, ...]) -> Plan:
        study, source = self.plan.study, self.plan.study.table.source
        if self._keeps_shape:
            # The columns stay, with one row's values in all rows. An imputer would remove them if missing.
            donor = 0 if source.container == "sparse" else int(source.missing_by_row(places).argmin())
            source = source.with_replaced(places, np.full(len(study.table), donor))
        else:
            source = source.without_columns(places)
        plan = make_plan(replace(study, table=replace(study.table, source=source)))
        if plan.outer is None or plan.outer.splits != self._measurer.splits:
            rule = "a scheme that gives the same splits without a column"
            raise refuse("estimate", rule, study.estimate, "Pass its splits as a list of (train, test).")
        return plan


def _takes_any_columns(estimator: Any, fit_arguments: dict[str, Any]) -> bool:
    """Whether it is known to pick no column by name or place, which would fail or shift if one were gone."""
    pickers = (("sklearn.compose", "ColumnTransformer"), ("sklearn.frozen", "FrozenEstimator"))
    for part in parts(estimator).values():
        if type(part).__module__.partition(".")[0] not in _KNOWN_PACKAGES:
            return False
        if any(is_a(part, module, name) for module, name in pickers):
            return False
    # An argument such as eval_set has all the columns.
    if any(not name.endswith("positive") for name in fit_arguments):
        return False
    return not any(
        _may_follow_columns(name.rpartition("__")[2], value) for name, value in parameters(estimator).items()
    )


def _may_follow_columns(name: str, value: Any) -> bool:
    if name in ("func", "metric_params") or name.endswith("_constraints"):
        return value is not None
    if name in ("k", "n_components", "max_features", "n_features_to_select"):
        return is_whole(value)  # it may be more than the columns that are left
    is_text_of_places = isinstance(value, str) and bool(re.search(r"\d,|name:|^\d+$", value))
    return bool(_BY_COLUMN.search(name)) and (pd.api.types.is_list_like(value) or is_text_of_places)
