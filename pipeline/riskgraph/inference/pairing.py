"""Compares the models of two runs on the same rows and splits."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError
from riskgraph.inference.comparison import comparisons
from riskgraph.losses.outputs import Outputs
from riskgraph.results.contents import RunContents
from riskgraph.results.scheme_results import SchemeResults, Scored


class SideBySide(SchemeResults):
    """The columns of one sheet and then another's, of which one each is asked for at a time."""

    def __init__(
        self, first: SchemeResults, second: SchemeResults, second_scored: Scored, names: list[Any]
    ) -> None:
        vars(self).update(vars(first))
        self._first, self._second, self._second_scored, self._names = first, second, second_scored, names

    @property
    def names(self) -> list[Any]:
        return self._names

    def _sides(self, columns: Any) -> tuple[list[int], list[int]]:
        return [columns[0]], [columns[1] - len(self._first.names)]

    def outputs(self, columns: Any) -> Outputs:
        a, b = self._sides(columns)
        return Outputs.join([self._first.outputs(a), self._second.outputs(b)], axis=0)

    def has_rows(self, scored: Scored) -> bool:
        return self._first.has_rows(scored) and self._second.has_rows(self._second_scored)

    def row_losses(self, scored: Scored, columns: Any) -> np.ndarray:
        a, b = self._sides(columns)
        return np.vstack([self._first.row_losses(scored, a), self._second.row_losses(self._second_scored, b)])

    def class_effects(self, scored: Scored, columns: list[int]) -> np.ndarray:
        a, b = self._sides(columns)
        return np.vstack(
            [self._first.class_effects(scored, a), self._second.class_effects(self._second_scored, b)]
        )


def mismatch(a: RunContents, b: RunContents) -> str | None:
    """What keeps two runs from being paired. Their features may differ."""
    if a.metadata.rows != b.metadata.rows:
        return f"one has {a.metadata.rows:,} rows and the other {b.metadata.rows:,}"
    for name in ("truth", "class", "weight", "group", "time", "id"):
        first, second = a.data.get(name), b.data.get(name)
        if not np.array_equal(first, second) and not (name == "id" and (first is None or second is None)):  # type: ignore[arg-type]
            return f"their rows differ in {'target' if name in ('truth', 'class') else name}"
    if a.metadata.task == "density" and not np.array_equal(a.data["digest"], b.data["digest"]):
        return "they are densities of different rows or columns"
    if not all(
        np.array_equal(a.estimate[name], b.estimate[name])
        for name in ("n_test", "sample_row", "train_ranges")
    ):
        return "their splits differ"
    return next(
        (
            f"they differ in {name}"
            for name in ("average", "positive")
            if getattr(a.metadata, name) != getattr(b.metadata, name)
        ),
        None,
    )


def compare_with(
    a: RunContents, b: RunContents, loss: Any, margin: float | None, method: str | None, level: float
) -> pd.DataFrame:
    """Models are paired by name, `(selected)` included; with no name in common, each with each."""
    if reason := mismatch(a, b):
        raise InputError(
            f"Runs to compare must have the same rows and splits; {reason}. Evaluate both with the same "
            "data, estimate and seed, or in Python pass one's splits() as the other's estimate."
        )
    first, second = a.estimate, b.estimate
    scored = first.score(loss)
    other = second.score(scored.facts.name if loss is None else loss)
    if scored.loss is None and not _is_same_loss(first, second, scored, other):
        raise InputError(
            f"Both runs must mean the same by the loss {scored.facts.name!r}; they scored the same "
            "predictions differently, or in another range or direction. Pass the loss itself as loss=."
        )
    count = len(first.names)
    pairs = [
        (place, count + second.names.index(name))
        for place, name in enumerate(first.names)
        if name in second.names
    ]
    pairs = pairs or [(i, count + j) for i in range(count) for j in range(len(second.names))]
    names = [*first.names, *(f"{name} (run {b.metadata.run})" for name in second.names)]
    both = replace(scored, risks=np.hstack([scored.risks, other.risks]))
    return comparisons(SideBySide(first, second, other, names), both, pairs, margin, method, level)


def _is_same_loss(first: SchemeResults, second: SchemeResults, scored: Scored, other: Scored) -> bool:
    """A user's loss is stored only by name, so this can but look for signs that two differ."""
    if scored.facts != other.facts:
        return False
    if not scored.facts.by_row or "prediction" not in first.group or "prediction" not in second.group:
        return True
    agree = first.outputs([0]).prediction == second.outputs([0]).prediction
    ours, theirs = first.row_losses(scored, [0])[agree], second.row_losses(other, [0])[agree]
    return bool(np.allclose(ours, theirs, equal_nan=True))
