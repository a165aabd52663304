"""Gets diagnostics back from a store."""

from typing import Any

from riskgraph.diagnostics.bias_variance import BiasVariance
from riskgraph.diagnostics.capacity_curve import CapacityCurve
from riskgraph.diagnostics.diagnostic import Diagnostic
from riskgraph.diagnostics.learning_curve import LearningCurve
from riskgraph.diagnostics.structural_risk import StructuralRisk
from riskgraph.errors import check_choice, refuse
from riskgraph.runs.run import Run
from riskgraph.store.place import Place
from riskgraph.store.reader import find_run, open_run, read_summary, run_ids

_KINDS: dict[str, type[Diagnostic]] = {
    LearningCurve.kind: LearningCurve,
    CapacityCurve.kind: CapacityCurve,
    BiasVariance.kind: BiasVariance,
    StructuralRisk.kind: StructuralRisk,
}


def open_diagnostic(store: Any, *, kind: str | None = None, run: str | None = None) -> Diagnostic:
    """A store's latest diagnostic, its latest of a `kind`, or the one whose id is, or begins with, `run`.

    A kind is the name of the function that made it, such as "learning_curve".
    """
    if kind is not None:
        check_choice("kind", kind, _KINDS)
    place, kinds = Place(store), [kind] if kind else list(_KINDS)
    for each in reversed(run_ids(place)) if run is None else [find_run(place, run)]:
        if (found := read_summary(place, each)["kind"]) in kinds:
            return _KINDS[found](open_run(place, each))
    wanted = kind or "diagnostic"
    if run is not None:
        raise refuse(
            "run", f"the id of a {wanted}", run, f"Its kind is {found!r}; rg.open opens evaluations."
        )
    raise refuse("store", f"one that holds a {wanted}", place.shown, "Pass it as store= when making one.")


def diagnostics_of(run: Run) -> list[Diagnostic]:
    """The latest of each kind in the run's store on the same data; of capacity curves, each that differs."""
    place, digest = run._contents.stored.place, run._contents.attrs["data_digest"]
    if place is None:
        return []
    latest = {}
    for each in run_ids(place):
        summary = read_summary(place, each)
        if summary["kind"] in _KINDS and summary["data_digest"] == digest:
            subject = summary["title"] if summary["kind"] == CapacityCurve.kind else ""
            latest[summary["kind"], subject] = each
    return [
        made(open_run(place, each))
        for kind, made in _KINDS.items()
        for (found, _), each in latest.items()
        if found == kind
    ]
