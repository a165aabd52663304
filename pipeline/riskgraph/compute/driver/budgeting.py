"""Spends a budget: each model's first setting in turn, and further settings in the time that is left."""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from riskgraph.compute.driver.foretelling import foretell
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.model_fits import ModelFits
from riskgraph.compute.driver.requests import FirstOf, Routine
from riskgraph.compute.driver.time_left import Account, Cores, TimeLeft
from riskgraph.compute.planning.budget import Cost, Limit, Work
from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.models.candidates import Shortfall
from riskgraph.describe.models.table_shape import count_targets

# As shares of the budget: the longest step of a search, so that a wrong guess costs little; and the least
# time for which one is begun.
_LONGEST_STEP, _SHORTEST_STEP = 0.15, 0.02
# The share of the budget that the curves of the smallest valid study get, even if none is left.
_LEAST_SHARE = 0.1
# A step multiplies a model's settings by at most this.
_GROWTH = 3
# A curve is begun only with so many times what its first step takes, and goes on only for this much more.
_FEWEST_STEPS, _WORTH_GOING_ON = 1.5, 1.25
# On fewer cells, a linear model's fit, or the first step of a preset's curve, takes no time to speak of.
_QUICK_CELLS = (100_000, 1_000_000)


class Spending:
    """Begins only the fits that leave time for the winners' refits, and for writing the run.

    Every selection gets the same number of a model's settings, so the estimate is of the final search.
    """

    def __init__(self, plan: Plan, ledger: Ledger, models: list[ModelFits], cores: Cores) -> None:
        study = plan.study
        assert study.budget is not None
        self._plan, self._ledger, self._budget, self._cores = plan, ledger, study.budget, cores
        self._accounts, cells = [], study.table.source.cells * count_targets(study.table)
        for each in models:
            is_baseline = each.model in study.candidates.baselines
            is_quick = is_baseline or (each.is_proportional and cells < _QUICK_CELLS[each.is_stepwise])
            self._accounts.append(Account(each, is_baseline, needs_pilots=not is_quick))
        self._time = TimeLeft(plan, self._accounts, cores)
        self._searched = self._time.searched

    def spend(self) -> Routine[Shortfall]:
        while True:
            steps = []
            for account in self._next():
                account.work, account.width = Work(), 1
                steps.append(self._step(account))
            if not self._time.busy():
                if (cheapest := self._needed()) is None:
                    return self._shortfall()
                cheapest.work = Work()
                steps.append(self._step(cheapest, is_needed=True))
            if any((yield FirstOf(steps))):
                for account in self._accounts:
                    account.waits = False

    def _unbegun(self) -> list[Account]:
        return [each for each in self._accounts if not (each.fits.count or each.is_closed)]

    def _next(self) -> Iterator[Account]:
        """Those to take a step, while there are idle cores. Two steps at once fill each other's gaps."""
        are_begun = not self._unbegun() or not any(not each.fits.count for each in self._time.busy())
        idle = [each for each in self._accounts if each.work is None and not (each.is_closed or each.waits)]
        new = sorted(
            (each for each in idle if not each.fits.count),
            key=lambda each: each.has_waited and not each.fits.is_stepwise,
        )
        stopped = [each for each in idle if each.fits.count == 1 and each.fits.is_stopped]
        searching = [each for each in idle if each.fits.count and each not in stopped]
        searching.sort(key=lambda each: each.fits.seconds)
        for account in [*new, *(stopped + searching if are_begun and not new else [])]:
            busy = self._time.busy()
            if len(busy) > 1 and sum(each.width for each in busy) >= self._cores(None):
                return
            # A curve takes what it can, so the models before it must have made their claims.
            before = self._accounts[: self._accounts.index(account)]
            is_claiming = account.fits.is_stepwise and not account.needs_pilots
            if is_claiming and any(each.needs_pilots and each.work for each in before):
                return
            yield account

    def _needed(self) -> Account | None:
        """The smallest valid study has a model other than a baseline. It is the cheapest, or the first."""
        rivals = [each for each in self._accounts if not each.is_baseline]
        if any(each.fits.has_winner for each in rivals):
            return None
        return min((each for each in rivals if not each.fits.count), key=self._seconds_a_fit, default=None)

    def _seconds_a_fit(self, account: Account) -> float:
        """A step that was given up shows more than pilots do. If nothing shows it, it may just fit in."""
        if account.foretold is None:
            return account.fits.longest or self._budget.seconds / len(self._searched)
        return max(account.fits.longest, account.foretold.on(max(self._searched)))

    def _step(self, account: Account, is_needed: bool = False) -> Routine[bool]:
        """Returns whether those that wait should try again."""
        fits, refit = account.fits, account.refit
        if account.needs_pilots and not is_needed:
            if self._time.spare(account, Work(), refit) < _SHORTEST_STEP * self._budget.seconds:
                account.work, account.waits = None, True
                return False
            (account.foretold,) = yield from self._foretell(account, fits.upcoming(1))
            account.needs_pilots, account.work = False, None
            return False
        if is_needed or (account.is_baseline and not fits.count):
            least = _LEAST_SHARE * self._budget.seconds / sum(self._searched)
            rate = max(least, self._time.longest(account, 1)) if fits.is_stepwise else math.inf
            step: tuple[int, Limit] | None = 1, Limit(rate)
        elif not fits.count:
            step = self._first_step(account)
        elif fits.count == 1 and fits.is_stopped:
            step = self._going_on(account)
        else:
            step = yield from self._further_step(account)
        if step is None:
            account.work, account.refit, account.waits = None, refit, True
            is_first, account.has_waited = not (account.has_waited or fits.count), True
            # With more time, a larger pilot may show that it costs less.
            account.needs_pilots = not fits.count and account.foretold is not None
            return is_first
        account.needs_pilots = False
        (count, limit), before, spent = step, fits.count, fits.seconds
        self._time.begin(account, max(1, count - before))
        is_in_time = yield from fits.extend(count, limit)
        assert account.work is not None
        if before and count > before and account.work.seconds:
            account.accuracy *= max(0.2, (fits.seconds - spent) / account.work.seconds)
        account.pace = max(1, count - before) / max(time.monotonic() - account.began, 1e-6)
        self._time.end(account, fits.seconds - spent)
        account.is_closed = not is_in_time
        if is_in_time and not fits.upcoming(fits.count + 1):
            account.has_more, account.is_closed = False, not (fits.count == 1 and fits.is_stopped)
        account.refit = fits.refit_cost(account.foretold)
        return True

    def _first_step(self, account: Account) -> tuple[int, Limit] | None:
        """At first a model may take its share of the time, and after waiting all that is left."""
        fits = account.fits
        others = [each for each in self._unbegun() if not (each.has_waited or each.is_baseline)]
        sharers = 1 + sum(each is not account and each.work in (None, Work()) for each in others)
        if self._plan.study.candidates.is_portfolio:
            # A member on each of two cores that is trained in full beats many that are not.
            running = sum(each.fits.is_stepwise and each.work != Work() for each in self._time.busy())
            lanes = min(2, math.ceil(self._cores(None))) - running if fits.is_stepwise else 2
            sharers = min(sharers, max(1, lanes))
        cost = account.foretold or Cost()
        if fits.is_stepwise:
            rate = self._time.longest(account, sharers)
            is_brief = rate * sum(self._searched) * sharers < 2 * _SHORTEST_STEP * self._budget.seconds
            if is_brief or rate <= _FEWEST_STEPS * cost.on(1):
                return None
            self._time.commit(account, self._time.of_curves(account, rate), Cost(rate))
            return 1, Limit(rate)
        if self._time.spare(account, work := cost.of(self._searched), cost, sharers) <= 0:
            return None
        return 1, Limit(until=self._time.commit(account, work, cost) - work.longest)

    def _going_on(self, account: Account) -> tuple[int, Limit] | None:
        """For a first setting that was stopped in mid-fit."""
        sharers = sum(
            each.fits.count == 1 and each.fits.is_stopped and not each.waits for each in self._accounts
        )
        reached, paused = account.fits.progress()
        rate = self._time.longest(account, sharers, paused)
        if rate < _WORTH_GOING_ON * reached:
            return None
        work = self._time.of_curves(account, rate - paused)
        return 1, Limit(rate, self._time.commit(account, work, Cost(rate)))

    def _further_step(self, account: Account) -> Routine[tuple[int, Limit] | None]:
        fits, seconds = account.fits, self._budget.seconds
        spare = self._time.spare(account, Work(), account.refit)
        room = min(spare / 2, _LONGEST_STEP * seconds)
        # Its pace shows the time that goes on anything but fits.
        most = max(1, int(min((_GROWTH - 1) * fits.count, 2 * room * account.pace)))
        if spare < _SHORTEST_STEP * seconds:
            return None
        settings = fits.upcoming(fits.count + most)
        usual, rate = Cost(fits.seconds / fits.count / sum(self._searched)), math.inf
        plain = [each for each in settings if not fits.is_curve(each)]
        foretold = dict(zip(plain, (yield from self._foretell(account, plain)), strict=False))
        if has_curves := len(plain) < len(settings):
            (reached, _), longest = fits.progress(), self._time.longest(account, 1)
            if longest < 0.75 * reached:
                return None
            # Its refit's time is set aside, so a curve gets all only if it is likely to need it.
            rate = max(min(2 * reached, longest), longest / 4)
            account.accuracy = 1.0
        rows, work, refit, count = max(self._searched), Work(), account.refit, 0
        for setting in takewhile(lambda each: each in foretold or fits.is_curve(each), settings):
            cost = foretold.get(setting) or usual
            dearest = max(refit, cost if setting in foretold else Cost(rate), key=lambda each: each.on(rows))
            more = Work.together([work, cost.of(self._searched, account.accuracy)])
            is_long = count and more.seconds > room * self._cores(fits.model)
            if is_long or self._time.spare(account, more, dearest) <= 0:
                break
            work, refit, count = more, dearest, count + 1
        if not count:
            return None
        until = self._time.commit(account, work, refit) - (0 if has_curves else work.longest)
        return fits.count + count, Limit(rate, until)

    def _foretell(self, account: Account, settings: list[int]) -> Routine[list[Cost | None]]:
        return foretell(
            account.fits.pilot_recipes(settings),
            self._ledger,
            partial(self._time.for_a_setting, account),
            lambda: self._time.spare(account, Work(), account.refit),
            account.fits.is_proportional,
        )

    def _shortfall(self) -> Shortfall:
        begun = [each for each in self._accounts if each.fits.count]
        left_out = [each.fits.model for each in self._accounts if not each.fits.count]
        left_out += [name for name, members in self._time.blends.items() if len({*members} - {*left_out}) < 2]
        return Shortfall(
            left_out=left_out,
            stopped={each.fits.model: each.fits.stopped_at for each in begun if each.fits.stopped_at},
            tried={each.fits.model: each.fits.count for each in begun if each.has_more},
        )
