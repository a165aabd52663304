"""What a page is made of. Every text here is raw; the template escapes it."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd

from riskgraph.errors import InputError
from riskgraph.use.report.export import FORMATS
from riskgraph.use.report.plots.common import OwnFigure

MOST_ROWS = 60
# A table by target with more rows is offered as CSV alone.
_MOST_TYPESET = 500


@dataclass(frozen=True)
class Picture:
    source: str
    description: str


@dataclass(frozen=True)
class TableView:
    """A table on the page. `rows` begins with the headings; `downloads` has an address by file name.

    The cells at the (row, column) places `bold` stand out. A row with no name goes on from that above it.
    """

    rows: list[list[str]]
    numeric: Sequence[int]
    caption: str
    downloads: dict[str, str]
    bold: Sequence[tuple[int, int]] = ()
    introduction: str = ""


@dataclass(frozen=True)
class PageSection:
    title: str
    text: str = ""
    pictures: Sequence[Picture] = ()
    tables: Sequence[TableView] = ()
    notes: Sequence[tuple[str, str]] = ()


def pictures(*plots: Callable[..., Any]) -> list[Picture]:
    """Draws those of the plots that the run allows, each as an image in which nothing can run."""
    drawn = []
    for plot in plots:
        figure, svg = OwnFigure((7.5, 4), layout="constrained"), io.BytesIO()
        # The browser draws the text, and has the letters that matplotlib's font lacks.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            try:
                plot(ax=(ax := figure.add_subplot()))
            except InputError:
                continue
            figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
        description = (ax.get_title("left") or ax.get_title() or ax.get_ylabel()).replace(r"\$", "$")
        drawn.append(Picture(_address("image/svg+xml", svg.getvalue()), description))
    return drawn


def table(
    rows: list[list[str]], numeric: Sequence[int], caption: str, name: str, frame: pd.DataFrame
) -> TableView:
    """A table of `rows`, cut short if it is long. `frame` holds the figures in full, for download."""
    if len(rows) > MOST_ROWS + 1:
        caption += f" The first {MOST_ROWS} of {len(rows) - 1:,} rows are shown."
    return TableView(rows[: MOST_ROWS + 1], numeric, caption, downloads({name: frame}))


def downloads(frames: dict[str, pd.DataFrame]) -> dict[str, str]:
    """The address of each frame in each format, by file name."""
    return {
        name + suffix: _address("text/plain;charset=utf-8", write(frame).encode(errors="backslashreplace"))
        for name, frame in frames.items()
        for suffix, write in FORMATS.items()
        if suffix == ".csv" or len(frame) <= _MOST_TYPESET or "target" not in [*frame.index.names, *frame]
    }


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
