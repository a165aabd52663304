"""Training and test risk against one parameter, or against the number of inputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import MAX_FITS, Study, make_study
from riskgraph.describe.data.data import Data
from riskgraph.describe.models.anatomy import takes_kernel
from riskgraph.describe.models.labels import as_text, shown_settings
from riskgraph.describe.models.search import Grid, Search
from riskgraph.errors import InputError, is_number, is_whole, refuse
from riskgraph.estimators.prepare import FirstInputs
from riskgraph.keep.results.metadata import DiagnosticDetails
from riskgraph.use.diagnostics.diagnostic import figure
from riskgraph.use.diagnostics.kinds import LEVEL, CapacityCurve, measure_name
from riskgraph.use.diagnostics.planning import (
    as_evaluated,
    default_scheme,
    plain_splits,
    unselected,
)
from riskgraph.use.diagnostics.points import SLIGHT, Point, PointMeasurer
from riskgraph.use.diagnostics.running import Conclusion, Fits, PlannedDiagnostic, diagnose


def capacity_curve(
    data: Data,
    model: Any,
    parameter: str | None = None,
    values: Any = None,
    *,
    inputs: Any = None,
    estimate: Any = None,
    loss: Any = None,
    seed: int = 0,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    progress: bool | None = None,
) -> CapacityCurve:
    """Find out whether a model is too simple or too rich, by training and testing it along one parameter.

    Parameters
    ----------
    data : Data
        The rows.
    model : estimator, Grid, Stages or str
        One model, or a preset's name. If it already varies one parameter, leave out `parameter` and `values`.
    parameter : str, optional
        The name of the parameter to vary.
    values : list, optional
        The values to give it.
    inputs : list of int, optional
        In place of a parameter: how many columns to keep, counted from the first.
    estimate : scheme, optional
        The splits. By default those of `evaluate`, whose cached fits are then reused.
    loss : str, function or Score, optional
        What to measure, as in `evaluate`.
    seed, fit_params, max_fits, store, client, timeout, share, cache, progress : Any
        As in `evaluate`.

    Returns
    -------
    CapacityCurve
        The training and test risks at each value, with a `reading` in words, a `table()` and a `plot()`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> data = rg.Data(*load_iris(return_X_y=True))
    >>> curve = rg.capacity_curve(data, DecisionTreeClassifier(), "max_depth", [1, 3], estimate=rg.KFold(5))
    >>> curve.table()["verdict"].tolist()
    ['underfits', 'best']
    """
    return diagnose(plan_capacity_curve, locals())


def plan_capacity_curve(
    data: Data, model: Any, parameter: Any, values: Any, *, inputs: Any, estimate: Any, **options: Any
) -> PlannedDiagnostic:
    if len(models := unselected(model) or {}) != 1:
        raise refuse("model", "one model", model, "Make a curve for each.")
    if (parameter is None) != (values is None) or (parameter is not None and inputs is not None):
        raise InputError(
            "A capacity curve takes either a parameter with its values, or inputs; got "
            f"parameter={parameter!r}, values={as_text(values)}, inputs={as_text(inputs)}. "
            "Try 'max_depth' and [1, 2, 4, 8]."
        )
    ((name, search),) = models.items()

    def study_of(search: Search) -> Study:
        scheme = default_scheme(data) if estimate is None else estimate
        study = make_study(data, {name: search}, estimate=scheme, train_risk=True, **options)
        return replace(study, estimate=as_evaluated(study, {name: search})[1]) if estimate is None else study

    if parameter is not None and not isinstance(parameter, str):
        raise refuse("parameter", "a parameter's name", parameter, "Try 'max_depth'.")
    if callable(search.estimator) and not hasattr(search.estimator, "fit"):
        raise refuse("model", "one estimator, and no function of a trial", search, "Try run.load_model().")
    if parameter is not None or inputs is not None:
        search = Grid(search.learner, _fixed(search) | ({} if parameter is None else {parameter: values}))
    study = study_of(search)
    if inputs is not None:
        study = study_of(_on_inputs(study, name, inputs))
    varied = _varied(study)
    parameter, labels = varied if inputs is None else "inputs", _labels(study, varied)
    splits, kind = plain_splits(study)
    plan = make_plan(study)
    measurer = PointMeasurer(plan, splits, kind)

    def conclude(fits: Fits) -> Conclusion:
        points = measurer.points(fits, slice(None), fits.candidates)
        verdicts = _verdicts(measurer, points)
        return Conclusion(
            {**measurer.variables(points, ("value",), (len(points),)), "verdict": ("value", verdicts)},
            {"value": ("value", labels)},
            _reading(measurer, points, verdicts, parameter, labels),
        )

    title = f"Capacity curve of {name} against {parameter}"
    return PlannedDiagnostic(
        CapacityCurve, DiagnosticDetails(title=title, parameter=parameter), plan, conclude
    )


def _fixed(search: Search) -> dict[str, list[Any]]:
    """The parameters that a search sets without varying them. Stages are taken at their last iteration."""
    first, *others = search.draw(0)
    last = {stages.parameter: [stages.iterations]} if (stages := search.stages) else {}
    is_same = {name: all(repr(each.get(name, ...)) == repr(first[name]) for each in others) for name in first}
    return {name: [value] for name, value in first.items() if is_same[name]} | last


def _on_inputs(study: Study, name: str, inputs: Any) -> Grid:
    candidates, shape = study.candidates, study.table.source.shape
    # A preset has brought its own grid, which is set aside.
    estimator = candidates.searches[name].learner if len(candidates) > 1 else candidates.recipes[0].estimator
    if len(shape) != 2 or takes_kernel(estimator) or not study.table.kind.has_target:
        rule = "left out for texts, precomputed kernels and densities"
        raise refuse("inputs", rule, inputs, "Vary a parameter instead.")
    is_list = isinstance(inputs, list | tuple | range | np.ndarray)
    if not is_list or not len(inputs) or not all(is_whole(n) and 1 <= n <= shape[1] for n in inputs):
        rule = f"a list of numbers of columns, from 1 to {shape[1]}"
        raise refuse("inputs", rule, inputs, f"Try [1, {shape[1]}].")
    return Grid(Pipeline([("first", FirstInputs()), ("then", estimator)]), {"first__inputs": list(inputs)})


def _varied(study: Study) -> str:
    settings = [candidate.params for candidate in study.candidates.all]
    names = dict.fromkeys(name for params in settings for name in params)
    varied = [name for name in names if len({repr(params.get(name, ...)) for params in settings}) > 1]
    if len(varied) != 1 or not all(varied[0] in params for params in settings):
        rule = "one parameter, with two values or more"
        raise refuse("what a capacity curve varies", rule, varied, "Give a parameter and its values.")
    if len(study.candidates.recipes) < len(settings):
        raise refuse("values", "distinct", [params[varied[0]] for params in settings], "Give each once.")
    return varied[0]


def _labels(study: Study, parameter: str) -> list[Any]:
    """The values if they are all finite numbers, and otherwise their texts."""
    values = [params[parameter] for params in shown_settings([each.params for each in study.candidates.all])]
    if all(is_number(value) and np.isfinite(value) for value in values) and len(set(values)) == len(values):
        return values
    texts = [as_text(value) for value in values]
    return texts if len(set(texts)) == len(texts) else [f"{text} #{n}" for n, text in enumerate(texts, 1)]


def _verdicts(measurer: PointMeasurer, points: list[Point]) -> np.ndarray:
    """A value that is clearly worse than the best underfits if it also fits its training rows worse."""
    risks = np.array([point.risks.mean() for point in points])
    verdicts = np.where(np.isnan(risks), "failed", "unclear").astype(object)
    if not (risks < np.inf).any():
        return verdicts
    best = int(np.nanargmin(risks))
    # Neighbouring values are so alike that a trifle can pass the test. A log density has no scale for one.
    margin = 0 if measurer.plan.study.losses[0].facts.lowest is None else SLIGHT * risks[best]
    for n in np.flatnonzero(risks > risks[best] + margin):
        if risks[n] == np.inf or measurer.spread(points[n], points[best]).p_value() < 1 - LEVEL:
            fits_worse = points[n].train_risks.mean() > points[best].train_risks.mean()
            verdicts[n] = "underfits" if fits_worse else "overfits"
    verdicts[best] = "best"
    return verdicts


def _reading(
    measurer: PointMeasurer, points: list[Point], verdicts: np.ndarray, parameter: str, labels: list[Any]
) -> list[str]:
    if "best" not in verdicts:
        return ["No reading, since every value had a fit that failed or an infinite risk."]
    facts, best = measurer.plan.study.losses[0].facts, verdicts.tolist().index("best")
    test, train = (facts.shown(risks.mean()) for risks in (points[best].risks, points[best].train_risks))
    lines = [
        f"The best test {measure_name(facts)} is {figure(test)}, at {parameter} = "
        f"{as_text(labels[best])}, against {figure(train)} on the training rows."
    ]
    sentences = {
        "underfits": "It underfits at {}: clearly worse on test rows, and worse on training rows too.",
        "overfits": "It overfits at {}: clearly worse on test rows, though no worse on training rows.",
        "unclear": "It is not clearly worse, or only slightly, at {}.",
        "failed": "Fits failed at {}.",
    }
    if all(np.isnan(measurer.spread(point).se) for point in points):
        sentences["unclear"] = "These splits give no interval for this loss, so {} cannot be judged."
    lines += [
        sentence.format(_spans(labels, verdicts == verdict))
        for verdict, sentence in sentences.items()
        if verdict in verdicts
    ]
    if is_number(labels[best]) and labels[best] in (min(labels), max(labels)) and parameter != "inputs":
        lines.append("The best value is at an end of those tried, so a better one may lie beyond.")
    caveat = (
        f"Each value is paired with the best at the {LEVEL:.0%} level, with no allowance for their number. "
        "The best of many risks is optimistic; for an honest one, use evaluate with select and estimate."
    )
    return [" ".join(lines), caveat]


def _spans(labels: Sequence[Any], marked: np.ndarray) -> str:
    """The marked values, with a stretch of four or more numbers given by its ends."""
    are_numbers = is_number(labels[0])
    order = np.argsort(labels) if are_numbers else np.arange(len(labels))
    places, parts = np.flatnonzero(marked[order]), []
    for stretch in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1):
        texts = [as_text(labels[n]) for n in order[stretch]]
        parts += [f"{texts[0]} to {texts[-1]}"] if are_numbers and len(texts) > 3 else texts
    return ", ".join(parts)
