"""LightGBM without its scikit-learn wrapper, which would bin the rows again for every fit."""

from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight

from riskgraph.compute.fitting.paths.common import is_one_of, logistic_probabilities, winning_labels
from riskgraph.describe.models.shared_path import Answers
from riskgraph.errors import is_whole

# What only its scikit-learn wrapper reads.
_OF_WRAPPER = ("importance_type", "n_estimators", "class_weight")
# These play no part in binning. Any other setting is taken to.
AFTER_BINNING = frozenset(
    {"learning_rate", "num_leaves", "max_depth", "reg_alpha", "reg_lambda", "min_split_gain", "path_smooth"}
    | {"min_child_weight", "subsample", "subsample_freq", "colsample_bytree", "extra_trees", "cat_smooth"}
    | {"feature_fraction", "bagging_fraction", "bagging_freq", "lambda_l1", "lambda_l2", "cat_l2"}
)


def native_params(estimator: Any, classes: np.ndarray | None) -> dict[str, Any]:
    """What the wrapper would train with, less any metric."""
    params = {name: value for name, value in estimator.get_params().items() if name not in _OF_WRAPPER}
    if classes is None:
        return params | {"metric": "None", "objective": params["objective"] or "regression"}
    if len(classes) == 2:
        return params | {"metric": "None", "objective": "binary"}
    return params | {"metric": "None", "objective": "multiclass", "num_class": len(classes)}


def of_binning(params: dict[str, Any]) -> list[tuple[str, Any]]:
    """Unless it is told not to, LightGBM drops the features that leaves of the least size cannot split."""
    ignored = AFTER_BINNING | ({"min_child_samples"} if params.get("feature_pre_filter") is False else set())
    return sorted((name, value) for name, value in params.items() if name not in ignored)


def with_class_weights(estimator: Any, y: Any, weights: np.ndarray | None) -> np.ndarray | None:
    """The rows' weights, as the wrapper would pass them on."""
    if estimator.class_weight is None:
        return weights
    by_class = compute_sample_weight(estimator.class_weight, y)
    return by_class if weights is None else weights * by_class


class Bins:
    """Trains boosters on one training set, which it bins again only for a setting that bins it otherwise."""

    def __init__(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> None:
        self._X, self._y, self._classes = _checked(X), y, None
        if is_classifier(estimator):
            self._classes, self._y = np.unique(y, return_inverse=True)
        self._weights, self._binning = with_class_weights(estimator, y, weights), ""
        self._dataset: Any = None

    @staticmethod
    def accepts(estimator: Any, X: Any, y: Any) -> bool:
        """Whether the wrapper would do no more than this does."""
        if not (isinstance(X, np.ndarray | pd.DataFrame) or sparse.issparse(X)) or len(y) < 2:
            return False
        is_seed = estimator.random_state is None or is_whole(estimator.random_state)
        if not (is_seed and is_whole(estimator.n_jobs)) or "sigmoid" in estimator.get_params():
            return False
        if not is_classifier(estimator):
            return estimator.class_weight is None
        return is_one_of(estimator.objective, None, "binary" if len(np.unique(y)) == 2 else "multiclass")

    def answers(self, estimator: Any, sizes: list[int], tests: list[Any]) -> dict[int, list[Answers]]:
        """For each of the ascending `sizes`, and each test set."""
        import lightgbm

        params = native_params(estimator, self._classes)
        params["metric"] = estimator.get_params().get("metric", "None")  # it may be one that is refused
        if estimator.n_jobs < 0:
            params["n_jobs"] = max(1, joblib.cpu_count() + 1 + estimator.n_jobs)
        if (binning := repr(of_binning(params))) != self._binning:
            self._dataset = lightgbm.Dataset(self._X, self._y, weight=self._weights, params=params)
            self._binning = binning
        booster: Any = lightgbm.Booster(params, self._dataset)
        after_round = []
        for _ in range(sizes[-1]):
            booster.update()
            after_round.append(booster.current_iteration())  # a round that finds no split adds no tree

        def answer(size: int, test: Any) -> Answers:
            options = {"num_iteration": after_round[size - 1], "num_threads": params["n_jobs"]}
            if self._classes is None:
                return {"predict": booster.predict(test, **options)}
            scores = booster.predict(test, raw_score=True, **options)
            return classified(estimator, self._classes, scores, logistic_probabilities(scores))

        tests = list(map(_checked, tests))
        return {size: [answer(size, test) for test in tests] for size in sizes}


def classified(estimator: Any, classes: np.ndarray, scores: np.ndarray, probabilities: np.ndarray) -> Answers:
    answers = {"predict": winning_labels(classes, probabilities), "predict_proba": probabilities}
    if hasattr(type(estimator), "decision_function"):  # older releases have none
        answers["decision_function"] = scores
    return answers


def _checked(X: Any) -> Any:
    return X if isinstance(X, pd.DataFrame) else check_array(X, accept_sparse=True, ensure_all_finite=False)
