"""Every run of a store side by side, from their markers alone."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr

from riskgraph.errors import InputError, RunError
from riskgraph.store.location import StoreLocation, time_of
from riskgraph.store.reader import read_summary, run_ids

_REQUESTS_AT_ONCE = 32


def history(store: Any) -> xr.Dataset:
    """Each run's estimate, as `risk`, `se`, `low` and `high` by (run, model), from the earliest run.

    Models are aligned by name, and are NaN in a run that lacks them. Each run also has its `created` time
    in UTC, `rows`, `best`, and fits `computed` and `reused`. Risks are comparable only where `loss` and
    `target` are equal.
    """
    location = StoreLocation(store)
    if not (runs := evaluations(location)):
        raise InputError(
            f"store must hold a finished evaluation; {location.shown!r} has none. Check the path."
        )
    models = list(dict.fromkeys(row["model"] for run in runs for row in run["risks"]))
    columns = {model: column for column, model in enumerate(models)}
    tables = {name: np.full((len(runs), len(models)), np.nan) for name in ("risk", "se", "low", "high")}
    for number, run in enumerate(runs):
        for row in run["risks"]:
            for name, table in tables.items():
                table[number, columns[row["model"]]] = row[name]

    def by_run(value: Callable[[dict[str, Any]], Any], dtype: Any) -> tuple[str, np.ndarray]:
        return "run", np.array([value(run) for run in runs], dtype)

    return xr.Dataset(
        {
            **{name: (("run", "model"), table) for name, table in tables.items()},
            "rows": by_run(lambda run: run["rows"], int),
            "best": by_run(lambda run: run["best"]["label"] if run["best"] else "", object),
            "computed": by_run(lambda run: run["counts"]["computed"], int),
            "reused": by_run(lambda run: run["counts"]["reused"], int),
        },
        {
            "run": by_run(lambda run: run["run"], object),
            "model": np.array(models, object),
            "created": by_run(lambda run: time_of(run["run"]).replace(tzinfo=None), "datetime64[ns]"),
            "loss": by_run(lambda run: run["loss"], object),
            "target": by_run(lambda run: run["target"], object),
            "data": by_run(lambda run: run.get("name", ""), object),
        },
    )


def evaluations(location: StoreLocation) -> list[dict[str, Any]]:
    """Their summaries, from the earliest."""
    summaries = read_all(location, _unless_pruned, run_ids(location))
    return [summary for summary in summaries if summary and summary["kind"] == "evaluation"]


def _unless_pruned(location: StoreLocation, run: str) -> dict[str, Any]:
    try:
        return read_summary(location, run)
    except RunError:
        if run in run_ids(location):
            raise
        return {}


def read_all(
    location: StoreLocation, read: Callable[[StoreLocation, str], Any], names: list[str]
) -> list[Any]:
    if location.is_local:
        return [read(location, name) for name in names]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(lambda name: read(location, name), names))
