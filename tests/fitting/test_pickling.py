"""A worker that is kept between studies runs the code that the client has now."""

import subprocess
import sys

import pytest

# Each study predicts one number, so that its risk on a target of zeros says which code ran.
SESSION = """
import importlib, pathlib, sys
import numpy as np
from distributed import Client
import riskgraph as rg

def predicted(model):
    global run
    data = rg.Data(np.eye(6), np.zeros(6), task="regression")
    run = rg.evaluate(data, {"m": model}, select=rg.Holdout(), loss="absolute", client=client, store="store")
    return run.selection_risk.item()

def write(name, text):
    pathlib.Path(name).write_text(text)
    importlib.invalidate_caches()

class Base:
    def fit(self, X, y): return self
    def predict(self, X): return np.full(len(X), self.level())
    def level(self): return 0

pathlib.Path("site-packages").mkdir()
sys.path += [str(pathlib.Path(name).resolve()) for name in (".", "site-packages")]
client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")

for level in (1, 2):
    exec(f"class Mine(Base):\\n def level(self): return {level}")
    assert predicted(Mine()) == level, "a class defined again"

Mine.level = lambda self: LEVEL
for LEVEL in (3, 4):
    assert predicted(Mine()) == LEVEL, "a global, after a model was loaded"
    assert type(run.load_model()) is Mine
LEVEL = 5
assert run.load_model().predict([0]) == 4, "a stored model predicts what it did"
del Mine.level
assert predicted(Mine()) == 0, "a deleted method"

write("settings.py", "LEVEL = 6")
import settings
Mine.level = lambda self: settings.LEVEL
assert predicted(Mine()) == 6
settings.LEVEL = 7
assert predicted(Mine()) == 7, "a module's constant, set in the client"

MODULE = '''
import threading
LOCK = {}
class Theirs:
    def fit(self, X, y): return self
    def predict(self, X): return [LOCK and {}] * len(X)
'''
for file, lock in ("plain.py", 1), ("locked.py", "threading.Lock()"), ("site-packages/installed.py", 1):
    for level in (8, 10):
        write(file, MODULE.format(lock, level))
        module = importlib.reload(importlib.import_module(pathlib.Path(file).stem))
        assert predicted(module.Theirs()) == level, file
client.close()
"""


@pytest.mark.slow
def test_edits_between_studies_reach_a_kept_worker(tmp_path):
    session = subprocess.run(
        [sys.executable, "-B", "-c", SESSION], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert session.returncode == 0, session.stderr
