"""The jobs that are waiting, and how they are cut and fused into tasks."""

import threading
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace

from riskgraph.compute.engine.executor import Finished
from riskgraph.compute.engine.runnable import RESULT_BYTES, RecipeSet, RunnablePlan
from riskgraph.compute.engine.task import GroupedJob, Task
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.fitting.sharing import FitGroup
from riskgraph.compute.planning.split_index import Job

# A Dask task costs a few milliseconds, so none is made shorter than this.
_SHORTEST = 0.03
# What a job costs beside its fits, for cutting its rows.
_JOB_SECONDS = 0.0002
_MOST_UNTIMED_GROUPS = 256
# Jobs are fused only up to this size of their rows. Larger rows are scattered, and not sent inside a task.
LARGE_ROWS = 500_000


class Backlog:
    """Two executors may take from it at once. `groups` counts what is waiting."""

    def __init__(self) -> None:
        self.groups = 0
        self._waiting: deque[Task] = deque()
        self._fits: Counter[tuple[RecipeSet, str]] = Counter()
        self._lock = threading.RLock()

    @property
    def fits(self) -> int:
        with self._lock:
            return self._fits.total()

    def add(self, plan: RunnablePlan, jobs: Sequence[Job]) -> None:
        # Long fits go first, so that the last tasks are short ones. The final model's is the longest.
        index, tasks = plan.index, []
        for job in sorted(jobs, key=lambda job: -len(index.training_sets[job.train].rows)):
            rows, by_worker = index.training_rows(job.train), dict[str | None, deque[FitGroup]]()
            for group in plan.groups(job):
                by_worker.setdefault(plan.holder(job, group), deque()).append(group)
            for worker, groups in by_worker.items():
                tasks.append(Task(plan, [GroupedJob(rows, groups, job.models, job.steps)], worker=worker))
        with self._lock:
            # A paused fit goes on before new ones can crowd it out of memory.
            for task in sorted(tasks, key=lambda task: task.worker or ""):
                (grouped,) = task.jobs
                self._push(task, first=bool(grouped.models or task.worker) or grouped.steps > 1)

    def put_back(self, task: Task) -> None:
        with self._lock:
            for job in reversed(task.jobs):
                inputs = task.inputs if len(task.jobs) == 1 else {}
                self._push(replace(task, jobs=[job], inputs=inputs), first=True)

    def settle(self, task: Task, results: list[JobResult]) -> list[Finished]:
        """Learns from a task's results, and puts back what it had no time for."""
        with self._lock:
            left = []
            for job, result in zip(task.jobs, results, strict=False):
                task.plan.recipes.learn(result.seconds)
                if result.worker is not None:
                    task.plan.holders.update({(result.train, each): result.worker for each in result.curves})
                if groups := deque(group for group in job.groups if group[0] not in result.seconds):
                    left.append(job._replace(groups=groups))
            self.put_back(replace(task, jobs=[*left, *task.jobs[len(results) :]]))
        return [Finished(task.plan, result) for result in results]

    def seconds(self, untimed: float = 0.0) -> float:
        """A guess at the work that is waiting. A fit of a kind that has not been timed counts `untimed`."""
        with self._lock:
            return sum(
                fits * (recipes.mean_seconds(kind) or untimed) for (recipes, kind), fits in self._fits.items()
            )

    def take(self, threads: int, longest: float) -> Task | None:
        """A task of at most `longest` seconds, and less near the end, so that the threads finish together."""
        with self._lock:
            if not self._waiting:
                return None
            allowed = min(longest, max(_SHORTEST, self.seconds() / (2 * threads)))
            # What has not been timed is shared out by count.
            untimed = allowed / min(max(1.0, self.groups / (4 * threads)), _MOST_UNTIMED_GROUPS)
            task = self._cut_first(allowed, untimed)
            if task.plan.share and not (task.is_part or task.lost_workers):
                self._fuse_more(task, allowed, untimed)
            for job in task.jobs:
                self._count(task.plan.recipes, job.groups, -1)
                task.seconds += sum(task.plan.recipes.seconds(group) or 0.0 for group in job.groups)
            return task

    def _cut_first(self, allowed: float, untimed: float) -> Task:
        first = self._waiting[0]
        plan, (job,) = first.plan, first.jobs
        each_bytes, room = plan.result_bytes(job.rows.number), RESULT_BYTES
        groups: deque[FitGroup] = deque()
        while job.groups:
            allowed -= plan.recipes.seconds(job.groups[0]) or untimed
            room -= each_bytes * len(job.groups[0])
            if groups and (allowed < 0 or room < 0 or not plan.share):
                first.is_part = True
                break
            groups.append(job.groups.popleft())
        else:
            self._waiting.popleft()
        return replace(first, jobs=[job._replace(groups=groups)], seconds=0.0)

    def _fuse_more(self, task: Task, allowed: float, untimed: float) -> None:
        def seconds(job: GroupedJob) -> float:
            return _JOB_SECONDS + sum(task.plan.recipes.seconds(group) or untimed for group in job.groups)

        allowed -= seconds(task.jobs[0])
        room, rows_room = RESULT_BYTES - task.result_bytes, LARGE_ROWS - task.jobs[0].rows_bytes
        while self._waiting and allowed > 0:
            following = self._waiting[0]
            is_alike = following.plan is task.plan and following.worker == task.worker
            if not is_alike or following.is_part or following.lost_workers:
                return
            allowed -= seconds(following.jobs[0])
            room -= following.result_bytes
            rows_room -= following.jobs[0].rows_bytes
            if min(allowed, room, rows_room) < 0:
                return
            task.jobs += self._waiting.popleft().jobs

    def _push(self, task: Task, first: bool) -> None:
        self._count(task.plan.recipes, task.jobs[0].groups, 1)
        (self._waiting.appendleft if first else self._waiting.append)(task)

    def _count(self, recipes: RecipeSet, groups: deque[FitGroup], sign: int) -> None:
        self.groups += sign * len(groups)
        for group in groups:
            key = recipes, recipes.kind(group)
            self._fits[key] += sign * len(group)
            # A search can add recipes thousands of times, and each new task sums over what is here.
            if not self._fits[key]:
                del self._fits[key]
