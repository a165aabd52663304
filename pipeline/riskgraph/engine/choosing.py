"""Which executor a study gets."""

import random
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from riskgraph.engine.automatic import AutomaticExecutor, is_safe_here
from riskgraph.engine.backlog import Backlog
from riskgraph.engine.cluster import ThisProcess, seconds_to_wait
from riskgraph.engine.executor import Executor
from riskgraph.engine.in_process import InProcessExecutor
from riskgraph.engine.runnable import RunnablePlan


@contextmanager
def open_executor(
    client: Any, timeout: float | None, plans: Sequence[RunnablePlan], fits: int
) -> Iterator[Executor]:
    """For at most `fits` fits of these plans."""
    # Dask's threads draw from Python's generator, and importing it changes the warning filters.
    rng_state, filters = random.getstate(), list(warnings.filters)
    try:
        with closing(_choose(_current() if client is None else client, timeout, plans, fits)) as executor:
            yield executor
    finally:
        random.setstate(rng_state)
        if warnings.filters != filters:
            warnings.filters[:] = filters  # type: ignore[index]


def _current() -> Any:
    if (here := ThisProcess.current.get()) is not None:
        return here
    # No client can be current unless Dask has been imported, which takes longer than a small study.
    if (client_type := getattr(sys.modules.get("distributed"), "Client", None)) is None:
        return None
    try:
        return client_type.current()
    except ValueError:
        return None


def _choose(client: Any, timeout: float | None, plans: Sequence[RunnablePlan], fits: int) -> Executor:
    wait = seconds_to_wait(client)
    if isinstance(client, ThisProcess):
        return InProcessExecutor(Backlog(), timeout)
    # Plans that share their recipes also share the size of their data.
    distinct = {plan.recipes: plan for plan in plans}.values()
    if client is None and timeout is None and all(map(is_safe_here, distinct)):
        return AutomaticExecutor(fits, wait)
    for plan in distinct:
        _ = plan.recipes.pickled  # what cannot be pickled is refused before a cluster starts
    from riskgraph.engine.on_dask.dispatch import DaskExecutor

    return DaskExecutor(Backlog(), client, fits, wait, timeout)
