"""Each candidate's risk, split into bias, variance and what no model can remove."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.study import MAX_FITS, make_study
from riskgraph.conclude.stats import bias_variance as kernels
from riskgraph.conclude.stats.bias_variance import Term
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import count_rows, stack
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.targets import KINDS
from riskgraph.describe.models.expansion import Conditions, expand, named_models
from riskgraph.describe.problems.base import Problem
from riskgraph.describe.schemes.base import Split
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.errors import InputError, check_choice, check_count, refuse
from riskgraph.estimators.inputs.frames import as_features
from riskgraph.keep.results.metadata import DiagnosticDetails
from riskgraph.use.diagnostics.diagnostic import figure
from riskgraph.use.diagnostics.kinds import TERM_WORDS, BiasVariance
from riskgraph.use.diagnostics.planning import (
    check_fits,
    plain_splits,
    plan_on,
    unselected,
)
from riskgraph.use.diagnostics.points import spread_of_rows
from riskgraph.use.diagnostics.running import Conclusion, Fits, PlannedDiagnostic, diagnose

Decompose = Callable[[np.ndarray], dict[str, Term]]
_MOST_READ = 8
_TEST_ROWS = 2000
_MOST_ROWS = 20_000_000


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
    loss : "squared" or "zero_one", optional
        It follows from the task.
    method : "domingos" or "kohavi_wolpert", optional
        How "zero_one" is decomposed. By default "domingos".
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
    if options.get("loss") is not None:
        check_choice("loss", options["loss"], ("squared", "zero_one"), "one that can be decomposed")
    problem = data if isinstance(data, Problem) else None
    unused = {"estimate": estimate} if problem else {"rows": rows, "test_rows": test_rows, "design": design}
    for name, value in unused.items():
        if value is not None:
            rule = f"left out on {'a problem' if problem else 'data'}"
            raise refuse(name, rule, value, "Data takes estimate; a problem takes rows or design.")
    if isinstance(data, Problem):
        drawn = _fresh(data, unselected(models), samples, rows, design, test_rows, options)
    else:
        drawn = _resampled(data, unselected(models), samples, estimate, options)
    plan, study = drawn.plan, drawn.plan.study
    if study.table.kind.has_residuals:
        if method is not None:
            raise refuse("method", "left out for the squared loss", method, "It has only one decomposition.")
        method = "squared"
    elif study.table.truth.class_count:
        method = "domingos" if method is None else method
        check_choice("method", method, ("domingos", "kohavi_wolpert"))
    else:
        raise refuse("the task", "classification or regression", study.table.kind.name, "Name a target.")
    decompose = _decomposer(drawn, problem, method)

    def conclude(fits: Fits) -> Conclusion:
        found = {}
        for column, candidate in zip(fits.candidates, study.candidates.all, strict=True):
            if not fits.has_failed(column):
                outputs = fits.test_outputs(column)
                found[candidate.label] = decompose(outputs.prediction.reshape(samples, -1))
        terms = list(decompose(np.zeros((3, len(drawn.positions)), dtype=int)))
        labels = [candidate.label for candidate in study.candidates.all]
        coordinates = {"model": labels, "term": terms, "row": study.table.order[drawn.positions]}
        return Conclusion(
            _variables(drawn, [found.get(label) for label in labels], len(terms), design is not None),
            {name: (name, values) for name, values in coordinates.items()},
            [*_reading(found), _caveat(drawn, problem, method)],
        )

    details = DiagnosticDetails(title="Bias and variance", method=method, samples=int(samples))
    return PlannedDiagnostic(BiasVariance, details, plan, conclude, holds_out=problem is None)


@dataclass(frozen=True, eq=False)
class _TrainingSamples:
    """A plan of many training samples with the same test rows: resampled from data, or fresh from a problem.

    Its splits go sample by sample, and those of each test `positions` between them. `source` says in words
    where the samples came from.
    """

    plan: Plan
    positions: np.ndarray
    source: str


def _resampled(
    data: Data, models: Any, samples: int, estimate: Any, options: dict[str, Any]
) -> _TrainingSamples:
    study = make_study(data, models, estimate=Holdout(0.3) if estimate is None else estimate, **options)
    table, (splits, _) = study.table, plain_splits(study)
    positions = np.concatenate([split.scored_rows.positions() for split in splits])
    if len(np.unique(positions)) < len(positions):
        raise refuse(
            "estimate", "a scheme that tests no row twice", estimate, "Try Holdout(0.3) or KFold(3)."
        )
    check_fits(study, samples * len(splits), options)
    units = "rows" if table.groups is None else "groups"
    if table.time is not None:
        # Neighbours in time are alike, so they are drawn together, as a group is.
        moments = np.unique(table.time, return_inverse=True)[1]
        blocks = moments // max(1, round(math.cbrt(moments.max() + 1)))
        table, units = replace(table, time=None, groups=blocks), "blocks of time"
    by_split = [
        [
            replace(split, train=drawn.train, replicate=drawn.replicate)
            for drawn in Bootstrap(samples).split(table, split.train, study.seed + number)
        ]
        for number, split in enumerate(splits)
    ]
    drawn = [split for sample in zip(*by_split, strict=True) for split in sample]
    source = f"{samples} bootstrap samples of the training {units} of {study.estimate}"
    return _TrainingSamples(plan_on(study, drawn, source), positions, source)


def _fresh(
    problem: Problem,
    models: Any,
    samples: int,
    rows: Any,
    design: Any,
    test_rows: Any,
    options: dict[str, Any],
) -> _TrainingSamples:
    """Samples drawn from a problem. The table holds the test rows, and then each training sample."""
    if not KINDS[problem.task].has_target:
        raise refuse(
            "the problem's task", "classification or regression", problem.task, "Use one with a target."
        )
    if (rows is None) == (design is None) or (design is not None and test_rows is not None):
        raise InputError(
            "On a problem, bias_variance takes either rows, with optional test_rows, or a fixed design; got "
            f"{'neither' if design is None and rows is None else 'both'}. Try rows=200."
        )
    design = None if design is None else as_features(design)
    rows = rows if design is None else count_rows(design)
    test_rows = (_TEST_ROWS if test_rows is None else test_rows) if design is None else rows
    check_count("rows", rows, 2, "rows=200")
    check_count("test_rows", test_rows, 2, f"test_rows={_TEST_ROWS}")
    check_count("seed", options["seed"], 0, "seed=0")
    if (total := samples * rows + test_rows) > _MOST_ROWS:
        raise refuse("samples × rows", f"at most {_MOST_ROWS:,}", total, "Use fewer of either.")

    def draw(number: int) -> tuple[Any, Any]:
        seed = int(np.random.SeedSequence([options["seed"], number]).generate_state(1, np.uint64)[0])
        if design is not None:
            return design, problem.sample_targets(design, seed=seed)
        sample = problem.sample(rows if number else test_rows, seed=seed)
        return sample.X, sample.y

    inputs, targets = zip(*map(draw, range(samples + 1)), strict=True)
    data = Data(_stacked(inputs), np.concatenate(targets), task=problem.task, copies="independent")
    study = make_study(data, models, estimate=Holdout(), **options)
    # Presets suit their grids to the number of rows, which is that of one sample.
    one_sample = replace(study.table, order=study.table.order[:rows])
    searches = named_models(KINDS[problem.task].default_models if models is None else models)
    candidates = expand(
        searches, options.get("fit_params"), one_sample, study.seed, Conditions(aim=study.losses[0])
    )
    study = replace(study, candidates=candidates)
    check_fits(study, samples, options)
    test = Rows.between(0, test_rows)
    splits = [
        Split(Rows.between(start, start + rows), test, replicate=number)
        for number, start in enumerate(range(test_rows, total, rows))
    ]
    what = "samples of" if design is None else "sets of targets for a fixed design of"
    source = f"{samples} fresh {what} {rows:,} rows from {type(problem).__name__}"
    return _TrainingSamples(plan_on(study, splits, source), test.positions(), source)


def _stacked(parts: tuple[Any, ...]) -> Any:
    half = len(parts) // 2
    return stack(_stacked(parts[:half]), _stacked(parts[half:])) if half else parts[0]


def _decomposer(drawn: _TrainingSamples, problem: Problem | None, method: str) -> Decompose:
    table = drawn.plan.study.table
    truth = table.truth.take(drawn.positions)
    if problem is None:
        observed = getattr(kernels, method)
        return lambda predictions: observed(predictions, truth.values, weights=truth.weights)
    conditional = problem.conditional(table.source.take(drawn.positions))
    if problem.classes is None:
        return lambda predictions: kernels.squared_known(predictions, *conditional)
    # The samples may lack a rare class of the problem.
    codes = np.array([problem.classes.tolist().index(label) for label in truth.class_names])
    known = kernels.domingos_known if method == "domingos" else kernels.kohavi_wolpert_known
    return lambda predictions: known(codes[predictions], conditional)


def _variables(
    drawn: _TrainingSamples, found: list[dict[str, Term] | None], terms: int, is_fixed: bool
) -> dict[str, Any]:
    table, positions = drawn.plan.study.table, drawn.positions
    weights = table.truth.take(positions).weights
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


def _caveat(drawn: _TrainingSamples, problem: Problem | None, method: str) -> str:
    sentences = [f"From {drawn.source}, tested on {len(drawn.positions):,} rows."]
    if problem is None:
        sentences.append(
            "On real data bias cannot be told from noise. A bootstrap sample holds about 63% of the distinct "
            "rows, so the risk tends to exceed that of a fit on all of them."
        )
    sentences.append("The standard errors cover the draw of the samples, and not that of the test rows.")
    if method == "domingos":
        sentences.append("Variance is net: where the usual prediction is wrong, varying lowers the risk.")
    elif problem is not None and method == "kohavi_wolpert":
        sentences.append("Kohavi and Wolpert's noise is less than the residual error.")
    return " ".join(sentences)
