"""The functions that a Dask worker runs: `prepare` for a shared pipeline step, and `fit` for a task."""

import logging
import pickle
import uuid
from dataclasses import replace
from typing import Any, NamedTuple

from dask.sizeof import sizeof
from distributed import get_worker

from riskgraph.compute.engine.on_dask.packing import Packed, unpack
from riskgraph.compute.engine.on_dask.versions import own_difference
from riskgraph.compute.engine.task import GroupedJob, GroupFitter, do_jobs, score
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.fitting.pickled_plan import PickledPlan
from riskgraph.compute.fitting.prepared_rows import PreparedRows, advance, cut
from riskgraph.compute.fitting.processes.isolation import IsolatedFitter
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.workload import Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.pickling import pickled_rows
from riskgraph.describe.losses.base import Loss
from riskgraph.errors import RunError

THIS_PROCESS = uuid.uuid4().hex
# A task hands back what it has after this long.
_TASK_SECONDS = 1.5
_HOLD_SECONDS = 60


class SentRecipes(NamedTuple):
    """With the versions of the driver's libraries, and the `THIS_PROCESS` of the driver."""

    pickled: PickledPlan
    libraries: dict[str, str]
    driver: str


class SentWorkload(NamedTuple):
    """It lacks its table, paused fits and recipes, which are sent apart since plans may share them."""

    workload: Workload
    token: str
    loss: Loss | None


class SentTask(NamedTuple):
    """`steps` names the prepared rows that are among the task's inputs. Scattered rows are left out."""

    jobs: list[GroupedJob]
    steps: list[int]
    is_isolated: bool
    timeout: float | None


class StepOutput:
    """Prepared rows as Dask holds them."""

    def __init__(self, prepared: PreparedRows | None) -> None:
        # The fitted steps are needed only for the final model, whose task prepares its own rows.
        self.prepared = prepared and replace(prepared, fitted=())

    def __sizeof__(self) -> int:
        return 0 if self.prepared is None else sizeof([self.prepared.X, self.prepared.y, self.prepared.tests])

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _step_output, (pickled_rows(self.prepared),)
        except Exception as error:
            logging.getLogger("riskgraph").info("A step's output cannot move, and is made again: %r", error)
            return StepOutput, (None,)


def _step_output(pickled: bytes) -> StepOutput:
    return StepOutput(pickle.loads(pickled))


def prepare(shared: list[Packed], steps: tuple[int, ...], before: Any) -> StepOutput:
    """The last of `steps`. `before` is the output of the step before it, or for the first the rows."""
    workload = _workload(shared)
    with surroundings(workload.sharing):
        prepared = before.prepared if len(steps) > 2 else cut(workload.table, _rows(before), steps[0])
        return StepOutput(prepared and advance(workload.sharing, prepared, steps[-1]))


def fit(shared: list[Packed], pickled: Any, large_rows: Packed | None, *inputs: StepOutput) -> tuple:
    """The results as one pickle, and then their models, which are pickles already and may be large."""
    workload, sent, recipes = _workload(shared), unpack(shared[2]), unpack(shared[3])
    task: SentTask = pickle.loads(pickled)
    jobs = task.jobs if large_rows is None else [task.jobs[0]._replace(rows=unpack(large_rows))]
    given = {step: each.prepared for step, each in zip(task.steps, inputs, strict=True) if each.prepared}
    worker = get_worker()
    # Without a nanny a crash would end the worker for good. Threads of the driver were chosen for speed.
    is_isolated = task.is_isolated or (not worker.nanny and recipes.driver != THIS_PROCESS)

    def fitter_for(rows: TrainingRows) -> GroupFitter:
        if not is_isolated:
            return Fitter(workload, rows, given)
        # A nanny watches only its worker, so a child is held to the same limit here.
        memory = worker.memory_manager.memory_limit
        return IsolatedFitter(workload, sent.token, recipes.pickled, rows, task.timeout, memory)

    with surroundings(workload.sharing):
        results = do_jobs(jobs, fitter_for, _TASK_SECONDS)
        for job, result in zip(jobs, results, strict=False) if sent.loss else ():
            score(result, job.rows, workload.table.truth, sent.loss)
    if any(result.curves for result in results):
        _hold_for_a_while(worker, workload.paused)
    models = [model for result in results for model in result.models.values()]
    for result in results:
        result.models, result.worker = dict.fromkeys(result.models, b""), worker.address
    return pickle.dumps(results, protocol=5), *models


def received(answer: tuple) -> list[JobResult]:
    """What `fit` returned, whole again."""
    results, models = pickle.loads(answer[0]), iter(answer[1:])
    for result in results:
        result.models = {recipe: next(models) for recipe in result.models}
    return results


def _hold_for_a_while(worker: Any, value: Any) -> None:
    """Dask drops a worker's copy of the data whenever no task there needs it, and all that hangs on it."""
    worker.loop.add_callback(worker.loop.call_later, _HOLD_SECONDS, lambda: value)


def _rows(sent: bytes | Packed) -> TrainingRows:
    return pickle.loads(sent) if isinstance(sent, bytes) else unpack(sent)


def _workload(shared: list[Packed]) -> Workload:
    """From the scattered features, the rest of the table, the rest of the workload, and the recipes."""
    recipes: SentRecipes = unpack(shared[3])
    if difference := own_difference(recipes.libraries):
        raise RunError(
            f"The worker {get_worker().address} has {difference}. Install the same versions there, or if "
            "they have changed since this process started, start it again."
        )
    table, paused = unpack(shared[1])
    table = replace(table, X=unpack(shared[0]))
    return replace(unpack(shared[2]).workload, table=table, paused=paused, sharing=recipes.pickled.open())
