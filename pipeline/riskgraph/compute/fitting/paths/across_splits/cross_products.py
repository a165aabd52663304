"""Ridge and least squares on every training set from sums of cross-products, with or without scaling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath, Family, Memo
from riskgraph.compute.fitting.paths.across_splits.moments import BlockMoments, Moments
from riskgraph.compute.fitting.paths.across_splits.overview import PlanOverview, as_doubles
from riskgraph.compute.fitting.paths.eligibility import is_exactly
from riskgraph.compute.fitting.paths.ridge import (
    RidgePath,
    as_penalty,
    check_settings,
    class_signs,
    linear_answers,
)
from riskgraph.compute.fitting.paths.ridge_system import NormalEquations
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.shared_path import Answers

_EPSILON = np.finfo(float).eps


class CrossProductsPath(CrossSplitPath):
    @staticmethod
    def accepts(family: Family) -> bool:
        estimator = family.estimator
        if family.path is None:
            is_linear = is_exactly(estimator, "sklearn.linear_model", "LinearRegression")
            is_linear = is_linear and estimator.positive is False
        else:
            # Balanced class weights differ from one training set to the next.
            is_linear = type(family.path) is RidgePath and getattr(estimator, "class_weight", None) is None
        if not is_linear or not family.transformers:
            return is_linear
        first, *others = family.transformers
        standardises = _is_scaler(first) and first.with_mean is True and first.with_std is True
        return (standardises or _is_prepare(first)) and not others and estimator.fit_intercept is True

    @staticmethod
    def suits(family: Family, table: Table, overview: PlanOverview) -> bool:
        # On finite numbers, `Prepare` only converts to double precision and standardises.
        converts = any(map(_is_prepare, family.transformers))
        return (
            (overview.has_numbers if converts else overview.has_doubles)
            and table.task == ("classification" if is_classifier(family.estimator) else "regression")
            and _pays(overview.training_sizes.max(initial=0), table.X.shape[1])
        )

    def __init__(self, family: Family, table: Table, overview: PlanOverview, memo: Memo) -> None:
        self._family, truth = family, table.truth
        _check_settings(family, table)
        self._X = X = memo.once("doubles", lambda: as_doubles(table.X))
        self._classes = np.arange(truth.class_count) if truth.class_count else None

        def moments(weights: np.ndarray | None) -> BlockMoments:
            targets = (
                truth.values[:, None] if self._classes is None else class_signs(truth.values, self._classes)
            )
            return BlockMoments(X, targets, weights, overview.folds)

        # A pipeline gives the weights to its last step only.
        self._for_scaler = self._for_model = memo.once("moments", lambda: moments(None))
        if family.is_weighted:
            self._for_model = memo.once("weighted moments", lambda: moments(truth.weights))

    def predict(self, rows: TrainingRows, members: Sequence[int]) -> list[list[Answers] | None]:
        declined: list[list[Answers] | None] = [None] * len(members)
        columns, estimator = self._X.shape[1], self._family.estimator
        if not _pays(len(rows.train), columns):
            return declined
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self._for_model.of(rows)
            if moments is None or (scales := self._scales(rows, moments)) is None:
                return declined
            means, scatter = moments.mean, moments.scatter
            if not estimator.fit_intercept:
                means, scatter = np.zeros(len(means)), scatter + moments.weight * np.outer(means, means)
        lacks_a_class = self._classes is not None and not moments.scatter.diagonal()[columns:].all()
        if lacks_a_class or not np.isfinite(scatter).all():
            return declined
        by_feature = scatter[:columns] / scales[:, None]
        equations = NormalEquations(by_feature[:, :columns] / scales, by_feature[:, columns:])
        if self._family.path is not None:
            penalties = [as_penalty(self._family.values[member]) for member in members]
        elif _keeps_every_direction(estimator, equations, len(rows.train)):
            penalties = [0.0]
        else:
            return declined
        solutions = (None if penalty is None else equations.solve(penalty) for penalty in penalties)
        coefficients = [None if found is None else found[0] / scales[:, None] for found in solutions]
        tests = [self._X[test.positions()] for test in rows.tests]
        return linear_answers(coefficients, means[:columns], means[columns:], tests, self._classes)

    def _scales(self, rows: TrainingRows, moments: Moments) -> np.ndarray | None:
        """What the scaler divides by. None if it might take a column that varies for a constant one."""
        columns = self._X.shape[1]
        if not self._family.transformers:
            return np.ones(columns)
        unweighted = moments if self._for_scaler is self._for_model else self._for_scaler.of(rows)
        assert unweighted is not None
        spreads = np.sqrt(unweighted.scatter.diagonal()[:columns] / unweighted.weight)
        # The second term is where squares underflow.
        least = 10 * unweighted.weight * _EPSILON * np.abs(unweighted.mean[:columns]) + 1e-140
        is_clear = (spreads == 0) | ((least < spreads) & (spreads < np.inf))
        return np.where(spreads == 0, 1, spreads) if is_clear.all() else None


def _is_scaler(transformer: Any) -> bool:
    return is_exactly(transformer, "sklearn.preprocessing", "StandardScaler")


def _is_prepare(transformer: Any) -> bool:
    return is_exactly(transformer, "riskgraph.estimators.prepare", "Prepare")


def _pays(rows: int, columns: int) -> bool:
    """With many columns and few rows, the decomposition costs more than a plain fit."""
    return bool(rows > columns * (1 if columns <= 50 else 10))


def _check_settings(family: Family, table: Table) -> None:
    """Raises what a plain fit would for a bad setting or bad column names."""
    some_rows = table.features(np.arange(2))
    if not family.transformers:
        validate_data(family.estimator, some_rows)
    elif _is_scaler(scaler := family.transformers[0]):
        clone(scaler).fit(some_rows)
    check_settings(family.estimator, table.truth.classes)


def _keeps_every_direction(estimator: Any, equations: NormalEquations, rows: int) -> bool:
    """Least squares drops singular values below a share of the largest: `tol`, or in older releases less."""
    cutoff = max(getattr(estimator, "tol", 0), rows * _EPSILON, 1e-7)
    return bool(equations.eigenvalues[0] > (2 * cutoff) ** 2 * equations.eigenvalues[-1])
