"""The VC dimension of a family: upper bounds for scikit-learn's, and a search for a lower bound."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, preprocessing, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from riskgraph.errors import InputError, check_count, is_whole, refuse

# Matched by exact type, since a subclass may predict anything.
_LINEAR = (
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    linear_model.Perceptron,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    linear_model.SGDClassifier,
    svm.LinearSVC,
    discriminant_analysis.LinearDiscriminantAnalysis,
)
_SVMS = (svm.SVC, svm.NuSVC)
_TREES = (tree.DecisionTreeClassifier, tree.ExtraTreeClassifier)
_FORESTS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
# Copies outweigh a penalty, and satisfy learners that need several rows of a class.
_COPIES = 25
_SCALES = (1.0, 10.0)


def vc_dimension(classifier: Any, inputs: int) -> Any:
    """The VC dimension of a classifier's family, or an upper bound on it.

    It is exact for unpenalised linear and polynomial families, stumps, and trees on one input. For other
    limited trees it is a loose upper bound. Penalties are ignored.

    Parameters
    ----------
    classifier : estimator
        A scikit-learn classifier for two classes, or a pipeline of scalers and one. `PolynomialFeatures` may
        precede a linear one. A family whose capacity is not known is refused.
    inputs : int
        The number of real columns, which have no missing values.

    Returns
    -------
    int or float
        A whole number or `math.inf`. It is never below the truth, so `vc_bound` may use it.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> rg.problems.vc_dimension(LogisticRegression(), inputs=2)
    3
    """
    check_count("inputs", inputs, 1, "the number of columns of X")
    if len(classes := getattr(classifier, "classes_", ())) > 2:
        way_out = "The VC dimension is not defined for more; estimate the risk on held-out rows."
        raise refuse("classifier", "one for two classes", np.asarray(classes).tolist(), way_out)
    if (seen := getattr(classifier, "n_features_in_", inputs)) != inputs:
        raise refuse("inputs", f"{seen}, as the classifier was fitted", inputs, f"Pass inputs={seen}.")
    steps = [step for _, step in classifier.steps] if type(classifier) is Pipeline else [classifier]
    columns, shifted = int(inputs), False
    for step in steps[:-1]:
        if type(step) in _SCALERS and not getattr(step, "clip", False):
            shifted = True  # centring acts as an intercept
        elif (
            type(step) is preprocessing.PolynomialFeatures and is_whole(step.degree) and _is_linear(steps[-1])
        ):
            columns, shifted = _monomials(columns, step), shifted or step.include_bias
        elif step not in (None, "passthrough"):
            raise _unknown(classifier)
    capacity = _capacity(steps[-1], columns, shifted)
    if capacity is None:
        raise _unknown(classifier)
    return capacity


def _unknown(classifier: Any) -> InputError:
    way_out = (
        "Estimate its risk on held-out rows. find_shattered gives a lower bound, which vc_bound cannot use."
    )
    return refuse("classifier", "of a family whose VC dimension is known", classifier, way_out)


def _is_linear(model: Any) -> bool:
    return type(model) in _LINEAR or (type(model) in _SVMS and model.kernel == "linear")


def _monomials(inputs: int, step: Any) -> int:
    """How many there are besides the constant."""
    if step.interaction_only:
        return sum(math.comb(inputs, degree) for degree in range(1, step.degree + 1))
    return math.comb(inputs + step.degree, inputs) - 1


def _capacity(model: Any, inputs: int, shifted: bool) -> float | None:
    kind = type(model)
    if _is_linear(model):
        return inputs + bool(shifted or getattr(model, "fit_intercept", True))
    if kind in _SVMS and model.kernel == "poly":
        if model.coef0 == 0 and not shifted:
            return math.comb(inputs + model.degree - 1, model.degree) + 1
        return math.comb(inputs + model.degree, inputs)
    if kind is KNeighborsClassifier and model.metric in ("minkowski", "euclidean", "manhattan", "chebyshev"):
        return math.inf
    if kind in _SVMS and model.kernel == "rbf":
        return math.inf
    if kind is discriminant_analysis.QuadraticDiscriminantAnalysis:
        return math.comb(inputs + 2, 2)
    if kind is naive_bayes.GaussianNB:
        return 2 * inputs + 1
    if kind is DummyClassifier and model.strategy in ("prior", "most_frequent", "constant"):
        return 1
    if kind in _TREES + _FORESTS:
        return _of_trees(model, inputs)
    return None


def _of_trees(model: Any, inputs: int) -> float | None:
    depth, most = model.max_depth, model.max_leaf_nodes
    if depth is not None:
        check_count("max_depth", depth, 1, "max_depth=3")
    if most is not None:
        check_count("max_leaf_nodes", most, 2, "max_leaf_nodes=8")
    limits = [int(most)] if most else []
    limits += [2 ** int(depth)] if depth else []
    if limits:
        return _of_leaves(min(limits), inputs) if type(model) in _TREES else None
    # These limit a tree however many rows there are, but to a capacity that is not known.
    is_limited = (
        model.ccp_alpha
        or model.min_impurity_decrease
        or model.min_weight_fraction_leaf
        or model.monotonic_cst is not None
        or not (is_whole(model.min_samples_leaf) and is_whole(model.min_samples_split))
    )
    return None if is_limited else math.inf


def _of_leaves(leaves: int, inputs: int) -> int:
    if inputs == 1:
        return leaves

    def may_shatter(n: int) -> bool:
        if leaves == 2:
            # Each input cuts off at most two of the subsets that hold half of the points.
            return math.comb(n, n // 2) <= 2 * inputs
        # A labelling takes one of under 4^splits shapes, a cut for each split, and a class for each leaf.
        return n <= (leaves - 1) * math.ceil(1000 * math.log2(4 * inputs * (n - 1))) // 1000 + leaves

    possible, impossible = leaves, 2 * leaves
    while may_shatter(impossible):
        possible, impossible = impossible, 2 * impossible
    while impossible - possible > 1:
        middle = (possible + impossible) // 2
        possible, impossible = (middle, impossible) if may_shatter(middle) else (possible, middle)
    return possible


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
