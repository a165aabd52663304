"""Takes a diagnostic's plan through the engine and the cache, and into the store.

No other module of the diagnostics knows how fits are run, or how their results are held.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.refitting import StudyOfWinners
from riskgraph.compute.engine.connection import connected
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.status import Counts
from riskgraph.compute.planning.study import Study
from riskgraph.conclude.checks.after_fits import fit_notices
from riskgraph.conclude.checks.before_fits import plan_notices
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.losses.base import Outputs
from riskgraph.errors import Notice
from riskgraph.keep.results.metadata import DiagnosticDetails, RunMetadata
from riskgraph.keep.results.recording import RunSource, store_run
from riskgraph.keep.store.writer import RunWriter, Variables
from riskgraph.use.diagnostics.diagnostic import GROUP, Diagnostic
from riskgraph.use.evaluation.running import Execution, fitted, split_arguments

# Each variant has its own copy of the data, so only so many run together.
_CELLS_TOGETHER = 20_000_000


Measured = TypeVar("Measured")


class Fits:
    """The finished fits of a diagnostic's plan, from which it draws its conclusion.

    A `column` is a model by its place or, where nothing is selected, one of the `candidates`.
    """

    def __init__(self, done: FittedPlan, execution: Execution) -> None:
        assert done.plan.outer is not None
        self._done, self._execution, self._outer = done, execution, done.plan.outer
        self.counts, self.cache_files = done.ledger.counts, set(done.cache_files)
        self.notices = {each.code: each for each in fit_notices(done.plan, done.ledger, lists_failures=False)}

    @property
    def candidates(self) -> list[int]:
        """The columns of the candidates that were fitted."""
        return np.flatnonzero(self._done.plan.study.candidates.recipe_of >= 0).tolist()

    def has_failed(self, column: int) -> bool:
        return bool(self._done.ledger.has_failed[self._done.plan.study.candidates.all[column].recipe])

    def test_outputs(self, column: int, part: slice = slice(None)) -> Outputs:
        """On the test rows of the plan's splits, or of a part of those splits."""
        return self.outputs(self._outer.split_numbers, column, part)

    def train_outputs(self, column: int, part: slice) -> Outputs:
        """On their training rows, if the study asked for the training risk."""
        training = self._done.plan.training
        assert training is not None
        return self.outputs(training.split_numbers, column, part)

    def outputs(self, split_numbers: np.ndarray, column: int, part: slice = slice(None)) -> Outputs:
        """On other test sets, one for each of the plan's splits."""
        return self._done.outputs(
            split_numbers[part], np.array([column]), np.arange(len(split_numbers))[part]
        )

    def of_variants(
        self, plans: Sequence[Callable[[], Plan]], measure: Callable[["Fits"], Measured]
    ) -> list[Measured]:
        """Runs the study again on other features.

        Each of `plans` is made only when its turn comes, and only its `measure` is kept.
        """
        together = max(1, _CELLS_TOGETHER // math.prod(self._done.plan.study.table.source.shape))
        measures: list[Measured] = []
        for start in range(0, len(plans), together):
            with self.of_further([make() for make in plans[start : start + together]]) as variants:
                measures += map(measure, variants)
        return measures

    @contextmanager
    def of_further(self, plans: list[Plan], cache: bool = True) -> Iterator[list["Fits"]]:
        """Runs more plans, and counts their fits among its own."""
        execution = self._execution if cache else replace(self._execution, cache=False)
        with fitted(plans, execution) as done:
            further = [Fits(each, execution) for each in done]
            for each in further:
                self.counts = Counts(*map(sum, zip(self.counts, each.counts, strict=True)))
                self.cache_files |= each.cache_files
                for code, notice in each.notices.items():
                    self.notices.setdefault(code, notice)
            yield further

    def winners_of(self, study: Study) -> Study:
        """The study that was planned, but fitting on each split only what has won there."""
        if (outcome := self._done.outcome) is None:
            return study
        candidates = replace(study.candidates, recipes=self._done.plan.study.candidates.recipes)
        return StudyOfWinners(**vars(replace(study, candidates=candidates)), winners=outcome.sources[:-1])


class Conclusion(NamedTuple):
    """What a diagnostic stores: its labelled figures, its `reading` by paragraph, and any notices."""

    variables: Variables
    coordinates: Variables
    reading: list[str]
    notices: Sequence[Notice] = ()


@dataclass(frozen=True, eq=False)
class PlannedDiagnostic:
    """A diagnostic that is checked and planned, and has yet to run.

    A plan's notices are about held-out rows of the user's data, so they are given only if it `holds_out`.
    `conclude` runs as many `variants` of the plan. `data_digest` files it under other data than the rows
    that it was fitted on.
    """

    made: type[Diagnostic]
    details: DiagnosticDetails
    plan: Plan
    conclude: Callable[[Fits], Conclusion]
    holds_out: bool = True
    variants: int = 0
    data_digest: str | None = None

    def count_fits(self) -> int:
        """At most."""
        return self.plan.count_fits()[1] * (1 + self.variants)


def diagnose(plan: Callable[..., PlannedDiagnostic], given: dict[str, Any]) -> Any:
    """Plans and runs one diagnostic. Pass `locals()`, in its public function's first statement."""
    execution, arguments = split_arguments(given)
    with (
        warning_filters_kept,
        hiding_in_errors([given.get(name) for name in ("model", "models", "fit_params")]),
        connected(execution.client),
    ):
        return carry_out([plan(**arguments)], execution, RunSource())[0]


def carry_out(planned: Sequence[PlannedDiagnostic], execution: Execution, source: RunSource) -> list[Any]:
    """Runs them all together, and returns their diagnostics."""
    with connected(execution.client), fitted([each.plan for each in planned], execution) as done:
        return [_finish(*pair, execution, source) for pair in zip(planned, done, strict=True)]


def _finish(
    planned: PlannedDiagnostic, done: FittedPlan, execution: Execution, source: RunSource
) -> Diagnostic:
    done.check_some_fit_worked()
    fits = Fits(done, execution)
    conclusion = planned.conclude(fits)
    done.plan.study.table.source.check_unchanged()
    before_fits = plan_notices(done.plan) if planned.holds_out else done.plan.study.notices

    def write(writer: RunWriter, metadata: RunMetadata) -> RunMetadata:
        writer.group(GROUP, conclusion.variables, conclusion.coordinates)
        return replace(
            metadata,
            kind=planned.made.kind,
            data_digest=planned.data_digest or metadata.data_digest,
            diagnostic=replace(planned.details, reading="\n".join(conclusion.reading)),
            counts=fits.counts,
            cache_files=sorted(fits.cache_files),
            notices=[*before_fits, *conclusion.notices, *fits.notices.values()],
        )

    return planned.made(store_run(done, execution.location(), source, write))
