"""What a classifier's decisions would cost at each threshold."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Facts, RowLoss
from riskgraph.describe.losses.names import find_stored, is_built_in
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.errors import InputError, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.plots.canvas import GREY, axes_for, describe, legend
from riskgraph.use.report.plots.class_curves import ClassCurve, class_curves, line_style
from riskgraph.use.report.plots.subjects import checked_contents, columns_of, measure

_STEPS = np.linspace(0, 1, 201)
_WAY_OUT = "Pass a cost matrix, such as loss=[[0, 1], [5, 0]]."


def cost(run: Run, *, loss: Any = None, model: Any = None, ax: Axes | None = None) -> Axes:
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
    contents = checked_contents(run, "classification")
    truth = contents.data.truth
    if truth.class_count != 2:
        raise refuse("run", "one of two classes for this plot", truth.class_names, "Try rg.plots.confusion.")
    curves, _ = class_curves(contents, model, None, ("probability",))
    facts, costs = _costs(contents, loss)
    positive = curves[0].code
    # By true class, what predicting the positive class adds to the cost.
    added = costs[:, positive] - costs[:, 1 - positive]
    ax, labels = axes_for(ax, 4.2), []
    lines: list[Artist] = []
    for place, curve in enumerate(curves):
        thresholds, risks = _risks(contents, curve, costs[:, 1 - positive], added)
        shown, best = facts.shown(risks), int(risks.argmin())
        lines += ax.plot(thresholds, shown, marker="o", markevery=[best], markersize=5, **line_style(place))
        labels.append(f"{curve.label} ({shown[best]:.3g} at {thresholds[best]:.2g})")
    if added[1 - positive] > 0 > added[positive]:
        even = added[1 - positive] / (added[1 - positive] - added[positive])
        lines.append(ax.axvline(even, color=GREY, linestyle="--", linewidth=1, zorder=0))
        labels.append(f"best if calibrated ({even:.2g})")
    ax.set_xlim(-0.02, 1.02)
    legend(ax, lines, labels)
    title = f"Predicting {truth.class_names[positive]!r} from a threshold up"
    return describe(ax, title, "threshold on the predicted probability", measure(contents, facts))


def _risks(
    run: RunContents, curve: ClassCurve, if_negative: np.ndarray, added: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Thresholds, which lie closer where the probabilities do, and the risk at each."""
    results, main = run.estimate, run.estimate.main_samples
    assert curve.outputs.probability is not None
    chances = curve.outputs.probability[0, main, curve.code]
    order, shares = np.argsort(chances), results.row_shares()
    classes, shares = results.tested.truth.values[main][order], shares[order] / shares.sum()
    below = np.cumulative_sum(shares * added[classes], include_initial=True)
    thresholds = np.union1d(_STEPS, np.quantile(chances, _STEPS, method="lower"))
    above = below[-1] - below[np.searchsorted(chances[order], thresholds)]
    return thresholds, shares @ if_negative[classes] + above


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
        raise refuse("loss", "a cost for each pair of true and predicted class", given, _WAY_OUT)
    if not isinstance(loss, RowLoss):
        return facts, _stored_costs(run, facts.name)
    pairs = Truth(truth.task, np.array([0, 0, 1, 1]), None, truth.classes, truth.positive)
    return facts, loss.rows(pairs, Outputs(np.array([[0, 1, 0, 1]]))).reshape(2, 2)


def _stored_costs(run: RunContents, name: str) -> np.ndarray:
    """A run keeps no loss of the user's, but it keeps what each prediction cost."""
    results, costs = run.estimate, np.full((2, 2), np.nan)
    scored = results.score(name)
    for column in columns_of(run, None):
        pairs = results.tested.truth.values, results.outputs([column]).prediction[0]
        costs[pairs] = results.row_losses(scored, [column])[0]
        if not np.isnan(costs).any():
            return costs
    raise InputError(
        f"This plot needs all four costs of the loss {name!r}, and the run's predictions met only "
        f"{np.isfinite(costs).sum()} of them. {_WAY_OUT}"
    )
