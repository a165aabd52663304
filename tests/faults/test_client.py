"""The client is stopped, and the same command resumes."""

import os
import signal
import sys

import psutil
import pytest

from faults.rig import numbers, until
from riskgraph.keep.cache.files import FILE_PATTERN, FOLDER
from riskgraph.keep.store.heartbeat import read_heartbeats
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import run_ids

pytestmark = pytest.mark.slow

SCRIPT = """
import riskgraph as rg
from own_models import Gated

model = Gated(folder={folder!r}, mischief="hang")
rg.evaluate(rg.read("table.csv", target="y"), {{"stuck": model}}, store="store", timeout={timeout})
"""


def statuses(rig):
    return list(read_heartbeats(StoreLocation(rig.store)).values())


@pytest.mark.parametrize(
    ("stop", "status", "state"),
    [
        (lambda process: os.killpg(process, signal.SIGINT), 130, "interrupted"),
        (lambda process: os.kill(process, signal.SIGTERM), 130, "interrupted"),
        (lambda process: os.kill(process, signal.SIGKILL), -9, "lost"),
    ],
    ids=["ctrl-c", "sigterm", "sigkill"],
)
def test_a_stopped_run_resumes(rig, undisturbed, stop, status, state):
    rig.workflow(cluster={"workers": 1}, share=False)
    rig.shut_gate(after=20)
    run = rig.riskgraph()
    rig.await_noted("waiting", run)
    # The first status that counts all twenty may be written just before they are saved; the next is not.
    seen = until(lambda: [each["updated"] for each in statuses(rig) if each["done"] == 20])
    until(
        lambda: statuses(rig)[0]["updated"] > seen[0] and StoreLocation(rig.store).sizes(FOLDER, FILE_PATTERN)
    )
    later = statuses(rig)[0]["updated"]
    until(lambda: statuses(rig)[0]["updated"] > later)
    stop(run.pid)
    assert "Traceback" not in rig.ended(run, status)
    until(lambda: not rig.processes(), "its processes to end")
    assert run_ids(StoreLocation(rig.store)) == []
    assert [each["state"] for each in statuses(rig)] == [state]

    rig.open_gate()
    rig.ended(rig.riskgraph())
    assert numbers(rig.result()) == undisturbed
    assert rig.result().counts.reused == 20
    assert statuses(rig) == []


def test_ctrl_c_while_workers_start(rig):
    rig.shut_gate(after=1)
    run = rig.riskgraph()
    until(lambda: len(psutil.Process(run.pid).children()) > 1)
    os.killpg(run.pid, signal.SIGINT)
    assert "Traceback" not in rig.ended(run, 130)
    until(lambda: not rig.processes(), "its processes to end")


@pytest.mark.parametrize(("number", "timeout"), [(signal.SIGTERM, None), (signal.SIGKILL, 3000)])
def test_a_script_leaves_no_process_even_when_a_fit_never_yields(rig, number, timeout):
    (rig.home / "script.py").write_text(SCRIPT.format(folder=str(rig.folder), timeout=timeout))
    script = rig.start(sys.executable, "script.py")
    rig.await_noted("hanging", script)
    script.send_signal(number)
    if number == signal.SIGTERM:
        assert "KeyboardInterrupt\nFinished fits are kept in 'store'" in rig.ended(script, -signal.SIGINT)
    until(lambda: not rig.processes(), "its processes to end")


def test_two_runs_write_one_store_at_once(rig, undisturbed):
    rig.workflow(cluster={"workers": 1})
    rig.shut_gate(after=5)
    runs = [rig.riskgraph(), rig.riskgraph()]
    rig.await_noted("waiting", runs[0], processes=2)
    rig.open_gate()
    for run in runs:
        rig.ended(run)
    ids = run_ids(StoreLocation(rig.store))
    assert [numbers(rig.result(run)) for run in ids] == [undisturbed] * 2


def test_a_detached_run_outlives_its_terminal_and_shows_its_status(rig, undisturbed):
    broken = {"class": "sklearn.linear_model.Ridge", "params": {"solver": "lbfgs"}}
    rig.workflow({"broken": broken}, cluster={"workers": 1})
    rig.shut_gate(after=20)
    command = rig.riskgraph("run", "study.yaml", "--detach", "--json")
    started = rig.printed(command)
    assert os.getsid(started["process"]) != command.pid
    until(lambda: statuses(rig)[0]["failed"] and statuses(rig)[0]["done"])
    said = rig.ended(rig.riskgraph("status", "store"))
    assert f"(process {started['process']})" in said
    assert " left" in said
    assert "A fit failed: ValueError: 'lbfgs' solver" in said

    rig.open_gate()
    until(lambda: not rig.processes(), "the run to finish")
    status = rig.printed(rig.riskgraph("status", "store", "--json"))
    assert (status["unfinished"], status["latest"]["run"]) == ([], rig.result().id)
    assert numbers(rig.result()) == undisturbed
