"""The plan whose fits are those that scikit-learn would make for a search."""

import contextlib
import sys
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.anatomy import fit_argument, needs_codes, task_of, weight_argument
from riskgraph.describe.models.search import Grid
from riskgraph.describe.schemes.base import Split
from riskgraph.describe.schemes.foreign import Listed
from riskgraph.errors import InputError
from riskgraph.estimators.inputs.frames import is_frame, is_polars
from riskgraph.notices import Notice
from riskgraph.use.drop_in.request import SearchRequest, UnsupportedSearchError


class GridAsInSklearn(Grid):
    as_in_sklearn = True


class SearchSplits(Listed):
    """As in scikit-learn, a split may test rows that it trains on."""

    def __init__(self, request: SearchRequest) -> None:
        super().__init__("cv", request.splits.pairs)
        self._splitter = request.splits.splitter if not _is_list_of_splits(request.search.cv) else None

    def __repr__(self) -> str:
        return " ".join(repr(self._splitter).split()) if self._splitter else super().__repr__()

    def check(self, table: Table, split: Split, name: str) -> None:
        if not len(split.train) or not len(split.test):
            raise UnsupportedSearchError("a split has no training rows or no test rows")


def _is_list_of_splits(cv: Any) -> bool:
    return hasattr(cv, "__iter__") and not hasattr(cv, "split")


def plan_search(request: SearchRequest) -> Plan:
    """Its loss only serves the run. The search's scores come from scikit-learn's own scorers."""
    task, fit_params = _task(request), _fit_params(request)
    data = _data(request, task, fit_params.pop("sample_weight") if _weighs_rows(request) else None)
    name = type(request.search.estimator).__name__
    grid = [{key: [value] for key, value in setting.items()} for setting in request.settings]

    def plan_with(loss: Any) -> Plan:
        models = {name: GridAsInSklearn(request.search.estimator, grid)}
        options: dict[str, Any] = {"loss": loss, "fit_params": {name: fit_params}, "max_fits": sys.maxsize}
        return make_plan(make_study(data, models, select=SearchSplits(request), **options))

    # A scorer that cannot be a loss leaves the run its default. Any other refusal comes again below.
    with contextlib.suppress(InputError):
        return plan_with(_deciding_scorer(request.search, task))
    return plan_with(None)


def _task(request: SearchRequest) -> str:
    tasks = {task_of(candidate.estimator) for candidate in request.candidates}
    if request.y is None or tasks not in ({"classification"}, {"regression"}):
        raise UnsupportedSearchError("riskgraph searches only classifiers or regressors, with a target")
    return str(tasks.pop())


def _data(request: SearchRequest, task: str, weights: Any) -> Data:
    X, y = request.X, np.asarray(request.y)
    if y.shape[1:] not in ((), (1,)):
        raise UnsupportedSearchError(f"y has the shape {y.shape}, and not one value a row")
    positive = None
    if task == "classification":
        labels = request.classes.tolist()
        positive = None if len(labels) != 2 else 1 if 1 in labels else labels[1]
        if labels != list(range(len(labels))) and any(needs_codes(c.estimator) for c in request.candidates):
            raise UnsupportedSearchError("the estimator takes only the labels 0, 1, 2, ...")
    is_known = type(X) in (np.ndarray, np.memmap, list, pd.Series) or is_frame(X) or is_polars(X, "Series")
    if not (is_known or sparse.issparse(X)):
        raise UnsupportedSearchError(f"X is a {type(X).__name__}, which riskgraph would turn into an array")
    data = Data(X, request.y, groups=_groups(request), weights=weights, positive=positive, task=task)
    if callable(request.search.refit):
        message = (
            "The search's refit is a function, which may choose another candidate than the one that this run "
            "calls best. Read its choice from best_params_."
        )
        data._notices.append(Notice("refit_function", message))
    if isinstance(X, list) and isinstance(data.X, np.ndarray) and data.X.dtype.kind not in "biuf":
        raise UnsupportedSearchError("X is a list whose rows riskgraph would turn into an array of text")
    if y.dtype == object and data.y is not None and data.y.dtype != object:
        raise UnsupportedSearchError("y holds numbers as objects (convert it with astype)")
    return data


def _groups(request: SearchRequest) -> np.ndarray | None:
    """For the run's intervals, if the splits keep each group on one side. They change no fit."""
    if (given := request.params.get("groups")) is None or np.shape(given) != (count_rows(request.X),):
        return None
    codes = pd.factorize(np.asarray(given), use_na_sentinel=False)[0]
    is_mixed = any(np.isin(codes[test], codes[train]).any() for train, test in request.splits.pairs)
    return None if is_mixed else codes


def _fit_params(request: SearchRequest) -> dict[str, Any]:
    """scikit-learn splits anything that has a value for each row, and riskgraph only some containers."""
    found = {}
    for name, value in request.fit_params.items():
        if any(fit_argument(each.estimator, name) != name for each in request.candidates):
            raise UnsupportedSearchError(f"the fit parameter {name!r} names no step of the pipeline")
        is_split = (
            isinstance(value, np.ndarray | pd.Series | list) or is_frame(value) or sparse.issparse(value)
        )
        if not is_split and hasattr(value, "__len__") and len(value) == count_rows(request.X):
            value = list(value) if isinstance(value, tuple) else np.asarray(value)
        found[name] = value
    return found


def _weighs_rows(request: SearchRequest) -> bool:
    """Whether `sample_weight` means what a study's weights do. Only those can take a shared path."""
    weights = np.asarray(request.fit_params.get("sample_weight"))
    return (
        weights.ndim == 1
        and weights.dtype != np.float32  # a study's are doubles, which would round otherwise
        and request.scores_with_weights
        and all(weight_argument(each.estimator) == "sample_weight" for each in request.candidates)
    )


def _deciding_scorer(search: Any, task: str) -> Any:
    scoring = search.scoring
    if isinstance(scoring, list | tuple | set | dict):
        name = search.refit if isinstance(search.refit, str) else next(iter(scoring), None)
        scoring = scoring.get(name) if isinstance(scoring, dict) else name
    if scoring is None:
        return "accuracy" if task == "classification" else "r2"
    return scoring
