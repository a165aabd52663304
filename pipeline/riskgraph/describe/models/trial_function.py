"""Calls a user's function of an Optuna trial, and checks the model that it returns."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from sklearn.base import BaseEstimator

from riskgraph.credentials import hiding_in_errors, without_credentials
from riskgraph.describe.models.anatomy import task_of
from riskgraph.describe.models.building import unfitted_model
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.labels import label
from riskgraph.describe.models.search import Params, Search, Suggested, plain
from riskgraph.describe.models.stages import Stages
from riskgraph.errors import InputError, is_number, refuse
from riskgraph.estimators.layers import innermost
from riskgraph.estimators.threshold import Threshold

TrialFunction = Callable[[Any], Any]
_OWN_CODE = str(Path(__file__).parent)


class Unbuilt(BaseEstimator):
    """Stands for a trial that gave no sound model. Its fits fail, so the run lists the `error`."""

    def __init__(self, error: str = "") -> None:
        self.error = error

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **arguments: Any) -> NoReturn:
        raise InputError(self.error)


def unbuilt(params: Params, error: InputError) -> Suggested:
    return Suggested(params, Unbuilt(str(error)))


def suggestion(function: TrialFunction, trial: Any, seed: int) -> Suggested | None:
    """The model of one trial, or None if the function prunes it."""
    import optuna

    try:
        model = function(trial)
    except optuna.TrialPruned:
        return None
    except Exception as error:
        steps = traceback.extract_tb(error.__traceback__)
        place = next((each for each in steps if not each.filename.startswith(_OWN_CODE)), steps[-1])
        raised = without_credentials(f"{type(error).__name__}: {error}").rstrip(".")
        with hiding_in_errors(trial.params):
            raise InputError(
                f"Tune's function must return a model; for {_name(trial)}, line {place.lineno} of "
                f"{place.name} raised {raised}. Mend it, or raise optuna.TrialPruned to skip such a setting."
            ) from error
    _check_returned(model, trial)
    stages = model if isinstance(model, Stages) else None
    # A copy, since the function may set the next trial's parameters on the very same estimator.
    learner = unfitted_model(f"The model of {_name(trial)}", stages.learner if stages else model, seed)
    return Suggested(plain(trial.params), learner, stages)


def _name(trial: Any) -> str:
    return label(f"trial {trial.number} ", trial.params).rstrip()


def _check_returned(model: Any, trial: Any) -> None:
    learner = model.learner if isinstance(model, Search) else model
    if is_number(model) or (isinstance(model, tuple) and all(map(is_number, model))):
        way_out = "Return the model unfitted, in place of its score: riskgraph fits and scores it."
    elif isinstance(model, Search) and (not isinstance(model, Stages) or model.names):
        way_out = "Suggest its parameters by the trial, with no grid or other search inside."
    elif isinstance(learner, str):
        way_out = (
            "A preset's name has no parameters to set: return an estimator, or try rg.Tune(name, space)."
        )
    elif isinstance(learner, type):
        way_out = f"Call it: {learner.__name__}()."
    elif not hasattr(learner, "fit"):
        way_out = "End each branch with a line such as: return SVC(C=trial.suggest_float('C', 0.1, 10))."
    else:
        return
    argument = f"What Tune's function returns for {_name(trial)}"
    raise refuse(argument, "an estimator, a pipeline or Stages", model, way_out)


def check_apart(setting: Suggested, trial: Any, prints: Fingerprints) -> None:
    """What a worker's copy of a trial suggested would reach neither the sampler nor the run."""
    prints.of(setting.learner)
    if prints.has_met(trial):
        way_out = "Give it the suggested values alone. In place of a pruning callback, use Stages or Halving."
        raise refuse(
            f"The model of {_name(trial)}", "one that does not keep the trial", setting.learner, way_out
        )


def check_alike(setting: Suggested, earlier: dict[str, Any]) -> None:
    """Some things are settled once for a whole model. `earlier` notes them, as its trials show them."""
    traits = {
        "the task": task_of(setting.learner),
        "being a Threshold": isinstance(innermost(setting.learner), Threshold),
        "Stages' refit": setting.stages and setting.stages.refit,
    }
    for name, own in traits.items():
        if own is not None and earlier.setdefault(name, own) != own:
            argument, way_out = "The models of Tune's function", "Make a Tune of each kind."
            raise refuse(argument, f"alike in {name}", [earlier[name], own], way_out)
