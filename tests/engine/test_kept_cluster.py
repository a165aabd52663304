import importlib
import os
import subprocess
import sys
import time

import pytest

from riskgraph.compute.engine.kept_cluster import _caller_state, _code_has_changed


def test_each_change_of_the_caller_is_seen(tmp_path, monkeypatch):
    states = [_caller_state()]
    for change in (monkeypatch.chdir, monkeypatch.syspath_prepend, lambda _: monkeypatch.setenv("NEW", "1")):
        change(tmp_path)
        states.append(_caller_state())
        assert states[-1] != states[-2]


def test_an_edit_of_a_loaded_module_is_seen(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text("one = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "edited", importlib.import_module("edited"))
    time.sleep(0.05)
    started = time.time()
    assert not _code_has_changed(started)
    (tmp_path / "edited.py").write_text("one = 2")
    assert _code_has_changed(started)


STARTING = """
import contextlib, math, os, pathlib, psutil
from riskgraph.compute.engine import kept_cluster, local
local._SPAWN_SECONDS = math.inf
before = dict(os.environ)
with contextlib.ExitStack() as stack:
    client = kept_cluster.lease(1, 1, stack).client
    assert dict(os.environ) == before and not client.nthreads()
    assert any("spawn_main" in " ".join(child.cmdline()) for child in psutil.Process().children())
    pathlib.Path("go").touch()
"""
HELD_BACK = """
import os, sys, time
while "--multiprocessing-fork" in sys.orig_argv and not os.path.exists("go"):
    time.sleep(0.05)
"""


@pytest.mark.slow
def test_the_caller_goes_on_while_workers_start_and_may_leave_meanwhile(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(HELD_BACK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    command = [sys.executable, "-c", STARTING]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (ended.returncode, ended.stderr) == (0, "")
