"""Where the classes and functions that earlier releases' pickles name are now.

A pickle names each by its module, so whatever a stored model can hold needs an entry here when it moves.
"""

import pkgutil
from typing import Any

_PUBLIC, _PROBLEMS = "riskgraph", "riskgraph.describe.problems"
_UNUSED = f"{__name__}:Unused"

# From a package, a module or a single name, of which the longest that fits counts.
# To the module that now has it under the same name, or to "module:name".
OLD_NAMES = {
    # Our estimators.
    "riskgraph.fitting.coded_labels": "riskgraph.estimators.labels",
    "riskgraph.fitting.combined": "riskgraph.estimators.combined",
    "riskgraph.models.aims.least_cost": "riskgraph.estimators.labels",
    "riskgraph.models.aims.linear_quantile": "riskgraph.estimators.linear_quantile",
    "riskgraph.models.boosters.catboost_estimators": "riskgraph.estimators.catboost_estimators",
    "riskgraph.models.boosters.native_columns": "riskgraph.estimators.prepare",
    "riskgraph.models.density": "riskgraph.estimators.density",
    "riskgraph.models.first_inputs": "riskgraph.estimators.prepare",
    "riskgraph.models.iterates": "riskgraph.estimators.iterates",
    "riskgraph.models.prepare": "riskgraph.estimators.prepare",
    # The public names, any of which a user's estimator may hold or call.
    "riskgraph.data": _PUBLIC,
    "riskgraph.diagnostics": _PUBLIC,
    "riskgraph.drop_in": _PUBLIC,
    "riskgraph.evaluation": _PUBLIC,
    "riskgraph.losses.bounded.Bounded": _PUBLIC,
    "riskgraph.losses.custom.Score": _PUBLIC,
    "riskgraph.models": _PUBLIC,
    "riskgraph.nightly": _PUBLIC,
    "riskgraph.planning": _PUBLIC,
    "riskgraph.problems": _PROBLEMS,
    "riskgraph.reading": _PUBLIC,
    "riskgraph.report": _PUBLIC,
    "riskgraph.report.plots": "riskgraph.use.report.plots",
    "riskgraph.runs": _PUBLIC,
    "riskgraph.schemes": _PUBLIC,
    "riskgraph.stats": _PUBLIC,
    "riskgraph.stats.vc.vc_sample_size": _PROBLEMS,
    # A drop-in search holds its run: the arrays, and whatever had been worked out from them.
    "riskgraph.runs.run.Run": f"{__name__}:OldRun",
    "riskgraph.results.contents.RunContents": "types:SimpleNamespace",
    "riskgraph.store.stored_run": "riskgraph.keep.store.stored_run",
    "riskgraph.results.metadata.Choice": "riskgraph.keep.results.metadata",
    "riskgraph.notices": "riskgraph.errors",
    "riskgraph.planning.status.Counts": "riskgraph.compute.planning.status",
    "riskgraph.planning.choice": _UNUSED,
    "riskgraph.results": _UNUSED,
    # A Threshold of format 1 holds the scorer that chose its cut, and never calls it again.
    "riskgraph.data.truth": _UNUSED,
    "riskgraph.losses": _UNUSED,
    "riskgraph.planning.threshold._risk": _UNUSED,
}


def current_name(module: str, name: str) -> tuple[str, str]:
    """The module and the name of what a pickle calls so."""
    old = f"{module}.{name}"
    while old and old not in OLD_NAMES:
        old = old.rpartition(".")[0]
    home, _, new_name = OLD_NAMES.get(old, module).partition(":")
    return home, new_name or name


class Unused:
    """Takes the place of any class or function that a loaded model has no more use for."""

    def __init__(self, *arguments: Any) -> None:
        """It keeps nothing."""

    def __setstate__(self, state: Any) -> None:
        """It keeps nothing."""


class OldRun:
    """Becomes a `Run` of the old one's arrays as it is loaded, so that no other old field matters."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        run_class = pkgutil.resolve_name("riskgraph:Run")  # only data leads from here to a later part
        self.__class__ = run_class
        run_class.__init__(self, state["_contents"].stored)
