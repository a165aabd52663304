"""A plan whose fits are done: what its winners predict, and their fitted models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskgraph.compute.driver.deriving import Learnt
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.outcome import Outcome, Source
from riskgraph.compute.fitting.result import failure_of, pickled_model
from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import RunError


@dataclass(frozen=True, eq=False)
class FittedPlan:
    """What runs, diagnostics and searches are made from. Its study has the candidates that were tried.

    Its `columns` are the models and then the whole procedure. Where nothing is selected there is no
    `outcome`, and they are the candidates.
    """

    plan: Plan
    ledger: Ledger
    outcome: Outcome | None
    cache_files: list[str]

    @property
    def columns(self) -> list[str]:
        candidates = self.plan.study.candidates
        return [*candidates.models, SELECTED] if self.outcome else [each.label for each in candidates.all]

    def outputs(
        self, split_numbers: np.ndarray, columns: np.ndarray, selections: np.ndarray | None = None
    ) -> Outputs:
        """What the `columns` predict on some splits, end to end.

        On each split they are the winners of one of the `selections`, by default that at the same place.
        """
        study = self.plan.study
        if not (study.derived or study.given):
            return self.ledger.outputs(split_numbers, self.recipes(len(split_numbers), columns, selections))
        models = [*study.models, SELECTED] if self.outcome else [each.model for each in study.candidates.all]
        sources = self._sources(len(split_numbers), selections)
        return self._joined(split_numbers, columns, models, sources)

    def _joined(
        self, split_numbers: np.ndarray, columns: np.ndarray, models: list[str], sources: list[list[Source]]
    ) -> Outputs:
        """`models` are by column, and `sources` by split and column."""
        by_column = []
        for column in columns:
            by_split = zip(split_numbers.tolist(), sources, strict=True)
            parts = [self._on_split(number, models[column], row[column]) for number, row in by_split]
            by_column.append(Outputs.join(parts, axis=1))
        return Outputs.join(by_column, axis=0)

    def recipes(self, splits: int, columns: np.ndarray, selections: np.ndarray | None = None) -> np.ndarray:
        """Those that give the `outputs` of columns that are all fitted, as the ledger takes them."""
        if self.outcome is None:
            return self.plan.study.candidates.recipe_of[columns]
        sources = self._sources(splits, selections)
        return np.array(
            [[-1 if row[column] is None else row[column] for column in columns] for row in sources]
        )

    @cached_property
    def untrimmed(self) -> np.ndarray:
        """The candidates of the final selection whose outputs are there, if some models are trimmed."""
        assert self.outcome is not None
        candidates, trimmed = self.plan.study.candidates.all, self.ledger.needs.trimmed
        whole = {each for each in self.outcome.predicted if candidates[each].model not in trimmed}
        return np.array(sorted(whole | set(self.outcome.winners[-1].tolist()) - {-1}))

    def selection_recipes(self, candidates: np.ndarray) -> np.ndarray:
        """Shaped (split, candidate): those fitted on the splits of the final selection, or −1."""
        assert self.outcome is not None
        sources = [self.outcome.predicted.get(each) for each in candidates.tolist()]
        fitted = [source if isinstance(source, int) else -1 for source in sources]
        return np.where(self.outcome.has_run[:, candidates], fitted, -1)

    def selection_outputs(self, candidates: np.ndarray) -> Outputs:
        """What some candidates predict on the splits of the final selection, end to end."""
        outcome, numbers = self.outcome, self.plan.selections[-1].split_numbers
        assert outcome is not None
        sources = [outcome.predicted.get(each) for each in candidates.tolist()]
        recipes = self.selection_recipes(candidates)
        if not self.plan.study.derived:
            return self.ledger.outputs(numbers, recipes)
        by_candidate = []
        for source, own in zip(sources, recipes.T, strict=True):
            crossed = source.outputs if isinstance(source, Learnt) else None
            by_candidate.append(self.ledger.outputs(numbers, own[:, None]) if crossed is None else crossed)
        return Outputs.join(by_candidate, axis=0)

    def output_mask(self, split_numbers: np.ndarray) -> int:
        """The outputs that some candidate has on some of these splits, coded as `Outputs.pack` does."""
        mask = self.ledger.output_mask(split_numbers)
        if any("Calibrate" in each for each in self.plan.study.wrappers.values()):
            mask |= Outputs(np.empty((1, 0)), np.empty((1, 0))).pack()[0]
        for given in self.plan.study.given.values():
            if not self._test_splits.isdisjoint(split_numbers.tolist()):
                mask |= given.outputs[:, :1].pack()[0]
        return mask

    @cached_property
    def final_models(self) -> dict[int, bytes | str]:
        """By each candidate whose fitted model is kept, from the best: its pickle, or why it has none."""
        kept = {} if self.outcome is None else self.outcome.kept
        return {candidate: self._final_model(source) for candidate, source in kept.items()}

    def check_some_fit_worked(self) -> None:
        ledger, counts, candidates = self.ledger, self.ledger.counts, self.plan.study.candidates
        if counts.failed < counts.fits and (self.outcome is None or self.outcome.best >= 0):
            return
        if not ledger.failures:
            raise RunError(
                "No candidate has a risk to choose by: the loss was NaN for all of them. Check the loss."
            )
        (_, recipe), failure = ledger.failures_in_order(candidates.recipe_of)[0]
        first = next(each.label for each in candidates.all if each.recipe == ledger.setting_recipes[recipe])
        what = (
            f"All {counts.fits:,} fits failed"
            if counts.failed == counts.fits
            else "Every candidate had a fit that failed"
        )
        if (shortfall := candidates.shortfall) and (shortfall.left_out or shortfall.tried):
            what += ", and the budget had no time for other candidates"
        error = RunError(f"{what}. The first, of {first}: {failure.error}")
        if failure.traceback:
            error.add_note(f"On the worker:\n{failure.traceback}")
        raise error

    @cached_property
    def _test_splits(self) -> set[int]:
        """Predictions that were made elsewhere stand only for these, and not for training rows."""
        series = filter(None, (self.plan.outer, self.plan.apparent))
        return {number for each in series for number in each.split_numbers.tolist()}

    def _sources(self, splits: int, selections: np.ndarray | None) -> list[list[Source]]:
        """By split and column."""
        if self.outcome is None:
            return [[each.recipe for each in self.plan.study.candidates.all]] * splits
        return [
            self.outcome.sources[place] for place in (range(splits) if selections is None else selections)
        ]

    def _on_split(self, split_number: int, model: str, source: Source) -> Outputs:
        study, number = self.plan.study, np.array([split_number])
        if isinstance(source, Learnt):
            of_members = self.ledger.outputs(number, np.array(list(source.recipes.values())))
            return source.model.apply(of_members, study.table.truth)
        if model in study.given and split_number in self._test_splits:
            split, truth = self.plan.index.splits[split_number], study.table.truth
            train = self.plan.index.training_sets[split.train].rows.positions()
            return study.given[model].on(split.rows.positions(), train, truth)
        return self.ledger.outputs(number, np.array([-1 if source is None else source]))

    def _final_model(self, source: Source) -> bytes | str:
        assert self.plan.final_train is not None
        assert source is not None
        if not isinstance(source, Learnt):
            return self.ledger.models[self.plan.final_train, source]
        from riskgraph.compute.fitting import unpickling  # most studies do not need it

        fitted = {}
        for member, recipe in source.needed.items():
            if isinstance(pickled := self.ledger.models[self.plan.final_train, recipe], str):
                return pickled
            try:
                fitted[member] = unpickling.loads(pickled)
            except Exception as error:
                return f"{member!r} could not be loaded to be combined: {failure_of(error).error}"
        return pickled_model(source.model.around(fitted, self.plan.study.table.truth))
