"""How a classifier's stored predictions on the test rows fare against the truth."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_curve

from riskgraph.errors import InputError, check_choice, check_count, refuse
from riskgraph.losses.numeric_scores import ranking_values
from riskgraph.losses.outputs import Outputs
from riskgraph.report.plots.canvas import COLOURS, PALE, axes_for, describe, legend, short
from riskgraph.report.plots.subjects import checked_contents, column_of, columns_of
from riskgraph.results.contents import RunContents
from riskgraph.runs.run import Run

_MOST_CLASSES_WRITTEN = 12
_MOST_CLASSES_NAMED = 40
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 501)


class _Curve(NamedTuple):
    """One model's outputs, and the class that is set against the rest."""

    label: str
    outputs: Outputs
    code: int


def roc(run: Run, *, model: Any = None, positive: Any = None, ax: Axes | None = None) -> Axes:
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
    contents = checked_contents(run, "classification")
    curves, subject = _curves(contents, model, positive, ("probability", "decision"))
    found = [_mean_roc(contents, curve) for curve in curves]
    ax = _unit_square(ax)
    lines = [
        ax.plot(np.append(0, _FALSE_POSITIVE_RATES), np.append(0, rates), **_style(place))[0]
        for place, (rates, _) in enumerate(found)
    ]
    legend(ax, lines, (f"{c.label} (AUC {area:.3f})" for c, (_, area) in zip(curves, found, strict=True)))
    return describe(ax, f"ROC of {subject}", "false positive rate", "true positive rate")


def calibration(
    run: Run, *, model: Any = None, positive: Any = None, bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot how often a class occurs against its predicted probability.

    A model whose line follows the diagonal gives probabilities that can be taken at face value.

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
    curves, subject = _curves(contents, model, positive, ("probability",))
    results, main = contents.estimate, contents.estimate.main_samples
    truth = results.tested.truth.take(main)
    weights = np.ones(len(truth)) if truth.weights is None else truth.weights
    ax, lines = _unit_square(ax), []
    for place, curve in enumerate(curves):
        assert curve.outputs.probability is not None
        chances = curve.outputs.probability[0, main, curve.code]
        members = np.searchsorted(np.quantile(chances, np.linspace(0, 1, bins + 1)[1:-1]), chances)
        totals = np.bincount(members, weights)
        predicted, observed = (
            np.bincount(members, weights * each)[totals > 0] / totals[totals > 0]
            for each in (chances, truth.values == curve.code)
        )
        lines += ax.plot(predicted, observed, marker="o", markersize=4, **_style(place))
    legend(ax, lines, (curve.label for curve in curves))
    return describe(ax, f"Calibration of {subject}", "predicted probability", "observed share")


def confusion(run: Run, *, model: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix of one model, over the test rows of all splits.

    Each row is a true class, and shows what share of it was predicted as each class.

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
    'bayes: shares of each true class'
    """
    contents = checked_contents(run, "classification")
    results, column = contents.estimate, column_of(contents, model)
    truth = results.tested.truth.take(results.main_samples)
    count, predicted = truth.class_count, results.outputs([column]).prediction[0, results.main_samples]
    cells = np.bincount(truth.values * count + predicted, truth.weights, count**2).reshape(count, count)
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
        for row, place in np.argwhere(shares > 0):
            share = shares[row, place]
            text = "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
            ax.text(place, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
    else:
        ax.figure.colorbar(image, ax=ax)
    return describe(
        ax, f"{results.names[column]}: shares of each true class", "predicted class", "true class"
    )


def _curves(run: RunContents, model: Any, positive: Any, needs: tuple[str, ...]) -> tuple[list[_Curve], str]:
    results, truth = run.estimate, run.data.truth
    code = truth.positive
    if positive is not None:
        check_choice("positive", str(positive), map(str, truth.class_names), "one of the classes")
        code = [str(name) for name in truth.class_names].index(str(positive))

    def usable() -> Iterator[tuple[str, Outputs]]:
        for column in columns_of(run, model):
            outputs = results.outputs([column])
            if any(outputs.offers(need)[0] for need in needs):
                yield results.names[column], outputs
            elif model is not None:
                rule = f"one that gives {' or '.join(needs)} values"
                raise refuse("model", rule, results.names[column], "Choose another, or leave it out.")

    found = list(islice(usable(), None if model is not None else 1 if code is None else len(COLOURS)))
    if not found:
        raise InputError(
            f"This plot needs {' or '.join(needs)} values, and no model gave any. Try rg.plots.confusion."
        )
    if code is not None:
        curves = [_Curve(short(name), outputs, code) for name, outputs in found]
        return curves, f"{truth.class_names[code]!r} against the rest"
    if len(found) > 1 or truth.class_count > 2 * len(COLOURS):
        way_out = f"Try positive={truth.class_names[0]!r}."
        raise refuse("positive", "a class, with this many curves to choose from", positive, way_out)
    name, outputs = found[0]
    curves = [_Curve(short(label), outputs, code) for code, label in enumerate(truth.class_names)]
    return curves, f"{name}, each class against the rest"


def _mean_roc(run: RunContents, curve: _Curve) -> tuple[np.ndarray, float]:
    results = run.estimate
    rates, areas = [], []
    for span in list(results.tested.spans())[results.main]:
        truth = results.tested.truth.take(span)
        if not 0 < truth.mean(truth.values == curve.code) < 1 - 1e-12:
            raise InputError(
                f"A ROC curve needs rows of {truth.class_names[curve.code]!r} and of another class in every "
                "test split, and one has not. Use fewer, larger splits, such as KFold(5)."
            )
        values = ranking_values(curve.outputs[:, span], 0, curve.code)
        false, true, _ = roc_curve(
            truth.values == curve.code, np.nan_to_num(values), sample_weight=truth.weights
        )
        rates.append(np.interp(_FALSE_POSITIVE_RATES, false, true))
        areas.append(np.trapezoid(true, false))
    return np.average(rates, axis=0, weights=results.shares), float(np.average(areas, weights=results.shares))


def _unit_square(ax: Axes | None) -> Axes:
    ax = axes_for(ax, 4.2)
    ax.axline((0, 0), (1, 1), color=PALE, linestyle=":", zorder=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def _style(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": "-" if place < len(COLOURS) else "--"}
