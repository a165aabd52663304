"""Scorers by name and as objects, against scikit-learn's value for the same fitted model."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, RidgeClassifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg
from riskgraph.describe.data.table import make_table
from riskgraph.describe.losses.base import Outputs, RowLoss
from riskgraph.describe.losses.resolve import as_loss, as_losses, losses_named
from riskgraph.use.workflow.schemes import build_losses

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")

random = np.random.default_rng(0)
WEIGHTS = random.integers(0, 4, 90).astype(float)
X, TWO = make_classification(90, 5, weights=[0.7], flip_y=0.3, random_state=0)
FOUR = np.where(np.arange(90) < 3, 3, np.digitize(X[:, 0] + random.normal(size=90), [-0.5, 0.5]))
AMOUNT = random.gamma(2, np.exp(X[:, 0] / 2))
NAMES = [name for name in metrics.get_scorer_names() if not name.endswith("_samples")]
FOLDS = KFold(3)


def fitted(y, model=None, **roles):
    """A model, and the truth and outputs that a study would hold of it."""
    task = "regression" if y is AMOUNT else "classification"
    model = (model or (PoissonRegressor() if y is AMOUNT else LogisticRegression())).fit(X, y)
    truth = make_table(rg.Data(X, y, **roles), task, None, False).truth
    if y is AMOUNT:
        return model, truth, Outputs(model.predict(X)[None])
    methods = (getattr(model, name, None) for name in ("predict_proba", "decision_function"))
    codes = np.searchsorted(model.classes_, model.predict(X))
    return model, truth, Outputs(codes[None], *(method and method(X)[None] for method in methods))


def risk(loss, truth, outputs):
    return pickle.loads(pickle.dumps(as_loss(loss, truth))).risks(truth, outputs).item()


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("y", [TWO, FOUR, AMOUNT], ids=["two", "four", "amount"])
def test_every_name_and_its_object_give_scikit_learns_value(y, weights):
    model, truth, outputs = fitted(y, weights=weights)
    compared = 0
    for name in NAMES:
        if truth.task not in losses_named(name)[0].tasks:
            continue
        try:
            score = get_scorer(name)(model, X, y, sample_weight=weights)
        except (ValueError, TypeError):
            has_meaning = name in ("f1", "roc_auc", "neg_max_error") or ("ratio" in name and y is TWO)
            if not has_meaning:
                with pytest.raises(rg.InputError, match="must have data with"):
                    as_loss(name, truth)
            continue
        expected = pytest.approx(-score if name.startswith("neg_") else 1 - score)
        if (name, truth.class_count) != ("top_k_accuracy", 2):  # always 1, so its object is refused
            assert risk(get_scorer(name), truth, outputs) == expected, name
        if (name, truth.class_count) != ("average_precision", 4):  # ours ranks by probabilities
            assert risk(name, truth, outputs) == expected, name
        compared += 1
    assert compared >= 12


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("mae", metrics.mean_absolute_error),
        ("mse", metrics.mean_squared_error),
        ("mape", metrics.mean_absolute_percentage_error),
        ("poisson", metrics.mean_poisson_deviance),
        ("gamma", metrics.mean_gamma_deviance),
        ("squared_log", metrics.mean_squared_log_error),
        ("pinball", metrics.mean_pinball_loss),
        ("pinball_0.90", partial(metrics.mean_pinball_loss, alpha=0.9)),
    ],
)
def test_losses_of_rows(name, oracle):
    model, truth, outputs = fitted(AMOUNT, weights=WEIGHTS)
    assert isinstance(as_loss(name, truth), RowLoss)
    assert risk(name, truth, outputs) == pytest.approx(
        oracle(AMOUNT, model.predict(X), sample_weight=WEIGHTS)
    )


def by_hand(estimator, X, y):
    return np.mean((estimator.predict_proba(X)[:, 1] > 0.3) == y)


@pytest.mark.parametrize(
    ("scorer", "name", "needs"),
    [
        (make_scorer(metrics.fbeta_score, beta=2, pos_label=0), "fbeta_score", "prediction"),
        (make_scorer(metrics.roc_auc_score, response_method="predict_proba"), "roc_auc_score", "probability"),
        (
            make_scorer(metrics.roc_auc_score, response_method="decision_function"),
            "roc_auc_score",
            "decision",
        ),
        (get_scorer("average_precision"), "average_precision_score", "ranking"),
        (by_hand, "by_hand", "probability"),
    ],
)
def test_a_scorer_is_asked_what_it_needs(scorer, name, needs):
    model, truth, outputs = fitted(TWO)
    loss = as_loss(scorer, truth)
    assert (loss.name, loss.facts.needs) == (name, needs)
    assert loss.risks(truth, outputs).item() == pytest.approx(1 - scorer(model, X, TWO))


def test_a_scorer_of_a_partial_function_keeps_its_name_and_its_sign():
    model, truth, outputs = fitted(AMOUNT)
    error = partial(metrics.mean_pinball_loss, alpha=0.9)
    loss = as_loss(make_scorer(error, greater_is_better=False), truth)
    assert loss.name == "mean_pinball_loss"
    assert loss.risks(truth, outputs).item() == pytest.approx(error(AMOUNT, model.predict(X)))


@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()])
def test_a_ranking_scorer_takes_what_the_model_has(model):
    model, truth, outputs = fitted(TWO, model)
    scorer = get_scorer("roc_auc")
    assert risk(scorer, truth, outputs) == pytest.approx(1 - scorer(model, X, TWO))


def test_a_scorer_that_is_told_the_labels_can_do_without_a_class():
    truth = fitted(FOUR)[1]
    given = partial(make_scorer, metrics.log_loss, greater_is_better=False, response_method="predict_proba")
    assert as_loss(given(labels=[0, 1, 2, 3]), truth).defined_on(truth.take(slice(3, None)))
    assert not as_loss(given(), truth).defined_on(truth.take(slice(3, None)))


@pytest.mark.parametrize("labels", [np.array([0, 1]), np.array([False, True]), np.array(["ill", "well"])])
@pytest.mark.parametrize("side", [0, 1])
def test_a_score_gets_what_its_signature_asks_for(labels, side):
    y, positive = labels[TWO], labels[side].item()
    model, truth, outputs = fitted(y, positive=positive)
    is_positive, predicted, probability = y == positive, model.predict(X), model.predict_proba(X)[:, side]
    other = labels[1 - side].item()
    for function, expected in [
        (metrics.recall_score, metrics.recall_score(y, predicted, pos_label=positive)),
        (partial(metrics.recall_score, pos_label=other), metrics.recall_score(y, predicted, pos_label=other)),
        (partial(metrics.f1_score, average="macro"), metrics.f1_score(y, predicted, average="macro")),
        (metrics.roc_auc_score, metrics.roc_auc_score(is_positive, probability)),
        (metrics.average_precision_score, metrics.average_precision_score(is_positive, probability)),
        (
            partial(metrics.average_precision_score, pos_label=other),
            metrics.average_precision_score(~is_positive, 1 - probability),
        ),
        (metrics.log_loss, metrics.log_loss(is_positive, probability)),
        (metrics.brier_score_loss, metrics.brier_score_loss(is_positive, probability)),
        (metrics.hinge_loss, metrics.hinge_loss(y, model.decision_function(X))),
    ]:
        assert risk(rg.Score(function, greater_is_better=False), truth, outputs) == pytest.approx(expected)
    assert risk("recall", truth, outputs) == pytest.approx(np.mean(predicted[is_positive] != positive))


def test_among_many_classes_a_score_is_of_the_positive_one_or_of_each_against_the_rest():
    model, truth, outputs = fitted(FOUR, positive=2)
    expected = metrics.precision_score(FOUR == 2, model.predict(X) == 2)
    for loss in "precision", rg.Score(metrics.precision_score, greater_is_better=True):
        assert risk(loss, truth, outputs) == pytest.approx(1 - expected)
    auc = rg.Score(metrics.roc_auc_score, greater_is_better=True)
    assert risk(auc, *fitted(FOUR)[1:]) == pytest.approx(1 - get_scorer("roc_auc_ovr")(model, X, FOUR))


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [
        (TWO, "f1_samples", "one for classification"),
        (TWO, "neg_logloss", "Did you mean 'neg_log_loss'"),
        (FOUR, "recall", "Set positive, or use 'recall_macro'"),
        (FOUR, make_scorer(metrics.recall_score), "average"),
        (TWO, lambda estimator, X, y: X[:, 0].mean(), "cannot read X"),
        (AMOUNT, lambda estimator, X, y: estimator.score(X, y), "such as 'r2'"),
        (TWO, lambda estimator, X, y: estimator.score(X, y), "or 'accuracy'"),
        (AMOUNT, {"error": "neg_mean_squared_error", "fit": get_scorer("r2")}, "scoring.values"),
        (AMOUNT - 1, "poisson", "every target at least 0"),
        (AMOUNT, "pinball_90", "pinball_0.9"),
    ],
)
def test_a_loss_that_does_not_suit_the_data_is_refused_before_any_fit(y, loss, message):
    with pytest.raises(rg.InputError, match=message):
        rg.plan(rg.Data(X, y), "baseline", loss=loss)


def test_a_scorer_may_have_an_optional_target():
    model, truth, outputs = fitted(TWO)
    loss = as_loss(lambda estimator, X, y=None: np.mean(estimator.predict(X) == y), truth)
    assert loss.risks(truth, outputs).item() == pytest.approx(1 - model.score(X, TWO))


def test_a_score_of_probabilities_may_list_its_labels():
    y = np.array(["no", "yes"])[TWO]
    model, truth, outputs = fitted(y)
    score = rg.Score(partial(metrics.log_loss, labels=["no", "yes"]), greater_is_better=False)
    assert risk(score, truth, outputs) == pytest.approx(metrics.log_loss(y, model.predict_proba(X)))


def test_costs_can_be_pickled():
    model, truth, outputs = fitted(TWO)
    assert risk([[0, 1], [1, 0]], truth, outputs) == pytest.approx(1 - model.score(X, TWO))


def test_a_workflow_names_scorers_and_makes_them():
    params = {"score_func": {"function": "sklearn.metrics.fbeta_score"}, "beta": 2}
    given = build_losses(["neg_log_loss", {"class": "sklearn.metrics.make_scorer", "params": params}], "loss")
    assert [loss.name for loss in as_losses(given, fitted(TWO)[1])] == ["log", "fbeta_score"]


def test_a_stored_run_has_and_is_rescored_to_scikit_learns_values(client, tmp_path):
    kappa, model = make_scorer(metrics.cohen_kappa_score), LogisticRegression()
    rg.evaluate(
        rg.Data(X, TWO), model, estimate=FOLDS, loss=[kappa, "neg_log_loss"], store=tmp_path, client=client
    )
    run = rg.open(tmp_path)
    np.testing.assert_allclose(1 - run.risk[:, 0], cross_val_score(model, X, TWO, cv=FOLDS, scoring=kappa))
    for scoring in "neg_log_loss", "f1_macro", "roc_auc_ovr", get_scorer("average_precision"):
        score = cross_val_score(model, X, TWO, cv=FOLDS, scoring=scoring).mean()
        assert run.estimate(loss=scoring)["risk"].item() == pytest.approx((scoring != "neg_log_loss") - score)


def test_a_function_keeps_a_name_that_is_also_ours(client):
    def mape(truth, prediction):
        return 100 * np.abs(prediction / truth - 1)

    run = rg.evaluate(rg.Data(X, AMOUNT), PoissonRegressor(), estimate=FOLDS, loss=mape, client=client)
    own, ours = (
        run.estimate(loss=name)["risk"].item() for name in ("mape", "neg_mean_absolute_percentage_error")
    )
    assert own == pytest.approx(100 * ours)
    assert [loss.name for loss in as_losses([mape, "mape"], fitted(AMOUNT)[1])] == ["mape_2", "mape"]


@pytest.mark.parametrize("loss", ["poisson", get_scorer("neg_mean_poisson_deviance")], ids=["name", "object"])
def test_predictions_outside_a_losss_range_cannot_win(loss, client):
    models = {"negative": DummyRegressor(strategy="constant", constant=-1), "poisson": PoissonRegressor()}
    run = rg.evaluate(rg.Data(X, AMOUNT), models, loss=loss, select=FOLDS, estimate=FOLDS, client=client)
    assert run.best.model == "poisson"
    assert "'negative'" in run.notices.set_index("code").loc["undefined_loss", "message"]
    assert "poisson" in repr(run)


@pytest.mark.parametrize(("y", "code"), [(AMOUNT.round(), "zero_target"), (AMOUNT, None)])
def test_notices_before_the_fits(y, code):
    notices = rg.plan(rg.Data(X, y), "linear", estimate=FOLDS, loss="mape").notices
    assert notices["code"].tolist() == [code] * bool(code)


def test_clipped_rows_that_move_a_risk_get_a_notice(client):
    models = {"tree": DecisionTreeClassifier(), "linear": LogisticRegression()}
    run = rg.evaluate(rg.Data(X, TWO), models, estimate=FOLDS, loss="log", client=client)
    message = run.notices.set_index("code").loc["clipped_log_loss", "message"]
    assert message.startswith("'tree' gave")
    assert "100%" in message


@pytest.mark.slow
def test_named_losses_need_neither_scikit_learn_nor_scipy():
    code = (
        "import sys, numpy as np; from riskgraph.describe.losses.resolve import as_losses, Truth\n"
        "as_losses(['f1_macro', 'roc_auc_ovr'], Truth('classification', np.arange(2), None, np.arange(2)))\n"
        "assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_scorer_of_counts_takes_a_target_with_zeros(client):
    counts, scorer = np.arange(len(X)) % 4, get_scorer("neg_mean_poisson_deviance")
    data = rg.Data(X, counts, task="regression")
    run = rg.evaluate(data, PoissonRegressor(), loss=scorer, estimate=FOLDS, client=client)
    expected = cross_val_score(PoissonRegressor(), X, counts, cv=FOLDS, scoring=scorer)
    np.testing.assert_allclose(run.risk[:, 0], -expected)


def test_a_density_of_zero_gets_a_notice(client):
    run = rg.evaluate(
        rg.Data(X), KernelDensity(kernel="tophat", bandwidth=0.01), estimate=FOLDS, client=client
    )
    assert "density of 0" in run.notices.set_index("code").loc["undefined_loss", "message"]
