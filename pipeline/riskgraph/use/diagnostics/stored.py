"""Gets diagnostics back from a store."""

import json
from typing import Any

from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.errors import check_choice, refuse
from riskgraph.keep.results.metadata import RunMetadata
from riskgraph.keep.results.summaries import find_one_run, read_summaries, read_summary
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import open_run, read_each, run_ids
from riskgraph.use.diagnostics.diagnostic import Diagnostic
from riskgraph.use.diagnostics.kinds import (
    BiasVariance,
    CapacityCurve,
    Importance,
    LearningCurve,
    StructuralRisk,
)

_KINDS: dict[str, type[Diagnostic]] = {
    Importance.kind: Importance,
    LearningCurve.kind: LearningCurve,
    CapacityCurve.kind: CapacityCurve,
    BiasVariance.kind: BiasVariance,
    StructuralRisk.kind: StructuralRisk,
}


def open_diagnostic(store: Any, *, kind: str | None = None, run: str | None = None) -> Diagnostic:
    """Open a diagnostic that was made with `store=`.

    Parameters
    ----------
    store : str or path
        The store's folder or URL.
    kind : str, optional
        The name of the function that made it, such as "learning_curve". By default, any kind.
    run : str, optional
        Its id or the start of it, or the name of its workflow's run or data set. By default, the latest.

    Returns
    -------
    Diagnostic
        What that function returned.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> made = rg.learning_curve(data, "baseline", sizes=[0.5, 1.0], estimate=rg.KFold(3), store="results")
    >>> rg.open_diagnostic("results").title
    'Learning curve'
    """
    if kind is not None:
        check_choice("kind", kind, _KINDS)
    location, kinds = StoreLocation(store), [kind] if kind else list(_KINDS)
    for each in reversed(run_ids(location)) if run is None else [find_one_run(location, run, kinds)]:
        summaries = read_summaries(location, [each]) if run is None else [read_summary(location, each)]
        if summaries and (found := summaries[0].kind) in kinds:
            return _KINDS[found](open_run(location, each))
    wanted = kind or "diagnostic"
    if run is not None:
        raise refuse(
            "run", f"the id of a {wanted}", run, f"Its kind is {found!r}; rg.open opens evaluations."
        )
    raise refuse("store", f"one that holds a {wanted}", location.shown, "Pass it as store= when making one.")


def diagnostics_of(run: Run) -> list[Diagnostic]:
    """The latest of each kind in the run's store on the same data; of some kinds, the latest of each title.

    One from a workflow whose models were other than the run's is left out, and so is one of another run.
    """
    location, digest = contents_of(run).stored.location, contents_of(run).metadata.data_digest
    own = {each.title: each for each in map(Importance, contents_of(run).diagnostics)}
    if location is None:
        return list(own.values())
    latest = {}
    for each in read_summaries(location):
        if each.kind in _KINDS and each.diagnostic is not None and each.data_digest == digest:
            subject = each.diagnostic.title if each.kind in (CapacityCurve.kind, Importance.kind) else ""
            if each.diagnostic.of_run in (None, run.id) and subject not in own:
                latest[each.kind, subject] = each.run
    stored = read_each(location, open_run, latest.values(), "diagnostic")
    opened = [
        made(stored[each])
        for kind, made in _KINDS.items()
        for (found, _), each in latest.items()
        if found == kind and each in stored
    ]
    alike = [each for each in opened if not _differ_in_models(contents_of(run).metadata, each._metadata)]
    return [*own.values(), *alike]


def _differ_in_models(run: RunMetadata, diagnostic: RunMetadata) -> bool:
    if run.workflow is None or diagnostic.workflow is None:
        return False
    ours, theirs = (json.loads(each).get("models") for each in (run.workflow, diagnostic.workflow))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return any(ours.get(model.name) != theirs.get(model.name) for model in diagnostic.models)
    return bool(ours != theirs)


def is_made_with(run: Run, diagnostic: Diagnostic) -> bool:
    """Whether the run's own workflow went on to make it, or it is of the run's own winners."""
    if diagnostic._details.of_run == run.id:
        return True
    workflow = contents_of(run).metadata.workflow
    return workflow is not None and diagnostic._metadata.workflow == workflow and diagnostic.id > run.id


def diagnostics_made_with(run: Run) -> list[Diagnostic]:
    if "diagnostics" not in json.loads(contents_of(run).metadata.workflow or "{}"):
        return []
    return sorted((each for each in diagnostics_of(run) if is_made_with(run, each)), key=lambda each: each.id)
