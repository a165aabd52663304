"""How a selection chooses among candidates, and drops some before it has fitted them on every split."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskgraph.describe.models.labels import as_text
from riskgraph.describe.schemes.foreign import as_scheme
from riskgraph.errors import InputError, check_choice, check_count, is_number, refuse

# Variation below this share of the values' size is taken for floating-point noise.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Tolerance:
    """A `rule` of selection: the simplest candidate whose risk is close enough to the lowest.

    Parameters
    ----------
    amount : float
        How far above the lowest risk a candidate's risk may be.
    relative : bool, default True
        Whether `amount` is a share of the lowest risk. If not, it is in the units of the loss.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> ridge = rg.Grid(Ridge(), {"alpha": [0.1, 10, 1000]}, simplest={"alpha": "high"})
    >>> run = rg.evaluate(rg.Data(X, X.sum(axis=1)), {"ridge": ridge}, select=rg.KFold(3))
    >>> run.best.params, run.select(rule=rg.Tolerance(0.1, relative=False)).params
    ({'alpha': 0.1}, {'alpha': 10})
    """

    amount: float
    _: KW_ONLY
    relative: bool = True

    def __post_init__(self) -> None:
        if not (is_number(self.amount) and 0 <= self.amount < math.inf):
            raise refuse("Tolerance's amount", "a number of at least 0", self.amount, "For 2%, try 0.02.")


def check_rule(rule: Any) -> None:
    if not isinstance(rule, Tolerance) and (isinstance(rule, type) or not callable(rule)):
        check_choice("rule", rule, ("best", "one_se"), "'best', 'one_se', an rg.Tolerance or a function")


def prefers_simple(rule: Any) -> bool:
    return isinstance(rule, Tolerance) or rule == "one_se"


def choose(
    rule: str | Tolerance, risks: np.ndarray, shares: np.ndarray | None, simplicity: np.ndarray, folds: float
) -> int:
    """The column of `risks`, shaped (split, candidate), that wins. Ties go to the first.

    `folds` is the number of disjoint test sets of this size that the rows hold. One standard error divides
    by no more than that, since repeats add no data.
    """
    means = np.average(risks, axis=0, weights=shares)
    lowest = means.min()
    rounding = ROUNDING * abs(lowest) if math.isfinite(lowest) else 0.0
    best = int(np.argmax(means <= lowest + rounding))
    if rule == "best" or not math.isfinite(lowest):
        return best
    if isinstance(rule, Tolerance):
        allowed = rule.amount * (abs(lowest) if rule.relative else 1)
    else:
        allowed = risks[:, best].std(ddof=1) / math.sqrt(min(folds, len(risks))) if len(risks) > 1 else 0.0
    close = np.flatnonzero(means <= lowest + allowed + rounding)
    return int(close[simplicity[close].argmin()])


@dataclass(frozen=True)
class Race:
    """For `select`: stops fitting candidates once they are clearly worse than their model's best.

    All candidates are scored on the first few splits. After that the race goes on one split at a time, and
    drops those that trail. A dropped candidate cannot win.

    Parameters
    ----------
    scheme : scheme
        The splits to race over, such as `KFold(10)`.
    first : int, default 3
        The number of splits that every candidate gets.
    alpha : float, default 0.05
        The significance level at which a candidate is dropped. A lower one drops fewer.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> models = {"ridge": rg.Grid(Ridge(), {"alpha": [0.1, 1000]})}
    >>> rg.evaluate(rg.Data(X, X[:, 0]), models, select=rg.Race(rg.KFold(10))).best.params
    {'alpha': 0.1}
    """

    scheme: Any
    _: KW_ONLY
    first: int = 3
    alpha: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "scheme", as_scheme("Race's scheme", self.scheme))
        check_count("Race's first", self.first, 2, "first=3")
        if not (is_number(self.alpha) and 0 < self.alpha < 0.5):
            raise refuse("Race's alpha", "between 0 and 0.5", self.alpha, "Try alpha=0.05.")


@dataclass(frozen=True)
class Halving:
    """For `select`: every candidate gets one split, the best of them a further one, and so on.

    With a scheme of one split, the candidates get growing shares of its training rows instead. Each model's
    candidates compete among themselves, and only those that reach the end can win.

    Parameters
    ----------
    scheme : scheme
        The splits, such as `SameFolds()`, `KFold(5)` or `Holdout()`.
    factor : float, default 3
        One candidate in so many goes on at each step.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> ridge = rg.Grid(Ridge(), {"alpha": np.geomspace(0.1, 1000, 9)})
    >>> run = rg.evaluate(rg.Data(X, X[:, 0]), ridge, select=rg.Halving(rg.KFold(3)))
    >>> run.selection_risk.count("candidate").values.tolist()
    [9, 3, 1]
    """

    scheme: Any
    _: KW_ONLY
    factor: float = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "scheme", as_scheme("Halving's scheme", self.scheme))
        if not (is_number(self.factor) and 1 < self.factor < 1e6):
            raise refuse("Halving's factor", "a number above 1", self.factor, "Try factor=3.")


@dataclass(frozen=True)
class CandidateFacts:
    """What a rule may know of each candidate."""

    models: Sequence[str]
    params: Sequence[dict[str, Any]]
    simplicity: np.ndarray

    @classmethod
    def of(cls, candidates: Sequence[Any]) -> "CandidateFacts":
        models, params = [each.model for each in candidates], [each.params for each in candidates]
        return cls(models, params, np.array([each.simplicity for each in candidates]))

    @cached_property
    def coordinates(self) -> dict[str, Any]:
        """Along `candidate`. A parameter that a candidate lacks is NaN among numbers, and None otherwise."""
        found = {"candidate": np.arange(len(self.models)), "model": np.array(self.models, dtype=object)}
        for name in dict.fromkeys(name for params in self.params for name in params):
            values = [params.get(name, np.nan) for params in self.params]
            if all(map(is_number, values)):
                found[f"param_{name}"] = np.array(values)
            else:
                cells = [_cell(params.get(name)) for params in self.params]
                found[f"param_{name}"] = np.array(cells, dtype=object)
        return {name: ("candidate", values) for name, values in found.items()}

    def pick(
        self, rule: Any, risks: np.ndarray, among: np.ndarray, shares: np.ndarray | None, folds: float
    ) -> int:
        """The winner `among` some candidates, or −1 if there are none. `risks` is (split, all candidates)."""
        if not len(among):
            return -1
        if isinstance(rule, str | Tolerance):
            return int(among[choose(rule, risks[:, among], shares, self.simplicity[among], folds)])
        import xarray as xr  # slow to import, and only a user's own rule needs it

        offered = xr.DataArray(risks, dims=("split", "candidate"), coords=self.coordinates).isel(
            candidate=among
        )
        try:
            chosen = np.asarray(rule(offered))[()]
        except Exception as error:
            raise InputError(
                f"rule must take a DataArray of risks (split, candidate) and return a candidate; it raised "
                f"{error!r}. Try lambda risk: risk.median('split').idxmin()."
            ) from error
        if not is_number(chosen) or chosen not in among:
            way_out = "Return a value of the `candidate` coordinate, as idxmin does, not a position."
            raise refuse("what rule returns", "one of the candidates that it was given", chosen, way_out)
        return int(chosen)


def count_folds(n_train: Sequence[int] | np.ndarray, n_test: Sequence[int] | np.ndarray) -> float:
    """How many disjoint test sets of the usual size the rows hold."""
    return float(np.add(n_train, n_test).max() / np.mean(n_test))


def _cell(value: Any) -> Any:
    return value if isinstance(value, str | bool | int | float | None) else as_text(value)
