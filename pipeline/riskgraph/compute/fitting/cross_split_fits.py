"""Answers for a training set from a path that sees the whole table, without cutting the set's rows."""

import time
from dataclasses import replace

from riskgraph.compute.fitting.fits import RecipeReader, path_failed
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath
from riskgraph.compute.fitting.prepared_rows import fresh
from riskgraph.compute.fitting.sharing import FitGroup
from riskgraph.compute.fitting.surroundings import take_warning
from riskgraph.compute.fitting.workload import Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.losses.outputs import Outputs


def fit_across_splits(
    workload: Workload, rows: TrainingRows, kind: type[CrossSplitPath], group: FitGroup
) -> JobResult:
    """Of the recipes that the path serves. If it raises, that is none, and the result says why."""
    entries, truth, started = workload.sharing.entries, workload.table.truth, time.perf_counter()
    family = entries[group[0]].family
    assert family is not None
    path, first_warning = workload.memo.once((kind, family), lambda: _start(workload, kind, family))
    if isinstance(path, Exception):
        return path_failed(rows, kind, group, path)
    try:
        answers = path.predict(rows, [entries[recipe].member for recipe in group])
        reader = RecipeReader(truth, entries[group[0]].recipe, entries[group[0]].last, truth.classes, True)
        served = {
            recipe: [reader.outputs(each, len(test)) for each, test in zip(by_test, rows.tests, strict=True)]
            for recipe, by_test in zip(group, answers, strict=True)
            if by_test is not None
        }
    except Exception as error:
        return path_failed(rows, kind, group, error)
    finally:
        warning = take_warning() or first_warning
    return JobResult(
        rows.number,
        list(served),
        [Outputs.join(parts, axis=0) for parts in zip(*served.values(), strict=True)],
        seconds=dict.fromkeys(served, (time.perf_counter() - started) / len(group)),
        warnings=dict.fromkeys(served, warning) if warning else {},
        by_path=set(served),
    )


def _start(
    workload: Workload, kind: type[CrossSplitPath], number: int
) -> tuple[CrossSplitPath | Exception, str]:
    """What it raises or warns of is kept, since that concerns every training set and not only the first."""
    family = workload.sharing.families[number]
    assert workload.overview is not None
    try:
        family = replace(family, estimator=fresh(workload.sharing, family.estimator, 0))
        return kind(family, workload.table, workload.overview, workload.memo), take_warning()
    except Exception as error:
        return error, take_warning()
