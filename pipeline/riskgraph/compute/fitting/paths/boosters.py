"""All sizes of LightGBM, XGBoost and the CatBoost preset from the longest fit."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from riskgraph.compute.fitting.paths.common import is_count, is_exactly, is_one_of, logistic_probabilities
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath, is_plain_target
from riskgraph.compute.fitting.paths.grid import Batch, GridPath
from riskgraph.compute.fitting.paths.lightgbm_bins import AFTER_BINNING, Bins, classified, of_binning
from riskgraph.describe.models.search import Params
from riskgraph.describe.models.shared_path import Answers
from riskgraph.estimators.iterates import LIGHTGBM_ROUNDS, OWN_STOPPING

# Extra keywords, under all their aliases, that override the size or a setting that `accepts` checks.
OVERRIDING_KEYWORDS = frozenset(
    LIGHTGBM_ROUNDS
    | OWN_STOPPING
    | {"boosting", "boost", "objective_type", "app", "application", "loss"}
    | {"callbacks", "pred_early_stop"}
)
# With any of these, a round may change earlier trees, or depend on the number of rounds.
INEXACT_SETTINGS = (
    "callbacks",
    "early_stopping_rounds",
    "process_type",
    "rate_drop",
    "one_drop",
    "skip_drop",
)
# CatBoost chooses any of these that is unset by the number of iterations.
_NEEDED = frozenset({"learning_rate", "boosting_type", "leaf_estimation_iterations", "max_ctr_complexity"})
# Of its many other settings, some rescale earlier trees or stop the training. These do neither.
_HARMLESS = frozenset(
    {"iterations", "depth", "max_depth", "l2_leaf_reg", "reg_lambda", "rsm", "colsample_bylevel", "subsample"}
    | {"random_strength", "bagging_temperature", "bootstrap_type", "border_count", "max_bin", "grow_policy"}
    | {"min_data_in_leaf", "min_child_samples", "max_leaves", "num_leaves", "one_hot_max_size", "nan_mode"}
    | {"loss_function", "class_weights", "auto_class_weights", "scale_pos_weight", "leaf_estimation_method"}
    | {"random_seed", "random_state", "thread_count", "verbose", "allow_writing_files"}
)


class LongestFit(NamedTuple):
    estimator: Any
    # A round that finds no split adds no tree, though a later round on other rows or columns may.
    iterations_after_round: list[int]


class LightGBMPath(GridPath, EnsemblePath):
    """Its other parameters each take a fit, but share the bins."""

    other_parameters = (*sorted(AFTER_BINNING), "min_child_samples")

    def accepts(self, estimator: Any) -> bool:
        if not is_exactly(estimator, "lightgbm", "LGBMClassifier", "LGBMRegressor"):
            return False
        settings = estimator.get_params()
        return (
            is_one_of(settings["boosting_type"], "gbdt", "goss")
            and not callable(settings["objective"])
            and OVERRIDING_KEYWORDS.isdisjoint(settings)
        )

    def predict_grid(
        self,
        estimator: Any,
        settings: Sequence[Params],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> Iterator[Batch]:
        if not is_plain_target(estimator, y):
            return
        # Those that bin alike come together, since only one binning is held.
        lines: defaultdict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        for place, setting in enumerate(settings):
            if is_count(size := setting[self.parameter]):
                others = {**setting, self.parameter: None}
                lines[repr(of_binning(others)), repr(others)][place] = int(size)
        bins = Bins(estimator, X, y, weights) if Bins.accepts(estimator, X, y) else None
        for _, wanted in sorted(lines.items()):
            own, sizes = deepcopy(estimator).set_params(**settings[min(wanted)]), sorted({*wanted.values()})
            if bins is None:
                by_size = dict(
                    zip(sizes, EnsemblePath.predict(self, own, sizes, X, y, tests, weights), strict=True)
                )
            else:
                by_size = dict(bins.answers(own, sizes, list(tests)))
            yield {place: by_size[size] for place, size in wanted.items()}

    def fit(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> LongestFit:
        iterations: list[int] = []

        def count_iterations(progress: Any) -> None:
            iterations.append(progress.model.current_iteration())

        return LongestFit(
            estimator.fit(X, y, sample_weight=weights, callbacks=[count_iterations]), iterations
        )

    def answer(self, fitted: LongestFit, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        estimator = fitted.estimator
        for size in sizes:
            iterations = fitted.iterations_after_round[size - 1]
            if is_classifier(estimator):
                yield _classify(estimator, test, iterations)
            else:
                yield {"predict": estimator.predict(test, num_iteration=iterations)}


def _classify(estimator: Any, test: Any, iterations: int) -> Answers:
    scores = estimator.predict(test, num_iteration=iterations, raw_score=True)
    # With the usual objectives, the probabilities need no second pass through the trees.
    objective = estimator.objective_
    if objective == "multiclass" or (objective == "binary" and "sigmoid" not in estimator.get_params()):
        probabilities = logistic_probabilities(scores)
    else:
        probabilities = estimator.predict_proba(test, num_iteration=iterations)
    return classified(estimator, estimator.classes_, scores, probabilities)


class XGBoostPath(EnsemblePath):
    takes_several_targets = True

    def takes(self, estimator: Any, y: Any, weights: np.ndarray | None) -> bool:
        """One of several labels may be constant."""
        return super().takes(estimator, np.ravel(y) if np.shape(y)[1:] > (1,) else y, weights)

    def accepts(self, estimator: Any) -> bool:
        if not is_exactly(estimator, "xgboost", "XGBClassifier", "XGBRegressor"):
            return False
        settings = estimator.get_params()
        return (
            is_one_of(settings["booster"], None, "gbtree")
            and not callable(settings["objective"])
            and all(settings.get(name) is None for name in INEXACT_SETTINGS)
        )

    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        is_usual = is_classifier(fitted) and _has_usual_objective(fitted)
        for size in sizes:
            rounds = (0, size)
            if not is_classifier(fitted):
                yield {"predict": fitted.predict(test, iteration_range=rounds)}
                continue
            probabilities = fitted.predict_proba(test, iteration_range=rounds)
            # With the usual objectives, the labels need no second pass through the trees.
            if is_usual:
                labels = probabilities.argmax(axis=1)
            else:
                labels = fitted.predict(test, iteration_range=rounds)
            yield {"predict": labels, "predict_proba": probabilities}


def _has_usual_objective(fitted: Any) -> bool:
    """Whether it has one target, whose label is the likeliest class."""
    targets = json.loads(fitted.get_booster().save_config())["learner"]["learner_model_param"]["num_target"]
    usual = "binary:logistic" if fitted.n_classes_ == 2 else "multi:softprob"
    return int(targets) == 1 and fitted.objective == usual


class CatBoostPath(EnsemblePath):
    parameter = "iterations"

    def accepts(self, estimator: Any) -> bool:
        module = "riskgraph.estimators.catboost_estimators"
        if not is_exactly(estimator, module, "CatBoostClassifier", "CatBoostRegressor"):
            return False
        settings = estimator.get_params()
        given = {name for name, value in settings.items() if value is not None}
        return _NEEDED | {"iterations"} <= given <= _NEEDED | _HARMLESS and isinstance(
            settings.get("loss_function", ""), str
        )

    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        import catboost

        rows = catboost.Pool(test, cat_features=fitted.get_cat_feature_indices(), thread_count=1)
        for size in sizes:
            if isinstance(fitted, catboost.CatBoostRegressor):
                yield {"predict": fitted.predict(rows, ntree_end=size, thread_count=1)}
            else:
                probabilities = fitted.predict_proba(rows, ntree_end=size, thread_count=1)
                labels = np.asarray(fitted.classes_)[probabilities.argmax(axis=1)]
                yield {"predict": labels, "predict_proba": probabilities}
