"""Early stopping, as selection over iterations."""

import copy
from collections.abc import Collection, Iterator
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from riskgraph.describe.models.anatomy import is_multi_output
from riskgraph.describe.models.boosters import library_of, set_by_any_name, value_of
from riskgraph.describe.models.search import Grid, Params, Search, Simplest
from riskgraph.errors import check_choice, check_count, is_whole, refuse
from riskgraph.estimators.iterates import LIGHTGBM_ROUNDS, OWN_STOPPING, Epochs, Iterate, Staged
from riskgraph.estimators.layers import innermost, layers

_DEFAULT_ITERATIONS = 100
# The presets of other libraries, with the parameter that counts their rounds.
BOOSTER_ROUNDS = {"lightgbm": "n_estimators", "xgboost": "n_estimators", "catboost": "iterations"}
_MOST_BOOSTER_ROUNDS = 1000


@dataclass(frozen=True)
class Steps:
    """Every so many iterations, and the last. They are not listed, since a cap may be far beyond the stop."""

    every: int
    last: int

    def __len__(self) -> int:
        return -(-self.last // self.every)

    def __getitem__(self, place: int) -> int:
        return min((range(len(self))[place] + 1) * self.every, self.last)

    def __iter__(self) -> Iterator[int]:
        return chain(range(self.every, self.last, self.every), [self.last])

    def __contains__(self, iteration: object) -> bool:
        return iteration == self.last or iteration in range(self.every, self.last, self.every)

    def first(self, count: int) -> np.ndarray:
        return np.minimum(np.arange(1, min(count, len(self)) + 1) * self.every, self.last)

    def count_to(self, iteration: int) -> int:
        """How many steps it takes to reach that iteration, or else the last."""
        return min(len(self), -(-iteration // self.every))


def patience_for(rows: int) -> int:
    """Of boosting at a rate of 0.05 to 0.1. With few rows a curve is noisy, and a round is cheap."""
    return 50 if rows < 10_000 else 30 if rows < 100_000 else 20


def count_to_stop(steps: Steps, patience: int | None, risks: np.ndarray) -> int:
    """How many of the `steps` count, given the `risks` of the first few, shaped (step, loss).

    Patience lasts while any of the losses improves. If the count is more than the steps that are given,
    it is where patience will run out unless one does.
    """
    if patience is None:
        return len(steps)
    lowest = np.fmin.accumulate(np.vstack([np.full(risks.shape[1], np.inf), risks]))[:-1]
    # A risk that ties with the lowest, but for the order of its sum, is no improvement.
    is_lower = ((risks < lowest) & ~np.isclose(risks, lowest, rtol=1e-12, atol=0)).any(axis=1)
    iterations = steps.first(len(risks))
    best = np.maximum.accumulate(np.where(is_lower, iterations, steps[0]))
    stops = np.flatnonzero(iterations - best >= patience)
    return int(stops[0]) + 1 if len(stops) else steps.count_to(int(best.max(initial=steps[0])) + patience)


@dataclass(frozen=True, eq=False)
class Stages(Search):
    """A model whose candidates are its iterations, all from one pass of training. `select` picks one.

    To tune other parameters too, pass it as the estimator of a `Grid`, a `Sample` or a `Tune`.

    Parameters
    ----------
    estimator : estimator or str
        One with `staged_predict` or `partial_fit`, one of LightGBM or XGBoost, a pipeline that ends in
        one of those, or the preset "boosting", "lightgbm", "xgboost" or "catboost". Its own early stopping
        must be off. Inside `MultiOutputRegressor` or `MultiOutputClassifier`, all targets stop together.
    iterations : int, optional
        The most to try. By default the estimator's own number of rounds, or 100 epochs. It is 200 for
        "boosting", and 1,000 for the other presets.
    every : int, default 1
        Only every so many iterations is a candidate, and the last one.
    patience : int, optional
        Stop once the validation risk has not improved for this many iterations. A loss of labels is flat
        at first, so under one the log loss must have stopped improving too. Under a concordance, Cox's
        loss must.
    refit : bool, default True
        False keeps the very fit that was validated, and needs a `select` of one split.
    grid : dict of lists, or a list of such dicts, optional
        Other parameters, as for `Grid`. Each setting of them has its own pass and its own stop.

    Examples
    --------
    >>> from sklearn.ensemble import GradientBoostingRegressor
    >>> X = np.arange(40.0).reshape(20, 2)
    >>> rounds = rg.Stages(GradientBoostingRegressor(), 10, every=5)
    >>> rg.evaluate(rg.Data(X, X.sum(axis=1)), rounds, select=rg.KFold(3)).best.params
    {'n_estimators': 10}
    """

    estimator: Any
    iterations: int | None = None
    _: KW_ONLY
    every: int = 1
    patience: int | None = None
    refit: bool = True
    grid: Any = None
    simplest: Simplest = field(init=False, repr=False, default=None)
    parameter: str = field(init=False, repr=False, default="")

    def __post_init__(self) -> None:
        for name in ("iterations", "every", "patience"):
            if name == "every" or getattr(self, name) is not None:
                check_count(f"Stages' {name}", getattr(self, name), 1, f"{name}=10")
        check_choice("Stages' refit", self.refit, (True, False), "True or False")
        estimator, parameter, own = _iterated(self.estimator, self.iterations)
        others = Grid(estimator, {} if self.grid is None else self.grid)
        settled = {
            "estimator": estimator,
            "iterations": int(self.iterations or own),
            "grid": others.grid,
            "parameter": parameter,
            "simplest": {parameter: "low"},
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        self.check_searched("Stages' grid", others.names)

    @property
    def stages(self) -> "Stages":
        return self

    @property
    def steps(self) -> Steps:
        """The iterations that are candidates."""
        assert self.iterations is not None
        return Steps(int(self.every), self.iterations)

    @property
    def names(self) -> set[str]:
        return Grid(self.estimator, self.grid).names

    def count(self) -> int:
        return Grid(self.estimator, self.grid).count()

    def draw(self, seed: int) -> Iterator[Params]:
        return Grid(self.estimator, self.grid).draw(seed)

    def ends_training(self, name: str) -> bool:
        return name.rpartition("__")[2] in (
            self.parameter.rpartition("__")[2],
            *OWN_STOPPING,
            *LIGHTGBM_ROUNDS,
            "n_estimators",
            "iterations",
        )

    def check_searched(self, argument: str, names: Collection[str]) -> None:
        for name in filter(self.ends_training, sorted(names)):
            rule = "a parameter that does not end the training"
            raise refuse(f"each key of {argument}", rule, name, "Use Stages' iterations= and patience=.")


def _iterated(estimator: Any, iterations: int | None) -> tuple[Any, str, int]:
    """An estimator with a parameter that sets its iteration, that parameter, and its own most."""
    if isinstance(estimator, str) and estimator == "boosting":
        return estimator, "max_iter", 200
    if isinstance(estimator, str) and estimator in BOOSTER_ROUNDS:
        return estimator, BOOSTER_ROUNDS[estimator], _MOST_BOOSTER_ROUNDS
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") or hasattr(estimator, "partial_fit")):
        rule = "an estimator or 'boosting', 'lightgbm', 'xgboost' or 'catboost'"
        raise refuse("Stages' estimator", rule, estimator, "Try SGDClassifier().")
    for _, layer in layers(estimator):
        if isinstance(layer, Iterate):  # these stages are being copied
            return estimator, "epochs" if isinstance(layer, Epochs) else "stage", _DEFAULT_ITERATIONS
    estimator = copy.deepcopy(estimator)
    learner = innermost(estimator)
    if is_multi_output(learner):  # each target's learner stops at the same iteration
        inner, size, own = _iterated(learner.estimator, iterations)
        if not any(isinstance(layer, Iterate) for _, layer in layers(inner)):
            learner.set_params(estimator=inner)
            return estimator, f"estimator__{list(layers(inner))[-1][0]}{size}", own
    settings = learner.get_params(deep=False) if hasattr(learner, "get_params") else {}
    package = type(learner).__module__.partition(".")[0]
    _stop_own_stopping(learner, settings, package)
    if type(learner).__module__ == "riskgraph.estimators.catboost_estimators":
        return estimator, "iterations", settings["iterations"]
    if library_of(learner) == "catboost":
        set_by_any_name(learner, {"iterations": iterations or value_of(learner, "iterations", 1000)})
        return _wrapped(estimator, learner, Staged(learner)), "stage", value_of(learner, "iterations")
    size = next((name for name in ("n_estimators", "max_iter") if name in settings), "")
    own = settings[size] if is_whole(settings.get(size)) and settings[size] > 0 else _DEFAULT_ITERATIONS
    is_staged = hasattr(learner, "staged_predict")
    is_survival_ensemble = package == "sksurv" and size == "n_estimators"
    if size and (
        package in ("lightgbm", "xgboost") or is_survival_ensemble or (package == "sklearn" and is_staged)
    ):
        return estimator, size, own
    if is_staged:
        if size and iterations:
            learner.set_params(**{size: iterations})
        return _wrapped(estimator, learner, Staged(learner)), "stage", own
    if hasattr(learner, "partial_fit"):
        return _wrapped(estimator, learner, Epochs(learner)), "epochs", _DEFAULT_ITERATIONS
    rule = "one with staged_predict or partial_fit, or of LightGBM or XGBoost"
    raise refuse("Stages' estimator", rule, learner, "For another, put its iterations in an rg.Grid.")


def _stop_own_stopping(learner: Any, settings: dict[str, Any], package: str) -> None:
    """It would draw validation rows with no regard for groups or time, and flatten the curve."""
    if settings.get("early_stopping") == "auto":
        learner.set_params(early_stopping=False)
        return
    # Where there is a switch, the other settings mean nothing without it.
    has_switch = "early_stopping" in settings and package != "lightgbm"
    names = {"early_stopping"} if has_switch else OWN_STOPPING if hasattr(learner, "n_estimators") else set()
    for name in sorted({*names, *(LIGHTGBM_ROUNDS if package == "lightgbm" else ())}):
        if settings.get(name):
            way_out = "Remove it, and use Stages' iterations= and patience=."
            raise refuse(f"{name}, inside Stages,", "unset", settings[name], way_out)


def _wrapped(estimator: Any, learner: Any, wrapper: Iterate) -> Any:
    """`estimator`, with `wrapper` in the place of its `learner`."""
    if estimator is learner:
        return wrapper
    _, holder = list(layers(estimator))[-2]
    if isinstance(holder, Pipeline):
        holder.steps = [*holder.steps[:-1], (holder.steps[-1][0], wrapper)]
    else:
        holder.set_params(**{list(layers(holder))[1][0].removesuffix("__"): wrapper})
    return estimator
