"""One model's risk in each segment."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.segments import estimates_by, quoted_model, sides
from riskgraph.conclude.runs.verdict import as_shown
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.segments import segment_names
from riskgraph.use.report.plots.canvas import BLUE, GREEN, GREY, RED, describe, short
from riskgraph.use.report.plots.intervals import points
from riskgraph.use.report.plots.subjects import checked_contents, column_of, measure

_MOST_ROWS = 30
_COLOURS = {"worse": RED, "better": GREEN, "": BLUE}


def segments(
    run: Run,
    by: Any = None,
    *,
    model: str | None = None,
    loss: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot one model's estimate and interval in each segment, against a line for all rows.

    Segments that are clearly worse than the rest are red, and those clearly better are green. Of more than
    30, those that differ most clearly are drawn.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    by : str or array-like, optional
        A stored segment's name, or one value for each row. By default, the first that the run stores.
    model : str, optional
        By default "(selected)", or the best model if the run has no such row.
    loss : str, callable, Score or cost matrix, optional
        Another loss by which to score the stored predictions. By default, the run's first.
    level : float, default 0.95
        The confidence level of the intervals and tests.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> data = rg.problems.Linear().sample(100)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.KFold(3))
    >>> rg.plots.segments(run, ["north", "south"] * 50).figure.savefig("segments.png")
    """
    contents = checked_contents(run)
    name = (
        quoted_model(contents, loss) if model is None else contents.estimate.names[column_of(contents, model)]
    )
    if by is None:
        by = next(iter(segment_names(contents.stored)), None)
    return draw_segments(contents, estimates_by(contents, by, loss, level), name, loss, ax)


def draw_segments(run: RunContents, frame: pd.DataFrame, model: str, loss: Any, ax: Axes | None) -> Axes:
    scored, every = run.estimate.score(loss), frame.loc[model]
    own = every.iloc[np.sort(np.argsort(every["p_rest"].to_numpy(), kind="stable")[:_MOST_ROWS])]
    labels = [
        f"{short(label)} ({rows:,})" + f", {side}" * bool(side)
        for label, rows, side in zip(own.index, own["rows"], sides(own), strict=True)
    ]
    ax = points(
        ax,
        labels,
        as_shown(own, scored.facts)[["risk", "low", "high"]],
        [_COLOURS[side] for side in sides(own)],
    )
    whole = scored.facts.shown(run.estimate.mean(scored)[run.estimate.names.index(model)])
    if np.isfinite(whole):
        ax.axvline(whole, color=GREY, linewidth=0.8, linestyle="--")
    by, level = frame.attrs["by"], frame.attrs["level"]
    title = f"{model} by {by} (rows), with {100 * level:g}% intervals; dashed: all rows"
    title += f"; the clearest {len(own)} of {len(every)}" * (len(own) < len(every))
    return describe(ax, title, measure(run, scored.facts))
