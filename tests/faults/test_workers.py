"""Workers and schedulers are lost, or are not what the client needs."""

import os
import signal

import psutil
import pytest
from distributed import Client

import riskgraph as rg
from faults.rig import ROOT, closed_port, numbers, until

pytestmark = pytest.mark.slow


def older_scikit_learn(rig):
    """The environment of a worker whose scikit-learn has another version."""
    (rig.folder / "old/sklearn").mkdir(parents=True)
    (rig.folder / "old/sklearn/__init__.py").write_text("__version__ = '0.24.2'")
    return {"PYTHONPATH": str(rig.folder / "old")}


def test_workers_join_late_and_are_killed_one_and_all(rig, undisturbed):
    rig.scheduler()
    rig.workflow(cluster=rig.cluster)
    rig.shut_gate(after=8)
    run = rig.riskgraph()
    until((rig.store / "status").exists)
    machines = [rig.worker()]
    holder = rig.await_noted("waiting", run)[0]
    machines.append(rig.worker())
    rig.await_noted("waiting", run, processes=2)
    os.kill(holder, signal.SIGKILL)  # its nanny starts another
    rig.await_noted("waiting", run, processes=3)
    for machine in machines:
        os.killpg(machine.pid, signal.SIGKILL)
    until(lambda: not rig.processes("worker"), "the workers' children to end")
    rig.worker(**older_scikit_learn(rig))
    until(lambda: "goes on without it" in rig.said(run))
    rig.worker()
    child = rig.await_noted("waiting", run, processes=4)[-1]
    os.kill(child, signal.SIGKILL)  # not the candidate's doing
    rig.await_noted("waiting", run, processes=5)
    rig.open_gate()
    rig.ended(run)
    assert numbers(rig.result()) == undisturbed
    assert rig.result().failures.empty


def test_the_scheduler_dies_and_the_same_command_resumes(rig, undisturbed):
    scheduler, worker = rig.scheduler(), rig.worker()
    rig.workflow(cluster=rig.cluster, share=False)
    rig.shut_gate(after=20)
    run = rig.riskgraph()
    rig.await_noted("waiting", run)
    until(lambda: any('"done": 20' in file.read_text() for file in rig.store.glob("status/*.json")))
    scheduler.kill()
    said = rig.ended(run, 1)
    assert "connection to the scheduler was lost" in said
    assert "Traceback" not in said
    os.killpg(worker.pid, signal.SIGKILL)
    assert "Failed on" in rig.ended(rig.riskgraph("status", "store"))

    rig.open_gate()
    rig.scheduler()
    rig.worker()
    rig.ended(rig.riskgraph())
    assert numbers(rig.result()) == undisturbed
    assert rig.result().counts.reused == 20


def test_an_unusable_cluster_is_named_before_any_fit(rig, study, monkeypatch):
    with closed_port() as port, pytest.raises(rg.RunError, match="could not be reached within 10 s"):
        study(client=f"tcp://127.0.0.1:{port}")
    rig.scheduler()
    monkeypatch.setenv("RISKGRAPH_WAIT", "1")
    with pytest.raises(rg.RunError, match="no workers for 1 s"):
        study(client=rig.address)

    rig.worker(**older_scikit_learn(rig))
    rig.workflow(cluster=rig.cluster)
    assert "scikit-learn 0.24.2, where this machine has" in rig.ended(rig.riskgraph(), 1)
    assert rig.noted("fits") == []
    findings = rig.printed(rig.riskgraph("doctor", "study.yaml", "--json"), 1)["findings"]
    levels = {each["code"]: each["level"] for each in findings}
    assert (levels["store"], levels["versions"], levels["malloc_trim"]) == ("ok", "problem", "warning")
    with Client(rig.address, set_as_default=False) as client:
        until(lambda: client.run_on_scheduler(lambda dask_scheduler: not dask_scheduler.tasks))


def test_mutual_tls_and_modules_that_the_workers_lack_or_have_otherwise(rig, undisturbed):
    files, foreign = rig.certificates(), rig.certificates("foreign")
    options = ["--protocol", "tls", "--tls-ca-file", files["ca"], "--tls-cert", files["cert"]]
    rig.scheduler(*options, "--tls-key", files["key"])

    # The model imports from a package while it fits. The worker has an older model, and no package.
    module = rig.home / "own_models.py"
    (rig.folder / "stale").mkdir()
    (rig.folder / "stale/own_models.py").write_text(module.read_text().replace("self.factor *", "0 *"))
    (rig.home / "own_tools").mkdir()
    (rig.home / "own_tools/__init__.py").touch()
    (rig.home / "own_tools/scale.py").write_text("def one():\n    return 1\n")
    late = "import own_tools.scale\n        self.coef_ = own_tools.scale.one() *"
    module.write_text(module.read_text().replace("self.coef_ =", late))
    settings = {"PYTHONPATH": str(rig.folder / "stale"), "DASK_CONFIG": str(ROOT / "deploy/dask.yaml")}
    rig.worker(*options, "--tls-key", files["key"], **settings)

    rig.workflow(cluster={"address": rig.address, "tls": files})
    rig.ended(rig.riskgraph())
    assert numbers(rig.result()) == undisturbed
    findings = rig.printed(rig.riskgraph("doctor", "study.yaml", "--json"))["findings"]
    assert [each for each in findings if each["level"] != "ok" and each["code"] != "room"] == []

    rig.workflow(cluster={"address": rig.address, "tls": foreign | {"ca": files["ca"]}}, cache=False)
    assert "could not be reached" in rig.ended(rig.riskgraph(), 1)


def test_an_adaptive_cluster_grows_from_nothing_while_fits_are_long(rig, undisturbed):
    cluster = {"class": "distributed.LocalCluster", "adapt": {"minimum": 0, "maximum": 2}}
    rig.workflow(cluster=cluster | {"tls": rig.certificates()})
    rig.shut_gate(after=1)
    run = rig.riskgraph()
    rig.await_noted("waiting", run, processes=2)
    rig.open_gate()
    rig.ended(run)
    assert numbers(rig.result()) == undisturbed
    until(lambda: not rig.processes(), "its processes to end")


def test_a_local_worker_is_killed_again_as_it_restarts(rig, undisturbed):
    rig.workflow(cluster={"workers": 1})
    rig.shut_gate(after=3)
    run = rig.riskgraph(RISKGRAPH_WAIT="100")
    worker = rig.await_noted("waiting", run)[0]
    known = set(psutil.Process(run.pid).children())
    os.kill(worker, signal.SIGKILL)
    until(lambda: set(psutil.Process(run.pid).children()) - known).pop().kill()
    rig.open_gate()
    rig.ended(run)
    assert numbers(rig.result()) == undisturbed
