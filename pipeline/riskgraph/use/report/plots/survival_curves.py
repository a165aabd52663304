"""Survival curves by group of predicted risk."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from riskgraph.conclude.inference.risk_groups import LEVEL, RiskGroup, risk_groups
from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.targets import SURVIVAL
from riskgraph.errors import is_whole, refuse
from riskgraph.keep.results.row_labels import column_name
from riskgraph.use.report.plots.common import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    RED,
    axes_for,
    checked_contents,
    column_of,
    describe,
    legend,
)

_MOST_STEPS = 250
_MOST_GROUPS = 10
_BETWEEN = (GREEN, ORANGE, *COLOURS[4:], "#7B3294", "#8C510A")
# In points: how far under the axes the numbers at risk begin, and the height of a line of them.
_TABLE_TOP, _LINE = 42, 13
_PREDICTED: dict[str, Any] = {"linestyle": "--", "linewidth": 1, "marker": "o", "markersize": 2.5}


def survival(run: Run, *, model: str | None = None, groups: int = 3, ax: Axes | None = None) -> Axes:
    """Plot Kaplan-Meier curves of the test rows, in groups of their predicted risk.

    Curves that lie far apart show that the model tells early events from late ones. If it predicts survival
    curves, a dashed line is their mean in each group, and follows the solid one if the model is calibrated.

    The scores of different fits are not on one scale, so each split's rows are grouped by themselves. Tied
    scores stay together, which can leave fewer groups. A row that is tested several times counts once in all.
    Weights count in all but the numbers at risk. A band holds each time's 95% interval for the fits that were
    tested, and allows for weights, groups and time. It ends where under five rows, or groups, are at risk.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns. Its target must be a time to an event.
    model : str, optional
        The model to draw. By default `"(selected)"` if the run has that row, or else the best model.
    groups : int, default 3
        Into how many equal parts the rows, or their weight, are cut. At most 10.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> data = rg.Data(np.arange(60.0)[:, None], np.arange(1, 61), event=np.arange(60) % 3 > 0)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.KFold(3))
    >>> rg.plots.survival(run).get_ylabel()
    'share free of the event'
    """
    contents = checked_contents(run, SURVIVAL)
    if is_whole(groups) and groups > _MOST_GROUPS:
        raise refuse("groups", f"at most {_MOST_GROUPS}", groups, "Try groups=3.")
    results, column = contents.estimate, column_of(contents, model)
    found = risk_groups(results, column, groups)
    names = group_names(found, groups)
    colours = [BLUE, *_BETWEEN[: len(found) - 2], RED] if len(found) > 1 else [BLUE]
    ax, horizons = axes_for(ax, 4.2 + _LINE / 72 * (len(found) + 1)), contents.data.truth.horizons
    drawn: dict[str, Artist] = {}
    key: dict[str, Artist] = {}
    for group, name, colour in zip(found, names, colours, strict=True):
        times = _steps(group)
        (drawn[name],) = ax.step(times, group.curve().at(times), where="post", color=colour)
        if not np.isnan(limits := group.limits(times)).all():
            ax.fill_between(times, limits[0], limits[1], step="post", color=colour, alpha=0.15, linewidth=0)
            key[f"{LEVEL:.0%} interval"] = Patch(color=GREY, alpha=0.25, linewidth=0)
        if group.predicted is not None and horizons is not None:
            ax.plot(horizons, group.predicted, color=colour, **_PREDICTED)
            key["mean predicted"] = Line2D([], [], color=GREY, **_PREDICTED)
    end = max(group.durations.max() for group in found)
    # Durations far from 0, such as ages, would otherwise huddle at the right.
    shortest = min(group.durations.min() for group in found)
    start = shortest if end / 2 < shortest < end else 0
    ticks, span = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(start, end)), end - start
    ax.set(xticks=ticks[(ticks >= start) & (ticks <= end)], xlim=(start - 0.03 * span, end + 0.02 * span))
    # The curves of a rare event would otherwise huddle at the top.
    least = 0 if ax.dataLim.ymin < 0.5 or ax.dataLim.ymin == 1 else ax.dataLim.ymin
    ax.set_ylim(least - 0.02 * (1 - least), 1 + 0.02 * (1 - least))
    _write_at_risk(ax, found, names, colours)
    legend(ax, [*drawn.values(), *key.values()], [*drawn, *key])
    title = f"Survival of the test rows, by the risk that {results.names[column]} predicts"
    title += "; its scores are tied" * (len(found) == 1 < groups) + "; weighted" * ("weight" in contents.data)
    name = contents.metadata.origin.get("target") or column_name(contents.stored, "target")
    return describe(ax, title, "duration" if name == "target" else str(name), "share free of the event")


def group_names(groups: list[RiskGroup], count: int) -> list[str]:
    if len(groups) <= 3:
        return [["all rows"], ["lower risk", "higher risk"], ["low risk", "middle risk", "high risk"]][
            len(groups) - 1
        ]
    return ["lowest risk", *(f"{each.rank + 1} of {count}" for each in groups[1:-1]), "highest risk"]


def _steps(group: RiskGroup) -> np.ndarray:
    """The start, the end, and the times of the events, or of very many about as many as can be seen."""
    times, end = np.unique(group.durations[group.events]), group.durations.max()
    if len(times) > _MOST_STEPS:
        shares = np.linspace(0, 1, _MOST_STEPS // 2)
        times = np.append(np.quantile(times, shares, method="lower"), np.linspace(times[0], end, len(shares)))
    return np.union1d(times, [0, end])


def _write_at_risk(ax: Axes, groups: list[RiskGroup], names: list[str], colours: list[str]) -> None:
    clearance = 8 + 3 * max(len(f"{group.shares.sum():,.0f}") for group in groups)

    def write(text: str, x: float, line: int, colour: str, is_heading: bool = False) -> None:
        ax.annotate(
            text,
            (x, 0),
            (-clearance * is_heading, -_TABLE_TOP - _LINE * line),
            xycoords=ax.transAxes if is_heading else ax.get_xaxis_transform(),
            textcoords="offset points",
            ha="right" if is_heading else "center",
            color=colour,
            fontsize="small",
        )

    write("rows at risk", 0, 0, "black", is_heading=True)
    for line, (group, name, colour) in enumerate(zip(groups, names, colours, strict=True), 1):
        write(name, 0, line, colour, is_heading=True)
        for time, rows in zip(ax.get_xticks(), group.at_risk(ax.get_xticks()), strict=True):
            write(f"{rows:,.0f}", time, line, colour)
