"""Plots along time: each split's risk, and the forecasts beside what happened."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from riskgraph.conclude.inference.interval_words import unevenness
from riskgraph.conclude.inference.prediction_intervals import check_interval, intervals_of_column
from riskgraph.conclude.inference.quantile_shares import quantile_of
from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.stats.codes import distinct_codes
from riskgraph.conclude.stats.conformal import fewest_rows
from riskgraph.describe.data.targets import NUMBERS
from riskgraph.describe.schemes.times import as_moment
from riskgraph.errors import InputError, check_choice, listed, refuse
from riskgraph.estimators.inputs.zones import Zone, to_clock
from riskgraph.keep.results.contents import RunContents, read_segment, segment_names
from riskgraph.keep.results.row_labels import column_name, read_labels
from riskgraph.keep.results.scheme_results import SchemeResults, Scored
from riskgraph.use.report.plots.common import (
    BLUE,
    COLOURS,
    RED,
    axes_for,
    checked_contents,
    column_of,
    columns_of,
    describe,
    for_target,
    legend,
    measure,
    short,
)
from riskgraph.use.report.plots.time_axis import TimeAxis

_PERIODS = 20
# Up to so many times are drawn one by one. More are averaged, over periods that leave fewer points.
_MOST_TIMES, _MOST_PERIODS = 750, 400
_CALENDAR = {"s": "second", "min": "minute", "h": "hour", "D": "day", "W": "week", "M": "month", "Y": "year"}
# A period is marked if its rows miss their intervals this many times as often as they should.
_TOO_OFTEN = 3
_NEEDS_TIME = "run must be on data with a time for this plot. Name the time column of the data."


def over_time(
    run: Run, *, model: Any = None, loss: Any = None, target: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot each split's risk across the times that it tests, to show whether the models get worse.

    The data must have a time. A single hold-out is cut into up to 20 periods.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str or list of str, optional
        The models to draw. By default, the best eight.
    loss : str, callable, Score or cost matrix, optional
        Another loss by which to score the stored predictions. By default, the run's first.
    target : label, optional
        Which of several targets to draw. By default, the run's risk over them all.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> rows = rg.problems.Linear().sample(100)
    >>> data = rg.Data(rows.X, rows.y, time=pd.date_range("2024-01-01", periods=100))
    >>> run = rg.evaluate(data, "baseline", estimate=rg.Sequential(4))
    >>> rg.plots.over_time(run).get_xlabel()
    'time'
    """
    contents = checked_contents(run, target=target)
    results = contents.estimate
    if "time" not in contents.data:
        raise InputError(_NEEDS_TIME)
    scored = results.score(loss)
    columns = columns_of(contents, model)[: None if model is not None else len(COLOURS)]
    times = results.of_samples("time")
    if results.main.stop > 1 and not scored.is_pooled:
        spans = list(results.tested.spans())[results.main]
        firsts, lasts = np.array([(times[span].min(), times[span].max()) for span in spans]).T
        risks, title = scored.risks[results.main][:, columns], "Each test split, across the times of its rows"
    else:
        (firsts, lasts, risks), title = _by_period(results, scored, columns), "The test rows by period"
    ax, axis, order = axes_for(ax), TimeAxis(contents), np.argsort(firsts, kind="stable")
    firsts, lasts, shown = firsts[order], lasts[order], scored.facts.shown(risks[order])
    ax.set_prop_cycle(color=COLOURS)
    lines = ax.plot(axis.local(_middles(firsts, lasts)), shown, marker="o", markersize=3, linewidth=0.8)
    for line, values in zip(lines, shown.T, strict=True):
        ax.hlines(values, axis.local(firsts), axis.local(lasts), line.get_color(), linewidth=2.5, alpha=0.5)
    axis.mark(ax, np.append(firsts, lasts))
    legend(ax, lines, (short(results.names[column]) for column in columns))
    return describe(ax, title + for_target(contents), axis.label, measure(contents, scored.facts))


def _by_period(results: SchemeResults, scored: Scored, columns: list[int]) -> tuple[np.ndarray, ...]:
    """The first time, the last time and the risks of each period."""
    if not scored.facts.by_row:
        rule = "one with a value for each row, since the splits have no scores of their own"
        kind = results.metadata.target_kind
        way_out = f"Try {kind.robust_loss or kind.probability_loss or kind.default_loss!r}."
        raise refuse("loss", rule, scored.facts.name, way_out)
    distinct, points = distinct_codes(results.of_samples("time"))
    periods = np.arange(len(distinct)) * min(_PERIODS, len(distinct)) // len(distinct)
    truth, losses = results.tested.truth, results.row_losses(scored, columns)
    members = [np.flatnonzero(periods[points] == period) for period in range(periods.max() + 1)]
    with np.errstate(invalid="ignore"):
        risks = np.array([truth.take(rows).mean(losses[:, rows]) for rows in members])
    return *_ends(distinct, periods), np.sqrt(risks) if scored.facts.rooted else risks


def forecast(
    run: Run,
    *,
    model: str | None = None,
    interval: float | None = 0.9,
    start: Any = None,
    end: Any = None,
    rows: Any = None,
    target: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a regression's test rows over time: the actual values, the predictions and their intervals.

    Each interval comes from the errors that were known by then, so the first split has none. Red dots lie
    outside theirs. Rows that share a time are averaged, and so are long series, by the day or week for
    example. The band is then the mean of single rows' limits, and a red dot marks a period with three times
    the misses that it should have.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns. Its data must have a time, or its estimate be `Sequential`.
    model : str, optional
        The model to draw. By default `"(selected)"` if the run has that row, or else the best model.
    interval : float or None, default 0.9
        The share of rows that the intervals should cover. None draws no intervals.
    start, end : date, str or number, optional
        Draw only the times from `start`, and before `end`. A date that names no zone is in the data's.
    rows : array of bool, dict, str or number, optional
        Draw only some rows, such as one shop's: True or False for each row of the data, the name of a group,
        or a value of a stored segment, as in `{"shop": "Leeds"}`.
    target : label, optional
        Which of several targets to draw. A run that has several needs it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> rows = rg.problems.Linear().sample(100)
    >>> data = rg.Data(rows.X, rows.y, time=pd.date_range("2024-01-01", periods=100))
    >>> run = rg.evaluate(data, "baseline", estimate=rg.Sequential(4))
    >>> [text.get_text() for text in rg.plots.forecast(run, start="2024-03-01").get_legend().get_texts()][:3]
    ['actual', 'predicted', '90% interval']
    """
    contents = checked_contents(run, NUMBERS, target)
    if "time" not in contents.data and contents.estimate.kind != "sequential":
        raise InputError(_NEEDS_TIME)
    results, column, axis = contents.estimate, column_of(contents, model), TimeAxis(contents)
    table, whose = _chosen_rows(contents, _forecasts(contents, column, interval), rows)
    table = _chosen_times(table, start, end, axis.zone)
    places, period = _periods(table["time"].to_numpy(), axis.zone)
    is_single = len(np.unique(places)) == len(table)
    weighted = table.drop(columns=["row", "time", "weight", "step"]).mul(table["weight"], axis=0)
    sums = weighted.groupby(places).sum().mask(weighted.isna().groupby(places).any())
    means = sums.div(table["weight"].groupby(places).sum(), axis=0)

    ax, x = axes_for(ax, width=9), axis.local(means.index.to_numpy())
    quantile = quantile_of(results, contents.metadata.losses[0])
    predicted = "predicted" if quantile is None else f"predicted\n{100 * quantile:g}% quantile"
    style: dict[str, Any] = {
        "linewidth": 0.8 if len(x) > 200 else 1.3,
        "marker": "." if len(x) < 60 else None,
    }
    drawn: dict[str, Artist] = {
        "actual": ax.plot(x, means["actual"], color="black", **style)[0],
        predicted: ax.plot(x, means["predicted"], color=BLUE, **style)[0],
    }
    title = f"Forecasts of {results.names[column]}{whose}"
    if interval is not None and len(tried := table.dropna()):
        share = f"{100 * interval:g}%"
        band = ax.fill_between(x, means["low"], means["high"], color=BLUE, alpha=0.2, linewidth=0)
        drawn[f"{share} interval" if is_single else f"mean limits of\nrows' {share} intervals"] = band
        least = 1 if is_single else max(1 - _TOO_OFTEN * (1 - interval), interval / 2)
        if (is_missed := (means["covered"] < least - 1e-9).to_numpy()).any():
            dots = ax.scatter(x[is_missed], means["actual"][is_missed], 10, RED, linewidths=0, zorder=3)
            drawn["outside it" if is_single else f"under {least:.0%} of\nrows covered"] = dots
        is_covered, weights, steps = tried[["covered", "weight", "step"]].to_numpy().T
        title += f"; the {share} intervals covered {np.average(is_covered, weights=weights):.0%} of rows"
        name = "split" if results.main.stop > 1 else "period"
        if uneven := unevenness(is_covered, weights, steps, name):
            title += f", but unevenly: {uneven}"
    legend(ax, list(drawn.values()), drawn)
    axis.mark(ax, means.index.to_numpy())
    target = _name_of(contents, "target")
    return describe(ax, title, axis.label, target if is_single else f"{target}, mean {period}")


def _name_of(run: RunContents, role: str) -> str:
    return str(run.metadata.origin.get(role) or column_name(run.stored, role))


def _forecasts(run: RunContents, column: int, interval: float | None) -> pd.DataFrame:
    """A row for each test row that has any weight."""
    results, main = run.estimate, run.estimate.main_samples
    truth = results.tested.truth
    table = pd.DataFrame(
        {
            "row": results["sample_row"][main],
            "time": results.sample_times,
            "weight": 1.0 if truth.weights is None else truth.weights[main],
            "actual": truth.values[main],
            "predicted": results.predictions([column])[0, main],
        }
    )
    table = table[table["weight"] > 0]
    if interval is not None:
        check_interval(interval)
    if interval is None or table["row"].nunique() < fewest_rows(interval):
        return table.assign(low=np.nan, high=np.nan, covered=np.nan, step=np.nan)
    trial = intervals_of_column(run, results.names[column], interval).trial
    return table.assign(low=trial.low, high=trial.high, covered=trial.covered, step=trial.steps)


def _chosen_rows(run: RunContents, table: pd.DataFrame, rows: Any) -> tuple[pd.DataFrame, str]:
    """With words for the title, which say whose rows they are."""
    if rows is None:
        return table, ""
    places, group = table["row"].to_numpy(), _name_of(run, "group")
    known = {name: read_segment(run.stored, name).array.take(places) for name in segment_names(run.stored)}
    if (groups := read_labels(run.data, run.stored, places)[1].get("group")) is not None:
        known = {group: groups} | known | {"group": known.get("group", groups)}
    if not isinstance(rows, Mapping) and np.ndim(rows):
        if (mask := np.asarray(rows)).dtype != bool or mask.shape != (run.metadata.rows,):
            rule = f"True or False for each of the data's {run.metadata.rows:,} rows"
            way_out = "Make it from the very rows that the run was given, as in rows=train['shop'] == 7."
            raise refuse("rows", rule, f"{mask.dtype} shaped {mask.shape}", way_out)
        if not (is_chosen := mask[places]).any():
            raise refuse("rows", "True for some test row", "none", "The earliest rows only train.")
        shared = {name: each[is_chosen].unique() for name, each in known.items() if len(each.unique()) > 1}
        words = (f"{name} = {values[0]}" for name, values in shared.items() if len(values) == 1)
        return table[is_chosen], f" for {next(words, 'the chosen rows')}"
    if not known or (groups is None and not isinstance(rows, Mapping)):
        way_out = (
            f"Try rows={{{next(iter(known))!r}: {rows!r}}}." if known else "Try rows=train['shop'] == 7."
        )
        raise refuse("rows", "a mask or a segment's value, as the run has no names of groups", rows, way_out)
    rows, is_chosen = rows if isinstance(rows, Mapping) else {group: rows}, np.ones(len(table), dtype=bool)
    for name, value in rows.items():
        check_choice("A key of rows", name, list(known), "the name of the groups or of a stored segment")
        is_chosen &= (is_equal := pd.Series(known[name]).isin([value, str(value)]).to_numpy())
        if not is_equal.any():
            way_out = f"They have {listed(pd.Series(known[name]).unique().tolist(), 5)}."
            raise refuse("rows", f"a value of {name!r} that some test row has", value, way_out)
    if not is_chosen.any():
        raise refuse("rows", "values that some test row has together", rows, "Leave one out.")
    return table[is_chosen], f" for {', '.join(f'{name} = {value}' for name, value in rows.items())}" * bool(
        rows
    )


def _chosen_times(table: pd.DataFrame, start: Any, end: Any, zone: Zone) -> pd.DataFrame:
    times, is_chosen = table["time"].to_numpy(), np.ones(len(table), dtype=bool)
    if start is not None:
        is_chosen &= times >= as_moment("start", start, times, zone)
    if end is not None:
        is_chosen &= times < as_moment("end", end, times, zone)
    if not is_chosen.any():
        first, last = pd.Series(to_clock(times, zone)).agg(["min", "max"])
        raise InputError(
            f"start and end must leave some test rows, and leave none. Those run from {first} to {last}."
        )
    return table[is_chosen]


def _periods(times: np.ndarray, zone: Zone) -> tuple[np.ndarray, str]:
    """Where to draw each row, which is amid the times of its period, and words for the periods."""
    distinct, points = distinct_codes(times)
    if len(distinct) <= _MOST_TIMES:
        return times, "at each time"
    step = -(-len(distinct) // _MOST_PERIODS)
    periods, words = np.arange(len(distinct)) // step, f"of each {step:,} times"
    for unit, name in _CALENDAR.items() if times.dtype.kind == "M" else ():
        # Counted as they change, since a clock that is put back shows the same minutes again.
        found = pd.factorize(pd.DatetimeIndex(to_clock(distinct, zone)).to_period(unit))[0]
        found = np.cumsum(np.diff(found, prepend=0) != 0)
        if found[-1] < _MOST_PERIODS:
            if found[-1] >= 2 * _PERIODS:
                periods, words = found, f"by {name}"
            break
    return _middles(*_ends(distinct, periods))[periods][points], words


def _ends(distinct: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last of the `distinct` times in each of their `periods`, which ascend."""
    starts = np.flatnonzero(np.diff(periods, prepend=-1))
    return distinct[starts], distinct[np.append(starts[1:], len(distinct)) - 1]


def _middles(firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    return firsts + (lasts - firsts) / 2
