"""The models of a study that need no fits of their own: thresholds of searches, blends, and predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.models.aims.aim import aim_of
from riskgraph.describe.models.anatomy import innermost, may_offer
from riskgraph.describe.models.blend import Blend
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.predictions import Predictions, as_outputs, columns_named, without_columns
from riskgraph.describe.models.presets import preset
from riskgraph.describe.models.search import Grid, Search
from riskgraph.describe.models.threshold import Threshold, loss_of_labels
from riskgraph.errors import InputError, listed, refuse
from riskgraph.notices import Notice


class Learnt(NamedTuple):
    """A model that is learnt from a selection's predictions: a blend, a threshold, or a threshold of a blend.

    `loss` picks its search's winner or its weights, and `cut_loss` its threshold if it has one.
    A blend with `costs` predicts the class of least expected cost.
    """

    is_blend: bool
    loss: Loss
    cut_loss: Loss | None
    costs: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Derived:
    """`order` has the names of all the study's models. `members` are those whose winners are blended."""

    order: tuple[str, ...] = ()
    learnt: dict[str, Learnt] = field(default_factory=dict)
    given: dict[str, Outputs] = field(default_factory=dict)
    members: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.learnt or self.given)

    @property
    def search_losses(self) -> dict[str, Loss]:
        return {name: each.loss for name, each in self.learnt.items() if not each.is_blend}

    @property
    def blends(self) -> list[str]:
        return [name for name, each in self.learnt.items() if each.is_blend]

    def without_given(self) -> "Derived":
        return replace(self, order=tuple(name for name in self.order if name not in self.given), given={})


def set_apart(
    models: dict[str, Search], data: Data, table: Table, losses: tuple[Loss, ...]
) -> tuple[dict[str, Search], Derived, Table]:
    """The searches that are to be fitted, the rest, and the table without any columns of predictions."""
    searches, learnt, given = {}, {}, {}
    for name, search in models.items():
        argument, model = f"models[{name!r}]", search.learner
        if not _is_derived(innermost(model)):
            searches[name] = search
            continue
        if not _is_derived(model) or search.names or search.stages or not isinstance(search, Grid):
            way_out = (
                "Put any search or preprocessing inside, as in Threshold(Grid(prepared(estimator), ...))."
            )
            raise refuse(argument, "given with nothing around it", innermost(model), way_out)
        if isinstance(model, Predictions):
            given[name] = as_outputs(argument, model.out_of_fold, data, table)
            _check_given(argument, given[name], losses)
        elif isinstance(model, Blend):
            aim = aim_of(losses[0], table.truth)
            learnt[name] = Learnt(True, losses[0], None, None if aim is None else aim.costs)
        else:
            cut_loss, inner = loss_of_labels(model.loss, table.truth), model.estimator
            if not isinstance(inner, Blend):
                searches[name] = inner if isinstance(inner, Search) else Grid(inner, {})
            loss = _loss_before_cut(argument, searches.get(name), losses[0], table)
            learnt[name] = Learnt(name not in searches, loss, cut_loss)
    if not searches:
        raise refuse("models", "one or more that can be fitted", list(models), "Add 'baseline'.")
    if columns := columns_named(search.learner for search in models.values()):
        table = replace(table, X=without_columns(table.X, columns))
    return searches, Derived(tuple(models), learnt, given), table


def _is_derived(model: Any) -> bool:
    if isinstance(model, Threshold):
        return isinstance(model.estimator, Search | str | Blend)
    return isinstance(model, Blend | Predictions)


def _loss_before_cut(argument: str, search: Search | None, first: Loss, table: Table) -> Loss:
    """A loss of labels would judge a setting by a cut of one half, which the threshold then replaces."""
    if first.facts.needs != "prediction":
        return first
    learner = None if search is None else search.learner
    if isinstance(learner, str):
        learner = preset(argument, learner, table).learner
    return as_loss("log" if search is None or may_offer(learner, "predict_proba") else "roc_auc", table.truth)


def _check_given(argument: str, outputs: Outputs, losses: tuple[Loss, ...]) -> None:
    for loss in losses:
        needs = "probability" if loss.facts.needs == "ranking" else loss.facts.needs
        if getattr(outputs, needs) is None:
            raise InputError(
                f"{argument} must have {needs} values, for the loss {loss.name!r}; it has "
                f"{'labels' if outputs.probability is None else 'probabilities'}. Use another loss, or pass "
                "probabilities in a column for each class."
            )


def check_schemes(derived: Derived, select: Any, estimate: Any) -> None:
    if derived.learnt and select is None:
        rule = "a scheme, from whose predictions thresholds of searches and blends are learnt"
        way_out = "Try select=rg.SameFolds(), or leave them out."
        raise refuse(f"select, beside {listed(derived.learnt)},", rule, None, way_out)
    if derived.given and estimate is None:
        rule = "a scheme, on whose splits predictions are compared"
        raise refuse(f"estimate, beside {listed(derived.given)},", rule, None, "Try estimate=rg.KFold(5).")


def with_members(derived: Derived, candidates: Candidates, table: Table, losses: tuple[Loss, ...]) -> Derived:
    """Checks that the searches give what thresholds and blends need."""
    if not derived.learnt:
        return derived

    def lacking(model: str, *methods: str) -> list[str]:
        own = (each for each in candidates.all if each.model == model)
        estimators = {each.label: candidates.recipes[each.recipe].estimator for each in own}
        return [label for label, each in estimators.items() if not any(may_offer(each, m) for m in methods)]

    for name, loss in derived.search_losses.items():
        methods = ["predict_proba", "decision_function"][: 1 if loss.facts.needs == "probability" else 2]
        if labels := lacking(name, *methods):
            rule = f"a classifier with {' or '.join(methods)}"
            way_out = "Try rg.prepared(LogisticRegression()), or search apart the settings that have none."
            raise refuse(f"The Threshold of {name!r}", rule, labels[0], way_out)
    members = [m for m in candidates.models if table.truth.classes is None or not lacking(m, "predict_proba")]
    if derived.blends and len(members) < 2:
        rule = "two or more" + " that give probabilities" * (table.truth.classes is not None)
        raise refuse(f"the models beside the blend {derived.blends[0]!r}", rule, members, "Add 'linear'.")
    for loss in losses if derived.blends else ():
        if loss.facts.needs == "decision":
            raise refuse(
                "loss, beside a Blend,", "one that needs no decision values", loss.name, "Try 'log'."
            )
    return replace(derived, members=tuple(members))


def derived_notices(derived: Derived, candidates: Candidates) -> Iterator[Notice]:
    if derived.given:
        yield Notice(
            "outside_predictions",
            f"The predictions of {listed(derived.given)} were made elsewhere, so their splits cannot be "
            "checked. If a row, its group or its future had a part in fitting or tuning what predicted it, "
            "their risk is too low.",
        )
    if derived.blends and (left := [name for name in candidates.models if name not in derived.members]):
        yield Notice(
            "not_blended",
            f"{listed(left)} give no probabilities, so they were left out of the blend. To blend them, wrap "
            "them in sklearn.calibration.CalibratedClassifierCV.",
        )
