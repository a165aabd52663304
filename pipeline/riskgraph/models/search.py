"""Models with many candidates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from riskgraph.errors import InputError, check_choice, check_count, refuse

Params = dict[str, Any]
Simplest = Mapping[str, str] | Callable[[Params], Any] | None


class Search(ABC):
    """An estimator or a preset's name, and the settings of it to try."""

    estimator: Any
    simplest: Simplest

    @abstractmethod
    def settings(self, seed: int) -> list[Params]: ...

    @abstractmethod
    def count(self) -> int:
        """An upper bound on the settings, found without listing them."""

    def simplicity(self, settings: Sequence[Params]) -> list[int]:
        """Each setting's rank, from the simplest."""
        order = list(range(len(settings)))
        try:
            if callable(simplest := self.simplest):
                order.sort(key=lambda place: simplest(dict(settings[place])))
            else:
                for name, end in reversed(list((simplest or {}).items())):
                    sizes = [math.inf if (size := each.get(name)) is None else size for each in settings]
                    order.sort(key=sizes.__getitem__, reverse=end == "high")
        except Exception as error:
            rule = f"able to order every candidate ({type(error).__name__}: {error})"
            raise refuse("simplest", rule, self.simplest, "Give a function that returns a number.") from error
        return np.argsort(order).tolist()

    def _check(self, argument: str, spaces: Any, samples: bool) -> None:
        is_list = isinstance(spaces, list | tuple) and spaces and all(isinstance(s, Mapping) for s in spaces)
        if not (isinstance(spaces, Mapping) or is_list):
            raise refuse(argument, "a dict of lists, or a list of those", spaces, "Try {'C': [1, 10]}.")
        for space in _as_spaces(spaces):
            for name, values in space.items():
                if not isinstance(name, str):
                    raise refuse(f"each key of {argument}", "a parameter's name", name, "Write it as text.")
                if not _is_list(values) and not (samples and hasattr(values, "rvs")):
                    way_out = (
                        f"For one value, write [{values!r}]; to draw from a distribution, use rg.Sample."
                    )
                    raise refuse(f"{argument}[{name!r}]", "a list of one value or more", values, way_out)
        if isinstance(self.simplest, Mapping):
            for name, end in self.simplest.items():
                searched = {name for space in _as_spaces(spaces) for name in space}
                check_choice("each key of simplest", name, sorted(searched), "a parameter that is searched")
                check_choice(f"simplest[{name!r}]", end, ("low", "high"), "'low' or 'high'")
        elif self.simplest is not None and not callable(self.simplest):
            raise refuse("simplest", "a dict or a function", self.simplest, "Try {'alpha': 'high'}.")


@dataclass(frozen=True, eq=False)
class Grid(Search):
    """A model whose candidates are every combination of some values, in scikit-learn's order.

    Parameters
    ----------
    estimator : estimator or str
        An estimator, a pipeline or a preset's name.
    grid : dict of lists, or a list of such dicts
        The values of each parameter, as for `GridSearchCV`. A parameter of a pipeline's last step needs
        no prefix.
    simplest : dict or callable, optional
        Orders the candidates for rules that prefer simple ones, such as "one_se". Either which end of
        each parameter is simpler, as in ``{"alpha": "high"}``, or a function of the parameters that is
        lowest for the simplest. By default, earlier candidates count as simpler.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.arange(40.0).reshape(20, 2)
    >>> ridge = rg.Grid(Ridge(), {"alpha": [0.1, 1000]})
    >>> rg.evaluate(rg.Data(X, X.sum(axis=1)), ridge, select=rg.KFold(3)).best.params
    {'alpha': 0.1}
    """

    estimator: Any
    grid: Any
    _: KW_ONLY
    simplest: Simplest = None

    def __post_init__(self) -> None:
        self._check("Grid's grid", self.grid, samples=False)

    def count(self) -> int:
        return sum(math.prod(map(len, space.values())) for space in _as_spaces(self.grid))

    def settings(self, seed: int) -> list[Params]:
        spaces = [{name: list(values) for name, values in space.items()} for space in _as_spaces(self.grid)]
        return [_plain(setting) for setting in ParameterGrid(spaces)]


@dataclass(frozen=True, eq=False)
class Sample(Search):
    """A model whose candidates are drawn at random, from the study's `seed`.

    Parameters
    ----------
    estimator : estimator or str
        An estimator, a pipeline or a preset's name.
    distributions : dict, or a list of dicts
        For each parameter, a list of values or a SciPy distribution, as for `RandomizedSearchCV`.
    n : int, default 20
        How many distinct candidates to draw, if there are so many. A larger `n` keeps the earlier ones,
        so with a store only the new ones are fitted.
    simplest : dict or callable, optional
        Which candidates are simpler, as for `Grid`.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.linear_model import Ridge
    >>> X = np.arange(40.0).reshape(20, 2)
    >>> ridge = rg.Sample(Ridge(), {"alpha": loguniform(0.01, 100)}, n=4)
    >>> run = rg.evaluate(rg.Data(X, X.sum(axis=1)), ridge, select=rg.KFold(3))
    >>> run.selection_risk.sizes["candidate"]
    4
    """

    estimator: Any
    distributions: Any
    _: KW_ONLY
    n: int = 20
    simplest: Simplest = None

    def __post_init__(self) -> None:
        self._check("Sample's distributions", self.distributions, samples=True)
        check_count("Sample's n", self.n, 1, "n=20")

    def count(self) -> int:
        return self.n

    def settings(self, seed: int) -> list[Params]:
        random, spaces = np.random.default_rng([seed, 2]), _as_spaces(self.distributions)
        drawn: dict[Any, Params] = {}
        # The bound ends the search in a space that has fewer than `n` settings.
        for _ in range(30 * self.n):
            number = int(random.integers(len(spaces)))
            draws = {name: _draw(name, spaces[number][name], random) for name in sorted(spaces[number])}
            identity = (number, *(mark for mark, _ in draws.values()))
            drawn.setdefault(identity, _plain({name: value for name, (_, value) in draws.items()}))
            if len(drawn) == self.n:
                break
        return list(drawn.values())


def _draw(name: str, values: Any, random: np.random.Generator) -> tuple[Any, Any]:
    """What tells the draw from others, and its value."""
    if not hasattr(values, "rvs"):
        place = int(random.integers(len(values)))
        return place, list(values)[place]
    try:
        value = values.rvs(random_state=int(random.integers(2**31)))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The distribution of {name!r} must be one that can be drawn from; it raised {error!r}. "
            "Try scipy.stats.loguniform(0.01, 100)."
        ) from error
    return repr(value), value


def _as_spaces(spaces: Any) -> list[Mapping[str, Any]]:
    return [spaces] if isinstance(spaces, Mapping) else list(spaces)


def _is_list(values: Any) -> bool:
    is_array = isinstance(values, np.ndarray) and values.ndim >= 1
    return (is_array or (isinstance(values, Sequence) and not isinstance(values, str))) and len(values) > 0


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's, so that `np.arange(3)` and `[0, 1, 2]` are the same candidates."""
    if type(value) is dict:
        return {_plain(key): _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
