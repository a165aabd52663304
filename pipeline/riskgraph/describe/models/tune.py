"""A search whose next settings are proposed by Optuna, from the risks of the earlier ones."""

import copy
import importlib.util
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any

from riskgraph.describe.models.search import Params, Search, Simplest, plain
from riskgraph.errors import InputError, check_count, refuse
from riskgraph.estimators.layers import is_a

# Fixed, so that the numbers do not depend on the workers. Optuna's TPE draws its first ten at random.
_FIRST_BATCH, _BATCH = 10, 5
# A distribution with no bounds is cut this far from its ends.
_TAIL = 1e-4


@dataclass(frozen=True, eq=False)
class Tune(Search):
    """A model whose candidates are proposed by Optuna, in the light of those tried so far.

    Each selection has its own sampler, which never sees that selection's test rows. It needs `select=`,
    and Optuna: ``pip install 'riskgraph[optuna]'``.

    Parameters
    ----------
    estimator : estimator, str or Stages
        An estimator, a pipeline or a preset's name. With `Stages`, each setting is stopped at its own best
        iteration.
    space : dict
        For each parameter, a list of values, a SciPy distribution or one of Optuna's.
    n : int, default 20
        How many trials each selection makes. A larger `n` keeps the earlier ones.
    sampler : optuna.samplers.BaseSampler, optional
        By default TPE, with the study's `seed`. Give your own a seed too, or no two runs will agree.
    simplest : dict or callable, optional
        Which candidates are simpler, as for `Grid`.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.linear_model import Ridge
    >>> X = np.arange(40.0).reshape(20, 2)
    >>> ridge = rg.Tune(Ridge(), {"alpha": loguniform(0.01, 100)}, n=12)
    >>> run = rg.evaluate(rg.Data(X, X.sum(axis=1)), ridge, select=rg.KFold(3))
    >>> run.best.params["alpha"] < 1
    True
    """

    estimator: Any
    space: Any
    _: KW_ONLY
    n: int = 20
    sampler: Any = None
    simplest: Simplest = None

    def __post_init__(self) -> None:
        if importlib.util.find_spec("optuna") is None:
            raise InputError(
                "Tune needs Optuna, which is not installed. Run pip install 'riskgraph[optuna]'."
            )
        if not isinstance(self.space, Mapping):
            way_out = "Try {'C': loguniform(0.01, 100)}; for several spaces, make a model of each."
            raise refuse("Tune's space", "a dict of lists or distributions", self.space, way_out)
        self._check("Tune's space", self.space, lambda values: _is_optunas(values) or hasattr(values, "ppf"))
        check_count("Tune's n", self.n, 1, "n=20")
        if self.sampler is not None and not is_a(self.sampler, "optuna.samplers", "BaseSampler"):
            way_out = "Try optuna.samplers.TPESampler(seed=0)."
            raise refuse("Tune's sampler", "one of Optuna's samplers", self.sampler, way_out)

    @property
    def names(self) -> set[str]:
        return set(self.space)

    def count(self) -> int:
        return self.n

    def draw(self, seed: int) -> Iterator[Params]:
        return (params for _, params in Tuner(self, seed).batch)

    def is_repeatable(self, seed: int) -> bool:
        first, second = ([identity for identity, _ in Tuner(self, seed).batch] for _ in range(2))
        return first == second


class Tuner:
    """One selection's sampler. `batch` holds the trials that await their risks: an identity, and a setting.

    A copy goes on by itself from the same batch.
    """

    def __init__(self, tune: Tune, seed: int) -> None:
        import optuna

        self._tune = tune
        self._space = {name: _distribution(name, values) for name, values in sorted(tune.space.items())}
        default = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        with _quietly():
            self._study = optuna.create_study(sampler=copy.deepcopy(tune.sampler) or default)
        self._asked = 0
        self._ask(_FIRST_BATCH)

    def copy(self) -> "Tuner":
        other = copy.copy(self)
        other._study = copy.deepcopy(self._study)
        return other

    def tell(self, risks: Sequence[float]) -> None:
        """The risks of the batch, with NaN for a failure. The next batch is empty if the search is over."""
        is_exhausted = False
        for number, risk in enumerate(risks, self._asked - len(risks)):
            try:
                with _quietly():
                    # A sampler passes over a trial that is marked as failed, and so proposes its like again.
                    self._study.tell(number, math.inf if math.isnan(risk) else risk)
            except RuntimeError as error:
                # A sampler that has tried everything stops its study, which raises outside `optimize`.
                if "Study.stop" not in str(error):
                    raise
                is_exhausted = True
        self._ask(0 if is_exhausted else _BATCH)

    def _ask(self, count: int) -> None:
        with _quietly():
            trials = [self._study.ask(self._space) for _ in range(min(count, self._tune.n - self._asked))]
        self._asked += len(trials)
        self.batch = [(self._identity(trial.params), self._setting(trial.params)) for trial in trials]

    def _identity(self, drawn: Mapping[str, Any]) -> str:
        """Many quantiles of a discrete distribution are one value."""
        space = self._tune.space
        return repr(
            [_value(space[n], each) if hasattr(space[n], "pmf") else each for n, each in drawn.items()]
        )

    def _setting(self, drawn: Mapping[str, Any]) -> Params:
        return plain({name: _value(self._tune.space[name], each) for name, each in drawn.items()})


@contextmanager
def _quietly() -> Iterator[None]:
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(level, optuna.logging.ERROR))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def _is_optunas(values: Any) -> bool:
    return is_a(values, "optuna.distributions", "BaseDistribution")


def _kind(values: Any) -> str:
    """How a parameter is put to Optuna: as it is, by its ends, by its quantile, or by its place."""
    if _is_optunas(values):
        return "own"
    if isinstance(values, range):
        return "range"
    if not hasattr(values, "ppf"):
        is_plain = all(isinstance(each, bool | int | float | str | None) for each in plain(list(values)))
        # Optuna takes 1, 1.0 and True for one choice.
        return "choice" if is_plain and len(set(values)) == len(values) else "place"
    name = getattr(getattr(values, "dist", None), "name", "")
    is_shifted = name in ("loguniform", "reciprocal") and (len(values.args) > 2 or "loc" in values.kwds)
    return (
        name if name in ("uniform", "randint", "loguniform", "reciprocal") and not is_shifted else "quantile"
    )


def _distribution(name: str, values: Any) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if (kind := _kind(values)) == "own":
        return values
    if kind == "range":
        return IntDistribution(0, len(values) - 1)
    if kind in ("choice", "place"):
        return CategoricalDistribution(plain(list(values)) if kind == "choice" else list(range(len(values))))
    try:
        is_sound = math.isfinite(values.ppf(0.5))
    except (TypeError, ValueError):
        is_sound = False
    if not is_sound:
        rule, way_out = "a distribution with sound parameters", "Try scipy.stats.loguniform(0.01, 100)."
        raise refuse(f"Tune's space[{name!r}]", rule, getattr(values, "args", values), way_out)
    if kind == "quantile":
        return FloatDistribution(_TAIL, 1 - _TAIL)
    low, high = values.support()
    if kind == "randint":
        return IntDistribution(int(low), int(high))
    return FloatDistribution(float(low), float(high), log=kind != "uniform")


def _value(values: Any, drawn: Any) -> Any:
    if (kind := _kind(values)) in ("place", "range"):
        return values[drawn]
    if kind != "quantile":
        return drawn
    value = float(values.ppf(drawn))
    # Among fractions, 1.0 is a share too, and not a count.
    is_whole = value.is_integer() and isinstance(plain(values.rvs(random_state=0)), int)
    return int(value) if is_whole else value
