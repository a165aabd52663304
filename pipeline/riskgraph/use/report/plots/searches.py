"""A search of many settings: each parameter's effect, their ranking, its progress and its curves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import special

from riskgraph.conclude.runs.run import Run
from riskgraph.describe.models.labels import as_text
from riskgraph.errors import InputError, check_choice
from riskgraph.keep.results.trials import TriedSetting
from riskgraph.use.report.plots.common import (
    BLUE,
    COLOURS,
    PALE,
    RED,
    axes_for,
    checked_contents,
    describe,
    legend,
    measure,
    short,
)
from riskgraph.use.report.plots.landscape import AxisScale
from riskgraph.use.report.plots.search_history import SearchHistory


def explained(values: np.ndarray, risks: np.ndarray, is_ordered: bool) -> tuple[float, float]:
    """The adjusted R² of the risks, from 0 to 1, and the p-value of its F test.

    They are fitted by a parabola in the rank of ordered `values`, so that their scale does not matter, or
    else by a mean for each value.
    """
    places = _centred_ranks(values)
    design = (
        np.vander(places / len(places), 3) if is_ordered else 1.0 * (places[:, None] == np.unique(places))
    )
    centred = risks - risks.mean()
    coefficients, _, terms, _ = np.linalg.lstsq(design, centred)
    if terms in (1, len(risks)) or not np.ptp(risks):
        return 0.0, 1.0
    left = min(1.0, np.sum((centred - design @ coefficients) ** 2) / np.sum(centred**2))
    freedom = len(risks) - terms
    p = special.betainc(freedom / 2, (terms - 1) / 2, left)
    return max(0.0, float(1 - left * (len(risks) - 1) / freedom)), float(p)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - len(values)) / 2


_COLUMNS, _MOST_PANELS, _MOST_CURVES = 3, 12, 50


def each_parameter(run: Run, *, model: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the risk of a model's settings against each parameter, beginning with the one that matters most.

    A point is a setting, at its best iteration if it has `Stages`. A hollow one was stopped by `Halving` or
    `Race`, and lies as far from the leader as it was behind it then. At most 12 parameters are drawn.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str, optional
        The model to draw. By default, the best one whose parameters vary.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> trees = rg.Grid("tree", {"max_depth": [1, 3, 6], "min_samples_leaf": [1, 2]})
    >>> run = rg.evaluate(rg.problems.Friedman().sample(200), trees, select=rg.Holdout())
    >>> len(rg.plots.each_parameter(run).child_axes)
    2
    """
    search = _varied_search(run, model)
    names, settings = list(_ranking(search))[:_MOST_PANELS], search.scored_settings
    rows, columns = math.ceil(len(names) / _COLUMNS), min(len(names), _COLUMNS)
    ax, best, shown = axes_for(ax, 0.8 + 2.2 * rows), _best(settings), search.loss.shown
    ax.set(xticks=[], yticks=[], frame_on=False)
    for number, name in enumerate(names):
        row, column = divmod(number, columns)
        box = (column / columns, 1 - (row + 0.74) / rows, 0.92 / columns, 0.74 / rows)
        panel = ax.inset_axes(box, sharey=ax.child_axes[0] if number else None)
        own = [each for each in settings if name in each.params]
        scale = AxisScale.of([each.params[name] for each in own], as_levels=False)
        faces = [BLUE if each.is_complete else "none" for each in own]
        risks = shown(np.array([each.risk for each in own]))
        panel.scatter(scale.places, risks, 16, facecolors=faces, edgecolors=BLUE, linewidths=0.8)
        if best in own:
            panel.plot(
                scale.places[own.index(best)], shown(best.risk), "o", ms=11, mfc="none", color=RED, mew=1.5
            )
        scale.apply(panel, "x", room=20)
        panel.margins(0.5 / max(1, len(scale.labels) - 1) if scale.labels else 0.1, 0.1)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(which="both", labelsize="small", labelleft=not column)
        panel.set_xlabel(_heading(search, name), fontsize="small")
    title = f"{_subject(search)}: {len(settings):,} settings; the best is ringed"
    if stopped := sum(not each.is_complete for each in settings):
        title += f"; {stopped:,} that were stopped (hollow) are placed by their gap to the leader"
    if failed := sum(each.has_failed for each in search.settings):
        title += f"; {failed:,} failed"
    describe(ax, title, y=measure(search.run, search.loss))
    ax.yaxis.labelpad = 40  # clear of the panels' numbers
    return ax


def parameter_ranking(run: Run, *, model: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot how much of the variation in a model's risk each parameter explains by itself.

    That is the adjusted R² of the settings' risks, on a parabola in the parameter's rank or on its levels.
    Far outliers are capped first. A parameter that only some settings have can explain only the variation
    among those. A bar is grey if chance could explain it (p > 0.05, on the risks' ranks). It misses
    parameters that matter only together.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str, optional
        The model to draw. By default, the best one whose parameters vary.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> trees = rg.Grid("tree", {"max_depth": [1, 3, 6], "min_samples_leaf": [1, 2]})
    >>> run = rg.evaluate(rg.problems.Friedman().sample(200), trees, select=rg.Holdout())
    >>> rg.plots.parameter_ranking(run).get_yticklabels()[0].get_text()
    'max_depth'
    """
    search = _varied_search(run, model)
    ranking = _ranking(search)
    ax = axes_for(ax, 1.3 + 0.32 * len(ranking))
    colours = [BLUE if p <= 0.05 else PALE for _, p in ranking.values()]
    bars = ax.barh(range(len(ranking)), [share for share, _ in ranking.values()], color=colours)
    ax.bar_label(bars, fmt="{:.0%}", padding=3, fontsize="small")
    ax.set_yticks(range(len(ranking)), [_heading(search, name) for name in ranking])
    ax.set(xlim=(0, 1.08), ylim=(len(ranking) - 0.4, -0.6))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    title = f"{_subject(search)}, from {len(search.scored_settings):,} settings; grey could be chance"
    return describe(ax, title, "share of the variation in the settings' risks that it explains alone")


def progress(run: Run, *, model: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the best risk so far against the time that a model's settings took, in the order of their trial.

    The time is the sum of those settings' fits in the final selection, on whichever workers or earlier runs
    made them. A line that has long been flat suggests that more settings would gain little.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str, optional
        The model to draw. By default, the best one whose parameters vary.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> trees = rg.Grid("tree", {"max_depth": [1, 3, 6], "min_samples_leaf": [1, 2]})
    >>> run = rg.evaluate(rg.problems.Friedman().sample(200), trees, select=rg.Holdout())
    >>> rg.plots.progress(run).get_xlabel()
    'seconds of fitting'
    """
    search = _varied_search(run, model)
    seconds, risks = (
        np.cumsum([each.seconds for each in search.settings]),
        np.array([each.risk for each in search.settings]),
    )
    risks[np.isinf(risks)] = np.nan
    ax, shown = axes_for(ax, 3.4), search.loss.shown
    faces = [PALE if each.is_complete else "none" for each in search.settings]
    points = ax.scatter(seconds, shown(risks), 16, facecolors=faces, edgecolors=PALE)
    (line,) = ax.step(seconds, shown(np.fmin.accumulate(risks)), where="post", color=BLUE)
    ax.set_xlim(left=0)
    stopped = any(not each.is_complete for each in search.scored_settings)
    legend(ax, [line, points], ["best so far", "a setting" + "\n(hollow if stopped)" * stopped])
    title = f"{_subject(search)}: the search's progress"
    return describe(ax, title, "seconds of fitting", measure(search.run, search.loss))


def validation_curves(run: Run, *, model: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the risk at each iteration of `Stages`, for a model's best 50 settings.

    A curve ends where its training stopped, and a dot marks its best iteration. A dashed one was stopped by
    `Halving` or `Race`. It had fewer splits or rows, so it is moved up or down until its dot lies as far
    from the leader as it was behind it then, as in `each_parameter`.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str, optional
        The model to draw. By default, the best one that has iterations.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, rg.Stages("boosting", 20, patience=5), select=rg.Holdout())
    >>> rg.plots.validation_curves(run).get_xlabel()
    'max_iter'
    """
    search = _search(run, model, lambda each: bool(each.curves()), "that has iterations", "Pass rg.Stages.")
    curves = sorted(search.curves(), key=lambda each: each[0].rank)
    ax, shown = axes_for(ax), search.loss.shown
    # A few settings of few parameters can be named.
    is_named = len(curves) <= len(COLOURS) and len(search.names) <= 2
    lines: dict[str, Artist] = {}
    for place, (setting, (iterations, risks)) in enumerate(curves[:_MOST_CURVES]):
        label, colour = ("the best", RED) if not place else ("others", BLUE)
        if not setting.is_complete:
            label, colour = "stopped, placed by its\ngap to the leader", PALE
        if is_named:
            values = (
                f"{name}={as_text(setting.params[name], 3)}"
                for name in search.names
                if name in setting.params
            )
            label, colour = short(", ".join(values) or search.model), COLOURS[place]
            label += "" if setting.is_complete else "\n(stopped, placed by its gap)"
        style: dict[str, Any] = {"ls": "-" if setting.is_complete else "--", "lw": 1 if place else 2, "ms": 4}
        style |= {"marker": "o", "markevery": [int(risks.argmin())], "zorder": 3 - place / len(curves)}
        (line,) = ax.plot(iterations, shown(risks), color=colour, **style)
        lines.setdefault(label, line)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(curves) > 1:
        legend(ax, list(lines.values()), lines)
    title = f"{_subject(search)}: validation curves, with a dot at the best iteration"
    title += f"; the best {_MOST_CURVES} of {len(curves):,}" * (len(curves) > _MOST_CURVES)
    return describe(ax, title, search.iteration or "iteration", measure(search.run, search.loss))


def _varied_search(run: Run, model: Any) -> SearchHistory:
    way_out = "Pass an rg.Grid or an rg.Sample."
    return _search(run, model, lambda each: bool(each.names), "whose parameters vary", way_out)


def _search(
    run: Run, model: Any, suits: Callable[[SearchHistory], bool], rule: str, way_out: str
) -> SearchHistory:
    """That of the model named, or else of the best one that `suits` the plot, as `rule` says in words."""
    contents = checked_contents(run)
    names = [each.name for each in contents.metadata.models]
    if isinstance(model, str) and model in names and suits(search := SearchHistory(contents, model)):
        return search
    options = {name: search for name in names if suits(search := SearchHistory(contents, name))}
    if not options:
        raise InputError(f"run must have a model {rule}; it has none. {way_out}")
    if model is not None:
        check_choice("model", model, options, f"one {rule}")
    # A model's settings may have been tuned by another loss than its candidates have.
    return min(options.values(), key=lambda each: _best(list(each.candidates.values())).rank)


def _best(settings: list[TriedSetting]) -> TriedSetting:
    return min(settings, key=lambda each: each.rank)


def _heading(search: SearchHistory, name: str) -> str:
    """In a conditional space, a parameter is judged only among the settings that have it."""
    count, total = sum(name in each.params for each in search.scored_settings), len(search.scored_settings)
    return short(name) + f" (in {count:,} of {total:,})" * (count < total)


def _subject(search: SearchHistory) -> str:
    return search.model + " in selection" * ("selection" in search.run.stored)


def _ranking(search: SearchHistory) -> dict[str, tuple[float, float]]:
    """Each parameter's share and p-value, from the largest share."""
    found, settings = {}, search.scored_settings
    risks = np.array([each.risk for each in settings])
    # One setting that diverged must not decide the answer. The cap is Tukey's outer fence, but no lower
    # than would hide a large gap among risks that are otherwise nearly equal.
    low, high = np.percentile(risks, [25, 75])
    capped = np.minimum(risks, high + (3 * max(high - low, abs(high) / 10) or np.inf))
    for name in search.names:
        has_it = np.array([name in each.params for each in settings])
        scale = AxisScale.of([each.params[name] for each in settings if name in each.params], as_levels=False)
        share, _ = explained(scale.places, capped[has_it], scale.labels is None)
        _, p = explained(scale.places, _centred_ranks(risks[has_it]), scale.labels is None)
        found[name] = share and float(share * has_it.mean() * capped[has_it].var() / capped.var()), p
    return dict(sorted(found.items(), key=lambda each: -each[1][0]))
