import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg
from riskgraph.conclude.runs.ranking import ranking_verdict
from riskgraph.use.report.export import as_markdown
from riskgraph.use.report.pairs import pair_verdict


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


def test_a_table_is_one_data_set_in_any_order_of_its_rows_columns_and_targets(client):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6)), columns=list("abcpqr"))

    def run_on(features, targets, rows=table):
        data, models = rg.Data(rows[list(features)], rows[list(targets)]), {"a": Ridge(), "b": Ridge(9)}
        return rg.evaluate(data, models, estimate=rg.Holdout(), client=client)

    first = run_on("ab", "pq")
    for same in (run_on("ba", "pq"), run_on("ab", "qp"), run_on("ab", "pq", table[::-1])):
        with pytest.raises(rg.InputError, match="on the same data"):
            rg.compare_runs([first, same])
    assert len(rg.compare_runs([first, run_on("ac", "pq"), run_on("ab", "pr")]).risks) == 3


def test_data_sets_that_share_rows_are_named(client):
    rows, models = np.arange(200.0), {"a": DummyRegressor(), "b": DummyRegressor(strategy="median")}
    runs = {
        name: rg.evaluate(rg.Data(each[:, None], each**0.5), models, estimate=rg.Holdout(), client=client)
        for name, each in {"early": rows[:100], "part": rows[80:120], "late": rows[150:]}.items()
    }
    found = rg.compare_runs(runs).notices.query("code == 'shared_rows'")
    assert found["data_set"].tolist() == ["part"]
    assert "50% of its rows are also in 'early'" in found["message"].item()


@pytest.fixture(scope="module")
def scored_runs(replay):
    """On each data set one of a and b is a little better than the other, and c is guessing."""
    random, runs = np.random.default_rng(2), {}
    for name, strengths in {"x": [1, 0.9, 0], "y": [0.7, 0.8, 0], "z": [1.5, 0.3, 0]}.items():
        y = (random.random(300) < 0.4).astype(int)
        columns = (2 * y[:, None] - 1) * strengths + random.normal(size=(300, 3))
        runs[name] = replay(columns, y, estimate=rg.KFold(5), loss="roc_auc")
    return runs


def cells(frame):
    lines = as_markdown(frame).splitlines()
    return {name: rest for name, *rest in (line.strip("| ").split(" | ") for line in lines if "|" in line)}


def test_the_table_has_scores_with_their_errors_and_marks_from_the_paired_tests(scored_runs, tmp_path):
    ranking = rg.compare_runs(scored_runs)
    found, models = cells(ranking.table()), ranking.ranks.index.tolist()
    assert found["data set"] == models
    for name, run in scored_runs.items():
        estimates = run.estimate().loc[models]
        best, pairs = estimates["roc_auc"].idxmax(), run.compare()
        clear = pairs[pairs["p"] / 2 < 0.05 / 2]
        beaten = clear["a"].where(clear["difference"] > 0, clear["b"])
        marks = dict.fromkeys(set(models) - set(beaten), "{}†") | {best: "**{}**"}
        assert found[name] == [
            marks.get(row.Index, "{}").format(f"{row.roc_auc:.3f} ± {row.se:.3f}")
            for row in estimates.itertuples()
        ]
    assert set(ranking.table()["standing"]) == {"best", "tied", "worse"}
    ranks = stats.rankdata(ranking.risks[models], axis=1).mean(axis=0)
    assert found["mean rank"] == [f"**{ranks[0]:.2f}**", f"{ranks[1]:.2f}", "3.00"]
    for text in (
        repr(ranking),
        ranking._repr_html_(),
        rg.export_table(ranking, tmp_path / "t.md").read_text(),
    ):
        assert "ROC AUC ± one standard error; higher is better" in text
        assert found["z"][0].strip("*") in text
    back = pd.read_csv(rg.export_table(ranking, tmp_path / "t.csv"), index_col=["data_set", "model"])
    assert back.loc["y", "roc_auc"].to_dict() == pytest.approx(
        scored_runs["y"].estimate()["roc_auc"].to_dict()
    )


def test_the_table_can_be_cut_and_renamed_first(scored_runs):
    table = rg.compare_runs(list(scored_runs.values())).table()
    found = cells(table.drop("c", level="model").drop(("data set 1", "b")).rename({"a": "ours"}))
    assert (found["data set"], found["data set 1"][1]) == (["ours", "b"], "–")
    assert cells(table[["risk"]])["data\\_set"] == ["model", "risk"]


def test_what_was_not_tested_is_not_shown_as_beaten(client):
    runs = [run_with({"a": 1, "b": 2}, client, number=number) for number in (0, 10)]
    assert cells(rg.compare_runs(runs).table())["data set 1"][1].endswith("‡")


def test_equal_figures_are_both_best_and_only_far_scales_get_their_own_digits():
    risks = pd.DataFrame({"a": [0.3 - 0.2, 0.54321], "b": [0.1, 0.98765]}, ["x", "y"])
    assert cells(rg.compare_runs(risks).table())["x"] == ["**0.1000**"] * 2
    found = cells(rg.compare_runs(risks.mul([1, 1e6], axis=0)).table())
    assert found["y"] == ["**543,210**", "987,650"]


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex, with booktabs")
def test_latex_with_awkward_names_compiles(scored_runs, tmp_path):
    names = {"x": "[1] a_b$ 5%", "y": "*\\end{tabular}", "z": 'λ≤α² "é"', "a": "#1 & ~^", "b": "<b>|\n"}
    rg.export_table(rg.compare_runs(scored_runs).table().rename(names), tmp_path / "t.tex")
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    (tmp_path / "page.tex").write_text(page)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex, with booktabs")
@pytest.mark.parametrize(("models", "packages"), [(5, "booktabs"), (12, "booktabs,graphicx")])
def test_latex_fits_the_text(scored_runs, tmp_path, models, packages):
    table = rg.compare_runs(scored_runs).table()
    one = table.xs("a", level="model")
    wide = pd.concat({f"Long name {n}": one for n in range(models)}, names=["model"]).swaplevel()
    wide.attrs = table.attrs
    assert (
        "r@{}l" * models
        in rg.export_table(wide.rename({"x": "breast cancer"}), tmp_path / "t.tex").read_text()
    )
    page = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}\input{{t}}\end{{document}}"
    (tmp_path / "page.tex").write_text(page)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True, check=True
    )
    assert b"Overfull" not in done.stdout


@pytest.mark.slow
def test_the_truly_best_is_marked_95_times_in_100(replay):
    """The hardest case: all five are equally good, so each is truly a best."""
    random, runs = np.random.default_rng(0), []
    for _ in range(60):
        y = random.normal(size=100)
        runs.append(replay(y[:, None] + random.normal(size=(100, 5)), y, estimate=rg.KFold(5)))
    assert rg.compare_runs(runs).table()["standing"].isin(["best", "tied"]).mean() >= 0.95


def test_only_a_models_own_rivals_are_allowed_for(replay):
    random = np.random.default_rng(0)
    noise, y = random.normal(size=(100, 5)), random.normal(size=100)
    runs = [
        replay(y[:, None] + n + noise * [1, 1, 1, 1, spread], y + n, estimate=rg.KFold(5))
        for n, spread in enumerate([1.2, 1.3, 1.4, 1.5])
    ]
    against = [run.compare().query("b == 'e'") for run in runs]
    is_worse = [bool((each["p"][each["difference"] < 0] / 2 < 0.05 / 4).any()) for each in against]
    assert (rg.compare_runs(runs).table().xs("e", level="model")["standing"] == "worse").tolist() == is_worse
    assert sum(is_worse) > sum(each["better"].notna().any() for each in against)


def test_the_methods_paragraph_says_what_was_done_and_nothing_else(client):
    data = {name: rg.problems.Friedman().sample(rows, seed=rows) for name, rows in {"u": 60, "v": 70}.items()}
    runs = {
        name: rg.evaluate(
            data[name],
            ["baseline", "tree"],
            select=rg.SameFolds(),
            estimate=scheme,
            loss="rmse",
            seed=7,
            client=client,
        )
        for name, scheme in {"u": rg.KFold(3, repeats=2), "v": rg.KFold(4)}.items()
    }
    text = rg.methods_paragraph(rg.compare_runs(runs))
    for fact in (
        "(baseline and tree) by RMSE",
        "u (60 rows) and v (70 rows)",
        "on u was estimated by 2 repeats of 3-fold",
        "on v was estimated by 4-fold",
        "the settings of tree were chosen on the remaining folds",
        "The seed was 7.",
        f"numpy {np.__version__}",
    ):
        assert fact in text
    assert not re.search("Nemenyi|critical|Jeffreys|Hall", text)
    assert "critical difference" in rg.methods_paragraph(rg.compare_runs(runs, method="nemenyi"))
    own = rg.methods_paragraph(runs["u"])
    assert (own.count("Hall"), own.count("Jeffreys")) == (1, 0)
    assert max(len(sentence.split()) for sentence in re.split(r"\. (?=[A-Z])", f"{text} {own}")) < 50


def test_notices_about_a_loss_that_played_no_part_are_left_out(client):
    def codes(data, models, losses):
        runs = [rg.evaluate(each, models, estimate=rg.KFold(3), loss=losses, client=client) for each in data]
        return [set(rg.compare_runs(runs, loss=each).notices["code"]) for each in losses]

    trees = {"a": DecisionTreeClassifier(), "b": DecisionTreeClassifier(max_depth=9)}
    classes = [rg.problems.GaussianClasses().sample(90, seed=seed) for seed in (0, 1)]
    assert ["clipped_log_loss" in each for each in codes(classes, trees, ["accuracy", "log"])] == [
        False,
        True,
    ]
    # The notice names the RMSE alone, though the same rows carry the squared loss.
    X = np.random.default_rng(0).normal(size=(2, 200, 2))
    outliers = [
        rg.Data(each, each.sum(axis=1) + np.sin(np.arange(200)) + 25 * (np.arange(200) == 0)) for each in X
    ]
    models = {"a": Ridge(), "b": Ridge(100)}
    found = codes(outliers, models, ["rmse", "squared", "absolute"])
    assert ["concentrated_loss" in each for each in found] == [True, True, False]


@pytest.mark.parametrize(
    ("data_sets", "step", "finding"),
    [(30, 3, "differ by more than chance"), (3, 9, "differ by more than chance"), (12, 0, "chance alone")],
)
def test_a_ranking_states_its_finding_in_three_short_sentences(data_sets, step, finding):
    risks = pd.DataFrame(np.random.default_rng(0).normal(size=(data_sets, 6)) + step * np.arange(6))
    ranking = rg.compare_runs(risks.assign(broken=np.nan))
    assert (stats.friedmanchisquare(*risks.T.to_numpy()).pvalue < 0.05) == (step > 0)
    assert finding in repr(ranking)
    assert not re.search("Friedman|Wilcoxon|Holm", repr(ranking))
    sentences = ranking_verdict(ranking).split(". ")
    assert len(sentences) <= 3
    assert max(len(sentence.split()) for sentence in sentences) <= 25


@pytest.mark.parametrize("options", [{}, {"margin": 0.2}, {"against": "c"}, {"by": np.arange(400) % 4}])
def test_the_verdict_on_pairs_is_at_most_three_sentences(replay, options):
    random = np.random.default_rng(0)
    y, noise = random.normal(size=400), random.normal(size=(400, 6)) * [0.1, 0.1, 1, 1.05, 2, 4]
    noise[::4, 4] /= 10
    pairs = replay(y[:, None] + noise, y, estimate=rg.KFold(4)).compare(**options)
    assert pairs["better"].nunique() > 2
    sentences = pair_verdict(pairs, 0.95).split(". ")
    assert len(sentences) <= 3
    assert "clearly better" in sentences[0]
