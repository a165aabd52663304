"""What is known so far of a plan's fits: their status, risks and outputs."""

import os
import tempfile
from collections.abc import Collection, Sequence

import numpy as np

from riskgraph.compute.fitting.result import FitResult, PackedOutputs, score, unpacked
from riskgraph.compute.planning.split_index import SplitIndex, TrainingRows
from riskgraph.compute.planning.status import Counts, Failure, Status
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs, packed_type
from riskgraph.describe.models.recipe import Recipe

_SPOOLED_IN_MEMORY = 64 * 2**20


class Ledger:
    """Every result is entered here, whether an executor made it or the cache had it.

    Arrays have a row for each training set or split of the index, and a column for each of the `recipes`,
    a list that may grow. On the `smaller` training sets of a halving, a fit that raises has no risk, but
    has not failed.
    """

    def __init__(
        self, index: SplitIndex, recipes: list[Recipe], losses: tuple[Loss, ...], smaller: Collection[int]
    ) -> None:
        self.index, self.losses, self._recipes, self._smaller = index, losses, recipes, smaller
        shape = len(index.training_sets), 0
        self.status = np.zeros(shape, dtype=np.int8)
        self.by_path = np.zeros(shape, dtype=bool)
        self.seconds = np.full(shape, np.nan, dtype=np.float32)
        self.risks = np.full((len(index.splits), 0), np.nan)
        # Of a curve, `risks` has the lowest. These count its steps, and hold them by split and recipe.
        self.steps = np.zeros(shape, dtype=np.int32)
        self.curves: dict[tuple[int, int], np.ndarray] = {}
        # By training set and recipe.
        self.failures: dict[tuple[int, int], Failure] = {}
        self.models: dict[tuple[int, int], bytes | str] = {}
        # Maps a recipe to itself, or one iteration to the recipe of its whole curve. What follows is filed
        # under that number.
        self.setting_recipes = np.zeros(0, dtype=np.intp)
        self.has_failed = np.zeros(0, dtype=bool)
        self.warnings: dict[int, set[str]] = {}
        self.path_errors: dict[int, str] = {}
        self.uncached: dict[int, str] = {}
        self._spool = _Spool(len(index.splits), index.table.truth)

    def close(self) -> None:
        self._spool.file.close()

    @property
    def counts(self) -> Counts:
        _, computed, reused, *failed = np.bincount(self.status.ravel(), minlength=len(Status)).tolist()
        return Counts(computed + reused + sum(failed), computed, reused, sum(failed))

    def widen(self) -> None:
        """Makes room for the recipes that are new."""
        known = len(self.has_failed)
        if not (new := self._recipes[known:]):
            return
        width = len(self._recipes)
        self.status, self.by_path = widened(self.status, width), widened(self.by_path, width)
        self.seconds, self.risks = widened(self.seconds, width, np.nan), widened(self.risks, width, np.nan)
        self.steps, self.has_failed = widened(self.steps, width), widened(self.has_failed, width)
        own = [each.iteration.curve if each.iteration else n for n, each in enumerate(new, known)]
        self.setting_recipes = np.append(self.setting_recipes, own)
        self._spool.widen(width)

    def enter(self, results: Sequence[FitResult]) -> None:
        """All are of one training set. Those that no worker has scored are scored here."""
        train = results[0].train
        rows, recipes = self.index.training_rows(train), np.array([result.recipe for result in results])
        score(results, rows, self.index.table.truth, self.losses[0])
        self._enter_risks(rows, [result for result in results if result.risks is not None])
        self._enter_outputs(train, [result for result in results if result.outputs])
        for result, setting in zip(results, self.setting_recipes[recipes].tolist(), strict=True):
            if result.failure is not None:
                self._fail(train, result.recipe, result.failure)
            if result.model is not None:
                self.models[train, result.recipe] = result.model
            if result.warning:
                self.warnings.setdefault(setting, set()).add(result.warning)
            if result.path_error:
                self.path_errors[setting] = result.path_error
            if result.uncached:
                self.uncached[setting] = result.uncached
        self.seconds[train, recipes] = [result.seconds for result in results]
        self.by_path[train, recipes] |= np.array([result.by_path for result in results])
        # The results of one job come all from the cache, or all from an executor.
        fresh = recipes[self.status[train, recipes] == Status.NOT_RUN]
        self.status[train, fresh] = Status.REUSED if results[0].is_reused else Status.COMPUTED

    def outputs(self, split_numbers: np.ndarray, recipes: np.ndarray) -> Outputs:
        """The splits' outputs end to end. `recipes` is shaped (column,), or (split, column); −1 is none."""
        by_split, parts = np.broadcast_to(recipes, (len(split_numbers), recipes.shape[-1])), []
        for number, wanted in zip(split_numbers.tolist(), by_split, strict=True):
            split = self.index.splits[number]
            if self.failures:
                wanted = np.where(self.status[split.train, wanted] >= Status.FAILED, -1, wanted)
            outputs = self._spool.get(number, wanted, split.test_size)
            parts.append(outputs if split.test_size == len(split.rows) else outputs[:, : len(split.rows)])
        return Outputs.join(parts, axis=1)

    def output_mask(self, split_numbers: np.ndarray) -> int:
        """The outputs that some recipe has in some of `split_numbers`, coded as `Outputs.pack` does."""
        return int(np.bitwise_or.reduce(self._spool.masks[split_numbers], axis=None))

    def failures_in_order(self, recipe_of: np.ndarray) -> list[tuple[tuple[int, int], Failure]]:
        """By candidate and then training set, whatever order the recipes appeared in."""
        first_user = {recipe: number for number, recipe in reversed(list(enumerate(recipe_of.tolist())))}
        return sorted(
            self.failures.items(), key=lambda item: (first_user[self.setting_recipes[item[0][1]]], item[0][0])
        )

    def _enter_risks(self, rows: TrainingRows, results: list[FitResult]) -> None:
        if not results:
            return
        numbers, lowest = [number for number, _, _ in rows.scored], []
        for result in results:
            risks = result.risks
            assert risks is not None
            if self._recipes[result.recipe].curve is not None:
                self.steps[rows.number, result.recipe] = risks.shape[1]
                self.curves |= {(n, result.recipe): own for n, own in zip(numbers, risks, strict=True)}
                risks = np.fmin.reduce(risks[..., :1], axis=1, keepdims=True)
            lowest.append(risks)
        recipes = [result.recipe for result in results]
        self.risks[np.array(numbers)[:, None], recipes] = np.concatenate(lowest, axis=1)[..., 0]

    def _enter_outputs(self, train: int, results: list[FitResult]) -> None:
        """Spools those that are needed later, and fails the fits that lack one that a loss needs."""
        if not results:
            return
        training_set, truth = self.index.training_sets[train], self.index.table.truth
        recipes = np.array([result.recipe for result in results])
        demanding = [loss for loss in self.losses if loss.facts.needs != "prediction"]
        for rows, test in training_set.tests.items() if demanding else ():
            outputs = unpacked([result.outputs[test] for result in results], len(rows), truth)
            for loss in demanding:
                error = (
                    f"It gave no {loss.facts.needs} values, or NaN, and the loss {loss.name!r} needs them."
                )
                for recipe in recipes[~loss.can_score(truth, outputs)].tolist():
                    self._fail(train, recipe, Failure(Status.FAILED, error))
        for number in training_set.split_numbers:
            if (split := self.index.splits[number]).is_kept:
                self._spool.put(number, recipes, [result.outputs[split.test] for result in results])

    def _fail(self, train: int, recipe: int, failure: Failure) -> None:
        is_first, setting = self.status[train, recipe] == Status.NOT_RUN, int(self.setting_recipes[recipe])
        if is_first and train in self._smaller and failure.status == Status.FAILED:
            self.status[train, recipe] = Status.COMPUTED
            warning = f"On a share of the rows, it failed with {failure.error[:200]}"
            self.warnings.setdefault(setting, set()).add(warning)
        else:
            self.status[train, recipe], self.failures[train, recipe] = failure.status, failure
            self.has_failed[[recipe, setting]] = True


def widened(array: np.ndarray, width: int, empty: float = 0) -> np.ndarray:
    more = np.full((*array.shape[:-1], width - array.shape[-1]), empty, array.dtype)
    return np.concatenate([array, more], axis=-1)


class _Spool:
    """Outputs that are needed later, by split and recipe. They go to a temporary file once they are many."""

    def __init__(self, splits: int, truth: Truth) -> None:
        self.file = tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY)  # noqa: SIM115
        self.masks = np.zeros((splits, 0), dtype=np.int8)
        self._offsets = np.zeros((splits, 0), dtype=np.int64)
        self._truth = truth

    def widen(self, width: int) -> None:
        self._offsets, self.masks = widened(self._offsets, width, -1), widened(self.masks, width)

    def put(self, split_number: int, recipes: np.ndarray, packed: list[PackedOutputs]) -> None:
        offsets = [self.file.seek(0, os.SEEK_END)]
        for _, content in packed:
            offsets.append(offsets[-1] + self.file.write(content))
        self._offsets[split_number, recipes] = offsets[:-1]
        self.masks[split_number, recipes] = [mask for mask, _ in packed]

    def get(self, split_number: int, recipes: np.ndarray, rows: int) -> Outputs:
        """Absent for a recipe of −1, and for one that has no outputs here. Neighbours are read together."""
        offsets = np.where(recipes < 0, -1, self._offsets[split_number, recipes]).tolist()
        masks = self.masks[split_number, recipes].tolist()
        truth, parts, first = self._truth, [], 0
        while first < len(offsets):
            if offsets[first] < 0:
                parts.append(Outputs.absent(1, rows, truth.task))
                first += 1
                continue
            size, stop = packed_type(masks[first], rows, truth).itemsize, first + 1
            while stop < len(offsets) and (offsets[stop], masks[stop]) == (
                offsets[stop - 1] + size,
                masks[first],
            ):
                stop += 1
            self.file.seek(offsets[first])
            parts.append(
                Outputs.from_packed(masks[first], self.file.read(size * (stop - first)), rows, truth)
            )
            first = stop
        return Outputs.join(parts, axis=0)
