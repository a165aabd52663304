"""Predictions for a file of new rows, read as the training data was."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from riskgraph.errors import InputError, counted, listed, refuse
from riskgraph.fitting.coded_labels import CodedLabels
from riskgraph.models.prepare import Prepare, unseen_categories
from riskgraph.reading.read import read_new_rows, zoned_as_trained
from riskgraph.runs.run import Run, contents_of

# How values are spelled carries over from training. Where the table sits in its file does not.
_CARRIED_OVER = ("decimal", "thousands", "date_format")


def predict_file(
    run: Run, path: str, id: str | None, file_format: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """Rows are named by their ids, or else numbered from 0. The texts say what to distrust."""
    metadata, label = contents_of(run).metadata, run.best.label
    if metadata.columns is None:
        raise InputError(
            "predict needs a run on a table with named columns; this one's features had no names. "
            "Use rg.open(store).load_model() in Python."
        )
    trained = metadata.origin.get("format", {})
    carried = {name: trained[name] for name in _CARRIED_OVER if trained.get(name) is not None}
    if trained.get("header") is False:
        carried["header"] = False
    X, ids = read_new_rows(path, metadata.columns, id or metadata.origin.get("id"), **carried | file_format)
    if id is not None and ids is None:
        raise refuse("--id", "a column of the new rows", id, "Check its name.")
    model, X = run.load_model(), zoned_as_trained(X, metadata.origin)
    table: dict[str, Any] = {"row": np.arange(len(X))} if ids is None else {str(ids.name): ids.to_numpy()}
    try:
        if metadata.task == "density":
            table["log_density"] = model.score_samples(X)
        else:
            table["prediction"] = np.ravel(model.predict(X))
        if metadata.task == "classification" and hasattr(model, "predict_proba"):
            classes = getattr(model, "classes_", contents_of(run).data["class"])
            table |= {
                f"probability_{c}": each for c, each in zip(classes, model.predict_proba(X).T, strict=True)
            }
    except (ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The new rows must be ones that {label} can take; it raised: {cause} Mend them."
        ) from error
    return pd.DataFrame(table), list(_cautions(model, X))


def _cautions(model: Any, X: pd.DataFrame) -> Iterator[str]:
    if empty := X.columns[X.isna().all()].tolist():
        yield f"Every row lacks {listed(empty)}, so the predictions may be poor."
    first = model
    while isinstance(first, Pipeline | CodedLabels):
        first = first[0] if isinstance(first, Pipeline) else first.estimator
    for name, values in unseen_categories(first, X) if isinstance(first, Prepare) else ():
        yield (
            f"In {counted(len(values), 'row')}, {name!r} has a value that training never had, and that is "
            f"ignored: {listed(dict.fromkeys(values), 5)}. Check the spelling."
        )
