"""How busy riskgraph keeps many workers. Run `python benchmarks/cluster.py [threads] [workers] [cost]`.

The fits sleep, which takes no core, so two cores can stand for a cluster. riskgraph writes its store.
"""

import sys
import tempfile
import time

import dask
import numpy as np
import psutil
from distributed import Client

import riskgraph as rg
from scale import Constant, line

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
SPLITS = 20
# On 64 machines each worker's timers cost nothing. In one process they would fill its event loop.
SLOW_TIMERS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


def study_seconds(client, fits, seconds, **options):
    grid = rg.Grid(Constant(seconds=seconds), {"value": np.linspace(0, 1, fits // SPLITS)})
    scheme = rg.KFold(SPLITS // 2, repeats=2)
    with tempfile.TemporaryDirectory() as store:
        started = time.perf_counter()
        run = rg.evaluate(
            rg.Data(*line(100, 3)),
            grid,
            estimate=scheme,
            store=store,
            client=client,
            progress=False,
            **options,
        )
        taken = time.perf_counter() - started
    assert run.counts.computed == fits
    return taken


def map_seconds(client, fits, seconds):
    started = time.perf_counter()
    client.gather(client.map(time.sleep, [seconds] * fits, pure=False))
    return time.perf_counter() - started


def threads():
    fits, seconds = 7680, 0.25
    with Client(n_workers=2, threads_per_worker=64, **LOOPBACK) as client:
        study_seconds(client, 200, 0)
        ours, theirs = study_seconds(client, fits, seconds), map_seconds(client, fits, seconds)
    print(
        f"2 processes of 64 threads, {fits:,} fits of {seconds} s: {fits / ours:.0f} a second, "
        f"client.map {fits / theirs:.0f}, {theirs / ours:.0%} of its rate"
    )


def workers():
    """The workers are threads of this process, beside the scheduler and the driver."""
    count, fits = 64, 1280
    with (
        dask.config.set(SLOW_TIMERS),
        Client(n_workers=count, threads_per_worker=1, processes=False, **LOOPBACK) as client,
    ):
        study_seconds(client, 200, 0)
        for seconds in (3.0, 1.0, 0.25):
            rate = fits / study_seconds(client, fits, seconds)
            theirs = fits / map_seconds(client, fits, seconds)
            print(
                f"{count} workers, {fits:,} fits of {seconds} s: {rate:.0f} a second, "
                f"{rate * seconds / count:.0%} of the ideal speed, client.map {theirs * seconds / count:.0%}"
            )


def cost():
    """The processor time that one task takes of the driver and the scheduler, which share this process."""
    tasks = 3000
    with Client(n_workers=1, threads_per_worker=128, **LOOPBACK) as client:
        study_seconds(client, 200, 0)
        before = sum(psutil.Process().cpu_times()[:2])
        study_seconds(client, tasks, 0.25, share=False)
        each = (sum(psutil.Process().cpu_times()[:2]) - before) / tasks
    print(f"A task costs the driver and the scheduler {each * 1000:.1f} ms together: {1 / each:.0f} a second")


if __name__ == "__main__":
    known = {each.__name__: each for each in (threads, workers, cost)}
    for name in sys.argv[1:] or known:
        known[name]()
