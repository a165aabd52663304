"""How a score of a whole test set varies with the rows, which its intervals and tests rest on."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Facts, Loss, Outputs
from riskgraph.describe.losses.influences import influence_of
from riskgraph.describe.losses.splits import Tested
from riskgraph.errors import InputError

MOST_DRAWS = 400
_ROWS_RESAMPLED = 10_000_000
# A score with no formula is computed again without each of so many blocks of rows, over all splits.
_BLOCKS, _FEWEST_BLOCKS_OF_A_SPLIT = 100, 3
# Beyond either, over all columns, that would take more than some seconds.
_MOST_CALLS, _MOST_ROWS_SCORED = 3000, 50_000_000


@dataclass(frozen=True, eq=False)
class ScoreVariation:
    """Shows how a score such as ROC AUC varies with the rows, by the jackknife or the bootstrap.

    Such a score has no loss for each row to take a variance of. This is needed both when a run is written,
    since it may not keep its predictions, and when it is read. `units`, and `times` if there are any, are
    those of the main samples. `kind` is the scheme's.
    """

    tested: Tested
    kind: str
    units: np.ndarray
    times: np.ndarray | None
    seed: int
    # Scores of pairs of rows, or of many targets, take too long to compute on hundreds of resamples.
    is_costly: bool

    @classmethod
    def of(
        cls,
        tested: Tested,
        kind: str,
        rows: np.ndarray,
        units: np.ndarray | None,
        times: np.ndarray | None,
        seed: int,
    ) -> Self:
        """From the main samples' rows in the data, and their units and times if the data has such."""
        if times is None and kind == "sequential":
            times = rows  # splits that move forward through data with no time take its rows to be in order
        return cls(
            tested, kind, rows if units is None else units, times, seed, not tested.truth.kind.has_one_value
        )

    @cached_property
    def drawn_together(self) -> np.ndarray:
        """For each main sample, a code for its row, group or block of time."""
        if self.times is None:
            return self.units
        # The blocks are about as many as the distinct times in each.
        points = np.unique(self.times, return_inverse=True)[1]
        return points // max(1, round(math.sqrt(points.max() + 1)))

    @property
    def _is_series(self) -> bool:
        return self.times is not None and self.kind in ("holdout", "sequential")

    def has_pseudo_values(self, facts: Facts, is_pooled: bool, columns: int) -> bool:
        """Whether a run's methods take them under this scheme, and can have them."""
        is_taken = self._is_series or (self.kind in ("folds", "subsample", "bates") and not is_pooled)
        is_taken |= self.kind == "holdout" and self.is_costly
        return is_taken and not facts.by_row and self.can_jackknife(facts, is_pooled, columns)

    def can_jackknife(self, facts: Facts, is_pooled: bool, columns: int) -> bool:
        """Whether pseudo-values say something of this score, and are quick to find for so many columns."""
        if influence_of(facts, self.tested.truth):
            return True
        blocks = columns * self._block_count(is_pooled)
        is_quick = (
            blocks * len(self._spans(is_pooled)) <= _MOST_CALLS
            and blocks * len(self.units) * self.tested.truth.values[0].size <= _MOST_ROWS_SCORED
        )
        return is_quick and facts.name != "max_error"  # a maximum rests on one row

    def is_resampled(self, facts: Facts, is_pooled: bool) -> bool:
        """Whether it has one value, and so an interval from `draws` unless it has pseudo-values."""
        is_one = self.kind == "holdout" or (is_pooled and self.kind not in ("out_of_bag", "replicates"))
        return is_one and not facts.by_row

    @np.errstate(all="ignore")
    def pseudo_values(self, loss: Loss, outputs: Outputs, risks: np.ndarray, is_pooled: bool) -> np.ndarray:
        """The jackknife's stand-ins for losses of rows (Tukey), shaped (column, sample).

        They average to each split's `risks`, and vary as the losses of a mean that is as uncertain.
        """
        influence, sign = influence_of(loss.facts, self.tested.truth), -1 if loss.facts.flipped else 1
        values = np.repeat(risks.T, np.diff(self.tested.edges), axis=1)
        for number, span in enumerate(self._spans(is_pooled)):
            truth, own = self.tested.truth.take(span), outputs[:, span]
            if influence:
                weights = np.ones(len(truth)) if truth.weights is None else truth.weights
                factors = truth.total_weight / weights - 1
            else:
                blocks, factors = self._blocks(number, span, is_pooled)
            for column in np.flatnonzero(np.isfinite(risks[number])):
                one = own[column : column + 1]
                if influence:
                    effects = influence(truth, one) * sign * factors
                else:
                    rests = (np.flatnonzero(blocks != block) for block in range(len(factors)))
                    without = np.concatenate([_risks_of_some(loss, truth, one, rest) for rest in rests])
                    effects = ((risks[number, column] - without) * factors)[blocks]
                deviations = np.where(np.isfinite(effects), effects, 0)
                values[column, span] += deviations - truth.mean(deviations)
        return values

    def draws(self, loss: Loss, outputs: Outputs) -> np.ndarray:
        """The risk on all main samples, and then on bootstrap samples, shaped (column, 1 + draw)."""

        def risks(positions: np.ndarray) -> np.ndarray:
            return _risks_of_some(loss, self.tested.truth, outputs, positions)

        return resampled_scores(risks, self.drawn_together, self.seed, self.draw_count)

    @property
    def draw_count(self) -> int:
        return int(np.clip(_ROWS_RESAMPLED // self.tested.truth.values.size, 100, MOST_DRAWS))

    def _spans(self, is_pooled: bool) -> list[slice]:
        """The sets of main samples that are scored as one."""
        count = len(self.units)
        return (
            [slice(0, count)] if is_pooled else [span for span in self.tested.spans() if span.start < count]
        )

    def _block_count(self, is_pooled: bool) -> int:
        """In each span. A series needs blocks that are short beside its quickest cosine."""
        in_all = (
            max(_BLOCKS, len(np.unique(np.asarray(self.times))) ** (2 / 3)) if self._is_series else _BLOCKS
        )
        return max(_FEWEST_BLOCKS_OF_A_SPLIT, math.ceil(in_all / len(self._spans(is_pooled))))

    def _blocks(self, number: int, span: slice, is_pooled: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's block, and for each block the factor from its effect on a risk to its rows' deviations.

        They do not follow the seed, so that two runs on the same splits can be paired.
        """
        labels = np.asarray(self.times if self._is_series else self.units)[span]
        units, weights = np.unique(labels, return_inverse=True)[1], self.tested.truth.take(span).weights
        by_unit = np.bincount(units, weights).astype(float)
        count = min(self._block_count(is_pooled), len(by_unit))
        order = np.arange(len(by_unit))
        if not self._is_series:
            order = np.random.default_rng(number).permutation(order)
        of_units = order * count // len(order)
        totals = np.bincount(of_units, by_unit)
        # A series is judged by its sums over stretches of time, and others by the squares of their units.
        divisors = totals if self._is_series else np.sqrt(np.bincount(of_units, np.square(by_unit)))
        return of_units[units], (totals.sum() - totals) / divisors * np.sqrt(count / max(count - 1, 1))


@np.errstate(all="ignore")
def resampled_scores(
    score: Callable[[np.ndarray], Any], units: ArrayLike, seed: int, draws: int
) -> np.ndarray:
    """A score on all rows, and then on each bootstrap sample of them, shaped (..., 1 + draw).

    `units`, shaped (row,), codes the rows that are drawn together. `score` takes row positions, and may
    return NaN where it is undefined. A seed fixes the rows drawn.
    """
    units = np.asarray(units)
    whole = score(np.arange(len(units)))
    scores = np.full((*np.shape(whole), 1 + draws), math.nan)
    scores[..., 0] = whole
    rows_by_unit = np.argsort(units, kind="stable")
    _, starts, sizes = np.unique(units[rows_by_unit], return_index=True, return_counts=True)
    count = len(sizes)
    if count < 2 or not np.isfinite(whole).any():
        return scores

    random = np.random.default_rng(seed)
    for draw in range(draws):
        drawn = random.integers(count, size=count)
        ends = np.cumsum(sizes[drawn])
        shifts = np.repeat(starts[drawn] - (ends - sizes[drawn]), sizes[drawn])
        scores[..., 1 + draw] = score(rows_by_unit[np.arange(ends[-1]) + shifts])
    return scores


def _risks_of_some(loss: Loss, truth: Truth, outputs: Outputs, positions: np.ndarray) -> np.ndarray:
    """NaN where the score is undefined, as a user's may be on rows that it was not written for."""
    some = truth.take(positions)
    try:
        if len(positions) and loss.defined_on(some):
            return loss.risks(some, outputs[:, positions])
    except InputError as error:
        logging.getLogger("riskgraph").info("A resample is left out of an interval. %s", error)
    return np.full(len(outputs), math.nan)
