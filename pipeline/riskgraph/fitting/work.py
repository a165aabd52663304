"""Works through the units of one training set, fitting each shared step once."""

from typing import NamedTuple

from riskgraph.data.table import Table
from riskgraph.fitting.closed_form import from_closed_form, leaves_one_out
from riskgraph.fitting.fits import Fit, fit_unit
from riskgraph.fitting.menu import Menu, Unit
from riskgraph.fitting.stage import Stage, advance, cut
from riskgraph.losses.outputs import Outputs
from riskgraph.planning.block import Block
from riskgraph.planning.layout import TrainingRows

# The stages before any step: the rows as they are, and as a precomputed kernel.
ROWS, KERNEL = -1, -2


class Piece(NamedTuple):
    """Some units of a job. `models` are the recipes whose fitted model is wanted."""

    train: int
    units: list[Unit]
    models: frozenset[int]


def stages_of(menu: Menu, unit: Unit) -> tuple[int, ...]:
    entry = menu.entries[unit[0]]
    return (KERNEL if entry.recipe.takes_kernel else ROWS, *entry.steps)


class Work:
    """`stages` are those computed elsewhere. Others are held only while consecutive units use them."""

    def __init__(self, table: Table, menu: Menu, rows: TrainingRows, stages: dict[int, Stage]) -> None:
        self._table, self._menu, self._rows, self._given = table, menu, rows, stages
        self._own: dict[int, Stage] = {}
        self._leaves_one_out = menu.leaves_one_out and leaves_one_out(table, rows)

    def fit(self, unit: Unit, keep: bool) -> list[Fit]:
        fits = []
        if self._leaves_one_out and not keep:
            fits = from_closed_form(self._table, self._menu, self._rows, unit)
            unit = tuple(sorted(set(unit) - {fit.recipe for fit in fits}))
        if unit:
            fits += fit_unit(self._table, self._menu, self._rows, self._stage(unit), unit, keep)
        return fits

    def _stage(self, unit: Unit) -> Stage:
        root, *steps = path = stages_of(self._menu, unit)
        if path[-1] in self._given:
            return self._given[path[-1]]
        own = self._own = {step: stage for step, stage in self._own.items() if step in path}
        stage = own[root] = own.get(root) or cut(self._table, self._rows, kernel=root == KERNEL)
        for step in steps:
            stage = own[step] = own.get(step) or advance(self._menu, stage, step)
        return stage


def as_block(train: int, fits: list[Fit]) -> Block:
    sound = [fit for fit in fits if fit.failure is None]
    return Block(
        train,
        recipes=[fit.recipe for fit in sound],
        outputs=[Outputs.join(parts, axis=0) for parts in zip(*(fit.outputs for fit in sound), strict=True)],
        seconds={fit.recipe: fit.seconds for fit in fits},
        failures={fit.recipe: fit.failure for fit in fits if fit.failure is not None},
        warnings={fit.recipe: fit.warning for fit in sound if fit.warning},
        by_path={fit.recipe for fit in sound if fit.by_path},
        models={fit.recipe: fit.model for fit in sound if fit.model is not None},
    )
