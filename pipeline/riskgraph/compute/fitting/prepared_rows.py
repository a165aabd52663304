"""A training set's rows, as they are after some steps of a pipeline."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.fitting.copying import given_to, scaling_in_place
from riskgraph.compute.fitting.paths.common import is_exactly
from riskgraph.compute.fitting.paths.feature_scores import FeatureScoring, fit_selector
from riskgraph.compute.fitting.result import failure_of
from riskgraph.compute.fitting.sharing import SharingPlan
from riskgraph.compute.fitting.surroundings import (
    RngState,
    Template,
    get_rng_state,
    seed_rng,
    set_rng_state,
    take_warning,
)
from riskgraph.compute.fitting.uncut import Uncut, bytes_held, to_change
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.compute.planning.status import Failure
from riskgraph.describe.data.features import copied, is_large
from riskgraph.describe.data.rows import ShuffledRows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.keying.reads import Reads
from riskgraph.describe.models.keying.watching import watching

# The steps that come before any transformer: cutting the rows as they are, or from a precomputed kernel.
ROWS, KERNEL = -1, -2


@dataclass(frozen=True, eq=False)
class PreparedRows:
    """A training set and its test sets, ready for the next step of a pipeline.

    Fits share them, and `X` or any of `tests` may be `Uncut`, so estimators get them by `given_to`.
    `seconds` is one fit's part of the time that they took, and `fit_seconds` all that the steps took to fit.
    `feature_scores` are there only between a `FeatureScoring` and the selector after it.
    """

    positions: np.ndarray
    X: Any
    y: Any
    tests: list[Any]
    seed: int
    rng_state: RngState
    fitted: tuple[Any, ...] = ()
    seconds: float = 0.0
    fit_seconds: float = 0.0
    warning: str = ""
    failure: Failure | None = None
    feature_scores: Any = None
    y_is_column: bool = False
    # Whether the `fitted` steps must stay with the rows, wherever those go, for a model to be measured.
    is_measured: bool = False
    reads: Reads = field(default_factory=dict)

    def as_given(self, y: Any) -> Any:
        """These rows' targets or their codes, in the shape that the user gave, on which a model may rely."""
        return y[:, None] if self.y_is_column else y

    @property
    def size(self) -> int:
        """About the bytes that it holds. A fitted step may keep rows, as an imputer by neighbours does."""
        kept = (each for step in self.fitted for each in getattr(step, "__dict__", {}).values())
        arrays = [each for each in (self.positions, self.y, *kept) if isinstance(each, np.ndarray)]
        return 0 if self.failure else bytes_held(self.X, *self.tests, *arrays)


def cut(table: Table, rows: TrainingRows, first_step: int) -> PreparedRows:
    """A large table's rows are left uncut. So are shuffled test sets, which may be hundreds of copies."""
    source, positions = table.source, rows.train.positions()
    columns = table.order[positions] if first_step == KERNEL else None
    waits = is_large(source.cells)
    X = Uncut(source, rows.train, columns) if waits else source.take(positions, columns)
    tests = [
        Uncut(source, test, columns) if waits or rows.has_shuffles else source.take(test.positions(), columns)
        for test in rows.tests
    ]
    y = None if table.y is None else table.y[positions]
    return PreparedRows(positions, X, y, tests, rows.seed, seed_rng(rows.seed), y_is_column=table.y_is_column)


def advance(sharing: SharingPlan, prepared: PreparedRows, step: int) -> PreparedRows:
    """Fits one transformer as a pipeline would."""
    if prepared.failure is not None:
        return prepared
    started = time.perf_counter()
    set_rng_state(prepared.rng_state)
    try:
        with watching(sharing.step_reaches[step]) as reads:
            advanced = _after(fresh(sharing, sharing.transformers[step], prepared.seed), prepared)
    except (Exception, SystemExit) as error:
        return replace(prepared, X=None, tests=[], failure=failure_of(error))
    return replace(
        advanced,
        reads=prepared.reads | reads,
        seconds=prepared.seconds + (time.perf_counter() - started) / sharing.step_users[step],
        warning=take_warning() or prepared.warning,
    )


def _after(transformer: Any, prepared: PreparedRows) -> PreparedRows:
    X, y = prepared.X, copied(prepared.as_given(prepared.y))
    began = time.perf_counter() - prepared.fit_seconds
    if prepared.feature_scores is not None:
        X = fit_selector(transformer, prepared.feature_scores, X, prepared.y)
    elif isinstance(transformer, FeatureScoring):
        X = to_change(X)
        prepared = replace(prepared, X=X, feature_scores=transformer.scores(X, y), rng_state=get_rng_state())
        return replace(prepared, fit_seconds=time.perf_counter() - began)
    elif _leaves_uncut(transformer, X):
        # Of dense numbers it learns only the names.
        X = X.after(transformer.fit(head if _are_dense_numbers(head := X.head()) else X.cut()))
    elif isinstance(X, Uncut):
        with scaling_in_place(transformer):
            X = _fit_transform(transformer, to_change(X), y)
    else:
        X = _fit_transform(transformer, given_to(transformer, X), y)
    prepared = replace(prepared, rng_state=get_rng_state(), fit_seconds=time.perf_counter() - began)
    tests = [
        test.after(transformer)
        if isinstance(test, Uncut) and (isinstance(X, Uncut) or isinstance(test.rows, ShuffledRows))
        else transformer.transform(given_to(transformer, test))
        for test in prepared.tests
    ]
    fitted = (*prepared.fitted, transformer)
    return replace(prepared, X=X, tests=tests, fitted=fitted, feature_scores=None)


def _leaves_uncut(transformer: Any, X: Any) -> bool:
    """The boosters' step is cheap beside their fits, and once they have binned its output they need none."""
    is_for_boosters = isinstance(X, Uncut) and is_exactly(
        transformer, "riskgraph.estimators.prepare", "NativeColumns"
    )
    return is_for_boosters and len(X.source.shape) == 2


def _are_dense_numbers(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return all(each.kind in "biuf" for each in X.dtypes)
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def _fit_transform(transformer: Any, X: Any, y: Any) -> Any:
    if hasattr(transformer, "fit_transform"):
        return transformer.fit_transform(X, y)
    return transformer.fit(X, y).transform(X)


def fresh(sharing: SharingPlan, estimator: Any, seed: int) -> Any:
    if (template := sharing.templates.get(id(estimator))) is None:
        template = sharing.templates[id(estimator)] = Template(estimator, sharing.as_in_sklearn)
    return template.copy(seed)
