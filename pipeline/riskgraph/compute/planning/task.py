"""Settles whether a study is of classes, quantities or a density."""

import pandas as pd

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.targets import CLASSES, DENSITY, NUMBERS
from riskgraph.describe.losses.resolve import tasks_named_by
from riskgraph.describe.models.anatomy import task_of
from riskgraph.describe.models.search import Search
from riskgraph.errors import InputError
from riskgraph.notices import Notice

_FEW_VALUES = 10


def settle_task(data: Data, models: dict[str, Search], loss: object) -> tuple[str, list[Notice]]:
    """The name of the kind of target: as the data or the estimators state it, or else as it looks."""
    stated = {} if data.task is None else {data.task: "the data's task"}
    if data.y is None:
        stated = {DENSITY.name: "data with no target"}
    for name, model in models.items():
        if not isinstance(model.learner, str) and (task := task_of(model.learner)):
            stated.setdefault(task, f"models[{name!r}]")
    if data.y is not None and DENSITY.name in stated:
        raise InputError(
            f"{stated[DENSITY.name]} estimates a density, so the data must have no target; it has one. "
            "Leave the target out, or use models that predict it."
        )
    if len(stated) > 1:
        found = ", but ".join(f"{source} is for {task}" for task, source in stated.items())
        way_out = "Name the target" if data.y is None else "Use estimators of one kind"
        raise InputError(f"A study must have one task; {found}. {way_out}.")
    if stated or data.y is None:
        return next(iter(stated)), []
    if data.y.dtype.kind in "Ob" or data._has_categories or data.positive is not None:
        return CLASSES.name, []
    if len(by_loss := tasks_named_by(loss) - {DENSITY.name}) == 1:
        return by_loss.pop(), []
    distinct = len(pd.unique(data.y))
    if (data.y % 1).any() or distinct > 3 * _FEW_VALUES:
        return NUMBERS.name, []
    if distinct <= 2:
        return CLASSES.name, []
    task, other = CLASSES.name, NUMBERS.name
    if distinct > _FEW_VALUES:
        task, other = other, task
    message = (
        f"The target has {distinct} distinct whole numbers, which could be classes or quantities; the study "
        f"is one of {task}. Set the task to {other} if that is wrong, or to {task} to confirm it."
    )
    return task, [Notice("task_guessed", message)]
