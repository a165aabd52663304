"""The process that runs isolated fits: it answers pickled requests, and ends when its parent does."""

import os
import pickle
import queue
import signal
import sys
import threading
from typing import IO, Any

from riskgraph.compute.fitting import paused
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.processes.lifetime import end_with_parent
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.threads import allowing
from riskgraph.compute.fitting.workload import WorkloadParts
from riskgraph.errors import RunError


def _listen(source: IO[bytes], requests: queue.SimpleQueue) -> None:
    try:
        while True:
            requests.put(pickle.load(source))
    finally:
        os._exit(0)  # even in the middle of a fit


def main() -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what estimators print must not mix with the replies
    requests: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), requests), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # nor may they read the requests
    held: dict[str, Any] = {}
    while True:
        action, value = pickle.loads(requests.get())
        reply: Any = None
        if action == "fit":
            with allowing(value[0]), surroundings(held["sharing"].open().sklearn_config):
                reply = held["fitter"].fit(*value[1:])
        elif action == "memory":
            paused.limit_to(value)
        elif action == "rows":
            try:
                workload = WorkloadParts(*(held[name] for name in WorkloadParts._fields)).joined()
                held["fitter"] = Fitter(workload, value, {})
            except RunError as error:
                reply = error
        else:
            held[action] = value
        sys.stdout.flush()
        pickle.dump(reply, replies, protocol=5)
        replies.flush()


if __name__ == "__main__":
    main()
