"""What a fitted model says about some inputs, checked."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from riskgraph.describe.data.features import count_rows
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.problems.checks import as_array, as_distribution
from riskgraph.errors import listed, refuse

_MEND = "Pass a model fitted on a sample of this problem."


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
