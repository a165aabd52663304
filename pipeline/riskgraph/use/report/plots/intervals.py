"""Risks, their differences and the risks in segments, as points with intervals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.segments import estimates_by, quoted_model, remarks, sides
from riskgraph.conclude.runs.verdict import as_shown, loss_words
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents, segment_names
from riskgraph.use.report.pairs import shown_differences
from riskgraph.use.report.plots.common import (
    BLUE,
    GREEN,
    GREY,
    PALE,
    RED,
    axes_for,
    checked_contents,
    column_of,
    describe,
    lowest,
    measure,
    short,
)

_MOST_ROWS = 30
_SIDE_COLOURS = {"worse": RED, "better": GREEN, "": BLUE}


def risks(
    run: Run, *, loss: Any = None, level: float = 0.95, method: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each model's estimate and interval, with the best at the top.

    At most the best 30 are drawn. A run that only selected has no estimates, so its candidates are drawn.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    loss : str, callable, Score or cost matrix, optional
        Another loss by which to score the stored predictions. By default, the run's first.
    level : float, default 0.95
        The confidence level of the intervals.
    method : str, optional
        How the intervals are computed, as in `Run.estimate`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, {"baseline": "baseline", "bayes": GaussianNB()}, estimate=rg.KFold(3))
    >>> rg.plots.risks(run).get_xlabel()
    'error rate (lower is better)'
    """
    contents = checked_contents(run)
    if "estimate" not in contents.stored:
        return _selection_risks(contents, loss, ax)
    table = run.estimate(loss=loss, level=level, method=method)
    facts, count = contents.estimate.score(loss).facts, len(table)
    models = table.drop(SELECTED, errors="ignore")
    names = [*models.index[lowest(models["risk"].to_numpy(), _MOST_ROWS)], *table.index[len(models) :]]
    table = as_shown(table.loc[names], facts)
    baselines = contents.baselines
    colours = [GREEN if name == SELECTED else GREY if name in baselines else BLUE for name in names]
    ax = _draw_intervals(ax, [short(name) for name in names], table[["risk", "low", "high"]], colours)
    title = f"Estimates with {100 * level:g}% intervals" if table["low"].notna().any() else "Estimates"
    title += _part("best", len(names), count)
    return describe(ax, title, measure(contents, facts))


def differences(
    run: Run,
    *,
    loss: Any = None,
    against: "str | Run | None" = None,
    margin: float | None = None,
    method: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot the difference between each two models, with its interval.

    These are the pairs of `Run.compare`, or the clearest 30 of them. Those with a clear winner are red.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    loss : str, callable, Score or cost matrix, optional
        Another loss by which to score the stored predictions. By default, the run's first.
    against : str or Run, optional
        A model with which to compare each of the others, or another run with which to compare each model.
    margin : float, optional
        The largest difference that does not matter to you. It is drawn as a grey band.
    method : str, optional
        The test, as in `Run.compare`.
    level : float, default 0.95
        The confidence level of the intervals.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, {"baseline": "baseline", "bayes": GaussianNB()}, estimate=rg.KFold(3))
    >>> rg.plots.differences(run, margin=0.02).figure.savefig("differences.png")
    """
    contents = checked_contents(run)
    pairs = run.compare(loss=loss, against=against, margin=margin, method=method, level=level)
    if pairs.empty:
        raise InputError("run must have two or more models to show their differences. Try rg.plots.risks.")
    return draw_differences(contents, pairs, loss, margin, level, ax)


def segments(
    run: Run,
    by: Any = None,
    *,
    model: str | None = None,
    loss: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot one model's estimate and interval in each segment, beside the baseline's figure and the gain.

    A dashed line is for all rows. Segments that are clearly worse than the rest are red, and those clearly
    better are green. Of more than 30, those that differ most clearly are drawn.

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


def draw_differences(
    run: RunContents, pairs: pd.DataFrame, loss: Any, margin: float | None, level: float, ax: Axes | None
) -> Axes:
    facts = run.estimate.score(loss).facts
    shown = shown_differences(pairs.iloc[np.sort(lowest(pairs["p"].to_numpy(), _MOST_ROWS))], facts)
    labels = [
        short(a) + (" − " if len(a + b) < 40 else "\n− ") + short(b)
        for a, b in zip(shown["a"], shown["b"], strict=True)
    ]
    colours = [GREY if pd.isna(better) else RED for better in shown["better"]]
    ax = _draw_intervals(ax, labels, shown[["difference", "low", "high"]], colours)
    ax.axvline(0, color="black", linewidth=0.8)
    if margin:
        ax.axvspan(-margin, margin, color=PALE, alpha=0.35, linewidth=0, zorder=0)
    title = f"Differences with {100 * level:g}% intervals; red if clear after adjustment"
    side = "above" if facts.flipped else "below"
    label = f"difference in {loss_words(run, facts)} ({side} 0, the first is better)"
    return describe(ax, title + _part("clearest", len(shown), len(pairs)), label)


def _selection_risks(run: RunContents, loss: Any, ax: Axes | None) -> Axes:
    results = run.selection
    scored = results.score(loss)
    means = np.where(results["can_win"], results.mean(scored), np.nan)
    count = int((~np.isnan(means)).sum())
    places = lowest(means, min(_MOST_ROWS, count))
    table = pd.DataFrame({"risk": scored.facts.shown(means[places]), "low": np.nan, "high": np.nan})
    colours = [GREEN if place == run.best.candidate else BLUE for place in places]
    ax = _draw_intervals(ax, [short(label) for label in run.labels[places]], table, colours)
    title = f"In selection, where the winner (green) is flattered{_part('best', len(places), count)}"
    if left_out := int(run.entered.sum()) - count:
        title += f"; {left_out:,} others have no figure"
    return describe(ax, title, measure(run, scored.facts))


def _part(which: str, shown: int, count: int) -> str:
    return f"; the {which} {shown} of {count:,}" if shown < count else ""


def _draw_intervals(ax: Axes | None, labels: list[str], table: pd.DataFrame, colours: list[str]) -> Axes:
    """`table` has a centre, a low and a high for each label."""
    row_height = 0.46 if any("\n" in label for label in labels) else 0.32
    ax = axes_for(ax, 1.2 + row_height * len(labels))
    places, (centres, lows, highs) = np.arange(len(labels)), table.to_numpy(float).T
    ax.hlines(places, lows, highs, colours, linewidth=2)
    ax.scatter(centres, places, color=colours, zorder=3)
    for place in places[~np.isfinite(centres)]:
        words = "no value" if np.isnan(centres[place]) else "infinite"
        ax.text(0.01, place, words, color=GREY, va="center", transform=ax.get_yaxis_transform())
    ax.set_yticks(places, labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(axis="x", color="#EEEEEE")
    ax.set_axisbelow(True)
    return ax


def draw_segments(run: RunContents, frame: pd.DataFrame, model: str, loss: Any, ax: Axes | None) -> Axes:
    scored, every = run.estimate.score(loss), frame.loc[model]
    own = every.iloc[np.sort(np.argsort(every["p_rest"].to_numpy(), kind="stable")[:_MOST_ROWS])]
    labels = [
        f"{short(label)} ({rows:,})" + f", {words}" * bool(words)
        for label, rows, words in zip(own.index, own["rows"], remarks(own), strict=True)
    ]
    ax = _draw_intervals(
        ax,
        labels,
        as_shown(own, scored.facts)[["risk", "low", "high"]],
        [_SIDE_COLOURS[side] for side in sides(own)],
    )
    whole = scored.facts.shown(run.estimate.mean(scored)[run.estimate.names.index(model)])
    if np.isfinite(whole):
        ax.axvline(whole, color=GREY, linewidth=0.8, linestyle="--")
    by, level = frame.attrs["by"], frame.attrs["level"]
    title = f"{model} by {by} (rows), with {100 * level:g}% intervals"
    title += f"; the clearest {len(own)} of {len(every)}" * (len(own) < len(every))
    key = "dashed: all rows"
    if own["baseline"].notna().any():
        _draw_gains(ax, own, scored.facts)
        key += "; ◆ the baseline"
    return describe(ax, title, f"{measure(run, scored.facts)}; {key}")


def _draw_gains(ax: Axes, own: pd.DataFrame, facts: Facts) -> None:
    """The baseline in each segment, joined to the model, and on the right the gain in figures."""
    places, baselines = np.arange(len(own)), facts.shown(own["baseline"].to_numpy())
    ax.hlines(places, facts.shown(own["risk"].to_numpy()), baselines, PALE, linewidth=0.8, zorder=1)
    ax.scatter(baselines, places, s=22, color=GREY, marker="D", zorder=2)
    digits = digits_of(own["gain"], (own["gain_high"] - own["gain_low"]) / 2)
    gains = [
        f"gain {digits.figure(gain)}" + f" ({digits.interval(low, high)})" * (not np.isnan(low))
        for gain, low, high in own[["gain", "gain_low", "gain_high"]].to_numpy().tolist()
    ]
    right = ax.secondary_yaxis("right")
    right.set_yticks(places, gains, fontsize="small", color=GREY)
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
