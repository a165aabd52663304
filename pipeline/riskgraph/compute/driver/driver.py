"""The loop that makes a plan's fits: each comes from the cache, or else from an executor."""

import functools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Protocol

import numpy as np

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.measuring import measured_in_passing, measured_train
from riskgraph.compute.driver.order import all_fits
from riskgraph.compute.driver.output_needs import OutputNeeds
from riskgraph.compute.driver.progress import Progress
from riskgraph.compute.driver.refitting import FittedWinners, StudyOfWinners, fits_of_winners
from riskgraph.compute.driver.requests import Requests
from riskgraph.compute.driver.time_left import Cores
from riskgraph.compute.engine.executor import Executor, open_executor
from riskgraph.compute.engine.placement import ORDINARY, Placement
from riskgraph.compute.fitting.result import FitResult
from riskgraph.compute.fitting.scoring import Withheld
from riskgraph.compute.fitting.sharing import SharingPlan, plan_sharing
from riskgraph.compute.fitting.workload import Extent, Job, Workload, make_workload
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.status import Failure
from riskgraph.credentials import without_credentials
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.candidates import CandidatePool
from riskgraph.describe.models.labels import label
from riskgraph.errors import Notice, RunError, kept_in

_LEADER_SECONDS, _WAIT_SECONDS = 1.0, 0.02
# Where several plans run together and the others are to go on, the error that ended each.
Errors = dict[Plan, Exception] | None


class Cache(Protocol):
    """Where results outlive a study."""

    def find(self, jobs: dict[Workload, list[Job]]) -> Iterator[tuple[Workload, list[FitResult]]]:
        """The results that it has of these jobs, a job's together."""

    def add(self, workload: Workload, results: list[FitResult], withheld: Withheld) -> None: ...

    def flush(self, now: bool = False) -> None:
        """Writes what has been added, if that is due."""


class PendingPlan:
    """A plan whose fits are being made: it gives out jobs, and takes in their results.

    `fits` is an upper bound on them. Plans of the very same candidates may have one `sharing`. If it
    `measures`, its winners get footprints.
    """

    def __init__(
        self,
        plan: Plan,
        share: bool,
        sharing: SharingPlan | None = None,
        keep: str = "predictions",
        measures: bool = False,
    ) -> None:
        study, pool = plan.study, CandidatePool(plan.study.candidates)
        self.plan, self.fits, self._pool = plan, plan.count_fits()[1], pool
        needs = OutputNeeds(plan, keep)
        self.ledger = Ledger(plan.index, pool.recipes, study.losses, plan.smaller_trains, needs)
        self._measured_train = measured_train(plan) if measures else None
        if measures:
            self.ledger.measured, self._measured_models = set(), measured_in_passing(plan, share)
        self.cores: Cores = lambda model: 1
        routine, self._fitted = all_fits(plan, pool, self.ledger, lambda model: self.cores(model)), FittedPlan
        if isinstance(study, StudyOfWinners):
            routine, self._fitted = fits_of_winners(plan), FittedWinners
            self.fits = sum(map(len, study.recipes_by_split()))
        self.requests = Requests(routine, self.ledger)
        sharing = sharing or plan_sharing(dict(enumerate(pool.recipes)), study.candidates.prints, share)
        self.workloads: list[Workload] = []
        self._add_workload(sharing)
        self._workload_of = np.zeros(len(pool.recipes), dtype=np.intp)

    def next_jobs(self) -> dict[Workload, list[Job]]:
        wanted, known = list(self.requests.take()), len(self._workload_of)
        if any(max(extents) >= known for _, extents, _ in wanted):
            first, new = self.workloads[0], dict(enumerate(self._pool.recipes[known:], known))
            sharing = plan_sharing(new, first.sharing.prints, first.sharing.share, first.sharing.study_token)
            self._workload_of = np.append(self._workload_of, [len(self.workloads)] * len(new))
            self._add_workload(sharing)
        jobs: dict[Workload, list[Job]] = {}
        owners = self._workload_of.tolist()
        for train, extents, models in wanted:
            alike: dict[tuple[int, Extent], list[int]] = {}
            for recipe, extent in extents.items():
                if (train, recipe) in self.ledger.remade:
                    extent = extent._replace(only_measures=True)
                alike.setdefault((owners[recipe], extent), []).append(recipe)
            withheld = self.ledger.needs.of_training_set(train)
            for (owner, extent), own in sorted(alike.items()):
                extent = extent._replace(measured=self._measured(train, own, models))
                job = self.workloads[owner].job(train, own, models.intersection(own), extent, withheld)
                jobs.setdefault(self.workloads[owner], []).append(job)
        return jobs

    def enter(self, results: list[FitResult]) -> int:
        """Returns how many of the fits are new. A curve that went on is not, nor is a pilot's fit."""
        train, recipes = results[0].train, [result.recipe for result in results]
        before = np.count_nonzero(self.ledger.status[train, recipes])
        self.ledger.enter(results)
        self.requests.mark_finished(train, recipes)
        is_pilot = train in self.plan.index.pilots
        return 0 if is_pilot else int(np.count_nonzero(self.ledger.status[train, recipes]) - before)

    def leader(self) -> str | None:
        """The best so far, of those that have the most splits of the final selection in."""
        series, loss = self.plan.selection_splits, self.plan.study.losses[0]
        settings = [each for each in self._pool.settings if each.recipe < len(self.ledger.has_failed)]
        if series is None or len(settings) < 2:
            return None
        recipes = np.array([each.recipe for each in settings])
        risks = self.ledger.risks[np.ix_(series.split_numbers, recipes)]
        counts = (~np.isnan(risks)).sum(axis=0) * ~self.ledger.has_failed[recipes]
        if not counts.any():
            return None
        rivals = np.flatnonzero(counts == counts.max())
        means = np.nanmean(risks[:, rivals], axis=0)
        model, params, _ = settings[rivals[means.argmin()]]
        text = f"{loss.name} {loss.facts.shown(means.min()):.4g} by {label(model, params, 2)}"
        return "".join(filter(str.isprintable, text))

    def fitted(self, cache_files: list[str], notice: Notice | None) -> FittedPlan:
        """Once it has all its fits."""
        candidates, outcome = self.requests.result
        notices = (*self.plan.study.notices, *filter(None, [notice]))
        derived = {name: each for name, each in self.plan.study.derived.items() if name in candidates.models}
        tried = replace(self.plan.study, candidates=candidates, notices=notices, derived=derived)
        if tried.budget is not None:
            self.ledger.keep_only(candidates.recipe_of)
        return self._fitted(replace(self.plan, study=tried), self.ledger, outcome, cache_files)

    def _measured(self, train: int, recipes: list[int], kept: frozenset[int]) -> frozenset[int]:
        if (winners := self.ledger.measured) is None:
            return frozenset()
        if train == self._measured_train:
            kept = kept.union(
                winners, (n for n in recipes if self._pool.recipes[n].model in self._measured_models)
            )
        return kept.intersection(recipes)

    def _add_workload(self, sharing: SharingPlan) -> None:
        needs, loss = self.ledger.needs, self.plan.study.losses[0]
        paused = self.workloads[0].paused if self.workloads else None
        # A user's own loss is sent only with its code, as `scoring`.
        workload = make_workload(self.plan.index, sharing, loss if is_built_in(loss.facts) else None, paused)
        workload = replace(workload, is_large=needs.is_large, scoring=needs.scoring)
        self.workloads.append(replace(workload, measured_train=self._measured_train))


def make_fits(
    plans: Sequence[PendingPlan],
    cache: Cache | None,
    progress: Progress,
    placement: Placement,
    errors: Errors = None,
) -> None:
    """Takes all the plans to their ends together."""
    executor: Executor | None = None
    owners: dict[Workload, PendingPlan] = {}
    leader_due = time.monotonic() + _LEADER_SECONDS
    with ExitStack() as stack:

        def opened() -> Executor:
            progress.on_begin()
            workloads, fits = [each.workloads[0] for each in plans], max(1, progress.total - progress.done)
            return stack.enter_context(open_executor(placement, workloads, fits))

        try:
            while True:
                if placement.deadline < math.inf:
                    executor = executor or opened()
                    _share_cores(executor, placement, plans, progress)
                left = advance_with_cache(plans, cache, progress, errors)
                if all(each.requests.is_done or each.plan in (errors or ()) for each in plans):
                    break
                # With no budget only now, so that a run that is wholly cached starts nothing.
                executor = executor or opened()
                for pending, workload, jobs in left:
                    owners[workload] = pending
                    executor.submit(workload, jobs)
                if len(plans) == 1 and time.monotonic() > leader_due:
                    progress.leader, leader_due = plans[0].leader(), time.monotonic() + _LEADER_SECONDS
                progress.advance(0, [])
                for workload, results in executor.collect():
                    _hide_credentials(results, workload)
                    pending = owners[workload]
                    if cache is not None:
                        cache.add(workload, results, pending.ledger.needs.of_training_set(results[0].train))
                    if pending.plan not in (errors or ()):
                        with kept_in(errors, pending.plan):
                            failures = [each.failure.error for each in results if each.failure]
                            is_pilot = results[0].train in pending.plan.index.pilots
                            progress.advance(pending.enter(results), [] if is_pilot else failures)
                if cache is not None:
                    cache.flush()
        except BaseException:
            # Before the cluster is closed, which an impatient user may not wait for.
            with suppress(RunError):
                if cache is not None:
                    cache.flush(now=True)
            raise
        if cache is not None:
            cache.flush(now=True)


def _share_cores(
    executor: Executor, placement: Placement, plans: Sequence[PendingPlan], progress: Progress
) -> None:
    """What a budget allows depends on the cores, so no plan begins before there are any."""
    while not executor.slots(ORDINARY) and not any(each.ledger.status.any() for each in plans):
        progress.advance(0, [])
        time.sleep(_WAIT_SECONDS)
    running = [each for each in plans if not each.requests.is_done]

    @functools.cache
    def cores(model: str | None) -> float:
        return max(1, executor.slots(ORDINARY if model is None else placement.demand(model))) / len(running)

    for each in running:
        each.cores = cores


def advance_with_cache(
    plans: Sequence[PendingPlan], cache: Cache | None, progress: Progress, errors: Errors = None
) -> list[tuple[PendingPlan, Workload, list[Job]]]:
    """Runs each plan's searches as far as the cache allows. Returns the jobs that the cache lacks."""
    left = []
    while ready := [each for each in plans if each.requests.is_ready and each.plan not in (errors or ())]:
        # One search of the cache serves them all, unless an error must be traced to one.
        for together in [ready] if errors is None else [[each] for each in ready]:
            with kept_in(errors, together[0].plan):
                asked = {workload: jobs for each in together for workload, jobs in each.next_jobs().items()}
                owners = {workload: each for each in together for workload in each.workloads}
                found: dict[tuple[Workload, int], set[int]] = {}
                for workload, results in cache.find(asked) if cache and asked else ():
                    progress.skip(owners[workload].enter(results))
                    found.setdefault((workload, results[0].train), set()).update(r.recipe for r in results)
                for workload, jobs in asked.items():
                    if found:
                        jobs = [job.without(found.get((workload, job.rows.number), set())) for job in jobs]
                    if jobs := [job for job in jobs if job.groups]:
                        left.append((owners[workload], workload, jobs))
    return left


def _hide_credentials(results: list[FitResult], workload: Workload) -> None:
    for result in results:
        if result.warning or result.path_error or result.failure or isinstance(result.model, str):
            secrets = workload.sharing.entries[result.recipe].secrets
            result.warning = without_credentials(result.warning, secrets)
            result.path_error = without_credentials(result.path_error, secrets)
            if isinstance(result.model, str):
                result.model = without_credentials(result.model, secrets)
            if result.failure is not None:
                status, *texts = result.failure
                result.failure = Failure(status, *(without_credentials(text, secrets) for text in texts))
