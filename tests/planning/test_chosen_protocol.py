"""The schemes that riskgraph chooses, and hold-outs that refit."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import mean_squared_error

import riskgraph as rg
from riskgraph.compute.planning import protocol
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.use.workflow.loading import build_workflow
from riskgraph.use.workflow.overrides import workflow_from

FULL, FIVE = "SameFolds() in KFold(5, repeats=2)", "SameFolds() in KFold(5)"
ON_FOLDS = "KFold(3) in Holdout(test=0.1, refit=True)"
HELD_OUT = "Holdout(test=0.1, refit=False) in Holdout(test=0.1, refit=True)"
GRID = {"ridge": rg.Grid(Ridge(), {"alpha": [1, 10]})}


@pytest.fixture(autouse=True)
def _a_known_cost(monkeypatch):
    """Ten settings take 20 s on 50,000 rows, however the portfolio changes."""
    monkeypatch.setattr(protocol, "nominal_seconds", lambda table: 4e-4 * len(table))


def table(rows, rare=None, **roles):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 2))
    y = X[:, 0] + random.normal(size=rows)
    return rg.Data(X, y if rare is None else y >= np.sort(y)[-rare], **roles)


def chosen(data, settings=10, **options):
    models = {"m": rg.Grid("linear", {"tol": np.linspace(0.1, 0.2, settings * 10).tolist()})}
    study = make_plan(make_study(data, models, **options)).study
    return f"{study.pruning or study.select} in {study.estimate}"


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        (5_000, 10, FULL),
        (5_001, 10, FULL),
        (12_000, 10, FIVE),
        (25_000, 10, ON_FOLDS),
        (25_000, 1, FULL),
        (25_000, 30, HELD_OUT),
        (40_000, 10, "Halving(scheme=KFold(3), factor=3) in Holdout(test=0.1, refit=True)"),
    ],
)
def test_more_work_gets_fewer_fits(rows, settings, expected):
    assert chosen(table(rows), settings) == expected


def tight(data, **options):
    """Under a budget that no protocol fits."""
    study = make_plan(make_study(data, {"m": "linear", "n": "boosting"}, budget=0.01, **options)).study
    return f"{study.select} in {study.estimate}"


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (lambda: table(6_000), {}, HELD_OUT),
        (lambda: table(6_000), {"rule": "one_se"}, ON_FOLDS),
        (lambda: table(200_000), {}, HELD_OUT.replace("0.1", "0.05")),
        (lambda: table(1_000), {}, "SameFolds() in KFold(3)"),
        (lambda: table(6_000, rare=210), {}, HELD_OUT.replace("test=0.1, ", "")),
        (lambda: table(6_000, rare=6), {"loss": "roc_auc"}, FIVE),
        (lambda: table(6_000, groups=np.arange(6_000) % 300), {}, HELD_OUT.replace("0.1", "0.15")),
        (lambda: table(6_000, groups=np.arange(6_000) % 6), {}, FIVE),
        (lambda: table(6_000, groups=np.arange(6_000).clip(3_000)), {}, "SameFolds() in KFold(3)"),
        (lambda: table(6_000, time=np.arange(6_000)), {}, HELD_OUT.replace(", refit=False", "")),
        (lambda: table(6_000, time=np.arange(6_000)), {"rule": "one_se"}, "SameFolds() in Sequential(k=5)"),
        (lambda: table(6_000, time=np.arange(6_000) // 500), {}, "SameFolds() in Sequential(k=5)"),
        (lambda: table(6_000, time=np.arange(6_000) // 1500), {}, "SameFolds() in Sequential(k=4)"),
        (lambda: table(6_000, time=np.arange(6_000).clip(0, 500)), {}, "SameFolds() in Sequential(k=5)"),
    ],
)
def test_the_cheapest_protocol_still_tests_enough(data, options, expected):
    assert tight(data(), **options) == expected


def test_the_cost_of_a_protocol_is_that_of_its_training_sets():
    for data in table(1_000), table(1_000, time=np.arange(1_000)):
        folds = rg.KFold(5, repeats=2) if data.time is None else rg.Sequential(10)
        for select, estimate in [
            (rg.SameFolds(), folds),
            (folds, rg.Holdout(0.1, refit=True)),
            (rg.Holdout(0.1), rg.Holdout(0.1)),
            (rg.Holdout(0.1, refit=False), rg.Holdout(0.1, refit=True)),
            (rg.Holdout(), None),
        ]:
            plan = make_plan(make_study(data, GRID, select=select, estimate=estimate))
            fits = sum(len(each.rows) for each in plan.index.training_sets) / 1_000
            cost = protocol.count_full_fits(plan.study.table, protocol.Protocol(select, estimate))
            assert cost == pytest.approx(fits, rel=0.01)


@pytest.mark.parametrize(("validated", "kept"), [(None, None), (None, True), (False, None), (False, True)])
def test_a_holdout_refits_as_it_is_told(client, validated, kept):
    data = table(100)
    schemes = {"select": rg.Holdout(0.25, refit=validated), "estimate": rg.Holdout(refit=kept)}
    run = rg.evaluate(data, {"line": LinearRegression()}, client=client, **schemes)
    ((train, test),) = run.splits()
    assert (len(train), len(test)) == (80 if validated is None else 60, 20)
    tested = LinearRegression().fit(data.X[train], data.y[train])
    risk = mean_squared_error(data.y[test], tested.predict(data.X[test]))
    assert run.estimate().loc["(selected)", "risk"] == pytest.approx(risk)
    expected = LinearRegression().fit(data.X, data.y) if kept else tested
    np.testing.assert_allclose(run.load_model().coef_, expected.coef_)
    said = "trained on all rows" if kept else f"trained on {len(train)} of the 100 rows"
    assert said in " ".join(str(run).split())


def test_a_kept_model_that_missed_the_latest_rows_says_so():
    plan = rg.plan(table(100, time=np.arange(100)), GRID, select=rg.Holdout(), estimate=rg.Holdout())
    assert "80 of the 100 rows, and misses the latest (for all, give" in " ".join(str(plan).split())


@pytest.mark.parametrize(
    "options", [{"rule": "one_se"}, {"train_risk": True, "average": "rows", "loss": "f1"}]
)
def test_other_arguments_work_on_chosen_holdouts(client, options):
    data, search = table(2_500, rare=500), rg.Grid(LogisticRegression(), {"C": [0.01, 1]})
    models = {"cut": rg.Threshold(search), "plain": LogisticRegression(), "blend": rg.Blend()}
    run = rg.evaluate(data, models, budget=0.01, client=client, **options)
    text = " ".join(str(run).split())
    assert run._contents.metadata.estimate == "Holdout(refit=True)"
    assert "chosen for 2,500 rows and a budget of 0.01 s" in text
    assert "the kept model is trained on all rows" in text


def test_stages_that_are_not_refitted_get_one_split_to_stop_on():
    stages = rg.Stages(SGDRegressor(), 5, patience=2, refit=False)
    assert make_plan(make_study(table(100), stages)).trained_rows == 80
    with pytest.raises(rg.InputError, match="without refit=True"):
        rg.plan(table(100), stages, select=rg.Holdout(refit=True))


def test_the_command_line_names_schemes_as_a_workflow_does(tmp_path):
    options = {"target": "y", "select": "kfold: 3", "estimate": "holdout: {test: 0.1, refit: true}"}
    found = workflow_from("table.csv", options, tmp_path).options
    assert (found["select"], found["estimate"]) == (rg.KFold(3), rg.Holdout(0.1, refit=True))


def test_data_sets_that_share_a_budget_are_each_planned_for_their_part(tmp_path):
    data = [{"name": name, "problem": "friedman", "rows": 6_000} for name in "abc"]
    found = [
        build_workflow({"data": some, "models": ["boosting"], "budget": 30}, tmp_path / "w.yaml").plans()[0]
        for some in (data[:1], data)
    ]
    assert [repr(each.study.estimate) for each in found] == [
        "KFold(5, repeats=2)",
        "Holdout(test=0.1, refit=True)",
    ]


def test_a_diagnostic_of_a_large_table_takes_the_splits_of_evaluate(client, monkeypatch, tmp_path):
    monkeypatch.setattr(protocol, "nominal_seconds", lambda table: 1e6)
    data, options = table(6_000), {"client": client, "store": tmp_path}
    run = rg.evaluate(data, GRID, **options)
    assert len(run.splits()) == 1
    assert rg.importance(data, GRID, **options).counts.reused >= 2
    assert rg.capacity_curve(data, Ridge(), "alpha", [1, 10], **options).counts.fits == 2
    assert rg.learning_curve(data, Ridge(), sizes=[0.5, 1.0], **options).counts.fits == 2


def test_a_refit_that_nothing_would_keep_is_refused():
    with pytest.raises(rg.InputError, match="Holdout's refit must be left out"):
        rg.plan(table(100), "linear", estimate=rg.Holdout(refit=True))
