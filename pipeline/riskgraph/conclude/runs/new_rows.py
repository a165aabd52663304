"""Predictions for new rows, in memory or in a file that is read as the training data was."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from riskgraph.conclude.inference.prediction_intervals import Calibration, interval_cautions, interval_note
from riskgraph.conclude.runs.final_models import load_final_model
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.held_out import read_as_trained
from riskgraph.errors import InputError, counted, listed, refuse
from riskgraph.estimators.inputs.frames import as_features, as_pandas, is_frame
from riskgraph.estimators.inputs.layout import Layout
from riskgraph.estimators.inputs.spelling import TEXT, check_units, code_style
from riskgraph.estimators.prepare import Prepare, unseen_categories
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import Choice, RunMetadata

# How values are spelled carries over from training. Where the table sits in its file does not.
_CARRIED_OVER = ("decimal", "thousands", "date_format", "missing")


class NewPredictions(NamedTuple):
    """Predictions for new rows, with what the user should be told of them.

    `note` says what any intervals assume, and `cautions` what was inferred and what to distrust.
    """

    table: pd.DataFrame
    note: str | None
    cautions: list[str]


def predict_file(
    run: RunContents, choice: Choice, path: str, id: str | None, file_format: dict[str, Any], interval: Any
) -> NewPredictions:
    """Predicts the rows of a file, which are named by their ids, or else numbered from 0."""
    from riskgraph.describe.reading.new_rows import read_new_rows

    metadata = run.metadata
    if metadata.columns is None:
        raise InputError(
            "predict needs a run on a table with named columns; this one's features had no names. "
            "Use rg.open(store).predict(X) in Python."
        )
    carried = _carried_format(metadata)
    if metadata.origin.get("format", {}).get("header") is False:
        carried["header"] = False
    X, ids = read_new_rows(path, metadata.columns, id or metadata.origin.get("id"), **carried | file_format)
    if id is not None and ids is None:
        raise refuse("--id", "a column of the new rows", id, "Check its name.")
    how, units, trained_units = X.attrs.pop("how"), X.attrs.pop("units"), metadata.origin.get("units", {})
    check_units(trained_units, units, "the new rows")
    if bare := [name for name, unit in trained_units.items() if unit == "%" and name not in units]:
        how.append(f"{listed(bare)} has no % as it had in training, so 0.05 is taken for 5%")
    made = _predicted(run, choice, X, interval)
    made.cautions[:0] = [f"In the new rows, {'; '.join(how)}."] if how else []
    name, names = ("row", np.arange(len(X))) if ids is None else (str(ids.name), ids.to_numpy())
    made.table.insert(0, f"{name}_id" if name in made.table else name, names)
    return made


def predict_rows(run: RunContents, choice: Choice, X: Any, interval: Any) -> tuple[Any, list[str]]:
    """The predictions, and what to distrust in them."""
    table, note, cautions = _predicted(run, choice, X, interval)
    table.attrs |= {"note": note} if note else {}
    return table, cautions


def _predicted(run: RunContents, choice: Choice, X: Any, interval: Any) -> NewPredictions:
    calibration = None if interval is None else Calibration(run, choice.model, interval)
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    model, kind = load_final_model(run, choice), run.metadata.target_kind
    X = _as_trained(read_as_trained(X, run.metadata).X if isinstance(X, Data) else X, run.metadata, model)
    try:
        table = {kind.prediction_name: np.ravel(getattr(model, kind.methods[0])(X))}
        probabilities = {}
        if "predict_proba" in kind.methods and hasattr(model, "predict_proba"):
            classes = getattr(model, "classes_", run.data["class"])
            probabilities = dict(zip(classes, model.predict_proba(X).T, strict=True))
    except (ValueError, TypeError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The new rows must be ones that {choice.label} can take; it raised: {cause} Mend them."
        ) from error
    table |= {f"probability_{label}": each for label, each in probabilities.items()}
    cautions = list(_cautions(model, as_pandas(X))) if is_frame(X) else []
    if calibration is None:
        return NewPredictions(pd.DataFrame(table, index), None, cautions)
    bound, prediction = calibration.bound, table["prediction"]
    if calibration.has_classes:
        table |= {f"in_set_{label}": 1 - each <= bound for label, each in probabilities.items()}
    else:
        table |= {"low": prediction.astype(float) - bound, "high": prediction.astype(float) + bound}
    cautions += interval_cautions(calibration)
    return NewPredictions(pd.DataFrame(table, index), interval_note(run, calibration), cautions)


def trained_layout(metadata: RunMetadata, model: Any) -> Layout | None:
    """The form of the training frame, for new rows to be put into. None if the features had no names."""
    from riskgraph.describe.reading.cells import NO_CATEGORY

    if metadata.columns is None:
        return None
    known: dict[str, Any] = metadata.layout or {"texts": _texts_of(model)}
    if "file" not in metadata.origin:
        return Layout(list(metadata.columns), **known)
    known, codes = known | {"library": "pandas"}, _carried_format(metadata).get("missing", {})
    return Layout(
        list(metadata.columns),
        **known,
        missing=codes if isinstance(codes, dict) else dict.fromkeys(metadata.columns, codes),
        markers=["", *NO_CATEGORY],
    )


def _carried_format(metadata: RunMetadata) -> dict[str, Any]:
    trained = metadata.origin.get("format", {})
    return {name: trained[name] for name in _CARRIED_OVER if trained.get(name) is not None}


def _as_trained(X: Any, metadata: RunMetadata, model: Any) -> Any:
    from riskgraph.describe.reading.new_rows import read_texts, zoned_as_trained

    def typed(frame: pd.DataFrame) -> pd.DataFrame:
        frame = read_texts(frame, metadata.columns or {}, **_carried_format(metadata))
        check_units(metadata.origin.get("units", {}), frame.attrs.pop("units"), "X")
        return zoned_as_trained(frame, metadata.origin)

    if (layout := trained_layout(metadata, model)) is None:
        return as_features(X)
    return layout.matched(X, typed if "file" in metadata.origin else None)


def _preparations(model: Any) -> Iterator[Prepare]:
    """The presets' preprocessing that takes the raw rows, in a model or in its members."""
    pending, seen = [model], set()
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Prepare):
            yield from [each] if getattr(each, "kinds_", None) else []
        elif isinstance(each, Pipeline):
            pending.append(each[0])
        elif isinstance(each, BaseEstimator):
            pending += vars(each).values()
        elif isinstance(each, dict | list):
            pending += each.values() if isinstance(each, dict) else each


def _texts_of(model: Any) -> dict[str, Any]:
    """For a run that recorded no layout."""
    return {
        name: style
        for fitted in _preparations(model)
        for place, name in enumerate(n for n, kind in (fitted.kinds_ or {}).items() if kind == "categorical")
        if isinstance(name, str)
        and (style := code_style(pd.Series(fitted._known_categories()[place], dtype=TEXT)))
    }


def _cautions(model: Any, X: pd.DataFrame) -> Iterator[str]:
    if len(X) > 1 and (empty := X.columns[X.isna().all()].tolist()):
        yield f"Every row lacks {listed(empty)}, so the predictions may be poor."
    members = [each for each in _preparations(model) if set(each.kinds_ or ()) <= set(X.columns)]
    for name, values in dict(pair for each in members for pair in unseen_categories(each, X)).items():
        yield (
            f"In {counted(len(values), 'row')}, {name!r} has a value that training never had, and that is "
            f"ignored: {listed(dict.fromkeys(values), 5)}. Check the spelling."
        )
