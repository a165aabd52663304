"""One of a run's several targets as a run of its own, so that the plots of one target can draw it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.targets import TargetResults
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.resolve import find_stored
from riskgraph.errors import nearest, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored


class _Results(TargetResults):
    """They read only the columns that are asked for, and know the run's losses by their names for one."""

    def __init__(self, whole: SchemeResults, place: int, name: str) -> None:
        super().__init__(whole, place, None)
        self._whole, self._place = whole, place
        stored = (whole.score(facts.name) for facts in whole.metadata.losses)
        usable = [each for each in stored if whole.has_target_risks(each)]
        losses = []
        for scored in usable or [whole.score(whole.metadata.target_kind.default_loss)]:
            single = scored.loss and scored.loss.single
            losses.append(facts := single.facts if single else replace(scored.facts, by_row=False))
            own = Scored(facts, whole.target_risks(scored)[..., place], scored.is_pooled, single, False)
            self._scored[facts.name] = self._scored[scored.facts.name] = own
        self.metadata = self.data.metadata = replace(
            self.metadata, losses=losses, positive=self.data.truth.positive, origin={"target": name}
        )

    def output(self, name: str, columns: Any) -> np.ndarray | None:
        if (values := self._whole.output(name, columns)) is None:
            return None
        return getattr(Outputs(**{"prediction": values, name: values}).of_target(self._place), name)

    def _score(self, given: Any) -> Scored:
        facts = find_stored(given, self.metadata.losses) if isinstance(given, str) else None
        return super()._score(given) if facts is None else self._scored[facts.name]


class TargetContents(RunContents):
    """Its data and estimate are those of the `target`, which is given by its label or by that as text."""

    def __init__(self, whole: RunContents, target: Any) -> None:
        place = _place_of(whole, target)
        self.name = whole.data.truth.target_names[place]
        self.estimate = results = _Results(whole.estimate, place, self.name)
        self.stored, self.data, self.metadata = whole.stored, results.data, results.metadata


def _place_of(run: RunContents, target: Any) -> int:
    labels, names = run.data.truth.targets, run.data.truth.target_names
    assert labels is not None
    if target is None:
        rule = f"one of the run's {len(names):,} targets, since this plot shows one"
        raise refuse("target", rule, target, f"Try target={names[0]!r}, or rg.plots.targets for all.")
    for known in (labels.tolist(), names):
        if pd.api.types.is_hashable(target) and target in known:
            return list[Any](known).index(target)
    raise refuse("target", "one of the run's targets", target, nearest(target, names))
