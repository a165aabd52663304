"""The pictures of a search with many parameters, stopped settings or iterations."""

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import randint, uniform
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from riskgraph.compute.engine.cluster import ThisProcess
from riskgraph.use.report.page import _tuning

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(size=(150, 2))
Y = 10 * X[:, 0] + 0.3 * RANDOM.normal(size=150)
SPACE = {
    "max_depth": randint(1, 5),
    "ccp_alpha": uniform(0, 1e-6),
    "criterion": ["squared_error", "absolute_error"],
}
TREE, BOOSTING = (
    DecisionTreeRegressor(random_state=0),
    GradientBoostingRegressor(learning_rate=0.5, random_state=0),
)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def halved():
    models = {"tree": rg.Sample(TREE, SPACE, n=15)}
    return rg.evaluate(rg.Data(X, Y), models, select=rg.Halving(rg.KFold(3)), client=ThisProcess())


def titles(run):
    return [picture.description for picture in _tuning(run, None)[0].pictures]


def test_each_setting_has_a_point_and_a_stopped_one_has_not_failed(halved):
    ax = rg.plots.each_parameter(halved)
    panel, risks = ax.child_axes[0], halved.selection_risk.to_numpy()
    best, (points,) = halved.best.candidate, panel.collections
    gaps = [np.nanmean(risks[:, each] - risks[:, best]) for each in range(15)]
    assert panel.get_xlabel() == "max_depth"
    assert np.asarray(points.get_offsets()[:, 1]) == pytest.approx(risks[:, best].mean() + np.array(gaps))
    assert (points.get_facecolors()[:, 3] == 0).tolist() == np.isnan(risks).any(axis=0).tolist()
    for title in (ax.get_title("left"), rg.plots.parameters(halved).get_title("left")):
        assert "13 that were stopped" in title
        assert "failed" not in title


def test_the_parameter_that_decides_ranks_first(halved):
    ax = rg.plots.parameter_ranking(halved)
    first, *others = (bar.get_width() for bar in ax.patches)
    assert ax.get_yticklabels()[0].get_text() == "max_depth"
    assert first > 0.8 > 0.4 > max(others)


def test_progress_ends_at_the_winner_after_all_the_fits(halved):
    seconds, risks = rg.plots.progress(halved).lines[0].get_data()
    assert seconds[-1] == pytest.approx(halved.fits.query("n_train < 150")["seconds"].sum())
    assert risks[-1] == pytest.approx(halved.selection_risk[:, halved.best.candidate].mean().item())
    assert (np.diff(risks) <= 0).all()


@pytest.mark.parametrize("patience", [None, 3])
def test_a_validation_curve_is_that_of_plain_fits(client, patience):
    run = rg.evaluate(
        rg.Data(X, Y), rg.Stages(BOOSTING, 40, patience=patience), select=rg.KFold(3), client=client
    )
    rounds, risks = rg.plots.validation_curves(run).lines[0].get_data()
    assert rounds[-1] == (run.best.params["n_estimators"] + 3 if patience else 40)
    plain = GradientBoostingRegressor(learning_rate=0.5, n_estimators=4, random_state=0)
    scores = cross_val_score(
        plain, X, Y, cv=run._contents.selection.splits(), scoring="neg_mean_squared_error"
    )
    assert risks[3] == pytest.approx(-scores.mean())
    assert ["validation curves" in title for title in titles(run)] == [True]


def test_the_report_of_a_tuned_run_shows_only_the_final_selection(client, tmp_path):
    tune = rg.Tune(
        rg.Stages(BOOSTING, 6, patience=2), {"max_depth": randint(1, 9), "alpha": uniform(0.1, 0.8)}, n=12
    )
    run = rg.evaluate(rg.Data(X, Y), {"m": tune}, select=rg.Holdout(), estimate=rg.KFold(2), client=client)
    assert len(run._contents.labels) > 12
    each, ranking, progress, curves = titles(run)
    assert each == "m in selection: 12 settings; the best is ringed"
    assert "from 12 settings" in ranking
    assert "progress" in progress
    assert "validation curves" in curves


def test_a_run_without_iterations_has_no_curves(halved):
    with pytest.raises(rg.InputError, match="a model that has iterations"):
        rg.plots.validation_curves(halved)


def test_plots_say_which_settings_of_a_conditional_space_they_show(client):
    def model(trial):
        if trial.suggest_categorical("kind", ["tree", "boosting"]) == "tree":
            return DecisionTreeRegressor(max_depth=trial.suggest_int("depth", 1, 99), random_state=0)
        return rg.Stages(GradientBoostingRegressor(learning_rate=trial.suggest_float("rate", 0.1, 0.9)), 3)

    run = rg.evaluate(rg.Data(X, Y), rg.Tune(model, n=6), select=rg.Holdout(), client=client)
    rates = run.trials()["rate"].dropna()
    headings = {"kind", f"depth (in {6 - len(rates)} of 6)", f"rate (in {len(rates)} of 6)"}
    assert {panel.get_xlabel() for panel in rg.plots.each_parameter(run).child_axes} == headings
    assert {text.get_text() for text in rg.plots.parameter_ranking(run).get_yticklabels()} == headings
    whole = rg.plots.parameters(run)
    assert (whole.get_xlabel(), len(whole.lines[0].get_xdata())) == ("kind", 2)
    assert f"{6 - len(rates)} that lack rate are left out" in rg.plots.parameters(run, "rate").get_title(
        "left"
    )


def test_a_legend_has_rounded_values(client):
    grid = rg.Stages(BOOSTING, 3, grid={"learning_rate": [1 / 3, 2 / 3]})
    run = rg.evaluate(rg.Data(X, Y), grid, select=rg.Holdout(), client=client)
    texts = {text.get_text() for text in rg.plots.validation_curves(run).get_legend().get_texts()}
    assert texts == {"learning_rate=0.333", "learning_rate=0.667"}


def test_a_stopped_curve_lies_where_its_setting_does(client):
    grid = rg.Stages(BOOSTING, 5, grid={"learning_rate": [0.1, 0.3, 0.5, 0.7]})
    run = rg.evaluate(rg.Data(X, Y), grid, select=rg.Halving(rg.KFold(3)), client=client)
    lowest = [line.get_ydata().min() for line in rg.plots.validation_curves(run).lines]
    assert "dropped" in run.trials()["status"].tolist()
    assert sorted(lowest) == pytest.approx(sorted(run.trials()["risk"]))


def test_a_parameter_that_orders_its_branch_but_hardly_moves_the_risk_ranks_low(client):
    def model(trial):
        if trial.suggest_categorical("kind", ["ridge", "stump"]) == "stump":
            return DecisionTreeRegressor(max_depth=1)
        return Ridge(trial.suggest_float("alpha", 0.1, 0.3))

    run = rg.evaluate(rg.Data(X, Y), rg.Tune(model, n=10), select=rg.Holdout(), client=client)
    ax = rg.plots.parameter_ranking(run)
    assert ax.get_yticklabels()[0].get_text() == "kind"
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([1, 0], abs=0.1)
