"""Real processes on loopback: the command line, schedulers and workers, each in a folder of its own."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import riskgraph as rg

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent
FACTORS = [0.2, 0.4, 0.6, 0.8, 0.9, 1.0]
# Only a test that fails ever waits this long.
PATIENCE = 300
_LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")


def until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return value


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("RISKGRAPH_FULL_TESTS") else pytest.skip)(f"{what} is missing")


@contextlib.contextmanager
def closed_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def table():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.integers(-9, 10, size=(80, 3)), columns=["a", "b", "c"])
    return frame.assign(y=frame.a - 2 * frame.b + generator.integers(-40, 41, size=80) / 8)


def numbers(run, model="shrunk"):
    """All that a run says of one model."""
    predictions = run.predictions()
    return {
        "risk": run.risk.sel(model=model).values.tolist(),
        "selection": run.selection_risk.values[:, run.selection_risk.model.values == model].tolist(),
        "predictions": predictions[predictions.model == model].prediction.tolist(),
        "best": run.best.params["factor"],
    }


class Rig:
    """Every process that it starts, and each of theirs, carries its mark in the environment."""

    def __init__(self, folder):
        self.folder, self.home, self.store = folder, folder / "home", folder / "home/store"
        self.scheduler_file = folder / "scheduler.json"
        self.home.mkdir(parents=True)
        table().to_csv(self.home / "table.csv", index=False)
        shutil.copy(Path(__file__).with_name("gated.py"), self.home / "own_models.py")
        self._mark, self._logs = secrets.token_hex(8), {}
        self.workflow()

    def __enter__(self):
        # A background job ignores Ctrl-C, and so would the processes that it starts.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return self

    def __exit__(self, *error):
        while left := self.processes():
            for process in left:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.05)
        for process in self._logs:
            process.wait()

    def model(self, **params):
        return {"class": "own_models.Gated", "params": {"folder": str(self.folder), **params}}

    def workflow(self, others=None, seconds=0.0, **keys):
        study = {
            "data": {"path": "table.csv", "target": "y"},
            "models": {
                "shrunk": self.model(seconds=seconds) | {"grid": {"factor": FACTORS}},
                **(others or {}),
            },
            "select": "same_folds",
            "estimate": {"kfold": 3},
            "store": "store",
        }
        (self.home / "study.yaml").write_text(json.dumps(study | keys))

    def start(self, *command, folder=None, role="client", **environment):
        folder = folder or self.home
        folder.mkdir(exist_ok=True)
        log = self.folder / f"{role}-{len(self._logs)}.log"
        ours = {"RIG_MARK": f"{self._mark} {role}", "RISKGRAPH_WAIT": str(PATIENCE)}
        if "PYTHONPATH" in environment.keys() & os.environ.keys():
            environment["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
        with log.open("wb") as errors, log.with_suffix(".out").open("wb") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env={**os.environ, **ours, "DASK_TEMPORARY_DIRECTORY": str(self.folder), **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        self._logs[process] = log
        return process

    def riskgraph(self, *arguments, **environment):
        return self.start(PROGRAMS / "riskgraph", *(arguments or ("run", "study.yaml")), **environment)

    def said(self, process):
        log = self._logs[process]
        return log.with_suffix(".out").read_text() + log.read_text()

    def ended(self, process, status=0):
        """What it printed."""
        assert process.wait(PATIENCE) == status, self.said(process)
        return self.said(process)

    def printed(self, process, status=0):
        self.ended(process, status)
        return json.loads(self._logs[process].with_suffix(".out").read_text())

    def certificates(self, name="tls"):
        subprocess.run(
            [ROOT / "deploy/make-certificates", self.folder / name], check=True, capture_output=True
        )
        return {part: str(self.folder / name / f"{part}.pem") for part in ("ca", "cert", "key")}

    def scheduler(self, *options, **environment):
        self.scheduler_file.unlink(missing_ok=True)
        process = self._dask("scheduler", "--port", "0", *options, **environment)
        until(lambda: self.scheduler_file.exists() and self.scheduler_file.read_text().endswith("}"))
        return process

    def worker(self, *options, **environment):
        return self._dask("worker", "--nthreads", "1", *options, **environment)

    def _dask(self, role, *options, **environment):
        command = PROGRAMS / "dask", role, *_LOOPBACK, "--scheduler-file", self.scheduler_file, *options
        return self.start(
            *command, folder=self.folder / f"{role}-{len(self._logs)}", role=role, **environment
        )

    @property
    def cluster(self):
        return {"scheduler_file": str(self.scheduler_file)}

    @property
    def address(self):
        return json.loads(self.scheduler_file.read_text())["address"]

    def processes(self, role=""):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("RIG_MARK", "").startswith(f"{self._mark} {role}"):
                    found.append(process)
        return found

    def noted(self, name):
        """The process of each fit that was `waiting`, `hanging`, or among the `fits`."""
        file = self.folder / name
        return [int(line) for line in file.read_text().split()] if file.exists() else []

    def shut_gate(self, after):
        (self.folder / "gate").write_text(str(after))

    def open_gate(self):
        (self.folder / "gate").unlink()

    def await_noted(self, name, process, processes=1):
        until(lambda: len(set(self.noted(name))) >= processes or process.poll() is not None, name)
        assert process.poll() is None, self.said(process)
        return self.noted(name)

    def result(self, run=None):
        return rg.open(self.store, run=run)
