"""Asks a fitted estimator for its answers, and turns them into outputs with classes in the data's order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from riskgraph.compute.fitting.copying import are_many, given_to, only_reads
from riskgraph.compute.fitting.paths.common import class_scores, is_exactly, winning_labels, winning_margins
from riskgraph.compute.fitting.uncut import to_read
from riskgraph.describe.data.features import copied
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.models.shared_path import Answers
from riskgraph.estimators.labels import cheapest
from riskgraph.estimators.layers import innermost, is_a

# Well above what float32 loses, even in probabilities that were worked out from large logarithms.
_ROUNDING = 1e-3
# If any row is won by less than this, rounding might have decided it, and `predict` is asked after all.
SAFE_MARGIN = 1e-6
_NAIVE_BAYES = ("GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB")
# By package: the classes, the method whose highest score is their label, and the margin that it must win by.
# Those need none whose `predict` decides by the very same numbers.
_LABELS_FOLLOW_FROM = {
    "sklearn.ensemble": (("RandomForestClassifier", "ExtraTreesClassifier"), "predict_proba", 0),
    "sklearn.linear_model": (("LogisticRegression",), "decision_function", 0),
    "sklearn.naive_bayes": (_NAIVE_BAYES, "predict_proba", SAFE_MARGIN),
    "sklearn.neighbors": (("KNeighborsClassifier",), "predict_proba", SAFE_MARGIN),
    "sklearn.svm": (("SVC", "NuSVC"), "decision_function", SAFE_MARGIN),
}


class AnswerReader:
    """Turns what an estimator's methods return into `Outputs`.

    The fit saw the labels `seen`, or with `coded` their positions in `seen`. Any `costs` decide its labels.
    """

    def __init__(
        self, truth: Truth, estimator: Any, seen: Any, coded: bool = False, costs: np.ndarray | None = None
    ) -> None:
        self._truth, self._estimator, self._coded, self._costs = truth, estimator, coded, costs
        if truth.classes is not None:
            self._columns = self._codes(np.asarray(seen))
            self._has_all = np.array_equal(self._columns, np.arange(truth.class_count))

    def outputs(self, answers: Answers, rows: int) -> Outputs:
        """Shaped for one candidate. Raises if the predictions cannot be scored."""
        if self._truth.classes is None:
            found = self._truth.kind.read(answers, rows, self._truth, self._estimator)
            return Outputs(**{name: values[None] for name, values in found.items()})
        values = np.asarray(answers["predict"])
        if values.shape not in ((rows,), (rows, 1)):
            raise ValueError(
                f"predict must return one value for each of {rows} rows; got shape {values.shape}"
            )
        values = values.reshape(rows)
        codes = self._columns.take(values.astype(int, copy=False)) if self._coded else self._codes(values)
        probability = self._by_class(answers.get("predict_proba"), rows, 0.0)
        if probability is not None:
            probability = _checked_probabilities(probability)
        outputs = Outputs(codes[None], probability, self._decision(answers.get("decision_function"), rows))
        if self._costs is None:
            return outputs
        if probability is None or not outputs.offers("probability").all():
            raise ValueError("predict_proba must give each row's probabilities, from which the costs decide")
        return replace(outputs, prediction=cheapest(probability, self._costs))

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        classes = self._truth.classes
        assert classes is not None
        if classes.dtype.kind in "biuf" and labels.dtype.kind in "biuf":
            codes = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
            unknown = classes[codes] != labels
        else:
            codes = pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
            unknown = codes < 0
        if unknown.any():
            raise ValueError(
                f"predict must return classes of the target; got {labels[unknown].tolist()[0]!r}"
            )
        return codes.astype(np.int32)

    def _by_class(self, values: Any, rows: int, if_unseen: float) -> np.ndarray | None:
        if values is None or np.shape(values) != (rows, len(self._columns)):
            return None
        if self._has_all:
            return np.asarray(values, dtype=float)[None]
        aligned = np.full((1, rows, self._truth.class_count), if_unseen)
        aligned[0][:, self._columns] = values
        return aligned

    def _decision(self, values: Any, rows: int) -> np.ndarray | None:
        if values is None or len(self._columns) < 2:
            return None
        values = np.asarray(values, dtype=float)
        # Three pairs of classes would pass for three classes.
        if len(self._columns) > 2 and decides_by_pairs(decider := _decider(self._estimator)):
            if not is_a(decider, "sklearn.svm", "SVC", "NuSVC"):
                return None
            values = class_scores(values, len(self._columns))
        if values.shape in ((rows,), (rows, 1)):
            values = values.reshape(rows)
            if self._truth.class_count == 2:
                return (values if self._has_all else -values)[None]
            values = np.column_stack([-values, values])
        aligned = self._by_class(values, rows, -np.inf)
        if aligned is not None and self._truth.class_count == 2:
            return aligned[..., 1] - aligned[..., 0]
        return aligned


def _checked_probabilities(values: np.ndarray) -> np.ndarray:
    """Larger numbers, such as counts, would have a lower log loss than any honest model.

    Some of scikit-learn's classifiers give NaN or zeros for a row of which they know nothing. Those rows
    become NaN, which fails the fit only if a loss needs probabilities.
    """
    totals = values @ np.ones(values.shape[-1])  # many times quicker than a sum along so short an axis
    if (np.abs(totals - 1) <= _ROUNDING).all() and values.min(initial=0) >= -_ROUNDING:
        return values
    is_unknown = np.isnan(totals) | ~values.any(axis=-1)
    is_sound = is_unknown | ((np.abs(totals - 1) <= _ROUNDING) & (values.min(axis=-1) >= -_ROUNDING))
    if not is_sound.all():
        row = np.array2string(values[~is_sound][0], precision=4, threshold=8, separator=", ")
        raise ValueError(f"predict_proba must return rows of probabilities that sum to 1; got {row}")
    return np.where(is_unknown[..., None], np.nan, values) if is_unknown.any() else values


def decides_by_pairs(estimator: Any) -> bool:
    """Whether it, or an estimator that it wraps, decides between pairs of classes."""
    if getattr(estimator, "decision_function_shape", None) == "ovo":
        return True
    wrapped = (getattr(estimator, name, None) for name in ("estimator", "final_estimator"))
    return any(decides_by_pairs(innermost(each)) for each in wrapped if each is not None)


def _decider(estimator: Any) -> Any:
    inner = innermost(estimator)
    return _decider(inner.best_estimator_) if hasattr(inner, "best_estimator_") else inner


def ask(fitted: Any, methods: Sequence[str], test: Any, truth: Truth) -> dict[str, Any]:
    """What each of `methods` returns for `test`. Each call that might change the rows gets a copy."""
    is_shared = are_many(test) and only_reads(fitted)
    test = given_to(fitted, test) if is_shared else to_read(test)
    is_shared = is_shared and not sparse.issparse(test)
    last = fitted
    while type(last) is Pipeline:
        if is_shared:  # once, for all the methods
            for _, step in last.steps[:-1]:
                test = step.transform(test)
        last = last.steps[-1][1]

    def call(method: str) -> Any:
        asked, rows = (last, test) if is_shared else (fitted, copied(test))
        return truth.kind.answer(asked, method, rows, truth)

    answers: dict[str, Any] = {}
    for package, (names, method, margin) in _LABELS_FOLLOW_FROM.items() if truth.class_count else ():
        # Only the exact type is trusted, since a subclass may decide differently.
        if method in methods and is_exactly(last, package, *names):
            scores = answers[method] = call(method)
            if _decide_labels(scores, method, len(last.classes_), margin):
                answers["predict"] = winning_labels(last.classes_, scores)
    return {name: answers[name] if name in answers else call(name) for name in methods}


def _decide_labels(scores: Any, method: str, classes: int, margin: float) -> bool:
    # With more than two classes a support vector machine votes by pairs, and its highest decision may lose.
    if classes < 2 or (method == "decision_function" and classes > 2):
        return False
    columns = () if method == "decision_function" else (classes,)
    if not (isinstance(scores, np.ndarray) and scores.shape[1:] == columns and np.isfinite(scores).all()):
        return False
    return not margin or bool((winning_margins(scores) > margin).all())
