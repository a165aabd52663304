"""All the fits of one model, which a budget takes further step by step."""

import copy
from abc import ABC, abstractmethod

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.outcome import Chooser, predicted_candidates
from riskgraph.compute.driver.requests import Request, Routine, Together, wait_for
from riskgraph.compute.driver.search import ModelSearch
from riskgraph.compute.planning.budget import Cost, Limit
from riskgraph.compute.planning.plan import MOST_PREDICTED, Plan
from riskgraph.compute.planning.status import Status
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef

# Of a curve's time, about this share does not depend on where it stops.
_FIXED_SHARE = 0.15


class ModelFits(ABC):
    """`count` is of its settings so far. `seconds` is what all its fits took, and `longest` the most of one.

    If it `is_stepwise` its first setting is a curve. It `is_stopped` if a limit ended any before its
    patience did, and if that bore on the final winner, `stopped_at` is the last iteration.
    """

    is_stopped, stopped_at, longest = False, 0, 0.0

    def __init__(self, model: str, plan: Plan, pool: CandidatePool, ledger: Ledger) -> None:
        self.model, self.count, self.seconds, self.has_winner = model, 0, 0.0, False
        self.is_stepwise = (curve := plan.study.candidates.first_recipe(model).curve) is not None
        self.has_epochs = curve is not None and curve.parameter.endswith("epochs")
        # Whether the time of its first step is known to grow no faster than the rows.
        preset = plan.study.candidates.presets.get(model)
        self.is_proportional = preset == "linear" or (self.is_stepwise and preset is not None)
        self._plan, self._pool, self._ledger = plan, pool, ledger

    @property
    def most_predicted(self) -> int:
        """How many of its candidates a run would keep the predictions of."""
        return 1 + (min(self.count, MOST_PREDICTED) if self.is_stepwise else self.count)

    @abstractmethod
    def upcoming(self, count: int) -> list[int]:
        """The next settings, up to so many in all, as far as they are known."""

    @abstractmethod
    def _fit(self, count: int, limit: Limit) -> Routine[bool]: ...

    def extend(self, count: int, limit: Limit) -> Routine[bool]:
        """Takes it as far as so many settings. If any fit is late it stays as it was, and returns False."""
        if is_in_time := (yield from self._fit(count, limit)):
            self.count = count
        ledger, real = self._ledger, np.unique(self._plan.train_of)
        own = self._pool.recipes_of(
            n for n, each in enumerate(self._pool.settings) if each.model == self.model
        )
        ledger.widen()
        seconds = np.nan_to_num(ledger.seconds[np.ix_(real, np.isin(ledger.setting_recipes, own))])
        self.seconds, self.longest = float(seconds.sum()), float(seconds.max(initial=0))
        return is_in_time

    def pilot_recipes(self, settings: list[int]) -> list[int]:
        """Of a curve, the fits that go as far as its first step."""
        firsts = (CandidateRef(self.model, each, 0 if self.is_curve(each) else None) for each in settings)
        return list(map(self._pool.recipe_for, firsts))

    def is_curve(self, setting: int) -> bool:
        return self._pool.curve_of(setting) is not None

    def refit_cost(self, foretold: Cost | None) -> Cost:
        """Of a fit of its winner, where its first setting was `foretold` to cost so much."""
        return Cost()

    def progress(self) -> tuple[float, float]:
        """The seconds a row that its first curve has taken, and those that need not be taken again."""
        return 0.0, 0.0


class TestedFits(ModelFits):
    """Where nothing is selected, every setting is fitted on every split."""

    def upcoming(self, count: int) -> list[int]:
        return self._pool.first(self.model, count)[self.count :]

    def _fit(self, count: int, limit: Limit) -> Routine[bool]:
        trains, recipes = np.array(self._plan.tested_trains), self._pool.recipes_of(self.upcoming(count))
        yield Request(trains, recipes, limit=limit)
        if not self._ledger.status[np.ix_(trains, recipes)].all():
            return False
        self.has_winner |= not self._ledger.has_failed[recipes].all()
        return True


class SearchedFits(ModelFits):
    """Its `searches` are one for each selection."""

    def __init__(
        self, searches: list[ModelSearch], plan: Plan, pool: CandidatePool, ledger: Ledger, chooser: Chooser
    ) -> None:
        super().__init__(searches[0].model, plan, pool, ledger)
        self.searches, self._chooser = searches, chooser
        self._trains = plan.train_of[plan.selections[-1].split_numbers]
        self._rows = round(np.mean([len(plan.index.training_sets[train].rows) for train in self._trains]))
        self._winner: CandidateRef | None = None

    def upcoming(self, count: int) -> list[int]:
        return self.searches[-1].upcoming(count)

    def _fit(self, count: int, limit: Limit) -> Routine[bool]:
        searches = list(map(copy.copy, self.searches))
        yield Together(search.extend(count, limit) for search in searches)
        if any(search.is_late for search in searches):
            return False
        self.searches = searches
        # The winners predict now, while their curves are still paused, and the time for it is counted.
        yield Together(wait_for(each) for place in range(len(searches)) for each in self._predicting(place))
        self.is_stopped = any(search.stopped for search in searches)
        # A setting that has failed in any selection can win in none.
        has_failed = self._ledger.has_failed[self._pool.recipes_of(searches[-1].settings)]
        self.has_winner = self._winner is not None and not has_failed.all()
        self.stopped_at = searches[-1].stopped.get(self._winner.setting, 0) if self._winner else 0
        return True

    def _predicting(self, place: int) -> list[Request]:
        plan, search = self._plan, self.searches[place]
        standing, trains = search.standing(), plan.train_of[search.selection.split_numbers]
        (winner, _), able = self._chooser.winners(search.selection, [standing])
        wanted = [winner] if winner and plan.study.derived else []
        if search is self.searches[-1]:
            self._winner = winner
            wanted = predicted_candidates(standing, [winner], able) if standing.steps is not None else []
        requests = [Request(trains, np.array([self._pool.recipe_for(each) for each in wanted], np.intp))]
        if winner and place < len(plan.inner) and plan.tested_trains[place] in plan.selection_trains:
            tested = np.array([plan.tested_trains[place]])
            requests.append(Request(tested, np.array([self._pool.recipe_for(winner)])))
        return requests

    def refit_cost(self, foretold: Cost | None) -> Cost:
        if self._winner is None or self._winner.setting is None:
            return Cost()
        ledger, (first, *_) = self._ledger, self.searches[-1].settings
        recipe = self._pool.settings[self._winner.setting].recipe
        seconds = self._mean_seconds(recipe)
        if self._winner.place is not None:
            share = (self._winner.place + 1) / max(
                ledger.steps[self._trains, recipe].mean(), self._winner.place + 1
            )
            return Cost(seconds * (_FIXED_SHARE + (1 - _FIXED_SHARE) * share), self._rows)
        # Fits that shared a step or a path each got a part of its time, but the first was made alone.
        seconds = max(seconds, self._mean_seconds(self._pool.settings[first].recipe))
        if ledger.by_path[self._trains, recipe].any():
            of_pilots = foretold.on(self._rows) if foretold else 0.0
            seconds = max(seconds, of_pilots, self.seconds / len(self._plan.selection_trains))
        return Cost(seconds, self._rows, foretold.power if foretold else 1.0)

    def progress(self) -> tuple[float, float]:
        recipe = self._pool.settings[self.searches[-1].settings[0]].recipe
        reached = self._mean_seconds(recipe) / self._rows
        return reached, reached * (self._ledger.status[self._trains, recipe] == Status.COMPUTED).all()

    def _mean_seconds(self, recipe: int) -> float:
        """On the splits of the final selection. A curve that the driver scores has only iterations' fits."""
        seconds = self._ledger.seconds[self._trains]
        is_own = np.isfinite(seconds[:, recipe]).any()
        seconds = seconds[:, [recipe] if is_own else self._ledger.setting_recipes == recipe]
        return float(np.nansum(seconds) / max(1, np.isfinite(seconds).any(axis=1).sum()))
