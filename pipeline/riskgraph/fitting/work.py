"""Works through the units of one training set, fitting each shared step once."""

from typing import NamedTuple

from riskgraph.data.table import Table
from riskgraph.fitting.closed_form import from_closed_form, leaves_one_out
from riskgraph.fitting.fits import Fit, fit_unit
from riskgraph.fitting.job_result import JobResult
from riskgraph.fitting.prepared_rows import PreparedRows, advance, cut
from riskgraph.fitting.sharing import FitGroup, SharingPlan
from riskgraph.losses.outputs import Outputs
from riskgraph.planning.split_index import TrainingRows

# The stages before any step: the rows as they are, and as a precomputed kernel.
ROWS, KERNEL = -1, -2


class Piece(NamedTuple):
    """Some units of a job. `models` are the recipes whose fitted model is wanted."""

    train: int
    units: list[FitGroup]
    models: frozenset[int]


def stages_of(sharing: SharingPlan, unit: FitGroup) -> tuple[int, ...]:
    entry = sharing.entries[unit[0]]
    return (KERNEL if entry.recipe.takes_kernel else ROWS, *entry.steps)


class Work:
    """`stages` are those computed elsewhere. Others are held only while consecutive units use them."""

    def __init__(
        self, table: Table, sharing: SharingPlan, rows: TrainingRows, stages: dict[int, PreparedRows]
    ) -> None:
        self._table, self._menu, self._rows, self._given = table, sharing, rows, stages
        self._own: dict[int, PreparedRows] = {}
        self._leaves_one_out = sharing.leaves_one_out and leaves_one_out(table, rows)

    def fit(self, unit: FitGroup, keep: bool) -> list[Fit]:
        fits = []
        if self._leaves_one_out and not keep:
            fits = from_closed_form(self._table, self._menu, self._rows, unit)
            unit = tuple(sorted(set(unit) - {fit.recipe for fit in fits}))
        if unit:
            fits += fit_unit(self._table, self._menu, self._rows, self._stage(unit), unit, keep)
        return fits

    def _stage(self, unit: FitGroup) -> PreparedRows:
        root, *steps = path = stages_of(self._menu, unit)
        if path[-1] in self._given:
            return self._given[path[-1]]
        own = self._own = {step: prepared for step, prepared in self._own.items() if step in path}
        prepared = own[root] = own.get(root) or cut(self._table, self._rows, kernel=root == KERNEL)
        for step in steps:
            prepared = own[step] = own.get(step) or advance(self._menu, prepared, step)
        return prepared


def as_block(train: int, fits: list[Fit]) -> JobResult:
    sound = [fit for fit in fits if fit.failure is None]
    return JobResult(
        train,
        recipes=[fit.recipe for fit in sound],
        outputs=[Outputs.join(parts, axis=0) for parts in zip(*(fit.outputs for fit in sound), strict=True)],
        seconds={fit.recipe: fit.seconds for fit in fits},
        failures={fit.recipe: fit.failure for fit in fits if fit.failure is not None},
        warnings={fit.recipe: fit.warning for fit in sound if fit.warning},
        by_path={fit.recipe for fit in sound if fit.by_path},
        models={fit.recipe: fit.model for fit in sound if fit.model is not None},
    )
