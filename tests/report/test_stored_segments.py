"""Segments from the data or a file, through a store, to the report and the command line."""

import html
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.use.cli.main import app


@pytest.fixture(scope="module")
def table():
    """Rows out of time order, whose targets vary far more in one region."""
    random = np.random.default_rng(0)
    region = random.choice(["<b>north", "$south$", "west"], 300)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(300), "D")
    x = np.where(np.arange(300) < 40, np.nan, random.normal(size=300))
    y = random.normal(size=300) * np.where(region == "<b>north", 6, 1)
    return pd.DataFrame({"a/region": region, "x": x, "day": day, "y": y})


def test_stored_segments_are_those_given_and_cost_no_fit(table, client, tmp_path):
    X, options = table[["x"]], {"estimate": rg.Sequential(4), "store": tmp_path, "client": client}
    plain = rg.evaluate(rg.Data(X, table["y"], time=table["day"]), DummyRegressor(), **options)
    columns = table.drop(columns="y").assign(day=table["day"].mask(table.index < 60))
    rg.evaluate(rg.Data(X, table["y"], time=table["day"], segments=columns), DummyRegressor(), **options)
    run = rg.open(tmp_path)
    assert run.counts.computed == 0
    for name, values in columns.items():
        pd.testing.assert_frame_equal(run.estimate(by=name), plain.estimate(by=values))
    with pytest.raises(rg.InputError, match="Did you mean 'a/region'"):
        run.estimate(by="region")
    with pytest.raises(rg.InputError, match="one at a time"):
        run.estimate(by=["x", "day"])


def test_the_forms_that_segments_take(table):
    def names(segments):
        return list(rg.Data(table, segments=segments).segments)

    assert names("x") == names(["x"]) == names(table["x"]) == names({"x": table["y"]}) == ["x"]
    assert names(table["a/region"].tolist()) == ["segment"]
    with pytest.raises(rg.InputError, match="Did you mean 'day'"):
        names(["dya"])
    with pytest.raises(rg.InputError, match=r"must be \(300,\)"):
        names(table[["x"]][:10])


def test_a_separate_test_set_brings_its_segments(table, client):
    X, y = table[["a/region", "x"]], table["y"]
    data, test = rg.Data(X[:200], y[:200], segments="a/region"), rg.Data(X[200:], y[200:])
    run = rg.evaluate(data, DummyRegressor(), estimate=rg.Holdout(data=test), client=client)
    expected = np.square(y[200:] - y[:200].mean()).groupby(X["a/region"]).mean()
    assert run.estimate(by="a/region").loc["DummyRegressor", "risk"].to_dict() == pytest.approx(
        dict(expected)
    )


def test_from_a_workflow_and_flags_to_the_report(table, client, tmp_path, monkeypatch):
    def riskgraph(*arguments):
        with client.as_current():
            result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, result.output
        return " ".join(result.stdout.split())

    monkeypatch.chdir(tmp_path)
    table.to_csv("t.csv", index=False)
    (tmp_path / "w.yaml").write_text(
        "data: {path: t.csv, target: y, drop: day, segments: day}\n"
        "models: {mean: {class: sklearn.dummy.DummyRegressor},"
        " high: {class: sklearn.dummy.DummyRegressor, grid: {strategy: [constant], constant: [3]}}}\n"
        "select: same_folds\nestimate: {kfold: 3}\nloss: absolute\nstore: s\n"
    )
    assert "Segments: day, a/region" in riskgraph("run", "w.yaml", "--segment", "A/Region")
    run = rg.open("s")
    assert list(run._contents.metadata.columns) == ["a/region", "x"]

    finding = "clearly worse than in the rest where a/region is <b>north"
    assert finding in riskgraph("show", "s", "--by", "a/region")
    rows = json.loads(riskgraph("show", "s", "--by", "a/region", "--json"))["segments"]["estimate"]
    assert [row["risk"] for row in rows] == run.estimate(by="a/region")["risk"].tolist()
    assert "The gap between mean and high clearly differs" in riskgraph("compare", "s", "--by", "a/region")
    page = rg.write_report(run, "r.html").read_text()
    assert "<b>north" not in page
    assert finding in html.unescape(page)
    assert page.count('alt="(selected) by ') == 2

    ax = rg.plots.segments(run, "a/region", model="mean")
    drawn = ax.collections[1].get_offsets()[:, 0]
    assert drawn.tolist() == run.estimate(by="a/region").loc["mean", "risk"].tolist()
    assert ax.get_yticklabels()[1].get_text().endswith("worse: hard")
