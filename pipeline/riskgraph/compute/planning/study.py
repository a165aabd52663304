"""Data, models and schemes, checked against each other."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
import psutil

from riskgraph.compute.planning.budget import Budget, start_budget
from riskgraph.compute.planning.protocol import Protocol, choose_protocol, grounds, seconds_for_a_fit
from riskgraph.describe.data.copies import with_copies
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.held_out import matched_test_set
from riskgraph.describe.data.table import Table, make_table
from riskgraph.describe.data.targets import CLASSES, DENSITY, NUMBERS, SURVIVAL, TargetKind
from riskgraph.describe.derived.base import DerivedModel
from riskgraph.describe.derived.blend import PortfolioBlend
from riskgraph.describe.derived.given import Given
from riskgraph.describe.derived.models import (
    calibrated_models,
    check_schemes,
    derived_notices,
    search_losses,
    sort_models,
    unfitted_models,
    with_members,
    with_threshold_arguments,
    without_predictions,
)
from riskgraph.describe.derived.wrappers import around_each, default_loss, wrappers_of, wraps_default_models
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.resolve import as_list, as_losses, tasks_named_by
from riskgraph.describe.models.anatomy import may_answer, takes_kernel, task_of
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.expansion import Conditions, count_settings, expand, named_models
from riskgraph.describe.models.matrix_targets import check_takes_matrix
from riskgraph.describe.models.portfolio import default_presets, portfolio
from riskgraph.describe.models.search import Search
from riskgraph.describe.schemes.base import Scheme
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.fewest_rows import fewest_training_rows
from riskgraph.describe.schemes.foreign import Listed, as_scheme
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.describe.schemes.selection import Halving, Race, check_rule
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.describe.schemes.strict import Bates, ConservativeZ
from riskgraph.errors import InputError, Notice, check_choice, check_count, is_whole, refuse

MAX_FITS = 5_000_000
# Measured on shuffled splits, which are held as ranges of rows.
_BYTES_A_ROW = 8
_BYTES_A_SPLIT = 1500
_FEW_VALUES = 10
_BOOSTING = {"lightgbm": "LightGBM", "boosting": "scikit-learn"}


@dataclass(frozen=True, eq=False)
class Study:
    """Data, models, schemes and losses that go together.

    With `pruning`, `select` is the scheme that it runs on. `origin` says how the data was read. Until a run
    has ended, `candidates` lack the blends, which are `derived`, and the `given` predictions. `chosen_for`
    is set if riskgraph chose the schemes, and says for what. `boosting` is the library of a portfolio.
    """

    table: Table
    candidates: Candidates
    select: Scheme | None
    pruning: Race | Halving | None
    estimate: Scheme | None
    losses: tuple[Loss, ...]
    rule: Any
    seed: int
    average: str
    train_risk: bool
    origin: dict[str, Any]
    notices: tuple[Notice, ...]
    budget: Budget | None = None
    refit: str = "best"
    derived: dict[str, DerivedModel] = field(default_factory=dict)
    given: dict[str, Given] = field(default_factory=dict)
    chosen_for: str | None = None
    boosting: str | None = None
    wrappers: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def models(self) -> list[str]:
        return self.candidates.models

    @property
    def search_losses(self) -> dict[str, Loss]:
        return search_losses(self.derived)


def make_study(
    data: Data,
    models: Any = None,
    *,
    select: Any = None,
    estimate: Any = None,
    loss: Any = None,
    rule: Any = "best",
    seed: int = 0,
    average: str = "splits",
    train_risk: bool = False,
    fit_params: Any = None,
    max_fits: int = MAX_FITS,
    budget: Any = None,
    refit: str = "best",
    with_portfolio: bool = True,
    of_baseline: Protocol | None = None,
    budget_share: float = 1,
) -> Study:
    """With no `models`, a study that selects gets the portfolio, unless it is not to be `with_portfolio`.

    With no schemes, it gets those `of_baseline`, in a nightly job, or else they are chosen. It is planned
    for its `budget_share` of a budget that several studies have together.
    """
    budget = None if budget is None else start_budget(budget)
    if not isinstance(data, Data):
        way_out = "Pass rg.Data(X, y), or rg.read(path, target=...)."
        raise refuse("data", "an rg.Data", type(data).__name__, way_out)
    if not is_whole(seed) or not 0 <= seed < 2**31:
        raise refuse("seed", "a whole number from 0 to 2**31 - 1", seed, "Try seed=0.")
    check_choice("average", average, ("splits", "rows"), "'splits' or 'rows'")
    check_choice("train_risk", train_risk, (True, False), "True or False")
    check_choice("refit", refit, ("best", "all"), "'best' or 'all'")
    check_rule(rule)
    is_chosen = select is None and estimate is None
    protocol = Protocol(select, estimate)
    select, pruning, estimate = _schemes(protocol)
    if select is None and not is_chosen and rule != "best":
        raise refuse("rule", "left out when nothing is selected", rule, "Pass select= too.")
    if select is None and not is_chosen and refit != "best":
        raise refuse("refit", "left out when nothing is selected", refit, "Pass select= too.")
    if select is None and isinstance(estimate, Holdout) and estimate.refit:
        rule = "left out when nothing is selected, since no model is kept"
        raise refuse("Holdout's refit", rule, True, "Pass select= too.")
    if train_risk and estimate is None and not is_chosen:
        raise refuse("train_risk", "False when there is no estimate", train_risk, "Pass estimate= too.")

    named = None if models is None else named_models(models)
    task, notices = _settle_task(data, named or {}, loss)
    loss = default_loss(named or {}, task) if not as_list(loss) else loss
    wrapper = None
    if named and wraps_default_models(named):
        wrapper, named = next(iter(named.values())).learner, None
    rows_are_times = data.time is None and any(isinstance(s, Sequential) for s in (select, estimate))
    if rows_are_times and data.groups is not None:
        raise InputError(
            "Sequential needs data with a time when there are groups, since the rows' order would split "
            "them; this has none. Name the time column, or use KFold."
        )
    outermost = estimate or select
    test_set = outermost.data if isinstance(outermost, Holdout) else None
    if test_set is not None:
        test_set, said = matched_test_set(data, test_set)
        notices += said
    table = make_table(data, task, test_set, rows_are_times)
    losses = as_losses(loss, table.truth)
    whole, learners = table, (each.learner for each in (named or {}).values())
    table = with_copies(without_predictions(table, learners), data.copies)
    seconds, members = None if budget is None else budget.seconds * budget_share, {}
    if is_chosen:
        protocol = of_baseline or choose_protocol(table, named, seconds, losses, rule)
        select, pruning, estimate = _schemes(protocol)
        chosen_for = "the baseline run" if of_baseline else grounds(table, seconds)
    if named is None and with_portfolio and select is not None and table.kind.has_target:
        members = portfolio(table, seconds_for_a_fit(table, protocol, seconds), budget is not None, losses[0])
    if members:
        presets = {name: each.preset for name, each in members.items()}
        blend = PortfolioBlend(tuple(name for name, each in members.items() if each.is_blended))
        named = named_models(around_each(wrapper, presets | {"blend": blend}))
    named = named or named_models(around_each(wrapper, {name: name for name in default_presets(table)}))
    searches, derived, given = sorted_models = sort_models(named, data, whole, losses)
    check_schemes(sorted_models, select, estimate)
    conditions = Conditions(
        is_halved=isinstance(pruning, Halving),
        has_budget=budget is not None,
        aim=losses[0],
        portfolio=members,
        fewest_rows=partial(fewest_training_rows, table, select, estimate, int(seed)),
    )
    _check_size(
        table, count_settings(searches, table, select is not None, conditions), select, estimate, max_fits
    )
    conditions = conditions._replace(
        loss=None if select is None else losses[0], own_losses=search_losses(derived)
    )
    fit_params = with_threshold_arguments(fit_params, searches, table)
    candidates = expand(searches, fit_params, table, int(seed), conditions)
    _check_outputs(candidates, losses, table, calibrated_models(derived))
    derived = with_members(derived, candidates, table, losses)
    notices += [*candidates.notices, *derived_notices(sorted_models._replace(derived=derived), bool(members))]
    candidates = replace(
        candidates, models=list(named), unfitted=unfitted_models(sorted_models, candidates.prints)
    )
    if rows_are_times:
        is_dated = table.source.dated_index() is not None
        how = "put in the order of their index" if is_dated else "taken to be in time order"
        message = f"The data has no time, so its rows were {how}. If that is wrong, give the time."
        notices.append(Notice("row_order_as_time", message))
    return Study(
        *(table, candidates, select, pruning, estimate, losses, rule, int(seed), average, bool(train_risk)),
        origin=data._origin,
        notices=(*data._notices, *notices),
        budget=budget,
        refit=refit,
        derived=derived,
        given=given,
        wrappers={name: found for name, search in named.items() if (found := wrappers_of(search))},
        chosen_for=chosen_for if is_chosen else None,
        boosting=next((_BOOSTING[m.preset] for m in members.values() if m.preset in _BOOSTING), None),
    )


def _check_size(
    table: Table, candidates: int, select: Scheme | None, estimate: Scheme | None, max_fits: int
) -> None:
    """Refuses a plan that is too large, before any of it is built."""
    check_count("max_fits", max_fits, 1, f"max_fits={MAX_FITS}")
    if select is not None:
        splits = select.count_as_select(table, estimate)
    else:
        splits = 0 if estimate is None else estimate.count_splits(table)
    way_out = "Use fewer candidates, splits or repeats"
    if splits * candidates > max_fits:
        raise InputError(
            f"A plan must have at most max_fits={max_fits:,} fits; this has about {splits * candidates:,} "
            f"({candidates:,} candidates on {splits:,} splits). {way_out}, or raise max_fits."
        )
    rows = len(table)
    is_compact = all(scheme.is_compact for scheme in (select, estimate) if scheme is not None)
    needed = splits * (_BYTES_A_SPLIT + (0 if is_compact else rows * _BYTES_A_ROW))
    if needed > (memory := psutil.virtual_memory().total) / 2:
        raise InputError(
            f"A plan's splits must fit in half of this machine's {memory / 1e9:.0f} GB of memory; {splits:,} "
            f"splits of {rows:,} rows need about {needed / 1e9:.0f} GB. {way_out}."
        )


def _settle_task(data: Data, models: dict[str, Search], loss: object) -> tuple[str, list[Notice]]:
    """The name of the kind of target: as the data or the estimators state it, or else as it looks."""
    stated = {} if data.task is None else {data.task: "the data's task"}
    if data.y is None:
        stated = {DENSITY.name: "data with no target"}
    for name, model in models.items():
        if not isinstance(model.learner, str) and (task := task_of(model.learner, SURVIVAL in data._kinds)):
            stated.setdefault(task, f"models[{name!r}]")
    if data.y is not None and DENSITY.name in stated:
        raise InputError(
            f"{stated[DENSITY.name]} estimates a density, so the data must have no target; it has one. "
            "Leave the target out, or use models that predict it."
        )
    if len(stated) > 1:
        found = ", but ".join(f"{source} is for {task}" for task, source in stated.items())
        way_out = "Name the target" if data.y is None else "Use estimators of one kind"
        raise InputError(f"A study must have one task; {found}. {way_out}.")
    kinds = {kind.single.name: kind.name for kind in data._kinds}
    for task, source in stated.items():
        if task not in kinds:
            way_out = "Pass rg.Data(X, durations, event=observed)."
            if SURVIVAL.name in kinds:
                way_out = "For censored rows use the presets, scikit-survival, or a booster's Cox objective."
            raise InputError(f"{source} is for {task}, but the data is for {' or '.join(kinds)}. {way_out}")
    if stated or len(kinds) == 1:
        return kinds[next(iter(stated or kinds))], []
    assert data.y is not None
    if data.targets is not None:
        by_loss = tasks_named_by(loss) & {*kinds.values()}
        if len(by_loss) == 1:
            return by_loss.pop(), []
        if ((data.y == 0) | (data.y == 1)).all():
            return kinds[CLASSES.name], []
        low, high = data.y.min(), data.y.max()
        message = (
            f"The targets hold only {low:g} and {high:g}, and the study takes them for quantities. If they "
            "are labels, recode them as 0 and 1; if not, set the task to regression."
        )
        has_two = ((data.y == low) | (data.y == high)).all()
        return kinds[NUMBERS.name], [Notice("task_guessed", message)] if has_two else []
    if data.y.dtype.kind in "Ob" or data._has_categories or data.positive is not None:
        return CLASSES.name, []
    if len(by_loss := tasks_named_by(loss) & kinds.keys()) == 1:
        return by_loss.pop(), []
    distinct = len(pd.unique(data.y))
    if (data.y % 1).any() or distinct > 3 * _FEW_VALUES:
        return NUMBERS.name, []
    if distinct <= 2:
        return CLASSES.name, []
    task, other = CLASSES.name, NUMBERS.name
    if distinct > _FEW_VALUES:
        task, other = other, task
    message = (
        f"The target has {distinct} distinct whole numbers, which could be classes or quantities; the study "
        f"is one of {task}. Set the task to {other} if that is wrong, or to {task} to confirm it."
    )
    return task, [Notice("task_guessed", message)]


def _schemes(protocol: Protocol) -> tuple[Scheme | None, Race | Halving | None, Scheme | None]:
    """The scheme that selects, any pruning that runs on it, and the scheme that estimates."""
    pruning = protocol.select if isinstance(protocol.select, Race | Halving) else None
    select: Any = pruning.scheme if pruning else protocol.select
    estimate: Any = protocol.estimate
    if isinstance(estimate, Race | Halving):
        kind = "A race" if isinstance(estimate, Race) else "Halving"
        raise refuse("estimate", "a scheme", estimate, f"{kind} only selects: pass it as select=.")
    select = None if select is None else as_scheme("select", select)
    estimate = None if estimate is None else as_scheme("estimate", estimate)
    if isinstance(select, ConservativeZ | Bates) or (isinstance(select, Bootstrap) and select.scheme):
        raise refuse("select", "a scheme that selects", select, "Pass this one as estimate=; try KFold(5).")
    if estimate is not None and (isinstance(select, Listed) or getattr(select, "data", None) is not None):
        rule = "a scheme that can split the training rows of each estimate split"
        raise refuse("select", rule, select, "Try KFold(5), Holdout() or SameFolds().")
    return select, pruning, estimate


def _check_outputs(
    candidates: Candidates, losses: tuple[Loss, ...], table: Table, calibrated: Collection[str]
) -> None:
    for candidate, recipe in candidates.fitted:
        argument = f"models[{candidate.model!r}]"
        if table.truth.targets is not None:
            check_takes_matrix(argument, recipe.estimator, table.kind)
        for methods, reason in _methods_needed(losses, table.kind):
            if candidate.model in calibrated and methods == ("decision_function",):
                raise refuse(argument, f"left uncalibrated, {reason}", candidate.label, "Try loss='log'.")
            gives_chances = bool({*table.kind.methods[1:2]} & {*methods})
            if candidate.model in calibrated and gives_chances:
                continue
            if not may_answer(table.kind, recipe.estimator, methods):
                rule = f"an estimator with {' or '.join(methods)}, {reason}"
                way_out = "Choose another loss, or wrap it in rg.Calibrate."
                way_out = way_out if gives_chances else "Use another estimator or loss."
                raise refuse(argument, rule, candidate.label, way_out)
    for model in candidates.makers:
        recipe = candidates.first_recipe(model)
        if takes_kernel(recipe.estimator) and not recipe.takes_kernel:
            rule = f"a square matrix, since {model!r} takes a precomputed kernel or distances"
            raise refuse(
                "X",
                rule,
                "a list" if table.source.container == "list" else table.source.shape,
                "Pass the matrix of all pairs of rows.",
            )


def _methods_needed(losses: tuple[Loss, ...], kind: TargetKind) -> list[tuple[tuple[str, ...], str]]:
    by_need: dict[str, tuple[str, ...]] = {
        "probability": kind.methods[1:2],
        "decision": kind.methods[2:],
        "ranking": kind.methods[1:],
    }
    needed = [
        (by_need[need], f"for the loss {loss.name!r}")
        for loss in losses
        if (need := loss.facts.needs) in by_need
    ]
    return [(kind.methods[:1], f"for {kind.name}"), *needed]
