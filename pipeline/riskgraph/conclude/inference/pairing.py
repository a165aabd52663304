"""Compares the models of two runs on the same rows and splits."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.comparison import check_pair_count, comparisons
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored


class SideBySide(SchemeResults):
    """The columns of one scheme's results and then another's. Ask for columns in ascending order."""

    def __init__(
        self, first: SchemeResults, second: SchemeResults, second_scored: Scored, names: list[Any]
    ) -> None:
        vars(self).update(vars(first))
        self._first, self._second, self._second_scored, self._names = first, second, second_scored, names

    @property
    def names(self) -> list[Any]:
        return self._names

    def _sides(self, scored: Scored, columns: Any) -> list[tuple[SchemeResults, Scored, list[int]]]:
        """Each side that has some of the columns, with its own numbers for them."""
        count = len(self._first.names)
        sides = [
            (self._first, scored, [column for column in columns if column < count]),
            (self._second, self._second_scored, [column - count for column in columns if column >= count]),
        ]
        return [side for side in sides if side[2]]

    def outputs(self, columns: Any) -> Outputs:
        sides = self._sides(self._second_scored, columns)
        return Outputs.join([results.outputs(own) for results, _, own in sides], axis=0)

    def has_rows(self, scored: Scored) -> bool:
        return self._first.has_rows(scored) and self._second.has_rows(self._second_scored)

    def row_losses(self, scored: Scored, columns: Any) -> np.ndarray:
        return np.vstack([results.row_losses(by, own) for results, by, own in self._sides(scored, columns)])

    def drawn_risks(self, scored: Scored, columns: list[int]) -> np.ndarray | None:
        if self._first.metadata.seed != self._second.metadata.seed:  # their own draws are of other rows
            return super().drawn_risks(replace(scored, is_stored=False), columns)
        drawn = [results.drawn_risks(by, own) for results, by, own in self._sides(scored, columns)]
        return None if any(each is None for each in drawn) else np.vstack(drawn)  # type: ignore[arg-type]

    def class_effects(self, scored: Scored, columns: list[int]) -> np.ndarray:
        return np.vstack(
            [results.class_effects(by, own) for results, by, own in self._sides(scored, columns)]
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
    a: RunContents,
    b: RunContents,
    loss: Any,
    margin: float | None,
    method: str | None,
    level: float,
    tabulate: Callable[..., pd.DataFrame] = comparisons,
) -> pd.DataFrame:
    """Models are paired by name, `(selected)` included, and one with no namesake with the other's winner.

    With no name in common, each is paired with each.
    """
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
    places = {name: place for place, name in enumerate(second.names, count)}
    pairs = [(place, places[name]) for place, name in enumerate(first.names) if name in places]
    if pairs:
        ours, theirs = _winner(a, scored), count + _winner(b, other)
        pairs += [(place, theirs) for place, name in enumerate(first.names) if name not in places]
        pairs += [(ours, place) for name, place in places.items() if name not in first.names]
        pairs = list(dict.fromkeys(pairs))
    else:
        check_pair_count(count * len(second.names), "Give the models to compare the same names in both runs.")
        pairs = list(product(range(count), range(count, count + len(second.names))))
    names = [*first.names, *(f"{name} ({_other_run_label(a, b)})" for name in second.names)]
    both = replace(scored, risks=np.hstack([scored.risks, other.risks]))
    return tabulate(SideBySide(first, second, other, names), both, pairs, margin, method, level)


def _other_run_label(a: RunContents, b: RunContents) -> str:
    name = b.metadata.run_name
    return f"run {b.metadata.run}" if name in (None, a.metadata.run_name) else str(name)


def _winner(run: RunContents, scored: Scored) -> int:
    """The column of the selected model or, if the run selected none, that of the lowest risk."""
    if run.metadata.best is not None:
        return run.estimate.names.index(run.metadata.best.model)
    return int(np.argsort(run.estimate.mean(scored), kind="stable")[0])


def _is_same_loss(first: SchemeResults, second: SchemeResults, scored: Scored, other: Scored) -> bool:
    """A user's loss is stored only by name, so this can but look for signs that two differ."""
    if scored.facts != other.facts:
        return False
    if not scored.facts.by_row or "prediction" not in first.group or "prediction" not in second.group:
        return True
    agree = first.outputs([0]).prediction == second.outputs([0]).prediction
    ours, theirs = first.row_losses(scored, [0])[agree], second.row_losses(other, [0])[agree]
    return bool(np.allclose(ours, theirs, equal_nan=True))
