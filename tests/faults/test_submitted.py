"""Studies that are submitted to a real scheduler, with one worker of one thread."""

import os
import sys

import dask.array
import psutil
import pytest

import riskgraph as rg
from faults.gated import Gated
from faults.rig import FACTORS, PATIENCE, numbers, until
from riskgraph.keep.store.job_log import DRIVER, JobLog
from riskgraph.keep.store.location import StoreLocation

pytestmark = pytest.mark.slow

SCRIPT = f"""
import sys
import sklearn
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
import own_models
import riskgraph as rg
from riskgraph.compute.engine.cluster import ThisProcess

class Scaled(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        import own_constants
        return X * own_constants.SCALE

sklearn.set_config(working_memory=64)
address, folder = sys.argv[1:]
data = rg.read("table.csv", target="y")
models = {{
    "shrunk": rg.Grid(own_models.Gated(folder=folder), {{"factor": {FACTORS}}}),
    "scaled": make_pipeline(Scaled(), Ridge(1e9)),
}}
study = dict(select=rg.SameFolds(), estimate=rg.KFold(3), store="store")
if address == "here":
    print(rg.evaluate(data, models, **study, client=ThisProcess()).counts.computed)
else:
    rg.submit(data, models, **study, client=address)
"""


def drivers(rig, job):
    log = JobLog(StoreLocation(rig.store), job.id)
    log.refresh()
    return log.all(DRIVER)


def nowhere(path, exists=os.path.exists):
    return "/jobs/" not in str(path) and exists(path)


def has_ended(process):
    return not psutil.pid_exists(process) or psutil.Process(process).status() == psutil.STATUS_ZOMBIE


def test_a_scripts_study_outlives_it_and_its_drivers_worker(rig, undisturbed):
    rig.scheduler(DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
    worker = rig.worker()
    (rig.home / "script.py").write_text(SCRIPT)
    (rig.home / "own_constants.py").write_text("SCALE = 2\n")
    rig.shut_gate(after=20)
    rig.ended(rig.start(sys.executable, "script.py", rig.address, rig.folder))
    rig.await_noted("waiting", worker)
    until(lambda: list(rig.store.glob("cache/1/*.parquet")))
    job = rg.open_job(rig.store)
    assert job.status().state == "running"
    (first,) = drivers(rig, job)
    psutil.Process(first["worker_process"]).kill()
    until(lambda: has_ended(first["process"]))
    rig.open_gate()

    run = job.result(timeout=PATIENCE)
    assert numbers(run) == undisturbed
    assert run.counts.reused > 0
    assert (run.counts.failed, len(drivers(rig, job)), len(rg.history(rig.store).run)) == (0, 2, 1)
    assert rig.printed(rig.start(sys.executable, "script.py", "here", rig.folder)) == 0


def test_a_workflow_over_tls_outlasts_a_fit_that_crashes_its_drivers_worker(rig):
    tls = rig.certificates()
    keys = "--protocol", "tls", "--tls-ca-file", tls["ca"], "--tls-cert", tls["cert"], "--tls-key", tls["key"]
    rig.scheduler(*keys, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
    rig.worker(*keys)
    crasher = rig.model(mischief="segfault")
    rig.workflow({"crasher": crasher}, cluster=rig.cluster | {"tls": tls}, estimate=None, select={"kfold": 2})
    submitted = rig.printed(rig.riskgraph("submit", "study.yaml", "--json"))
    run = rg.open_job(rig.store, job=submitted["job"]).result(timeout=PATIENCE)
    assert (run.best.model, set(run.failures.status), len(run.failures)) == ("shrunk", {"crashed"}, 2)


def test_a_refusal_leaves_no_job_and_a_cancellation_ends_the_driver(rig, dask_client, monkeypatch):
    data = rg.read(rig.home / "table.csv", target="y")
    where = {"client": dask_client, "store": rig.store}
    with pytest.raises(rg.InputError, match="must be what some worker has"):
        rg.submit(data, "linear", resources={"linear": {"GPU": 1}}, **where)
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", nowhere)  # which is what each worker is asked
        with pytest.raises(rg.RunError, match="cannot reach the store"):
            rg.submit(data, "linear", **where)
    with monkeypatch.context() as patch:
        patch.setattr("riskgraph.describe.models.keying.fingerprint.version_of", lambda library: "0.1")
        with pytest.raises(rg.RunError, match=r"has numpy .*, where this machine has 0\.1"):
            rg.submit(data, "linear", **where)
    persisted = dask_client.persist(dask.array.ones((100, 2), chunks=50))
    with monkeypatch.context() as patch:
        patch.setattr("riskgraph.describe.data.partitions.LARGE_BYTES", 0)
        with pytest.raises(rg.InputError, match="must not be persisted"):
            rg.submit(rg.Data(persisted, range(100)), "linear", **where)
    del persisted
    assert [file for file in rig.store.rglob("*") if file.is_file()] == []

    rig.shut_gate(after=0)
    (rig.folder / "fits").touch()
    job = rg.submit(data, Gated(folder=str(rig.folder)), estimate=rg.KFold(2), **where)
    process = job.status().process
    assert job.cancel()
    until(lambda: has_ended(process))
    rig.open_gate()
    until(lambda: not any(dask_client.processing().values()))
    assert (job.status().state, len(drivers(rig, job))) == ("cancelled", 1)
