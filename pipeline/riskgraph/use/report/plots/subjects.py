"""Which parts of a run a plot shows."""

from typing import Any

import numpy as np

from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.verdict import loss_words
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.keep.results.contents import RunContents


def checked_contents(run: Any, task: str | None = None) -> RunContents:
    if not isinstance(run, Run):
        raise refuse("run", "an rg.Run", type(run).__name__, "Pass what rg.evaluate or rg.open returns.")
    if task is not None and (found := contents_of(run).metadata.task) != task:
        raise refuse("run", f"one of {task} for this plot", found, "Try rg.plots.risks.")
    return contents_of(run)


def measure(run: RunContents, facts: Facts) -> str:
    return f"{loss_words(run, facts)} ({'higher' if facts.flipped else 'lower'} is better)"


def lowest(risks: np.ndarray, most: int) -> np.ndarray:
    """The places of the lowest risks, from the best. NaN comes last."""
    return np.argsort(risks, kind="stable")[:most]


def columns_of(run: RunContents, model: Any) -> list[int]:
    """The estimate's columns for a name or a list; by default, all that never failed, from the best."""
    results = run.estimate
    risks = results.mean(results.score())
    if model is None:
        columns = [c for c in lowest(risks, len(risks)).tolist() if not np.isnan(risks[c])]
        if not columns:
            raise InputError("No model can be plotted, since each had a fit that failed. See run.failures.")
        return [column for column in columns if results.names[column] != SELECTED] or columns
    names = list(model) if isinstance(model, list | tuple) and model else [model]
    for name in names:
        check_choice("model", name, results.names, "the name of one of the run's models")
        if np.isnan(risks[results.names.index(name)]):
            raise refuse("model", "one whose fits all worked", name, "See run.failures.")
    return [results.names.index(name) for name in names]


def column_of(run: RunContents, model: Any) -> int:
    """By default the whole procedure, which was not picked after the test; else the best."""
    if isinstance(model, list | tuple):
        raise refuse("model", "a single name for this plot", model, "Draw one plot for each.")
    return columns_of(run, SELECTED if model is None and SELECTED in run.estimate.names else model)[0]
