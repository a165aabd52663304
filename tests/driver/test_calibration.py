import pickle

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg

X, Y = make_classification(300, 5, weights=[0.7], flip_y=0.2, random_state=0)
NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}


class FirstColumn(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0]

    def predict(self, X):
        return self.classes_[(X[:, 0] > 0) * 1]


@pytest.mark.parametrize(
    "data", [(X, np.where(Y, "a", "b")), load_iris(return_X_y=True)], ids=["two", "three"]
)
def test_a_sigmoid_of_decision_values_is_scikit_learns_inside_each_split(client, data):
    x, y = data
    folds = KFold(3, shuffle=True, random_state=0)
    model = rg.Calibrate(RidgeClassifier(), method="sigmoid")
    run = rg.evaluate(rg.Data(x, y), model, select=folds, estimate=rg.KFold(3), client=client)
    theirs = CalibratedClassifierCV(RidgeClassifier(), cv=folds, ensemble=False)
    expected = [
        log_loss(y[test], theirs.fit(x[train], y[train]).predict_proba(x[test]))
        for train, test in run.splits()
    ]
    np.testing.assert_allclose(run.risk.sel(model="Calibrate"), expected, rtol=1e-3)
    np.testing.assert_allclose(
        run.load_model().predict_proba(x), theirs.fit(x, y).predict_proba(x), atol=1e-3
    )


@pytest.mark.parametrize(
    ("chance", "method"),
    [(lambda s: expit(2 * s - 1), "sigmoid"), (lambda s: np.clip(0.5 + s, 0.2, 0.7), "isotonic")],
)
def test_it_finds_the_true_probabilities_and_keeps_the_order(client, chance, method):
    random = np.random.default_rng(0)
    scores = random.normal(size=(30_000, 1))
    data = rg.Data(scores, random.random(30_000) < chance(scores[:, 0]))
    run = rg.evaluate(data, rg.Calibrate(FirstColumn()), select=rg.KFold(2), client=client)
    grid = np.linspace(-2, 2, 200)
    found = run.load_model().predict_proba(grid[:, None])[:, 1]
    assert run.best.params == {"calibration": method}
    assert np.abs(found - chance(grid)).mean() < 0.012
    assert (np.diff(found) > 0).all()


def test_weights_count(client):
    """Weighing the positive rows thrice triples the odds."""
    random = np.random.default_rng(0)
    scores = random.normal(size=(10_000, 1))
    y = random.random(10_000) < expit(scores[:, 0])
    data = rg.Data(scores, y, weights=np.where(y, 0.003, 0.001))
    run = rg.evaluate(data, rg.Calibrate(FirstColumn()), select=rg.KFold(2), client=client)
    assert logit(run.load_model().predict_proba(np.zeros((1, 1)))[0, 1]) == pytest.approx(np.log(3), abs=0.08)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_probabilities_of_0_and_1_become_shares(client, method):
    model = rg.Calibrate(DecisionTreeClassifier(random_state=0), method=method)
    run = rg.evaluate(rg.Data(X, Y), model, select=rg.KFold(3), client=client)
    assert 0.1 < (found := run.load_model().predict_proba(X)).min() < found.max() < 0.9


def test_the_kept_model_predicts_what_was_tested_through_early_stopping_blends_and_cuts(client, tmp_path):
    booster = LGBMClassifier(class_weight={0: 1, 1: 20}, verbose=-1, n_jobs=1)
    models = {
        "booster": rg.Calibrate(rg.Stages(booster, iterations=60, patience=5)),
        "svm": rg.Threshold(rg.Calibrate(rg.Grid(SVC(), {"C": [0.1, 1]})), recall=0.8),
        "bayes": GaussianNB(),
        "mix": rg.Calibrate(rg.Blend()),
    }
    protocol = {"select": rg.KFold(3), "estimate": rg.Holdout(0.3), "refit": "all"}
    run = rg.evaluate(rg.Data(X, Y), models, loss="log", client=client, **protocol)
    tested = run.predictions(output="probability")
    for name in models:
        own = tested[tested["model"] == name]
        model = pickle.loads(run.export_model(tmp_path / "model.pkl", model=name).read_bytes())
        np.testing.assert_allclose(model.predict_proba(X[own["row"]])[:, 1], own["probability_1"])
        np.testing.assert_array_equal(model.predict(X[own["row"]]), own["prediction"])
    assert run.load_model("mix").estimator_.weights_["svm"] > 0
    assert tested.loc[tested["model"] == "booster", "probability_1"].mean() == pytest.approx(
        Y.mean(), abs=0.08
    )


def test_under_costs_it_predicts_the_cheapest_class(client):
    run = rg.evaluate(
        rg.Data(X, Y), rg.Calibrate(RidgeClassifier()), loss=[[0, 1], [4, 0]], client=client, **NESTED
    )
    for table in run.predictions(output="probability"), run.predict(X):
        np.testing.assert_array_equal(table["prediction"], table["probability_1"] > 0.2)
    assert "cut_at_half" not in run.notices["code"].tolist()


def test_it_takes_no_further_fits(client):
    search = rg.Grid(LogisticRegression(), {"C": [0.01, 1]})
    plain = rg.evaluate(rg.Data(X, Y), search, loss="log", client=client, **NESTED)
    assert rg.evaluate(rg.Data(X, Y), rg.Calibrate(search), client=client, **NESTED).counts == plain.counts


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (rg.Calibrate("linear", method="platt"), NESTED, "'sigmoid'"),
        (rg.Calibrate(rg.Threshold("linear")), NESTED, r"The order is Threshold\(Calibrate"),
        (rg.Calibrate(LogisticRegression), NESTED, r"LogisticRegression\(\)"),
        (rg.Calibrate("linear"), {"estimate": rg.KFold(3)}, "select=rg.SameFolds"),
        (rg.Calibrate(SVC(decision_function_shape="ovo")), NESTED, "'ovr'"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.plan(rg.Data(*load_iris(return_X_y=True)), model, **options)


def test_a_function_of_a_trial_may_mix_models_with_and_without_probabilities(client):
    def model(trial):
        is_svm = trial.suggest_categorical("kind", ["svm", "booster"]) == "svm"
        return SVC() if is_svm else rg.Stages(LGBMClassifier(verbose=-1, n_jobs=1), iterations=20, patience=3)

    run = rg.evaluate(rg.Data(X, Y), rg.Calibrate(rg.Tune(model, n=4)), client=client, **NESTED)
    assert run.failures.empty
    assert set(run.trials()["kind"]) == {"svm", "booster"}
    assert run.estimate().loc["(selected)", "risk"] < log_loss(Y, np.full(len(Y), Y.mean()))
