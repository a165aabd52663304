"""What is known so far of a plan's fits."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from riskgraph.driver.spool import Spool
from riskgraph.fitting.job_result import JobResult
from riskgraph.losses.base import Loss
from riskgraph.losses.outputs import Outputs
from riskgraph.planning.split_index import Job, SplitIndex
from riskgraph.planning.status import Counts, Failure, Status


class Ledger:
    """Arrays have a row for each training set or split of the index, and a column for each recipe."""

    def __init__(self, index: SplitIndex, losses: tuple[Loss, ...]) -> None:
        self.index, self.losses = index, losses
        shape = len(index.training_sets), len(index.recipes)
        self.status = np.zeros(shape, dtype=np.int8)
        self.by_path = np.zeros(shape, dtype=bool)
        self.path_errors: dict[int, str] = {}
        self.seconds = np.full(shape, np.nan, dtype=np.float32)
        self.risks = np.full((len(index.splits), shape[1]), np.nan)
        self.has_failed = np.zeros(shape[1], dtype=bool)
        self.failures: dict[tuple[int, int], Failure] = {}
        self.warnings: dict[int, Counter[str]] = {}
        self.models: dict[tuple[int, int], bytes] = {}
        self._spool = Spool(len(index.splits), shape[1], index.table.truth)
        self._demanding = [loss for loss in losses if loss.facts.needs != "prediction"]

    def close(self) -> None:
        self._spool.close()

    @property
    def counts(self) -> Counts:
        _, computed, reused, *failed = np.bincount(self.status.ravel(), minlength=len(Status)).tolist()
        return Counts(computed + reused + sum(failed), computed, reused, sum(failed))

    def jobs(
        self, wanted: Iterable[tuple[list[int], np.ndarray]], model: tuple[int, int] | None = None
    ) -> list[Job]:
        """What is left to do of (training sets, recipes) pairs, and of one fit whose model is wanted."""
        needed = np.zeros(self.status.shape, dtype=bool)
        for trains, recipes in wanted:
            needed[np.array(trains, dtype=np.intp)[:, None], recipes] = True
        needed &= self.status == Status.NOT_RUN
        models: dict[int, frozenset[int]] = {}
        if model is not None and model not in self.models and model not in self.failures:
            needed[model] = True
            models[model[0]] = frozenset([model[1]])
        return [
            Job(train, np.flatnonzero(needed[train]), models.get(train, frozenset()))
            for train in np.flatnonzero(needed.any(axis=1)).tolist()
        ]

    def enter(self, result: JobResult) -> None:
        recipes = np.array(result.recipes, dtype=np.intp)
        self.by_path[result.train, list(result.by_path)] = True
        for test, outputs in enumerate(result.outputs):
            self.enter_outputs(result.train, test, recipes, outputs, result.risks)
        self.settle(result.train, recipes, Status.COMPUTED, result.warnings)
        self.seconds[result.train, list(result.seconds)] = list(result.seconds.values())
        if result.path_errors and not result.failures:  # otherwise the path only met a candidate's own error
            self.path_errors |= result.path_errors
        for recipe, failure in result.failures.items():
            self._fail(result.train, recipe, failure)
        self.models.update({(result.train, recipe): model for recipe, model in result.models.items()})

    def enter_outputs(
        self, train: int, test: int, recipes: np.ndarray, outputs: Outputs, risks: dict[int, np.ndarray]
    ) -> None:
        """`risks` holds those that a worker has computed already, by the split's number."""
        truth = self.index.table.truth
        for loss in self._demanding:
            if not (usable := loss.can_score(truth, outputs)).all():
                error = (
                    f"It gave no {loss.facts.needs} values, or NaN, and the loss {loss.name!r} needs them."
                )
                for recipe in recipes[~usable].tolist():
                    self._fail(train, recipe, Failure(Status.FAILED, error))
        for number in self.index.training_sets[train].split_numbers:
            split = self.index.splits[number]
            if split.test == test:
                scored = outputs[:, : len(split.rows)]
                if number in risks:
                    self.risks[number, recipes] = risks[number]
                elif split.is_scored:
                    self.risks[number, recipes] = self.losses[0].risks(
                        truth.take(split.rows.positions()), scored
                    )
                if split.is_kept:
                    self._spool.put(number, recipes, scored)

    def settle(self, train: int, recipes: np.ndarray, status: Status, warnings: dict[int, str]) -> None:
        """Records fits whose outputs have all been entered."""
        fresh = recipes[self.status[train, recipes] == Status.NOT_RUN]
        self.status[train, fresh] = status
        for recipe, warning in warnings.items():
            self.warnings.setdefault(recipe, Counter())[warning] += 1

    def outputs(self, split_numbers: np.ndarray, recipes: np.ndarray) -> Outputs:
        """The splits' outputs end to end. `recipes` is shaped (column,), or (split, column); −1 is none."""
        parts = []
        for number, wanted in zip(
            split_numbers.tolist(),
            np.broadcast_to(recipes, (len(split_numbers), recipes.shape[-1])),
            strict=True,
        ):
            split = self.index.splits[number]
            if self.failures:
                wanted = np.where(self.status[split.train, wanted] >= Status.FAILED, -1, wanted)
            parts.append(self._spool.get(number, wanted, len(split.rows)))
        return Outputs.join(parts, axis=1)

    def output_mask(self, split_numbers: np.ndarray) -> int:
        return self._spool.output_mask(split_numbers)

    def _fail(self, train: int, recipe: int, failure: Failure) -> None:
        self.status[train, recipe], self.has_failed[recipe] = failure.status, True
        self.failures[train, recipe] = failure
