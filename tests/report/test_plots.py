import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg

BAYES, NEIGHBOURS = "<script>alert(1)</script>", "_a_b$^$"


def texts(artists):
    return [each.get_text().replace(r"\$", "$") for each in artists]


def test_risks_show_the_score_that_was_asked_for(awkward, rows):
    ax = rg.plots.risks(awkward)
    place = texts(ax.get_yticklabels()).index(BAYES)
    expected = cross_val_score(GaussianNB(), *rows, cv=awkward.splits(), scoring="roc_auc").mean()
    bars, points = ax.collections
    assert points.get_offsets()[place, 0] == pytest.approx(expected)
    limits = 1 - awkward.estimate().loc[BAYES, ["high", "low"]].to_numpy(float)
    assert bars.get_segments()[place][:, 0] == pytest.approx(limits)
    assert "higher is better" in ax.get_xlabel()


def test_a_better_score_is_a_positive_difference(awkward):
    ax = rg.plots.differences(awkward, against="baseline", margin=0.01)
    assert (ax.collections[1].get_offsets()[:, 0] > 0.2).all()
    assert "above 0, the first is better" in ax.get_xlabel()


def test_parameters_as_a_map_and_as_a_curve_of_the_best(awkward, rows):
    def score(k, p):
        model = KNeighborsClassifier(k, p=p)
        return cross_val_score(model, *rows, cv=awkward.splits(), scoring="roc_auc").mean()

    expected = np.array([[score(k, p) for k in (1, 9)] for p in (1, 2)])
    assert np.asarray(rg.plots.parameters(awkward).images[0].get_array()) == pytest.approx(expected)
    ax = rg.plots.parameters(awkward, "n_neighbors")
    assert ax.lines[0].get_ydata() == pytest.approx(expected.max(axis=0))
    assert "2 failed" in ax.get_title("left")


def test_roc_has_the_mean_area_of_the_splits(awkward, rows):
    ax = rg.plots.roc(awkward, model=[BAYES, NEIGHBOURS])
    expected = cross_val_score(GaussianNB(), *rows, cv=awkward.splits(), scoring="roc_auc").mean()
    false, true = ax.lines[1].get_data()
    assert np.trapezoid(true, false) == pytest.approx(expected, abs=0.003)
    first, second = texts(ax.get_legend().get_texts())
    assert (first, second[: len(NEIGHBOURS)]) == (f"{BAYES} (AUC {expected:.3f})", NEIGHBOURS)


def test_calibration_and_confusion_match_scikit_learn(awkward, rows):
    X, y = rows
    chances = cross_val_predict(GaussianNB(), X, y, cv=awkward.splits(), method="predict_proba")[:, 0]
    observed, predicted = calibration_curve(y == "$\\bad$", chances, n_bins=5, strategy="quantile")
    line = rg.plots.calibration(awkward, model=BAYES, bins=5).lines[1]
    assert line.get_xydata() == pytest.approx(np.column_stack([predicted, observed]))
    expected = confusion_matrix(
        y, cross_val_predict(GaussianNB(), X, y, cv=awkward.splits()), normalize="true"
    )
    assert np.asarray(rg.plots.confusion(awkward, model=BAYES).images[0].get_array()) == pytest.approx(
        expected
    )


def test_many_classes_get_a_curve_each_and_groups_lie_together(client):
    data = rg.Data(*load_iris(return_X_y=True), groups=np.arange(150) % 10)
    run = rg.evaluate(data, GaussianNB(), estimate=rg.KFold(3), client=client)
    assert [text[0] for text in texts(rg.plots.roc(run).get_legend().get_texts())] == ["0", "1", "2"]
    cells = np.asarray(rg.plots.splits(run).images[0].get_array())
    assert (np.ptp(cells.reshape(3, 10, 15), axis=2) == 0).all()
    assert ((cells == 2).sum(axis=0) == 1).all()


def test_plots_in_time_follow_the_time_and_not_the_rows(forecast, dated):
    X, y, time = dated
    cells = np.asarray(rg.plots.splits(forecast).images[0].get_array())
    assert cells[1].tolist() == [1] * 30 + [2] * 15 + [0] * 15
    line = rg.plots.over_time(forecast, model="ridge[alpha=10]", loss="absolute").lines[0]
    scores = cross_val_score(Ridge(10), X, y, cv=forecast.splits(), scoring="neg_mean_absolute_error")
    assert line.get_ydata() == pytest.approx(-scores)
    assert pd.DatetimeIndex(line.get_xdata()).tolist() == time.sort_values()[[22, 37, 52]].tolist()
    spans = [each[:, 0] for each in line.axes.collections[0].get_segments()]
    assert np.array(spans) == pytest.approx(dates.date2num(time.sort_values()).reshape(4, 15)[1:, [0, -1]])


def test_a_holdout_in_time_shows_its_periods_and_residuals(dated, client):
    X, y, time = dated
    run = rg.evaluate(rg.Data(X, y, time=time), Ridge(), estimate=rg.Holdout(), loss="rmse", client=client)
    ((train, test),) = run.splits()
    errors = y[test] - Ridge().fit(X[train], y[train]).predict(X[test])
    assert rg.plots.over_time(run).lines[0].get_ydata() == pytest.approx(np.abs(errors))
    assert np.asarray(rg.plots.residuals(run).collections[0].get_offsets()[:, 1]) == pytest.approx(errors)


def test_a_users_axes_are_used_and_not_resized(forecast):
    figure, ax = pyplot.subplots(figsize=(3, 2))
    assert rg.plots.parameters(forecast, ax=ax) is ax
    assert (figure.get_size_inches().tolist(), ax.get_xscale()) == ([3, 2], "log")


def test_a_graph_shows_each_training_set_until_there_are_many(rows):
    def labels(k):
        model = rg.Grid(KNeighborsClassifier(), {"n_neighbors": [1, 3]})
        plan = rg.plan(rg.Data(*rows), model, select=rg.SameFolds(), estimate=rg.KFold(k))
        return texts(rg.plots.graph(plan).texts)

    small, large = labels(4), labels(10)
    assert (small.count("2 fits"), small.count("inner selection")) == (4 * 5 // 2, 4)
    assert {"90 fits", "20 fits", "10 × inner selection"} <= set(large)


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("residuals", {}, "one of regression"),
        ("over_time", {}, "with a time"),
        ("forecast", {}, "one of regression"),
        ("roc", {"model": "basline"}, "Did you mean 'baseline'"),
        ("roc", {"positive": "good"}, "one of the classes"),
        ("calibration", {"model": "=1+1"}, "gives probability"),
        ("parameters", {"x": "neighbors"}, "Did you mean 'n_neighbors'"),
        ("graph", {}, "rg.plan"),
        ("critical_difference", {}, "rg.compare_runs"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(awkward, plot, options, message):
    with pytest.raises(rg.InputError, match=message):
        getattr(rg.plots, plot)(awkward, **options)
    assert not pyplot.get_fignums()


def test_of_candidates_tied_but_for_rounding_the_first_is_ringed(client):
    grid = rg.Grid(DummyRegressor(strategy="constant"), {"constant": [1.0, -1.0 + 1e-15, 3.0]})
    run = rg.evaluate(rg.Data(np.ones((20, 1)), np.zeros(20)), grid, select=rg.KFold(2), client=client)
    assert rg.plots.parameters(run).lines[-1].get_xdata() == [run.best.params["constant"]] == [1.0]
