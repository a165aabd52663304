"""Tries a loss of the user's own on made-up predictions, and refuses one that cannot judge them."""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.errors import InputError, listed

_FEW_ROWS = 200

_log = logging.getLogger("riskgraph")


def check_tells_apart(loss: Loss, truth: Truth, given: str | None = None, reads_truth: bool = False) -> None:
    """`given` says what its function gets, if not labels or numbers. If it `reads_truth`, that must matter.

    A sound score may rate perfect and opposite predictions alike, as mutual information does, or count only
    a few rows. So it is refused only if no other predictions move it either, on all the rows.
    """
    if truth.task not in loss.tasks or (len(truth) <= 2 and not truth.class_count):
        return  # two numbers, which stand for a simulated problem's target, prove nothing
    some = np.random.default_rng(0).permutation(len(truth))[:_FEW_ROWS]
    for values in truth.values[some], truth.values:
        values = np.concatenate([np.arange(truth.class_count, dtype=values.dtype), values])
        tried = replace(truth, values=values, weights=None if truth.weights is None else np.ones(len(values)))
        with warnings.catch_warnings(action="ignore"):
            if _may_judge(loss, tried, reads_truth):
                return
    if given is None:
        kind = f"labels, which are {listed(truth.class_names)}" if truth.class_count else "numbers"
        given = f"the true and the predicted {kind}. Check what it compares them with"
    raise InputError(
        f"The loss {loss.name!r} must tell perfect predictions from opposite ones; it gives the same for "
        f"both. It is given {given}."
    )


def _may_judge(loss: Loss, truth: Truth, by_truth_too: bool) -> bool:
    if not _may_differ(loss, ((truth, _outputs(truth, each)) for each in _guesses(truth))):
        return False
    perfect = _outputs(truth, truth.values)
    other_truths = ((replace(truth, values=each), perfect) for each in _guesses(truth))
    return not by_truth_too or _may_differ(loss, other_truths)


def _may_differ(loss: Loss, trials: Iterator[tuple[Truth, Outputs]]) -> bool:
    """Made-up values may be out of a loss's range. If the first two are, real ones must show any fault."""
    risks = []
    for trial in trials:
        try:
            risks.append(loss.risks(*trial))
        except Exception as error:  # the user's function may raise anything
            _log.info("The loss %r refused made-up predictions: %s", loss.name, error)
            if len(risks) < 2:
                return True
        if not np.allclose(risks[-1], risks[0], rtol=1e-12, atol=0, equal_nan=True):
            return True
    return False


def _guesses(truth: Truth) -> Iterator[np.ndarray]:
    """The perfect predictions, the opposite ones, and then others."""
    values, classes = truth.values, truth.class_count
    yield values
    yield (values + 1) % classes if classes else values.max() + values.min() - values
    yield np.random.default_rng(1).permutation(values)
    far = 1e6 * (1 + np.abs(values).max())
    for constant in range(classes) if classes else (values.mean(), far, -far):
        yield np.full(len(values), constant, dtype=values.dtype if classes else float)


def _outputs(truth: Truth, prediction: np.ndarray) -> Outputs:
    """From barely sure to all but certain, so that any cut falls among them."""
    if not truth.class_count:
        return Outputs(prediction[None])
    margins = np.random.default_rng(2).permutation(np.geomspace(0.01, 30, len(truth)))
    decision = margins[:, None] * np.where(prediction[:, None] == np.arange(truth.class_count), 0.5, -0.5)
    probability = np.exp(decision) / np.exp(decision).sum(axis=1, keepdims=True)
    decision = decision[:, 1] - decision[:, 0] if truth.class_count == 2 else decision
    return Outputs(prediction[None], probability[None], decision[None])
