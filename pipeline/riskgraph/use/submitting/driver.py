"""The program that drives a submitted study, in a child process of a worker.

It exits with 0 once the job has ended, well or badly. With any other status it is started again.
"""

import _thread
import contextlib
import json
import logging
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from riskgraph.compute.engine.connection import connected
from riskgraph.compute.engine.hosting import Hosted, hosted
from riskgraph.compute.engine.on_dask.workers import own_difference
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.credentials import hiding_in_errors, without_credentials
from riskgraph.errors import InputError, RunError
from riskgraph.keep.store.heartbeat import Heartbeat, discard_heartbeat, read_heartbeat
from riskgraph.keep.store.job_log import CHECKED, DRIVER, ENDED, RUN, DriversLocation, Overruled
from riskgraph.keep.store.location import stamp
from riskgraph.use.evaluation.running import Execution, under_way
from riskgraph.use.submitting.work import Submission

# A fit that ends the driver's worker takes with it the knowledge of which fit that was. So once this many
# drivers have been lost, every fit runs in a child process, as it does under any timeout.
_LOSSES_BEFORE_ISOLATING, _ENDLESS_TIMEOUT = 2, 1e9
# The job fails once this many drivers in a row have got no further than those before them.
_MOST_FRUITLESS = 10
_LOOK_SECONDS = 1.0
# A cancelled driver has this long to save its finished fits.
_GRACE_SECONDS = 20.0
_log = logging.getLogger("riskgraph")


class _Recorded(Exception):
    """A failure that is in the job's log. Raising it leaves the job's status in the store."""


def take_over(submission: Submission, facts: dict[str, Any]) -> DriversLocation | None:
    """None if the job has ended. It raises if this process is no fit driver, and then has changed nothing."""
    if difference := own_difference(submission.parcel.libraries):
        raise RunError(f"It has {difference}. Install the same versions on the workers, and restart them.")
    location = DriversLocation(submission.store, submission.job)
    if not location.log.refresh():
        raise RunError(
            f"The store {location.shown!r} is not the one that the study was submitted to. Use a bucket, or "
            "a folder that the workers share under the same path."
        )
    reached = [len(location.log.all(RUN)), read_heartbeat(location, submission.job).get("done", 0)]
    facts = facts | {"host": socket.gethostname(), "process": os.getpid(), "reached": reached}
    return location if location.take_over(**facts) else None


def drive(submission: Submission, location: DriversLocation, connect: Callable[[], Any]) -> None:
    """Takes the job to its end, and records how that was. It raises `Overruled` if it may not."""
    log, lines = location.log, list[str]()

    def note_checked() -> None:
        if not log.last(CHECKED):
            location.record(CHECKED, lines=lines)

    with contextlib.suppress(_Recorded), under_way(Execution(store=location), submission.job) as heartbeat:
        assert heartbeat is not None
        heartbeat.on_sent = note_checked
        heartbeat.begin()
        failure = None
        try:
            _carry_out(submission, location, connect, lines.append)
        except (Exception, SystemExit) as error:
            failure = error
            if not isinstance(error, InputError | RunError):
                _log.exception("The job %s failed.", submission.job)
        # A study that was wholly cached has sent no fit.
        if failure is None or log.last(RUN):
            note_checked()
        location.record(ENDED, **_ending(failure, heartbeat))
        if failure is not None:
            raise _Recorded(log.last(ENDED)["error"])
    if not log.last(CHECKED):  # the submitter tells of a study that was refused
        discard_heartbeat(location, submission.job)


def _carry_out(
    submission: Submission, location: DriversLocation, connect: Callable[[], Any], tell: Callable[[str], None]
) -> None:
    reached = [each["reached"] for each in location.log.all(DRIVER)]
    if len(reached) > _MOST_FRUITLESS and max(reached[-_MOST_FRUITLESS:]) <= max(reached[:-_MOST_FRUITLESS]):
        raise RunError(
            f"The driver was lost {_MOST_FRUITLESS} times in a row without getting further. Its machine may "
            "lack the memory for it beside a worker: look at the workers' logs."
        )
    work = submission.parcel.open_work()
    timeout = work.execution.timeout
    if len(reached) > _LOSSES_BEFORE_ISOLATING:
        timeout = timeout or _ENDLESS_TIMEOUT
    stored = Counter(json.loads(each["marker"]).get("name") for each in location.log.all(RUN))
    work.execution = replace(work.execution, store=location, client=(client := connect()), timeout=timeout)
    with warning_filters_kept, hiding_in_errors(work.described()), client.as_current(), connected(client):
        work.carry_out(submission.parcel.take_data(), stored, tell)


def _ending(failure: BaseException | None, heartbeat: Heartbeat) -> dict[str, Any]:
    done, total, failed = heartbeat.counts()
    facts = {"updated": stamp(), "done": done, "failed": failed, "seconds_left": None}
    if failure is None:
        return {"state": "finished", **facts, "total": done, "leader": None}
    text = str(failure) if isinstance(failure, InputError | RunError) else repr(failure)
    cause = {"error": without_credentials(text), "is_bad_input": isinstance(failure, InputError)}
    return {"state": "failed", **facts, "total": total, **cause}


def _watch(location: DriversLocation) -> None:
    """Stops this process once its job is cancelled, or has another driver."""
    while not location.is_overruled:
        time.sleep(_LOOK_SECONDS)
        try:
            location.log.refresh()
        except RunError as error:
            _log.info("The job's record could not be read: %s", error)
    if location.log.last(ENDED).get("state") == "cancelled":
        _thread.interrupt_main()
        time.sleep(_GRACE_SECONDS)
    _exit(1)


def _exit(status: int) -> NoReturn:
    """At once, since Dask's threads or the user's might hold the process up."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def _receive() -> tuple[Submission, Hosted, Callable[[str], None]]:
    given, complain = hosted()
    return pickle.loads(given.content), given._replace(content=b""), complain


def main() -> None:
    # A signal for the worker's whole group is no cancellation: the next driver goes on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: _exit(1))
    submission, given, complain = _receive()
    os.environ["RISKGRAPH_WAIT"] = str(submission.wait)
    try:
        location = take_over(submission, {"worker": given.worker, "worker_process": given.worker_process})
    except (InputError, RunError) as error:
        complain(str(error))
        _exit(1)
    if location is None:
        _exit(0)

    def stop_if_overruled(*_: Any) -> None:
        if location.is_overruled:
            raise Overruled

    signal.signal(signal.SIGINT, stop_if_overruled)
    threading.Thread(target=_watch, args=(location,), daemon=True).start()
    try:
        drive(submission, location, given.connect)
    except Overruled:
        location.log.refresh()
    except (InputError, RunError) as error:  # the store has failed, so that not even this can be recorded
        complain(str(error))
    _exit(0 if location.log.last(ENDED) else 1)
