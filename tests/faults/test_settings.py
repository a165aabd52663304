"""The `cluster` section, and what `doctor` and `status` make of what they find."""

import json
import os
import signal
from pathlib import Path

import pytest
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.compute.engine.checkup import judge_ports
from riskgraph.compute.engine.cluster import ClusterSettings, seconds_to_wait
from riskgraph.compute.engine.process_state import interrupts_deferred, terminating_as_interrupt
from riskgraph.use.cli.main import app
from riskgraph.use.workflow.cluster import build_cluster

TLS = {"ca": "ca.pem", "cert": "cert.pem", "key": "key.pem"}
LOCAL = {"class": "distributed.LocalCluster"}


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"adress": "a"}, "Did you mean 'address'"),
        ({"address": "a", "scheduler_file": "b"}, "at most one of address"),
        ({"address": "a", "workers": 2}, "cluster.workers must go with class"),
        ({"adapt": {"maximum": 2}}, "cluster.adapt must go with class"),
        ({"tls": TLS}, "cluster.tls must go with address"),
        ({"address": "tcp://127.0.0.1:1", "tls": TLS}, "a tls:// address"),
        ({"address": "a", "tls": TLS | {"key": "-----BEGIN PRIVATE KEY"}}, "not its content"),
        ({**LOCAL, "workers": 1, "adapt": {"maximum": 2}}, "at most one of workers and adapt"),
        ({**LOCAL, "adapt": {"minimum": 3, "maximum": 2}}, "cluster.adapt.maximum must be at least"),
        ({"class": "sklearn.svm.SVC"}, "a Dask cluster class"),
    ],
)
def test_a_senseless_section_is_refused(section, message):
    with pytest.raises(rg.InputError, match=message):
        build_cluster(section, Path(), "cluster")


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"scheduler_file": "absent.json"}, "absent.json' could not be read"),
        ({"address": "127.0.0.1:1", "tls": TLS}, "cluster.tls.ca must be a file that can be read"),
    ],
)
def test_a_missing_file_is_named_at_once(study, tmp_path, section, message):
    with pytest.raises((rg.InputError, rg.RunError), match=message):
        study(client=build_cluster(section, tmp_path, "cluster"))


@pytest.mark.parametrize(
    ("address", "sockets", "codes"),
    [
        ("tcp://127.0.0.1:8786", [("127.0.0.1", 8786), ("::1", 8787)], ["ports"]),
        ("tcp://127.0.0.1:8786", [("0.0.0.0", 8786)], ["open_port"]),
        ("tls://node:8786", [("0.0.0.0", 8786), ("127.0.0.1", 8787)], ["ports"]),
        ("tls://node:8786", [("0.0.0.0", 8786), ("::", 8787)], ["open_dashboard"]),
    ],
)
def test_ports_are_judged_by_what_they_listen_on(address, sockets, codes):
    assert [finding.code for finding in judge_ports({address: sockets})] == codes


def test_status_calls_a_silent_run_lost_and_passes_over_a_damaged_file(tmp_path):
    assert CliRunner().invoke(app, ["status", str(tmp_path)]).exit_code == 2
    status = {"state": "running", "updated": "20200101-000000-000000", "host": "far\x1b[2J", "process": 1}
    (tmp_path / "status").mkdir()
    (tmp_path / "status/20200101-000000-000000-aaaa.json").write_text(json.dumps(status | {"total": 9}))
    (tmp_path / "status/20200101-000000-000000-bbbb.json").write_text("[")
    said = CliRunner().invoke(app, ["status", str(tmp_path)]).stdout
    assert said.startswith("Lost (killed, or cut off from the store) on far\\x1b[2J")
    assert "0 of 9 fits\n" in said


def test_a_deferred_sigterm_interrupts_afterwards_and_the_handler_is_put_back():
    steps, before = [], signal.getsignal(signal.SIGTERM)

    def start():
        with terminating_as_interrupt(), interrupts_deferred():
            os.kill(os.getpid(), signal.SIGTERM)
            steps.append("finished")

    with pytest.raises(KeyboardInterrupt):
        start()
    assert steps == ["finished"]
    assert signal.getsignal(signal.SIGTERM) == before


def test_workers_that_are_on_their_way_are_awaited_longer_than_those_of_a_running_cluster(monkeypatch):
    monkeypatch.delenv("RISKGRAPH_WAIT", raising=False)
    running = "tcp://127.0.0.1:1", ClusterSettings(scheduler_file="scheduler.json")
    coming = None, ClusterSettings(workers=1), ClusterSettings(make=object)
    assert [seconds_to_wait(each) for each in (*running, *coming)] == [60, 60, 300, 300, 3600]
    monkeypatch.setenv("RISKGRAPH_WAIT", "7")
    assert [seconds_to_wait(each) for each in (None, ClusterSettings(wait=2))] == [7, 2]
