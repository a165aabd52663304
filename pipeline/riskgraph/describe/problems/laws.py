"""The truth at some inputs: what can be drawn from it, what is best under it, and what a model loses."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special
from sklearn.pipeline import Pipeline

from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs, RowLoss
from riskgraph.describe.losses.resolve import as_losses
from riskgraph.describe.problems.checks import as_array, as_distribution
from riskgraph.errors import InputError, listed, refuse

MEAN_LOSSES, MEDIAN_LOSSES = ("squared", "rmse"), ("absolute",)
_MEND = "Pass a model fitted on a sample of this problem."


def row_loss(given: Any, task: str, classes: np.ndarray | None) -> RowLoss:
    values = np.ones(2) if classes is None else np.arange(len(classes))
    # This renames a user's function that is called "squared", so below a name can be trusted.
    losses = as_losses(given, Truth(task, values, classes=classes))
    if len(losses) > 1 or not isinstance(losses[0], RowLoss):
        way_out = "Use a loss such as 'zero_one' or 'squared'; estimate a score on a large sample."
        raise refuse("loss", "a single loss with one value a row", given, way_out)
    return losses[0]


def wants_mean(loss: RowLoss) -> bool:
    """Whether the best value to predict is the mean. If not, it is the median."""
    if loss.name not in MEAN_LOSSES + MEDIAN_LOSSES:
        rule = "'squared', 'rmse' or 'absolute' for the Bayes model of a regression"
        raise refuse("loss", rule, loss.name, "Work out its best prediction, and pass that model to risk.")
    return loss.name in MEAN_LOSSES


def lower_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of sorted `values`, under `weights` shaped (..., value)."""
    below = np.cumsum(weights, axis=-1)
    return values[(below >= below[..., -1:] / 2).argmax(axis=-1)]


class ConditionalMoments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray


class Law(Protocol):
    """The true distribution of the target at each of some inputs."""

    def conditional(self) -> Any: ...

    def draw(self, random: np.random.Generator) -> np.ndarray: ...

    def best(self, loss: RowLoss) -> np.ndarray: ...

    def losses(self, model: Any, X: Any, loss: RowLoss, random: np.random.Generator) -> np.ndarray:
        """For each input, the expected loss, or else an unbiased draw of it."""


def _expected(probabilities: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """What cannot happen costs nothing, even if its loss is infinite."""
    return (np.where(probabilities > 0, losses, 0) * probabilities).sum(axis=1)


@dataclass(frozen=True)
class _Discrete:
    probabilities: np.ndarray
    targets: np.ndarray

    def draw(self, random: np.random.Generator) -> np.ndarray:
        below = np.cumsum(self.probabilities, axis=1)
        return self.targets[(below > random.random((len(below), 1)) * below[:, -1:]).argmax(axis=1)]


class ClassLaw(_Discrete):
    def conditional(self) -> np.ndarray:
        return self.probabilities

    def best(self, loss: RowLoss) -> np.ndarray:
        if loss.facts.needs == "probability":
            return self.targets[self.probabilities.argmax(axis=1)]
        costs = self._by_class(loss, Outputs(np.arange(len(self.targets))[None]))
        risks = np.column_stack([_expected(self.probabilities, predicted) for predicted in costs])
        return self.targets[risks.argmin(axis=1)]

    def losses(self, model: Any, X: Any, loss: RowLoss, random: np.random.Generator) -> np.ndarray:
        outputs = predicted_classes(model, X, self.targets, loss.facts.needs)
        return _expected(self.probabilities, self._by_class(loss, outputs))

    def _by_class(self, loss: RowLoss, outputs: Outputs) -> np.ndarray:
        """Shaped (row, true class)."""
        rows = outputs.prediction.shape[1]
        truths = (
            Truth("classification", np.full(rows, code), classes=self.targets)
            for code in range(len(self.targets))
        )
        return np.column_stack([loss.rows(truth, outputs)[0] for truth in truths])


class ValueLaw(_Discrete):
    def conditional(self) -> ConditionalMoments:
        mean = self.probabilities @ self.targets
        return ConditionalMoments(
            mean, _expected(self.probabilities, np.square(self.targets - mean[:, None]))
        )

    def best(self, loss: RowLoss) -> np.ndarray:
        return self.conditional().mean if wants_mean(loss) else lower_median(self.targets, self.probabilities)

    def losses(self, model: Any, X: Any, loss: RowLoss, random: np.random.Generator) -> np.ndarray:
        predicted = predicted_values(model, X)
        by_value = [_value_losses(loss, np.full(len(predicted), value), predicted) for value in self.targets]
        return _expected(self.probabilities, np.column_stack(by_value))


def _value_losses(loss: RowLoss, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return loss.rows(Truth("regression", actual), Outputs(predicted[None]))[0]


@dataclass(frozen=True)
class NormalLaw:
    mean: np.ndarray
    variance: np.ndarray

    def conditional(self) -> ConditionalMoments:
        return ConditionalMoments(self.mean, self.variance)

    def draw(self, random: np.random.Generator) -> np.ndarray:
        return random.normal(self.mean, np.sqrt(self.variance))

    def best(self, loss: RowLoss) -> np.ndarray:
        wants_mean(loss)  # the median is the mean, but other losses are refused
        return self.mean

    def losses(self, model: Any, X: Any, loss: RowLoss, random: np.random.Generator) -> np.ndarray:
        predicted = predicted_values(model, X)
        miss = np.abs(predicted - self.mean)
        if loss.name in MEAN_LOSSES:
            return np.square(miss) + self.variance
        if loss.name not in MEDIAN_LOSSES:
            return _value_losses(loss, self.draw(random), predicted)
        scale = np.sqrt(2 * self.variance)
        with np.errstate(all="ignore"):
            folded = scale / np.sqrt(np.pi) * np.exp(-np.square(miss / scale)) + miss * special.erf(
                miss / scale
            )
        return np.where(scale > 0, folded, miss)


@dataclass(frozen=True)
class DensityLaw:
    log_density: np.ndarray

    def conditional(self) -> Any:
        raise _no_target()

    def draw(self, random: np.random.Generator) -> np.ndarray:
        raise _no_target()

    def best(self, loss: RowLoss) -> np.ndarray:
        return self.log_density

    def losses(self, model: Any, X: Any, loss: RowLoss, random: np.random.Generator) -> np.ndarray:
        return -predicted_log_density(model, X)


def _no_target() -> InputError:
    way_out = "A density has no target; bayes_model().score_samples(X) gives the true log density."
    return refuse("the problem's task", "classification or regression", "density", way_out)


def _ask(model: Any, method: str, X: Any) -> np.ndarray:
    if isinstance(model, type) or not hasattr(model, method):
        way_out = "Pass one that has it, or use another loss."
        raise refuse("fitted_model", f"a fitted model with {method}", model, way_out)
    # A model may change its input in place.
    return np.asarray(getattr(model, method)(X.copy()))


def _one_a_row(model: Any, method: str, X: Any) -> np.ndarray:
    answer, rows = _ask(model, method, X), count_rows(X)
    if answer.shape not in ((rows,), (rows, 1)):
        raise refuse(f"the shape that fitted_model's {method} returns", f"({rows},)", answer.shape, _MEND)
    return answer.reshape(rows)


def predicted_values(model: Any, X: Any) -> np.ndarray:
    return as_array("fitted_model's predictions", _one_a_row(model, "predict", X), None, _MEND)


def predicted_log_density(model: Any, X: Any) -> np.ndarray:
    if hasattr(model, "decision_function") or hasattr(model, "offset_"):
        way_out = "An outlier detector's scores are not log densities; use KernelDensity or GaussianMixture."
        raise refuse("fitted_model", "a density estimator", model, way_out)
    if (
        isinstance(model, Pipeline)
        and len(model) > 1
        and not np.array_equal(model[:-1].transform(X.copy()), X)
    ):
        way_out = "A pipeline gives the density of its transformed inputs; fit the estimator on X itself."
        raise refuse("fitted_model", "a density in the units of X", model, way_out)
    values = _one_a_row(model, "score_samples", X).astype(float)
    bad = ~(values < np.inf)
    if bad.any():
        raise refuse("fitted_model's score_samples", "log densities", values[bad][0].item(), _MEND)
    return values


def predicted_classes(model: Any, X: Any, classes: np.ndarray, needs: str) -> Outputs:
    if needs == "prediction":
        return Outputs(_positions("predictions", _one_a_row(model, "predict", X), classes)[None])
    answer = _ask(model, "predict_proba", X)
    # A model knows only the classes that its sample held.
    columns = _positions("classes_", np.asarray(getattr(model, "classes_", classes)), classes)
    argument = "fitted_model's probabilities"
    answer = as_array(argument, answer, (count_rows(X), len(columns)), _MEND)
    probability = np.zeros((len(answer), len(classes)))
    probability[:, columns] = as_distribution(argument, answer, axis=1)
    return Outputs(probability.argmax(axis=1)[None], probability[None])


def _positions(what: str, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    positions = np.full(len(labels), -1)
    for position, label in enumerate(classes.tolist()):
        positions[labels == label] = position
    if (positions < 0).any():
        rule = f"among the classes {listed(classes.tolist())}"
        raise refuse(f"fitted_model's {what}", rule, labels[positions < 0].tolist()[0], _MEND)
    return positions
