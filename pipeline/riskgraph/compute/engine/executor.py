"""What the driver needs of whatever runs its fits."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from riskgraph.compute.engine.runnable import RunnablePlan
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.planning.split_index import Job


class Finished(NamedTuple):
    """A job may come back in several parts."""

    plan: RunnablePlan
    result: JobResult


class Executor(Protocol):
    def submit(self, plan: RunnablePlan, jobs: Sequence[Job]) -> None:
        """Adds to the work that is waiting, without doing any."""

    def collect(self) -> list[Finished]:
        """Moves the work on, and returns what has finished since the last call, which may be nothing.

        It returns several times a second, unless it is itself making a long fit.
        """

    def close(self) -> None:
        """Gives up the work that is left."""
