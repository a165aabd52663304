"""No split leaks, at any level of any nesting."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.dummy import DummyClassifier

import riskgraph as rg
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.describe.data.digests import RowDigests
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import make_table
from riskgraph.describe.schemes.foreign import as_scheme

SHUFFLING = [rg.Holdout(0.3), rg.KFold(3), rg.KFold(3, repeats=2), rg.Subsample(2, test=0.3), rg.Bootstrap(2)]
OUTER_ONLY = [
    rg.LeaveOneOut(),
    rg.Bootstrap(2, rg.KFold(3)),
    rg.ConservativeZ(2, halvings=2),
    rg.Bates(3, repeats=1),
]
IN_TIME = [rg.Holdout(0.3), rg.Sequential(3), rg.Sequential(3, gap=1), rg.Sequential(every=3, window=8)]
FOLDS = [rg.KFold(3), rg.KFold(4, repeats=2), rg.LeaveOneOut(), rg.Bootstrap(2, rg.KFold(3))]


def planned(data, select=None, estimate=None):
    return make_plan(make_study(data, DummyClassifier(), select=select, estimate=estimate))


def sides(plan, split_number):
    index, order = plan.index, plan.study.table.order
    return order[index.training_sets[index.splits[split_number].train].rows.positions()], order[
        index.splits[split_number].rows.positions()
    ]


def random_data(seed, rows=120, **columns):
    random = np.random.default_rng(seed)
    made = {name: random.permutation(np.arange(rows) % count) for name, count in columns.items()}
    return rg.Data(random.normal(size=(rows, 1)), random.permutation(np.arange(rows) % 3), **made)


def assert_inner_splits_stay_inside(plan):
    for outer, selection in zip(plan.outer.split_numbers, plan.inner, strict=True):
        for split_number in selection.split_numbers:
            assert np.isin(np.concatenate(sides(plan, split_number)), sides(plan, outer)[0]).all()


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.tuples(st.sampled_from(SHUFFLING), st.sampled_from(SHUFFLING + OUTER_ONLY))
    | st.tuples(st.just(rg.SameFolds()), st.sampled_from(FOLDS)),
    st.sampled_from([{}, {"groups": 17}, {"groups": 29}]),
)
def test_no_row_group_or_copy_is_on_both_sides(seed, schemes, columns):
    data = random_data(seed, 40, **columns)
    plan = planned(data, *schemes)
    units = np.arange(len(data)) if data.groups is None else data.groups
    for split_number in range(len(plan.index.splits)):
        train, test = sides(plan, split_number)
        is_apparent = plan.apparent is not None and split_number == plan.apparent.split_numbers[0]
        assert is_apparent or not set(units[train]) & set(units[test])
    assert_inner_splits_stay_inside(plan)


@given(
    st.integers(0, 999),
    st.sampled_from([rg.Holdout(0.3), rg.Sequential(2), rg.SameFolds()]),
    st.sampled_from(IN_TIME),
    st.sampled_from([{"time": 23}, {"time": 40, "groups": 5}]),
)
def test_no_training_time_follows_a_test_time(seed, select, estimate, columns):
    data = random_data(seed, **columns)
    if isinstance(select, rg.SameFolds) and isinstance(estimate, rg.Holdout):
        estimate = rg.Sequential(4, gap=2)
    plan = planned(data, select, estimate)
    for split_number in range(len(plan.index.splits)):
        train, test = sides(plan, split_number)
        assert data.time[train].max() < data.time[test].min()
    for outer, selection in zip(plan.outer.split_numbers, plan.inner, strict=True):
        known_until = data.time[sides(plan, outer)[0]].max()
        assert all(
            data.time[sides(plan, split_number)[1]].max() <= known_until
            for split_number in selection.split_numbers
        )


@given(st.integers(0, 999), st.integers(2, 7))
def test_folds_partition_the_rows_and_spread_each_class(seed, k):
    data = random_data(seed, 50)
    plan = planned(data, estimate=rg.KFold(k))
    tests = [sides(plan, split_number)[1] for split_number in plan.outer.split_numbers]
    assert sorted(np.concatenate(tests)) == list(range(50))
    assert np.ptp([np.bincount(data.y[test], minlength=3) for test in tests], axis=0).max() <= 1


def test_anchored_blocks_stay_put_and_an_unfinished_one_waits():
    def tested(days):
        data = rg.Data(
            np.arange(days)[:, None], np.arange(days) % 2, time=pd.date_range("2024-01-01", periods=days)
        )
        plan = planned(data, estimate=rg.Sequential(every="7D", start="2024-01-15"))
        return [sides(plan, split_number)[1].tolist() for split_number in plan.outer.split_numbers]

    assert tested(28) == tested(34) == [list(range(14, 21)), list(range(21, 28))] == tested(35)[:2]
    assert len(tested(35)) == 3


@pytest.mark.parametrize(
    ("columns", "schemes", "message"),
    [
        ({"time": 30}, {"estimate": rg.KFold(5)}, "past before the future"),
        ({"time": 30}, {"estimate": rg.Bootstrap(5)}, "past before the future"),
        ({"time": 30}, {"estimate": model_selection.KFold(3)}, "only on times before"),
        ({"groups": 9}, {"select": model_selection.KFold(3)}, "each group on one side"),
        (
            {"groups": 9},
            {"select": model_selection.KFold(3), "estimate": rg.KFold(3)},
            "each group on one side",
        ),
        ({"groups": 3}, {"estimate": rg.KFold(5)}, "at least 5 distinct groups"),
        ({}, {"estimate": [([0, 1, 2], [2, 3])]}, "row 2 is on both sides"),
        ({}, {"select": rg.SameFolds()}, "must be `select`, beside an `estimate`"),
        ({}, {"select": rg.SameFolds(), "estimate": rg.KFold(2)}, "k ≥ 3"),
        ({}, {"select": rg.SameFolds(), "estimate": rg.Holdout()}, "k ≥ 3"),
        ({}, {"select": rg.Bootstrap(3, rg.KFold(3))}, "Pass this one as estimate="),
        ({}, {"select": [([0, 1], [2])], "estimate": rg.KFold(3)}, "can split the training rows"),
        ({}, {"estimate": model_selection.GroupKFold(3)}, "groups=groups"),
        ({}, {"estimate": 5}, r"Try rg.KFold\(5\)"),
        ({}, {"estimate": rg.Bootstrap(10**9)}, "max_fits"),
        ({}, {"estimate": model_selection.LeavePOut(10)}, "max_fits"),
    ],
)
def test_leaks_and_senseless_pairs_are_refused(columns, schemes, message):
    with pytest.raises(rg.InputError, match=message):
        planned(random_data(0, **columns), **schemes)


@given(st.lists(st.integers(0, 12), max_size=20), st.lists(st.integers(0, 12), max_size=5))
def test_rows_as_ranges_behave_as_lists(kept, removed):
    assert Rows.of(kept).without(Rows.of(removed)).positions().tolist() == [
        r for r in kept if r not in removed
    ]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12))
def test_a_digest_follows_the_content_and_order_of_its_rows_alone(positions):
    frame = pd.DataFrame({"a": np.arange(10.0), "b": list("abcdefghij")})
    digest = RowDigests(frame).of(Rows.of(positions))
    assert digest == RowDigests(frame.iloc[positions]).of(Rows.between(0, len(positions)))
    assert (digest == RowDigests(frame).of(Rows.of(positions[::-1]))) == (positions == positions[::-1])
    assert digest != RowDigests(frame.rename(columns={"a": "c"})).of(Rows.of(positions))


def test_a_race_is_told_that_pooling_is_what_stops_it():
    data = rg.problems.Linear().sample(100)
    with pytest.raises(rg.InputError, match="average must be 'splits' beside Race"):
        rg.plan(data, "linear", select=rg.Race(rg.KFold(5)), loss="rmse", average="rows")


@pytest.mark.parametrize(
    "scheme",
    [
        rg.KFold(4, repeats=2),
        rg.LeaveOneOut(),
        rg.Holdout(),
        rg.Subsample(3),
        rg.Bootstrap(3),
        rg.Bootstrap(3, rg.KFold(2)),
        rg.ConservativeZ(2, halvings=2),
        model_selection.GroupKFold(3),
    ],
    ids=repr,
)
def test_a_scheme_counts_the_splits_that_it_makes(scheme):
    rows = np.arange(40)
    table = make_table(rg.Data(rows[:, None], rows, groups=rows // 2), "regression", None, False)
    scheme = as_scheme("estimate", scheme)
    assert scheme.count_splits(table) == len(scheme.split(table, table.all_rows, 0))
