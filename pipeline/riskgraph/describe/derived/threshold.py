"""The model that predicts from a decision threshold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import Validated
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.best_predictions import as_labels, best_threshold
from riskgraph.describe.models.labels import as_json
from riskgraph.describe.models.search import Params
from riskgraph.estimators.combined import ThresholdedClassifier


@dataclass(frozen=True, eq=False)
class Cut:
    """The map that predicts the positive class where its `output` is at least `threshold`."""

    loss: Loss
    output: str = "probability"
    threshold: float = np.nan

    def can_use(self, outputs: Outputs, truth: Truth) -> np.ndarray:
        return outputs.offers("probability") | outputs.offers("decision")

    def learn(self, seen: Validated) -> Self:
        cut = replace(self, output="probability" if seen.outputs.offers("probability").all() else "decision")
        values = cut._towards_positive(seen.outputs, seen.truth)
        return replace(cut, threshold=best_threshold(self.loss, seen.truth, values))

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        values = self._towards_positive(outputs, truth)
        labels = np.where(np.isnan(values), np.int32(-1), as_labels(values >= self.threshold, truth))
        return replace(outputs, prediction=labels[None])

    def needs(self, members: tuple[str, ...]) -> list[str]:
        return list(members)

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        assert truth.positive is not None
        assert truth.classes is not None
        (model,), positive = fitted.values(), truth.class_names[truth.positive]
        method = "predict_proba" if self.output == "probability" else "decision_function"
        return ThresholdedClassifier(model, self.threshold, positive, method).around(model, truth.classes)

    def shown(self, params: Params) -> Params:
        name = "decision_threshold" if "threshold" in params else "threshold"
        return params | {name: as_json(self.threshold)}

    def _towards_positive(self, outputs: Outputs, truth: Truth) -> np.ndarray:
        if (values := getattr(outputs, self.output)) is None:
            return np.full(outputs.prediction.shape[1], np.nan)
        if self.output == "probability":
            return values[0, :, truth.positive]
        return values[0] * (1 if truth.positive else -1)
