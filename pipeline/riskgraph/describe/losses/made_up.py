"""Made-up predictions, on which a user's loss is tried before any fit."""

from collections.abc import Iterator

import numpy as np

from riskgraph.describe.data.targets import SEVERAL_LABELS, Truth
from riskgraph.describe.losses.base import Outputs


def guesses(truth: Truth) -> Iterator[np.ndarray]:
    """The perfect predictions, the opposite ones, and then others."""
    values, classes = truth.kind.perfect(truth), truth.class_count
    yield values
    yield (values + 1) % classes if classes else values.max() + values.min() - values
    yield np.random.default_rng(1).permutation(values)
    far = 1e6 * (1 + np.abs(values).max())
    constants = range(classes or 2) if values.dtype.kind == "i" else (values.mean(), far, -far)
    for constant in constants:
        yield np.full(values.shape, constant, dtype=values.dtype)


def outputs_for(truth: Truth, prediction: np.ndarray) -> Outputs:
    """From barely sure to all but certain, so that any cut falls among them."""
    margins = np.random.default_rng(2).permutation(np.geomspace(0.01, 30, len(truth)))
    if truth.horizons is not None:
        return Outputs(prediction[None], 0.1 + 0.8 * (-prediction[None, :, None] > truth.horizons))
    if truth.kind is SEVERAL_LABELS:
        decision = margins[:, None] * (prediction[None] - 0.5)
        return Outputs(prediction[None], 1 / (1 + np.exp(-decision)), decision)
    if not truth.class_count:
        return Outputs(prediction[None])
    decision = margins[:, None] * np.where(prediction[:, None] == np.arange(truth.class_count), 0.5, -0.5)
    probability = np.exp(decision) / np.exp(decision).sum(axis=1, keepdims=True)
    decision = decision[:, 1] - decision[:, 0] if truth.class_count == 2 else decision
    return Outputs(prediction[None], probability[None], decision[None])


def made_up_outputs(truth: Truth) -> Outputs:
    """Outputs of every kind, some right and some wrong."""
    prediction = truth.kind.perfect(truth).copy()
    prediction[::2] = np.roll(prediction, 1, axis=0)[::2]
    if prediction.dtype.kind == "f":
        # Inside the target's range, since a deviance allows a count of 0 but no such prediction.
        prediction = (prediction + truth.kind.perfect(truth).mean(axis=0)) / 2
    return outputs_for(truth, prediction)
