"""What a run records of how it came about."""

import platform
from typing import Any, NamedTuple

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.credentials import without_credentials
from riskgraph.describe.data.digests import digest
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.libraries import own_digest
from riskgraph.describe.models.labels import as_json, as_text
from riskgraph.errors import refuse
from riskgraph.keep.results.metadata import EVALUATION, ModelDescription, RunMetadata


class RunSource(NamedTuple):
    """What only the caller knows of a run. The fields are those of `RunMetadata`."""

    kind: str = EVALUATION
    data_name: str | None = None
    batch: str | None = None
    workflow: str | None = None
    run_name: str | None = None
    is_nightly: bool | None = None


def checked_run_name(name: Any) -> str | None:
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise refuse("name", "one line of text", name, "Try name='without duration'.")
    return name


def describe(done: FittedPlan, source: RunSource) -> RunMetadata:
    """The metadata that runs and diagnostics have in common."""
    study, table, candidates = done.plan.study, done.plan.study.table, done.plan.study.candidates
    truth, baselines = table.truth, set(candidates.baselines)
    layout = table.source.layout()
    versions = {
        ("scikit-learn" if name == "sklearn" else name): v for name, v in candidates.prints.libraries.items()
    }
    return RunMetadata(
        **source._asdict(),
        rows=len(table),
        task=table.kind.name,
        positive=None if truth.positive is None else as_json(truth.class_names[truth.positive]),
        data_digest=done.plan.index.digests.of(table.all_rows).hex(),
        origin=as_json(study.origin),
        target=study.origin.get("target", ""),
        columns=None if layout is None else {str(name): kind for name, kind in table.source.kinds().items()},
        layout=layout,
        held_out=table.held_out,
        select=None if study.select is None else repr(study.pruning or study.select),
        estimate=None if study.estimate is None else repr(study.estimate),
        rule=as_text(study.rule),
        seed=study.seed,
        average=study.average,
        loss=study.losses[0].name,
        losses=[loss.facts for loss in study.losses],
        models=[
            ModelDescription(
                name=name,
                preset=candidates.presets.get(name),
                estimator=_estimator_text(candidates, name),
                is_baseline=name in baselines,
                search=_search_digest(candidates, name),
            )
            for name in candidates.models
        ],
        versions={"python": platform.python_version(), **versions},
        build=own_digest(),
        counts=done.ledger.counts,
        cache_files=done.cache_files,
    )


def _estimator_text(candidates: Candidates, model: str) -> str:
    if model in candidates.unfitted:
        return candidates.unfitted[model][0]
    return without_credentials(as_text(candidates.first_recipe(model).estimator))


def _search_digest(candidates: Candidates, model: str) -> str | None:
    """For a model whose candidates depend on the data or on a budget, a digest of what was asked for."""
    if (maker := candidates.makers.get(model)) is None:
        return digest(_estimator_text(candidates, model).encode()).hex()
    if model in candidates.drawn and (maker.curve is None or maker.lists_iterations):
        return None
    searches = (maker.search, maker.search.stages or maker.search)
    asked = [(type(each), {**vars(each), "estimator": None}) for each in searches]
    return Fingerprints(portable=True).of(asked).hex()
