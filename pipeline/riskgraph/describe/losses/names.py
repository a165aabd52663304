"""The losses that have a name: ours, and scikit-learn's scorers."""

import re
from typing import Any

from riskgraph.describe.losses.base import Facts, Loss
from riskgraph.describe.losses.numeric_scores import NUMERIC_SCORES
from riskgraph.describe.losses.row_losses import ROW_LOSSES, pinball
from riskgraph.describe.losses.scorers import DELEGATED_SCORES
from riskgraph.describe.losses.scores import LABEL_SCORES
from riskgraph.errors import check_choice, refuse

BUILT_IN: tuple[Loss, ...] = (*ROW_LOSSES, *LABEL_SCORES, *NUMERIC_SCORES, *DELEGATED_SCORES)

_ALIASES = {
    "mae": "absolute",
    "mse": "squared",
    "pinball": "pinball_0.5",
    "neg_brier_score": "brier",
    "neg_log_loss": "log",
    "neg_max_error": "max_error",
    "neg_mean_absolute_error": "absolute",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_mean_gamma_deviance": "gamma",
    "neg_mean_poisson_deviance": "poisson",
    "neg_mean_squared_error": "squared",
    "neg_mean_squared_log_error": "squared_log",
    "neg_median_absolute_error": "median_absolute_error",
    "neg_negative_likelihood_ratio": "negative_likelihood_ratio",
    "neg_root_mean_squared_error": "rmse",
    "neg_root_mean_squared_log_error": "rmsle",
}
_NAMES = (*dict.fromkeys(loss.name for loss in BUILT_IN), *_ALIASES)
_MULTI_LABEL = ("f1_samples", "jaccard_samples", "precision_samples", "recall_samples")


def losses_named(name: str) -> list[Loss]:
    """None for an unknown name, and two for "log", which scores classes and densities."""
    name = _ALIASES.get(name, name)
    if (found := re.fullmatch(r"pinball_(0?\.\d+|\d(\.\d+)?e-\d+)", name)) and 0 < float(found[1]) < 1:
        return [pinball(float(found[1]))]
    return [loss for loss in BUILT_IN if loss.name == name]


def facts_named(name: str) -> Facts | None:
    return next((loss.facts for loss in losses_named(name)), None)


def is_built_in(facts: Facts) -> bool:
    """A user's function may be called "mape" too, but unlike ours it has no known bound."""
    has_bound = facts.lowest is not None or facts.highest is not None
    return bool(losses_named(facts.name)) and (has_bound or facts.name == "log")


def find_stored(name: str, stored: list[Facts]) -> Facts | None:
    """The loss of a run that `name` stands for: the one so called, or else the one whose alias it is."""
    meant = facts_named(name)
    by_alias = [facts for facts in stored if meant and facts.name == meant.name and is_built_in(facts)]
    return next(iter([facts for facts in stored if facts.name == name] + by_alias), None)


def check_name(argument: str, name: Any, kind: str = "a known name") -> None:
    if isinstance(name, str) and losses_named(name):
        return
    if name in _MULTI_LABEL:
        way_out = f"It is for rows with several labels; use {name.replace('samples', 'macro')!r}."
        raise refuse(argument, "a score of one label a row", name, way_out)
    if isinstance(name, str) and name.startswith(("pinball", "quantile")):
        raise refuse(argument, "pinball_ and a quantile between 0 and 1", name, "Try 'pinball_0.9'.")
    check_choice(argument, name, _NAMES, kind)
