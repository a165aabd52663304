"""What prediction intervals assume, and how they did in a backtest, in words."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from riskgraph.conclude.figures import figure
from riskgraph.conclude.inference.prediction_intervals import ALL_SPLITS, PredictionIntervals
from riskgraph.conclude.inference.share_words import distance_words, doubt_words, is_telling
from riskgraph.conclude.stats.conformal import fewest_rows
from riskgraph.errors import counted, listed
from riskgraph.keep.results.contents import RunContents

# A backtest that covers less than was asked by this much is worth a warning, however few its splits.
_SHORTFALL = 0.05
# Coverages are uneven if they lie this far apart, and independent rows would do so this rarely.
_UNEVEN, _BY_CHANCE = 0.1, 0.01
# Splits with fewer rows than this are joined into at most so many periods.
_FEWEST_IN_A_SPLIT, _PERIODS = 20, 10


def interval_note(run: RunContents, by_target: list[PredictionIntervals]) -> str:
    intervals, *others = by_target
    share = f"{100 * intervals.level:g}%"
    errors = f"the errors of {intervals.column} on {counted(intervals.rows, 'test row')}"
    if others:
        what = "sets" if intervals.has_classes else "intervals"
        what += f" are made for each target by itself, from {errors}"
    elif intervals.has_classes:
        what = (
            f"sets hold each class with a probability of {1 - intervals.bound:.3g} or more, going by {errors}"
        )
    else:
        band, bound = intervals.limits
        what = f"intervals follow the size and skew of {errors}, at each prediction"
        if not band.is_learnt:
            what = f"intervals are the prediction ± {figure(bound)}, going by {errors}"
        what += _range_words(band.lowest, band.highest)
    if intervals.has_time:
        assumed = "future errors are like past ones"
    elif intervals.groups is not None:
        assumed = f"new rows come from new groups like the {intervals.groups:,} that were tested"
    else:
        assumed = "new rows are drawn as the study's were"
    whole = "the rows' weight" if "weight" in run.data else "rows"
    sentences = [
        f"The {share} {what}.",
        f"If {assumed}, they cover about {share} of {whole} overall, though not of every kind of row.",
    ]
    if others:
        sentences.append("That holds for each target: fewer rows have all their targets covered at once.")
        sentences += ["A rare label's 1s are covered far less often."] * intervals.has_classes
        if intervals.is_backtest and len(intervals.backtest):
            shares = [each.backtest.loc[ALL_SPLITS, "coverage"] for each in by_target]
            span = f"from {min(shares):.1%} to {max(shares):.1%}"
            sentences.append(f"Made from the past alone, they would have covered {span}, by target.")
        return " ".join(sentences)
    return " ".join([*sentences, _backtest(intervals)] if intervals.is_backtest else sentences)


def _range_words(lowest: float, highest: float) -> str:
    if math.isfinite(lowest) and math.isfinite(highest):
        return f", and stay between {lowest:,.7g} and {highest:,.7g}"
    if math.isfinite(lowest):
        return f", and go no lower than {lowest:,.7g}"
    return f", and go no higher than {highest:,.7g}" if math.isfinite(highest) else ""


def _backtest(intervals: PredictionIntervals) -> str:
    table = intervals.backtest
    if table.empty:
        return "No split of the backtest had enough errors before it to try them on."
    overall, splits = table.loc[ALL_SPLITS], table["coverage"].drop(ALL_SPLITS)
    text = (
        f"Made from the past alone, they would have covered {overall.coverage:.1%} over "
        f"{counted(len(splits), 'split')} of the backtest"
    )
    if is_told := is_telling(overall.low, overall.high, intervals.level):
        text += f" (95% interval {overall.low:.1%} to {overall.high:.1%})"
    if distance := distance_words(overall.coverage, intervals.level):
        text += f", which is {distance} the aim"
    trial = intervals.trial
    if uneven := unevenness(trial.covered, intervals.errors.weights, trial.steps):
        text += f". The coverage was uneven, {uneven}"
    elif is_told:
        text += f". The worst split had {splits.min():.1%}"
    if not is_told:
        text += f". {doubt_words(splits.to_numpy(), with_range=not uneven)}"
    return f"{text}."


def unevenness(covered: np.ndarray, weights: np.ndarray, steps: np.ndarray, step: str = "split") -> str:
    """The range of a trial's coverage over its steps. Empty if that is small, or chance explains it."""
    covered, weights, steps = (each[~np.isnan(covered)] for each in (covered, weights, steps))
    distinct, parts = np.unique(steps, return_inverse=True)
    if len(distinct) > (most := max(len(covered) // _FEWEST_IN_A_SPLIT, 1)):
        parts, step = parts * min(most, _PERIODS) // len(distinct), "period"
    totals, mean = np.bincount(parts, weights), np.average(covered, weights=weights)
    if np.ptp(shares := np.bincount(parts, weights * covered) / totals) < _UNEVEN:
        return ""
    chi_square = totals**2 / np.bincount(parts, weights**2) @ (shares - mean) ** 2 / (mean * (1 - mean))
    # Limits that were learnt from one split vary about as much again as the rows do.
    if special.chdtrc(len(shares) - 1, chi_square / 2) > _BY_CHANCE:
        return ""
    return f"from {shares.min():.0%} to {shares.max():.0%} by {step}"


def interval_cautions(run: RunContents, by_target: list[PredictionIntervals]) -> Iterator[str]:
    intervals = by_target[0]
    share = f"{100 * intervals.level:g}%"
    if intervals.is_backtest:
        short = {
            name: each.backtest.loc[ALL_SPLITS, "coverage"]
            for name, each in zip(run.data.truth.target_names or [""], by_target, strict=True)
            if len(each.backtest) and _falls_short(each, len(by_target))
        }
        if short:
            worst, *rest = sorted(short, key=short.__getitem__)
            whose = f" of {worst!r}" * (len(by_target) > 1) + f", and too little of {listed(rest, 3)}" * bool(
                rest
            )
            yield (
                f"In the backtest, {share} intervals would have covered only {short[worst]:.1%}{whose}. "
                "If that is because the errors grow with time, these will fall short too."
            )
    elif intervals.groups is not None and intervals.groups < fewest_rows(intervals.level):
        yield (
            f"The errors are of only {counted(intervals.groups, 'group')}, so the intervals may cover much "
            f"less than {share} of a new group."
        )


def _falls_short(intervals: PredictionIntervals, targets: int) -> bool:
    overall, level = intervals.backtest.loc[ALL_SPLITS], intervals.level
    if targets == 1:
        return bool(overall.high < level or overall.coverage < level - _SHORTFALL)
    # Some of many targets would by chance. The limits vary about as much again as the rows do.
    by_chance = -special.ndtri(0.05 / targets) * math.sqrt(2 * level * (1 - level) / overall.rows)
    return bool(overall.coverage < level - max(_SHORTFALL, by_chance))
