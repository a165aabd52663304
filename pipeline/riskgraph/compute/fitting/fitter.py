"""Fits groups of recipes on one training set, and each pipeline step that they share only once."""

from functools import partial

from riskgraph.compute.fitting.cross_split_fits import fit_across_splits
from riskgraph.compute.fitting.curves.curve import answer_from_curve, fit_curve
from riskgraph.compute.fitting.fits import fit_by_path, fit_plainly
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.fitting.prepared_rows import KERNEL, ROWS, PreparedRows, advance, cut
from riskgraph.compute.fitting.sharing import FitGroup, RecipeSteps
from riskgraph.compute.fitting.workload import Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.models.keying.reach import with_files_of
from riskgraph.describe.models.keying.watching import watching


def steps_before(workload: Workload, group: FitGroup) -> tuple[int, ...]:
    """The steps that prepare a group's rows, of which the first cuts them from the table.

    An executor may run these as tasks of their own. A group that is likely to be served without
    prepared rows has only the first, and prepares its own if need be.
    """
    entry = workload.sharing.entries[group[0]]
    return _steps(entry)[: 1 if entry.family in workload.cross_split_paths else None]


def _steps(entry: RecipeSteps) -> tuple[int, ...]:
    return (KERNEL if entry.recipe.takes_kernel else ROWS, *entry.steps)


class Fitter:
    """`given` holds rows that were prepared elsewhere, by their last step.

    Those that it prepares itself are held only while consecutive groups use them.
    """

    def __init__(self, workload: Workload, rows: TrainingRows, given: dict[int, PreparedRows]) -> None:
        self._workload, self._rows, self._given = workload, rows, given
        self._own: dict[int, PreparedRows] = {}

    def fit(self, group: FitGroup, keep_model: bool, steps: int = 1) -> JobResult:
        """From paused fits, by the paths that span training sets, by this set's path, and plainly the rest.

        A recipe that asks for a curve is a group of its own, and gets at least so many `steps`.
        """
        entries, X = self._workload.sharing.entries, self._workload.table.X
        # A family's recipes differ in one value, so the first stands for all.
        reach = entries[group[0]].recipe.reach
        with watching(reach and self._workload.memo.once(reach, partial(with_files_of, reach, X))) as reads:
            result = self._fit(group, keep_model, steps)
            if given := self._given.get(_steps(entries[group[0]])[-1]):
                reads |= given.reads
        result.reads = dict.fromkeys(group, reads) if reads else {}
        return result

    def _fit(self, group: FitGroup, keep_model: bool, steps: int) -> JobResult:
        workload, rows = self._workload, self._rows
        if workload.sharing.entries[group[0]].recipe.curve is not None:
            return fit_curve(workload, rows, group[0], steps, lambda: self._prepared(group))
        answered = () if keep_model else (answer_from_curve(workload, rows, recipe) for recipe in group)
        parts = [part for part in answered if part is not None]

        def left() -> FitGroup:
            return tuple(recipe for recipe in group if not any(recipe in part.seconds for part in parts))

        # A path would read the test rows as they are in the table, or hold all the shuffles at once.
        family = None if keep_model or rows.has_shuffles else workload.sharing.entries[group[0]].family
        for path in () if family is None else workload.cross_split_paths.get(family, ()):
            if recipes := left():
                parts.append(fit_across_splits(workload, rows, path, recipes))
        if left():
            prepared = self._prepared(group)
            if prepared.failure is not None:
                parts.append(JobResult.failed(rows.number, left(), prepared.failure, prepared.seconds))
            elif family is not None and len(workload.sharing.families[family].values) > 1:
                parts.append(fit_by_path(workload, rows, prepared, left()))
            parts += [fit_plainly(workload, rows, prepared, recipe, keep_model) for recipe in left()]
        return JobResult.join(parts)

    def _prepared(self, group: FitGroup) -> PreparedRows:
        first, *later = steps = _steps(self._workload.sharing.entries[group[0]])
        if steps[-1] in self._given:
            return self._given[steps[-1]]
        own = self._own = {step: prepared for step, prepared in self._own.items() if step in steps}
        prepared = own[first] = own.get(first) or cut(self._workload.table, self._rows, first)
        for step in later:
            prepared = own[step] = own.get(step) or advance(self._workload.sharing, prepared, step)
        return prepared
