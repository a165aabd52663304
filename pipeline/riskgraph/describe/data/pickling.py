"""Pickles of rows that a fit in another thread may be reading."""

import io
from collections.abc import Callable
from typing import Any

import cloudpickle

from riskgraph.estimators.inputs.frames import is_polars


def pickled_rows(value: Any, buffer_callback: Callable[[Any], bool] | None = None) -> bytes:
    _CloningPickler(file := io.BytesIO(), protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


class _CloningPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # To pickle a frame, polars waits for its readers while it holds the GIL, which they need to finish.
        # A clone shares the data, but has a lock of its own.
        if is_polars(value) or is_polars(value, "Series"):
            return value.clone().__reduce_ex__(5)
        return super().reducer_override(value)
