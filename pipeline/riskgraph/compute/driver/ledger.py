"""What is known so far of a plan's fits."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from riskgraph.compute.driver.spool import Spool
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.status import Counts, Failure, Status
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.models.recipe import Recipe


class Ledger:
    """Arrays have a row for each training set or split of the index, and a column for each recipe.

    `curves` holds risks by step and loss, for a split and a recipe; `steps` counts them, and `risks` has
    the lowest. An iteration's failures and warnings are held against its curve, which `setting_recipes`
    gives. On the `smaller` training sets of a halving, a fit that raises has no risk, but has not failed.
    """

    def __init__(self, index: SplitIndex, losses: tuple[Loss, ...], smaller: Collection[int] = ()) -> None:
        self.index, self.losses, self._smaller = index, losses, smaller
        shape = len(index.training_sets), 0
        self.setting_recipes = np.zeros(0, dtype=np.intp)
        self.curves: dict[tuple[int, int], np.ndarray] = {}
        self.steps = np.zeros(shape, dtype=np.int32)
        self.status = np.zeros(shape, dtype=np.int8)
        self.by_path = np.zeros(shape, dtype=bool)
        self.path_errors: dict[int, str] = {}
        self.uncached: dict[int, str] = {}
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

    def widen(self, recipes: list[Recipe]) -> None:
        """Makes room for those of all the `recipes` that are new."""
        known = len(self.has_failed)
        if not (new := recipes[known:]):
            return

        def wider(array: np.ndarray, empty: float = 0) -> np.ndarray:
            return np.concatenate(
                [array, np.full((*array.shape[:-1], len(new)), empty, array.dtype)], axis=-1
            )

        self.status, self.by_path, self.steps = wider(self.status), wider(self.by_path), wider(self.steps)
        self.seconds, self.risks = wider(self.seconds, np.nan), wider(self.risks, np.nan)
        self.has_failed = wider(self.has_failed)
        own = [each.iteration.curve if each.iteration else n for n, each in enumerate(new, known)]
        self.setting_recipes = np.append(self.setting_recipes, own)
        self._spool.widen(len(new))

    def enter(self, result: JobResult) -> None:
        recipes = np.array(result.recipes, dtype=np.intp)
        self.by_path[result.train, list(result.by_path)] = True
        for test, outputs in enumerate(result.outputs):
            self.enter_outputs(result.train, test, recipes, outputs, result.risks)
        for recipe, risks in result.curves.items():
            self.enter_curve(result.train, recipe, risks)
        fitted = np.array([*result.recipes, *result.curves], dtype=np.intp)
        self.settle(result.train, fitted, Status.COMPUTED, result.warnings)
        self.seconds[result.train, list(result.seconds)] = list(result.seconds.values())
        if result.path_errors and not result.failures:  # otherwise the path only met a candidate's own error
            self.path_errors |= {int(self.setting_recipes[r]): text for r, text in result.path_errors.items()}
        self.uncached |= {int(self.setting_recipes[r]): text for r, text in result.uncached.items()}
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

    def keep(self, split_number: int, recipe: int, outputs: Outputs) -> None:
        """Outputs that no fit made, such as a blend's."""
        self._spool.put(split_number, np.array([recipe]), outputs)

    def enter_curve(self, train: int, recipe: int, risks: dict[int, np.ndarray]) -> None:
        """`risks` are by the number of each of the training set's scored splits."""
        self.steps[train, recipe] = min(map(len, risks.values()))
        for number, curve in risks.items():
            self.curves[number, recipe], self.risks[number, recipe] = curve, np.fmin.reduce(curve[:, 0])

    def settle(self, train: int, recipes: np.ndarray, status: Status, warnings: dict[int, str]) -> None:
        """Records fits whose outputs have all been entered."""
        fresh = recipes[self.status[train, recipes] == Status.NOT_RUN]
        self.status[train, fresh] = status
        for recipe, warning in warnings.items():
            self.warnings.setdefault(int(self.setting_recipes[recipe]), Counter())[warning] += 1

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

    def failures_in_order(self, recipe_of: np.ndarray) -> list[tuple[tuple[int, int], Failure]]:
        """By candidate and then training set, whatever order the recipes appeared in."""
        first_user = {recipe: number for number, recipe in reversed(list(enumerate(recipe_of.tolist())))}
        return sorted(
            self.failures.items(), key=lambda item: (first_user[self.setting_recipes[item[0][1]]], item[0][0])
        )

    def output_mask(self, split_numbers: np.ndarray) -> int:
        return self._spool.output_mask(split_numbers)

    def _fail(self, train: int, recipe: int, failure: Failure) -> None:
        is_first = self.status[train, recipe] == Status.NOT_RUN
        if is_first and train in self._smaller and failure.status == Status.FAILED:
            warning = f"On a share of the rows, it failed with {failure.error[:200]}"
            self.settle(train, np.array([recipe]), Status.COMPUTED, {recipe: warning})
            return
        self.status[train, recipe], self.failures[train, recipe] = failure.status, failure
        self.has_failed[[recipe, self.setting_recipes[recipe]]] = True
