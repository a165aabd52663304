"""Risks on a scheme's splits, and what intervals and the .632+ estimate need beside them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs, RowLoss, SetScore
from riskgraph.describe.losses.over_targets import varying_targets
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.errors import InputError, listed

_NUDGE = 1e-4
_MOST_TRUTHS, _FEWEST_SHIFTS, _MOST_CELLS = 1000, 10, 20_000_000
# Bounds the temporary arrays of a loss.
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 2**16, 2**20


@dataclass(frozen=True)
class Tested:
    """The test rows of all a scheme's splits, from which each split's risk is worked out.

    `truth` holds them end to end, cut at `edges`. Splits of one `pool` may be pooled.
    """

    truth: Truth
    edges: np.ndarray
    pool: np.ndarray
    average: str

    def __len__(self) -> int:
        return len(self.edges) - 1

    def spans(self) -> Iterator[slice]:
        return (slice(start, stop) for start, stop in pairwise(self.edges.tolist()))

    @property
    def totals(self) -> np.ndarray:
        """Each split's weight of test rows."""
        weights = self.truth.weights
        return (
            np.diff(self.edges).astype(float)
            if weights is None
            else np.add.reduceat(weights, self.edges[:-1])
        )

    @property
    def shares(self) -> np.ndarray | None:
        """How much each split counts in the mean, or None for equally."""
        return self.totals if self.average == "rows" else None

    @cached_property
    def class_shares(self) -> np.ndarray:
        """Shaped (split, class): each class's share of the test rows' weight."""
        weights = np.array([self.truth.take(span).class_weights() for span in self.spans()])
        return weights / self.totals[:, None]

    def needs_pooling(self, loss: Loss) -> bool:
        """Raises if the loss can be computed neither on each split nor on them together."""
        if isinstance(loss, RowLoss) and not loss.facts.rooted:
            return False
        too_small = [span for span in self.spans() if not loss.defined_on(self.truth.take(span))]
        if not too_small:
            return self.average == "rows" and len(self) > 1 and not loss.facts.ranks
        rows = too_small[0].stop - too_small[0].start
        found = f"{len(too_small)} of {len(self)} do not, the first of {rows} rows"
        if loss.facts.ranks:
            needed, others = self.truth.kind.needed_to_rank
            raise InputError(
                f"The loss {loss.name!r} must have {needed} in every test set, since rankings by different "
                f"fits cannot be pooled; {found}. {self._without_constant(too_small[0])} a scheme with "
                f"larger test sets, such as KFold(3), Sequential(3) or Holdout(0.3), or the loss {others}."
            )
        for span in (span for _, span in self._pool_spans() if not loss.defined_on(self.truth.take(span))):
            raise InputError(
                f"The loss {loss.name!r} must have test sets whose targets vary, with every class that it "
                f"scores; {found}. {self._without_constant(span)} larger test sets, or another loss."
            )
        return True

    def _without_constant(self, span: slice) -> str:
        """The start of a way out, which names any of several targets that do not vary there."""
        if (targets := self.truth.targets) is None or (
            varies := varying_targets(self.truth.take(span))
        ).all():
            return "Use"
        return (
            f"Leave out the targets {listed(targets[~varies].tolist(), 3)}, which do not vary there, or use"
        )

    def _pool_spans(self) -> Iterator[tuple[slice, slice]]:
        """The splits and the rows of each pool."""
        cuts = [0, *(np.flatnonzero(np.diff(self.pool)) + 1), len(self)]
        return ((slice(a, b), slice(self.edges[a], self.edges[b])) for a, b in pairwise(cuts))

    def risks(self, loss: Loss, outputs: Outputs, pooled: bool) -> np.ndarray:
        """Shaped (split, candidate). Pooled splits all get the risk of their pool."""
        risks = np.empty((len(self), len(outputs)))
        if not pooled and isinstance(loss, RowLoss):
            return self.means(loss, self.row_losses(loss, outputs))
        for splits, span in self._pool_spans() if pooled else enumerate(self.spans()):
            risks[splits] = loss.risks(self.truth.take(span), outputs[:, span])
        return risks

    def target_risks(self, loss: Loss, outputs: Outputs, pooled: bool) -> np.ndarray:
        """As `risks`, with a last axis of the targets."""
        risks = np.empty((len(self), len(outputs), self.truth.width))
        for splits, span in self._pool_spans() if pooled else enumerate(self.spans()):
            risks[splits] = loss.target_risks(self.truth.take(span), outputs[:, span])
        return risks

    def row_losses(self, loss: RowLoss, outputs: Outputs) -> np.ndarray:
        """Shaped (candidate, row); NaN on the splits where a candidate lacks the output."""
        count = len(self.truth)
        step = min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // (1 if self.truth.class_count else self.truth.width)) + 1
        if not loss.can_score(self.truth, outputs).all():
            spans = self.spans()
        elif count > step and is_built_in(loss.facts):  # a user's function may look at other rows
            spans = (slice(start, start + step) for start in range(0, count, step))
        else:
            return loss.rows(self.truth, outputs)
        losses = np.empty(outputs.prediction.shape[:2])
        for span in spans:
            losses[:, span] = loss.rows(self.truth.take(span), outputs[:, span])
        return losses

    def means(self, loss: Loss, row_losses: np.ndarray) -> np.ndarray:
        if (weights := self.truth.weights) is not None:
            row_losses = np.where(weights > 0, row_losses, 0) * weights
        means = (np.add.reduceat(row_losses, self.edges[:-1], axis=1) / self.totals).T
        return np.sqrt(means) if loss.facts.rooted else means


def class_effects(tested: Tested, loss: Loss, outputs: Outputs) -> np.ndarray:
    """Shaped (column, class): each class's mean loss or, for a score, what stands for it to first order."""
    truth = tested.truth
    if isinstance(loss, RowLoss):
        return mean_by_class(tested, tested.row_losses(loss, outputs))
    effects = np.zeros((len(outputs), truth.class_count))
    if isinstance(loss, SetScore) and loss.follows_shares and truth.positive is not None:
        is_positive = truth.values == truth.positive
        weights = (1.0 if truth.weights is None else truth.weights) * (1 + _NUDGE * is_positive)
        nudged, pooled = replace(tested, truth=replace(truth, weights=weights)), tested.needs_pooling(loss)
        change = (nudged.risks(loss, outputs, pooled) - tested.risks(loss, outputs, pooled)).mean(axis=0)
        effects[:, truth.positive] = change / (nudged.truth.mean(is_positive) - truth.mean(is_positive))
    return effects


def mean_by_class(tested: Tested, row_losses: np.ndarray) -> np.ndarray:
    """A class that is never tested gets the mean of all."""
    truth = tested.truth
    weights, totals = truth.weights, truth.class_weights()
    weighted = (each if weights is None else np.where(weights > 0, each, 0) * weights for each in row_losses)
    sums = np.array([np.bincount(truth.values, losses, truth.class_count) for losses in weighted])
    overall = np.repeat(sums.sum(axis=1, keepdims=True) / totals.sum(), len(totals), axis=1)
    return np.divide(sums, totals, out=overall, where=totals > 0)


def no_information(loss: Loss, truth: Truth, outputs: Outputs) -> np.ndarray:
    """For each candidate, the mean loss over all pairings of a truth with a prediction; NaN if there is none.

    Past 1,000 distinct truths, evenly spaced quantiles stand for them.
    """
    if not isinstance(loss, RowLoss) or not truth.kind.has_target:
        return np.full(len(outputs), np.nan)
    if not truth.kind.has_one_value:
        return _of_shifted_rows(loss, truth, outputs)
    values, codes = np.unique(truth.values, return_inverse=True)
    shares = np.bincount(codes, truth.weights) / truth.total_weight
    if loss.name in ("squared", "rmse"):
        centre = shares @ values
        return truth.mean(np.square(outputs.prediction - centre)) + shares @ np.square(values - centre)
    if len(values) > _MOST_TRUTHS and not truth.class_count:
        levels = (np.arange(_MOST_TRUTHS) + 0.5) / _MOST_TRUTHS
        values = np.quantile(values, levels, weights=shares, method="inverted_cdf")
        shares = np.full(_MOST_TRUTHS, 1 / _MOST_TRUTHS)
    means = [truth.mean(loss.rows(replace(truth, values=np.full(len(truth), v)), outputs)) for v in values]
    return shares @ np.array(means)


def _of_shifted_rows(loss: RowLoss, truth: Truth, outputs: Outputs) -> np.ndarray:
    """Each shift of the truths along the rows is one set of pairings. Of a large table, only some are taken.

    The rows are shuffled first, or a sorted table would pair like with like.
    """
    count, order = len(truth), np.random.default_rng(0).permutation(len(truth))
    shifts = int(np.clip(_MOST_CELLS // (count * truth.width), _FEWEST_SHIFTS, _MOST_TRUTHS))
    weights, outputs = np.ones(count) if truth.weights is None else truth.weights, outputs[:, order]
    sums, total = np.zeros(len(outputs)), 0.0
    for shift in range(count) if count <= shifts else range(1, shifts + 1):
        others = np.roll(order, shift)
        products = weights[order] * weights[others]
        sums += np.where(products > 0, loss.rows(truth.take(others), outputs), 0) @ products
        total += products.sum()
    return sums / total
