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
    candidate gets a plain fit instead.
    """

    parameter: str

    @abstractmethod
    def accepts(self, estimator: Any) -> bool:
        """Whether this unfitted estimator, with all its settings, can take the path.

        Compare `type(estimator)` exactly, since a subclass may fit differently.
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

        An answer holds `predict`, and also `predict_proba` and `decision_function` if the estimator has
        them (for a density, `score_samples` alone). Give None for a value that needs a plain fit.
        `estimator` is unfitted, seeded and free to change; the rows are shared, and must not be changed.
        """

    def leave_one_out(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, weights: np.ndarray | None
    ) -> np.ndarray | None:
        """Optional, for regressors: each row's prediction by the fit on all others, shaped (value, row).

        NaN marks a cell that needs a plain fit.
        """
        return None


registered_paths: list[SharedPath] = []


def register_path(path: SharedPath) -> None:
    """Offer `path` to every later study in this process, ahead of the built-in paths."""
    if not isinstance(path, SharedPath) or not isinstance(getattr(path, "parameter", None), str):
        raise refuse(
            "path",
            "an instance of a SharedPath subclass that names its `parameter`",
            path,
            "Pass MyPath(), not the class.",
        )
    registered_paths.insert(0, path)
