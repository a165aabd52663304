"""The estimators and data that users bring."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as sampling_pipeline
from lightgbm import LGBMClassifier
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

import riskgraph as rg
from learners import Shrunk
from riskgraph.describe.models.presets import SUPERVISED

X, y = make_classification(90, 5, flip_y=0.1, random_state=0)
LABELS = np.array(["no", "yes"], dtype=object)[y]
FRAME = pd.DataFrame(X, columns=list("abcde"), index=np.arange(90)[::-1])
TEXTS = [" ".join(f"w{column}{value > 0}" for column, value in enumerate(row)) for row in X]
LINE = rg.Data(*make_regression(40, 3, noise=5, random_state=0))


@pytest.mark.parametrize(
    ("features", "estimator"),
    [
        (FRAME, make_pipeline(make_column_transformer((StandardScaler(), ["a", "c"])), LogisticRegression())),
        (sparse.coo_array(X), LogisticRegression()),
        (TEXTS, make_pipeline(CountVectorizer(), MultinomialNB())),
        (X @ X.T, SVC(kernel="precomputed")),
        (X, LGBMClassifier(n_estimators=5, min_child_samples=5, verbose=-1, random_state=0, n_jobs=1)),
        (X, sampling_pipeline(RandomOverSampler(random_state=0), LogisticRegression())),
    ],
    ids=["frame", "sparse", "text", "kernel", "lightgbm", "imbalanced-learn"],
)
def test_features_reach_the_estimator_as_scikit_learn_would_pass_them(client, features, estimator):
    run = rg.evaluate(rg.Data(features, LABELS), estimator, estimate=rg.KFold(3), client=client)
    np.testing.assert_allclose(
        run.risk[:, 0], 1 - cross_val_score(estimator, features, LABELS, cv=run.splits()), atol=1e-12
    )


def test_xgboost_takes_text_labels_and_its_model_gives_them_back(client):
    booster = XGBClassifier(max_depth=2, random_state=0, n_jobs=1)
    grid = rg.Grid(booster, {"n_estimators": [2, 6]})
    run = rg.evaluate(rg.Data(X, LABELS), {"xgb": grid}, select=KFold(3), client=client)
    expected = [
        1 - cross_val_score(clone(booster).set_params(n_estimators=n), X, y, cv=KFold(3)) for n in (2, 6)
    ]
    np.testing.assert_allclose(run.selection_risk.T, expected, atol=1e-12)
    plain = clone(booster).set_params(**run.best.params).fit(X, y)
    assert run.load_model().predict(X).tolist() == np.array(["no", "yes"])[plain.predict(X)].tolist()


def test_a_duck_typed_class_defined_on_the_spot_works(client):
    class Median:
        def fit(self, X, y):
            self.value = np.median(y)

        def predict(self, X):
            return [self.value] * len(X)

    run = rg.evaluate(LINE, {"median": Median()}, estimate=rg.Holdout(), client=client)
    ((train, test),) = run.splits()
    assert run.risk.item() == pytest.approx(np.mean((LINE.y[test] - np.median(LINE.y[train])) ** 2))


def test_fit_parameters_follow_their_rows_through_time_order_and_a_pipeline(client):
    random = np.random.default_rng(0)
    time, weights = random.permutation(40), random.uniform(0, 9, 40)
    pipeline = make_pipeline(StandardScaler(), Ridge())
    run = rg.evaluate(
        rg.Data(LINE.X, LINE.y, time=time),
        {"weighted": pipeline, "plain": pipeline},
        estimate=rg.Sequential(3),
        fit_params={"weighted": {"sample_weight": weights}},
        client=client,
    )
    for column, params in enumerate([{"ridge__sample_weight": weights}, {}]):
        scores = cross_val_score(
            pipeline, LINE.X, LINE.y, cv=run.splits(), params=params, scoring="neg_mean_squared_error"
        )
        np.testing.assert_allclose(run.risk[:, column], -scores)
    predictions = run.predictions()
    assert (predictions["truth"] == LINE.y[predictions["row"]]).all()
    assert time[predictions["row"]].min() == 14


def test_an_estimator_that_takes_no_weights_gets_a_notice():
    plan = rg.plan(rg.Data(X, y, weights=np.arange(90)), {"knn": KNeighborsClassifier(), "linear": "linear"})
    (message,) = plan.notices.query("code == 'unweighted_fit'")["message"]
    assert "'knn'" in message
    assert "linear" not in message


def messy_frame():
    frame = FRAME.reset_index(drop=True).assign(
        colour=np.where(X[:, 0] > 0, "red", None),
        when=pd.date_range("2024-01-01", periods=90),
        empty=np.nan,
        note=[f"{text} number {place}" for place, text in enumerate(TEXTS)],
    )
    frame.loc[::7, "b"], frame.loc[3, "c"] = np.nan, np.inf
    return frame


@pytest.mark.parametrize(
    "features", [messy_frame(), TEXTS, sparse.csr_array(X)], ids=["frame", "text", "sparse"]
)
@pytest.mark.parametrize(
    "target",
    [LABELS, pytest.param(X @ np.arange(5) * 1000, marks=pytest.mark.slow)],
    ids=["classes", "quantities"],
)
def test_every_preset_takes_raw_rows(client, features, target):
    # CatBoost's own search is slow, and has tests of its own.
    models = {name: name for name in SUPERVISED} | {"catboost": rg.Grid("catboost", {"iterations": [30]})}
    run = rg.evaluate(rg.Data(features, target), models, select=rg.Holdout(0.3), client=client)
    assert run.failures.empty
    assert run.selection_risk.min() < 0.7 * run.selection_risk[0, 0]
    assert len(run.load_model().predict(features)) == 90


def test_prepared_keeps_the_estimators_own_parameter_names(client):
    grid = rg.prepared(rg.Grid(MLPClassifier(max_iter=5), {"hidden_layer_sizes": [(3, 2)]}))
    run = rg.evaluate(rg.Data(messy_frame(), y), {"net": grid}, select=rg.Holdout(), client=client)
    assert run.best.params == {"hidden_layer_sizes": (3, 2)}
    assert run.load_model()[-1].hidden_layer_sizes == (3, 2)
    assert "ConvergenceWarning" in " ".join(run.notices["message"])


def test_a_larger_sample_keeps_the_earlier_candidates():
    space = {"C": stats.loguniform(0.1, 10), "kernel": ["rbf", "linear"]}
    assert rg.Sample(SVC(), space, n=9).settings(0)[:4] == rg.Sample(SVC(), space, n=4).settings(0)
    assert sorted(each["C"] for each in rg.Sample(SVC(), {"C": [1, 2, 3]}, n=20).settings(0)) == [1, 2, 3]


@pytest.mark.parametrize("alphas", [[-1, 1, 100], [1, 100, -1]])
def test_an_invalid_value_cannot_win_and_the_rest_finish(client, alphas):
    run = rg.evaluate(LINE, {"ridge": rg.Grid(Ridge(), {"alpha": alphas})}, client=client)
    assert run.best.params == {"alpha": 1}
    assert run.failures["params"].tolist() == [{"alpha": -1}] * 30
    assert run.counts == (91, 61, 0, 30)
    assert run.risk.notnull().all()


def test_no_mean_skips_a_failure(client):
    models = {"sometimes": Shrunk(mischief=26), "nan": Shrunk(mischief="nan"), "sound": Shrunk()}
    run = rg.evaluate(LINE, models, estimate=rg.KFold(3), client=client)
    assert run.risk.isnull().sum("split").values.tolist() == [1, 3, 0]
    assert run.estimate()["risk"].isna().tolist() == [True, True, False]
    assert run.predictions()["model"].value_counts().to_dict() == {"sound": 40, "sometimes": 26}


def test_a_winner_whose_final_fit_fails_gives_way(client):
    models = {"better": Shrunk(mischief=40), "worse": Shrunk(0.5)}
    run = rg.evaluate(LINE, models, select=rg.SameFolds(), estimate=rg.KFold(4), client=client)
    assert run.best.model == "worse"
    np.testing.assert_array_equal(run.risk.sel(model="(selected)"), run.risk.sel(model="worse"))


def test_when_every_fit_fails_the_error_shows_the_cause(client, tmp_path):
    with pytest.raises(rg.RunError, match=r"All 3 fits failed.*ValueError: asked to fail"):
        rg.evaluate(LINE, Shrunk(mischief="raise"), estimate=rg.KFold(3), store=tmp_path, client=client)
    with pytest.raises(rg.InputError, match="has none"):
        rg.open(tmp_path)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"svm": SVC}, r"Call it: SVC\(\)"),
        ({"svm": rg.Grid(SVC(), {"gama": [1]})}, "Did you mean 'gamma'"),
        ({"a": "forrest"}, "Did you mean 'forest'"),
        ({"a": "kde"}, "a preset for classification"),
        ({"a": SVC(), "b": Ridge()}, "one task"),
        ({"(selected)": SVC()}, "Rename it"),
        ({"a": SVC(kernel="precomputed")}, "a square matrix"),
        ({"a": rg.Grid(SVC(), {name: range(1000) for name in ("C", "gamma", "tol")})}, "max_fits"),
    ],
)
def test_a_mistaken_model_is_refused_before_any_fit(models, message):
    with pytest.raises(rg.InputError, match=message):
        rg.plan(rg.Data(X, y), models)


def test_patients_are_not_memorised_in_outer_or_inner_splits(client):
    random, patient = np.random.default_rng(1), np.repeat(np.arange(40), 5)
    rows = random.normal(size=(40, 5))[patient] + random.normal(0, 0.01, (200, 5))
    data = rg.Data(rows, random.permutation(np.arange(40) % 2)[patient], groups=patient)
    run = rg.evaluate(data, KNeighborsClassifier(1), select=rg.KFold(3), estimate=rg.KFold(4), client=client)
    assert min(run.risk.mean(), run.selection_risk.mean(), run._contents.estimate["inner_risk"].mean()) > 0.3


def test_bootstrap_copies_give_one_neighbour_no_edge(client):
    random = np.random.default_rng(0)
    data = rg.Data(random.normal(size=(200, 3)), np.arange(200) % 2)
    grid = rg.Grid(KNeighborsClassifier(), {"n_neighbors": [1, 15]})
    run = rg.evaluate(data, grid, select=rg.KFold(3), estimate=rg.Bootstrap(6), client=client)
    np.testing.assert_allclose(run._contents.estimate["inner_risk"].mean(axis=0), 0.5, atol=0.08)
