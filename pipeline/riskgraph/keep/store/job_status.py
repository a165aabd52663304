"""Where an unfinished run or a submitted study stands, from the store alone."""

import datetime
from dataclasses import dataclass, field, fields
from typing import Any

from riskgraph.compute.driver.progress import describe_progress
from riskgraph.keep.store.heartbeat import read_heartbeat, read_heartbeats
from riskgraph.keep.store.job_log import DRIVER, ENDED, RUN, SUBMITTED, JobLog
from riskgraph.keep.store.location import StoreLocation, time_of

_HEADINGS = {
    "waiting": "Waiting for a worker; last seen",
    "finished": "Finished",
    "cancelled": "Cancelled",
    "failed": "Failed",
    "interrupted": "Interrupted",
    "lost": "Lost (killed, or cut off from the store)",
}


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """Where a study stands. Print it for a summary.

    Attributes
    ----------
    state : str
        "running", "finished", "failed" or "cancelled"; or "waiting", while it has no driver.
    done, total, failed : int
        The fits so far, at most how many there will be, and those that failed.
    seconds_left : float or None
        A guess, from the fits so far.
    leader : str or None
        The best candidate so far.
    failures : list of str
        The errors of the first few fits that failed.
    error : str or None
        Why the study failed.
    job, user : str or None
        The job's id, and who submitted it.
    host, process, worker : str, int and str, or None
        The driver's machine and process, and the address of the worker that holds it.
    started, updated : str
        When it was submitted and last heard of, in UTC.
    runs : list of str
        The ids of the runs and diagnostics that it has stored.
    """

    state: str
    done: int = 0
    total: int = 0
    failed: int = 0
    seconds_left: float | None = None
    leader: str | None = None
    failures: list[str] = field(default_factory=list)
    error: str | None = None
    job: str | None = None
    user: str | None = None
    host: str | None = None
    process: int | None = None
    worker: str | None = None
    started: str
    updated: str
    runs: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        progress = describe_progress(self.done, self.total, self.failed, self.seconds_left)
        where = f" on {self.host} (process {self.process})" if self.host else ""
        if self.state == "running":
            heading = f"Running{where}, started {ago(self.started)}"
        else:
            heading = f"{_HEADINGS.get(self.state, 'Stopped')}{where}, {ago(self.updated)}"
            progress = progress.rpartition(", ")[0]
        by = f" by {self.user}" if self.user else ""
        advice = {
            "running": None,
            "finished": None,
            "waiting": "It resumes by itself, unless its scheduler has stopped.",
        }.get(self.state, "Submitting it again resumes it." if self.job else "The same command resumes it.")
        details = [
            f"Job {self.job}, submitted{by}" if self.job else by and f"Started{by}",
            self.total and progress,
            self.leader and f"Best so far: {self.leader}",
            *(f"A fit failed: {error}" for error in self.failures),
            *(self.error or "").splitlines(),
            advice,
        ]
        return "\n".join([heading, *(f"  {line}" for line in details if line)])


def job_status(log: JobLog) -> JobStatus:
    """The log says whether it has ended, and its driver's heartbeat how far it has got."""
    heartbeat = read_heartbeat(log.location, log.job)
    log.refresh()  # second, since a driver that finishes writes the log and then removes its heartbeat
    driver, ending = log.last(DRIVER), log.last(ENDED)
    known = heartbeat | {"state": "running" if heartbeat.get("state") == "running" else "waiting"} | ending
    known |= {key: driver.get(key) for key in ("host", "process", "worker")}
    known |= {"job": log.job, "user": log.last(SUBMITTED).get("user")}
    return _status(log.job, known | {"runs": [each["run"] for each in log.all(RUN)]})


def unfinished(location: StoreLocation) -> list[JobStatus]:
    """Of every run that has begun and not finished, submitted or not, from the earliest."""
    found = [
        job_status(JobLog(location, name)) if heartbeat.get("job") else _status(name, heartbeat)
        for name, heartbeat in read_heartbeats(location).items()
    ]
    return [each for each in found if each.state != "finished"]


def ago(moment: str) -> str:
    passed = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(moment)
    return f"{datetime.timedelta(seconds=max(0, round(passed.total_seconds())))} ago"


def _status(name: str, known: dict[str, Any]) -> JobStatus:
    stamps = {"started": name, "updated": known.get("updated", name)}
    known = known | {key: time_of(each).isoformat(timespec="seconds") for key, each in stamps.items()}
    return JobStatus(**{each.name: known[each.name] for each in fields(JobStatus) if each.name in known})
