"""CatBoost's estimators, which find a frame's categories by its types as LightGBM's do."""

from typing import Any

import catboost
import numpy as np
import pandas as pd


def _with_categories(X: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    kinds = X.dtypes if isinstance(X, pd.DataFrame) else []
    places = [place for place, kind in enumerate(kinds) if isinstance(kind, pd.CategoricalDtype)]
    return {"cat_features": places or None, **arguments}


class CatBoostClassifier(catboost.CatBoostClassifier):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **arguments: Any) -> Any:
        return super().fit(X, y, sample_weight=sample_weight, **_with_categories(X, arguments))

    def predict(self, X: Any, *others: Any, **arguments: Any) -> Any:
        """CatBoost gives a column of labels if there are more than two classes."""
        values = super().predict(X, *others, **arguments)
        return values[:, 0] if np.shape(values)[1:] == (1,) else values


class CatBoostRegressor(catboost.CatBoostRegressor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **arguments: Any) -> Any:
        arguments = _with_categories(X, arguments)
        has_log_link = str(self.get_params().get("loss_function")).startswith(("Poisson", "Tweedie"))
        if not has_log_link or arguments.keys() & {"baseline", "eval_set", "init_model"}:
            return super().fit(X, y, sample_weight=sample_weight, **arguments)
        # CatBoost would start at 1, and diverge on large counts.
        start = float(np.log(np.average(np.ravel(y), weights=sample_weight) or 1))
        super().fit(X, y, sample_weight=sample_weight, baseline=np.full(len(y), start), **arguments)
        self.set_scale_and_bias(1, start)
        return self
