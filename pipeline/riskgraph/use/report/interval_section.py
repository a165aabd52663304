"""The section of a run's page on intervals for new rows."""

import numpy as np

from riskgraph.conclude.figures import figure
from riskgraph.conclude.inference.prediction_intervals import (
    ALL_SPLITS,
    Calibration,
    interval_cautions,
    interval_note,
)
from riskgraph.describe.data.targets import KINDS
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.parts import PageSection, table

_LEVEL = 0.9


def interval_sections(run: RunContents) -> list[PageSection]:
    """One section, or none if the run has no model to predict by. Of classes, only a backtest says more."""
    kind = KINDS[run.metadata.task]
    if not kind.has_target or not all(name in run.stored for name in ("estimate", "selection")):
        return []
    if not kind.has_residuals and run.estimate.kind != "sequential":
        return []
    title = "How far off will a new prediction be?"
    try:
        calibration = Calibration(run, None, _LEVEL)
    except InputError as error:
        return [PageSection(title, f"No intervals can be given: {error}")]
    text = " ".join([interval_note(run, calibration), *interval_cautions(calibration)])
    if not calibration.is_backtest or (backtest := calibration.backtest).empty:
        return [PageSection(title, text)]
    rows = [["split", "rows", "least probability" if calibration.has_classes else "±", "covered"]]
    bounds = 1 - backtest["bound"] if calibration.has_classes else backtest["bound"]
    for split in np.roll(backtest.index, 1):  # the total first, since a long table is cut short
        count, covered = backtest.loc[split, ["rows", "coverage"]]
        rows.append([str(split), f"{count:,.0f}", figure(bounds[split]), f"{covered:.1%}"])
    caption = (
        f"Each split's {_LEVEL:.0%} intervals use only the errors before it. {ALL_SPLITS} pools the splits."
    )
    return [PageSection(title, text, tables=[table(rows, [1, 2, 3], caption, "coverage", backtest)])]
