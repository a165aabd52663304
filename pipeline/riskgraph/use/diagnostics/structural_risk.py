"""Selection among nested families by training risk plus Vapnik's bound."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline

from riskgraph.compute.planning.study import MAX_FITS, Study, make_study
from riskgraph.credentials import masked
from riskgraph.describe.data.data import Data
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.models.labels import as_json
from riskgraph.describe.problems.capacity import vc_dimension
from riskgraph.describe.problems.vc import vc_bound
from riskgraph.describe.schemes.base import Split
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.errors import check_count, refuse
from riskgraph.estimators.inputs.frames import as_pandas
from riskgraph.keep.results.metadata import DiagnosticDetails
from riskgraph.use.diagnostics.kinds import StructuralRisk
from riskgraph.use.diagnostics.planning import (
    plan_on,
    unselected,
)
from riskgraph.use.diagnostics.running import Conclusion, Fits, PlannedDiagnostic, diagnose

Capacity = Callable[[dict[str, Any]], float] | None


def structural_risk(
    data: Data,
    models: Any,
    *,
    capacity: Capacity = None,
    eta: float = 0.05,
    loss: str = "zero_one",
    seed: int = 0,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    progress: bool | None = None,
) -> StructuralRisk:
    """Choose the candidate whose training risk plus `vc_bound` is lowest, from one fit of each on all rows.

    It is for two classes or several labels, and independent rows. The bounds are worst cases, and so favour
    simple families.

    Parameters
    ----------
    data, models : Any
        As in `evaluate`.
    capacity : function, optional
        Takes a candidate's parameters, and returns its VC dimension for one label, or an upper bound on it.
        By default, `problems.vc_dimension` of its estimator.
    eta : float, default 0.05
        The chance that any bound fails. It is divided among the candidates, and among several labels.
    loss : "zero_one"
        The only loss that VC dimensions apply to. Its mean over several labels is "hamming".
    seed, fit_params, max_fits, store, client, timeout, share, cache, progress : Any
        As in `evaluate`.

    Returns
    -------
    StructuralRisk
        Each candidate's bound and the `best`, with a `reading` in words, a `table()` and a `plot()`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> trees = rg.Grid(DecisionTreeClassifier(), {"max_depth": [1, 2, 3]})
    >>> rg.structural_risk(rg.Data(X, X[:, 0] > 0.5), trees).best.params
    {'max_depth': 1}
    """
    return diagnose(plan_structural_risk, locals())


def plan_structural_risk(
    data: Data, models: Any, *, capacity: Capacity = None, eta: float, loss: Any = "zero_one", **options: Any
) -> PlannedDiagnostic:
    loss = "zero_one" if loss == "hamming" else loss
    vc_bound(1, 2, eta=eta, loss=loss)  # refuses a bad eta, and an unbounded loss
    if loss != "zero_one":
        raise refuse("loss", "'zero_one', the loss that VC dimensions are of", loss, "Or use evaluate.")
    study = make_study(data, unselected(models), estimate=Holdout(), **options)
    table, candidates = study.table, study.candidates.all
    if table.truth.of_target(0).class_count != 2:
        found = table.truth.class_names or table.kind.name
        rule = "two classes, or several labels, for the bound to hold"
        raise refuse("the target", rule, found, "Use evaluate.")
    if related := [name for name in ("groups", "time", "weights") if getattr(data, name) is not None]:
        raise refuse("data", "independent rows of equal weight, for the bound", related, "Use evaluate.")
    capacities, rows = np.array(_capacities(study, capacity), dtype=float), len(table)
    if not (capacities < rows).any():
        rule = f"below the {rows:,} rows for some candidate"
        raise refuse("capacity", rule, float(capacities.min()), "Add simpler families, or use evaluate.")
    # If the bound holds for each of several labels, it holds for their mean.
    share = eta / (len(candidates) * max(1, len(table.truth.target_names)))
    widths = np.array([vc_bound(int(h), rows, eta=share) if h < rows else math.inf for h in capacities])
    plan = plan_on(study, [Split(table.all_rows, table.all_rows)], "the training rows")
    labels = [candidate.label for candidate in candidates]

    def conclude(fits: Fits) -> Conclusion:
        outputs = Outputs.join([fits.test_outputs(column) for column in fits.candidates], axis=0)
        risks = study.losses[0].risks(table.truth, outputs)
        bounds = risks + widths
        figures = {"capacity": capacities, "train_risk": risks, "width": widths, "bound": bounds}
        return Conclusion(
            {name: ("model", values) for name, values in {**figures, "vacuous": bounds >= 1}.items()},
            {"model": ("model", labels)},
            _reading(labels, risks, bounds, eta),
        )

    described = [
        {"model": c.model, "params": as_json(masked(c.params)), "label": c.label} for c in candidates
    ]
    details = DiagnosticDetails(title="Selection by the VC bound", eta=float(eta), candidates=described)
    return PlannedDiagnostic(StructuralRisk, details, plan, conclude, holds_out=False)


def _capacities(study: Study, capacity: Capacity) -> list[float]:
    candidates, source = study.candidates, study.table.source
    if capacity is None:
        # A tree can also split on whether a value is missing, which the known capacities leave out.
        if len(source.shape) != 2 or source.missing_by_row().any():
            container = type(as_pandas(source.take(np.arange(1)))).__name__
            way_out = "Fill the gaps in, or pass capacity=."
            raise refuse("X", "columns with no missing value, for a known capacity", container, way_out)
        return [
            vc_dimension(_of_one_label(recipe.estimator), source.shape[1]) for _, recipe in candidates.fitted
        ]
    if not callable(capacity):
        way_out = "Try lambda params: params['degree'] + 1."
        raise refuse("capacity", "a function of a candidate's parameters", capacity, way_out)
    found = [capacity(dict(each.params)) for each in candidates.all]
    for each in found:
        if each != math.inf:
            check_count("what capacity returns", each, 1, "inputs + 1 for a linear classifier")
    return found


def _of_one_label(estimator: Any) -> Any:
    """Without a wrapper that fits it to each of several labels."""
    if type(estimator) is Pipeline:
        *steps, (name, last) = estimator.steps
        return Pipeline([*steps, (name, _of_one_label(last))])
    is_wrapper = type(estimator) in (MultiOutputClassifier, OneVsRestClassifier)
    return estimator.estimator if is_wrapper else estimator


def _reading(labels: list[str], risks: np.ndarray, bounds: np.ndarray, eta: float) -> list[str]:
    if not np.isfinite(bounds).any():
        return ["No reading, since every candidate that has a bound failed."]
    best = int(np.nanargmin(bounds))
    found = (
        f"{labels[best]} has the lowest bound, {bounds[best]:.3g}, with a training risk of {risks[best]:.3g}."
    )
    if bounds[best] >= 1:
        meaning = "Every bound is vacuous, since no risk exceeds 1: this choice has no guarantee."
    else:
        meaning = f"With probability at least {1 - eta:.4g}, no candidate's risk exceeds its bound."
        meaning += " Tossing a coin guarantees as much." if bounds[best] >= 0.5 else ""
    caveat = "A bound is a worst case, not an estimate, and favours simple families; evaluate chooses better."
    return [f"{found} {meaning}", caveat]
