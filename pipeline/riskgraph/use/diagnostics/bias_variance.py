"""Each candidate's risk, split into bias, variance and what no model can remove."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from riskgraph.compute.planning.study import MAX_FITS
from riskgraph.conclude.stats import bias_variance as kernels
from riskgraph.conclude.stats.bias_variance import Term
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.targets import SURVIVAL
from riskgraph.describe.losses.base import Outputs, RowLoss
from riskgraph.describe.problems.base import Problem
from riskgraph.errors import check_choice, check_count, listed, refuse
from riskgraph.keep.results.metadata import DiagnosticDetails
from riskgraph.use.diagnostics.diagnostic import figure
from riskgraph.use.diagnostics.kinds import TERM_WORDS, BiasVariance
from riskgraph.use.diagnostics.planning import (
    unselected,
)
from riskgraph.use.diagnostics.points import spread_of_rows
from riskgraph.use.diagnostics.running import Conclusion, Fits, PlannedDiagnostic, diagnose
from riskgraph.use.diagnostics.training_samples import TrainingSamples, fresh, resampled

# It takes a function that gives one candidate's outputs for each sample.
Decompose = Callable[[Callable[[int], Outputs]], dict[str, Term]]
_SQUARES, _COUNTS = ("squared", "integrated_brier"), ("zero_one", "hamming")
_MOST_READ = 8


def bias_variance(
    data: Data | Problem,
    models: Any = None,
    *,
    samples: int = 50,
    estimate: Any = None,
    rows: int | None = None,
    test_rows: int | None = None,
    design: Any = None,
    loss: str | None = None,
    method: str | None = None,
    seed: int = 0,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    progress: bool | None = None,
) -> BiasVariance:
    """Find out whether a model is wrong on average or unstable, by fitting it on many training samples.

    On data, the samples are bootstrap samples of the training rows, and bias cannot be told from noise.
    On a problem, whose truth is known, they are drawn afresh and noise gets a term of its own.

    Parameters
    ----------
    data : Data or Problem
        The rows, or one of `rg.problems`.
    models : Any
        As in `evaluate`. Every candidate is decomposed; none is selected.
    samples : int, default 50
        The number of training samples.
    estimate : scheme, optional
        On data: which rows train and which are tested. By default `Holdout(0.3)`.
    rows : int, optional
        On a problem: the rows in each training sample.
    test_rows : int, optional
        On a problem: the rows to test on.
    design : array, optional
        On a problem, in place of `rows`: fixed inputs. Each sample draws new targets for them, and the
        models are tested on the same inputs.
    loss : "squared", "zero_one", "hamming" or "integrated_brier", optional
        It follows from the target. With several targets, each term is the mean over them.
    method : "domingos" or "kohavi_wolpert", optional
        How "zero_one" or "hamming" is decomposed. By default "domingos".
    seed, fit_params, max_fits, store, client, timeout, share, cache, progress : Any
        As in `evaluate`.

    Returns
    -------
    BiasVariance
        Each candidate's terms, with a `reading` in words, a `table()` and a `plot()`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> data = rg.Data(*load_iris(return_X_y=True))
    >>> terms = rg.bias_variance(data, DecisionTreeClassifier(), samples=5).table().iloc[0]
    >>> bool(np.isclose(terms["bias_plus_noise"] + terms["variance"], terms["risk"]))
    True
    """
    return diagnose(plan_bias_variance, locals())


def plan_bias_variance(
    data: Data | Problem,
    models: Any,
    *,
    samples: int,
    method: str | None,
    estimate: Any = None,
    rows: Any = None,
    test_rows: Any = None,
    design: Any = None,
    **options: Any,
) -> PlannedDiagnostic:
    check_count("samples", samples, 3, "samples=50")
    options["loss"] = _checked_loss(options.get("loss"), data)
    problem = data if isinstance(data, Problem) else None
    unused = {"estimate": estimate} if problem else {"rows": rows, "test_rows": test_rows, "design": design}
    for name, value in unused.items():
        if value is not None:
            rule = f"left out on {'a problem' if problem else 'data'}"
            raise refuse(name, rule, value, "Data takes estimate; a problem takes rows or design.")
    if isinstance(data, Problem):
        drawn = fresh(data, unselected(models), samples, rows, design, test_rows, options)
    else:
        drawn = resampled(data, unselected(models), samples, estimate, options)
    plan, study = drawn.plan, drawn.plan.study
    if (loss := study.losses[0].name) in _SQUARES:
        if method is not None:
            raise refuse("method", f"left out for the {loss} loss", method, "It has only one decomposition.")
        method = "squared"
    elif loss in _COUNTS:
        method = "domingos" if method is None else method
        check_choice("method", method, ("domingos", "kohavi_wolpert"))
    else:
        raise refuse("the task", "classification or regression", study.table.kind.name, "Name a target.")
    decompose = _decomposer(drawn, problem, method)

    def conclude(fits: Fits) -> Conclusion:
        found = {
            candidate.label: decompose(partial(drawn.outputs, fits, column))
            for column, candidate in zip(fits.candidates, study.candidates.all, strict=True)
            if not fits.has_failed(column)
        }
        constant = Outputs.of_constant([study.table.truth], len(drawn.positions))
        terms = list(next(iter(found.values())) if found else decompose(lambda _: constant))
        labels = [candidate.label for candidate in study.candidates.all]
        coordinates = {"model": labels, "term": terms, "row": study.table.order[drawn.positions]}
        return Conclusion(
            _variables(drawn, [found.get(label) for label in labels], len(terms), design is not None),
            {name: (name, values) for name, values in coordinates.items()},
            [*_reading(found), _caveat(drawn, problem, method)],
        )

    details = DiagnosticDetails(title="Bias and variance", method=method, samples=int(samples))
    return PlannedDiagnostic(BiasVariance, details, plan, conclude, holds_out=problem is None)


def _checked_loss(loss: Any, data: Any) -> Any:
    if loss is None and isinstance(data, Data) and SURVIVAL.takes(data.y):
        return SURVIVAL.probability_loss
    if loss is not None and not (isinstance(loss, str) and loss in (*_SQUARES, *_COUNTS)):
        rule = f"one that can be decomposed, as a sum of squares or of errors: {listed(_SQUARES + _COUNTS)}"
        raise refuse("loss", rule, loss, "Leave it out, and it follows from the target.")
    return loss


def _decomposer(drawn: TrainingSamples, problem: Problem | None, method: str) -> Decompose:
    if not drawn.truth.kind.has_one_value:
        return partial(_over_an_axis, drawn, method)
    kernel = _kernel(drawn, problem, method)
    return lambda outputs: kernel(np.array([outputs(each).prediction[0] for each in range(drawn.count)]))


def _over_an_axis(drawn: TrainingSamples, method: str, outputs: Callable[[int], Outputs]) -> dict[str, Term]:
    """For a loss that is a mean over several targets, or over the horizons of a survival curve."""
    truth, loss = drawn.truth, drawn.plan.study.losses[0]

    def predictions(sample: int) -> np.ndarray:
        return getattr(outputs(sample), loss.facts.needs)[0]

    def losses(values: np.ndarray) -> np.ndarray:
        if loss.name == "hamming":  # which for a share of the votes is Kohavi and Wolpert's bias²
            return np.square(values - truth.values).mean(axis=1)
        assert isinstance(loss, RowLoss)
        return loss.function(truth, Outputs(values[None], values[None]))[0]

    kernel = kernels.about_the_vote if method == "domingos" else kernels.about_the_mean
    return kernel(predictions, drawn.count, losses, weights=truth.weights)


def _kernel(
    drawn: TrainingSamples, problem: Problem | None, method: str
) -> Callable[[np.ndarray], dict[str, Term]]:
    truth = drawn.truth
    if problem is None:
        observed = getattr(kernels, method)
        return lambda predictions: observed(predictions, truth.values, weights=truth.weights)
    conditional = problem.conditional(drawn.plan.study.table.source.take(drawn.positions))
    if problem.classes is None:
        return lambda predictions: kernels.squared_known(predictions, *conditional)
    # The samples may lack a rare class of the problem.
    codes = np.array([problem.classes.tolist().index(label) for label in truth.class_names])
    known = kernels.domingos_known if method == "domingos" else kernels.kohavi_wolpert_known
    return lambda predictions: known(codes[predictions], conditional)


def _variables(
    drawn: TrainingSamples, found: list[dict[str, Term] | None], terms: int, is_fixed: bool
) -> dict[str, Any]:
    table, positions = drawn.plan.study.table, drawn.positions
    weights = drawn.truth.weights
    figures = np.full((4, len(found), terms), np.nan)
    by_row = np.full((len(found), terms, len(positions)), np.nan)
    for model, each in enumerate(found):
        for number, term in enumerate(each.values() if each else ()):
            is_certain = is_fixed or np.allclose(term.rows, term.mean, rtol=1e-9, atol=0)
            of_rows = 0.0 if is_certain else spread_of_rows(table, positions, term.rows, weights).se
            figures[:, model, number] = term.mean, term.se, term.corrected, of_rows
            by_row[model, number] = term.rows
    names = ("value", "se", "corrected", "se_rows")
    variables = {name: (("model", "term"), values) for name, values in zip(names, figures, strict=True)}
    return {**variables, "by_row": (("model", "term", "row"), by_row)}


def _reading(found: dict[str, dict[str, Term]]) -> list[str]:
    if not found:
        return ["No reading, since every candidate had a fit that failed."]
    lowest = sorted(found, key=lambda label: found[label]["risk"].mean)[:_MOST_READ]
    lines = [f"{label}: {_verdict(terms)}" for label, terms in found.items() if label in lowest]
    if len(found) > _MOST_READ:
        lines.insert(0, f"Of {len(found)} candidates, these {_MOST_READ} have the lowest risk.")
    return lines


def _verdict(terms: dict[str, Term]) -> str:
    *fixed, name, _, _ = terms
    bias, variance, risk = terms[name], terms["variance"], terms["risk"].mean
    parts = " + ".join(
        f"{figure(term.mean)} ({TERM_WORDS.get(n, n)})" for n, term in list(terms.items())[:-1]
    )
    total = f"risk {figure(risk)} = {parts}."
    low, high = (term.mean if np.isnan(term.corrected) else term.corrected for term in (bias, variance))
    is_clear = abs(high - low) > 2 * (bias.se + variance.se)
    if risk == 0 or (fixed and low + high < 0.05 * risk):
        return f"{total} Little is left to gain."
    if not is_clear:
        return f"{total} Neither {TERM_WORDS.get(name, name)} nor variance is clearly the larger."
    if high > low:
        return f"{total} Variance is the larger: more rows, a simpler model or averaging should help."
    if name in ("bias2", "bias") and "noise" not in terms:
        return f"{total} Bias is the larger: a richer model should help more than further rows."
    if fixed:
        return f"{total} Bias² is the larger, but by this method even the Bayes model has some."
    return f"{total} Variance is the smaller part; a richer model helps only if the rest is bias, not noise."


def _caveat(drawn: TrainingSamples, problem: Problem | None, method: str) -> str:
    sentences = [f"From {drawn.source}, tested on {len(drawn.positions):,} rows."]
    if problem is None:
        sentences.append(
            "On real data bias cannot be told from noise. A bootstrap sample holds about 63% of the distinct "
            "rows, so the risk tends to exceed that of a fit on all of them."
        )
    if (targets := drawn.truth.targets) is not None:
        sentences.append(f"Each term is the mean over the {len(targets):,} targets.")
    sentences.append("The standard errors cover the draw of the samples, and not that of the test rows.")
    if method == "domingos":
        sentences.append("Variance is net: where the usual prediction is wrong, varying lowers the risk.")
    elif problem is not None and method == "kohavi_wolpert":
        sentences.append("Kohavi and Wolpert's noise is less than the residual error.")
    return " ".join(sentences)
