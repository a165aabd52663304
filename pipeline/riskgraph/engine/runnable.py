"""A plan as an executor needs it: what to send to a worker, and what its fits have cost so far."""

import uuid
from collections import Counter
from functools import cached_property

from riskgraph.fitting.pickled_plan import PickledPlan
from riskgraph.fitting.sharing import FitGroup, SharingPlan, plan_sharing
from riskgraph.fitting.workload import make_workload
from riskgraph.losses.base import Loss
from riskgraph.models.fingerprint import Fingerprints
from riskgraph.planning.split_index import Job, SplitIndex

# The most that one task may send back, which bounds memory however many candidates there are.
RESULT_BYTES = 32 * 2**20


class RecipeSet:
    """A study's recipes, and what has been learnt of their fits. Plans of the same candidates share one.

    `crashers` have ended a process. `suspects` were on a worker when it was lost, and have not finished
    anywhere since.
    """

    def __init__(self, sharing: SharingPlan, prints: Fingerprints) -> None:
        self.sharing, self.prints = sharing, prints
        self.crashers: set[int] = set()
        self.suspects: set[int] = set()
        self._latest: dict[int, float] = {}
        self._seconds_by_kind: dict[str, float] = {}
        self._fits_by_kind: Counter[str] = Counter()

    @cached_property
    def pickled(self) -> PickledPlan:
        return PickledPlan(self.sharing, self.prints)

    def kind(self, group: FitGroup) -> str:
        return self.sharing.entries[group[0]].kind

    def learn(self, seconds: dict[int, float]) -> None:
        self._latest.update(seconds)
        for recipe, taken in seconds.items():
            kind = self.sharing.entries[recipe].kind
            self._seconds_by_kind[kind] = self._seconds_by_kind.get(kind, 0.0) + taken
            self._fits_by_kind[kind] += 1

    def mean_seconds(self, kind: str) -> float | None:
        fits = self._fits_by_kind[kind]
        return self._seconds_by_kind[kind] / fits if fits else None

    def seconds(self, group: FitGroup) -> float | None:
        """What the group took last time, or else what its kind of estimator takes."""
        each = self._latest.get(group[0]) or self.mean_seconds(self.kind(group))
        return None if each is None else each * len(group)


class RunnablePlan:
    """Workers score by `loss`, if it is given. `like` is another plan of the very same candidates."""

    def __init__(
        self,
        index: SplitIndex,
        prints: Fingerprints,
        share: bool,
        loss: Loss | None,
        like: "RunnablePlan | None" = None,
    ) -> None:
        self.index, self.share, self.loss, self.token = index, share, loss, uuid.uuid4().hex
        self.recipes: RecipeSet = (
            like.recipes if like else RecipeSet(plan_sharing(index, prints, share), prints)
        )
        self.workload = make_workload(index, self.recipes.sharing)

    def result_bytes(self, train: int) -> int:
        """For one recipe, at most."""
        rows = sum(map(len, self.index.training_sets[train].tests))
        return 8 * max(rows, 1) * (1 + 2 * self.index.table.truth.class_count)

    def groups(self, job: Job) -> list[FitGroup]:
        most = max(1, RESULT_BYTES // self.result_bytes(job.train))
        return self.recipes.sharing.groups(job.recipes.tolist(), job.models, most)
