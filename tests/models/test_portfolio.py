import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import riskgraph as rg
from riskgraph.describe.data.table import make_table
from riskgraph.describe.models.members import members
from riskgraph.describe.models.portfolio import nominal_seconds, portfolio
from riskgraph.describe.models.presets import preset
from riskgraph.describe.models.table_shape import Shape
from riskgraph.estimators.encodings import TargetMeans
from riskgraph.estimators.iterates import Epochs
from riskgraph.estimators.layers import innermost
from riskgraph.estimators.network import NetworkClassifier, NetworkRegressor
from riskgraph.estimators.top_columns import TopColumns

RANDOM, ROWS = np.random.default_rng(0), 150
AWKWARD = pd.DataFrame(
    {
        "size": RANDOM.normal(size=ROWS),
        "job": RANDOM.choice(np.array(["cook", "nurse", None]), ROWS),
        "town": [f"t{row % 40}" for row in range(ROWS)],
        "empty": np.nan,
        "when": pd.date_range("2024-01-01", periods=ROWS),
    }
)
TARGET = AWKWARD["size"].to_numpy() + 0.3 * RANDOM.normal(size=ROWS)
BOOSTERS = ["lightgbm", "lightgbm_shallow", "lightgbm_extra"]


def table_of(rows, classes=2):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return make_table(rg.Data(X, np.arange(rows) % classes), "classification", None, False)


def test_the_portfolio_takes_awkward_columns_and_weights_and_can_be_exported(client, tmp_path):
    data = rg.Data(AWKWARD, np.where(TARGET > 0, "yes", "no"), weights=1 + np.arange(ROWS) % 2)
    run = rg.evaluate(data, select=rg.Holdout(), loss="log", refit="all", client=client)
    assert set(run.selection_risk.model.values) == {
        "baseline",
        "linear",
        *BOOSTERS,
        "network",
        "extra_trees",
        "blend",
    }
    assert list(run.notices.code) == []
    exported = pickle.loads(run.export_model(tmp_path / "model.pkl", model="network").read_bytes())
    for model in exported, run.load_model("blend"):
        assert (model.predict(AWKWARD) == data.y).mean() > 0.8


def test_without_lightgbm_scikit_learn_boosts(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    run = rg.evaluate(rg.Data(AWKWARD, TARGET), select=rg.Holdout(), loss="absolute", client=client)
    # The network cannot be trained for the median.
    assert set(run.selection_risk.model.values) == {
        "baseline",
        "linear",
        "boosting",
        "boosting_shallow",
        "blend",
    }
    assert list(run.notices.code) == ["aimed_at_loss"]


def test_a_sparse_matrix_gets_no_network(client):
    data = rg.Data(sparse.csr_matrix(np.eye(3)[np.arange(60) % 3]), np.arange(60) % 3 == 0)
    run = rg.evaluate(data, select=rg.Holdout(), client=client)
    assert set(run.selection_risk.model.values) == {"baseline", "linear", *BOOSTERS, "blend"}
    assert run.failures.empty


def beside_noise(columns):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(ROWS, columns))).add_prefix("x")
    return pd.concat([noise, AWKWARD], axis=1)


@pytest.mark.parametrize("library", ["lightgbm", "boosting"])
def test_a_wide_table_gets_models_of_the_columns_that_matter(client, monkeypatch, tmp_path, library):
    monkeypatch.setattr("riskgraph.describe.models.members.boosting_library", lambda: library)
    X, y = beside_noise(110), np.where((TARGET > 0) | (AWKWARD["job"] == "cook"), "yes", "no")
    run = rg.evaluate(rg.Data(X, y), select=rg.Holdout(), loss="log", refit="all", client=client)
    names = {f"{library}_top50", f"{library}_top20", "network_top30", library, "network"}
    assert names < set(run.selection_risk.model.values)
    assert run.failures.empty
    model = pickle.loads(run.export_model(tmp_path / "model.pkl", model=f"{library}_top20").read_bytes())
    only_signal = X.assign(**{f"x{place}": 0.0 for place in range(110)})
    assert (model.predict(only_signal) == y).mean() > 0.85


def test_the_top_columns_are_chosen_without_the_rows_that_test_them(client):
    """Among so many columns, some agree by chance with any target on all the rows."""
    data = rg.Data(beside_noise(1000), np.arange(ROWS) % 2)
    search = portfolio(make_table(data, "classification", None, False), 60, False)["lightgbm_top20"].search
    run = rg.evaluate(data, {"top": search.learner}, estimate=rg.KFold(3), loss="zero_one", client=client)
    assert run.estimate().loc["top", "risk"] > 0.4


@pytest.mark.parametrize(
    ("ranker", "score", "y"),
    [
        (DecisionTreeRegressor(), f_regression, TARGET),
        (DecisionTreeClassifier(), f_classif, np.digitize(TARGET, [-1, 0.2])),
    ],
)
def test_of_very_many_columns_the_ranker_sees_the_categories_and_the_best_by_f(monkeypatch, ranker, score, y):
    monkeypatch.setattr("riskgraph.estimators.top_columns.MOST_RANKED", 11)
    numbers = beside_noise(60).filter(regex="x|size")
    X = numbers.assign(empty=np.nan, constant=1.0, kind=pd.Categorical(np.arange(ROWS) % 3))
    best = SelectKBest(score, k=10).fit(numbers, y).get_feature_names_out()
    assert list(TopColumns(ranker, 50).fit_transform(X, y)) == [*best, "kind"]


def test_less_time_raises_the_rates_and_only_a_budget_brings_a_search():
    table = table_of(20_000)
    searches = [
        portfolio(table, share * nominal_seconds(table), True)["lightgbm"].search for share in (9, 1, 0)
    ]
    assert [each.learner[-1].learning_rate for each in searches] == [0.025, 0.05, 0.2]
    assert searches[0].count() > 1
    assert {each.search.count() for each in portfolio(table, 60, False).values()} == {1}


@pytest.mark.parametrize("library", ["lightgbm", "boosting"])
@pytest.mark.parametrize(("rows", "columns", "classes"), [(20, 5000, 2), (20_000, 10, 26), (10**6, 10, 0)])
def test_each_search_begins_at_its_members_own_setting(monkeypatch, library, rows, columns, classes):
    monkeypatch.setattr("riskgraph.describe.models.members.boosting_library", lambda: library)
    _, *others = members(Shape(rows, columns, classes, True, True, *[False] * 4), 1, True, True)
    for _, _, search in others:
        assert next(search.draw(0)).items() <= innermost(search.learner).get_params().items()


def test_with_many_classes_the_network_comes_first():
    assert list(portfolio(table_of(100, 10), 60, True))[:4] == ["baseline", "linear", "network", "lightgbm"]


def test_under_a_budget_a_preset_begins_at_its_most_promising_and_knows_its_simplest():
    table = table_of(100)
    linear = preset("models", "linear", table, has_budget=True)
    settings = linear.settings(0)
    assert [each["C"] for each in settings[:3]] == [1, 0.1, 10]
    assert settings[linear.simplicity(settings).index(0)] == {"C": 0.001}
    assert preset("models", "boosting", table, has_budget=True).stages.patience == 50


def test_the_network_learns_a_smooth_function_on_any_scale():
    X, y = make_friedman1(1500, 5, random_state=0)
    network = Epochs(NetworkRegressor(32, batch_size=32, random_state=0), 30).fit(
        4 * X[500:] - 2, 1e6 * y[500:]
    )
    assert r2_score(1e6 * y[:500], network.predict(4 * X[:500] - 2)) > 0.95


def test_the_networks_probabilities_follow_the_weights():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 1))
    y = random.random(4000) < expit(2 * X[:, 0])
    network = Epochs(NetworkClassifier(16, random_state=0), 30).fit(X, y, sample_weight=np.where(y, 3, 1))
    points = np.array([[-1.0], [0], [1]])
    assert network.predict_proba(points)[:, 1] == pytest.approx(expit(2 * points[:, 0] + np.log(3)), abs=0.04)


def test_target_means_are_shrunken_means_of_each_category():
    X, y = pd.DataFrame({"town": pd.Categorical(np.arange(400) % 40)}), RANDOM.normal(size=400)
    encoded = TargetMeans().fit(X, y).transform(X)
    expected = pd.Series(y - y.mean()).groupby(X.town, observed=True).transform("sum") / (10 + 20)
    np.testing.assert_allclose(encoded, np.column_stack([np.full(400, 10), expected]))


@pytest.mark.parametrize(
    ("run", "in_blocks", "leaks"), [(1, False, False), (10, False, True), (10, True, False)]
)
def test_a_rows_own_target_and_its_groups_stay_out_of_its_mean(run, in_blocks, leaks):
    random = np.random.default_rng(0)
    towns, y = np.repeat(random.integers(400, size=1000), run), np.repeat(random.normal(size=1000), run)
    encoded = TargetMeans(in_blocks=in_blocks).fit_transform(pd.DataFrame({"town": pd.Categorical(towns)}), y)
    assert (abs(np.corrcoef(encoded.iloc[:, 1], y)[0, 1]) > 0.15) == leaks


def test_only_numbers_that_act_as_codes_get_means():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(50, size=(4000, 2)).astype(float), columns=["code", "amount"])
    y = random.normal(size=50)[X.code.astype(int)] + X.amount / 10 + random.normal(size=4000)
    assert list(TargetMeans(of_numbers=True).fit(X, y).values_) == ["code"]


@pytest.mark.parametrize("interacts", [True, False])
def test_only_a_pair_of_columns_that_interact_gets_means(interacts):
    random = np.random.default_rng(0)
    month, day, hour = random.integers([12, 30, 24], size=(8000, 3)).T
    X = pd.DataFrame({"month": pd.Categorical(month), "day": day * 1.0, "hour": hour * 1.0})
    y = np.sin(month) + np.cos(day) + hour / 8 + interacts * random.normal(size=(12, 30))[month, day]
    y += random.normal(size=8000)
    added = TargetMeans(of_pairs=True).fit(X, y).transform(X).iloc[:, 3:]
    by_date = pd.Series(y - y.mean()).groupby([month, day])
    counts = by_date.transform("size")
    expected = np.column_stack([counts, by_date.transform("sum") / (counts + 20)])
    np.testing.assert_allclose(added, expected[:, : 2 * interacts])


def test_a_pair_that_training_did_not_see_has_no_rows_and_no_effect():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(12, size=(4000, 2)), columns=["a", "b"], dtype=float)
    means = TargetMeans(of_pairs=True).fit(X, (X.a + X.b) % 2)
    encoded = means.transform(pd.DataFrame({"a": [99, np.nan, 1.0], "b": [1, 1, 1.5]}))
    np.testing.assert_array_equal(encoded.iloc[:, 2:], np.zeros((3, 2)))


def test_the_targets_of_rows_of_no_weight_bear_on_no_member(client):
    weights = (np.arange(ROWS) % 7 > 0) * 1.0
    options = {"select": rg.Holdout(), "estimate": rg.Holdout(), "client": client}
    clean, with_placeholders = (
        rg.evaluate(rg.Data(AWKWARD, np.where(weights > 0, TARGET, value), weights=weights), **options).risk
        for value in (0, -999)
    )
    # The targets seed the fits, so they differ a little.
    np.testing.assert_allclose(with_placeholders, clean, rtol=0.6)


@pytest.mark.parametrize(("least", "booster"), [(0, "lightgbm_shallow"), (1, "lightgbm_top20")])
def test_rows_of_no_weight_have_no_say_in_the_columns_of_a_wide_table(least, booster):
    data = rg.Data(beside_noise(110), TARGET, weights=least + np.arange(ROWS) % 2)
    names = portfolio(make_table(data, "regression", None, False), 60, False)
    assert {"lightgbm_shallow", "lightgbm_top20"} & set(names) == {booster}


def test_members_stop_by_the_log_loss_when_the_error_rate_is_soon_zero(client):
    X = np.concatenate([RANDOM.normal(-4, 1, (60, 2)), RANDOM.normal(4, 1, (60, 2))])
    run = rg.evaluate(rg.Data(X, X[:, 0] > 0), select=rg.Holdout(), refit="all", client=client)
    for name in ("lightgbm", "network"):
        assert run.load_model(name).predict_proba(X).max(axis=1).mean() > 0.95


def test_the_many_rows_of_the_table_do_not_hide_a_clear_lead_over_the_baseline(client):
    X = np.random.default_rng(0).normal(size=(150, 3))
    y = 0.6 * X[:, 0] + np.random.default_rng(1).normal(size=150)
    models = {"baseline": "baseline"} | {f"ridge{n}": Ridge(n) for n in range(1, 25)}
    run = rg.evaluate(rg.Data(X, y), models, select=rg.Holdout(), estimate=rg.KFold(3), client=client)
    pairs = run.compare()
    assert pairs.loc[(pairs["a"] == "baseline") | (pairs["b"] == "baseline"), "p_adjusted"].min() > 0.05
    assert "clearly better than baseline" in " ".join(repr(run).split())


def test_the_linear_preset_gives_no_warning(client):
    run = rg.evaluate(rg.Data(AWKWARD, TARGET > 0), "linear", select=rg.Holdout(), client=client)
    assert "fit_warnings" not in set(run.notices.code)
