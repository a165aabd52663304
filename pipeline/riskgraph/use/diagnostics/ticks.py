"""The numbers along the axes of plots, a run's as well as a diagnostic's."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, ScalarFormatter

_TINY, _HUGE, _MOST_DIGITS = 1e-4, 1e8, 15
# Ticks with more characters than this would touch, unless there are fewer of them.
_LONGEST_ACROSS = 6


class WholeTicks(Formatter):
    """Each tick has its whole value, with no factor or offset in a corner, and no more digits than needed."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,.6g}"

    def format_ticks(self, values: Any) -> list[str]:
        ticks = np.array(values, dtype=float)
        largest = np.abs(ticks).max(initial=0)
        slack = 1e-3 * (np.ptp(ticks) or largest) / len(ticks) if len(ticks) else 0
        kind = "f" if _TINY <= largest < _HUGE else "e"
        for digits in range(_MOST_DIGITS):
            texts = [f"{tick:z,.{digits}{kind}}" for tick in ticks]
            if np.allclose([float(text.replace(",", "")) for text in texts], ticks, 0, slack):
                break
        if kind == "e":
            texts = [re.sub(r"e\+?(-?)0?", r"e\1", text) for text in texts]
            texts = ["0" if abs(tick) <= slack else text for tick, text in zip(ticks, texts, strict=True)]
        return [self.fix_minus(text) for text in texts]


def round_ticks(ax: Axes) -> None:
    """Of the axes that have matplotlib's plain numbers, and not dates, names or logarithms."""
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(WholeTicks())
            texts = WholeTicks().format_ticks(axis.get_majorticklocs())
            if axis is ax.xaxis and any(len(text) > _LONGEST_ACROSS for text in texts):
                ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
