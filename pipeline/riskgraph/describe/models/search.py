"""Models with many candidates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from riskgraph.errors import InputError, check_choice, check_count, refuse

Params = dict[str, Any]
Simplest = Mapping[str, str] | Callable[[Params], Any] | None


class Suggested(Params):
    """A setting that brings its own `learner`, and any `stages` of that. Its items only describe them."""

    def __init__(self, params: Params, learner: Any, stages: Any = None) -> None:
        super().__init__(params)
        self.learner, self.stages = learner, stages


class Search(ABC):
    """An estimator, a preset's name or the `Stages` of either, and the settings of it to try."""

    estimator: Any
    simplest: Simplest
    # Whether boosters are left to their own seeds, aliases and positive class, as scikit-learn leaves them.
    as_in_sklearn: ClassVar[bool] = False

    @property
    def stages(self) -> Any:
        """Its `Stages`, or None."""
        return self.estimator.stages if isinstance(self.estimator, Search) else None

    @property
    def learner(self) -> Any:
        """The estimator or the preset's name, from inside any `Stages`."""
        return self.estimator.learner if isinstance(self.estimator, Search) else self.estimator

    @property
    @abstractmethod
    def names(self) -> set[str]:
        """The parameters that are searched, leaving iterations aside."""

    @abstractmethod
    def draw(self, seed: int) -> Iterator[Params]:
        """The settings that are known in advance, leaving iterations aside."""

    @abstractmethod
    def count(self) -> int:
        """An upper bound on the settings, leaving iterations aside, found without listing them."""

    def each_setting(self, seed: int) -> Iterator[Params]:
        """Each setting at each iteration, drawn only when needed, as a budget may stop an endless search."""
        if (stages := self.stages) is None:
            return self.draw(seed)
        return ({**each, stages.parameter: step} for each in self.draw(seed) for step in stages.steps)

    def settings(self, seed: int) -> list[Params]:
        return list(self.each_setting(seed))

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

    def _check(self, argument: str, spaces: Any, is_drawn: Callable[[Any], bool] = lambda _: False) -> None:
        is_list = isinstance(spaces, list | tuple) and spaces and all(isinstance(s, Mapping) for s in spaces)
        if not (isinstance(spaces, Mapping) or is_list):
            raise refuse(argument, "a dict of lists, or a list of those", spaces, "Try {'C': [1, 10]}.")
        for space in _as_spaces(spaces):
            for name, values in space.items():
                if not isinstance(name, str):
                    raise refuse(f"each key of {argument}", "a parameter's name", name, "Write it as text.")
                if not _is_list(values) and not is_drawn(values):
                    way_out = (
                        f"For one value, write [{values!r}]; to draw from a distribution, use rg.Sample."
                    )
                    raise refuse(f"{argument}[{name!r}]", "a list of one value or more", values, way_out)
        if isinstance(inner := self.estimator, Search):
            stages = inner.stages
            if stages is None or stages.grid or inner.stages is not inner:
                rule = "an estimator, a preset's name, or Stages with no grid of their own"
                way_out = f"Put all the parameters in {argument}."
                raise refuse(f"{type(self).__name__}'s estimator", rule, inner, way_out)
            stages.check_searched(argument, self.names)
        self._check_simplest()

    def _check_simplest(self) -> None:
        if isinstance(self.simplest, Mapping):
            for name, end in self.simplest.items():
                check_choice("each key of simplest", name, sorted(self.names), "a parameter that is searched")
                check_choice(f"simplest[{name!r}]", end, ("low", "high"), "'low' or 'high'")
        elif self.simplest is not None and not callable(self.simplest):
            raise refuse("simplest", "a dict or a function", self.simplest, "Try {'alpha': 'high'}.")


@dataclass(frozen=True, eq=False)
class Grid(Search):
    """A model whose candidates are every combination of some values, in scikit-learn's order.

    Parameters
    ----------
    estimator : estimator, str or Stages
        An estimator, a pipeline or a preset's name. With `Stages`, each setting is stopped at its own best
        iteration.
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
        self._check("Grid's grid", self.grid)

    @property
    def names(self) -> set[str]:
        return {name for space in _as_spaces(self.grid) for name in space}

    def count(self) -> int:
        return sum(math.prod(map(len, space.values())) for space in _as_spaces(self.grid))

    def draw(self, seed: int) -> Iterator[Params]:
        """By number, since `ParameterGrid` would first list the whole of a long range."""
        for space in _as_spaces(self.grid):
            for number in range(math.prod(map(len, space.values()))):
                places = {}
                for name in sorted(space, reverse=True):
                    number, places[name] = divmod(number, len(space[name]))
                yield plain({name: space[name][places[name]] for name in sorted(space)})


@dataclass(frozen=True, eq=False)
class Sample(Search):
    """A model whose candidates are drawn at random, from the study's `seed`.

    Parameters
    ----------
    estimator : estimator, str or Stages
        An estimator, a pipeline or a preset's name. With `Stages`, each setting is stopped at its own best
        iteration.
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
        self._check("Sample's distributions", self.distributions, lambda values: hasattr(values, "rvs"))
        check_count("Sample's n", self.n, 1, "n=20")

    @property
    def names(self) -> set[str]:
        return {name for space in _as_spaces(self.distributions) for name in space}

    def count(self) -> int:
        return self.n

    def draw(self, seed: int) -> Iterator[Params]:
        random, spaces = np.random.default_rng([seed, 2]), _as_spaces(self.distributions)
        drawn: set[Any] = set()
        is_finite = all(_is_list(values) for space in spaces for values in space.values())
        most = min(self.n, Grid(None, spaces).count()) if is_finite else self.n
        # The bound ends the search in a space that has fewer than `n` settings.
        for _ in range(30 * self.n):
            number = int(random.integers(len(spaces)))
            draws = {name: _draw(name, spaces[number][name], random) for name in sorted(spaces[number])}
            if (identity := (number, *(mark for mark, _ in draws.values()))) not in drawn:
                drawn.add(identity)
                yield plain({name: value for name, (_, value) in draws.items()})
            if len(drawn) == most:
                return


def _draw(name: str, values: Any, random: np.random.Generator) -> tuple[Any, Any]:
    """What tells the draw from others, and its value."""
    if not hasattr(values, "rvs"):
        place = int(random.integers(len(values)))
        return place, values[place]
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


def plain(value: Any) -> Any:
    """NumPy's scalars as Python's, so that `np.arange(3)` and `[0, 1, 2]` are the same candidates."""
    if type(value) is dict:
        return {plain(key): plain(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value
