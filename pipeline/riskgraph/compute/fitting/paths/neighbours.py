"""All k of nearest neighbours from one query."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from riskgraph.compute.fitting.paths.eligibility import is_count, is_exactly, is_finite_number, is_one_of
from riskgraph.compute.fitting.paths.labels import winning_labels, winning_margins
from riskgraph.compute.fitting.paths.neighbour_query import NeighbourQuery
from riskgraph.describe.models.shared_path import Answers, SharedPath

# Trees find the true neighbours only under a true metric; cosine is always searched by brute force.
METRICS = ("minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "cosine")
# Above this, scikit-learn's algorithm="auto" builds no tree.
MAX_TREE_FEATURES = 15
# A weighted vote won by less than this might be won by the order of summation.
SAFE_MARGIN = 1e-8


class NeighboursPath(SharedPath):
    parameter = "n_neighbors"

    def accepts(self, estimator: Any) -> bool:
        return (
            is_exactly(estimator, "sklearn.neighbors", "KNeighborsClassifier", "KNeighborsRegressor")
            and is_one_of(estimator.weights, "uniform", "distance")
            and is_one_of(estimator.metric, *METRICS)
            and estimator.metric_params is None
            and is_finite_number(estimator.p)
            and bool(estimator.p >= 1)
        )

    def predict(
        self,
        estimator: Any,
        values: Sequence[Any],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> list[list[Answers] | None]:
        targets = np.asarray(y)
        classifies = is_classifier(estimator)
        if weights is not None or targets.ndim != 1 or not (classifies or has_exact_means(targets)):
            return [None] * len(values)
        targets = np.unique(targets, return_inverse=True)[1] if classifies else targets.astype(np.float64)
        counts = sorted({int(value) for value in values if is_count(value) and value <= len(targets)})
        by_count: dict[int, list[Answers]] = {k: [] for k in counts}
        # Trees and brute force round and break ties differently, so each gets its own query.
        for by_tree in (True, False):
            group = [
                k
                for k in counts
                if (not sparse.issparse(X) and uses_tree(estimator, np.shape(X), k)) == by_tree
            ]
            if not group:
                continue
            estimator.set_params(n_neighbors=group[-1]).fit(X, y)
            for test in tests:
                query = NeighbourQuery(estimator, X, targets, test, group[-1], by_tree)
                if not np.isfinite(query.distances).all():
                    return [None] * len(values)
                # Weights in single precision depend on the order of their sum by more than 1e-7.
                if estimator.weights == "distance" and query.distances.dtype != np.float64:
                    by_count = {k: answers for k, answers in by_count.items() if k not in group}
                    break
                for k, answers in zip(group, (_votes if classifies else _means)(query, group), strict=True):
                    by_count[k].append(answers)
        return [by_count.get(value) if is_count(value) else None for value in values]


def has_exact_means(targets: np.ndarray) -> bool:
    """A mean in single precision depends on the order of its terms by more than 1e-7."""
    return targets.dtype == np.float64 or targets.dtype.kind in "iub"


def uses_tree(estimator: Any, shape: tuple[int, ...], k: int) -> bool:
    """For dense training rows of this shape."""
    if estimator.metric == "cosine":
        return False
    if estimator.algorithm != "auto":
        return bool(estimator.algorithm != "brute")
    n_rows, n_features = shape
    return bool(n_features <= MAX_TREE_FEATURES and k < n_rows // 2)


def vote_shares(
    weights: str, distances: np.ndarray, targets: np.ndarray, counts: Sequence[int], classes: int
) -> Iterator[np.ndarray]:
    """Shaped (row, class), for each of the ascending `counts`."""
    says = _says(weights, distances).T.copy()
    cells = (targets + classes * np.arange(len(targets))[:, None]).T.copy()
    votes, totals = np.zeros(len(targets) * classes), np.zeros(len(targets))
    for counted, k in zip([0, *counts], counts, strict=False):
        for neighbour in range(counted, k):
            votes[cells[neighbour]] += says[neighbour]
            totals += says[neighbour]
        yield (votes / totals.repeat(classes)).reshape(-1, classes)


def _votes(query: NeighbourQuery, counts: Sequence[int]) -> Iterator[Answers]:
    fitted = query.fitted
    by_count = vote_shares(fitted.weights, query.distances, query.targets, counts, len(fitted.classes_))
    for k, probabilities in zip(counts, by_count, strict=True):
        if len(doubtful := query.doubtful_rows(k)):
            probabilities[doubtful] = query.ask_again(fitted.predict_proba, k, doubtful)
        labels = winning_labels(fitted.classes_, probabilities)
        if fitted.weights == "distance":
            close_votes = np.flatnonzero(winning_margins(probabilities) < SAFE_MARGIN)
            if len(close_votes):
                labels[close_votes] = query.ask_again(fitted.predict, k, close_votes)
        yield {"predict": labels, "predict_proba": probabilities}


def _means(query: NeighbourQuery, counts: Sequence[int]) -> Iterator[Answers]:
    def last_mean(test: Any) -> np.ndarray:
        distances, neighbours = query.fitted.kneighbors(test)
        return running_means(query.fitted.weights, distances, query.y[neighbours])[:, -1]

    by_count = running_means(query.fitted.weights, query.distances, query.targets)
    for k in counts:
        means = by_count[:, k - 1].copy()
        if len(doubtful := query.doubtful_rows(k)):
            means[doubtful] = query.ask_again(last_mean, k, doubtful)
        yield {"predict": means}


def running_means(weights: str, distances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    # Equally distant neighbours are summed in one order, so that rounding does not depend on the largest k.
    tied = np.flatnonzero((distances[:, 1:] == distances[:, :-1]).any(axis=1))
    ordered = targets.copy()
    ordered[tied] = np.take_along_axis(targets[tied], np.lexsort((targets[tied], distances[tied])), axis=1)
    says = _says(weights, distances)
    return (says * ordered).cumsum(axis=1) / says.cumsum(axis=1)


def _says(weights: str, distances: np.ndarray) -> np.ndarray:
    """Each neighbour's weight. Neighbours at distance zero share all of a row's weight."""
    if weights == "uniform":
        return np.ones(distances.shape)
    with np.errstate(divide="ignore"):
        says = 1 / distances
    coincides = np.isinf(says)
    return np.where(coincides[:, :1], coincides, says)
