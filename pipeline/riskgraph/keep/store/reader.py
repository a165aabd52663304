"""Lists and opens a store's runs. Nothing here unpickles."""

import json
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from riskgraph.errors import counted, listed
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.stored_run import (
    METADATA,
    RUN_PATTERN,
    StoredRun,
    UnreadableError,
    check_format,
    checksum,
)

_REQUESTS_AT_ONCE = 32
T = TypeVar("T")


def run_ids(location: StoreLocation) -> list[str]:
    """The ids of the store's finished runs, from the earliest."""
    return [name.removesuffix(".json") for name in location.names("runs", RUN_PATTERN + r"\.json")]


def read_marker(location: StoreLocation, run: str, parse: Callable[[dict[str, Any]], T]) -> T:
    """Reads the small file that marks a run as finished. It counts as damaged if `parse` trips on it."""
    path = location.url(f"runs/{run}.zarr")
    try:
        marker = json.loads(location.read(f"runs/{run}.json") or "")
        check_format(marker, f"The run {path!r}")
        _ = marker["kind"], dict(marker["files"])
        return parse(marker)
    except (ValueError, KeyError, TypeError) as error:
        raise UnreadableError.damaged(path, f"its marker {run}.json cannot be read") from error


def read_attributes(location: StoreLocation, run: str, parse: Callable[[dict[str, Any]], T]) -> T:
    """Reads the attributes of a run's root, and none of its arrays."""
    try:
        return parse(json.loads(location.read(f"runs/{run}.zarr/{METADATA}") or "")["attributes"])
    except (ValueError, KeyError, TypeError) as error:
        raise UnreadableError.damaged(
            location.url(f"runs/{run}.zarr"), f"{METADATA} cannot be read"
        ) from error


def read_each(
    location: StoreLocation, read: Callable[[StoreLocation, str], T], names: Iterable[str], noun: str = "run"
) -> dict[str, T]:
    """Those that can be read, in order. One warning tells of the others, so that they stop nothing."""

    def attempt(name: str) -> T | UnreadableError:
        try:
            return read(location, name)
        except UnreadableError as error:
            return error

    names = list(names)
    if location.is_local:
        found = dict(zip(names, map(attempt, names), strict=True))
    else:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            found = dict(zip(names, pool.map(attempt, names), strict=True))
    if unreadable := [name for name, each in found.items() if isinstance(each, UnreadableError)]:
        logging.getLogger("riskgraph").warning(
            "Left out %s that cannot be read: %s. %s",
            counted(len(unreadable), noun),
            listed(unreadable, 5),
            found[unreadable[0]],
        )
    return {name: each for name, each in found.items() if not isinstance(each, UnreadableError)}


def open_run(location: StoreLocation, run: str) -> StoredRun:
    """Opens a run, after checking its files against its marker."""
    from riskgraph.keep.store.zarr_reader import read_groups

    folder, marker = f"runs/{run}.zarr", read_marker(location, run, dict)
    path, found = location.url(folder), location.sizes(folder, deep=True)
    for name, size in marker["files"].items():
        if found.get(name) != size:
            fault = "has the wrong size" if name in found else "is missing"
            raise UnreadableError.damaged(path, f"{name} {fault}")
    # Chunks carry checksums of their own, and all metadata is read from this one file.
    content = location.read(f"{folder}/{METADATA}") or b""
    if checksum(content) != marker.get("checksum"):
        raise UnreadableError.damaged(path, f"{METADATA} has been changed")
    try:
        root = json.loads(content)
        return StoredRun(root["attributes"], read_groups(location, folder, root), path, location)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UnreadableError.damaged(path, f"it cannot be opened ({error})") from error


def remove_run(location: StoreLocation, run: str) -> None:
    location.remove(f"runs/{run}.json")  # first, so that no reader meets half a run
    location.remove(f"runs/{run}.zarr")
