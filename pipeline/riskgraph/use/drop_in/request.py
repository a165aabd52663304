"""What a search is asked to do, in scikit-learn's meaning: its candidates, splits and fit arguments."""

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from riskgraph.describe.models.anatomy import parts, routes_metadata
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.search import Params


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


class SearchRequest:
    """`params` are the keywords of the search's `fit`. `fit_params` are those that reach the estimator."""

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
        with warnings.catch_warnings(action="ignore"):  # scikit-learn gives them when it draws again
            self.settings = draw()
        self.splits = DrawnSplits(search.cv, splitter, self.X, self.y, for_splitter)

    def build(self, setting: Params) -> Any:
        return clone(self.search.estimator).set_params(**clone(setting, safe=False))

    @cached_property
    def candidates(self) -> list[BuiltCandidate]:
        return [BuiltCandidate(number, self.build(each)) for number, each in enumerate(self.settings)]

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(np.asarray(self.y))

    def find(self, setting: Params) -> BuiltCandidate:
        """By content, since scikit-learn hands out copies of a candidate's values."""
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
