"""Ridge's fits of several targets, kept as factors so that no penalty's coefficients need be formed.

Predictions are `(rows @ loadings * gains) @ rotated`, in which only the gains depend on the penalty. So
their squared error is a quadratic form in the gains, whose cost does not grow with the targets.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskgraph.compute.fitting.paths.normal_equations import MAX_ERROR_GROWTH, SAFE_MARGIN, NormalEquations
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.models.shared_path import Answers

# The predictions for the first so many rows show how large each target's are, at least.
_FIRST_ROWS = (1, 16, None)
# A squared error is a difference of sums. If it is less than this share of them, rounding shows.
_LEAST_SHARE = 1e-4


class _Factors:
    """What the penalties with one basis have in common.

    `loadings` are (feature, direction), and `rotated` is (direction, target).
    """

    def __init__(self, loadings: np.ndarray, rotated: np.ndarray, fits: "FactoredFits") -> None:
        self.rotated, self.target_means = rotated, fits.target_means
        self.tests = [(test - fits.feature_means) @ loadings for test in fits.tests]
        self._of_means, self._sizes = np.abs(fits.feature_means) @ np.abs(loadings), np.abs(rotated)
        self._errors: dict[tuple[int, int], _SquaredErrors] = {}

    def predict(self, test: int, gains: np.ndarray, rows: int | None = None) -> np.ndarray:
        predictions = (self.tests[test][:rows] * gains) @ self.rotated
        predictions += self.target_means
        return predictions

    def survive_cancellation(self, gains: np.ndarray) -> bool:
        """Whether each target's plain predictions are more than a small difference of huge terms."""
        least = (self._of_means * gains) @ self._sizes / MAX_ERROR_GROWTH
        return all(
            any((least <= np.abs(self.predict(test, gains, rows)).max(axis=0)).all() for rows in _FIRST_ROWS)
            for test in range(len(self.tests))
        )

    @cached_property
    def products(self) -> np.ndarray:
        return self.rotated @ self.rotated.T

    def errors(self, test: int, truth: Truth) -> "_SquaredErrors":
        if (key := (test, len(truth))) not in self._errors:
            rows, targets = self.tests[test][: len(truth)], truth.values - self.target_means
            constants, linear = np.einsum("rt,rt->r", targets, targets), rows * (targets @ self.rotated.T)
            self._errors[key] = _SquaredErrors(rows, constants, linear, self.products, truth.weights)
        return self._errors[key]


@dataclass(frozen=True, eq=False)
class _SquaredErrors:
    """Those of some test `rows`, summed over the targets, as functions of the gains. NaN is inexact.

    Rounding is relative to the terms of single directions, which are large where they cancel each other.
    """

    rows: np.ndarray  # (row, direction)
    constants: np.ndarray  # (row,)
    linear: np.ndarray  # (row, direction)
    products: np.ndarray  # (direction, direction)
    weights: np.ndarray | None

    def by_row(self, gains: np.ndarray) -> np.ndarray:
        scaled = self.rows * gains
        sums = (
            self.constants - 2 * self.linear @ gains + np.einsum("rd,rd->r", scaled @ self.products, scaled)
        )
        sizes = self.constants + np.square(scaled) @ self.products.diagonal()
        return np.where(sums > _LEAST_SHARE * sizes, sums, np.nan)

    def mean(self, gains: np.ndarray) -> float:
        constant, linear, quadratic = self._means
        mean = constant - 2 * linear @ gains + gains @ quadratic @ gains
        return mean if mean > _LEAST_SHARE * (constant + np.square(gains) @ quadratic.diagonal()) else np.nan

    @cached_property
    def _means(self) -> tuple[float, np.ndarray, np.ndarray]:
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        shares = weights / weights.sum()
        rows = self.rows * np.sqrt(shares)[:, None]
        return shares @ self.constants, shares @ self.linear, (rows.T @ rows) * self.products


class FactoredAnswers(Mapping[str, np.ndarray]):
    """A regressor's answers for one test set. It predicts only if it is asked to."""

    def __init__(self, factors: _Factors, test: int, gains: np.ndarray) -> None:
        self._factors, self._test, self._gains = factors, test, gains

    def __getitem__(self, method: str) -> np.ndarray:
        if method != "predict":
            raise KeyError(method)
        return self._factors.predict(self._test, self._gains)

    def __iter__(self) -> Iterator[str]:
        return iter(["predict"])

    def __len__(self) -> int:
        return 1

    @property
    def has_quick_errors(self) -> bool:
        """Whether its squared errors take less time than its predictions."""
        return len(self._gains) <= len(self._factors.target_means)

    @np.errstate(all="ignore")
    def squared_risk(self, truth: Truth) -> float:
        """On the test set's first rows, which have this `truth`. NaN where that would be inexact."""
        return self._factors.errors(self._test, truth).mean(self._gains) / truth.width

    @np.errstate(all="ignore")
    def squared_losses(self, truth: Truth) -> np.ndarray:
        """Likewise, for each of those rows."""
        return self._factors.errors(self._test, truth).by_row(self._gains) / truth.width


class FactoredFits(Sequence[Sequence[Answers] | None]):
    """What a path answers for each of the `penalties`. Each is worked out when it is read, to bound memory.

    `by_feature` turns a basis of the `equations` into loadings of the features.
    """

    def __init__(
        self,
        equations: NormalEquations,
        by_feature: Callable[[np.ndarray], np.ndarray],
        feature_means: np.ndarray,
        target_means: np.ndarray,
        penalties: Sequence[float | None],
        tests: Sequence[np.ndarray],
        classifies: bool,
    ) -> None:
        self._equations, self._by_feature, self._penalties = equations, by_feature, penalties
        self.feature_means, self.target_means, self.tests = feature_means, target_means, tests
        self._classifies = classifies

    def __len__(self) -> int:
        return len(self._penalties)

    def __getitem__(self, place: Any) -> Any:
        if (penalty := self._penalties[place]) is None or (
            inverse := self._equations.invert(penalty)
        ) is None:
            return None
        basis, gains, _ = inverse
        factors = self._eigen_factors if basis is self._equations.eigenvectors else self._factors(basis)
        if not factors.survive_cancellation(gains):
            return None
        if not self._classifies:
            return [FactoredAnswers(factors, test, gains) for test in range(len(self.tests))]
        answers = []
        for test in range(len(self.tests)):
            margins = np.abs(scores := factors.predict(test, gains))
            if not margins.min() > SAFE_MARGIN * max(1, margins.max()):
                return None
            answers.append({"predict": (scores > 0).astype(np.int32), "decision_function": scores})
        return answers

    @cached_property
    def _eigen_factors(self) -> _Factors:
        return self._factors(self._equations.eigenvectors)

    def _factors(self, basis: np.ndarray) -> _Factors:
        return _Factors(self._by_feature(basis), self._equations.rotated(basis), self)
