"""All sizes of the CatBoost preset from the longest fit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from riskgraph.compute.fitting.paths.eligibility import is_exactly
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath
from riskgraph.describe.models.shared_path import Answers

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
