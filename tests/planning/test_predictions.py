import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg
from riskgraph.use.workflow.loading import load_workflow

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(90, 2)), RANDOM.permutation(90), ["a", "b"])
Y = np.where(X["a"] + RANDOM.normal(size=90) > 0.5, "yes", "no")
P = cross_val_predict(LogisticRegression(), X, Y, cv=KFold(3), method="predict_proba")


@pytest.mark.parametrize(
    "given",
    [
        P,
        P[:, 1],
        P[:, 1].tolist(),
        pd.Series(P[:, 1], X.index),
        pd.Series(P[:, 1], X.index).iloc[::-1],
        pd.DataFrame({"yes": P[:, 1], "no": P[:, 0]}, X.index),
        "theirs",
    ],
)
def test_every_form_scores_as_the_model_that_made_it(client, given):
    data = rg.Data(X.assign(theirs=P[:, 1]) if isinstance(given, str) else X, Y)
    models = {"theirs": rg.Predictions(given), "ours": LogisticRegression()}
    run = rg.evaluate(data, models, estimate=KFold(3), loss=["log", "f1"], client=client)
    np.testing.assert_allclose(run.risk.sel(model="theirs"), run.risk.sel(model="ours"))
    assert run.estimate(loss="f1")["risk"].nunique() == 1
    assert "outside_predictions" in run.notices["code"].tolist()


def test_they_are_compared_but_never_chosen_or_blended(client, tmp_path):
    perfect = rg.Predictions(np.where(Y == "yes", 0.99, 0.01))
    models = {"a": GaussianNB(), "theirs": perfect, "b": LogisticRegression(), "blend": rg.Blend()}
    schemes = {"select": rg.SameFolds(), "estimate": rg.KFold(3), "refit": "all"}
    run = rg.evaluate(rg.Data(X, Y), models, loss="log", client=client, store=tmp_path, **schemes)
    assert run.best.model != "theirs"
    assert (run.risk.sel(model=["blend", "(selected)"]) > 0.3).all()
    assert (run.compare(against="theirs")["difference"] > 0.3).tolist() == [True] * 3
    assert "no part in the final selection" in " ".join(str(rg.open(tmp_path)).split())
    assert "theirs" not in run.contenders()["model"].tolist()
    with pytest.raises(rg.InputError, match="kept fitted"):
        run.load_model("theirs")


def test_under_time_they_follow_their_rows_and_untested_rows_may_be_missing(client):
    time, y = RANDOM.permutation(90), X["a"].to_numpy()
    given = np.where(time < 10, np.nan, y + time)
    models = {"ridge": Ridge(), "theirs": rg.Predictions(given)}
    run = rg.evaluate(rg.Data(X, y, time=time), models, estimate=rg.Sequential(3), loss="mae", client=client)
    np.testing.assert_allclose(run.risk.sel(model="theirs"), [time[test].mean() for _, test in run.splits()])
    with pytest.raises(rg.InputError, match="lacks 10 rows"):
        rg.plan(rg.Data(X, y), models, estimate=rg.KFold(3))


def test_labels_are_taken_as_labels(client):
    models = {"base": "baseline", "theirs": rg.Predictions(pd.Categorical(np.roll(Y, 1)))}
    run = rg.evaluate(rg.Data(X, Y), models, estimate=rg.KFold(3), average="rows", client=client)
    assert run.estimate().loc["theirs", "risk"] == pytest.approx((np.roll(Y, 1) != Y).mean())


@pytest.mark.parametrize(
    ("given", "y", "words"),
    [
        (P[1:], Y, "one for each of the 90 rows"),
        (pd.Series(P[:, 1]), Y, "index suggests"),
        (pd.Series(P[:, 1], X.index + 100), Y, "made of the index of X"),
        (P[:, 1] * 9, Y, "labels among 'no', 'yes'"),
        (P * 2, Y, "sum to 1"),
        (pd.DataFrame(P, X.index, ["x", "y"]), Y, "named for each class"),
        (P[:, 1], np.where(Y == "no", 1, 2), "whose probabilities"),
        (Y, Y, "must have probability values"),
        ("c", Y, "a column of X"),
        (3, Y, "a prediction for each row"),
    ],
)
def test_refusals(given, y, words):
    with pytest.raises(rg.InputError, match=words):
        rg.plan(rg.Data(X, y), {"a": "baseline", "b": rg.Predictions(given)}, loss="log")


def test_a_workflow_has_thresholds_blends_and_predictions(client, tmp_path):
    table = X.assign(id=[f"r{n}" for n in range(90)], y=Y, score=P[:, 1])
    table.to_csv(tmp_path / "data.csv", index=False)
    table[["id", "score"]].iloc[::-1].to_csv(tmp_path / "theirs.csv", index=False)
    models = {
        "bayes": "sklearn.naive_bayes.GaussianNB",
        "cut": {"class": "sklearn.linear_model.LogisticRegression", "threshold": {"loss": "f1"}},
        "mix": "blend",
        "file": {"predictions": "theirs.csv"},
        "column": {"predictions": {"column": "score"}},
    }
    data = {"path": "data.csv", "target": "y", "id": "id"}
    schemes = {"select": "same_folds", "estimate": {"kfold": 3}, "loss": "log", "refit": "all"}
    (tmp_path / "w.yaml").write_text(yaml.safe_dump({"data": data, "models": models, **schemes}))
    (run,) = load_workflow(tmp_path / "w.yaml").run()
    for name in ("file", "column"):
        assert run.estimate().loc[name, "risk"] == pytest.approx(log_loss(Y, P))
    assert run.load_model("cut").estimator_.feature_names_in_.tolist() == ["a", "b"]
    assert set(run.load_model("mix").weights_) <= {"bayes", "cut"}


PLACES = np.random.default_rng(0).permutation(40)
AMOUNTS = np.random.default_rng(1).normal(size=40)


def risk_of(given, client, as_frame=True, **roles):
    features = np.zeros((40, 1))
    data = rg.Data(pd.DataFrame(features) if as_frame else features, AMOUNTS, time=np.arange(40), **roles)
    models = {"baseline": "baseline", "theirs": rg.Predictions(given)}
    return rg.evaluate(data, models, estimate=rg.Sequential(3), client=client).estimate().risk["theirs"]


@pytest.mark.parametrize("as_frame", [True, False])
@pytest.mark.parametrize("ids", [np.arange(1, 41), PLACES + 1, PLACES + 1000, [f"n{n}" for n in PLACES]])
def test_ids_are_not_taken_for_row_numbers(ids, as_frame, client):
    assert risk_of(pd.Series(AMOUNTS, ids).sort_index(), client, as_frame, ids=ids) == 0
    assert risk_of(pd.Series(AMOUNTS), client, as_frame, ids=ids) == 0


@pytest.mark.parametrize("as_frame", [True, False])
def test_an_index_that_fits_both_ids_and_row_numbers_must_be_named(as_frame, client):
    by_id = pd.Series(AMOUNTS, PLACES)
    with pytest.raises(rg.InputError, match="fits both"):
        risk_of(by_id.iloc[::-1], client, as_frame, ids=PLACES)
    assert risk_of(by_id.sort_index().rename_axis("id"), client, as_frame, ids=PLACES) == 0
    assert risk_of(by_id, client, as_frame, ids=PLACES) == 0


def test_numbers_that_overlap_the_row_numbers_are_not_matched_to_them(client):
    with pytest.raises(rg.InputError, match="runs from 0 to 39"):
        risk_of(pd.Series(AMOUNTS, np.arange(1, 41)), client)


def test_an_index_of_several_levels_is_that_of_x(client):
    index = pd.MultiIndex.from_arrays([PLACES % 7, PLACES])
    data = rg.Data(pd.DataFrame(np.zeros((40, 1)), index), AMOUNTS, ids=PLACES)
    models = {"baseline": "baseline", "theirs": rg.Predictions(pd.Series(AMOUNTS, index).sort_index())}
    assert rg.evaluate(data, models, estimate=rg.KFold(2), client=client).estimate().risk["theirs"] == 0


@pytest.mark.parametrize("positive", ["a", "b"])
def test_scores_that_are_no_probabilities_serve_losses_that_rank(client, positive):
    random = np.random.default_rng(0)
    labels = random.choice(["a", "b"], 90)
    scores = (600 + 40 * (labels == positive) + 30 * random.normal(size=90)).round()
    data = rg.Data(random.normal(size=(90, 2)), labels, positive=positive)
    by_class = pd.DataFrame({"a": scores * (positive == "a"), "b": scores * (positive == "b")})
    models = {"baseline": "baseline", "one": rg.Predictions(scores), "two": rg.Predictions(by_class)}
    run = rg.evaluate(data, models, estimate=rg.KFold(3), loss="roc_auc", client=client)
    expected = [roc_auc_score(labels[test] == positive, scores[test]) for _, test in run.splits()]
    np.testing.assert_allclose(1 - run.risk.sel(model=["one", "two"]).T, [expected] * 2)
    listed = run.predictions(output="decision").query("model == 'one'")
    np.testing.assert_array_equal(listed[f"decision_{positive}"], scores[listed["row"]])
    assert (len(listed), listed["prediction"].notna().any()) == (90, False)
    for name in "one", "two":
        with pytest.raises(rg.InputError, match="use only losses that rank"):
            rg.plan(data, ["baseline", ("x", models[name])], estimate=rg.KFold(3), loss=["roc_auc", "log"])
