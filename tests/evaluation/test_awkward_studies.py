"""Studies in which a wrong number would look right, each against a plain fit."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, mean_squared_error
from sklearn.model_selection import GroupShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import ExtraTreeRegressor

import riskgraph as rg

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100, 2))
NOISE = RANDOM.normal(size=100)
y = X[:, 0] + NOISE
COUNTS = RANDOM.integers(1, 1000, 100)
SHOPS = np.arange(100) % 5


def plain_risks(estimator, features, target, run):
    return -cross_val_score(estimator, features, target, cv=run.splits(), scoring="neg_mean_squared_error")


@pytest.mark.parametrize(
    "members",
    [
        [ExtraTreeRegressor() for _ in range(10)],
        [ExtraTreeRegressor()] * 10,
        [make_pipeline(StandardScaler(), ExtraTreeRegressor())] * 10,
    ],
)
def test_an_ensembles_unseeded_members_differ(client, members):
    rows = make_friedman1(200, random_state=0)
    vote = VotingRegressor([(f"tree{n}", member) for n, member in enumerate(members)])
    run = rg.evaluate(rg.Data(*rows), vote, estimate=rg.KFold(5), client=client)
    seeded = VotingRegressor([(f"tree{n}", ExtraTreeRegressor(random_state=n)) for n in range(10)])
    # Ten copies of one tree have three times the risk.
    assert run.risk.mean().item() == pytest.approx(plain_risks(seeded, *rows, run).mean(), rel=0.3)


def test_a_pipeline_is_seeded_alike_whole_and_in_steps(client):
    steps = make_pipeline(GaussianRandomProjection(2)), BaggingRegressor(ExtraTreeRegressor())
    grid = rg.Grid(make_pipeline(*steps), {"n_estimators": [2, 3]})
    shared, whole = (
        rg.evaluate(rg.Data(X, y), grid, estimate=rg.KFold(3), share=share, client=client).risk
        for share in (True, False)
    )
    assert shared.equals(whole)


def with_a_gap(values, missing):
    column = pd.Series(values, dtype=object)
    column[5] = missing
    return column


@pytest.mark.parametrize(
    "column",
    [
        with_a_gap(COUNTS, None),
        with_a_gap(COUNTS, pd.NA),
        with_a_gap([Decimal(int(count)) for count in COUNTS], None),
        with_a_gap(pd.to_timedelta(COUNTS, "s"), None),
        pd.to_timedelta(with_a_gap(COUNTS, None).astype(float), "s"),
    ],
)
def test_presets_take_quantities_in_any_type(client, column):
    def risk(values):
        data = rg.Data(pd.DataFrame({"count": values, "x": X[:, 0]}), COUNTS + NOISE)
        return rg.evaluate(data, rg.prepared(Ridge()), estimate=rg.KFold(3), client=client).risk

    np.testing.assert_allclose(risk(column), risk(with_a_gap(COUNTS, None).astype(float)))


def test_presets_take_dates_in_any_type():
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(COUNTS, "D"))
    frames = [column.to_frame("day") for column in (days, days.dt.date, days.dt.to_period("D"))]
    first, *others = (rg.prepared(Ridge()).fit(frame, COUNTS).predict(frame) for frame in frames)
    np.testing.assert_allclose(others, [first, first])


def test_a_category_code_is_the_same_as_text_integer_or_float():
    model = rg.prepared(Ridge(1e-9)).fit(pd.DataFrame({"shop": SHOPS.astype(str)}), SHOPS % 2)
    for codes in ([1, 2], [1.0, 2.0, np.nan]):
        np.testing.assert_allclose(model.predict(pd.DataFrame({"shop": codes}))[:2], [1, 0], atol=1e-6)


def weekends(frame):
    return pd.DataFrame({"weekend": frame.index.day_of_week >= 5})


@pytest.mark.parametrize(
    "estimator",
    [
        rg.prepared(Ridge()),
        HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=2),
        make_pipeline(FunctionTransformer(weekends), Ridge()),
    ],
)
@pytest.mark.parametrize("kind", [int, str])
def test_a_separate_test_set_keeps_categories_and_the_index(client, estimator, kind):
    days = pd.date_range("2024-01-01", periods=100)
    shops = np.where((np.arange(100) >= 70) & (SHOPS == 0), 9, SHOPS)  # one is gone, and one is new
    target = 10.0 * (shops % 2) + 5 * (days.day_of_week >= 5) + NOISE
    train, test = (
        rg.Data(pd.DataFrame({"shop": pd.Categorical(shops[part].astype(kind))}, days[part]), target[part])
        for part in (slice(70), slice(70, None))
    )
    run = rg.evaluate(train, estimator, estimate=rg.Holdout(data=test), client=client)
    predictions = clone(estimator).fit(train.X, train.y).predict(test.X)
    assert run.risk.item() == pytest.approx(mean_squared_error(test.y, predictions))


def test_a_separate_test_sets_labels_do_not_choose_the_positive_class(client):
    labels = np.where(y > np.repeat([0.5, -2], 50), "sick", "well")
    train = rg.Data(X[:50], labels[:50])
    predictions = LogisticRegression().fit(train.X, train.y).predict(X[50:])
    for given, meant in ((None, "sick"), ("well", "well")):
        scheme = rg.Holdout(data=rg.Data(X[50:], labels[50:], positive=given))
        run = rg.evaluate(train, LogisticRegression(), estimate=scheme, loss="f1", client=client)
        assert 1 - run.risk.item() == pytest.approx(f1_score(labels[50:], predictions, pos_label=meant))


def test_fit_params_must_cover_a_separate_test_set():
    scheme, params = rg.Holdout(data=rg.Data(X[70:], y[70:])), {"m": {"sample_weight": COUNTS[:70]}}
    with pytest.raises(rg.InputError, match="100 in all; got 70"):
        rg.plan(rg.Data(X[:70], y[:70]), {"m": Ridge()}, estimate=scheme, fit_params=params)


@pytest.mark.parametrize(("name", "kind"), [("count", int), (None, str)])
def test_an_edited_index_is_not_served_from_the_cache(client, tmp_path, name, kind):
    estimator = make_pipeline(FunctionTransformer(lambda frame: frame.reset_index().astype(float)), Ridge())
    for values in (COUNTS[::-1], COUNTS):
        frame = pd.DataFrame({"x": X[:, 0]}, pd.Index(values.astype(kind), name=name))
        run = rg.evaluate(
            rg.Data(frame, COUNTS), estimator, estimate=rg.KFold(3), store=tmp_path, client=client
        )
        np.testing.assert_allclose(run.risk[:, 0], plain_risks(estimator, frame, COUNTS, run))


def test_weights_that_cancel_on_single_rows_get_a_notice(client):
    data = rg.Data(X[:20], y[:20], weights=np.tile([1, 1.5], 10))
    for average, is_noticed in (("splits", True), ("rows", False)):
        run = rg.evaluate(data, Ridge(), estimate=rg.LeaveOneOut(), average=average, client=client)
        assert ("unequal_splits" in run.notices["code"].tolist()) == is_noticed


def test_a_foreign_splitter_gets_the_groups_as_given(client):
    years, splitter = 2024 - SHOPS, GroupShuffleSplit(3, test_size=1, random_state=0)
    run = rg.evaluate(rg.Data(X, y, groups=years), Ridge(), estimate=splitter, client=client)
    np.testing.assert_equal(run.splits(), list(splitter.split(X, y, years)))


def test_replicates_of_a_holdout_are_not_pooled_together(client):
    scheme = rg.Bootstrap(6, rg.Holdout())
    run = rg.evaluate(rg.Data(X, y), Ridge(), estimate=scheme, loss="rmse", average="rows", client=client)
    np.testing.assert_allclose(run.risk[:, 0], np.sqrt(plain_risks(Ridge(), X, y, run)))


def test_dates_that_would_wrap_round_are_refused():
    with pytest.raises(rg.InputError, match="years 1678 to 2261; got '1600-06-01'"):
        rg.Data(X, y, time=[f"{year}-06-01" for year in range(1600, 1700)])


def test_a_races_survivors_are_not_judged_by_another_loss(client):
    data = rg.Data(*make_classification(300, weights=[0.85], flip_y=0.1, random_state=1))
    grid = rg.Grid(LogisticRegression(), {"class_weight": [None, {0: 1, 1: 30}]})
    run = rg.evaluate(data, grid, select=rg.Race(rg.KFold(10)), client=client)
    assert run.select(loss="zero_one") == run.best
    with pytest.raises(rg.InputError, match="some were stopped early"):
        run.select(loss=[[0, 1], [30, 0]])


def test_a_categorical_target_is_classes_however_many(client):
    data = rg.Data(X, pd.Series(np.arange(100) % 33, dtype="category"))
    assert rg.evaluate(data, "baseline", estimate=rg.KFold(3), client=client).risk.attrs["loss"] == "zero_one"


def popped(frame):
    return np.array([[cell.pop()] for cell in frame["history"]])


def test_cells_changed_in_place_do_not_reach_other_fits(client):
    frame = pd.DataFrame({"history": X[:, [1, 1, 1, 1, 0]].tolist()})
    estimator = make_pipeline(FunctionTransformer(popped), Ridge())
    run = rg.evaluate(rg.Data(frame, y), estimator, estimate=rg.KFold(4), client=client)
    np.testing.assert_allclose(run.risk[:, 0], plain_risks(Ridge(), X[:, :1], y, run))
