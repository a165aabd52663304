"""scikit-learn's scorers, which are called as (estimator, X, y), as scores of stored outputs.

scikit-learn is imported only once one is computed, so that reading a run does not wait for it.
"""

import copy
import inspect
import logging
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import CLASSIFICATION, REGRESSION, Facts, Outputs, Requirement, SetScore
from riskgraph.describe.losses.custom import check_tells_apart, name_of
from riskgraph.describe.losses.made_up import made_up_outputs
from riskgraph.describe.losses.scores import all_vary, has_all_classes, has_several_rows, score_facts, varies
from riskgraph.describe.losses.survival import has_pairs
from riskgraph.errors import InputError, listed

Scorer = Callable[..., float] | str

_log = logging.getLogger("riskgraph")


def is_scorer(given: Any) -> bool:
    """Whether it needs three arguments, or is of (estimator, X, y=None). A loss of rows takes two."""
    try:
        parameters = inspect.signature(given).parameters.values()
    except (TypeError, ValueError):  # no function, or a compiled one
        return False
    by_position = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    needed = sum(each.default is each.empty for each in by_position)
    return needed == 3 or (needed == 2 < len(by_position) and by_position[1].name == "X")


def from_scorer(scorer: Callable[..., float], truth: Truth) -> SetScore:
    """It is tried at once on made-up outputs, which shows those that it needs and finds a misfit early."""
    name, is_negated = _described(scorer)
    try:
        needs = _needs(scorer, truth)
    except Exception as error:  # the user's function may raise anything
        raise InputError(
            f"The scorer {name!r} must work on this target when called as (estimator, X, y); it raised "
            f"{type(error).__name__}: {str(error).rstrip('.')}. Mend its arguments, or use a loss's name."
        ) from error
    is_defined: Callable[[Truth], bool] = partial(_is_defined, scorer)
    if needs == "prediction":
        is_defined = has_several_rows if is_negated else varies
    if truth.horizons is not None and needs == "prediction":
        needs, is_defined = "order", has_pairs
    facts = Facts(name=name, needs=needs, by_row=False, flipped=not is_negated)
    loss = SetScore(facts, (truth.task,), partial(_scores, scorer, facts), is_defined)
    kind = f"the labels {listed(truth.class_names)}" if truth.class_count else "the true numbers"
    check_tells_apart(loss, truth, f"{kind}, and an estimator's answers. Check what it compares them with")
    return loss


def _described(scorer: Any) -> tuple[str, bool]:
    """Its function's name, and whether it negates an error. Only its text makes those public."""
    text = _shown(scorer)
    found = re.match(r"make_scorer\((.+?)(, greater_is_better=False)?, response_method=", text, re.DOTALL)
    if found is None:
        return name_of(scorer), False
    name = re.match(r"(?:functools\.partial\(<function (?:\S+\.)?)?(\w+)(?: at |$)", found[1])
    return name[1] if name else "custom", bool(found[2])


def _shown(scorer: Any) -> str:
    try:
        return repr(scorer)
    except AttributeError:  # scikit-learn 1.7 cannot show a scorer whose function has no name
        named = copy.copy(scorer)
        for attribute, value in vars(scorer).items():
            if callable(value) and not hasattr(value, "__name__"):
                setattr(named, attribute, SimpleNamespace(__name__=repr(value)))
        return repr(named)


def _call(scorer: Scorer, truth: Truth, outputs: Outputs) -> tuple[float, set[str]]:
    """One candidate's score, and the outputs that went into it."""
    from sklearn.metrics import get_scorer

    from riskgraph.describe.losses.replay import NoFeatures, replayed

    estimator = replayed(truth, outputs)
    weights = {} if truth.weights is None else {"sample_weight": truth.weights.copy()}
    function = get_scorer(scorer) if isinstance(scorer, str) else scorer
    score = function(estimator, NoFeatures(len(truth)), truth.kind.as_given(truth).copy(), **weights)
    return float(score), estimator.asked


def _scores(scorer: Scorer, facts: Facts, truth: Truth, outputs: Outputs) -> np.ndarray:
    """Predictions that the scorer refuses, or gives NaN, get the worst score, and the study goes on."""
    scores = np.full(len(outputs), np.nan)
    for candidate in range(len(outputs)):
        try:
            scores[candidate] = _call(scorer, truth, outputs[candidate : candidate + 1])[0]
        except ValueError as error:
            _log.info("The scorer %r refused a candidate's predictions: %s", facts.name, error)
    scores[np.isnan(scores)] = -np.inf
    return scores if facts.flipped else -scores


def _try(scorer: Scorer, truth: Truth, outputs: Outputs) -> tuple[float, set[str]]:
    with warnings.catch_warnings(action="ignore"):
        return _call(scorer, truth, outputs)


def _needs(scorer: Scorer, truth: Truth) -> str:
    outputs = made_up_outputs(truth)
    asked = _try(scorer, truth, outputs)[1]
    first = next((name for name in ("probability", "decision") if name in asked), None)
    if first is None:
        return "prediction"
    try:
        instead = _try(scorer, truth, replace(outputs, **{first: None}))[1]  # type: ignore[arg-type]
    except AttributeError:
        return first
    return "ranking" if instead - {"prediction"} else "prediction"


def _is_defined(scorer: Scorer, truth: Truth) -> bool:
    """Some scorers of probabilities can do without a class, such as log_loss when it is given the labels."""
    try:
        has_all = has_all_classes(truth) if truth.class_count else all_vary(truth)
        return has_all or bool(np.isfinite(_try(scorer, truth, made_up_outputs(truth))[0]))
    except ValueError:
        return False


def _has_no_weights(truth: Truth) -> bool:
    return truth.weights is None


def _delegated(
    facts: Facts,
    tasks: tuple[str, ...],
    is_defined: Callable[[Truth], bool],
    requires: Requirement | None = None,
) -> SetScore:
    scorer = facts.name if facts.flipped else f"neg_{facts.name}"
    return SetScore(facts, tasks, partial(_scores, scorer, facts), is_defined, requires=requires)


_UNWEIGHTED = Requirement(_has_no_weights, "no weights", "Leave them out, or use 'matthews_corrcoef'.")
_OF_CLUSTERINGS = (
    *(score_facts(f"{name}_score") for name in ("completeness", "fowlkes_mallows", "homogeneity")),
    *(score_facts(f"{name}_score") for name in ("normalized_mutual_info", "rand", "v_measure")),
    *(score_facts(f"{name}_score", highest=None) for name in ("adjusted_mutual_info", "adjusted_rand")),
    score_facts("mutual_info_score", lowest=None),
)

# The scorers' names that are left to scikit-learn to compute.
DELEGATED_SCORES = (
    _delegated(score_facts("top_k_accuracy", needs="ranking"), CLASSIFICATION, has_all_classes),
    *(_delegated(facts, CLASSIFICATION, varies, _UNWEIGHTED) for facts in _OF_CLUSTERINGS),
    _delegated(score_facts("explained_variance", highest=None), REGRESSION, varies),
    _delegated(score_facts("d2_absolute_error_score", highest=None), REGRESSION, varies),
    _delegated(Facts(name="median_absolute_error", lowest=0, by_row=False), REGRESSION, has_several_rows),
)
