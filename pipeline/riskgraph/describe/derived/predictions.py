"""Predictions that were made elsewhere, matched to a study's rows and classes."""

import re
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.dimensions import in_levels_of, target_frame
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.target_columns import as_table
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.best_predictions import from_probabilities
from riskgraph.errors import InputError, listed, nearest, refuse
from riskgraph.estimators.inputs.frames import as_pandas
from riskgraph.estimators.inputs.labelled import is_xarray

# Files often hold probabilities to two or three decimals.
_ROUNDING = 0.02
_FOR_SCORES = (
    "For scores that are no probabilities, use only losses that rank, such as 'roc_auc', "
    "or put rg.Threshold or rg.Calibrate around them."
)


class Predictions(BaseEstimator):
    """Predictions that were made elsewhere, to be compared with a study's models on its splits.

    They are never chosen or blended. riskgraph cannot check that each came from a model that had not seen
    its row. A `Threshold` or `Calibrate` around them is learnt on each split's training rows. Rows that
    the study never tests may be missing.

    Parameters
    ----------
    out_of_fold : array, Series, frame, str or list of str
        One for each row of the data: a value, a label, the probability of the positive class, or a column
        of probabilities for each class. If every loss only ranks, as "roc_auc" does, any scores that grow
        with a class will do for its probabilities. Rows are matched by the index of `X` or by the data's
        ids where they have those, and otherwise by position. Text names a column of `X`, which is then no
        feature. Several targets need a column each: a matrix, a list of columns of `X` in the targets'
        order, or a frame whose headings are their names, perhaps as in `prediction_<target>` or
        `probability_<target>`. Survival needs a risk score, which is higher for an earlier event, or
        a frame of curves with a column `survival_<time>` for each horizon.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import cross_val_predict
    >>> data = rg.problems.Linear().sample(100)
    >>> theirs = rg.Predictions(cross_val_predict(Ridge(), data.X, data.y))
    >>> run = rg.evaluate(data, {"baseline": "baseline", "theirs": theirs}, estimate=rg.KFold(5))
    >>> run.compare()["better"].tolist()
    ['theirs']
    """

    def __init__(self, out_of_fold: Any) -> None:
        self.out_of_fold = out_of_fold

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        given = self.out_of_fold
        return f"Predictions({repr(given) if isinstance(given, str) else '...'})"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> NoReturn:
        """Refuse, since there is nothing to fit.

        Parameters
        ----------
        X, y, sample_weight : Any
            As in scikit-learn.
        """
        raise InputError(
            "Predictions must be one of a study's models, with nothing around them but Calibrate or a "
            "Threshold. Pass them to rg.evaluate."
        )


def columns_named(given: Any, table: Table) -> list[str]:
    """The columns of X that hold the predictions, if any do. For one target, a list of texts is of labels."""
    if table.truth.targets is not None and isinstance(given, list | tuple):
        return list(given) if all(isinstance(each, str) for each in given) else []
    return [given] if isinstance(given, str) else []


def as_outputs(argument: str, given: Any, data: Data, table: Table, only_ranks: bool) -> Outputs:
    """Of one candidate, in the table's order. Those of a row that was not predicted are absent.

    Where the study `only_ranks`, numbers that are no probabilities are taken as decision values.
    """
    if wanted := columns_named(given, table):
        names = table.source.names or []
        for name in (name for name in wanted if name not in names):
            way_out = nearest(name, names) if names else "Pass the predictions themselves."
            raise refuse(argument, "predictions, or the name of a column of X", name, way_out)
        places = sorted({names.index(name) for name in wanted})
        frame = pd.DataFrame(as_pandas(table.source.only_columns(places).take_all()))
        frame = frame.set_axis([names[place] for place in places], axis="columns")[wanted]
    else:
        frame = _in_data_order(argument, given, data, table).iloc[table.order]
    frame = frame.reset_index(drop=True)
    if table.truth.targets is not None:
        frame = _by_target(argument, frame, table.truth, given, bool(wanted))
    is_predicted = frame.notna().all(axis=1).to_numpy()
    known = frame[is_predicted]
    if table.truth.targets is not None:
        found = _from_targets(argument, known, table.truth, only_ranks)
    elif frame.shape[1] > 1 and table.truth.horizons is not None:
        found = _from_curves(argument, known, table.truth)
    elif frame.shape[1] > 1:
        found = _from_columns(argument, known, table, only_ranks)
    elif table.truth.classes is None:
        found = Outputs(_numbers(argument, known).T)
    else:
        found = _from_one_column(argument, known, table, only_ranks)
    whole = {}
    for name, values in found.items():
        absent = np.nan if values.dtype.kind == "f" else -1
        whole[name] = np.full((1, len(frame), *values.shape[2:]), absent, values.dtype)
        whole[name][:, is_predicted] = values
    return replace(found, **whole)


def _as_frame(argument: str, given: Any, table: Table) -> pd.DataFrame:
    try:
        if table.truth.targets is not None:
            if isinstance(given, list) and {np.shape(each)[1:] for each in given} == {(2,)}:
                given = np.column_stack([np.asarray(each)[:, 1] for each in given])  # as from predict_proba
            given = as_table(given, len(table))
        frame = pd.DataFrame(as_pandas(given))
    except (ValueError, TypeError):
        frame = pd.DataFrame()
    if frame.empty:
        raise refuse(argument, "a prediction for each row", given, "Pass an array, a Series or a frame.")
    return frame


def _in_data_order(argument: str, given: Any, data: Data, table: Table) -> pd.DataFrame:
    if is_xarray(given):
        given = target_frame(given, len(table), None)[0]
        given = given.to_series() if is_xarray(given) else given
    frame = _as_frame(argument, given, table)
    index, own = frame.index, data._source.index()
    if table.ids is not None:
        ids = pd.Index(table.ids[np.argsort(table.order)])
        is_named = index.name is not None and index.name == data._origin.get("id")
        if is_named or _means_ids(argument, index, ids, None if table.held_out else own):
            return _matched(argument, frame.set_axis(index.astype(str)), ids, "the data's ids")
    if not _is_plain(index) and own is not None and not table.held_out and not index.equals(own):
        if _is_plain(own) and not (index.isin(own).all() or own.isin(index).all()):
            rule = f"made of the index of X, which runs from 0 to {len(own) - 1}"
            way_out = "If these are ids, give them to rg.Data as ids."
            raise refuse(f"the index of {argument}", rule, index.difference(own)[:3].tolist(), way_out)
        return _matched(argument, frame, own, "the index of X")
    if len(frame) != len(table):
        rule = f"one for each of the {len(table):,} rows" + ", those of Holdout's data last" * bool(
            table.held_out
        )
        raise refuse(
            f"the rows of {argument}", rule, len(frame), "Give NaN for a row that was not predicted."
        )
    if own is None or table.held_out:
        is_doubtful = not index.is_monotonic_increasing
    else:
        is_doubtful = not index.equals(own) and own.is_unique and bool(own.isin(index).all())
    if is_doubtful and isinstance(given, pd.Series | pd.DataFrame):
        raise InputError(
            f"{argument} must be in the data's order, and its index suggests that it may not be. Give it and "
            "X the same index, or pass .to_numpy() if its rows are in that order."
        )
    return frame


def _is_plain(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _means_ids(argument: str, index: pd.Index, ids: pd.Index, own: pd.Index | None) -> bool:
    """Rather than labels of X's `own` index, or positions. Small whole numbers could be either."""
    is_default = isinstance(index, pd.RangeIndex) and index.name is None and _is_plain(index)
    if is_default or isinstance(index, pd.MultiIndex):
        return False
    # With no index of its own, X has only positions, and those need a prediction for every row.
    positions = pd.RangeIndex(len(ids) if len(index) == len(ids) else 0)
    texts, rival = index.astype(str), positions if own is None else own
    as_ids, as_own = texts.isin(ids).sum(), index.isin(rival).sum()
    if as_ids != as_own or not as_ids:
        return bool(as_ids > as_own)
    if texts.equals(ids) or index.name not in (None, rival.name):
        return True
    if index.name is None and not ids.equals(rival.astype(str)):
        raise InputError(
            f"The index of {argument} must fit either the data's ids or the index of X; it fits both, and "
            "they name other rows. For ids, name it with .rename_axis('id'). Or give one prediction for each "
            "row in the data's order, as with .to_numpy()."
        )
    return False


def _matched(argument: str, frame: pd.DataFrame, labels: pd.Index, what: str) -> pd.DataFrame:
    if frame.index.equals(labels):
        return frame
    if not (frame.index.is_unique and labels.is_unique and frame.index.isin(labels).any()):
        rule = f"made of {what}, with none repeated in either"
        way_out = "Or give one for each row in the data's order, as with .to_numpy()."
        raise refuse(f"the index of {argument}", rule, frame.index[:3].tolist(), way_out)
    return frame.reindex(labels)


def _numbers(argument: str, frame: pd.DataFrame) -> np.ndarray:
    is_numeric = all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    values = (frame if is_numeric else frame.astype(object).apply(pd.to_numeric, errors="coerce")).to_numpy(
        float
    )
    if (is_bad := ~np.isfinite(values)).any():
        first = frame.astype(object).to_numpy()[is_bad][0]
        raise refuse(argument, "finite numbers", first, "Give NaN for a row that was not predicted.")
    return values


def _by_target(argument: str, frame: pd.DataFrame, truth: Truth, given: Any, is_listed: bool) -> pd.DataFrame:
    """A column for each target, in their order. Of a frame with several outputs, the one that says most."""
    assert truth.targets is not None
    given_as = replace(truth, targets=in_levels_of(frame.columns, truth.targets))
    names, headings = truth.target_names, pd.Index(given_as.target_names)
    # Targets may be named by numbers too, which the positions of a matrix's columns do not mean.
    has_headings = hasattr(given, "columns") or hasattr(given, "coords") or is_listed
    for prefix in ("probability_", "decision_", "prediction_", "") if has_headings else ():
        if headings.is_unique and (places := headings.get_indexer([prefix + n for n in names])).min() >= 0:
            return frame.iloc[:, places]
    if frame.shape[1] == len(names) and (is_listed or _is_plain(frame.columns)):
        return frame
    rule = f"one for each of the {len(names):,} targets, {listed(names, 5)}"
    way_out = "Rename them, or pass a matrix in that order."
    raise refuse(f"the columns of {argument}", rule, frame.columns.tolist(), way_out)


def _from_targets(argument: str, frame: pd.DataFrame, truth: Truth, only_ranks: bool) -> Outputs:
    values = _numbers(argument, frame)[None]
    if truth.kind.single.has_residuals:
        return Outputs(values)
    if ((values == 0) | (values == 1)).all():
        return Outputs(values.astype(np.int32))
    if not (is_odd := (values < 0) | (values > 1)).any():
        return Outputs(truth.kind.prediction_from(values), values)
    if not only_ranks:
        raise refuse(argument, "0 or 1, or the probability of a 1", values[is_odd][0].item(), _FOR_SCORES)
    return Outputs(np.full(values.shape, -1, np.int32), decision=values)


def _from_curves(argument: str, frame: pd.DataFrame, truth: Truth) -> Outputs:
    """With the headings that `predict` gives. Without a `prediction`, the curves give the risk score."""
    blank = {"prediction": np.empty(0), "probability": np.empty((0, truth.width))}
    score, *names = truth.kind.columns(blank, truth)
    if not set(names) <= set(frame.columns):
        rule = f"one of risk scores, or the curves at the horizons: {listed(names, 3)}"
        way_out = "Name them survival_<time>, and give those times as the data's horizon."
        raise refuse(f"the columns of {argument}", rule, frame.columns.tolist(), way_out)
    curves = _numbers(argument, frame[names])[None]
    if (is_odd := (curves < 0) | (curves > 1)).any():
        raise refuse(argument, "chances from 0 to 1", curves[is_odd][0].item(), "Divide percentages by 100.")
    scores = _numbers(argument, frame[[score]]).T if score in frame else truth.kind.prediction_from(curves)
    return Outputs(scores, curves)


def _from_one_column(argument: str, frame: pd.DataFrame, table: Table, only_ranks: bool) -> Outputs:
    truth, column = table.truth, frame.iloc[:, 0].astype(object)
    codes = {label: code for code, each in enumerate(truth.class_names) for label in (each, str(each))}
    if (found := column.map(codes)).notna().all():
        return Outputs(found.to_numpy(np.int32)[None])
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    are_scores = truth.class_count == 2 and np.isfinite(values).all()
    is_probability = (values >= 0) & (values <= 1)
    if not (are_scores and (only_ranks or is_probability.all())):
        others = "the probability of the positive class" if truth.class_count == 2 else "a column a class"
        rule = f"labels among {listed(truth.class_names)}, or {others}"
        way_out = _FOR_SCORES if are_scores else "Check which column was taken."
        odd = found.isna() & ~(is_probability & are_scores)
        raise refuse(argument, rule, column[odd if odd.any() else found.isna()].iloc[0], way_out)
    if truth.positive == 0 and not table.positive_is_given:
        first, second = truth.class_names
        raise InputError(
            f"{argument} must say whose probabilities or scores it holds: the positive class is by default "
            f"{first!r}, but scikit-learn's second column is that of {second!r}. Pass a column for each "
            "class, or name the class with the data's positive."
        )
    if not is_probability.all():
        return _from_scores(values if truth.positive else -values)
    return from_probabilities(np.column_stack([1 - values, values][:: 1 if truth.positive else -1])[None])


def _from_columns(argument: str, frame: pd.DataFrame, table: Table, only_ranks: bool) -> Outputs:
    classes = [str(label) for label in table.truth.class_names]
    names = [re.sub("^(probability|decision)_", "", str(name)) for name in frame.columns]
    is_unnamed = isinstance(frame.columns, pd.RangeIndex) and len(names) == len(classes)
    if not is_unnamed and sorted(names) != sorted(classes):
        rule = f"one, or one named for each class of {listed(classes)}" if classes else "one"
        raise refuse(f"the columns of {argument}", rule, frame.columns.tolist(), "Select or rename them.")
    values = _numbers(argument, frame if is_unnamed else frame.set_axis(names, axis="columns")[classes])
    totals = values.sum(axis=1, keepdims=True)
    if (is_bad := (values < 0).any(axis=1) | (np.abs(totals[:, 0] - 1) > _ROUNDING)).any():
        if only_ranks:
            return _from_scores(values[:, 1] - values[:, 0] if len(classes) == 2 else values)
        rule = "rows of probabilities that sum to 1"
        raise refuse(
            argument, rule, values[is_bad][0].tolist(), f"Pass what predict_proba gives. {_FOR_SCORES}"
        )
    return from_probabilities((values / totals)[None])


def _from_scores(values: np.ndarray) -> Outputs:
    """They say nothing of where to cut, so there are no labels."""
    return Outputs(np.full((1, len(values)), -1, np.int32), decision=values[None])
