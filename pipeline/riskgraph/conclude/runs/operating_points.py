"""A threshold's recall, precision and share flagged, and the gains of other thresholds, in words."""

import math

import pandas as pd

from riskgraph.conclude.inference.operating_points import (
    RATES,
    has_operating_points,
    operating_points,
    thresholds_of,
)
from riskgraph.describe.derived.operating_point import OperatingPoint
from riskgraph.describe.models.labels import SELECTED
from riskgraph.keep.results.contents import RunContents

_MOST_ROWS = 20


def percent(share: float) -> str:
    """Whole percents, but two digits of a share that is near none or all."""
    if math.isnan(share):
        return "–"
    near = min(share, 1 - share)
    is_near = 1e-12 < near < (0.05 if share < 0.5 else 0.005)
    return f"{share:.{1 - math.floor(math.log10(max(100 * near, 1e-4))) if is_near else 0}%}"


def _interval(row: pd.Series, rate: str) -> str:
    low, high = row[f"{rate}_low"], row[f"{rate}_high"]
    return "no interval" if math.isnan(low) else f"{percent(low)} to {percent(high)}"


def expected_rates(run: RunContents, name: str) -> str | None:
    """What to expect on new rows of the estimate's column `name`, if it is set to an operating point."""
    asked = thresholds_of(run)
    if name == SELECTED and name not in asked:  # that would be a mean over different thresholds
        name = run.best.model
    point = OperatingPoint.recorded(asked.get(name, {}))
    if point is None or "target" in run.data or not has_operating_points(run):
        return None
    row, positive = operating_points(run).loc[name], f"class {run.metadata.positive!r}"
    if row["share_flagged"] == 0:
        return f"It flagged no test row, since no threshold gave what was asked of {positive}."
    if row[list(RATES)].isna().any():
        return None
    recall, precision, flagged = (percent(row[rate]) for rate in RATES)
    spread = _interval(row, "precision" if point.rate == "precision" else "recall")
    spread = f"({'95% interval ' * ('%' in spread)}{spread})"
    if "weight" in run.data and point.rate == "precision":
        return (
            f"By weight, expect a precision of {precision} for {positive} {spread}, at a recall of {recall}."
        )
    if "weight" in run.data:
        return f"By weight, expect a recall of {recall} for {positive} {spread}, from flagging {flagged}."
    if point.rate == "precision":
        caught = f"and {recall} of that class to be caught"
        return f"Expect {precision} of the rows that it flags to be of {positive} {spread}, {caught}."
    return f"Expect it to catch {recall} of {positive} {spread} by flagging {flagged} of the rows."


def operating_point_table(run: RunContents) -> tuple[str, list[list[str]], pd.DataFrame]:
    """A caption and rows for the models that learn a threshold, and the figures of all."""
    table, asked = operating_points(run), thresholds_of(run)
    shown = [(name, name, table.loc[name]) for name in list(asked)[-_MOST_ROWS:]]
    heading, whose, positive = "model", "the threshold", f"class {run.metadata.positive!r}"
    if labels := run.data.truth.target_names:
        model = _shown_model(run, list(asked))
        shown = [
            (label, model, row) for label, (_, row) in zip(labels, table.loc[model].iterrows(), strict=True)
        ]
        heading, whose, positive = "target", f"the thresholds of {model}", "a label"
    rows = [[heading, "set to", "recall", "precision", "flagged"]]
    for name, model, row in shown:
        point = OperatingPoint.recorded(asked[model])
        cells = [
            percent(row[r]) + f" ({_interval(row, r)})" * (not math.isnan(row[f"{r}_low"])) for r in RATES
        ]
        rows.append([name, f"{point.rate} {100 * point.value:g}%" if point else "", *cells])
    if not any(row[1] for row in rows[1:]):
        rows = [[name, *cells] for name, _, *cells in rows]
    weighted = " All are shares of the weight." * ("weight" in run.data)
    caption = (
        f"At {whose}, with 95% intervals: recall is the share of {positive} that "
        f"is caught, and precision the share of the flagged rows that are of it.{weighted}"
    )
    return caption, rows, table


def _shown_model(run: RunContents, names: list[str]) -> str:
    """Of those with thresholds, the whole procedure, or else the one of lowest risk."""
    risks = dict(zip(run.estimate.names, run.estimate.mean(run.estimate.score()), strict=True))
    return min(names, key=lambda name: (name != SELECTED, math.isnan(risks[name]), risks[name]))


def gains_table(table: pd.DataFrame) -> tuple[str, list[list[str]]]:
    """A caption and rows, from the frame of `Run.gains`. Of several labels, it has each one's first part."""
    if table.index.nlevels > 1:
        first = table.xs(top := table.index[0][1], level=1).set_axis(table.attrs["targets"])
        rows = [
            [label, percent(top), percent(recall), percent(precision), f"{lift:.1f}".replace("nan", "–")]
            for label, recall, precision, lift, _ in first.itertuples()
        ]
        caption = (
            f"What {table.attrs['model']} catches of each label among the test rows that it ranks highest "
            "for it. Lift is how many times more than at random. For larger shares, see gains()."
        )
        caption += " All are shares of the weight." * table.attrs["is_weighted"]
        return caption, [["target", "flagged", "recall", "precision", "lift"], *rows]
    rows = [["flagged", "recall", "precision", "lift", "precision in the last part"]]
    decimals = 1 if table["precision"].iloc[-1] >= 0.01 else 3
    for share, (recall, precision, lift, in_bin) in zip(table.index, table.to_numpy(), strict=True):
        cells = f"{recall:.1%}", f"{precision:.{decimals}%}", f"{lift:.1f}", f"{in_bin:.{decimals}%}"
        rows.append([f"{100 * share:.3g}%", *cells])
    caption = (
        f"What {table.attrs['model']} catches of class {table.attrs['positive']!r}, as more of the test rows "
        "that it ranks highest are flagged. Lift is how many times more than at random."
    )
    return caption + " All are shares of the weight." * table.attrs["is_weighted"], rows
