"""How a score of a whole test set varies with the rows, which its intervals and tests rest on."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskgraph.conclude.stats import intervals
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Facts, Loss
from riskgraph.describe.losses.influences import influence_of
from riskgraph.describe.losses.outputs import Outputs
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
    """`units`, and `times` if there are any, are those of the main samples. `kind` is the scheme's."""

    tested: Tested
    kind: str
    units: np.ndarray
    times: np.ndarray | None
    seed: int

    @cached_property
    def drawn_together(self) -> np.ndarray:
        """For each main sample, a code for its row, group or block of time."""
        return self.units if self.times is None else intervals.blocks_of_time(self.times)

    @property
    def _is_series(self) -> bool:
        return self.times is not None and self.kind in ("holdout", "sequential")

    def has_pseudo_values(self, facts: Facts, is_pooled: bool, columns: int) -> bool:
        """Whether a run's methods take them under this scheme, and can have them."""
        is_taken = self._is_series or (self.kind in ("folds", "subsample", "bates") and not is_pooled)
        return is_taken and not facts.by_row and self.can_jackknife(facts, is_pooled, columns)

    def can_jackknife(self, facts: Facts, is_pooled: bool, columns: int) -> bool:
        """Whether pseudo-values say something of this score, and are quick to find for so many columns."""
        if influence_of(facts):
            return True
        blocks = columns * self._block_count(is_pooled)
        is_quick = (
            blocks * len(self._spans(is_pooled)) <= _MOST_CALLS
            and blocks * len(self.units) <= _MOST_ROWS_SCORED
        )
        return is_quick and facts.name != "max_error"  # a maximum rests on one row

    def is_resampled(self, facts: Facts, is_pooled: bool) -> bool:
        """Whether it has one value, and so an interval from `draws` unless it has pseudo-values."""
        is_one = self.kind == "holdout" or (is_pooled and self.kind not in ("out_of_bag", "replicates"))
        return is_one and not facts.by_row

    @np.errstate(all="ignore")
    def pseudo_values(self, loss: Loss, outputs: Outputs, risks: np.ndarray, is_pooled: bool) -> np.ndarray:
        """Shaped (column, sample): the jackknife's stand-ins for losses of rows (Tukey).

        They average to each split's `risks`, and vary as the losses of a mean that is as uncertain.
        """
        values = np.repeat(risks.T, np.diff(self.tested.edges), axis=1)
        for number, span in enumerate(self._spans(is_pooled)):
            truth, own = self.tested.truth.take(span), outputs[:, span]
            blocks = None if influence_of(loss.facts) else self._blocks(number, span, is_pooled)
            for column in np.flatnonzero(np.isfinite(risks[number])):
                one = own[column : column + 1]
                if blocks is None:
                    deviations = _by_formula(loss.facts, truth, one)
                else:
                    deviations = blocks.deviations(loss, truth, one, risks[number, column])
                values[column, span] += deviations - truth.mean(deviations)
        return values

    def draws(self, loss: Loss, outputs: Outputs) -> np.ndarray:
        """Shaped (column, 1 + draw): the risk on all main samples, and then on bootstrap samples of them."""

        def risks(positions: np.ndarray) -> np.ndarray:
            return _risks_of_some(loss, self.tested.truth, outputs, positions)

        return intervals.resampled_scores(risks, self.drawn_together, self.seed, self.draw_count)

    @property
    def draw_count(self) -> int:
        return int(np.clip(_ROWS_RESAMPLED // len(self.tested.truth), 100, MOST_DRAWS))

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

    def _blocks(self, number: int, span: slice, is_pooled: bool) -> "_Blocks":
        """They do not follow the seed, so that two runs on the same splits can be paired."""
        labels = np.asarray(self.times if self._is_series else self.units)[span]
        units, weights = np.unique(labels, return_inverse=True)[1], self.tested.truth.take(span).weights
        by_unit = np.bincount(units, weights).astype(float)
        count = min(self._block_count(is_pooled), len(by_unit))
        order = np.arange(len(by_unit))
        of_units = (
            (order if self._is_series else np.random.default_rng(number).permutation(order))
            * count
            // len(order)
        )
        totals = np.bincount(of_units, by_unit)
        # A series is judged by its sums over stretches of time, and others by the squares of their units.
        divisors = totals if self._is_series else np.sqrt(np.bincount(of_units, np.square(by_unit)))
        return _Blocks(
            of_units[units], (totals.sum() - totals) / divisors * np.sqrt(count / max(count - 1, 1))
        )


@dataclass(frozen=True, eq=False)
class _Blocks:
    """Each row's block, and for each block the factor from its effect on a risk to its rows' deviations."""

    codes: np.ndarray
    factors: np.ndarray

    def deviations(self, loss: Loss, truth: Truth, outputs: Outputs, risk: float) -> np.ndarray:
        rest = (np.flatnonzero(self.codes != block) for block in range(len(self.factors)))
        without = np.concatenate([_risks_of_some(loss, truth, outputs, positions) for positions in rest])
        effects = (risk - without) * self.factors
        return np.where(np.isfinite(effects), effects, 0)[self.codes]


def _by_formula(facts: Facts, truth: Truth, outputs: Outputs) -> np.ndarray:
    influence, weights = influence_of(facts), 1.0 if truth.weights is None else truth.weights
    assert influence is not None
    effects = influence(truth, outputs) * (-1 if facts.flipped else 1) * (truth.total_weight / weights - 1)
    return np.where(np.isfinite(effects), effects, 0)


def _risks_of_some(loss: Loss, truth: Truth, outputs: Outputs, positions: np.ndarray) -> np.ndarray:
    """NaN where the score is undefined, as a user's may be on rows that it was not written for."""
    some = truth.take(positions)
    try:
        if len(positions) and loss.defined_on(some):
            return loss.risks(some, outputs[:, positions])
    except InputError as error:
        logging.getLogger("riskgraph").info("A resample is left out of an interval. %s", error)
    return np.full(len(outputs), math.nan)
