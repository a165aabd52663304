"""How a classifier's stored predictions on the test rows fare against the truth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.stats.intervals import sums_by, wilson
from riskgraph.describe.schemes.rules import ROUNDING
from riskgraph.errors import check_count
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.plots.canvas import PALE, axes_for, describe, legend, short
from riskgraph.use.report.plots.class_curves import ClassCurve, class_curves, line_style
from riskgraph.use.report.plots.subjects import checked_contents, column_of

_MOST_CLASSES_WRITTEN = 12
_MOST_CLASSES_NAMED = 40
_LEVEL = 0.95


def calibration(
    run: Run, *, model: Any = None, positive: Any = None, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot how often a class occurs against its predicted probability.

    A model whose line follows the diagonal gives probabilities that can be taken at face value. The band
    holds each point's 95% interval, which allows for weights, groups, time and rows that were tested twice.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str or list of str, optional
        The models to draw. By default, the best eight.
    positive : label, optional
        The class to draw against the rest. With two classes it is the data's positive class by default. With
        more, leave it out to draw one model with a curve for each class.
    bins : int, default 10
        The number of points on a line. Each stands for about the same number of test rows.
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
    >>> rg.plots.calibration(run, model="bayes", bins=4).get_ylabel()
    'observed share'
    """
    contents = checked_contents(run, "classification")
    check_count("bins", bins, 2, "bins=10")
    curves, subject = class_curves(contents, model, positive, ("probability",))
    ax, lines, drawn = axes_for(ax, 4.2), [], []
    ax.axline((0, 0), (1, 1), color=PALE, linestyle=":", zorder=0)
    for place, curve in enumerate(curves):
        predicted, observed, low, high = points = _calibration_points(contents, curve, bins)
        style = line_style(place)
        ax.fill_between(predicted, low, high, color=style["color"], alpha=0.15, linewidth=0)
        lines += ax.plot(predicted, observed, marker="o", markersize=4, **style)
        drawn.append(points.ravel())
    # The probabilities of a rare class would otherwise huddle in a corner.
    least, most = np.min(values := np.concatenate(drawn)), np.max(values)
    margin = 0.04 * (most - least) or 0.02
    ax.set(xlim=(least - margin, most + margin), ylim=(least - margin, most + margin))
    legend(ax, lines, (curve.label for curve in curves))
    title = f"Calibration of {subject}, with {_LEVEL:.0%} bands"
    return describe(ax, title, "predicted probability", "observed share")


def confusion(run: Run, *, model: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix of one model, over the test rows of all splits.

    Each row is a true class, and shows how many of its rows were predicted as each class, and what share of
    it that is. If rows were tested several times, the counts are scaled to one test a row. Weights count in
    the shares only.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns.
    model : str, optional
        The model to draw. By default `"(selected)"` if the run has that row, or else the best model.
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
    >>> rg.plots.confusion(run).get_title('left')
    'bayes: rows, and shares of each true class'
    """
    contents = checked_contents(run, "classification")
    results, column = contents.estimate, column_of(contents, model)
    truth = results.tested.truth.take(results.main_samples)
    count, predicted = truth.class_count, results.outputs([column]).prediction[0, results.main_samples]
    pairs = truth.values * count + predicted
    tests_of_a_row = len(pairs) / len(np.unique(results["sample_row"][results.main_samples]))
    rows = np.bincount(pairs, minlength=count**2).reshape(count, count) / tests_of_a_row
    cells = np.bincount(pairs, truth.weights, count**2).reshape(count, count)
    with np.errstate(invalid="ignore"):
        shares = cells / cells.sum(axis=1, keepdims=True)
    ax = axes_for(ax, min(2.6 + 0.35 * count, 7), min(4.5 + 0.35 * count, 8.5))
    image = ax.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if count <= _MOST_CLASSES_NAMED:
        names = [short(name) for name in truth.class_names]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 40 else {}
        ax.set_xticks(range(count), names, **slant)
        ax.set_yticks(range(count), names)
    if count <= _MOST_CLASSES_WRITTEN:
        for row, place in np.argwhere(rows > 0):
            share = shares[row, place]
            colour, size = "white" if share > 0.6 else "black", "medium" if count <= 6 else "x-small"
            text = _cell_text(rows[row, place], share)
            ax.text(place, row, text, ha="center", va="center", color=colour, fontsize=size)
    else:
        ax.figure.colorbar(image, ax=ax)
    what = "rows, and " * (count <= _MOST_CLASSES_WRITTEN) + "weighted " * (truth.weights is not None)
    title = f"{results.names[column]}: {what}shares of each true class"
    if tests_of_a_row > 1:
        title += f" (mean of {tests_of_a_row:.3g} tests a row)"
    return describe(ax, title, "predicted class", "true class")


def _cell_text(rows: float, share: float) -> str:
    percent = "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
    count = f"{rows:.1g}" if rows < 0.1 else f"{rows:,.1f}".removesuffix(".0")
    return count if np.isnan(share) else f"{count}\n{percent}"


def _calibration_points(run: RunContents, curve: ClassCurve, bins: int) -> np.ndarray:
    """Shaped (4, bin): the mean predicted probability, the observed share, and the limits of that."""
    results, main = run.estimate, run.estimate.main_samples
    truth = results.tested.truth.take(main)
    weights = np.ones(len(truth)) if truth.weights is None else truth.weights
    assert curve.outputs.probability is not None
    chances, occurred = curve.outputs.probability[0, main, curve.code], truth.values == curve.code
    members = np.searchsorted(np.quantile(chances, np.linspace(0, 1, bins + 1)[1:-1]), chances)
    rows, units, points = results["sample_row"][main], results.variation.drawn_together, []
    for member in np.flatnonzero(np.bincount(members, weights)):
        inside = members == member
        shares = weights[inside] / weights[inside].sum()
        observed = float(np.average(occurred[inside], weights=shares))
        count = _effective_rows(occurred[inside] - observed, shares, rows[inside], units[inside])
        points.append((shares @ chances[inside], observed, *wilson(observed * count, count, _LEVEL)))
    return np.array(points).T


def _effective_rows(deviations: np.ndarray, shares: np.ndarray, rows: np.ndarray, units: np.ndarray) -> int:
    """How many independent rows would give a share as precise, when only whole `units` are independent."""
    variance = np.square(sums_by(units, shares * deviations)).sum()
    if variance < ROUNDING**2:  # nothing shows how alike a unit's rows are, so they count as one
        return round(1 / np.square(sums_by(units, shares)).sum())
    distinct = 1 / np.square(sums_by(rows, shares)).sum()
    return max(1, round(min(distinct, shares @ np.square(deviations) / variance)))
