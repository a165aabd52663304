"""The importance of a run's own winners."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import riskgraph as rg
from riskgraph.keep.results import split_winners
from riskgraph.use.diagnostics.stored import diagnostics_of
from riskgraph.use.workflow.loading import build_workflow

random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(120, 3)), columns=["dose", "age", "noise"])
Y = 2 * X["dose"] + X["age"] + random.normal(size=120)
WEIGHTS, GROUPS, TIME = random.uniform(0.5, 2, 120), random.integers(0, 30, 120), random.permutation(120)
RIDGE = {"ridge": rg.Grid(Ridge(), {"alpha": [0.1, 2, 4, 8]})}


def judged(y, predicted, api_key):
    return np.abs(y - predicted)


class Scaled(RegressorMixin, BaseEstimator):
    factor = 2

    def __init__(self, api_key=None):
        self.api_key = api_key

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return self.factor * X["dose"].to_numpy()


@pytest.mark.parametrize(
    ("known", "estimate"),
    [({"groups": GROUPS, "weights": WEIGHTS}, rg.KFold(4)), ({"time": TIME}, rg.Sequential(5))],
)
def test_it_is_what_tuning_in_each_split_gives_without_the_search(evaluate, client, known, estimate):
    data, options = rg.Data(X, Y, **known), {"estimate": estimate, "loss": "absolute", "seed": 3}
    run = evaluate(data, RIDGE, select=rg.SameFolds(), **options)
    found = rg.importance(data, run, client=client)
    expected = rg.importance(data, RIDGE, select=rg.SameFolds(), client=client, **options)
    pd.testing.assert_frame_equal(found.table(), expected.table())
    assert found.counts.fits == len(run.splits())
    assert [each.id for each in diagnostics_of(run)] == [found.id]


@pytest.mark.parametrize("wrapped", [lambda model: model, partial(rg.Threshold, recall=0.7)])
def test_a_calibrated_model_needs_no_probabilities_of_its_own(evaluate, client, wrapped):
    data, models = rg.Data(X, Y > 0), {"svm": wrapped(rg.Calibrate(LinearSVC()))}
    run = evaluate(data, models, select=rg.KFold(2), estimate=rg.Holdout(), loss="log")
    found = rg.importance(data, run, ["dose"], shuffles=1, client=client)
    assert found.dataset["risk"].item() == pytest.approx(run.estimate().loc["svm", "risk"])


def test_dropping_refits_each_splits_own_setting(evaluate, client):
    data = rg.Data(X, Y, groups=GROUPS)
    run = evaluate(data, RIDGE, select=rg.KFold(2), estimate=rg.KFold(6), loss="squared", average="rows")
    alphas = np.array([0.1, 2, 4, 8])[run._contents.estimate["winner"][:, 0]]
    assert len(set(alphas)) > 1

    def risk(columns):
        errors = [
            Ridge(alpha).fit(X.loc[train, columns], Y[train]).predict(X.loc[test, columns]) - Y[test]
            for alpha, (train, test) in zip(alphas, run.splits(), strict=True)
        ]
        return np.square(pd.concat(errors)).mean()

    found = rg.importance(data, run, ["age"], "drop", client=client)
    assert found.table()["importance"].item() == pytest.approx(risk(["dose", "noise"]) - risk(list(X)))


def test_blends_thresholds_and_stops_are_the_runs_own_after_reopening(evaluate, client, tmp_path):
    data = rg.Data(X, np.where(Y > 1, "buy", "pass"))
    models = {
        "cut": rg.Threshold(rg.Grid(LogisticRegression(), {"C": [0.01, 1]}), loss="f1"),
        "rounds": rg.Stages(GradientBoostingClassifier(max_depth=1, learning_rate=1), 8, patience=2),
        "blend": rg.Blend(),
        "elsewhere": rg.Predictions(np.full((120, 2), 0.5)),
    }
    options = {"select": rg.SameFolds(), "estimate": rg.KFold(3), "loss": "f1", "store": tmp_path}
    other, run = evaluate(data, "baseline", **options), evaluate(data, models, **options)
    found = rg.importance(data, rg.open(tmp_path), shuffles=2, client=client)
    risks = found.dataset["risk"].to_series()
    assert risks.index.tolist() == ["(selected)", "cut", "rounds", "blend"]
    assert risks.tolist() == pytest.approx(run.estimate()["risk"][risks.index].tolist())
    assert found.notices.empty
    assert found.table().groupby("model")["column"].first().eq("dose").all()
    again = rg.importance(data, run, shuffles=2, client=client)
    assert again.counts.computed == 0
    assert ([each.id for each in diagnostics_of(run)], diagnostics_of(other)) == ([again.id], [])


def test_other_data_and_options_are_refused(evaluate):
    run = evaluate(rg.Data(X, Y, groups=GROUPS), Ridge(), estimate=rg.KFold(3))
    for data, words in [
        (rg.Data(X[:99], Y[:99]), "it has 99 rows"),
        (rg.Data(X.drop(columns="age"), Y, groups=GROUPS), "only one has the columns 'age'"),
        (rg.Data(X.mask(X.loc[7, "age"] == X), Y, groups=GROUPS), "1 of its rows differ, such as row 7"),
        (rg.Data(X, -Y, groups=GROUPS), "targets differ"),
        (rg.Data(X, Y), "groups differ"),
        (rg.Data(X, Y, groups=GROUPS, weights=WEIGHTS), "weights differ"),
    ]:
        with pytest.raises(rg.InputError, match=f"data must be that of the run.*{words}"):
            rg.importance(data, run)
    for option in {"seed": 1}, {"select": rg.KFold(2)}, {"estimate": rg.KFold(2)}:
        with pytest.raises(rg.InputError, match="left out beside a run"):
            rg.importance(rg.Data(X, Y, groups=GROUPS), run, **option)


def test_a_separate_test_set_is_passed_again(evaluate, client):
    data, held_out = rg.Data(X[:80], Y[:80]), rg.Holdout(data=rg.Data(X[80:], Y[80:]))
    run = evaluate(data, Ridge(), estimate=held_out)
    with pytest.raises(rg.InputError, match=r"Holdout\(data=test\)"):
        rg.importance(data, run)
    found, expected = (rg.importance(data, each, estimate=held_out, client=client) for each in (run, Ridge()))
    pd.testing.assert_frame_equal(found.table(), expected.table())


@pytest.mark.parametrize(
    ("model", "loss", "words"),
    [
        (make_pipeline(FunctionTransformer(lambda X: X), Ridge()), "squared", "Run its study again"),
        (Scaled(api_key="hunter2-hunter2"), "squared", "Run its study again"),
        (Ridge(), lambda y, predicted: np.abs(y - predicted), "Pass the loss itself"),
        (Ridge(), partial(judged, api_key="hunter2-hunter2"), "Pass the loss itself"),
    ],
)
def test_code_and_secrets_stay_in_the_process(evaluate, client, tmp_path, model, loss, words):
    data = rg.Data(X, Y)
    run = evaluate(data, model, estimate=rg.KFold(2), loss=loss, store=tmp_path)
    assert rg.importance(data, run, client=client).table()["column"][0] == "dose"
    assert not any(b"hunter2" in each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    split_winners._remembered.clear()
    with pytest.raises(rg.InputError, match=words):
        rg.importance(data, rg.open(tmp_path), client=client)


def test_a_model_that_has_changed_since_is_noticed(evaluate, client, monkeypatch):
    run = evaluate(rg.Data(X, Y), Scaled(), estimate=rg.KFold(2))
    monkeypatch.setattr(Scaled, "factor", 3)
    assert rg.importance(rg.Data(X, Y), run, client=client).notices["code"].tolist() == ["not_reproduced"]


def test_in_a_workflow(client, tmp_path):
    X.assign(y=Y).to_csv(tmp_path / "rows.csv", index=False)
    content = {
        "data": {"path": "rows.csv", "target": "y"},
        "models": {"linear": "linear", "baseline": "baseline"},
        "select": "same_folds",
        "estimate": {"kfold": 3},
        "diagnostics": {"importance": {"of_run": True, "shuffles": 1}},
    }
    workflow = build_workflow(content, tmp_path / "study.yaml")
    workflow = replace(workflow, execution=replace(workflow.execution, client=client, progress=False))
    (run,) = workflow.run()
    (found,) = workflow.run_diagnostics(workflow.data_sets[0])
    assert found.dataset["risk"].sel(model="(selected)") == pytest.approx(run.estimate()["risk"].iloc[-1])
    assert [each.id for each in diagnostics_of(run)] == [found.id]
    content["diagnostics"]["importance"]["estimate"] = {"kfold": 2}
    with pytest.raises(rg.InputError, match="left out beside of_run"):
        build_workflow(content, tmp_path / "other.yaml").plans()


@pytest.mark.slow
def test_of_the_default_study_in_a_new_process(evaluate, tmp_path):
    X.assign(y=Y).to_csv(file := tmp_path / "rows.csv", index=False)
    evaluate(rg.read(file, target="y"), select=rg.Holdout(), estimate=rg.Holdout(), store=tmp_path / "s")
    script = (
        "import riskgraph as rg\n"
        "found = rg.importance(rg.read('rows.csv', target='y'), rg.open('s'), shuffles=1)\n"
        "assert found.notices.empty, found.notices"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    page = rg.write_report(rg.open(tmp_path / "s"), tmp_path / "report.html").read_text()
    assert "(selected): clearly relies on &#39;dose&#39;" in page
    assert "made apart" not in page
