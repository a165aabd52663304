"""What a run records besides its arrays, and how that is spelled in a store (see docs/store.md)."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

from riskgraph.compute.planning.status import Counts
from riskgraph.describe.data.targets import KINDS, TargetKind
from riskgraph.describe.losses.base import Facts
from riskgraph.errors import Notice
from riskgraph.keep.store.stored_run import StoredRun

EVALUATION = "evaluation"
# The fields that a store knows by another name.
_KEY_OF_FIELD = {"data_name": "name", "cache_files": "segments"}
_FIELD_OF_KEY = {key: name for name, key in _KEY_OF_FIELD.items()}


@dataclass(frozen=True)
class Choice:
    """One candidate: a model with one setting of its parameters.

    Parameters
    ----------
    model : str
        The model's name.
    params : dict
        The candidate's parameters. One that is no plain value, such as an estimator, is given as its text.
    label : str
        The name and the parameters together, as tables show them.
    candidate : int
        Its position among the study's candidates.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.arange(20.0)[:, None]
    >>> models = {"ridge": rg.Grid(Ridge(), {"alpha": [0.1, 100]})}
    >>> best = rg.evaluate(rg.Data(X, X[:, 0] / 3), models, select=rg.KFold(3)).best
    >>> best.model, best.params
    ('ridge', {'alpha': 0.1})
    """

    model: str
    params: dict[str, Any]
    label: str
    candidate: int


class ModelDescription(NamedTuple):
    """What a run records of a model, for reports and to tell whether it has changed.

    `estimator` is the text of its first candidate. Where the candidates depend on the data or on a budget,
    `search` is a digest of what was asked for. `wrappers` has the arguments of any Threshold and Calibrate.
    """

    name: str
    preset: str | None
    estimator: str
    is_baseline: bool
    search: str | None = None
    wrappers: dict[str, dict[str, Any]] | None = None


class HoldoutUse(NamedTuple):
    """One study's look at a hold-out, recorded so that later studies can be warned of reusing it.

    `rows` are digests of the hold-out, any of which identifies it. `study` is one of what was tried.
    """

    rows: list[str]
    study: str


class GitState(NamedTuple):
    """The commit of the user's code, and whether tracked files differed from it; None if git was too slow."""

    commit: str
    is_edited: bool | None = None


class ModelInputs(NamedTuple):
    """Digests of a model, each None where it is not known.

    They are of the text of its first `estimator`, its `grid`, its candidates' `keys`, the user's own `code`
    in it, and the `options` that are in no key. The `grid` of one that `is_searched` is the search that was
    asked for, and not its candidates. `wrappers` is any Threshold and Calibrate around it, as text.
    """

    estimator: str | None = None
    grid: str | None = None
    keys: str | None = None
    code: str | None = None
    options: str | None = None
    is_searched: bool = False
    wrappers: str | None = None


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """All that went into a run, in brief, to tell what differs between two without opening them.

    `columns` gives each feature's kind, unless they have no names or are very many. `asked` has the models
    that the user named, each with a digest of its entry in any workflow. `digests` are of parts of the data
    and the study that have no short text, and are empty for a run of an earlier release.
    """

    settings: dict[str, Any]
    losses: list[str]
    file: str | None
    columns: dict[str, str] | None
    column_count: int | None
    models: dict[str, ModelInputs]
    asked: dict[str, str]
    versions: dict[str, str]
    build: str | None
    budget: float | None = None
    column_samples: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class DiagnosticDetails:
    """What only a diagnostic records. The fields after `reading` each belong to one kind."""

    title: str
    reading: str = ""
    parameter: str | None = None  # capacity_curve
    method: str | None = None  # bias_variance, importance
    of_run: str | None = None  # importance: the id of the run whose winners it measures
    samples: int | None = None  # bias_variance
    eta: float | None = None  # structural_risk
    candidates: list[dict[str, Any]] | None = None  # structural_risk: each one's model, params and label


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """The part of the metadata that a run's marker repeats, so that runs can be listed unopened.

    `risks` are the rows of the default estimate, with None for what is not finite. `cache_files` are those
    that the run used. `run_name` is the user's name for the run, and the store gives `run` and `created`.
    `data_name` is its data set's in a workflow, and `batch` is shared by the runs that one workflow made on
    several. A run that `is_nightly` was made by the nightly job, which may prune it. Runs of earlier
    releases lack `tags`, `git` and `inputs`.
    """

    kind: str = EVALUATION
    run: str = ""
    created: str = ""
    rows: int = 0
    task: str
    data_digest: str = ""
    loss: str = ""
    target: str = ""
    best: Choice | None = None
    counts: Counts = Counts(0, 0, 0, 0)  # noqa: RUF009
    notices: list[Notice] = field(default_factory=list)
    risks: list[dict[str, Any]] = field(default_factory=list)
    cache_files: list[str] = field(default_factory=list)
    run_name: str | None = None
    user: str | None = None
    data_name: str | None = None
    batch: str | None = None
    is_nightly: bool | None = None
    tags: dict[str, str] | None = None
    git: GitState | None = None
    inputs: Inputs | None = None
    holdout: HoldoutUse | None = None
    diagnostic: DiagnosticDetails | None = None

    @property
    def target_kind(self) -> TargetKind:
        return KINDS[self.task]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Keys that a later release has added are passed over."""
        found = _known(cls, {_FIELD_OF_KEY.get(key, key): value for key, value in stored.items()})
        for name, read in _READERS.items():
            if found.get(name) is not None:
                found[name] = read(found[name])
        if "title" in stored:
            found["diagnostic"] = DiagnosticDetails(**_known(DiagnosticDetails, stored))
        return cls(**found)


@dataclass(frozen=True, kw_only=True)
class RunMetadata(RunSummary):
    """All that a run or a diagnostic records.

    `origin` is the data's own record of its file and of the columns that had a role. `columns` gives each
    feature's kind, if the features have names. `select`, `estimate` and `rule` are texts. `chosen` gives each
    model's winning parameters as text. `workflow` is the content of the workflow file, as JSON.
    `layout` is what `Layout` needs to give new rows the form of the training frame. `build` is a
    digest of riskgraph's own files. `chosen_for` is set if riskgraph chose the schemes, and says for what.
    `boosting` is the library of the default models. The kept model was fitted on `trained_rows` rows.
    """

    positive: Any = None
    origin: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, str] | None = None
    layout: dict[str, Any] | None = None
    held_out: int = 0
    select: str | None = None
    estimate: str | None = None
    rule: str = "best"
    seed: int
    average: str
    losses: list[Facts]
    models: list[ModelDescription] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    build: str | None = None
    chosen: dict[str, str] | None = None
    workflow: str | None = None
    chosen_for: str | None = None
    boosting: str | None = None
    trained_rows: int | None = None

    def as_json(self, *keys: str) -> dict[str, Any]:
        """The attributes of the run's root: those named, or else all."""
        found = {_KEY_OF_FIELD.get(each.name, each.name): getattr(self, each.name) for each in fields(self)}
        for name, write in _WRITERS.items():
            if found[name] is not None:
                found[name] = write(found[name])
        absent = {name for name in _ONLY_IF_SET if found[name] is None} | {"diagnostic"}
        if self.diagnostic is not None:
            found |= {name: value for name, value in asdict(self.diagnostic).items() if value is not None}
            absent |= {"best", "risks", "target"}
        return {name: found[name] for name in keys or found if name not in absent}


def metadata_of(stored: StoredRun) -> RunMetadata:
    return RunMetadata.from_json(stored.attrs)


# The keys of the root's attributes that the marker repeats.
SUMMARY_KEYS = (*(_KEY_OF_FIELD.get(each.name, each.name) for each in fields(RunSummary)), "title", "of_run")
_ONLY_IF_SET = (
    "user",
    "tags",
    "git",
    "inputs",
    "run_name",
    "name",
    "batch",
    "holdout",
    "chosen",
    "workflow",
    "layout",
    "is_nightly",
    "build",
    "chosen_for",
    "boosting",
    "trained_rows",
)


def _known(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    names = getattr(kind, "_fields", None) or [each.name for each in fields(kind)]
    return {name: stored[name] for name in names if name in stored}


def _one(kind: Any) -> Any:
    return lambda stored: kind(**_known(kind, stored))


def _many(kind: Any) -> Any:
    return lambda stored: [kind(**_known(kind, each)) for each in stored]


def _risk_rows(stored: Any) -> list[dict[str, Any]]:
    if not all(dict(row).keys() >= {"model", "risk", "se", "low", "high"} for row in stored):
        raise KeyError("a row of risks lacks a figure")
    return list(stored)


def _read_inputs(stored: Any) -> Inputs:
    models = {name: _one(ModelInputs)(each) for name, each in dict(stored["models"]).items()}
    return replace(Inputs(**_known(Inputs, stored)), models=models)


def _write_inputs(inputs: Inputs) -> dict[str, Any]:
    return vars(inputs) | {"models": {name: each._asdict() for name, each in inputs.models.items()}}


_READERS: dict[str, Any] = {
    "tags": dict,
    "git": _one(GitState),
    "inputs": _read_inputs,
    "best": _one(Choice),
    "counts": _one(Counts),
    "notices": _many(Notice),
    "holdout": _one(HoldoutUse),
    "risks": _risk_rows,
    "columns": dict,
    "losses": _many(Facts),
    "models": _many(ModelDescription),
}
_WRITERS: dict[str, Any] = {
    "git": GitState._asdict,
    "inputs": _write_inputs,
    "best": asdict,
    "counts": Counts._asdict,
    "notices": lambda notices: [each._asdict() for each in notices],
    "holdout": HoldoutUse._asdict,
    "columns": lambda columns: [list(pair) for pair in columns.items()],
    "losses": lambda losses: [asdict(each) for each in losses],
    "models": lambda models: [each._asdict() for each in models],
}
