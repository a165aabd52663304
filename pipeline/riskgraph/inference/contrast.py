"""The uncertainty of one model's risk, or of two models' difference, by each method that a scheme allows."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from riskgraph.errors import InputError, check_choice, listed
from riskgraph.inference.stratification import hidden_variance, hides_more_than_shown, with_hidden
from riskgraph.results.scheme_results import SchemeResults, Scored
from riskgraph.stats import intervals, strict
from riskgraph.stats.spread import ROUNDING, Spread

_ROWS_RESAMPLED = 10_000_000


class Contrast:
    """Column `a`, or `a` less `b`. One model's RMSE is handled as its square; its limits are then rooted."""

    def __init__(self, results: SchemeResults, scored: Scored, a: int, b: int | None = None) -> None:
        self.results, self.scored = results, scored
        self.columns = [a] if b is None else [a, b]
        self.is_squared = scored.facts.rooted and b is None and results.kind != "replicates"
        risks = scored.risks[:, self.columns] ** (2 if self.is_squared else 1)
        with np.errstate(invalid="ignore"):
            self.risks = _contrast(risks.T)

    @cached_property
    def losses(self) -> np.ndarray:
        return self.results.row_losses(self.scored, self.columns)

    @cached_property
    def all_rows(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            rows = _contrast(self.losses)
        if self.scored.facts.rooted and len(self.columns) == 2:
            # a − b = (a² − b²) / (a + b), so these average to the difference of the splits' RMSEs.
            totals = np.repeat(self.scored.risks[:, self.columns].sum(axis=1), self.results["n_test"])
            rows = np.divide(rows, totals, out=np.zeros_like(rows), where=totals != 0)
        weights = self.results.tested.truth.weights
        return rows if weights is None else np.where(weights > 0, rows, 0)

    @property
    def rows(self) -> np.ndarray:
        return self.all_rows[self.results.main_samples]

    def spread(self, method: str) -> Spread:
        return SPREADS[method](self)

    @cached_property
    def hidden_variance(self) -> float:
        """What the classes' shares add to the variance of the risk, less what the splits show of that."""
        results = self.results
        with np.errstate(invalid="ignore"):
            effects = _contrast(results.class_effects(self.scored, self.columns))
        return hidden_variance(
            effects,
            results.data.truth,
            results.data.get("group"),
            results.tested,
            lambda by_split: _of_splits(results, by_split, results.kind),
        )

    def default(self, method: str, valid: list[str]) -> str:
        """`method`, unless stratified splits hide more variance from it than they show."""
        if method not in ("corrected_t", "bayes") or "stratified_t" not in valid:
            return method
        is_hidden = hides_more_than_shown(self.spread("corrected_t"), self.hidden_variance)
        return "stratified_t" if is_hidden else method


def _contrast(values: np.ndarray) -> np.ndarray:
    return values[0] if len(values) == 1 else values[0] - values[1]


def valid_spreads(results: SchemeResults, scored: Scored) -> list[str]:
    """The default first."""
    data, by_row = results.data, scored.facts.by_row
    if results.kind in ("out_of_bag", "replicates"):
        return ["bootstrap"] if results.kind == "replicates" else []
    if results.kind == "holdout":
        of_rows = "long_run" if "time" in data else "cluster_t" if "group" in data else "t"
        return [of_rows, *["bartlett"] * ("time" in data), "resampled"] if by_row else ["resampled"]
    if results.kind == "sequential" and by_row:
        return ["long_run", "bartlett", "corrected_t"]
    if scored.is_pooled:
        return ["corrected_t"] if by_row else ["resampled"]
    if results.kind == "conservative_z" or (results.kind == "bates" and by_row and not scored.facts.rooted):
        return [results.kind, "corrected_t"]
    is_one_pass = results.kind == "folds" and not results["repeat"].any() and "group" not in data
    has_strata = "class" in data and results.kind in ("folds", "subsample")
    return ["corrected_t", *["stratified_t"] * has_strata, *["wald"] * (is_one_pass and by_row)]


_SUITS = {
    "t": "one hold-out of independent rows, and a loss of rows",
    "wilson": "one hold-out of independent, unweighted rows, and the 0-1 loss",
    "mcnemar": "one hold-out of independent, unweighted rows, and the 0-1 loss",
    "cluster_t": "one hold-out of groups, and a loss of rows",
    **dict.fromkeys(("long_run", "diebold_mariano", "bartlett"), "rows in time order, and a loss of rows"),
    "stratified_t": "classes, and several shuffled splits, each with a risk of its own",
    "resampled": "one hold-out, or a score that is pooled over splits",
    "corrected_t": "several splits, each with a risk of its own",
    "wald": "one pass of k-fold or leave-one-out on independent rows, and a loss of rows",
    "bootstrap": "Bootstrap(n, scheme)",
    "conservative_z": "estimate=ConservativeZ()",
    "bates": "estimate=Bates(), and a loss of rows other than the RMSE",
    "out_of_bag": "Bootstrap(n)",
    **dict.fromkeys((".632", ".632+"), "Bootstrap(n), and a loss of rows with a target"),
    **dict.fromkeys(("5x2_t", "5x2_f"), "KFold(2, repeats=5)"),
    "bayes": "several splits, each with a risk of its own",
}


def check_method(
    method: str | None, valid: list[str], known: list[str], results: SchemeResults, scored: Scored
) -> str:
    if method is None:
        return valid[0]
    check_choice("method", method, known)
    if method not in valid:
        raise InputError(
            f"method must be valid for {results.metadata.estimate} with this data and the loss "
            f"{scored.facts.name!r}; got {method!r}, which needs {_SUITS[method]}. Use {listed(valid)}."
        )
    return method


def is_error_count(results: SchemeResults, scored: Scored) -> bool:
    """Whether the risk is a count of errors among independent rows."""
    is_plain = not any(name in results.data for name in ("group", "time", "weight"))
    return results.kind == "holdout" and is_plain and scored.facts.name in ("zero_one", "accuracy")


def _test_over_train(results: SchemeResults) -> float:
    return float(results["n_test"][results.main].mean() / results["n_train"][results.main].mean())


def _of_splits(results: SchemeResults, risks: np.ndarray, method: str) -> Spread:
    if method != "conservative_z":
        return intervals.corrected_t(risks[results.main], _test_over_train(results), results.shares)
    means = np.bincount(results["replicate"], risks) / np.bincount(results["replicate"])
    centre = np.average(risks[results.main], weights=results.shares)
    return strict.conservative_z([centre], means[1:].reshape(-1, 2))


def _corrected_t(contrast: Contrast) -> Spread:
    results, tested = contrast.results, contrast.results.tested if contrast.scored.is_pooled else None
    if tested is None:
        return _of_splits(results, contrast.risks, "corrected_t")
    # An RMSE, whose splits' squares are still means of rows.
    weighted = contrast.rows * (1 if tested.truth.weights is None else tested.truth.weights)
    risks = np.add.reduceat(weighted, tested.edges[:-1]) / tested.totals
    return intervals.corrected_t(risks, _test_over_train(results), tested.totals)


def _with_shares(contrast: Contrast, method: str) -> Spread:
    spread = _of_splits(contrast.results, contrast.risks, method)
    if "class" not in contrast.results.data or contrast.hidden_variance <= ROUNDING**2:
        return spread
    return with_hidden(spread, contrast.hidden_variance)


def _shares(contrast: Contrast) -> np.ndarray | None:
    results = contrast.results
    return results.tested.truth.weights if contrast.scored.is_pooled else results.row_shares()


def _in_time(contrast: Contrast, method: Callable[..., Spread]) -> Spread:
    times = contrast.results.sample_times
    order, shares = np.argsort(times, kind="stable"), _shares(contrast)
    return method(contrast.rows[order], times[order], None if shares is None else shares[order])


def _as_first_found(contrast: Contrast) -> Spread:
    """A run holds no user's function, and perhaps no predictions; but it may hold the error itself."""
    results, name = contrast.results, contrast.scored.facts.name
    if len(contrast.columns) > 1:
        raise InputError(
            f"compare must score {name!r} again on resampled rows, and the run lacks what that takes. Pass a "
            "score of your own again as loss=, on a run made with keep='predictions'."
        )
    metadata = results.metadata
    found = metadata.risks if name == metadata.losses[0].name else None
    se = found[contrast.columns[0]]["se"] if found else None
    centre = results.mean(contrast.scored)[contrast.columns[0]]
    return Spread(centre, se or math.nan, len(np.unique(resampling_units(results))) - 1)


def _resampled(contrast: Contrast) -> Spread:
    results, loss = contrast.results, contrast.scored.loss
    if not contrast.scored.facts.by_row and (loss is None or "prediction" not in results.group):
        return _as_first_found(contrast)
    truth = results.tested.truth
    outputs = None if contrast.scored.facts.by_row else results.outputs(contrast.columns)

    def score(positions: np.ndarray) -> float:
        drawn = truth.take(positions)
        if outputs is None or loss is None:
            return float(drawn.mean(contrast.rows[positions]))
        return (
            float(_contrast(loss.risks(drawn, outputs[:, positions]))) if loss.defined_on(drawn) else math.nan
        )

    draws = int(np.clip(_ROWS_RESAMPLED // len(truth), 100, 400))
    spread = intervals.resampled_spread(score, resampling_units(results), results.metadata.seed, draws)
    # Resampling rows misses how the fits vary. This is the corrected t's allowance for one pass of k-fold.
    return spread if results.kind == "holdout" else spread._replace(se=spread.se * math.sqrt(2))


def resampling_units(results: SchemeResults) -> np.ndarray:
    """For each main sample, a code for those that must be drawn with it: its row, group or block of time."""
    if "time" in results.data or results.kind == "sequential":
        points = np.unique(results.sample_times, return_inverse=True)[1]
        return points // max(1, round(math.sqrt(points.max() + 1)))
    return (
        results.of_samples("group")
        if "group" in results.data
        else results["sample_row"][results.main_samples]
    )


def _bates(contrast: Contrast) -> Spread:
    results, rows = contrast.results, contrast.all_rows
    weights = np.ones(len(rows)) if results.tested.truth.weights is None else results.tested.truth.weights
    count, spans = results.main.stop, list(results.tested.spans())
    groups = results.data["group"][results["sample_row"]] if "group" in results.data else np.arange(len(rows))
    # With groups or weights, the variance of a mean is the cluster estimate, restated per independent unit.
    units = np.array([len(np.unique(groups[span])) for span in spans])
    variances = [
        intervals.cluster_t(rows[span], groups[span], weights[span]).se ** 2 for span in spans[:count]
    ]
    variances = np.nan_to_num(variances) * units[:count]
    owners = np.repeat(results["replicate"], results["n_test"])
    inner = (np.bincount(owners, rows * weights) / np.bincount(owners, weights))[1:]
    repeats = results["repeat"][:count].max() + 1
    total = int(units[:count].sum() / repeats)
    is_inner = owners > 0
    copies = owners[is_inner] * (groups.max() + 1) + groups[is_inner]
    pooled = intervals.cluster_t(rows[is_inner], copies, weights[is_inner])
    arrays = [
        np.reshape(each, (repeats, -1)) for each in (inner, contrast.risks[:count], variances, units[:count])
    ]
    return strict.bates(
        arrays[0], pooled.se * math.sqrt(pooled.df + 1), arrays[1], arrays[2], arrays[3], total
    )


SPREADS: dict[str, Callable[[Contrast], Spread]] = {
    "t": lambda e: intervals.row_t(e.rows, _shares(e)),
    "cluster_t": lambda e: intervals.cluster_t(e.rows, e.results.of_samples("group"), _shares(e)),
    "wald": lambda e: intervals.wald(e.rows, _shares(e)),
    "bootstrap": lambda e: intervals.replicate_spread(e.results.by_replicate(e.risks)),
    "long_run": lambda e: _in_time(e, intervals.long_run_t),
    "bartlett": lambda e: _in_time(e, intervals.bartlett_t),
    "stratified_t": lambda e: _with_shares(e, "corrected_t"),
    "corrected_t": _corrected_t,
    "resampled": _resampled,
    "conservative_z": lambda e: _with_shares(e, "conservative_z"),
    "bates": _bates,
}
