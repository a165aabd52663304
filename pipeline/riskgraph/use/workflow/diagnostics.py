"""A workflow's `diagnostics` section."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.study import Study
from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.data import Data
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.folds import LeaveOneOut, SameFolds
from riskgraph.describe.schemes.strict import Bates, ConservativeZ
from riskgraph.errors import check_choice, refuse
from riskgraph.use.diagnostics.bias_variance import plan_bias_variance
from riskgraph.use.diagnostics.capacity_curve import plan_capacity_curve
from riskgraph.use.diagnostics.importance import plan_importance
from riskgraph.use.diagnostics.learning_curve import plan_learning_curve
from riskgraph.use.diagnostics.running import PlannedDiagnostic
from riskgraph.use.diagnostics.structural_risk import plan_structural_risk
from riskgraph.use.workflow.data_sets import DataSet
from riskgraph.use.workflow.models import build_values
from riskgraph.use.workflow.schemes import build_losses, build_scheme
from riskgraph.use.workflow.sections import Section, at, below, check_keys, parse


class _ImportanceSection(Section):
    of_run: bool | None = None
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
_SETTLED_BY_A_RUN = ("models", "select", "estimate")
_BUILDERS: dict[str, Any] = {
    "select": build_scheme,
    "estimate": build_scheme,
    "loss": build_losses,
    "values": build_values,
    "inputs": build_values,
}


@dataclass(frozen=True)
class DiagnosticRequest:
    """One diagnostic that a workflow asks for, with the `arguments` of the function that `kind` names."""

    kind: str
    key_path: str
    arguments: dict[str, Any]

    def plan(
        self, data_set: DataSet, study: Study, models: dict[str, Any] | None, options: dict[str, Any]
    ) -> PlannedDiagnostic:
        """Plans it beside the workflow's `study` of a data set, which has those `models` and `options`."""
        with at(self.key_path):
            arguments, data = dict(self.arguments), data_set.load()
            arguments.pop("of_run", None)
            if self._is_of_run(study):
                _check_of_run(arguments, study)
            known = models or {name: name for name in study.table.kind.default_models}
            names = [arguments.pop("model")] if "model" in arguments else arguments.pop("models")
            for name in names or ():
                check_choice("each model", name, known, "one of the workflow's models")
            chosen = {name: known[name] for name in (known if names is None else names)}
            fit_params = {name: each for name, each in options["fit_params"].items() if name in chosen}
            arguments |= {"fit_params": fit_params, "seed": options["seed"], "max_fits": options["max_fits"]}

            if self.kind == "structural_risk":
                planned = plan_structural_risk(data, chosen, **arguments)
            elif self.kind == "bias_variance":
                if data_set.problem is not None and arguments["rows"] is None:
                    arguments["rows"] = len(data)
                planned = plan_bias_variance(data_set.problem or data, chosen, **arguments)
            else:
                planned = self._plan_like(study, data, chosen, arguments, options["loss"])
        # A report finds its diagnostics by this, also those of a problem's fresh samples.
        digests = SplitIndex(study.table, study.candidates.recipes, study.seed).digests
        return replace(planned, data_digest=digests.of(study.table.all_rows).hex())

    def plan_of_run(
        self, data_set: DataSet, study: Study, options: dict[str, Any], run: Callable[[], Run]
    ) -> PlannedDiagnostic | None:
        """What takes the place of its `plan` once the study has its `run`, if it is of that one's winners."""
        if not self._is_of_run(study):
            return None
        arguments = {name: each for name, each in self.arguments.items() if name not in ("of_run", "models")}
        arguments |= {"estimate": study.estimate if study.table.held_out else None, "rule": "best"}
        arguments |= {"fit_params": None, "seed": options["seed"], "max_fits": options["max_fits"]}
        with at(self.key_path):
            return plan_importance(data_set.load(), run(), **arguments)

    def _is_of_run(self, study: Study) -> bool:
        """By default it is so of the default models, which have no names to be asked for by."""
        if self.kind != "importance" or self.arguments["of_run"] is not None:
            return bool(self.arguments.get("of_run"))
        is_plain = all(self.arguments[name] is None for name in _SETTLED_BY_A_RUN)
        return (
            is_plain and study.candidates.is_portfolio and _has_plain_splits(study, self.arguments["method"])
        )

    def _plan_like(
        self, study: Study, data: Data, models: dict[str, Any], arguments: dict[str, Any], losses: Any
    ) -> PlannedDiagnostic:
        """The kinds that follow the study where they can, and so reuse its fits."""
        inherited = {"loss": losses and losses[:1]}
        cannot_shuffle = arguments.get("method") == "permute" and isinstance(study.estimate, LeaveOneOut)
        if not isinstance(study.estimate, Bootstrap | Bates | ConservativeZ) and not cannot_shuffle:
            inherited["estimate"] = study.estimate
        arguments |= {name: value for name, value in inherited.items() if arguments[name] is None}
        if self.kind == "capacity_curve":
            return plan_capacity_curve(data, models, **arguments)
        on_same_folds = isinstance(study.select, SameFolds)
        if self.kind == "importance":
            has_own_folds = on_same_folds and arguments["estimate"] is not study.estimate
            if arguments["select"] is None and study.estimate and not has_own_folds:
                arguments |= {"select": study.pruning or study.select, "rule": study.rule}
            return plan_importance(data, models, **arguments)
        if arguments["select"] is None and study.estimate and not on_same_folds:
            arguments |= {"select": study.select, "rule": study.rule}
        return plan_learning_curve(data, models, **arguments)


def _has_plain_splits(study: Study, method: str) -> bool:
    cannot_shuffle = method == "permute" and isinstance(study.estimate, LeaveOneOut)
    return study.estimate is not None and not (isinstance(study.estimate, Bootstrap) or cannot_shuffle)


def _check_of_run(arguments: dict[str, Any], study: Study) -> None:
    """Before the run, which may take long."""
    for name in (name for name in _SETTLED_BY_A_RUN if arguments[name] is not None):
        raise refuse(name, "left out beside of_run", arguments[name], "The run has its own.")
    if not _has_plain_splits(study, arguments["method"] if arguments["shuffle_among"] != "all" else ""):
        rule = "a hold-out, folds, subsamples or a sequential scheme"
        raise refuse("The workflow's estimate, beside of_run,", rule, study.estimate, "Leave of_run out.")


def parse_diagnostics(raw: Any, key_path: str) -> list[DiagnosticRequest]:
    """A list of names, or a mapping of names to their keys. Several of one kind go in a list."""
    if isinstance(raw, list) and all(isinstance(name, str) for name in raw):
        raw = dict.fromkeys(raw)
    check_keys(raw, list(_SECTIONS), key_path)
    if not raw:
        raise refuse(key_path, "one diagnostic or more", raw, "Try [learning_curve], or remove the key.")
    requests = []
    for kind, given in raw.items():
        if kind in ("capacity_curve", "importance") and isinstance(given, list) and given:
            by_path = {f"{below(key_path, kind)}[{place}]": each for place, each in enumerate(given)}
        else:
            by_path = {below(key_path, kind): {} if given is None else given}
        for path, section in by_path.items():
            arguments = dict(parse(_SECTIONS[kind], section, path))
            for name, build in _BUILDERS.items():
                if arguments.get(name) is not None:
                    arguments[name] = build(arguments[name], below(path, name))
            requests.append(DiagnosticRequest(kind, path, arguments))
    return requests
