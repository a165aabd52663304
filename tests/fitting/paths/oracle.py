"""Plain scikit-learn fits, and the rows on which the paths are held to them."""

import pickle
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from riskgraph.compute.fitting.paths import BUILT_IN_PATHS

METHODS = ("predict", "predict_proba", "decision_function")
LABELS = np.array(["pear", "apple", "quince", "fig"], dtype=object)
DENSE_FORMS = ("array", "fortran", "frame")
ALL_FORMS = (*DENSE_FORMS, "float32", "csr", "csc")
FEATURES = ("normal", "whole", "levels", "copies")


def examples(count):
    return settings(
        max_examples=count, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
    )


@dataclass
class Problem:
    X: Any
    y: np.ndarray
    tests: list
    weights: np.ndarray | None = None


def make_problem(
    *, seed=0, rows=60, columns=4, classes=0, text=False, features="normal", form="array", weights=None
):
    """A training set and two test sets. With no classes, the target is a number."""
    rng = np.random.default_rng(seed)
    X = _features(rng, features, (rows + 21, columns))
    signal = (X[:, 0] - X[:, 0].mean()) / (X[:, 0].std() or 1) + rng.normal(size=len(X))
    y = signal[:rows]
    if classes:
        codes = y.argsort().argsort() * classes // rows
        # Gaps in the numbers stand for classes missing from the training rows.
        y = LABELS[codes] if text else 3 * codes + 1
    row_weights = None if weights is None else rng.uniform(0.2, 3, rows)
    if weights == "zeros":
        row_weights[1::4] = 0
    train, *tests = (_in_form(part, form) for part in np.split(X, [rows, rows + 20]))
    return Problem(train, y, tests, row_weights)


def problems(
    *,
    classify,
    rows=(30, 70),
    columns=(1, 3, 6),
    features=FEATURES,
    forms=ALL_FORMS,
    weights=(None, "positive", "zeros"),
):
    return st.builds(
        make_problem,
        seed=st.integers(0, 10_000),
        rows=st.integers(*rows),
        columns=st.sampled_from(columns),
        classes=st.integers(2, 4) if classify else st.just(0),
        text=st.booleans(),
        features=st.sampled_from(features),
        form=st.sampled_from(forms),
        weights=st.sampled_from(weights),
    )


def sizes(largest):
    return st.lists(st.integers(1, largest), min_size=1, max_size=4)


def path_for(estimator):
    return next((path for path in BUILT_IN_PATHS if path.accepts(estimator)), None)


def shared_answers(estimator, values, problem):
    """The path's answers, after checking that it left the rows as they were."""
    before = _fingerprint(problem)
    answers = path_for(estimator).predict(
        clone(estimator), values, problem.X, problem.y, problem.tests, problem.weights
    )
    assert _fingerprint(problem) == before
    assert len(answers) == len(values)
    return answers


def grid_of(**values):
    return list(ParameterGrid(values))


def grid_answers(estimator, settings, problem):
    """As `shared_answers`, for settings of several parameters."""
    before, path = _fingerprint(problem), path_for(estimator)
    inputs = problem.X, problem.y, problem.tests, problem.weights
    batches = path.predict_grid(clone(estimator), settings, *inputs)
    found = {place: answers for batch in batches for place, answers in batch.items()}
    assert _fingerprint(problem) == before
    return [found.get(place) for place in range(len(settings))]


def plain_answers(estimator, value, problem):
    return _plain_answers(estimator, {path_for(estimator).parameter: value}, problem)


def _plain_answers(estimator, setting, problem):
    problem = deepcopy(problem)
    fitted = clone(estimator).set_params(**setting)
    fitted.fit(
        problem.X, problem.y, **({} if problem.weights is None else {"sample_weight": problem.weights})
    )
    return [
        {method: getattr(fitted, method)(test) for method in METHODS if hasattr(fitted, method)}
        for test in problem.tests
    ]


def taken_values(estimator, values, problem):
    """The values that the path answers, each checked against its plain fit."""
    taken = []
    for value, by_test in zip(values, shared_answers(estimator, values, problem), strict=True):
        if by_test is None:
            continue
        taken.append(value)
        _assert_all_match(by_test, plain_answers(estimator, value, problem))
    return taken


def taken_settings(estimator, settings, problem):
    """As `taken_values`. The last must also get the very same answers when it comes alone."""
    taken, answers = [], grid_answers(estimator, settings, problem)
    for setting, by_test in zip(settings, answers, strict=True):
        if by_test is not None:
            taken.append(setting)
            _assert_all_match(by_test, _plain_answers(estimator, setting, problem))
    np.testing.assert_equal(grid_answers(estimator, settings[-1:], problem), answers[-1:])
    return taken


def _assert_all_match(by_path, by_plain_fit):
    for shared, plain in zip(by_path, by_plain_fit, strict=True):
        assert shared.keys() == plain.keys()
        for method in plain:
            assert_matches(shared[method], plain[method])


def assert_all_taken(estimator, values, problem):
    assert taken_values(estimator, values, problem) == list(values)


def assert_matches(shared, plain):
    assert shared.shape == plain.shape
    if plain.dtype.kind == "f":
        np.testing.assert_allclose(shared, plain, rtol=0, atol=1e-7 * np.abs(plain).max() + 1e-15)
    else:
        np.testing.assert_array_equal(shared, plain)


def assert_independent_of_other_values(estimator, values, problem):
    for value, together in zip(values, shared_answers(estimator, values, problem), strict=True):
        (alone,) = shared_answers(estimator, [value], problem)
        np.testing.assert_equal(alone, together)


def _features(rng, kind, shape):
    X = rng.normal(size=shape)
    match kind:
        case "whole":
            return rng.integers(0, 3, shape).astype(float)
        case "levels":
            return rng.integers(0, 3, shape) * 0.3 - 0.1
        case "copies":
            return X[rng.integers(0, len(X) // 4, len(X))]
        case "units":
            return X * np.logspace(-3, 6, shape[1])
        case "collinear":
            return X[:, :1] + X * 10.0 ** rng.integers(-9, -1)
        case "offset":
            return X + 10.0 ** rng.integers(2, 12)
    return X


def _in_form(X, form):
    match form:
        case "fortran":
            return np.asfortranarray(X)
        case "frame":
            return pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x")
        case "float16" | "float32":
            return X.astype(form)
        case "csr" | "csc":
            return sparse.csr_array(X).asformat(form)
    return X


def _fingerprint(problem):
    def content(part):
        if sparse.issparse(part):
            return part.data.tolist(), part.indices.tolist()
        return np.asarray(part).tolist()

    return pickle.dumps([content(part) for part in (problem.X, problem.y, problem.weights, *problem.tests)])
