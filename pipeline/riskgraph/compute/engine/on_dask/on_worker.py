"""What a Dask worker is sent, and what it runs: `prepare` for a shared step, and `fit` for a task."""

import logging
import pickle
import threading
import weakref
from dataclasses import replace
from itertools import chain
from typing import Any

from dask.sizeof import sizeof
from dask.system import CPU_COUNT
from distributed import get_worker

from riskgraph.compute.engine.on_dask.held_tables import HeldTable, TableMissingError
from riskgraph.compute.engine.on_dask.workers import own_difference
from riskgraph.compute.fitting import paused
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.jobs import GroupFitter, do_jobs
from riskgraph.compute.fitting.pickling import Packed, pickled_rows
from riskgraph.compute.fitting.prepared_rows import PreparedRows, advance, cut
from riskgraph.compute.fitting.processes.isolation import IsolatedFitter
from riskgraph.compute.fitting.result import FitResult
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.threads import allowing
from riskgraph.compute.fitting.workload import WorkloadParts
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.errors import RunError

# A task hands back what it has after this long.
_TASK_SECONDS = 1.5
_HOLD_SECONDS = 60
_unpacked: dict[int, Any] = {}
_unpacking = threading.Lock()


def unpack(packed: Packed) -> Any:
    """The same object each time, for as long as the worker holds these arrays."""
    head, *buffers = packed
    with _unpacking:
        if id(head) not in _unpacked:
            _unpacked[id(head)] = pickle.loads(head.data, buffers=buffers)
            weakref.finalize(head, _unpacked.pop, id(head))
        return _unpacked[id(head)]


class StepOutput:
    """Prepared rows as Dask holds them."""

    def __init__(self, prepared: PreparedRows | None) -> None:
        # Otherwise the fitted steps are needed only for the final model, whose task prepares its own rows.
        self.prepared = prepared if prepared is None or prepared.is_measured else replace(prepared, fitted=())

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


def prepare(steps: tuple[int, ...], before: Any, *, shared: list[Packed]) -> StepOutput:
    """The last of `steps`. `before` is the output of the step before it, or for the first the rows."""
    workload = _checked(shared).joined()
    with surroundings(workload.sharing.sklearn_config):
        if len(steps) > 2:
            prepared = before.prepared
        else:
            prepared = cut(workload.table, rows := _rows(before), steps[0])
            prepared = replace(prepared, is_measured=rows.number == workload.measured_train)
        return StepOutput(prepared and advance(workload.sharing, prepared, steps[-1]))


def fit(
    pickled: Any, large_rows: Packed | None, *inputs: StepOutput, shared: list[Packed]
) -> tuple | TableMissingError:
    """Does a task's jobs. `inputs` are the outputs of shared steps, and `large_rows` those of its one job.

    Returns the worker's address, the results as one pickle, and their models, which may be large pickles.
    """
    try:
        parts, worker = _checked(shared), get_worker()
    except TableMissingError as error:  # as on a worker that has just joined; Dask would log a traceback
        return error
    workload = parts.joined()
    if not parts.sharing.is_in_driver:
        paused.limit_to(worker.memory_manager.memory_limit)
    jobs, steps, is_isolated, timeout, threads = pickle.loads(pickled)
    if large_rows is not None:
        jobs = [jobs[0]._replace(rows=unpack(large_rows))]
    given = {step: each.prepared for step, each in zip(steps, inputs, strict=True) if each.prepared}
    # Without a nanny a crash would end the worker for good. Threads of the driver were chosen for speed.
    is_isolated = is_isolated or not (worker.nanny or parts.sharing.is_in_driver)

    def fitter_for(rows: TrainingRows) -> GroupFitter:
        if not is_isolated:
            return Fitter(workload, rows, given)
        # A nanny watches only its worker, so a child is held to the same limit here.
        return IsolatedFitter(parts, rows, timeout, worker.memory_manager.memory_limit)

    if threads.are_lent:  # a container, or a job in a queue, may have fewer cores than its machine's workers
        threads = threads._replace(number=min(threads.number, CPU_COUNT))
    with allowing(threads):
        by_job = do_jobs(workload, jobs, fitter_for, _TASK_SECONDS)
    if any(workload.sharing.entries[group[0]].recipe.curve for job in jobs for group in job.groups):
        _hold_for_a_while(worker, workload.paused)
    models = []
    for result in chain.from_iterable(by_job):
        if result.model is not None:
            models.append(result.model)
            result.model = b""
    return worker.address, pickle.dumps(by_job, protocol=5), *models


def received(answer: tuple) -> tuple[list[list[FitResult]], str]:
    """From what `fit` returned: the results of each job, whole again, and the worker that made them."""
    worker, pickled, *models = answer
    by_job = pickle.loads(pickled)
    with_models = (result for result in chain.from_iterable(by_job) if result.model is not None)
    for result, model in zip(with_models, models, strict=True):
        result.model = model
    return by_job, worker


def _hold_for_a_while(worker: Any, value: Any) -> None:
    """Dask drops a worker's copy of the data whenever no task there needs it, and all that hangs on it."""
    worker.loop.add_callback(worker.loop.call_later, _HOLD_SECONDS, lambda: value)


def _rows(sent: bytes | Packed) -> TrainingRows:
    return pickle.loads(sent) if isinstance(sent, bytes) else unpack(sent)


def _checked(shared: list[Packed]) -> WorkloadParts:
    """Features and models of other versions might unpickle wrongly, so the versions are looked at first."""
    if difference := own_difference(unpack(shared[WorkloadParts._fields.index("sharing")]).libraries):
        raise RunError(
            f"The worker {get_worker().address} has {difference}. Install the same versions there, or if "
            "they have changed since this process started, start it again."
        )
    features, *rest = map(unpack, shared)
    return WorkloadParts(features.features() if isinstance(features, HeldTable) else features, *rest)
