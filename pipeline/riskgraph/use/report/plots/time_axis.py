"""A run's times on a plot. They are held in UTC, and shown and chosen in the data's own zone."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from riskgraph.describe.schemes.times import has_dates
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.row_labels import read_zone

_MOST_TICKS = 6
# For ticks that are years apart, months, and so on to seconds. Each is whole, and needs no note in a corner.
_FORMATS = ["%Y", "%b\n%Y", "%d %b\n%Y", "%H:%M\n%d %b", "%H:%M\n%d %b", "%d %b\n%H:%M:%S.%f"]


class TimeAxis:
    """The data's `zone`, and the `label` of an axis of its times."""

    def __init__(self, run: RunContents) -> None:
        is_dated = "time" in run.data and has_dates(run.data["time"])
        self.zone, is_known = read_zone(run.stored) if is_dated else (None, True)
        self.label = "time" + " (in UTC, if it had a zone)" * (not is_known) if "time" in run.data else "row"

    def local(self, times: np.ndarray) -> Any:
        """They keep their zone, so the hour that clocks repeat stays two hours."""
        if self.zone is None:
            return times
        return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.zone).to_numpy(object)

    def mark(self, ax: Axes, times: np.ndarray) -> None:
        if not has_dates(times):
            ax.locator_params(axis="x", integer=bool(np.ptp(times) >= _MOST_TICKS))
            if times.min() >= 1000 and times.max() < 3000:  # perhaps years, which take no comma
                ax.xaxis.set_major_formatter("{x:g}")
        elif (days := pd.DatetimeIndex(self.local(np.unique(times)))).is_month_end.all():
            # Months that are dated by their last day would lie on the tick of the next.
            days = days[:: -(-len(days) // _MOST_TICKS)]
            ax.set_xticks(days.to_numpy(), days.strftime("%b %Y"))
        else:
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(self.zone, minticks=3))
            ax.xaxis.set_major_formatter(
                dates.ConciseDateFormatter(locator, self.zone, _FORMATS, None, _FORMATS, show_offset=False)
            )
