"""The kinds of target that have one value a row: a class, a number, or for a density none at all."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.targets.base import GivenTarget, TargetKind, Truth
from riskgraph.errors import InputError, listed, nearest, refuse
from riskgraph.estimators.inputs.spelling import loosely

# Labels that are kept as text still mean 1 or True.
_ONE = re.compile(r"\+?0*1([.,]0*)?|true")


class Classes(TargetKind):
    """One of a few labels for each row. A prediction is a position among the sorted labels."""

    name = "classification"
    estimator_type = "classifier"
    methods = ("predict", "predict_proba", "decision_function")
    absent = np.int32(-1)
    axis = "class"
    blended_output = "probability"
    blend_estimator = "BlendedClassifier"
    default_loss = "zero_one"
    usual_losses = ("zero_one", "accuracy", "log", "brier", "f1", "balanced_accuracy", "roc_auc")
    default_scorer = "accuracy"
    robust_loss, probability_loss = "brier", "log"
    baseline_advice = "; with a rare class, try the loss 'log' or 'roc_auc'"

    def truth(self, given: GivenTarget) -> Truth:
        y = given.y
        if y.dtype.kind == "f" and (y % 1).any():
            fraction = y[y % 1 != 0][0].item()
            raise refuse(
                "the target", "labels for classification", fraction, "Use regressors for quantities."
            )
        codes, classes = pd.factorize(y, sort=True)
        if len(classes) < 2:
            raise refuse("the target", "two classes or more", classes.tolist(), "Check the target column.")
        counts = np.bincount(codes[: given.rows - given.held_out], minlength=len(classes))
        code = _positive(given.positive, classes.tolist(), counts)
        return Truth(self.name, codes.astype(np.int32), given.weights, classes, code)

    def check_test_target(self, y: Any, test_y: Any) -> None:
        # Every prediction of a label that is spelt otherwise would count as wrong.
        known, tested = (pd.Index(pd.unique(each).tolist(), dtype=object) for each in (y, test_y))
        if respelt(known, tested) or not tested.isin(known).any():
            raise InputError(
                f"The labels of Holdout's data must be spelt as in the training data, {listed(known)}; got "
                f"{listed(tested)}. Rename them in one of the two."
            )

    def strata(self, truth: Truth) -> np.ndarray:
        return truth.values

    def output_shapes(self, truth: Truth) -> dict[str, tuple[int, ...]]:
        count = truth.class_count
        return {"prediction": (), "probability": (count,), "decision": () if count == 2 else (count,)}

    def are_valid(self, predictions: np.ndarray) -> bool:
        return bool((predictions >= 0).all())

    def rare_rows(self, truth: Truth, is_mean_of_rows: bool) -> Iterator[np.ndarray]:
        # One small class among many has little bearing on a mean over rows.
        if is_mean_of_rows and truth.class_count > 2:
            return iter([truth.values != np.bincount(truth.values).argmax()])
        return (truth.values == each for each in range(truth.class_count))

    def constant(self, truth: Truth) -> dict[str, np.ndarray]:
        shares = truth.class_weights() / truth.total_weight
        return {"prediction": np.asarray(shares.argmax(), np.int32), "probability": shares}


class Numbers(TargetKind):
    """A quantity for each row."""

    name = "regression"
    estimator_type = "regressor"
    has_residuals = True
    blend_estimator = "BlendedRegressor"
    default_loss = "squared"
    usual_losses = ("squared", "rmse", "absolute", "r2")
    default_scorer = "r2"
    robust_loss = "absolute"

    def truth(self, given: GivenTarget) -> Truth:
        self._check_no_positive(given.positive)
        if (y := given.y).dtype == object:
            raise refuse("the target", "numeric for regression", y[0], "Use classifiers for labels.")
        return Truth(self.name, y.astype(float), given.weights)

    def rare_rows(self, truth: Truth, is_mean_of_rows: bool) -> Iterator[np.ndarray]:
        yield truth.values != np.median(truth.values)  # as of claims, which are nearly all zero


class Density(TargetKind):
    """No target: a prediction is the logarithm of the density at the row's features."""

    name = "density"
    estimator_type = "density_estimator"
    has_target = False
    methods = ("score_samples",)
    prediction_name = "log_density"
    blend_estimator = "BlendedDensity"
    default_loss = "log"
    usual_losses = ("log",)
    default_models = ("baseline", "gaussian", "mixture", "kde")

    def truth(self, given: GivenTarget) -> Truth:
        self._check_no_positive(given.positive)
        return Truth(self.name, np.zeros(given.rows), given.weights)

    def takes(self, y: np.ndarray | None) -> bool:
        return y is None

    def are_valid(self, predictions: np.ndarray) -> bool:
        # A density may be zero, and its logarithm minus infinity.
        return bool((predictions < np.inf).all())

    def average(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        from scipy.special import logsumexp  # slow to import, and a stored run has no need of it

        return logsumexp(outputs[None], axis=1, b=weights[..., None])


CLASSES, NUMBERS, DENSITY = Classes(), Numbers(), Density()


def _positive(given: Any, classes: list, counts: np.ndarray) -> int | None:
    if given is None:
        return _default_positive(classes, counts) if len(classes) == 2 else None
    for code, label in enumerate(classes):
        # The command line gives text, whatever the labels are.
        if label == given or str(label) == str(given):
            return code
    raise refuse("positive", "one of the target's classes", given, nearest(given, classes))


def _default_positive(classes: list, counts: np.ndarray) -> int:
    """The class that is 1 or True, and otherwise the rarer."""
    texts = [str(label).strip().lower() for label in classes]
    is_one = [bool(_ONE.fullmatch(text)) or (text == "t" and "f" in texts) for text in texts]
    return is_one.index(True) if sum(is_one) == 1 else int(counts[1] <= counts[0])


def respelt(known: pd.Index, tested: pd.Index) -> list[tuple[object, object]]:
    """Each tested value that the training rows lack, with the one of theirs that differs only in spelling."""
    spellings = {loosely(value): value for value in known}
    return [
        (value, spellings[loosely(value)])
        for value in tested[~tested.isin(known)]
        if loosely(value) in spellings
    ]
