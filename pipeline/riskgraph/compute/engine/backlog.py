"""The jobs that are waiting, and how they are cut and fused into tasks by the times of the fits so far."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from riskgraph.compute.engine.placement import ORDINARY, Demand, Placement
from riskgraph.compute.fitting.result import FitResult
from riskgraph.compute.fitting.sharing import FitGroup, SharingPlan
from riskgraph.compute.fitting.threads import Threads
from riskgraph.compute.fitting.workload import RESULT_BYTES, Job, Workload

# A Dask task costs a few milliseconds, so none is made shorter than this.
_SHORTEST = 0.03
# What a job costs beside its fits, for cutting its rows.
_JOB_SECONDS = 0.0002
_MOST_UNTIMED_GROUPS = 256
# Fits that share work stay together for as long as this many tasks would take.
_LONGEST_GROUP = 30
# Jobs are fused only up to this size of their rows. Larger rows are scattered, and not sent inside a task.
LARGE_ROWS = 500_000


# What an executor hands back: the results of a job, or of a part of one.
Finished = tuple[Workload, list[FitResult]]


@dataclass(eq=False)
class Task:
    """What a worker does in one go: several small jobs, one job, or a part of one.

    `seconds` is a guess, and 0 for fits of a kind that has not been timed yet. A task that `is_part` holds
    some groups of one job. `inputs` is one dict for all that job's tasks, in which an executor keeps what
    they share. `lost_workers` counts those that were lost while they had it. It should run on its `worker`,
    if it has one, where the fits that it goes on from are paused. Its `threads` are those of its `demand`,
    unless it is lent some.
    """

    workload: Workload
    jobs: list[Job]
    seconds: float = 0.0
    is_part: bool = False
    inputs: dict[Any, Any] = field(default_factory=dict)
    lost_workers: int = 0
    worker: str | None = None
    demand: Demand = ORDINARY
    threads: Threads = Threads()  # noqa: RUF009

    @property
    def recipes(self) -> list[int]:
        return [recipe for job in self.jobs for recipe in job.recipes]

    @property
    def models(self) -> list[str]:
        entries = self.workload.sharing.entries
        return sorted({entries[group[0]].recipe.model for job in self.jobs for group in job.groups})

    @property
    def result_bytes(self) -> int:
        return sum(self.workload.result_bytes(job.rows) * sum(map(len, job.groups)) for job in self.jobs)


class Backlog:
    """The work that an executor has not begun. `groups` counts the fit groups in it."""

    def __init__(self, placement: Placement) -> None:
        self.placement, self.groups = placement, 0
        self._waiting: defaultdict[Demand, deque[Task]] = defaultdict(deque)
        # By the study and the kind of estimator: the fits that wait, and the number and time of those made.
        self._fits: Counter[tuple[str, str]] = Counter()
        self._timed: dict[tuple[str, str], tuple[int, float]] = {}
        self._latest_seconds: dict[tuple[SharingPlan, int], float] = {}
        # The worker where a curve's training is paused, by the plan, the training set and the recipe.
        self._holders: dict[tuple[str, int, int], str] = {}

    @property
    def fits(self) -> int:
        return self._fits.total()

    @property
    def first_tasks(self) -> list[Task]:
        """The next of each demand, from the most demanding."""
        demands = sorted(self._waiting, key=lambda demand: (demand.resources, demand.threads), reverse=True)
        return [self._waiting[demand][0] for demand in demands if self._waiting[demand]]

    def add(self, workload: Workload, jobs: Sequence[Job]) -> None:
        tasks, demand_of = [], cache(self.placement.demand)
        # Long fits go first, so that the last tasks are short ones. The final model's is the longest.
        for job in sorted(jobs, key=lambda job: -len(job.rows.train)):
            alike: dict[tuple[str | None, Demand], deque[FitGroup]] = {}
            for group in job.groups:
                demand = demand_of(workload.sharing.entries[group[0]].recipe.model)
                alike.setdefault((self._holder(workload, job, group), demand), deque()).append(group)
            for (worker, demand), groups in alike.items():
                tasks.append(Task(workload, [job._replace(groups=groups)], worker=worker, demand=demand))
        # A paused fit goes on before new ones can crowd it out of memory.
        for task in sorted(tasks, key=lambda task: task.worker or ""):
            (job,) = task.jobs
            self._push(task, first=bool(job.models or task.worker) or job.extent.steps > 1)

    def put_back(self, task: Task) -> None:
        for job in reversed(task.jobs):
            inputs = task.inputs if len(task.jobs) == 1 else {}
            worker = None if task.threads.are_lent else task.worker
            self._push(replace(task, jobs=[job], inputs=inputs, worker=worker), first=True)

    def settle(self, task: Task, by_job: list[list[FitResult]], worker: str | None = None) -> list[Finished]:
        """Learns from the results of a task that ran on `worker`, and puts back what it had no time for."""
        sharing, left = task.workload.sharing, []
        for job, results in zip(task.jobs, by_job, strict=False):
            for result in (each for each in results if not each.is_late):
                entry = sharing.entries[result.recipe]
                fits, seconds = self._timed.get((sharing.study_token, entry.kind), (0, 0.0))
                self._timed[sharing.study_token, entry.kind] = fits + 1, seconds + result.seconds
                self._latest_seconds[sharing, result.recipe] = result.seconds
                if worker is not None and entry.recipe.curve is not None and result.failure is None:
                    self._holders[task.workload.paused.token, result.train, result.recipe] = worker
            if (rest := job.without({result.recipe for result in results})).groups:
                left.append(rest)
        self.put_back(replace(task, jobs=[*left, *task.jobs[len(by_job) :]]))
        return [(task.workload, results) for results in by_job]

    def seconds(self, untimed: float = 0.0) -> float:
        """A guess at the work that is waiting. A fit of a kind that has not been timed counts `untimed`."""
        return sum(fits * (self._mean_seconds(kind) or untimed) for kind, fits in self._fits.items())

    def take(self, threads: int, longest: float, demand: Demand) -> Task:
        """A task of at most `longest` seconds, and less near the end, so that the threads finish together."""
        allowed = min(longest, max(_SHORTEST, self.seconds() / (2 * threads)))
        # What has not been timed is shared out by count.
        untimed = allowed / min(max(1.0, self.groups / (4 * threads)), _MOST_UNTIMED_GROUPS)
        self._divide_first(self._waiting[demand][0], threads, _LONGEST_GROUP * longest)
        task = self._cut_first(self._waiting[demand], allowed, untimed)
        sharing = task.workload.sharing
        if sharing.share and not (task.is_part or task.lost_workers):
            self._fuse_more(task, allowed, untimed)
        for job in task.jobs:
            self._count(sharing, job, -1)
            task.seconds += sum(self._group_seconds(sharing, group) for group in job.groups)
        return task

    def _divide_first(self, task: Task, threads: int, longest: float) -> None:
        """A group of several fits is divided if it is untimed, is long, or would leave threads idle."""
        sharing, groups = task.workload.sharing, task.jobs[0].groups
        seconds = self._group_seconds(sharing, groups[0])
        share = seconds and min(longest / seconds, max(self.groups / threads, _SHORTEST / seconds))
        # A budget and a timeout look at the clock only between groups.
        is_watched = self.placement.deadline < math.inf or self.placement.timeout is not None
        parts = sharing.divided(groups.popleft(), 0 if is_watched else share)
        groups.extendleft(reversed(parts))
        self.groups += len(parts) - 1

    def _cut_first(self, waiting: deque[Task], allowed: float, untimed: float) -> Task:
        first = waiting[0]
        sharing, (job,) = first.workload.sharing, first.jobs
        each_bytes, room = first.workload.result_bytes(job.rows), RESULT_BYTES
        groups: deque[FitGroup] = deque()
        while job.groups:
            allowed -= self._cost(sharing, job.groups[0], untimed)
            room -= each_bytes * len(job.groups[0])
            if groups and (allowed < 0 or room < 0 or not sharing.share):
                first.is_part = True
                break
            groups.append(job.groups.popleft())
        else:
            waiting.popleft()
        return replace(
            first, jobs=[job._replace(groups=groups)], seconds=0.0, threads=Threads(first.demand.threads)
        )

    def _fuse_more(self, task: Task, allowed: float, untimed: float) -> None:
        def seconds(job: Job) -> float:
            sharing = task.workload.sharing
            return _JOB_SECONDS + sum(self._cost(sharing, group, untimed) for group in job.groups)

        allowed -= seconds(task.jobs[0])
        room, rows_room = RESULT_BYTES - task.result_bytes, LARGE_ROWS - task.jobs[0].rows.packed_bytes
        while (waiting := self._waiting[task.demand]) and allowed > 0:
            following = waiting[0]
            is_alike = following.workload is task.workload and following.worker == task.worker
            if not is_alike or following.is_part or following.lost_workers:
                return
            allowed -= seconds(following.jobs[0])
            room -= following.result_bytes
            rows_room -= following.jobs[0].rows.packed_bytes
            if min(allowed, room, rows_room) < 0:
                return
            task.jobs += waiting.popleft().jobs

    def _holder(self, workload: Workload, job: Job, group: FitGroup) -> str | None:
        """The worker that can do the group without training from the start, if there is one."""
        if not self._holders or group[0] in job.models:
            return None
        iteration = workload.sharing.entries[group[0]].recipe.iteration
        curve = group[0] if iteration is None else iteration.curve
        return self._holders.get((workload.paused.token, job.rows.number, curve))

    def _cost(self, sharing: SharingPlan, group: FitGroup, untimed: float) -> float:
        """An untimed group of several fits joins no task, but waits to be divided."""
        if seconds := self._group_seconds(sharing, group):
            return seconds
        return untimed if len(sharing.divided(group, 0)) == 1 else math.inf

    def _group_seconds(self, sharing: SharingPlan, group: FitGroup) -> float:
        """What the group took last time, or else what its kind of estimator takes, or else 0."""
        latest = self._latest_seconds.get((sharing, group[0]))
        return len(group) * (
            latest or self._mean_seconds((sharing.study_token, sharing.entries[group[0]].kind))
        )

    def _mean_seconds(self, kind: tuple[str, str]) -> float:
        fits, seconds = self._timed.get(kind, (1, 0.0))
        return seconds / fits

    def _push(self, task: Task, first: bool) -> None:
        self._count(task.workload.sharing, task.jobs[0], 1)
        waiting = self._waiting[task.demand]
        (waiting.appendleft if first else waiting.append)(task)

    def _count(self, sharing: SharingPlan, job: Job, sign: int) -> None:
        self.groups += sign * len(job.groups)
        for group in job.groups:
            self._fits[sharing.study_token, sharing.entries[group[0]].kind] += sign * len(group)
