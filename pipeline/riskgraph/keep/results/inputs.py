"""Sums up all that went into a run, briefly enough for its marker."""

import json
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.reach import name_of
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import Inputs, ModelInputs, RunMetadata

if TYPE_CHECKING:
    from riskgraph.compute.planning.plan import Plan
    from riskgraph.compute.planning.study import Study
    from riskgraph.describe.data.table import Table

_SETTINGS = ("select", "estimate", "rule", "seed", "average", "positive", "boosting")
_MOST_COLUMNS_NAMED, _SAMPLED_ROWS = 200, 1000
_DEFAULT_MODELS = "(default)"
# The settings that say what is predicted, of runs with several targets or of survival.
OF_TARGET = ("targets", "target_count", "event", "horizons")


def inputs_of(run: RunContents) -> Inputs:
    """With all its columns and targets named. For a run of an earlier release, as much as it recorded."""
    inputs = run.metadata.inputs or inputs_in_metadata(run.metadata, _candidates_of(run))
    settings = inputs.settings
    if "targets" in settings:
        settings = settings | {"targets": run.data.truth.target_names}
    return replace(inputs, columns=run.metadata.columns, settings=settings)


def inputs_in_metadata(metadata: RunMetadata, candidates: dict[str, dict[str, str]] | None = None) -> Inputs:
    """What every release has recorded. `candidates` gives each model's keys by their labels."""
    models = {}
    for each in metadata.models:
        own = (candidates or {}).get(each.name, {})
        # Such a search's candidates differ with the data, but for the first.
        labels, keys = ([each.search], [*own.values()][:1]) if each.search else (own, own.values())
        models[each.name] = ModelInputs(
            estimator=_mark(each.estimator),
            grid=_mark(*sorted(labels)) if labels else None,
            keys=_mark(*sorted(set(keys))) if keys else None,
            is_searched=bool(each.search),
        )
    settings = {name: getattr(metadata, name) for name in _SETTINGS} | {"loss": metadata.losses[0].name}
    return Inputs(
        settings=settings | {role: metadata.origin.get(role) for role in ("weight", "group", "time")},
        losses=[each.name for each in metadata.losses],
        file=metadata.origin.get("file"),
        columns=metadata.columns,
        column_count=None if metadata.columns is None else len(metadata.columns),
        # The default models are riskgraph's, which sets them by the rows and the budget.
        models={_DEFAULT_MODELS: ModelInputs()} if metadata.boosting else models,
        asked={name: _mark(json.dumps(each, sort_keys=True)) for name, each in _written(metadata).items()},
        versions=metadata.versions,
        build=metadata.build,
    )


def recorded_inputs(run: RunContents, asked: "Plan") -> Inputs:
    """Of a run that is being written, with what only the plan that was `asked` for can tell."""
    inputs, study = inputs_in_metadata(run.metadata, _candidates_of(run)), asked.study
    shape, prints = study.table.source.shape, Fingerprints(portable=True)
    models = {
        name: each._replace(
            code=_code_mark(study, name),
            options=_options_mark(study, name, prints),
            wrappers=_wrappers(study, name),
        )
        for name, each in inputs.models.items()
    }
    series = filter(None, (asked.outer, asked.selection_splits))
    splits = (rows.packed for each in series for s in each.splits for rows in (s.train, s.test))
    by_row = {each.row_values for each in study.candidates.makers.values()} - {prints.of({})}
    own_losses = [None if is_built_in(each.facts) else each for each in study.losses]
    digests = _data_marks(asked, run.metadata.columns) | {
        "splits": _mark(*splits),
        "fit_params": _mark(*sorted(by_row)),
        "loss": _mark(prints.of(own_losses[0])),
        "further_losses": _mark(prints.of(own_losses[1:])),
        "rule": _mark(prints.of(study.rule)),
    }
    is_named = 0 < len(inputs.columns or ()) <= _MOST_COLUMNS_NAMED
    return replace(
        inputs,
        settings=inputs.settings | _target_settings(study.table.truth, run.metadata.origin),
        columns=inputs.columns if is_named else None,
        column_count=shape[1] if len(shape) > 1 else None,
        models=models,
        asked=dict.fromkeys(() if study.boosting else study.models, "") | inputs.asked,
        budget=study.budget and study.budget.seconds,
        column_samples=_column_samples(study.table) if is_named else {},
        digests=digests,
    )


def _target_settings(truth: Truth, origin: dict[str, Any]) -> dict[str, Any]:
    """Very many targets are not named."""
    if truth.horizons is not None:
        return {"event": origin.get("event"), "horizons": truth.horizons.tolist()}
    if not (names := truth.target_names):
        return {}
    return {"targets": names if len(names) <= _MOST_COLUMNS_NAMED else None, "target_count": len(names)}


def horizons_scored(loss: str, horizons: list[float] | None) -> list[float]:
    """Those that a loss depends on. Its risks under other horizons are another measure."""
    if horizons is None or loss == "concordance":
        return []
    return horizons[-1:] if loss == "uno_concordance" else horizons


def _target_marks(truth: Truth) -> dict[str, str]:
    """That of the `target`'s values is the same in any order of several targets."""
    if not (names := truth.target_names):
        return {"target": _mark(truth.values, repr(truth.class_names))}
    return {
        "target": _mark(*(truth.values[:, place] for place in np.argsort(names))),
        "targets": _mark(*sorted(names)),
        "target_order": _mark(*names),
    }


def _mark(*parts: Any) -> str:
    """A short digest of texts, bytes and arrays."""
    hashed = sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = np.ascontiguousarray(part).view(np.uint8).data
        hashed.update(part.encode(errors="backslashreplace") if isinstance(part, str) else part)
        hashed.update(b"\0")
    return hashed.hexdigest()[:16]


def _candidates_of(run: RunContents) -> dict[str, dict[str, str]]:
    models: dict[str, dict[str, str]] = {}
    for model, label, key in zip(*map(run.of_candidates, ("model", "label", "key")), strict=True):
        models.setdefault(model, {})[label] = key
    return models


def _written(metadata: RunMetadata) -> dict[str, Any]:
    """The models as its workflow gave them."""
    models = json.loads(metadata.workflow or "{}").get("models") or {}
    if isinstance(models, dict):
        return models
    names = [models] if isinstance(models, str) else models
    return {name.rpartition(".")[2]: name for name in names if isinstance(name, str)}


def _data_marks(plan: "Plan", columns: dict[str, str] | None) -> dict[str, str | None]:
    """Of the table in time order. That of its `rows` is the same in any order."""
    table, hashes, empty = plan.study.table, plan.index.digests.hashes, plan.study.table.source.empty
    # Of a pandas or Polars frame, an Arrow table, or a matrix.
    types = getattr(empty, "dtypes", getattr(getattr(empty, "schema", None), "types", None))
    beside = {"weight": table.truth.weights, "group": table.groups, "time": table.time}
    return {
        "rows": _mark(hashes.sum(axis=0)),
        "order": _mark(hashes),
        **_target_marks(table.truth),
        **{role: None if values is None else _mark(values) for role, values in beside.items()},
        "columns": _mark(*sorted(columns or ())),
        "column_order": _mark(*(columns or ())),
        "types": _mark(*map(str, [getattr(empty, "dtype", "")] if types is None else types)),
    }


def _column_samples(table: "Table") -> dict[str, str]:
    """A short digest of each column on the first rows, which a large table can give from one partition."""
    sample = table.source.sample(np.arange(min(len(table), _SAMPLED_ROWS)))
    # A number is the same in any type, but for the digits that single precision lacks.
    with np.errstate(over="ignore"):
        columns = {
            str(name): each.to_numpy("float32", na_value=np.nan)
            if each.dtype.kind in "biuf"
            else repr(each.tolist())
            for name, each in sample.items()
        }
    return {name: _mark(values)[:8] for name, values in columns.items()}


def _code_mark(study: "Study", model: str) -> str | None:
    """Of the user's own code alone, so that an edit shows even when a library changes every key."""
    candidates = study.candidates
    if model not in candidates.makers:
        return None
    recipes = (candidates.recipes[candidates.all[n].recipe or 0] for n in candidates.of_model(model))
    names = {name for recipe in recipes if recipe.reach for name in recipe.reach.code}
    own = [each for each in candidates.prints.user_code if name_of(each) in names]
    return _mark(*sorted(set(map(candidates.prints.of, own))))


def _wrappers(study: "Study", model: str) -> str:
    # Whatever is around the default models is around their blend too.
    wrappers = study.wrappers.get("blend" if model == _DEFAULT_MODELS else model, {})
    texts = (
        (name, ", ".join(f"{key}={value}" for key, value in own.items())) for name, own in wrappers.items()
    )
    return " of ".join(f"{name}({arguments})" for name, arguments in texts)


def _options_mark(study: "Study", model: str, prints: Fingerprints) -> str:
    """Of what decides a model's winner or maps its predictions, and is in no fit's key."""
    search, derived = study.candidates.searches.get(model), study.derived.get(model)
    of_search = search and (search.simplest, search.stages and search.stages.patience)
    return _mark(prints.of((of_search, derived and derived.maps)))
