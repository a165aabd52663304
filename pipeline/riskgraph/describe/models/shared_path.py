"""The interface for getting many values of one parameter from one computation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskgraph.errors import refuse

# What a fitted estimator's methods return for one test set, by the method's name.
Answers = Mapping[str, np.ndarray]


class SharedPath(ABC):
    """Predicts for several candidates that differ only in `parameter`, for less than their plain fits cost.

    A path must match the plain fits: labels exactly, values to 1e-7 relative. If it raises, every
    candidate gets a plain fit instead. Set `parameter` to the parameter's name, write `accepts` and
    `predict`, and pass an instance to `register_path`.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> class Quantiles(rg.SharedPath):
    ...     parameter = "quantile"
    ...
    ...     def accepts(self, estimator):
    ...         return type(estimator) is DummyRegressor and estimator.strategy == "quantile"
    ...
    ...     def predict(self, estimator, values, X, y, tests, weights):
    ...         if weights is not None:
    ...             return [None] * len(values)
    ...         return [[{"predict": np.full(len(t), q)} for t in tests] for q in np.quantile(y, values)]
    >>> X, y = np.zeros((5, 1)), np.arange(5.0)
    >>> Quantiles().predict(DummyRegressor(), [0.25, 0.5], X, y, [X[:2]], None)
    [[{'predict': array([1., 1.])}], [{'predict': array([2., 2.])}]]
    """

    parameter: str
    # Whether `y` may have a column for each of several targets.
    takes_several_targets = False

    @abstractmethod
    def accepts(self, estimator: Any) -> bool:
        """Whether this unfitted estimator, with all its settings, can take the path.

        Parameters
        ----------
        estimator : estimator
            A candidate, or the last step of its pipeline. Compare its type exactly, since a subclass may
            fit differently.

        Returns
        -------
        bool
            If False, the next path is asked.
        """

    @abstractmethod
    def predict(
        self,
        estimator: Any,
        values: Sequence[Any],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> Sequence[Sequence[Answers] | None]:
        """For each of `values`, and then each of `tests`, what the plain fit on `X` and `y` would answer.

        Parameters
        ----------
        estimator : estimator
            One of the candidates: unfitted, seeded and free to change.
        values : sequence
            The values of `parameter` that are wanted. Some may be invalid.
        X, y : array-like
            The training rows, after any earlier steps of a pipeline. They must not be changed.
        tests : sequence of array-like
            The rows to predict, in the same form as `X`. They must not be changed.
        weights : numpy.ndarray or None
            The training rows' weights, if the plain fit would get any.

        Returns
        -------
        list
            For each value, None if it needs a plain fit, or else a dict for each of `tests`. A dict holds
            `predict`, and also `predict_proba` and `decision_function` if the estimator has them. For a
            density it holds `score_samples` alone.
        """

    def leave_one_out(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, weights: np.ndarray | None
    ) -> np.ndarray | None:
        """Optional, for regressors outside a pipeline: each row's prediction by the fit on all others.

        Parameters
        ----------
        estimator : estimator
            One of the candidates: unfitted and free to change.
        values : sequence
            The values of `parameter` that are wanted.
        X, y : array-like
            All the rows. They must not be changed.
        weights : numpy.ndarray or None
            Their weights, if the plain fits would get any.

        Returns
        -------
        numpy.ndarray or None
            Shaped (value, row), or (value, row, target) for several, with NaN where the closed form would be
            inexact. None declines all.
        """
        return None


registered_paths: list[SharedPath] = []


def register_path(path: SharedPath) -> None:
    """Offer `path` to every later study in this process, ahead of the built-in paths.

    Parameters
    ----------
    path : SharedPath
        An instance. It is pickled to reach the workers.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> class Constants(rg.SharedPath):
    ...     parameter = "constant"
    ...
    ...     def accepts(self, estimator):
    ...         return type(estimator) is DummyRegressor and estimator.strategy == "constant"
    ...
    ...     def predict(self, estimator, values, X, y, tests, weights):
    ...         return [[{"predict": np.full(len(test), value)} for test in tests] for value in values]
    >>> rg.register_path(Constants())
    """
    if not isinstance(path, SharedPath) or not isinstance(getattr(path, "parameter", None), str):
        raise refuse(
            "path",
            "an instance of a SharedPath subclass that names its `parameter`",
            path,
            "Pass MyPath(), not the class.",
        )
    registered_paths.insert(0, path)
