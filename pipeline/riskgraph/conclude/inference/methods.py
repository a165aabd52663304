"""The table of interval methods, and the choice among them. To add a method, add a row."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from riskgraph.conclude.inference import formulas
from riskgraph.conclude.inference.contrast import CELLS_IN_BATCH, Contrasts, Design
from riskgraph.conclude.inference.formulas import Inference, in_time_order, student
from riskgraph.conclude.inference.rescaling import rescaled
from riskgraph.conclude.inference.variance import hides_more_than_shown
from riskgraph.conclude.stats import intervals, out_of_bag, paired
from riskgraph.errors import InputError, check_choice, listed, refuse
from riskgraph.keep.results.scheme_results import SchemeResults
from riskgraph.keep.results.score_variation import MOST_DRAWS

Purpose = Literal["estimate", "compare"]


@dataclass(frozen=True)
class Method:
    """One way to an interval or a test.

    `applies` says for which designs it is valid, and `needs` says the same to a user who asks for it in vain.
    `compute` takes `Contrasts` and a level. `citation` names it in a report's paragraph of methods.
    """

    name: str
    applies: Callable[[Design], bool]
    needs: str
    compute: Callable[[Any, float], Inference]
    citation: str
    # The only one of `estimate` and `compare` that offers it.
    only_for: Purpose | None = None
    # Whether it reads every tested row, so that fewer contrasts fit in memory at once.
    reads_rows: bool = False
    # Whether its `centre` is reported in place of the mean of the splits.
    corrects_risk: bool = False
    # Whether its `spread` is the distribution behind its p-value, as the probabilities of a margin require.
    has_posterior: bool = True
    # The row that takes its place as the default when a margin is given.
    with_margin: str | None = None
    # The row that may replace it as the default, and a test of its findings for the contrasts where it does.
    gives_way: tuple[str, Callable[[Contrasts, Inference], np.ndarray]] | None = None
    # Whether `estimate` offers it with limits that respect the loss's range and skew, as its name and "+".
    can_rescale: bool = False
    # Whether it reads each column's rows once, so that a pair costs no more memory than its splits do.
    sums_rows: bool = False
    # Whether it may set a nightly job's limit, which must be the same in every release.
    is_textbook: bool = True


_ERROR_COUNT = "one hold-out of independent, unweighted rows, and the 0-1 loss"
_SERIES = "rows in time order, and each row's loss or its part in a score"
_SPLITS = "several splits, each with a risk of its own"
_BLENDS = "Bootstrap(n), and a loss of rows with a target"
_FIVE_BY_TWO = "KFold(2, repeats=5)"


def _can_blend(design: Design) -> bool:
    return design.kind == "out_of_bag" and design.loss.by_row and design.has_target


def _can_jackknife(design: Design) -> bool:
    is_plain = design.kind in ("holdout", "folds", "subsample") or (
        design.kind == "bates" and (design.loss.rooted or not design.loss.by_row)
    )
    return design.has_rows and is_plain and not design.is_series


# The default is the first row that applies. A rescaled method stands just before its plain one.
_TABLE = (
    Method(
        ".632+",
        applies=_can_blend,
        needs=_BLENDS,
        compute=partial(formulas.left_out, out_of_bag.point_632_plus),
        citation="the .632+ estimator (Efron and Tibshirani, 1997)",
        only_for="estimate",
        reads_rows=True,
        corrects_risk=True,
        has_posterior=False,
    ),
    Method(
        ".632",
        applies=_can_blend,
        needs=_BLENDS,
        compute=partial(formulas.left_out, lambda apparent, oob, _: out_of_bag.point_632(apparent, oob)),
        citation="the .632 estimator (see Efron and Tibshirani, 1997)",
        only_for="estimate",
        reads_rows=True,
        corrects_risk=True,
        has_posterior=False,
    ),
    Method(
        "out_of_bag",
        applies=lambda d: d.kind == "out_of_bag",
        needs="Bootstrap(n)",
        compute=partial(formulas.left_out, None),
        citation="the out-of-bag mean",
        only_for="estimate",
        reads_rows=True,
        corrects_risk=True,
        has_posterior=False,
    ),
    Method(
        "bootstrap",
        applies=lambda d: d.kind == "replicates",
        needs="Bootstrap(n, scheme)",
        compute=student(formulas.replicates),
        citation="the standard deviation of the bootstrap replicates",
    ),
    Method(
        "wilson",
        applies=lambda d: d.is_error_count,
        needs=_ERROR_COUNT,
        compute=formulas.wilson,
        citation="Wilson's score method",
        only_for="estimate",
        has_posterior=False,
    ),
    Method(
        "mcnemar",
        applies=lambda d: d.is_error_count,
        needs=_ERROR_COUNT,
        compute=formulas.mcnemar,
        citation="McNemar's exact test",
        only_for="compare",
        reads_rows=True,
        has_posterior=False,
    ),
    Method(
        "jackknife_t",
        applies=_can_jackknife,
        needs="folds or subsamples, or a hold-out and a loss of rows; and the rows' part in the risk at hand",
        compute=student(formulas.jackknife_t),
        citation="a t statistic with a jackknife variance over the tested rows or groups (see Bayle et al., "
        "2020), widened for shared training rows by at most Nadeau and Bengio's (2003) correction",
        gives_way=("corrected_t", formulas.splits_differ_more),
        can_rescale=True,
        sums_rows=True,
        is_textbook=False,
    ),
    Method(
        "t",
        applies=lambda d: d.goes_by_rows and not d.has_time and not d.has_groups,
        needs="one hold-out of independent rows, and a loss of rows",
        compute=student(lambda c: intervals.row_t(c.rows, c.row_shares)),
        citation="Student's t on the test rows",
        reads_rows=True,
    ),
    Method(
        "cluster_t",
        applies=lambda d: d.goes_by_rows and not d.has_time and d.has_groups,
        needs="one hold-out of groups, and a loss of rows",
        compute=student(lambda c: intervals.cluster_t(c.rows, c.groups, c.row_shares)),
        citation="Student's t with a variance clustered by group",
        reads_rows=True,
    ),
    Method(
        "backtest_t",
        applies=lambda d: d.is_series and d.has_split_risks and not d.loss.by_row,
        needs="Sequential, and a score of each split",
        compute=student(formulas.backtest_t),
        citation="a t statistic with a cosine estimate of the long-run variance of the jackknife's "
        "pseudo-values, or where the splits differ more, Nadeau and Bengio's (2003) variance",
        can_rescale=True,
        reads_rows=True,
        is_textbook=False,
    ),
    Method(
        "long_run",
        applies=lambda d: d.is_series,
        needs=_SERIES,
        compute=student(lambda c: intervals.long_run_t(*in_time_order(c))),
        citation="a t statistic with an equal-weighted cosine estimate of the long-run variance",
        gives_way=("persistent_t", formulas.outlasts_cosines),
        can_rescale=True,
        only_for="estimate",
        reads_rows=True,
    ),
    Method(
        "diebold_mariano",
        applies=lambda d: d.is_series,
        needs=_SERIES,
        compute=student(lambda c: intervals.long_run_t(*in_time_order(c))),
        citation="Diebold and Mariano's (1995) test with a cosine estimate of long-run variance",
        gives_way=("persistent_t", formulas.outlasts_cosines),
        only_for="compare",
        reads_rows=True,
    ),
    Method(
        "persistent_t",
        applies=lambda d: d.is_series,
        needs=_SERIES,
        compute=student(formulas.persistent_t),
        citation="a t statistic with a cosine estimate of the long-run variance, on as few cosines as the "
        "losses' fitted autocorrelation requires",
        can_rescale=True,
        reads_rows=True,
        is_textbook=False,
    ),
    Method(
        "bartlett",
        applies=lambda d: d.is_series,
        needs=_SERIES,
        compute=student(lambda c: intervals.bartlett_t(*in_time_order(c))),
        citation="a t statistic with Bartlett's kernel estimate of the long-run variance",
        reads_rows=True,
    ),
    Method(
        "resampled_by_class",
        applies=lambda d: (
            d.kind == "holdout" and d.has_classes and d.loss.about_positive and not d.loss.by_row
        ),
        needs="one hold-out, and a score of the positive class",
        compute=student(formulas.resampled_by_class),
        citation="a bootstrap of the test rows, with the degrees of freedom of the rarest class",
        only_for="compare",
        reads_rows=True,
    ),
    Method(
        "resampled",
        applies=lambda d: not d.has_split_risks and not d.is_bootstrap,
        needs="one hold-out, or a score that is pooled over splits",
        compute=student(formulas.resampled),
        citation="a bootstrap of the test rows",
        can_rescale=True,
        reads_rows=True,
    ),
    Method(
        "conservative_z",
        applies=lambda d: d.kind == "conservative_z" and not d.is_pooled,
        needs="estimate=ConservativeZ()",
        compute=student(formulas.conservative_z),
        citation="the conservative Z method (Nadeau and Bengio, 2003)",
        can_rescale=True,
    ),
    Method(
        "bates",
        applies=lambda d: d.kind == "bates" and d.loss.by_row and not d.loss.rooted,
        needs="estimate=Bates(), and a loss of rows other than the RMSE",
        compute=student(formulas.bates),
        citation="the nested cross-validation of Bates, Hastie and Tibshirani (2024)",
        can_rescale=True,
        reads_rows=True,
        corrects_risk=True,
    ),
    Method(
        "corrected_t",
        applies=lambda d: d.has_split_risks,
        needs=_SPLITS,
        compute=student(formulas.corrected_t),
        citation="the corrected resampled t statistic (Nadeau and Bengio, 2003)",
        with_margin="bayes",
        gives_way=("stratified_t", lambda c, found: hides_more_than_shown(found.se, c.hidden_variance)),
        can_rescale=True,
    ),
    Method(
        "stratified_t",
        applies=lambda d: d.has_strata,
        needs="classes, and several shuffled splits, each with a risk of its own",
        compute=student(formulas.stratified_t),
        citation="the corrected t with the class shares' variance added, where strata hid it",
        can_rescale=True,
    ),
    Method(
        "wald",
        applies=lambda d: d.is_one_pass and d.loss.by_row and not d.has_groups,
        needs="one pass of k-fold or leave-one-out on independent rows, and a loss of rows",
        compute=student(lambda c: intervals.wald(c.rows, c.row_shares)),
        citation="the normal interval on the cross-validated losses of the rows (Bayle et al.)",
        reads_rows=True,
    ),
    Method(
        "bayes",
        applies=lambda d: d.has_split_risks,
        needs=_SPLITS,
        compute=student(formulas.corrected_t),
        citation="the Bayesian correlated t test (Benavoli et al., 2017)",
        only_for="compare",
    ),
    Method(
        "5x2_f",
        applies=lambda d: d.is_five_by_two,
        needs=_FIVE_BY_TWO,
        compute=partial(formulas.five_by_two, paired.five_by_two_f),
        citation="Alpaydin's combined 5×2 cross-validation F test",
        only_for="compare",
        has_posterior=False,
    ),
    Method(
        "5x2_t",
        applies=lambda d: d.is_five_by_two,
        needs=_FIVE_BY_TWO,
        compute=partial(formulas.five_by_two, lambda risks: paired.five_by_two_t(risks).p_value()),
        citation="Dietterich's 5×2 cross-validation t test",
        only_for="compare",
        has_posterior=False,
    ),
)


def _with_rescaled(method: Method) -> list[Method]:
    if not method.can_rescale:
        return [method]
    changes: dict[str, Any] = {
        "name": f"{method.name}+",
        "compute": partial(rescaled, method.compute),
        "gives_way": method.gives_way and (f"{method.gives_way[0]}+", method.gives_way[1]),
    }
    return [replace(method, only_for="estimate", sums_rows=True, is_textbook=False, **changes), method]


METHODS = {each.name: each for method in _TABLE for each in _with_rescaled(method)}


def choose_methods(
    design: Design,
    purpose: Purpose,
    name: str | None = None,
    *,
    needs_posterior: bool = False,
    scheme: str | None = None,
    textbook: bool = False,
) -> list[Method]:
    """The method of that name; or else the default, and then the one that it may give way to.

    `scheme` is its text, for the refusal of a method that does not apply. A `textbook` default is one of the
    methods that are `is_textbook`.
    """
    offered = [method for method in METHODS.values() if method.only_for in (None, purpose)]
    valid = [each for each in offered if each.applies(design) and (each.has_posterior or not needs_posterior)]
    if not valid:
        raise InputError(
            "compare needs a scheme that has a paired test, and out-of-bag estimates have none. "
            "Run the study with estimate=KFold(5, repeats=2)."
        )
    if name is None:
        # On a hold-out of plain rows the jackknife is Student's t, which is known by that name.
        textbook |= purpose == "compare" and METHODS["t"].applies(design)
        valid = [each for each in valid if each.is_textbook or not textbook]
        default = valid[0]
        if needs_posterior and purpose == "compare" and default.with_margin:
            default = replace(METHODS[default.with_margin], gives_way=default.gives_way)
        other = METHODS[default.gives_way[0]] if default.gives_way else None
        return [default, *[other] * (other in valid)]  # type: ignore[list-item]
    check_choice("method", name, [method.name for method in offered])
    if needs_posterior and not METHODS[name].has_posterior:
        raise refuse("method", "one with a posterior, beside a margin", name, "Leave the method out.")
    if METHODS[name] not in valid:
        raise InputError(
            f"method must be valid for {scheme} with this data and the loss {design.loss.name!r}; got "
            f"{name!r}, which needs {METHODS[name].needs}. Use {listed(method.name for method in valid)}."
        )
    return [METHODS[name]]


@np.errstate(all="ignore")
def infer(contrasts: Contrasts, methods: list[Method], level: float) -> tuple[Inference, np.ndarray]:
    """Applies the first of the `methods`, and the second to the contrasts where the first gives way.

    It gives arrays shaped (contrast,): the findings, and the place of the method that gave them.
    """
    found = methods[0].compute(contrasts, level)
    used = np.zeros(len(found.centre), dtype=int)
    found = Inference(*(np.full(len(used), each) for each in found))
    if (
        len(methods) > 1
        and methods[0].gives_way
        and (is_taken := methods[0].gives_way[1](contrasts, found)).any()
    ):
        pairs = zip(methods[1].compute(contrasts, level), found, strict=True)
        found, used[is_taken] = Inference(*(np.where(is_taken, *pair) for pair in pairs)), 1
    return found, used


def cells_of_a_contrast(
    results: SchemeResults, design: Design, methods: list[Method], is_paired: bool
) -> int:
    """How many numbers these methods hold for each contrast."""
    reads_rows = any(
        each.reads_rows or (each.sums_rows and design.has_rows and not is_paired) for each in methods
    )
    if not design.is_pooled and not reads_rows:
        return len(results["n_test"])
    # A score is computed for each column, and only its draws are held for each contrast.
    return int(results["n_test"].sum()) if design.loss.by_row or design.has_rows else MOST_DRAWS


def batches(
    places: np.ndarray, results: SchemeResults, design: Design, methods: list[Method], is_paired: bool
) -> list[np.ndarray]:
    """Divides `places` into parts whose contrasts fit in memory together."""
    size = math.ceil(CELLS_IN_BATCH / cells_of_a_contrast(results, design, methods, is_paired))
    return [places[start : start + size] for start in range(0, len(places), size)]
