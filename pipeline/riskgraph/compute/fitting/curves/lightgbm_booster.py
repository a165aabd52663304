"""LightGBM round by round, on rows that are binned once for all the settings that bin them alike."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.utils import check_array

from riskgraph.compute.fitting.curves.training import MODEL_BYTES, Start, Training
from riskgraph.compute.fitting.paths.boosters import LightGBMPath
from riskgraph.compute.fitting.paths.lightgbm_bins import native_params, of_binning, with_class_weights
from riskgraph.compute.fitting.paused import Shared
from riskgraph.compute.fitting.threads import allowed_threads
from riskgraph.compute.fitting.uncut import Uncut, bytes_held, to_read
from riskgraph.describe.models.shared_path import Answers
from riskgraph.errors import is_whole
from riskgraph.estimators.inputs.frames import is_frame


class _Unbinned(NamedTuple):
    """What is kept beside the bins: a training frame's types, and the test sets, as matrices or uncut."""

    types: pd.Series | None
    tests: list[Any]


class _Trees(NamedTuple):
    """A booster, with how many trees it had after each round, and the wrapper that it answers for."""

    booster: Any
    after_round: list[int]
    estimator: Any

    def answers(self, step: int, test: Any) -> Answers:
        predict = partial(self.booster.predict, test, num_iteration=self.after_round[step - 1], num_threads=1)
        if not hasattr(self.estimator, "decision_function"):  # older releases have none
            return _answers(predict(), is_classifier(self.estimator))
        raw, settings = predict(raw_score=True), self.estimator.get_params()
        # A second pass through the trees is needed only where these change how their sum is read.
        is_usual = settings["boosting_type"] == "gbdt" and not settings.keys() & {
            "sigmoid",
            "boosting",
            "boost",
        }
        values = predict() if not is_usual else expit(raw) if raw.ndim == 1 else softmax(raw, axis=1)
        return {**_answers(values, True), "decision_function": raw}


class _OnFrames(NamedTuple):
    """Trees that take rows as their wrapper does, where the training rows have these `types`."""

    trees: _Trees
    types: pd.Series | None

    def __call__(self, step: int, test: Any) -> Answers:
        return self.trees.answers(step, _as_matrix(test, self.types))

    def learner_at(self, step: int) -> "_OnFrames":
        import lightgbm

        text = self.trees.booster.model_to_string(self.trees.after_round[step - 1])
        return self._replace(
            trees=self.trees._replace(booster=lightgbm.Booster(model_str=text), after_round=[])
        )

    def predict(self, test: Any) -> np.ndarray:
        return self.trees.booster.predict(_as_matrix(test, self.types), num_threads=allowed_threads().number)


class LightGBMTraining(Training):
    gives_positions = True

    @staticmethod
    def accepts(start: Start) -> bool:
        estimator = start.estimator
        if not isinstance(start.path, LightGBMPath) or not is_whole(estimator.random_state):
            return False
        if start.arguments.keys() - {"sample_weight", "categorical_feature"} or start.needs == "decision":
            return False
        if (types := _types(start.X)) is not None and not all(map(_is_numeric, types)):
            return False
        if not is_classifier(estimator):
            return estimator.class_weight is None
        classes = len(start.classes)
        return classes > 1 and estimator.objective in (None, "binary" if classes == 2 else "multiclass")

    def __init__(self, start: Start) -> None:
        import lightgbm

        self._steps, self._estimator = start.steps, start.estimator
        self._classes = start.classes if is_classifier(start.estimator) else None
        self._unbinned: _Unbinned = start.once("unbinned", lambda: _unbinned(start))
        params = native_params(start.estimator, self._classes)
        binning = repr([start.target, start.estimator.class_weight, of_binning(params)])
        train, self._tests = start.once(binning, lambda: self._binned(start, params))
        self._booster: Any = lightgbm.Booster(params, train)
        for number, test in enumerate(self._tests):
            self._booster.add_valid(test, str(number))
        # A round that finds no split adds no tree.
        self._trees_after_round: list[int] = []
        self.size = _booster_bytes(params, train, self._tests)

    def passes(self) -> Iterator[list[Answers]]:
        found: list[Answers] = []

        def read(values: np.ndarray, _: Any) -> tuple[str, float, bool]:
            found.append(_answers(values.copy(), self._classes is not None))
            return "", 0.0, False

        for step in self._steps:
            while len(self._trees_after_round) < step:
                self._booster.update()
                self._trees_after_round.append(self._booster.current_iteration())
            # The booster keeps its predictions for the test sets up to date, and shows them to a metric.
            found = []
            self._booster.eval_valid(read)
            yield found

    def answers_at(self, step: int) -> list[Answers]:
        trees = _Trees(self._booster, self._trees_after_round, self._estimator)
        return [trees.answers(step, test) for test in self._test_rows()]

    def learner_at(self, step: int) -> _OnFrames:
        trees = _Trees(self._booster, self._trees_after_round, self._estimator)
        return _OnFrames(trees, self._unbinned.types).learner_at(step)

    def model(self) -> Shared:
        import lightgbm

        text, types = self._booster.model_to_string(), self._unbinned.types
        trees = _Trees(lightgbm.Booster(model_str=text), list(self._trees_after_round), self._estimator)
        return Shared(_OnFrames(trees, types), len(text))

    def _test_rows(self) -> Iterator[Any]:
        types, tests = self._unbinned
        return (_as_matrix(test.cut(), types) if isinstance(test, Uncut) else test for test in tests)

    def _binned(self, start: Start, params: dict[str, Any]) -> Shared:
        import lightgbm

        types = self._unbinned.types
        weights = with_class_weights(start.estimator, start.y, start.arguments.get("sample_weight"))
        labels = start.y if self._classes is None else np.searchsorted(self._classes, start.y)
        columns: dict[str, Any] = {"categorical_feature": "auto"}
        if types is not None:
            unordered = [n for n, kind in enumerate(types) if getattr(kind, "ordered", None) is False]
            columns = {"categorical_feature": unordered, "feature_name": list(map(str, types.index))}
        if not isinstance(given := start.arguments.get("categorical_feature", "auto"), str):
            places = {name: place for place, name in enumerate(columns.get("feature_name", ()))}
            columns["categorical_feature"] = [places.get(each, each) for each in given]
        X = _as_matrix(to_read(start.X), types)
        # A value takes a byte, or two among many bins. A sparse one has its place too.
        each_row = 4 * X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
        each_row *= 1 if int(params.get("max_bin") or 255) < 256 else 2
        train = lightgbm.Dataset(X, labels, weight=weights, params=params, **columns).construct()
        del X  # before the test rows are cut
        tests = [train.create_valid(test, params=params).construct() for test in self._test_rows()]
        rows = sum(each.num_data() for each in (train, *tests))
        return Shared((train, tests), int(rows * (each_row + (8 if weights is None else 16))))


def _answers(values: np.ndarray, classifies: bool) -> Answers:
    if not classifies:
        return {"predict": values}
    if values.ndim == 2:
        return {"predict": values.argmax(axis=1), "predict_proba": values}
    others = 1 - values
    return {"predict": values > others, "predict_proba": np.column_stack([others, values])}


def _booster_bytes(params: dict[str, Any], train: Any, tests: list[Any]) -> int:
    """Its scores and gradients, its rows by leaf, and a histogram of every column for each leaf."""
    trees, rows, columns = params.get("num_class", 1), train.num_data(), train.num_feature()
    size = (32 + 16 * trees) * rows + 16 * trees * sum(test.num_data() for test in tests)
    share = float(params.get("bagging_fraction") or params["subsample"] or 1)
    if share <= 0.5:  # it then copies the bins of the rows that it draws
        size += int(share * rows * columns)
    return MODEL_BYTES + size + 16 * int(params["num_leaves"] or 31) * columns * min(255, rows // 3)


def _types(X: Any) -> pd.Series | None:
    """Of the columns, if the rows come in a pandas frame."""
    X = X.head() if isinstance(X, Uncut) else X
    return X.dtypes if isinstance(X, pd.DataFrame) else None


def _unbinned(start: Start) -> Shared:
    types = _types(start.X)
    tests = [test if isinstance(test, Uncut) else _as_matrix(test, types) for test in start.tests]
    return Shared(_Unbinned(types, tests), bytes_held(*tests))


def _as_matrix(X: Any, types: pd.Series | None) -> Any:
    """The rows as LightGBM would convert them at every fit, where the training rows have these `types`."""
    if types is None:
        return X if is_frame(X) else check_array(X, accept_sparse=True, ensure_all_finite=False)
    if set(types) in ({np.dtype(np.float64)}, {np.dtype(np.float32)}) and types.equals(X.dtypes):
        return X.to_numpy()

    def numbers(column: pd.Series, kind: Any) -> np.ndarray:
        if not isinstance(kind, pd.CategoricalDtype):
            return column.to_numpy(float, na_value=np.nan)
        codes = column.cat.set_categories(kind.categories).cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes)

    return np.column_stack(
        [numbers(column, kind) for (_, column), kind in zip(X.items(), types, strict=True)]
    )


def _is_numeric(kind: Any) -> bool:
    return isinstance(kind, pd.CategoricalDtype) or issubclass(kind.type, np.integer | np.bool_ | np.floating)
