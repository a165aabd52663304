"""Runs the user's alarm command."""

import os
import subprocess
from typing import Any

from riskgraph.nightly.job import NightlyJob

_SECONDS = 300


def notify(job: NightlyJob, summary: dict[str, Any], text: str) -> tuple[str, str | None]:
    """Returns what the command printed, and what went wrong. No shell reads the command or the text."""
    command, alarms = job.settings.on_alarm, summary["alarms"]
    facts = {
        "RISKGRAPH_ALARMS": ",".join(alarm["code"] for alarm in alarms),
        "RISKGRAPH_NEW_ALARMS": ",".join(alarm["code"] for alarm in alarms if alarm["new"]),
    }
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
