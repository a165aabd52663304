"""Budgets, on a clock that only the estimators' fits move, so that no test depends on the machine."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from riskgraph.compute.driver import budgeting, time_left
from riskgraph.compute.driver.progress import Progress
from riskgraph.compute.fitting import fits, fitter, prepared_rows
from riskgraph.compute.fitting.curves import curve
from riskgraph.compute.planning import budget, policies
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study

DATA = rg.problems.Friedman(inputs=5).sample(1000)
NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}
PROTOCOLS = {
    "nested": NESTED,
    "halved": {"select": rg.Halving(rg.SameFolds()), "estimate": rg.KFold(3)},
    "hold-outs": {"select": rg.Halving(rg.Holdout()), "estimate": rg.Holdout()},
    "select": {"select": rg.KFold(3)},
}


class Clock:
    now = 0.0

    def time(self):
        self.now += 1e-7
        return self.now

    monotonic = perf_counter = time


def spend(seconds):
    # By a name that no key follows, or the time itself would be part of every fit's.
    getattr(budget, "ti" + "me").now += seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    for module in (budget, budgeting, time_left, fits, fitter, prepared_rows, curve):
        monkeypatch.setattr(module, "time", clock)
    return clock


class Slow(RegressorMixin, BaseEstimator):
    """A fit on 1,000 rows takes so many `seconds`."""

    def __init__(self, seconds=1.0, power=1, alpha=1.0):
        self.seconds, self.power, self.alpha = seconds, power, alpha

    def fit(self, X, y):
        spend(self.seconds * (len(X) / 1000) ** self.power)
        self.ridge_ = Ridge(self.alpha).fit(X, y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


class Improving(RegressorMixin, BaseEstimator):
    """It gets better for ever. An epoch on 1,000 rows takes so many `seconds`."""

    def __init__(self, seconds=0.1):
        self.seconds = seconds

    def partial_fit(self, X, y):
        spend(self.seconds * len(X) / 1000)
        self.epochs_, self.mean_ = getattr(self, "epochs_", 0) + 1, y.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_ + 1000 / self.epochs_)


def said(run):
    return run.notices.set_index("code")["message"].get("budget_spent", "")


@pytest.mark.parametrize("protocol", [*PROTOCOLS.values(), {"estimate": rg.KFold(3)}])
def test_a_search_whose_settings_vary_in_cost_ends_near_the_budget(client, clock, protocol):
    space = {"seconds": loguniform(0.3, 6), "alpha": loguniform(0.01, 100)}
    run = rg.evaluate(DATA, rg.Sample(Slow(), space, n=10**6), **protocol, budget=100, client=client)
    assert 75 < clock.now < 103
    assert "of 1,000,000 settings" in said(run)
    assert run.counts.fits == len(run.fits)


@pytest.mark.parametrize("options", [*PROTOCOLS.values(), NESTED | {"loss": "rmse", "average": "rows"}])
def test_a_curve_stops_in_mid_fit_in_time_for_its_refit(client, clock, options):
    run = rg.evaluate(
        DATA, rg.Stages(Improving(0.5), 10**5, patience=5), **options, budget=100, client=client
    )
    assert (40 if "loss" in options else 80) < clock.now < 105
    assert f"stopped 'Improving' at iteration {run.best.params['epochs']}." in said(run)
    assert run.load_model().estimator_.epochs_ == run.best.params["epochs"] > 5


@pytest.mark.parametrize("kind", [GradientBoostingRegressor, AdaBoostRegressor])
def test_an_ensemble_that_grows_many_rounds_at_once_stops_too(client, clock, monkeypatch, kind):
    def fit(self, X, *arguments, **options):
        spend(len(X) / 1000)
        return unpatched(self, X, *arguments, **options)

    unpatched = DecisionTreeRegressor.fit
    monkeypatch.setattr(DecisionTreeRegressor, "fit", fit)
    run = rg.evaluate(
        DATA, rg.Stages(kind(learning_rate=0.001), 1000), select=rg.Holdout(), budget=300, client=client
    )
    assert 100 < clock.now < 330
    assert "stopped" in said(run)


def test_curves_share_the_time_and_one_gets_what_another_leaves(client, clock):
    models = {
        "slow": rg.Stages(Improving(0.2), 10**5),
        "slower": rg.Stages(Improving(0.4), 10**5),
        "brief": rg.Stages(Improving(0.1), 2),
    }
    run = rg.evaluate(DATA, models, select=rg.Holdout(), refit="all", budget=100, client=client)
    slow, slower, brief = (run.load_model(name).estimator_.epochs_ for name in models)
    assert (brief, slow / slower) == (2, pytest.approx(2, rel=0.5))
    assert 75 < clock.now < 105


@pytest.mark.parametrize("protocol", [*PROTOCOLS.values(), {"estimate": rg.KFold(3)}])
def test_a_model_that_cannot_finish_is_left_out_and_those_after_it_are_not(client, clock, protocol):
    models = {"base": "baseline", "kernel": Slow(300, power=2), "quick": Slow(2)}
    run = rg.evaluate(DATA, models, **protocol, budget=100, client=client)
    assert clock.now < 40
    assert "left out 'kernel'" in said(run)
    assert "kernel" not in repr(run).partition("Notice")[0]
    del models["kernel"]
    without = rg.evaluate(DATA, models, **protocol, client=client)
    name = "risk" if "estimate" in protocol else "selection_risk"
    assert getattr(run, name).equals(getattr(without, name))


def test_a_costly_setting_after_cheap_ones_is_not_begun(client, clock):
    grid = rg.Grid(Slow(), {"seconds": [0.1, 0.2, 500, 0.3]})
    run = rg.evaluate(DATA, grid, **NESTED, budget=100, client=client)
    assert clock.now < 40
    assert "'Slow' tried 2 of 4" in said(run)


class Deceptive(Slow):
    """It is quick on any share of the rows, and fails on one split."""

    def fit(self, X, y):
        spend(self.seconds * (len(X) > 500))
        if self.seconds > 1 and DATA.y[0] not in y and len(X) > 500:
            raise ValueError("unlucky")
        self.ridge_ = Ridge().fit(X, y)
        return self


def test_a_step_that_takes_longer_than_foretold_is_given_up_whole(client, clock):
    grid = rg.Grid(Deceptive(), {"seconds": [0.01, 4]})
    run = rg.evaluate(DATA, grid, select=rg.KFold(40), budget=100, client=client)
    assert clock.now < 108
    assert (run.selection_risk.sizes["candidate"], len(run.failures), run.counts.fits) == (1, 0, 41)


def test_the_smallest_study_has_the_baseline_and_the_cheapest_other_model(client):
    models = {"dear": Slow(300), "cheap": rg.Grid(Slow(100), {"alpha": [1, 2]}), "base": "baseline"}
    run = rg.evaluate(DATA, models | {"blend": rg.Blend()}, **NESTED, budget=50, client=client)
    assert run.estimate().index.tolist() == ["cheap", "base", "blend", "(selected)"]
    assert "left out 'dear'; ended the search: 'cheap' tried 1 of 2" in said(run)


def test_a_threshold_and_a_blend_go_with_what_they_learn_from(client):
    data = rg.problems.GaussianClasses().sample(200)
    models = {"linear": "linear", "cut": rg.Threshold("tree"), "blend": rg.Blend()}
    run = rg.evaluate(data, models, **NESTED, budget=1e-3, client=client)
    assert run.estimate().index.tolist() == ["linear", "(selected)"]


@pytest.mark.parametrize("kind", [rg.Sample, rg.Tune])
def test_a_spent_budget_gives_the_run_of_a_smaller_search_and_the_next_goes_on(client, tmp_path, kind):
    def evaluate(n, **options):
        search = kind(Slow(), {"alpha": loguniform(1e-3, 1e3)}, n=n)
        return rg.evaluate(DATA, search, **NESTED, client=client, **options)

    tried = [0]
    for _ in range(2):
        run = evaluate(10**7, budget=30, store=tmp_path)
        tried.append(run.selection_risk.sizes["candidate"])
        assert tried[-1] >= tried[-2] + 3
        assert f"tried {tried[-1]} of 10,000,000 settings" in said(run)
    smaller = evaluate(tried[-1])
    np.testing.assert_allclose(run.risk, smaller.risk)
    assert run.best.params == pytest.approx(smaller.best.params)


def test_running_again_takes_in_what_was_left_out_and_loses_nothing(client, clock, tmp_path):
    models = {"curve": rg.Stages(Improving(), 150), "first": Slow(35), "second": Slow(35, alpha=2)}
    options = {"select": rg.Holdout(), "budget": 100, "store": tmp_path, "client": client}
    first, began = rg.evaluate(DATA, models, **options), clock.now
    assert "left out" in said(first)
    assert said(rg.evaluate(DATA, models, **options)) == ""
    assert clock.now - began < 100


class Unlucky(Slow):
    """It fails on fewer rows than the final selection has."""

    def fit(self, X, y):
        super().fit(X, y)
        if len(X) < 600:
            raise ValueError("too few")
        return self


def test_a_model_that_fails_only_in_an_inner_selection_is_not_the_smallest_study(client):
    models = {"unlucky": Unlucky(), "sound": Slow(100)}
    run = rg.evaluate(DATA, models, select=rg.KFold(3), estimate=rg.KFold(3), budget=20, client=client)
    assert run.best.model == "sound"


@pytest.mark.parametrize(("rows", "dear"), [(1000, Deceptive(40)), (70, Slow(600))])
def test_the_smallest_study_is_not_of_a_model_that_has_proved_too_slow(client, clock, rows, dear):
    """The pilots mislead, or the table is too small for any."""
    data, models = rg.Data(DATA.X[:rows], DATA.y[:rows]), {"dear": dear, "cheap": Slow(0.1)}
    run = rg.evaluate(data, models, select=rg.KFold(10), budget=100, client=client)
    assert clock.now < 150
    assert "left out 'dear'" in said(run)


def test_a_pilot_that_fails_is_not_shown_as_a_failed_fit(client, monkeypatch):
    shown = []
    monkeypatch.setattr(Progress, "close", lambda self, finished: shown.append(self.failed))
    rg.evaluate(DATA, Unlucky(), select=rg.KFold(3), budget=100, client=client)
    assert shown == [0]


def test_a_study_with_no_winner_says_that_the_budget_left_others_untried(client):
    grid = rg.Grid(Ridge(), {"alpha": [-1, 1]})
    with pytest.raises(rg.RunError, match="the budget had no time for other candidates"):
        rg.evaluate(DATA, grid, **NESTED, budget=1e-3, client=client)


def test_an_ample_budget_stops_no_setting_for_being_slower_than_the_first(client):
    grid = rg.Grid(rg.Stages(Improving(), 20), {"seconds": [0.001, 0.1]})
    run = rg.evaluate(DATA, grid, select=rg.Holdout(), budget=100, client=client)
    assert run.selection_risk["param_epochs"].values.tolist() == [20, 20]


@pytest.mark.parametrize("scheme", [rg.Holdout(), rg.KFold(5)])
def test_a_presets_first_setting_can_win_although_halving_dropped_it(client, monkeypatch, scheme):
    def the_worse_half(risks, factor):
        return risks >= np.median(risks)

    first = rg.evaluate(DATA, "neighbours", select=scheme, budget=100, client=client)
    monkeypatch.setattr(policies, "_are_best", the_worse_half)
    run = rg.evaluate(DATA, "neighbours", select=rg.Halving(scheme, factor=2), budget=100, client=client)
    assert run.best.candidate == first.selection_risk["candidate"].values[0]


def test_a_step_that_shared_the_cores_is_not_taken_to_have_had_them_all(clock):
    plan = make_plan(make_study(DATA, "linear", **NESTED, budget=100))
    fits = SimpleNamespace(model="linear", count=0, most_predicted=1)
    long, brief, last = accounts = [time_left.Account(fits, False, False) for _ in range(3)]
    left = time_left.TimeLeft(plan, accounts, lambda model: 2)
    for account, seconds in ((long, 80), (brief, 30)):
        left.commit(account, budget.Cost(seconds / 100).of([1] * 100), budget.Cost())
        left.begin(account, 1)
    clock.now += 30
    left.end(brief, 30)
    # Of the long one's 80 seconds, 50 remain for the two cores.
    assert left.spare(last, budget.Work(), budget.Cost()) == pytest.approx(100 - 30 - 50 / 2, abs=1)


def test_an_ensemble_leaves_time_for_its_best_step_to_predict(client, clock, monkeypatch):
    def fit(self, X, *arguments, **options):
        spend(len(X) / 1000)
        return unpatched_fit(self, X, *arguments, **options)

    def outputs_at(self, place):
        spend(1.5 * (place + 1) * sum(self._sizes) / 1000)
        return unpatched_outputs(self, place)

    unpatched_fit, unpatched_outputs = DecisionTreeRegressor.fit, curve.Curve.outputs_at
    monkeypatch.setattr(DecisionTreeRegressor, "fit", fit)
    monkeypatch.setattr(curve.Curve, "outputs_at", outputs_at)
    stages = rg.Stages(GradientBoostingRegressor(learning_rate=0.001, max_depth=1), 1000)
    models = {"boosting": stages, "mean": "baseline", "blend": rg.Blend()}
    rg.evaluate(DATA, models, select=rg.SameFolds(), estimate=rg.KFold(5), budget=600, client=client)
    assert 450 < clock.now < 660
