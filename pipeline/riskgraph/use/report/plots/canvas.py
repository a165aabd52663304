"""The look that all plots share."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from riskgraph.conclude.runs.summary import printable
from riskgraph.errors import refuse

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, GREY, PALE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#666666", "#BBBBBB"
COLOURS = (BLUE, RED, GREEN, ORANGE, "#CC79A7", "#56B4E9", "#000000", "#999999")
WIDTH = 7.5
_MOST_CHARACTERS = 44


class OwnFigure(Figure):
    """Made for one plot, which may therefore size it. A user's figure is left as it is."""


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
    """Both ends are kept, since candidates' labels often differ only in their last value."""
    text, half = str(name), _MOST_CHARACTERS // 2
    return plain(text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}…{text[1 - half :]}")


def describe(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    ax.set_title(plain(title), loc="left", fontsize="medium", wrap=True)
    ax.set_xlabel(plain(x), wrap=True)
    ax.set_ylabel(plain(y))
    return ax


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[str]) -> None:
    """Beside the axes, where it hides nothing. Labels must already be plain."""
    ax.legend(handles, list(labels), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
