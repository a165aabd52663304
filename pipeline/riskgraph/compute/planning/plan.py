"""A study's splits at every level, merged in one index."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riskgraph.compute.planning.pilots import add_pilots
from riskgraph.compute.planning.selections import (
    Selection,
    SelectionSplits,
    field_sizes,
    for_halving,
    make_selections,
    tested_by,
)
from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.study import Study
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.stages import Stages
from riskgraph.describe.models.tune import FIRST_BATCH, Tune
from riskgraph.describe.schemes.base import Kind, Scheme, Split
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.folds import SameFolds, earlier_splits, other_folds
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.describe.schemes.selection import Halving, Race
from riskgraph.errors import InputError, Notice, listed, refuse

# Of a model whose fits give curves, a run keeps the predictions of so many settings, from the best.
MOST_PREDICTED = 10


@dataclass(frozen=True, eq=False)
class KeptSplits:
    """Splits whose results a run keeps, and the names of the losses that are pooled over them."""

    splits: list[Split]
    split_numbers: np.ndarray
    kind: Kind
    pooled: frozenset[str]


@dataclass(frozen=True, eq=False)
class Plan:
    """A study's splits, before any fit is made. The `index` holds each distinct one once.

    `outer` are the splits of `estimate`, and `inner` has a selection inside each. `training` tests their
    fits on their own rows. `apparent` fits and tests all rows, for the .632 rule. The `final_selection` is
    made on `selection_splits`, and its winner is fitted on the training set `final_train`.
    """

    study: Study
    index: SplitIndex
    outer: KeptSplits | None
    training: KeptSplits | None
    apparent: KeptSplits | None
    inner: list[Selection]
    selection_splits: KeptSplits | None
    final_selection: Selection | None
    final_train: int | None

    @property
    def selections(self) -> list[Selection]:
        return [*self.inner, self.final_selection] if self.final_selection else []

    @property
    def trained_rows(self) -> int | None:
        """How many rows the model that is kept is fitted on, if one is."""
        return None if self.final_train is None else len(self.index.training_sets[self.final_train].rows)

    @property
    def reads_all_outputs(self) -> bool:
        """Whether a derived model learns from the selections' outputs, or the driver scores a curve."""
        makers = self.study.candidates.makers.values()
        return bool(self.study.derived) or any(each.is_scored_by_driver for each in makers)

    def trains(self, split_numbers: np.ndarray) -> list[int]:
        return self.train_of[split_numbers].tolist()

    @cached_property
    def selection_trains(self) -> list[int]:
        """The training sets that any selection needs."""
        is_needed = np.zeros(len(self.index.splits), dtype=bool)
        for selection in self.selections:
            is_needed[selection.split_numbers] = True
        return np.unique(self.train_of[is_needed]).tolist()

    @cached_property
    def train_of(self) -> np.ndarray:
        return np.array([split.train for split in self.index.splits], dtype=np.intp)

    @property
    def smaller_trains(self) -> set[int]:
        """The training sets that serve only the early steps of a halving."""
        smaller = {int(self.train_of[number]) for each in self.selections for number in each.smaller}
        return smaller and smaller - {*self.selection_trains, *self.tested_trains}

    @property
    def tested_trains(self) -> list[int]:
        """The training set of each split whose winners are tested, or whose candidates are if none win."""
        return [t for each in (self.outer, self.apparent) if each for t in self.trains(each.split_numbers)]

    @cached_property
    def setting_counts(self) -> dict[str, int]:
        """The most settings of each model that one selection may try."""
        candidates = self.study.candidates
        return {
            model: len(candidates.of_model(model)) if model in candidates.drawn else maker.count
            for model, maker in candidates.makers.items()
        }

    def count_fits(self) -> tuple[int, int]:
        """The fits that separate loops would make, and an upper bound on the distinct ones among them."""
        candidates, tested, counts = self.study.candidates, self.tested_trains, self.setting_counts
        makers = candidates.makers
        settings, repeated = sum(counts.values()), len(candidates) - len(candidates.recipes)
        if not self.selections:
            return len(tested) * settings, len(set(tested)) * (settings - repeated)
        winners = len(makers) + (self.study.rule != "best" and len(makers) > 1)
        finals = len(makers) if self.study.refit == "all" or self.study.derived.keys() - makers.keys() else 1
        # A curve gives only risks, so its best iterations are fitted again for their predictions.
        curves = [counts[model] for model, maker in makers.items() if maker.curve]
        again = sum(min(each, MOST_PREDICTED + 1) for each in curves) * len(self.selections[-1].split_numbers)
        if self.study.derived:  # they learn from each curve's winner in the inner selections too
            again += len(curves) * sum(len(each.split_numbers) for each in self.inner)
        fits = sum(map(self.most_fits, makers))
        # Halving with one split fits on shares of its rows first.
        smaller = list(self.smaller_trains)
        on_shares = sum(int(self.most_fits(m, merged=False)[smaller].sum()) for m in makers) if smaller else 0
        asked = sum(len(each.split_numbers) for each in self.selections) * settings + on_shares
        asked += len(tested) * winners + again + finals
        if len(candidates.drawn) == len(makers) and not curves:
            fits = fits + np.bincount(tested, minlength=len(self.index.training_sets)) * winners
            fits = np.minimum(fits, settings - repeated)
            return asked, int(fits.sum()) + finals * int(not fits[self.final_train])
        return asked, int(np.sum(fits)) + len(tested) * winners + again + finals

    def most_fits(self, model: str, merged: bool = True) -> np.ndarray:
        """An upper bound on a model's fits in all the selections, for each training set.

        If they are `merged`, a fit that several selections make counts once.
        """
        study, fits = self.study, np.zeros(len(self.index.training_sets), dtype=np.int64)
        is_tuned, settings = (
            isinstance(study.candidates.makers[model].search, Tune),
            self.setting_counts[model],
        )
        if merged and not is_tuned and not isinstance(study.pruning, Halving):
            fits[self.selection_trains] = settings
            return fits
        # Settings that come in batches may each be the best so far.
        is_halved = isinstance(study.pruning, Halving) and model in study.candidates.drawn
        sizes = field_sizes(settings, study.pruning.factor) if is_halved else []  # type: ignore[union-attr]
        seen = set()
        for selection in self.selections:
            smaller = selection.smaller[: max(0, len(sizes) - 1)] if is_halved else selection.smaller
            own = selection.split_numbers[slice(None) if selection.order is None else selection.order]
            splits = np.concatenate([smaller[::-1], own]).astype(np.intp)
            if merged and splits.tobytes() in seen:  # as inside a hold-out, where even samplers agree
                continue
            seen.add(splits.tobytes())
            by_step = [*[settings] * (selection.fewest_splits - 1), *sizes][: len(splits)]
            rest = [1 if is_halved else settings] * (len(splits) - len(by_step))
            np.add.at(fits, self.train_of[splits], [*by_step, *rest])
        if not merged:
            return fits
        # The selections' samplers share only their first batch.
        shared = min(settings, FIRST_BATCH) if is_tuned else settings
        return np.minimum(fits, shared + fits // settings * (settings - shared))


def make_plan(study: Study) -> Plan:
    table, select, estimate = study.table, study.select, study.estimate
    index = SplitIndex(table, study.candidates.recipes, study.seed)
    outer = estimate.split(table, table.all_rows, study.seed) if estimate else []
    kind = estimate.kind_of(outer) if estimate else None
    final_rows = outer[0].train if kind == "holdout" else table.all_rows
    inner: list[SelectionSplits] = []
    final: list[Split] = []
    if isinstance(select, SameFolds) and estimate:
        inner, final, select_kind = _same_folds(study, estimate, outer)
        outer = [split for split, each in zip(outer, inner, strict=True) if len(each.places)]
        inner = [each for each in inner if len(each.places)]
    elif select:
        inner = [SelectionSplits.all_of(_split_within(study, select, split.train)) for split in outer]
        final = inner[0].splits if kind == "holdout" else select.split(table, table.all_rows, study.seed)
        select_kind = select.kind_of(final)
    if not _check_stopping(study, final, kind):
        study, outer = _as_validated(study, outer, [each.chosen() for each in inner])
        final_rows = final[0].train
    if isinstance(estimate, Holdout) and estimate.refit:
        final_rows = table.all_rows

    everything = Split(table.all_rows, table.all_rows)
    on_training_rows = [replace(split, test=split.train) for split in outer if not split.auxiliary]
    plan = Plan(
        study,
        index,
        outer=_series(study, index, outer, kind) if kind else None,
        training=_series(study, index, on_training_rows, kind) if kind and study.train_risk else None,
        apparent=_series(study, index, [everything], "holdout") if kind == "out_of_bag" else None,
        inner=make_selections(study, index, inner),
        selection_splits=_series(study, index, final, select_kind) if final else None,
        final_selection=make_selections(study, index, [SelectionSplits.all_of(final)])[0] if final else None,
        final_train=index.training_set(final_rows) if final else None,
    )
    _check_selections(plan)
    if isinstance(study.pruning, Halving):
        wanted = [*inner, SelectionSplits.all_of(final)]
        *halved, last = for_halving(study.pruning, study, index, plan.selections, wanted)
        plan = replace(plan, inner=halved, final_selection=last)
    _prepare_derived(plan, [*inner, SelectionSplits.all_of(final)])
    if study.budget is not None:
        add_pilots(index, study.seed)
    return plan


def _prepare_derived(plan: Plan, selections: list[SelectionSplits]) -> None:
    study = plan.study
    for name, given in study.given.items():
        if plan.outer is not None:
            given.check(f"models[{name!r}]", plan.outer.splits, study.table)
    for split in plan.index.splits if plan.reads_all_outputs else ():
        split.is_kept = True
    for name, loss in study.search_losses.items():
        for tested_rows in (
            () if loss.facts.by_row else (tested_by(study, s.chosen(), None) for s in selections)
        ):
            if not all(loss.defined_on(tested_rows.truth.take(span)) for span in tested_rows.spans()):
                rule = f"a scheme whose test sets have both classes, since {name!r} is tuned by {loss.name!r}"
                raise refuse("select", rule, study.select, "Try KFold(3).")


def _split_within(study: Study, select: Scheme, rows: Rows) -> list[Split]:
    try:
        in_order = rows if rows.is_ascending else Rows.of(np.sort(rows.positions()))
        return select.split(study.table, in_order, study.seed)
    except InputError as error:
        raise InputError(f"Inside the {len(rows)} training rows of an estimate split: {error}") from None


def _same_folds(
    study: Study, estimate: Scheme, outer: list[Split]
) -> tuple[list[SelectionSplits], list[Split], Kind]:
    """The inner splits of each outer one, and the splits of the final selection with their kind."""
    folded = estimate.scheme if isinstance(estimate, Bootstrap) and estimate.scheme else estimate
    final = outer if folded is estimate else folded.split(study.table, study.table.all_rows, study.seed)
    kind = folded.kind_of(final)
    inner = []
    if kind == "sequential":
        splits, places = earlier_splits(outer)
        inner = [SelectionSplits(splits, each) for each in places]
    elif kind == "folds" and min(np.bincount([split.repeat for split in final])) >= 3:
        inner = [SelectionSplits.all_of(splits) for splits in other_folds(outer)]
    if not any(len(each.places) for each in inner):
        rule = "KFold(k ≥ 3), LeaveOneOut, Sequential(k ≥ 3) or three or more folds that partition the rows"
        raise refuse("estimate, beside select=SameFolds(),", rule, estimate, "Or try select=KFold(5).")
    return inner, final, kind


def _series(study: Study, index: SplitIndex, splits: list[Split], kind: Kind) -> KeptSplits:
    split_numbers = np.array([index.add(split, kept=True) for split in splits])
    scores = [loss for loss in study.losses if loss.facts.rooted or not loss.facts.by_row]
    tested = tested_by(study, splits, kind) if scores else None
    pooled = frozenset(loss.name for loss in scores if tested and tested.needs_pooling(loss))
    if pooled and kind in ("conservative_z", "bates"):
        rule = f"one that can be computed on each split of {study.estimate}"
        raise refuse("loss", rule, min(pooled), "Use larger test sets and average='splits', or KFold(5).")
    return KeptSplits(splits, split_numbers, kind, pooled)


def _check_selections(plan: Plan) -> None:
    study, final = plan.study, plan.final_selection
    if final is None or not (
        len(final.split_numbers) == 1 or any(selection.pooled for selection in plan.selections)
    ):
        return
    rule = "a scheme with two or more splits, each large enough for the loss"
    needs_spread = study.rule == "one_se" or isinstance(study.pruning, Race)
    if needs_spread and len(final.split_numbers) > 1 and study.average == "rows":
        rule = "'splits' beside Race or rule='one_se', which need this loss for each split"
        raise refuse("average", rule, "rows", "Leave it out, or select by Halving.")
    if study.rule == "one_se":
        way_out = "Try select=KFold(5), or rule=rg.Tolerance(0.02)."
        raise refuse("select, beside rule='one_se',", rule, study.select, way_out)
    if isinstance(study.pruning, Race):
        raise refuse("Race's scheme", rule, study.select, "Try Race(KFold(10)).")


def _stages(candidates: Candidates) -> dict[str, Stages]:
    return {name: search.stages for name, search in candidates.searches.items() if search.stages}


def _check_stopping(study: Study, final: list[Split], kind: Kind | None) -> bool:
    """Whether winners are refitted before they are tested. `final` are the splits of the final selection."""
    staged = _stages(study.candidates)
    for name, stages in staged.items():
        if stages.patience is not None and study.select is None:
            argument, rule = f"select, beside the patience of {name!r},", "a scheme, on whose splits it stops"
            raise refuse(argument, rule, None, "Try select=SameFolds() or Holdout(), or leave patience out.")
    asked = study.select.refit if isinstance(study.select, Holdout) else None
    refitted = [name for name, stages in staged.items() if stages.refit]
    if len(refitted) == len(staged) and asked is not False:
        return True
    if asked:
        rule = "without refit=True, beside Stages with refit=False"
        raise refuse("select", rule, study.select, "Leave one of them out.")
    if refitted and asked is None:
        rule = "the same for all Stages of a study, since its models share their training rows"
        raise refuse("refit", rule, refitted, "Evaluate these apart, or give them refit=False too.")
    if len(final) != 1:
        raise refuse("select, beside refit=False,", "a scheme of one split", study.select, "Try Holdout().")
    if kind == "out_of_bag":
        rule = "a scheme that needs no fit on all rows"
        raise refuse("estimate, beside refit=False,", rule, study.estimate, "Try KFold(5).")
    return False


def _as_validated(study: Study, outer: list[Split], inner: list[list[Split]]) -> tuple[Study, list[Split]]:
    """The study with its notice, and outer splits that train on the rows of their one inner split."""
    staged = _stages(study.candidates)
    is_asked_of_all = isinstance(study.select, Holdout) and study.select.refit is False
    if not is_asked_of_all and (others := [name for name in study.candidates.makers if name not in staged]):
        message = (
            f"All models share their training rows, so with refit=False {listed(others)} too were fitted "
            "without the validation rows. Evaluate them apart to have them refitted."
        )
        study = replace(study, notices=(*study.notices, Notice("not_refitted", message)))
    if uneven := [splits for splits in inner if len(splits) != 1]:
        raise refuse("the splits of select, beside refit=False,", "1", len(uneven[0]), "Try Holdout().")
    return study, [replace(split, train=only.train) for split, (only,) in zip(outer, inner, strict=True)]
