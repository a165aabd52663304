import json

import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.use.cli.main import app


def riskgraph(*arguments, status=0):
    result = CliRunner().invoke(app, [str(each) for each in arguments])
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def test_text_shows_the_score_while_json_and_files_hold_risks(awkward, store, tmp_path):
    expected = awkward.compare(against="baseline", margin=0.02)
    options = ["compare", store, "--against", "baseline", "--margin", 0.02]
    found = json.loads(riskgraph(*options, "--json", "--export", tmp_path / "pairs.csv"))
    assert [pair["difference"] for pair in found["pairs"]] == expected["difference"].tolist()
    assert pd.read_csv(tmp_path / "pairs.csv")["p"].tolist() == pytest.approx(expected["p"].tolist())
    line = next(line for line in riskgraph(*options).splitlines() if line.startswith("=1+1"))
    assert float(line.split()[2]) == pytest.approx(-expected["difference"][1], abs=0.01)


def test_the_runs_id_is_told_apart_from_its_summary(awkward, store):
    shown = CliRunner().invoke(app, ["show", str(store)])
    assert (awkward.id in shown.stderr, awkward.id in shown.stdout) == (True, False)


def test_two_runs_from_one_store_or_two(rows, client, tmp_path):
    X, y = rows

    def run(columns, store):
        data, model = rg.Data(X[:, :columns], y), {"nb": GaussianNB()}
        return rg.evaluate(data, model, estimate=rg.KFold(4), store=tmp_path / store, client=client)

    narrow = run(1, "a")
    run(4, "a")
    run(1, "b")
    scores = [cross_val_score(GaussianNB(), X[:, :n], y, cv=narrow.splits()).mean() for n in (1, 4)]
    for second in ([tmp_path / "b"], ["--with-run", narrow.id]):
        (pair,) = json.loads(riskgraph("compare", tmp_path / "a", *second, "--json"))["pairs"]
        assert pair["difference"] == pytest.approx(scores[0] - scores[1])
    assert "nb (other)" in riskgraph("compare", tmp_path / "a", tmp_path / "b")
    assert "two or more models" in riskgraph("compare", tmp_path / "a", status=2)


@pytest.mark.slow
def test_a_store_of_many_data_sets_is_ranked_by_its_latest_batch(client, tmp_path):
    for seed in range(3):
        X, y = make_classification(60, 4, class_sep=3, random_state=seed)
        pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv(tmp_path / f"set{seed}.csv", index=False)
    workflow, store = tmp_path / "many.yaml", tmp_path / "store"
    for seeds in ((0, 1), (0, 1, 2)):
        study = {
            "data": [{"path": f"set{seed}.csv", "target": "y"} for seed in seeds],
            "models": {"guess": "baseline", "nb": {"class": "sklearn.naive_bayes.GaussianNB"}},
            "estimate": {"kfold": 3},
            "store": "store",
        }
        workflow.write_text(json.dumps(study))
        with client.as_current():
            riskgraph("run", workflow)
    found = json.loads(riskgraph("compare", store, "--json"))
    assert list(found["runs"]) == ["set0", "set1", "set2"]
    assert found["ranks"] == [{"model": "nb", "mean_rank": 1}, {"model": "guess", "mean_rank": 2}]
    assert [row["standing"] for row in found["table"]] == ["best", "worse"] * 3
    riskgraph("compare", store, "--table", tmp_path / "table.md")
    assert "| mean rank | **1.00** | 2.00 |" in (tmp_path / "table.md").read_text()
    assert json.loads(riskgraph("compare", store, "--run", "set1", "--json"))["run"] == found["runs"]["set1"]
    assert "Name one with --run" in riskgraph("compare", store, store, status=2)
    riskgraph("report", store, "-o", tmp_path / "many.html")
    assert "Over 3 data sets, nb has the best mean rank" in (tmp_path / "many.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["compare", "--against", "basline"], "Did you mean 'baseline'"),
        (["compare", "--method", "mcnemar"], "method must be valid"),
        (["compare", "--run", "nothing"], "the id of one run"),
        (["report", "-o", "data.csv"], "'.html'"),
    ],
)
def test_mistakes_exit_with_2(awkward, store, options, message):
    assert message in riskgraph(*options, store, status=2)
