"""A training set's rows, as they are after some steps of a pipeline."""

import copy
import time
import traceback
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.data.table import Table
from riskgraph.fitting.menu import Menu
from riskgraph.fitting.seeding import Chance, Template, restore_chance, save_chance, seed_chance
from riskgraph.fitting.surroundings import take_warning
from riskgraph.planning.block import Failure, Status
from riskgraph.planning.layout import TrainingRows


@dataclass(frozen=True, eq=False)
class Stage:
    """Shared between fits, so estimators get copies. `seconds` is one fit's part of the time it took."""

    positions: np.ndarray
    X: Any
    y: Any
    tests: list[Any]
    seed: int
    chance: Chance
    fitted: tuple[Any, ...] = ()
    seconds: float = 0.0
    warning: str = ""
    failure: Failure | None = None


def cut(table: Table, rows: TrainingRows, kernel: bool = False) -> Stage:
    positions = rows.train.positions()
    columns = positions if kernel else None
    tests = [table.features(test.positions(), columns) for test in rows.tests]
    y = None if table.y is None else table.y[positions]
    return Stage(positions, table.features(positions, columns), y, tests, rows.seed, seed_chance(rows.seed))


def advance(menu: Menu, stage: Stage, step: int) -> Stage:
    """Fits one transformer as a pipeline would."""
    if stage.failure is not None:
        return stage
    started = time.perf_counter()
    restore_chance(stage.chance)
    try:
        transformer = fresh(menu, menu.transformers[step], stage.seed)
        X, y = copied(stage.X), copied(stage.y)
        if hasattr(transformer, "fit_transform"):
            X = transformer.fit_transform(X, y)
        else:
            X = transformer.fit(X, y).transform(X)
        chance = save_chance()
        tests = [transformer.transform(copied(test)) for test in stage.tests]
    except (Exception, SystemExit) as error:
        return replace(stage, X=None, tests=[], failure=failure_of(error))
    return replace(
        stage,
        X=X,
        tests=tests,
        chance=chance,
        fitted=(*stage.fitted, transformer),
        seconds=stage.seconds + (time.perf_counter() - started) / menu.step_users[step],
        warning=take_warning() or stage.warning,
    )


def fresh(menu: Menu, estimator: Any, seed: int) -> Any:
    if (template := menu.memory.get(id(estimator))) is None:
        template = menu.memory[id(estimator)] = Template(estimator)
    return template.copy(seed)


def copied(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        # The order in memory changes how sums round.
        return copy.deepcopy(values) if _holds_containers(values) else values.copy(order="K")
    if isinstance(values, pd.DataFrame):
        frame = values.copy()
        for place, kind in enumerate(values.dtypes):
            if kind == np.dtype(object) and _holds_containers(cells := values.iloc[:, place].to_numpy()):
                frame.isetitem(place, copy.deepcopy(cells))
        return frame
    return values.copy() if hasattr(values, "shape") and hasattr(values, "copy") else copy.deepcopy(values)


def _holds_containers(cells: np.ndarray) -> bool:
    """Whether there are cells, such as lists, that an estimator could change in place."""
    return cells.dtype == object and not all(map(pd.api.types.is_scalar, cells.flat))


def failure_of(error: BaseException) -> Failure:
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return Failure(Status.FAILED, text[:1000], "".join(traceback.format_exception(error))[-4000:])
