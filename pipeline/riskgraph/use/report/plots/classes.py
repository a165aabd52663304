"""A classifier's predictions against the truth: which lines a plot of classes has, and confusion."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.stats.codes import count_distinct
from riskgraph.describe.data.targets import CLASSES
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import held
from riskgraph.use.report.plots.common import (
    COLOURS,
    axes_for,
    checked_contents,
    column_of,
    columns_of,
    describe,
    for_target,
    short,
)

_MOST_CLASSES_WRITTEN = 12
_MOST_CLASSES_NAMED = 40


class ClassLine(NamedTuple):
    """What one line of a plot stands for: a model's column, and the class that is set against the rest."""

    label: str
    column: int
    code: int


def class_lines(
    run: RunContents, model: Any, positive: Any, needs: tuple[str, ...]
) -> tuple[list[ClassLine], str]:
    """The lines of a plot of one class against the rest, and words for its title.

    There is one for each model whose outputs offer any of `needs`, or else one for each class.
    """
    results, truth = run.estimate, run.data.truth
    code = truth.positive
    if positive is not None:
        check_choice("positive", str(positive), map(str, truth.class_names), "one of the classes")
        code = [str(name) for name in truth.class_names].index(str(positive))

    def offers(column: int, need: str) -> bool:
        values = results.output(need, [column])
        return values is not None and not np.isnan(values.min())

    def usable() -> Iterator[tuple[str, int]]:
        for column in columns_of(run, model):
            if any(held((results, need, column), partial(offers, column, need)) for need in needs):
                yield results.names[column], column
            elif model is not None:
                rule = f"one that gives {' or '.join(needs)} values"
                raise refuse("model", rule, results.names[column], "Choose another, or leave it out.")

    found = list(islice(usable(), None if model is not None else 1 if code is None else len(COLOURS)))
    if not found:
        raise InputError(
            f"This plot needs {' or '.join(needs)} values, and no model gave any. Try rg.plots.confusion."
        )
    if code is not None:
        lines = [ClassLine(short(name), column, code) for name, column in found]
        label = truth.class_names[code]
        return lines, f"{label!r}{for_target(run) or ' against the rest'}"
    if len(found) > 1 or truth.class_count > 2 * len(COLOURS):
        way_out = f"Try positive={truth.class_names[0]!r}."
        raise refuse("positive", "a class, with this many curves to choose from", positive, way_out)
    name, column = found[0]
    lines = [ClassLine(short(label), column, code) for code, label in enumerate(truth.class_names)]
    return lines, f"{name}, each class against the rest"


def line_style(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": "-" if place < len(COLOURS) else "--"}


def confusion(run: Run, *, model: str | None = None, target: Any = None, ax: Axes | None = None) -> Axes:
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
    >>> rg.plots.confusion(run).get_title('left')
    'bayes: rows, and shares of each true class'
    """
    contents = checked_contents(run, CLASSES, target)
    results, column = contents.estimate, column_of(contents, model)
    truth = results.tested.truth.take(results.main_samples)
    count, predicted = truth.class_count, results.predictions([column])[0, results.main_samples]
    if predicted.min() < 0:
        raise refuse("model", "one with a label for every test row", results.names[column], "Choose another.")
    pairs = truth.values * count + predicted
    tests_of_a_row = len(pairs) / count_distinct(results["sample_row"][results.main_samples])
    cells = np.bincount(pairs, minlength=count**2).reshape(count, count)
    rows = cells / tests_of_a_row
    if truth.weights is not None:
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
    title = f"{results.names[column]}{for_target(contents)}: {what}shares of each true class"
    if tests_of_a_row > 1:
        title += f" (mean of {tests_of_a_row:.3g} tests a row)"
    return describe(ax, title, "predicted class", "true class")


def _cell_text(rows: float, share: float) -> str:
    percent = "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
    count = f"{rows:.1g}" if rows < 0.1 else f"{rows:,.1f}".removesuffix(".0")
    return count if np.isnan(share) else f"{count}\n{percent}"
