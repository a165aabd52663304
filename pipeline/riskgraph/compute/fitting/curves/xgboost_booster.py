"""XGBoost round by round, on rows that are binned once for all the settings that bin them alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskgraph.compute.fitting.curves.training import MODEL_BYTES, Start, Training
from riskgraph.compute.fitting.paths.boosters import XGBoostPath
from riskgraph.compute.fitting.paths.common import is_one_of
from riskgraph.compute.fitting.paused import Shared
from riskgraph.compute.fitting.uncut import to_read
from riskgraph.describe.data.features import count_rows
from riskgraph.describe.models.shared_path import Answers
from riskgraph.errors import is_whole

_SHARES_DRAWN = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
_OF_MATRIX = ("missing", "enable_categorical", "feature_types")


class XGBoostTraining(Training):
    @staticmethod
    def accepts(start: Start) -> bool:
        if not isinstance(start.path, XGBoostPath) or start.arguments.keys() - {"sample_weight"}:
            return False
        settings = start.estimator.get_params()
        is_binned = is_one_of(settings["tree_method"], None, "auto", "hist")
        if not (
            is_binned and is_one_of(settings["device"], None, "cpu") and is_whole(settings["random_state"])
        ):
            return False
        if any(settings.get(name) is not None for name in ("feature_weights", "updater")):
            return False
        if not is_classifier(start.estimator):
            return True
        classes = len(start.classes if start.y.ndim == 1 else np.unique(start.y))
        objectives = ("binary:logistic",) if classes == 2 else ("binary:logistic", "multi:softprob")
        return classes > 1 and is_one_of(settings["objective"], *objectives)

    def __init__(self, start: Start) -> None:
        import xgboost

        self._steps, self._verbosity = start.steps, start.estimator.verbosity
        estimator, params = start.estimator, start.estimator.get_xgb_params()
        self._read = (
            _of_numbers if not is_classifier(estimator) else _of_labels if start.y.ndim > 1 else _of_classes
        )
        self._options = {name: getattr(estimator, name) for name in _OF_MATRIX} | {
            "nthread": estimator.n_jobs
        }
        if is_classifier(estimator) and (classes := len(start.classes)) > 2:
            params |= {"objective": "multi:softprob", "num_class": classes}
        self.can_go_on = may_pause(estimator)
        binning = repr(
            ["xgboost", start.target, *(getattr(estimator, name) for name in ("max_bin", *_OF_MATRIX))]
        )
        self._train, self._tests = start.once(binning, lambda: self._matrices(start))
        self._booster = xgboost.Booster(params, [self._train, *self._tests])
        trees = params.get("num_class", 1) * start.y[0].size
        nodes = 2 ** min(params.get("max_depth") or 6, 12)
        histograms = 16 * nodes * self._train.num_col() * (estimator.max_bin or 256)
        self.size = MODEL_BYTES + (24 + 16 * trees) * len(start.y) + histograms

    def passes(self) -> Iterator[list[Answers]]:
        import xgboost

        done = 0
        for step in self._steps:
            # A booster would leave its verbosity to the whole thread.
            with xgboost.config_context(verbosity=self._verbosity):
                for iteration in range(done, step):
                    self._booster.update(self._train, iteration)
            done = step
            yield self.answers_at(step)

    def answers_at(self, step: int) -> list[Answers]:
        """The booster keeps its latest predictions for each test set, and adds only the newer trees."""
        predict, rounds = self._booster.predict, (0, step)
        return [
            self._read(predict(each, iteration_range=rounds, validate_features=False)) for each in self._tests
        ]

    def model(self) -> Shared:
        import xgboost

        booster, options, read = self._booster.copy(), self._options, self._read

        def answers(step: int, test: Any) -> Answers:
            rows = xgboost.DMatrix(test, **options)
            return read(booster.predict(rows, iteration_range=(0, step), validate_features=False))

        return Shared(answers, 2 * len(booster.save_raw()))

    def _matrices(self, start: Start) -> Shared:
        """As the wrapper makes them. Test rows are not binned, as a plain fit does not bin them."""
        import xgboost

        estimator, options, X = start.estimator, self._options, to_read(start.X)
        targets = {"label": start.y, "weight": start.arguments.get("sample_weight")}
        train: xgboost.DMatrix
        try:
            train = xgboost.QuantileDMatrix(X, max_bin=estimator.max_bin, **options, **targets)
            each_value = 2 if (estimator.max_bin or 256) <= 256 else 4
        except TypeError:  # it takes fewer kinds of container
            train, each_value = xgboost.DMatrix(X, **options, **targets), 12
        del X
        # The quantile objective checks the labels' shape on every matrix that the booster holds.
        tests = [
            xgboost.DMatrix(test, np.zeros((count_rows(test), *start.y.shape[1:])), **options)
            for test in map(to_read, start.tests)
        ]
        size = each_value * train.num_nonmissing() + 8 * sum(test.num_nonmissing() for test in tests)
        return Shared((train, tests), size + 16 * sum(each.num_row() for each in (train, *tests)))


def may_pause(estimator: Any) -> bool:
    """All the boosters of a thread draw from one generator, which a setting seeds anew in each round."""
    params = estimator.get_xgb_params()
    draws = any(params.get(name) not in (None, 1) for name in _SHARES_DRAWN)
    return not draws or params.get("seed_per_iteration") in (True, "true")


def _of_numbers(values: np.ndarray) -> Answers:
    return {"predict": values}


def _of_labels(values: np.ndarray) -> Answers:
    return {"predict": values > 0.5, "predict_proba": values}


def _of_classes(values: np.ndarray) -> Answers:
    probabilities = values if values.ndim == 2 else np.column_stack([1 - values, values])
    return {"predict": probabilities.argmax(axis=1), "predict_proba": probabilities}
