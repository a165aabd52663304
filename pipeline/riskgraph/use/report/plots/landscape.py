"""Risk against one or two parameters."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.trials import candidate_risks, searched
from riskgraph.describe.models.labels import as_text
from riskgraph.errors import InputError, check_choice, is_number, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.plots.common import (
    BLUE,
    RED,
    axes_for,
    checked_contents,
    describe,
    lowest,
    measure,
    short,
)
from riskgraph.use.report.plots.search_history import SearchHistory

# With more values than this, a parameter is not drawn level by level.
_MOST_LEVELS = 15


class AxisScale(NamedTuple):
    """Where each candidate lies along an axis. `labels` name the places 0, 1, ... if they are not numbers."""

    places: np.ndarray
    labels: list[str] | None

    @classmethod
    def of(cls, values: list[Any], as_levels: bool) -> "AxisScale":
        is_numeric = all(is_number(value) and np.isfinite(value) for value in values)
        if is_numeric and not as_levels:
            return cls(np.array(values, dtype=float), None)
        # Numbers ascend; None or "scale" among them comes last, in the order of the grid.
        ordered = sorted(values, key=lambda value: (0, value) if is_number(value) else (1, 0))
        levels = {repr(value): short(as_text(value, 3)) for value in ordered}
        return cls(np.array([list(levels).index(repr(value)) for value in values]), list(levels.values()))

    def apply(self, ax: Axes, side: str, room: int = 50) -> None:
        """`room` is how many letters fit along the axis."""
        axis = ax.xaxis if side == "x" else ax.yaxis
        if self.labels is not None:
            is_crowded = side == "x" and sum(map(len, self.labels)) > room
            slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
            axis.set_ticks(range(len(self.labels)), self.labels, **slant)
        elif self.places.min() > 0 and self.places.max() >= 50 * self.places.min():
            ax.set(**{f"{side}scale": "log"})
        elif not (self.places % 1).any():
            axis.set_major_locator(MaxNLocator(room // 5, integer=True))


def parameters(
    run: Run,
    x: str | None = None,
    y: str | None = None,
    *,
    model: str | None = None,
    loss: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one model's risk against one or two of its parameters.

    Each point is the best over the parameters that are not shown, and the winner is ringed. If the run
    selected, the risks are those of its final selection. A candidate that `Halving` or `Race` stopped lies as
    far from the leader as it was behind it then.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    x, y : str, optional
        The parameters to show. Give `x` alone for a curve. By default, the first one or two that vary.
    model : str, optional
        The model to draw. By default, the best one whose parameters vary.
    loss : str, callable, Score or cost matrix, optional
        Another loss by which to score the stored predictions. By default, the run's first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, {"tree": rg.Grid("tree", {"max_depth": [1, 2, 4]})}, select=rg.KFold(3))
    >>> rg.plots.parameters(run, "max_depth").get_xlabel()
    'max_depth'
    """
    contents = checked_contents(run)
    results = searched(contents)
    scored = results.score(loss)
    means, is_complete, has_failed, entered = candidate_risks(contents, scored)
    model, names = _settle(contents, means, model, [name for name in (x, y) if name is not None])
    settings = contents.candidates.params
    members = [
        place
        for place, owner in enumerate(contents.candidates.models)
        if owner == model and all(name in settings[place] for name in names) and np.isfinite(means[place])
    ]
    if not members:
        raise refuse("model", f"one with a candidate that has {names} and a risk", model, "See run.failures.")
    values = [[settings[place][name] for place in members] for name in names]
    is_grid = len(names) == 2 and all(len(set(map(repr, each))) <= _MOST_LEVELS for each in values)
    scales = [AxisScale.of(each, is_grid) for each in values]
    best = pd.Series(means[members]).groupby([scale.places for scale in scales]).min()
    places = [best.index.get_level_values(level).to_numpy() for level in range(len(names))]
    shown, words = scored.facts.shown(best.to_numpy()), measure(contents, scored.facts)

    finished = np.array([place for place in members if is_complete[place]] or members)
    winner = members.index(contents.candidates.pick("best", means[None], finished, None, 1))
    at = [scale.places[winner] for scale in scales] + [scored.facts.shown(means[members[winner]])]
    ax = axes_for(ax)
    if len(names) == 1:
        ax.plot(places[0], shown, "o-" if scales[0].labels is None else "o", color=BLUE)
    else:
        _colour(ax, places, shown, is_grid, "viridis" if scored.facts.flipped else "viridis_r", words)
    ax.plot(at[0], at[1], "o", markersize=14, fillstyle="none", color=RED, mew=2)
    for scale, side in zip(scales, "xy", strict=False):
        scale.apply(ax, side)
    title = f"{model}{' in selection' * (results.dim == 'candidate')}; the best is ringed"
    if len(best) < len(members):
        title += "; each point is the best over the other parameters"
    own = (np.array(contents.candidates.models) == model) & entered
    is_drawn = np.isin(np.arange(len(means)), members)
    remarks = {
        f"that lack {' or '.join(names)} are left out": ~is_drawn & np.isfinite(means),
        "failed": has_failed & np.isnan(means),
        "that were stopped are placed by their gap to the leader": ~is_complete & is_drawn,
        "with an infinite risk are left out": np.isinf(means),
        "that were stopped or not scored are left out": ~has_failed & np.isnan(means),
    }
    title += "".join(
        f"; {count:,} {text}" for text, which in remarks.items() if (count := (own & which).sum())
    )
    return describe(ax, title, names[0], names[1] if len(names) == 2 else words)


def varied(run: RunContents) -> dict[str, list[str]]:
    """For each model that has any, the parameters that take more than one value."""
    seen: dict[str, dict[str, set[str]]] = {}
    count = run.entered.sum() if "selection" in run.stored else None
    for model, params in zip(run.candidates.models[:count], run.candidates.params[:count], strict=True):
        for name, value in params.items():
            seen.setdefault(model, {}).setdefault(name, set()).add(repr(value))
    found = {model: [name for name in each if len(each[name]) > 1] for model, each in seen.items()}
    return {model: names for model, names in found.items() if names}


def _settle(run: RunContents, means: np.ndarray, model: Any, names: list[str]) -> tuple[str, list[str]]:
    options = varied(run)
    if not options:
        raise InputError("run must have a model whose parameters vary; it has none. Pass an rg.Grid.")
    if model is None:
        ranked = [run.candidates.models[place] for place in lowest(means, len(means))]
        ranked = [each for each in dict.fromkeys(ranked) if each in options]
        model = next((each for each in ranked if all(name in options[each] for name in names)), ranked[0])
    check_choice("model", model, options, "one whose parameters vary")
    for name in names:
        check_choice("the parameter", name, options[model], f"one that varies in {model!r}")
    if len(set(names)) < len(names):
        raise refuse("y", "another parameter than x", names[1], "Leave it out for a curve.")
    if names:
        return model, names
    # In a list of grids, two parameters need never meet in one candidate.
    own = [
        params
        for owner, params in zip(run.candidates.models, run.candidates.params, strict=True)
        if owner == model
    ]
    search = SearchHistory(run, model)
    # A curve's best iteration is a result, and was not set.
    names = (search.names if search.with_curves else None) or options[model]
    tried = [each for each in search.candidates.values() if np.isfinite(each.risk)]
    # Those that every setting has show the whole of a conditional space.
    first_two = ([name for name in names if all(name in each.params for each in tried)] or names)[:2]
    return model, first_two if any(set(first_two) <= set(params) for params in own) else first_two[:1]


def _colour(
    ax: Axes, places: list[np.ndarray], shown: np.ndarray, is_grid: bool, colours: str, words: str
) -> None:
    drawn: Any
    if is_grid:
        cells = np.full((places[1].max() + 1, places[0].max() + 1), np.nan)
        cells[places[1], places[0]] = shown
        drawn = ax.imshow(cells, colours, origin="lower", aspect="auto", interpolation="nearest")
    else:
        drawn = ax.scatter(places[0], places[1], c=shown, cmap=colours)
    ax.figure.colorbar(drawn, ax=ax).set_label(words, parse_math=False)
