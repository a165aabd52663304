import json
import re

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, roc_auc_score

import riskgraph as rg
from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.summary import as_object, summarise


def with_squares(a, b):
    """Two models' predictions of zeros, with these squared losses on blocks of ten rows."""
    return np.sqrt(np.repeat([a, b], 10, axis=1)).T, np.zeros(10 * len(a))


def blocks(*tested):
    rows = np.arange(40)
    return [(rows[rows // 10 != block], rows[rows // 10 == block]) for block in tested]


def remarks(summary):
    return {row[0]: row[-1] for row in summary.table.rows[1:]}


def test_a_headline_far_from_its_models_row_is_explained_under_the_table(replay):
    # Without the first block b looks better, and on that block it is far worse.
    run = replay(
        *with_squares([3, 2, 2, 2], [11, 1, 1, 1]), select=rg.SameFolds(), estimate=blocks(0, 1, 2, 3)
    )
    summary = summarise(run._contents)
    assert "about 4.2 on" in summary.verdict
    assert "2.2" not in summary.verdict
    assert (
        "Expect 4.2 and not a's own 2.2, since another model was chosen on 1 of the 4"
        in summary.table.caption
    )
    assert "leads the table" not in summary.table.caption
    assert remarks(summary) == {"a": "best", "b": "tied", "(selected)": "expect this"}


def test_a_mismatch_that_is_small_beside_the_interval_is_not_explained(replay):
    squares = with_squares([300, 200, 400, 310], [320, 195, 395, 308])
    run = replay(*squares, select=rg.SameFolds(), estimate=blocks(0, 1, 2, 3))
    summary = summarise(run._contents)
    figures = {row[0]: row[1] for row in summary.table.rows}
    assert figures["(selected)"] != figures[run.best.model]
    assert "own" not in summary.table.caption + summary.verdict


def test_a_winner_that_does_not_lead_the_table_is_explained(replay):
    run = replay(*with_squares([2, 1, 1, 1], [1, 5, 5, 5]), select=rg.KFold(2), estimate=blocks(0))
    caption = summarise(run._contents).table.caption
    assert "Although b leads the table, a won the final selection." in caption
    assert "own" not in caption
    assert remarks(summarise(run._contents))["a"] == "chosen"
    rescored = summarise(run._contents, "absolute")
    assert rescored.verdict.startswith("The model chosen by squared loss is a.")
    assert "won the final selection by squared loss" in rescored.table.caption


def test_nothing_is_explained_when_the_table_agrees(replay):
    run = replay(
        *with_squares([1, 2, 1, 2], [7, 8, 9, 7]), select=rg.SameFolds(), estimate=blocks(0, 1, 2, 3)
    )
    summary = summarise(run._contents)
    assert summary.verdict.endswith("It is clearly better than b.")
    assert summary.table.caption.endswith("the choice of model included.")


NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(4)}
TESTED, CHOSEN = {"estimate": rg.KFold(4)}, {"select": rg.KFold(3)}
BROKEN, HUGE = Ridge(alpha=-1), DummyRegressor(strategy="constant", constant=1e200)
SEARCH = rg.Grid(Ridge(), {"alpha": [0.123456, 0.2], "solver": ["cholesky"], "max_iter": [999], "tol": [0.1]})
USUAL = {"baseline": "baseline", "ridge": SEARCH}


def ridges(*alphas):
    return {f"m{number}": Ridge(alpha) for number, alpha in enumerate(alphas)}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        (USUAL, NESTED, "The best model is ridge. Expect a squared loss of about"),
        (USUAL, {**NESTED, "loss": ["pinball_0.9", "r2"]}, "Expect a 90% quantile loss of about"),
        (USUAL, CHOSEN, "is optimistic, since it was picked on the rows that scored it. It was chosen over"),
        (
            USUAL,
            TESTED,
            "of 3. It is clearly better than baseline, but cannot be told from its other settings.",
        ),
        (USUAL, {"select": rg.Halving(rg.KFold(3)), "estimate": rg.Holdout()}, "better than baseline."),
        (USUAL, {"estimate": rg.Bootstrap(4)}, "(with no interval)"),
        ({"ridge": SEARCH}, NESTED, "The only model is ridge."),
        ({"ridge": Ridge()}, CHOSEN, "The only model is ridge. It had"),
        (
            {"baseline": "baseline", "weak": DummyRegressor(strategy="median")},
            NESTED,
            "baseline, which ignores the features.",
        ),
        (ridges(1, 1, 1, 1, 1, 1), NESTED, "It cannot be told from m1, m2 and 3 others."),
        (ridges(1, 1e4, 1e5, 1e6, 1e7), TESTED, "It is clearly better than all 4 other models."),
        (ridges(1, 1e4, 1e5, 1e6, 1e7, -1), TESTED, "It is clearly better than m1, m2 and 2 others."),
        (ridges(*range(1, 33)), TESTED, "best of 32. Its lead over the others was not tested."),
        ({"ridge": Ridge(), "broken": BROKEN}, NESTED, "Every other model failed."),
        ({"ridge": Ridge(), "broken": BROKEN}, CHOSEN, "Every other model failed."),
        ({"baseline": "baseline", "broken": BROKEN}, TESTED, "here is baseline, which ignores the features."),
        ({"ridge": Ridge(), "huge": HUGE}, TESTED, "The best model here is ridge."),
        ({"huge": HUGE}, TESTED, "No model has a finite risk"),
    ],
)
def test_a_verdict_is_three_short_sentences_and_the_summary_is_free_of_code(evaluate, models, options, words):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2))
    run = evaluate(rg.Data(X, 3 * X[:, 0] + random.normal(size=200)), models, **options)
    summary = summarise(run._contents)
    assert words in summary.verdict
    sentences = summary.verdict.split(". ")
    assert len(sentences) <= 3
    assert max(len(sentence.split()) for sentence in sentences) <= 25
    assert not re.search(r"[=\[#]|\bnan\b|\binf\b", summary.verdict)
    said = " ".join([*summary.heading, summary.table.caption, summary.verdict])
    assert not re.search(r"\w\(|=|_t\b|--", said)
    assert run.id not in repr(run) + run._repr_html_()
    assert max(map(len, repr(run).splitlines())) <= 100


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_winner_with_an_infinite_loss_in_testing_gets_no_figure(replay):
    columns, y = with_squares([1, 1, 1, 1], [2, 2, 2, 2])
    columns[0, 0] = 1e200
    verdict = summarise(replay(columns, y, select=rg.KFold(2), estimate=blocks(0))._contents).verdict
    assert "is a. No figure can be given for new rows, since its loss was infinite in testing." in verdict


@pytest.fixture
def scored(replay, classes):
    return replay(*classes, estimate=rg.KFold(4), loss=["roc_auc", "zero_one", "f1"])


def test_a_score_stands_under_its_name_in_frames_and_json(scored, classes):
    (columns, y), tests = classes, [test for _, test in scored.splits()]
    a, b = (np.mean([roc_auc_score(y[test], column[test]) for test in tests]) for column in columns.T)
    table, (pair,) = scored.estimate(), scored.compare().itertuples()
    assert table["roc_auc"].tolist() == pytest.approx([a, b])
    assert table["risk"].tolist() == pytest.approx([1 - a, 1 - b])
    assert table["roc_auc_low"].tolist() == pytest.approx((1 - table["high"]).tolist())
    assert (pair.roc_auc_difference, pair.roc_auc_low) == pytest.approx((a - b, -pair.high))
    assert list(scored.estimate(loss="zero_one")) == ["risk", "se", "low", "high", "method"]

    found = json.loads(json.dumps(as_object(scored._contents), allow_nan=False))
    assert found["estimate"][0]["roc_auc"] == pytest.approx(a)
    f1 = np.mean([f1_score(y[test], columns[test, 0] > 0) for test in tests])
    assert (list(found["other_losses"]), found["other_losses"]["f1"][0]["f1"]) == (
        ["zero_one", "f1"],
        pytest.approx(f1),
    )


def test_a_users_score_does_not_take_the_place_of_a_column(scored):
    def risk(truth, predicted):
        return np.mean(truth == predicted)

    table = scored.estimate(loss=rg.Score(risk, greater_is_better=True))
    assert table["risk"].tolist() == pytest.approx(scored.estimate(loss="zero_one")["risk"].tolist())
    assert table["risk_score"].tolist() == pytest.approx((1 - table["risk"]).tolist())


def test_one_table_has_every_loss_with_its_own_decimals(scored, replay, classes):
    heading, *rows = summarise(scored._contents).table.rows
    assert heading[1::2] == ["ROC AUC", "error rate", "F1", "by ROC AUC"]
    for place, loss, column in [(1, "roc_auc", "roc_auc"), (3, "zero_one", "risk"), (5, "f1", "f1")]:
        assert [row[place] for row in rows] == [f"{each:.3f}" for each in scored.estimate(loss=loss)[column]]
    assert "Higher is better for ROC AUC and F1, and otherwise lower. The positive class is 1." in repr(
        scored
    )
    assert scored._repr_html_().count("<table>") == 1
    assert summarise(scored._contents, "f1").table.rows[0] == ["model", "F1 for 1", "95% interval", ""]
    selected = replay(*classes, select=rg.KFold(2), loss=["roc_auc", "zero_one"])
    assert [remarks(summarise(selected._contents, loss))["a"] for loss in (None, "f1")] == ["best", "chosen"]
    assert selected.contenders().eval("risk + roc_auc").iloc[0] == pytest.approx(1)


def test_no_interval_wraps_however_many_losses_there_are(replay, classes):
    losses = ["roc_auc", "zero_one", "f1", "precision", "recall", "balanced_accuracy", "average_precision"]
    run = replay(*classes, estimate=rg.KFold(4), loss=losses)
    assert max(map(len, repr(run).splitlines())) <= 100
    for loss in losses:
        low, high = run.estimate(loss=loss).iloc[0].filter(regex="low|high").iloc[-2:]
        assert f"{low:.3f} to {high:.3f}" in repr(run)


def test_one_odd_row_does_not_set_a_columns_digits():
    digits = digits_of([0.5, 0.25, 1e-9, 3e15], [0.02, 0.03, 1e-10, 1e15])
    assert [digits.figure(value) for value in (0.5, -1e-9, 3e15)] == ["0.500", "0.000", "3.00000e+15"]


def test_the_verdict_says_when_the_simple_model_ties(client):
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 2))
    data = rg.Data(X, X[:, 0] + random.normal(size=100))
    models = {"baseline": "baseline", "linear": rg.Grid("linear", {"alpha": [30]})}
    models |= {f"ridge_{alpha}": Ridge(alpha) for alpha in range(1, 7)}
    run = rg.evaluate(data, models, select=rg.KFold(2), estimate=rg.KFold(5), client=client)
    summary, best = summarise(run._contents), run.best.model
    pair = run.compare(against=best).set_index("a").loc["linear"]
    assert "but cannot be told from linear (a simpler model), " in summary.verdict
    gap = re.search(
        f"against {best}, linear could still be .*worse by up to ([0-9.]+[0-9])", summary.table.caption
    )
    assert float(gap[1]) == pytest.approx(pair["high"], abs=0.01)


def test_settings_stand_apart_and_are_rounded(evaluate):
    data, rest = rg.problems.Linear().sample(60), "max_iter=999, solver=cholesky, tol=0.1"
    summary = summarise(evaluate(data, USUAL, **TESTED)._contents)
    assert [row[0] for row in summary.table.rows] == ["model", "baseline", "ridge #1", "ridge #2"]
    assert summary.table.settings == {"ridge #1": f"alpha=0.123, {rest}", "ridge #2": f"alpha=0.2, {rest}"}
    run = evaluate(data, {"ridge": rg.Grid(Ridge(), {"alpha": [123.21], "tol": [0.99961]})}, **NESTED)
    assert "ridge  alpha=123, tol=0.9996" in repr(run)


def test_no_rival_could_be_better_by_more_than_the_leader_loses(replay):
    run = replay(*with_squares([1, 1.1, 0.9, 1], [2, 2, 2, 90]), estimate=blocks(0, 1, 2, 3))
    assert run.compare()["high"].item() > 10
    gap = re.search("b could still be better by up to ([0-9.]+),", summarise(run._contents).table.caption)[1]
    assert float(gap) == pytest.approx(run.estimate().loc["a", "high"], abs=0.05)
