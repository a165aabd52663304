"""Predictions for new rows, in memory or in a file that is read as the training data was."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from riskgraph.data.data import Data
from riskgraph.data.features import as_features
from riskgraph.data.frames import column_names, is_frame
from riskgraph.errors import InputError, counted, listed, refuse
from riskgraph.fitting.coded_labels import CodedLabels
from riskgraph.inference.prediction_intervals import Calibration
from riskgraph.models.prepare import Prepare, unseen_categories
from riskgraph.results.contents import RunContents
from riskgraph.results.metadata import Choice
from riskgraph.runs.final_models import load_final_model
from riskgraph.runs.interval_words import interval_cautions, interval_note

# How values are spelled carries over from training. Where the table sits in its file does not.
_CARRIED_OVER = ("decimal", "thousands", "date_format", "missing")


class NewPredictions(NamedTuple):
    """`note` says what any intervals assume, and `cautions` what to distrust."""

    table: pd.DataFrame
    note: str | None
    cautions: list[str]


def predict_file(
    run: RunContents, choice: Choice, path: str, id: str | None, file_format: dict[str, Any], interval: Any
) -> NewPredictions:
    """Rows are named by their ids, or else numbered from 0."""
    from riskgraph.reading.new_rows import read_new_rows

    metadata = run.metadata
    if metadata.columns is None:
        raise InputError(
            "predict needs a run on a table with named columns; this one's features had no names. "
            "Use rg.open(store).predict(X) in Python."
        )
    trained = metadata.origin.get("format", {})
    carried = {name: trained[name] for name in _CARRIED_OVER if trained.get(name) is not None}
    if trained.get("header") is False:
        carried["header"] = False
    X, ids = read_new_rows(path, metadata.columns, id or metadata.origin.get("id"), **carried | file_format)
    if id is not None and ids is None:
        raise refuse("--id", "a column of the new rows", id, "Check its name.")
    made = predict_rows(run, choice, X, interval)
    name, names = ("row", np.arange(len(X))) if ids is None else (str(ids.name), ids.to_numpy())
    made.table.insert(0, f"{name}_id" if name in made.table else name, names)
    return made


def predict_rows(run: RunContents, choice: Choice, X: Any, interval: Any) -> NewPredictions:
    from riskgraph.reading.new_rows import zoned_as_trained

    calibration = None if interval is None else Calibration(run, choice.model, interval)
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    X = _trained_columns(as_features(X.X if isinstance(X, Data) else X), run.metadata.columns)
    X = zoned_as_trained(X, run.metadata.origin) if isinstance(X, pd.DataFrame) else X
    model, task = load_final_model(run, choice), run.metadata.task
    try:
        if task == "density":
            table = {"log_density": model.score_samples(X)}
        else:
            table = {"prediction": np.ravel(model.predict(X))}
        probabilities = {}
        if task == "classification" and hasattr(model, "predict_proba"):
            classes = getattr(model, "classes_", run.data["class"])
            probabilities = dict(zip(classes, model.predict_proba(X).T, strict=True))
    except (ValueError, TypeError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The new rows must be ones that {choice.label} can take; it raised: {cause} Mend them."
        ) from error
    table |= {f"probability_{label}": each for label, each in probabilities.items()}
    cautions = list(_cautions(model, X)) if isinstance(X, pd.DataFrame) else []
    if calibration is None:
        return NewPredictions(pd.DataFrame(table, index), None, cautions)
    bound, prediction = calibration.bound, table["prediction"]
    if calibration.has_classes:
        table |= {f"in_set_{label}": 1 - each <= bound for label, each in probabilities.items()}
    else:
        table |= {"low": prediction.astype(float) - bound, "high": prediction.astype(float) + bound}
    cautions += interval_cautions(calibration)
    return NewPredictions(pd.DataFrame(table, index), interval_note(run, calibration), cautions)


def _trained_columns(X: Any, columns: dict[str, str] | None) -> Any:
    """In their order, and without others such as the target or an id."""
    if columns is None or not is_frame(X):
        return X
    names = column_names(X)
    if missing := [name for name in columns if name not in names]:
        raise InputError(
            f"X must have every column that the model was trained on; it lacks {listed(missing)} and has "
            f"{listed(names)}. Add or rename them."
        )
    return X[list(columns)] if isinstance(X, pd.DataFrame) else X.select(list(columns))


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
