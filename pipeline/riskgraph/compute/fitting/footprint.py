"""What one fitted model costs to make, to keep and to ask."""

import logging
import math
import time
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from riskgraph.compute.fitting.surroundings import take_warning
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.features import copied
from riskgraph.describe.data.table import Table

TIMED_ROWS = 1000
# Fewer rows are timed if those would take longer, or hold more values.
_MOST_SECONDS, _MOST_CELLS = 1.0, 10_000_000
# The best of so many timings counts, if they take under so many seconds, or this share of the fit's.
_REPEATS, _REPEAT_SECONDS, _REPEAT_SHARE = 3, 0.03, 0.05


class Footprint(NamedTuple):
    """Of a whole pipeline. `predict_seconds` is for `TIMED_ROWS` rows, and `bytes` is of its pickle.

    What could not be measured is NaN.
    """

    predict_seconds: float = math.nan
    bytes: float = math.nan
    fit_seconds: float = math.nan


class InTurn(NamedTuple):
    """A learner behind its fitted pipeline steps."""

    steps: tuple[Any, ...]
    learner: Any

    def predict(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return getattr(self.learner, "predict_proba", self.learner.predict)(X)


def footprint_of(
    model: Any,
    fit_seconds: float,
    table: Table,
    rows: TrainingRows,
    takes_kernel: bool = False,
    size: int | None = None,
) -> Footprint:
    """It never raises, and no warning of its own is held against a fit. The `size` may be known already."""
    pickled = size or _pickled_size(model)
    spare = max(_REPEAT_SECONDS, _REPEAT_SHARE * fit_seconds)
    footprint = Footprint(_predict_seconds(model, table, rows, takes_kernel, spare), pickled, fit_seconds)
    take_warning()
    return footprint


class _ByteCounter:
    """A file that keeps nothing, since a model can be large."""

    count = 0

    def write(self, content: Any) -> None:
        self.count += memoryview(content).nbytes


def _pickled_size(model: Any) -> float:
    try:
        cloudpickle.dump(model, counter := _ByteCounter())
    except Exception as error:
        logging.getLogger("riskgraph").info("A model has no size, since it cannot be pickled: %r", error)
        return math.nan
    return counter.count


def _predict_seconds(model: Any, table: Table, rows: TrainingRows, takes_kernel: bool, spare: float) -> float:
    """Every model gets as many rows at once, repeated if need be, or overheads would count unevenly."""
    known = (rows.tests[0] if rows.tests else rows.train).part(0, TIMED_ROWS).positions()
    columns = table.order[rows.train.positions()] if takes_kernel else None
    method = "predict_proba" if "predict_proba" in table.kind.methods else table.kind.methods[0]

    def seconds(count: int) -> float:
        X, started = copied(table.source.take(np.resize(known, count), columns)), time.perf_counter()
        getattr(model, method if hasattr(model, method) else table.kind.methods[0])(X)
        return time.perf_counter() - started

    try:
        few, some = seconds(TIMED_ROWS // 100), seconds(TIMED_ROWS // 10)
        if 10 * (some - few) > _MOST_SECONDS or table.source.cells / len(table) * TIMED_ROWS > _MOST_CELLS:
            return 10 * some
        times = [seconds(TIMED_ROWS)]
        while len(times) < _REPEATS and sum(times) < spare:
            times.append(seconds(TIMED_ROWS))
    except (Exception, SystemExit) as error:
        logging.getLogger("riskgraph").info("A model could not be timed: %s", type(error).__name__)
        return math.nan
    return min(times)
