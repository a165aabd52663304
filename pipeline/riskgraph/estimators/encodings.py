"""From a frame of numbers and coded categories to the inputs of a learner."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import randomized_svd

MANY_CATEGORIES, MOST_CATEGORIES = 32, 50
_FOLDS, _ENCODED_CLASSES, _ROWS_OF_A_CODE = 5, 4, 20
# Quantiles are taken of about so many rows.
_SAMPLE = 20_000
# So many pairs are chosen among so many columns. A tree finds by itself what a pair of fewer cells does.
_PAIRS, _PAIRED_COLUMNS, _FEW_CELLS = 3, 16, 64


class _Encoding(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    pass


def _has_categories(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _has_many_categories(column: pd.Series) -> bool:
    return _has_categories(column) and len(column.cat.categories) > MANY_CATEGORIES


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
    With `of_pairs`, so do the pairs of discrete columns that interact most, such as a month and a day.
    A training row's effect comes from the other folds. With `in_blocks` these are runs of rows, so that its
    neighbours in time, or in a group, do not give its target away. Only the commonest classes have effects,
    and of many targets only the leading components.
    A step is not told the rows' weights, so where there are any it must be `counts_only`.
    """

    def __init__(
        self,
        classifies: bool = False,
        in_blocks: bool = False,
        of_numbers: bool = False,
        of_pairs: bool = False,
        counts_only: bool = False,
    ) -> None:
        self.classifies, self.in_blocks = classifies, in_blocks
        self.of_numbers, self.of_pairs, self.counts_only = of_numbers, of_pairs, counts_only

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any) -> pd.DataFrame:
        y, rows = np.asarray(y), len(X)
        targets = [] if self.counts_only else self._targets(np.ravel(y) if y.size == rows else y)
        # These decide which numbers and pairs get effects.
        deciding = targets[:1] if y.size == rows else targets
        folds = (np.arange(rows) if self.in_blocks else np.random.default_rng(0).permutation(rows)) * _FOLDS
        folds //= rows
        found = {name: _as_codes(each, deciding) for name, each in _numbers(X).items() if self.of_numbers}
        self.values_ = {name: values for name, values in found.items() if values is not None}
        singles = [(name,) for name in X if name in self.values_ or _has_many_categories(X[name])]
        pairs = self._pairs(X, deciding) if self.of_pairs else []
        self.effects_, self.counts_, effects = {}, {}, {}
        for names in [*singles, *pairs]:
            codes, count = self._codes(X, names)
            # Shaped (fold, category, sum), where the first sum counts the rows.
            sums = [np.bincount(folds * count + codes, each, _FOLDS * count) for each in (None, *targets)]
            by_fold = np.stack(sums, axis=-1).reshape(_FOLDS, count, -1)
            whole, shrinkage = by_fold.sum(axis=0), 5 if names in singles and names[0] in found else 20
            self.counts_[names], self.effects_[names] = whole[:, 0], _effects(whole, shrinkage)
            effects[names] = np.array([_effects(whole - own, shrinkage) for own in by_fold])[folds, codes]
        return self._replaced(X, effects)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        effects = {names: each[self._codes(X, names)[0]] for names, each in self.effects_.items()}
        return self._replaced(X, effects)

    def _codes(self, X: pd.DataFrame, names: tuple[Any, ...]) -> tuple[np.ndarray, int]:
        """Of the values of these columns together, and how many codes there can be."""
        codes, count = np.zeros(len(X), np.intp), 1
        for name in names:
            if (values := self.values_.get(name)) is None:
                own, own_count = _codes(X[name])
            else:
                own, own_count = pd.Index(values).get_indexer(X[name]) + 1, len(values) + 1
            codes, count = codes * own_count + own, count * own_count
        return codes, count

    def _pairs(self, X: pd.DataFrame, targets: list[np.ndarray]) -> list[tuple[Any, ...]]:
        """Among the categories, and the numbers with few values, which it notes."""
        for name, numbers in _numbers(X).items():
            if len(pd.unique(numbers[:1000])) <= MANY_CATEGORIES + 1:
                values = np.unique(numbers[~np.isnan(numbers)])
                self.values_ |= {name: values} if len(values) <= MANY_CATEGORIES else {}
        coded = {n: self._codes(X, (n,)) for n in X if n in self.values_ or _has_categories(X[n])}
        names = sorted(coded, key=lambda name: -coded[name][1])[:_PAIRED_COLUMNS]
        gains = {
            (a, b): sum(_interaction(coded[a], coded[b], each) for each in targets)
            for a, b in combinations(names, 2)
        }
        return [pair for pair in sorted(gains, key=lambda pair: -gains[pair])[:_PAIRS] if gains[pair] > 0]

    def _targets(self, y: np.ndarray) -> list[np.ndarray]:
        if y.ndim == 2:
            scaled = StandardScaler().set_output(transform="default").fit_transform(y.astype(float))
            if y.shape[1] > _ENCODED_CLASSES:
                scaled = randomized_svd(scaled, _ENCODED_CLASSES, random_state=0)[0] * len(y) ** 0.5
            return list(scaled.T)
        if not self.classifies:
            return [y.astype(float)]
        codes = pd.factorize(y)[0]
        commonest = np.argsort(-np.bincount(codes), kind="stable")
        return [codes == code for code in commonest[: np.clip(len(commonest) - 1, 1, _ENCODED_CLASSES)]]

    def _replaced(self, X: pd.DataFrame, effects: dict[Any, np.ndarray]) -> pd.DataFrame:
        if not effects:
            return X
        columns: list[Any] = []
        for names in dict.fromkeys([*((name,) for name in X), *effects]):
            is_counted = names in effects and (len(names) > 1 or _has_categories(X[names[0]]))
            columns.append(self.counts_[names][self._codes(X, names)[0]] if is_counted else X[names[0]].array)
            columns += list(effects[names].T) if names in effects else []
        return pd.DataFrame({f"x{place}": each for place, each in enumerate(columns)}, copy=False)


def _effects(sums: np.ndarray, shrinkage: float) -> np.ndarray:
    """Against the mean of the same rows, so that an unseen category has 0 in every fold."""
    counts, totals = sums[:, :1], sums[:, 1:]
    return (totals - counts * totals.sum(axis=0) / max(1, counts.sum())) / (counts + shrinkage)


def _interaction(first: tuple[np.ndarray, int], second: tuple[np.ndarray, int], target: np.ndarray) -> float:
    """The sum of squares that two columns' cells explain beyond their additive effects and beyond chance.

    In units of the target's variance. It is 0 unless it is clear, and the cells are many and well filled.
    """
    (a, height), (b, width) = first, second
    if not _FEW_CELLS < height * width <= len(target):
        return 0.0
    counts, totals = (
        np.bincount(a * width + b, each, height * width).reshape(height, width)
        for each in (None, target - target.mean())
    )
    if not _FEW_CELLS < (cells := np.count_nonzero(counts)) <= len(target) / 10:
        return 0.0
    of_b = np.zeros(width)
    for _ in range(5):  # backfitting
        of_a = (totals.sum(axis=1) - counts @ of_b) / np.maximum(counts.sum(axis=1), 1)
        of_b = (totals.sum(axis=0) - of_a @ counts) / np.maximum(counts.sum(axis=0), 1)
    squares = ((totals - counts * (of_a[:, None] + of_b)) ** 2 / np.maximum(counts, 1)).sum()
    freedom = max(1, cells - counts.any(axis=1).sum() - counts.any(axis=0).sum() + 1)
    excess = squares / (target.var() or 1) - freedom
    return excess if excess > 6 * np.sqrt(2 * freedom) else 0.0


def _as_codes(numbers: np.ndarray, targets: list[np.ndarray]) -> np.ndarray | None:
    """The distinct numbers, if they are many and repeat, and a target's mean jumps between them."""
    most = len(numbers) // _ROWS_OF_A_CODE
    if most <= MANY_CATEGORIES or len(pd.unique(numbers[: 2 * most])) > most:
        return None
    is_known = ~np.isnan(numbers)
    codes, values = pd.factorize(numbers[is_known], sort=True)
    if not MANY_CATEGORIES < len(values) <= most:
        return None
    counts = np.bincount(codes)
    for target in targets:
        means = np.bincount(codes, target[is_known]) / counts
        # On a smooth curve, each of these is the target's variance on average, or less.
        jumps = np.diff(means, 2) ** 2 / np.convolve(1 / counts, [1, 4, 1], "valid")
        if jumps.mean() > 3 * target.var():
            return values
    return None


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
