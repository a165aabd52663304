"""One scoring of the features for every `k` of SelectKBest, and for its kin."""

from dataclasses import dataclass
from typing import Any

from sklearn import config_context

from riskgraph.compute.fitting.paths.common import is_exactly

SELECTORS = ("SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe")


@dataclass(frozen=True)
class FeatureScoring:
    """A step that is put before a selector, and so is shared by all selectors with the same `score_func`."""

    score_func: Any

    def scores(self, X: Any, y: Any) -> Any:
        """What `score_func` returns to a selector."""
        from sklearn.feature_selection import SelectKBest  # a selector is in use, so this is loaded

        fitted = SelectKBest(self.score_func, k="all").fit(X, y)
        return fitted.scores_ if fitted.pvalues_ is None else (fitted.scores_, fitted.pvalues_)


def with_scoring(transformer: Any) -> list[Any]:
    is_selector = is_exactly(transformer, "sklearn.feature_selection", *SELECTORS)
    return [FeatureScoring(transformer.score_func), transformer] if is_selector else [transformer]


def fit_selector(selector: Any, scores: Any, X: Any, y: Any) -> Any:
    """Its `fit_transform`, which leaves `X` and `y` as they are."""
    score_func, selector.score_func = selector.score_func, lambda X, y: scores
    try:
        with config_context(assume_finite=True):  # the scoring has checked these rows
            return selector.fit_transform(X, y)
    finally:
        selector.score_func = score_func
