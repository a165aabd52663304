"""A small neural network that is trained an epoch at a time, and predicts with its averaged weights."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

_ROWS_AT_ONCE = 4096
# The weights after step t count as t to this power, so the mean is mostly of the last fifth of the steps.
_RECENCY = 8
# Added to each gradient, lest a dead unit's moments decay to subnormal numbers, which are very slow.
_TINY = 1e-15
_WIDEST_LOGIT = 30


class _Network(BaseEstimator, ABC):
    """Rectified layers in single precision, trained by Adam with decoupled weight `decay`.

    The mean of the weights along the way does what a falling rate would, and needs no last epoch in advance.
    """

    steps_ = 0

    def __init__(
        self,
        width: int = 128,
        depth: int = 2,
        learning_rate: float = 0.003,
        decay: float = 0.1,
        batch_size: int = 256,
        random_state: int | None = None,
    ) -> None:
        self.width, self.depth, self.learning_rate, self.decay = width, depth, learning_rate, decay
        self.batch_size, self.random_state = batch_size, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Begins anew, with one epoch. `Epochs` makes more."""
        self.steps_ = 0
        return self.partial_fit(X, y, sample_weight=sample_weight)

    @abstractmethod
    def partial_fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Trains for one more epoch."""

    @abstractmethod
    def _slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of each row's loss, by its outputs."""

    def _begin(self, inputs: int, bias: np.ndarray) -> None:
        """It starts as the constant `bias`."""
        self.sizes_ = [inputs, *[self.width] * self.depth, len(bias)]
        self.random_ = np.random.default_rng(self.random_state)
        count = sum((rows + 1) * columns for rows, columns in pairwise(self.sizes_))
        self.weights_, self.averaged_, self.moment_, self.square_ = np.zeros((4, count), np.float32)
        *hidden, last = self._layers(self.weights_)
        for layer in hidden:
            layer[:] = self.random_.normal(0, len(layer) ** -0.5, layer.shape)
        last[-1] = bias

    def _layers(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of it, each shaped (input, output), with the bias as the last row."""
        shapes = [(rows + 1, columns) for rows, columns in pairwise(self.sizes_)]
        parts = np.split(flat, np.cumsum([rows * columns for rows, columns in shapes[:-1]]))
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _epoch(self, X: Any, targets: np.ndarray, sample_weight: Any) -> Self:
        X, gradient = np.asarray(X, np.float32), np.empty_like(self.weights_)
        layers, slopes = self._layers(self.weights_), self._layers(gradient)
        shares = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        batches = -(-len(X) // self.batch_size)
        shares = (shares * batches / shares.sum()).astype(np.float32)[:, None]
        for rows in np.array_split(self.random_.permutation(len(X)), batches):
            *inputs, outputs = _forward(layers, X[rows])
            delta = self._slope(outputs, targets[rows]) * shares[rows]
            for place in reversed(range(len(layers))):
                np.matmul(inputs[place].T, delta, out=slopes[place][:-1])
                delta.sum(axis=0, out=slopes[place][-1])
                if place:
                    delta = np.dot(delta, layers[place][:-1].T)
                    delta *= inputs[place] > 0
            self._step(gradient)
        return self

    def _step(self, gradient: np.ndarray) -> None:
        self.steps_ += 1
        gradient += _TINY
        self.moment_ += 0.1 * (gradient - self.moment_)
        self.square_ += 0.01 * (gradient * gradient - self.square_)
        rate = self.learning_rate * (1 - 0.99**self.steps_) ** 0.5 / (1 - 0.9**self.steps_)
        self.weights_[: -self.sizes_[-1]] *= 1 - self.learning_rate * self.decay
        self.weights_ -= rate * self.moment_ / (np.sqrt(self.square_) + 1e-8)
        self.averaged_ += (_RECENCY + 1) / (self.steps_ + _RECENCY) * (self.weights_ - self.averaged_)

    def _outputs(self, X: Any) -> np.ndarray:
        """In double precision, so that a row's answer does not depend on the rows that come with it."""
        X, layers = np.asarray(X), self._layers(self.averaged_.astype(float))
        starts = range(0, len(X), _ROWS_AT_ONCE)
        return np.concatenate([_forward(layers, X[at : at + _ROWS_AT_ONCE])[-1] for at in starts])


def _forward(layers: list[np.ndarray], X: np.ndarray) -> list[np.ndarray]:
    """The input of each layer, and then the output of the last."""
    values = [X]
    for layer in layers:
        values.append(summed := values[-1] @ layer[:-1])
        summed += layer[-1]
        if layer is not layers[-1]:
            np.maximum(summed, 0, out=summed)
    return values


class NetworkClassifier(ClassifierMixin, _Network):
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        y = np.ravel(y)
        if not self.steps_:
            self.classes_ = np.unique(y if classes is None else classes)
            counts = np.bincount(np.searchsorted(self.classes_, y), sample_weight, len(self.classes_))
            self._begin(X.shape[1], np.log(counts / counts.sum() + 1e-6))
        return self._epoch(X, np.searchsorted(self.classes_, y), sample_weight)

    def _slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        slope = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -_WIDEST_LOGIT))
        slope /= slope.sum(axis=1, keepdims=True)
        slope[np.arange(len(targets)), targets] -= 1
        return slope

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self._outputs(X).argmax(axis=1)]


class NetworkLabels(ClassifierMixin, _Network):
    """It has an output for each of several labels of 0 and 1."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = np.asarray(y, np.float32)
        if not self.steps_:
            self.classes_, shares = np.arange(y.shape[1]), np.average(y, 0, sample_weight)
            self._begin(X.shape[1], logit(np.clip(shares, 1e-6, 1 - 1e-6)))
        return self._epoch(X, y, sample_weight)

    def _slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-np.maximum(outputs, -_WIDEST_LOGIT))) - targets

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(self._outputs(X))

    def predict(self, X: Any) -> np.ndarray:
        return (self._outputs(X) > 0).astype(int)


class NetworkRegressor(RegressorMixin, _Network):
    """Each of several targets is standardised by itself."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = np.asarray(y, float)
        y = np.ravel(y) if y.size == len(y) else y
        if not self.steps_:
            self.mean_ = np.average(y, 0, sample_weight)
            spread = np.sqrt(np.average((y - self.mean_) ** 2, 0, sample_weight))
            self.scale_ = np.where(spread > 0, spread, 1.0)
            self._begin(X.shape[1], np.zeros(np.size(self.mean_)))
        return self._epoch(X, ((y - self.mean_) / self.scale_).astype(np.float32), sample_weight)

    def _slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return outputs - targets.reshape(outputs.shape)

    def predict(self, X: Any) -> np.ndarray:
        return self.mean_ + self.scale_ * self._outputs(X).reshape(-1, *np.shape(self.mean_))
