"""Reads what a search is asked to do, in scikit-learn's meaning, and plans the same fits."""

import copy
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.credentials import without_credentials
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.target_columns import has_records, has_several_columns
from riskgraph.describe.data.targets import (
    CLASSES,
    NUMBERS,
    SEVERAL_LABELS,
    SEVERAL_NUMBERS,
    SURVIVAL,
    TargetKind,
)
from riskgraph.describe.models.anatomy import fit_argument, parts, routes_metadata, task_of, weight_argument
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.search import Grid, Params
from riskgraph.describe.schemes.base import Split
from riskgraph.describe.schemes.foreign import Listed
from riskgraph.errors import InputError, Notice
from riskgraph.estimators.inputs.frames import is_frame, is_polars
from riskgraph.estimators.layers import innermost, is_a, needs_codes

# By package, the classes whose `score` is Harrell's concordance, and those that call their last step's.
CONCORDANCE = {"sksurv.base": ("SurvivalAnalysisMixin",)}
_PIPELINES = {"sklearn.pipeline": ("Pipeline",), "imblearn.pipeline": ("Pipeline",)}
# scikit-learn reads several labels as one-hot classes for these, where our losses go label by label.
_READ_AS_CLASSES = ("neg_log_loss", "neg_brier_score")


class UnsupportedSearchError(Exception):
    """riskgraph could not give scikit-learn's results. The message says why."""


class DrawnSplits:
    """A splitter's splits, drawn once, since it may shuffle differently each time or be a generator."""

    def __init__(self, given: Any, splitter: Any, X: Any, y: Any, arguments: dict[str, Any]) -> None:
        self._given, self.splitter = given, splitter
        self._count = self.splitter.get_n_splits(X, y, **arguments)
        self.pairs = list(self.splitter.split(X, y, **arguments))

    def __repr__(self) -> str:
        return repr(self._given)

    def replaced_by(self, pairs: list[Any]) -> "DrawnSplits":
        """Other splits, for which the same arguments are routed."""
        other = copy.copy(self)
        other.pairs, other._count = pairs, len(pairs)
        return other

    def split(self, X: Any = None, y: Any = None, **arguments: Any) -> Iterator[Any]:
        return iter(self.pairs)

    def get_n_splits(self, X: Any = None, y: Any = None, **arguments: Any) -> int:
        return self._count

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self._given)


@dataclass(frozen=True, eq=False)
class BuiltCandidate:
    """An unfitted estimator with one candidate's parameters set."""

    number: int
    estimator: Any

    @cached_property
    def tags(self) -> Tags:
        return get_tags(self.estimator)

    @cached_property
    def types(self) -> tuple[type, ...]:
        return tuple(map(type, parts(self.estimator).values()))

    @cached_property
    def scoring_step(self) -> Any:
        """The estimator whose `score` is the candidate's."""
        estimator = self.estimator
        while _has_score_of(estimator, _PIPELINES):
            estimator = estimator.steps[-1][1]
        return estimator

    def has_score_of(self, classes: Mapping[str, tuple[str, ...]]) -> bool:
        return _has_score_of(self.scoring_step, classes)


def _has_score_of(estimator: Any, classes: Mapping[str, tuple[str, ...]]) -> bool:
    owner = next((base for base in type(estimator).__mro__ if "score" in vars(base)), object)
    return any(owner.__module__.startswith(home) and owner.__name__ in classes[home] for home in classes)


class SearchRequest:
    """One call of a search's `fit`, with its candidates and splits drawn.

    `params` are the keywords of that call, and `fit_params` are those that reach the estimator.
    """

    def __init__(
        self, search: Any, draw: Callable[[], list[Params]], X: Any, y: Any, params: dict[str, Any]
    ) -> None:
        self.search, self.params = search, params
        self.X, self.y = indexable(X, y)
        if routes_metadata():
            routed = process_routing(search, "fit", **params)
            self.fit_params, for_splitter = dict(routed.estimator.fit), routed.splitter.split
            self.scores_with_weights = "sample_weight" in routed.scorer.score
        else:
            self.fit_params = {name: value for name, value in params.items() if name != "groups"}
            for_splitter, self.scores_with_weights = {"groups": params.get("groups")}, True
        # In scikit-learn's order, since all three may draw from one generator.
        splitter = check_cv(search.cv, self.y, classifier=is_classifier(search.estimator))
        self.settings = draw()
        self.splits = DrawnSplits(search.cv, splitter, self.X, self.y, for_splitter)

    def build(self, setting: Params) -> Any:
        return clone(self.search.estimator).set_params(**clone(setting, safe=False))

    @cached_property
    def candidates(self) -> list[BuiltCandidate]:
        return [BuiltCandidate(number, self.build(each)) for number, each in enumerate(self.settings)]

    @cached_property
    def classes(self) -> np.ndarray:
        """Of a target that is one column of labels."""
        return np.unique(np.asarray(self.y))

    def find(self, setting: Params) -> BuiltCandidate:
        """The candidate with this setting. It goes by content, since scikit-learn hands out copies."""
        if (candidate := self._by_content.get(_content(setting))) is None:
            raise UnsupportedSearchError(f"the candidate {setting} cannot be told from its values")
        return candidate

    @cached_property
    def _by_content(self) -> dict[bytes, BuiltCandidate]:
        return {
            _content(clone(setting, safe=False)): candidate
            for setting, candidate in zip(self.settings, self.candidates, strict=True)
        }


def _content(setting: Params) -> bytes:
    return Fingerprints().of(dict(sorted(setting.items())))


class GridAsInSklearn(Grid):
    as_in_sklearn = True


class SearchSplits(Listed):
    """A search's splits as a scheme. As in scikit-learn, a split may test rows that it trains on."""

    def __init__(self, request: SearchRequest) -> None:
        super().__init__("cv", request.splits.pairs)
        is_list = hasattr(request.search.cv, "__iter__") and not hasattr(request.search.cv, "split")
        self._splitter = None if is_list else request.splits.splitter

    def __repr__(self) -> str:
        return " ".join(repr(self._splitter).split()) if self._splitter else super().__repr__()

    def check(self, table: Table, split: Split, name: str) -> None:
        if not len(split.train) or not len(split.test):
            raise UnsupportedSearchError("a split has no training rows or no test rows")


def plan_search(request: SearchRequest) -> Plan:
    """The plan of the search's fits. Its loss only serves the run: scikit-learn computes the scores."""
    kind = _kind(request)
    fit_params = _fit_params(request)
    data = _data(request, kind, fit_params.pop("sample_weight") if _weighs_rows(request) else None)
    name = type(request.search.estimator).__name__
    grid = [{key: [value] for key, value in setting.items()} for setting in request.settings]

    def plan_with(loss: Any) -> Plan:
        models = {name: GridAsInSklearn(request.search.estimator, grid)}
        options: dict[str, Any] = {"loss": loss, "fit_params": {name: fit_params}, "max_fits": sys.maxsize}
        return make_plan(make_study(data, models, select=SearchSplits(request), **options))

    try:
        scorer = _deciding_scorer(request.search)
        if kind is SEVERAL_LABELS and scorer in _READ_AS_CLASSES:
            scorer = get_scorer(scorer)
        return plan_with(kind.default_scorer if scorer is None else scorer)
    except InputError as error:
        # A scorer that cannot be a loss leaves the run its default. Any other refusal comes again below.
        reason = without_credentials(str(error))
        logging.getLogger("riskgraph").info("The search is planned again with the default loss: %s", reason)
    return plan_with(None)


def _kind(request: SearchRequest) -> TargetKind:
    tasks, y = {task_of(candidate.estimator) for candidate in request.candidates}, request.y
    if has_records(y):
        if tasks != {SURVIVAL.name} or not all(each.has_score_of(CONCORDANCE) for each in request.candidates):
            raise UnsupportedSearchError("y is structured, and `score` is not known to be the concordance")
        return SURVIVAL
    kinds = (SEVERAL_LABELS, SEVERAL_NUMBERS) if has_several_columns(y) else (CLASSES, NUMBERS)
    if y is None or (kind := next((each for each in kinds if tasks == {each.single.name}), None)) is None:
        raise UnsupportedSearchError("riskgraph searches only classifiers or regressors, with a target")
    if sparse.issparse(y):
        raise UnsupportedSearchError("y is sparse (convert it with toarray)")
    if kind is SEVERAL_LABELS:
        _check_labels(np.asarray(y), request)
    return kind


def _check_labels(labels: np.ndarray, request: SearchRequest) -> None:
    if not np.isin(labels, (0, 1)).all():
        raise UnsupportedSearchError("y has several columns of classes, and not only 0 and 1")
    # Ridge takes every False for True, so our scores, from 0 and 1, would not be those of its refit.
    if labels.dtype == bool and any(
        is_a(innermost(each.estimator), "sklearn.linear_model", "RidgeClassifier", "RidgeClassifierCV")
        for each in request.candidates
    ):
        raise UnsupportedSearchError(
            "RidgeClassifier misreads several labels of True and False (use 0 and 1)"
        )


def _data(request: SearchRequest, kind: TargetKind, weights: Any) -> Data:
    X, y = request.X, np.asarray(request.y)
    if y.ndim > 2:
        raise UnsupportedSearchError(f"y has the shape {y.shape}, and is neither a column nor a matrix")
    positive = None
    if kind is CLASSES:
        labels = request.classes.tolist()
        positive = None if len(labels) != 2 else 1 if 1 in labels else labels[1]
        if labels != list(range(len(labels))) and any(needs_codes(c.estimator) for c in request.candidates):
            raise UnsupportedSearchError("the estimator takes only the labels 0, 1, 2, ...")
    is_known = type(X) in (np.ndarray, np.memmap, list, pd.Series) or is_frame(X) or is_polars(X, "Series")
    if not (is_known or sparse.issparse(X)):
        raise UnsupportedSearchError(f"X is a {type(X).__name__}, which riskgraph would turn into an array")
    options = {"groups": _groups(request), "weights": weights, "positive": positive, "task": kind.single.name}
    data = Data(X, request.y, **options)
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
    """The groups for the run's intervals, if the splits keep each group on one side. They change no fit."""
    if (given := request.params.get("groups")) is None or np.shape(given) != (count_rows(request.X),):
        return None
    codes = pd.factorize(np.asarray(given), use_na_sentinel=False)[0]
    is_mixed = any(np.isin(codes[test], codes[train]).any() for train, test in request.splits.pairs)
    return None if is_mixed else codes


def _fit_params(request: SearchRequest) -> dict[str, Any]:
    """The fit's arguments, with any that has a value for each row in a container that riskgraph splits."""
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


def _deciding_scorer(search: Any) -> Any:
    """The one that `refit` names, or else the first. None stands for the estimator's own `score`."""
    scoring = search.scoring
    if not isinstance(scoring, list | tuple | set | dict):
        return scoring
    name = search.refit if isinstance(search.refit, str) else next(iter(scoring), None)
    return scoring.get(name) if isinstance(scoring, dict) else name
