"""The columns of segments that a run stores, and a scheme's results on one segment's rows."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.splits import Tested
from riskgraph.keep.results.scheme_results import SchemeResults, Scored
from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter

_GROUP = "segments"
# Of these schemes only the main splits are kept, which are plain ones.
_PLAIN_KINDS = {"bates": "folds", "conservative_z": "subsample"}


def write_segments(writer: RunWriter, columns: pd.DataFrame | None) -> None:
    """The arrays are numbered, since a column's name need not be a valid name in a store."""
    if columns is None:
        return
    variables: dict[str, Any] = {}
    for place, (_, column) in enumerate(columns.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            variables[f"label_{place}"] = (f"level_{place}", column.cat.categories.to_numpy(object))
            column = column.cat.codes
        variables[f"column_{place}"] = ("row", column.to_numpy(copy=True))
    writer.group(_GROUP, variables, {}, names=list(columns))


def segment_names(stored: StoredRun) -> list[str]:
    return list(stored.groups[_GROUP].attrs["names"]) if _GROUP in stored else []


def read_segment(stored: StoredRun, name: str) -> pd.Series:
    group, place = stored.groups[_GROUP], segment_names(stored).index(name)
    values = group.load(f"column_{place}")
    if f"label_{place}" in group:
        return pd.Series(pd.Categorical.from_codes(values, group.load(f"label_{place}")))
    return pd.Series(values)


class SegmentResults(SchemeResults):
    """Some of a scheme's main samples, as if no others had been tested, so that any method applies to them.

    Splits count by their weight of these samples, which may be very uneven, and those with none are left out.
    `losses` and `outputs` are those of all the scheme's samples, as far as the loss needs them.
    """

    def __init__(
        self, whole: SchemeResults, samples: np.ndarray, losses: np.ndarray | None, outputs: Outputs | None
    ) -> None:
        self.stored, self.group, self.dim, self._names = whole.stored, whole.group, whole.dim, whole.names
        self.metadata = replace(whole.metadata, average="rows")
        self.kind = _PLAIN_KINDS.get(whole.kind, whole.kind)
        self._losses = None if losses is None else losses[:, samples]
        self._outputs = None if outputs is None else outputs[:, samples]

        splits, places, sizes = np.unique(
            whole["sample_split"][samples], return_inverse=True, return_counts=True
        )
        rows = whole["sample_row"][samples]
        self._loaded = {name: whole[name][splits] for name in ("repeat", "fold", "replicate")} | {
            "sample_row": rows,
            "sample_split": places,
            "n_test": sizes,
            # The training sets overlap as much as before, which methods read from the ratio of these sizes.
            "n_train": whole["n_train"][splits] * (sizes.sum() / whole["n_test"][splits].sum()),
        }
        self.main, truth = slice(len(splits)), whole.data.truth
        pools = self["replicate"] * (self.kind == "replicates")
        self.tested = Tested(truth.take(rows), np.cumulative_sum(sizes, include_initial=True), pools, "rows")
        weights = np.zeros(len(truth))
        weights[rows] = 1 if truth.weights is None else truth.weights[rows]
        self.data = copy.copy(whole.data)
        self.data.truth = replace(truth, weights=weights)

    @property
    def names(self) -> list[Any]:
        return self._names

    def outputs(self, columns: Any) -> Outputs:
        assert self._outputs is not None
        return self._outputs[columns]

    def has_rows(self, scored: Scored) -> bool:
        return self._losses is not None or super().has_rows(scored)

    def row_losses(self, scored: Scored, columns: Any) -> np.ndarray:
        return super().row_losses(scored, columns) if self._losses is None else self._losses[columns]

    def rescore(self, scored: Scored) -> Scored:
        """Scores of labels and values are pooled over the splits, and others are averaged."""
        facts, tested = scored.facts, self.tested
        if self._losses is None:
            assert scored.loss is not None
            is_pooled = self.kind != "holdout" and (facts.needs == "prediction" or len(tested) == 1)
            risks = tested.risks(scored.loss, self.outputs(slice(None)), is_pooled)
            return Scored(facts, risks, is_pooled, scored.loss, False)
        weighted = self._losses * (1 if tested.truth.weights is None else tested.truth.weights)
        sums, totals = np.add.reduceat(weighted, tested.edges[:-1], axis=1).T, tested.totals[:, None]
        if not facts.rooted:
            return Scored(facts, sums / totals, False, scored.loss, False)
        same_pool = tested.pool == np.unique(tested.pool)[:, None]
        risks = same_pool.T @ np.sqrt((same_pool @ sums) / (same_pool @ totals))
        return Scored(facts, risks, len(tested) > 1, scored.loss, False)
