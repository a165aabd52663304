"""Which workers an executor may use, and when it gives up, against a made-up scheduler and clock."""

from types import SimpleNamespace

import pytest

import riskgraph as rg
from riskgraph.compute.engine.on_dask import workers

RUNNING = {"status": "running", "nthreads": 1}


class Cluster:
    """Stands for the link, its client, that one's cluster and the clock."""

    def __init__(self, size):
        self.client = self.cluster = self
        self.worker_spec, self.present, self.now = range(size), {}, 100.0

    def workers(self):
        return dict(self.present)


@pytest.fixture
def cluster(monkeypatch):
    made = Cluster(2)
    monkeypatch.setattr(workers, "time", SimpleNamespace(monotonic=lambda: made.now))
    return made


def threads_after(seconds, addresses, cluster, seen):
    cluster.now, cluster.present = cluster.now + seconds, dict.fromkeys(addresses, RUNNING)
    seen.refresh()
    return list(seen.threads)


@pytest.mark.parametrize(("seconds", "addresses"), [(1, ["a", "b"]), (20, ["a"])])
def test_local_workers_are_used_once_all_have_joined_or_one_is_late(cluster, seconds, addresses):
    seen = workers.Workers(cluster, wait=60, is_local=True)
    assert threads_after(1, ["a"], cluster, seen) == []
    assert threads_after(seconds, addresses, cluster, seen) == addresses
    assert threads_after(1, ["a"], cluster, seen) == ["a"]


def test_the_wait_for_workers_begins_when_they_are_missed(cluster):
    seen = workers.Workers(cluster, wait=60, is_local=True)
    assert threads_after(1, ["a", "b"], cluster, seen) == ["a", "b"]
    assert threads_after(600, [], cluster, seen) == threads_after(59, [], cluster, seen) == []
    with pytest.raises(rg.RunError, match="no workers for 60 s"):
        threads_after(2, [], cluster, seen)
