"""The functions that are the nodes of the Dask graph."""

import pickle
import time
from dataclasses import replace
from typing import Any, NamedTuple

import psutil
from distributed import get_worker

from riskgraph.fitting.fitter import Fitter
from riskgraph.fitting.isolation import Isolated
from riskgraph.fitting.job_result import JobResult
from riskgraph.fitting.pickled_plan import PickledPlan
from riskgraph.fitting.prepared_rows import PreparedRows, advance, cut
from riskgraph.fitting.surroundings import surroundings
from riskgraph.planning.split_index import TrainingRows

# A task hands back what it has after this long, so that a wrong guess of its cost loses little.
PATIENCE = 1.0


class Parcel:
    """Keeps Dask from looking inside a value, or taking a list of texts for many values."""

    def __init__(self, value: Any, token: str = "") -> None:
        self.value, self.token = value, token


class Piece(NamedTuple):
    train: int
    units: list[tuple[int, ...]]
    models: frozenset[int]


class Batch(NamedTuple):
    """Each piece comes with its rows, or with None if they were scattered.

    `steps` names the stages that the first piece is given.
    """

    pieces: list[tuple[Piece, TrainingRows | None]]
    steps: list[int]
    isolated: bool
    timeout: float | None


def split(features: Parcel, rest: Parcel, sharing: PickledPlan, rows: Parcel, root: int) -> PreparedRows:
    with surroundings(sharing.open()):
        return cut(_table(features, rest).table, rows.value, root)


def transform(sharing: PickledPlan, prepared: PreparedRows, step: int) -> PreparedRows:
    with surroundings(sharing.open()):
        return advance(sharing.open(), prepared, step)


def fit(
    features: Parcel, rest: Parcel, sharing: PickledPlan, pickled: bytes, large: Parcel, *stages: PreparedRows
) -> bytes:
    """A block for each piece that was begun, pickled."""
    batch: Batch = pickle.loads(pickled)
    table = _table(features, rest)
    if batch.isolated:
        memory = _memory_left()
        blocks = _work(
            batch, large, lambda rows: Isolated(table, rest.token, sharing, rows, batch.timeout, memory)
        )
    else:
        opened, given = sharing.open(), dict(zip(batch.steps, stages, strict=True))
        with surroundings(opened):
            blocks = _work(batch, large, lambda rows: Fitter(replace(table, sharing=opened), rows, given))
    return pickle.dumps(blocks, protocol=5)


def _work(batch: Batch, large: Parcel, begin: Any) -> list[JobResult]:
    deadline = time.monotonic() + PATIENCE
    blocks: list[JobResult] = []
    for piece, rows in batch.pieces:
        work = begin(rows or large.value)
        fits: list[JobResult] = []
        for unit in piece.units:
            fits.append(work.fit(unit, unit[0] in piece.models))
            # Stopping inside a piece gives up the steps that its remaining units would have shared.
            if time.monotonic() > deadline + PATIENCE:
                break
        blocks.append(JobResult.join(fits))
        if time.monotonic() > deadline:
            break
    return blocks


def _table(features: Parcel, rest: Parcel) -> Any:
    return replace(rest.value, table=replace(rest.value.table, X=features.value))


def _memory_left() -> float:
    """A nanny watches only its worker, so a child is held to the same limit here."""
    limit = get_worker().memory_manager.memory_limit
    return float(limit or 0.8 * psutil.virtual_memory().total)
