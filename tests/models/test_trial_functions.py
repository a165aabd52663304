"""`Tune` of a function of an Optuna trial, against Optuna's own loop over scikit-learn."""

import pickle
import textwrap

import numpy as np
import optuna
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.use.cli.main import app

DATA = rg.problems.Friedman(inputs=5, noise=3).sample(120)
X, y = DATA.X, DATA.y
CLASSES = rg.Data(X, (y > np.median(y)).astype(int))
LGBM = LGBMRegressor(learning_rate=0.3, min_child_samples=5, random_state=0, verbose=-1, n_jobs=1)


def ridge_or_tree(trial):
    trial.set_user_attr("number", trial.number)
    if trial.suggest_categorical("kind", ["ridge", "tree"]) == "ridge":
        return make_pipeline(StandardScaler(), Ridge(trial.suggest_float("alpha", 0.1, 1000, log=True)))
    return DecisionTreeRegressor(min_samples_leaf=trial.suggest_int("leaf", 2, 40, step=2), random_state=0)


def svc_or_tree(trial):
    if trial.suggest_categorical("classifier", ["SVC", "tree"]) == "SVC":
        return SVC(C=trial.suggest_float("C", 0.01, 100, log=True))
    return DecisionTreeClassifier(max_depth=trial.suggest_int("depth", 1, 6), random_state=0)


def ridge(trial):
    return Ridge(trial.suggest_float("alpha", 0.1, 1000, log=True))


def by_optuna(function, splits, n, seed=0):
    """The distinct settings, and their risks."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    while (done := len(study.trials)) < n:
        batch = [(trial := study.ask(), function(trial)) for _ in range(min(5 if done else 10, n - done))]
        for trial, model in batch:
            study.tell(
                trial, -cross_val_score(model, X, y, cv=splits, scoring="neg_mean_squared_error").mean()
            )
    return list({repr(each.params): (each.params, each.value) for each in study.trials}.values())


def settings_of(trials, *names):
    return [{name: row[name] for name in names if not pd.isna(row[name])} for _, row in trials.iterrows()]


def test_the_search_is_optunas_own(client):
    run = rg.evaluate(DATA, rg.Tune(ridge_or_tree, n=16), select=rg.KFold(3), seed=3, client=client)
    params, risks = zip(*by_optuna(ridge_or_tree, run._contents.selection.splits(), 16, seed=3), strict=True)
    assert settings_of(run.trials(), "kind", "alpha", "leaf") == list(params)
    assert run.trials()["risk"].tolist() == pytest.approx(risks)
    assert (run.best.model, run.best.params) == ("Tune", params[np.argmin(risks)])
    plain = ridge_or_tree(optuna.trial.FixedTrial(run.best.params)).fit(X, y)
    assert run.load_model().predict(X) == pytest.approx(plain.predict(X))


def test_each_estimate_split_has_its_own_search(client):
    run = rg.evaluate(DATA, rg.Tune(ridge, n=12), select=rg.SameFolds(), estimate=rg.KFold(3), client=client)
    (train, test), *others = run.splits()
    tried = by_optuna(ridge, [(np.setdiff1d(train, own), own) for _, own in others], 12)
    winner = Ridge(**min(tried, key=lambda each: each[1])[0]).fit(X[train], y[train])
    assert run.risk.sel(model="Ridge")[0] == pytest.approx(
        mean_squared_error(y[test], winner.predict(X[test]))
    )


def boosted_or_not(trial):
    kind = trial.suggest_categorical("kind", ["lgbm", "sgd", "ridge"])
    if kind == "lgbm":
        patience = trial.suggest_categorical("patience", [1, 10])
        return rg.Stages(LGBM, trial.suggest_categorical("n_estimators", [30]), patience=patience)
    return rg.Stages(SGDRegressor(random_state=0), 6, every=2) if kind == "sgd" else Ridge()


@pytest.mark.filterwarnings("ignore:BruteForceSampler is experimental")
@pytest.mark.parametrize("select", [rg.KFold(3), rg.Holdout()])
def test_each_branch_stops_as_it_would_alone(client, select):
    tune = rg.Tune(boosted_or_not, sampler=optuna.samplers.BruteForceSampler(seed=0))
    run = rg.evaluate(DATA, tune, select=select, client=client)
    trials = run.trials()
    assert len(trials) == 4
    for row, params in zip(
        trials.itertuples(), settings_of(trials, "kind", "patience", "n_estimators"), strict=True
    ):
        alone = rg.evaluate(
            DATA, boosted_or_not(optuna.trial.FixedTrial(params)), select=select, client=client
        )
        assert row.risk == pytest.approx(alone.selection_risk[:, alone.best.candidate].mean().item())
        assert list(alone.best.params.values()) == ([] if row.kind == "ridge" else [row.stop])
    lines = rg.plots.validation_curves(run).lines
    assert len({line.get_xdata()[-1] for line in lines}) == len(lines) == 3


@pytest.mark.slow
@pytest.mark.parametrize("select", [rg.Halving(rg.KFold(3)), rg.Race(rg.KFold(6))])
def test_poor_branches_are_dropped(client, select):
    def model(trial):
        if trial.suggest_categorical("kind", ["dummy", "lgbm"]) == "dummy":
            return DummyRegressor(strategy="constant", constant=trial.suggest_float("constant", 50, 60))
        return rg.Stages(clone(LGBM).set_params(num_leaves=trial.suggest_int("leaves", 2, 3)), 4)

    run = rg.evaluate(DATA, rg.Tune(model, n=11), select=select, client=client)
    assert set(run.trials().query("kind == 'dummy'")["status"]) == {"dropped"}
    assert run.best.params["n_estimators"] == 4
    assert "at_iteration_cap" in run.notices["code"].tolist()


def test_a_first_trial_that_is_a_dummy_does_not_make_a_baseline(client):
    tune = rg.Tune(lambda trial: Ridge() if trial.number else DummyRegressor(), n=2)
    run = rg.evaluate(DATA, tune, select=rg.Holdout(), client=client)
    assert not run._contents.metadata.models[0].is_baseline
    assert run.trials()["risk"].nunique() == 2


def test_an_edit_refits_only_what_it_changes(client, tmp_path):
    read = {"depth": 2}

    def model(trial):
        if trial.suggest_categorical("kind", ["ridge", "tree"]) == "ridge":
            return ridge(trial)
        return DecisionTreeRegressor(max_depth=read["depth"], random_state=0)

    def run(tune):
        return rg.evaluate(DATA, tune, select=rg.KFold(3), store=tmp_path, client=client)

    first = run(tune := rg.Tune(model, n=10))
    assert run(rg.Tune(lambda trial: model(trial), n=10)).counts.computed == 0
    read["depth"] = 3
    assert run(tune).counts.computed == 3
    longer = run(rg.Tune(model, n=12))
    assert longer.counts.reused >= first.counts.fits - 1
    assert run(rg.Tune(model, n=12)).counts.computed == 0


def test_one_estimator_may_be_set_anew_and_tuples_may_be_choices(client):
    pipeline = make_pipeline(StandardScaler(), Ridge())

    def model(trial):
        scaler = MinMaxScaler(trial.suggest_categorical("range", [(0, 1), (0, 2)]))
        alpha = trial.suggest_float("alpha", 1, 100)
        return pipeline.set_params(standardscaler=scaler, ridge__alpha=alpha)

    with pytest.warns(UserWarning, match="Choices for a categorical"):
        trials = rg.evaluate(DATA, rg.Tune(model, n=12), select=rg.Holdout(), client=client).trials()
    assert trials["risk"].nunique() == 12
    assert set(trials["range"]) == {(0, 1), (0, 2)}


def test_a_pruned_trial_is_replaced(client):
    def model(trial):
        if (estimator := ridge(trial)).alpha > 10:
            raise optuna.TrialPruned
        return estimator

    trials = rg.evaluate(DATA, rg.Tune(model, n=12), select=rg.Holdout(), client=client).trials()
    assert len(trials) == 12
    assert trials["alpha"].max() <= 10


@pytest.mark.parametrize(
    ("late", "error"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: None, "must be an estimator, a pipeline or Stages; got None"),
        (lambda: LGBMRegressor(num_leafs=3), "num_leafs"),
        (LogisticRegression, "alike in the task"),
    ],
)
def test_a_late_fault_fails_only_its_trial(client, late, error):
    def model(trial):
        estimator = ridge(trial)
        return late() if trial.number == 10 else estimator

    run = rg.evaluate(DATA, rg.Tune(model, n=12), select=rg.Holdout(), client=client)
    assert run.trials()["status"].tolist() == ["finished"] * 10 + ["failed", "finished"]
    assert error in run.failures["error"].item()


def always_pruned(trial):
    raise optuna.TrialPruned


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda trial: np.float64(0.9), "in place of its score"),
        (lambda trial: None, "End each branch"),
        (lambda trial: Ridge, r"Call it: Ridge\(\)"),
        (lambda trial: "linear", "A preset's name"),
        (lambda trial: rg.Grid(Ridge(), {"alpha": [1]}), "no grid or other search"),
        (
            lambda trial: trial.suggest_int("k", 4, 4) / 0,
            r"trial 0 \[k=4\], line \d+ of <lambda> raised Zero",
        ),
        (lambda: Ridge(), "takes 0 positional arguments"),
        (always_pruned, "raised TrialPruned in each of its first 200 trials"),
        (lambda trial: SVC() if trial.number else Ridge(), "alike in the task"),
        (lambda trial: rg.Stages(LGBM, refit=trial.number > 3), "alike in Stages' refit"),
        (
            lambda trial: make_pipeline(
                FunctionTransformer(lambda X: X * trial.suggest_int("k", 1, 9)), Ridge()
            ),
            "does not keep the trial",
        ),
    ],
)
def test_a_faulty_function_is_refused_before_any_fit(function, message):
    with pytest.raises(rg.InputError, match=message):
        rg.plan(DATA, rg.prepared(rg.Tune(function)), select=rg.Holdout())


def test_the_arguments_beside_a_function_are_checked():
    with pytest.raises(rg.InputError, match="left out beside a function; got 50"):
        rg.Tune(ridge, 50)
    with pytest.raises(rg.InputError, match="Tune's space must be a dict"):
        rg.Tune(Ridge())
    with pytest.raises(rg.InputError, match=r"try rg.Tune\(function\)"):
        rg.plan(DATA, ridge, select=rg.Holdout())
    with pytest.raises(rg.InputError, match="select, beside the Tune"):
        rg.plan(DATA, rg.Tune(ridge), estimate=rg.Holdout())
    with pytest.raises(rg.InputError, match=r"with predict_proba.*classifier=SVC"):
        rg.plan(CLASSES, rg.Tune(svc_or_tree), select=rg.Holdout(), loss="log")


def test_a_threshold_tunes_by_what_every_branch_gives(client):
    run = rg.evaluate(
        CLASSES, rg.Threshold(rg.Tune(svc_or_tree, n=11)), select=rg.KFold(3), loss="f1", client=client
    )
    trials, splits = run.trials(), run._contents.selection.splits()
    assert set(trials["tuned_by"]) == {"roc_auc"}
    assert trials["f1"].isna().all()
    for risk, params in zip(trials["risk"], settings_of(trials, "classifier", "C", "depth"), strict=True):
        model = svc_or_tree(optuna.trial.FixedTrial(params))
        assert 1 - risk == pytest.approx(
            cross_val_score(model, X, CLASSES.y, cv=splits, scoring="roc_auc").mean()
        )
    assert "ROC AUC" in rg.plots.each_parameter(run).get_ylabel()


def test_a_late_branch_without_probabilities_cannot_win_a_threshold(client):
    def model(trial):
        C = trial.suggest_float("C", 0.1, 10)
        return SVC(C=C) if trial.number == 10 else LogisticRegression(C=C)

    run = rg.evaluate(
        CLASSES, rg.Threshold(rg.Tune(model, n=11)), select=rg.Holdout(), loss="f1", client=client
    )
    assert run.trials()["status"].tolist() == ["finished"] * 10 + ["failed"]


@pytest.mark.parametrize("role", ["groups", "time"])
def test_weights_groups_and_time_are_heeded(client, role):
    weights = 1.0 + np.arange(120) % 4
    data = rg.Data(X, y, weights=weights, **{role: np.arange(120) // 6})
    run = rg.evaluate(data, rg.Tune(ridge, n=2), select=rg.Holdout(), client=client)
    ((train, test),) = run._contents.selection.splits()
    fit = Ridge(**run.best.params).fit(X[train], y[train], weights[train])
    assert not set(train // 6) & set(test // 6)
    assert run.trials()["risk"].min() == pytest.approx(
        mean_squared_error(y[test], fit.predict(X[test]), sample_weight=weights[test])
    )


def test_a_raw_table_is_prepared_and_the_winner_exported(client, tmp_path):
    def model(trial):
        rate = trial.suggest_float("rate", 0.1, 0.5, step=0.1)
        return rg.Stages(LGBMClassifier(learning_rate=rate, verbose=-1, n_jobs=1), 5)

    frame = pd.DataFrame({"x": X[:, 3], "colour": ["red", "blue", None] * 40})
    run = rg.evaluate(
        rg.Data(frame, CLASSES.y), rg.prepared(rg.Tune(model, n=2)), select=rg.Holdout(), client=client
    )
    exported = pickle.loads(run.export_model(tmp_path / "model.pkl").read_bytes())
    assert exported.predict(frame).tolist() == run.predict(frame)["prediction"].tolist()


def test_a_workflow_names_the_function(client, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = """
        from sklearn.linear_model import Ridge
        def build(trial):
            return Ridge(trial.suggest_float("alpha", 0.1, 1000, log=True))
    """
    (tmp_path / "my_spaces.py").write_text(textwrap.dedent(source))

    def riskgraph(model):
        text = f"data: {{problem: friedman, rows: 60}}\nmodels: {{m: {model}}}\nselect: holdout\nstore: s"
        (tmp_path / "study.yaml").write_text(text)
        with client.as_current():
            return CliRunner().invoke(app, ["run", str(tmp_path / "study.yaml")])

    assert riskgraph("{tune: my_spaces.build, n: 3, prepare: true}").exit_code == 0
    assert rg.open(tmp_path / "s").trials()["alpha"].nunique() == 3
    assert "m.stages must be left out" in riskgraph("{tune: my_spaces.build, stages: {}}").stderr
    assert "Did you mean 'build'" in riskgraph("{tune: my_spaces.biuld}").stderr


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 1])
def test_a_budget_ends_a_search_of_curves_and_plain_fits(client, first):
    def model(trial):
        if trial.number % 2 == first:
            return ridge(trial)
        return rg.Stages(GradientBoostingRegressor(learning_rate=trial.suggest_float("rate", 0.1, 0.5)), 5)

    run = rg.evaluate(DATA, rg.Tune(model, n=100_000), select=rg.Holdout(), budget=3, client=client)
    trials = run.trials()
    assert trials["stop"].isna().tolist() == trials["alpha"].notna().tolist()
    assert f"tried {len(trials):,} of 100,000" in " ".join(run.notices["message"])


@pytest.mark.slow
def test_worker_processes_give_the_same_numbers(client):
    from distributed import Client

    class Shifted(Ridge):
        def predict(self, X):
            return super().predict(X) + 0.1

    def model(trial):
        return Shifted(trial.suggest_float("late", 1, 2)) if trial.number > 10 else boosted_or_not(trial)

    options = {"select": rg.Halving(rg.SameFolds()), "estimate": rg.KFold(3)}
    here = rg.evaluate(DATA, rg.Tune(model, n=13), client=client, **options)
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as workers:
        there = rg.evaluate(DATA, rg.Tune(model, n=13), client=workers, **options)
    assert there.trials()["late"].count() == 2
    pd.testing.assert_frame_equal(*(each.trials().drop(columns="seconds") for each in (here, there)))
    np.testing.assert_allclose(here.risk, there.risk)


def test_a_run_tells_an_edited_function_from_the_same_one(client):
    """The nightly job goes by this digest, to say that a model has changed."""

    def digest(high):
        tune = rg.Tune(lambda trial: Ridge(trial.suggest_float("alpha", 0, high)), n=1)
        run = rg.evaluate(DATA, rg.prepared(tune), select=rg.Holdout(), client=client)
        return run._contents.metadata.models[0].search

    assert digest(1) == digest(1) != digest(2)
