import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg
from riskgraph.describe.data.table import make_table


class Suspicious(ClassifierMixin, BaseEstimator):
    """Its second column is a group or a time, and it fails on a row that it should not be asked about."""

    def __init__(self, ordered=False):
        self.ordered = ordered

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), X[:, 1]
        return self

    def decision_function(self, X):
        assert not np.isin(X[:, 1], self.seen_).any()
        assert not self.ordered or X[:, 1].min() > self.seen_.max()
        return X[:, 0]

    def predict(self, X):
        return self.classes_[(X[:, 0] > 0).astype(int)]


@pytest.fixture
def fraud():
    random = np.random.default_rng(0)
    is_fraud = random.random(400) < 0.12
    return random.normal(size=(400, 2)) + 0.8 * is_fraud[:, None], np.where(is_fraud, "fraud", "ok")


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_no_cut_has_a_higher_f1_on_the_predictions_out_of_fold(fraud, method):
    X, y = fraud
    table = make_table(rg.Data(X, y), "classification", None, False)
    splits = [(s.train.positions(), s.test.positions()) for s in rg.KFold(2).split(table, table.all_rows, 0)]
    estimator = LogisticRegression() if method == "predict_proba" else RidgeClassifier()
    values = cross_val_predict(estimator, X, y, cv=splits, method=method)
    values = values[:, 0] if values.ndim == 2 else -values  # "fraud" sorts first
    precision, recall, _ = precision_recall_curve(y == "fraud", values)
    ours = rg.Threshold(estimator, loss="f1", folds=2).fit(X, y[:, None] if values.min() < 0 else y)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert f1_score(y == "fraud", values >= ours.threshold_) == pytest.approx(best)
    final = getattr(estimator.fit(X, y), method)(X)
    assert (
        (ours.predict(X) == "fraud") == ((final[:, 0] if final.ndim == 2 else -final) >= ours.threshold_)
    ).all()


def test_it_can_cut_far_below_a_hundredth():
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 1))
    y = random.random(20_000) < expit(2.5 * x[:, 0] - 6)
    model = rg.Threshold(LogisticRegression(C=100), loss=[[0, 1], [499, 0]], folds=2).fit(x, y)
    assert 0.0005 < model.threshold_ < 0.006  # Bayes's is 0.002


def test_weights_move_its_cut_as_costs_do(evaluate, fraud):
    X, y = fraud
    weights = np.where(y == "fraud", 9.0, 1)
    by_costs = rg.Threshold(KNeighborsClassifier(40), loss=[[0, 9], [1, 0]]).fit(X, y)
    by_weights = rg.Threshold(KNeighborsClassifier(40), loss="zero_one").fit(X, y, sample_weight=weights)
    assert by_weights.threshold_ == by_costs.threshold_ < 0.3
    run = evaluate(rg.Data(X, y, weights=weights), rg.Threshold(LogisticRegression()), select=rg.Holdout())
    weighted = LogisticRegression().fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(run.load_model().predict_proba(X), weighted.predict_proba(X))


def test_it_lowers_a_cost_and_comes_back_with_the_model(evaluate, fraud):
    costs = {"fraud": {"fraud": 0, "ok": 9}, "ok": {"fraud": 1, "ok": 0}}
    models = {"plain": LogisticRegression(), "tuned": rg.Threshold(LogisticRegression(), loss=costs, folds=3)}
    run = evaluate(rg.Data(*fraud), models, select=rg.KFold(2), loss=costs)
    assert run.best.model == "tuned"
    assert run.load_model().threshold_ == pytest.approx(0.1, abs=0.06)  # Bayes's is 1 / (1 + 9)


@pytest.mark.parametrize("structure", ["groups", "time", "copies"])
def test_its_own_splits_do_not_leak(evaluate, classes, structure):
    marks = np.random.default_rng(0).permutation(200) // (1 if structure == "copies" else 4)
    X = np.column_stack([classes[0][:, 0], marks])
    data = rg.Data(X, classes[1], **({} if structure == "copies" else {structure: marks}))
    scheme = rg.Bootstrap(2, rg.Holdout()) if structure == "copies" else rg.Holdout()
    inner = Suspicious(structure == "time")
    models = {"ours": rg.Threshold(inner, folds=2), "theirs": TunedThresholdClassifierCV(inner, cv=3)}
    run = evaluate(data, models, estimate=scheme)
    assert set(run.failures["model"]) == {"theirs"}
    assert "ours" not in run.notices.set_index("code").loc["own_split", "message"]


@pytest.mark.parametrize(
    ("model", "count", "words"),
    [
        (rg.Threshold(LogisticRegression()), 3, "two classes"),
        (rg.Threshold(LogisticRegression(), loss="roc_auc"), 2, "a threshold can change"),
        (rg.Threshold(LinearRegression()), 2, "predict_proba or decision_function"),
        (rg.Threshold(LogisticRegression(), folds=1), 2, "at least 2"),
    ],
)
def test_mistakes_are_refused_before_any_fit(model, count, words):
    with pytest.raises(rg.InputError, match=words):
        rg.plan(rg.Data(np.eye(30, 2), np.arange(30) % count), model)
