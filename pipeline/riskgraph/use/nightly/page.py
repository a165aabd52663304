"""The history page: one file with no scripts, which loads nothing."""

import base64
import io
import re
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from riskgraph.conclude.changes.differences import provenance_words
from riskgraph.conclude.changes.earlier import steps
from riskgraph.conclude.runs.verdict import spelled_out
from riskgraph.describe.losses.resolve import BUILT_IN
from riskgraph.keep.results.inputs import horizons_scored
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.nightly.summary import answers, headline, shown
from riskgraph.use.report.plots.common import BLUE, COLOURS, GREY, PALE, RED, describe, legend, short

PAGE = "nightly/history.html"
_MOST_NIGHTS = 1000
# A risk so many times the usual one would flatten the others on a plain scale.
_FAR_OUT = 4
_CODE = re.compile(r"(?<!\S)`([^`]+)`")
_SCORES = {loss.name for loss in BUILT_IN if loss.facts.flipped}


def write_page(location: StoreLocation, records: list[dict[str, Any]], title: str) -> None:
    nights = [record["summary"] for record in records if record["event"] == "night"]
    numbers = np.arange(1, len(nights) + 1)[-_MOST_NIGHTS:]
    nights = nights[-_MOST_NIGHTS:]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riskgraph.use.nightly", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("history.html.jinja").render(
        title=title,
        headline=headline(nights[-1]),
        latest=nights[-1],
        answers=answers(nights[-1]),
        nights=list(zip(numbers.tolist(), nights, strict=True))[::-1],
        chart=_chart(numbers, nights),
        shown=shown,
        around_code=_CODE.split,
        steps={step.run.run: step for step in steps(location)},
        provenance=provenance_words,
    )
    location.publish(PAGE, page.encode(errors="backslashreplace"))


def _chart(numbers: np.ndarray, nights: list[dict[str, Any]]) -> str:
    figure = Figure(figsize=(9, 7.5))
    figure.subplots_adjust(left=0.12, right=0.8, top=0.95, bottom=0.07, hspace=0.35)
    axes = figure.subplots(3, sharex=True)
    for draw, ax in zip((_draw_deployed, _draw_evidence, _draw_study), axes, strict=True):
        draw(ax, numbers, nights)
        ax.spines[["top", "right"]].set_visible(False)
        promotions = [night["deployed"]["promoted"] + night["deployed"]["run"] for night in nights]
        for number, before, after in zip(numbers[1:], promotions, promotions[1:], strict=False):
            if before != after:
                ax.axvline(number - 0.5, color=PALE, linewidth=1)
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes[-1].set_xlim(numbers[0] - 0.5, numbers[-1] + 0.5)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()


def _are_alike(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """Whether two nights' risks are one measure. Each has a `loss`, and perhaps `horizons` or `targets`."""
    ours, theirs = (
        (each["loss"], each.get("targets"), horizons_scored(each["loss"], each.get("horizons")))
        for each in (a, b)
    )
    return ours == theirs


def _series(nights: list[dict[str, Any]], name: str) -> np.ndarray:
    """One of the deployed model's figures by night, blank where another measure was watched than now."""
    watched = [night["deployed"] for night in nights]
    return np.array([each[name] if _are_alike(each, watched[-1]) else None for each in watched], float)


def _draw_deployed(ax: Axes, numbers: np.ndarray, nights: list[dict[str, Any]]) -> None:
    latest = nights[-1]["deployed"]
    styles: dict[str, tuple[str, dict[str, Any]]] = {
        "new_risk": ("that night's rows", {"color": BLUE, "marker": ".", "linestyle": "", "alpha": 0.6}),
        "risk": ("since promotion", {"color": BLUE}),
        "limit": ("limit", {"color": RED, "linestyle": "--", "drawstyle": "steps-mid"}),
        "promoted_risk": ("promoted with", {"color": GREY, "linestyle": ":", "drawstyle": "steps-mid"}),
    }
    for name, (_, style) in styles.items():
        risks = _series(nights, name)
        ax.plot(
            numbers,
            1 - risks if latest["is_score"] else risks,
            **{"marker": "_" * (len(nights) == 1), **style},
        )
    legend(ax, list(ax.lines), [label for label, _ in styles.values()])
    describe(ax, "The deployed model, on rows that it has never seen", y=_scale_risks(ax, latest["loss"]))


def _scale_risks(ax: Axes, loss: str) -> str:
    """Sets the scale on which the drawn risks can all be read, and returns its label."""
    values = np.array([value for line in ax.lines for value in np.asarray(line.get_ydata())], float)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes) or sizes.max() <= _FAR_OUT * (usual := np.quantile(sizes, 0.25)):
        return spelled_out(loss)
    if np.nanmin(values) > 0:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if sizes.max() < 1000 * sizes.min() else (1,)))
    else:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual)))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter("{x:,g}")
    return f"{spelled_out(loss)} (log scale)"


def _draw_evidence(ax: Axes, numbers: np.ndarray, nights: list[dict[str, Any]]) -> None:
    ax.plot(numbers, _series(nights, "log10_evidence"), color=BLUE, marker=".", markersize=3)
    ax.axhline(threshold := nights[-1]["deployed"]["log10_threshold"], color=RED, linestyle="--")
    ax.set_yscale("symlog", linthresh=3)
    ax.yaxis.set_major_formatter(
        lambda power, _: f"{10.0**power:g}" if abs(power) < 3 else f"$10^{{{power:g}}}$"
    )
    legend(ax, list(ax.lines), ["evidence", f"alarm, at {10**threshold:,.0f}"])
    describe(ax, "Evidence that it is beyond the limit", y="strength (1 or less is none)")


def _draw_study(ax: Axes, numbers: np.ndarray, nights: list[dict[str, Any]]) -> None:
    latest = next((night for night in reversed(nights) if night["run"]), None)
    if latest is None:
        return
    by_name = [{row["model"]: row for row in n["estimate"] if _are_alike(n, latest)} for n in nights]
    ranked = sorted(latest["estimate"], key=lambda row: np.inf if row["risk"] is None else row["risk"])
    models = [row["model"] for row in ranked[: len(COLOURS)]]
    for model, colour in zip(models, COLOURS, strict=False):
        risks = np.array([rows.get(model, {}).get("risk") for rows in by_name], float)
        ax.plot(
            numbers, 1 - risks if latest["loss"] in _SCORES else risks, color=colour, marker=".", markersize=3
        )
    legend(ax, list(ax.lines), map(short, models))
    describe(ax, "The study, refitted each night", "night", _scale_risks(ax, latest["loss"]))
