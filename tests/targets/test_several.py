"""Several numbers and several labels, against scikit-learn and against studies of one target."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sklearn import metrics
from sklearn.datasets import make_multilabel_classification
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg
from riskgraph.describe.losses.influences import influence_of
from riskgraph.describe.losses.made_up import outputs_for
from riskgraph.describe.losses.resolve import as_loss

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 4))
NUMBERS = pd.DataFrame(12 + X[:, :3] * [1, 2, 0] + RANDOM.normal(size=(90, 3)), columns=["u", "v", "noise"])
WORDS, LABELS = make_multilabel_classification(90, 8, n_classes=4, random_state=0)
WEIGHTS = RANDOM.integers(0, 4, 90).astype(float)

OF_NUMBERS = ["r2", "explained_variance", "d2_absolute_error_score", "neg_median_absolute_error"]
OF_NUMBERS += [f"neg_{root}mean_squared_{log}error" for root in ("", "root_") for log in ("", "log_")]
OF_NUMBERS += ["neg_mean_absolute_error", "neg_mean_absolute_percentage_error"]
OF_LABELS = ["accuracy", "roc_auc", "average_precision", "roc_auc_ovr", "roc_auc_ovr_weighted"]
OF_LABELS += [
    f"{score}_{average}"
    for score in ("f1", "precision", "recall", "jaccard")
    for average in ("micro", "macro", "weighted", "samples")
]
KINDS = {
    "numbers": (X, NUMBERS.to_numpy(), Ridge(), OF_NUMBERS),
    "labels": (WORDS, LABELS, DecisionTreeClassifier(max_depth=3, random_state=0), OF_LABELS),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_split_has_the_value_of_scikit_learns_scorer(client, kind, weights):
    X, Y, model, names = KINDS[kind]
    run = rg.evaluate(rg.Data(X, Y, weights=weights), model, estimate=rg.KFold(2), loss=names, client=client)
    found = run._contents.estimate["risk"][..., 0]
    for split, (train, test) in enumerate(run.splits()):
        of_train, of_test = (None if weights is None else weights[rows] for rows in (train, test))
        model.fit(X[train], Y[train], sample_weight=of_train)
        for name, risk in zip(names, found[:, split], strict=True):
            score = metrics.get_scorer(name)(model, X[test], Y[test], sample_weight=of_test)
            assert risk == pytest.approx(-score if name.startswith("neg_") else 1 - score), name


@pytest.mark.parametrize(
    ("X", "Y", "model", "loss", "single"),
    [
        (X, NUMBERS.to_numpy(), Ridge(), "rmse", "rmse"),
        (X, NUMBERS.to_numpy(), Ridge(), "r2", "r2"),
        (WORDS, LABELS, OneVsRestClassifier(LogisticRegression()), "log", "log"),
        (WORDS, LABELS, OneVsRestClassifier(LogisticRegression()), "f1_micro", "f1"),
    ],
    ids=["rmse", "r2", "log", "f1_micro"],
)
def test_a_target_has_the_figures_of_a_study_of_its_own(client, X, Y, model, loss, single):
    run = rg.evaluate(rg.Data(X, Y), {"m": model}, estimate=rg.KFold(3), loss=loss, client=client)
    alone = rg.evaluate(rg.Data(X, Y[:, 1]), {"m": model}, estimate=run.splits(), loss=single, client=client)
    np.testing.assert_allclose(run.target_risk.sel(target=1), alone.risk)
    figures = ["risk", "se", "low", "high"]
    own = run.estimate(by="target").loc[("m", 1), figures].astype(float)
    np.testing.assert_allclose(own, alone.estimate().loc["m", figures].astype(float))
    if loss == single:
        np.testing.assert_allclose(run.target_risk.mean("target"), run.risk)


@pytest.mark.parametrize("keep", ["predictions", "risks"])
def test_it_says_for_which_targets_a_model_is_better(client, tmp_path, keep):
    models = {"mean": DummyRegressor(), "line": LinearRegression()}
    rg.evaluate(rg.Data(X, NUMBERS), models, estimate=rg.KFold(15), store=tmp_path, keep=keep, client=client)
    run = rg.open(tmp_path)
    table = run.compare(by="target").set_index("target")
    assert table["better"].to_dict() == {"u": "line", "v": "line", "noise": None}
    assert table["p_adjusted"].min() == pytest.approx(3 * table["p"].min())
    assert run.estimate(by="target").loc["line", "beats_baseline"].tolist() == [True, True, False]
    stored = xr.open_datatree(run.path, engine="zarr")["estimate"]["target_risk"]
    assert stored.dims == ("loss", "split", "model", "target")
    assert stored["target"].values.tolist() == ["u", "v", "noise"]


def test_among_many_targets_of_noise_none_is_won(client):
    Y = np.random.default_rng(1).normal(size=(90, 60))
    models = {"a": rg.Grid(Ridge(), {"alpha": [500]}), "b": DummyRegressor()}
    run = rg.evaluate(rg.Data(X, Y), models, estimate=rg.KFold(5), client=client)
    assert run.compare(by="target")["better"].isna().all()


def test_by_f1_a_model_of_noise_does_not_beat_a_baseline_that_never_says_1(client):
    Y = (np.random.default_rng(2).random((90, 3)) < 0.35).astype(int)
    models = {"baseline": "baseline", "tree": DecisionTreeClassifier()}
    run = rg.evaluate(rg.Data(X, Y), models, estimate=rg.KFold(3), loss="f1_macro", client=client)
    assert not run.estimate(by="target")["beats_baseline"].any()


@pytest.mark.parametrize(
    ("scale", "loss", "is_said"), [(30, "squared", True), (30, "r2", False), (1, "squared", False)]
)
def test_a_scale_that_decides_the_mean_is_named(client, scale, loss, is_said):
    data = rg.Data(X, NUMBERS * [scale, 1, 1])
    notices = rg.evaluate(data, Ridge(), estimate=rg.KFold(3), loss=loss, client=client).notices
    said = notices.loc[notices["code"] == "dominant_target", "message"]
    assert said.str.contains("falls on 'u'").tolist() == [True] * is_said


def test_a_users_loss_has_figures_by_target_only_if_it_is_their_mean(client):
    micro = metrics.make_scorer(metrics.f1_score, average="micro")
    ranked = rg.Score(metrics.roc_auc_score, greater_is_better=True)
    model = OneVsRestClassifier(LogisticRegression())
    losses = [lambda y, given: abs(y - given), micro, ranked]
    run = rg.evaluate(rg.Data(WORDS, LABELS), model, estimate=rg.KFold(3), loss=losses, client=client)
    for own, ours in zip(losses, ["zero_one", "f1_micro", "roc_auc"], strict=True):
        assert run.estimate(loss=own)["risk"].item() == pytest.approx(run.estimate(loss=ours)["risk"].item())
    np.testing.assert_allclose(
        run.estimate(by="target")["risk"], run.estimate(by="target", loss="hamming")["risk"]
    )
    with pytest.raises(rg.InputError, match="has a figure for each target"):
        run.estimate(by="target", loss=micro)


@pytest.mark.parametrize(
    "name",
    ["rmse", "rmsle", "f1_micro", "precision_macro", "recall_weighted", "roc_auc", "matthews_corrcoef"],
)
def test_a_rows_effect_on_a_score_is_that_of_leaving_it_out(name):
    data = rg.Data(X, NUMBERS if name.startswith("rms") else LABELS)
    truth = data._kinds[not name.startswith("rms")].truth(data._target).take(slice(30))
    outputs, loss = outputs_for(truth, np.roll(truth.values, 1, axis=0)), as_loss(name, truth)
    rests = [np.delete(np.arange(30), row) for row in range(30)]
    without = [loss.function(truth.take(rest), outputs[:, rest])[0] for rest in rests]
    expected = loss.function(truth, outputs) - without
    np.testing.assert_allclose(influence_of(loss.facts, truth)(truth, outputs), expected, atol=1e-12)


def test_the_no_information_risk_is_that_of_all_pairings(client):
    run = rg.evaluate(rg.Data(X, NUMBERS), Ridge(), estimate=rg.Bootstrap(3), client=client)
    pairs = Ridge().fit(X, NUMBERS).predict(X)[:, None] - NUMBERS.to_numpy()
    found = run._contents.stored.groups["apparent"].load("no_information")
    assert found.item() == pytest.approx(np.square(pairs).mean())


def test_the_parts_of_a_bootstrap_are_out_of_bag_and_say_so(client):
    run = rg.evaluate(rg.Data(X, NUMBERS), Ridge(), estimate=rg.Bootstrap(3), client=client)
    whole = run.estimate(method="out_of_bag")["risk"].item()
    assert run.estimate(by="target")["risk"].mean() == pytest.approx(whole)
    assert "(out of bag," in repr(run)
    for by in ("target", np.arange(len(X)) % 2):
        with pytest.raises(rg.InputError, match="method must be 'out_of_bag'"):
            run.estimate(by=by, method=".632+")


@pytest.mark.parametrize("groups", [None, np.arange(400) // 2])
def test_splits_balance_rare_labels_that_go_together(client, groups):
    random = np.random.default_rng(3)
    Y = (random.normal(size=(400, 1)) + random.normal(size=(400, 6)) > [2.9, 2.7, 2.5, 2.3, 2, -2.7]).astype(
        int
    )
    data, rare = rg.Data(random.normal(size=(400, 1)), Y, groups=groups), (Y.mean(axis=0) > 0.5) != Y
    splits = rg.evaluate(data, "baseline", estimate=rg.KFold(5, repeats=2), client=client).splits()
    counts = np.array([rare[test].sum(axis=0) for _, test in splits])
    assert (np.ptp(counts, axis=0) <= (1 if groups is None else 2)).all()
    assert {len(test) for _, test in splits} == {80}
    assert len({tuple(test) for _, test in splits}) == 10
    assert groups is None or not any(np.isin(groups[test], groups[train]).any() for train, test in splits)
    ((_, test),) = rg.evaluate(data, "baseline", estimate=rg.Holdout(0.25), client=client).splits()
    assert len(test) == 100
    assert np.abs(rare[test].sum(axis=0) - rare.sum(axis=0) / 4).max() <= 1


def test_a_test_sets_targets_are_matched_by_name(client):
    test_set = rg.Data(X[60:], NUMBERS[60:].iloc[:, ::-1])
    run = rg.evaluate(
        rg.Data(X[:60], NUMBERS[:60]), Ridge(), estimate=rg.Holdout(data=test_set), client=client
    )
    errors = Ridge().fit(X[:60], NUMBERS[:60]).predict(X[60:]) - NUMBERS[60:]
    np.testing.assert_allclose(run.target_risk[0, 0], np.square(errors).mean())
    table = run.predictions()
    np.testing.assert_allclose(table.groupby("target", sort=False)["loss"].mean(), run.target_risk[0, 0])


@pytest.mark.parametrize(
    ("Y", "options", "message"),
    [
        (NUMBERS.mask(NUMBERS > 16), {}, "no missing values; got .*, of 'v'"),
        (NUMBERS.T, {}, "Pass y.T"),
        (NUMBERS.set_axis(["u", "u", "v"], axis=1), {}, "all different"),
        (NUMBERS.assign(u="red"), {}, "the target 'u' must be numbers, or yes and no"),
        (NUMBERS.round(), {"task": "classification"}, "the target 'u' must be 0 or 1"),
        (NUMBERS, {"task": "survival"}, "when there is an event"),
    ],
)
def test_a_target_that_cannot_be_meant_is_refused(Y, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.plan(rg.Data(X, Y, **options), "baseline")


def test_a_perfect_precision_has_the_limit_of_the_rows_flagged(client):
    """Of 8 rows with no miss, Jeffreys' limit is 74%. It would be 95% for all 45 positive ones."""
    y = np.arange(90) % 2
    tell = ((np.arange(90) < 16) & (y == 1))[:, None] * 1.0
    data = rg.Data(tell, y, copies="independent", weights=np.where(y, 1.0, 1.5))
    run = rg.evaluate(data, DecisionTreeClassifier(), estimate=rg.KFold(2), loss="precision", client=client)
    assert run.estimate()["precision_low"].item() == pytest.approx(stats.beta(8.5, 0.5).ppf(0.025))


def test_r2_is_pooled_where_a_target_is_constant_in_a_split_and_refused_where_it_always_is(client):
    y = NUMBERS.assign(rain=np.where(np.arange(90) == 4, 3.0, 0))
    options = {"estimate": rg.KFold(3), "loss": "r2", "client": client}
    run = rg.evaluate(rg.Data(X, y), Ridge(), **options)
    predicted = cross_val_predict(Ridge(), X, y, cv=run.splits())
    assert run.estimate()["r2"].item() == pytest.approx(metrics.r2_score(y, predicted))
    assert "pooled_score" in run.notices["code"].tolist()
    assert np.isfinite(run.estimate(by="target")["baseline"]).all()
    with pytest.raises(rg.InputError, match="Leave out the targets 'ice'"):
        rg.evaluate(rg.Data(X, NUMBERS.assign(ice=-1.8)), Ridge(), **options)


def test_labels_in_other_codes_get_a_notice(client):
    run = rg.evaluate(rg.Data(WORDS, 2 * LABELS - 1), "baseline", estimate=rg.KFold(2), client=client)
    assert "only -1 and 1" in run.notices.set_index("code").loc["task_guessed", "message"]
