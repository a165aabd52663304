"""The winners of a run's `estimate` splits, unfitted, so that they can be fitted there again.

A store gets them only by the names of their classes and functions, and never the user's code, secrets or
further tables. Where that will not do, the process that made the run remembers them for a while.
"""

import io
import logging
import pickle
from collections import deque
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.compute.driver.deriving import Learnt
from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.outcome import Source, recipes_of_model
from riskgraph.credentials import secrets_of
from riskgraph.describe.models.recipe import if_picklable
from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter

_GROUP = "split_winners"
_MOST_RECIPES, _MOST_BYTES = 300, 32 * 2**20
# Each run's id, and the pickle that its store did not get.
_remembered: deque[tuple[str, bytes]] = deque(maxlen=20)


def write_split_winners(writer: RunWriter, done: FittedPlan) -> None:
    """As plain containers, so that a later release can read them: see `read_split_winners`."""
    study, outer, outcome = done.plan.study, done.plan.outer, done.outcome
    assert outer is not None
    everyone: list[Source] = [each.recipe for each in study.candidates.all]
    rows = [everyone] if outcome is None else outcome.sources[:-1]
    used = sorted({recipe for row in rows for source in row for recipe in recipes_of_model(source)})
    if len(used) > _MOST_RECIPES:
        return
    places = {recipe: place for place, recipe in enumerate(used)}

    def plain(source: Source) -> Any:
        if not isinstance(source, Learnt):
            return None if source is None else places[source]
        needed = source.needed
        return source.model, {name: places[needed[name]] if name in needed else -1 for name in source.recipes}

    names = ("model", "estimator", "arguments", "row_arguments", "costs", "as_in_sklearn")
    recipes = [{name: getattr(study.candidates.recipes[each], name) for name in names} for each in used]
    winners = [list(map(plain, row)) for row in rows] * (len(outer.splits) if outcome is None else 1)
    content = {"recipes": recipes, "winners": winners}
    is_stored = writer.draft({}).location is not None
    if is_stored and all(map(_may_be_stored, recipes)):
        has_loss = _pickled(_without_secrets, study.losses[0]) is not None
        if storable := _pickled(_without_secrets, content | {"loss": study.losses[0] if has_loss else None}):
            _write(writer, storable)
            if has_loss:
                return
    if whole := _pickled(cloudpickle.dumps, content | {"loss": if_picklable(study.losses[0])}):
        if is_stored:
            _remembered.append((writer.id, whole))
        else:
            _write(writer, whole)


def read_split_winners(stored: StoredRun) -> dict[str, Any] | None:
    """It unpickles the `recipes`, the first `loss` or None, and the `winners` by split and column.

    A winner is a place among the recipes, a derived model with such a place for each member, or None.
    """
    from riskgraph.compute.fitting import unpickling  # reading a run needs none of its imports

    pickled = dict(_remembered).get(stored.attrs["run"])
    if pickled is None and _GROUP in stored:
        pickled = stored.groups[_GROUP].load("pickle").tobytes()
    return None if pickled is None else unpickling.loads(pickled)


def _may_be_stored(recipe: dict[str, Any]) -> bool:
    """An argument such as `eval_set` holds features."""
    return (
        all(each is None or np.isscalar(each) for each in recipe["arguments"].values())
        and all(getattr(each, "ndim", 1) == 1 for each in recipe["row_arguments"].values())
        and not secrets_of([recipe["estimator"], recipe["arguments"]])
    )


class _SecretRefuser(pickle.Pickler):
    """It meets the settings of every object, such as those of a loss deep inside a blend."""

    def persistent_id(self, value: Any) -> None:
        if isinstance(value, dict):
            settings = {
                name: each for name, each in value.items() if isinstance(each, str | bytes | int | dict)
            }
            if secrets_of(settings):
                raise pickle.PicklingError("it holds a secret")


def _without_secrets(value: Any) -> bytes:
    _SecretRefuser(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _pickled(dumps: Callable[[Any], bytes], value: Any) -> bytes | None:
    try:
        pickled = dumps(value)
    except Exception as error:
        logging.getLogger("riskgraph").info("%s cannot keep the splits' winners: %r", dumps.__name__, error)
        return None
    return pickled if len(pickled) <= _MOST_BYTES else None


def _write(writer: RunWriter, pickled: bytes) -> None:
    writer.group(_GROUP, {"pickle": ("byte", np.frombuffer(pickled, np.uint8))}, {})
