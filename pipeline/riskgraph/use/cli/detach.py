"""`riskgraph run --detach`: the same command, in a process that outlives the terminal."""

import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

from riskgraph.errors import RunError
from riskgraph.keep.store.heartbeat import read_heartbeats
from riskgraph.keep.store.location import StoreLocation, stamp
from riskgraph.use.cli.output import say, say_json

_START_SECONDS = 120
_PROGRAM = "from riskgraph.use.cli.main import main; main()"


def detach(arguments: list[str], store: str) -> None:
    """Returns once `riskgraph status` shows the run."""
    location = StoreLocation(store)
    location.check_writable()
    log = Path(
        location.path(f"logs/{stamp()}.log") if location.is_local else f"riskgraph-{stamp()}.log"
    ).resolve()
    try:
        log.parent.mkdir(exist_ok=True)
        with log.open("xb") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        raise RunError(
            f"The run could not be started with its log in {str(log)!r} ({error.strerror}). Start it from a "
            "folder that can be written."
        ) from None
    _await_start(process, location)
    if process.poll():
        last = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
        raise RunError(f"The run stopped at once. {last} Its log is {log}.")
    if "--json" in arguments:
        say_json({"process": process.pid, "store": location.shown, "log": str(log)})
        return
    shown = shlex.quote(location.shown)
    running = [
        f"Running in the background, as process {process.pid}.",
        f"Progress: riskgraph status {shown}",
        f"Stop:     kill {process.pid}",
    ]
    lines = running if process.poll() is None else ["Finished already."]
    say("\n".join([*lines, f"Result:   riskgraph show {shown}", f"Log:      {log}"]))


def _await_start(process: subprocess.Popen, location: StoreLocation) -> None:
    deadline, host = time.monotonic() + _START_SECONDS, socket.gethostname()
    while process.poll() is None and time.monotonic() < deadline:
        beating = {(each["host"], each["process"]) for each in read_heartbeats(location).values()}
        if (host, process.pid) in beating:
            return
        time.sleep(0.2)
