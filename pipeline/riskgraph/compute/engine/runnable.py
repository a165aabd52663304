"""A plan as an executor needs it: what to send to a worker, and what its fits have cost so far."""

import uuid
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from riskgraph.compute.fitting.pickled_plan import PickledPlan
from riskgraph.compute.fitting.sharing import FitGroup, SharingPlan, plan_sharing
from riskgraph.compute.fitting.workload import Workload, make_workload
from riskgraph.compute.planning.split_index import Job, SplitIndex
from riskgraph.credentials import secrets_of
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.recipe import Recipe

# The most that one task may send back, which bounds memory however many candidates there are.
RESULT_BYTES = 32 * 2**20


class RecipeSet:
    """A study's recipes, and what has been learnt of their fits. Plans of the same candidates share one.

    `crashers` have ended a process. `suspects` were on a worker when it was lost, and have not finished
    anywhere since. Recipes that appear during a run start with what is known of the `earlier` ones' times.
    """

    def __init__(
        self, sharing: SharingPlan, prints: Fingerprints, earlier: "RecipeSet | None" = None
    ) -> None:
        self.sharing, self.prints = sharing, prints
        self.crashers: set[int] = set()
        self.suspects: set[int] = set()
        self._secrets: dict[int, list[str]] = {}
        self._latest: dict[int, float] = {}
        self._seconds_by_kind: dict[str, float] = earlier._seconds_by_kind if earlier else {}
        self._fits_by_kind: Counter[str] = earlier._fits_by_kind if earlier else Counter()
        self._study: str = earlier._study if earlier else uuid.uuid4().hex

    @cached_property
    def pickled(self) -> PickledPlan:
        return PickledPlan(self.sharing, self.prints, self._study)

    def secrets(self, recipe: int) -> list[str]:
        """Those among its settings, which its errors and warnings may quote."""
        if recipe not in self._secrets:
            own = self.sharing.entries[recipe].recipe
            self._secrets[recipe] = secrets_of([own.estimator, own.arguments])
        return self._secrets[recipe]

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
    """Some of a plan's recipes on its splits. Workers score by `loss`, if it is given.

    `first` is that of the plan's first recipes, if these appeared later. `holders` gives the worker where a
    curve's training is paused, by the training set and the recipe.
    """

    def __init__(
        self,
        index: SplitIndex,
        recipes: RecipeSet,
        share: bool,
        loss: Loss | None,
        first: "RunnablePlan | None" = None,
    ) -> None:
        self.index, self.recipes, self.share, self.loss = index, recipes, share, loss
        self.token = uuid.uuid4().hex
        self.workload: Workload = make_workload(
            index, recipes.sharing, first.workload.paused if first else None
        )
        self.holders: dict[tuple[int, int], str] = first.holders if first else {}

    def followed_by(self, recipes: Mapping[int, Recipe]) -> "RunnablePlan":
        prints = self.recipes.prints
        later = RecipeSet(plan_sharing(recipes, prints, self.share), prints, self.recipes)
        return RunnablePlan(self.index, later, self.share, self.loss, self)

    def holder(self, job: Job, group: FitGroup) -> str | None:
        """The worker that can do the group without training from the start, if there is one."""
        if not self.holders or group[0] in job.models:
            return None
        iteration = self.recipes.sharing.entries[group[0]].recipe.iteration
        return self.holders.get((job.train, group[0] if iteration is None else iteration.curve))

    def result_bytes(self, train: int) -> int:
        """For one recipe, at most."""
        rows = sum(map(len, self.index.training_sets[train].tests))
        return 8 * max(rows, 1) * (1 + 2 * self.index.table.truth.class_count)

    def groups(self, job: Job) -> list[FitGroup]:
        most = max(1, RESULT_BYTES // self.result_bytes(job.train))
        return self.recipes.sharing.groups(job.recipes.tolist(), job.models, most)
