"""Every cluster that riskgraph starts asks for its key. All of these are on loopback."""

import asyncio
import socket
import stat
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import dask
import distributed
import pytest
from distributed import LocalCluster, Security
from distributed.core import rpc

import riskgraph as rg
from riskgraph.compute.engine.cluster import ClusterSettings, connect
from riskgraph.compute.engine.local import LOOPBACK, grow, local_client
from riskgraph.use.workflow.cluster import build_cluster

THREADS = {"processes": False, "scheduler_kwargs": {"dashboard": False}}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def answers(address, security):
    async def ask():
        scheme = "tls" if security.require_encryption else "tcp"
        target = f"{scheme}://{address.partition('://')[2]}"
        async with rpc(target, connection_args=security.get_connection_args("client"), timeout=1) as peer:
            return bool(await peer.identity())

    try:
        return asyncio.run(ask())
    except OSError:
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def web_ports(client):
    info = client.sync(client.scheduler.identity)
    return [each["services"]["dashboard"] for each in (info, *info["workers"].values())]


@pytest.mark.slow
def test_each_port_of_the_local_cluster_asks_for_its_key_or_serves_nothing():
    with ExitStack() as stack:
        client = local_client(stack)
        grow(client, 1)
        client.wait_for_workers(1)
        ((worker, facts),) = client.sync(client.scheduler.identity)["workers"].items()
        foreign = Security.temporary()
        foreign.tls_ca_file = client.security.tls_ca_file
        for address in (client.scheduler.address, worker, facts["nanny"]):
            assert urlsplit(address).hostname == "127.0.0.1"
            keys = client.security, foreign, Security(require_encryption=False)
            assert [answers(address, each) for each in keys] == [True, False, False]
        for port in web_ports(client):
            for page in ("health", "info/main/logs.html", "json/identity.json"):
                with pytest.raises(urllib.error.HTTPError, match="404"):
                    _DIRECT.open(f"http://127.0.0.1:{port}/{page}")


class Settled(LocalCluster):
    def __init__(self, **options):
        super().__init__(n_workers=0, **LOOPBACK, **options)


@pytest.mark.parametrize("make", [LocalCluster, Settled])
def test_a_class_gets_tls_and_no_web_pages(make):
    with ExitStack() as stack:
        client, _ = connect(ClusterSettings(make=make, arguments=THREADS, workers=1), 1, stack)
        client.wait_for_workers(1)
        assert all(
            each.startswith("tls://127.0.0.1") for each in (client.scheduler.address, *client.nthreads())
        )
        assert [is_listening(port) for port in web_ports(client)] == [False, False]


class Plain(LocalCluster):
    def __init__(self):
        super().__init__(n_workers=0, protocol="tcp", **LOOPBACK, **THREADS)


def test_a_class_that_cannot_be_secured_starts_only_with_the_opt_out(monkeypatch):
    started = []

    def careless(**ignored):
        started.append(Plain())
        return started[-1]

    monkeypatch.setattr(distributed.deploy.subprocess, "SpecCluster", lambda **_: pytest.fail("it started"))
    for make in (Plain, careless, distributed.SubprocessCluster):
        with ExitStack() as stack, pytest.raises(rg.InputError, match="add `tls: false`"):
            connect(ClusterSettings(make=make), 1, stack)
    assert [each.status.name for each in started] == ["closed"]
    assert build_cluster({"class": "distributed.LocalCluster", "tls": False}, Path(), "cluster").may_be_open

    with ExitStack() as stack:
        client, _ = connect(ClusterSettings(make=Plain, may_be_open=True), 1, stack)
        assert client.scheduler.address.startswith("tcp://")


@pytest.mark.filterwarnings("error::UserWarning")
def test_jobs_read_their_key_from_a_private_folder_and_keep_the_sites_settings(tmp_path, monkeypatch):
    make = pytest.importorskip("dask_jobqueue").SLURMCluster
    monkeypatch.chdir(tmp_path)
    site = {"scheduler-options": {"host": "127.0.0.1"}, "worker-extra-args": ["--lifetime", "1h"]}
    arguments = {"cores": 1, "memory": "1GB", "interface": "lo"}
    with (
        dask.config.set({f"jobqueue.slurm.{name}": each for name, each in site.items()}),
        ExitStack() as stack,
    ):
        cluster = connect(ClusterSettings(make=make, arguments=arguments), 1, stack)[0].cluster
        assert cluster.scheduler_address.startswith("tls://127.0.0.1")
        assert cluster.scheduler.http_server.address == "127.0.0.1"
        words = cluster.job_script().split()
        assert "--dashboard-address 127.0.0.1:0 --lifetime 1h" in " ".join(words)
        key = Path(words[words.index("--tls-key") + 1])
        assert "PRIVATE KEY" in key.read_text()
        assert [stat.S_IMODE(each.stat().st_mode) for each in (key, key.parent)] == [0o600, 0o700]
        assert list(tmp_path.iterdir()) == [key.parent]
    assert list(tmp_path.iterdir()) == []
