"""The estimates for each of several targets."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.targets import estimates_by_target
from riskgraph.conclude.runs.verdict import as_shown, loss_words, target_facts
from riskgraph.describe.losses.base import Facts
from riskgraph.errors import refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.plots.common import (
    COLOURS,
    GREY,
    axes_for,
    checked_contents,
    columns_of,
    describe,
    legend,
    measure,
    short,
    suited_plot,
)

_MOST_NAMED, _MOST_MODELS = 40, 3
# On one axis, the errors of a target so many times smaller than another's could not be told apart.
_UNLIKE = 5


def targets(
    run: Run, *, model: Any = None, loss: Any = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Plot the models' estimates and intervals for each of several targets, beside the baseline's figure.

    A dot is hollow unless its model clearly beats the baseline there, allowing for the number of targets.
    If the targets' scales are far apart, each loss is divided by the baseline's. More than 40 targets are not
    named, but ranked by the first model's figure, and only that model has intervals.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns. It must have several targets.
    model : str or list of str, optional
        The models to draw. By default, the best three.
    loss : str, callable or Score, optional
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
    >>> from sklearn.linear_model import Ridge
    >>> rows = rg.problems.Linear().sample(100)
    >>> data = rg.Data(rows.X, pd.DataFrame({"u": rows.y, "v": abs(rows.y)}))
    >>> run = rg.evaluate(data, {"ridge": Ridge()}, estimate=rg.KFold(3))
    >>> [label.get_text() for label in rg.plots.targets(run).get_yticklabels()]
    ['u', 'v']
    """
    contents = checked_contents(run)
    if contents.data.truth.targets is None:
        way_out = f"Try {suited_plot(contents)}."
        raise refuse("run", "one with several targets for this plot", contents.metadata.task, way_out)
    frame = estimates_by_target(contents, contents.estimate.score(loss), level)
    return draw_targets(contents, frame, model, loss, ax)


def draw_targets(run: RunContents, frame: pd.DataFrame, model: Any, loss: Any, ax: Axes | None) -> Axes:
    """`frame` is that of `estimate(by="target")`."""
    facts = target_facts(run.estimate.score(loss))
    names = [run.estimate.names[column] for column in columns_of(run, model, loss)]
    if model is None:
        names = ([name for name in names if name not in run.baselines] or names)[:_MOST_MODELS]
    tables = [frame.loc[name] for name in names]
    units = _units(tables[0], facts)
    shown = [as_shown(each, facts).assign(baseline=facts.shown(each["baseline"])) for each in tables]
    for each in shown if units is not None else ():
        for name in ("risk", "low", "high", "baseline"):
            each[name] = each[name].to_numpy() / units
    label = measure(run, facts)
    if units is not None:
        label = f"{loss_words(run, facts)} ÷ the baseline's (lower is better)"
    level, count = frame.attrs["level"], len(tables[0])
    intervals = f", with {100 * level:g}% intervals" * bool(tables[0]["low"].notna().any())
    if count > _MOST_NAMED:
        ax, artists = _draw_ranked(ax, shown, facts)
        title, axes = (
            f"Each of {count:,} targets{intervals}",
            (f"targets, from the best for {names[0]}", label),
        )
    else:
        ax, artists = _draw_named(ax, shown, run.data.truth.target_names)
        title, axes = f"Each target{intervals}", (label, "")
        if units is not None:
            _write_baselines(ax, tables[0]["baseline"].to_numpy())
    risks = tables[0]["risk"]
    if (
        tables[0]["baseline"].isna().all()
        and not facts.flipped
        and risks.max() > _UNLIKE**2 * risks.min() > 0
    ):
        (ax.set_yscale if count > _MOST_NAMED else ax.set_xscale)("log")
    labels = [*map(short, names), "the baseline"][: len(artists)]
    if count <= _MOST_NAMED and any(_is_open(each).any() for each in tables):
        artists.append(Line2D([], [], color=GREY, marker="o", markerfacecolor="white", linestyle=""))
        labels.append("not clearly better\nthan the baseline")
    legend(ax, artists, labels)
    if units is not None and count <= _MOST_NAMED:
        ax.get_legend().set_bbox_to_anchor((1.22, 1))  # type: ignore[union-attr]
    return describe(ax, title, *axes)


def _units(table: pd.DataFrame, facts: Facts) -> np.ndarray | None:
    """The baseline's risks, if each target is to be measured in its own."""
    units = table["baseline"].where(np.isfinite(table["baseline"]) & (table["baseline"] > 0))
    is_error = not facts.flipped and not (table["risk"] < 0).any()
    return units.to_numpy() if is_error and units.max() > _UNLIKE * units.min() else None


def _is_open(table: pd.DataFrame) -> np.ndarray:
    return (table["p_gain"].notna() & ~table["beats_baseline"]).to_numpy()


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _draw_named(ax: Axes | None, tables: list[pd.DataFrame], names: list[str]) -> tuple[Axes, list[Artist]]:
    ax = axes_for(ax, max(2.2, 1.2 + (0.16 + 0.07 * len(tables)) * len(names)))
    places, artists = np.arange(len(names)), list[Artist]()
    for number, table in enumerate(tables):
        own, colour = places + 0.7 * ((number + 0.5) / len(tables) - 0.5), _colour(number)
        ax.hlines(own, table["low"], table["high"], colour, linewidth=1.5)
        faces = np.where(_is_open(table), "white", colour).tolist()
        ax.scatter(table["risk"], own, 20, faces, edgecolors=colour, zorder=3)
        artists.append(Line2D([], [], color=colour, marker="o", markersize=4.5))
    if tables[0]["baseline"].notna().any():
        artists.append(ax.scatter(tables[0]["baseline"], places, 22, GREY, marker="D", zorder=2))
    for place in places[::2]:
        ax.axhspan(place - 0.5, place + 0.5, color="#F4F4F4", linewidth=0, zorder=0)
    for place in places[~np.isfinite(tables[0]["risk"].to_numpy())]:
        ax.text(0.01, place, "no value", color=GREY, va="center", transform=ax.get_yaxis_transform())
    ax.set_yticks(places, list(map(short, names)))
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax, artists


def _write_baselines(ax: Axes, risks: np.ndarray) -> None:
    """What 1 stands for in each row, so that the figures themselves can be read off."""
    right = ax.secondary_yaxis("right")
    texts = [f"◆ {digits_of(risk, risk / 10).figure(risk)}" for risk in risks]
    right.set_yticks(range(len(risks)), texts, fontsize="small", color=GREY)
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)


def _draw_ranked(ax: Axes | None, tables: list[pd.DataFrame], facts: Facts) -> tuple[Axes, list[Artist]]:
    order = np.argsort(facts.shown(tables[0]["risk"].to_numpy()), kind="stable")
    first, *others = (table.iloc[order] for table in tables)
    ax, ranks = axes_for(ax, 4.2), np.arange(1, len(order) + 1)
    # As an image, so that the file does not grow with the targets.
    style: dict[str, Any] = {"s": np.clip(2000 / len(order), 3, 14), "linewidths": 0, "rasterized": True}
    ax.vlines(ranks, first["low"], first["high"], _colour(0), alpha=0.2, linewidth=1, rasterized=True)
    artists = list[Artist]()
    for number, table in enumerate([first, *others]):
        ax.scatter(ranks, table["risk"], color=_colour(number), zorder=3 - number / len(tables), **style)
        artists.append(Line2D([], [], color=_colour(number), marker="o", markersize=4.5, linestyle=""))
    if first["baseline"].notna().any():
        ax.scatter(ranks, first["baseline"], color=GREY, marker="D", zorder=2, **style)
        artists.append(Line2D([], [], color=GREY, marker="D", markersize=4.5, linestyle=""))
    return ax, artists
