"""One plan on its way through its rounds."""

from collections import Counter

from riskgraph.driver.ledger import Ledger
from riskgraph.driver.rounds import Outcome, rounds
from riskgraph.engine.runnable import RunnablePlan
from riskgraph.fitting.job_result import JobResult
from riskgraph.losses.names import is_built_in
from riskgraph.planning.plan import Plan
from riskgraph.planning.split_index import Job


class Procedure:
    """`fits` is an upper bound on its fits. `like` is another procedure of the very same candidates."""

    def __init__(self, plan: Plan, share: bool, like: "Procedure | None" = None) -> None:
        study = plan.study
        # A user's own loss stays in the driver, where its code is.
        loss = study.losses[0] if is_built_in(study.losses[0].facts) else None
        self.runnable: RunnablePlan = RunnablePlan(
            plan.index, study.candidates.prints, share, loss, like.runnable if like else None
        )
        self.ledger = Ledger(plan.index, study.losses)
        self.fits = plan.count_fits()[1]
        self.result: Outcome | None = None
        self.is_done = False
        self._rounds = rounds(plan, self.ledger)
        self._unfinished: Counter[int] = Counter()
        self._awaited: set[int] = set()

    @property
    def is_ready(self) -> bool:
        """Whether its next round can be asked for."""
        return not (self.is_done or self._awaited)

    def next_round(self) -> list[Job]:
        try:
            jobs, awaited = next(self._rounds)
        except StopIteration as stop:
            self.result, self.is_done = stop.value, True
            return []
        for job in jobs:
            self._unfinished[job.train] += len(job.recipes)
        self._awaited = set(self._unfinished) if awaited is None else self._unfinished.keys() & awaited
        return jobs

    def enter(self, result: JobResult) -> None:
        self.ledger.enter(result)
        self.count_finished(result.train, len(result.recipes) + len(result.failures))

    def count_finished(self, train: int, fits: int) -> None:
        self._unfinished[train] -= fits
        if not self._unfinished[train]:
            del self._unfinished[train]
            self._awaited.discard(train)

    def close(self) -> None:
        self.ledger.close()
