"""Trees and forests of all sizes, where a tree also serves each limit that would not have changed it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.common import is_count, is_exactly, winning_labels
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath, at_sizes, is_plain_target
from riskgraph.compute.fitting.paths.grid import Batch, GridPath
from riskgraph.compute.fitting.threads import allowed_threads, fitting_on_threads
from riskgraph.describe.models.search import Params
from riskgraph.describe.models.shared_path import Answers

FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")
TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor")
LIMITS = ("max_depth", "min_samples_split")
# Trees are grown one by one only while the rows that they all drew take at most 64 MB.
MAX_DRAWS = 2**24


class Limits(NamedTuple):
    """A node is searched for a split only if it is above `depth`, and has at least `rows`."""

    rows: int
    depth: float

    def allow(self, tree: Any) -> np.ndarray:
        nodes = tree.tree_
        return (nodes.compute_node_depths() <= self.depth) & (nodes.n_node_samples >= self.rows)


def is_the_same(tree: Any, grown: Limits | None, wanted: Limits | None) -> bool:
    """Whether a tree that was `grown` under some limits is the one that others would give.

    Random numbers are drawn only in the search of a node, even a search that finds no split, and these limits
    decide nothing but whether a node is searched. So if they agree on each impure node, then node by node
    the draws and the splits are the same. A pruned tree no longer shows all its nodes.
    """
    if grown is None or wanted is None or tree.ccp_alpha or tree.max_leaf_nodes is not None:
        return False
    return not ((grown.allow(tree) != wanted.allow(tree)) & ~(tree.tree_.impurity <= 0)).any()


def _by_limits(estimator: Any, settings: dict[int, Params]) -> list[tuple[Limits | None, list[int]]]:
    """The places of the settings with the same limits, with like limits side by side.

    Limits that are not whole numbers come last, as None.
    """
    known, unknown = defaultdict(list), defaultdict(list)
    for place, setting in settings.items():
        depth, rows = (setting.get(name, getattr(estimator, name)) for name in LIMITS)
        leaf = estimator.min_samples_leaf
        if (depth is None or is_count(depth)) and is_count(rows) and rows > 1:
            least = max(rows, 2 * leaf) if is_count(leaf) else rows
            known[Limits(int(least), depth or np.inf)].append(place)
        else:
            unknown[repr([depth, rows])].append(place)
    return [*sorted(known.items()), *((None, places) for places in unknown.values())]


def _own(X: Any) -> Any:
    """Trees sort sparse indices in place."""
    return X.copy() if sparse.issparse(X) else X


def _answers(fitted: Any, values: np.ndarray) -> Answers:
    if is_classifier(fitted) and fitted.n_outputs_ > 1:  # the values are shaped (label, row, class)
        return {"predict": values.argmax(axis=-1).T, "predict_proba": values[..., 1].T}
    if is_classifier(fitted):
        return {"predict": winning_labels(fitted.classes_, values), "predict_proba": values}
    return {"predict": values}


def _values(tree: Any, rows: Any) -> np.ndarray:
    return np.asarray((tree.predict_proba if is_classifier(tree) else tree.predict)(rows))


class TreePath(GridPath):
    parameter = "max_depth"
    other_parameters = LIMITS
    takes_several_targets = True

    def accepts(self, estimator: Any) -> bool:
        return is_exactly(estimator, "sklearn.tree", *TREES)

    def predict_grid(
        self,
        estimator: Any,
        settings: Sequence[Params],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> Iterator[Batch]:
        if not is_plain_target(estimator, y, may_be_several=True):
            return
        tree: Any = None
        X, grown, answers = _own(X), None, list[Answers]()
        for limits, places in _by_limits(estimator, dict(enumerate(settings))):
            if limits is None:
                return
            if not is_the_same(tree, grown, limits):
                tree = deepcopy(estimator).set_params(**settings[places[0]]).fit(X, y, sample_weight=weights)
                answers = [_answers(tree, _values(tree, _own(test))) for test in tests]
            grown = limits
            yield dict.fromkeys(places, answers)


class ForestPath(GridPath, EnsemblePath):
    """All sizes of a forest, predicting each tree once. Other limits grow only the trees that they change."""

    other_parameters = LIMITS
    takes_several_targets = True

    def accepts(self, estimator: Any) -> bool:
        return (
            is_exactly(estimator, "sklearn.ensemble", *FORESTS)
            and not callable(estimator.oob_score)  # a user's score might fail for the small sizes only
            and getattr(estimator, "categorical_features", None) is None  # which only the forest can encode
        )

    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        for size, total in zip(sizes, at_sizes(_running_totals(fitted, test), sizes), strict=True):
            yield _answers(fitted, total / size)

    def predict_grid(
        self,
        estimator: Any,
        settings: Sequence[Params],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> Iterator[Batch]:
        if not is_plain_target(estimator, y, may_be_several=True):
            return
        valid = {place: each for place, each in enumerate(settings) if is_count(each[self.parameter])}
        forest, X, tests = None, _own(X), list(map(_own, tests))
        for limits, places in _by_limits(estimator, valid):
            sizes = sorted({int(settings[place][self.parameter]) for place in places})
            setting = {**settings[places[0]], self.parameter: sizes[-1]}
            if forest is None or not forest.regrow(setting, limits):
                forest = None  # so that two are never held
                forest = _Forest(deepcopy(estimator).set_params(**setting), limits, X, y, weights)
            by_test = [dict(zip(sizes, self.answer(forest.fitted, sizes, t), strict=True)) for t in tests]
            yield {place: [each[settings[place][self.parameter]] for each in by_test] for place in places}


class _Forest:
    """A plain fit, whose trees can then be grown again under other limits."""

    def __init__(self, estimator: Any, limits: Limits | None, X: Any, y: Any, weights: Any) -> None:
        with fitting_on_threads(estimator):
            self.fitted = estimator.fit(X, y, sample_weight=weights)
        self._limits, self._X, self._y = limits, X, y
        # How a forest passes on weights and constraints is its own affair, and differs between releases.
        extras = weights, getattr(estimator, "class_weight", None), estimator.monotonic_cst
        self._can_grow = (
            all(each is None for each in extras)
            and len(y) * estimator.n_estimators <= MAX_DRAWS
            and allowed_threads().number == 1
            and estimator.n_jobs in (None, 1)
        )

    def regrow(self, setting: Params, limits: Limits | None) -> bool:
        """Becomes the forest of that setting, or returns False if that takes a plain fit."""
        trees, size = self.fitted.estimators_, setting["n_estimators"]
        # The out-of-bag score may warn.
        if limits is None or size > len(trees) or self.fitted.oob_score:
            return False
        del trees[size:]
        changed = [place for place, tree in enumerate(trees) if not is_the_same(tree, self._limits, limits)]
        if changed and not self._can_grow:
            return False
        # The forest has checked the rows and the other settings.
        with config_context(skip_parameter_validation=True):
            for place in changed:
                X, y, draws, has_gaps = self._inputs
                for name in LIMITS:
                    setattr(trees[place], name, setting.get(name, getattr(self.fitted, name)))
                counts = np.bincount(draws[place], minlength=len(y))
                # Only its checks tell a tree of missing values.
                trees[place].fit(X, y, sample_weight=counts, check_input=has_gaps)
        self._limits = limits
        return True

    @cached_property
    def _inputs(self) -> tuple[Any, np.ndarray, list[np.ndarray], bool]:
        """The rows and target as trees take them, the rows that each drew, and whether values are missing."""
        X = _as_singles(self.fitted, self._X, "csc")
        if sparse.issparse(X):
            X.sort_indices()
        y = np.unique(self._y, return_inverse=True)[1] if is_classifier(self.fitted) else np.asarray(self._y)
        return X, y, self.fitted.estimators_samples_, bool(np.isnan(X.sum()))


def _as_singles(forest: Any, X: Any, form: str) -> Any:
    return validate_data(
        forest, X, dtype=np.float32, accept_sparse=form, ensure_all_finite=False, reset=False
    )


def _running_totals(forest: Any, test: Any) -> Iterator[np.ndarray]:
    rows = _as_singles(forest, test, "csr")
    first, *others = forest.estimators_
    method = "predict_proba" if is_classifier(forest) else "predict"
    # The first tree checks the rows for all, since it knows whether missing values are allowed.
    total = _values(first, rows).copy()
    yield total
    for tree in others:
        total += np.asarray(getattr(tree, method)(rows, check_input=False))
        yield total
