"""What riskgraph's two search classes add to scikit-learn's."""

import contextvars
import copy
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from sklearn.metrics import check_scoring

from riskgraph.compute.driver.driver import Execution
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.compute.fitting.surroundings import is_inside_a_fit
from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.run import open as open_run
from riskgraph.credentials import hiding_in_errors, without_credentials
from riskgraph.describe.models.boosters.parameters import boosters_in
from riskgraph.describe.models.search import Params
from riskgraph.errors import InputError, RunError
from riskgraph.use.drop_in.finished_fits import FinishedFits, add_test_sets
from riskgraph.use.drop_in.planning import plan_search
from riskgraph.use.drop_in.refitting import refit
from riskgraph.use.drop_in.rehearsal import rehearse
from riskgraph.use.drop_in.request import SearchRequest, UnsupportedSearchError
from riskgraph.use.drop_in.stand_ins import StandInSearch
from riskgraph.use.drop_in.workers import client_for, is_connection
from riskgraph.use.evaluation.finishing import check_some_fit_worked, finish
from riskgraph.use.evaluation.provenance import RunSource
from riskgraph.use.evaluation.running import fitted


class SearchingMixin:
    """riskgraph makes the fits. scikit-learn then scores them, on a twin whose estimator is a stand-in."""

    store: Any
    client: Any
    n_jobs: Any
    refit: Any
    verbose: Any
    return_train_score: Any

    def _draw_settings(self, drawn: dict[str, Any]) -> list[Params]:
        """The candidates. Adds to `drawn` the parameters with which a twin would draw them again."""
        raise NotImplementedError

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
            with warning_filters_kept, hiding_in_errors([self, params]):
                with _unsupported_if_it_raises():
                    request = SearchRequest(self, lambda: self._draw_settings(drawn), X, y, params)
                drawn["cv"] = request.splits
                # As a fit of another study, it must not report to that study's supervisor.
                context = contextvars.Context() if is_inside_a_fit() else contextvars.copy_context()
                context.run(self._search, request, drawn, execution)
            return self
        except UnsupportedSearchError as error:
            # After an error, the input may be at fault, and then scikit-learn's own error says enough.
            reason, is_sure = without_credentials(str(error)), error.__cause__ is None
        message = (
            f"scikit-learn makes this search itself, without riskgraph's sharing, cache or cluster: {reason}."
        )
        if is_sure:
            warnings.warn(message, stacklevel=2)
        twin = self._twin(drawn)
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
        other = super(SearchingMixin, self._twin({"client": None})).__sklearn_clone__()  # type: ignore[misc]
        other.client = self.client
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A connection is left out. So is a stored run, which is opened again when it is asked for."""
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if is_connection(state.get("client")):
            state["client"] = None
        return state | ({"_run": None} if state.get("_run_in_store") else {})

    def _search(self, request: SearchRequest, drawn: dict[str, Any], execution: Execution) -> None:
        with ExitStack() as stack:
            fits = _make_fits(request, execution, stack)
            fits.repeat_warnings()
            stand_ins = StandInSearch(request, fits)
            twin = self._twin(drawn | {"estimator": stand_ins.estimator})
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

    def _twin(self, changes: dict[str, Any]) -> Any:
        twin = copy.copy(self)
        vars(twin).update(changes)
        if "random_state" in changes:  # each twin draws from the same state
            twin.random_state = copy.deepcopy(changes["random_state"])  # type: ignore[attr-defined]
        return twin

    def _take_results(self, twin: Any) -> None:
        vars(self).update({name: value for name, value in vars(twin).items() if name.endswith("_")})


def _make_fits(request: SearchRequest, execution: Execution, stack: ExitStack) -> FinishedFits:
    """They can be read until `stack` closes."""
    if any("callbacks" in name and value for name, value in vars(request.search).items()):
        raise UnsupportedSearchError("it has callbacks")
    # What a scorer warns of is heard once, when scikit-learn calls it.
    with warnings.catch_warnings(action="ignore"):
        with _unsupported_if_it_raises():
            plan = plan_search(request)
            rehearse(request, plan.study.table.truth)
            splits = add_test_sets(plan, request.search.return_train_score)
        with _unsupported_if_it_raises(but=RunError):
            (done,) = stack.enter_context(fitted([plan], execution))
        with _unsupported_if_it_raises():
            check_some_fit_worked(done)
        with _unsupported_if_it_raises(but=RunError):
            run = Run(finish(done, execution, RunSource()))
    return FinishedFits(request, plan, done.ledger, run, splits)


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
    """Anew, since one that calls the estimator's `score` holds the stand-in."""
    if not isinstance(found, dict):
        return check_scoring(search.estimator, search.scoring)
    given = search.scoring if isinstance(search.scoring, dict) else {name: name for name in found}
    return {name: check_scoring(search.estimator, given[name]) for name in found}
