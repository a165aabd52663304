"""Plots along the data's rows: the splits, and the residuals."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.targets import NUMBERS
from riskgraph.describe.schemes.times import has_dates
from riskgraph.use.report.plots.common import (
    BLUE,
    ORANGE,
    axes_for,
    checked_contents,
    column_of,
    describe,
    for_target,
    legend,
)
from riskgraph.use.report.plots.time_axis import TimeAxis

_ROLES = {"unused": "#EEEEEE", "train": BLUE, "test": ORANGE}
_MOST_SPLITS, _MOST_ROWS_ACROSS, _MOST_POINTS = 50, 1000, 5000
_HEXAGONS, _MOST_POINTS_PLACED = (60, 34), 500_000
# The rectangles across and up one hexagon. With these, none has its centre on a hexagon's edge.
_RECTANGLES = (10, 8)


def splits(run: Run, *, ax: Axes | None = None) -> Axes:
    """Plot which rows train and which test in each split.

    The first 50 splits of `estimate` are drawn, or those of `select` if the run only selected. Rows are
    ordered by time or by group, if the data has either.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> run = rg.evaluate(rg.problems.Linear().sample(60), "baseline", estimate=rg.KFold(3))
    >>> rg.plots.splits(run).get_ylabel()
    'split'
    """
    contents = checked_contents(run)
    role = "estimate" if "estimate" in contents.stored else "select"
    results, data = contents.estimate if role == "estimate" else contents.selection, contents.data
    order, count = data["order"], min(results.main.stop, _MOST_SPLITS)
    is_grouped = "group" in data and "time" not in data
    step = -(-len(order) // _MOST_ROWS_ACROSS)
    drawn = (np.argsort(data["group"], kind="stable") if is_grouped else order)[::step]
    is_drawn = np.zeros(len(order), dtype=bool)
    is_drawn[drawn] = True
    places = np.flatnonzero(is_drawn[order])  # in the table, which is what training ranges refer to
    ranges = np.split(results["train_ranges"], np.cumsum(results["n_ranges"][:count]))
    edges, cells = np.cumulative_sum(results["n_test"], include_initial=True), []
    for bounds, (start, stop) in zip(ranges[:count], pairwise(edges), strict=False):
        begun, ended = (np.searchsorted(np.sort(each, kind="stable"), places, "right") for each in bounds.T)
        roles = np.zeros(len(order), dtype=np.uint8)
        roles[order[places]] = begun > ended
        roles[results["sample_row"][start:stop]] = 2
        cells.append(roles[drawn])
    ax = axes_for(ax, min(1.6 + 0.2 * count, 5))
    extent = (0, len(order), count - 0.5, -0.5)
    colours = ListedColormap(list(_ROLES.values()))
    ax.imshow(cells, colours, vmin=0, vmax=2, aspect="auto", interpolation="nearest", extent=extent)
    ax.hlines(np.arange(count - 1) + 0.5, 0, len(order), "white", linewidth=1)
    ax.locator_params(integer=True, min_n_ticks=1)
    legend(ax, [Patch(color=colour) for colour in _ROLES.values()], _ROLES)
    title = getattr(contents.metadata, role)[:80] + f"; the first {count} of {results.main.stop:,}" * (
        count < results.main.stop
    )
    label = "rows, by group" if is_grouped else "rows"
    if "time" in data:
        axis = TimeAxis(contents)
        label = "rows, in " + axis.label.replace("time", "time order")
        if has_dates(data["time"]):
            ticks = np.unique(np.linspace(0, len(order) - 1, 5).astype(int))
            times = pd.DatetimeIndex(axis.local(data["time"][order[ticks]]))
            texts = times.strftime("%d %b %Y" + "\n%H:%M" * times.normalize().has_duplicates)
            ax.set_xticks(ticks, [f"{tick:,}\n{text}" for tick, text in zip(ticks, texts, strict=True)])
    return describe(ax, title, label + f" (one in {step:,} is drawn)" * (step > 1), "split")


def residuals(run: Run, *, model: str | None = None, target: Any = None, ax: Axes | None = None) -> Axes:
    """Plot a regression's errors against its predictions, over the test rows of all splits.

    An error is the truth minus the prediction. A curve or a funnel shows something that the model misses.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str, optional
        The model to draw. By default `"(selected)"` if the run has that row, or else the best model.
    target : label, optional
        Which of several targets to draw. A run that has several needs it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> run = rg.evaluate(rg.problems.Linear().sample(100), {"ridge": Ridge()}, estimate=rg.KFold(3))
    >>> rg.plots.residuals(run).get_ylabel()
    'truth − prediction'
    """
    contents = checked_contents(run, NUMBERS, target)
    results, column = contents.estimate, column_of(contents, model)
    predicted = results.predictions([column])[0, results.main_samples]
    errors = results.tested.truth.values[results.main_samples] - predicted
    ax, title = axes_for(ax), f"Residuals of {results.names[column]} on the test rows{for_target(contents)}"
    if len(errors) > _MOST_POINTS:
        # Counting in cells keeps every outlier in sight, which a sample of the points would not.
        points = _hexbin_points(predicted, errors)
        cells = ax.hexbin(**points, gridsize=_HEXAGONS, bins="log", mincnt=1, linewidths=0, rasterized=True)
        ax.figure.colorbar(cells, ax=ax, label="predictions")
    else:
        ax.scatter(predicted, errors, s=10, alpha=0.45, color=BLUE, linewidths=0, rasterized=True)
    ax.axhline(0, color="black", linewidth=0.8)
    return describe(ax, title, "prediction", "truth − prediction")


def _hexbin_points(x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """The data for `hexbin`. It is slow to place millions, so those are first counted in small rectangles."""
    lowest, highest = np.array([x.min(), y.min()]), np.array([x.max(), y.max()])
    if len(x) <= _MOST_POINTS_PLACED or not (np.isfinite([lowest, highest]) & (lowest < highest)).all():
        return {"x": x, "y": y}
    shape = np.multiply(_HEXAGONS, _RECTANGLES)
    sides = (highest - lowest) / shape * (1 + 1e-9)  # so that the highest values fall inside
    across, up = (((each - lowest[axis]) / sides[axis]).astype(np.int32) for axis, each in enumerate((x, y)))
    counts = np.bincount(across * shape[1] + up)
    filled = np.flatnonzero(counts)
    centres = lowest + (np.column_stack(np.divmod(filled, shape[1])) + 0.5) * sides
    return {
        "x": centres[:, 0],
        "y": centres[:, 1],
        "C": counts[filled],
        "reduce_C_function": sum,
        "extent": (lowest[0], highest[0], lowest[1], highest[1]),
    }
