"""What an interval method works on: how risks were measured, and the losses or their differences."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from riskgraph.conclude.inference.segmentation import SegmentResults
from riskgraph.conclude.inference.variance import IndependentUnits, hidden_variance
from riskgraph.conclude.stats import intervals
from riskgraph.conclude.stats import intervals as strict
from riskgraph.conclude.stats.codes import distinct
from riskgraph.conclude.stats.spread import Spread
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results.holding import held
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

# Bounds each array that is worked on at 16 MB, unless one contrast alone is larger.
CELLS_IN_BATCH = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Design:
    """How a risk was measured, as far as that decides which interval methods are valid.

    `kind` is the scheme's. `is_pooled` says that the splits share one risk, from all their test rows.

    `has_rows` says that the loss of each tested row is at hand, or for a score its pseudo-value.
    """

    kind: str
    loss: Facts
    is_pooled: bool = False
    has_rows: bool = False
    has_target: bool = True
    has_time: bool = False
    has_groups: bool = False
    has_weights: bool = False
    has_classes: bool = False
    is_one_pass: bool = False
    is_five_by_two: bool = False

    @property
    def is_bootstrap(self) -> bool:
        return self.kind in ("out_of_bag", "replicates")

    @property
    def goes_by_rows(self) -> bool:
        """Whether the tested rows' losses can be taken for a sample, as they cannot when folds swap roles."""
        return (self.loss.by_row or self.has_rows) and self.kind in ("holdout", "sequential")

    @property
    def is_series(self) -> bool:
        return self.goes_by_rows and self.has_time

    @property
    def is_error_count(self) -> bool:
        """Whether the risk is a count of errors among independent rows."""
        is_plain = not (self.has_groups or self.has_time or self.has_weights)
        return self.kind == "holdout" and is_plain and self.loss.name in ("zero_one", "accuracy")

    @property
    def has_split_risks(self) -> bool:
        """Whether there are several splits with a risk each. A pooled loss of rows can be taken apart."""
        return self.kind != "holdout" and not self.is_bootstrap and (self.loss.by_row or not self.is_pooled)

    @property
    def has_strata(self) -> bool:
        return self.has_classes and self.kind in ("folds", "subsample") and not self.is_pooled


def design_of(results: SchemeResults, scored: Scored) -> Design:
    data, is_folds = results.data, results.kind == "folds" and not scored.is_pooled
    return Design(
        kind=results.kind,
        loss=scored.facts,
        is_pooled=scored.is_pooled,
        has_rows=results.has_rows(scored),
        has_target=results.metadata.target_kind.has_target,
        # Splits that move forward through data with no time take its rows to be in time order.
        has_time="time" in data or results.kind == "sequential",
        has_groups=data.units is not None,
        has_weights="weight" in data,
        has_classes="class" in data,
        is_one_pass=is_folds and not results["repeat"].any(),
        is_five_by_two=is_folds and len(scored.risks) == 10 and results["fold"].tolist() == [0, 1] * 5,
    )


class Jackknife(NamedTuple):
    """Each contrast's variance from leaving out each unit, and each unit in each repeat by itself."""

    of_units: np.ndarray
    of_cells: np.ndarray
    repeats: int

    @classmethod
    def of(cls, cells: np.ndarray) -> "Jackknife":
        """From `IndependentUnits.cells`."""
        of_cells = np.vecdot(cells, cells).sum(axis=1)
        if cells.shape[1] == 1:
            return cls(of_cells, of_cells, 1)
        return cls(np.square(cells.sum(axis=1)).sum(axis=1), of_cells, cells.shape[1])


class Contrasts(Protocol):
    """What an interval method is given. Runs have them, and so do the points of a learning curve.

    A contrast is one model's loss, or one model's less another's.
    """

    @property
    def design(self) -> Design: ...

    @property
    def is_paired(self) -> bool: ...

    @property
    def means(self) -> np.ndarray:
        """The risk, or the difference of two, shaped (contrast,)."""

    @property
    def centres(self) -> np.ndarray:
        """As `means`, on the scale of `risks`: squared for the RMSE of one model."""

    @property
    def risks(self) -> np.ndarray:
        """Each split's risk, shaped (contrast, split)."""

    @property
    def split_shares(self) -> np.ndarray | None:
        """How much each split counts, or None for equally."""

    @property
    def test_over_train(self) -> float:
        """The ratio of a split's test rows to its training rows."""

    @property
    def rows(self) -> np.ndarray:
        """Each tested row's loss, shaped (contrast, tested row), if the design `has_rows`."""

    @property
    def row_count(self) -> int:
        """How many rows were tested."""

    @property
    def row_shares(self) -> np.ndarray | None:
        """How much each tested row counts, or None for equally."""

    @property
    def times(self) -> np.ndarray:
        """Each tested row's time, if the design has a time."""

    @property
    def most_cosines(self) -> np.ndarray | float:
        """How many a series' variance may rest on, by what other rows show of its memory."""

    @property
    def groups(self) -> np.ndarray:
        """Each tested row's group, if the design has groups."""

    @property
    def hidden_variance(self) -> np.ndarray:
        """What the classes' shares add to each contrast's variance, less what the splits show."""

    @property
    def units(self) -> IndependentUnits: ...

    @property
    def jackknife(self) -> Jackknife:
        """The variances from leaving out each unit, if the design `has_rows`."""

    @property
    def rarest_class(self) -> Any:
        """How many tested rows are of the rarest class; infinite without classes. It may be by contrast."""


class RunContrasts:
    """The `Contrasts` of a run. `terms` is shaped (contrast, 1) for columns, or (contrast, 2) for pairs.

    One model's RMSE is handled as its square, and `is_squared` then says that its limits must be rooted.
    """

    def __init__(self, results: SchemeResults, scored: Scored, design: Design, terms: np.ndarray) -> None:
        self.results, self.scored, self.design, self.terms = results, scored, design, terms
        self.is_paired = terms.shape[1] == 2
        self.is_squared = scored.facts.rooted and not self.is_paired and not design.is_bootstrap
        self.columns: list[int] = np.unique(terms).tolist()
        self._places = np.searchsorted(self.columns, terms)

    def sides(self, values: np.ndarray) -> list[np.ndarray]:
        """From values along `columns`, those of each contrast's first term, and of its second if paired."""
        return [values[places] for places in self._places.T]

    @np.errstate(invalid="ignore")
    def combine(self, values: np.ndarray) -> np.ndarray:
        """From values along `columns` to values along the contrasts."""
        return np.subtract(*self.sides(values)) if self.is_paired else self.sides(values)[0]

    def slabs(self) -> list[list[int]]:
        """The `columns` in parts whose predictions are small enough to hold at once."""
        cells = int(self.results["n_test"].sum()) * self.results.tested.truth.width
        width = math.ceil(CELLS_IN_BATCH / cells)
        return [self.columns[start : start + width] for start in range(0, len(self.columns), width)]

    @cached_property
    def means(self) -> np.ndarray:
        return self.combine(self.results.mean(self.scored)[self.columns])

    @property
    def centres(self) -> np.ndarray:
        return np.average(self.risks, axis=1, weights=self.split_shares) if self.is_squared else self.means

    @cached_property
    def all_risks(self) -> np.ndarray:
        """As `risks`, with the auxiliary splits of a strict scheme."""
        if self.scored.is_pooled and self.design.has_split_risks:
            # An RMSE, whose splits' squares are still means of rows.
            tested = self.results.tested
            weighted = self.all_rows * (1 if tested.truth.weights is None else tested.truth.weights)
            return np.add.reduceat(weighted, tested.edges[:-1], axis=1) / tested.totals
        return self.combine(self.scored.risks.T[self.columns] ** (2 if self.is_squared else 1))

    @property
    def risks(self) -> np.ndarray:
        return self.all_risks[:, self.results.main]

    @property
    def split_shares(self) -> np.ndarray | None:
        results = self.results
        return results.tested.totals[results.main] if self.scored.is_pooled else results.shares

    @cached_property
    def test_over_train(self) -> float:
        results = self.results
        return float(results["n_test"][results.main].sum() / results["n_train"][results.main].sum())

    @cached_property
    def all_rows(self) -> np.ndarray:
        """As `rows`, with those of the auxiliary splits."""
        rows = self.results.row_losses(self.scored, self.columns)
        if self.terms.size > 1:
            rows = self.combine(rows)
        if self.scored.facts.rooted and self.is_paired:
            # a − b = (a² − b²) / (a + b), so these average to the difference of the splits' RMSEs.
            totals = np.repeat(self.scored.risks.T[self.terms].sum(axis=1), self.results["n_test"], axis=1)
            rows = np.divide(rows, totals, out=np.zeros_like(rows), where=totals != 0)
        weights = self.results.tested.truth.weights
        return rows if weights is None else np.where(weights > 0, rows, 0)

    @property
    def rows(self) -> np.ndarray:
        return self.all_rows[:, self.results.main_samples]

    @property
    def row_count(self) -> int:
        return self.results.main_samples.stop

    @property
    def row_shares(self) -> np.ndarray | None:
        return self.results.tested.truth.weights if self.scored.is_pooled else self.results.row_shares()

    @property
    def times(self) -> np.ndarray:
        return self.results.sample_times

    @property
    def most_cosines(self) -> np.ndarray | float:
        return self.results.most_cosines(self.terms) if isinstance(self.results, SegmentResults) else math.inf

    @property
    def groups(self) -> np.ndarray:
        return self.results.variation.units

    @cached_property
    def hidden_variance(self) -> np.ndarray:
        results = self.results
        effects = self.combine(np.vstack([results.class_effects(self.scored, slab) for slab in self.slabs()]))
        groups = results.data.units
        return hidden_variance(effects, results.data.truth, groups, results.tested, self.spread_of_splits)

    @cached_property
    def units(self) -> IndependentUnits:
        # They come to hold about six numbers for each row.
        return held((self.results, "units", self.scored.is_pooled), self._units, 48 * self.row_count)

    def _units(self) -> IndependentUnits:
        results, shares = self.results, self.row_shares
        labels = results.variation.units
        sizes = results["n_test"][results.main]
        repeats = results["repeat"][results.main] if results.kind == "folds" else None
        weights = np.ones(len(labels)) if shares is None else shares[results.main_samples]
        return IndependentUnits(labels, weights, np.repeat(np.arange(len(sizes)), sizes), repeats)

    @cached_property
    def jackknife(self) -> Jackknife:
        if not self.is_paired:
            return Jackknife.of(self.units.cells(self.rows, merged=False))
        # Each column's rows are read once, however many pairs it is in.
        cells = np.vstack([self._cells_of(slab) for slab in self.slabs()])
        if len(self.terms) <= 2 * len(self.columns):
            of_units, of_cells, _ = Jackknife.of(self.combine(cells))
        else:
            of_units, of_cells = map(self._squared_gaps, (cells.sum(axis=1), cells.reshape(len(cells), -1)))
        # For the RMSE, a − b = (a² − b²) / (a + b).
        scale = self.results.mean(self.scored)[self.terms].sum(axis=1) ** 2 if self.scored.facts.rooted else 1
        return Jackknife(of_units / scale, of_cells / scale, cells.shape[1])

    def _cells_of(self, columns: list[int]) -> np.ndarray:
        rows = self.results.row_losses(self.scored, columns)[:, self.results.main_samples]
        if self.design.has_weights:
            rows = np.where(self.units.weights > 0, rows, 0)
        return self.units.cells(rows, merged=True)

    def _squared_gaps(self, vectors: np.ndarray) -> np.ndarray:
        """Between the vectors of each pair, from one product of matrices."""
        products, (a, b) = vectors @ vectors.T, self._places.T
        lengths = products[a, a] + products[b, b]
        gaps = lengths - 2 * products[a, b]
        for pair in np.flatnonzero(gaps < 1e-8 * lengths):  # where the subtraction has lost its digits
            gaps[pair] = np.square(vectors[a[pair]] - vectors[b[pair]]).sum()
        return gaps

    @property
    def rarest_class(self) -> Any:
        results, truth, main = self.results, self.results.data.truth, self.results.main_samples
        count = rarest_class(truth, rows := results["sample_row"][main])
        is_precision = self.design.loss.name == "precision" and truth.class_count and not self.is_paired
        if not is_precision or "prediction" not in results.group:
            return count
        # A precision rests on the rows that are flagged, which may be far fewer.
        flagged = (rows[each[main] == truth.positive] for each in results.predictions(self.columns))
        return self.combine(np.array([min(count, len(distinct(each)) or count) for each in flagged]))

    def spread_of_splits(self, all_risks: np.ndarray) -> Spread:
        """What the scheme's own method makes of some values for all its splits."""
        results, risks = self.results, all_risks[:, self.results.main]
        if results.kind != "conservative_z":
            return intervals.corrected_t(risks, self.test_over_train, results.shares)
        halves = intervals.sums_by(results["replicate"], all_risks) / np.bincount(results["replicate"])
        centres = np.average(risks, axis=1, weights=results.shares, keepdims=True)
        return strict.conservative_z(centres, halves[:, 1:].reshape(len(risks), -1, 2))


def rarest_class(truth: Truth, tested: np.ndarray) -> float:
    """Or of the rarest label, or the events."""
    if truth.kind.strata(truth.take(slice(1))) is None:
        return math.inf
    counts = map(np.count_nonzero, truth.kind.rare_rows(truth.take(distinct(tested)), is_mean_of_rows=False))
    return float(min(filter(None, counts), default=math.inf))
