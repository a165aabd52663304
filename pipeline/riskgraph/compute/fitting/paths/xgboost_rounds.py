"""All sizes of XGBoost from the longest fit."""

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.base import is_classifier

from riskgraph.compute.fitting.paths.eligibility import is_exactly, is_one_of
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath
from riskgraph.describe.models.shared_path import Answers

# With any of these, a round may change earlier trees, or depend on the number of rounds.
INEXACT_SETTINGS = (
    "callbacks",
    "early_stopping_rounds",
    "process_type",
    "rate_drop",
    "one_drop",
    "skip_drop",
)


class XGBoostPath(EnsemblePath):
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
        for size in sizes:
            rounds = (0, size)
            if not is_classifier(fitted):
                yield {"predict": fitted.predict(test, iteration_range=rounds)}
                continue
            probabilities = fitted.predict_proba(test, iteration_range=rounds)
            # With the usual objectives, the labels need no second pass through the trees.
            if fitted.objective == ("binary:logistic" if fitted.n_classes_ == 2 else "multi:softprob"):
                labels = probabilities.argmax(axis=1)
            else:
                labels = fitted.predict(test, iteration_range=rounds)
            yield {"predict": labels, "predict_proba": probabilities}
