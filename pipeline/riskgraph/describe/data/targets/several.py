"""The kinds of target that have a column for each of several targets: numbers, or labels of 0 and 1."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from riskgraph.describe.data.targets.base import GivenTarget, TargetKind, Truth
from riskgraph.describe.data.targets.single import CLASSES, NUMBERS
from riskgraph.errors import refuse
from riskgraph.estimators.label_columns import dense, label_decisions, label_probabilities

_BOTH = np.array([0, 1])


class _Several(TargetKind):
    has_one_value = False
    axis = "target"

    def takes(self, y: np.ndarray | None) -> bool:
        return y is not None and y.ndim == 2

    def columns(self, outputs: Mapping[str, np.ndarray], truth: Truth) -> dict[str, np.ndarray]:
        names = truth.target_names
        return {f"{n}_{name}": each for n in outputs for name, each in zip(names, outputs[n].T, strict=True)}


class SeveralNumbers(_Several):
    """A quantity for each row and target."""

    name = "multi-output regression"
    estimator_type = "regressor"
    single = NUMBERS
    blend_estimator = NUMBERS.blend_estimator
    default_loss, usual_losses = NUMBERS.default_loss, NUMBERS.usual_losses
    default_scorer, robust_loss = NUMBERS.default_scorer, NUMBERS.robust_loss

    def truth(self, given: GivenTarget) -> Truth:
        self._check_no_positive(given.positive)
        return Truth(self.name, np.asarray(given.y, float), given.weights, targets=given.targets)

    def of_target(self, truth: Truth, place: int) -> Truth:
        return Truth(NUMBERS.name, np.ascontiguousarray(truth.values[:, place]), truth.weights)

    def rare_rows(self, truth: Truth, is_mean_of_rows: bool) -> Iterator[np.ndarray]:
        yield (truth.values != np.median(truth.values, axis=0)).any(axis=1)

    def output_shapes(self, truth: Truth) -> dict[str, tuple[int, ...]]:
        return {"prediction": (truth.width,)}


class SeveralLabels(_Several):
    """A 0 or a 1 for each row and target. Probabilities and decision values are those of a 1."""

    name = "multi-label classification"
    estimator_type = "classifier"
    single = CLASSES
    methods, absent = CLASSES.methods, CLASSES.absent
    blended_output = "probability"
    blend_estimator = "BlendedLabels"
    default_loss = "hamming"
    usual_losses = ("hamming", "log", "brier", "f1_micro", "f1_macro", "f1_samples", "roc_auc", "accuracy")
    default_scorer, robust_loss = CLASSES.default_scorer, CLASSES.robust_loss
    probability_loss = CLASSES.probability_loss
    needed_to_rank = "a 0 and a 1 of each target", "'log' or 'brier'"
    baseline_advice = "; with rare labels, try the loss 'log' or 'roc_auc'"

    def truth(self, given: GivenTarget) -> Truth:
        y, targets = given.y, given.targets
        assert targets is not None
        if given.positive is not None and str(given.positive).lower() not in ("1", "true"):
            raise refuse("positive", "absent for several labels", given.positive, "It is 1 for each.")
        if len(others := np.argwhere((y != 0) & (y != 1))):
            row, place = others[0]
            way_out = "Use regressors for quantities, and a study of its own for a target of more classes."
            argument = f"for classification, the target {targets.tolist()[place]!r}"
            raise refuse(argument, "0 or 1, since there are several", y[row, place].item(), way_out)
        return Truth(self.name, y.astype(np.int32), given.weights, targets=targets)

    def of_target(self, truth: Truth, place: int) -> Truth:
        return Truth(CLASSES.name, np.ascontiguousarray(truth.values[:, place]), truth.weights, _BOTH, 1)

    def balanced_labels(self, truth: Truth) -> np.ndarray:
        """Each target's rarer side, from the rarest target."""
        marks = truth.values != (truth.values.mean(axis=0) > 0.5)
        return marks[:, np.argsort(marks.sum(axis=0), kind="stable")]

    def strata(self, truth: Truth) -> np.ndarray:
        """Each row's rarest label."""
        marks = self.balanced_labels(truth)
        return np.where(marks.any(axis=1), marks.argmax(axis=1), marks.shape[1])

    def rare_rows(self, truth: Truth, is_mean_of_rows: bool) -> Iterator[np.ndarray]:
        marks = self.balanced_labels(truth)
        return iter([marks.any(axis=1)] if is_mean_of_rows else marks.T)

    def output_shapes(self, truth: Truth) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("prediction", "probability", "decision"), (truth.width,))

    def read(
        self, answers: Mapping[str, Any], rows: int, truth: Truth, estimator: Any
    ) -> dict[str, np.ndarray]:
        labels = super().read({"predict": dense(answers["predict"])}, rows, truth, estimator)["prediction"]
        if (is_other := (labels != 0) & (labels != 1)).any():
            raise ValueError(f"predict must return 0 or 1 for each target; got {labels[is_other][0]:g}")
        found = {
            "prediction": labels.astype(np.int32),
            "probability": label_probabilities(answers.get("predict_proba"), labels),
            "decision": label_decisions(answers.get("decision_function"), labels),
        }
        return {name: values for name, values in found.items() if values is not None}

    def are_valid(self, predictions: np.ndarray) -> bool:
        return bool((predictions >= 0).all())

    def prediction_from(self, probability: np.ndarray) -> np.ndarray:
        return (probability > 0.5).astype(np.int32)

    def constant(self, truth: Truth) -> dict[str, np.ndarray]:
        shares = truth.centre
        return {"prediction": self.prediction_from(shares), "probability": shares}


SEVERAL_NUMBERS, SEVERAL_LABELS = SeveralNumbers(), SeveralLabels()
