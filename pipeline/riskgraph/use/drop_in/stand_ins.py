"""Stand-ins for the estimator and for X, on which scikit-learn's own search runs without fitting anything.

So the scores, ranks, warnings and errors are scikit-learn's by construction, in each of its versions. A
scorer that asks for more than predictions stops the search, which is then made on the real things. With the
real X that could not be seen: a scorer that changed X would get the predictions for the unchanged rows.
"""

import copy
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

import joblib
import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import get_routing_for_object

from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.scorers import made_up_outputs
from riskgraph.estimators.label_columns import dense
from riskgraph.estimators.survival_answers import predicts_durations
from riskgraph.use.drop_in.planning import CONCORDANCE, BuiltCandidate, SearchRequest, UnsupportedSearchError

OUTPUT_OF = {"predict": "prediction", "predict_proba": "probability", "decision_function": "decision"}
# The `score` methods that are known to be accuracy or R², and known ones that take no weights.
_PLAIN_SCORES = {
    "sklearn.base": ("ClassifierMixin", "RegressorMixin"),
    "sklearn.dummy": ("DummyClassifier", "DummyRegressor"),
    "sklearn.neighbors": ("KNeighborsClassifier", "RadiusNeighborsClassifier"),
}
_UNWEIGHTED_SCORES = {"sklearn.multioutput": ("MultiOutputClassifier",), **CONCORDANCE}


class AnsweringFit(Protocol):
    """What a stand-in needs of one candidate's fit on one training set."""

    @property
    def classes(self) -> Any: ...

    def offers(self, method: str) -> bool: ...

    def answer(self, method: str, rows: np.ndarray) -> Any: ...


class MadeUpFit:
    """Predictions of every kind for every row, on which a scorer is tried before any fit is made."""

    def __init__(self, truth: Truth, request: SearchRequest) -> None:
        self._truth, self._outputs = truth, made_up_outputs(truth)
        self.classes = request.classes if truth.class_count else [np.arange(2)] * truth.width

    def offers(self, method: str) -> bool:
        return method in self._truth.kind.methods and getattr(self._outputs, OUTPUT_OF[method]) is not None

    def answer(self, method: str, rows: np.ndarray) -> np.ndarray:
        values = getattr(self._outputs, OUTPUT_OF[method])[0, rows]
        return self.classes[values] if self._truth.class_count and method == "predict" else values


# From a candidate, its training rows, their targets and the fit's other arguments. It raises as `fit` would.
FitSource = Callable[[BuiltCandidate, np.ndarray, Any, dict[str, Any]], AnsweringFit]


class _Stop(BaseException):
    """Passes through scikit-learn, which would take an Exception for a failed score and go on."""


class StandInSearch:
    """Runs a search of scikit-learn's on stand-ins, and ends it if they are asked what they cannot say."""

    def __init__(self, request: SearchRequest, source: FitSource) -> None:
        self.request, self.source = request, source
        self.estimator = EstimatorStandIn(self, BuiltCandidate(-1, request.search.estimator))
        self._reason: str | None = None

    def run(self, fit: Callable[..., Any]) -> None:
        """`fit` is that of a search over `self.estimator`. Its refit fits nothing."""
        try:
            with joblib.parallel_config(backend="sequential"):
                fit(_AllRows(self), self.request.y, **self.request.params)
        except (_Stop, Exception):
            if self._reason is None:
                raise
        if self._reason is not None:  # a scorer may have caught the stop
            raise UnsupportedSearchError(self._reason)

    def stop(self, reason: str) -> NoReturn:
        self._reason = self._reason or reason
        raise _Stop


class _AllRows:
    """Stands for X. scikit-learn indexes it as an array, which only notes the rows and copies nothing."""

    def __init__(self, search: StandInSearch) -> None:
        self._search, X = search, search.request.X
        self.shape = getattr(X, "shape", None) or (count_rows(X),)
        # A precomputed kernel's width depends on the split, so a scorer that asks for it must fail.
        self._row_shape = () if self.shape[1:] == self.shape[:1] else self.shape[1:]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "_SomeRows":
        rows = np.arange(len(self))[index]
        return _SomeRows(self._search, rows, (len(rows), *self._row_shape))


class _SomeRows:
    """Stands for one side of a split of X. A scorer may ask for its size, and pass it to the estimator."""

    def __init__(self, search: StandInSearch, rows: np.ndarray, shape: tuple[int, ...]) -> None:
        self._search, self._rows, self._shape = search, rows, shape

    def __len__(self) -> int:
        return len(self._rows)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":  # libraries ask for these to tell what an object is
            raise AttributeError(name)
        if name == "shape":
            return self._shape
        return self._read()

    def _read(self, *arguments: Any, **options: Any) -> NoReturn:
        self._search.stop("the scorer reads X")

    __getitem__ = __iter__ = __array__ = _read


class EstimatorStandIn:
    """Stands for the estimator. It gives a scorer predictions and classes, and stops at other questions."""

    def __init__(self, search: StandInSearch, candidate: BuiltCandidate) -> None:
        self._search, self._candidate = search, candidate
        self._fit: AnsweringFit | None = None

    def __repr__(self) -> str:
        return repr(self._candidate.estimator)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The real one, or a scorer's `isinstance` would silently take the wrong branch."""
        return type(self if self._fit is None else self._candidate.estimator)

    def __sklearn_tags__(self) -> Tags:
        tags = copy.copy(self._candidate.tags)
        tags.input_tags = copy.copy(tags.input_tags)
        tags.input_tags.pairwise = False  # riskgraph has cut the kernel already
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __sklearn_clone__(self) -> "EstimatorStandIn":
        self._check_unfitted("clone")
        return EstimatorStandIn(self._search, self._candidate)

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self._candidate.estimator)

    def set_params(self, /, **setting: Any) -> "EstimatorStandIn":
        self._check_unfitted("set_params")
        self._candidate = self._search.request.find(setting)
        return self

    def fit(self, X: Any, y: Any, /, **arguments: Any) -> "EstimatorStandIn":
        self._check_unfitted("fit")
        if isinstance(X, _SomeRows):
            self._fit = self._search.source(self._candidate, X._rows, y, arguments)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        candidate, estimator = self._candidate, self._candidate.scoring_step
        if not candidate.has_score_of(_PLAIN_SCORES | (_UNWEIGHTED_SCORES if sample_weight is None else {})):
            self._search.stop(f"{type(estimator).__name__} has no plain `score` (pass scoring= to name one)")
        if candidate.has_score_of(CONCORDANCE):
            from sksurv.metrics import concordance_index_censored

            scores = self.predict(X) * (-1 if predicts_durations(estimator) else 1)
            events, durations = (y[name] for name in y.dtype.names)
            return concordance_index_censored(events, durations, scores)[0]
        if self._candidate.tags.estimator_type != "classifier":
            return r2_score(y, self.predict(X), sample_weight=sample_weight)
        if sample_weight is None:  # the same number, without checks that take longer than a shared fit
            is_right = dense(self.predict(X)).reshape(len(X), -1) == np.asarray(y).reshape(len(X), -1)
            return float(np.mean(is_right.all(axis=1)))
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if (fit := self._fit) is None:  # scikit-learn 1.7 reads what `score` requests from attributes
            return getattr(self._candidate.estimator, name)
        if name == "classes_" and self._candidate.tags.estimator_type == "classifier":
            return fit.classes
        if name in OUTPUT_OF and fit.offers(name):
            return self._method(fit, name)
        if name in (*OUTPUT_OF, "classes_"):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return self._search.stop(f"the scorer reads the estimator's {name}")

    def __getitem__(self, index: Any) -> NoReturn:
        self._search.stop("the scorer reads the estimator's parts")

    def _method(self, fit: AnsweringFit, name: str) -> Callable[..., Any]:
        def method(X: Any, *others: Any, **options: Any) -> Any:
            if not isinstance(X, _SomeRows) or others or options:
                self._search.stop(f"the scorer calls {name} with arguments of its own")
            return fit.answer(name, X._rows)

        method.__name__ = name  # scikit-learn tells probabilities from decisions by it
        return method

    def _check_unfitted(self, call: str) -> None:
        if self._fit is not None:
            self._search.stop(f"the scorer calls {call} on the estimator")
