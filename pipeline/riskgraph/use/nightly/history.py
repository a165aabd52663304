"""Every run of a store side by side, from their summaries alone: as a dataset, as JSON and as text."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riskgraph.describe.losses.resolve import facts_named
from riskgraph.errors import InputError
from riskgraph.keep.results.metadata import RunSummary
from riskgraph.keep.results.summaries import evaluations
from riskgraph.keep.store.location import StoreLocation, time_of
from riskgraph.use.nightly.summary import figure


def history(store: Any) -> xr.Dataset:
    """Set the estimates of all a store's runs side by side.

    Only each run's short summary is read, so this is quick. A damaged run is left out, with a warning.

    Parameters
    ----------
    store : str or path
        A store's folder or URL.

    Returns
    -------
    xarray.Dataset
        `risk`, `se`, `low` and `high` by (run, model), from the earliest run. Models are aligned by name,
        and are NaN in a run that lacks them. Each run also has its `name`, `user`, `created` time in UTC,
        `rows`, `best`, and the fits `computed` and `reused`. Risks are comparable only where `loss` and
        `target` are equal.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> for models in (["baseline"], ["baseline", "linear"]):
    ...     run = rg.evaluate(data, models, select=rg.SameFolds(), estimate=rg.KFold(3), store="results")
    >>> rg.history("results")["risk"].sel(model="linear").isnull().values.tolist()
    [True, False]
    """
    location = StoreLocation(store)
    if not (runs := evaluations(location)):
        raise InputError(
            f"store must hold a finished evaluation; {location.shown!r} has none. Check the path."
        )
    models = list(dict.fromkeys(row["model"] for run in runs for row in run.risks))
    columns = {model: column for column, model in enumerate(models)}
    tables = {name: np.full((len(runs), len(models)), np.nan) for name in ("risk", "se", "low", "high")}
    for number, run in enumerate(runs):
        for row in run.risks:
            for name, table in tables.items():
                table[number, columns[row["model"]]] = row[name]

    def by_run(value: Callable[[RunSummary], Any], dtype: Any) -> tuple[str, np.ndarray]:
        return "run", np.array([value(run) for run in runs], dtype)

    return xr.Dataset(
        {
            **{name: (("run", "model"), table) for name, table in tables.items()},
            "rows": by_run(lambda run: run.rows, int),
            "best": by_run(lambda run: run.best.label if run.best else "", object),
            "computed": by_run(lambda run: run.counts.computed, int),
            "reused": by_run(lambda run: run.counts.reused, int),
        },
        {
            "run": by_run(lambda run: run.run, object),
            "model": np.array(models, object),
            "created": by_run(lambda run: time_of(run.run).replace(tzinfo=None), "datetime64[ns]"),
            "loss": by_run(lambda run: run.loss, object),
            "target": by_run(lambda run: run.target, object),
            "name": by_run(lambda run: run.run_name or "", object),
            "user": by_run(lambda run: run.user or "", object),
            "data": by_run(lambda run: run.data_name or "", object),
        },
    )


def as_objects(history: xr.Dataset) -> list[dict[str, Any]]:
    facts = {
        name: history[name].values.tolist()
        for name in ("run", "name", "user", "data", "target", "rows", "loss", "best")
    }
    facts["created"] = np.datetime_as_string(history["created"].values, "s", "UTC").tolist()
    tables = {name: history[name].values for name in ("risk", "se", "low", "high")}

    def estimate(run: int) -> list[dict[str, Any]]:
        rows = []
        for column, model in enumerate(history["model"].values):
            figures = {name: float(table[run, column]) for name, table in tables.items()}
            if not np.isnan(figures["risk"]):
                known = {name: value if np.isfinite(value) else None for name, value in figures.items()}
                rows.append({"model": model} | known)
        return rows

    return [
        {name: values[run] for name, values in facts.items()} | {"estimate": estimate(run)}
        for run in range(history.sizes["run"])
    ]


def as_table(runs: list[dict[str, Any]], pins: dict[str, str]) -> str:
    """The runs of `as_objects` as text. `pins` gives the deployed and the baseline run."""
    models = list(dict.fromkeys(row["model"] for run in runs for row in run["estimate"]))
    named = [name for name in ("data", "target") if len({run[name] for run in runs}) > 1]
    named += ["user"] * (len({run["user"] for run in runs} - {""}) > 1)
    naming = ["run", "name"] if any(run["name"] for run in runs) else ["run"]
    rows = [[*naming, "rows", *models, "loss", "best", *named, ""]]
    for run in runs:
        risks = {row["model"]: figure(row["risk"], facts_named(run["loss"])) for row in run["estimate"]}
        roles = ", ".join(role for role, pinned in pins.items() if pinned == run["run"])
        texts = [run[name] for name in ("loss", "best", *named)]
        figures = [f"{run['rows']:,}", *(risks.get(model, "-") for model in models)]
        rows.append([*(run[key] for key in naming), *figures, *texts, roles])
    header, *cells = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    lines = pd.DataFrame(cells, columns=header).to_string(index=False).splitlines()
    return "\n".join(line.rstrip() for line in lines)
