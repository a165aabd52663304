import io
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.model_selection import KFold as PlainFolds
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from riskgraph.use.diagnostics.stored import diagnostics_of
from riskgraph.use.workflow.loading import build_workflow

BETAS, SCALES = np.array([2.0, 0.5, 0.0]), np.array([1.0, 3.0, 1.0])
NAMES = ["dose", r"$\age$", "noise"]
FOLDS = PlainFolds(3, shuffle=True, random_state=0)


def linear(rows, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 3)) * SCALES, columns=NAMES)
    return X, X.to_numpy() @ BETAS + noise * random.normal(size=rows)


def by_column(found, name="importance", columns=NAMES):
    return found.table().set_index("column")[name][columns].to_numpy()


def codes(found):
    return found.notices["code"].tolist()


class Counting(LinearRegression):
    fits = 0

    def fit(self, X, y):
        Counting.fits += 1
        return super().fit(X, y)


def test_shuffling_costs_a_linear_model_twice_beta_squared_times_the_variance(client):
    X, y = linear(6000, noise=0.2)
    found = rg.importance(rg.Data(X, y), LinearRegression(), estimate=rg.KFold(5), client=client)
    expected = 2 * BETAS**2 * X.var().to_numpy()
    assert by_column(found) == pytest.approx(expected, rel=0.02, abs=1e-4)
    assert (by_column(found, "low") < expected).all()
    assert (expected < by_column(found, "high")).all()
    assert found.table()[["column", "matters"]].to_numpy().tolist() == [
        [name, name != "noise"] for name in NAMES
    ]
    assert "clearly relies on 'dose'" in found.reading
    assert codes(found) == []


def test_test_sets_of_two_rows_lose_nothing_to_rows_that_keep_their_values(client):
    X, y = linear(20, noise=0)
    splits = list(PlainFolds(10).split(X))
    found = rg.importance(rg.Data(X, y), LinearRegression(), shuffles=1, estimate=splits, client=client)
    variances = np.mean([X.iloc[test].var() for _, test in splits], axis=0)
    assert by_column(found) == pytest.approx(2 * BETAS**2 * variances)


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss"])
def test_shuffling_matches_scikit_learn_with_weights(client, scoring):
    X, y = linear(1500, noise=2)
    X, y, weights = X.to_numpy(), y > 0, np.where(y > 0, 3.0, 1.0)
    expected = [
        permutation_importance(
            *(LogisticRegression().fit(X[train], y[train], weights[train]), X[test], y[test]),
            **{"scoring": scoring, "sample_weight": weights[test], "n_repeats": 15, "random_state": 0},
        ).importances_mean
        for train, test in FOLDS.split(X)
    ]
    data, options = rg.Data(X, y, weights=weights), {"estimate": FOLDS, "loss": scoring, "client": client}
    found = rg.importance(data, LogisticRegression(), shuffles=15, **options)
    assert by_column(found, columns=["x0", "x1", "x2"]) == pytest.approx(
        np.mean(expected, 0), rel=0.05, abs=0.002
    )


def test_dropping_tunes_again_inside_each_split_as_scikit_learn_would(client):
    (X, y), grid = linear(60), {"n_neighbors": [1, 4, 12]}

    def risks(features):
        search = GridSearchCV(KNeighborsRegressor(), grid, cv=PlainFolds(2), scoring="neg_mean_squared_error")
        return -cross_val_score(search, features, y, cv=FOLDS, scoring="neg_mean_squared_error")

    model, options = rg.Grid(KNeighborsRegressor(), grid), {"select": PlainFolds(2), "estimate": FOLDS}
    found = rg.importance(rg.Data(X, y), model, ["dose", "noise"], "drop", **options, client=client)
    rises = np.array([risks(X.drop(columns=name)) for name in ("dose", "noise")]) - risks(X)
    assert found.dataset["split_importance"][0].to_numpy() == pytest.approx(rises)
    pair = [
        rg.evaluate(rg.Data(each, y), {"knn": model}, **options, client=client)
        for each in (X.drop(columns="dose"), X)
    ]
    assert by_column(found, "high", ["dose"]) == pytest.approx(pair[0].compare(against=pair[1])["high"][0])


@pytest.mark.parametrize("picked", [NAMES[:2], [0, 1]])
def test_a_pipeline_that_picks_columns_keeps_its_own_when_one_is_dropped(client, picked):
    X, y = linear(60)
    model = make_pipeline(make_column_transformer(("passthrough", picked)), Ridge())
    found = rg.importance(rg.Data(X, y), model, method="drop", estimate=FOLDS, client=client)
    risks = [
        -cross_val_score(Ridge(), X[names], y, cv=FOLDS, scoring="neg_mean_squared_error").mean()
        for names in (NAMES[1:2], NAMES[:1], NAMES[:2])
    ]
    assert by_column(found) == pytest.approx(np.array(risks) - risks[-1], abs=1e-9)
    assert "held constant" in found.reading


@pytest.mark.parametrize(
    "model",
    [
        rg.Grid(Ridge(), {"alpha": [0.1, 3, 1000]}),
        rg.Stages(GradientBoostingRegressor(learning_rate=0.8, max_depth=2), 12, patience=2),
        rg.Tune(DecisionTreeRegressor(), {"max_leaf_nodes": stats.randint(2, 30)}, n=3),
    ],
    ids=["grid", "stages", "tune"],
)
@pytest.mark.parametrize("method", ["permute", "drop"])
def test_each_splits_winner_is_that_of_evaluate(client, model, method):
    data, options = (
        rg.Data(*linear(90)),
        {"select": rg.SameFolds(), "estimate": rg.KFold(3), "client": client},
    )
    found = rg.importance(data, {"it": model}, "dose", method, **options)
    run = rg.evaluate(data, {"it": model}, **options)
    assert found.dataset["risk"].item() == pytest.approx(run.estimate()["risk"]["it"])
    assert found.table()["importance"].item() > 1


def test_one_fit_serves_all_shuffles_and_the_cache_serves_a_rerun(client, tmp_path):
    data, options = rg.Data(*linear(60)), {"estimate": FOLDS, "store": tmp_path, "client": client}
    Counting.fits = 0
    first = rg.importance(data, Counting(), **options)
    assert Counting.fits == first.counts.computed == 3
    for method, fits in (("permute", 3), ("drop", 12)):
        made, again = (rg.importance(data, Ridge(), method=method, **options) for _ in range(2))
        assert again.counts == (fits, 0, fits, 0)
        pd.testing.assert_frame_equal(made.table(), again.table())
        assert repr(rg.open_diagnostic(tmp_path, kind="importance")) == repr(again)
    other = rg.importance(data, Ridge(), ["noise"], shuffles=2, **options)
    uncached = rg.importance(data, Ridge(), ["noise"], shuffles=2, **options, cache=False)
    pd.testing.assert_frame_equal(other.table(), uncached.table())


@pytest.mark.parametrize("method", ["permute", "drop"])
def test_every_container_gives_the_same(client, method):
    X, y = linear(45)

    def found(features, names):
        options = {"estimate": FOLDS, "client": client}
        model = KNeighborsRegressor(algorithm="brute")
        return by_column(
            rg.importance(rg.Data(features, y), model, {"two": names}, method, **options), columns=["two"]
        )

    expected = found(X.set_axis(np.arange(45) % 7), NAMES[::2])
    for features in (pl.from_pandas(X), pa.Table.from_pandas(X)):
        assert found(features, NAMES[::2]) == pytest.approx(expected)
    for features in (X.to_numpy(), sparse.csr_matrix(X)):
        assert found(features, [0, "x2"]) == pytest.approx(expected)


def test_it_speaks_of_the_users_columns_behind_preprocessing(client):
    X, y = linear(120)
    X = X.assign(
        dose=pd.qcut(X["dose"], 4, labels=list("abcd")), when=pd.date_range("2024-01-01", periods=120)
    )
    models = {"baseline": "baseline", "a": rg.prepared(Ridge()), "b": rg.prepared(Ridge(9))}
    options = {"columns": ["when", "dose"], "shuffles": 1, "estimate": FOLDS, "client": client}
    found = rg.importance(rg.Data(X, y), models, **options)
    table = found.table().set_index(["model", "column"])
    assert table.loc["a"].index.tolist() == ["dose", "when"]
    assert table.loc["baseline", ["importance", "low", "high"]].to_numpy().tolist() == [[0, 0, 0]] * 2
    assert repr(found).count("baseline") == 1
    assert "baseline: no column changes its risk" in found.reading
    pd.testing.assert_frame_equal(
        found.table(), rg.importance(rg.Data(X, y), models, **options, share=False).table()
    )


def test_twins_hide_each_other_until_they_are_a_set(client):
    X, y = linear(300)
    data = rg.Data(X.assign(twin=np.exp(X["dose"] / 99)), y)
    options = {"method": "drop", "estimate": rg.KFold(5), "client": client}
    apart = rg.importance(data, LinearRegression(), ["dose"], **options)
    assert not apart.table()["matters"].item()
    assert "'dose' with 'twin' (1.00)" in apart.notices.set_index("code")["message"]["correlated_columns"]
    together = rg.importance(data, LinearRegression(), {"both": ["dose", "twin"], "alone": "dose"}, **options)
    assert by_column(together, columns=["both"]) == pytest.approx(BETAS[0] ** 2, rel=0.25)
    assert codes(together) == []


def test_categories_and_dummies_that_stand_in_for_each_other_are_named(client):
    X, y = linear(300)
    dummies = pd.get_dummies(np.random.default_rng(1).integers(5, size=300), prefix="is", dtype=float)
    X = X.join(dummies).assign(band=pd.qcut(X["dose"], 4, labels=list("dacb")))
    found = rg.importance(rg.Data(X, y), "baseline", shuffles=1, estimate=FOLDS, client=client)
    message = found.notices.set_index("code")["message"]["correlated_columns"]
    assert "'dose' with 'band'" in message
    assert "Each of 'is_0', 'is_1', 'is_2', 'is_3', 'is_4' can" in message
    assert "noise" not in message


def test_with_a_time_a_slow_column_is_shuffled_among_all_rows(client):
    X, y = linear(400)
    season = np.arange(400) // 40 % 2
    data = rg.Data(X.assign(season=season)[::-1], (y + 5 * season)[::-1], time=np.arange(400)[::-1])
    options = {"columns": ["dose", "season"], "estimate": rg.Sequential(every=40, start=80), "client": client}
    shuffled = rg.importance(data, Ridge(), **options)
    assert shuffled.table()["matters"].all()
    # Half of the rows get the other season, and so an error of 5.
    assert by_column(shuffled, "importance", ["season"]) == pytest.approx(12.5, rel=0.2)
    within = rg.importance(data, Ridge(), shuffle_among="split", **options)
    assert by_column(within, "importance", ["dose", "season"]).tolist() == [
        by_column(shuffled, "importance", ["dose"])[0],
        0,
    ]
    assert "columns 'season' vary" in shuffled.notices.set_index("code")["message"]["steady_columns"]
    assert rg.importance(data, Ridge(), method="drop", **options).table()["matters"].all()


@pytest.mark.parametrize("loss", ["log", "roc_auc"])
def test_copies_within_groups_do_not_narrow_a_holdouts_interval(client, loss):
    (X, y), rows = linear(200), np.repeat(np.arange(200), 6)
    X, y, halves = X.to_numpy(), y > 0, [(np.arange(600), np.arange(600, 1200))]

    def error(**groups):
        data, options = (
            rg.Data(X[rows], y[rows], copies="independent", **groups),
            {"estimate": halves, "loss": loss},
        )
        return (
            rg.importance(data, LogisticRegression(), [0], "drop", **options, client=client)
            .table()["se"]
            .item()
        )

    assert error(groups=rows) / error() == pytest.approx(np.sqrt(6), rel=0.25)


def test_rows_of_no_weight_give_no_values(client):
    (X, y), weights = linear(60), np.arange(60) % 4 > 0
    wild = X.assign(dose=X["dose"].where(weights, 1e6))
    found = [
        by_column(rg.importance(rg.Data(each, y, weights=weights), Ridge(), estimate=FOLDS, client=client))
        for each in (X, wild)
    ]
    assert found[1] == pytest.approx(found[0], abs=1e-3)


def test_a_failed_fit_leaves_a_gap_and_a_notice(client):
    def needs_dose(X):
        return X / X["dose"].std()

    models = {"picky": make_pipeline(FunctionTransformer(needs_dose), Ridge()), "broken": Ridge(-1)}
    data = rg.Data(*linear(40))
    data.X["dose"] = np.rint(data.X["dose"]) + 9
    found = rg.importance(data, models, ["dose", "noise"], "drop", estimate=FOLDS, client=client)
    assert found.table()["importance"].isna().tolist() == [False, True, True, True]
    assert "No interval for 'dose'" in found.reading
    assert "broken: no reading" in found.reading
    assert (found.counts.failed, codes(found).count("failed_fits")) == (12, 1)
    found.plot(Figure().subplots())


def test_a_workflow_makes_it_for_the_report(client, tmp_path):
    X, y = linear(90)
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    content = {
        "data": {"path": "rows.csv", "target": "y"},
        "models": {"_ridge": {"class": "sklearn.linear_model.Ridge", "grid": {"alpha": [1, 99]}}},
        "select": "same_folds",
        "estimate": {"kfold": 3},
        "diagnostics": {"importance": [{"shuffles": 2}, {"method": "drop", "columns": {"both": NAMES[:2]}}]},
    }
    workflow = build_workflow(content, tmp_path / "study.yaml")
    workflow = replace(workflow, execution=replace(workflow.execution, client=client, progress=False))
    (run,) = workflow.run()
    shuffled, dropped = workflow.run_diagnostics(workflow.data_sets[0])
    assert [each.id for each in diagnostics_of(run)] == [shuffled.id, dropped.id]
    assert shuffled.counts.computed == 3
    assert dropped.dataset["risk"].item() == pytest.approx(run.estimate()["risk"]["_ridge"])
    ax = shuffled.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert [text.get_text() for text in (*ax.get_yticklabels(), *ax.get_legend().get_texts())] == [
        *NAMES,
        "_ridge",
    ]
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert bars == pytest.approx(shuffled.table()[["low", "high"]].to_numpy())
    with pytest.raises(rg.InputError, match=r"diagnostics.importance: .*Did you mean 'dose'"):
        build_workflow(
            {**content, "diagnostics": {"importance": {"columns": ["dos"]}}}, tmp_path / "s.yaml"
        ).plans()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["doze"]}, "Did you mean 'dose'"),
        ({"columns": [0]}, "by name"),
        ({"columns": []}, "a list of columns"),
        ({"columns": [["dose", "noise"]]}, "a dict of such lists"),
        ({"columns": {"none": []}}, "a list of columns"),
        ({"method": "permutation"}, "Did you mean 'permute'"),
        ({"shuffle_among": "rows"}, "'auto'"),
        ({"method": "drop", "shuffle_among": "all"}, "left out"),
        ({"shuffles": 0}, "at least 1"),
        ({"method": "drop", "shuffles": 3}, "left out"),
        ({"method": "drop", "max_fits": 35}, "about 40"),
        ({"estimate": rg.LeaveOneOut()}, "method='drop'"),
        ({"estimate": rg.Bootstrap(5)}, "a hold-out, folds"),
        ({"data": rg.Data(["a b", "c d"] * 10, np.arange(20.0))}, "a table with columns"),
        ({"data": rg.Data(np.eye(20), np.arange(20.0)), "models": SVR(kernel="precomputed")}, "are rows"),
        ({"data": rg.Data(np.eye(20)), "models": "gaussian"}, "needs a target"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.importance(**{"data": rg.Data(*linear(30)), "models": Ridge(), **options})


@pytest.mark.slow
def test_workers_give_the_same_numbers(client, dask_client):
    models = {"a": rg.prepared(rg.Grid(Ridge(), {"alpha": [1, 99]})), "b": rg.prepared(KNeighborsRegressor())}
    here, there = (
        rg.importance(rg.Data(*linear(60)), models, shuffles=2, estimate=FOLDS, client=each).table()
        for each in (client, dask_client)
    )
    pd.testing.assert_frame_equal(here, there)


def test_leave_one_out_can_shuffle_among_all_rows(client):
    X = np.random.default_rng(0).normal(size=(30, 1))
    options = {"estimate": rg.LeaveOneOut(), "shuffle_among": "all", "client": client}
    found = rg.importance(rg.Data(X, X[:, 0]), Ridge(1e-9), **options)
    assert found.table()["importance"].item() == pytest.approx(2 * X.var(ddof=1), rel=0.2)
