import pickle
import threading

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.best_predictions import best_threshold
from riskgraph.describe.losses.resolve import as_loss

COSTS = [[0, 1], [4.3, 0]]
X, Y = make_classification(150, 5, weights=[0.75], flip_y=0.2, random_state=0)
GRID = rg.Grid(LogisticRegression(), {"C": [0.001, 1]})


def cheapest_cut(y, values, weights):
    ordered = np.unique(values)
    cuts = np.array([-np.inf, *(ordered[1:] + ordered[:-1]) / 2, np.inf])
    return cuts[np.argmin([np.array(COSTS)[y, (values >= cut) * 1] @ weights for cut in cuts])]


def threshold_by_hand(train, weights):
    x, y, w, folds = X[train], Y[train], weights[train], list(KFold(3).split(train))
    found = {}
    for c in GRID.grid["C"]:
        model = LogisticRegression(C=c)
        p = cross_val_predict(model, x, y, cv=folds, method="predict_proba", params={"sample_weight": w})[
            :, 1
        ]
        found[np.mean([log_loss(y[t], p[t], sample_weight=w[t]) for _, t in folds])] = model, p
    model, p = found[min(found)]
    crossed = [
        np.average(np.array(COSTS)[y[t], (p[t] >= cheapest_cut(y[r], p[r], w[r])) * 1], weights=w[t])
        for r, t in folds
    ]
    return model.fit(x, y, sample_weight=w), cheapest_cut(y, p, w), crossed


def test_a_threshold_of_a_search_matches_a_loop_by_hand(client):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(Y))
    models = {"cut": rg.Threshold(GRID, loss=COSTS)}
    data = rg.Data(X, Y, weights=weights)
    run = rg.evaluate(data, models, select=KFold(3), estimate=rg.KFold(3), loss=COSTS, client=client)
    for (train, test), risks in zip(run.splits(), run.risk.values, strict=True):
        model, cut, _ = threshold_by_hand(np.sort(train), weights)
        costs = np.array(COSTS)[Y[test], (model.predict_proba(X[test])[:, 1] >= cut) * 1]
        np.testing.assert_allclose(risks, np.average(costs, weights=weights[test]))
    model, cut, crossed = threshold_by_hand(np.arange(len(Y)), weights)
    assert run.best.params == {"C": model.C, "threshold": pytest.approx(cut)}
    np.testing.assert_allclose(run.selection_risk.values.ravel(), crossed)
    assert (run.load_model().predict(X) == (model.predict_proba(X)[:, 1] >= cut)).all()
    assert f"threshold={cut:.3g}" in str(run)
    assert run.select() == run.best


def test_a_blend_matches_a_loop_by_hand(client):
    y = X[:, 0] + np.sin(3 * X[:, 1]) + Y
    members = {"ridge": Ridge(), "knn": KNeighborsRegressor(), "tree": DecisionTreeRegressor(random_state=0)}

    def by_hand(train, rows):
        inner = np.array([cross_val_predict(m, X[train], y[train], cv=KFold(3)) for m in members.values()])
        chosen, errors = [], []
        for _ in range(25):
            tried = [np.mean((inner[[*chosen, each]].mean(0) - y[train]) ** 2) for each in range(3)]
            chosen.append(int(np.argmin(tried)))
            errors.append(min(tried))
        outer = np.array([m.fit(X[train], y[train]).predict(rows) for m in members.values()])
        return outer[chosen[: np.argmin(errors) + 1]].mean(0)

    models = {"blend": rg.Blend(), **members}
    run = rg.evaluate(rg.Data(X, y), models, select=KFold(3), estimate=KFold(3), client=client)
    expected = [np.mean((by_hand(train, X[test]) - y[test]) ** 2) for train, test in run.splits()]
    np.testing.assert_allclose(run.risk.sel(model="blend"), expected)
    assert run.risk.model.values.tolist() == [*models, "(selected)"]
    assert run.best.model == "blend"
    assert sum(run.best.params.values()) == pytest.approx(1)
    np.testing.assert_allclose(run.load_model().predict(X[:9]), by_hand(np.arange(len(y)), X[:9]))


@pytest.mark.parametrize("select", [rg.SameFolds(), rg.Halving(rg.KFold(3)), rg.Halving(rg.Holdout())])
def test_the_targets_of_test_rows_do_not_bear_on_their_predictions(client, select):
    boosted = rg.Stages(GradientBoostingClassifier(max_depth=1), 12, patience=3)
    models = {
        "cut": rg.Threshold(rg.Grid(boosted, {"learning_rate": [0.1, 1]}), loss="f1"),
        "bayes": GaussianNB(),
        "both": rg.Threshold(rg.Blend(), loss=COSTS),
        "blend": rg.Blend(),
    }
    tables = []
    for y in (Y, np.where(np.arange(len(Y)) < 50, 1 - Y, Y)):
        data = rg.Data(X, y, positive=1)
        run = rg.evaluate(data, models, select=select, estimate=KFold(3), loss=COSTS, client=client)
        assert run.risk.notnull().all()
        tables.append(
            run.predictions(output="probability").query("split == 0").drop(columns=["truth", "loss"])
        )
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(
    ("roles", "select", "estimate"),
    [
        ({"groups": np.arange(150) // 5}, rg.Holdout(), rg.Holdout()),
        ({"time": np.arange(150)[::-1] // 2}, rg.SameFolds(), rg.Sequential(4)),
        ({}, rg.KFold(2, repeats=2), rg.Bootstrap(3)),
    ],
)
def test_each_kept_model_predicts_as_it_says(client, tmp_path, roles, select, estimate):
    labels = np.array(["usual", "rare"])[Y]  # the positive class is the first
    models = {
        "margin": rg.Threshold(rg.Grid(RidgeClassifier(), {"alpha": [1, 99]}), loss="f1"),
        "linear": GRID,
        "bayes": GaussianNB(),
        "both": rg.Threshold(rg.Blend()),
    }
    options = {"select": select, "estimate": estimate, "refit": "all", "train_risk": True, "client": client}
    run = rg.evaluate(rg.Data(X, labels, **roles), models, loss="f1", **options)
    assert run.estimate()["risk"].notna().all()
    assert run.train_risk.notnull().all()
    assert "not_blended" in run.notices["code"].tolist()
    margin, both = run.load_model("margin"), run.load_model("both")
    assert ((margin.predict(X) == "rare") == (-margin.decision_function(X) >= margin.threshold_)).all()
    blend = both.estimator_
    rare = sum(w * blend.estimators_[name].predict_proba(X)[:, 0] for name, w in blend.weights_.items())
    exported = pickle.loads(run.export_model(tmp_path / "model.pkl", model="both").read_bytes())
    assert ((exported.predict(X) == "rare") == (rare >= both.threshold_)).all()
    assert not type(exported).__module__.startswith("riskgraph.")
    if isinstance(estimate, rg.Holdout):
        tested = run.predictions().query("model == 'margin'")
        assert (margin.predict(X[tested["row"]]) == tested["prediction"]).all()


def test_a_blend_of_densities_is_their_mixture(client):
    models = {"kde": KernelDensity(bandwidth=0.3), "normal": GaussianMixture(), "blend": rg.Blend()}
    run = rg.evaluate(rg.Data(X[:, :2]), models, select=rg.KFold(3), refit="all", client=client)
    blend = run.load_model("blend")
    each = [w * np.exp(blend.estimators_[name].score_samples(X[:, :2])) for name, w in blend.weights_.items()]
    np.testing.assert_allclose(blend.score_samples(X[:, :2]), np.log(sum(each)))


class Broken(GaussianNB):
    def fit(self, X, y):
        raise ValueError("broken")


def test_a_model_that_fails_is_left_out_of_a_blend_and_has_no_threshold(client):
    models = {"bad": rg.Threshold(rg.Grid(Broken(), {})), "a": GaussianNB(), "b": GRID, "blend": rg.Blend()}
    run = rg.evaluate(rg.Data(X, Y), models, select=rg.KFold(2), estimate=rg.KFold(2), client=client)
    assert run.estimate()["risk"].isna().tolist() == [True, False, False, False, False]
    assert set(run.failures["model"]) == {"bad"}


class Locks(GaussianNB):
    def fit(self, X, y):
        self.lock_ = threading.Lock()
        return super().fit(X, y)


@pytest.mark.parametrize("model", [Locks(), rg.Threshold(rg.Grid(Locks(), {}))])
def test_a_run_says_why_its_model_could_not_be_pickled(client, tmp_path, model):
    for computed in (3, 0):
        run = rg.evaluate(rg.Data(X, Y), {"m": model}, select=rg.KFold(2), store=tmp_path, client=client)
        assert run.counts.computed == computed
        assert "cannot pickle '_thread.lock'" in run.notices.set_index("code")["message"]["model_not_kept"]
        with pytest.raises(rg.RunError, match=r"cannot pickle '_thread\.lock'"):
            run.load_model()


@pytest.mark.parametrize("name", ["f1", "balanced_accuracy", "matthews_corrcoef"])
def test_the_cut_for_a_score_is_the_best_of_all(name):
    for seed in range(12):
        random = np.random.default_rng(seed)
        values, positive = random.random(400).round(3), seed % 2
        is_positive = random.random(400) < 0.3 + 0.3 * values
        weights = random.integers(0, 3, 400) * 1.0 if seed % 3 else np.ones(400)
        truth = Truth("classification", np.int32(is_positive == positive), weights, np.arange(2), positive)
        cuts = np.array([best_threshold(as_loss(name, truth), truth, values), *values])
        by_class = np.column_stack([weights * ~is_positive, weights * is_positive])
        (fp, tp), (negatives, positives) = ((values >= cuts[:, None]) @ by_class).T, by_class.sum(axis=0)
        gain, called = tp * negatives - fp * positives, tp + fp
        scores = {
            "f1": 2 * tp / (called + positives),
            "balanced_accuracy": gain,
            "matthews_corrcoef": gain / np.sqrt(np.maximum(called * (weights.sum() - called), 1)),
        }[name]
        assert scores[0] == pytest.approx(scores.max(), rel=1e-9), seed


@pytest.mark.parametrize(
    ("models", "select", "words"),
    [
        ({"a": rg.Threshold(GRID)}, None, "select, beside 'a'"),
        ({"a": GRID, "b": rg.Blend()}, rg.KFold(3), "two or more that give probabilities"),
        ({"b": rg.Blend()}, rg.KFold(3), "one or more that can be fitted"),
        ({"a": rg.prepared(rg.Threshold(GRID))}, rg.KFold(3), "nothing around it"),
        ({"a": rg.Threshold(GRID, loss="log")}, rg.KFold(3), "one that a threshold can change"),
        ({"a": rg.Threshold(rg.Grid(Ridge(), {}))}, rg.KFold(3), "predict_proba or decision_function"),
        ({"a": rg.Threshold(rg.Grid(RidgeClassifier(), {}))}, rg.LeaveOneOut(), "both classes"),
    ],
)
def test_refusals(models, select, words):
    with pytest.raises(rg.InputError, match=words):
        rg.plan(rg.Data(X[:30], Y[:30]), models, select=select, estimate=rg.KFold(3))


@pytest.mark.parametrize(
    ("model", "costs", "is_noticed"),
    [
        (GRID, COSTS, True),
        (GRID, [[0, 2], [2, 0]], False),
        (rg.Threshold(GRID, loss=COSTS), COSTS, False),
        (rg.Threshold(GaussianNB(), loss=COSTS), COSTS, False),
        ("baseline", COSTS, False),
    ],
)
def test_unequal_costs_at_a_cut_of_one_half_get_a_notice(model, costs, is_noticed):
    notices = rg.plan(rg.Data(X, Y), {"m": model}, loss=costs).notices.set_index("code")["message"]
    assert ("cut_at_half" in notices) == is_noticed
    assert not is_noticed or f"near {1 / 5.3:.2g}" in notices["cut_at_half"]


@pytest.mark.slow
def test_on_noise_neither_estimates_nor_selection_risks_are_optimistic(client):
    models = {
        "cut": rg.Threshold(rg.Grid(GaussianNB(), {})),
        "linear": LogisticRegression(),
        "blend": rg.Blend(),
    }
    found, flattered = [], []
    for seed in range(60):
        random = np.random.default_rng(seed)
        data = rg.Data(random.normal(size=(60, 3)), random.integers(2, size=60))
        schemes = {"select": rg.SameFolds(), "estimate": KFold(3), "loss": "balanced_accuracy"}
        run = rg.evaluate(data, models, client=client, **schemes)
        found.append([*run.risk.mean("split").values, *run.selection_risk.mean("split").values])
        rows = run.predictions(output="probability").query("model == 'cut'")
        truth, p = rows["truth"].to_numpy(), rows.iloc[:, -1].to_numpy()
        flattered.append(min(((p[truth == 1] < c).mean() + (p[truth == 0] >= c).mean()) / 2 for c in p))
    # Whatever ignores the truth has a balanced error of one half.
    assert (np.mean(found, 0) > 0.5 - 2.5 * np.std(found, 0) / np.sqrt(len(found))).all()
    assert np.mean(flattered) < 0.45
