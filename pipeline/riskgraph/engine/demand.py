"""Tells an adaptive cluster that work is waiting."""

import time
import uuid

from distributed import Client, Future

# Dask guesses half a second for a new kind of task, and asks for a thread for every five seconds of them.
_TASKS_A_THREAD = 10
_PATIENCE = 5.0


class Demand:
    """The backlog stays with the client, so tasks that no worker can run stand for it on the scheduler."""

    def __init__(self, client: Client) -> None:
        self._client, self._began = client, time.monotonic()
        self._tokens: list[Future] = []

    def show(self, units: int, threads: int) -> None:
        """Asks for about twice the threads that there are, if there is work for them."""
        if threads and not self._tokens and time.monotonic() - self._began < _PATIENCE:
            return
        wanted = _TASKS_A_THREAD * min(units, max(4, 2 * threads))
        while len(self._tokens) > wanted:
            self._tokens.pop().release()
        if keys := [f"waiting-{uuid.uuid4().hex}" for _ in range(wanted - len(self._tokens))]:
            self._tokens += self._client.map(int, [0] * len(keys), key=keys, resources={"never": 1})
