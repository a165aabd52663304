import io
import logging
from contextlib import ExitStack

import pytest
from distributed import LocalCluster

from riskgraph.engine.cluster import ClusterSettings, connect
from riskgraph.engine.local import local_client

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
