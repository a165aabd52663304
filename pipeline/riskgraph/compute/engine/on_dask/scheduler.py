"""Calls to a Dask scheduler that end in an error, and do not hang, if it dies or stops answering."""

import asyncio
import concurrent.futures
from collections.abc import Callable
from typing import Any

from distributed import Client

from riskgraph.errors import RunError

TICK = 0.25
# How the key of the task that holds a submitted study's driver begins.
DRIVER_PREFIX = "driver-"
# Dask warns of a graph of 10 MB.
GRAPH_BYTES = 4 * 2**20


class SchedulerLink:
    """Calls a client's scheduler, and raises if that dies or is silent for `wait` seconds."""

    def __init__(self, client: Client, wait: float) -> None:
        self.client, self._wait = client, wait

    def begin(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> concurrent.futures.Future:
        """Runs a method of the client in the client's own event loop, where it does not block."""

        async def call() -> Any:
            return await method(*arguments, **options)

        self._check_connection()
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(call(), loop.asyncio_loop)

    def has_ended(self, call: concurrent.futures.Future, seconds: float) -> bool:
        # Ticks are counted, and not the clock, which runs on while this machine sleeps.
        while seconds > 0 and not concurrent.futures.wait([call], TICK).done:
            self._check_connection()
            seconds -= TICK
        return call.done()

    def ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Calls a method that the scheduler answers itself, at once, and waits for its result."""
        call = self.begin(method, *arguments, **options)
        try:
            if not self.has_ended(call, self._wait):
                raise RunError(
                    f"The scheduler has not answered for {self._wait:g} s. Restart it and run the same "
                    "command again, or wait longer with `wait` in the workflow's cluster section, or "
                    "RISKGRAPH_WAIT."
                )
            return call.result()
        except OSError as error:
            raise _lost() from error
        finally:
            call.cancel()

    def workers(self) -> dict[str, Any]:
        # `scheduler_info` may give a copy that is out of date, or that lists only five.
        scheduler = self.client.scheduler
        if scheduler is None:
            raise _lost()
        return self.ask(scheduler.identity, n_workers=-1)["workers"]

    def _check_connection(self) -> None:
        if self.client.status != "running":
            raise _lost()


def by_name(function: Callable[..., Any]) -> Callable[..., Any]:
    """A worker that cannot unpickle a task closes. This travels by value, so it fails as any task does."""
    module, name = function.__module__, function.__name__

    def call(*arguments: Any, **keywords: Any) -> Any:
        import importlib

        return getattr(importlib.import_module(module), name)(*arguments, **keywords)

    return call


def _lost() -> RunError:
    return RunError("The connection to the scheduler was lost. Start it, and run the same command again.")
