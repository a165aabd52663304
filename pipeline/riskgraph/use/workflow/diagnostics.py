"""A workflow's `diagnostics` section."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.study import Study
from riskgraph.describe.models.presets import default_models
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.folds import LeaveOneOut
from riskgraph.describe.schemes.same_folds import SameFolds
from riskgraph.describe.schemes.strict import Bates, ConservativeZ
from riskgraph.errors import check_choice, refuse
from riskgraph.use.diagnostics.bias_variance import plan_bias_variance
from riskgraph.use.diagnostics.capacity_curve import plan_capacity_curve
from riskgraph.use.diagnostics.diagnostic import Diagnostic
from riskgraph.use.diagnostics.importance import plan_importance
from riskgraph.use.diagnostics.learning_curve import plan_learning_curve
from riskgraph.use.diagnostics.running import Pending, carry_out
from riskgraph.use.diagnostics.structural_risk import plan_structural_risk
from riskgraph.use.workflow.models import build_values
from riskgraph.use.workflow.schemes import build_losses, build_scheme
from riskgraph.use.workflow.sections import Section, at, below, check_keys, parse
from riskgraph.use.workflow.sources import DataSource
from riskgraph.use.workflow.study import WorkflowStudy


class _ImportanceSection(Section):
    models: list[str] | None = None
    columns: Any = None
    method: str = "permute"
    shuffles: int | None = None
    shuffle_among: str = "auto"
    select: Any = None
    estimate: Any = None
    loss: Any = None


class _LearningCurveSection(Section):
    models: list[str] | None = None
    sizes: list[Any] | None = None
    select: Any = None
    estimate: Any = None
    loss: Any = None


class _CapacityCurveSection(Section):
    model: str
    parameter: str | None = None
    values: Any = None
    inputs: Any = None
    estimate: Any = None
    loss: Any = None


class _BiasVarianceSection(Section):
    models: list[str] | None = None
    samples: int = 50
    estimate: Any = None
    rows: int | None = None
    test_rows: int | None = None
    method: str | None = None


class _StructuralRiskSection(Section):
    models: list[str] | None = None
    eta: float = 0.05


_SECTIONS: dict[str, type[Section]] = {
    "importance": _ImportanceSection,
    "learning_curve": _LearningCurveSection,
    "capacity_curve": _CapacityCurveSection,
    "bias_variance": _BiasVarianceSection,
    "structural_risk": _StructuralRiskSection,
}
_BUILDERS: dict[str, Any] = {
    "select": build_scheme,
    "estimate": build_scheme,
    "loss": build_losses,
    "values": build_values,
    "inputs": build_values,
}


@dataclass(frozen=True)
class _Request:
    kind: str
    key_path: str
    arguments: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Diagnostics:
    requests: list[_Request]
    _checked: dict[DataSource, list[Pending]] = field(default_factory=dict)

    def check(self, workflow: WorkflowStudy, source: DataSource) -> None:
        """Plans them all, and so refuses what could not be run."""
        study = workflow.study_of(source)
        # A report finds its diagnostics by this, also those of a problem's fresh samples.
        index = SplitIndex(study.table, study.candidates.recipes, study.seed)
        digest = index.digests.of(study.table.all_rows).hex()
        pendings = []
        for request in self.requests:
            with at(request.key_path):
                pending = _planned(request, workflow, source, study)
            pendings.append(replace(pending, source=workflow.run_source(source), data_digest=digest))
        self._checked[source] = pendings

    def count_fits(self) -> int:
        """At most, of those that are checked and have not run."""
        return sum(each.count_fits() for pendings in self._checked.values() for each in pendings)

    def run(self, workflow: WorkflowStudy, source: DataSource) -> list[Diagnostic]:
        if source not in self._checked:
            self.check(workflow, source)
        return carry_out(self._checked.pop(source), workflow.execution)


def parse_diagnostics(raw: Any, key_path: str) -> Diagnostics:
    """A list of names, or a mapping of names to their keys. Several of one kind go in a list."""
    if isinstance(raw, list) and all(isinstance(name, str) for name in raw):
        raw = dict.fromkeys(raw)
    check_keys(raw, list(_SECTIONS), key_path)
    if not raw:
        raise refuse(key_path, "one diagnostic or more", raw, "Try [learning_curve], or remove the key.")
    return Diagnostics([each for kind in raw for each in _requests(kind, raw[kind], below(key_path, kind))])


def _requests(kind: str, raw: Any, key_path: str) -> Iterator[_Request]:
    if kind in ("capacity_curve", "importance") and isinstance(raw, list) and raw:
        by_path = {f"{key_path}[{place}]": each for place, each in enumerate(raw)}
    else:
        by_path = {key_path: {} if raw is None else raw}
    for path, given in by_path.items():
        arguments = dict(parse(_SECTIONS[kind], given, path))
        for name, build in _BUILDERS.items():
            if arguments.get(name) is not None:
                arguments[name] = build(arguments[name], below(path, name))
        yield _Request(kind, path, arguments)


def _planned(request: _Request, workflow: WorkflowStudy, source: DataSource, study: Study) -> Pending:
    arguments, options, data = dict(request.arguments), workflow.options, source.load()
    known = workflow.models or {name: name for name in default_models(study.table.task)}
    names = [arguments.pop("model")] if "model" in arguments else arguments.pop("models")
    for name in names or ():
        check_choice("each model", name, known, "one of the workflow's models")
    models = {name: known[name] for name in (known if names is None else names)}
    arguments["fit_params"] = {name: each for name, each in options["fit_params"].items() if name in models}
    arguments |= {"seed": options["seed"], "max_fits": options["max_fits"]}
    if request.kind == "structural_risk":
        return plan_structural_risk(data, models, **arguments)
    if request.kind == "bias_variance":
        if source.problem is None:
            return plan_bias_variance(data, models, **arguments)
        rows = len(data) if arguments["rows"] is None else arguments["rows"]
        return plan_bias_variance(source.problem, models, **{**arguments, "rows": rows})

    # The rest follow the study where they can, and so reuse its fits.
    inherited = {"loss": options["loss"] and options["loss"][:1]}
    cannot_shuffle = arguments.get("method") == "permute" and isinstance(study.estimate, LeaveOneOut)
    if not isinstance(study.estimate, Bootstrap | Bates | ConservativeZ) and not cannot_shuffle:
        inherited["estimate"] = study.estimate
    arguments |= {name: value for name, value in inherited.items() if arguments[name] is None}
    if request.kind == "capacity_curve":
        return plan_capacity_curve(data, models, **arguments)
    if request.kind == "importance":
        has_own_folds = isinstance(study.select, SameFolds) and arguments["estimate"] is not study.estimate
        if arguments["select"] is None and study.estimate and not has_own_folds:
            arguments |= {"select": study.pruning or study.select, "rule": study.rule}
        return plan_importance(data, models, **arguments)
    if arguments["select"] is None and study.estimate and not isinstance(study.select, SameFolds):
        arguments |= {"select": study.select, "rule": study.rule}
    return plan_learning_curve(data, models, **arguments)
