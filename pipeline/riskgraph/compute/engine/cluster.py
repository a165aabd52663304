"""Where fits run: on a client, a cluster or an address that is given, or on one that is described."""

import contextlib
import json
import logging
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from riskgraph.compute.engine.kept_cluster import KeptCluster, lease
from riskgraph.compute.engine.process_state import SharedContext
from riskgraph.credentials import secrets_of, without_credentials
from riskgraph.errors import InputError, RunError, refuse
from riskgraph.forks import was_forked_after_dask

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
WAIT_SECONDS = 60
# The local cluster's workers are sure to come, but on a busy machine they take minutes to import.
LOCAL_SECONDS = 300
# The workers of a cluster that we start may first have to wait in a queue.
QUEUE_SECONDS = 3600


def _lost_worker_timeout() -> Any:
    """Gives a worker longer to restart than Dask's 15 s, which are too few on a busy machine."""
    import dask

    return dask.config.set({"distributed.deploy.lost-worker-timeout": "5 minutes"})


_patient_with_restarts = SharedContext(_lost_worker_timeout)
# What `connect` has already given a study that read partitions, by the id of what it was given.
kept_connection: ContextVar[dict[int, Any] | None] = ContextVar("kept_connection", default=None)


class ThisProcess:
    """Given in place of a client, it has every fit made in this process."""

    current: ClassVar[ContextVar["ThisProcess | None"]] = ContextVar("this_process", default=None)

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        token = self.current.set(self)
        try:
            yield
        finally:
            self.current.reset(token)


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """A cluster to reach or to start, only once there is work for it.

    `tls` holds the paths `ca`, `cert` and `key`. `make` is a Dask cluster class, called with `arguments` and
    scaled to `workers`, or adaptively between the two counts in `adapt`. Without `tls` it gets throwaway
    keys, unless it `may_be_open`.
    """

    address: str | None = None
    scheduler_file: str | None = None
    tls: dict[str, str] | None = None
    may_be_open: bool = False
    make: Callable[..., Any] | None = None
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)
    workers: int | None = None
    adapt: tuple[int, int] | None = None
    wait: float | None = None

    @property
    def is_running(self) -> bool:
        return self.address is not None or self.scheduler_file is not None


def check_client(given: Any) -> None:
    is_dask = hasattr(given, "scheduler_address") or (hasattr(given, "submit") and hasattr(given, "scatter"))
    if not (given is None or is_dask or isinstance(given, str | ClusterSettings | ThisProcess)):
        rule = "a Dask Client, a cluster or a scheduler's address"
        raise refuse("client", rule, given, "Try 'tcp://127.0.0.1:8786', or leave it out to run here.")


def seconds_to_wait(given: Any) -> float:
    """How long the cluster may have no workers."""
    settings = ClusterSettings() if given is None else given
    usual = WAIT_SECONDS
    if isinstance(settings, ClusterSettings):
        if settings.wait is not None:
            return settings.wait
        if settings.make is not None:
            usual = QUEUE_SECONDS
        elif not settings.is_running:
            usual = LOCAL_SECONDS
    text = os.environ.get("RISKGRAPH_WAIT") or str(usual)
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= math.inf:
            return float(text)
    raise refuse("RISKGRAPH_WAIT", "a positive number of seconds", text, "Try 600.")


def connect(given: Any, fits: int, stack: ExitStack) -> tuple["Client", KeptCluster | None]:
    """A client, and its cluster if that is the local one, as it is for None. `stack` closes the rest."""
    # Importing Dask takes longer than a small study.
    from distributed import Client

    client, local = (kept_connection.get() or {}).get(id(given), (None, None))
    if client is not None and local is None:  # the local cluster is leased again, and may have to grow
        return client, None
    if getattr(given, "asynchronous", False):
        return _beside_event_loop(given, stack), None
    if was_forked_after_dask() and hasattr(given, "security"):  # its event loop may have stayed behind
        address = given.scheduler.address if isinstance(given, Client) else given.scheduler_address
        return _reach(address, given.security, stack), None
    if isinstance(given, Client):
        return given, None
    if given is None or isinstance(given, str):
        given = ClusterSettings(address=given)
    if not isinstance(given, ClusterSettings):
        return _reach(given, None, stack), None
    if given.is_running:
        return _reach(_address(given), _security(given), stack), None
    stack.enter_context(_patient_with_restarts)
    if given.make is not None:
        return _start(given, stack), None
    kept = lease(given.workers, fits, stack)
    return kept.client, kept


def _beside_event_loop(given: Any, stack: ExitStack) -> "Client":
    """A new connection for an asynchronous client, since a study blocks the loop that it is called from."""
    if getattr(given, "cluster", given) is None:
        return _reach(given.scheduler.address, given.security, stack)
    rule = "one whose cluster does not run in the caller's event loop, which waits while a study runs"
    way_out = "Leave out asynchronous=True, or use `await asyncio.to_thread(rg.evaluate, ...)`."
    raise refuse("client", rule, "an asynchronous one", way_out)


def _address(settings: ClusterSettings) -> str:
    if settings.address is not None:
        is_bare = "://" not in settings.address
        return f"tls://{settings.address}" if settings.tls and is_bare else settings.address
    # Dask would wait for the file for ever.
    try:
        return str(json.loads(Path(settings.scheduler_file or "").read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RunError(
            f"The scheduler file {settings.scheduler_file!r} could not be read "
            f"({getattr(error, 'strerror', 'it holds no address')}). Start the scheduler first."
        ) from error


def _security(settings: ClusterSettings) -> Any:
    from distributed import Security

    if settings.tls is None:
        return None
    for name, path in settings.tls.items():
        if not os.access(path, os.R_OK):
            raise refuse(f"cluster.tls.{name}", "a file that can be read", path, "Check its path and owner.")
    files = {
        f"tls_{role}_{part}": settings.tls[part]
        for role in ("client", "scheduler", "worker")
        for part in ("cert", "key")
    }
    return Security(require_encryption=True, tls_ca_file=settings.tls["ca"], **files)


def _start(settings: ClusterSettings, stack: ExitStack) -> "Client":
    from distributed import Security

    from riskgraph.compute.engine.cluster_class import close_web_pages, start_cluster

    assert settings.make is not None
    security = None if settings.may_be_open else _security(settings) or Security.temporary()
    workers = settings.adapt[0] if settings.adapt else settings.workers
    try:
        cluster = start_cluster(settings.make, settings.arguments, security, workers, stack)
        client = _reach(cluster, getattr(cluster, "security", security), stack)
        if security is not None:
            close_web_pages(client, settings.arguments)
        if settings.adapt is not None:
            cluster.adapt(minimum=settings.adapt[0], maximum=settings.adapt[1])
        elif settings.workers is not None:
            cluster.scale(settings.workers)
    except (InputError, RunError):
        raise
    except Exception as error:
        cause = without_credentials(repr(error), secrets_of(settings.arguments))
        way_out = (
            "" if security is None else " If it cannot use TLS, add `tls: false` to the cluster section."
        )
        raise RunError(f"The cluster could not be started ({cause}). Check its params.{way_out}") from None
    return client


def _reach(target: Any, security: Any, stack: ExitStack) -> "Client":
    import distributed.comm.utils
    from distributed import Client

    if was_forked_after_dask():
        # The setting distributed.comm.offload, read only on import. The thread for large messages is gone.
        distributed.comm.utils.OFFLOAD_THRESHOLD = False
    try:
        client = Client(target, security=security, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # an address can be wrong in many ways, and each has its own
        raise RunError(
            without_credentials(
                f"The scheduler at {getattr(target, 'scheduler_address', target)!r} could not be reached "
                f"within {CONNECT_SECONDS} s ({error.__cause__ or error}). Check the address and any TLS "
                "files, and that it is running."
            )
        ) from None
    stack.callback(_leave, client)
    return client


def _leave(client: "Client") -> None:
    """Closes a client. If its scheduler has died, Dask's errors must not bury the one that says so."""
    log = logging.getLogger("distributed.client")
    was_disabled = log.disabled
    log.disabled = was_disabled or client.status != "running"
    try:
        client.close(timeout=CONNECT_SECONDS)
    except OSError as error:
        logging.getLogger("riskgraph").info("The connection to the scheduler did not close: %r", error)
    finally:
        log.disabled = was_disabled
