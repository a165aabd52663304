"""What riskgraph's two search classes add to scikit-learn's: the steps of `fit`, and where fits run."""

import contextvars
import copy
import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import joblib
import numpy as np
from sklearn.metrics import check_scoring

from riskgraph.compute.engine import kept_cluster
from riskgraph.compute.engine.cluster import ClusterSettings, ThisProcess
from riskgraph.compute.engine.executor import current_client
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.compute.fitting.surroundings import is_inside_a_fit
from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.run import open as open_run
from riskgraph.credentials import hiding_in_errors, without_credentials
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.models.boosters import boosters_in
from riskgraph.describe.models.search import Params
from riskgraph.errors import InputError, RunError, is_number, is_whole, refuse
from riskgraph.keep.results.recording import RunSource
from riskgraph.use.drop_in.finished_fits import FinishedFits, add_test_sets, refit
from riskgraph.use.drop_in.planning import SearchRequest, UnsupportedSearchError, plan_search
from riskgraph.use.drop_in.stand_ins import MadeUpFit, StandInSearch
from riskgraph.use.evaluation.evaluate import finish
from riskgraph.use.evaluation.running import Execution, fitted


def client_for(client: Any, n_jobs: Any) -> Any:
    """Where the fits run. A search inside parallel work starts no cluster, and never waits for its own."""
    if is_inside_a_fit() or _is_on_a_dask_worker():
        return ThisProcess()
    if client is not None:
        return client
    if multiprocessing.parent_process() is not None:
        return ThisProcess()
    if not is_whole(n_jobs):
        return None
    cores = joblib.cpu_count()
    workers = n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    if workers <= 1:
        return ThisProcess()
    if workers < cores:
        return ClusterSettings(workers=workers)
    # Workers that were asked for, and are running, need not wait while a first fit is timed here.
    return ClusterSettings() if kept_cluster.is_running() and current_client(None) is None else None


def _is_connection(client: Any) -> bool:
    """Whether it is a live client or cluster, which can be neither copied nor pickled."""
    return not isinstance(client, str | ClusterSettings | ThisProcess | None)


def _is_on_a_dask_worker() -> bool:
    if (get_worker := getattr(sys.modules.get("distributed"), "get_worker", None)) is None:
        return False
    try:
        get_worker()
    except ValueError:
        return False
    return True


class SearchingMixin:
    """Has riskgraph make a search's fits, and scikit-learn score them.

    scikit-learn's `fit` runs on a twin of the search: a copy that has the candidates and splits as they were
    drawn, and usually a stand-in for its estimator. The twin's results then become the search's own.
    """

    store: Any
    client: Any
    n_jobs: Any
    refit: Any
    verbose: Any
    error_score: Any
    return_train_score: Any
    # Only a twin has them.
    _drawn_settings: list[Params] | None = None

    def _draw_settings(self) -> list[Params]:
        """The candidates, as scikit-learn draws them."""
        raise NotImplementedError

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any = None) -> None:
        """scikit-learn's hook for subclasses. A second draw would give other candidates."""
        if self._drawn_settings is not None:
            evaluate_candidates(self._drawn_settings)
        else:
            context = {} if callback_ctx is None else {"callback_ctx": callback_ctx}  # new in 1.9
            super()._run_search(evaluate_candidates, **context)  # type: ignore[misc]

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, with the same arguments and results as scikit-learn's method.

        Parameters
        ----------
        X, y : array-like
            The features and the target.
        **params
            `groups` for the splitter, and arguments of the estimator's `fit`, such as `sample_weight`.

        Returns
        -------
        self
            The fitted search.
        """
        client = client_for(self.client, self.n_jobs)
        execution = Execution(store=self.store, client=client, progress=bool(self.verbose))
        if (location := execution.location()) is not None:
            location.check_writable()
        self._run: Run | None = None
        self._run_in_store: tuple[Any, str] | None = None
        drawn: dict[str, Any] = {}
        try:
            if any("callbacks" in name and value for name, value in vars(self).items()):
                raise UnsupportedSearchError("it has callbacks")
            with warning_filters_kept, hiding_in_errors([self, params]):
                with _unsupported_if_it_raises():
                    request = SearchRequest(self, self._draw_settings, X, y, params)
                drawn = {"_drawn_settings": request.settings, "cv": request.splits}
                # As a fit of another study, it must not report to that study's supervisor.
                context = contextvars.Context() if is_inside_a_fit() else contextvars.copy_context()
                context.run(self._search, request, execution)
            return self
        except UnsupportedSearchError as error:
            # After an error, the input may be at fault, and then scikit-learn's own error says enough.
            reason, is_sure = without_credentials(str(error)), error.__cause__ is None
        message = (
            f"scikit-learn makes this search itself, without riskgraph's sharing, cache or cluster: {reason}."
        )
        if is_sure:
            warnings.warn(message, stacklevel=2)
        twin = self._twin(**drawn)
        super(SearchingMixin, twin).fit(X, y, **params)  # type: ignore[misc]
        self._take_results(twin)
        if not is_sure:
            warnings.warn(message, stacklevel=2)
        return self

    @property
    def run_(self) -> Run | None:
        """The riskgraph run, or None if scikit-learn made the search."""
        if "_run" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no run_ yet. Call fit first.")
        if self._run is None and self._run_in_store is not None:
            self._run = open_run(self._run_in_store[0], run=self._run_in_store[1])
        return self._run

    def __sklearn_clone__(self) -> Self:
        other = super(SearchingMixin, self._twin(client=None)).__sklearn_clone__()  # type: ignore[misc]
        other.client = self.client
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A connection is left out. So is a stored run, which is opened again when it is asked for."""
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if _is_connection(state.get("client")):
            state["client"] = None
        return state | ({"_run": None} if state.get("_run_in_store") else {})

    def _search(self, request: SearchRequest, execution: Execution) -> None:
        with ExitStack() as stack:
            fits = self._make_fits(request, execution, stack)
            fits.repeat_warnings()
            stand_ins = StandInSearch(request, fits)
            twin = self._twin(
                estimator=stand_ins.estimator, _drawn_settings=request.settings, cv=request.splits
            )
            if callable(self.refit):
                twin.refit = lambda results: self.refit(_with_fit_times(results, fits))
            stand_ins.run(super(SearchingMixin, twin).fit)  # type: ignore[misc]
        _with_fit_times(twin.cv_results_, fits)
        twin.scorer_ = _scorers_of(request.search, twin.scorer_)
        if self.refit:
            twin.best_estimator_, twin.refit_time_ = refit(fits, twin.best_params_)
            if hasattr(twin.best_estimator_, "feature_names_in_"):
                twin.feature_names_in_ = twin.best_estimator_.feature_names_in_
        self._take_results(twin)
        self._run = fits.run
        notices = fits.run.notices
        # These libraries warn of an alias that is overridden, but cannot be heard from a worker.
        if boosters_in(request.search.estimator):
            for message in notices.loc[notices["code"] == "no_effect", "message"]:
                warnings.warn(message, stacklevel=3)
        if (location := execution.location()) is not None:
            self._run_in_store = location.root if location.is_local else self.store, fits.run.id

    def _make_fits(self, request: SearchRequest, execution: Execution, stack: ExitStack) -> FinishedFits:
        """Plans and makes the fits. They can be read until `stack` closes."""
        # What a scorer warns of is heard once, when scikit-learn calls it on the real fits.
        with warnings.catch_warnings(action="ignore"):
            with _unsupported_if_it_raises():
                plan = plan_search(request)
                self._try_scorers(request, plan.study.table.truth)
                splits = add_test_sets(plan, self.return_train_score)
            with _unsupported_if_it_raises(but=RunError):
                (done,) = stack.enter_context(fitted([plan], execution))
            with _unsupported_if_it_raises():
                done.check_some_fit_worked()
            with _unsupported_if_it_raises(but=RunError):
                run = Run(finish(done, execution, RunSource(), done.plan))
        return FinishedFits(request, plan, done.ledger, run, splits)

    def _try_scorers(self, request: SearchRequest, truth: Truth) -> None:
        """Raises if a scorer needs more than predictions, or if scikit-learn would refuse the arguments.

        Afterwards, every fit would have been made in vain. Worse, scikit-learn would take the error of a
        scorer that cannot use the stand-ins for a failed score, and go on with `error_score`.
        """
        if not is_number(self.error_score) and self.error_score != "raise":
            raise refuse("error_score", "a number or 'raise'", self.error_score, "Try numpy.nan.")
        for setting in request.settings:
            request.find(setting)
        fit, rows = MadeUpFit(truth, request), np.arange(len(truth))
        stand_ins = StandInSearch(request, lambda *_: fit)
        one_of_each_kind = {each.types: request.settings[each.number] for each in request.candidates}
        twin = self._twin(
            estimator=stand_ins.estimator,
            _drawn_settings=list(one_of_each_kind.values()),
            cv=request.splits.replaced_by([(rows, rows)]),
            refit=(lambda results: 0) if callable(self.refit) else self.refit,
            error_score="raise",
            verbose=0,
        )
        stand_ins.run(super(SearchingMixin, twin).fit)  # type: ignore[misc]

    def _twin(self, **changes: Any) -> Any:
        twin = copy.copy(self)
        vars(twin).update(changes)
        return twin

    def _take_results(self, twin: Any) -> None:
        vars(self).update({name: value for name, value in vars(twin).items() if name.endswith("_")})


@contextmanager
def _unsupported_if_it_raises(but: type[Exception] = UnsupportedSearchError) -> Iterator[None]:
    """scikit-learn decides what is valid. Only a store or a cluster that fails is an error of riskgraph's."""
    try:
        yield
    except (UnsupportedSearchError, but):
        raise
    except Exception as error:
        what = "" if isinstance(error, InputError | RunError) else f"a trial raised {type(error).__name__}: "
        raise UnsupportedSearchError(what + " ".join(str(error).split()).rstrip(".")) from error


def _with_fit_times(results: dict[str, Any], fits: FinishedFits) -> dict[str, Any]:
    seconds = fits.seconds(results["params"])
    results.update(mean_fit_time=seconds.mean(axis=1), std_fit_time=seconds.std(axis=1))
    return results


def _scorers_of(search: Any, found: Any) -> Any:
    """The search's `scorer_`, made anew, since one that calls the estimator's `score` holds the stand-in."""
    if not isinstance(found, dict):
        return check_scoring(search.estimator, search.scoring)
    given = search.scoring if isinstance(search.scoring, dict) else {name: name for name in found}
    return {name: check_scoring(search.estimator, given[name]) for name in found}
