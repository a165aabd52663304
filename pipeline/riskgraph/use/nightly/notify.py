"""Runs the user's alarm command."""

import os
import subprocess
from typing import Any

from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.nightly.job import NightlyJob
from riskgraph.use.nightly.state import State

_SECONDS = 300
# Holds the number of the latest record whose new alarms the command was told of.
_TOLD = "nightly/told"


def untold_alarms(job: NightlyJob, state: State) -> list[dict[str, Any]]:
    """Those of the last night, if it was killed before its call or the call failed."""
    if not job.settings.on_alarm or not state.record.get("untold"):
        return []
    was_told = StoreLocation(job.execution.store).read(_TOLD) == str(state.number).encode()
    return [] if was_told else state.record["untold"]


def mark_told(location: StoreLocation, number: int) -> None:
    location.publish(_TOLD, str(number).encode())


def notify(job: NightlyJob, summary: dict[str, Any], new: list[str], text: str) -> tuple[str, str | None]:
    """Returns what the command printed, and what went wrong. No shell reads the command or the text."""
    command, codes = job.settings.on_alarm, [alarm["code"] for alarm in summary["alarms"]]
    facts = {"RISKGRAPH_ALARMS": ",".join(dict.fromkeys(codes + new)), "RISKGRAPH_NEW_ALARMS": ",".join(new)}
    try:
        done = subprocess.run(
            command,
            input=f"{text}\n".encode(errors="backslashreplace"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=job.folder,
            env=os.environ | facts,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return "", f"The alarm command {command[0]!r} was stopped after {_SECONDS} seconds."
    except OSError as error:
        return "", f"The alarm command {command[0]!r} could not be started ({error.strerror})."
    fault = f"The alarm command {command[0]!r} exited with {done.returncode}." if done.returncode else None
    return done.stdout.decode(errors="replace").rstrip(), fault
