"""Predictions for a file of new rows, read as the training data was."""

from typing import Any

import numpy as np
import pandas as pd

from riskgraph.data.reading import read_new_rows
from riskgraph.errors import InputError, refuse
from riskgraph.runs.run import Run

# How values are spelled carries over from training. Where the table sits in its file does not.
_CARRIED_OVER = ("decimal", "thousands", "date_format")


def predict_file(run: Run, path: str, id: str | None, file_format: dict[str, Any]) -> pd.DataFrame:
    """Rows are named by their ids, or else numbered from 0."""
    attrs, label = run._contents.attrs, run.best.label
    if attrs["columns"] is None:
        raise InputError(
            "predict needs a run on a table with named columns; this one's features had no names. "
            "Use rg.open(store).load_model() in Python."
        )
    trained = attrs["origin"].get("format", {})
    carried = {name: trained[name] for name in _CARRIED_OVER if trained.get(name) is not None}
    if trained.get("header") is False:
        carried["header"] = False
    X, ids = read_new_rows(
        path, dict(attrs["columns"]), id or attrs["origin"].get("id"), **carried | file_format
    )
    if id is not None and ids is None:
        raise refuse("--id", "a column of the new rows", id, "Check its name.")
    model = run.load_model()
    table: dict[str, Any] = {"row": np.arange(len(X))} if ids is None else {str(ids.name): ids.to_numpy()}
    try:
        if attrs["task"] == "density":
            table["log_density"] = model.score_samples(X)
        else:
            table["prediction"] = np.ravel(model.predict(X))
        if attrs["task"] == "classification" and hasattr(model, "predict_proba"):
            classes = getattr(model, "classes_", run._contents.data["class"])
            table |= {
                f"probability_{c}": each for c, each in zip(classes, model.predict_proba(X).T, strict=True)
            }
    except (ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The new rows must be ones that {label} can take; it raised: {cause} Mend them."
        ) from error
    return pd.DataFrame(table)
