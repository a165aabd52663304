"""A study's data and menu, and their copies on a cluster."""

import uuid
from dataclasses import replace
from functools import cached_property
from typing import Any

from riskgraph.fitting.pickled_plan import PickledPlan
from riskgraph.fitting.sharing import FitGroup, SharingPlan, plan_sharing
from riskgraph.fitting.workload import make_workload
from riskgraph.models.fingerprint import Fingerprints
from riskgraph.planning.split_index import Job, SplitIndex

# The most that one unit may send back, which bounds memory however many candidates there are.
RESULT_BYTES = 32 * 2**20


class Repertoire:
    """A menu, and what has been learnt of its fits. Studies of the same candidates may share one."""

    def __init__(self, sharing: SharingPlan, prints: Fingerprints) -> None:
        self.sharing, self.prints = sharing, prints
        self.crashers: set[int] = set()
        self._seconds: dict[int | str, float] = {}

    @cached_property
    def sealed(self) -> PickledPlan:
        return PickledPlan(self.sharing, self.prints)

    def learn(self, seconds: dict[int, float]) -> None:
        self._seconds.update(seconds)  # type: ignore[arg-type]
        for recipe, taken in seconds.items():
            self._seconds[self.sharing.entries[recipe].kind] = taken

    def seconds(self, unit: FitGroup) -> float:
        """What the unit took last time, or else one of its kind; infinite before any."""
        each = self._seconds.get(unit[0])
        if each is None:
            each = self._seconds.get(self.sharing.entries[unit[0]].kind, float("inf"))
        return each * len(unit)


class Workload:
    def __init__(
        self, index: SplitIndex, prints: Fingerprints, share: bool, like: "Workload | None" = None
    ) -> None:
        self.index, self.share, self.token = index, share, uuid.uuid4().hex
        table = index.table
        self.repertoire: Repertoire = (
            like.repertoire if like else Repertoire(plan_sharing(index, prints, share), prints)
        )
        self.whole = make_workload(index, self.repertoire.sharing)
        self.all_but_features: Any = replace(self.whole, table=replace(table, X=None), sharing=None)

    def result_bytes(self, train: int) -> int:
        """For one recipe, at most."""
        rows = sum(map(len, self.index.training_sets[train].tests))
        return 8 * max(rows, 1) * (1 + 2 * self.index.table.truth.class_count)

    def units(self, job: Job) -> list[FitGroup]:
        most = max(1, RESULT_BYTES // self.result_bytes(job.train))
        return self.repertoire.sharing.groups(job.recipes.tolist(), job.models, most)
