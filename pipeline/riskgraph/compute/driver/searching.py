"""One model's search in one selection: runs a policy, feeds any sampler, and stops curves by patience."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.routines import Need, Routine, Together
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.policies import Ask, policy
from riskgraph.compute.planning.selections import Selection
from riskgraph.compute.planning.status import Status
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef
from riskgraph.describe.models.patience import count_to_stop
from riskgraph.describe.models.tune import Tuner
from riskgraph.describe.schemes.rules import choose

# Where the driver must score a curve, each look at it trains from the start, so looks are few.
_LOOK_GROWTH = 3
# Iterations after a stop are listed as candidates only among the first so many.
_MOST_UNTRIED = 1000


class Trial(NamedTuple):
    """How far a setting got: the `places` of its splits, and its `mean` on them, which is NaN if it failed.

    A curve has its `risks` up to its stop, shaped (split, step), and the place of its `best` step.
    """

    places: np.ndarray
    mean: float
    risks: np.ndarray | None = None
    best: int | None = None


class ModelSearch:
    """It reads only its own selection's splits, so no test row of that selection bears on it.

    `expected` puts all the settings on one scale: the leader's risk, plus how far each was behind the
    leader on the last splits that it had.
    """

    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        model: str,
        pool: CandidatePool,
        ledger: Ledger,
        tuner: Tuner | None,
    ) -> None:
        self.model, self.selection, self.maker = model, selection, pool.makers[model]
        self.trials: dict[int, Trial] = {}
        self.expected: dict[int, float] = {}
        self._plan, self._pool, self._ledger, self._tuner = plan, pool, ledger, tuner
        self._proposed: list[int] = []
        # Trials from the sampler's earlier batches, and how many of its proposals those held.
        self._told_trials: dict[int, Trial] = {}
        self._told = 0

    @property
    def settings(self) -> list[int]:
        return list(dict.fromkeys(self._proposed))

    @property
    def count(self) -> int:
        """Of the settings that it has been given. A sampler may propose one several times."""
        return len(self._proposed)

    def extend(self, count: int) -> Routine[None]:
        """Searches the first `count` settings, if there are so many."""
        pool, tuner = self._pool, self._tuner
        if tuner is None:
            self._proposed = pool.first(self.model, count)
            yield from self.run()
        while tuner is not None and self.count < count and tuner.batch:
            batch = [pool.propose(self.model, *each) for each in tuner.batch[: count - self._told]]
            self._proposed[self._told :] = batch
            yield from self.run()
            if len(batch) == len(tuner.batch):
                self._told, self._told_trials = self.count, self.trials
                tuner.tell([self.expected[setting] for setting in batch])

    def run(self, without: Collection[int] = ()) -> Routine[None]:
        """Runs the policy on its settings from the start. Fits that have been made cost nothing."""
        settings = np.array([each for each in self.settings if each not in without], dtype=np.intp)
        asking, risks = policy(self._plan.study.pruning, self.selection, settings), None
        steps: list[dict[int, Trial]] = []
        while True:
            try:
                ask = asking.send(risks)  # type: ignore[arg-type]
            except StopIteration:
                break
            risks, trials = yield from (self._try_curves if self.maker.curve else self._try)(ask)
            steps.append(dict(zip(ask.settings.tolist(), trials, strict=True)))
        self.trials = {setting: trial for step in steps for setting, trial in step.items()}
        for setting, earlier in self._told_trials.items():
            if setting in self.trials and len(earlier.places) > len(self.trials[setting].places):
                self.trials[setting] = earlier
        self.expected = _on_one_scale(steps)

    def candidates(self) -> list[CandidateRef]:
        """A curve stands for its best step, or for every one."""
        if self.maker.lists_iterations:
            assert self.maker.curve is not None
            reached = max(
                (each.risks.shape[1] for each in self.trials.values() if each.risks is not None), default=0
            )
            places = range(min(len(self.maker.curve.steps), max(reached + 1, _MOST_UNTRIED)))
            return [CandidateRef(setting, place) for setting in self.settings for place in places]
        return [CandidateRef(s, self.trials[s].best if s in self.trials else None) for s in self.settings]

    def risks(self, candidates: Sequence[CandidateRef]) -> np.ndarray:
        """Shaped (split, candidate), with NaN for what it did not try."""
        numbers = self.selection.split_numbers
        risks = np.full((len(numbers), len(candidates)), np.nan)
        for column, (setting, place) in enumerate(candidates):
            if (trial := self.trials.get(setting)) is None or not len(trial.places) or math.isnan(trial.mean):
                continue
            if trial.risks is not None:
                if place is not None and place < trial.risks.shape[1]:
                    risks[trial.places, column] = trial.risks[:, place]
            elif self.selection.pooled is not None:
                risks[trial.places, column] = trial.mean
            else:
                recipe = self._pool.settings[setting].recipe
                risks[trial.places, column] = self._ledger.risks[numbers[trial.places], recipe]
        return risks

    def _try(self, ask: Ask) -> Routine[tuple[np.ndarray, list[Trial]]]:
        risks = yield from self._risks_of(ask, self._pool.recipes_of(ask.settings))
        return risks, [Trial(ask.places, mean) for mean in self.selection.mean(risks, ask.places).tolist()]

    def _risks_of(self, ask: Ask, recipes: np.ndarray) -> Routine[np.ndarray]:
        ledger, trains = self._ledger, self._plan.train_of[ask.splits]
        yield Need(trains, recipes)
        if self.selection.pooled is None:
            risks = ledger.risks[np.ix_(ask.splits, recipes)]
        else:
            truth = self.selection.pooled_truth(ask.places)
            risks = np.tile(
                ledger.losses[0].risks(truth, ledger.outputs(ask.splits, recipes)), (len(trains), 1)
            )
        return np.where(ledger.status[np.ix_(trains, recipes)] >= Status.FAILED, np.nan, risks)

    def _try_curves(self, ask: Ask) -> Routine[tuple[np.ndarray, list[Trial]]]:
        trials = yield Together(self._try_curve(ask, setting) for setting in ask.settings.tolist())
        return np.column_stack([trial.risks[:, trial.best or 0] for trial in trials]), trials

    def _try_curve(self, ask: Ask, setting: int) -> Routine[Trial]:
        """Patience watches the mean over the splits, so they all stop at one step."""
        spec = self.maker.curve
        assert spec is not None
        by_workers = spec.loss is not None and self.selection.pooled is None
        further = self._scored_by_workers if by_workers else self._scored_here
        means = np.empty((0, len(spec.losses)))
        while (count := count_to_stop(spec.steps, spec.patience, means)) > len(means):
            risks = yield from further(ask, setting, count, len(means))
            means = self.selection.mean(risks, ask.places)
        risks, means = risks[:, :count, 0], means[:count, 0]
        if not len(sound := np.flatnonzero(~np.isnan(means))):
            return Trial(ask.places, math.nan, risks)
        best = int(sound[choose("best", means[None, sound], None, sound, 1)])
        return Trial(ask.places, float(means[best]), risks, best)

    def _scored_by_workers(self, ask: Ask, setting: int, count: int, known: int) -> Routine[np.ndarray]:
        """The risks of more than the `known` steps, shaped (split, step, loss).

        At first, each fit stops by its own splits.
        """
        assert self.maker.curve is not None
        ledger, trains, recipe = (
            self._ledger,
            self._plan.train_of[ask.splits],
            self._pool.settings[setting].recipe,
        )
        # Their mean seldom stops before most of them have, and each further request takes time.
        steps = max(count, int(np.median(ledger.steps[trains, recipe]))) if known else 1
        yield Need(trains, np.array([recipe]), steps)
        if (ledger.status[trains, recipe] >= Status.FAILED).any() or not ledger.steps[trains, recipe].all():
            return np.full((len(trains), count, len(self.maker.curve.losses)), np.nan)
        length = ledger.steps[trains, recipe].min()
        return np.array([ledger.curves[number, recipe][:length] for number in ask.splits.tolist()])

    def _scored_here(self, ask: Ask, setting: int, count: int, known: int) -> Routine[np.ndarray]:
        """From the outputs of every step, for pooled splits or a loss that cannot travel."""
        assert self.maker.curve is not None
        places = range(min(_LOOK_GROWTH * count, len(self.maker.curve.steps)))
        recipes = np.array([self._pool.recipe_for(CandidateRef(setting, place)) for place in places])
        risks = yield from self._risks_of(ask, recipes)
        if (smooth := self.maker.curve.smooth_loss) is None:
            return risks[..., None]
        return np.stack([risks, self._risks_by(smooth, ask, recipes)], axis=-1)

    def _risks_by(self, loss: Loss, ask: Ask, recipes: np.ndarray) -> np.ndarray:
        """By another loss than the study's, from the outputs that the ledger has kept."""
        ledger, risks = self._ledger, []
        for number in ask.splits:
            truth = self._plan.study.table.truth.take(ledger.index.splits[number].rows.positions())
            risks.append(loss.risks(truth, ledger.outputs(number[None], recipes)))
        return np.array(risks)


def _on_one_scale(steps: list[dict[int, Trial]]) -> dict[int, float]:
    means = [{setting: trial.mean for setting, trial in step.items()} for step in steps]
    last = {setting: mean for setting, mean in (means[-1] if means else {}).items() if math.isfinite(mean)}
    leader = min(last, key=last.__getitem__, default=-1)
    expected: dict[int, float] = {}
    for step in means:
        shift = last[leader] - step[leader] if last else 0.0
        expected |= {setting: mean + (shift if math.isfinite(shift) else 0) for setting, mean in step.items()}
    return expected
