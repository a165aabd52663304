"""What is known so far of a plan's fits: their status, risks and outputs."""

from collections.abc import Collection, Sequence

import numpy as np

from riskgraph.compute.driver.output_needs import OutputNeeds
from riskgraph.compute.driver.spool import Spool, widened
from riskgraph.compute.fitting.footprint import Footprint
from riskgraph.compute.fitting.result import (
    MASK,
    RISKS_ONLY,
    FitResult,
    TestTruths,
    offered,
    recorded_risks,
    score,
)
from riskgraph.compute.planning.budget import Limit
from riskgraph.compute.planning.split_index import SplitIndex, TrainingRows
from riskgraph.compute.planning.status import Counts, Failure, Status
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.models.anatomy import may_answer
from riskgraph.describe.models.recipe import Recipe


class Ledger:
    """Every result is entered here, whether an executor made it or the cache had it.

    Arrays have a row for each training set or split of the index, and a column for each of the `recipes`,
    a list that may grow. On the `smaller` training sets of a halving, a fit that raises has no risk, but
    has not failed. Of a pilot's fits only the times are entered.
    """

    def __init__(
        self,
        index: SplitIndex,
        recipes: list[Recipe],
        losses: tuple[Loss, ...],
        smaller: Collection[int],
        needs: OutputNeeds,
    ) -> None:
        self.index, self.losses, self.recipes, self._smaller = index, losses, recipes, smaller
        self.needs, shape = needs, (len(index.training_sets), 0)
        self.status = np.zeros(shape, dtype=np.int8)
        self.by_path = np.zeros(shape, dtype=bool)
        # Whether outputs are wanted on a split where most are withheld, and have yet to come.
        self.lacks_outputs = np.zeros(shape, dtype=bool)
        # Whether a fit was not made, or a curve not taken further, since its limit had passed.
        self.is_late = np.zeros(shape, dtype=bool)
        self.seconds = np.full(shape, np.nan, dtype=np.float32)
        self.risks = np.full((len(index.splits), 0), np.nan)
        # Of a curve, `risks` has the lowest. These count its steps, and hold them by split and recipe.
        self.steps = np.zeros(shape, dtype=np.int32)
        self.curves: dict[tuple[int, int], np.ndarray] = {}
        # By training set and recipe.
        self.failures: dict[tuple[int, int], Failure] = {}
        self.models: dict[tuple[int, int], bytes | str] = {}
        self.footprints: dict[tuple[int, int], Footprint] = {}
        # The fits that are being made again only for their footprints. Nothing else of them is entered.
        self.remade: set[tuple[int, int]] = set()
        # The winners' recipes, whose footprints are wanted, or None if the study is to have none.
        self.measured: set[int] | None = None
        # Maps a recipe to itself, or one iteration to the recipe of its whole curve. What follows is filed
        # under that number.
        self.setting_recipes = np.zeros(0, dtype=np.intp)
        self.has_failed = np.zeros(0, dtype=bool)
        self.warnings: dict[int, set[str]] = {}
        self.path_errors: dict[int, str] = {}
        self.uncached: dict[int, str] = {}
        # By split and recipe, the risk by each loss, and any losses of the rows.
        self._recorded: dict[tuple[int, int], np.ndarray] = {}
        self._spool = Spool(len(index.splits), index.table.truth, needs.is_large)

    def close(self) -> None:
        self._spool.file.close()

    @property
    def counts(self) -> Counts:
        _, computed, reused, *failed = np.bincount(self.status.ravel(), minlength=len(Status)).tolist()
        return Counts(computed + reused + sum(failed), computed, reused, sum(failed))

    def widen(self) -> None:
        """Makes room for the recipes that are new."""
        known = len(self.has_failed)
        if not (new := self.recipes[known:]):
            return
        width = len(self.recipes)
        self.status, self.by_path = widened(self.status, width), widened(self.by_path, width)
        self.seconds, self.risks = widened(self.seconds, width, np.nan), widened(self.risks, width, np.nan)
        self.steps, self.has_failed = widened(self.steps, width), widened(self.has_failed, width)
        self.lacks_outputs, self.is_late = widened(self.lacks_outputs, width), widened(self.is_late, width)
        own = [each.iteration.curve if each.iteration else n for n, each in enumerate(new, known)]
        self.setting_recipes = np.append(self.setting_recipes, own)
        self._spool.widen(width)

    def want_outputs(self, split_number: int, recipes: list[int]) -> None:
        """From now on, a request for one of these fits is answered only once its outputs there are in."""
        if split_number in self.needs.withheld:
            self.widen()
            self.needs.want(split_number, recipes)
            train = self.index.splits[split_number].train
            self.lacks_outputs[train, recipes] |= ~self._spool.has(split_number, np.array(recipes, np.intp))

    def enter(self, results: Sequence[FitResult]) -> None:
        """All are of one training set. Those that no worker has scored are scored here."""
        train = results[0].train
        self.footprints |= {(train, each.recipe): each.footprint for each in results if each.footprint}
        if remade := self.remade and self.remade & {(train, each.recipe) for each in results}:
            self.remade -= remade
            results = [each for each in results if (train, each.recipe) not in remade]
        self.is_late[train, [each.recipe for each in results]] = [each.is_late for each in results]
        if not (results := [each for each in results if not each.is_late]):
            return
        rows, recipes = self.index.training_rows(train), np.array([result.recipe for result in results])
        if rows.is_pilot:
            self.status[train, recipes] = Status.COMPUTED
            self.seconds[train, recipes] = [
                np.nan if each.failure and each.failure.status == Status.FAILED else each.seconds
                for each in results
            ]
            return
        truths = TestTruths(rows, self.index.table.truth)
        score(results, truths, self.losses[0], singly=self.needs.is_large)
        self._enter_risks(rows, [result for result in results if result.risks is not None])
        self.lacks_outputs[train, recipes] = False
        self._enter_outputs(truths, [result for result in results if result.outputs])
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

    def can_go_on(self, trains: np.ndarray, recipes: np.ndarray, limit: Limit) -> np.ndarray:
        """Whether each curve has time left. One from the cache would start afresh, and so needs far more."""
        cells, sizes = np.ix_(trains, recipes), [[len(self.index.training_sets[t].rows)] for t in trains]
        needed = self.seconds[cells] * np.where(self.status[cells] == Status.REUSED, 1.5, 1.01)
        return ~(needed >= limit.seconds_a_row * np.array(sizes))

    def keep_only(self, settings: np.ndarray) -> None:
        """Forgets the pilots' fits, and those of all but these settings' recipes, which a budget gave up."""
        self.widen()
        is_kept = np.isin(self.setting_recipes, settings)
        self.status[self.index.pilots], self.status[:, ~is_kept] = Status.NOT_RUN, Status.NOT_RUN
        self.failures = {fit: failure for fit, failure in self.failures.items() if is_kept[fit[1]]}

    def outputs(self, split_numbers: np.ndarray, recipes: np.ndarray) -> Outputs:
        """The splits' outputs end to end. `recipes` is shaped (column,), or (split, column); −1 is none."""
        splits = [self.index.splits[number] for number in split_numbers.tolist()]
        by_split, truth = self._unless_failed(split_numbers, recipes), self.index.table.truth
        for number, wanted in zip(split_numbers.tolist(), by_split, strict=True):
            assert number not in self.needs.withheld or self._spool.has(number, wanted[wanted >= 0]).all()
        if len(splits) == 1:
            return self._spool.get(split_numbers[0], by_split[0], splits[0].test_size)[
                :, : len(splits[0].rows)
            ]
        # Filled split by split, since joining them would hold everything twice.
        codes = self._spool.codes[split_numbers[:, None], by_split][by_split >= 0]
        mask, rows = int(np.bitwise_or.reduce(codes)) & MASK, sum(len(split.rows) for split in splits)
        joined, start = Outputs.blank(mask, by_split.shape[1], rows, truth), 0
        for number, split, wanted in zip(split_numbers.tolist(), splits, by_split, strict=True):
            size = len(split.rows)
            for name, values in self._spool.get(number, wanted, split.test_size).items():
                getattr(joined, name)[:, start : start + size] = values[:, :size]
            start += size
        return joined

    def recorded_risks(self, split_numbers: np.ndarray, recipes: np.ndarray) -> np.ndarray:
        """Shaped (loss, split, column), on splits that are recorded. `recipes` is as for `outputs`."""
        by_split, none = self._unless_failed(split_numbers, recipes), np.full((len(self.losses), 1), np.nan)
        risks = [
            [self._recorded.get((number, recipe), none)[:, 0] for recipe in wanted]
            for number, wanted in zip(split_numbers.tolist(), by_split.tolist(), strict=True)
        ]
        return np.moveaxis(np.array(risks), -1, 0)

    def recorded_row_losses(self, split_numbers: np.ndarray, recipes: np.ndarray) -> np.ndarray:
        """Shaped (loss, column, row), on splits that are recorded by row, end to end."""
        parts = []
        for number, wanted in zip(
            split_numbers.tolist(), self._unless_failed(split_numbers, recipes), strict=True
        ):
            none = np.full((len(self.losses), 1 + len(self.index.splits[number].rows)), np.nan)
            parts.append(
                np.stack([self._recorded.get((number, each), none)[:, 1:] for each in wanted.tolist()], 1)
            )
        return np.concatenate(parts, axis=-1)

    def output_mask(self, split_numbers: np.ndarray) -> int:
        """The outputs that some recipe has in some of `split_numbers`, coded as `Outputs.pack` does."""
        return int(np.bitwise_or.reduce(self._spool.codes[split_numbers], axis=None)) & MASK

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
            if self.recipes[result.recipe].curve is not None:
                # One that had to start afresh may have been stopped sooner.
                if risks.shape[1] < self.steps[rows.number, result.recipe]:
                    risks = np.array([self.curves[number, result.recipe] for number in numbers])
                self.steps[rows.number, result.recipe] = risks.shape[1]
                self.curves |= {(n, result.recipe): own for n, own in zip(numbers, risks, strict=True)}
                risks = np.fmin.reduce(risks[..., :1], axis=1, keepdims=True)
            lowest.append(risks)
        recipes = [result.recipe for result in results]
        self.risks[np.array(numbers)[:, None], recipes] = np.concatenate(lowest, axis=1)[..., 0]

    def _unless_failed(self, split_numbers: np.ndarray, recipes: np.ndarray) -> np.ndarray:
        """The recipes by split and column, with −1 for those whose fit there failed."""
        by_split = np.broadcast_to(recipes, (len(split_numbers), recipes.shape[-1]))
        if not self.failures:
            return by_split
        trains = np.array([self.index.splits[number].train for number in split_numbers.tolist()])
        return np.where(self.status[trains[:, None], by_split] >= Status.FAILED, -1, by_split)

    def _enter_outputs(self, truths: TestTruths, results: list[FitResult]) -> None:
        """Spools those that are needed later, and fails the fits that lack one that a loss needs."""
        if not results:
            return
        rows, train, truth = truths.rows, truths.rows.number, truths.whole
        recipes = np.array([result.recipe for result in results])
        demanding = [loss for loss in self.losses if loss.facts.needs not in ("prediction", "order")]
        for test, tested in enumerate(rows.tests) if demanding else ():
            offers = offered([result.outputs[test] for result in results], len(tested), truth)
            # An estimator with no probabilities is refused, unless it is calibrated.
            if self.needs.calibrates:
                kind, has_scores = truth.kind, offers["decision"] | (truth.horizons is not None)
                has_none = [
                    not may_answer(kind, self.recipes[r].estimator, kind.methods[1:2]) for r in recipes
                ]
                offers["probability"] |= has_scores & has_none
            for loss in demanding:
                error = (
                    f"It gave no {loss.facts.needs} values, or NaN, and the loss {loss.name!r} needs them."
                )
                for recipe in recipes[~loss.is_served(offers.__getitem__)].tolist():
                    self._fail(train, recipe, Failure(Status.FAILED, error))
        withheld = self.needs.of_training_set(train)
        for number in self.index.training_sets[train].split_numbers:
            if not (split := self.index.splits[number]).is_kept:
                continue
            packed = {result.recipe: result.outputs[split.test] for result in results}
            for result in results if number in self.needs.recorded else ():
                if self.status[train, result.recipe] < Status.FAILED:
                    self._recorded[number, result.recipe] = recorded_risks(
                        result.to_score(split.test), truths, split.test, self.losses, withheld.by_row
                    )
            if number in self.needs.withheld:
                # Outputs may have been wanted only since the job was given out.
                wanted = [recipe for recipe in packed if not withheld.covers(recipe, split.test)]
                self.lacks_outputs[train, [each for each in wanted if packed[each][0] & RISKS_ONLY]] = True
                packed = {recipe: own for recipe, own in packed.items() if not own[0] & RISKS_ONLY}
            self._spool.put(number, packed)

    def _fail(self, train: int, recipe: int, failure: Failure) -> None:
        is_first, setting = self.status[train, recipe] == Status.NOT_RUN, int(self.setting_recipes[recipe])
        if is_first and train in self._smaller and failure.status == Status.FAILED:
            self.status[train, recipe] = Status.COMPUTED
            warning = f"On a share of the rows, it failed with {failure.error[:200]}"
            self.warnings.setdefault(setting, set()).add(warning)
        else:
            self.status[train, recipe], self.failures[train, recipe] = failure.status, failure
            self.has_failed[[recipe, setting]] = True
