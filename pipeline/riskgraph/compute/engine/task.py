"""A task is what a worker does in one go: several small jobs, one job, or a part of one."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from riskgraph.compute.engine.runnable import RunnablePlan
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.fitting.sharing import FitGroup
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss


class GroupedJob(NamedTuple):
    """A job whose recipes are grouped by the computation that fits them."""

    rows: TrainingRows
    groups: deque[FitGroup]
    models: frozenset[int]
    steps: int = 1

    @property
    def rows_bytes(self) -> int:
        return len(self.rows.train.packed) + sum(len(test.packed) for test in self.rows.tests)


@dataclass(eq=False)
class Task:
    """`seconds` is a guess, and 0 for fits of a kind that has not been timed yet.

    A task that `is_part` holds some groups of one job. `inputs` is one dict for all that job's tasks, in
    which an executor keeps what they share. `lost_workers` counts those that were lost while they had it.
    It should run on its `worker`, if it has one, where the fits that it goes on from are paused.
    """

    plan: RunnablePlan
    jobs: list[GroupedJob]
    seconds: float = 0.0
    is_part: bool = False
    inputs: dict[Any, Any] = field(default_factory=dict)
    lost_workers: int = 0
    worker: str | None = None

    @property
    def recipes(self) -> Iterator[int]:
        return (recipe for job in self.jobs for group in job.groups for recipe in group)

    @property
    def result_bytes(self) -> int:
        return sum(self.plan.result_bytes(job.rows.number) * sum(map(len, job.groups)) for job in self.jobs)


class GroupFitter(Protocol):
    def fit(self, group: FitGroup, keep_model: bool, steps: int) -> JobResult: ...


def do_jobs(
    jobs: Sequence[GroupedJob], fitter_for: Callable[[TrainingRows], GroupFitter], seconds: float
) -> list[JobResult]:
    """A result for each job that was begun. It stops after `seconds`, so a wrong guess costs little."""
    deadline = time.monotonic() + seconds
    results = []
    for rows, groups, models, steps in jobs:
        fitter, begun = fitter_for(rows), time.monotonic()
        parts, job_deadline = [], deadline
        for group in groups:
            parts.append(fitter.fit(group, group[0] in models, steps))
            now = time.monotonic()
            if len(parts) == 1:
                # The first group paid for the pipeline steps. Stopping now would have them fitted again.
                job_deadline = max(deadline, now + min(2 * (now - begun), 10 * seconds)) + seconds
            if now > job_deadline:
                break
        results.append(JobResult.join(parts))
        if time.monotonic() > deadline:
            break
    return results


def score(result: JobResult, rows: TrainingRows, truth: Truth, loss: Loss) -> None:
    """Adds the risks that selections need, so that the driver of a large cluster need not compute them."""
    for number, test, count in rows.scored if result.recipes else ():
        tested = truth.take(rows.tests[test].positions()[:count])
        result.risks[number] = loss.risks(tested, result.outputs[test][:, :count])
