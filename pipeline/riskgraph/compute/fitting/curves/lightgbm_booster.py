"""LightGBM round by round, on rows that are binned once for all the settings that bin them alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight

from riskgraph.compute.fitting.curves.training import MODEL_BYTES, Start, Training, bytes_of
from riskgraph.compute.fitting.paths.boosters import LightGBMPath
from riskgraph.describe.models.shared_path import Answers
from riskgraph.errors import is_whole
from riskgraph.estimators.inputs.frames import is_frame

# What only its scikit-learn wrapper reads.
_OF_WRAPPER = ("importance_type", "n_estimators", "class_weight")
# These play no part in binning. Any other setting is taken to.
_AFTER_BINNING = frozenset(
    {"learning_rate", "num_leaves", "max_depth", "reg_alpha", "reg_lambda", "min_split_gain", "path_smooth"}
    | {"min_child_weight", "subsample", "subsample_freq", "colsample_bytree", "extra_trees", "cat_smooth"}
    | {"feature_fraction", "bagging_fraction", "bagging_freq", "lambda_l1", "lambda_l2", "cat_l2"}
)


class LightGBMTraining(Training):
    @staticmethod
    def accepts(start: Start) -> bool:
        estimator = start.estimator
        if not isinstance(start.path, LightGBMPath) or not is_whole(estimator.random_state):
            return False
        if start.arguments.keys() - {"sample_weight", "categorical_feature"} or start.needs == "decision":
            return False
        if isinstance(start.X, pd.DataFrame) and not all(map(_is_numeric, start.X.dtypes)):
            return False
        if not is_classifier(estimator):
            return estimator.class_weight is None
        classes = len(np.unique(start.y))
        return classes > 1 and estimator.objective in (None, "binary" if classes == 2 else "multiclass")

    def __init__(self, start: Start) -> None:
        import lightgbm

        super().__init__(start)
        self._classes = np.unique(start.y) if is_classifier(start.estimator) else None
        self._X, *self._test_rows = start.once("rows", lambda: _as_rows(start.X, start.tests), self.size)
        params = self._params()
        binning = repr([start.estimator.class_weight, _of_binning(params)])
        train, self._tests = start.once(binning, lambda: self._binned(params), self.size // 4)
        self._booster: Any = lightgbm.Booster(params, train)
        for number, test in enumerate(self._tests):
            self._booster.add_valid(test, str(number))
        # A round that finds no split adds no tree.
        self._trees_after_round: list[int] = []
        self.size = MODEL_BYTES + 40 * len(start.y) * params.get("num_class", 1) + bytes_of(start.X) // 8

    def passes(self) -> Iterator[list[Answers]]:
        found: list[Answers] = []

        def read(values: np.ndarray, _: Any) -> tuple[str, float, bool]:
            found.append(self._answers(values.copy()))
            return "", 0.0, False

        for step in self.start.steps:
            while len(self._trees_after_round) < step:
                self._booster.update()
                self._trees_after_round.append(self._booster.current_iteration())
            # The booster keeps its predictions for the test sets up to date, and shows them to a metric.
            found = []
            self._booster.eval_valid(read)
            yield found

    def answers_at(self, step: int) -> list[Answers]:
        trees, by_test = self._trees_after_round[step - 1], []
        for test in self._test_rows:
            answers = self._answers(self._booster.predict(test, num_iteration=trees, num_threads=1))
            if hasattr(self.start.estimator, "decision_function"):  # older releases have none
                scores = self._booster.predict(test, num_iteration=trees, num_threads=1, raw_score=True)
                answers = {**answers, "decision_function": scores}
            by_test.append(answers)
        return by_test

    def _answers(self, values: np.ndarray) -> Answers:
        if self._classes is None:
            return {"predict": values}
        probabilities = values if values.ndim == 2 else np.column_stack([1 - values, values])
        return {"predict": self._classes[probabilities.argmax(axis=1)], "predict_proba": probabilities}

    def _params(self) -> dict[str, Any]:
        """What the wrapper would train with, less any metric."""
        settings = self.start.estimator.get_params()
        params = {name: value for name, value in settings.items() if name not in _OF_WRAPPER}
        if self._classes is None:
            return params | {"metric": "None", "objective": params["objective"] or "regression"}
        if len(self._classes) == 2:
            return params | {"metric": "None", "objective": "binary"}
        return params | {"metric": "None", "objective": "multiclass", "num_class": len(self._classes)}

    def _binned(self, params: dict[str, Any]) -> tuple[Any, list[Any]]:
        import lightgbm

        start = self.start
        weights = start.arguments.get("sample_weight")
        if start.estimator.class_weight is not None:
            by_class = compute_sample_weight(start.estimator.class_weight, start.y)
            weights = by_class if weights is None else weights * by_class
        labels = start.y if self._classes is None else np.searchsorted(self._classes, start.y)
        columns: dict[str, Any] = {"categorical_feature": "auto"}
        if isinstance(start.X, pd.DataFrame):
            unordered = [
                n for n, kind in enumerate(start.X.dtypes) if getattr(kind, "ordered", None) is False
            ]
            columns = {"categorical_feature": unordered, "feature_name": list(map(str, start.X.columns))}
        if not isinstance(given := start.arguments.get("categorical_feature", "auto"), str):
            places = {name: place for place, name in enumerate(columns.get("feature_name", ()))}
            columns["categorical_feature"] = [places.get(each, each) for each in given]
        train = lightgbm.Dataset(self._X, labels, weight=weights, params=params, **columns).construct()
        return train, [train.create_valid(test, params=params).construct() for test in self._test_rows]


def _of_binning(params: dict[str, Any]) -> list[tuple[str, Any]]:
    """Unless it is told not to, LightGBM drops the features that leaves of the least size cannot split."""
    ignored = _AFTER_BINNING | ({"min_child_samples"} if params.get("feature_pre_filter") is False else set())
    return sorted((name, value) for name, value in params.items() if name not in ignored)


def _as_rows(X: Any, tests: list[Any]) -> list[Any]:
    """The training rows and then each test set, as LightGBM would convert them at every fit."""
    if not is_frame(X):
        return [check_array(each, accept_sparse=True, ensure_all_finite=False) for each in (X, *tests)]
    if not isinstance(X, pd.DataFrame):
        return [X, *tests]

    def numbers(column: pd.Series, kind: Any) -> np.ndarray:
        if not isinstance(kind, pd.CategoricalDtype):
            return column.to_numpy(float, na_value=np.nan)
        codes = column.cat.set_categories(kind.categories).cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes)

    return [
        np.column_stack(
            [numbers(column, kind) for (_, column), kind in zip(each.items(), X.dtypes, strict=True)]
        )
        for each in (X, *tests)
    ]


def _is_numeric(kind: Any) -> bool:
    return isinstance(kind, pd.CategoricalDtype) or issubclass(kind.type, np.integer | np.bool_ | np.floating)
