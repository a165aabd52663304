"""How the interval methods are computed. Each takes many contrasts, and gives arrays shaped (contrast,)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from riskgraph.conclude.inference.contrast import Contrasts, RunContrasts
from riskgraph.conclude.inference.variance import with_hidden
from riskgraph.conclude.stats import intervals, out_of_bag, paired
from riskgraph.conclude.stats import intervals as strict
from riskgraph.conclude.stats.codes import count_distinct
from riskgraph.conclude.stats.spread import Spread, spread_from_variance
from riskgraph.describe.losses.splits import no_information
from riskgraph.errors import InputError
from riskgraph.keep.results.scheme_results import SchemeResults
from riskgraph.keep.results.score_variation import resampled_scores

_FEWEST_OF_A_CLASS = 5
# The least multiple of the jackknife's variance that cross-validation gets, for what rows cannot show of how
# the fits vary. These and the next are set by benchmarks/calibration.py.
_LEAST_FOR_TESTS, _LEAST_OTHERWISE = 1.15, 1.5
# The share of the variance between a row's repeats that counts, once scaled up to all the training rows.
_INSTABILITY = 0.6


class Inference(NamedTuple):
    """What a method finds. The limits need not be symmetric, and what it does not give is NaN.

    The first three are the Student distribution that a margin's probabilities come from.
    """

    centre: Any
    se: Any = math.nan
    df: Any = math.nan
    low: Any = math.nan
    high: Any = math.nan
    p: Any = math.nan

    @property
    def spread(self) -> Spread:
        return Spread(self.centre, self.se, self.df)


def student(spread_of: Callable[[Any], Spread]) -> Callable[[Any, float], Inference]:
    """The method whose limits and p-value both follow from a Student distribution."""

    def compute(contrasts: Contrasts, level: float) -> Inference:
        spread = spread_of(contrasts)
        return Inference(*spread, *spread.limits(level), spread.p_value())

    return compute


def in_time_order(contrasts: Contrasts) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The rows, their times and their shares."""
    times, shares = contrasts.times, contrasts.row_shares
    if (times[1:] >= times[:-1]).all():
        return contrasts.rows, times, shares
    order = np.argsort(times, kind="stable")
    return contrasts.rows[:, order], times[order], None if shares is None else shares[order]


def persistent_t(contrasts: Contrasts) -> Spread:
    # Differences are less skewed than losses, so a test holds its level on more cosines.
    fewest = 4 if contrasts.is_paired else 2
    return intervals.persistent_t(*in_time_order(contrasts), fewest, contrasts.most_cosines)


def outlasts_cosines(contrasts: Contrasts, found: Inference) -> np.ndarray:
    """Whether the losses stay alike for longer than the usual number of cosines allows."""
    return (persistent_t(contrasts).df < found.df) & ~np.isnan(found.se)


def backtest_t(contrasts: Contrasts) -> Spread:
    """A split's score is blind to what lasts through the split, so its rows can miss a long memory.

    The splits then differ more than independent rows would explain, and the more cautious of both is taken.
    """
    of_rows, of_splits = persistent_t(contrasts), corrected_t(contrasts)
    seen = intervals.row_t(contrasts.risks, contrasts.split_shares).se
    explained = intervals.row_t(contrasts.rows, contrasts.row_shares).se
    is_lasting = np.square(seen / explained) > special.chdtri(of_splits.df, 0.05) / of_splits.df
    cautious = of_splits.centre, np.fmax(of_rows.se, of_splits.se), np.clip(of_rows.df, 1, of_splits.df)
    return Spread(
        *(np.where(is_lasting | np.isnan(of_rows.se), *pair) for pair in zip(cautious, of_rows, strict=True))
    )


def jackknife_t(contrasts: Contrasts) -> Spread:
    """The error of a risk from its rows or groups, of which there are many more than splits.

    Only a learner whose losses change from one repeat to the next pays the corrected t's full price.
    """
    centres, units = contrasts.centres, contrasts.units
    df = units.worth - 1 if contrasts.is_paired else units.cautious_df
    variance, _ = _jackknife_variances(contrasts)
    return spread_from_variance(centres, variance, df, contrasts.risks)


def splits_differ_more(contrasts: Contrasts, found: Inference) -> np.ndarray:
    """Whether the splits' risks vary more than their rows explain, as when fits or whole folds differ."""
    of_splits = corrected_t(contrasts)
    level = 0.05
    if contrasts.jackknife.repeats == 1 and contrasts.design.kind == "folds":
        # No repeats show how the fits vary, so a milder excess counts. A score's pseudo-values overstate its
        # variance on small folds, which covers that.
        level = 0.2 if contrasts.design.loss.by_row else 0.01
    chance = special.chdtri(of_splits.df, level) / of_splits.df
    _, explained = _jackknife_variances(contrasts)
    return np.square(of_splits.se) > chance * np.where(np.isnan(found.se), 0, explained)


def _jackknife_variances(contrasts: Contrasts) -> tuple[np.ndarray, np.ndarray]:
    """The variance to use, and Nadeau and Bengio's if the splits' risks varied only as their rows explain."""
    of_units, of_cells, repeats = contrasts.jackknife
    if contrasts.design.kind == "holdout":
        return of_units, of_units
    ratio = contrasts.test_over_train
    corrected = (1 + contrasts.risks.shape[1] * ratio) * of_cells
    if repeats == 1:
        return corrected, corrected
    between_repeats = (repeats * of_cells - of_units) * repeats / (repeats - 1)
    least = _LEAST_FOR_TESTS if contrasts.is_paired and not contrasts.design.has_groups else _LEAST_OTHERWISE
    widened = np.maximum(least * of_units, of_units + _INSTABILITY * (1 + 1 / ratio) * between_repeats)
    return np.minimum(widened, corrected), corrected


def wilson(contrasts: Contrasts, level: float) -> Inference:
    rates, rows = contrasts.means, contrasts.row_count
    se = np.sqrt(rates * (1 - rates) / rows)
    low, high = intervals.wilson(np.rint(rates * rows), rows, level)
    return Inference(rates, np.where(se > 0, se, math.nan), low=low, high=high)


def mcnemar(contrasts: Contrasts, level: float) -> Inference:
    rows = contrasts.rows
    only_a, only_b = (rows > 0).sum(axis=1), (rows < 0).sum(axis=1)
    low, high = paired.paired_proportion_limits(only_a, only_b, rows.shape[1], level)
    return Inference(contrasts.means, low=low, high=high, p=paired.mcnemar(only_a, only_b))


def corrected_t(contrasts: Contrasts) -> Spread:
    return intervals.corrected_t(contrasts.risks, contrasts.test_over_train, contrasts.split_shares)


def stratified_t(contrasts: Contrasts) -> Spread:
    return with_hidden(corrected_t(contrasts), contrasts.hidden_variance)


def five_by_two(p_of: Callable[[np.ndarray], np.ndarray], contrasts: Contrasts, level: float) -> Inference:
    """These tests have no interval of their own, so their p-value stands beside the corrected t's limits."""
    return student(corrected_t)(contrasts, level)._replace(p=p_of(contrasts.risks.reshape(-1, 5, 2)))


def replicates(contrasts: RunContrasts) -> Spread:
    return intervals.replicate_spread(contrasts.results.by_replicate(contrasts.all_risks.T).T)


def conservative_z(contrasts: RunContrasts) -> Spread:
    spread = contrasts.spread_of_splits(contrasts.all_risks)
    return with_hidden(spread, contrasts.hidden_variance) if contrasts.design.has_classes else spread


def bates(contrasts: RunContrasts) -> Spread:
    results, rows = contrasts.results, contrasts.all_rows
    weights = np.ones(rows.shape[1]) if results.tested.truth.weights is None else results.tested.truth.weights
    linked = results.data.units
    groups = np.arange(len(weights)) if linked is None else linked[results["sample_row"]]
    spans = list(results.tested.spans())[results.main]
    # With groups or weights, the variance of a mean is the cluster estimate, restated per independent unit.
    units = np.array([count_distinct(groups[span]) for span in spans])
    errors = [intervals.cluster_t(rows[:, span], groups[span], weights[span]).se for span in spans]
    variances = np.nan_to_num(np.square(errors)).T * units
    owners = np.repeat(results["replicate"], results["n_test"])
    inner = (intervals.sums_by(owners, rows * weights) / np.bincount(owners, weights))[:, 1:]
    is_inner = owners > 0
    copies = owners[is_inner] * (groups.max() + 1) + groups[is_inner]
    pooled = intervals.cluster_t(rows[:, is_inner], copies, weights[is_inner])
    repeats = results["repeat"][results.main].max() + 1
    shape = len(rows), repeats, -1
    return strict.bates(
        inner.reshape(shape),
        pooled.se * math.sqrt(pooled.df + 1),
        contrasts.risks.reshape(shape),
        variances.reshape(shape),
        units.reshape(repeats, -1),
        int(units.sum() / repeats),
    )


def resampled(contrasts: RunContrasts) -> Spread:
    results, variation = contrasts.results, contrasts.results.variation
    truth, units = results.tested.truth, variation.drawn_together
    if contrasts.design.loss.by_row:
        rows = contrasts.rows
        scores = resampled_scores(
            lambda drawn: truth.take(drawn).mean(rows[:, drawn]), units, variation.seed, variation.draw_count
        )
    else:
        # All columns meet the same draws, so each is scored once however many pairs it is in.
        by_column = [results.drawn_risks(contrasts.scored, slab) for slab in contrasts.slabs()]
        if any(each is None for each in by_column):
            return _as_first_found(contrasts, count_distinct(units))
        scores = contrasts.combine(np.vstack(by_column))  # type: ignore[arg-type]
    spread = intervals.spread_of_draws(scores, count_distinct(units))
    # Resampling rows misses how the fits vary. This is the corrected t's allowance for one pass of k-fold.
    return spread if results.kind == "holdout" else spread._replace(se=spread.se * math.sqrt(2))


def resampled_by_class(contrasts: RunContrasts) -> Spread:
    """A score of one class rests on that class's rows, so they set the small-sample corrections."""
    spread, rows = resampled(contrasts), max(contrasts.rarest_class, _FEWEST_OF_A_CLASS)
    return Spread(spread.centre, spread.se * math.sqrt(rows / (rows - 1)), min(spread.df, rows - 1))


def _as_first_found(contrasts: RunContrasts, units: int) -> Spread:
    """A run that holds no draws, and not the means to make them, may still hold the error itself."""
    metadata, name = contrasts.results.metadata, contrasts.design.loss.name
    if contrasts.is_paired:
        raise InputError(
            f"compare must score {name!r} again on resampled rows, and the run lacks what that takes. Pass a "
            "score of your own again as loss=, on a run made with keep='predictions'."
        )
    found = metadata.risks if name == metadata.losses[0].name else None
    errors = [(found and found[column]["se"]) or math.nan for column in contrasts.columns]
    return Spread(contrasts.means, contrasts.combine(np.array(errors)), units - 1)


def left_out(
    blend: Callable[[float, float, float], float] | None, contrasts: RunContrasts, level: float
) -> Inference:
    """The out-of-bag risk, or its `blend` with the full fit's training risk and no-information risk."""
    results, scored, columns = contrasts.results, contrasts.scored, contrasts.columns
    if not scored.facts.by_row:
        return Inference(contrasts.means)
    weights = results.tested.truth.weights
    losses = results.row_losses(scored, columns)
    risks = [out_of_bag.out_of_bag(each, results["sample_row"], weights) for each in losses]
    if blend is not None:
        full = SchemeResults(results.stored, "apparent", results.data)
        if scored.is_stored:
            place = full["loss"].tolist().index(scored.facts.name)
            apparent, chance = full["risk"][place, 0, columns], full["no_information"][place, columns]
        else:
            assert scored.loss is not None
            truth, outputs = full.tested.truth, full.outputs(columns)
            apparent, chance = scored.loss.risks(truth, outputs), no_information(scored.loss, truth, outputs)
        risks = list(map(blend, apparent ** (2 if scored.facts.rooted else 1), risks, chance))
    return Inference(contrasts.combine(np.sqrt(risks) if scored.facts.rooted else np.array(risks)))
