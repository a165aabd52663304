"""From a frame of numbers and coded categories to the inputs of a learner."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

MANY_CATEGORIES, MOST_CATEGORIES = 32, 50
_FOLDS, _ENCODED_CLASSES, _ROWS_OF_A_CODE = 5, 4, 20
# Quantiles are taken of about so many rows.
_SAMPLE = 20_000


class _Encoding(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    pass


def _has_categories(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _numbers(X: pd.DataFrame) -> dict[Any, np.ndarray]:
    return {name: column.to_numpy() for name, column in X.items() if not _has_categories(column)}


def _codes(column: pd.Series) -> tuple[np.ndarray, int]:
    """With 0 for a missing or unseen category, and how many codes there can be."""
    return column.cat.codes.to_numpy(np.int32) + 1, len(column.cat.categories) + 1


def _knots(values: np.ndarray, count: int) -> np.ndarray:
    """Its distinct values if they are few, and otherwise quantiles, of the rows and of those values."""
    sample = values[:: max(1, len(values) // _SAMPLE)]
    distinct = np.unique(sample := sample[~np.isnan(sample)])
    if len(distinct) <= count:
        return distinct if len(distinct) else np.zeros(1)
    knots = np.unique(np.quantile(sample, np.linspace(0, 1, count), method="nearest"))
    # Where most rows have one value, the others would get no knot.
    spare = np.linspace(0, len(distinct) - 1, count - len(knots) + 2).astype(int)
    return np.union1d(knots, distinct[spare])


class OneHot(_Encoding, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """What `OneHotEncoder` gives with `MOST_CATEGORIES` and unknown ones ignored, but from their codes."""

    def __init__(self, is_sparse: bool = False) -> None:
        self.is_sparse = is_sparse

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.categories_, self.infrequent_categories_, self.places_, self.width_ = [], [], [], 0
        for _, column in X.items():
            values, is_rare = (
                column.cat.categories.to_numpy(object),
                np.zeros(len(column.cat.categories), bool),
            )
            is_rare[np.argsort(np.bincount(column.cat.codes), kind="stable")[: 1 - MOST_CATEGORIES]] = True
            places = np.where(is_rare, MOST_CATEGORIES - 1, np.cumsum(~is_rare) - 1)
            self.categories_.append(values)
            self.infrequent_categories_.append(values[is_rare] if is_rare.any() else None)
            self.places_.append(np.append(self.width_ + places, -1))  # the last is for unknown ones
            self.width_ += places.max() + 1
        return self

    def transform(self, X: pd.DataFrame) -> Any:
        each = zip(X.items(), self.categories_, self.places_, strict=True)
        places = np.column_stack(
            [own[pd.Index(known).get_indexer(c.cat.categories)][c.cat.codes] for (_, c), known, own in each]
        )
        starts = np.cumulative_sum((places >= 0).sum(axis=1), include_initial=True)
        encoded = sparse.csr_matrix((np.ones(starts[-1]), places[places >= 0], starts), (len(X), self.width_))
        return encoded if self.is_sparse else encoded.toarray()


class TargetMeans(_Encoding, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Replaces each column of many categories by the category's count and its shrunken effect on the target.

    With `of_numbers`, numbers that act as codes, each unlike its neighbours, get such effects beside them.
    A training row's effect comes from the other folds. With `in_blocks` these are runs of rows, so that its
    neighbours in time, or in a group, do not give its target away. Only the commonest classes have effects.
    A step is not told the rows' weights, so where there are any it must be `counts_only`.
    """

    def __init__(
        self,
        classifies: bool = False,
        in_blocks: bool = False,
        of_numbers: bool = False,
        counts_only: bool = False,
    ) -> None:
        self.classifies, self.in_blocks = classifies, in_blocks
        self.of_numbers, self.counts_only = of_numbers, counts_only

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any) -> pd.DataFrame:
        targets, rows = [] if self.counts_only else self._targets(np.ravel(y)), len(X)
        folds = (np.arange(rows) if self.in_blocks else np.random.default_rng(0).permutation(rows)) * _FOLDS
        folds //= rows
        found = {name: _as_codes(each, targets[0]) for name, each in _numbers(X).items() if self.of_numbers}
        self.values_ = {name: values for name, values in found.items() if values is not None}
        self.effects_, self.counts_, effects = {}, {}, {}
        for name, column in X.items():
            has_many = _has_categories(column) and len(column.cat.categories) > MANY_CATEGORIES
            if not has_many and name not in self.values_:
                continue
            codes, count = self._codes(column)
            # Shaped (fold, category, sum), where the first sum counts the rows.
            sums = [np.bincount(folds * count + codes, each, _FOLDS * count) for each in (None, *targets)]
            by_fold = np.stack(sums, axis=-1).reshape(_FOLDS, count, -1)
            whole, shrinkage = by_fold.sum(axis=0), 20 if has_many else 5
            self.counts_[name], self.effects_[name] = whole[:, 0], _effects(whole, shrinkage)
            effects[name] = np.array([_effects(whole - own, shrinkage) for own in by_fold])[folds, codes]
        return self._replaced(X, effects)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return self._replaced(
            X, {name: each[self._codes(X[name])[0]] for name, each in self.effects_.items()}
        )

    def _codes(self, column: pd.Series) -> tuple[np.ndarray, int]:
        if (values := self.values_.get(column.name)) is None:
            return _codes(column)
        return pd.Index(values).get_indexer(column) + 1, len(values) + 1

    def _targets(self, y: np.ndarray) -> list[np.ndarray]:
        if not self.classifies:
            return [y.astype(float)]
        codes = pd.factorize(y)[0]
        commonest = np.argsort(-np.bincount(codes), kind="stable")
        return [codes == code for code in commonest[: np.clip(len(commonest) - 1, 1, _ENCODED_CLASSES)]]

    def _replaced(self, X: pd.DataFrame, effects: dict[Any, np.ndarray]) -> pd.DataFrame:
        if not effects:
            return X
        columns: list[Any] = []
        for name, column in X.items():
            is_replaced = name in effects and _has_categories(column)
            columns.append(self.counts_[name][_codes(column)[0]] if is_replaced else column.array)
            columns += list(effects[name].T) if name in effects else []
        return pd.DataFrame({f"x{place}": each for place, each in enumerate(columns)}, copy=False)


def _effects(sums: np.ndarray, shrinkage: float) -> np.ndarray:
    """Against the mean of the same rows, so that an unseen category has 0 in every fold."""
    counts, totals = sums[:, :1], sums[:, 1:]
    return (totals - counts * totals.sum(axis=0) / max(1, counts.sum())) / (counts + shrinkage)


def _as_codes(numbers: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """The distinct numbers, if they are many and repeat, and the target's mean jumps between them."""
    most = len(numbers) // _ROWS_OF_A_CODE
    if most <= MANY_CATEGORIES or len(pd.unique(numbers[: 2 * most])) > most:
        return None
    is_known = ~np.isnan(numbers)
    codes, values = pd.factorize(numbers[is_known], sort=True)
    if not MANY_CATEGORIES < len(values) <= most:
        return None
    counts = np.bincount(codes)
    means = np.bincount(codes, target[is_known]) / counts
    # On a smooth curve, each of these is the target's variance on average, or less.
    jumps = np.diff(means, 2) ** 2 / np.convolve(1 / counts, [1, 4, 1], "valid")
    return values if jumps.mean() > 3 * target.var() else None


class FillEmpty(_Encoding, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Makes 0 of each column that had no value in training, since scikit-learn's boosting fails on those."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.empty_ = X.columns[X.isna().all()].tolist()
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.assign(**dict.fromkeys(self.empty_, 0.0))


def _centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    return (known.mean(), known.std() or 1.0) if len(known) else (0.0, 1.0)


class NetworkInputs(_Encoding, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A matrix in single precision, with a column for each category, and for each column's missing values.

    A number is standardised and softly clipped. It also has a ramp from each of its `knots` to the next,
    with which a network finds sharp changes as trees do (Gorishniy et al., 2022).
    """

    def __init__(self, knots: int = 0) -> None:
        self.knots = knots

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        numbers = _numbers(X)
        self.scales_ = {name: _centre_and_scale(values) for name, values in numbers.items()}
        self.knots_ = {name: _knots(values, self.knots) for name, values in numbers.items() if self.knots}
        self.gapped_ = {name for name, values in numbers.items() if np.isnan(values).any()}
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        blocks = [block for name, column in X.items() for block in self._blocks(name, column)]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def _blocks(self, name: Any, column: pd.Series) -> Iterator[np.ndarray]:
        if name not in self.scales_:
            codes, count = _codes(column)
            yield codes[:, None] == np.arange(count)
            return
        values, (centre, scale) = column.to_numpy()[:, None], self.scales_[name]
        if name in self.gapped_:
            yield np.isnan(values)
        standard = np.where(np.isnan(values), 0, (values - centre) / scale)
        yield (standard / np.hypot(1, standard / 3)).astype(np.float32)
        if len(knots := self.knots_.get(name, ())) > 2:
            place = np.interp(np.where(np.isnan(values), centre, values), knots, np.arange(len(knots)))
            yield np.clip(place.astype(np.float32) - np.arange(len(knots) - 1, dtype=np.float32), 0, 1) - 0.5
