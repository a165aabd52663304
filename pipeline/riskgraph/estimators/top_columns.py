"""The few columns of a wide frame that tell most about the target."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.preprocessing import normalize

# A ranker's time grows with the columns, so of more than these it sees those that do best alone.
MOST_RANKED = 3000


class TopColumns(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Keeps the `count` columns that `ranker` finds most important in the training rows.

    Each of several targets ranks them by itself, and has the same say.
    """

    def __init__(self, ranker: Any, count: int) -> None:
        self.ranker, self.count = ranker, count

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        places, targets = np.arange(X.shape[1]), list(np.asarray(y).reshape(len(X), -1).T)
        if len(targets) > 1:
            targets = [each for each in targets if (each != each[0]).any()] or targets[:1]
        if len(places) > MOST_RANKED:
            explained = np.max([self._explained(X, each) for each in targets], axis=0)
            X = X.iloc[:, places := _highest(explained, MOST_RANKED)]
        importances = [clone(self.ranker).fit(X, each).feature_importances_ for each in targets]
        shares = np.sum([each / (each.sum() or 1) for each in importances], axis=0)
        self.places_ = places[_highest(shares, self.count)]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.iloc[:, self.places_]

    def _explained(self, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """It orders numbers as their F statistics do, with a gap at the mean. Categories come first."""
        are_numbers, found = (X.dtypes != "category").to_numpy(), np.full(X.shape[1], np.inf)
        numbers = X.loc[:, are_numbers].to_numpy(float)
        means = np.nansum(numbers, axis=0) / np.maximum(1, (~np.isnan(numbers)).sum(axis=0))
        centred = np.nan_to_num(numbers - means)
        targets = pd.get_dummies(y).to_numpy(float) if is_classifier(self.ranker) else (y - y.mean())[:, None]
        explained = np.square(centred.T @ normalize(targets, axis=0)).sum(axis=1)
        found[are_numbers] = explained / np.maximum(np.square(centred).sum(axis=0), np.finfo(float).tiny)
        return found


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(-scores, kind="stable")[:count])
