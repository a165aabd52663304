"""All k and weights of nearest neighbours from one query. Rows with a tie at the k-th are asked again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from riskgraph.compute.fitting.paths.common import (
    is_count,
    is_exactly,
    is_finite_number,
    is_one_of,
    winning_labels,
    winning_margins,
)
from riskgraph.compute.fitting.paths.grid import Batch, GridPath
from riskgraph.describe.data.features import take
from riskgraph.describe.models.search import Params
from riskgraph.describe.models.shared_path import Answers

# Trees find the true neighbours only under a true metric; cosine is always searched by brute force.
METRICS = ("minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "cosine")
# Above this, scikit-learn's algorithm="auto" builds no tree.
MAX_TREE_FEATURES = 15
# A weighted vote won by less than this might be won by the order of summation.
SAFE_MARGIN = 1e-8
# Looking a little past the largest k shows where most ties end.
SPARE_NEIGHBOURS = 4
# Trees prune by rounded bounds, so they may swap neighbours that are this close, relatively.
TREE_TOLERANCE = 1e-9
# Whole numbers up to this size have exact squared distances.
LARGEST_EXACT_NUMBER = 2**16


class NeighbourQuery:
    """One query for the neighbours of a test set, which serves every k up to `largest`.

    `distances` and `targets` are those of each row's neighbours, nearest first, shaped (row, neighbour).
    """

    def __init__(self, fitted: Any, X: Any, y: np.ndarray, test: Any, largest: int, uses_tree: bool) -> None:
        self.fitted, self.X, self.y, self.uses_tree = fitted, X, y, uses_tree
        self.test = test
        self.distances, neighbours = fitted.kneighbors(test, min(largest + SPARE_NEIGHBOURS, len(y)))
        self.targets = y[neighbours]

    def doubtful_rows(self, k: int) -> np.ndarray:
        if k == len(self.y):
            return np.empty(0, dtype=np.intp)
        return doubtful_rows(self.distances, self.targets, k, TREE_TOLERANCE if self.uses_tree else 0)

    def ask_again(self, method: Callable[[Any], np.ndarray], k: int, rows: np.ndarray) -> np.ndarray:
        """What `method` of the plain fit with k neighbours gives for these rows of the test set."""
        self.fitted.n_neighbors = k
        if not self._rows_are_independent:
            return method(self.test)[rows]
        return method(take(self.test, rows))

    @cached_property
    def _rows_are_independent(self) -> bool:
        return rows_are_independent(self.fitted, self.X, self.test, self.uses_tree)


_Answer = Callable[[NeighbourQuery, Sequence[int]], Iterator[Answers]]


def doubtful_rows(distances: np.ndarray, targets: np.ndarray, k: int, tolerance: float) -> np.ndarray:
    """The rows where it matters which of several equally distant neighbours are among the k nearest."""
    slack = distances[:, k] * tolerance
    rows = np.flatnonzero(distances[:, k] - distances[:, k - 1] <= slack)
    if not len(rows):
        return rows
    is_tied = np.abs(distances[rows] - distances[rows, k, None]) <= slack[rows, None]
    disagrees = targets[rows] != targets[rows, k, None]
    may_go_on = is_tied[:, -1]
    return rows[(is_tied & disagrees).any(axis=1) | may_go_on]


def rows_are_independent(fitted: Any, X: Any, test: Any, uses_tree: bool) -> bool:
    """Whether a test row's ties fall the same way whichever rows are queried with it.

    Brute force rounds differently in blocks of another shape, and it splits the work among threads in
    another way once the test rows outnumber the training rows.
    """
    return uses_tree or (
        fitted.effective_metric_ == "euclidean"
        and np.shape(test)[0] <= np.shape(X)[0]
        and _is_dense_and_whole(X)
        and _is_dense_and_whole(test)
    )


def _is_dense_and_whole(X: Any) -> bool:
    if sparse.issparse(X):
        return False
    numbers = np.asarray(X, dtype=np.float64)
    return bool(np.abs(numbers).max() <= LARGEST_EXACT_NUMBER and (numbers == np.rint(numbers)).all())


class NeighboursPath(GridPath):
    parameter = "n_neighbors"
    other_parameters = ("weights",)
    takes_several_targets = True

    def accepts(self, estimator: Any) -> bool:
        return (
            is_exactly(estimator, "sklearn.neighbors", "KNeighborsClassifier", "KNeighborsRegressor")
            and is_one_of(estimator.weights, "uniform", "distance")
            and is_one_of(estimator.metric, *METRICS)
            and estimator.metric_params is None
            and is_finite_number(estimator.p)
            and bool(estimator.p >= 1)
        )

    def predict_grid(
        self,
        estimator: Any,
        settings: Sequence[Params],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> Iterator[Batch]:
        targets = np.asarray(y)
        classifies = is_classifier(estimator)
        if weights is not None or targets.shape[1:] == (1,) or not (classifies or has_exact_means(targets)):
            return
        answer: _Answer = _votes if classifies else _means
        if targets.ndim == 2:  # a code stands for each row of targets
            distinct, targets = np.unique(targets.astype(np.float64), axis=0, return_inverse=True)
            answer, targets = partial(_means_of_rows, distinct), targets.ravel()
        else:
            targets = np.unique(targets, return_inverse=True)[1] if classifies else targets.astype(np.float64)
        # Trees and brute force round and break ties differently, so each gets its own query.
        by_search: defaultdict[bool, dict[int, tuple[str, int]]] = defaultdict(dict)
        for place, setting in enumerate(settings):
            if is_count(k := setting["n_neighbors"]) and k <= len(targets):
                by_tree = not sparse.issparse(X) and uses_tree(estimator, np.shape(X), k)
                by_search[by_tree][place] = setting.get("weights", estimator.weights), int(k)
        for by_tree, wanted in by_search.items():
            largest = max(k for _, k in wanted.values())
            estimator.set_params(n_neighbors=largest).fit(X, y)
            queries = (NeighbourQuery(estimator, X, targets, test, largest, by_tree) for test in tests)
            by_test = [_answers(query, set(wanted.values()), answer) for query in queries]
            yield {
                place: [answers[key] for answers in by_test]
                for place, key in wanted.items()
                if all(key in answers for answers in by_test)
            }


def _answers(
    query: NeighbourQuery, wanted: set[tuple[str, int]], answer: _Answer
) -> dict[tuple[str, int], Answers]:
    """By the weights and k, for those that the query can serve."""
    found: dict[tuple[str, int], Answers] = {}
    if not np.isfinite(query.distances).all():
        return found
    # Weights in single precision depend on the order of their sum by more than 1e-7.
    for weights in ("uniform", "distance") if query.distances.dtype == np.float64 else ("uniform",):
        if counts := sorted(k for each, k in wanted if each == weights):
            query.fitted.weights = weights
            answers = answer(query, counts)
            found |= {(weights, k): each for k, each in zip(counts, answers, strict=True)}
    return found


def has_exact_means(targets: np.ndarray) -> bool:
    """A mean in single precision depends on the order of its terms by more than 1e-7."""
    return targets.dtype == np.float64 or targets.dtype.kind in "iub"


def uses_tree(estimator: Any, shape: tuple[int, ...], k: int) -> bool:
    """Whether scikit-learn would search dense training rows of this shape by a tree."""
    if estimator.metric == "cosine":
        return False
    if estimator.algorithm != "auto":
        return bool(estimator.algorithm != "brute")
    n_rows, n_features = shape
    return bool(n_features <= MAX_TREE_FEATURES and k < n_rows // 2)


def vote_shares(
    weights: str, distances: np.ndarray, targets: np.ndarray, counts: Sequence[int], classes: int
) -> Iterator[np.ndarray]:
    """Each class's share of the votes, shaped (row, class), for each of the ascending `counts`."""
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


def _means_of_rows(distinct: np.ndarray, query: NeighbourQuery, counts: Sequence[int]) -> Iterator[Answers]:
    """For several targets, whose `distinct` rows the query has by their codes. A vote is a mean of labels."""
    fitted = query.fitted

    def by_count(distances: np.ndarray, codes: np.ndarray, counts: Sequence[int]) -> Iterator[np.ndarray]:
        codes, says = _in_one_order(distances, codes), _says(fitted.weights, distances)
        sums, totals = np.zeros((len(codes), distinct.shape[1])), says.cumsum(axis=1)
        for counted, k in zip([0, *counts], counts, strict=False):
            for neighbour in range(counted, k):
                sums += says[:, neighbour, None] * distinct[codes[:, neighbour]]
            yield sums / totals[:, k - 1, None]

    def last_mean(test: Any) -> np.ndarray:
        distances, neighbours = fitted.kneighbors(test)
        return next(by_count(distances, query.y[neighbours], [fitted.n_neighbors]))

    for k, means in zip(counts, by_count(query.distances, query.targets, counts), strict=True):
        if len(doubtful := query.doubtful_rows(k)):
            means[doubtful] = query.ask_again(last_mean, k, doubtful)
        if not is_classifier(fitted):
            yield {"predict": means}
            continue
        labels, close_votes = means > 0.5, np.flatnonzero((np.abs(means - 0.5) < SAFE_MARGIN).any(axis=1))
        if fitted.weights == "distance" and len(close_votes):
            labels[close_votes] = query.ask_again(fitted.predict, k, close_votes)
        yield {"predict": labels, "predict_proba": means}


def running_means(weights: str, distances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    says = _says(weights, distances)
    return (says * _in_one_order(distances, targets)).cumsum(axis=1) / says.cumsum(axis=1)


def _in_one_order(distances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Sorts equally distant neighbours, so that the rounding of a sum does not depend on the largest k."""
    tied = np.flatnonzero((distances[:, 1:] == distances[:, :-1]).any(axis=1))
    ordered = targets.copy()
    ordered[tied] = np.take_along_axis(targets[tied], np.lexsort((targets[tied], distances[tied])), axis=1)
    return ordered


def _says(weights: str, distances: np.ndarray) -> np.ndarray:
    """Each neighbour's weight. Neighbours at distance zero share all of a row's weight."""
    if weights == "uniform":
        return np.ones(distances.shape)
    with np.errstate(divide="ignore"):
        says = 1 / distances
    coincides = np.isinf(says)
    return np.where(coincides[:, :1], coincides, says)
