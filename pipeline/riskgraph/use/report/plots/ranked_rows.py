"""How well a classifier puts the rows of one class above the rest: ROC, precision-recall and lift."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from riskgraph.conclude.inference.operating_points import operating_points, thresholds_of
from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.targets import CLASSES
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.scores import counts_above, ranking_values
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import held, holding
from riskgraph.use.report.plots.classes import ClassLine, class_lines, line_style
from riskgraph.use.report.plots.common import PALE, axes_for, checked_contents, describe, legend

_RATES = np.linspace(0, 1, 501)
# The first few rows of a split say too little to be drawn.
_SHARES_TAKEN = np.arange(2, 101) / 100
_SHARE_QUOTED = 0.1
_RANKINGS = ("probability", "decision")


class _Curves(NamedTuple):
    """What the three plots draw and quote of one ranking of the rows."""

    true_rates: np.ndarray
    roc_auc: float
    precisions: np.ndarray
    average_precision: float
    lifts: np.ndarray


@holding()
def roc(
    run: Run, *, model: Any = None, positive: Any = None, target: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot the ROC curve of each model, averaged over the splits.

    Each split gets its own curve first, because the outputs of different fits cannot be ranked together. So
    every split must test both the class and another.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str or list of str, optional
        The models to draw. By default, the best eight.
    positive : label, optional
        The class to draw against the rest. With two classes it is the data's positive class by default. With
        more, leave it out to draw one model with a curve for each class.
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
    >>> from sklearn.naive_bayes import GaussianNB
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, {"baseline": "baseline", "bayes": GaussianNB()}, estimate=rg.KFold(3))
    >>> rg.plots.roc(run, model="bayes").get_ylabel()
    'true positive rate'
    """
    contents = checked_contents(run, CLASSES, target)
    lines, subject = class_lines(contents, model, positive, _RANKINGS)
    found = [(each.true_rates, each.roc_auc) for each in _mean_curves(contents, lines)]
    ax = axes_for(ax, 4.2)
    ax.axline((0, 0), (1, 1), color=PALE, linestyle=":", zorder=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _draw(
        ax, np.append(0, _RATES), lines, found, "AUC {:.3f}", _marks(contents, lines, "false_rate", "recall")
    )
    return describe(ax, f"ROC of {subject}", "false positive rate", "true positive rate")


@holding()
def precision_recall(
    run: Run, *, model: Any = None, positive: Any = None, target: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot each model's precision against its recall, averaged over the splits.

    With a rare class it says more than a ROC curve. The legend gives the area under each line, which is the
    average precision. Every split must test both the class and another.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str or list of str, optional
        The models to draw. By default, the best eight.
    positive : label, optional
        The class to draw against the rest. With two classes it is the data's positive class by default. With
        more, leave it out to draw one model with a curve for each class.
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
    >>> from sklearn.naive_bayes import GaussianNB
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, {"baseline": "baseline", "bayes": GaussianNB()}, estimate=rg.KFold(3))
    >>> rg.plots.precision_recall(run, model="bayes").get_ylabel()
    'precision'
    """
    contents = checked_contents(run, CLASSES, target)
    lines, subject = class_lines(contents, model, positive, _RANKINGS)
    found = [(each.precisions, each.average_precision) for each in _mean_curves(contents, lines)]
    ax = axes_for(ax, 4.2)
    if len({line.code for line in lines}) == 1:  # the precision of guessing
        shares = contents.estimate.tested.class_shares[contents.estimate.main, lines[0].code]
        ax.axhline(_mean(contents, list(shares)), color=PALE, linestyle=":", zorder=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _draw(ax, _RATES, lines, found, "AP {:.3f}", _marks(contents, lines, "recall", "precision"))
    return describe(ax, f"Precision and recall of {subject}", "recall", "precision")


@holding()
def lift(
    run: Run, *, model: Any = None, positive: Any = None, target: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot how many times more common a class is among the rows that a model ranks highest.

    A lift of 4 at 10% means that the top tenth of the rows holds 40% of the class. The lines are averaged
    over the splits, each of which must test both the class and another.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str or list of str, optional
        The models to draw. By default, the best eight.
    positive : label, optional
        The class to draw against the rest. With two classes it is the data's positive class by default. With
        more, leave it out to draw one model with a curve for each class.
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
    >>> from sklearn.naive_bayes import GaussianNB
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, {"baseline": "baseline", "bayes": GaussianNB()}, estimate=rg.KFold(3))
    >>> rg.plots.lift(run, model="bayes").get_ylabel()
    'lift'
    """
    contents = checked_contents(run, CLASSES, target)
    lines, subject = class_lines(contents, model, positive, _RANKINGS)
    lifts = [each.lifts for each in _mean_curves(contents, lines)]
    found = [(each, np.interp(_SHARE_QUOTED, _SHARES_TAKEN, each)) for each in lifts]
    ax = axes_for(ax, 4.2)
    ax.axhline(1, color=PALE, linestyle=":", zorder=0)
    _draw(
        ax,
        _SHARES_TAKEN,
        lines,
        found,
        f"{{:.2f}} at {_SHARE_QUOTED:.0%}",
        _marks(contents, lines, "share_flagged", "lift"),
    )
    ax.set(xlim=(0, 1.02), ylim=(0, None))
    ax.xaxis.set_major_formatter("{x:.0%}")
    whole = "weight" if "weight" in contents.data else "rows"
    return describe(ax, f"Lift of {subject}", f"share of the {whole} taken, from the highest ranked", "lift")


def _draw(
    ax: Axes,
    x: np.ndarray,
    lines: list[ClassLine],
    found: list[tuple[Any, Any]],
    note: str,
    marks: dict[int, Any],
) -> None:
    artists = [ax.plot(x, y, **line_style(place))[0] for place, (y, _) in enumerate(found)]
    labels = [f"{line.label} ({note.format(each)})" for line, (_, each) in zip(lines, found, strict=True)]
    for place, point in marks.items():
        ax.plot(*point, "o", color=line_style(place)["color"], markeredgecolor="black", zorder=3)
    if marks:
        artists += ax.plot([], [], "o", color="white", markeredgecolor="black")
        labels.append("at its threshold")
    legend(ax, artists, labels)


def _marks(run: RunContents, lines: list[ClassLine], x: str, y: str) -> dict[int, Any]:
    """By the place of each line whose model learns a threshold: two of its rates there."""
    if not (asked := thresholds_of(run)):
        return {}
    rates, truth = operating_points(run).copy(), run.estimate.tested.truth
    share = truth.mean(truth.values == truth.positive)
    rates["false_rate"] = (rates["share_flagged"] - share * rates["recall"]) / (1 - share)
    rates["lift"] = rates["recall"] / rates["share_flagged"]
    own = (
        (place, rates.iloc[line.column]) for place, line in enumerate(lines) if line.code == truth.positive
    )
    return {place: (row[x], row[y]) for place, row in own if row.name in asked}


def _mean(run: RunContents, by_split: Any) -> Any:
    return np.average(by_split, axis=0, weights=run.estimate.shares)


def _mean_curves(run: RunContents, lines: list[ClassLine]) -> list[_Curves]:
    """Each split's rows are sorted once for all three plots."""
    by_line = (held((run, "curves", line), partial(_curves_by_split, run, line)) for line in lines)
    return [_Curves(*(_mean(run, each) for each in zip(*by_split, strict=True))) for by_split in by_line]


def _curves_by_split(run: RunContents, line: ClassLine) -> list[_Curves]:
    results, found = run.estimate, []
    probability, decision = (results.output(name, [line.column]) for name in _RANKINGS)
    outputs = Outputs(np.empty((1, 0)), probability, decision)  # the predicted classes play no part
    for span in list(results.tested.spans())[results.main]:
        truth = results.tested.truth.take(span)
        if not 0 < truth.mean(is_positive := truth.values == line.code) < 1 - 1e-12:
            raise InputError(
                f"This plot needs rows of {truth.class_names[line.code]!r} and of another class in every "
                "test split, and one has not. Use fewer, larger splits, such as KFold(5)."
            )
        values = ranking_values(outputs[:, span], 0, line.code)
        values = values if np.isfinite(values).all() else np.nan_to_num(values)
        found.append(_curves(*counts_above(values, is_positive, truth.weights)))
    return found


def _curves(hits: np.ndarray, false_alarms: np.ndarray) -> _Curves:
    """From the weight of either kind of row that is taken as the threshold falls, from none of either.

    Precision goes in steps, since a straight line between two thresholds would promise one that none gives.
    For the lift, rows that tie are taken in proportion, as they would be at random.
    """
    true, false, taken = hits / hits[-1], false_alarms / false_alarms[-1], hits + false_alarms
    gained = np.flatnonzero(hits[1:] != hits[:-1]) + 1
    recall, precision = true[gained], hits[gained] / taken[gained]
    return _Curves(
        true_rates=np.append(0, np.interp(_RATES, false, true)),
        roc_auc=np.diff(false) @ (true[1:] + true[:-1]) / 2,
        precisions=precision[np.searchsorted(recall, _RATES)],
        average_precision=precision @ np.diff(recall, prepend=0),
        lifts=np.interp(_SHARES_TAKEN, taken / taken[-1], true) / _SHARES_TAKEN,
    )
