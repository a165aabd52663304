"""Follows, cancels and opens a submitted study, by its store alone."""

import math
import time
from typing import TYPE_CHECKING, Any

from riskgraph.errors import InputError, RunError, is_number, nearest, refuse
from riskgraph.keep.store.job_log import ENDED, RUN, Entry, JobLog, job_ids
from riskgraph.keep.store.job_status import JobStatus, job_status
from riskgraph.keep.store.location import StoreLocation, stamp

if TYPE_CHECKING:
    from riskgraph.conclude.runs.run import Run

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
# As long as a worker may have to wait in a queue.
_DRIVERLESS_SECONDS = 3600


class SubmittedJob:
    """A study that runs on a cluster by itself. Get one from `submit` or `open_job`.

    Attributes
    ----------
    id : str
        With the store, it lets `open_job` find the job from any machine.
    """

    def __init__(self, store: Any, id: str) -> None:
        self.id, self._store = id, store

    def __repr__(self) -> str:
        return f"<SubmittedJob {self.id} in {StoreLocation(self._store).shown!r}>"

    def status(self) -> JobStatus:
        """Look up where it stands.

        Returns
        -------
        JobStatus
            Its `state`, its progress and any `error`.
        """
        return job_status(self._log())

    def result(self, timeout: float | None = None) -> "Run | list[Run]":
        """Wait for it to end, and open its run. Interrupting the wait does not stop the study.

        It raises the study's error if that failed. It raises `RunError` if it was cancelled, or has had no
        driver for an hour.

        Parameters
        ----------
        timeout : float, optional
            The seconds after which to raise `TimeoutError`. By default there is no limit.

        Returns
        -------
        Run or list of Run
            What `evaluate` would return. A workflow of several data sets has a run for each.
        """
        if timeout is not None and not (is_number(timeout) and timeout >= 0):
            raise refuse("timeout", "a number of seconds, or None", timeout, "Try timeout=600.")
        from riskgraph.conclude.runs.run import Run
        from riskgraph.keep.results.metadata import EVALUATION
        from riskgraph.keep.results.summaries import read_summary
        from riskgraph.keep.store.reader import open_run

        log, heard, pause = self._log(), time.monotonic(), _FIRST_PAUSE
        deadline = heard + (math.inf if timeout is None else timeout)
        with log.location.patiently(until=deadline):
            while (state := job_status(log).state) in ("running", "waiting"):
                now = time.monotonic()
                heard = now if state == "running" else heard
                if now >= deadline:
                    raise TimeoutError(f"The job {self.id} is still {state} after {timeout:g} s. It goes on.")
                if now - heard > _DRIVERLESS_SECONDS:
                    raise RunError(
                        f"The job {self.id} has had no driver for an hour. Start a worker; or if the "
                        "scheduler has stopped, submit the study again, which resumes it."
                    )
                time.sleep(min(pause, deadline - now))
                pause = min(1.5 * pause, _LONGEST_PAUSE)
            if state != "finished":
                raise error_of(self.id, log.last(ENDED))
            made = [read_summary(log.location, each["run"]) for each in log.all(RUN)]
            runs = [Run(open_run(log.location, each.run)) for each in made if each.kind == EVALUATION]
        return runs if made[0].batch else runs[0]

    def cancel(self) -> bool:
        """Stop it for good, within seconds. Its finished fits stay in the cache.

        Returns
        -------
        bool
            False if it had ended already.
        """
        return cancel(self._log())

    def _log(self) -> JobLog:
        log = JobLog(StoreLocation(self._store), self.id)
        if not log.refresh():
            raise RunError(
                f"The store {log.location.shown!r} no longer has the job {self.id}. Check its path."
            )
        return log


def open_job(store: Any, *, job: str | None = None) -> SubmittedJob:
    """Find a study that was submitted, from any machine that reads its store. This needs no cluster.

    Parameters
    ----------
    store : str or path
        The store's folder or URL.
    job : str, optional
        The job's id, or the start of it. By default, the latest.

    Returns
    -------
    SubmittedJob
        What `submit` returned.

    Examples
    --------
    >>> rg.open_job("s3://studies/loans").status().state  # doctest: +SKIP
    'running'
    >>> rg.open_job("empty")
    Traceback (most recent call last):
    riskgraph.errors.InputError: store must be one that a study was submitted to; got 'empty'. ...
    """
    location = StoreLocation(store)
    if not (ids := job_ids(location)):
        raise refuse("store", "one that a study was submitted to", location.shown, "Check the path.")
    found = (
        ids[-1:] if job is None else [each for each in ids if isinstance(job, str) and each.startswith(job)]
    )
    if len(found) != 1:
        raise refuse(
            "job", f"the id of one job in {location.shown!r}", job, nearest(job, (found or ids)[::-1])
        )
    return SubmittedJob(location.root if location.is_local else store, found[0])


def cancel(log: JobLog) -> bool:
    return log.add_unless_ended(ENDED, state="cancelled", updated=stamp())


def error_of(job: str, ending: Entry) -> Exception:
    """For a job that has ended and not finished."""
    if ending["state"] == "cancelled":
        return RunError(f"The job {job} was cancelled. Submitting the study again resumes it.")
    return (InputError if ending.get("is_bad_input") else RunError)(ending.get("error"))
