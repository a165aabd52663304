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
from riskgraph.describe.models.anatomy import parts
from riskgraph.errors import InputError, is_whole, refuse
from riskgraph.estimators.layers import is_a, parameters
from riskgraph.use.diagnostics.column_sets import ColumnSets
from riskgraph.use.diagnostics.points import Point, PointMeasurer
from riskgraph.use.diagnostics.running import Fits

# By default, rows are shuffled until so many have been, for each column.
_SHUFFLED_ROWS, _MOST_SHUFFLES = 20_000, 5
_KNOWN_PACKAGES = ("sklearn", "riskgraph", "lightgbm", "xgboost")
# Parameters that may list columns, or hold a value for each.
_BY_COLUMN = re.compile(r"feature|categor|monoton|mc$|interaction|length_scale|bin|_init|^w$")

# For one model: its point on the data as it is, and one for each set of columns.
ModelPoints = tuple[Point, Iterable[Point]]


class Shuffles:
    """The method "permute": each split's winners also predict its test rows with each set shuffled.

    For each set, `among_all` says whether its values come from all rows, or from the split's test rows.
    """

    variants = 0

    def __init__(
        self, measurer: PointMeasurer, sets: ColumnSets, count: int | None, among_all: list[bool]
    ) -> None:
        plan, tested = measurer.plan, measurer.tested
        assert plan.outer is not None
        count = count or min(_MOST_SHUFFLES, math.ceil(_SHUFFLED_ROWS / len(tested.truth)))
        draws = {False: _donors_in_split, True: _donors_among_all}
        self._measurer, self._among_all = measurer, among_all
        self._donors = {
            kind: [draws[kind](measurer, number) for number in range(count)] for kind in set(among_all)
        }
        numbers = []
        for split, span in zip(measurer.splits, tested.spans(), strict=True):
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
        often = f"{count} times" if count > 1 else "once"
        where = (
            "all rows" if all(among_all) else "the test rows of each split" + ", or all rows" * any(among_all)
        )
        self.caveat = (
            f"Each was shuffled {often} among {where}. That shows what a model uses, though it might do as "
            "well if fitted without."
        )

    def points(self, fits: Fits) -> list[ModelPoints]:
        found: list[ModelPoints] = []
        for model in range(len(self.plan.study.models)):
            intact = self._measurer.point(fits.test_outputs(model))
            found.append((intact, self._shuffled(fits, model, intact)))
        return found

    def _shuffled(self, fits: Fits, model: int, intact: Point) -> Iterator[Point]:
        """One model's, for each set in turn, since each has a value for every tested row."""
        for by_shuffle, kind in zip(self._numbers, self._among_all, strict=True):
            points = []
            for split_numbers, donors in zip(by_shuffle, self._donors[kind], strict=True):
                shuffled = self._measurer.point(fits.outputs(split_numbers, model))
                points.append(_with_donors_parts(self._measurer, shuffled, intact, donors.samples))
            yield _mean_point(points, intact)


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
