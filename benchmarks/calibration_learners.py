"""Learners for the calibration benchmark. Plain NumPy saves scikit-learn's checks, which cost more."""

import numpy as np
from scipy import spatial, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.tree import DecisionTreeClassifier


class _OnBlock(BaseEstimator):
    """Sees one third of the columns."""

    def __init__(self, block):
        self.block = block

    def own(self, X):
        width = X.shape[1] // 3
        return X[:, self.block * width : (self.block + 1) * width]


class _Classifier(ClassifierMixin, _OnBlock):
    def fit(self, X, y):
        self.classes_ = np.arange(2)
        self.learn(self.own(X), y)
        return self


class Discriminant(_Classifier):
    """Linear discriminant analysis, taking the columns to be independent with variance 1."""

    def __init__(self, block, columns=None, offset=0):
        self.block, self.columns, self.offset = block, columns, offset

    def learn(self, X, y):
        count, X = y.sum(), X[:, : self.columns]
        one, zero = y @ X / max(count, 1), (1 - y) @ X / max(len(y) - count, 1)
        self.slope_ = one - zero
        self.level_ = special.logit(count / len(y)) + self.offset - (one + zero) / 2 @ self.slope_

    def predict_proba(self, X):
        chance = special.expit(self.own(X)[:, : self.columns] @ self.slope_ + self.level_)
        return np.column_stack([1 - chance, chance])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


class Nearest(_Classifier):
    def learn(self, X, y):
        self.X_, self.y_ = X, y

    def predict(self, X):
        return self.y_[spatial.distance.cdist(self.own(X), self.X_, "sqeuclidean").argmin(axis=1)]


class Tree(_Classifier):
    def learn(self, X, y):
        self.tree_ = DecisionTreeClassifier(random_state=0).fit(X.astype("f4"), y, check_input=False)

    def predict(self, X):
        return self.tree_.predict(self.own(X).astype("f4"), check_input=False)


class Majority(_Classifier):
    def learn(self, X, y):
        self.label_ = int(2 * y.sum() > len(y))

    def predict(self, X):
        return np.full(len(X), self.label_)


class Sign(Majority):
    def predict(self, X):
        return (self.own(X)[:, 0] > 0).astype(int)


class LeastSquares(RegressorMixin, _OnBlock):
    def __init__(self, block, penalty=0):
        self.block, self.penalty = block, penalty

    def fit(self, X, y):
        self.centre_, self.level_ = self.own(X).mean(axis=0), y.mean(axis=0)
        X = self.own(X) - self.centre_
        self.slope_ = np.linalg.solve(X.T @ X + self.penalty * np.eye(X.shape[1]), X.T @ y)
        return self

    def predict(self, X):
        return (self.own(X) - self.centre_) @ self.slope_ + self.level_


class EachLabel(ClassifierMixin, _OnBlock):
    def fit(self, X, y):
        self.models_ = [Discriminant(self.block).fit(X, label) for label in y.T]
        return self

    def predict(self, X):
        return np.column_stack([each.predict(X) for each in self.models_])


class Exponential(_OnBlock):
    """A constant hazard whose logarithm is linear, by Newton's method."""

    def _terms(self, X):
        return np.column_stack([np.ones(len(X)), self.own(X)])

    def fit(self, X, y):
        X, events, durations = self._terms(X), y["event"], y["time"]
        self.slope_ = np.eye(X.shape[1])[0] * np.log(events.sum() / durations.sum())
        for _ in range(8):
            expected = durations * np.exp(X @ self.slope_)
            self.slope_ = self.slope_ + np.linalg.solve(X.T * expected @ X, X.T @ (events - expected))
        return self

    def predict(self, X):
        return self._terms(X) @ self.slope_

    def survival_at(self, X, times):
        return np.exp(-np.outer(np.exp(self.predict(X)), times))
