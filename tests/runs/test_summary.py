import json
import re

import numpy as np
import pytest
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


def test_a_headline_that_is_not_its_models_row_is_explained_and_pointed_to(replay):
    # Without the first block b looks better, and on that block it is far worse.
    run = replay(
        *with_squares([3, 2, 2, 2], [11, 1, 1, 1]), select=rg.SameFolds(), estimate=blocks(0, 1, 2, 3)
    )
    summary = summarise(run._contents)
    assert "about 4.2 on" in summary.verdict
    assert "That 4.2 is the row (selected), not a's own 2.2" in summary.verdict
    assert "on 1 of the 4 splits" in summary.verdict
    assert "leads the table" not in summary.verdict
    assert [row[:2] for row in summary.tables[0].rows if row[-1] == "<- expect this"] == [
        ["(selected)", "4.2"]
    ]


def test_a_winner_that_does_not_lead_the_table_is_explained(replay):
    run = replay(*with_squares([2, 1, 1, 1], [1, 5, 5, 5]), select=rg.KFold(2), estimate=blocks(0))
    words = summarise(run._contents).verdict
    assert "Although b leads the table, a won the final selection, which" in words
    assert "own" not in words
    assert "won the final selection by squared loss" in summarise(run._contents, "absolute").verdict


def test_nothing_is_explained_when_the_table_agrees(replay):
    run = replay(
        *with_squares([1, 2, 1, 2], [7, 8, 9, 7]), select=rg.SameFolds(), estimate=blocks(0, 1, 2, 3)
    )
    assert summarise(run._contents).verdict.endswith("it is clearly better than b.")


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


def test_every_loss_gets_a_table_with_one_number_of_decimals(scored, replay, classes):
    tables = summarise(scored._contents).tables
    assert [table.rows[0][1] for table in tables] == ["ROC AUC for 1", "error rate", "F1 for 1"]
    for table in tables:
        assert len({len(decimals) for decimals in re.findall(r"\.(\d+)", str(table.rows))}) == 1
    assert repr(scored).count(" is better.") == scored._repr_html_().count("<table>") == 3
    assert len(summarise(scored._contents, "f1").tables) == 1
    selected = replay(*classes, select=rg.KFold(2), loss=["roc_auc", "zero_one"])
    assert [table.rows[1][2] for table in summarise(selected._contents).tables] == ["best", "chosen"]
    assert selected.contenders().eval("risk + roc_auc").iloc[0] == pytest.approx(1)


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
    verdict, best = summarise(run._contents).verdict, run.best.model
    pair = run.compare(against=best).set_index("a").loc["linear"]
    opening = f"The simple model, linear, cannot be told from {best}; it could be worse by up to "
    assert float(re.search(f"{opening}([0-9.]+[0-9])", verdict)[1]) == pytest.approx(pair["high"], abs=0.01)
    assert verdict.count("linear") == 1
    assert "could still be" not in verdict


def test_many_settings_are_folded_in_the_table_and_left_out_of_the_verdict(client):
    grid = {"alpha": [0.5], "fit_intercept": [True], "max_iter": [1000], "solver": ["cholesky"], "tol": [0.1]}
    models = {"baseline": "baseline", "ridge": rg.Grid(Ridge(), grid)}
    data = rg.problems.Linear().sample(60)
    run = rg.evaluate(data, models, select=rg.Holdout(), estimate=rg.KFold(2), client=client)
    assert max(map(len, str(run).splitlines())) <= 100
    assert "alpha=0.5, fit_intercept=True, max_iter=1000, solver=cholesky, tol=0.1" in " ".join(
        str(run).split()
    )
    assert "The best model is ridge: expect" in str(run)


def test_no_rival_could_be_better_by_more_than_the_leader_loses(replay):
    run = replay(*with_squares([1, 1.1, 0.9, 1], [2, 2, 2, 90]), estimate=blocks(0, 1, 2, 3))
    assert run.compare()["high"].item() > 10
    gap = re.search("b could still be better by up to ([0-9.]+),", summarise(run._contents).verdict)[1]
    assert float(gap) == pytest.approx(run.estimate().loc["a", "high"], abs=0.05)
