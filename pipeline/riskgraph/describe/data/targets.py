"""The target that predictions are scored against, and all that differs from one kind of target to another."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.rows import Rows
from riskgraph.errors import InputError, listed, nearest, refuse
from riskgraph.estimators.inputs.spelling import loosely

# Labels that are kept as text still mean 1 or True.
_ONE = re.compile(r"\+?0*1([.,]0*)?|true")


@dataclass(frozen=True, slots=True)
class Truth:
    """Each row's target and weight, in the form that losses take.

    `task` is the name of its `kind`. `values` holds positions in `classes`, or for regression the target,
    or for a density 0. `positive` is a position in `classes`.
    """

    task: str
    values: np.ndarray
    weights: np.ndarray | None = None
    classes: np.ndarray | None = None
    positive: int | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: np.ndarray | slice) -> "Truth":
        weights = None if self.weights is None else self.weights[positions]
        return Truth(self.task, self.values[positions], weights, self.classes, self.positive)

    def of_rows(self, choices: Sequence[Rows]) -> "Truth":
        """End to end. Their positions, which would take more memory, are never all held at once."""
        parts = [self.take(rows.positions()) for rows in choices]
        weights = None if self.weights is None else np.concatenate([np.asarray(p.weights) for p in parts])
        values = np.concatenate([part.values for part in parts])
        return Truth(self.task, values, weights, self.classes, self.positive)

    @property
    def kind(self) -> "TargetKind":
        return KINDS[self.task]

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def class_names(self) -> list:
        return [] if self.classes is None else self.classes.tolist()

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def class_weights(self) -> np.ndarray:
        return np.bincount(self.values, self.weights, minlength=self.class_count)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Stored values or predictions as the user wrote them."""
        return values if self.classes is None else self.classes[values]

    def mean(self, losses: np.ndarray) -> np.ndarray:
        """The weighted mean along the last axis. A row of no weight counts for nothing, even if infinite."""
        if self.weights is None:
            return losses.mean(axis=-1)
        return (np.where(self.weights > 0, losses, 0) * self.weights).sum(axis=-1) / self.weights.sum()


class TargetKind(ABC):
    """What a study predicts: classes, numbers or a density. Ask it, and do not compare the task's name.

    What is defined here suits one number a row. Losses, presets and estimators are given by name.
    """

    # The `task` that users give, that runs store, and that messages use.
    name: str
    # scikit-learn's tag for the estimators that predict it.
    estimator_type: str
    # Whether the data has a `y`.
    has_target = True
    # Whether the target less a prediction is an error, in the target's own units.
    has_residuals = False

    # The estimator's methods that are asked for. It must have the first, which gives the prediction.
    methods: tuple[str, ...] = ("predict",)
    # The heading of a prediction for a new row.
    prediction_name = "prediction"
    # Stands for a prediction that was not made, and has the type of one.
    absent: np.generic = np.float64(np.nan)

    # The output that a blend averages, and the class in `estimators.combined` that does so for new rows.
    blended_output = "prediction"
    blend_estimator: str

    default_loss: str
    # What an estimator's own `score` gives, if it is a scorer of scikit-learn's.
    default_scorer: str | None = None
    # A loss of each row that a few bad rows sway less than they do the usual ones.
    robust_loss: str | None = None

    # The preset to beat, and those that are tried if no model is named.
    baseline = "baseline"
    default_models: tuple[str, ...] = ("baseline", "linear", "forest", "boosting")
    # What else to try when no model beats the baseline, as the end of a sentence.
    baseline_advice = ""

    @abstractmethod
    def truth(self, y: Any, weights: np.ndarray | None, positive: Any, rows: int, held_out: int = 0) -> Truth:
        """Checks and encodes the target. The last `held_out` of its `rows` are a separate test set."""

    def check_test_target(self, y: Any, test_y: Any) -> None:  # noqa: B027
        """Raises if the target of a separate test set cannot go with that of the training rows."""

    def strata(self, truth: Truth) -> np.ndarray | None:
        """A code from 0 for each row, if splits should keep each code's share of the rows."""
        return None

    def output_shapes(self, truth: Truth) -> dict[str, tuple[int, ...]]:
        """The outputs that a model may have, with the shape of each for one row."""
        return {"prediction": ()}

    def are_valid(self, predictions: np.ndarray) -> bool:
        """Whether predictions, in the form of a truth's `values`, can be scored."""
        return bool(np.isfinite(predictions).all())

    def average(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Blends the models' `blended_output`, shaped (model, row, ...), by weights shaped (blend, model)."""
        return weights @ outputs

    def _check_no_positive(self, positive: Any) -> None:
        if positive is not None:
            way_out = "Leave it out, or set task to classification."
            raise refuse("positive", f"absent for {self.name}, which has no classes", positive, way_out)


class Classes(TargetKind):
    """One of a few labels for each row. A prediction is a position among the sorted labels."""

    name = "classification"
    estimator_type = "classifier"
    methods = ("predict", "predict_proba", "decision_function")
    absent = np.int32(-1)
    blended_output = "probability"
    blend_estimator = "BlendedClassifier"
    default_loss = "zero_one"
    default_scorer = "accuracy"
    robust_loss = "brier"
    baseline_advice = "; with a rare class, try the loss 'log' or 'roc_auc'"

    def truth(self, y: Any, weights: np.ndarray | None, positive: Any, rows: int, held_out: int = 0) -> Truth:
        if y.dtype.kind == "f" and (y % 1).any():
            fraction = y[y % 1 != 0][0].item()
            raise refuse(
                "the target", "labels for classification", fraction, "Use regressors for quantities."
            )
        codes, classes = pd.factorize(y, sort=True)
        if len(classes) < 2:
            raise refuse("the target", "two classes or more", classes.tolist(), "Check the target column.")
        counts = np.bincount(codes[: rows - held_out], minlength=len(classes))
        code = _positive(positive, classes.tolist(), counts)
        return Truth(self.name, codes.astype(np.int32), weights, classes, code)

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

    def average(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.tensordot(weights, outputs, 1)


class Numbers(TargetKind):
    """A quantity for each row."""

    name = "regression"
    estimator_type = "regressor"
    has_residuals = True
    blend_estimator = "BlendedRegressor"
    default_loss = "squared"
    default_scorer = "r2"
    robust_loss = "absolute"

    def truth(self, y: Any, weights: np.ndarray | None, positive: Any, rows: int, held_out: int = 0) -> Truth:
        self._check_no_positive(positive)
        if y.dtype == object:
            raise refuse("the target", "numeric for regression", y[0], "Use classifiers for labels.")
        return Truth(self.name, y.astype(float), weights)


class Density(TargetKind):
    """No target: a prediction is the logarithm of the density at the row's features."""

    name = "density"
    estimator_type = "density_estimator"
    has_target = False
    methods = ("score_samples",)
    prediction_name = "log_density"
    blend_estimator = "BlendedDensity"
    default_loss = "log"
    default_models = ("baseline", "gaussian", "mixture", "kde")

    def truth(self, y: Any, weights: np.ndarray | None, positive: Any, rows: int, held_out: int = 0) -> Truth:
        self._check_no_positive(positive)
        return Truth(self.name, np.zeros(rows), weights)

    def are_valid(self, predictions: np.ndarray) -> bool:
        # A density may be zero, and its logarithm minus infinity.
        return bool((predictions < np.inf).all())

    def average(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        from scipy.special import logsumexp  # slow to import, and a stored run has no need of it

        return logsumexp(outputs[None], axis=1, b=weights[..., None])


CLASSES, NUMBERS, DENSITY = Classes(), Numbers(), Density()
KINDS: dict[str, TargetKind] = {kind.name: kind for kind in (CLASSES, NUMBERS, DENSITY)}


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
