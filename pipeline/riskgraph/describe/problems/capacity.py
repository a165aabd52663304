"""The VC dimensions of scikit-learn's families, or upper bounds on them."""

import math
from typing import Any

import numpy as np
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, preprocessing, svm, tree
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
