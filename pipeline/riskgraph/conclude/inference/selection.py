"""Questions about a run's choice, answered from its stored risks and predictions."""

import warnings
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.stats.among_many import (
    bias_corrected_risk,
    bias_corrected_score,
    check_candidate_count,
    confidence_set,
    eliminate,
    times_drawn,
)
from riskgraph.conclude.stats.spread import check_level
from riskgraph.describe.losses.influences import influence_of
from riskgraph.describe.schemes.selection import check_rule, count_folds
from riskgraph.errors import InputError, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import Choice
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_DRAWS = 300


def choose_again(run: RunContents, rule: Any, loss: Any) -> Choice:
    """The candidate that another rule or loss would have chosen."""
    check_rule(rule)
    results = run.selection
    scored = results.score(loss)
    if scored.facts.name != run.metadata.losses[0].name:
        _check_complete(run, "Selection by another loss")
        _with_rows(results, scored, "Selection by another loss")
    if rule == "one_se" and (len(scored.risks) < 2 or scored.is_pooled):
        way_out = "Try rg.Tolerance(0.02), or run with select=KFold(5)."
        raise refuse(
            "rule", "one that needs no spread, since there is only one risk a candidate", rule, way_out
        )
    among = _able_to_win(results, scored)
    folds = count_folds(results["n_train"].tolist(), results["n_test"].tolist())
    return run.choice(run.candidates.pick(rule, scored.risks, among, results.shares, folds))


def stability(run: RunContents) -> pd.DataFrame:
    """The share of the `estimate` splits that each candidate won."""
    _ = run.selection
    winners = run.estimate["winner"][run.estimate.main]

    def share(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(chosen[chosen >= 0], minlength=len(run.labels)) / len(winners)

    table = pd.DataFrame(
        {
            "model": run.candidates.models,
            "label": run.labels,
            "within_model": share(winners[:, :-1]),
            "among_all": share(winners[:, -1]),
        }
    ).rename_axis("candidate")
    won = table[(table["within_model"] > 0) | (table["among_all"] > 0)]
    return won.sort_values(["among_all", "within_model"], ascending=False, kind="stable")


def contenders(run: RunContents, loss: Any, level: float) -> pd.DataFrame:
    """The model confidence set of the final selection."""
    check_level(level)
    results, (scored, among) = run.selection, _comparable_candidates(run, loss, "contenders")
    means, p = results.mean(scored), np.full(len(run.labels), np.nan)
    if (losses := _row_losses(results, scored, among)) is not None:
        p[among] = confidence_set(
            losses, results.variation.drawn_together, results.row_shares(), run.metadata.seed
        )
    else:
        check_candidate_count(len(among))
        drawn, units = _drawn_scores(results, scored, among), len(np.unique(results.variation.drawn_together))
        drawn = drawn[np.isfinite(drawn).all(axis=1)]
        p[among] = eliminate(means[among], drawn.T, units) if len(drawn) and units > 1 else 1
    table = pd.DataFrame({"model": run.candidates.models, "label": run.labels, "risk": means, "p": p})
    return table.rename_axis("candidate")[p >= 1 - level].sort_values("risk", kind="stable")


def corrected_risk(run: RunContents, loss: Any, level: float) -> pd.Series:
    """The winner's risk in the final selection, with the optimism of winning taken out."""
    check_level(level)
    results, (scored, among) = run.selection, _comparable_candidates(run, loss, "corrected_risk")
    facts, means = scored.facts, results.mean(scored)[among]
    if (losses := _row_losses(results, scored, among)) is not None:
        units = results.variation.drawn_together
        found = bias_corrected_risk(losses, units, results.row_shares(), level, run.metadata.seed)
    else:
        drawn = _drawn_scores(results, scored, among)
        left_out = _drawn_scores(results, scored, among, left_out=True)
        found = bias_corrected_score(means, drawn, left_out, level)
    risk, low, high = np.clip(np.sqrt(found) if facts.rooted else found, facts.lowest, facts.highest)
    return pd.Series({"risk": risk, "low": low, "high": high, "uncorrected": means.min()}, name=facts.name)


def _row_losses(results: SchemeResults, scored: Scored, columns: np.ndarray) -> np.ndarray | None:
    """Shaped (column, sample), or None for a score that is to be computed on each bootstrap sample.

    That would take too long with pairs of rows or many targets, where its pseudo-values stand for losses.
    """
    truth = results.data.truth
    if not scored.facts.by_row and (truth.kind.has_one_value or not influence_of(scored.facts, truth)):
        return None
    slabs = np.array_split(columns, min(len(columns), truth.width))
    return np.vstack([results.row_losses(scored, each.tolist()) for each in slabs])


def _drawn_scores(
    results: SchemeResults, scored: Scored, columns: np.ndarray, left_out: bool = False
) -> np.ndarray:
    """For a score that is no mean of row losses, its risks on bootstrap samples, shaped (draw, column).

    Those `left_out` are on the rows that each sample lacks, and the samples are the same each time. As in
    the run, a score is computed within each split and then averaged, so fits are never mixed.
    """
    if (loss := scored.loss) is None:
        rule = "given again, since a run does not hold your functions"
        raise refuse("loss", rule, scored.facts.name, "Pass the rg.Score itself.")
    outputs = results.outputs(columns.tolist())
    spans = [results.main_samples] if scored.is_pooled else list(results.tested.spans())
    shares = np.ones(len(spans)) if scored.is_pooled or results.shares is None else results.shares
    units, codes = np.unique(results.variation.drawn_together, return_inverse=True)
    drawn = np.full((_DRAWS, len(outputs)), np.nan)
    batches = times_drawn(len(units), _DRAWS, results.metadata.seed)
    for number, of_units in enumerate(chain.from_iterable(batches)):
        copies = (of_units == 0 if left_out else of_units).astype(np.int64)[codes]
        risks, weights = [], []
        for span, share in zip(spans, shares, strict=True):
            positions = np.repeat(np.arange(len(copies))[span], copies[span])
            truth = results.tested.truth.take(positions)
            if len(positions) and loss.defined_on(truth):
                risks.append(loss.risks(truth, outputs[:, positions]))
                weights.append(share)
        if risks:
            drawn[number] = np.average(risks, axis=0, weights=weights)
    return drawn


def _comparable_candidates(run: RunContents, loss: Any, purpose: str) -> tuple[Scored, np.ndarray]:
    _check_complete(run, purpose)
    scored = run.selection.score(loss)
    return scored, np.intersect1d(
        _able_to_win(run.selection, scored), _with_rows(run.selection, scored, purpose)
    )


def _with_rows(results: SchemeResults, scored: Scored, purpose: str) -> np.ndarray:
    """The candidates whose losses are known row by row."""
    able = np.flatnonzero(results["can_win"])
    if results.is_trimmed and not scored.is_stored:
        raise InputError(
            f"{purpose} needs one of the run's own losses, since with so many targets it kept only the "
            f"winners' predictions; got {scored.facts.name!r}. Add it to loss=, and run the study again."
        )
    if results.is_trimmed:
        return able
    if (kept := len(np.intersect1d(able, results.predicted))) < len(able):
        warnings.warn(
            f"{purpose} looks at only {kept:,} of the {len(able):,} candidates: of Stages, it keeps the "
            "predictions of the best iterations alone. To have them all, use Stages with no patience, and "
            "raise every= until the iterations are few.",
            stacklevel=1,
        )
    return results.predicted


def _check_complete(run: RunContents, purpose: str) -> None:
    if not (run.selection["can_win"] | run.of_candidates("failed"))[run.entered].all():
        raise InputError(
            f"{purpose} needs every candidate's loss on every split, but some were stopped early. Run the "
            "study without Race, Halving or patience, which reuses the cache, or pass estimate= for an "
            "honest risk."
        )


def _able_to_win(results: SchemeResults, scored: Scored) -> np.ndarray:
    among = np.flatnonzero(results["can_win"] & ~np.isnan(scored.risks).any(axis=0))
    if not len(among):
        raise refuse("loss", "one that some candidate can be scored by", scored.facts.name, "Use another.")
    return among
