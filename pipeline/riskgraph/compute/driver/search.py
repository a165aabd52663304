"""One model's search in one selection: runs a policy, feeds any sampler, and stops curves by patience."""

import math
import sys
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.requests import Request, Routine, Together
from riskgraph.compute.planning.budget import Limit
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.policies import Ask, policy
from riskgraph.compute.planning.selections import Selection
from riskgraph.compute.planning.status import Status
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, TrialRecord
from riskgraph.describe.models.stages import Steps, count_to_stop
from riskgraph.describe.models.tune import Tuner
from riskgraph.describe.schemes.selection import choose

# Where the driver must score a curve, each look at it trains from the start, so looks are few.
_LOOK_GROWTH, _FIRST_TIMED_LOOK = 3, 8
# Iterations after a stop are listed as candidates only among the first so many.
_MOST_UNTRIED = 1000


class Trial(NamedTuple):
    """How far a setting got: the `places` of its splits, and its `mean` on them, which is NaN if it failed.

    `risks`, shaped (split, step), are here unless the ledger has them. A curve's go up to its stop, and
    `best` is the place of its best step. `expected` puts all of a search's settings on one scale: the
    leader's risk, plus how far this one was behind the leader on the last splits that it had.
    `steps` are a curve's.
    """

    places: np.ndarray
    mean: float
    risks: np.ndarray | None = None
    best: int | None = None
    expected: float = math.nan
    steps: Steps | None = None


class Standing(NamedTuple):
    """How one model did in one selection: the `risks` of its competing `candidates`, by split and candidate.

    `settings` are all that it tried. `trials` are by each setting's best candidate. `steps` are those of
    one of its curves, if it has any.
    """

    model: str
    candidates: list[CandidateRef]
    risks: np.ndarray
    settings: list[CandidateRef]
    trials: dict[CandidateRef, Trial]
    steps: Steps | None = None


class ModelSearch:
    """One model's search in one selection. It reads only that one's splits, so no test row bears on it."""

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
        self._trials: dict[int, Trial] = {}
        self._expected: dict[int, float] = {}
        self._plan, self._pool, self._ledger, self._tuner = plan, pool, ledger, tuner
        # A loss that it is tuned by in place of the study's.
        self._own_loss = plan.study.search_losses.get(model)
        self._proposed: list[int] = []
        # Trials from the sampler's earlier batches, and how many of its proposals those held.
        self._told_trials: dict[int, Trial] = {}
        self._told = 0
        self._limit = Limit()
        # Whether a fit was late, which leaves it of no use; and the last iteration of each setting whose
        # curve ran out of time.
        self.is_late = False
        self.stopped: dict[int | None, int] = {}

    @property
    def settings(self) -> list[int]:
        return list(dict.fromkeys(self._proposed))

    @property
    def count(self) -> int:
        """Of the settings that it has been given. A sampler may propose one several times."""
        return len(self._proposed)

    def upcoming(self, count: int) -> list[int]:
        """Its next settings, up to so many in all. A sampler's are known only to the end of its batch."""
        if self._tuner is None:
            return self._pool.first(self.model, count)[self.count :]
        batch = self._tuner.batch[self.count - self._told : count - self._told]
        return [self._pool.propose(self.model, *each) for each in batch]

    def extend(self, count: int, limit: Limit = Limit()) -> Routine[None]:  # noqa: B008
        """Searches the first `count` settings, if there are so many. It leaves its copies as they were."""
        self._limit = limit
        while True:
            self._proposed = [*self._proposed, *self.upcoming(count)]
            yield from self.run()
            if (tuner := self._tuner) is None or self.is_late:
                break
            if tuner.batch and self.count == self._told + len(tuner.batch):
                tuner.tell([self._expected[setting] for setting in self._proposed[self._told :]])
                self._told, self._told_trials = self.count, self._trials
            if self.count >= count or not tuner.batch:
                break
        self._limit = Limit(limit.seconds_a_row)

    def run(self, without: Collection[int] = ()) -> Routine[None]:
        """Runs the policy on its settings from the start. Fits that have been made cost nothing."""
        settings = np.array([each for each in self.settings if each not in without], dtype=np.intp)
        study = self._plan.study
        # A budget has fitted a preset's most promising setting in full, so no early step may lose it.
        keeps_first = study.budget is not None and self.model in study.candidates.ready_made
        asking, risks = policy(study.pruning, self.selection, settings, keeps_first), None
        steps: list[dict[int, Trial]] = []
        self.stopped = {}
        while not self.is_late:
            try:
                ask = asking.send(risks)  # type: ignore[arg-type]
            except StopIteration:
                break
            risks, trials = yield from self._try(ask)
            steps.append(dict(zip(ask.settings.tolist(), trials, strict=True)))
        self._trials = {setting: trial for step in steps for setting, trial in step.items()}
        for setting, earlier in self._told_trials.items():
            if setting in self._trials and len(earlier.places) > len(self._trials[setting].places):
                self._trials[setting] = earlier
        self._expected = _on_one_scale(steps)

    def standing(self) -> Standing:
        """Once it has run. A curve is a candidate at its best step, or for some models at every step."""
        model, trials, curve = self.model, self._trials, self.maker.curve
        if curve is not None and self.maker.lists_iterations:
            reached = max(
                (each.risks.shape[1] for each in trials.values() if each.risks is not None), default=0
            )
            places = range(min(len(curve.steps), max(reached + 1, _MOST_UNTRIED)))
            candidates = [
                CandidateRef(model, setting, place) for setting in self.settings for place in places
            ]
        else:
            candidates = [
                CandidateRef(model, s, trials[s].best if s in trials else None) for s in self.settings
            ]
        numbers = self.selection.split_numbers
        risks = np.full((len(numbers), len(candidates)), np.nan)
        for column, (_, setting, place) in enumerate(candidates):
            if setting not in trials or not len((trial := trials[setting]).places) or math.isnan(trial.mean):
                continue
            if trial.risks is not None:
                if (place or 0) < trial.risks.shape[1]:
                    risks[trial.places, column] = trial.risks[:, place or 0]
            elif self.selection.pooled is not None:
                risks[trial.places, column] = trial.mean
            else:
                recipe = self._pool.settings[setting].recipe
                risks[trial.places, column] = self._ledger.risks[numbers[trial.places], recipe]
        return Standing(
            model,
            candidates,
            risks,
            [CandidateRef(model, setting) for setting in self.settings],
            {
                CandidateRef(model, s, t.best): t._replace(expected=self._expected[s])
                for s, t in trials.items()
            },
            next((each.steps for each in map(self._pool.curve_of, self.settings) if each), None),
        )

    def records(self, failed: Collection[int]) -> Iterator[TrialRecord]:
        """Once it has run, and the settings that have `failed` in any selection are known."""
        plan, ledger, numbers = self._plan, self._ledger, self.selection.split_numbers
        trains, loss = plan.train_of[numbers], self._own_loss or plan.study.losses[0]
        with_smaller = np.union1d(trains, plan.train_of[list(self.selection.smaller)])
        seconds = np.bincount(ledger.setting_recipes, np.nansum(ledger.seconds[with_smaller], axis=0))
        for setting in self.settings:
            _, params, recipe = self._pool.settings[setting]
            if setting in failed or math.isnan(self._expected[setting]):
                worst = ledger.status[np.ix_(trains, ledger.setting_recipes == recipe)].max(axis=1)
                splits = int(np.isin(worst, (Status.COMPUTED, Status.REUSED)).sum())
                risk, stop, status = math.nan, -1, "failed"
            else:
                trial = self._trials[setting]
                risk, splits = trial.mean, len(trial.places)
                stop = -1 if trial.steps is None or trial.best is None else trial.steps[trial.best]
                status = "out of time" if setting in self.stopped else "finished"
                if splits < len(numbers):
                    risk, status = self._expected[setting], "dropped"
            yield TrialRecord(self.model, params, loss.facts, risk, splits, stop, status, seconds[recipe])

    def _try(self, ask: Ask) -> Routine[tuple[np.ndarray, list[Trial]]]:
        """The trials of a function may be curves in one branch, and plain fits in another."""
        is_curve = np.array([self._pool.curve_of(each) is not None for each in ask.settings.tolist()], bool)
        if is_curve.all() or not is_curve.any():
            return (yield from (self._try_curves if is_curve.any() else self._try_plain)(ask))
        parts = yield Together(
            self._try(ask._replace(settings=ask.settings[own])) for own in (~is_curve, is_curve)
        )
        risks, trials = np.hstack([risks for risks, _ in parts]), [t for _, own in parts for t in own]
        order = np.argsort(np.argsort(is_curve, kind="stable"))
        return risks[:, order], [trials[place] for place in order]

    def _try_plain(self, ask: Ask) -> Routine[tuple[np.ndarray, list[Trial]]]:
        risks = yield from self._risks_of(ask, self._pool.recipes_of(ask.settings))
        means = self.selection.mean(risks, ask.places).tolist()
        if self._own_loss is None:
            return risks, [Trial(ask.places, mean) for mean in means]
        return risks, [Trial(ask.places, mean, risks[:, [place]]) for place, mean in enumerate(means)]

    def _risks_of(self, ask: Ask, recipes: np.ndarray) -> Routine[np.ndarray]:
        ledger, trains = self._ledger, self._plan.train_of[ask.splits]
        yield Request(trains, recipes, limit=self._limit)
        if self._was_late(trains, recipes):
            return np.full((len(trains), len(recipes)), np.nan)
        if self._own_loss is not None:
            return self._risks_by(self._own_loss, ask, recipes)
        if self.selection.pooled is None:
            risks = ledger.risks[np.ix_(ask.splits, recipes)]
        else:
            truth = self.selection.pooled_truth(ask.places)
            pooled = ledger.losses[0].risks(truth, ledger.outputs(ask.splits, recipes))
            risks = np.tile(pooled, (len(trains), 1))
        return np.where(ledger.status[np.ix_(trains, recipes)] >= Status.FAILED, np.nan, risks)

    def _was_late(self, trains: np.ndarray, recipes: np.ndarray) -> bool:
        if self._limit.until < math.inf:
            self.is_late |= bool(self._ledger.is_late[np.ix_(trains, recipes)].any())
        return self.is_late

    def _try_curves(self, ask: Ask) -> Routine[tuple[np.ndarray, list[Trial]]]:
        trials = yield Together(self._try_curve(ask, setting) for setting in ask.settings.tolist())
        return np.column_stack([trial.risks[:, trial.best or 0] for trial in trials]), trials

    def _try_curve(self, ask: Ask, setting: int) -> Routine[Trial]:
        """Patience watches the mean over the splits, so they all stop at one step."""
        spec = self._pool.curve_of(setting)
        assert spec is not None
        by_workers = spec.loss is not None and self.selection.pooled is None
        further = self._scored_by_workers if by_workers else self._scored_here
        means = np.empty((0, len(spec.losses)))
        while (count := count_to_stop(spec.steps, spec.patience, means)) > len(means):
            risks = yield from further(ask, setting, count, len(means))
            if risks.shape[1] <= len(means):
                self.stopped[setting] = spec.steps[risks.shape[1] - 1]
                break
            means = self.selection.mean(risks, ask.places)
        # The default models go by any smooth loss, or one lucky first step could win on the error rate.
        by = -1 if self._plan.study.candidates.is_portfolio else 0
        risks, guide, means = risks[:, :count, 0], means[:count, by], means[:count, 0]
        if not len(sound := np.flatnonzero(~np.isnan(means + guide))):
            return Trial(ask.places, math.nan, risks)
        best = int(sound[choose("best", guide[None, sound], None, sound, 1)])
        return Trial(ask.places, float(means[best]), risks, best, steps=spec.steps)

    def _scored_by_workers(self, ask: Ask, setting: int, count: int, known: int) -> Routine[np.ndarray]:
        """The risks of more than the `known` steps, if there is time, shaped (split, step, loss).

        At first, each fit stops by its own splits.
        """
        spec = self._pool.curve_of(setting)
        assert spec is not None
        ledger, trains = self._ledger, self._plan.train_of[ask.splits]
        recipe = self._pool.settings[setting].recipe
        # Their mean seldom stops before most of them have, and each further request takes time.
        steps = max(count, int(np.median(ledger.steps[trains, recipe]))) if known else 1
        yield Request(trains, np.array([recipe]), steps, limit=self._limit)
        has_failed = (ledger.status[trains, recipe] >= Status.FAILED).any()
        if self._was_late(trains, np.array([recipe])) or has_failed or not ledger.steps[trains, recipe].all():
            return np.full((len(trains), count, len(spec.losses)), np.nan)
        length = ledger.steps[trains, recipe].min()
        return np.array([ledger.curves[number, recipe][:length] for number in ask.splits.tolist()])

    def _scored_here(self, ask: Ask, setting: int, count: int, known: int) -> Routine[np.ndarray]:
        """From the outputs of every step, for pooled splits or a loss that cannot travel."""
        spec = self._pool.curve_of(setting)
        assert spec is not None
        wanted = min(_LOOK_GROWTH * count, len(spec.steps))
        places = range(min(wanted, self._affordable(ask, setting, known)))
        recipes = np.array(
            [self._pool.recipe_for(CandidateRef(self.model, setting, place)) for place in places]
        )
        risks = yield from self._risks_of(ask, recipes)
        if (smooth := spec.smooth_loss) is None:
            return risks[..., None]
        return np.stack([risks, self._risks_by(smooth, ask, recipes)], axis=-1)

    def _affordable(self, ask: Ask, setting: int, known: int) -> int:
        """How many steps a look that trains from the start has time for, going by the `known` ones."""
        if self._limit.seconds_a_row == math.inf or not known:
            return sys.maxsize if self._limit.seconds_a_row == math.inf else _FIRST_TIMED_LOOK
        ledger, train = self._ledger, self._plan.train_of[ask.splits[0]]
        is_own = ledger.setting_recipes == self._pool.settings[setting].recipe
        spent = max(float(np.nansum(ledger.seconds[train, is_own])), 1e-9)
        allowed = self._limit.seconds_a_row * len(ledger.index.training_sets[train].rows)
        most = int(known * min(allowed / spent - 1, _LOOK_GROWTH))
        return most if most > 1.2 * known else known

    def _risks_by(self, loss: Loss, ask: Ask, recipes: np.ndarray) -> np.ndarray:
        """By another loss than the study's, from the outputs that the ledger has kept."""
        ledger, risks = self._ledger, []
        for number in ask.splits:
            split = ledger.index.splits[number]
            train = ledger.index.training_sets[split.train].rows
            truth = self._plan.study.table.truth.of_splits([train], [split.rows])
            risks.append(loss.risks(truth, ledger.outputs(number[None], recipes)))
        return np.array(risks)


def _on_one_scale(steps: list[dict[int, Trial]]) -> dict[int, float]:
    means = [{setting: trial.mean for setting, trial in step.items()} for step in steps]
    last = {setting: mean for setting, mean in (means[-1] if means else {}).items() if math.isfinite(mean)}
    expected: dict[int, float] = {}
    for step in means:
        # The best of the last step may have sat this one out, if it is a first setting that was kept.
        leader = min((each for each in last if each in step), key=last.__getitem__, default=None)
        shift = 0.0 if leader is None else last[leader] - step[leader]
        expected |= {setting: mean + (shift if math.isfinite(shift) else 0) for setting, mean in step.items()}
    return expected
