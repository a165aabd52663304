"""The thresholds and calibrations of several labels: each is that of two classes, learnt label by label."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import OneMember, Validated
from riskgraph.describe.derived.calibration import Calibration
from riskgraph.describe.derived.threshold import Cut
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.best_predictions import best_threshold, lowest_places
from riskgraph.describe.losses.resolve import as_loss, is_built_in
from riskgraph.describe.models.labels import as_text
from riskgraph.describe.models.search import Params
from riskgraph.estimators.calibrated import CalibratedLabels
from riskgraph.estimators.combined import ThresholdedLabels

# A label with fewer rows on its rarer side is rare: the best cut or isotonic curve on them is mostly noise.
_FEWEST_ROWS = 20
_CUTS_A_PASS = 24


@dataclass(frozen=True, eq=False)
class _EachLabel(OneMember, ABC):
    """Has the `single` map learn from each label, which gives the `maps`."""

    loss: Loss
    single: Any
    maps: tuple[Any, ...] = ()

    def learn(self, seen: Validated) -> Self:
        if not seen.outputs.offers("probability").all():  # so that all labels go by the same output
            seen = seen._replace(outputs=replace(seen.outputs, probability=None))
        return replace(self, maps=self._learnt(seen))

    def _learnt(self, seen: Validated) -> tuple[Any, ...]:
        return tuple(self._of_label(seen.of_target(place)) for place in range(seen.truth.width))

    @abstractmethod
    def _of_label(self, seen: Validated) -> Any: ...

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        label = truth.take(slice(0)).of_target(0)
        parts = [each.apply(outputs.of_target(place), label) for place, each in enumerate(self.maps)]
        if not all(part.offers("prediction").all() for part in parts):
            return Outputs.absent(1, outputs.prediction.shape[1], truth)
        joined = {name: np.stack([getattr(part, name) for part in parts], -1) for name, _ in parts[0].items()}
        return Outputs(**{n: each[:, :, 1] if n == "probability" else each for n, each in joined.items()})


class LabelCalibrations(_EachLabel):
    """The map to each label's probability. Unless told otherwise, a rare label's is a sigmoid."""

    def _of_label(self, seen: Validated) -> Calibration:
        is_sigmoid = self.single.method == "auto" and _rarer_rows(seen) < _FEWEST_ROWS
        return (replace(self.single, method="sigmoid") if is_sigmoid else self.single).learn(seen)

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        (member,) = fitted.values()
        margins, curves = [each.margin for each in self.maps], [each.curves[0] for each in self.maps]
        return CalibratedLabels(member, margins, curves).around(member)

    def shown(self, params: Params) -> Params:
        return params | {"calibration": " and ".join(sorted({each.method for each in self.maps}))}


class LabelCuts(_EachLabel):
    """The map that cuts each label at its own threshold, or all at one if the `loss` mixes the labels."""

    @classmethod
    def of(cls, model: Any, truth: Truth) -> Self:
        cut = Cut.of(model, truth)
        return cls(cut.loss, replace(cut, loss=cut.loss.single or cut.loss))

    def _learnt(self, seen: Validated) -> tuple[Cut, ...]:
        name = self.loss.name
        if self.loss.single and name != "accuracy" and not name.endswith(("_micro", "_samples")):
            return super()._learnt(seen)
        output = "decision" if seen.outputs.probability is None else "probability"
        threshold = _common_threshold(self.loss, seen.truth, getattr(seen.outputs, output)[0])
        return (replace(self.single, output=output, threshold=threshold),) * seen.truth.width

    def _of_label(self, seen: Validated) -> Cut:
        """A rare label's cut is the best for the chances that a sigmoid gives its rows.

        If those do no better than its share (by AIC), it gets its commoner side. F1 would flag every row.
        """
        cut, truth = self.single, seen.truth
        if cut.point is not None or _rarer_rows(seen) >= _FEWEST_ROWS:
            return cut.learn(seen)
        cut = replace(cut, output="decision" if seen.outputs.probability is None else "probability")
        log = as_loss("log", truth)
        smooth = Calibration(log, "sigmoid").learn(seen).apply(seen.outputs, truth)
        gain = log.risks(truth, Outputs.of_constant([truth], len(truth))) - log.risks(truth, smooth)
        if gain[0] * len(np.unique(seen.rows)) <= 1:
            return replace(cut, threshold=-np.inf if truth.class_weights().argmax() else np.inf)
        if not is_built_in(cut.loss.facts):  # it may take no weights
            return cut.learn(seen)
        weights = np.asarray(smooth.probability)[0].T * (1 if truth.weights is None else truth.weights)
        both = replace(truth, values=np.repeat(np.arange(2), len(truth)), weights=weights.ravel())
        values = np.tile(cut.towards_positive(seen.outputs, truth), 2)
        return replace(cut, threshold=best_threshold(cut.loss, both, values))

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        (member,), thresholds = fitted.values(), np.array([each.threshold for each in self.maps])
        return ThresholdedLabels(member, thresholds, self.maps[0].method).around(member)

    def shown(self, params: Params) -> Params:
        """With only the range of the thresholds, since there may be thousands."""
        lowest, highest = (end(self.maps, key=lambda cut: cut.threshold) for end in (min, max))
        if lowest.threshold == highest.threshold:
            return lowest.shown(params)
        return lowest.shown(params, f"{as_text(lowest.threshold, 3)} to {as_text(highest.threshold, 3)}")


def _rarer_rows(seen: Validated) -> int:
    """On one label's rarer side. A row that was tested twice counts once, and one of no weight not at all."""
    truth = seen.truth
    counts = True if truth.weights is None else truth.weights > 0
    return min(len(np.unique(seen.rows[counts & (truth.values == side)])) for side in (0, 1))


def _common_threshold(loss: Loss, truth: Truth, values: np.ndarray) -> float:
    """Only a cut just below some 1 can be best. Those are tried coarsely, and then around the best."""
    distinct = np.unique(values)
    between = np.concatenate([[-np.inf], (distinct[:-1] + distinct[1:]) / 2])
    cuts = np.append(between[np.searchsorted(distinct, np.unique(values[truth.values > 0]))], np.inf)
    while True:
        tried = np.unique(np.linspace(0, len(cuts) - 1, _CUTS_A_PASS).round().astype(int))
        risks = [loss.risks(truth, Outputs((values >= cut).astype(np.int32)[None])) for cut in cuts[tried]]
        best = (tied := lowest_places(np.concatenate(risks)))[len(tied) // 2]
        if len(tried) == len(cuts):
            return float(cuts[best])
        cuts = cuts[tried[max(best - 1, 0)] : tried[min(best + 1, len(tried) - 1)] + 1]
