"""What every problem offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.stats import qmc
from sklearn.utils.metaestimators import available_if

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.targets import KINDS
from riskgraph.describe.losses.base import RowLoss
from riskgraph.describe.problems.checks import as_array
from riskgraph.describe.problems.laws import Law, row_loss
from riskgraph.errors import check_count

DRAWS = 2**17
_BATCHES = 32
_SAMPLE, _TARGETS, _RISK = range(3)


class Risk(float):
    """A true risk, with the standard error `se` of its integration. That is 0 if it is exact."""

    se: float

    def __new__(cls, value: float, se: float = 0.0) -> Self:
        risk = super().__new__(cls, value)
        risk.se = float(se)
        return risk

    def __repr__(self) -> str:
        if not 0 < self.se < math.inf:
            return f"{float(self):.12g}"
        decimals = min(max(0, -math.floor(math.log10(self.se))), 12)
        style = f".{decimals}f" if abs(self) < 1e12 else ".4g"
        return f"{float(self):{style}} (se {self.se:.1g})"


def _stream(seed: int, purpose: int) -> np.random.Generator:
    """One seed gives unrelated streams, so that a model is never scored on its own training inputs."""
    check_count("seed", seed, 0, "seed=0")
    return np.random.default_rng(np.random.SeedSequence(int(seed), spawn_key=(purpose,)))


class Problem(ABC):
    """A known distribution of inputs and targets, under which a model's true risk can be computed.

    This is the base of every problem. Make your own with `Custom`, not by subclassing.

    `task` is "classification", "regression" or "density". `classes` holds the sorted labels, or None.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> problem = rg.problems.Linear(noise=2)
    >>> data = problem.sample(200)
    >>> problem.residual_error()  # the least possible squared error
    4
    >>> 4 < problem.risk(LinearRegression().fit(data.X, data.y)) < 4.3
    True
    """

    task: str
    classes: np.ndarray | None = None

    @abstractmethod
    def _draw(self, n: int, random: np.random.Generator) -> Any:
        """Independent inputs."""

    @abstractmethod
    def _law(self, X: Any) -> Law:
        """The truth at inputs that are not yet checked."""

    def sample(self, n: int, *, seed: int = 0) -> Data:
        """Draw independent rows.

        Parameters
        ----------
        n : int
            The number of rows.
        seed : int, default 0
            Give a training and a test sample different seeds: samples of one seed are not independent.

        Returns
        -------
        Data
            The rows, ready for `rg.evaluate`.
        """
        check_count("n", n, 1, "n=1000")
        random = _stream(seed, _SAMPLE)
        X = self._draw(int(n), random)
        y = self._law(X).draw(random) if KINDS[self.task].has_target else None
        return Data(X, y, task=self.task, copies="independent")

    def sample_targets(self, X: Any, *, seed: int = 0) -> np.ndarray:
        """Draw fresh targets for fixed inputs, independently of every `sample`.

        Parameters
        ----------
        X : array or DataFrame
            Inputs like those of `sample(n).X`.
        seed : int, default 0
            Seeds the targets.

        Returns
        -------
        numpy.ndarray
            One target for each row.
        """
        return self._law(X).draw(_stream(seed, _TARGETS))

    def conditional(self, X: Any) -> Any:
        """The true distribution of the target at some inputs. A density problem has none.

        Parameters
        ----------
        X : array or DataFrame
            Inputs like those of `sample(n).X`.

        Returns
        -------
        numpy.ndarray or pair of numpy.ndarray
            Probabilities shaped (row, class), or for regression the mean and the variance of each row.
        """
        return self._law(X).conditional()

    def bayes_model(self, loss: Any = None) -> "BayesModel":
        """The model with the least possible risk.

        Parameters
        ----------
        loss : str, cost matrix or callable, optional
            A loss with one value for each row. By default `zero_one`, `squared` or `log`, by task.

        Returns
        -------
        BayesModel
            It needs no fitting. It has `predict`, and `predict_proba` or `score_samples` by task.
        """
        model = BayesModel(self, loss)
        model.predict(self._draw(1, _stream(0, _RISK)))  # refuses now a loss that it would refuse later
        return model

    def residual_error(self, loss: Any = None, *, draws: int = DRAWS, seed: int = 0) -> Risk:
        """The risk of the Bayes model, which no model can beat.

        Parameters
        ----------
        loss : str, cost matrix or callable, optional
            A loss with one value for each row. By default `zero_one`, `squared` or `log`, by task.
        draws : int, default 131072
            The least number of inputs to average over. Exact risks ignore it.
        seed : int, default 0
            Seeds those inputs. With one seed, every model is scored on the same inputs.

        Returns
        -------
        Risk
            A float, with the standard error of its integration as `se`.
        """
        return self.risk(self.bayes_model(loss), loss, draws=draws, seed=seed)

    def risk(self, fitted_model: Any, loss: Any = None, *, draws: int = DRAWS, seed: int = 0) -> Risk:
        """The expected loss of one fitted model on a new row.

        It is exact for a `Finite` problem, and otherwise a mean over many inputs. Distrust it, and its
        standard error, if much of the loss lies in inputs rarer than 1 in `draws`.

        Parameters
        ----------
        fitted_model : estimator
            A model that was fitted on a sample of this problem.
        loss : str, cost matrix or callable, optional
            A loss with one value for each row. By default `zero_one`, `squared` or `log`, by task.
        draws : int, default 131072
            The least number of inputs to average over. Exact risks ignore it.
        seed : int, default 0
            Seeds those inputs. With one seed, every model is scored on the same inputs.

        Returns
        -------
        Risk
            A float, with the standard error of its integration as `se`.
        """
        check_count("draws", draws, 2 * _BATCHES, f"draws={DRAWS}")
        resolved = self._loss(loss)
        mean = self._mean_loss(fitted_model, resolved, draws, _stream(seed, _RISK))
        if resolved.facts.rooted and mean > 0:
            return Risk(math.sqrt(mean), mean.se / (2 * math.sqrt(mean)))
        return mean

    def _loss(self, given: Any) -> RowLoss:
        return row_loss(given, self.task, self.classes)

    def _mean_loss(self, model: Any, loss: RowLoss, draws: int, random: np.random.Generator) -> Risk:
        batches = self._batches(math.ceil(draws / _BATCHES), random)
        means = np.array([self._law(X).losses(model, X, loss, random).mean() for X in batches])
        with np.errstate(invalid="ignore"):
            return Risk(means.mean(), means.std(ddof=1) / math.sqrt(len(means)))

    def _batches(self, size: int, random: np.random.Generator) -> Iterator[Any]:
        return (self._draw(size, random) for _ in range(_BATCHES))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: a {self.task} problem>"


class CubeProblem(Problem):
    """A problem whose inputs are a function of a uniform point in a cube.

    Its risks are integrated on independently scrambled Sobol points, which is unbiased, and in few
    dimensions far more precise than independent draws.
    """

    _inputs: int
    _extra_axes = 0

    @abstractmethod
    def _from_cube(self, points: np.ndarray) -> np.ndarray: ...

    def _checked(self, X: Any) -> np.ndarray:
        return as_array("X", X, ("rows", self._inputs), "Pass inputs like those of sample(n).X.")

    def _placed(self, points: np.ndarray) -> np.ndarray:
        # On a face of the cube a normal quantile is infinite.
        return self._from_cube(np.maximum(points, 2.0**-54))

    def _draw(self, n: int, random: np.random.Generator) -> np.ndarray:
        return self._placed(random.random((n, self._inputs + self._extra_axes)))

    def _batches(self, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        for _ in range(_BATCHES):
            sobol = qmc.Sobol(self._inputs + self._extra_axes, rng=random)
            yield self._placed(sobol.random_base2(math.ceil(math.log2(size))))


class BayesModel:
    """The best prediction under a loss, from the true conditional. Of equally good classes, the first."""

    def __init__(self, problem: Problem, loss: Any) -> None:
        self._problem, self._loss = problem, loss
        if problem.classes is not None:
            self.classes_ = problem.classes.copy()

    def predict(self, X: Any) -> np.ndarray:
        """The best prediction for each row.

        Parameters
        ----------
        X : array or DataFrame
            Inputs like those of `sample(n).X`.

        Returns
        -------
        numpy.ndarray
            Classes, values, or for a density its log.
        """
        return self._problem._law(X).best(self._problem._loss(self._loss))

    @available_if(lambda self: "predict_proba" in KINDS[self._problem.task].methods)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The true probability of each class. Only classification problems have it.

        Parameters
        ----------
        X : array or DataFrame
            Inputs like those of `sample(n).X`.

        Returns
        -------
        numpy.ndarray
            Shaped (row, class).
        """
        return self._problem.conditional(X)

    @available_if(lambda self: "score_samples" in KINDS[self._problem.task].methods)
    def score_samples(self, X: Any) -> np.ndarray:
        """The true log density. Only density problems have it.

        Parameters
        ----------
        X : array or DataFrame
            Inputs like those of `sample(n).X`.

        Returns
        -------
        numpy.ndarray
            One value for each row.
        """
        return self.predict(X)

    def __repr__(self) -> str:
        return f"<Bayes model of {type(self._problem).__name__}: {self._problem._loss(self._loss).name} loss>"
