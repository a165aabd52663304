"""Each set-up in deploy/ passes its own validator, and is secure as it stands."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from faults.rig import PROGRAMS, ROOT, need, numbers

pytestmark = pytest.mark.slow

DEPLOY = ROOT / "deploy"
PATH = os.pathsep.join(
    map(str, [PROGRAMS, *ROOT.glob(".venv/deploy-tools/*/bin"), os.environ["PATH"], "/usr/sbin"])
)


def check(program, *arguments, **environment):
    found = shutil.which(program, path=PATH)
    need(found, program)
    done = subprocess.run([found, *arguments], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compose_services():
    options = "-f", DEPLOY / "compose.yaml", "--profile", "driver", "config", "--format", "json"
    return json.loads(check("docker-compose", *options, RISKGRAPH_USER="1000:1000"))["services"]


def test_the_image():
    check("hadolint", DEPLOY / "Dockerfile")
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line]
    assert [line[1] for line in lines if line[0] == "USER"] == ["10001:10001"]
    copied = [
        name for line in lines if line[0] == "COPY" and "--from=build" not in line for name in line[1:-1]
    ]
    assert all((ROOT / name).exists() for name in copied)
    assert all(f"!{name}\n" in (DEPLOY / "Dockerfile.dockerignore").read_text() for name in copied)


def test_compose_publishes_nothing_and_its_commands_make_a_cluster(rig, undisturbed):
    services = compose_services()
    for service in services.values():
        assert "ports" not in service
        assert (service["user"], service["cap_drop"], service["read_only"]) == ("1000:1000", ["ALL"], True)

    rig.certificates()
    settings = {name: f"{rig.folder}{path}" for name, path in services["driver"]["environment"].items()}
    settings["DASK_CONFIG"] = str(DEPLOY / "dask.yaml")
    rig.scheduler(*services["scheduler"]["command"], "--port=0", **settings)
    rig.worker(*services["worker"]["command"][1:], "--nworkers=1", **settings)
    assert rig.address.startswith("tls://127.0.0.1")
    rig.ended(rig.riskgraph("run", "study.yaml", "--scheduler", rig.address, **settings))
    assert numbers(rig.result()) == undisturbed


def test_kubernetes():
    files = sorted(DEPLOY.glob("kubernetes/*.yaml"))
    check("kubernetes-validate", "--strict", *files)
    objects = [each for file in files for each in YAML(typ="safe").load_all(file)]
    kinds = {each["kind"]: each for each in objects}
    assert kinds["Service"]["spec"]["type"] == "ClusterIP"
    assert kinds["ConfigMap"]["data"] == compose_services()["driver"]["environment"]
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Deployment", "Job")]
    assert [pod["securityContext"]["runAsNonRoot"] for pod in pods] == [True] * 3
    rules = kinds["Job"]["spec"]["podFailurePolicy"]["rules"]
    assert [rule["onExitCodes"]["values"] for rule in rules if rule["action"] == "FailJob"] == [[2]]


def test_the_scripts():
    check("shellcheck", DEPLOY / "make-certificates", *DEPLOY.glob("slurm/*.sbatch"))


def on_slurm(rig, *command, **settings):
    need(shutil.which("slurmctld", path=PATH) and os.geteuid() == 0, "Slurm, run as root,")
    need(not subprocess.run(["unshare", "--net", "true"]).returncode, "a network namespace")
    script = Path(__file__).with_name("one_node_slurm.sh")
    rig.ended(rig.start("unshare", "--net", "bash", script, *command, PATH=PATH, **settings))
    assert any("Registered to" in log.read_text() for log in rig.home.glob("slurm-*.out"))
    return numbers(rig.result())


def test_the_slurm_recipe_runs_a_study(rig, undisturbed):
    command = "sbatch", "--wait", "--export=ALL", DEPLOY / "slurm/driver.sbatch", "study.yaml"
    assert on_slurm(rig, *command, DEPLOY=str(DEPLOY), WORKERS="2", LISTEN="127.0.0.1") == undisturbed
    assert any("tls://127.0.0.1" in log.read_text() for log in rig.home.glob("slurm-*_*.out"))
    assert list(rig.home.glob(".riskgraph-*")) == []


def test_a_workflow_starts_its_own_slurm_jobs(rig, undisturbed):
    params = {
        "cores": 1,
        "memory": "2GB",
        "scheduler_options": {"host": "127.0.0.1"},
        "worker_extra_args": ["--host", "127.0.0.1"],
    }
    cluster = {"class": "dask_jobqueue.SLURMCluster", "params": params}
    rig.workflow(cluster=cluster | {"adapt": {"minimum": 0, "maximum": 1}})
    assert on_slurm(rig, "riskgraph", "run", "study.yaml") == undisturbed
    assert any("tls://127.0.0.1" in log.read_text() for log in rig.home.glob("slurm-*.out"))
    assert list(rig.home.glob(".riskgraph-*")) == []
