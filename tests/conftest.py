import gc
import os
import random
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from riskgraph.compute.engine.cluster import ThisProcess

# Tests run side by side, and threads that spin while they wait for a core make a small fit take minutes.
for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
    os.environ.setdefault(variable, "1")
# At Dask's own rates, the timers that feed its dashboard take a fifteenth of two cores for each cluster.
os.environ.setdefault("DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL", "1s")
os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("in_subprocesses")), os.environ.get("PYTHONPATH")])
)
gc.set_threshold(50_000)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=HealthCheck,
)
settings.load_profile("quick")

pytest_plugins = ["replay"]

ROOT = Path(__file__).parent.parent
_ENVIRONMENT = dict(os.environ)


@pytest.fixture(autouse=True)
def _without_settings_of_earlier_workers():
    """A plain `LocalCluster` leaves its workers' settings in this process, for later tests to find."""
    threads = (f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS"))
    for name in ("MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED", "__DASK_PARENT_PID", *threads):
        os.environ.pop(name, None)
        if name in _ENVIRONMENT:
            os.environ[name] = _ENVIRONMENT[name]


@pytest.fixture(scope="session")
def shared():
    """The public tables and published figures, which live beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("RISKGRAPH_FULL_TESTS") else pytest.skip)(f"{folder} is missing")
    return folder


@pytest.fixture(scope="session")
def client():
    """Pass it as `client=` to have every fit made in this process, whatever its code."""
    return ThisProcess()


@pytest.fixture(scope="session")
def dask_client():
    """Two Dask workers as threads of this process, which start at once."""
    from distributed import Client

    options = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "set_as_default": False}
    with (
        # Even when idle, these workers would draw from Python's generator in the middle of other tests.
        patch("dask.sizeof.random", random.Random(0)),
        Client(**options, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0") as made,
    ):
        yield made
