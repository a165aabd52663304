"""Kills workers, clients and schedulers at seeded moments, and counts the runs that still end equal.

python benchmarks/chaos.py [--runs 50] [--first-seed 0]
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

import riskgraph as rg
from riskgraph.store.location import StoreLocation
from riskgraph.store.reader import run_ids

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from faults.rig import PATIENCE, Rig, numbers, until

FAULTS = {"worker": 5, "all workers": 1, "SIGINT": 3, "SIGTERM": 3, "SIGKILL": 4, "scheduler": 1}
# Clients are forked with the libraries loaded, or most of the time would go in importing them.
LOADED = [
    "riskgraph.cli.main",
    "riskgraph.workflow.overrides",
    "riskgraph.engine.on_dask.dispatch",
    "faults.rig",
]
FORKS = multiprocessing.get_context("forkserver")


def command_line(home, store):
    from riskgraph.cli.main import main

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
        self.finish(self.client("undisturbed"))
        self.fits = len(rig.noted("fits"))
        self.expected = numbers(rg.open(rig.home / "undisturbed"))

    def start_cluster(self):
        self.scheduler = self.rig.scheduler()
        self.machine = self.rig.worker("--nworkers", "2")

    def client(self, store):
        process = FORKS.Process(target=command_line, args=(self.rig.home, store))
        process.start()
        return process

    def finish(self, client):
        client.join(PATIENCE)
        client.kill()
        return client.exitcode == 0

    def ends_equal(self, seed):
        """After one to three faults. Every visible run must be whole, and the last command succeed."""
        chance, store = random.Random(seed), f"seed-{seed}"
        (self.rig.folder / "fits").write_text("")
        client = self.client(store)
        # The two ends are the start of the command and the writing of the run.
        moments = [0, self.fits, *(chance.randrange(self.fits) for _ in range(4))]
        for moment in sorted(chance.sample(moments, chance.randint(1, 3))):
            fault, delay = chance.choices(list(FAULTS), list(FAULTS.values()))[0], chance.uniform(0, 0.3)
            self.await_fits(moment, client)
            time.sleep(delay)
            if client.is_alive() and self.strike(fault, client, chance.random()):
                self.finish(client)
                client = self.client(store)
        has_finished, folder = self.finish(client), self.rig.home / store
        runs = [rg.open(folder, run=run) for run in run_ids(StoreLocation(folder))]
        are_equal = all(run.failures.empty and numbers(run) == self.expected for run in runs)
        if not (has_finished and runs and are_equal):
            print(folder.with_suffix(".log").read_text(), file=sys.stderr)
            return False
        return True

    def await_fits(self, count, client):
        until(lambda: len(self.rig.noted("fits")) >= count or not client.is_alive())

    def strike(self, fault, client, draw):
        """Whether the command has to be given again."""
        if fault.startswith("SIG"):
            os.kill(client.pid, getattr(signal, fault))
        elif fault == "scheduler":
            self.scheduler.kill()
            os.killpg(self.machine.pid, signal.SIGKILL)
            self.start_cluster()
        elif not self.kill_workers(draw if fault == "worker" else None):
            return False
        self.struck[fault] += 1
        return "worker" not in fault

    def kill_workers(self, draw):
        """One, or with no `draw` all. Their nannies start others."""
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self.machine.pid).children()
            # Those that are connected, which leaves out the resource tracker.
            workers = [each for each in children if any(c.raddr for c in each.net_connections())]
            for worker in workers if draw is None else workers[int(draw * len(workers)) :][:1]:
                worker.kill()
            return bool(workers)
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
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
