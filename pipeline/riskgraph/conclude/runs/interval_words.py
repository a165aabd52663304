"""What intervals for new rows assume, and how they did in a backtest, in words."""

import math
from collections.abc import Iterator

from riskgraph.conclude.inference.prediction_intervals import ALL_SPLITS, Calibration, fewest_rows
from riskgraph.conclude.runs.figures import figure
from riskgraph.errors import counted
from riskgraph.keep.results.contents import RunContents

# A backtest that covers less than was asked by this much is worth a warning, however few its splits.
_SHORTFALL = 0.05


def interval_note(run: RunContents, calibration: Calibration) -> str:
    share = f"{100 * calibration.level:g}%"
    what = (
        f"The {share} sets hold each class with a probability of {1 - calibration.bound:.3g} or more"
        if calibration.has_classes
        else f"The {share} intervals are the prediction ± {figure(calibration.bound)}"
    )
    if calibration.is_backtest or "time" in run.data:
        assumed = "future errors are like past ones"
    elif calibration.groups is not None:
        assumed = f"new rows come from new groups like the {calibration.groups:,} that were tested"
    else:
        assumed = "new rows are drawn as the study's were"
    whole = "the rows' weight" if "weight" in run.data else "rows"
    sentences = [
        f"{what}, going by the errors of {calibration.column} on {counted(calibration.rows, 'test row')}.",
        f"If {assumed}, they cover about {share} of {whole} overall, though not of every kind of row.",
    ]
    return " ".join([*sentences, _backtest(calibration)] if calibration.is_backtest else sentences)


def _backtest(calibration: Calibration) -> str:
    table = calibration.backtest
    if table.empty:
        return "No split of the backtest had enough errors before it to try them on."
    overall, splits = table.loc[ALL_SPLITS], table["coverage"].drop(ALL_SPLITS)
    limits = "" if math.isnan(overall.low) else f" (95% interval {overall.low:.1%} to {overall.high:.1%})"
    worst = f", and {splits.min():.1%} in the worst" if len(splits) > 1 else ""
    return (
        f"Made from the past alone, they would have covered {overall.coverage:.1%}{limits} over "
        f"{counted(len(splits), 'split')} of the backtest{worst}."
    )


def interval_cautions(calibration: Calibration) -> Iterator[str]:
    share = f"{100 * calibration.level:g}%"
    if calibration.is_backtest:
        if len(table := calibration.backtest):
            overall = table.loc[ALL_SPLITS]
            if overall.high < calibration.level or overall.coverage < calibration.level - _SHORTFALL:
                yield (
                    f"In the backtest, {share} intervals would have covered only {overall.coverage:.1%}. "
                    "If that is because the errors grow with time, these will fall short too."
                )
    elif calibration.groups is not None and calibration.groups < fewest_rows(calibration.level):
        yield (
            f"The errors are of only {counted(calibration.groups, 'group')}, so the intervals may cover much "
            f"less than {share} of a new group."
        )
