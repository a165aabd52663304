"""A training set's rows, as they are after some steps of a pipeline."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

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
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.compute.planning.status import Failure
from riskgraph.describe.data.features import copied
from riskgraph.describe.data.rows import Rows, ShuffledRows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.keying.reads import Reads
from riskgraph.describe.models.keying.watching import watching

# The steps that come before any transformer: cutting the rows as they are, or from a precomputed kernel.
ROWS, KERNEL = -1, -2


@dataclass(frozen=True, eq=False)
class PreparedRows:
    """A training set and its test sets, ready for the next step of a pipeline.

    Fits share them, so estimators get copies. `seconds` is one fit's part of the time that they took.
    `tests` is a list, or else `ShuffledTests`.
    `feature_scores` are there only between a `FeatureScoring` and the selector after it.
    """

    positions: np.ndarray
    X: Any
    y: Any
    tests: Any
    seed: int
    rng_state: RngState
    fitted: tuple[Any, ...] = ()
    seconds: float = 0.0
    warning: str = ""
    failure: Failure | None = None
    feature_scores: Any = None
    y_is_column: bool = False
    reads: Reads = field(default_factory=dict)

    def as_given(self, y: Any) -> Any:
        """These rows' targets or their codes, in the shape that the user gave, on which a model may rely."""
        return y[:, None] if self.y_is_column else y


@dataclass(frozen=True, eq=False)
class ShuffledTests:
    """The features of test sets in which some columns are shuffled.

    Each is made only when its turn comes, since together they may be hundreds of copies of the rows.
    """

    table: Table
    tests: tuple[Rows, ...]
    transformers: tuple[Any, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        for test in self.tests:
            assert isinstance(test, ShuffledRows)
            X = self.table.source.take_replaced(test.positions(), test.columns, test.donors.positions())
            for transformer in self.transformers:
                X = transformer.transform(X)
            yield X

    def after(self, transformer: Any) -> "ShuffledTests":
        return replace(self, transformers=(*self.transformers, transformer))


def cut(table: Table, rows: TrainingRows, first_step: int) -> PreparedRows:
    positions = rows.train.positions()
    columns = table.order[positions] if first_step == KERNEL else None
    tests = (
        ShuffledTests(table, rows.tests)
        if rows.has_shuffles
        else [table.source.take(test.positions(), columns) for test in rows.tests]
    )
    y = None if table.y is None else table.y[positions]
    X = table.source.take(positions, columns)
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
    if prepared.feature_scores is not None:
        X = fit_selector(transformer, prepared.feature_scores, prepared.X, prepared.y)
    else:
        X, y = copied(prepared.X), copied(prepared.as_given(prepared.y))
        if isinstance(transformer, FeatureScoring):
            scores = transformer.scores(X, y)
            return replace(prepared, X=X, feature_scores=scores, rng_state=get_rng_state())
        if hasattr(transformer, "fit_transform"):
            X = transformer.fit_transform(X, y)
        else:
            X = transformer.fit(X, y).transform(X)
    rng_state = get_rng_state()
    tests = (
        prepared.tests.after(transformer)
        if isinstance(prepared.tests, ShuffledTests)
        else [transformer.transform(copied(test)) for test in prepared.tests]
    )
    fitted = (*prepared.fitted, transformer)
    return replace(prepared, X=X, tests=tests, rng_state=rng_state, fitted=fitted, feature_scores=None)


def fresh(sharing: SharingPlan, estimator: Any, seed: int) -> Any:
    if (template := sharing.templates.get(id(estimator))) is None:
        template = sharing.templates[id(estimator)] = Template(estimator, sharing.as_in_sklearn)
    return template.copy(seed)
