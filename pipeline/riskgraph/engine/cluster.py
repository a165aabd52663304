"""Where fits run: on a client, a cluster or an address that is given, or on one that is described."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from riskgraph.errors import RunError, refuse

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
WAIT_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """A cluster to reach or to start, only once there is work for it.

    `tls` holds the paths `ca`, `cert` and `key`. `make` is a Dask cluster class, called with `arguments` and
    scaled to `workers`, or adaptively between the two counts in `adapt`.
    """

    address: str | None = None
    scheduler_file: str | None = None
    tls: dict[str, str] | None = None
    make: Callable[..., Any] | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    workers: int | None = None
    adapt: tuple[int, int] | None = None
    wait: float | None = None


def check_client(given: Any) -> None:
    is_dask = hasattr(given, "scheduler_address") or (hasattr(given, "submit") and hasattr(given, "scatter"))
    if not (given is None or is_dask or isinstance(given, str | ClusterSettings)):
        rule = "a Dask Client, a cluster or a scheduler's address"
        raise refuse("client", rule, given, "Try 'tcp://127.0.0.1:8786', or leave it out to run here.")


def seconds_to_wait(given: Any) -> float:
    """How long the cluster may have no workers."""
    if isinstance(given, ClusterSettings) and given.wait is not None:
        return given.wait
    text = os.environ.get("RISKGRAPH_WAIT", str(WAIT_SECONDS))
    try:
        return float(text)
    except ValueError:
        raise refuse("RISKGRAPH_WAIT", "a number of seconds", text, "Try 600.") from None


def connect(given: Any, most_workers: int, stack: ExitStack) -> tuple["Client", bool]:
    """A client, and whether its cluster is our own local one. `stack` closes whatever was opened."""
    # Importing Dask takes longer than a run that is wholly cached.
    from distributed import Client, default_client

    from riskgraph.engine.local import local_client

    if isinstance(given, Client):
        return given, False
    if given is None:
        try:
            return default_client(), False
        except ValueError:
            return stack.enter_context(local_client(most_workers)), True
    if isinstance(given, str):
        given = ClusterSettings(address=given)
    if not isinstance(given, ClusterSettings):
        return _reach({"address": given}, stack), False
    if given.make is not None:
        return _reach({"address": _start(given, stack)}, stack), False
    if given.address is None and given.scheduler_file is None:
        return stack.enter_context(local_client(given.workers or most_workers)), True
    return _reach({**_place(given), "security": _security(given)}, stack), False


def _place(settings: ClusterSettings) -> dict[str, str | None]:
    # Dask would wait for the file for ever.
    if settings.scheduler_file is not None and not os.path.isfile(settings.scheduler_file):  # noqa: PTH113
        raise RunError(f"The scheduler file {settings.scheduler_file!r} does not exist. Start the scheduler.")
    return {"address": settings.address, "scheduler_file": settings.scheduler_file}


def _security(settings: ClusterSettings) -> Any:
    from distributed import Security

    if settings.tls is None:
        return None
    files = {
        f"tls_{role}_{part}": settings.tls[part]
        for role in ("client", "scheduler", "worker")
        for part in ("cert", "key")
    }
    return Security(require_encryption=True, tls_ca_file=settings.tls["ca"], **files)


def _start(settings: ClusterSettings, stack: ExitStack) -> Any:
    from riskgraph.engine.local import spawning_safely

    assert settings.make is not None
    stack.enter_context(spawning_safely())
    security = {} if settings.tls is None else {"security": _security(settings)}
    try:
        cluster = stack.enter_context(settings.make(**security, **settings.arguments))
    except Exception as error:
        raise RunError(
            f"The cluster could not be started ({error!r}). Check its class and arguments."
        ) from error
    if settings.adapt is not None:
        # Little work is in flight at once, so by default a cluster would never see a reason to grow.
        cluster.adapt(minimum=max(1, settings.adapt[0]), maximum=settings.adapt[1], target_duration="100ms")
    elif settings.workers is not None:
        cluster.scale(settings.workers)
    return cluster


def _reach(place: dict[str, Any], stack: ExitStack) -> "Client":
    from distributed import Client

    try:
        return stack.enter_context(Client(**place, timeout=CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        where = place.get("address") or place.get("scheduler_file")
        raise RunError(
            f"The scheduler at {where!r} could not be reached within {CONNECT_SECONDS} s "
            f"({error.__cause__ or error}). Check the address and any TLS files, and that it is running."
        ) from error
