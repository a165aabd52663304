"""Examines a cluster: whether it can run fits, how fast, and who else can reach it."""

import ipaddress
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import psutil
from distributed import Client

from riskgraph.compute.engine.cluster import connect, seconds_to_wait
from riskgraph.compute.engine.on_dask.scheduler import SchedulerLink
from riskgraph.compute.engine.on_dask.workers import differences, own_difference
from riskgraph.errors import RunError, listed

_TASK_SECONDS = 60


class CheckResult(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    code: str
    message: str


def examine_cluster(given: Any, libraries: dict[str, str]) -> Iterator[CheckResult]:
    with ExitStack() as stack:
        try:
            client, _ = connect(given, 1, stack)
        except RunError as error:
            yield CheckResult("problem", "scheduler", str(error))
            return
        address = client.scheduler_info()["address"]
        yield CheckResult("ok", "scheduler", f"The scheduler answers at {address}.")
        wait = seconds_to_wait(given)
        stack.callback(client.submit(int, pure=False).release)  # an adaptive cluster grows only for a task
        deadline = time.monotonic() + wait
        while not (workers := SchedulerLink(client, wait).workers()):
            if time.monotonic() > deadline:
                yield CheckResult(
                    "problem", "workers", f"The cluster has had no workers for {wait:g} s. Start some."
                )
                return
            time.sleep(0.2)
        threads = sum(worker["nthreads"] for worker in workers.values())
        yield CheckResult("ok", "workers", f"Workers: {len(workers)}. Threads: {threads}.")
        answers = differences(client, libraries, workers)
        unlike = {name: answers.get(name, "not answered") for name in workers if answers.get(name) != ""}
        for text in sorted(set(unlike.values())):
            which = listed([name for name in unlike if unlike[name] == text], 3)
            yield CheckResult(
                "problem", "versions", f"The worker {which} has {text}. Install the same versions."
            )
        if not unlike:
            yield CheckResult("ok", "versions", "The workers have this machine's Python and libraries.")
            yield _try_task(client, list(workers))
        yield from _settings(client, workers)
        yield from _ports(client, address, [name for name in workers if name not in unlike])


def _try_task(client: Client, workers: list[str]) -> CheckResult:
    """Runs a task that needs riskgraph. Check versions first: a worker that cannot unpickle it closes."""
    task = client.submit(own_difference, {}, pure=False, workers=workers)
    try:
        task.result(timeout=_TASK_SECONDS)
    except TimeoutError:
        return CheckResult(
            "warning", "task", f"A task did not finish in {_TASK_SECONDS} s. The workers may be busy."
        )
    except Exception as error:
        return CheckResult(
            "problem", "task", f"A task failed ({error!r}). Install riskgraph on the scheduler."
        )
    return CheckResult("ok", "task", "A task ran, and its result came back.")


def _settings(client: Client, workers: dict[str, Any]) -> Iterator[CheckResult]:
    trimming = client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_", on_error="ignore")
    concerns = {
        "malloc_trim": (
            [name for name, value in trimming.items() if value],
            "MALLOC_TRIM_THRESHOLD_ is set, which slows fits that allocate much. Set "
            "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_ to null, as deploy/dask.yaml does.",
        ),
        "threads": (
            [name for name, worker in workers.items() if worker["nthreads"] > 1],
            "Several threads share one interpreter and its global random generators, so fits are slower and "
            "some do not repeat exactly. Use --nthreads 1, and --nworkers for the cores.",
        ),
        "nanny": (
            [name for name, worker in workers.items() if not worker["nanny"]],
            "No nanny would restart a crashed worker, so every fit runs in a child process, which is slower. "
            "Leave out --no-nanny.",
        ),
        "paused": (
            [name for name, worker in workers.items() if worker["status"] == "paused"],
            "Work is paused for lack of memory. Restart the worker, or raise --memory-limit.",
        ),
    }
    for code, (names, message) in concerns.items():
        if names:
            yield CheckResult("warning", code, f"On {len(names)} of {len(workers)} workers: {message}")


def _ports(client: Client, address: str, workers: list[str]) -> Iterator[CheckResult]:
    # By value, as in `differences`. An address says what a process announces, not what it listens on.
    def listening() -> list[tuple[str, int]]:
        sockets = psutil.Process().net_connections("tcp")
        return [(each.laddr.ip, each.laddr.port) for each in sockets if each.status == "LISTEN"]

    found = client.run(listening, workers=workers, on_error="ignore")
    try:
        found[address] = client.run_on_scheduler(listening)
    except Exception as error:
        yield CheckResult("warning", "ports", f"The scheduler's ports could not be listed ({error!r}).")
        return
    yield from judge_ports(found)


def judge_ports(found: dict[str, list[tuple[str, int]]]) -> Iterator[CheckResult]:
    """Warns of ports that others can reach. `found` has what each process listens on, by its address."""
    plain, pages = [], []
    for address, sockets in found.items():
        url = urlsplit(address)
        for port in sorted({port for host, port in sockets if not ipaddress.ip_address(host).is_loopback}):
            if port != url.port:
                pages.append(f"{url.hostname}:{port}")
            elif url.scheme not in ("tls", "wss"):
                plain.append(address)
    if plain:
        message = f"Whoever can reach {listed(plain, 3)} can run code there. Use TLS, or --host 127.0.0.1."
        yield CheckResult("warning", "open_port", message)
    if pages:
        message = f"Other machines can reach {listed(pages, 3)}. Use --dashboard-address 127.0.0.1:0."
        yield CheckResult("warning", "open_dashboard", message)
    if not plain and not pages:
        is_keyed = all(urlsplit(address).scheme in ("tls", "wss") for address in found)
        local = " Without TLS, any user of the same machine can run code there." * (not is_keyed)
        yield CheckResult("ok", "ports", f"Every port is on loopback or behind TLS.{local}")
