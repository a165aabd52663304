"""Problems for the calibration benchmark.

Each has three blocks of columns, and a model sees one block. The first two models are equally good by
construction, and the third is better. Learners are plain NumPy where that saves scikit-learn's checks.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import signal, spatial, stats
from sklearn.tree import DecisionTreeClassifier

WIDTH = 3


class Problem(NamedTuple):
    """`draw(random, rows)` gives X shaped (block, row, column), y, and the groups or times."""

    name: str
    draw: Callable
    learners: tuple[Callable, ...]
    loss: str
    rows: int = 200


def classes(random, rows, share=0.5, shifts=(0.8, 0.8, 1.25)):
    y = (random.random(rows) < share).astype(int)
    return random.normal(size=(3, rows, WIDTH)) + np.reshape(shifts, (3, 1, 1)) * y[:, None], y, {}


def equal_to_baseline(random, rows, share=0.3):
    """The sign of the second block's first column errs exactly as often as the majority class does."""
    y = (random.random(rows) < share).astype(int)
    shifts = stats.norm.isf([share, share, 0.2]).reshape(3, 1, 1)
    return random.normal(size=(3, rows, WIDTH)) + shifts * (2 * y[:, None] - 1), y, {}


def _linear(values, **structure):
    X = values[:, 1:].reshape(len(values), 3, WIDTH).transpose(1, 0, 2)
    return X, np.array([0.4, 0.4, 0.65]) @ X.sum(axis=2) + values[:, 0], structure


def quantities(random, rows):
    return _linear(random.normal(size=(rows, 1 + 3 * WIDTH)))


def grouped(random, rows, size=10):
    """Half the variance of every column and of the noise is the group's."""
    groups = np.arange(rows) // size
    shared = random.normal(size=(groups[-1] + 1, 1 + 3 * WIDTH))[groups]
    return _linear((shared + random.normal(size=shared.shape)) / np.sqrt(2), groups=groups)


def series(random, rows, memory):
    shocks = random.normal(size=(rows + 100, 1 + 3 * WIDTH)) * np.sqrt(1 - memory**2)
    return _linear(signal.lfilter([1], [1, -memory], shocks, axis=0)[100:], time=np.arange(rows))


def discriminant(X, y, new):
    """Linear discriminant analysis, knowing that the columns are independent with variance 1."""
    if (count := y.sum()) in (0, len(y)):
        return np.full(len(new), y[0])
    one, zero = y @ X / count, (1 - y) @ X / (len(y) - count)
    return ((new - (one + zero) / 2) @ (one - zero) + np.log(count / (len(y) - count)) > 0).astype(int)


def least_squares(X, y, new):
    centre, level = X.sum(axis=0) / len(y), y.sum() / len(y)
    X = X - centre
    return (new - centre) @ np.linalg.solve(X.T @ X, X.T @ y) + level


def nearest(X, y, new):
    return y[spatial.distance.cdist(new, X, "sqeuclidean").argmin(axis=1)]


_TREE = DecisionTreeClassifier(random_state=np.random.RandomState(0))


def tree(X, y, new):
    _TREE.random_state.seed(0)
    return _TREE.fit(X.astype("f4"), y, check_input=False).predict(new.astype("f4"), check_input=False)


def majority(X, y, new):
    return np.full(len(new), int(2 * y.sum() > len(y)))


def sign(X, y, new):
    return (new[:, 0] > 0).astype(int)


PROBLEMS = [
    Problem("linear discriminant", classes, (discriminant,) * 3, "zero_one"),
    Problem("least squares", quantities, (least_squares,) * 3, "squared"),
    Problem("1-NN", classes, (nearest,) * 3, "zero_one"),
    Problem("unpruned tree", classes, (tree,) * 3, "zero_one"),
    Problem("baseline", equal_to_baseline, (majority, sign, sign), "zero_one"),
    Problem(
        "8% class", partial(classes, share=0.08, shifts=(0.6, 0.6, 1.6)), (discriminant,) * 3, "zero_one"
    ),
    Problem("30 groups of 10", grouped, (least_squares,) * 3, "squared", 300),
    Problem("series, AR 0.5", partial(series, memory=0.5), (least_squares,) * 3, "squared", 400),
    Problem("series, AR 0.8", partial(series, memory=0.8), (least_squares,) * 3, "squared", 400),
]
