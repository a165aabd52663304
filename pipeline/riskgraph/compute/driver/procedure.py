"""One plan on its way: turns what its routines need into jobs, and wakes them as the results come in."""

import math

import numpy as np

from riskgraph.compute.driver.judging import Outcome
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.order import all_fits
from riskgraph.compute.driver.routines import Need, Routines
from riskgraph.compute.engine.runnable import RecipeSet, RunnablePlan
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.fitting.sharing import plan_sharing
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.split_index import Job
from riskgraph.compute.planning.status import Status
from riskgraph.describe.losses.names import is_built_in
from riskgraph.describe.models.candidates import CandidatePool, Candidates
from riskgraph.describe.models.labels import label


class Procedure:
    """`fits` is an upper bound on its fits. `like` is another procedure of the very same candidates.

    `runnable` has the recipes that were known at the start.
    """

    def __init__(self, plan: Plan, share: bool, like: "Procedure | None" = None) -> None:
        study, index, prints = plan.study, plan.index, plan.study.candidates.prints
        self._plan, self._pool = plan, CandidatePool(study.candidates)
        known = dict(enumerate(self._pool.recipes))
        recipes = like.runnable.recipes if like else RecipeSet(plan_sharing(known, prints, share), prints)
        # A user's own loss stays in the driver, where its code is.
        loss = study.losses[0] if is_built_in(study.losses[0].facts) else None
        self.runnable: RunnablePlan = RunnablePlan(index, recipes, share, loss)
        self.ledger = Ledger(index, study.losses, plan.smaller_trains)
        self.fits = plan.count_fits()[1]
        self.deadline = study.budget.deadline if study.budget else math.inf
        self._runnables, self._runnable_of = [self.runnable], np.zeros(len(known), dtype=np.intp)
        self._routines = Routines(all_fits(plan, self._pool, self.ledger), self._request)
        # By training set and recipe: what has been asked for and is not in, and the steps still to ask for.
        self._is_running = np.zeros(self.ledger.status.shape, dtype=bool)
        self._wanted = np.zeros(self.ledger.status.shape, dtype=np.int32)
        self._wanted_models: set[tuple[int, int]] = set()
        # An executor takes the largest training sets first. Waiting for the last spares needless wakings.
        sizes = [-len(each.rows) for each in index.training_sets]
        self._lateness = np.argsort(np.argsort(sizes, kind="stable"))

    @property
    def is_ready(self) -> bool:
        """Whether there may be further jobs to ask for."""
        return self._routines.is_ready

    @property
    def is_done(self) -> bool:
        return self._routines.is_done

    @property
    def result(self) -> tuple[Candidates, Outcome | None]:
        """Once it is done: all the candidates that were tried, and the outcome of any selections."""
        return self._routines.result

    def next_jobs(self) -> list[tuple[RunnablePlan, list[Job]]]:
        self._routines.advance()
        recipes, known = self._pool.recipes, len(self._runnable_of)
        if self._wanted[:, known:].any():
            self._runnable_of = np.append(self._runnable_of, [len(self._runnables)] * (len(recipes) - known))
            self._runnables.append(self.runnable.followed_by(dict(enumerate(recipes[known:], known))))
        jobs: dict[int, list[Job]] = {}
        for train in np.flatnonzero(self._wanted.any(axis=1)).tolist():
            wanted = np.flatnonzero(self._wanted[train])
            owners, steps = self._runnable_of[wanted], self._wanted[train, wanted]
            for owner, count in sorted(set(zip(owners.tolist(), steps.tolist(), strict=True))):
                own = wanted[(owners == owner) & (steps == count)]
                models = frozenset(r for t, r in self._wanted_models if t == train and r in own)
                jobs.setdefault(owner, []).append(Job(train, own, models, count))
        self._is_running |= self._wanted > 0
        self._wanted[:] = 0
        self._wanted_models.clear()
        return [(self._runnables[owner], each) for owner, each in jobs.items()]

    def enter(self, result: JobResult) -> int:
        """Returns how many fits it began. A curve that went on is not among them."""
        recipes = [*result.recipes, *result.curves, *result.failures]
        begun = int((self.ledger.status[result.train, recipes] == Status.NOT_RUN).sum())
        self.ledger.enter(result)
        self.mark_finished(result.train, recipes)
        return begun

    def mark_finished(self, train: int, recipes: np.ndarray | list[int]) -> None:
        if len(recipes):
            self._is_running[train, recipes] = False
            self._routines.wake(train)

    def leader(self) -> str | None:
        """The best so far, of those that have the most splits of the final selection in."""
        series, loss = self._plan.selection_splits, self._plan.study.losses[0]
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

    def close(self) -> None:
        self.ledger.close()

    def _request(self, need: Need) -> int | None:
        ledger, cells = self.ledger, np.ix_(need.trains, need.recipes)
        ledger.widen(self._pool.recipes)
        if more := len(self._pool.recipes) - self._wanted.shape[1]:
            self._wanted, self._is_running = (
                np.pad(each, ((0, 0), (0, more))) for each in (self._wanted, self._is_running)
            )
        status = ledger.status[cells]
        is_lacking = status == Status.NOT_RUN
        if need.steps > 1:
            is_lacking |= (status < Status.FAILED) & (ledger.steps[cells] < need.steps)
        if need.model:
            fit = int(need.trains[0]), int(need.recipes[0])
            is_lacking = (status < Status.FAILED) & (fit not in ledger.models)
        if not is_lacking.any():
            return None
        is_new = is_lacking & ~self._is_running[cells]
        self._wanted[cells] = np.maximum(self._wanted[cells], is_new * need.steps)
        if need.model and is_new.any():
            self._wanted_models.add(fit)
        trains = need.trains[is_lacking.any(axis=1)]
        return int(trains[self._lateness[trains].argmax()])
