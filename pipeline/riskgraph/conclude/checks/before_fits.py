"""Notices about a study's method that can be given before any fit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from riskgraph.compute.planning.plan import KeptSplits, Plan
from riskgraph.conclude.checks.columns import column_notices
from riskgraph.conclude.checks.targets import follow_up_notices, rare_label_notices
from riskgraph.describe.data.copies import LEAST_SHARE
from riskgraph.describe.data.held_out import unlike_categories
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.threshold import Cut
from riskgraph.describe.losses.base import Outputs, RowLoss
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.anatomy import holds_frozen, parts, splits_by_itself
from riskgraph.describe.models.recipe import Recipe
from riskgraph.describe.models.tune import Tune
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.foreign import Foreign
from riskgraph.describe.schemes.selection import prefers_simple
from riskgraph.errors import Notice, counted, listed
from riskgraph.estimators.density import ScaledDensity
from riskgraph.estimators.layers import is_a, parameters
from riskgraph.estimators.threshold import Threshold

_FEW_GROUPS = 20
_UNEQUAL = 2
_UNTESTED = 0.01
_ROWS_VISITED = 5_000_000
_MOST_SPLITS = 500
_OTHERWISE = "If new rows will repeat old ones as often, set copies to 'independent'."
# A cut this close to one half costs little more than the best.
_NEAR_HALF = 0.05


def plan_notices(plan: Plan) -> list[Notice]:
    notices = [*plan.study.notices, *column_notices(plan.study.table)]
    for check in (_of_copies, _of_rows, _of_splits, _of_classes, _of_losses, _of_costs, _of_models):
        notices += check(plan)
    return [*notices, *rare_label_notices(plan), *follow_up_notices(plan)]


def _of_copies(plan: Plan) -> Iterator[Notice]:
    """Says what became of copies of a row: that they were kept together, or that some splits part them."""
    study, table = plan.study, plan.study.table
    if table.copies is None:
        return
    series = {"estimate": plan.outer, "select": plan.selection_splits}
    shares = {name: _share_seen(each, table.copies) for name, each in series.items() if each}
    parted = [name for name, share in shares.items() if share >= LEAST_SHARE]
    if parted:
        scheme = getattr(study, parted[0])
        if table.time is not None:
            way_out = "If they were recorded twice, remove them"
        elif table.held_out and scheme is (study.estimate or study.select):
            way_out = "Remove them from the training rows"
        elif isinstance(getattr(scheme, "scheme", None) or scheme, Foreign):
            way_out = "Use a scheme that keeps copies together, such as rg.KFold"
        else:
            way_out = "Remove them, or set copies to 'together'"
        yield Notice(
            "duplicate_rows",
            f"About {shares[parted[0]]:.0%} of the rows that {parted[0]} tests have an exact copy among the "
            f"training rows, which flatters models that memorise. {way_out}. {_OTHERWISE}",
        )
    own = table.copies[: len(table) - table.held_out]
    whole = [name for name in shares if name not in parted]
    if table.joined is not None and whole and (repeats := len(own) - len(np.unique(own))):
        splits = f"each split of {whole[0]}" if parted else "each split"
        if table.chained is not None:
            splits += ", by leaving the tested rows' copies out of training"
        elif table.groups is not None:
            splits += ", with their groups"
        yield Notice(
            "copies_together",
            f"{repeats:,} of {len(own):,} rows repeat another, so copies were kept on one side of {splits}. "
            + _OTHERWISE,
        )


def _share_seen(series: KeptSplits, copies: np.ndarray) -> float:
    """The share of the tested rows that have a copy among their training rows."""
    seen = tested = 0
    step = -(-len(series.splits) // int(np.clip(_ROWS_VISITED // len(copies), 1, _MOST_SPLITS)))
    for split in series.splits[::step]:
        in_train = np.zeros(len(copies), dtype=bool)
        in_train[copies[split.train.positions()]] = True
        seen, tested = seen + in_train[copies[split.test.positions()]].sum(), tested + len(split.test)
    return seen / tested


def _of_rows(plan: Plan) -> Iterator[Notice]:
    table = plan.study.table
    if table.held_out and table.source.container == "pandas":
        is_tested = table.order >= len(table) - table.held_out
        if unlike := unlike_categories(table.source, is_tested):
            yield Notice(
                "test_categories",
                f"The test set has categories that the models never see: {'; '.join(unlike[:3])}. If they "
                "are only spelt otherwise, rename them.",
            )
    if table.groups is not None and table.time is not None:
        yield Notice(
            "time_over_groups",
            "The data has groups and a time, and time decided the splits, so the risk is that for known "
            "groups in the future. For the risk on new groups, leave the time out.",
        )
    if table.split_groups is not None and table.units is not None and plan.outer is not None:
        is_holdout = plan.outer.kind == "holdout"
        rows = plan.outer.splits[0].test if is_holdout else table.all_rows
        if (count := len(np.unique(table.units[rows.positions()]))) < _FEW_GROUPS:
            yield Notice(
                "few_groups",
                f"Only {count} groups are tested; below about {_FEW_GROUPS}, intervals and tests are rough. "
                + (
                    "Use KFold, which tests every group."
                    if is_holdout
                    else "More groups help; more rows do not."
                ),
            )


def _of_splits(plan: Plan) -> Iterator[Notice]:
    study, series = plan.study, plan.outer or plan.selection_splits
    assert series is not None
    pooled = set(series.pooled) | {study.losses[0].name for selection in plan.selections if selection.pooled}
    if plan.apparent is not None:
        is_tested = np.zeros(len(study.table), dtype=bool)
        for split in series.splits:
            is_tested[split.test.positions()] = True
        if (share := 1 - is_tested.mean()) > _UNTESTED:
            yield Notice(
                "never_left_out",
                f"{(~is_tested).sum():,} rows ({share:.0%}) were in every replicate, so the out-of-bag risk "
                "leaves them out. Use more replicates.",
            )
    if study.average == "rows":
        return
    if pooled:
        yield Notice(
            "pooled_score",
            f"Some test sets are too small for {listed(sorted(pooled))}, so it was computed on all their "
            "predictions together. For a value on each split, use fewer and larger splits.",
        )
    sizes = [len(split.test) for split in series.splits]
    if max(sizes) > _UNEQUAL * min(sizes) + 1 and series.kind not in ("out_of_bag", "replicates"):
        yield Notice(
            "unequal_splits",
            f"Test sets have from {min(sizes)} to {max(sizes)} rows, and each counts equally in the risk. "
            "To count each row equally, set average to 'rows'.",
        )
    elif (weights := study.table.truth.weights) is not None and not isinstance(study.estimate, Bootstrap):
        totals = [weights[split.test.positions()].sum() for split in series.splits if not split.auxiliary]
        # On a test set of one row, a weight cancels out.
        if max(totals) > (_UNEQUAL if max(sizes) > 1 else 1) * min(totals):
            yield Notice(
                "unequal_splits",
                f"Test sets weigh from {min(totals):.3g} to {max(totals):.3g}, and each counts equally in "
                "the risk. To count each row by its weight, set average to 'rows'.",
            )


def _of_classes(plan: Plan) -> Iterator[Notice]:
    truth, series = plan.study.table.truth, plan.outer or plan.selection_splits
    if not truth.class_count or series is None:
        return
    sizes = np.bincount(truth.values)
    unseen = np.zeros(len(sizes), dtype=bool)
    smaller = {*plan.smaller_trains, *plan.index.pilots}
    for training_set in (each for n, each in enumerate(plan.index.training_sets) if n not in smaller):
        left_out = len(truth) - len(training_set.rows)
        # Leaving out fewer rows than the rarest class has cannot lose one, unless rows repeat.
        if left_out >= sizes.min() or isinstance(plan.study.estimate, Bootstrap):
            unseen |= np.bincount(truth.values[training_set.rows.positions()], minlength=len(sizes)) == 0
    folds, units = max(split.fold for split in series.splits) + 1, plan.study.table.units
    is_k_fold = series.kind == "folds" and folds < (len(truth) if units is None else units.max() + 1)
    if unseen.any():
        yield Notice(
            "class_missing",
            f"Some training sets have no row of the classes {listed(truth.labels(unseen).tolist())}, so "
            "those fits give them a probability of 0. Merge rare classes, or collect more rows of them.",
        )
    elif (rare := sizes < (folds if is_k_fold else 5)).any():
        yield Notice(
            "rare_class",
            f"The classes {listed(truth.labels(rare).tolist())} have as few as {sizes.min()} rows, too "
            "few to be tested in every split. Use fewer folds, merge rare classes, or collect more of them.",
        )


def _of_losses(plan: Plan) -> Iterator[Notice]:
    truth, losses = plan.study.table.truth, plan.study.losses
    if any(loss.name == "mape" and is_built_in(loss.facts) for loss in losses) and not truth.values.all():
        rows = int((truth.values.reshape(len(truth), -1) == 0).any(axis=1).sum())
        yield Notice(
            "zero_target",
            f"The target is 0 in {counted(rows, 'row')}, where 'mape' divides by "
            "2e-16 as scikit-learn does, so those rows decide the risk. Use 'absolute' or 'squared_log'.",
        )


def _of_costs(plan: Plan) -> Iterator[Notice]:
    """A study in which some model moves its cut has the others there for comparison."""
    study, candidates, truth = plan.study, plan.study.candidates, plan.study.table.truth
    costs = [
        loss
        for loss in study.losses
        if isinstance(loss, RowLoss) and loss.name == "cost" and loss.facts.lowest is not None
    ]
    last_maps = {name: model.maps[-1] for name, model in study.derived.items()}
    at_half = {each.model for each, recipe in candidates.fitted if recipe.costs is None} - last_maps.keys()
    at_half |= {name for name, last in last_maps.items() if getattr(last, "costs", None) is None}
    names = [name for name in study.models if name in at_half and name not in candidates.baselines]
    if not (costs and names and truth.class_count == 2):
        return
    if any(isinstance(last, Cut) for last in last_maps.values()):
        return
    if any(_moves_its_cut(recipe.estimator) for recipe in candidates.recipes):
        return
    assert truth.positive is not None
    codes = np.array([1 - truth.positive, truth.positive])
    right, wrong = costs[0].rows(Truth(truth.task, codes), Outputs(np.array([codes, codes[::-1]])))
    false_alarm, miss = wrong - right
    if min(false_alarm, miss) > 0 and abs((cut := false_alarm / (false_alarm + miss)) - 0.5) > _NEAR_HALF:
        yield Notice(
            "cut_at_half",
            f"{listed(names, 5)} predict {truth.class_names[truth.positive]!r} from a probability of one "
            f"half, but these costs call for a cut near {cut:.2g}, so they may cost more than they need. "
            "Learn the cut with rg.Threshold(model, loss=costs), or `threshold:` in a workflow.",
        )


def _moves_its_cut(estimator: Any) -> bool:
    tuners = "FixedThresholdClassifier", "TunedThresholdClassifierCV"
    for part in parts(estimator).values():
        if isinstance(part, Threshold) or is_a(part, "sklearn.model_selection", *tuners):
            return True
    return any(
        name.endswith(("class_weight", "scale_pos_weight")) and value is not None
        for name, value in parameters(estimator).items()
    )


def _of_models(plan: Plan) -> Iterator[Notice]:
    study, table, candidates = plan.study, plan.study.table, plan.study.candidates

    def models_where(test: Callable[[Recipe], bool]) -> list[str]:
        return list(dict.fromkeys(each.model for each, recipe in candidates.fitted if test(recipe)))

    if table.truth.weights is not None and (names := models_where(lambda r: r.weight_argument is None)):
        yield Notice(
            "unweighted_fit",
            f"{listed(names)} cannot take weights, so they were fitted without and scored with them. "
            "If the weights should shape the fit, use estimators whose fit takes sample_weight, or turn on "
            "scikit-learn's metadata routing and request them with set_fit_request.",
        )
    if names := models_where(lambda r: holds_frozen(r.estimator)):
        yield Notice(
            "frozen_estimator",
            f"{listed(names)} hold a frozen estimator, which is not fitted again on each split. If it was "
            "trained on any of these rows, the risk is too low. Pass it unfrozen, or use rows it never saw.",
        )
    if names := models_where(lambda r: not r.is_cacheable):
        obstacles = sorted({recipe.obstacle for recipe in candidates.recipes if recipe.obstacle})
        yield Notice(
            "not_cached",
            f"{listed(names)} refer to objects whose state cannot be read ({listed(obstacles)}), so their "
            "fits are never cached. To cache them, pass what they need as plain values or arrays.",
        )
    has_copies = isinstance(study.estimate, Bootstrap) or isinstance(study.select, Bootstrap)
    is_structured = has_copies or table.units is not None or table.time is not None
    if is_structured and (names := models_where(lambda r: splits_by_itself(r.estimator, len(table)))):
        yield Notice(
            "own_split",
            f"{listed(names)} split their training rows by themselves, with no regard for groups, time or "
            "copies of a row. The risk is still honest, but they may be badly tuned. Turn their early "
            "stopping or inner search off, and put the setting in a Grid.",
        )
    if not table.kind.has_target and (names := models_where(_transforms_density)):
        yield Notice(
            "transformed_density",
            f"{listed(names)} give the density of transformed columns, which cannot be compared with one in "
            "other units. To scale, use only scalers, or rg.prepared(estimator): those are corrected for.",
        )
    unordered = [n for n, search in candidates.searches.items() if search.count() > 1 and not search.simplest]
    if prefers_simple(study.rule) and unordered:
        yield Notice(
            "order_assumed",
            f"The rule prefers simple candidates, and those of {listed(unordered)} were taken to be listed "
            "from the simplest. Say which are simpler with simplest=, as in {'alpha': 'high'}.",
        )
    tuned = {name: search for name, search in candidates.searches.items() if isinstance(search, Tune)}
    if names := [name for name, each in tuned.items() if each.sampler and not each.is_repeatable(study.seed)]:
        yield Notice(
            "unseeded_sampler",
            f"The samplers of {listed(names)} have no seed, so each run tries other settings, and the cache "
            "cannot serve it. Give them one, as in TPESampler(seed=0).",
        )


def _transforms_density(recipe: Recipe) -> bool:
    return isinstance(recipe.estimator, Pipeline) and not isinstance(recipe.estimator, ScaledDensity)
