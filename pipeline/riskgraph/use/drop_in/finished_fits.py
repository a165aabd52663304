"""A search's finished fits, which answer as the fitted estimators would, and its refitted best candidate."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.fitting.answers import decides_by_pairs
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.status import Status
from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.features import take
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.targets import SEVERAL_LABELS, SURVIVAL
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.search import Params
from riskgraph.errors import RunError
from riskgraph.estimators.layers import innermost, may_offer, parameters
from riskgraph.estimators.survival_answers import predicts_durations
from riskgraph.use.drop_in.planning import BuiltCandidate, SearchRequest
from riskgraph.use.drop_in.stand_ins import OUTPUT_OF

_log = logging.getLogger("riskgraph")


def add_test_sets(plan: Plan, with_training_rows: bool) -> dict[Rows, dict[Rows, int]]:
    """Has the plan keep all that is scored. Returns the splits' numbers, by training rows and test rows."""
    assert plan.selection_splits is not None
    numbers: dict[Rows, dict[Rows, int]] = {}
    for split in plan.selection_splits.splits:
        for test in (split.test, split.train) if with_training_rows else (split.test,):
            numbers.setdefault(split.train, {})[test] = plan.index.add(replace(split, test=test), kept=True)
    return numbers


class FinishedFits:
    """All the fits that riskgraph made for a search. It reads the ledger, so that must still be open."""

    def __init__(
        self,
        request: SearchRequest,
        plan: Plan,
        ledger: Ledger,
        run: Run,
        splits: dict[Rows, dict[Rows, int]],
    ) -> None:
        self.request, self.table, self.ledger, self.run = request, plan.study.table, ledger, run
        self.recipe_of, self.splits = plan.study.candidates.recipe_of, splits
        # The precision of each kind of output that has been asked about.
        self.precisions: dict[Any, np.dtype] = {}
        # For several labels, by name and kind of candidate: a real fit's `classes_`, or a method's answer.
        self.specimens: dict[Any, Any] = {}

    def __call__(
        self, candidate: BuiltCandidate, rows: np.ndarray, y: Any, arguments: dict[str, Any]
    ) -> "_Fit":
        fit = _LabelsFit if self.table.kind is SEVERAL_LABELS else _Fit
        return fit(self, candidate, rows, y, arguments)

    def training_set(self, rows: Rows) -> int:
        return self.ledger.index.training_set(rows)

    def seconds(self, settings: list[dict[str, Any]]) -> np.ndarray:
        """The fits' times, shaped (candidate, split). One from the cache has the time that it first took."""
        everything = np.arange(len(self.table))
        trains = [self.training_set(Rows.of(everything[train])) for train, _ in self.request.splits.pairs]
        recipes = self.recipe_of[[self.request.find(setting).number for setting in settings]]
        return np.nan_to_num(self.ledger.seconds[trains][:, recipes].T.astype(float))

    def repeat_warnings(self) -> None:
        """Gives each warning of the fits once, in its own category, so that the user's filters apply."""
        for text in sorted({text for heard in self.ledger.warnings.values() for text in heard}):
            name, _, message = text.partition(": ")
            category = next((each for each in _categories(Warning) if each.__name__ == name), UserWarning)
            warnings.warn(message, category, stacklevel=4)

    @cached_property
    def final_model(self) -> Any:
        """The run's fit of its best candidate on all rows, or None if it could not be kept."""
        try:
            return self.run.load_model()
        except RunError as error:
            _log.info("The search refits its best candidate itself: %s", error)
            return None


class _Fit:
    """One candidate on one training set, which answers from the outputs that were kept.

    Where those are not what the estimator would say, it is fitted here after all. That is so for a fit that
    failed, which then raises its own error, and for one that missed a class.
    """

    def __init__(
        self,
        fits: FinishedFits,
        candidate: BuiltCandidate,
        rows: np.ndarray,
        y: Any,
        arguments: dict[str, Any],
    ) -> None:
        self._fits, self._candidate = fits, candidate
        self._rows, self._y, self._arguments = rows, y, arguments
        train, truth = Rows.of(rows), fits.table.truth
        self._tests, self._recipe = fits.splits[train], fits.recipe_of[candidate.number]
        place = fits.training_set(train), int(self._recipe)
        if (status := fits.ledger.status[place]) == Status.CRASHED:
            raise RunError(fits.ledger.failures[place].error)
        has_all_classes = truth.classes is None or truth.take(rows).class_weights().all()
        self._is_kept = status in (Status.COMPUTED, Status.REUSED) and has_all_classes
        if not self._is_kept:
            _ = self._estimator

    @property
    def classes(self) -> Any:
        return self._fits.request.classes.copy() if self._is_kept else self._estimator.classes_

    def offers(self, method: str) -> bool:
        if self._is_kept and self._kept(method, next(iter(self._tests.values()))) is not None:
            return True
        return may_offer(self._candidate.estimator, method) and hasattr(self._estimator, method)

    def answer(self, method: str, rows: np.ndarray) -> Any:
        values = self._kept(method, self._tests[Rows.of(rows)]) if self._is_kept else None
        if values is None:
            return getattr(self._estimator, method)(self._features(rows))
        return self._as_given(method, rows, values)

    def _as_given(self, method: str, rows: np.ndarray, values: np.ndarray) -> Any:
        """Kept outputs, in the form in which the estimator would have given them."""
        if values.dtype.kind == "i":
            return self._fits.request.classes[values]
        if self._fits.table.kind is SURVIVAL and predicts_durations(self._candidate.estimator):
            values = -values
        return values.astype(self._precision(method, rows, values))

    def _kept(self, method: str, split_number: int) -> np.ndarray | None:
        if method not in self._fits.table.kind.methods:
            return None
        has_pairs = method == "decision_function" and self._fits.table.truth.class_count > 2
        if has_pairs and decides_by_pairs(innermost(self._candidate.estimator)):  # those are kept by class
            return None
        outputs = self._fits.ledger.outputs(np.array([split_number]), np.array([self._recipe]))
        return getattr(outputs, OUTPUT_OF[method])[0] if outputs.offers(OUTPUT_OF[method])[0] else None

    def _precision(self, method: str, rows: np.ndarray, values: np.ndarray) -> np.dtype:
        """The type in which the estimator would have given these values.

        They are kept as doubles, but log loss clips a single's probabilities at 1e-7 and not 2e-16. Where
        they could have been either, one fitted estimator of the same classes is asked.
        """
        if not _fits_in(np.float32, values):
            return values.dtype
        fits, is_round = self._fits, _fits_in(np.float16, values)
        if (kind := (method, self._candidate.types, is_round)) not in fits.precisions:
            best, sample = fits.request.candidates[fits.run.best.candidate], None
            is_alike = best.types == self._candidate.types and not best.tags.input_tags.pairwise
            if is_alike and hasattr(fits.final_model, method):
                sample = np.asarray(getattr(fits.final_model, method)(fits.table.source.take(rows)))
            # The precision may depend on a setting, such as a solver.
            if sample is None or not (is_round or _fits_in(np.float32, sample)):
                sample = np.asarray(getattr(self._estimator, method)(self._features(rows)))
            fits.precisions[kind] = sample.dtype if sample.dtype.kind == "f" else values.dtype
        return fits.precisions[kind]

    @cached_property
    def _estimator(self) -> Any:
        estimator = clone(self._candidate.estimator)
        estimator.fit(self._features(self._rows), self._y, **self._arguments)
        return estimator

    def _features(self, rows: np.ndarray) -> Any:
        if self._candidate.tags.input_tags.pairwise:
            return self._fits.table.source.take(rows, self._rows)
        return take(self._fits.request.X, rows)


class _LabelsFit(_Fit):
    """One of several 0/1 labels, for which estimators differ in the form of their answers.

    Some have a list of classes and of probabilities, with an item for each label, and others have matrices.
    scikit-learn's scorers go by that, so it is learnt from one real fit of each kind of candidate.
    """

    @property
    def classes(self) -> Any:
        if not self._is_kept:
            return self._estimator.classes_
        if not isinstance(classes := self._specimen("classes_", lambda fitted: fitted.classes_), list):
            return classes
        return [seen.astype(like.dtype) for seen, like in zip(self._seen, classes, strict=True)]

    def _as_given(self, method: str, rows: np.ndarray, values: np.ndarray) -> Any:
        like = self._specimen(method, lambda fitted: getattr(fitted, method)(self._features(rows[:2])))
        if isinstance(like, list):
            both = np.stack([1 - values.T, values.T], axis=-1).astype(like[0].dtype)
            return [each[:, seen] for each, seen in zip(both, self._seen, strict=True)]
        return (
            type(like)(values.astype(like.dtype))
            if sparse.issparse(like)
            else values.astype(np.asarray(like).dtype)
        )

    @cached_property
    def _seen(self) -> list[np.ndarray]:
        """The values that each label has in the training rows."""
        labels = self._fits.table.truth.values[self._rows]
        return [
            np.arange(low, high + 1) for low, high in zip(labels.min(axis=0), labels.max(axis=0), strict=True)
        ]

    def _specimen(self, name: str, ask: Callable[[Any], Any]) -> Any:
        specimens, kind = self._fits.specimens, self._candidate.types
        if (name, kind) not in specimens:
            specimens[name, kind] = ask(self._estimator)
        return specimens[name, kind]


def _categories(base: type[Warning]) -> Iterator[type[Warning]]:
    """Every category of warning that is loaded. scikit-learn's come first among those of one name."""
    yield base
    for each in sorted(base.__subclasses__(), key=lambda each: not each.__module__.startswith("sklearn")):
        yield from _categories(each)


def _fits_in(precision: type, values: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(values.astype(precision), values)


def refit(fits: FinishedFits, setting: Params) -> tuple[Any, float]:
    """A candidate fitted on all rows, and the seconds it took. The run's model serves if it is the same."""
    request, estimator = fits.request, fits.request.build(setting)
    recipe = fits.recipe_of[request.find(setting).number]
    is_runs_best = recipe == fits.recipe_of[fits.run.best.candidate]
    # A classifier predicts in the type of the labels that it was given.
    has_same_labels = str(getattr(request.y, "dtype", "")) == str(np.asarray(fits.table.y).dtype)
    if is_runs_best and has_same_labels and _restore(fits.final_model, estimator):
        return fits.final_model, float(fits.ledger.seconds[fits.training_set(fits.table.all_rows), recipe])
    started = time.perf_counter()
    estimator.fit(request.X, request.y, **request.fit_params)
    return estimator, time.perf_counter() - started


def _restore(fitted: Any, wanted: Any) -> bool:
    """Gives `fitted` the user's unset seeds and NumPy scalars back, if it then has the user's parameters."""
    prints = Fingerprints()
    expected = prints.of(clone(wanted))
    # The user's own code comes back from a worker as a copy, which `pickle` would refuse to save.
    if type(fitted) is not type(wanted) or not prints.has_only_core_code:
        return False
    originals = {
        name: value
        for name, value in parameters(wanted).items()
        if isinstance(value, np.generic) or (value is None and name.endswith("random_state"))
    }
    if prints.of(clone(fitted).set_params(**originals)) != expected:
        return False
    if originals:
        fitted.set_params(**originals)
    return True
