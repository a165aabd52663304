"""The results on each of several targets, as if it were the only one, so that any method applies to them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from riskgraph.describe.losses.base import Outputs
from riskgraph.keep.results.scheme_results import SchemeResults, Scored, StoredData


class _TargetData(StoredData):
    def __init__(self, whole: StoredData, place: int) -> None:
        self._group, self._loaded, self.truth = whole._group, whole._loaded, whole.truth.of_target(place)
        # The recorded estimates are those of the mean.
        self.metadata = replace(whole.metadata, task=self.truth.task, risks=[])

    def __contains__(self, name: str) -> bool:
        return bool(self.truth.class_count) if name == "class" else super().__contains__(name)


class TargetResults(SchemeResults):
    """`outputs` are those of all columns for all targets, or None if the run has kept none."""

    def __init__(self, whole: SchemeResults, place: int, outputs: Outputs | None) -> None:
        vars(self).update(vars(whole))
        self.data, self._scored = _TargetData(whole.data, place), {}
        self.metadata = self.data.metadata
        self.tested = replace(whole.tested, truth=whole.tested.truth.of_target(place))
        self.variation = replace(whole.variation, tested=self.tested)
        self._outputs = outputs and outputs.of_target(place)

    def output(self, name: str, columns: Any) -> np.ndarray | None:
        if self._outputs is None:
            return super().output(name, columns)  # which says what the run lacks
        return None if (values := getattr(self._outputs, name)) is None else values[columns]


def has_split_risks(results: SchemeResults, scored: Scored) -> bool:
    """Whether its intervals and tests can do with the risks alone."""
    return results.kind not in ("holdout", "out_of_bag", "bates") and not scored.is_pooled


def each_target(results: SchemeResults, scored: Scored) -> Iterator[tuple[TargetResults, Scored]]:
    """Each target's results, and its risks by the loss of one target."""
    risks, single = results.target_risks(scored), scored.loss and scored.loss.single
    facts = single.facts if single else scored.facts
    outputs = results.outputs(slice(None)) if "prediction" in results.group else None
    if single is None or (outputs is None and not has_split_risks(results, scored)):
        # Only the risks are known, as of a score.
        single, facts = None, replace(facts, by_row=False, rooted=False)
    for place in range(risks.shape[-1]):
        own = np.ascontiguousarray(risks[..., place])
        yield TargetResults(results, place, outputs), Scored(facts, own, scored.is_pooled, single, False)
