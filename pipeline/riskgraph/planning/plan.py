"""A study's splits at every level, as cells of one layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskgraph.data.rows import Rows
from riskgraph.errors import InputError, refuse
from riskgraph.losses.base import RowLoss
from riskgraph.losses.splits import Tested
from riskgraph.planning.layout import Layout
from riskgraph.planning.stopping import as_validated, check_stopping
from riskgraph.planning.study import Study
from riskgraph.schemes.base import Kind, Scheme, Split
from riskgraph.schemes.bootstrap import Bootstrap
from riskgraph.schemes.same_folds import SameFolds, earlier_splits, other_folds


@dataclass(frozen=True, eq=False)
class Contest:
    """The splits on which candidates compete. `pooled` is set if their outputs are scored together."""

    cells: np.ndarray
    shares: np.ndarray | None
    folds: float
    pooled: Tested | None


@dataclass(frozen=True, eq=False)
class Series:
    """Splits whose results a run keeps, and the names of the losses that are pooled over them."""

    splits: list[Split]
    cells: np.ndarray
    kind: Kind
    pooled: frozenset[str]


@dataclass(frozen=True, eq=False)
class Plan:
    """`inner` has a contest for each outer split. `apparent` fits and tests all rows, for .632 estimates."""

    study: Study
    layout: Layout
    outer: Series | None
    training: Series | None
    apparent: Series | None
    inner: list[Contest]
    selection: Series | None
    final_contest: Contest | None
    final_train: int | None

    @property
    def contests(self) -> list[Contest]:
        return [*self.inner, self.final_contest] if self.final_contest else []

    def trains(self, cells: np.ndarray) -> list[int]:
        return [self.layout.cells[cell].train for cell in cells.tolist()]

    def count_fits(self) -> tuple[int, int]:
        """The fits that separate loops would make, and an upper bound on the distinct ones."""
        candidates = self.study.candidates
        tested = [t for series in (self.outer, self.apparent) if series for t in self.trains(series.cells)]
        if not self.contests:
            return len(tested) * len(candidates), len(set(tested)) * len(candidates.recipes)
        contested = {train for contest in self.contests for train in self.trains(contest.cells)}
        winners = len(candidates.models) + (self.study.rule != "best" and len(candidates.models) > 1)
        asked = sum(len(contest.cells) for contest in self.contests) * len(candidates) + len(tested) * winners
        refits = np.bincount([train for train in tested if train not in contested]) * winners
        distinct = (
            len(contested) * len(candidates.recipes) + np.minimum(refits, len(candidates.recipes)).sum()
        )
        return asked + 1, int(distinct) + (self.final_train not in {*contested, *tested})


def tested_by(study: Study, splits: Sequence[Split], kind: Kind | None) -> Tested:
    rows = [split.scored_rows.positions() for split in splits]
    edges = np.cumulative_sum([len(each) for each in rows], include_initial=True)
    pools = np.array([split.replicate * (kind == "replicates") for split in splits])
    return Tested(study.table.truth.take(np.concatenate(rows)), edges, pools, study.average)


def make_plan(study: Study) -> Plan:
    table, select, estimate = study.table, study.select, study.estimate
    layout = Layout(table, study.candidates.recipes, study.seed)
    outer = estimate.split(table, table.all_rows, study.seed) if estimate else []
    kind = estimate.kind_of(outer) if estimate else None
    final_rows = outer[0].train if kind == "holdout" else table.all_rows
    inner: list[list[Split]] = []
    final: list[Split] = []
    if isinstance(select, SameFolds) and estimate:
        inner, final, select_kind = _same_folds(study, estimate, outer)
        outer, inner = [s for s, i in zip(outer, inner, strict=True) if i], [i for i in inner if i]
    elif select:
        inner = [_split_within(study, select, split.train) for split in outer]
        final = inner[0] if kind == "holdout" else select.split(table, table.all_rows, study.seed)
        select_kind = select.kind_of(final)
    if not check_stopping(study, final, kind):
        (study, outer), final_rows = as_validated(study, outer, inner), final[0].train

    everything = Split(table.all_rows, table.all_rows)
    on_training_rows = [replace(split, test=split.train) for split in outer if not split.auxiliary]
    plan = Plan(
        study,
        layout,
        outer=_series(study, layout, outer, kind) if kind else None,
        training=_series(study, layout, on_training_rows, kind) if kind and study.train_risk else None,
        apparent=_series(study, layout, [everything], "holdout") if kind == "out_of_bag" else None,
        inner=[_contest(study, layout, splits) for splits in inner],
        selection=_series(study, layout, final, select_kind) if final else None,
        final_contest=_contest(study, layout, final) if final else None,
        final_train=layout.training_set(final_rows) if final else None,
    )
    _check_contests(plan)
    return plan


def _split_within(study: Study, select: Scheme, rows: Rows) -> list[Split]:
    try:
        return select.split(study.table, Rows.of(np.sort(rows.positions())), study.seed)
    except InputError as error:
        raise InputError(f"Inside the {len(rows)} training rows of an estimate split: {error}") from None


def _same_folds(
    study: Study, estimate: Scheme, outer: list[Split]
) -> tuple[list[list[Split]], list[Split], Kind]:
    """The inner splits of each outer one, and the splits of the final selection with their kind."""
    folded = estimate.scheme if isinstance(estimate, Bootstrap) and estimate.scheme else estimate
    final = outer if folded is estimate else folded.split(study.table, study.table.all_rows, study.seed)
    kind = folded.kind_of(final)
    inner = earlier_splits(outer) if kind == "sequential" else []
    if kind == "folds" and min(np.bincount([split.repeat for split in final])) >= 3:
        inner = other_folds(outer)
    if not any(inner):
        rule = "KFold(k ≥ 3), LeaveOneOut, Sequential(k ≥ 3) or three or more folds that partition the rows"
        raise refuse("estimate, beside select=SameFolds(),", rule, estimate, "Or try select=KFold(5).")
    return inner, final, kind


def _series(study: Study, layout: Layout, splits: list[Split], kind: Kind) -> Series:
    cells = np.array([layout.cell(split, kept=True) for split in splits])
    tested = tested_by(study, splits, kind)
    pooled = frozenset(loss.name for loss in study.losses if tested.needs_pooling(loss))
    if pooled and kind in ("conservative_z", "bates"):
        rule = f"one that can be computed on each split of {study.estimate}"
        raise refuse("loss", rule, min(pooled), "Use larger test sets and average='splits', or KFold(5).")
    return Series(splits, cells, kind, pooled)


def _contest(study: Study, layout: Layout, splits: list[Split]) -> Contest:
    loss = study.losses[0]
    is_plain = isinstance(loss, RowLoss) and not loss.facts.rooted and study.average == "splits"
    tested = None if is_plain else tested_by(study, splits, None)
    pooled = tested is not None and tested.needs_pooling(loss)
    cells = np.array([layout.cell(split, contested=not pooled, kept=pooled) for split in splits])
    folds = count_folds([len(split.train) for split in splits], [len(split.test) for split in splits])
    return Contest(cells, tested.shares if tested else None, folds, tested if pooled else None)


def count_folds(n_train: Sequence[int], n_test: Sequence[int]) -> float:
    """How many disjoint test sets of the usual size the rows hold."""
    return float(max(np.add(n_train, n_test)) / np.mean(n_test))


def _check_contests(plan: Plan) -> None:
    study, final = plan.study, plan.final_contest
    if final is None or not (len(final.cells) == 1 or any(contest.pooled for contest in plan.contests)):
        return
    rule = "a scheme with two or more splits, each large enough for the loss"
    if study.rule == "one_se":
        way_out = "Try select=KFold(5), or rule=rg.Tolerance(0.02)."
        raise refuse("select, beside rule='one_se',", rule, study.select, way_out)
    if study.race:
        raise refuse("Race's scheme", rule, study.select, "Try Race(KFold(10)).")
