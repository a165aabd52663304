"""Disturbs workers, drivers and schedulers at seeded moments, and counts the runs that still end equal.

python benchmarks/chaos.py [--runs 100] [--first-seed 0] [--submitted]

With --submitted, the driver runs on the cluster, and the store and a large table are in a bucket.
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import psutil
from distributed import Client, Status
from moto.server import ThreadedMotoServer

import riskgraph as rg
from riskgraph.keep.store.job_log import DRIVER, JobLog
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import run_ids

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from faults.rig import PATIENCE, Rig, numbers, until

WORKER_FAULTS = {"killed": 4, "all killed": 1, "paused": 2, "frozen": 2, "retired": 2}
FAULTS = {**WORKER_FAULTS, "SIGINT": 3, "SIGTERM": 3, "SIGKILL": 4, "scheduler": 1}
SUBMITTED_FAULTS = {"killed": 2, "all killed": 1, "driver's worker killed": 4, "bucket away": 3}
SETTINGS = {
    # The scheduler gives a frozen worker up after this long, where its default is five minutes.
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "12s",
    # Or a worker that was told to pause would see that it has memory enough, and go on.
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
}
# Drivers are forked with the libraries loaded, or most of the time would go in importing them.
LOADED = [
    "riskgraph.use.cli.main",
    "riskgraph.use.workflow.overrides",
    "riskgraph.compute.engine.on_dask.dispatch",
    "faults.rig",
]
FORKS = multiprocessing.get_context("forkserver")


def command_line(home, store):
    from riskgraph.use.cli.main import main

    os.chdir(home)
    log = os.open(f"{store}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    sys.argv = ["riskgraph", "run", "study.yaml", "--store", store]
    main()


class Chaos:
    def __init__(self, rig):
        self.rig, self.struck = rig, Counter()
        rig.workflow(seconds=0.05, cluster=rig.cluster)
        self.start_cluster()
        self.finish(self.driver("undisturbed"))
        self.fits = len(rig.noted("fits"))
        self.expected = numbers(rg.open(rig.home / "undisturbed"))

    def start_cluster(self):
        self.scheduler = self.rig.scheduler(**SETTINGS)
        self.client = Client(self.rig.address, set_as_default=False)
        self.machines, self.impaired = [], None
        self.mend()

    def mend(self):
        """Two sound workers again, once their nannies have started them."""
        if self.impaired is not None:
            fault, machine = self.impaired
            if fault == "retired":
                kill(machine)
                self.machines.remove(machine)
            else:
                for worker in workers_of(machine):
                    worker.kill()
        self.impaired = None
        self.machines += [self.rig.worker(**SETTINGS) for _ in range(2 - len(self.machines))]

    def driver(self, store):
        process = FORKS.Process(target=command_line, args=(self.rig.home, store))
        process.start()
        return process

    def finish(self, driver):
        driver.join(PATIENCE)
        driver.kill()
        return driver.exitcode == 0

    def ends_equal(self, seed):
        """After one to three faults. Every visible run must be whole, and the last command succeed."""
        chance, store = random.Random(seed), f"seed-{seed}"
        (self.rig.folder / "fits").write_text("")
        until(lambda: all(map(workers_of, self.machines)) and len(self.client.nthreads()) == 2)
        driver = self.driver(store)
        # The two ends are the start of the command and the writing of the run.
        moments = [0, self.fits, *(chance.randrange(self.fits) for _ in range(4))]
        for moment in sorted(chance.sample(moments, chance.randint(1, 3))):
            fault, delay = chance.choices(list(FAULTS), list(FAULTS.values()))[0], chance.uniform(0, 0.3)
            self.await_fits(moment, driver)
            time.sleep(delay)
            if driver.is_alive() and self.strike(fault, driver, chance.random()):
                self.finish(driver)
                driver = self.driver(store)
        has_finished, folder = self.finish(driver), self.rig.home / store
        self.mend()
        runs = [rg.open(folder, run=run) for run in run_ids(StoreLocation(folder))]
        are_equal = all(run.failures.empty and numbers(run) == self.expected for run in runs)
        if not (has_finished and runs and are_equal):
            print(folder.with_suffix(".log").read_text(), file=sys.stderr)
            return False
        return True

    def await_fits(self, count, driver):
        until(lambda: len(self.rig.noted("fits")) >= count or not driver.is_alive())

    def strike(self, fault, driver, draw):
        """Whether the command has to be given again."""
        if fault.startswith("SIG"):
            os.kill(driver.pid, getattr(signal, fault))
        elif fault == "scheduler":
            self.scheduler.kill()
            self.client.close()
            for machine in self.machines:
                kill(machine)
            self.start_cluster()
        elif not self.disturb_workers(fault, draw):
            return False
        self.struck[fault] += 1
        return fault not in WORKER_FAULTS

    def disturb_workers(self, fault, draw):
        """Whether there was one to disturb. A killed worker's nanny starts another."""
        machine = self.machines[int(draw * 2)]
        struck = [
            each
            for one in (self.machines if fault == "all killed" else [machine])
            for each in workers_of(one)
        ]
        if "killed" in fault:
            for worker in struck:
                worker.kill()
            return bool(struck)
        # The other faults last to the end of the run, so one worker must be spared.
        ports = {each.laddr.port for worker in struck for each in worker.net_connections()}
        addresses = [each for each in self.client.nthreads() if int(each.rpartition(":")[2]) in ports]
        if self.impaired or not addresses:
            return False
        self.impaired = fault, machine
        if fault == "frozen":
            struck[0].suspend()
        elif fault == "paused":
            self.client.run(
                lambda dask_worker: setattr(dask_worker, "status", Status.paused), workers=addresses
            )
        else:
            self.client.retire_workers(addresses, close_workers=True)
        return True


class SubmittedChaos(Chaos):
    """Nobody gives the command again. The numbers must be those of the same table in memory."""

    def __init__(self, rig):
        self.rig, self.struck, self.port = rig, Counter(), 0
        self.serve_bucket()
        access = {"endpoint_url": f"http://127.0.0.1:{self.port}", "key": "test", "secret": "test"}
        os.environ.update({f"FSSPEC_S3_{name.upper()}": value for name, value in access.items()})
        os.environ["AWS_EC2_METADATA_DISABLED"], fsspec.config.conf["s3"] = "true", access
        fsspec.filesystem("s3").mkdir("chaos")
        X = np.random.default_rng(0).normal(size=(60_000, 80))
        frame = (
            pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] + np.random.default_rng(1).normal(size=len(X)))
        )
        for number in range(6):
            with fsspec.open(f"s3://chaos/table/part-{number}.parquet", "wb") as file:
                frame[10_000 * number : 10_000 * (number + 1)].to_parquet(file, index=False)
        frame.to_feather(rig.home / "table.feather")
        self.start_cluster()
        rig.workflow(seconds=0.3, cluster=rig.cluster, data={"path": "table.feather", "target": "y"})
        rig.ended(rig.riskgraph())
        self.fits, self.expected = len(rig.noted("fits")), numbers(rig.result())
        rig.workflow(seconds=0.3, cluster=rig.cluster, data={"path": "s3://chaos/table/", "target": "y"})

    def serve_bucket(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.bucket = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.bucket.start()
        self.port = self.bucket.get_host_and_port()[1]

    def ends_equal(self, seed):
        chance, store = random.Random(seed), f"s3://chaos/seed-{seed}"
        (self.rig.folder / "fits").write_text("")
        until(lambda: all(map(workers_of, self.machines)) and len(self.client.nthreads()) == 2)
        self.rig.ended(self.rig.riskgraph("submit", "study.yaml", "--store", store))
        job = rg.open_job(store)
        # At the start, the workers are still reading the partitions.
        moments = [0, self.fits, *(chance.randrange(self.fits) for _ in range(3))]
        for moment in sorted(chance.sample(moments, chance.randint(1, 3))):
            fault = chance.choices(list(SUBMITTED_FAULTS), list(SUBMITTED_FAULTS.values()))[0]
            self.await_fits(moment, job)
            if is_going(job) and self.strike(fault, job, store, chance.random()):
                self.struck[fault] += 1
        try:
            run = job.result(PATIENCE)
        except (rg.RunError, TimeoutError) as error:
            print(error, file=sys.stderr)
            return False
        is_only_run = len(run_ids(StoreLocation(store))) == 1
        is_equal = is_only_run and run.failures.empty and numbers(run) == self.expected
        fsspec.filesystem("s3").rm(store, recursive=True)
        return is_equal

    def await_fits(self, count, job):
        until(lambda: len(self.rig.noted("fits")) >= count or not is_going(job))

    def strike(self, fault, job, store, draw):
        """Whether there was something to disturb."""
        if fault == "bucket away":
            self.bucket.stop()
            time.sleep(5 + 20 * draw)
            self.serve_bucket()
            return True
        if fault in WORKER_FAULTS:
            return self.disturb_workers(fault, draw)
        (log := JobLog(StoreLocation(store), job.id)).refresh()
        workers = (each for machine in self.machines for each in workers_of(machine))
        hosts = [each for each in workers if each.pid == log.last(DRIVER)["worker_process"]]
        for worker in hosts:
            worker.kill()
        return bool(hosts)


def is_going(job):
    return job.status().state in ("running", "waiting")


def workers_of(machine):
    """Its processes that are connected, which leaves out the resource tracker."""
    with contextlib.suppress(psutil.Error):
        children = psutil.Process(machine.pid).children()
        return [each for each in children if any(c.raddr for c in each.net_connections())]
    return []


def kill(machine):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(machine.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--submitted", action="store_true")
    options = parser.parse_args()
    FORKS.set_forkserver_preload(LOADED)
    equal = 0
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        chaos = (SubmittedChaos if options.submitted else Chaos)(rig)
        for seed in range(options.first_seed, options.first_seed + options.runs):
            is_equal = chaos.ends_equal(seed)
            equal += is_equal
            print(f"seed {seed}: {'equal' if is_equal else 'NOT EQUAL'}", file=sys.stderr, flush=True)
    print(f"{equal} of {options.runs} runs of {chaos.fits} fits ended equal. Faults: {dict(chaos.struck)}")
    return equal != options.runs


if __name__ == "__main__":
    sys.exit(main())
