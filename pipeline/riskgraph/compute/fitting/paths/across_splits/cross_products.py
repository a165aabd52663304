"""Ridge and least squares on every training set at once: from sums of cross-products, or in closed form."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths import runs_own_code
from riskgraph.compute.fitting.paths.across_splits.base import (
    FEW_RANGES,
    CrossSplitPath,
    Family,
    Memo,
    PlanOverview,
)
from riskgraph.compute.fitting.paths.common import is_exactly
from riskgraph.compute.fitting.paths.normal_equations import NormalEquations
from riskgraph.compute.fitting.paths.ridge import (
    RidgePath,
    as_penalty,
    as_targets,
    check_settings,
    linear_answers,
)
from riskgraph.compute.fitting.paths.ridge_targets import FactoredFits
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.features import as_doubles, is_large
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import NUMBERS, Truth
from riskgraph.describe.models.shared_path import Answers, SharedPath
from riskgraph.estimators.inputs.frames import as_pandas

_EPSILON = np.finfo(float).eps
# The most that is kept of folds' sums, and again of ranges'. One that was dropped is summed again.
MAX_KEPT_BYTES = 2**27
MIN_BLOCK_ROWS = 64
# A closed form pays once there are this many rows to leave out.
MIN_SPLITS = 5
# It holds the predictions of all a family's values at once, and of several targets no more than so many.
MAX_LEFT_OUT_CELLS = 2**26


class Moments(NamedTuple):
    """The total weight, the means and the centred cross-products of some rows.

    The mean is held as one of the rows and an offset from it. Rounding is then relative to a column's spread
    and not to its size, and a constant column has none. The columns are the features and then the targets,
    whose products with each other are left out, since those would grow with the square of their number.
    """

    weight: float
    anchor: np.ndarray  # (column,)
    offset: np.ndarray  # (column,)
    scatter: np.ndarray  # (feature, column)

    @property
    def mean(self) -> np.ndarray:
        return self.anchor + self.offset


def merged(blocks: Sequence[Moments | None]) -> Moments | None:
    """The moments of all the blocks together. None stands for rows of no weight."""
    parts = [block for block in blocks if block is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    weights, anchor = np.array([part.weight for part in parts]), parts[0].anchor
    means = np.array([part.anchor for part in parts]) - anchor + np.array([part.offset for part in parts])
    between = _around(anchor, means, weights, len(parts[0].scatter))
    for part in parts:
        np.add(between.scatter, part.scatter, out=between.scatter)
    return between


def _around(anchor: np.ndarray, shifted: np.ndarray, weights: np.ndarray | None, features: int) -> Moments:
    """The moments of rows from which `anchor` has been taken. It overwrites them."""
    weight = len(shifted) if weights is None else weights.sum()
    offset = (np.ones(len(shifted)) if weights is None else weights) @ shifted / weight
    shifted -= offset
    if weights is not None:
        shifted *= np.sqrt(weights)[:, None]
    X, targets = shifted[:, :features], shifted[:, features:]
    # A matrix by itself takes half the work of another product.
    scatter = np.hstack([X.T @ X, X.T @ targets]) if targets.shape[1] > 1 else (shifted.T @ shifted)[:-1]
    return Moments(float(weight), anchor, offset, scatter)


class RowsAsDoubles:
    """Indexed by positions like `as_doubles(X)`, which for most large tables would be one more copy."""

    def __init__(self, X: Any) -> None:
        self._X, self.shape = as_pandas(X), X.shape
        if isinstance(frame := self._X, pd.DataFrame):
            # A frame of one block is a matrix already.
            is_matrix = np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())
            self._X = frame.to_numpy() if is_matrix else [column.to_numpy() for _, column in frame.items()]

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        if isinstance(self._X, np.ndarray):
            return self._X[positions].astype(float, copy=False)
        rows = np.empty((len(positions), self.shape[1]))
        for place, column in enumerate(self._X):
            rows[:, place] = column[positions]
        return rows


class BlockMoments:
    """Gives any training set's moments, of the columns of `X` and then those of `targets`.

    Scattered rows are summed by fold. A range of rows is summed from aligned blocks whose lengths are a power
    of two times the shortest, so it costs the logarithm of its length, and rows added later change nothing.
    """

    def __init__(
        self,
        X: np.ndarray | RowsAsDoubles,
        targets: np.ndarray,
        weights: np.ndarray | None,
        folds: dict[int, np.ndarray],
    ) -> None:
        self._X, self._targets, self._weights, self._folds = X, targets, weights, folds
        self._folds_by_id = {id(each): each for each in folds.values()}
        self._columns, width = X.shape[1] + 1, X.shape[1] + targets.shape[1]
        self._shortest = max(4 * MIN_BLOCK_ROWS, 4 * self._columns)
        kept = functools.lru_cache(max(16, MAX_KEPT_BYTES // (8 * width * (self._columns + 1))))
        self._of_fold, self._of_block = kept(self._sum_fold), kept(self._sum_block)

    def of(self, rows: TrainingRows) -> Moments | None:
        if rows.train.range_count <= FEW_RANGES:
            ranges = rows.train.ranges
            return merged([part for start, stop in ranges.tolist() for part in self._of_range(start, stop)])
        positions, folds = rows.train.positions(), self._folds.get(rows.number)
        if folds is not None and (whole := self._whole_folds(folds, positions)):
            return merged([self._of_fold(id(folds), fold) for fold in whole])
        return self._sum_rows(positions)

    def _whole_folds(self, folds: np.ndarray, positions: np.ndarray) -> list[int]:
        """The folds that make up the rows; none if a row is repeated, or they are too small to save work."""
        copies = np.bincount(positions, minlength=len(folds))
        is_used = np.bincount(folds, copies) > 0
        pays = is_used.sum() * max(MIN_BLOCK_ROWS, self._columns) <= len(positions)
        return np.flatnonzero(is_used).tolist() if pays and (copies == is_used[folds]).all() else []

    def _of_range(self, start: int, stop: int) -> list[Moments | None]:
        first, last = -(-start // self._shortest), stop // self._shortest
        if first >= last:
            return [self._sum_rows(np.arange(start, stop))]
        ends = np.r_[start : first * self._shortest, last * self._shortest : stop]
        parts = [self._sum_rows(ends)]
        while first < last:
            length = 1 << (last - first).bit_length() - 1
            length = min(length, first & -first or length)
            parts.append(self._of_block(first, length))
            first += length
        return parts

    def _sum_block(self, first: int, length: int) -> Moments | None:
        """`first` and `length` count the shortest blocks."""
        if length == 1:
            return self._sum_rows(np.arange(first * self._shortest, (first + 1) * self._shortest))
        half = length // 2
        return merged([self._of_block(first, half), self._of_block(first + half, half)])

    def _sum_fold(self, folds_id: int, fold: int) -> Moments | None:
        return self._sum_rows(np.flatnonzero(self._folds_by_id[folds_id] == fold))

    def _sum_rows(self, positions: np.ndarray) -> Moments | None:
        weights = None
        if self._weights is not None:
            positions = positions[self._weights[positions] > 0]
            weights = self._weights[positions]
        if not len(positions):
            return None
        rows = np.hstack([self._X[positions], self._targets[positions]])
        anchor = rows[0].copy()
        rows -= anchor
        return _around(anchor, rows, weights, self._X.shape[1])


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
            and table.kind.estimator_type == get_tags(family.estimator).estimator_type
            and _pays(overview.training_sizes.max(initial=0), table.source.shape[1], table.truth)
        )

    def __init__(self, family: Family, table: Table, overview: PlanOverview, memo: Memo) -> None:
        self._family, self._truth = family, (truth := table.truth)
        self._classifies = truth.kind.estimator_type == "classifier"
        _check_settings(family, table)
        convert: Any = RowsAsDoubles if is_large(table.source.cells) else as_doubles
        self._X = X = memo.once(convert, lambda: convert(table.source.take_all()))
        self._classes = np.arange(truth.class_count) if truth.class_count else None

        def moments(weights: np.ndarray | None) -> BlockMoments:
            targets = as_targets(truth.values, self._classifies, self._classes)
            return BlockMoments(X, targets, weights, overview.folds)

        # A pipeline gives the weights to its last step only.
        self._for_scaler = self._for_model = memo.once("moments", lambda: moments(None))
        if family.is_weighted:
            self._for_model = memo.once("weighted moments", lambda: moments(truth.weights))

    def predict(self, rows: TrainingRows, members: Sequence[int]) -> Sequence[Sequence[Answers] | None]:
        declined: list[list[Answers] | None] = [None] * len(members)
        columns, estimator = self._X.shape[1], self._family.estimator
        if not _pays(len(rows.train), columns, self._truth):
            return declined
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self._for_model.of(rows)
            if moments is None or (scales := self._scales(rows, moments)) is None:
                return declined
            means, scatter = moments.mean, moments.scatter
            if not estimator.fit_intercept:
                means, scatter = (
                    np.zeros(len(means)),
                    scatter + moments.weight * np.outer(means[:columns], means),
                )
        lacks_a_class = self._classes is not None and not moments.offset[columns:].all()
        if lacks_a_class or not np.isfinite(scatter).all():
            return declined
        by_feature = scatter / scales[:, None]
        equations = NormalEquations(by_feature[:, :columns] / scales, by_feature[:, columns:])
        if self._family.path is not None:
            penalties = [as_penalty(self._family.values[member]) for member in members]
        elif _keeps_every_direction(estimator, equations, len(rows.train)):
            penalties = [0.0]
        else:
            return declined
        tests = [self._X[test.positions()] for test in rows.tests]
        if self._truth.targets is not None:
            fits = means[:columns], means[columns:], penalties, tests, self._classifies
            return FactoredFits(equations, lambda basis: basis / scales[:, None], *fits)
        solutions = (None if penalty is None else equations.solve(penalty) for penalty in penalties)
        coefficients = [None if found is None else found[0] / scales[:, None] for found in solutions]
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


def _pays(rows: int, columns: int, truth: Truth) -> bool:
    """With many columns, and few rows and targets, the decomposition costs more than a plain fit."""
    return bool(rows > columns * (1 if columns <= np.clip(truth.values[0].size, 50, 1000) else 10))


def _check_settings(family: Family, table: Table) -> None:
    """Raises what a plain fit would for a bad setting or bad column names."""
    some_rows = table.source.take(np.arange(2))
    if not family.transformers:
        validate_data(family.estimator, some_rows)
    elif _is_scaler(scaler := family.transformers[0]):
        clone(scaler).fit(some_rows)
    check_settings(family.estimator, table.truth.classes)


def _keeps_every_direction(estimator: Any, equations: NormalEquations, rows: int) -> bool:
    """Least squares drops singular values below a share of the largest: `tol`, or in older releases less."""
    cutoff = max(getattr(estimator, "tol", 0), rows * _EPSILON, 1e-7)
    return bool(equations.eigenvalues[0] > (2 * cutoff) ** 2 * equations.eigenvalues[-1])


class LeaveOneOutPath(CrossSplitPath):
    @staticmethod
    def accepts(family: Family) -> bool:
        has_own = family.path is not None and type(family.path).leave_one_out is not SharedPath.leave_one_out
        return has_own and not family.transformers

    @staticmethod
    def suits(family: Family, table: Table, overview: PlanOverview) -> bool:
        cells = len(family.values) * table.truth.values.size
        return (
            table.kind.single is NUMBERS
            and (table.kind.has_one_value or cells <= MAX_LEFT_OUT_CELLS)
            and (overview.training_sizes == len(table) - 1).sum() >= MIN_SPLITS
        )

    def __init__(self, family: Family, table: Table, overview: PlanOverview, memo: Memo) -> None:
        assert family.path is not None
        self._all_rows = table.all_rows
        weights = table.truth.weights if family.is_weighted else None
        y = np.asarray(table.y)[:, None] if table.y_is_column and runs_own_code(family.path) else table.y
        found = family.path.leave_one_out(
            family.estimator, family.values, table.source.take_all(), y, weights
        )
        self._predictions = None if found is None else np.asarray(found, dtype=float)
        shape = len(family.values), *table.truth.values.shape
        if self._predictions is not None and self._predictions.shape != shape:
            axes = ", ".join(("value", "row", "target")[: len(shape)])
            raise ValueError(f"leave_one_out must return ({axes}); got shape {self._predictions.shape}")

    def predict(self, rows: TrainingRows, members: Sequence[int]) -> list[list[Answers] | None]:
        is_one_row = len(rows.tests) == 1 and len(rows.tests[0]) == 1
        if self._predictions is None or not is_one_row or rows.train != self._all_rows.without(rows.tests[0]):
            return [None] * len(members)
        cells = self._predictions[members, rows.tests[0].ranges[0, 0]]
        return [[{"predict": cell}] if np.isfinite(cell).all() else None for cell in cells[:, None]]
