import io
from dataclasses import replace

import pytest
import xarray as xr
from matplotlib.figure import Figure
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg
from riskgraph.use.diagnostics.stored import diagnostics_of
from riskgraph.use.workflow.loading import build_workflow

NAME = r"_$\bad$"
WORKFLOW = {
    "data": {"problem": "logistic_threshold", "rows": 150},
    "models": {NAME: {"class": "sklearn.tree.DecisionTreeClassifier", "grid": {"max_leaf_nodes": [2, 8]}}},
    "select": "holdout",
    "estimate": {"kfold": 3},
    "diagnostics": {
        "learning_curve": {"sizes": [0.5, 1.0]},
        "capacity_curve": [{"model": NAME}, {"model": NAME, "parameter": "max_depth", "values": [1, None]}],
        "bias_variance": {"samples": 4, "test_rows": 50},
        "structural_risk": None,
    },
}


@pytest.fixture(scope="module")
def finished(client, tmp_path_factory):
    workflow = build_workflow(WORKFLOW, tmp_path_factory.mktemp("workflow") / "study.yaml")
    workflow = replace(workflow, execution=replace(workflow.execution, client=client, progress=False))
    (run,) = workflow.run()
    return workflow.execution.store, run, workflow.run_diagnostics(workflow.data_sets[0])


def test_a_workflows_diagnostics_follow_its_study_and_belong_to_its_run(finished):
    store, run, made = finished
    assert [each.id for each in diagnostics_of(rg.open(store))] == [each.id for each in made]
    assert made[0].table()["risk"].iloc[-1] == pytest.approx(run.estimate()["risk"][NAME])
    assert made[0].counts.reused > 0
    assert "fresh samples of 150 rows" in made[3].reading


def test_each_is_read_back_by_riskgraph_and_by_plain_xarray(finished):
    store, _, made = finished
    for each in made:
        assert repr(rg.open_diagnostic(store, run=each.id)) == repr(each)
        tree = xr.open_datatree(each.path, engine="zarr")
        assert (tree.attrs["kind"], tree.attrs["reading"]) == (each.kind, each.reading)
        xr.testing.assert_equal(tree["diagnostic"].to_dataset(), each.dataset)
    assert rg.open_diagnostic(store, kind="capacity_curve").id == made[2].id


def test_each_plot_shows_a_users_name_as_text(finished):
    for each in finished[2]:
        ax = Figure().subplots()
        assert each.plot(ax) is ax
        ax.figure.savefig(io.BytesIO(), format="svg")
        assert any(NAME in text.get_text() for text in ax.findobj(type(ax.title)))


def test_only_the_latest_on_the_same_data_belongs_to_a_run(client, tmp_path):
    options = {"estimate": rg.Holdout(), "store": tmp_path, "client": client}
    data, other = (rg.problems.LogisticThreshold().sample(60, seed=seed) for seed in (0, 1))
    run = rg.evaluate(data, DecisionTreeClassifier(), **options)
    with pytest.raises(rg.InputError, match="holds a diagnostic"):
        rg.open_diagnostic(tmp_path)
    with pytest.raises(rg.InputError, match="Its kind is 'evaluation'"):
        rg.open_diagnostic(tmp_path, run=run.id)
    made = [rg.learning_curve(each, DecisionTreeClassifier(), **options) for each in (data, data, other)]
    assert [each.id for each in diagnostics_of(run)] == [made[1].id]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (["learning_curves"], "Did you mean 'learning_curve'"),
        ({"learning_curve": {"size": [1]}}, "diagnostics.learning_curve.size is not a known key"),
        ({"learning_curve": {"sizes": [9999, 5]}}, "diagnostics.learning_curve: sizes"),
        ({"capacity_curve": [{"model": "forest"}]}, r"capacity_curve\[0\]: each model must be one of"),
        ({"capacity_curve": None}, "capacity_curve.model must be given"),
        ({"bias_variance": {"samples": 1}}, "diagnostics.bias_variance: samples"),
    ],
)
def test_a_bad_section_is_refused_before_any_fit(tmp_path, section, message):
    with pytest.raises(rg.InputError, match=message):
        build_workflow({**WORKFLOW, "diagnostics": section}, tmp_path / "study.yaml").plans()
