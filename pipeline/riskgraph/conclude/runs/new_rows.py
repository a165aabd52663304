"""Predictions for new rows: in memory, in partitions, or in files that are read as the training data was."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.interval_words import interval_cautions, interval_note
from riskgraph.conclude.inference.prediction_intervals import intervals_of
from riskgraph.conclude.runs.predictor import Doubts, Predictor, beyond_caution, carried_format
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.held_out import read_as_trained
from riskgraph.describe.data.lazy import is_lazy
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.parts import PartMap, map_here
from riskgraph.errors import InputError, listed, refuse
from riskgraph.estimators.inputs.spelling import check_units
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import Choice


class NewPredictions:
    """Makes a run's predictions, and gathers what the user should be told of them.

    `note` says what any intervals assume.
    """

    def __init__(self, run: RunContents, choice: Choice, interval: Any) -> None:
        intervals = [] if interval is None else intervals_of(run, choice.model, interval)
        self._metadata, self._predictor = run.metadata, Predictor(run, choice, intervals)
        self.note = interval_note(run, intervals) if intervals else None
        self._of_intervals = list(interval_cautions(run, intervals)) if intervals else []
        self._of_reading: list[str] = []
        self._doubts = Doubts()

    def cautions(self) -> list[str]:
        """What was inferred and what to distrust, in the rows so far."""
        return [*self._of_reading, *self._doubts.cautions(), *self._of_intervals]

    def of_rows(self, X: Any) -> Any:
        """A frame: Dask's for a Dask frame or array, and otherwise pandas'."""
        attrs = {"note": self.note} if self.note else {}
        if is_lazy(X) and not hasattr(X, "dims"):  # xarray's are arrays like any other
            from riskgraph.compute.engine.on_dask.lazy_frames import map_lazily, without_rows

            empty = self._predictor.empty_answer(without_rows(X))
            empty.attrs = attrs
            return map_lazily(partial(_with_warnings, self._predictor), self._predictor.model, X, empty)
        if not isinstance(X, Data):
            table, self._doubts = self._predictor(X)
        elif isinstance(source := read_as_trained(X, self._metadata)._source, Partitioned):
            table = self._of_partitions(source).reset_index(drop=True)
        else:
            table, self._doubts = self._predictor(source.take_all())
            table = table.reset_index(drop=True)
        table.attrs = attrs
        return table

    def _of_partitions(self, source: Partitioned) -> pd.DataFrame:
        """On the current client's cluster, if there is one."""
        from riskgraph.compute.engine.cluster import ThisProcess
        from riskgraph.compute.engine.connection import connected
        from riskgraph.compute.engine.executor import current_client
        from riskgraph.compute.engine.on_dask.sent_function import loaded_once

        self._predictor.empty_answer(source.empty)
        rows, tables, positions = np.arange(source.shape[0]), [], []
        with connected(current_client(None) or ThisProcess()):
            for own, (table, doubts) in source.pieces(loaded_once(self._predictor, self._predictor.model)):
                tables.append(table)
                positions.append(rows[own])
                self._doubts.add(doubts)
        return pd.concat(tables, ignore_index=True).take(np.argsort(np.concatenate(positions), kind="stable"))

    def of_file(
        self, path: str, id: str | None, file_format: dict[str, Any], client: Any, stack: ExitStack
    ) -> Iterator[pd.DataFrame]:
        """A partition at a time, on the cluster `client` if any. Rows have their ids, or numbers from 0."""
        from riskgraph.describe.reading.streaming.in_parts import open_new_rows

        columns, origin = self._metadata.columns, self._metadata.origin
        if columns is None:
            raise InputError(
                "predict needs a run on a table with named columns; this one's features had no names. "
                "Use rg.open(store).predict(X) in Python."
            )
        map_parts: PartMap = map_here
        if client is not None:
            from riskgraph.compute.engine.on_dask.in_order import ClusterMap

            map_parts = ClusterMap(client, self._predictor.model, stack)
        carried = carried_format(self._metadata)
        if origin.get("format", {}).get("header") is False:
            carried["header"] = False
        new = open_new_rows(path, columns, id or origin.get("id"), carried | file_format, map_parts)
        if id is not None and not new.has_ids:
            raise refuse("--id", "a column of the new rows", id, "Check its name.")
        how, units = new.how, origin.get("units", {})
        check_units(units, new.units, "the new rows")
        if bare := [name for name, unit in units.items() if unit == "%" and name not in new.units]:
            how = [*how, f"{listed(bare)} has no % as it had in training, so 0.05 is taken for 5%"]
        self._of_reading = [f"In the new rows, {'; '.join(how)}."] if how else []
        done = 0
        for table, doubts, ids in map_parts(partial(_with_ids, self._predictor, new.typed), new.parts, False):
            name, names = ("row", done + np.arange(len(table))) if ids is None else (str(ids.name), ids.array)
            table.insert(0, f"{name}_id" if name in table else name, names)
            self._doubts.add(doubts)
            done += len(table)
            yield table


def predict_rows(run: RunContents, choice: Choice, X: Any, interval: Any) -> tuple[Any, list[str]]:
    """The predictions, and what to distrust in them."""
    predictions = NewPredictions(run, choice, interval)
    return predictions.of_rows(X), predictions.cautions()


def _with_ids(predictor: Predictor, typed: Callable[[Any], Any], piece: Any) -> tuple[Any, ...]:
    X, ids = typed(piece)
    return *predictor(X), ids


def _with_warnings(predictor: Predictor, partition: Any) -> tuple[pd.DataFrame, list[str]]:
    """They are worded alike in every partition, so that Python shows each once."""
    table, doubts = predictor(partition)
    return table, [
        f"{name!r} has a value that training never had, and that is ignored: {listed(sorted(values)[:1])}. "
        "Check the spelling."
        for name, values in doubts.unseen_values.items()
    ] + [beyond_caution("Some predictions", sorted(each), *end) for end, each in doubts.beyond.items()]
