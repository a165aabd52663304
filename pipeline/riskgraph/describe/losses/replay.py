"""Stand-ins for a fitted estimator, which give a scorer predictions that were made before."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from riskgraph.describe.data.targets import CLASSES, Truth
from riskgraph.describe.losses.base import Outputs


class NoFeatures:
    """Stands for X. A scorer that looks inside it fails, rather than computing with made-up values."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, index: Any) -> Any:
        raise TypeError("scores are computed from stored predictions, so a scorer cannot read X")


class _Replay(BaseEstimator):
    """Answers a scorer with one candidate's `outputs`. `asked` collects the names of those that it reads."""

    def __init__(self, truth: Truth, outputs: Outputs) -> None:
        self.truth, self.outputs = truth, outputs
        self.asked: set[str] = set()

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _read(self, output: str) -> np.ndarray:
        self.asked.add(output)
        return getattr(self.outputs, output)[0].copy()

    def predict(self, X: Any) -> np.ndarray:
        return self.truth.labels(self._read("prediction"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² or accuracy would be a guess: PoissonRegressor's own score, for one, is neither."""
        raise TypeError("each estimator has a `score` of its own, so name one, such as 'r2' or 'accuracy'")


class ReplayedRegressor(RegressorMixin, _Replay):
    score = _Replay.score


class ReplayedClassifier(ClassifierMixin, _Replay):
    score = _Replay.score

    @property
    def classes_(self) -> np.ndarray | None:
        # For several labels, scikit-learn's own classifiers of them give a matrix in the same way.
        return self.truth.classes if self.truth.targets is None else np.tile([0, 1], (self.truth.width, 1))

    @available_if(lambda self: self.outputs.offers("probability")[0])
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._read("probability")

    @available_if(lambda self: self.outputs.offers("probability")[0])
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._read("probability"))

    @available_if(lambda self: self.outputs.offers("decision")[0])
    def decision_function(self, X: Any) -> np.ndarray:
        # A class that the fit never saw has minus infinity, which scikit-learn's metrics refuse.
        return np.nan_to_num(self._read("decision"))


def replayed(truth: Truth, outputs: Outputs) -> _Replay:
    return (ReplayedClassifier if truth.kind.single is CLASSES else ReplayedRegressor)(truth, outputs)
