"""Starts a cluster from a Dask class: behind mutual TLS, and with no web pages unless they are asked for."""

import copy
import inspect
import logging
import os
import shlex
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Security, SpecCluster, SSHCluster, SubprocessCluster

from riskgraph.compute.engine.local import (
    LOOPBACK,
    NO_DEADLINE,
    WORKER_SETUP,
    QuietNanny,
    closing_quietly,
    spawning_safely,
)
from riskgraph.errors import InputError

# These take `security` for their own connection, and start a scheduler without it.
_CANNOT_BE_SECURED = (SpecCluster, SSHCluster, SubprocessCluster)
_DASHBOARD = {"dashboard_address": LOOPBACK["dashboard_address"]}


def start_cluster(
    make: Callable[..., Any],
    given: Mapping[str, Any],
    security: Security | None,
    workers: int | None,
    stack: ExitStack,
) -> Any:
    """Starts it with our arguments, which those `given` overrule. With no `security`, it may be open."""
    arguments = dict(given)
    if security is not None:
        if make in _CANNOT_BE_SECURED or not _takes(make, "security"):
            raise _cannot_be_secured(make, "it takes no `security` argument for its scheduler")
        arguments.setdefault("security", security)
    stack.enter_context(spawning_safely())
    with ExitStack() as starting:
        if make is LocalCluster:
            starting.enter_context(dask.config.set(NO_DEADLINE))
            arguments = _of_local_cluster(arguments, workers)
        elif _takes(make, "job_cls", by_name=True):
            arguments |= _of_job_queue(make, arguments, stack)
        elif _takes(make, "scheduler_options", by_name=True):
            arguments["scheduler_options"] = _DASHBOARD | (given.get("scheduler_options") or {})
        elif _takes(make, "dashboard_address", by_name=security is None):
            arguments = _DASHBOARD | arguments
        cluster = stack.enter_context(closing_quietly(_made(make, arguments, given)))
    if security is not None and not cluster.scheduler_address.startswith(("tls://", "wss://")):
        raise _cannot_be_secured(make, "its scheduler started without it")
    return cluster


def close_web_pages(client: Client, given: Mapping[str, Any]) -> None:
    """Stops Dask's web servers, which show logs and call stacks to anyone, even with no dashboard."""
    options = (given, given.get("scheduler_options"), given.get("scheduler_kwargs"))
    if not any((each or {}).get("dashboard_address") for each in options):
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.stop())
    # This travels by value, and so would crash a worker of another Python before its versions are checked.
    if "python" not in given and not given.get("worker_dashboard_address"):
        client.register_worker_callbacks(lambda dask_worker: dask_worker.http_server.stop())


def _takes(make: Any, name: str, by_name: bool = False) -> bool:
    """Whether a class takes an argument. Unless it must do so `by_name`, `**keywords` count too."""
    for function in (
        [vars(each).get("__init__") for each in make.__mro__] if inspect.isclass(make) else [make]
    ):
        if function is not None:
            parameters = inspect.signature(function).parameters
            if name in parameters or all(each.kind != each.VAR_KEYWORD for each in parameters.values()):
                return name in parameters
    return not by_name


def _made(make: Callable[..., Any], arguments: dict[str, Any], given: Mapping[str, Any]) -> Any:
    """Calls the class, without any argument of ours that a subclass turns out to set itself."""
    try:
        return make(**arguments)
    except TypeError as error:
        settled = [name for name in arguments if f"values for keyword argument {name!r}" in str(error)]
        if not settled or settled[0] in given:
            raise
    return _made(make, {name: each for name, each in arguments.items() if name not in settled}, given)


def _of_local_cluster(given: dict[str, Any], workers: int | None) -> dict[str, Any]:
    """A `LocalCluster`'s arguments. Its workers are quiet, and end before a heartbeat can fail aloud."""
    ours: dict[str, Any] = {**LOOPBACK, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
    if workers is not None:
        ours["n_workers"] = workers
    if given.get("processes") is False or "worker_class" in given:
        return ours | given
    preload = dask.config.get("distributed.worker.preload", override_with=given.get("preload"))
    preload = [*([preload] if isinstance(preload, str) else preload), WORKER_SETUP]
    return ours | given | {"worker_class": QuietNanny, "preload": preload}


def _of_job_queue(make: Any, given: Mapping[str, Any], stack: ExitStack) -> dict[str, Any]:
    """Our arguments for dask-jobqueue. They include the site's settings, which an argument would hide."""
    section = given.get("config_name") or (given.get("job_cls") or make.job_cls).config_name

    def setting(name: str) -> Any:
        return dask.config.get(f"jobqueue.{section}.{name}", None, override_with=given.get(name))

    # Of an option that is given twice, the worker takes the last.
    options = ["--dashboard-address", _DASHBOARD["dashboard_address"]]
    ours: dict[str, Any] = {
        "scheduler_options": _DASHBOARD | (setting("scheduler_options") or {}),
        "worker_extra_args": [*options, *(setting("worker_extra_args") or setting("extra") or ())],
    }
    if "\n" in (getattr(given.get("security"), "tls_worker_key", None) or ""):
        # Jobs read the key from a file, whose path goes into their scripts unquoted.
        usual = Path.cwd() if shlex.quote(str(Path.cwd())) == str(Path.cwd()) else Path.home()
        shared = Path(os.path.expandvars(setting("shared_temp_directory") or usual)).expanduser()
        folder = tempfile.TemporaryDirectory(prefix=".riskgraph-keys-", dir=shared.absolute())
        ours["security"] = _in_files(given["security"], Path(stack.enter_context(folder)))
    return ours


def _in_files(security: Security, folder: Path) -> Security:
    """The workers' keys as files, in a folder that only its owner can enter, even after a crash."""
    on_disk = copy.copy(security)
    for name in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
        if "\n" in (content := getattr(security, name)):
            file = folder / f"{name}.pem"
            file.touch(mode=0o600)
            file.write_text(content)
            setattr(on_disk, name, str(file))
    return on_disk


def _cannot_be_secured(make: Any, why: str) -> InputError:
    return InputError(
        f"cluster.class must be one that can be put behind TLS; {getattr(make, '__name__', make)} cannot, as "
        f"{why}. Without TLS, whoever reaches its ports can run code as you. If its params or your network "
        "protect it, add `tls: false` to the cluster section."
    )
