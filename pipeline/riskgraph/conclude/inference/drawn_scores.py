"""Candidates' scores on resampled rows, for scores that are no mean of row losses."""

from collections.abc import Iterator

import numpy as np

from riskgraph.conclude.stats.among_many import times_drawn
from riskgraph.errors import refuse
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_DRAWS = 300


class DrawnScores:
    """As in the run, a score is computed within each split and then averaged, so fits are never mixed."""

    def __init__(self, results: SchemeResults, scored: Scored, columns: np.ndarray) -> None:
        if scored.loss is None:
            rule = "given again, since a run does not hold your functions"
            raise refuse("loss", rule, scored.facts.name, "Pass the rg.Score itself.")
        self._results, self._loss, self._outputs = results, scored.loss, results.outputs(columns.tolist())
        self._spans = [results.main_samples] if scored.is_pooled else list(results.tested.spans())
        self._shares = (
            np.ones(len(self._spans)) if scored.is_pooled or results.shares is None else results.shares
        )
        distinct, self._codes = np.unique(results.variation.drawn_together, return_inverse=True)
        self.units = len(distinct)

    def risks(self, left_out: bool) -> np.ndarray:
        """Shaped (draw, column), on the rows drawn or on the others. The draws are the same each time."""
        return np.array([self._mean((each == 0) * 1 if left_out else each) for each in self._copies()])

    def _copies(self) -> Iterator[np.ndarray]:
        for batch in times_drawn(self.units, _DRAWS, self._results.metadata.seed):
            yield from (draw[self._codes] for draw in batch.astype(np.int64))

    def _mean(self, copies: np.ndarray) -> np.ndarray:
        """Over the splits that are left with rows enough for the score; NaN if there are none."""
        risks, shares = [], []
        for span, share in zip(self._spans, self._shares, strict=True):
            positions = np.repeat(np.arange(len(copies))[span], copies[span])
            truth = self._results.tested.truth.take(positions)
            if len(positions) and self._loss.defined_on(truth):
                risks.append(self._loss.risks(truth, self._outputs[:, positions]))
                shares.append(share)
        return np.average(risks, axis=0, weights=shares) if risks else np.full(len(self._outputs), np.nan)
