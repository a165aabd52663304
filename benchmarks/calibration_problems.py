"""Problems for the calibration benchmark.

Each has three blocks of columns, and a model sees one block. The first two models are equally good by
construction, and the third is better.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats
from sksurv.util import Surv

import riskgraph as rg
from calibration_learners import (
    Discriminant,
    EachLabel,
    Exponential,
    LeastSquares,
    Majority,
    Nearest,
    Sign,
    Tree,
)

WIDTH = 3
TABLES = Path(__file__).parents[2] / "shared/data"
HORIZONS = np.linspace(0.2, 1.4, 7)
FOLDS = rg.KFold(5, repeats=2)


class Problem(NamedTuple):
    """`draw(random, rows)` gives X shaped (block, row, column), y, and the groups or times.

    `model(block)` gives a model. A problem `from_table` also takes `rest=True`, for the rows not drawn.
    """

    name: str
    draw: Callable
    model: Callable
    loss: Any
    rows: int = 200
    estimate: Any = FOLDS
    select: Any = None
    from_table: bool = False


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


def skewed_noise(random, rows):
    values = random.normal(size=(rows, 1 + 3 * WIDTH))
    values[:, 0] = np.exp(values[:, 0])
    return _linear(values)


def skewed_target(random, rows):
    X, y, _ = quantities(random, rows)
    return X, np.exp(0.3 * y), {}


def twins(random, rows):
    """All blocks share two strong columns, and differ only in a weak one: the models nearly coincide."""
    X = random.normal(size=(3, rows, WIDTH))
    X[:, :, :2] = X[0, :, :2]
    return (
        X,
        X[0, :, :2].sum(axis=1) + np.array([0.05, 0.05, 0.4]) @ X[:, :, 2] + random.normal(size=rows),
        {},
    )


def nested(random, rows):
    """The first model lacks two columns whose effect, at 160 training rows, equals the cost of fitting it."""
    X = random.normal(size=(3, rows, WIDTH))
    X[:2], X[2, :, 0] = X[0], X[0, :, 0]
    y = X[0, :, 0] + np.sqrt((1 + 0.4**2) / 155) * X[0, :, 1:].sum(axis=1) + 0.4 * X[2, :, 1]
    X[0, :, 1:] = 0
    return X, y + random.normal(size=rows), {}


def grouped(random, rows, sizes=lambda random, rows: np.full(rows, 10)):
    """Half the variance of every column and of the noise is the group's."""
    groups = np.searchsorted(np.cumsum(sizes(random, rows)), np.arange(rows), side="right")
    shared = random.normal(size=(groups[-1] + 1, 1 + 3 * WIDTH))[groups]
    return _linear((shared + random.normal(size=shared.shape)) / np.sqrt(2), groups=groups)


def grouped_classes(random, rows):
    X, y, structure = grouped(random, rows)
    return X, (y > 1).astype(int), structure


def unequal_sizes(random, rows):
    return np.ceil(5 * random.lognormal(size=rows)).clip(max=rows // 3)


def three_large(random, rows):
    return np.append(np.full(3, min(55, 0.18 * rows)), np.full(rows, 5))


def series(random, rows, memory):
    shocks = random.normal(size=(rows + 100, 1 + 3 * WIDTH)) * np.sqrt(1 - memory**2)
    return _linear(signal.lfilter([1], [1, -memory], shocks, axis=0)[100:], time=np.arange(rows))


def series_of_classes(random, rows, memory):
    X, y, structure = series(random, rows, memory)
    return X, (y + 2 * random.normal(size=rows) > 0).astype(int), structure


def several_numbers(random, rows):
    """Five targets of unlike scales, with half of their noise in common."""
    X, y, _ = quantities(random, rows)
    return X, (y[:, None] + random.normal(size=(rows, 5))) * [1, 1, 2, 2, 5], {}


def several_labels(random, rows):
    """Four labels that go together, on 50% to 6% of the rows."""
    y = (random.normal(size=(rows, 1)) + random.normal(size=(rows, 4)) > [0, 0.7, 1.5, 2.2]).astype(int)
    shifts = np.reshape([0.9, 0.9, 1.4], (3, 1, 1)) * (y[:, :WIDTH] + y[:, WIDTH:])
    return random.normal(size=(3, rows, WIDTH)) + shifts, y, {}


def survival(random, rows):
    """Proportional hazards. About 45% of the rows are censored."""
    X = random.normal(size=(3, rows, WIDTH))
    durations = random.exponential(np.exp(-np.array([0.3, 0.3, 0.55]) @ X.sum(axis=2)))
    followed = random.uniform(0, 2.2, rows)
    return X, Surv.from_arrays(durations <= followed, np.minimum(durations, followed)), {"horizon": HORIZONS}


@cache
def _table(file, target):
    header = None if file == "crx.data" else "infer"
    table = pd.read_csv(TABLES / file, sep=None, engine="python", header=header, na_values="?")
    table = table.drop_duplicates().dropna()
    y = table.pop(target)
    X = pd.get_dummies(table, drop_first=True).astype(float)
    X = X.loc[:, X.corrwith(pd.Series(pd.factorize(y, sort=True)[0], y.index)).abs().nlargest(6).index]
    y = (
        y.to_numpy(float)
        if pd.api.types.is_numeric_dtype(y)
        else (y == y.value_counts().idxmin()).to_numpy(int)
    )
    return ((X - X.mean()) / X.std()).to_numpy(), y


def sampled(file, target, random, rows, rest=False):
    """Rows of a real table, with its six most telling columns. The first two blocks are blurred by noise.

    They are drawn with replacement, or the rest of a small table would err the opposite way to the sample.
    """
    X, y = _table(file, target)
    drawn = random.integers(len(y), size=rows)
    drawn = np.setdiff1d(np.arange(len(y)), drawn) if rest else drawn
    noise = random.normal(size=(3, *X[drawn].shape)) * np.reshape([0.7, 0.7, 0], (3, 1, 1))
    return X[drawn] + noise, y[drawn], {}


def baseline_or_sign(block):
    return Sign(block) if block else Majority(block)


def youden(y, predicted):
    """Sensitivity plus specificity, less 1."""
    return predicted[y == 1].mean() - predicted[y == 0].mean()


def tuned(search, **options):
    return lambda block: search(
        Discriminant(block), {"columns": [1, 2, 3], "offset": [-0.5, 0, 0.5]}, **options
    )


def penalised(block):
    return rg.Grid(LeastSquares(block), {"penalty": [0, 30, 300]})


_rare = partial(classes, share=0.08, shifts=(0.6, 0.6, 1.6))
_imbalanced = partial(classes, share=0.2, shifts=(0.9, 0.9, 1.4))
_separated = partial(classes, shifts=(1.7, 1.7, 2.6))
_nearly_apart = partial(classes, shifts=(2.7, 2.7, 4))
_unequal = partial(grouped, sizes=unequal_sizes)
_HOLDOUT, _BLOCKS, _BATES = rg.Holdout(0.25), rg.Sequential(10), rg.Bates(5, repeats=4)
_SAME, _ONE_PASS = rg.SameFolds(), rg.KFold(5)
_OWN = rg.Score(youden, greater_is_better=True)
_persistent = partial(series, memory=0.97)


def _real(name, file, target, model, loss, rows, **schemes):
    return Problem(name, partial(sampled, file, target), model, loss, rows, from_table=True, **schemes)


PROBLEMS = [
    Problem("linear discriminant", classes, Discriminant, "zero_one"),
    Problem("least squares", quantities, LeastSquares, "squared"),
    Problem("1-NN", classes, Nearest, "zero_one"),
    Problem("unpruned tree", classes, Tree, "zero_one"),
    Problem("baseline", equal_to_baseline, baseline_or_sign, "zero_one"),
    Problem("8% class", _rare, Discriminant, "zero_one"),
    Problem("error rate of 1%", _nearly_apart, Discriminant, "zero_one", 300),
    Problem("models that nearly coincide", twins, LeastSquares, "squared"),
    Problem("one model within the other", nested, partial(LeastSquares, penalty=1e-9), "squared"),
    Problem("log-normal target", skewed_target, LeastSquares, "squared", 500),
    Problem("log-normal noise", skewed_noise, LeastSquares, "squared", 500),
    Problem("log-normal noise, RMSE", skewed_noise, LeastSquares, "rmse", 500),
    Problem("30 groups of 10", grouped, LeastSquares, "squared", 300),
    Problem("unequal groups", _unequal, LeastSquares, "squared", 300),
    Problem("three groups hold half", partial(grouped, sizes=three_large), LeastSquares, "squared", 300),
    Problem("series, AR 0.5", partial(series, memory=0.5), LeastSquares, "squared", 400, _BLOCKS),
    Problem("series, AR 0.8", partial(series, memory=0.8), LeastSquares, "squared", 400, _BLOCKS),
    Problem("series, AR 0.97", _persistent, LeastSquares, "squared", 400, _BLOCKS),
    Problem("series, AR 0.97, hold-out", _persistent, LeastSquares, "squared", 800, _HOLDOUT),
    Problem("series, AR 0.97, F1", partial(series_of_classes, memory=0.97), Discriminant, "f1", 800, _BLOCKS),
    Problem("series, AR 0.5, R²", partial(series, memory=0.5), LeastSquares, "r2", 400, _BLOCKS),
    Problem("AUC of 0.98", _separated, Discriminant, "roc_auc"),
    Problem("AUC, 8% class", _rare, Discriminant, "roc_auc", 300),
    Problem("F1, 20% class", _imbalanced, Discriminant, "f1", 300),
    Problem("log loss", _separated, Discriminant, "log"),
    Problem("R²", quantities, LeastSquares, "r2"),
    Problem("AUC, 30 groups of 10", grouped_classes, Discriminant, "roc_auc", 300),
    Problem("one pass of 5 folds", classes, Nearest, "zero_one", estimate=_ONE_PASS),
    Problem("one pass, macro F1 of 1-NN", _imbalanced, Nearest, "f1_macro", 300, _ONE_PASS),
    Problem("one pass, average precision", _imbalanced, Discriminant, "average_precision", 400, _ONE_PASS),
    Problem("one pass, a score of your own", _imbalanced, Discriminant, _OWN, 300, _ONE_PASS),
    Problem("subsamples", quantities, LeastSquares, "squared", estimate=rg.Subsample(25, test=0.1)),
    Problem("selected by grid, error rate", classes, tuned(rg.Grid), "zero_one", select=_SAME),
    Problem("selected by grid, AUC", _imbalanced, tuned(rg.Grid), "roc_auc", select=_SAME),
    Problem("selected by grid, log-normal target", skewed_target, penalised, "squared", 500, select=_SAME),
    Problem("selected by halving, log loss", classes, tuned(rg.Grid), "log", select=rg.Halving(_SAME)),
    Problem("selected by Tune, error rate", classes, tuned(rg.Tune, n=6), "zero_one", select=_SAME),
    Problem("hold-out, error rate", classes, Discriminant, "zero_one", 400, _HOLDOUT),
    Problem("hold-out, log loss", _separated, Discriminant, "log", 400, _HOLDOUT),
    Problem("hold-out, log-normal target", skewed_target, LeastSquares, "squared", 800, _HOLDOUT),
    Problem("hold-out, unequal groups", _unequal, LeastSquares, "squared", 800, _HOLDOUT),
    Problem("hold-out, AUC of 0.98", _separated, Discriminant, "roc_auc", 400, _HOLDOUT),
    Problem("hold-out, F1", _imbalanced, Discriminant, "f1", 400, _HOLDOUT),
    Problem("Bates, error rate", classes, Discriminant, "zero_one", estimate=_BATES),
    Problem("Bates, log-normal target", skewed_target, LeastSquares, "squared", 500, _BATES),
    Problem("ConservativeZ, 1-NN", classes, Nearest, "zero_one", estimate=rg.ConservativeZ(5)),
    Problem("five numbers", several_numbers, LeastSquares, "squared"),
    Problem("five numbers, R²", several_numbers, LeastSquares, "r2"),
    Problem("four labels, Hamming loss", several_labels, EachLabel, "hamming"),
    Problem("four labels, macro F1", several_labels, EachLabel, "f1_macro", 300),
    Problem("four labels, hold-out, micro F1", several_labels, EachLabel, "f1_micro", 400, _HOLDOUT),
    Problem("survival, Harrell's concordance", survival, Exponential, "concordance"),
    Problem("survival, Uno's concordance", survival, Exponential, "uno_concordance"),
    Problem("survival, integrated Brier score", survival, Exponential, "integrated_brier"),
    Problem("survival, hold-out", survival, Exponential, "concordance", 400, _HOLDOUT),
    _real("bank, AUC", "bank.csv", "y", Discriminant, "roc_auc", 400),
    _real("bank, AUC, one pass", "bank.csv", "y", Discriminant, "roc_auc", 400, estimate=_ONE_PASS),
    _real("bank, log loss", "bank.csv", "y", Discriminant, "log", 400),
    _real("credit, error rate", "crx.data", 15, Discriminant, "zero_one", 150),
    _real("wine, selected", "winequality-white.csv", "quality", penalised, "squared", 300, select=_SAME),
    _real("penguins, body mass", "penguins.csv", "body_mass_g", LeastSquares, "absolute", 80),
]
