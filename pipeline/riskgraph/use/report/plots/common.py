"""What all plots share: their look, and which of a run's models they show."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.summary import printable
from riskgraph.conclude.runs.verdict import loss_words
from riskgraph.describe.data.targets import SURVIVAL, TargetKind
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import held
from riskgraph.use.diagnostics.diagnostic import rounded
from riskgraph.use.diagnostics.ticks import round_ticks
from riskgraph.use.report.plots.one_target import TargetContents

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, GREY, PALE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#666666", "#BBBBBB"
COLOURS = (BLUE, RED, GREEN, ORANGE, "#CC79A7", "#56B4E9", "#000000", "#999999")
WIDTH = 7.5
_MOST_CHARACTERS = 44


class OwnFigure(Figure):
    """A figure made for one plot, which may therefore size it. A user's figure is left as it is."""


def axes_for(ax: Axes | None, height: float = 4.0, width: float = WIDTH) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # picks a backend, which the report has no use for

        ax = pyplot.figure(FigureClass=OwnFigure, layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise refuse("ax", "matplotlib Axes", type(ax).__name__, "Leave it out for a new figure.")
    if isinstance(ax.figure, OwnFigure) and not ax.has_data():
        ax.figure.set_size_inches(width, height)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: Any) -> str:
    """Users' text, which matplotlib would otherwise read as mathematics between dollar signs."""
    return printable(str(text)).replace("$", r"\$")


def short(name: Any) -> str:
    """A name cut to fit. Both ends are kept, as candidates' labels often differ only in the last value."""
    text, half = rounded([str(name)])[0], _MOST_CHARACTERS // 2
    return plain(text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}…{text[1 - half :]}")


def describe(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    ax.set_title(plain(title), loc="left", fontsize="medium", wrap=True)
    ax.set_xlabel(plain(x), wrap=True)
    ax.set_ylabel(plain(y))
    round_ticks(ax)
    return ax


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[str]) -> None:
    """Beside the axes, where it hides nothing. Labels must already be plain."""
    ax.legend(handles, list(labels), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


def checked_contents(run: Any, kind: TargetKind | None = None, target: Any = None) -> RunContents:
    """Refuses what is no run, and with `kind` a run on another kind of target.

    Of a run with several targets, it gives the one `target`. A plot that asks for a `kind` needs that.
    """
    if not isinstance(run, Run):
        raise refuse("run", "an rg.Run", type(run).__name__, "Pass what rg.evaluate or rg.open returns.")
    contents = contents_of(run)
    own = contents.metadata.target_kind
    if kind is not None and kind is not own.single:
        raise refuse("run", f"one of {kind.name} for this plot", own.name, f"Try {suited_plot(contents)}.")
    if own.single is not own and (kind is not None or target is not None):
        # A report draws several plots of a target, which share what is held of it.
        return held((contents, "target", repr(target)), lambda: TargetContents(contents, target))
    if target is not None:
        raise refuse("target", "left out unless the run has several targets", target, "Leave it out.")
    return contents


def suited_plot(run: RunContents) -> str:
    own = run.metadata.target_kind
    return "rg.plots." + ("survival" if own is SURVIVAL else "risks" if own.single is own else "targets")


def for_target(run: RunContents) -> str:
    """Words for a title, if the plot is about one of several targets."""
    return f" for the target {run.name}" if isinstance(run, TargetContents) else ""


def measure(run: RunContents, facts: Facts) -> str:
    return f"{loss_words(run, facts)} ({'higher' if facts.flipped else 'lower'} is better)"


def lowest(risks: np.ndarray, most: int) -> np.ndarray:
    """The places of the lowest risks, from the best. NaN comes last."""
    return np.argsort(risks, kind="stable")[:most]


def columns_of(run: RunContents, model: Any, loss: Any = None) -> list[int]:
    """The estimate's columns for a name or a list; by default, all that never failed, from the best."""
    results = run.estimate
    risks = results.mean(results.score(loss))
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
    """The estimate's column for one name. By default the selection's, which is not flattered, or the best."""
    if isinstance(model, list | tuple):
        raise refuse("model", "a single name for this plot", model, "Draw one plot for each.")
    return columns_of(run, SELECTED if model is None and SELECTED in run.estimate.names else model)[0]
