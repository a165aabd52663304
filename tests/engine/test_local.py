import io
import logging
from contextlib import ExitStack

import pytest
from distributed import LocalCluster

from riskgraph.compute.engine.cluster import ClusterSettings, connect
from riskgraph.compute.engine.local import local_client

DESCRIBED = ClusterSettings(make=LocalCluster, arguments={"n_workers": 0, "silence_logs": logging.ERROR})


@pytest.mark.parametrize("start", [local_client, lambda stack: connect(DESCRIBED, 1, stack)[0]])
def test_a_cluster_is_silent_until_its_event_loop_has_stopped(start):
    log, handler = logging.getLogger("distributed"), logging.StreamHandler(heard := io.StringIO())

    def log_at_every_turn():
        log.warning("from the loop")
        loop.add_callback(log_at_every_turn)

    log.addHandler(handler)
    try:
        with ExitStack() as stack:
            loop = start(stack).cluster.loop
            loop.add_callback(log_at_every_turn)
        log.warning("from the caller")
    finally:
        log.removeHandler(handler)
    assert [line for line in heard.getvalue().splitlines() if "from the" in line] == ["from the caller"]


@pytest.mark.slow
def test_a_class_closes_quietly_in_the_middle_of_a_heartbeat(capfd):
    def beat_all_the_time(dask_worker):
        from tornado.ioloop import PeriodicCallback

        PeriodicCallback(dask_worker.heartbeat, 1).start()

    with ExitStack() as stack:
        client, _ = connect(ClusterSettings(make=LocalCluster, workers=1), 1, stack)
        assert len(client.run(beat_all_the_time)) == 1
    assert "Traceback" not in capfd.readouterr().err
