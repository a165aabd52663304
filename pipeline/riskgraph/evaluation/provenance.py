"""What a run records of how it came about."""

import dataclasses
import platform
from typing import Any

from riskgraph.data.features import column_kinds
from riskgraph.data.frames import column_names, is_frame
from riskgraph.models.labels import as_json, as_text
from riskgraph.planning.plan import Plan
from riskgraph.planning.study import Study
from riskgraph.store.location import without_credentials


def describe_study(plan: Plan) -> dict[str, Any]:
    study, table, candidates = plan.study, plan.study.table, plan.study.candidates
    truth = table.truth
    versions = {
        ("scikit-learn" if name == "sklearn" else name): v for name, v in candidates.prints.libraries.items()
    }
    return {
        "rows": len(table),
        "task": table.task,
        "positive": None if truth.positive is None else as_json(truth.class_names[truth.positive]),
        "data_digest": plan.index.digests.of(table.all_rows).hex(),
        "origin": as_json(study.origin),
        "columns": _columns(study),
        "held_out": table.held_out,
        "select": None if study.select is None else repr(study.race or study.select),
        "estimate": None if study.estimate is None else repr(study.estimate),
        "rule": as_text(study.rule),
        "seed": study.seed,
        "average": study.average,
        "losses": [dataclasses.asdict(loss.facts) for loss in study.losses],
        "models": [
            {
                "name": name,
                "preset": candidates.presets.get(name),
                "estimator": without_credentials(as_text(candidates.first_recipe(name).estimator)),
                "is_baseline": name in candidates.baselines,
            }
            for name in candidates.models
        ],
        "versions": {"python": platform.python_version(), **versions},
    }


def _columns(study: Study) -> list[list[str]] | None:
    """Each feature's name and kind, if they have names."""
    X = study.table.X
    if not is_frame(X) or not all(isinstance(name, str) for name in column_names(X)):
        return None
    return [[name, kind] for name, kind in column_kinds(X).items()]
