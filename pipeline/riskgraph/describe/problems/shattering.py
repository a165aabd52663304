"""A search for points that a classifier can label in every way."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from riskgraph.errors import InputError, check_count, refuse

# Copies outweigh a penalty, and satisfy learners that need several rows of a class.
_COPIES = 25
_SCALES = (1.0, 10.0)


def find_shattered(
    classifier: Any, inputs: int, *, most: int = 6, tries: int = 30, seed: int = 0
) -> np.ndarray:
    """Search for the largest set of points that a classifier can be made to label in every way.

    The search starts from one point, and stops at the first size for which no random set works. A set of n
    points takes 2ⁿ fits. Finding no larger set does not prove that there is none.

    Parameters
    ----------
    classifier : estimator
        A scikit-learn classifier.
    inputs : int
        The number of real columns.
    most : int, default 6
        The largest size to try.
    tries : int, default 30
        How many random sets of each size to try.
    seed : int, default 0
        Seeds the points, and a classifier that has no `random_state`.

    Returns
    -------
    numpy.ndarray
        Shaped (point, input). Its length is a lower bound on the VC dimension, so `vc_bound` cannot use it.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> len(rg.problems.find_shattered(DecisionTreeClassifier(max_depth=1), inputs=1, tries=3))
    2
    """
    if (
        not hasattr(classifier, "__sklearn_tags__")
        or isinstance(classifier, type)
        or not is_classifier(classifier)
    ):
        raise refuse("classifier", "a scikit-learn classifier", classifier, "Try LogisticRegression().")
    check_count("inputs", inputs, 1, "inputs=2")
    check_count("most", most, 1, "most=6")
    check_count("tries", tries, 1, "tries=30")
    check_count("seed", seed, 0, "seed=0")
    random = np.random.default_rng(seed)
    search = _ShatteringSearch(classifier, random)
    found = np.empty((0, inputs))
    for size in range(1, most + 1):
        points = next(filter(search.shatters, _point_sets(size, inputs, tries, random)), None)
        if points is None:
            break
        found = points
    if search.error is not None and not search.has_fitted:
        raise InputError(
            f"classifier must fit {inputs} real inputs of either sign and two classes; every fit raised, the "
            f"last {type(search.error).__name__}: {search.error}. Mend it, or put a scaler before it."
        ) from search.error
    return found


def _point_sets(size: int, inputs: int, tries: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    for attempt in range(tries):
        points = random.normal(size=(size, inputs))
        if inputs > 1 and attempt % 2:
            points /= np.linalg.norm(points, axis=1, keepdims=True)  # so that none lies between others
        yield points * _SCALES[attempt // 2 % len(_SCALES)]


class _ShatteringSearch:
    def __init__(self, classifier: Any, random: np.random.Generator) -> None:
        unset = [
            name
            for name, value in classifier.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        self.classifier = clone(classifier).set_params(**dict.fromkeys(unset, int(random.integers(2**31))))
        self.random = random
        self.has_fitted = False
        self.error: Exception | None = None

    def shatters(self, points: np.ndarray) -> bool:
        size = len(points)
        mixed = (1 + self.random.permutation(2**size - 2)).tolist()
        return all(self._gives(points, (code >> np.arange(size)) & 1) for code in [*mixed, 0, 2**size - 1])

    def _gives(self, points: np.ndarray, labels: np.ndarray) -> bool:
        if labels.min() != labels.max():
            return self._fits(points, labels, points, labels)
        # Few classifiers take one class alone, so a distant point of the other is added.
        directions = self.random.normal(size=(4, points.shape[1]))
        directions *= 4 * np.linalg.norm(points) / np.linalg.norm(directions, axis=1, keepdims=True)
        return self._fits(points, labels, points, labels) or any(
            self._fits(np.vstack([points, far]), np.append(labels, 1 - labels[0]), points, labels)
            for far in (*directions, *-directions)
        )

    def _fits(self, X: np.ndarray, y: np.ndarray, points: np.ndarray, labels: np.ndarray) -> bool:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a fit that has not converged is still of the family
            try:
                model = clone(self.classifier).fit(X.repeat(_COPIES, axis=0), y.repeat(_COPIES))
                # Asked several times over, a classifier that guesses cannot pass by luck.
                predicted = model.predict(points.repeat(_COPIES, axis=0))
            except Exception as error:
                self.error = error
                return False
        self.has_fitted |= bool(y.min() != y.max())
        return np.array_equal(predicted, labels.repeat(_COPIES))
