"""Copies of a row stay on one side of riskgraph's own splits, and nothing else moves."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.conclude.checks.before_fits import plan_notices
from riskgraph.describe.derived.base import cross_fitting_parts
from riskgraph.use.evaluation.permutation import _shuffled, _way_to_shuffle

random = np.random.default_rng(0)
DISTINCT, COIN = random.normal(size=(60, 3)), random.integers(2, size=60)
ORIGIN = random.permutation(np.r_[:60, :40, :10])
X, Y = DISTINCT[ORIGIN], COIN[ORIGIN]
FOREIGN = model_selection.KFold(3)


def planned(data, estimate=rg.KFold(3), select=None):  # noqa: B008
    return make_plan(make_study(data, "baseline", select=select, estimate=estimate))


def pairs(plan):
    """Every split at every level, as rows of the table."""
    index = plan.index
    return [
        (index.training_sets[each.train].rows.positions(), each.rows.positions()) for each in index.splits
    ]


def parted(plan, origin=ORIGIN):
    """For each split, how many tested rows have a copy in training. The .632 rule tests its training rows."""
    return [np.isin(origin[b], origin[a]).sum() for a, b in pairs(plan) if not np.array_equal(a, b)]


def codes(plan):
    return {each.code for each in plan_notices(plan)} & {"copies_together", "duplicate_rows"}


def assert_as_if_independent(X, y, estimate=rg.KFold(3), **known):  # noqa: B008
    plans = [planned(rg.Data(X, y, copies=each, **known), estimate) for each in (None, "independent")]
    assert plans[0].outer.splits == plans[1].outer.splits
    assert not codes(plans[1])
    return plans[0]


SCHEMES = [
    (rg.SameFolds(), rg.KFold(3, repeats=2)),
    (rg.KFold(2), rg.Holdout()),
    (rg.Halving(rg.Holdout()), rg.Subsample(2)),
    (rg.Holdout(), rg.Bootstrap(3)),
    (rg.SameFolds(), rg.Bootstrap(2, rg.KFold(3))),
    (rg.Bootstrap(2), rg.KFold(2)),
    (None, rg.LeaveOneOut()),
    (None, rg.Bates(3, repeats=1)),
    (None, rg.ConservativeZ(2, halvings=2)),
]
GROUPS = {"none": None, "joined": ORIGIN // 2 * 2 + np.arange(110) % 2, "chained": np.arange(110) // 4}


@pytest.mark.parametrize(("select", "estimate"), SCHEMES, ids=str)
@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
def test_no_split_at_any_level_parts_copies_or_groups(select, estimate, groups):
    plan = planned(rg.Data(X, Y, groups=groups), estimate, select)
    assert not any(parted(plan))
    assert groups is None or not any(parted(plan, groups))
    assert (plan.study.table.chained is not None) == (groups is GROUPS["chained"])
    assert codes(plan) == {"copies_together"}


@pytest.mark.parametrize(
    "features",
    [
        pd.DataFrame(X, index=[f"row {n}" for n in range(110)]).assign(kind="a"),
        pd.DataFrame(X, index=pd.date_range("2024-01-01", periods=110)),
        X.astype(np.float16),
        X.astype(object),
        X.reshape(110, 3, 1),
        sparse.csr_array(X),
        [f"text {n}" for n in ORIGIN],
    ],
    ids=["named rows", "dated rows", "half floats", "objects", "images", "sparse", "texts"],
)
def test_copies_are_found_in_any_container_whatever_their_weights(features):
    assert not any(parted(planned(rg.Data(features, Y, weights=np.arange(1, 111)))))


def test_equal_features_with_other_targets_stay_together_unless_they_are_few():
    assert not any(parted(planned(rg.Data(X, np.random.default_rng(1).integers(2, size=110)))))
    doses = planned(rg.Data(ORIGIN[:, None] % 4, DISTINCT[ORIGIN, 0], copies="together"))
    assert not any(parted(doses))
    assert all(parted(doses, ORIGIN % 4))


def test_what_chance_or_the_groups_explain_changes_no_split():
    assert not codes(assert_as_if_independent(DISTINCT, COIN))
    assert not codes(assert_as_if_independent(X > 0, Y))
    assert not codes(assert_as_if_independent(X, Y, groups=ORIGIN // 2))
    assert not any(parted(planned(rg.Data(X > 0, Y, copies="together"))))


def test_time_foreign_splits_and_a_common_row_are_left_alone_with_a_notice():
    common = np.r_[:60, [0] * 40]
    for plan in (
        assert_as_if_independent(X, Y, rg.Sequential(3), time=np.arange(110)),
        assert_as_if_independent(X, Y, FOREIGN),
        assert_as_if_independent(X, Y, rg.Holdout(data=rg.Data(DISTINCT, COIN))),
        assert_as_if_independent(DISTINCT[common], COIN[common]),
    ):
        assert codes(plan) == {"duplicate_rows"}


def test_a_selection_inside_foreign_splits_keeps_copies_together():
    plan = planned(rg.Data(X, Y), FOREIGN, rg.KFold(2))
    assert np.flatnonzero(parted(plan)).tolist() == plan.outer.split_numbers.tolist()
    assert codes(plan) == {"duplicate_rows", "copies_together"}


@pytest.mark.parametrize("groups", [None, ORIGIN // 6, ORIGIN * 2 + np.arange(110) % 2])
def test_a_permutation_gives_copies_one_target(groups):
    table = planned(rg.Data(X, Y, groups=groups)).study.table
    shuffled = _shuffled(table, _way_to_shuffle(table), 0, 1).y
    assert (shuffled != Y).any()
    assert (pd.Series(shuffled).groupby(ORIGIN).nunique() == 1).all()


def test_memory_earns_nothing(client):
    nearest = KNeighborsClassifier(1)
    risks = [
        rg.evaluate(rg.Data(X, Y, copies=each), nearest, estimate=rg.KFold(5), client=client).risk.mean()
        for each in (None, "independent")
    ]
    assert risks[0] > 0.35 > 0.25 > risks[1]


def test_a_threshold_or_blend_is_cross_fitted_with_copies_in_one_part():
    table = make_study(rg.Data(X, Y), "baseline", estimate=rg.Holdout()).table
    parts = cross_fitting_parts(table, np.arange(110), np.zeros(110, int))
    assert len(set(parts)) > 1
    assert pd.Series(parts).groupby(ORIGIN).nunique().max() == 1


def test_refusals():
    with pytest.raises(rg.InputError, match="copies must be"):
        rg.Data(X, Y, copies=True)
    with pytest.raises(rg.InputError, match="time decides"):
        planned(rg.Data(X, Y, time=np.arange(110), copies="together"), rg.Holdout())
    with pytest.raises(rg.InputError, match="got 60, once"):
        planned(rg.Data(X, Y), rg.KFold(70))
    with pytest.raises(rg.InputError, match="every row of the other groups is a copy"):
        planned(rg.Data(np.tile(DISTINCT, (3, 1)), np.tile(COIN, 3), groups=np.arange(180) // 60))


@pytest.mark.parametrize(("scheme", "loss"), [(rg.LeaveOneOut(), "brier"), (rg.KFold(5), "roc_auc")])
def test_copies_do_not_narrow_an_interval(scheme, loss, client):
    y = DISTINCT[:, 0] + COIN > 0.5
    once, often = (
        rg.evaluate(
            rg.Data(np.tile(DISTINCT, (n, 1)), np.tile(y, n)),
            GaussianNB(),
            estimate=scheme,
            loss=loss,
            client=client,
        )
        .estimate()["se"]
        .item()
        for n in (1, 4)
    )
    assert often == pytest.approx(once, rel=0.15)
