import html
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsRegressor

import riskgraph as rg
from riskgraph.conclude.runs.run import contents_of
from riskgraph.conclude.runs.summary import as_object
from riskgraph.use.report.pairs import pair_rows, pair_verdict

random = np.random.default_rng(0)
X = random.normal(size=(120, 2))
NAMES = ["$a^$ <b>", "=1+1", "noise"]
Y = pd.DataFrame(np.column_stack([3 * X, np.zeros(120)]) + random.normal(size=(120, 3)), columns=NAMES)
SCALED, LABELS = Y * [0.01, 1000, 1], (Y > 0.5).astype(int)


def texts(artists):
    return [each.get_text().replace(r"\$", "$") for each in artists]


def drawn(ax):
    """The numbers of a plot's lines, points and images."""
    parts = [each.get_xydata() for each in ax.lines] + [each.get_offsets() for each in ax.collections]
    return np.concatenate(
        [np.asarray(each).ravel() for each in (*parts, *(each.get_array() for each in ax.images))]
    )


@pytest.fixture(scope="module")
def numbers(client):
    models = {"ridge": Ridge(), "knn": KNeighborsRegressor(1), "baseline": "baseline"}
    return rg.evaluate(rg.Data(X, SCALED), models, estimate=rg.KFold(5), client=client)


@pytest.fixture(scope="module")
def labels(client):
    models = {"linear": MultiOutputClassifier(LogisticRegression()), "baseline": "baseline"}
    losses = ["f1_macro", "hamming", "f1_micro"]
    return rg.evaluate(rg.Data(X, LABELS), models, estimate=rg.KFold(3), loss=losses, client=client)


def test_scores_are_drawn_as_they_are(labels):
    ax, model = rg.plots.targets(labels), MultiOutputClassifier(LogisticRegression())
    predicted = cross_val_predict(model, X, LABELS, cv=labels.splits())
    each = [f1_score(LABELS.iloc[test], predicted[test], average=None) for _, test in labels.splits()]
    bars, points, _ = ax.collections
    assert np.asarray(points.get_offsets()[:, 0]) == pytest.approx(np.mean(each, axis=0))
    limits = labels.estimate(by="target").loc["linear"][["f1_low", "f1_high"]].to_numpy()
    assert np.array(bars.get_segments())[..., 0] == pytest.approx(limits)
    assert (texts(ax.get_yticklabels()), ax.get_xlabel()) == (NAMES, "F1 (higher is better)")


def test_errors_of_unlike_scales_are_divided_by_the_baselines(numbers):
    ax, risks = rg.plots.targets(numbers, model="ridge"), numbers.target_risk.mean("split")
    _, points, baselines = ax.collections
    expected = risks.sel(model="ridge") / risks.sel(model="baseline")
    assert np.asarray(points.get_offsets()[:, 0]) == pytest.approx(expected.to_numpy())
    assert baselines.get_offsets()[:, 0].tolist() == [1, 1, 1]
    assert (points.get_facecolors() == 1).all(axis=1).tolist() == [False, False, True]


def test_plots_of_one_label_are_those_of_a_run_on_it_alone(labels, client):
    data, model = rg.Data(X, LABELS["=1+1"]), {"linear": LogisticRegression()}
    alone = rg.evaluate(data, model, estimate=labels.splits(), client=client)
    for name in ("roc", "precision_recall", "lift", "calibration", "cost", "confusion"):
        plot = getattr(rg.plots, name)
        ax = plot(labels, model="linear", target="=1+1")
        assert drawn(ax) == pytest.approx(drawn(plot(alone))), name
        assert "for the target =1+1" in ax.get_title("left")


def test_plots_of_one_number_are_those_of_a_run_on_it_alone(client):
    options = {"estimate": rg.Sequential(4), "loss": "rmse", "client": client}
    both, alone = (
        rg.evaluate(rg.Data(X, y, time=np.arange(120)), {"ridge": Ridge()}, **options)
        for y in (SCALED.set_axis([2, 0, 1], axis=1), SCALED["=1+1"])
    )
    for plot in (rg.plots.residuals, rg.plots.forecast, rg.plots.over_time):
        assert drawn(plot(both, target=0)) == pytest.approx(drawn(plot(alone)))
    for loss in ("neg_root_mean_squared_error", "absolute"):
        ours, theirs = rg.plots.over_time(both, target="0", loss=loss), rg.plots.over_time(alone, loss=loss)
        assert drawn(ours) == pytest.approx(drawn(theirs))


def test_refusals_name_what_works(numbers, forecast):
    for plot, run, target, words in (
        (rg.plots.residuals, numbers, None, r"Try target='\$a\^\$ <b>', or rg.plots.targets"),
        (rg.plots.residuals, numbers, "nois", "Did you mean 'noise'"),
        (rg.plots.residuals, numbers, np.arange(2), "one of the run's targets"),
        (rg.plots.roc, numbers, "noise", "Try rg.plots.targets"),
        (rg.plots.residuals, forecast, "noise", "Leave it out"),
    ):
        with pytest.raises(rg.InputError, match=words):
            plot(run, target=target)
    with pytest.raises(rg.InputError, match=r"several targets.*rg\.plots\.risks"):
        rg.plots.targets(forecast)


def test_the_words_say_which_figures_are_means(labels):
    text, methods = " ".join(repr(labels).split()), rg.methods_paragraph(labels)
    assert "Expect a macro F1 of about" in text
    assert all("The macro F1 and Hamming loss are means over the 3 targets." in t for t in (text, methods))
    assert "(Sechidis et al., 2011)" in methods
    assert "between models for the number of pairs and targets" in methods
    about = as_object(contents_of(labels))
    assert about["targets"] == [row["target"] for row in about["by_target"][:3]] == NAMES


def test_pairs_by_target_are_named(numbers):
    pairs = numbers.compare(by="target", against="baseline").query("a == 'ridge'")
    rows = pair_rows(pairs, contents_of(numbers).metadata.losses[0], 0.95)
    assert [row[0] for row in rows] == ["target", *NAMES]
    assert [float(row[3].replace(",", "")) for row in rows[1:]] == pytest.approx(pairs["difference"], rel=0.1)
    said = "ridge is clearly better than baseline on 2 of the 3 targets ($a^$ <b> and =1+1)."
    assert pair_verdict(pairs, 0.95).endswith(said)


def test_exported_tables_show_each_target_on_its_own_scale(numbers, labels, tmp_path):
    def cells(frame):
        lines = rg.export_table(frame, tmp_path / "t.md").read_text().split("\n\n")[0].splitlines()
        heading, _, *rows = (line[2:-2].replace(",", "").split(" | ") for line in lines)
        return pd.DataFrame(rows, columns=heading)

    frame = numbers.estimate(by="target")
    assert cells(frame)["squared loss"].astype(float).tolist() == pytest.approx(frame["risk"], rel=0.05)
    assert ",'=1+1," in rg.export_table(frame, tmp_path / "t.csv").read_text()
    assert r"\$a\textasciicircum{}\$" in rg.export_table(frame, tmp_path / "t.tex").read_text()
    frame, pairs = labels.estimate(by="target"), labels.compare(by="target")
    assert cells(frame)["baseline"].astype(float).tolist() == pytest.approx(frame["f1_baseline"], abs=0.005)
    assert cells(pairs)["a − b"].astype(float).tolist() == pytest.approx(pairs["f1_difference"], abs=0.005)


def test_stacked_targets_keep_their_labels(client, tmp_path):
    grid = xr.DataArray(
        X[:, :, None], dims=("row", "lat", "day"), coords={"lat": [0.123456, 7], "day": ["x"]}
    )
    run = rg.evaluate(rg.Data(Y, grid), "baseline", estimate=rg.KFold(2), client=client)
    assert "| 0.123456, x |" in rg.export_table(run.estimate(by="target"), tmp_path / "t.md").read_text()
    for target in ((7, "x"), "7.0, x"):
        assert rg.plots.residuals(run, target=target).get_title("left").endswith("target 7.0, x")


@pytest.mark.slow
def test_the_report_has_sections_by_target(numbers, tmp_path):
    page = rg.write_report(numbers, tmp_path / "r.html").read_text()
    assert "<b>" not in page
    page = html.unescape(page)
    assert page.count("ridge clearly beats the baseline on 2 of the 3 targets") == 1
    assert "<td>ridge</td><td>baseline</td><td>2 of the 3 targets ($a^$ <b> and =1+1)</td>" in re.sub(
        r">\s+<", "><", page
    )
    assert re.findall('alt="Residuals .* target ([^"]*)"', page) == NAMES


@pytest.mark.slow
def test_the_report_of_many_targets_lists_the_weakest(client, tmp_path):
    many = 3 * X[:, :1] * (np.arange(300) != 77) + np.random.default_rng(1).normal(size=(120, 300))
    models = {"ridge": Ridge(), "baseline": "baseline"}
    run = rg.evaluate(rg.Data(X, many), models, estimate=rg.KFold(3), keep="risks", client=client)
    page = rg.write_report(run, tmp_path / "r.html").read_text()
    section = page.split("How good is it on each target?")[1].split("</section>")[0]
    assert (section.count("<tr"), re.search("<td>(.*?)<", section)[1]) == (21, "77")
    assert re.findall('download="(targets[^"]*)"', page) == ["targets.csv"]
    assert page.count("<img") == 4
