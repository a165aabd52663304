"""Compares the models of two runs on the same rows and splits."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError
from riskgraph.losses.outputs import Outputs
from riskgraph.runs.comparison import comparisons
from riskgraph.runs.contents import Contents
from riskgraph.runs.sheet import Scored, Sheet


class _SideBySide(Sheet):
    """The columns of one run's estimate, and then another's."""

    def __init__(self, first: Sheet, second: Sheet, second_scored: Scored, names: list[str]) -> None:
        super().__init__(first.stored, "estimate", first.data)
        self._first, self._second, self._second_scored, self._names = first, second, second_scored, names

    @property
    def names(self) -> list[Any]:
        return self._names

    def outputs(self, columns: Any) -> Outputs:
        a, b = columns
        return Outputs.join(
            [self._first.outputs([a]), self._second.outputs([b - len(self._first.names)])], axis=0
        )

    def has_rows(self, scored: Scored) -> bool:
        return self._first.has_rows(scored) and self._second.has_rows(self._second_scored)

    def row_losses(self, scored: Scored, columns: Any) -> np.ndarray:
        a, b = columns
        second = self._second.row_losses(self._second_scored, [b - len(self._first.names)])
        return np.vstack([self._first.row_losses(scored, [a]), second])


def mismatch(a: Contents, b: Contents) -> str | None:
    """What keeps two runs from being paired. Their features may differ."""
    if a.attrs["rows"] != b.attrs["rows"]:
        return f"one has {a.attrs['rows']:,} rows and the other {b.attrs['rows']:,}"
    for name in ("truth", "class", "weight", "group", "time", "id"):
        first, second = a.data.get(name), b.data.get(name)
        if not np.array_equal(first, second) and not (name == "id" and (first is None or second is None)):  # type: ignore[arg-type]
            return f"their rows differ in {'target' if name in ('truth', 'class') else name}"
    if not all(
        np.array_equal(a.estimate[name], b.estimate[name])
        for name in ("n_test", "sample_row", "train_ranges")
    ):
        return "their splits differ"
    return next(
        (f"they differ in {name}" for name in ("average", "positive") if a.attrs[name] != b.attrs[name]), None
    )


def compare_with(
    a: Contents, b: Contents, loss: Any, margin: float | None, method: str | None, level: float
) -> pd.DataFrame:
    """Models are paired by name, `(selected)` included; with no name in common, each with each."""
    if reason := mismatch(a, b):
        raise InputError(
            f"against must be a run on the same rows and splits; {reason}. Evaluate both with the same data, "
            "estimate and seed, or pass one's splits() as the other's estimate."
        )
    first, second = a.estimate, b.estimate
    scored = first.score(loss)
    other = second.score(scored.facts.name if loss is None else loss)
    count = len(first.names)
    pairs = [
        (place, count + second.names.index(name))
        for place, name in enumerate(first.names)
        if name in second.names
    ]
    pairs = pairs or [(i, count + j) for i in range(count) for j in range(len(second.names))]
    names = [*first.names, *(f"{name} (run {b.attrs['run']})" for name in second.names)]
    both = replace(scored, risks=np.hstack([scored.risks, other.risks]))
    return comparisons(_SideBySide(first, second, other, names), both, pairs, margin, method, level)
