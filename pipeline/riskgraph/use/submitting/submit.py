"""Hands a study to a cluster, and waits until its plan is checked."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from riskgraph.compute.engine.process_state import (
    random_state_kept,
    terminating_as_interrupt,
    warning_filters_kept,
)
from riskgraph.compute.planning.study import MAX_FITS
from riskgraph.describe.data.data import Data
from riskgraph.errors import RunError, listed, refuse
from riskgraph.keep.store.heartbeat import new_id
from riskgraph.keep.store.job_log import CHECKED, DRIVER, ENDED, SUBMITTED, JobLog
from riskgraph.use.evaluation.evaluate import run_source
from riskgraph.use.evaluation.running import split_arguments
from riskgraph.use.submitting.job import SubmittedJob, cancel, error_of
from riskgraph.use.submitting.work import Evaluation, Parcel, Submission, Work
from riskgraph.users import current_user


def submit(
    data: Data,
    models: Any = None,
    *,
    select: Any = None,
    estimate: Any = None,
    loss: Any = None,
    rule: Any = "best",
    seed: int = 0,
    average: str = "splits",
    train_risk: bool = False,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    budget: float | str | None = None,
    refit: str = "best",
    name: str | None = None,
    tags: dict[str, Any] | None = None,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    threads: Any = None,
    resources: Any = None,
    share: bool = True,
    cache: bool = True,
    keep: str = "predictions",
    progress: bool | None = None,
) -> SubmittedJob:
    """Start `evaluate` on a cluster, where it goes on after this process has ended.

    It returns once the plan is checked, and refuses whatever `evaluate` would refuse. If the worker that
    holds the driver dies, the study resumes on another.

    Parameters
    ----------
    data, models, select, estimate, loss, rule, seed, average, train_risk, fit_params, max_fits, budget : Any
        The study, as in `evaluate`.
    store : str or path
        A bucket, or a folder that this machine and the workers share under the same path.
    client : Dask Client, cluster or address, optional
        A cluster that is running. By default, that of the current client.
    refit, name, tags, timeout, threads, resources, share, cache, keep : Any
        How it runs, as in `evaluate`.
    progress : bool, optional
        True reports progress to the log of the driver's worker.

    Returns
    -------
    SubmittedJob
        With its `id`, and `status()`, `result()` and `cancel()`.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> job = rg.submit(data, client="tls://scheduler:8786", store="s3://studies/loans")  # doctest: +SKIP
    >>> run = job.result()  # doctest: +SKIP
    """
    execution, arguments = split_arguments(locals())
    source = run_source(arguments.pop("name"), arguments.pop("tags"), store)
    if not isinstance(arguments.pop("data"), Data):
        way_out = "Pass rg.Data(X, y), or rg.read(path, target=...)."
        raise refuse("data", "an rg.Data", type(data).__name__, way_out)
    for role in ("select", "estimate"):
        if isinstance(arguments[role], Iterator):  # as from a splitter's `split`, which cannot be pickled
            arguments[role] = list(arguments[role])
    execution = replace(execution, progress=bool(progress))
    return hand_over(Evaluation(execution=execution, arguments=arguments, source=source), data)[0]


def hand_over(work: Work, data: Data | None = None) -> tuple[SubmittedJob, list[str]]:
    """Returns the job, and what its driver had to tell of the plan. If it raises, no job goes on."""
    if (location := work.execution.location()) is None:
        rule = "a bucket or a shared folder, since the job is followed and its run kept there"
        raise refuse("store", rule, None, "Try store='s3://bucket/study'.")
    store = location.root if location.is_local else str(work.execution.store)
    with warning_filters_kept, random_state_kept, terminating_as_interrupt(), ExitStack() as stack:
        # Dask is slow to import.
        from riskgraph.compute.engine.hosting import Host, check_not_persisted, running_cluster

        cluster = running_cluster(work.execution.client)
        if data is not None:
            check_not_persisted(data._source)
        parcel = Parcel(replace(work, execution=replace(work.execution, store=None, client=None)), data)
        location.check_writable()
        host = Host(cluster, parcel.libraries, stack)
        log = JobLog(location, new_id())
        log.add(SUBMITTED, user=current_user())
        # Any of them may have to take the driver over.
        if location.is_local and (cut_off := host.workers_without(location.path(log.file(0)))):
            log.discard()
            raise RunError(
                f"The cluster cannot reach the store {store!r}: on {listed(cut_off, 3)}, that is another "
                "folder or none. Use a bucket, or a folder that the workers share under the same path."
            )
        try:
            content = pickle.dumps(Submission(log.job, store, host.wait, parcel), protocol=5)
            with host.starting(__package__, log.job, content) as complaint, location.patiently():
                _await_check(log, complaint)
        except BaseException:
            with contextlib.suppress(RunError):  # the error in hand says more than the store's would
                cancel(log)
                if log.last(ENDED)["state"] == "failed" or not log.last(DRIVER):
                    log.discard()
            raise
    return SubmittedJob(store, log.job), log.last(CHECKED)["lines"]


def _await_check(log: JobLog, complaint: Callable[[], str | None]) -> None:
    while True:
        reason = complaint()
        log.refresh()
        if log.last(CHECKED):
            return
        if ending := log.last(ENDED):
            raise error_of(log.job, ending)
        if reason is not None:
            raise RunError(f"The driver could not start. {reason}")
