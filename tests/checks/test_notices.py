"""Each notice appears on its fault, and not on the innocent case that is most like it."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, sparse
from sklearn import datasets
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

import riskgraph as rg
from learners import Shrunk
from riskgraph.describe.reading import oddities

ROOT = Path(__file__).parents[2]


def codes(result):
    return set(result.notices["code"])


def said(result, code):
    return result.notices.set_index("code").loc[code, "message"]


def planned(X, y=None, models="baseline", estimate=None, **structure):
    return rg.plan(rg.Data(X, y, **structure), models, estimate=estimate or rg.KFold(3))


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 3)), columns=["u", "v", "w"])
    return X, (X["u"] + X["v"] + random.normal(size=300)).to_numpy()


def test_the_docs_list_every_code_and_no_other():
    found = set(oddities._MESSAGES)
    for path in (ROOT / "pipeline").rglob("*.py"):
        text = path.read_text()
        for node in ast.walk(ast.parse(text)) if "Notice(" in text else ():
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Notice":
                code = node.args[0] if node.args else node.keywords[0].value
                assert isinstance(code, ast.Constant) or path.name == "oddities.py", path
                found |= {code.value} if isinstance(code, ast.Constant) else set()
    rows = re.findall(r"^\| `(\w+)` \| .+ \| .+ \|$", (ROOT / "docs/notices.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(found)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_clean_tables_get_none_before_the_fits(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    assert not codes(rg.plan(rg.Data(X, y, task="regression" if name == "diabetes" else "classification")))


@pytest.mark.slow
def test_the_default_study_of_clean_data_gets_none(evaluate, shared):
    run = evaluate(
        rg.read(shared / "data/penguins.csv", target="species"), select=rg.SameFolds(), estimate=rg.KFold(3)
    )
    assert not codes(run)


def test_columns_that_give_the_target_away(frame):
    X, y = frame
    assert not codes(planned(X, y))
    assert "'log'" in said(planned(X.assign(log=np.exp(y)), y), "leaking_column")
    assert "'u', 'rest'" in said(planned(X.assign(rest=y - X["u"]), y), "leaking_column")
    for leak in (np.where(y > 0, "paid", "due"), np.where(y > 0, X["w"], np.nan)):
        assert "columns 'leak'." in said(planned(X.assign(leak=leak), y > 0), "leaking_column")


def test_unusual_columns_are_looked_at_without_harm(frame):
    X, y = frame
    rows = np.arange(300)
    unusual = {
        "whole": pd.array(np.where(rows % 7, rows % 3, None), dtype="Int64"),
        "truth": pd.array(np.where(rows % 5, rows % 2 == 0, None), dtype="boolean"),
        "kind": pd.Categorical(rows % 4),
        "when": pd.to_datetime(rows, unit="D", utc=True),
        "wait": pd.to_timedelta(rows % 9, unit="h"),
        "words": [["a"] * (row % 3) for row in rows],
        "empty": np.nan,
        "endless": np.where(rows % 2, np.inf, 1),
    }
    copied = np.r_[:300, :60]
    assert not codes(planned(X.assign(**unusual), y))
    assert not codes(planned(X.assign(**unusual)[["empty", "endless"]], y))
    assert codes(planned(X.assign(**unusual).iloc[copied], y[copied])) == {"copies_together"}
    assert codes(planned(sparse.csr_array(X)[copied], y[copied])) == {"copies_together"}


def test_groups_and_smooth_series_are_no_leak():
    random = np.random.default_rng(0)
    groups = np.arange(2000) // 100
    X = random.normal(size=(20, 2))[groups] + random.normal(size=(2000, 2)) / 1e4
    assert not codes(planned(X, groups % 2, groups=groups))
    walk = random.normal(size=2001).cumsum() + np.arange(2001)
    X = np.column_stack([walk[:-1], np.arange(2000)])
    assert not codes(planned(X, walk[1:], estimate=rg.Sequential(4), time=np.arange(2000)))


def test_columns_that_look_like_ids(frame):
    X, y = frame
    wide = np.random.default_rng(0).choice(10**7, 300, replace=False)
    X = X.assign(row=np.arange(300), code=[f"A{n}" for n in wide], customer_id=wide, income=wide)
    assert "columns 'row', 'code', 'customer_id' differ" in said(planned(X, y), "id_column")


def test_duplicates_count_only_across_a_split_and_beyond_chance(frame):
    rows = np.r_[:300, :60]
    X, y = frame[0].iloc[rows], frame[1][rows]
    assert codes(planned(X, y)) == {"copies_together"}
    assert codes(planned(X, y > 0, estimate=rg.LeaveOneOut())) == {"copies_together"}
    assert not codes(planned(X, y, groups=rows))
    assert not codes(planned(X.round(), y > 0))
    random = np.random.default_rng(0)
    answers = (random.normal(size=(1000, 1)) + random.normal(size=(1000, 25)) / 2) > 0
    assert not codes(planned(answers, random.random(1000) < 0.5))
    texts = [f"message number {n}" for n in rows]
    assert codes(planned(texts, y > 0)) == {"copies_together"}


def test_the_public_tables_known_faults(shared):
    wine = rg.read(shared / "data/winequality-white.csv", target="quality", task="regression")
    assert codes(rg.plan(wine, "baseline")) == {"copies_together"}
    bikes = rg.read(shared / "data/day.csv", target="cnt", time="dteday")
    assert "'casual', 'registered'" in said(rg.plan(bikes, "baseline"), "leaking_column")


def test_notices_of_splits_and_models(frame):
    X, y = frame
    rows, boosting = np.arange(300), HistGradientBoostingClassifier(early_stopping=True)
    scaled = make_pipeline(PowerTransformer(), GaussianMixture())
    cases = {
        "few_groups": planned(X, y, groups=rows % 6),
        "time_over_groups": planned(X, y, estimate=rg.Sequential(3), groups=rows % 30, time=rows),
        "row_order_as_time": planned(X, y, estimate=rg.Sequential(3)),
        "rare_class": planned(X, rows < 4, estimate=rg.KFold(5)),
        "class_missing": planned(X, rows < 1),
        "unequal_splits": planned(X, y, groups=np.maximum(rows, 200)),
        "never_left_out": planned(X, y, estimate=rg.Bootstrap(3)),
        "own_split": planned(X, y > 0, boosting, groups=rows % 30),
        "unweighted_fit": planned(X, y > 0, KNeighborsClassifier(), weights=rows + 1),
        "transformed_density": planned(X, None, scaled),
        "pooled_score": rg.plan(rg.Data(X, y), "baseline", estimate=rg.LeaveOneOut(), loss="r2"),
        "order_assumed": rg.plan(rg.Data(X, y), rg.Grid(Ridge(), {"alpha": [1, 2]}), rule="one_se"),
    }
    assert not codes(planned(X, None, make_pipeline(StandardScaler(), GaussianMixture())))
    assert {code: codes(plan) for code, plan in cases.items()} == {code: {code} for code in cases}


@pytest.mark.parametrize("more", [{}, {"baseline": DummyRegressor()}])
def test_no_better_than_a_baseline_with_or_without_one_in_the_study(evaluate, frame, more):
    X, y = frame
    models = {"linear": LinearRegression(), **more}
    run = evaluate(rg.Data(X[["w"]], y), models, estimate=rg.KFold(5), keep="risks")
    constant = np.mean([np.square(y[test] - y[train].mean()).mean() for train, test in run.splits()])
    assert f"against {constant:.3f})" in said(run, "no_better_than_baseline")
    assert not codes(evaluate(rg.Data(X[["u"]], y), models, estimate=rg.KFold(5)))


def test_a_random_walk_is_not_predicted_by_its_last_value(replay):
    random = np.random.default_rng(0)
    walks = random.normal(size=(101, 2)).cumsum(axis=0) + np.array([0, 50])
    last, y, rows = walks[:-1].reshape(-1, 1), walks[1:].ravel(), np.arange(200)
    structure = {"time": rows // 2, "groups": rows % 2}
    run = replay(last, y, estimate=rg.Sequential(4), **structure)
    assert re.search(r"squared (\S+) against \1\)", said(run, "no_better_than_last_value"))
    assert codes(replay(last, y, estimate=rg.Sequential(4, gap=5), **structure)) == {"time_over_groups"}


def test_persistent_losses(replay):
    random = np.random.default_rng(0)
    y, shocks = 10 * random.normal(size=300), random.normal(size=300)
    for memory, expected in ((0, set()), (0.9, {"persistent_losses"})):
        errors = signal.lfilter([1], [1, -memory], shocks)
        assert (
            codes(replay((y + errors)[:, None], y, time=np.arange(300), estimate=rg.Sequential(4)))
            == expected
        )


@pytest.mark.parametrize(
    ("factors", "is_at_fault"),
    [([0.1, 0.2, 0.4], True), ([2, 3, 4], True), ([0.5, 1, 2], False), ([0.9, 0.91, 0.92], False)],
)
def test_the_edge_of_a_grid_matters_if_the_risk_still_falls(evaluate, frame, factors, is_at_fault):
    run = evaluate(rg.Data(*frame), rg.Grid(Shrunk(), {"factor": factors}), select=rg.KFold(5))
    assert ("edge_of_grid" in codes(run)) == is_at_fault


def test_one_neighbour_is_a_natural_bound(evaluate):
    x = np.linspace(0, 1, 300)[:, None]
    grid = rg.Grid(KNeighborsClassifier(), {"n_neighbors": [1, 25, 51]})
    run = evaluate(rg.Data(x, np.sin(60 * x[:, 0]) > 0), grid, select=rg.KFold(3))
    assert (run.best.params, codes(run)) == ({"n_neighbors": 1}, set())


def test_looks_at_a_holdout_are_counted(evaluate, frame, tmp_path):
    def look(columns, factor=1, seed=0):
        data = rg.Data(frame[0][columns], frame[1])
        return evaluate(data, Shrunk(factor), estimate=rg.Holdout(), store=tmp_path, seed=seed)

    assert not codes(look(["u", "v"])) | codes(look(["u", "v"]))
    assert "by 1 other study" in said(look(["u", "v"], 0.9), "holdout_reused")
    assert "by 2 other studies" in said(look(["u", "v", "w"]), "holdout_reused")
    assert not codes(look(["u", "v"], seed=1))
