"""Values as arrays of bytes, which Dask can measure, move and spill without any of our libraries."""

import pickle
import threading
import weakref
from typing import Any

import numpy as np

from riskgraph.describe.data.pickling import pickled_rows

# The pickle, and then each of its large buffers, which is not copied.
Packed = tuple[np.ndarray, ...]

_SMALL_BUFFER = 2**16
_unpacked: dict[int, Any] = {}
_unpacking = threading.Lock()


def pack(value: Any) -> Packed:
    buffers: list[Any] = []

    def is_kept_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALL_BUFFER:
            return True
        buffers.append(buffer.raw())
        return False

    head: Any = pickled_rows(value, is_kept_inside)
    return tuple(np.frombuffer(part, np.uint8) for part in (head, *buffers))


def unpack(packed: Packed) -> Any:
    """The same object each time, for as long as the worker holds these arrays."""
    head, *buffers = packed
    with _unpacking:
        if id(head) not in _unpacked:
            _unpacked[id(head)] = pickle.loads(head.data, buffers=buffers)
            weakref.finalize(head, _unpacked.pop, id(head))
        return _unpacked[id(head)]
