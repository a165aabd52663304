"""What a classifier's probabilities are worth: their calibration, and the cost of each threshold."""

from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy import sparse

from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.stats.codes import count_distinct
from riskgraph.conclude.stats.intervals import wilson
from riskgraph.describe.data.targets import CLASSES, Truth
from riskgraph.describe.losses.base import Facts, Outputs, RowLoss
from riskgraph.describe.losses.resolve import as_loss, find_stored, is_built_in
from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.errors import InputError, check_count, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import held, holding
from riskgraph.use.report.plots.classes import ClassLine, class_lines, line_style
from riskgraph.use.report.plots.common import (
    GREY,
    PALE,
    axes_for,
    checked_contents,
    columns_of,
    describe,
    for_target,
    legend,
    measure,
)

_LEVEL = 0.95
_THRESHOLDS = np.linspace(0, 1, 201)
_COSTS_WAY_OUT = "Pass a cost matrix, such as loss=[[0, 1], [5, 0]]."


@holding()
def calibration(
    run: Run,
    *,
    model: Any = None,
    positive: Any = None,
    bins: int = 10,
    target: Any = None,
    ax: Axes | None = None,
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
    >>> rg.plots.calibration(run, model="bayes", bins=4).get_ylabel()
    'observed share'
    """
    contents = checked_contents(run, CLASSES, target)
    check_count("bins", bins, 2, "bins=10")
    lines, subject = class_lines(contents, model, positive, ("probability",))
    ax, artists, drawn = axes_for(ax, 4.2), [], []
    ax.axline((0, 0), (1, 1), color=PALE, linestyle=":", zorder=0)
    for place, line in enumerate(lines):
        predicted, observed, low, high = points = _calibration_points(contents, line, bins)
        style = line_style(place)
        ax.fill_between(predicted, low, high, color=style["color"], alpha=0.15, linewidth=0)
        artists += ax.plot(predicted, observed, marker="o", markersize=4, **style)
        drawn.append(points.ravel())
    # The probabilities of a rare class would otherwise huddle in a corner.
    least, most = np.min(values := np.concatenate(drawn)), np.max(values)
    margin = 0.04 * (most - least) or 0.02
    ax.set(xlim=(least - margin, most + margin), ylim=(least - margin, most + margin))
    legend(ax, artists, (line.label for line in lines))
    title = f"Calibration of {subject}, with {_LEVEL:.0%} bands"
    return describe(ax, title, "predicted probability", "observed share")


@holding()
def cost(
    run: Run, *, loss: Any = None, model: Any = None, target: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot the mean cost of a row against the probability from which the positive class is predicted.

    A dot marks each model's lowest cost. That is optimistic, since it was picked on the test rows; for an
    honest figure, evaluate a `Threshold`. A dashed line marks where calibrated probabilities would do best.

    Parameters
    ----------
    run : Run
        What `rg.evaluate` or `rg.open` returns. It must have two classes.
    loss : cost matrix, str or function, optional
        What each pair of true and predicted class costs, as in `evaluate`. By default it is the run's
        first loss of that kind, or else the error rate.
    model : str or list of str, optional
        The models to draw. By default, the best eight that give probabilities.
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
    >>> run = rg.evaluate(data, {"bayes": GaussianNB()}, estimate=rg.KFold(3))
    >>> rg.plots.cost(run, loss=[[0, 1], [5, 0]]).get_ylabel()
    'cost (lower is better)'
    """
    contents = checked_contents(run, CLASSES, target)
    truth = contents.data.truth
    if truth.class_count != 2:
        raise refuse("run", "one of two classes for this plot", truth.class_names, "Try rg.plots.confusion.")
    lines, _ = class_lines(contents, model, None, ("probability",))
    facts, costs = _costs(contents, loss)
    positive = lines[0].code
    # By true class, what predicting the positive class adds to the cost.
    added = costs[:, positive] - costs[:, 1 - positive]
    ax, labels = axes_for(ax, 4.2), []
    artists: list[Artist] = []
    for place, line in enumerate(lines):
        thresholds, risks = _costs_by_threshold(contents, line, costs[:, 1 - positive], added)
        # Of thresholds that tie but for rounding, the first.
        shown, best = facts.shown(risks), int((risks <= risks.min() + ROUNDING * np.ptp(risks)).argmax())
        artists += ax.plot(thresholds, shown, marker="o", markevery=[best], markersize=5, **line_style(place))
        labels.append(f"{line.label} ({shown[best]:.3g} at {thresholds[best]:.2g})")
    if added[1 - positive] > 0 > added[positive]:
        even = added[1 - positive] / (added[1 - positive] - added[positive])
        artists.append(ax.axvline(even, color=GREY, linestyle="--", linewidth=1, zorder=0))
        labels.append(f"best if calibrated ({even:.2g})")
    ax.set_xlim(-0.02, 1.02)
    legend(ax, artists, labels)
    title = f"Predicting {truth.class_names[positive]!r}{for_target(contents)} from a threshold up"
    return describe(ax, title, "threshold on the predicted probability", measure(contents, facts))


def _chances(run: RunContents, line: ClassLine) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities of a line's class: in the order of the main samples, and ascending."""
    results = run.estimate
    probability = results.output("probability", [line.column])
    assert probability is not None
    chances = probability[0, results.main_samples, line.code]
    return chances, held((results, "ascending", line), lambda: np.sort(chances), chances.nbytes)


def _places_among(edges: np.ndarray, chances: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
    """As `np.searchsorted`. Most are looked up, by cutting 0 to 1 into steps of which few hold an edge."""
    steps = min(2**16, 2 ** (len(chances) // 16).bit_length())  # a power of two multiplies without rounding
    first = np.searchsorted(edges, np.arange(steps + 1) / steps)
    by_step = np.where(first[1:] == first[:-1], first[:-1], -1)
    by_step[[0, -1]] = -1  # these also take what lies outside
    places = by_step.take((chances * steps).astype(np.intp), mode="clip")
    unsure = np.flatnonzero(places < 0)
    places[unsure] = np.searchsorted(edges, chances[unsure], side)
    return places


def _calibration_points(run: RunContents, line: ClassLine, bins: int) -> np.ndarray:
    """Shaped (4, bin): the mean predicted probability, the observed share, and the limits of that."""
    results, main = run.estimate, run.estimate.main_samples
    truth, (chances, ascending) = results.tested.truth.take(main), _chances(run, line)
    weights, occurred = truth.weights, truth.values == line.code
    ranks = np.linspace(0, 1, bins + 1)[1:-1] * (len(chances) - 1)
    below, above = ascending[np.floor(ranks).astype(int)], ascending[np.ceil(ranks).astype(int)]
    members = _places_among(below + (above - below) * (ranks % 1), chances, "left")
    sides = 2 * members + occurred
    by_side = np.bincount(sides, weights, 2 * bins).reshape(bins, 2)
    squares = by_side if weights is None else np.bincount(sides, weights**2, 2 * bins).reshape(bins, 2)
    totals = by_side.sum(axis=1)
    with np.errstate(invalid="ignore"):
        predicted = np.bincount(members, chances if weights is None else chances * weights, bins) / totals
        observed = by_side[:, 1] / totals
    deviations = np.column_stack([-observed, 1 - observed])

    rows, units, ones = results["sample_row"][main], results.variation.drawn_together, np.ones((bins, 2))
    are_single = count_distinct(units) == len(units)

    def squared_sums(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each bin, over the `labels`. The rows' `values` are by (bin, side), and are weighted."""
        if are_single:
            return (squares * np.square(values)).sum(axis=1)
        weighted = values.ravel()[sides] * (1 if weights is None else weights)
        sums = sparse.csr_array((weighted, (labels, members)))
        return np.bincount(sums.indices, np.square(sums.data), bins)

    of_rows, of_units = squared_sums(rows, ones), squared_sums(units, ones)
    errors, points = squared_sums(units, deviations), []
    # The limits go by how many independent rows would give a share as precise.
    for member in np.flatnonzero(totals):
        share, scale = observed[member], totals[member] ** 2
        if (variance := errors[member] / scale) < ROUNDING**2:
            count = round(scale / of_units[member])  # nothing shows how alike a unit's rows are
        else:
            count = max(1, round(min(scale / of_rows[member], share * (1 - share) / variance)))
        points.append((predicted[member], share, *wilson(share * count, count, _LEVEL)))
    return np.array(points).T


def _costs_by_threshold(
    run: RunContents, line: ClassLine, if_negative: np.ndarray, added: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Thresholds, which lie closer where the probabilities do, and the risk at each."""
    results, (chances, ascending) = run.estimate, _chances(run, line)
    thresholds = np.union1d(_THRESHOLDS, ascending[(_THRESHOLDS * (len(chances) - 1)).astype(int)])
    classes = results.tested.truth.values[results.main_samples]
    cells = 2 * _places_among(thresholds, chances, "right") + classes
    totals = np.bincount(cells, results.row_shares(), 2 * len(thresholds) + 2).reshape(-1, 2)
    shares = totals / totals.sum()
    above = np.cumsum(shares[:0:-1] @ added)[::-1]
    return thresholds, shares.sum(axis=0) @ if_negative + above


def _is_of_labels(facts: Facts) -> bool:
    return facts.by_row and facts.needs == "prediction"


def _costs(run: RunContents, given: Any) -> tuple[Facts, np.ndarray]:
    """The loss, and its value by true and predicted class."""
    truth, stored = run.data.truth, run.metadata.losses
    if given is None:
        given = next((facts.name for facts in stored if _is_of_labels(facts)), "zero_one")
    facts = find_stored(given, stored) if isinstance(given, str) else None
    loss = as_loss(given, truth) if facts is None or is_built_in(facts) else None
    facts = facts if loss is None else loss.facts
    assert facts is not None
    if not _is_of_labels(facts):
        raise refuse("loss", "a cost for each pair of true and predicted class", given, _COSTS_WAY_OUT)
    if not isinstance(loss, RowLoss):
        return facts, _stored_costs(run, facts.name)
    pairs = Truth(truth.task, np.array([0, 0, 1, 1]), None, truth.classes, truth.positive)
    return facts, loss.rows(pairs, Outputs(np.array([[0, 1, 0, 1]]))).reshape(2, 2)


def _stored_costs(run: RunContents, name: str) -> np.ndarray:
    """A run keeps no loss of the user's, but it keeps what each prediction cost."""
    results, costs = run.estimate, np.full((2, 2), np.nan)
    scored = results.score(name)
    for column in columns_of(run, None):
        pairs = results.tested.truth.values, results.predictions([column])[0]
        costs[pairs] = results.row_losses(scored, [column])[0]
        if not np.isnan(costs).any():
            return costs
    raise InputError(
        f"This plot needs all four costs of the loss {name!r}, and the run's predictions met only "
        f"{np.isfinite(costs).sum()} of them. {_COSTS_WAY_OUT}"
    )
