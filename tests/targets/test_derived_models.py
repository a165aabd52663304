"""Thresholds, calibrations, blends and outside predictions, of several targets and of survival."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import riskgraph as rg
from riskgraph.estimators.kaplan_meier import as_records

FOLDS = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}


class Chances(ClassifierMixin, BaseEstimator):
    """Its features are the labels' probabilities."""

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.arange(2)
        return self

    def predict_proba(self, X):
        return np.asarray(X)

    def predict(self, X):
        return (np.asarray(X) > 0.5).astype(int)


class Column(BaseEstimator):
    """A risk score with no curves."""

    def __init__(self, place=0):
        self.place = place

    def fit(self, X, y, sample_weight=None):
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.place]


def labels(rows=300, levels=(-1.5, 0, 1), seed=0):
    random = np.random.default_rng(seed)
    chances = expit(1.5 * random.normal(size=(rows, len(levels))) + levels)
    return chances, pd.DataFrame(random.random(chances.shape) < chances).astype(int).add_prefix("t")


def lifetimes(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    ends, lost = random.exponential(np.exp(-X[:, 0])), random.exponential(2, rows)
    return X, as_records(np.minimum(ends, lost), ends < lost)


def test_each_label_gets_the_cut_with_scikit_learns_highest_f1(evaluate):
    X, Y = labels()
    weights = np.random.default_rng(1).uniform(1, 3, len(X))
    run = evaluate(
        rg.Data(X, Y, weights=weights), rg.Threshold(Chances(), loss="f1_macro"), select=rg.KFold(3)
    )
    found, model = run.predict(X), run.load_model()
    for place, name in enumerate(Y):
        precision, recall, _ = metrics.precision_recall_curve(Y[name], X[:, place], sample_weight=weights)
        own = metrics.f1_score(Y[name], found[f"prediction_{name}"], sample_weight=weights)
        assert own == pytest.approx((2 * precision * recall / (precision + recall + 1e-300)).max())
    np.testing.assert_array_equal(clone(model).fit(X, Y).predict(X), model.threshold_ <= X)


@pytest.mark.parametrize("average", ["micro", "samples"])
def test_a_loss_that_mixes_the_labels_gets_the_best_common_cut(evaluate, average):
    X, Y = labels(30)
    run = evaluate(rg.Data(X, Y), rg.Threshold(Chances(), loss=f"f1_{average}"), select=rg.KFold(2))
    (cut,) = set(run.load_model().threshold_)
    Y = Y.to_numpy()
    scores = [metrics.f1_score(Y, each <= X, average=average, zero_division=0) for each in [cut, *X[Y > 0]]]
    assert scores[0] == pytest.approx(max(scores))


@pytest.mark.slow
def test_rare_labels_are_cut_where_their_scores_tell_and_are_otherwise_never_flagged(evaluate):
    X, Y = labels(levels=(0, 0, 0, 0))
    order = np.argsort(X, axis=0)
    Y[["t1", "t2", "t3"]] = 0
    Y.iloc[order[-4:, 1], 1] = Y.iloc[order[[20, 150, 200], 2], 2] = 1
    models = {"cut": rg.Threshold(Chances(), loss="f1"), "ranked": rg.Threshold(RidgeClassifier(), top=0.1)}
    models["calibrated"] = rg.Calibrate(Chances())
    run = evaluate(rg.Data(X, Y), models, loss="f1_micro", refit="all", **FOLDS)
    flagged = run.load_model("cut").predict(X)
    assert flagged[order[-3:, 1], 1].all()
    assert flagged[:, 1].sum() <= 6
    assert not flagged[:, 2:].any()
    chances = run.load_model("calibrated").predict_proba(X)
    assert 0 < chances[:, 2:].min() < chances[:, 2:].max() < 0.03
    assert np.isnan(run.operating_point().loc[("ranked", "t3"), "recall"])
    assert "At the thresholds of" in str(run)


@pytest.mark.slow
def test_cuts_are_as_on_each_label_alone_and_so_are_their_rates_and_gains(evaluate):
    X, Y = labels()
    splits = [(np.flatnonzero(np.arange(300) % 3 != k), np.arange(k, 300, 3)) for k in range(3)]
    options = {"select": rg.SameFolds(), "estimate": splits, "loss": ["balanced_accuracy", "recall"]}
    search = rg.Grid(MultiOutputClassifier(LogisticRegression()), {})
    run = evaluate(rg.Data(X, Y), {"m": rg.Threshold(rg.Calibrate(search), recall=0.7)}, **options)
    alone = evaluate(
        rg.Data(X, Y.t1), {"m": rg.Threshold(rg.Calibrate(LogisticRegression()), recall=0.7)}, **options
    )
    ours, theirs = run.predict(X), alone.predict(X)
    np.testing.assert_array_equal(ours.prediction_t1, theirs.prediction)
    np.testing.assert_allclose(ours.probability_t1, theirs.probability_1, atol=1e-7)
    pd.testing.assert_frame_equal(run.operating_point().xs("t1", level="target"), alone.operating_point())
    pd.testing.assert_frame_equal(run.gains().loc["t1"], alone.gains())


def test_a_bootstrap_gives_each_labels_rates_out_of_bag(evaluate):
    X, Y = labels(100)
    run = evaluate(rg.Data(X, Y), {"m": Chances()}, estimate=rg.Bootstrap(3))
    tested = np.unique(np.concatenate([test for _, test in run.splits()]))
    np.testing.assert_allclose(run.operating_point().share_flagged, (X[tested] > 0.5).mean(axis=0))


def test_a_missed_precision_names_its_labels(evaluate):
    X, Y = labels()
    X[:, 0] = 0.3
    run = evaluate(rg.Data(X, Y), rg.Threshold(Chances(), precision=0.8), **FOLDS)
    assert "missed precision=0.8 for 't0'." in run.notices.set_index("code").message["operating_point_missed"]


def test_calibration_recovers_each_labels_true_chances(evaluate):
    chances, Y = labels(3000)
    bent = chances ** np.array([0.3, 1, 3])
    run = evaluate(rg.Data(bent, Y), rg.Calibrate(Chances()), select=rg.KFold(2))
    assert np.abs(run.load_model().predict_proba(bent) - chances).mean(axis=0).max() < 0.03


@pytest.mark.slow
def test_cuts_show_no_skill_on_noise(evaluate):
    X, Y = labels(120, [0] * 40)[0], labels(120, [-1] * 40, seed=1)[1]
    run = evaluate(rg.Data(X, Y), rg.Threshold(Chances()), loss="balanced_accuracy", **FOLDS)
    assert abs(run.estimate()["balanced_accuracy"].iloc[-1] - 0.5) < 0.02
    assert abs(run.selection_risk.mean() - 0.5) < 0.02
    kept = run.load_model().predict(X)  # while the rows that they were learnt on do flatter them
    assert (
        np.mean([metrics.balanced_accuracy_score(Y[n], each) for n, each in zip(Y, kept.T, strict=True)])
        > 0.53
    )


def test_calibrated_risk_scores_have_the_curves_of_scikit_survivals_cox_model(evaluate):
    cox = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis
    X, y = lifetimes(600)
    X[:, 0] = np.digitize(X[:, 0], [-1, 0, 1]) * 50  # ties, on a scale of its own
    run = evaluate(rg.Data(X, y, horizon=[0.2, 1.0]), rg.Calibrate(Column()), **FOLDS)
    expected = [each([0.2, 1.0]) for each in cox().fit(X[:, :1], y).predict_survival_function(X[:9, :1])]
    found = run.predict(X[:9])
    np.testing.assert_allclose(found[["survival_0.2", "survival_1"]], expected, atol=0.02)
    np.testing.assert_array_equal(found.prediction, X[:9, 0])
    assert run.risk.attrs["loss"] == "integrated_brier"


def test_a_skewed_risk_score_gets_the_true_curves_and_weights_count_as_copies(evaluate):
    X, y = lifetimes(2000)
    skewed, extra = np.exp(3 * X), lifetimes(500, seed=1)
    data = rg.Data(
        np.vstack([skewed, extra[0]]), np.append(y, extra[1]), weights=[2] * 2000 + [0] * 500, horizon=[0.5]
    )
    found = evaluate(data, rg.Calibrate(Column()), select=rg.KFold(2)).predict(skewed)["survival_0.5"]
    assert np.abs(found - np.exp(-0.5 * np.exp(X[:, 0]))).mean() < 0.02


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model needs your own")
@pytest.mark.parametrize("kind", ["numbers", "labels", "survival"])
def test_a_blend_is_the_weighted_mean_of_its_members_where_tested_kept_and_exported(evaluate, kind, tmp_path):
    (X, Y), random = labels(150), np.random.default_rng(2)
    models, loss, prefix = (
        {"a": KNeighborsClassifier(9), "b": rg.Calibrate(RidgeClassifier())},
        "brier",
        "probability",
    )
    if kind == "numbers":
        Y, loss, prefix = Y + np.sin(9 * X), "squared", "prediction"
        models = {"a": KNeighborsRegressor(2), "b": Ridge()}
    if kind == "survival":
        (X, Y), prefix = lifetimes(150), "survival"
        X = X[:, :1] + random.normal(size=(150, 2))
        models = {"a": rg.Calibrate(Column(0)), "b": rg.Calibrate(Column(1))}
    data = rg.Data(X, Y, weights=random.uniform(1, 2, 150), groups=np.arange(150) // 3)
    options = {"select": rg.KFold(3), "estimate": rg.Holdout(0.3), "refit": "all", "loss": loss}
    run = evaluate(data, models | {"blend": rg.Blend()}, **options)
    weights, rows = run.load_model("blend").weights_, run.splits()[0][1]
    assert len(weights) == 2
    each = {name: run.predict(X[rows], model=name).filter(like=prefix) for name in ("a", "b", "blend")}
    np.testing.assert_allclose(each["blend"], sum(weights[name] * each[name] for name in weights))
    tested = run.predictions(output="prediction" if kind == "numbers" else "probability")
    np.testing.assert_allclose(
        tested.query("model == 'blend'").filter(like=prefix).to_numpy().ravel(),
        each["blend"].to_numpy().ravel(),
    )
    exported = pickle.loads(run.export_model(tmp_path / "m.pkl", model="blend").read_bytes())
    np.testing.assert_allclose(exported.predict(X), run.load_model("blend").predict(X))


def test_outside_predictions_are_matched_to_their_targets_by_name(evaluate):
    X, Y = labels(60)
    Y = (Y + X * [1, 5, 9]).set_axis([2, 0, 1], axis="columns")
    theirs = pd.DataFrame(cross_val_predict(Ridge(), X, Y), columns=Y.columns)
    forms = {
        "matrix": theirs.to_numpy(),
        "frame": pd.DataFrame(theirs[[0, 1, 2]].to_numpy()),
        "prefixed": pd.concat([Y, theirs.add_prefix("prediction_")], axis=1),
        "xarray": xr.DataArray(theirs[[1, 2, 0]].T.to_numpy(), {"k": [1, 2, 0]}, ("k", "row")),
        "columns": ["c", "b", "a"],
    }
    frame = pd.DataFrame(X).add_prefix("x").assign(a=theirs[1], b=theirs[0], c=theirs[2])
    models = {name: rg.Predictions(each) for name, each in forms.items()}
    run = evaluate(rg.Data(frame, Y), models | {"own": Ridge()}, estimate=rg.KFold(3))
    np.testing.assert_allclose(run.estimate().risk[list(forms)], metrics.mean_squared_error(Y, theirs))
    with pytest.raises(rg.InputError, match="one for each of the 3 targets"):
        evaluate(rg.Data(X, Y), {"p": rg.Predictions(theirs.add_prefix("y")), "own": Ridge()}, **FOLDS)


def test_outside_labels_chances_and_scores_have_scikit_learns_values(evaluate):
    X, Y = labels(90)
    given = {"chances": X, "listed": [np.column_stack([1 - each, each]) for each in X.T], "labels": X > 0.5}
    models = {name: rg.Predictions(each) for name, each in given.items()} | {"own": Chances()}
    models["cut"] = rg.Threshold(rg.Predictions(X * 40 - 9), top=0.2)
    run = evaluate(rg.Data(X, Y), models, loss="hamming", estimate=rg.KFold(3))
    np.testing.assert_allclose(run.estimate().risk[list(given)], metrics.hamming_loss(Y, X > 0.5))
    np.testing.assert_allclose(run.operating_point().loc["cut", "share_flagged"], 0.2, atol=0.05)
    for values, loss, message in (
        (X * 40, "log", "the probability of a 1"),
        (X > 0.5, "log", "it has labels"),
    ):
        with pytest.raises(rg.InputError, match=message):
            evaluate(rg.Data(X, Y), {"p": rg.Predictions(values), "own": Chances()}, loss=loss, **FOLDS)


def test_outside_risk_scores_have_scikit_survivals_concordance(evaluate):
    concordance = pytest.importorskip("sksurv.metrics").concordance_index_censored
    X, y = lifetimes(90)
    models = {"theirs": rg.Predictions(X[:, 1]), "baseline": "baseline"}
    run = evaluate(rg.Data(X, y), models, estimate=rg.KFold(3))
    expected = [concordance(y["event"][test], y["time"][test], X[test, 1])[0] for _, test in run.splits()]
    np.testing.assert_allclose(1 - run.risk.sel(model="theirs"), expected)
    with pytest.raises(rg.InputError, match=r"it has risk scores.*Calibrate"):
        evaluate(rg.Data(X, y), models, loss="integrated_brier", estimate=rg.KFold(3))


def test_what_has_no_meaning_is_refused(evaluate):
    (X, Y), survival = labels(30), rg.Data(*lifetimes(30))
    for data, model, message in (
        (survival, rg.Threshold(Column(), recall=0.7), "two classes, or several 0/1 labels"),
        (survival, rg.Calibrate(Column(), method="isotonic"), "method"),
        (rg.Data(X, X), rg.Calibrate("linear"), "must be 0 or 1"),
        (rg.Data(X, X), rg.Threshold("linear"), "must be 0 or 1"),
    ):
        with pytest.raises(rg.InputError, match=message):
            evaluate(data, model, **FOLDS)
    with pytest.raises(rg.InputError, match="one of a study's models"):
        rg.Threshold(Chances()).fit(X, Y)


def test_figures_by_target_need_several_targets(evaluate):
    X, _ = labels(30)
    for data in (rg.Data(X, X[:, 0]), rg.Data(*lifetimes(30))):
        run = evaluate(data, ["linear", "baseline"], **FOLDS)
        for analysis in (run.estimate, run.compare):
            with pytest.raises(rg.InputError, match="unless the run has several targets"):
                analysis(by="target")
