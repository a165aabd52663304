"""Fits each group of recipes on a training set in the quickest way that is exact."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from functools import partial

from riskgraph.compute.fitting.curves.curve import answer_from_curve, fit_curve
from riskgraph.compute.fitting.fits import fit_across_splits, fit_by_path, fit_plainly, path_error, withhold
from riskgraph.compute.fitting.paused import most_bytes
from riskgraph.compute.fitting.prepared_rows import KERNEL, ROWS, PreparedRows, advance, cut
from riskgraph.compute.fitting.result import FitResult, TestTruths
from riskgraph.compute.fitting.sharing import FitGroup, RecipeSteps
from riskgraph.compute.fitting.surroundings import take_warning
from riskgraph.compute.fitting.workload import Extent, Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.features import is_large
from riskgraph.describe.models.keying.reach import with_files_of
from riskgraph.describe.models.keying.watching import watching


class Fitter:
    """Fits groups of recipes on one training set, and each pipeline step that they share only once.

    `given` holds rows that were prepared elsewhere, by their last step. Those that it prepares itself are
    held only while consecutive groups use them. Those of a large table wait among the paused fits for the
    thread's next task.
    """

    def __init__(self, workload: Workload, rows: TrainingRows, given: dict[int, PreparedRows]) -> None:
        self._workload, self._rows, self._given = workload, rows, given
        self._truths = TestTruths(rows, workload.table.truth)
        self._own: dict[int, PreparedRows] = {}
        self._outputs: dict[Hashable, PreparedRows] = {}

    def fit(self, group: FitGroup, keep_model: bool, extent: Extent) -> list[FitResult]:
        """A recipe that asks for a curve is a group of its own."""
        if time.time() > extent.limit.until:
            return [FitResult(self._rows.number, recipe, 0.0, is_late=True) for recipe in group]
        workload, source = self._workload, self._workload.table.source
        # A family's recipes differ in one value, so the first stands for all.
        entry = workload.sharing.entries[group[0]]
        own = entry.recipe.reach
        reach = own and workload.memo.once(own, lambda: with_files_of(own, source))
        with watching(reach) as reads:
            if entry.recipe.curve is not None:
                prepare = partial(self._prepared, group)
                results = [fit_curve(workload, self._rows, group[0], extent, prepare)]
            elif keep_model:
                # The searches have ended, and no fit needs more memory than this one.
                if is_large(source.cells) and 8 * source.cells > most_bytes():
                    workload.paused.make_room()
                results = self._fit_plainly(group, extent, keep_model=True)
            elif extent.only_measures:
                results = self._fit_plainly(group, extent, keep_model=False)
            else:
                results = self._fit_by_shortcuts(group, extent)
            if given := self._given.get(_steps(entry)[-1]):
                reads |= given.reads
            for output in self._outputs.values():  # an earlier task may have made it
                reads |= output.reads
        for result in results:
            result.reads = reads
        return results

    def _fit_by_shortcuts(self, group: FitGroup, extent: Extent) -> list[FitResult]:
        """Tries each shortcut in turn, and calls the estimator's own `fit` for the recipes that are left.

        The shortcuts are a paused fit, and then shared paths, which compute several recipes at once: first
        those that span training sets, and then that of this one.
        """
        workload, rows = self._workload, self._rows
        entry, raised = workload.sharing.entries[group[0]], ""
        iterations = (recipe for recipe in group if workload.sharing.entries[recipe].recipe.iteration)
        answered = (answer_from_curve(workload, rows, each, each in extent.measured) for each in iterations)
        results = {each.recipe: withhold(workload, self._truths, extent, each) for each in answered if each}

        def left() -> FitGroup:
            return tuple(recipe for recipe in group if recipe not in results)

        def try_path(kind: type, fit: Callable[[FitGroup], Iterable[FitResult]]) -> None:
            nonlocal raised
            try:
                results.update((each.recipe, each) for each in fit(left()))
            except Exception as error:
                raised = path_error(kind, error)
                take_warning()

        # A path would read the test rows as they are in the table, or hold all the shuffles at once.
        if entry.family is not None and not rows.has_shuffles:
            has_several = len(workload.sharing.families[entry.family].values) > 1
            # One fit in all has nothing to share, and would have to be made again to be measured.
            is_alone = not has_several and workload.overview and len(workload.overview.training_sizes) == 1
            is_plain = rows.is_pilot or (is_alone and extent.measured)
            for kind in () if is_plain else workload.cross_split_paths.get(entry.family, ()):
                if left():
                    try_path(kind, partial(fit_across_splits, workload, rows, extent, kind))
            if left() and has_several and (prepared := self._prepared(group)).failure is None:
                try_path(type(entry.path), partial(fit_by_path, workload, rows, extent, prepared))
        found = [*results.values(), *self._fit_plainly(left(), extent, keep_model=False)]
        # If a plain fit fails too, the path only met a candidate's own error.
        if raised and not any(result.failure for result in found):
            for result in found:
                result.path_error = raised
        return found

    def _fit_plainly(self, group: FitGroup, extent: Extent, keep_model: bool) -> list[FitResult]:
        if not group:
            return []
        prepared, rows = self._prepared(group), self._rows
        if prepared.failure is not None:
            return [
                FitResult(rows.number, each, prepared.seconds, failure=prepared.failure) for each in group
            ]
        results = (fit_plainly(self._workload, rows, prepared, n, keep_model, None, extent) for n in group)
        return [withhold(self._workload, self._truths, extent, each) for each in results]

    def _prepared(self, group: FitGroup) -> PreparedRows:
        first, *later = steps = _steps(self._workload.sharing.entries[group[0]])
        if steps[-1] in self._given:
            return self._given[steps[-1]]
        if is_large(self._workload.table.source.cells):
            return self._prepared_of_large_table(first, later)
        own = self._own = {step: prepared for step, prepared in self._own.items() if step in steps}
        prepared = own[first] = own.get(first) or cut(self._workload.table, self._rows, first)
        for step in later:
            prepared = own[step] = own.get(step) or advance(self._workload.sharing, prepared, step)
        return prepared

    def _prepared_of_large_table(self, first: int, steps: list[int]) -> PreparedRows:
        """It keeps the last step's output, and an earlier one only if other recipes branch from it."""
        workload, sharing, slot = self._workload, self._workload.sharing, ("steps", threading.get_ident())
        keys = [(self._rows.number, sharing.step_keys[step]) for step in steps]
        # What is of no use here is let go before any rows are cut.
        self._outputs |= workload.paused.take(slot) or {}
        kept = self._outputs = {key: self._outputs[key] for key in keys if key in self._outputs}
        done = max((place + 1 for place, key in enumerate(keys) if key in kept), default=0)
        prepared = kept[keys[done - 1]] if done else cut(workload.table, self._rows, first)
        for place in range(done, len(steps)):
            prepared = advance(sharing, prepared, steps[place])
            is_last = place + 1 == len(steps)
            if is_last or sharing.step_users[steps[place]] > sharing.step_users[steps[place + 1]]:
                kept[keys[place]] = prepared
        if kept and prepared.failure is None:
            workload.paused.keep(slot, kept, sum(each.size for each in kept.values()))
        return prepared


def steps_before(workload: Workload, group: FitGroup) -> tuple[int, ...]:
    """The steps that prepare a group's rows, of which the first cuts them from the table.

    An executor may run these as tasks of their own. A group that is likely to be served without
    prepared rows has only the first, and prepares its own if need be. So has any group of a large table,
    where each step's output is too much to hold for long or to move.
    """
    entry = workload.sharing.entries[group[0]]
    prepares_own = entry.family in workload.cross_split_paths or is_large(workload.table.source.cells)
    return _steps(entry)[: 1 if prepares_own else None]


def _steps(entry: RecipeSteps) -> tuple[int, ...]:
    return (KERNEL if entry.recipe.takes_kernel else ROWS, *entry.steps)
