import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor

import riskgraph as rg


def reference(published, name):
    checks = json.loads((published / f"{name}.json").read_text())["checks"]
    return {check["id"]: check["recomputed"] for check in checks}


@pytest.fixture
def auc(published):
    return pd.read_csv(published / "demsar2006_auc.csv", index_col=0)


def run_with(risks, client, loss="absolute", number=0):
    """Constant predictions of a target of 0, so that each model's absolute loss is as given."""
    models = {name: DummyRegressor(strategy="constant", constant=risk) for name, risk in risks.items()}
    data = rg.Data(np.arange(10.0)[:, None] + number, np.zeros(10), task="regression")
    return rg.evaluate(data, models, estimate=rg.Holdout(), loss=loss, client=client)


def check_demsar(ranking, published, columns):
    known = reference(published, "demsar2006")
    assert ranking.ranks[columns].tolist() == pytest.approx(known["mean_ranks_from_auc"])
    friedman = [known["friedman_from_auc_tie_corrected_scipy"], known["friedman_p_tie_corrected"]]
    expected = np.array([friedman, known["iman_davenport_F_p_tie_corrected"]])
    assert ranking.tests.to_numpy() == pytest.approx(expected)
    assert ranking.critical_difference == pytest.approx(known["nemenyi_CD_05_10"][0])
    assert ranking.pairs["p"][0] == pytest.approx(known["wilcoxon_p_zsplit_normal_approx"])


def test_demsar_from_a_table(auc, published):
    check_demsar(rg.compare_runs(1 - auc), published, auc.columns)


@pytest.mark.slow
def test_demsar_from_runs(auc, published, client):
    runs = {name: run_with(1 - row, client, number=n) for n, (name, row) in enumerate(auc.iterrows())}
    check_demsar(rg.compare_runs(runs, method="wilcoxon"), published, auc.columns)


def test_nemenyi_finds_what_demsar_did_and_the_plot_joins_the_rest(auc):
    assert rg.compare_runs(1 - auc, method="nemenyi").pairs["better"].isna().all()
    ranking = rg.compare_runs(1 - auc, method="nemenyi", level=0.9)
    decided = ranking.pairs.dropna(subset="better")
    assert decided[["a", "better"]].to_numpy().tolist() == [["C4.5", "C4.5+m"], ["C4.5", "C4.5+m+cf"]]
    bars = [line.get_xdata() for line in rg.plots.critical_difference(ranking).lines[:2]]
    assert np.array(bars) == pytest.approx(np.array([[1.929, 2.929], [2.929, 3.143]]), abs=0.001)


def test_benavoli_posteriors_whatever_the_order(published):
    errors = 100 - pd.read_csv(published / "benavoli_mean_accuracy.csv", index_col=0)
    known, ranking = reference(published, "benavoli2017"), rg.compare_runs(errors, margin=1)
    for pair in ranking.pairs.itertuples():
        found = [pair.p_a_better, pair.p_equivalent, pair.p_b_better]
        assert found == pytest.approx(known[f"bayes_signed_rank_{pair.a}_rope_{pair.b}"], abs=0.015)
    assert ranking.pairs["better"].dropna().tolist() == ["hnb"]
    mirrored = rg.compare_runs(errors.iloc[:, ::-1], margin=1)
    assert repr(mirrored).split("\n\n")[-1] == repr(ranking).split("\n\n")[-1]


def test_one_huge_loss_does_not_name_the_wrong_winner():
    risks = pd.DataFrame({"a": [*np.arange(19), 1e6], "b": np.arange(20) + 1})
    assert rg.compare_runs(risks).pairs["better"].tolist() == ["a"]
    assert rg.compare_runs(risks, method="sign").pairs["p"][0] == pytest.approx(
        2 * stats.binom.cdf(1, 20, 0.5)
    )


def test_runs_are_aligned_by_name_and_a_missing_model_is_named(client):
    first = run_with({"a": 1, "b": 2, "c": 0}, client)
    second = run_with({"b": 40, "a": 30}, client, loss="squared", number=1)
    with pytest.raises(rg.InputError, match="share one loss"):
        rg.compare_runs([first, second])
    with pytest.raises(rg.InputError, match="on the same data"):
        rg.compare_runs([first, first])
    ranking = rg.compare_runs({"x": first, "y": second}, loss="absolute")
    assert ranking.risks.to_dict("index") == {"x": {"a": 1, "b": 2}, "y": {"a": 30, "b": 40}}
    assert (ranking.left_out, ranking.pairs["method"][0]) == (["c"], "sign")
    assert "it takes 6 data sets" in " ".join(repr(ranking).split())


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (["results/a", "results/b"], "store must hold a finished run"),
        (pd.DataFrame({"name": ["x", "y"], "a": [1, 2]}), "the index"),
        (pd.DataFrame({"a": [1, 2], "b": [2, 1]}, ["x", "x"]), "Folds are not data sets"),
        (pd.DataFrame({"a": [1, np.nan], "b": [2, 1]}), "'a' failed or are missing"),
    ],
)
def test_mistakes_are_explained(runs, message):
    with pytest.raises(rg.InputError, match=message):
        rg.compare_runs(runs)


def own(y_true, y_pred):
    return abs(y_true - y_pred)


def test_wins_are_only_counted_where_their_sizes_cannot_be_compared(client):
    risks = pd.DataFrame({"a": np.arange(7.0), "b": [*np.arange(6.0) + 1, np.inf]})
    assert rg.compare_runs(risks).pairs["p"][0] == pytest.approx(2 / 2**7)
    runs = [run_with({"a": 1, "b": 2}, client, own, number) for number in (0, 10)]
    assert rg.compare_runs(runs).pairs["method"][0] == "sign"


def test_data_sets_that_share_rows_are_named(client):
    rows, models = np.arange(200.0), {"a": DummyRegressor(), "b": DummyRegressor(strategy="median")}
    runs = {
        name: rg.evaluate(rg.Data(each[:, None], each**0.5), models, estimate=rg.Holdout(), client=client)
        for name, each in {"early": rows[:100], "part": rows[80:120], "late": rows[150:]}.items()
    }
    found = rg.compare_runs(runs).notices.query("code == 'shared_rows'")
    assert found["data_set"].tolist() == ["part"]
    assert "50% of its rows are also in 'early'" in found["message"].item()
