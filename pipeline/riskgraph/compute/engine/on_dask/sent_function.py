"""A function that holds a fitted model, on its way to workers that must answer as this process would."""

import contextlib
import weakref
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from distributed import get_worker

from riskgraph.compute.engine.on_dask.on_worker import unpack
from riskgraph.compute.engine.on_dask.workers import own_difference
from riskgraph.compute.fitting.pickling import Packed, PickledSharing, pack
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.errors import RunError

_HOLD_SECONDS = 60
_arrived: weakref.WeakValueDictionary[str, PickledSharing] = weakref.WeakValueDictionary()


def code_of(model: Any) -> Fingerprints:
    """The libraries and the user's code that a model is made of."""
    prints = Fingerprints(portable=True)
    prints.of(model)
    return prints


def packed_function(function: Callable[..., Any], code: Fingerprints) -> Packed:
    return pack(PickledSharing(SimpleNamespace(function=function, study_token=""), code))


def opened_function(packed: Packed) -> Callable[..., Any]:
    """It is loaded once in each process, and only under the sender's versions of the libraries."""
    sent = unpack(packed)
    sent = _arrived.setdefault(sent.token, sent)
    if difference := own_difference(sent.libraries):
        raise RunError(
            f"A worker has {difference}, so its predictions could differ. Install the same versions on the "
            "workers, and restart them."
        )
    with contextlib.suppress(ValueError):  # Dask's own threads are no worker
        # Dask drops a worker's copy whenever no task there needs it, as between two partitions.
        loop = get_worker().loop
        loop.add_callback(loop.call_later, _HOLD_SECONDS, lambda: sent)
    return sent.open().function


def loaded_once(function: Callable[[Any], Any], model: Any) -> Callable[[Any], Any]:
    """The same function, for code that unpickles it anew for each partition."""
    return partial(_call, packed_function(function, code_of(model)))


def _call(packed: Packed, argument: Any) -> Any:
    return opened_function(packed)(argument)
