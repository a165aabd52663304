"""What a worker does with a task's jobs: it has them fitted while there is time, and scores them."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

from riskgraph.compute.fitting.result import FitResult, TestTruths, compress, score
from riskgraph.compute.fitting.sharing import FitGroup
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.workload import Extent, Job, Workload
from riskgraph.compute.planning.split_index import TrainingRows


class GroupFitter(Protocol):
    """A `Fitter`, in this process or in a child."""

    def fit(self, group: FitGroup, keep_model: bool, extent: Extent) -> list[FitResult]: ...


def do_jobs(
    workload: Workload, jobs: Sequence[Job], fitter_for: Callable[[TrainingRows], GroupFitter], seconds: float
) -> list[list[FitResult]]:
    """The results of each job that was begun.

    It begins no job after `seconds`, and leaves one unfinished somewhat later, so a wrong guess costs little.
    """
    deadline = time.monotonic() + seconds
    by_job: list[list[FitResult]] = []
    with surroundings(workload.sharing.sklearn_config):
        for job in jobs:
            fitter, begun = fitter_for(job.rows), time.monotonic()
            extent = job.extent._replace(withheld=job.withheld) if workload.withholds_at_once else job.extent
            by_job.append([])
            for place, group in enumerate(job.groups):
                by_job[-1] += fitter.fit(group, group[0] in job.models, extent)
                now = time.monotonic()
                if place == 0:
                    # The first group paid for the pipeline steps. Stopping now would have them fitted again.
                    job_deadline = max(deadline, now + min(2 * (now - begun), 10 * seconds)) + seconds
                if now > job_deadline:
                    break
            if time.monotonic() > deadline:
                break
        # Only now, so that a loss's warnings are held against no fit.
        truth = workload.table.truth
        for job, results in zip(jobs, by_job, strict=False):
            truths = TestTruths(job.rows, truth)
            if workload.loss is not None:
                score(results, truths, workload.loss, singly=workload.is_large)
            if workload.scoring is not None and not workload.withholds_at_once:
                workload.scoring.withhold(results, truths, job.withheld)
            for result in results if workload.is_large else ():
                compress(result, job.rows, truth)
    return by_job
