"""Searches against loops written out by hand, and what they must never depend on."""

import numpy as np
import optuna
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import loguniform, norm, poisson, randint, uniform
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from learners import note, noted
from riskgraph.compute.driver.time_left import TimeLeft

DATA = rg.problems.Friedman(inputs=5, noise=3).sample(200)
X, y = DATA.X, DATA.y
FOLDS = list(KFold(4, shuffle=True, random_state=0).split(X))
LGBM = LGBMRegressor(learning_rate=0.3, min_child_samples=5, random_state=0, verbose=-1, n_jobs=1)
STAGES = rg.Stages(LGBM, 60, patience=3)
SPACE = {"num_leaves": randint(2, 20), "colsample_bytree": uniform(0.3, 0.7)}
TREE = DecisionTreeRegressor(random_state=0)
LEAVES = {"min_samples_leaf": list(range(1, 28))}


class Descending(RegressorMixin, BaseEstimator):
    """Its prediction falls by one an epoch, from `start`."""

    def __init__(self, start=30.0, log=None, fails_at=None):
        self.start, self.log, self.fails_at = start, log, fails_at

    def partial_fit(self, X, y):
        note(self.log, len(X))
        self.value_ = getattr(self, "value_", self.start) - 1
        if self.value_ == self.fails_at:
            raise FloatingPointError("diverged")
        return self

    def predict(self, X):
        return np.full(len(X), self.value_)


def stopped(params, splits):
    """The best round by a patience of 3 on the mean curve, and its risk."""
    fits = [(LGBMRegressor(**LGBM.get_params() | params).fit(X[a], y[a]), b) for a, b in splits]
    best, lowest = 0, np.inf
    for size in range(1, 61):
        risk = np.mean([mean_squared_error(y[b], fit.predict(X[b], num_iteration=size)) for fit, b in fits])
        if risk < lowest:
            best, lowest = size, risk
        if size - best >= 3:
            break
    return lowest, best


def others(splits, outer):
    train = splits[outer][0]
    return [(np.setdiff1d(train, test), test) for inner, (_, test) in enumerate(splits) if inner != outer]


def winners(run):
    contents = run._contents
    return [contents.choice(each).params for each in contents.estimate["winner"][:, -1]]


def test_nested_early_stopping_is_that_of_a_loop(client):
    grid, folds = {"num_leaves": [2, 12]}, list(KFold(3, shuffle=True, random_state=0).split(X))
    run = rg.evaluate(DATA, rg.Grid(STAGES, grid), select=rg.SameFolds(), estimate=folds, client=client)

    def choice(splits):
        (_, size), leaves = min((stopped({"num_leaves": n}, splits), n) for n in grid["num_leaves"])
        return {"num_leaves": leaves, "n_estimators": size}

    chosen = [choice(others(folds, outer)) for outer in range(3)]
    assert winners(run) == chosen
    assert run.best.params == choice(folds)
    assert run.selection_risk.sizes["candidate"] == 2
    for risk, params, (train, test) in zip(run.risk[:, -1], chosen, folds, strict=True):
        fitted = LGBMRegressor(**LGBM.get_params() | params).fit(X[train], y[train])
        assert risk == pytest.approx(mean_squared_error(y[test], fitted.predict(X[test])), rel=1e-7)
    final = LGBMRegressor(**LGBM.get_params() | run.best.params).fit(X, y)
    np.testing.assert_allclose(run.load_model().predict(X), final.predict(X))


@pytest.mark.parametrize("fixture", ["client", "dask_client"])
def test_a_fit_goes_on_from_where_it_stopped(request, tmp_path, fixture):
    """By itself the first split would stop at epoch 7, and the second at 27. Their mean stops at 17."""
    targets = np.repeat([25.0, 5.0, 0.0], [10, 10, 30])
    splits = [(np.arange(20, 50), np.arange(10)), (np.arange(21, 50), np.arange(10, 20))]
    stages = rg.Stages(Descending(log=tmp_path / "log"), 100, patience=2)
    run = rg.evaluate(
        rg.Data(X[:50], targets), stages, select=splits, client=request.getfixturevalue(fixture)
    )
    assert run.best.params == {"epochs": 15}
    assert [noted(tmp_path / "log").count(rows) for rows in ("30", "29")] == [17, 27]


def test_iterations_before_a_failure_can_win_and_are_not_cached(client, tmp_path):
    stages = rg.Stages(Descending(fails_at=20), 100, patience=5)
    for _ in range(2):
        run = rg.evaluate(rg.Data(X, 0.0 * y), stages, select=FOLDS, store=tmp_path, client=client)
        assert run.best.params == {"epochs": 9}
        assert "failed at iteration 10: FloatingPointError" in " ".join(run.notices["message"])
        assert run.counts.computed >= 4


def test_a_setting_that_cannot_be_fitted_has_failed_and_one_that_was_stopped_has_not(client):
    grid = rg.Grid(STAGES, {"num_leaves": [-1, 2, 4, 8]})
    run = rg.evaluate(DATA, grid, select=rg.Halving(FOLDS), client=client)
    assert [params["num_leaves"] for params in run.failures["params"]] == [-1]
    assert run.selection_risk.count("split").values.tolist().count(1) == 2
    assert (repr(run).count("  failed"), repr(run).count("  stopped")) == (1, 2)


def test_a_winner_at_the_last_iteration_gets_a_notice(client):
    for most, is_noticed in ((10, True), (40, False)):
        run = rg.evaluate(
            rg.Data(X, 0.0 * y), rg.Stages(Descending(), most, patience=3), select=FOLDS, client=client
        )
        assert ("at_iteration_cap" in run.notices["code"].tolist()) == is_noticed


@pytest.mark.parametrize(
    "options", [{"loss": "rmse", "average": "rows"}, {"loss": lambda a, b: abs(a - b) ** 3}]
)
def test_pooled_risks_and_a_users_loss_stop_as_the_whole_curve_says(client, options):
    stages = (rg.Stages(LGBM, 25, patience=patience) for patience in (3, None))
    patient, whole = (rg.evaluate(DATA, each, select=FOLDS, client=client, **options) for each in stages)
    seen = int(patient.selection_risk.count("candidate")[0])
    np.testing.assert_allclose(patient.selection_risk[:, :seen], whole.selection_risk[:, :seen], rtol=1e-7)
    assert seen == patient.best.params["n_estimators"] + 3 < 25


def test_many_iterations_are_stored_as_risks(client, tmp_path):
    stages = rg.Stages(LGBM, 300, grid={"num_leaves": [2, 3, 4, 5]})
    assert rg.plan(DATA, stages, select=FOLDS).size < 200_000  # every prediction would take 2 MB
    rg.evaluate(DATA, stages, select=FOLDS, store=tmp_path, client=client)
    assert sum(each.stat().st_size for each in tmp_path.rglob("*.*")) < 300_000
    run = rg.open(tmp_path)
    assert run.selection_risk.notnull().sum() == 4 * 1200
    with pytest.warns(UserWarning, match="only 4 of the 1,200"):
        assert run.best.candidate in run.contenders().index


def test_halving_is_that_of_a_loop(client):
    run = rg.evaluate(DATA, rg.Grid(TREE, LEAVES), select=rg.Halving(FOLDS), client=client)
    trees = [DecisionTreeRegressor(min_samples_leaf=n, random_state=0) for n in LEAVES["min_samples_leaf"]]
    risks = -np.array([cross_val_score(t, X, y, cv=FOLDS, scoring="neg_mean_squared_error") for t in trees]).T
    alive, expected = np.arange(27), np.full((4, 27), np.nan)
    for count, kept in enumerate([9, 3, 1, 1], 1):
        expected[:count, alive] = risks[:count, alive]
        alive = np.sort(alive[np.argsort(risks[:count, alive].mean(axis=0), kind="stable")[:kept]])
    np.testing.assert_allclose(run.selection_risk, expected)
    assert (run.best.candidate, run.counts.fits) == (alive[0], 27 + 9 + 3 + 1 + 1)


def test_halvings_share_their_first_fits(client):
    options = {"select": rg.Halving(rg.SameFolds()), "estimate": FOLDS}
    run = rg.evaluate(DATA, rg.Grid(TREE, LEAVES), **options, client=client)
    # Four selections in two pairs, and the final one.
    assert (run.fits.groupby("training_set").size() == 27).sum() == 3
    assert run.counts.fits <= rg.plan(DATA, rg.Grid(TREE, LEAVES), **options).counts.fits < 200


class Recording(Ridge):
    def __init__(self, alpha=1.0, log=None):
        super().__init__(alpha)
        self.log = log

    def fit(self, X, y, sample_weight=None):
        note(self.log, " ".join(map(str, X[:, 0].astype(int))).replace(" ", ","))
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("role", ["groups", "time"])
def test_with_one_split_halving_gives_growing_shares_of_its_rows(client, tmp_path, role):
    rows = np.arange(1000)
    data = rg.Data(np.column_stack([rows, rows % 7]), rows % 7 + 0.5, **{role: rows // 5})
    grid = rg.Grid(Recording(log=tmp_path / "log"), {"alpha": np.geomspace(1, 1e4, 27)})
    run = rg.evaluate(data, grid, select=rg.Halving(rg.Holdout()), client=client)
    fitted = [frozenset(map(int, each.split(","))) for each in noted(tmp_path / "log")]
    small, middle, whole, _ = sets = sorted(set(fitted), key=len)
    assert [(len(each), fitted.count(each)) for each in sets[:3]] == [
        (90, 27),
        (265 + 5 * (role == "time"), 9),
        (800, 3),
    ]
    assert small < middle < whole
    assert len({row // 5 for row in small}) == 18
    assert role == "groups" or min(small) == 710
    assert run.best.params == {"alpha": 1}


def test_a_setting_that_needs_more_rows_than_a_share_has_is_not_failed(client):
    data = rg.Data(np.random.default_rng(0).normal(size=(400, 1)), np.random.default_rng(1).normal(size=400))
    grid = rg.Grid(KNeighborsRegressor(), {"n_neighbors": [1, 2, 3, 4, 200]})
    run = rg.evaluate(data, grid, select=rg.Halving(rg.Holdout()), client=client)
    assert (run.best.params, len(run.failures)) == ({"n_neighbors": 200}, 0)


def test_tune_is_optunas_search_in_fixed_batches(client):
    run = rg.evaluate(
        DATA, rg.Tune(Ridge(), {"alpha": loguniform(1e-3, 1e3)}, n=17), select=FOLDS, client=client
    )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, constant_liar=True))
    space = {"alpha": optuna.distributions.FloatDistribution(1e-3, 1e3, log=True)}
    for size in (10, 5, 2):
        for trial in [study.ask(space) for _ in range(size)]:
            scores = cross_val_score(Ridge(**trial.params), X, y, cv=FOLDS, scoring="neg_mean_squared_error")
            study.tell(trial, -scores.mean())
    np.testing.assert_allclose(run.selection_risk["param_alpha"], [t.params["alpha"] for t in study.trials])
    assert run.best.params == pytest.approx(study.best_params)


def test_tunes_selections_share_their_first_trials_and_then_part(client):
    tune = rg.Tune(TREE, {"max_features": uniform(0.2, 0.8), "ccp_alpha": uniform(0, 1)}, n=15)
    run = rg.evaluate(DATA, tune, select=rg.SameFolds(), estimate=FOLDS, client=client)
    by_candidate = run.fits.query("n_train < 200").groupby("candidate").size()
    assert (by_candidate.iloc[:10] == 10).all()
    assert run.selection_risk.sizes["candidate"] == 15 < len(by_candidate)


def test_tune_takes_every_kind_of_space(client):
    space = {
        "max_depth": poisson(3, loc=1),
        "min_samples_leaf": optuna.distributions.IntDistribution(2, 20, step=2),
        "max_features": [1, 1.0, "sqrt"],
        "criterion": ["squared_error", "nonsense"],
        "ccp_alpha": norm(5, 0.1),
        "min_samples_split": randint(2, 4),
    }
    run = rg.evaluate(DATA, rg.Tune(TREE, space, n=12), select=FOLDS[:2], client=client)
    tried = run._contents.candidates.params
    assert {repr(each["max_features"]) for each in tried} == {"1", "1.0", "'sqrt'"}
    assert {each["min_samples_split"] for each in tried} == {2, 3}
    assert all(each["min_samples_leaf"] % 2 == 0 and 4.5 < each["ccp_alpha"] < 5.5 for each in tried)
    assert {each["criterion"] for each in run.failures["params"]} == {"nonsense"}


def test_a_users_sampler_is_copied_and_may_end_the_search(client):
    values = [float(each) for each in range(1, 13)]
    sampler = optuna.samplers.GridSampler({"alpha": values}, seed=0)
    run = rg.evaluate(
        DATA, rg.Tune(Ridge(), {"alpha": values}, n=40, sampler=sampler), select=FOLDS, client=client
    )
    assert sorted(run.selection_risk["param_alpha"].values) == values
    unseeded = rg.Tune(Ridge(), {"alpha": uniform(1, 9)}, sampler=optuna.samplers.RandomSampler())
    assert rg.plan(DATA, unseeded, select=FOLDS).notices["code"].tolist() == ["unseeded_sampler"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rg.Tune(Ridge(), [{"alpha": [1]}]), "a dict of lists or distributions"),
        (lambda: rg.Tune(Ridge(), {"alpha": 1}), "a list of one value or more"),
        (lambda: rg.Tune(Ridge(), {"alpha": [1]}, sampler="tpe"), "one of Optuna's samplers"),
        (lambda: rg.plan(DATA, rg.Tune(Ridge(), {"alpha": loguniform(2, 1)})), "sound parameters"),
        (lambda: rg.plan(DATA, rg.Tune(Ridge(), {"alpha": [1]}), estimate=FOLDS), "select=rg.SameFolds"),
        (lambda: rg.Sample(STAGES, {"n_estimators": [1]}), "does not end the training"),
        (lambda: rg.Grid(rg.Grid(Ridge(), {}), {}), "Put all the parameters in"),
        (lambda: rg.Halving(FOLDS, factor=1), "a number above 1"),
        (lambda: rg.plan(DATA, Ridge(), estimate=rg.Halving(FOLDS)), "pass it as select="),
    ],
)
def test_bad_searches_are_refused(make, message):
    with pytest.raises(rg.InputError, match=message):
        make()


SEARCHES = {
    "patience": (rg.Sample(STAGES, SPACE, n=3), lambda scheme: scheme),
    "race": (rg.Sample(STAGES, SPACE, n=4), lambda scheme: rg.Race(scheme, first=2)),
    "halving": (rg.Sample(STAGES, SPACE, n=7), rg.Halving),
    "tune": (rg.Tune(STAGES, SPACE, n=12), rg.Halving),
}


@pytest.mark.parametrize("name", [*list(SEARCHES)[:-1], pytest.param("tune", marks=pytest.mark.slow)])
def test_a_splits_test_targets_change_nothing_that_is_chosen_inside_it(client, name):
    search, wrap = SEARCHES[name]
    changed = y.copy()
    changed[FOLDS[1][1]] = 3 * y[FOLDS[1][1]][::-1]
    first, second = (
        rg.evaluate(rg.Data(X, each), search, select=wrap(rg.SameFolds()), estimate=FOLDS, client=client)
        for each in (y, changed)
    )
    assert winners(first)[1] == winners(second)[1]
    assert winners(first) != winners(second)
    lowest = [np.nanmin(run._contents.estimate["inner_risk"][1]) for run in (first, second)]
    assert lowest[0] == lowest[1]


@pytest.mark.slow
def test_neither_the_workers_nor_the_cache_nor_an_ample_budget_change_a_search(client, dask_client, tmp_path):
    models = {"tuned": SEARCHES["tune"][0], "sampled": rg.Sample(TREE, LEAVES, n=9)}
    options = {"select": rg.Halving(rg.SameFolds()), "estimate": rg.KFold(3)}
    first = rg.evaluate(DATA, models, **options, store=tmp_path, client=dask_client)
    cached = rg.evaluate(DATA, models, **options, store=tmp_path, client=client)
    budgeted = rg.evaluate(DATA, models, **options, budget="1h", client=client)
    assert (cached.counts.computed, cached.counts.reused) == (0, first.counts.fits)
    for other in (cached, budgeted):
        assert other.risk.equals(first.risk)
        assert other.selection_risk.equals(first.selection_risk)
        assert other.stability().equals(first.stability())
    assert "budget_spent" not in budgeted.notices["code"].tolist()


@pytest.mark.parametrize("role", ["groups", "time", "weights"])
@pytest.mark.parametrize("select", [rg.Halving(rg.Holdout()), rg.SameFolds()])
def test_searches_compose_with_the_rows_roles(client, role, select):
    data = rg.Data(X, y, **{role: 1 + np.arange(200) // 4})
    models = {
        "descent": rg.prepared(rg.Tune(rg.Stages(SGDRegressor(), 8, patience=2), {"alpha": [1e-4, 99]}, n=3)),
        "preset": rg.Grid(rg.Stages("boosting", 6, every=2, patience=2), {"max_leaf_nodes": [2, 4]}),
    }
    estimate = rg.Sequential(3) if role == "time" else rg.KFold(3)
    run = rg.evaluate(data, models, select=select, estimate=estimate, client=client)
    assert run.risk.notnull().all()
    assert run._contents.metadata.chosen["descent"].startswith("alpha=0.0001, epochs=")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SEARCHES, "budget"])
def test_on_noise_the_selected_error_is_one_half(client, name, monkeypatch):
    # The budget runs out at 9 settings of 12, however fast the machine is.
    left = TimeLeft._left
    monkeypatch.setattr(TimeLeft, "_left", lambda self: left(self) * (self._accounts[0].fits.count < 9))
    _, wrap = SEARCHES.get(name, SEARCHES["halving"])
    knn, space = KNeighborsClassifier(), {"n_neighbors": randint(1, 25)}
    stages = rg.Stages(LGBMClassifier(min_child_samples=3, learning_rate=0.5, verbose=-1), 30, patience=5)
    searches = {"patience": rg.Sample(stages, SPACE, n=2), "tune": rg.Tune(knn, space, n=12)}
    honest, flattered = [], []
    for seed in range(16):
        random = np.random.default_rng(seed)
        run = rg.evaluate(
            rg.Data(random.normal(size=(100, 4)), random.integers(2, size=100)),
            searches.get(name, rg.Sample(knn, space, n=12)),
            select=wrap(rg.SameFolds()),
            estimate=list(KFold(4).split(np.arange(100))),
            budget=1000 if name == "budget" else None,
            client=client,
        )
        assert ("budget_spent" in run.notices["code"].tolist()) == (name == "budget")
        honest.append(float(run.risk[:, -1].mean()))
        flattered.append(float(run.selection_risk[:, run.best.candidate].mean()))
    assert abs(np.mean(honest) - 0.5) < 3 * np.std(honest, ddof=1) / 4
    assert np.mean(flattered) < 0.475
