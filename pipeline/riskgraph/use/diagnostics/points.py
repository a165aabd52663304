"""The points of a diagnostic: risks on its test rows, with intervals and paired differences."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.selections import tested_by
from riskgraph.conclude.inference.contrast import Design, Jackknife, rarest_class
from riskgraph.conclude.inference.formulas import Inference
from riskgraph.conclude.inference.methods import choose_methods, infer
from riskgraph.conclude.inference.variance import IndependentUnits, hidden_variance
from riskgraph.conclude.stats import intervals
from riskgraph.conclude.stats.spread import Spread
from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.base import Outputs, RowLoss
from riskgraph.describe.losses.splits import class_effects
from riskgraph.describe.schemes.base import Kind, Split
from riskgraph.keep.results.scheme_writer import variation_of
from riskgraph.use.diagnostics.kinds import FIGURES, LEVEL
from riskgraph.use.diagnostics.running import Fits

# A difference below this share of the risk counts as none.
SLIGHT = 0.05


@dataclass(frozen=True)
class _PointContrasts:
    """The `Contrasts` of values in hand, tested on `positions` of a table. What no method needs is None."""

    design: Design
    table: Table
    positions: np.ndarray
    means: Any = None
    risks: Any = None
    test_over_train: float = math.nan
    rows: Any = None
    row_shares: Any = None
    hidden_variance: Any = None
    units: Any = None
    split_shares: Any = None
    is_paired: bool = False

    @property
    def centres(self) -> np.ndarray:
        return self.means

    @cached_property
    def jackknife(self) -> Jackknife:
        return Jackknife.of(self.units.cells(self.rows, merged=False))

    @property
    def rarest_class(self) -> float:
        return rarest_class(self.table.truth, self.positions)

    @property
    def row_count(self) -> int:
        return len(self.positions)

    @property
    def most_cosines(self) -> float:
        return math.inf

    @property
    def times(self) -> np.ndarray:
        return self.positions if self.table.time is None else self.table.time[self.positions]

    @property
    def groups(self) -> np.ndarray:
        return np.asarray(self.table.units)[self.positions]

    def infer(self, for_test: bool) -> Inference:
        """As floats: by the default of `run.estimate`, or that of `run.compare`."""
        methods = choose_methods(self.design, "compare" if for_test else "estimate", needs_posterior=for_test)
        return Inference(*(each.item() for each in infer(self, methods, LEVEL)[0]))


def spread_of_rows(table: Table, positions: np.ndarray, values: np.ndarray, shares: Any) -> Spread:
    """The mean of a value for each of some rows, which may be related by time or by group."""
    if table.time is not None:
        return intervals.persistent_t(values, table.time[positions], shares)
    return intervals.cluster_t(values, positions if table.units is None else table.units[positions], shares)


class Point(NamedTuple):
    """How one model did at one point of a diagnostic, such as one training size.

    `risks` are by split. `rows`, its losses or a score's pseudo-values, average to each of them.
    """

    risks: np.ndarray
    rows: np.ndarray | None
    class_effects: np.ndarray | None
    train_risks: np.ndarray = np.empty(0)


@dataclass(eq=False)
class PointMeasurer:
    """Measures risks on the test rows of `splits`, which all points of a diagnostic share.

    A score that is costly to jackknife goes by the splits' risks, unless it `always_uses_rows`.
    """

    plan: Plan
    splits: list[Split]
    kind: Kind
    always_uses_rows: bool = False

    def __post_init__(self) -> None:
        self._loss = self.plan.study.losses[0]
        self.tested = tested_by(self.plan.study, self.splits, self.kind)
        self._is_pooled = self.tested.needs_pooling(self._loss)
        study, facts = self.plan.study, self._loss.facts
        self._variation = variation_of(study, self.splits, self.kind, self.tested)
        self._design = Design(
            kind=self.kind,
            loss=facts,
            is_pooled=self._is_pooled,
            has_rows=facts.by_row
            or self.always_uses_rows
            or self._variation.can_jackknife(facts, self._is_pooled, len(study.candidates)),
            has_time=self._variation.times is not None,
            has_groups=study.table.units is not None,
            has_weights=study.table.truth.weights is not None,
            has_classes=bool(study.table.truth.class_count),
        )
        self.positions = np.concatenate([split.scored_rows.positions() for split in self.splits])

    def points(self, fits: Fits, part: slice, columns: Iterable[int]) -> list[Point]:
        """With their training risks, on a part of the plan's splits."""
        training, loss = self.plan.training, self._loss
        assert training is not None
        # Censoring is learnt from the whole training set of a split, so that all its points are scored alike.
        pairs = zip(training.splits[part], self.splits, strict=True)
        splits = [replace(own, train=whole.train) for own, whole in pairs]
        trained = tested_by(self.plan.study, splits, self.kind)
        pools_training, points = trained.needs_pooling(loss), []
        for column in columns:
            fitted = trained.risks(loss, fits.train_outputs(column, part), pools_training)
            point = self.point(fits.test_outputs(column, part))
            points.append(point._replace(train_risks=fitted[:, 0]))
        return points

    def point(self, outputs: Outputs) -> Point:
        """From one column's outputs on the test rows."""
        loss, tested, rows = self._loss, self.tested, None
        risks = tested.risks(loss, outputs, self._is_pooled)[:, 0]
        if isinstance(loss, RowLoss):
            rows = tested.row_losses(loss, outputs)[0]
            if loss.facts.rooted:  # the root's tangent at each split's mean square
                roots = np.repeat(risks, np.diff(tested.edges))
                rows = np.divide(rows, 2 * roots, out=np.zeros_like(rows), where=roots != 0) + roots / 2
        elif self._design.has_rows:
            rows = self._variation.pseudo_values(loss, outputs, risks[:, None], self._is_pooled)[0]
        effects = class_effects(tested, loss, outputs)[0] if self._design.has_strata else None
        return Point(risks, rows, effects)

    def spread(self, point: Point, less: Point | None = None) -> Spread:
        """Of a point's risk, or of its paired difference from another's."""
        return self._infer(point, less, for_test=True).spread

    @cached_property
    def _row_shares(self) -> np.ndarray:
        tested = self.tested
        weights = np.ones(len(tested.truth)) if tested.truth.weights is None else tested.truth.weights
        is_by_rows = self._is_pooled or tested.shares is not None
        return weights if is_by_rows else weights / np.repeat(tested.totals, np.diff(tested.edges))

    @cached_property
    def _independent_units(self) -> IndependentUnits:
        groups, splits = self.plan.study.table.units, np.arange(len(self.splits))
        repeats = np.array([split.repeat for split in self.splits]) if self.kind == "folds" else None
        labels = self.positions if groups is None else groups[self.positions]
        return IndependentUnits(
            labels, self._row_shares, np.repeat(splits, np.diff(self.tested.edges)), repeats
        )

    @np.errstate(invalid="ignore")
    def _infer(self, point: Point, less: Point | None, for_test: bool) -> Inference:
        table, tested = self.plan.study.table, self.tested
        risks = point.risks if less is None else point.risks - less.risks
        centre = float(np.average(risks, weights=tested.shares))
        if not math.isfinite(centre) or (point.rows is None and not self._design.has_split_risks):
            return Inference(centre, df=0)
        ratio = sum(len(s.test) for s in self.splits) / sum(len(s.train) for s in self.splits)
        known: dict[str, Any] = {"means": np.array([centre]), "risks": risks[None], "test_over_train": ratio}
        if (effects := point.class_effects) is not None:
            effects = effects if less is None else effects - less.class_effects
            of_splits = partial(intervals.corrected_t, test_over_train=ratio)
            known["hidden_variance"] = hidden_variance(
                effects[None], table.truth, table.units, tested, of_splits
            )
        if (rows := point.rows) is not None:
            rows = rows if less is None else rows - less.rows
            known |= {"rows": np.where(self._row_shares > 0, rows, 0)[None], "row_shares": self._row_shares}
        contrasts = _PointContrasts(
            self._design,
            table,
            self.positions,
            units=self._independent_units,
            split_shares=tested.shares,
            is_paired=less is not None,
            **known,
        )
        return contrasts.infer(for_test)._replace(centre=centre)

    @np.errstate(invalid="ignore")
    def variables(self, points: list[Point], dims: tuple[str, ...], shape: tuple[int, ...]) -> dict[str, Any]:
        """The figures to store. `points` fill `shape` in row-major order."""
        facts, found = self._loss.facts, [self._infer(point, None, for_test=False) for point in points]
        lowest = -np.inf if facts.lowest is None else facts.lowest
        low, high = np.clip([(each.low, each.high) for each in found], lowest, facts.highest).T
        train = np.array([point.train_risks for point in points])
        test = np.array([point.risks for point in points])
        means = train.mean(axis=1), test.mean(axis=1)
        figures = (*means, np.array([each.se for each in found]), low, high, means[1] - means[0])
        return {
            **{name: (dims, values.reshape(shape)) for name, values in zip(FIGURES, figures, strict=True)},
            "split_risk": ((*dims, "split"), test.reshape(*shape, -1)),
            "split_train_risk": ((*dims, "split"), train.reshape(*shape, -1)),
        }
