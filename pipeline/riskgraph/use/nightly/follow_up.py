"""The loss of a survival model on rows that are still being followed.

Events show sooner than their absence, so a mean over the rows whose outcome is known is too high. Instead
every row has its place in the test from the night that it comes, with the part of its integrated Brier score
that is known so far. That part only grows, so the test's evidence never exceeds what the whole follow-up will
give, and its promise holds with no need of a date or a unit.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riskgraph.describe.data.targets import SURVIVAL, Truth
from riskgraph.describe.data.targets.base import Learnt
from riskgraph.describe.data.targets.survival import Censoring, outlasts
from riskgraph.describe.losses.base import Outputs, RowLoss
from riskgraph.describe.losses.resolve import losses_named
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError
from riskgraph.estimators.kaplan_meier import kaplan_meier
from riskgraph.keep.results.contents import RunContents

(WATCHED_LOSS,) = losses_named("integrated_brier")
# The columns of the known rows that hold a row's outcome so far.
OUTCOME = ["duration", "event"]
_RISK_GROUPS, _FOLDS = 5, 5
# Beyond the time at which so small a share is uncensored, a few rows would decide the risk.
_LEAST_UNCENSORED = 0.05


@dataclass(frozen=True, eq=False)
class HeldOutCurves:
    """The curves that a run's selected models gave its test `rows`, shaped (sample, horizon).

    If the run's loss judges only risk scores, each row has instead the Kaplan-Meier curve of its fifth of the
    scores, and `of_groups` has those for new rows. The winner may then have no curves, or far poorer ones
    than the splits' winners, which would pass for a change.
    """

    rows: np.ndarray
    horizons: np.ndarray
    curves: np.ndarray
    of_groups: np.ndarray | None = None

    def row_losses(self, outcomes: np.ndarray, censoring: Censoring) -> np.ndarray:
        """For each of the run's rows, the mean over its samples; NaN if it has none."""
        losses = losses_so_far(outcomes[self.rows], self.curves, self.horizons, censoring)
        totals, counts = (np.bincount(self.rows, each, len(outcomes)) for each in (losses, None))
        return totals / np.where(counts, counts, np.nan)


def losses_so_far(
    outcomes: np.ndarray, curves: np.ndarray, horizons: np.ndarray, censoring: Censoring
) -> np.ndarray:
    """A horizon that a row has not reached adds nothing, unless its event has come."""
    assert isinstance(WATCHED_LOSS, RowLoss)
    learnt = Learnt(np.zeros(len(outcomes), int), lambda _: censoring)
    truth = Truth(SURVIVAL.name, outcomes, horizons=horizons, learnt=learnt)
    return WATCHED_LOSS.rows(truth, Outputs(np.zeros((1, len(outcomes))), curves[None]))[0]


def censoring_tonight(known: pd.DataFrame, deployed: RunContents) -> Censoring:
    """That of the deployed run's rows, as far as they have been followed by now.

    At the promotion many were censored only for being recent, and weights for that would inflate the losses
    of rows that get their full time. They are older than any new row, so up to the age of the new rows,
    those that are still censored were really lost.
    """
    outcomes, truth = known.loc[known["promoted"], OUTCOME].to_numpy(), deployed.data.truth
    return Censoring.of(replace(truth.take(slice(len(outcomes))), values=outcomes))


def promoted_losses(run: RunContents) -> tuple[HeldOutCurves, np.ndarray]:
    """The run's held-out curves at those of its horizons that it can vouch for, and its rows' losses.

    Censoring is that of the tested rows. In time order they are followed for less long than their training
    rows, and the run's own score is then too low to hold a model to.
    """
    truth, results = run.data.truth, run.estimate
    assert truth.horizons is not None
    tested = truth.take(np.unique(results["sample_row"][results.main_samples]))
    censoring, is_reached = Censoring.of(tested), outlasts(tested.values, truth.horizons).any(axis=0)
    horizons = truth.horizons[is_reached & (censoring.at(truth.horizons) >= _LEAST_UNCENSORED)]
    if not len(horizons):
        raise InputError(
            f"The run {run.metadata.run} must have test rows that were followed beyond its first horizon, "
            f"{truth.horizons[0]:g}, to be watched; too few were. Test on older rows too, or lower the "
            "horizon."
        )
    held_out = held_out_curves(run, horizons)
    if held_out is None:
        raise InputError(
            f"The run {run.metadata.run} must have its selected models' predictions to be watched; it lacks "
            "some. Look at its failures, or run it with `keep: predictions`."
        )
    return held_out, held_out.row_losses(truth.values, censoring)


def held_out_curves(run: RunContents, horizons: np.ndarray) -> HeldOutCurves | None:
    """None if the run kept no predictions, or curves only at other times."""
    results, truth = run.estimate, run.data.truth
    if "prediction" not in results.group:
        return None
    rows = results["sample_row"][results.main_samples]
    selected = results.outputs([results.names.index(SELECTED)])[:, results.main_samples]
    if run.metadata.losses[0].needs == "probability" and selected.offers("probability")[0]:
        assert selected.probability is not None
        places = pd.Index(truth.horizons).get_indexer(pd.Index(horizons))
        return (
            None if (places < 0).any() else HeldOutCurves(rows, horizons, selected.probability[0][:, places])
        )
    if not selected.offers("prediction")[0]:
        return None
    # Each fit has a scale of its own.
    by_split = np.split(selected.prediction[0], np.cumsum(results["n_test"][results.main])[:-1])
    groups = np.concatenate([risk_groups(each, score_quantiles(each)) for each in by_split])

    def of_groups(is_used: np.ndarray) -> np.ndarray:
        chosen = (is_used & (groups == group) for group in range(_RISK_GROUPS))
        parts = (truth.take(rows[each if each.any() else is_used]) for each in chosen)
        return np.array(
            [kaplan_meier(each.values[:, 0], each.values[:, 1], each.weights).at(horizons) for each in parts]
        )

    # No row is scored by a curve that it helped to draw.
    folds = rows % _FOLDS
    curves = np.array([of_groups(folds != fold) for fold in range(_FOLDS)])[folds, groups]
    return HeldOutCurves(rows, horizons, curves, of_groups(folds >= 0))


def score_quantiles(scores: np.ndarray) -> list[float]:
    return np.quantile(scores, (np.arange(100) + 0.5) / 100).tolist()


def risk_groups(scores: np.ndarray, quantiles: list[float]) -> np.ndarray:
    """From 0, for the lowest risk. Tied scores take their middle rank."""
    ranks = np.searchsorted(quantiles, scores, "left") + np.searchsorted(quantiles, scores, "right")
    return ranks * _RISK_GROUPS // (2 * len(quantiles) + 1)


def settled_steps(
    steps: np.ndarray, outcomes: np.ndarray, older: np.ndarray, horizon: float, is_followed: bool
) -> int:
    """How many of the first steps have rows that have had the time to reach the `horizon`.

    Of their rows with no event by then, the share that is seen to outlast it is over half that among the
    `older` outcomes. One old row among recent ones thus settles nothing, and a lost row holds nothing back.
    If the table `is_followed` from night to night, a step may hold rows of any age, so one of a later step
    must have outlasted the horizon too.
    """

    def tallies(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_past = outlasts(values, horizon)[:, 0]
        return is_past, is_past | (values[:, 1] == 0)

    (is_past, is_free), (outlasted, was_free) = tallies(outcomes), tallies(older)
    least = outlasted.sum() / max(was_free.sum(), 1) / 2
    leads = np.cumulative_sum(np.bincount(steps, is_past - least * is_free), include_initial=True)
    count = int(leads.argmax())
    return min(count, int(steps[is_past].max(initial=0))) if is_followed else count
