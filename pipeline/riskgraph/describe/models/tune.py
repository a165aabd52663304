"""A search whose next settings are proposed by Optuna, from the risks of the earlier ones."""

import copy
import importlib.util
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any

from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.search import Params, Search, Simplest, Suggested, plain
from riskgraph.describe.models.trial_function import (
    TrialFunction,
    check_alike,
    check_apart,
    suggestion,
    unbuilt,
)
from riskgraph.errors import InputError, check_count, refuse
from riskgraph.estimators.layers import is_a, may_offer

# Fixed, so that the numbers do not depend on the workers. Optuna's TPE draws its first ten at random.
FIRST_BATCH, _BATCH = 10, 5
# A search ends once its function has pruned so many trials in a row.
_MOST_PRUNED = 200
# A distribution with no bounds is cut this far from its ends.
_TAIL = 1e-4


@dataclass(frozen=True, eq=False)
class Tune(Search):
    """A model whose candidates are proposed by Optuna, in the light of those tried so far.

    Each selection has its own sampler, which never sees that selection's test rows. It needs `select=`,
    and Optuna: ``pip install 'riskgraph[optuna]'``.

    Parameters
    ----------
    estimator : estimator, str, Stages or function
        An estimator, a pipeline or a preset's name. With `Stages`, each setting is stopped at its own best
        iteration. Or a function that takes an Optuna trial, calls its `suggest_*` methods, and returns an
        unfitted estimator, pipeline or `Stages`, whose class may differ from one trial to the next.
    space : dict, optional
        For each parameter, a list of values, a SciPy distribution or one of Optuna's. A function needs none.
    n : int, default 20
        How many trials each selection makes, besides any that a function skips by raising
        `optuna.TrialPruned`. A larger `n` keeps the earlier ones.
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
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> def model(trial):
    ...     if trial.suggest_categorical("kind", ["ridge", "tree"]) == "ridge":
    ...         return Ridge(trial.suggest_float("alpha", 0.01, 100, log=True))
    ...     return DecisionTreeRegressor(max_depth=trial.suggest_int("depth", 1, 4))
    >>> run = rg.evaluate(rg.Data(X, X.sum(axis=1)), rg.Tune(model, n=12), select=rg.KFold(3))
    >>> run.best.params["kind"]
    'ridge'
    """

    estimator: Any
    space: Any = None
    _: KW_ONLY
    n: int = 20
    sampler: Any = None
    simplest: Simplest = None
    function: TrialFunction | None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        if importlib.util.find_spec("optuna") is None:
            raise InputError(
                "Tune needs Optuna, which is not installed. Run pip install 'riskgraph[optuna]'."
            )
        check_count("Tune's n", self.n, 1, "n=20")
        if self.sampler is not None and not is_a(self.sampler, "optuna.samplers", "BaseSampler"):
            way_out = "Try optuna.samplers.TPESampler(seed=0)."
            raise refuse("Tune's sampler", "one of Optuna's samplers", self.sampler, way_out)
        if (
            callable(self.estimator)
            and not isinstance(self.estimator, type)
            and not hasattr(self.estimator, "fit")
        ):
            if self.space is not None:
                way_out = "Suggest the values inside the function, and name the number of trials, as in n=50."
                raise refuse("Tune's space", "left out beside a function", self.space, way_out)
            object.__setattr__(self, "function", self.estimator)
            self._check_simplest()
        elif isinstance(self.space, Mapping):
            self._check("Tune's space", self.space, lambda each: _is_optunas(each) or hasattr(each, "ppf"))
        else:
            way_out = "Try {'C': loguniform(0.01, 100)}; for several spaces, give Tune a function of a trial."
            raise refuse("Tune's space", "a dict of lists or distributions", self.space, way_out)

    @property
    def stages(self) -> Any:
        """Of a function, the first `Stages` among its first trials."""
        if self.function is None:
            return super().stages
        return next(filter(None, (each.stages for each in first_trials(self))), None)

    @property
    def learner(self) -> Any:
        """Of a function, one of its first trials' estimators. It gives probabilities only if they all do."""
        if self.function is None:
            return super().learner
        return min(
            (each.learner for each in first_trials(self)), key=lambda each: may_offer(each, "predict_proba")
        )

    @property
    def names(self) -> set[str]:
        """Of a function, those that its first trials suggest."""
        return set(self.space) if self.function is None else set().union(*first_trials(self))

    def count(self) -> int:
        return self.n

    def draw(self, seed: int) -> Iterator[Params]:
        return (params for _, params in Tuner(self, seed).batch)

    def is_repeatable(self, seed: int) -> bool:
        first, second = ([identity for identity, _ in Tuner(self, seed).batch] for _ in range(2))
        return first == second


@lru_cache(maxsize=64)
def first_trials(tune: Tune) -> list[Suggested]:
    """They show what a function's models are like. Each study clears this, as what it reads may change."""
    return list(tune.draw(0))  # type: ignore[arg-type]


class Tuner:
    """One selection's sampler. `batch` holds the trials that await their risks: an identity, and a setting.

    A copy goes on by itself from the same batch.
    """

    def __init__(self, tune: Tune, seed: int) -> None:
        import optuna

        self._tune, self._seed = tune, seed
        self._space = {
            name: _distribution(name, values) for name, values in sorted((tune.space or {}).items())
        }
        default = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        with _quietly():
            self._study = optuna.create_study(sampler=copy.deepcopy(tune.sampler) or default)
        self._traits: dict[str, Any] = {}
        self._left, self._has_begun = tune.n, False
        self._ask(FIRST_BATCH)
        if not self.batch:
            raise InputError(
                "Tune's function must return a model; it raised TrialPruned in each of its first "
                f"{len(self._study.trials)} trials. Have it prune fewer settings."
            )

    def copy(self) -> "Tuner":
        other = copy.copy(self)
        other._study, other._traits = copy.deepcopy(self._study), dict(self._traits)
        return other

    def tell(self, risks: Sequence[float]) -> None:
        """The risks of the batch, with NaN for a failure. The next batch is empty if the search is over."""
        for number, risk in zip(self._numbers, risks, strict=True):
            # A sampler passes over a trial that is marked as failed, and so proposes its like again.
            self._end(number, math.inf if math.isnan(risk) else risk)
        self._has_begun = True
        self._ask(_BATCH)

    def _end(self, number: int, risk: float | None) -> None:
        """With no risk, the trial was pruned."""
        from optuna.trial import TrialState

        try:
            with _quietly():
                self._study.tell(number, risk, TrialState.PRUNED if risk is None else None)
        except RuntimeError as error:
            # A sampler that has tried everything stops its study, which raises outside `optimize`.
            if "Study.stop" not in str(error):
                raise
            self._left = 0

    def _ask(self, count: int) -> None:
        self.batch: list[tuple[str, Params]] = []
        self._numbers: list[int] = []
        pruned = 0
        while self._left > 0 and len(self.batch) < count and pruned < _MOST_PRUNED:
            with _quietly():
                trial = self._study.ask(self._space)
                setting = self._suggested(trial) if self._tune.function else self._setting(trial.params)
            if setting is None:
                self._end(trial.number, None)
                pruned += 1
                continue
            self.batch.append(
                (repr(setting) if self._tune.function else self._identity(trial.params), setting)
            )
            self._numbers.append(trial.number)
            self._left, pruned = self._left - 1, 0

    def _suggested(self, trial: Any) -> Suggested | None:
        """A fault stops a study that has fitted nothing yet. After that, it fails only its own trial."""
        assert self._tune.function is not None
        try:
            if (setting := suggestion(self._tune.function, trial, self._seed)) is not None:
                check_alike(setting, self._traits)
                if not self._has_begun:
                    check_apart(setting, trial, Fingerprints(portable=True))
        except InputError as error:
            if not self._has_begun:
                raise
            return unbuilt(plain(trial.params), error)
        return setting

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
