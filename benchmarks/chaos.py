"""Disturbs workers, drivers and schedulers at seeded moments, and counts the runs that still end equal.

python benchmarks/chaos.py [--runs 100] [--first-seed 0]
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from distributed import Client, Status

import riskgraph as rg
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import run_ids

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from faults.rig import PATIENCE, Rig, numbers, until

WORKER_FAULTS = {"killed": 4, "all killed": 1, "paused": 2, "frozen": 2, "retired": 2}
FAULTS = {**WORKER_FAULTS, "SIGINT": 3, "SIGTERM": 3, "SIGKILL": 4, "scheduler": 1}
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
    options = parser.parse_args()
    FORKS.set_forkserver_preload(LOADED)
    equal = 0
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        chaos = Chaos(rig)
        for seed in range(options.first_seed, options.first_seed + options.runs):
            is_equal = chaos.ends_equal(seed)
            equal += is_equal
            print(f"seed {seed}: {'equal' if is_equal else 'NOT EQUAL'}", file=sys.stderr, flush=True)
    print(f"{equal} of {options.runs} runs of {chaos.fits} fits ended equal. Faults: {dict(chaos.struck)}")
    return equal != options.runs


if __name__ == "__main__":
    sys.exit(main())
