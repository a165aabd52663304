import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

pytestmark = pytest.mark.slow
DEPLOY = Path(__file__).parents[2] / "deploy" / "nightly"
CRON = (DEPLOY / "crontab").read_text().splitlines()[-1].split(maxsplit=5)


def validate(program, *arguments):
    folders = [f"{sys.prefix}/bin", f"{sys.prefix}/nightly-tools/bin", os.environ["PATH"]]
    if not (found := shutil.which(program, path=os.pathsep.join(folders))):
        (pytest.fail if os.environ.get("RISKGRAPH_FULL_TESTS") else pytest.skip)("Run .ci/install-nightly")
    done = subprocess.run([found, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def study(tmp_path):
    """Stands for /srv/study, with a command that prints its arguments and exits with $STATUS."""
    program = tmp_path / ".venv" / "bin" / "riskgraph"
    program.parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "$@"\nexit "$STATUS"\n')
    program.chmod(0o755)
    return tmp_path


def test_systemd_units(study):
    units = [study / f"riskgraph-nightly.{kind}" for kind in ("service", "timer")]
    for unit in units:
        unit.write_text((DEPLOY / unit.name).read_text().replace("/srv/study", str(study)))
    validate("systemd-analyze", "verify", "--recursive-errors=no", *units)


@pytest.mark.parametrize(("status", "mailed"), [("0", ""), ("3", "nightly nightly.yaml\n")])
def test_cron_mails_only_when_something_is_wrong(study, status, mailed):
    command = CRON[5].replace("/srv/study", str(study))
    done = subprocess.run(["/bin/sh", "-c", command], env={"STATUS": status}, capture_output=True, text=True)
    assert done.stdout + done.stderr == mailed


def test_github_workflow():
    validate("actionlint", DEPLOY / "github-actions.yaml")


def test_kubernetes_cronjob():
    validate("kubernetes-validate", "--strict", DEPLOY / "cronjob.yaml")


def test_every_schedule_is_the_one_that_actionlint_checks():
    github, cronjob = (YAML().load(DEPLOY / name) for name in ("github-actions.yaml", "cronjob.yaml"))
    assert github["on"]["schedule"][0]["cron"] == cronjob["spec"]["schedule"] == " ".join(CRON[:5])
