"""Lists and opens a store's runs. Nothing here unpickles."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from riskgraph.credentials import without_credentials
from riskgraph.errors import InputError, RunError, listed, nearest, refuse
from riskgraph.store.format import RUN_PATTERN, check_format, checksum
from riskgraph.store.location import StoreLocation

_CODECS = {"bytes", "vlen-utf8", "zstd", "crc32c"}


@dataclass(frozen=True, eq=False)
class StoredRun:
    """`path` is that of the Zarr hierarchy, or None for a run in memory."""

    tree: xr.DataTree
    path: str | None
    location: StoreLocation | None = None

    def __contains__(self, group: str) -> bool:
        return group in self.tree.children

    def group(self, name: str) -> xr.Dataset:
        return self.tree.children[name].to_dataset(inherit=False)

    def load(self, array: xr.DataArray) -> np.ndarray:
        """The values, which are checked against their checksums as they are read."""
        try:
            values = np.asarray(array)
        except (RunError, MemoryError):
            raise
        except Exception as error:
            raise _damaged(self.path, f"{array.name} cannot be read ({error})") from error
        return values.astype(object) if values.dtype.kind == "T" else values


class _Whole(WrapperStore):
    """Zarr reads a chunk that has gone as NaN or 0; this raises instead."""

    def __init__(self, store: Any, files: frozenset[str] = frozenset(), path: str = "") -> None:
        super().__init__(store)
        self._files, self._path = files, path

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        content = await super().get(key, prototype, byte_range)
        if content is None and key in self._files:
            raise _damaged(self._path, f"{key} is missing")
        if content is not None and key.endswith("zarr.json"):
            _check_inert(json.loads(content.to_bytes()))
        return content


def _check_inert(node: dict[str, Any]) -> None:
    """Metadata names the codecs that Zarr will run, and its format 2 has one that unpickles."""
    codecs = {codec["name"] for codec in node.get("codecs", ())}
    if node["zarr_format"] != 3 or not codecs <= _CODECS:
        raise ValueError("it has an encoding that riskgraph never writes")
    if node.get("consolidated_metadata"):
        for member in node["consolidated_metadata"]["metadata"].values():
            _check_inert(member)


def run_ids(location: StoreLocation) -> list[str]:
    """From the earliest."""
    return [name.removesuffix(".json") for name in location.sizes("runs", RUN_PATTERN + r"\.json")]


def read_summary(location: StoreLocation, run: str) -> dict[str, Any]:
    path = location.url(f"runs/{run}.zarr")
    try:
        summary = json.loads(location.read(f"runs/{run}.json") or "")
        check_format(summary, f"The run {path!r}")
        _ = summary["kind"], dict(summary["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, f"its marker {run}.json cannot be read") from error
    return summary


def find_run(location: StoreLocation, run: str | None, kind: str = "evaluation") -> str:
    """The id of the latest run of a kind, or of the one that `run` begins."""
    ids = run_ids(location)
    if run is None:
        run = next((each for each in reversed(ids) if read_summary(location, each)["kind"] == kind), None)
    if not ids or run is None:
        raise InputError(
            f"store must hold a finished run; {location.shown!r} has none. {_stores_near(location)}"
        )
    matches = [each for each in ids if isinstance(run, str) and each.startswith(run)]
    if len(matches) != 1:
        raise refuse(
            "run", f"the id of one run in {location.shown!r}", run, nearest(run, matches or ids[::-1])
        )
    return matches[0]


def _stores_near(location: StoreLocation) -> str:
    given = Path(location.shown)
    found = [
        str(runs.parent)
        for folder in ((given, given.parent) if location.is_local else ())
        for runs in sorted(folder.glob("*/runs"))
        if runs.parent != given and any(runs.glob("*.zarr"))
    ]
    return f"These have runs: {listed(found)}." if found else "Give a study's store, or finish a run there."


def open_run(location: StoreLocation, run: str) -> StoredRun:
    folder, marker = f"runs/{run}.zarr", read_summary(location, run)
    files = marker["files"]
    path, found = location.url(folder), location.sizes(folder, deep=True)
    for name, size in files.items():
        if found.get(name) != size:
            raise _damaged(path, f"{name} {'has the wrong size' if name in found else 'is missing'}")
    # Chunks carry checksums of their own, and all metadata is read from this one file.
    if checksum(location.read(f"{folder}/zarr.json") or b"") != marker.get("checksum"):
        raise _damaged(path, "zarr.json has been changed")
    return open_files(location, run, files)


def open_files(location: StoreLocation, run: str, files: dict[str, int]) -> StoredRun:
    folder = f"runs/{run}.zarr"
    path = location.url(folder)
    if location.is_local:
        store: Any = LocalStore(location.path(folder), read_only=True)
    else:
        store = FsspecStore.from_mapper(location.fs.get_mapper(location.path(folder)), read_only=True)
    try:
        return StoredRun(_open_tree(_Whole(store, frozenset(files), path)), path, location)
    except (RunError, MemoryError):
        raise
    except Exception as error:  # damaged metadata can trip Zarr and xarray anywhere
        raise _damaged(path, f"it cannot be opened ({error})") from error


def open_in_memory(store: Any) -> StoredRun:
    return StoredRun(_open_tree(store), None)


def remove_run(location: StoreLocation, run: str) -> None:
    location.remove(f"runs/{run}.json")  # first, so that no reader meets half a run
    location.remove(f"runs/{run}.zarr")


def _open_tree(store: Any) -> xr.DataTree:
    return xr.open_datatree(
        store,
        engine="zarr",
        chunks=None,
        cache=False,
        consolidated=True,
        zarr_format=3,
        create_default_indexes=False,
    )


def _damaged(path: str | None, what: str) -> RunError:
    return RunError(
        f"The run {path!r} is damaged: {without_credentials(what)}. Restore it from a copy, or run the study "
        "again, which reuses the cache."
    )
