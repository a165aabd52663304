"""How the workers of a large study score their fits, so that outputs which nothing needs can stay there."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskgraph.compute.fitting.paths.ridge_targets import FactoredAnswers
from riskgraph.compute.fitting.pickling import PickledSharing
from riskgraph.compute.fitting.result import (
    RISKS_ONLY,
    FitResult,
    PackedOutputs,
    TestTruths,
    as_risks,
    recorded_risks,
    score,
)
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.watching import watching
from riskgraph.describe.models.shared_path import Answers
from riskgraph.errors import InputError

_log = logging.getLogger("riskgraph")


class Withheld(NamedTuple):
    """The `tests` of one training set whose outputs the driver does not need, by their numbers.

    It does need those that are `wanted`, by recipe and test. Of the `recorded` tests, the run has the risk
    by every loss, and if it is so `by_row`, each row's losses too.
    """

    tests: frozenset[int] = frozenset()
    recorded: frozenset[int] = frozenset()
    wanted: frozenset[tuple[int, int]] = frozenset()
    by_row: bool = False

    def covers(self, recipe: int, test: int) -> bool:
        return test in self.tests and (recipe, test) not in self.wanted


class _Losses(NamedTuple):
    losses: tuple[Loss, ...]
    study_token: str = ""


class Scoring:
    """Some of a study's losses, from the first, on their way to workers with any code of the user's.

    `keys` has a digest of each, which covers its code and its settings.
    """

    def __init__(self, losses: tuple[Loss, ...], prints: Fingerprints) -> None:
        self.keys = [prints.of(loss) for loss in losses]
        self.are_built_in = all(is_built_in(loss.facts) for loss in losses)
        self._names = [loss.name for loss in losses]
        self._reach = prints.reach(prints.of(losses))
        self._pickled = PickledSharing(_Losses(losses), prints)

    @classmethod
    def of(cls, losses: tuple[Loss, ...]) -> "Scoring | None":
        """None if the losses cannot be both keyed and sent."""
        prints = Fingerprints()
        try:
            if (obstacle := prints.obstacle(prints.of(losses))) is None:
                return cls(losses, prints)
        except InputError as error:
            obstacle = repr(error.__cause__)
        _log.info("Predictions are scored by the driver, since a loss cannot be keyed or sent: %s", obstacle)
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_losses"}

    def withhold(self, results: Sequence[FitResult], truths: TestTruths, withheld: Withheld) -> None:
        """Scores the results, and puts risks in the place of the outputs that are `withheld`.

        A result keeps its outputs if a loss raises, or reads what its key does not cover. The driver then
        scores them itself, and reports any error as it would in a small study.
        """
        if (losses := self._losses) is None:
            return
        for result in (each for each in results if each.outputs):
            tests = [test for test in sorted(withheld.tests) if withheld.covers(result.recipe, test)]
            try:
                with watching(self._reach) as reads:
                    score([result], truths, losses[0])
                    recorded = {
                        test: recorded_risks(result.outputs[test], truths, test, losses, withheld.by_row)
                        for test in withheld.recorded.intersection(tests)
                    }
                obstacle = f"read {min(reads)}" if reads else ""
            except (Exception, SystemExit) as error:  # the user's function may raise anything
                obstacle = f"raised {error!r}"
            if obstacle:
                _log.info("A fit's predictions go to the driver to be scored, since the loss %s.", obstacle)
                result.risks = None
                continue
            for test in tests:
                result.outputs[test] = as_risks(
                    result, truths.rows, test, recorded.get(test, np.empty(0)), truths.whole
                )

    def without_predicting(
        self, answers: Answers, truths: TestTruths, test: int, withheld: Withheld
    ) -> PackedOutputs | None:
        """What would stand in for the outputs on a withheld test set, if a path has a quicker way to it."""
        if not (test in withheld.tests and isinstance(answers, FactoredAnswers) and answers.has_quick_errors):
            return None
        is_recorded = test in withheld.recorded
        if self._names[0] != "squared" or (is_recorded and (len(self._names) > 1 or not withheld.by_row)):
            return None
        scored = [count for _, each, count in truths.rows.scored if each == test]
        values = [answers.squared_risk(truths.of(test, count)) for count in scored]
        if is_recorded:
            truth = truths.of(test, len(truths.rows.tests[test]))
            values += [answers.squared_risk(truth), *answers.squared_losses(truth).tolist()]
        return None if np.isnan(values).any() else (RISKS_ONLY, np.array(values, "<f8").tobytes())

    @cached_property
    def _losses(self) -> tuple[Loss, ...] | None:
        """None in a process that cannot load them, or has other versions of their libraries."""
        try:
            losses: tuple[Loss, ...] = self._pickled.open().losses
        except Exception as error:
            _log.info("Predictions are scored by the driver, since a loss cannot be loaded: %r", error)
            return None
        (prints := Fingerprints(portable=True)).of(losses)
        return losses if prints.libraries == self._pickled.libraries else None
