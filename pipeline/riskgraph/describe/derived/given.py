"""Predictions that were made elsewhere, as a study tests them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import DerivedModel, OutputMap, Validated
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.schemes.base import Split
from riskgraph.errors import InputError, counted


class Given(NamedTuple):
    """Its `outputs` for all of a table's rows. Any `maps` are learnt on each split's training rows."""

    outputs: Outputs
    maps: tuple[OutputMap, ...] = ()

    def on(self, test: np.ndarray, train: np.ndarray, truth: Truth) -> Outputs:
        if not self.maps:
            return self.outputs[:, test]
        rows = train[self._is_predicted(train)]
        seen = Validated(("",), self.outputs[:, rows], truth.take(rows), np.zeros_like(rows), rows)
        return DerivedModel(("",), self.maps).learn(seen).apply(self.outputs[:, test], truth)

    def check(self, argument: str, splits: Sequence[Split], table: Table) -> None:
        """Scoring only the rows that have predictions would not compare like with like."""
        tested = np.concatenate([split.test.positions() for split in splits])
        if len(lacking := np.unique(table.order[tested[~self._is_predicted(tested)]])):
            raise InputError(
                f"{argument} must have a prediction for every row that estimate tests; it lacks "
                f"{counted(len(lacking), 'row')}, the first being row {lacking[0]}. Leave those rows out of "
                "the data, or pass the splits that the predictions were made on as estimate=."
            )
        for train in (split.train.positions() for split in splits if self.maps):
            known = table.truth.take(train[self._is_predicted(train)])
            if not (known.class_weights().all() if known.class_count else known.total_weight):
                what = "predictions" + " of every class" * bool(known.class_count)
                raise InputError(
                    f"{argument} must have {what} among each split's training rows, to learn from; one split "
                    "has not. Give predictions for all rows, or start testing later."
                )

    def _is_predicted(self, rows: np.ndarray) -> np.ndarray:
        given = self.outputs.prediction if self.outputs.decision is None else self.outputs.decision
        values = given[0, rows] if given.ndim == 2 else given[0, rows, 0]
        return ~np.isnan(values) if values.dtype.kind == "f" else values >= 0
