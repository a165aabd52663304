"""Every loss against scikit-learn's, on the fits of a plain loop."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import riskgraph as rg

WEIGHTS = np.random.default_rng(0).integers(0, 4, 120).astype(float)
COSTS = np.array([[0, 1], [5, 0]])
BINARY = {
    "zero_one": lambda m, X, y, **w: metrics.zero_one_loss(y, m.predict(X), **w),
    "accuracy": lambda m, X, y, **w: 1 - metrics.accuracy_score(y, m.predict(X), **w),
    "balanced_accuracy": lambda m, X, y, **w: 1 - metrics.balanced_accuracy_score(y, m.predict(X), **w),
    "log": lambda m, X, y, **w: metrics.log_loss(y, m.predict_proba(X), **w),
    "brier": lambda m, X, y, **w: metrics.brier_score_loss(y, m.predict_proba(X), **w),
    "f1": lambda m, X, y, **w: 1 - metrics.f1_score(y, m.predict(X), **w),
    "roc_auc": lambda m, X, y, **w: 1 - metrics.roc_auc_score(y, m.predict_proba(X)[:, 1], **w),
    "average_precision": lambda m, X, y, **w: (
        1 - metrics.average_precision_score(y, m.predict_proba(X)[:, 1], **w)
    ),
}
MULTI_CLASS = {
    **{name: BINARY[name] for name in ("zero_one", "balanced_accuracy", "log", "brier")},
    "f1": lambda m, X, y, **w: 1 - metrics.f1_score(y, m.predict(X), average="macro", **w),
    "roc_auc": lambda m, X, y, **w: 1 - metrics.roc_auc_score(y, m.predict_proba(X), multi_class="ovr", **w),
}
REGRESSION = {
    "squared": lambda m, X, y, **w: metrics.mean_squared_error(y, m.predict(X), **w),
    "rmse": lambda m, X, y, **w: metrics.root_mean_squared_error(y, m.predict(X), **w),
    "absolute": lambda m, X, y, **w: metrics.mean_absolute_error(y, m.predict(X), **w),
    "r2": lambda m, X, y, **w: 1 - metrics.r2_score(y, m.predict(X), **w),
}
TWO = make_classification(120, 5, weights=[0.7], flip_y=0.2, random_state=0)
THREE = make_classification(120, 5, n_informative=3, n_classes=3, random_state=0)
LINE = make_regression(120, 3, noise=20, random_state=0)


def by_loop(run, estimator, X, y, oracle, weights=None):
    def of(rows):
        return {} if weights is None else {"sample_weight": weights[rows]}

    return [
        oracle(clone(estimator).fit(X[train], y[train], **of(train)), X[test], y[test], **of(test))
        for train, test in run.splits()
    ]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("rows", "estimator", "oracles"),
    [(TWO, LogisticRegression(), BINARY), (THREE, GaussianNB(), MULTI_CLASS), (LINE, Ridge(), REGRESSION)],
    ids=["binary", "multi-class", "regression"],
)
def test_built_in_losses_match_whether_stored_or_rescored(client, rows, estimator, oracles, weights):
    data, options = rg.Data(*rows, weights=weights), {"estimate": rg.KFold(3), "client": client}
    stored, plain = (
        rg.evaluate(data, estimator, loss=list(oracles), **options),
        rg.evaluate(data, estimator, **options),
    )
    for name, oracle in oracles.items():
        expected = np.mean(by_loop(stored, estimator, *rows, oracle, weights))
        assert stored.estimate(loss=name)["risk"].item() == pytest.approx(expected), name
        assert plain.estimate(loss=name)["risk"].item() == pytest.approx(expected), name


@pytest.mark.parametrize(
    ("loss", "oracle"),
    [
        (COSTS.tolist(), lambda m, X, y: COSTS[y, m.predict(X)].mean()),
        (lambda truth, prediction: 2.0 * (truth > prediction), lambda m, X, y: 2 * np.mean(y > m.predict(X))),
        (
            rg.Score(metrics.matthews_corrcoef, greater_is_better=True),
            lambda m, X, y: 1 - metrics.matthews_corrcoef(y, m.predict(X)),
        ),
        ("roc_auc", lambda m, X, y: 1 - metrics.roc_auc_score(y, m.decision_function(X))),
    ],
    ids=["costs", "function", "score", "decision values"],
)
def test_other_losses_match(client, loss, oracle):
    run = rg.evaluate(rg.Data(*TWO), SVC(), estimate=rg.KFold(3), loss=loss, client=client)
    np.testing.assert_allclose(run.risk[:, 0], by_loop(run, SVC(), *TWO, oracle))


def test_a_density_is_scored_in_the_datas_own_units(client):
    X = LINE[0] * [1, 10, 1000]
    run = rg.evaluate(
        rg.Data(X), {"plain": GaussianMixture(), "preset": "gaussian"}, estimate=rg.KFold(3), client=client
    )
    expected = [-GaussianMixture().fit(X[train]).score(X[test]) for train, test in run.splits()]
    np.testing.assert_allclose(run.risk.T, [expected, expected], rtol=1e-5)


def test_text_labels_score_as_their_codes_with_the_rarer_as_positive(client):
    options = {"estimate": rg.KFold(3), "loss": "average_precision", "client": client}
    run = rg.evaluate(rg.Data(TWO[0], np.where(TWO[1], "fraud", "ok")), GaussianNB(), **options)
    np.testing.assert_allclose(run.risk[:, 0], by_loop(run, GaussianNB(), *TWO, BINARY["average_precision"]))
    assert "average precision for 'fraud'" in repr(run)


def test_probabilities_are_aligned_when_training_lacks_a_class(client):
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.array([0, 1, 2] * 10 + [1, 2, 3] * 10)
    run = rg.evaluate(
        rg.Data(X, y), GaussianNB(), estimate=[(range(30), range(30, 60))], loss="log", client=client
    )
    padded = np.c_[GaussianNB().fit(X[:30], y[:30]).predict_proba(X[30:]), np.zeros(30)]
    assert run.risk.item() == pytest.approx(metrics.log_loss(y[30:], padded, labels=[0, 1, 2, 3]))
    assert "class_missing" in run.notices["code"].tolist()


def test_leave_one_out_pools_label_and_value_scores(client):
    X, y = LINE[0][:25], LINE[1][:25]
    run = rg.evaluate(rg.Data(X, y), Ridge(), estimate=rg.LeaveOneOut(), loss=["r2", "rmse"], client=client)
    predicted = cross_val_predict(Ridge(), X, y, cv=LeaveOneOut())
    assert run.estimate()["risk"].item() == pytest.approx(1 - metrics.r2_score(y, predicted))
    assert run.estimate(loss="rmse")["risk"].item() == pytest.approx(
        metrics.root_mean_squared_error(y, predicted)
    )
    assert "pooled_score" in run.notices["code"].tolist()
    labels = np.arange(12) % 2
    perfect = rg.Data(labels[:, None] + np.linspace(0, 0.1, 12)[:, None], labels)
    options = {"select": rg.SameFolds(), "estimate": rg.LeaveOneOut(), "loss": "f1", "client": client}
    assert rg.evaluate(perfect, KNeighborsClassifier(1), **options).risk.max() == 0


def test_averaging_rows_weighs_splits_by_their_size(client):
    splits = [(range(60), range(60, 65)), (range(65), range(65, 120))]
    run = rg.evaluate(rg.Data(*LINE), Ridge(), estimate=splits, average="rows", client=client)
    assert run.estimate()["risk"].item() == pytest.approx(run.predictions()["loss"].mean())
    assert "unequal_splits" in rg.plan(rg.Data(*LINE), Ridge(), estimate=splits).notices["code"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": metrics.accuracy_score}, "rg.Score"),
        ({"loss": "roc_auc", "estimate": rg.LeaveOneOut()}, r"cannot be pooled.*KFold\(3\)"),
        ({"loss": "log"}, "predict_proba"),
        ({"loss": "squared"}, "one for classification"),
        ({"loss": "acuracy"}, "Did you mean 'accuracy'"),
    ],
)
def test_a_loss_that_would_mislead_is_refused_before_any_fit(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.plan(rg.Data(*TWO), SVC(), **options)
