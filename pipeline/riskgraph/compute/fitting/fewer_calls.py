"""Asks a fitted estimator for its answers, and skips a method whose answer follows from another's.

Only exact types are trusted, since a subclass may decide differently.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from riskgraph.compute.fitting.paths.eligibility import is_exactly, is_one_of
from riskgraph.compute.fitting.paths.forest import FORESTS, mean_of_trees
from riskgraph.compute.fitting.paths.labels import logistic_probabilities, winning_labels, winning_margins
from riskgraph.describe.data.features import copied

# Their `predict` takes the first of the largest numbers that `predict_proba` gives.
_LABEL_IS_FIRST_MAXIMUM = {
    "sklearn.ensemble": ("RandomForestClassifier", "ExtraTreesClassifier"),
    "sklearn.tree": ("DecisionTreeClassifier", "ExtraTreeClassifier"),
    "lightgbm": ("LGBMClassifier",),
}
# Their `predict` picks the most probable class too, but from numbers that are rounded differently.
_LABEL_IS_MOST_PROBABLE = {
    "sklearn.naive_bayes": ("GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"),
    "sklearn.neural_network": ("MLPClassifier",),
    "sklearn.neighbors": ("KNeighborsClassifier",),
}
_LABEL_HAS_HIGHEST_DECISION = {
    "sklearn.linear_model": ("LogisticRegression", "RidgeClassifier", "SGDClassifier", "Perceptron"),
    "sklearn.discriminant_analysis": ("LinearDiscriminantAnalysis",),
    "sklearn.svm": ("LinearSVC",),
    "sklearn.ensemble": ("AdaBoostClassifier",),
}
_BOOSTING = {"sklearn.ensemble": ("GradientBoostingClassifier", "HistGradientBoostingClassifier")}
# With more than two classes, these vote by pairs, and the highest decision need not win.
_KERNEL_MACHINES = {"sklearn.svm": ("SVC", "NuSVC")}
# If any row is won by less than this, rounding might have decided it, and `predict` is asked after all.
SAFE_MARGIN = 1e-6


def ask(fitted: Any, methods: Sequence[str], test: Any) -> dict[str, Any]:
    """What each of `methods` returns for `test`. Each call gets a copy, which it may change."""
    last = fitted
    while type(last) is Pipeline:
        last = last.steps[-1][1]
    answers: dict[str, Any] = {}
    source, margin = _source_of_labels(last)
    if source is not None and source in methods:
        scores = answers[source] = _call(fitted, source, test)
        if _are_class_scores(scores, source, len(last.classes_)):
            if not margin or (winning_margins(scores) > margin).all():
                answers["predict"] = winning_labels(last.classes_, scores)
            if _decides_by_log_odds(last):
                answers["predict_proba"] = logistic_probabilities(scores)
    return {name: answers[name] if name in answers else _call(fitted, name, test) for name in methods}


def _call(fitted: Any, method: str, test: Any) -> Any:
    is_forest = is_exactly(fitted, "sklearn.ensemble", *FORESTS)
    is_serial = is_forest and fitted.n_jobs in (None, 1) and fitted.n_outputs_ == 1 and not fitted.verbose
    if is_serial and method == ("predict_proba" if is_classifier(fitted) else "predict"):
        return mean_of_trees(fitted, copied(test))
    return getattr(fitted, method)(copied(test))


def _source_of_labels(last: Any) -> tuple[str | None, float]:
    """The method whose answer decides the labels, and the margin by which a label must win."""
    if not type(last).__module__.startswith(("sklearn.", "lightgbm.")):
        return None, 0
    if _is_among(last, _LABEL_IS_FIRST_MAXIMUM) and not callable(getattr(last, "objective", None)):
        return "predict_proba", 0
    if _is_among(last, _LABEL_IS_MOST_PROBABLE):
        return "predict_proba", SAFE_MARGIN
    if _is_among(last, _LABEL_HAS_HIGHEST_DECISION) or _is_among(last, _BOOSTING):
        return "decision_function", SAFE_MARGIN
    if _is_among(last, _KERNEL_MACHINES) and len(last.classes_) == 2:
        return "decision_function", SAFE_MARGIN
    return None, 0


def _decides_by_log_odds(last: Any) -> bool:
    if _is_among(last, _BOOSTING):
        return is_one_of(last.loss, "log_loss")
    # Older releases can fit one class against the rest, and then normalise in another way.
    return (
        is_exactly(last, "sklearn.linear_model", "LogisticRegression")
        and is_one_of(getattr(last, "multi_class", "auto"), "auto", "deprecated")
        and (len(last.classes_) == 2 or last.solver != "liblinear")
    )


def _is_among(estimator: Any, classes: Mapping[str, tuple[str, ...]]) -> bool:
    name = type(estimator).__name__
    return any(name in names and is_exactly(estimator, package, name) for package, names in classes.items())


def _are_class_scores(scores: Any, method: str, classes: int) -> bool:
    columns = () if classes == 2 and method == "decision_function" else (classes,)
    is_shaped = isinstance(scores, np.ndarray) and classes > 1 and scores.shape[1:] == columns
    return is_shaped and bool(np.isfinite(scores).all())
