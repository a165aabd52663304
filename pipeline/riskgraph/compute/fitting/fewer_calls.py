"""Asks a fitted estimator for its answers, and skips `predict` where it would repeat a costly method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from riskgraph.compute.fitting.paths.eligibility import is_exactly
from riskgraph.compute.fitting.paths.labels import winning_labels, winning_margins
from riskgraph.describe.data.features import copied

# If any row is won by less than this, rounding might have decided it, and `predict` is asked after all.
SAFE_MARGIN = 1e-6
_NAIVE_BAYES = ("GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB")
# By package: the classes, the method whose highest score is their label, and the margin that it must win by.
# A forest needs none, since its `predict` takes the first maximum of the very same numbers.
_LABELS_FOLLOW_FROM = {
    "sklearn.ensemble": (("RandomForestClassifier", "ExtraTreesClassifier"), "predict_proba", 0),
    "sklearn.naive_bayes": (_NAIVE_BAYES, "predict_proba", SAFE_MARGIN),
    "sklearn.neighbors": (("KNeighborsClassifier",), "predict_proba", SAFE_MARGIN),
    "sklearn.svm": (("SVC", "NuSVC"), "decision_function", SAFE_MARGIN),
}


def ask(fitted: Any, methods: Sequence[str], test: Any) -> dict[str, Any]:
    """What each of `methods` returns for `test`. Each call gets a copy, which it may change."""
    last = fitted
    while type(last) is Pipeline:
        last = last.steps[-1][1]
    answers: dict[str, Any] = {}
    for package, (names, method, margin) in _LABELS_FOLLOW_FROM.items():
        # Only the exact type is trusted, since a subclass may decide differently.
        if method in methods and is_exactly(last, package, *names):
            scores = answers[method] = getattr(fitted, method)(copied(test))
            if _decide_labels(scores, method, len(last.classes_), margin):
                answers["predict"] = winning_labels(last.classes_, scores)
    return {
        name: answers[name] if name in answers else getattr(fitted, name)(copied(test)) for name in methods
    }


def _decide_labels(scores: Any, method: str, classes: int, margin: float) -> bool:
    # With more than two classes a support vector machine votes by pairs, and its highest decision may lose.
    if classes < 2 or (method == "decision_function" and classes > 2):
        return False
    columns = () if method == "decision_function" else (classes,)
    if not (isinstance(scores, np.ndarray) and scores.shape[1:] == columns and np.isfinite(scores).all()):
        return False
    return not margin or bool((winning_margins(scores) > margin).all())
