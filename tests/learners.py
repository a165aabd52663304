"""Estimators that count, fail, sleep or crash on demand."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin


def note(log, text):
    if log is not None:
        with Path(log).open("a") as file:
            file.write(f"{text}\n")


def noted(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


class Shrunk(RegressorMixin, BaseEstimator):
    """Least squares shrunk by `factor`. Each fit adds a line to `log`, and then does its `mischief`."""

    def __init__(self, factor=1.0, log=None, mischief=None, seconds=0.0):
        self.factor, self.log, self.mischief, self.seconds = factor, log, mischief, seconds

    def fit(self, X, y):
        note(self.log, f"{self.factor} {len(X)}")
        time.sleep(3600 if self.mischief == "hang" else self.seconds)
        if self.mischief == "raise" or self.mischief == len(X):
            raise ValueError("asked to fail")
        if self.mischief == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        self.coef_ = self.factor * np.linalg.lstsq(np.asarray(X), y)[0]
        return self

    def predict(self, X):
        return np.asarray(X) @ self.coef_ * (np.nan if self.mischief == "nan" else 1)


class Centre(TransformerMixin, BaseEstimator):
    """Logs its fits, and works in place."""

    def __init__(self, log=None):
        self.log = log

    def fit(self, X, y=None):
        note(self.log, len(X))
        self.mean_ = X.mean(axis=0)
        return self

    def transform(self, X):
        X -= self.mean_
        return X


class Guesser(ClassifierMixin, BaseEstimator):
    """Draws from NumPy's global generator."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.direction_ = np.random.normal(size=X.shape[1])  # noqa: NPY002
        return self

    def predict(self, X):
        return self.classes_[(X @ self.direction_ > 0).astype(int)]
