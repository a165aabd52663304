import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import binomtest
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics import average_precision_score, confusion_matrix, precision_recall_curve
from sklearn.model_selection import FixedThresholdClassifier, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg

X, Y = make_classification(300, 4, n_redundant=0, weights=[0.8], flip_y=0.1, random_state=1)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y)).astype(float)
COSTS = np.array([[0, 1], [4, 0]])


def study(client, data, **options):
    models = {"baseline": "baseline", "bayes": GaussianNB()}
    return rg.evaluate(data, models, **{"estimate": rg.KFold(3), **options}, client=client)


@pytest.fixture(scope="module")
def plain(client):
    return study(client, rg.Data(X, Y))


@pytest.fixture(scope="module")
def weighted(client):
    return study(client, rg.Data(X, Y, weights=WEIGHTS), loss=["log", COSTS])


def by_split(run, weights):
    for train, test in run.splits():
        yield GaussianNB().fit(X[train], Y[train], weights[train]), test


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def band(ax):
    corners = ax.collections[0].get_paths()[0].vertices
    heights = [corners[corners[:, 0] == x, 1] for x in np.unique(corners[:, 0])]
    return np.array([(each.min(), each.max()) for each in heights])


def test_precision_and_recall_match_scikit_learn(weighted):
    ax = rg.plots.precision_recall(weighted, model="bayes")
    recalls, drawn = ax.lines[1].get_data()
    lines, areas = [], []
    for model, test in by_split(weighted, WEIGHTS):
        scored = Y[test], model.predict_proba(X[test])[:, 1]
        precision, recall, _ = precision_recall_curve(*scored, sample_weight=WEIGHTS[test])
        lines.append([precision[recall >= wanted][-1] for wanted in recalls[1:]])
        areas.append(average_precision_score(*scored, sample_weight=WEIGHTS[test]))
    assert drawn[1:] == pytest.approx(np.mean(lines, axis=0))
    assert labels(ax) == [f"bayes (AP {np.mean(areas):.3f})"]


def test_lift_is_the_share_among_the_top_rows_over_the_share_among_all(plain):
    ax = rg.plots.lift(plain, model=["bayes", "baseline"])
    lifts = []
    for model, test in by_split(plain, np.ones(len(Y))):
        ranked = Y[test][np.argsort(-model.predict_proba(X[test])[:, 1])]
        lifts.append(np.cumsum(ranked) / np.arange(1, 101) / ranked.mean())
    expected = np.mean(lifts, axis=0)
    assert ax.lines[1].get_ydata() == pytest.approx(expected[1:])
    assert ax.lines[2].get_ydata() == pytest.approx(1)
    assert labels(ax)[0] == f"bayes ({expected[9]:.2f} at 10%)"


@pytest.mark.parametrize("loss", [None, "cost", COSTS, {0: {0: 0, 1: 1}, 1: {0: 4, 1: 0}}])
def test_cost_is_that_of_scikit_learns_fixed_threshold(weighted, loss):
    ax = rg.plots.cost(weighted, loss=loss, model="bayes")
    for threshold in (0, 0.2, 0.5, 0.9):
        costs = []
        for train, test in weighted.splits():
            model = GaussianNB().fit(X[train], Y[train], WEIGHTS[train])
            predicted = FixedThresholdClassifier(model, threshold=threshold).predict(X[test])
            costs.append(np.average(COSTS[Y[test], predicted], weights=WEIGHTS[test]))
        assert np.interp(threshold, *ax.lines[0].get_data()) == pytest.approx(np.mean(costs))
    assert labels(ax)[-1] == "best if calibrated (0.2)"


def test_cost_follows_a_positive_class_that_comes_first(client):
    run = study(client, rg.Data(X, 1 - Y, positive=0), loss=COSTS[::-1, ::-1])
    ax = rg.plots.cost(run, model="bayes")
    assert np.interp(0.5, *ax.lines[0].get_data()) == pytest.approx(run.estimate()["risk"]["bayes"])
    assert labels(ax)[-1] == "best if calibrated (0.2)"


def test_without_costs_it_is_the_error_rate_or_the_accuracy(plain):
    errors = plain.estimate()["risk"]["bayes"]
    for loss, expected in ((None, errors), ("accuracy", 1 - errors)):
        line = rg.plots.cost(plain, loss=loss, model="bayes").lines[0]
        assert np.interp(0.5, *line.get_data()) == pytest.approx(expected)


def test_a_cost_that_cannot_be_drawn_says_why(plain, client):
    with pytest.raises(rg.InputError, match="a cost for each pair"):
        rg.plots.cost(plain, loss="f1")
    with pytest.raises(rg.InputError, match="two classes"):
        rg.plots.cost(study(client, rg.Data(*load_iris(return_X_y=True))))
    constant = rg.evaluate(rg.Data(X, Y), "baseline", estimate=rg.KFold(2), loss=COSTS, client=client)
    with pytest.raises(rg.InputError, match="met only 2 of them"):
        rg.plots.cost(constant)
    assert not pyplot.get_fignums()


def test_confusion_counts_each_row_once(plain, client):
    def counts(run):
        return [float(text.get_text().split()[0]) for text in rg.plots.confusion(run, model="bayes").texts]

    def expected(splits):
        return confusion_matrix(Y, cross_val_predict(GaussianNB(), X, Y, cv=splits)).ravel()

    assert counts(plain) == expected(plain.splits()).tolist()
    twice = study(client, rg.Data(X, Y), estimate=rg.KFold(3, repeats=2))
    assert counts(twice) == ((expected(twice.splits()[:3]) + expected(twice.splits()[3:])) / 2).tolist()


def test_calibration_bands_are_wilsons_and_the_axes_fit_them(plain):
    ax = rg.plots.calibration(plain, model="bayes", bins=3)
    hits = np.rint(ax.lines[1].get_ydata() * 100).astype(int)
    expected = np.array([binomtest(count, 100).proportion_ci(method="wilson") for count in hits])
    assert band(ax) == pytest.approx(expected)
    assert ax.get_ylim() == ax.get_xlim()
    assert expected.max() < ax.get_ylim()[1] < 0.8


def test_repeats_and_copies_within_a_group_do_not_narrow_the_bands(plain, client):
    def width(run):
        return np.ptp(band(rg.plots.calibration(run, model="bayes", bins=3)), axis=1).mean()

    rows = np.repeat(np.arange(len(Y)), 4)
    copies = study(client, rg.Data(X[rows], Y[rows], groups=rows))
    repeats = study(client, rg.Data(X, Y), estimate=rg.KFold(3, repeats=4))
    assert [width(copies), width(repeats)] == pytest.approx([width(plain)] * 2, rel=0.15)
