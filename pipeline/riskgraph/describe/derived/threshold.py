"""Decision thresholds: learnt from a search's predictions, or by `Threshold` on splits of its own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier

from riskgraph.describe.data.copies import with_copies
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import take
from riskgraph.describe.data.table import make_table
from riskgraph.describe.data.target_columns import has_several_columns
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import OneMember, Validated
from riskgraph.describe.derived.blend import Blend
from riskgraph.describe.derived.calibration import Calibrate
from riskgraph.describe.derived.operating_point import OperatingPoint
from riskgraph.describe.derived.predictions import Predictions
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.best_predictions import as_labels, best_threshold
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.models.anatomy import weight_argument
from riskgraph.describe.models.labels import as_json
from riskgraph.describe.models.search import Params, Search
from riskgraph.describe.schemes.folds import KFold
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.errors import InputError, check_count, refuse
from riskgraph.estimators.combined import ThresholdedClassifier
from riskgraph.estimators.layers import may_offer, needs_codes

# Around one of these, a threshold is learnt by the study, from predictions that it has anyway.
LEARNT_IN_A_STUDY = Search | str | Blend | Calibrate | Predictions | None


@dataclass(frozen=True, eq=False)
class Cut(OneMember):
    """The map that predicts the positive class where its `output` is at least `threshold`.

    That reaches the operating `point` if there is one, and is otherwise the best for the `loss`.
    """

    loss: Loss
    point: OperatingPoint | None = None
    output: str = "probability"
    threshold: float = np.nan

    @classmethod
    def of(cls, model: Any, truth: Truth) -> Self:
        """What a Threshold asks for."""
        if truth.take(slice(0)).of_target(0).class_count != 2:
            rule, way_out = "two classes, or several 0/1 labels", "Use the estimator alone."
            raise refuse("the target of a Threshold", rule, truth.class_names or truth.task, way_out)
        loss = as_loss(model.loss, truth)
        if loss.facts.needs != "prediction":
            way_out = "Use 'f1', 'balanced_accuracy' or a cost matrix."
            raise refuse("Threshold's loss", "one that a threshold can change", model.loss, way_out)
        return cls(loss, OperatingPoint.of(model))

    @property
    def method(self) -> str:
        return "predict_proba" if self.output == "probability" else "decision_function"

    def threshold_for(self, truth: Truth, values: np.ndarray, rows: np.ndarray) -> float:
        if self.point is None:
            return best_threshold(self.loss, truth, values)
        return self.point.threshold(truth, values, rows)

    def learn(self, seen: Validated) -> Self:
        cut = replace(self, output="probability" if seen.outputs.offers("probability").all() else "decision")
        values = cut.towards_positive(seen.outputs, seen.truth)
        return replace(cut, threshold=self.threshold_for(seen.truth, values, seen.rows))

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        values = self.towards_positive(outputs, truth)
        labels = np.where(np.isnan(values), np.int32(-1), as_labels(values >= self.threshold, truth))
        return replace(outputs, prediction=labels[None])

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        assert truth.positive is not None
        assert truth.classes is not None
        (model,), positive = fitted.values(), truth.class_names[truth.positive]
        return ThresholdedClassifier(model, self.threshold, positive, self.method).around(
            model, truth.classes
        )

    def shown(self, params: Params, text: str | None = None) -> Params:
        name = "decision_threshold" if "threshold" in params else "threshold"
        return params | {name: text or as_json(self.threshold)}

    def towards_positive(self, outputs: Outputs, truth: Truth) -> np.ndarray:
        if (values := getattr(outputs, self.output)) is None:
            return np.full(outputs.prediction.shape[1], np.nan)
        if self.output == "probability":
            return values[0, :, truth.positive]
        return values[0] * (1 if truth.positive else -1)


def fit_threshold(
    model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any, positive: Any
) -> None:
    from sklearn.frozen import FrozenEstimator  # every study imports this module

    if has_several_columns(y):
        raise InputError(
            "A Threshold of several labels must be one of a study's models, with nothing around it. Pass it "
            "to rg.evaluate, and get the fitted model from run.load_model."
        )
    data = Data(X, np.ravel(y), weights=sample_weight, groups=groups, time=time, positive=positive)
    X, y = data.X, np.asarray(y)
    table = with_copies(make_table(data, "classification", None, False), None)
    truth, cut = table.truth, checked_cut(model, table.truth)
    assert truth.positive is not None
    model.classes_ = np.unique(y)
    target = np.searchsorted(model.classes_, y) if needs_codes(model.estimator) else y
    weighing = None if sample_weight is None else weight_argument(model.estimator)

    def fitted_on(rows: np.ndarray) -> Any:
        arguments = {weighing: np.asarray(sample_weight)[rows]} if weighing else {}
        return clone(model.estimator).fit(take(X, rows), target[rows], **arguments)

    scheme = KFold(model.folds) if time is None else Sequential(model.folds + 1)
    tests, values = [], []
    for split in scheme.split(table, table.all_rows, 0):
        if np.ptp(truth.values[train := split.train.positions()]):
            tests.append(split.test.positions())
            fitted = fitted_on(table.order[train])
            values.append(_towards(truth.positive, fitted, take(X, table.order[tests[-1]])))
    if not tests or not np.ptp(truth.values[np.concatenate(tests)]):
        raise InputError(
            f"Threshold needs splits with both classes on both sides; {scheme} of {len(y)} rows has "
            "none. Use fewer folds, or more rows of the rare class."
        )
    tested = np.concatenate(tests)
    model.threshold_ = cut.threshold_for(truth.take(tested), np.concatenate(values), tested)
    final, positive = FrozenEstimator(fitted_on(np.arange(len(y)))), np.unique(target)[truth.positive]
    model.tuner_ = FixedThresholdClassifier(final, threshold=model.threshold_, pos_label=positive).fit(
        X, target
    )


def _towards(positive: int, fitted: Any, X: Any) -> np.ndarray:
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(X), dtype=float)[:, positive]
    return np.ravel(fitted.decision_function(X)).astype(float) * (1 if positive else -1)


def checked_cut(model: Any, truth: Truth) -> Cut:
    """Of a Threshold that is fitted by itself."""
    check_count("Threshold's folds", model.folds, 2, "folds=5")
    if isinstance(model.estimator, LEARNT_IN_A_STUDY):
        way_out = "That of a search is fitted by rg.evaluate: pass it as a model, with select=."
        raise refuse("Threshold's estimator", "an estimator here", model.estimator, way_out)
    if not any(may_offer(model.estimator, name) for name in ("predict_proba", "decision_function")):
        rule = "a classifier with predict_proba or decision_function"
        raise refuse("Threshold's estimator", rule, model.estimator, "Try rg.prepared(LogisticRegression()).")
    return Cut.of(model, truth)
