"""A history as JSON and as a table of text, without the slow import of scikit-learn."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riskgraph.describe.losses.names import facts_named
from riskgraph.use.nightly.wording import figure


def as_objects(history: xr.Dataset) -> list[dict[str, Any]]:
    facts = {
        name: history[name].values.tolist()
        for name in ("run", "name", "data", "target", "rows", "loss", "best")
    }
    facts["created"] = np.datetime_as_string(history["created"].values, "s", "UTC").tolist()
    tables = {name: history[name].values for name in ("risk", "se", "low", "high")}

    def estimate(run: int) -> list[dict[str, Any]]:
        return [
            {"model": model} | {name: _number(table[run, column]) for name, table in tables.items()}
            for column, model in enumerate(history["model"].values)
            if not np.isnan(tables["risk"][run, column])
        ]

    return [
        {name: values[run] for name, values in facts.items()} | {"estimate": estimate(run)}
        for run in range(history.sizes["run"])
    ]


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def as_table(runs: list[dict[str, Any]], pins: dict[str, str]) -> str:
    """`pins` gives the deployed and the baseline run."""
    models = list(dict.fromkeys(row["model"] for run in runs for row in run["estimate"]))
    named = [name for name in ("data", "target") if len({run[name] for run in runs}) > 1]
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
