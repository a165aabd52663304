"""The table of methods, on many contrasts at once and on risks that are huge or infinite."""

import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import riskgraph as rg
from riskgraph.conclude.figures import figure
from riskgraph.conclude.inference import comparison, contrast, methods
from riskgraph.conclude.inference.contrast import Design
from riskgraph.conclude.inference.formulas import Inference
from riskgraph.conclude.inference.methods import METHODS, choose_methods
from riskgraph.conclude.inference.variance import _of_shares
from riskgraph.conclude.runs.run import contents_of
from riskgraph.conclude.stats import among_many, intervals, paired
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results import score_variation
from riskgraph.use.report.methods import methods_of_run

RANDOM = np.random.default_rng(0)
Y = RANDOM.normal(size=60)
# Four models that differ, and a twin of the first.
COLUMNS = (Y[:, None] + RANDOM.normal(size=(60, 4)) * [0.5, 0.6, 0.8, 1.5])[:, [0, 1, 2, 3, 0]]


@pytest.fixture(scope="module")
def folds(replay):
    return replay(COLUMNS, Y, estimate=rg.KFold(4))


@pytest.mark.parametrize(
    "kind",
    ["holdout", "folds", "subsample", "sequential", "replicates", "out_of_bag", "conservative_z", "bates"],
)
def test_every_design_has_a_default(kind):
    for by_row, is_pooled, has_time, has_groups in product([False, True], repeat=4):
        loss = Facts(name="any", by_row=by_row)
        design = Design(kind=kind, loss=loss, is_pooled=is_pooled, has_time=has_time, has_groups=has_groups)
        assert choose_methods(design, "estimate")[0].applies(design)
        if kind != "out_of_bag":
            assert choose_methods(design, "compare", needs_posterior=True)[0].has_posterior


def test_one_new_row_serves_runs_curves_and_the_report(monkeypatch, folds, replayer, client):
    def extremes(contrasts, level):
        return Inference(contrasts.means, low=contrasts.risks.min(axis=1), high=contrasts.risks.max(axis=1))

    row = replace(METHODS["corrected_t"], name="range", compute=extremes, citation="the range of the splits")
    rows = dict(METHODS)
    for name in reversed(rows):  # so that they are put back in order
        monkeypatch.delitem(METHODS, name)
    for name, method in {"range": row, **rows}.items():
        monkeypatch.setitem(METHODS, name, method)
    assert folds.estimate()["high"].tolist() == folds.risk.max("split").values.tolist()
    data = rg.Data(COLUMNS, Y)
    curve = rg.capacity_curve(data, replayer()(), "column", [0, 1], estimate=rg.KFold(4), client=client)
    assert curve.table()["high"].tolist() == approx(folds.estimate()["high"].tolist()[:2])
    assert "use the range of the splits" in methods_of_run(*_for_the_report(folds))


def _for_the_report(run):
    contents = contents_of(run)
    return contents, contents.estimate.score(), run.estimate(), run.compare()


def test_all_pairs_at_once_are_the_corrected_t_of_each(folds):
    table = folds.compare(method="corrected_t").set_index(["a", "b"])
    assert table.loc[("a", "e"), ["difference", "low", "high", "p"]].tolist() == [0, 0, 0, 1]
    for (a, b), row in table.drop([("a", "e")]).iterrows():
        differences = (folds.risk.sel(model=a) - folds.risk.sel(model=b)).values
        law = stats.t(3, differences.mean(), np.sqrt((1 / 4 + 1 / 3) * differences.var(ddof=1)))
        expected = [*law.interval(0.95), 2 * min(law.cdf(0), law.sf(0))]
        assert row[["low", "high", "p"]].tolist() == approx(expected)


@pytest.mark.parametrize(
    ("y", "structure", "scheme", "asked"),
    [
        (Y, {"time": np.arange(60) // 2}, rg.Sequential(3), [{}, {"method": "bartlett"}, {"loss": "rmse"}]),
        (Y, {"groups": np.arange(60) % 20}, rg.Holdout(0.5), [{"margin": 0.1}, {"loss": "r2"}]),
        (Y, {"weights": np.arange(60) % 7}, rg.Bates(3, repeats=2), [{}]),
        (Y > 0, {}, rg.Holdout(0.5), [{}]),
        (Y > 1, {}, rg.KFold(2, repeats=5), [{"method": "5x2_f"}, {"method": "stratified_t"}]),
    ],
)
def test_pairs_together_equal_pairs_one_at_a_time(monkeypatch, replay, y, structure, scheme, asked):
    monkeypatch.setattr(score_variation, "MOST_DRAWS", 20)
    run = replay(COLUMNS[:, 1:], y, **structure, estimate=scheme)
    together = [run.compare(**options) for options in asked]
    for module in (methods, contrast):
        monkeypatch.setattr(module, "CELLS_IN_BATCH", 1)
    for table, options in zip(together, asked, strict=True):
        assert table["p"].notna().all()
        pd.testing.assert_frame_equal(table, run.compare(**options), rtol=1e-10)


def test_the_classes_shares_vary_as_their_rows_do():
    random = np.random.default_rng(1)
    classes, groups, weights = random.integers(3, size=50), random.integers(9, size=50), np.arange(50.0) % 4
    truth, effects = Truth("classification", classes, weights, np.arange(3)), random.random((2, 3))
    by_rows, by_groups = (_of_shares(effects, truth, each).se for each in (None, groups))
    assert by_rows == approx(intervals.row_t(effects[:, classes], weights).se)
    assert by_groups == approx(intervals.cluster_t(effects[:, classes], groups, weights).se)


def test_counts_of_errors_agree_with_scipy():
    counts = np.array([(k, n - k) for n in (1, 2, 7, 300) for k in {0, 1, n // 3, n // 2, n}])
    tests = [stats.binomtest(k, k + rest) for k, rest in counts]
    assert paired.mcnemar(*counts.T) == approx([test.pvalue for test in tests], rel=1e-10, abs=0)
    for test in tests:
        assert intervals.wilson(test.k, test.n, 0.9) == approx(tuple(test.proportion_ci(0.9, "wilson")))


def test_too_much_is_refused_with_a_way_out_that_works(monkeypatch, folds):
    for limit, value, words in (
        ("MOST_PAIRS", 9, "9 pairs to test; got 10"),
        ("MOST_DIFFERENCES", 39, "4 each"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(comparison, limit, value)
            with pytest.raises(rg.InputError, match=f"{words}.*against="):
                folds.compare()
            assert len(folds.compare(against="a")) == 4


def test_too_many_contenders_are_refused(monkeypatch, replay):
    run = replay(COLUMNS, Y, select=rg.KFold(2))
    monkeypatch.setattr(among_many, "MOST_CANDIDATES", 3)
    for loss in (None, "r2"):
        with pytest.raises(rg.InputError, match=r"at most 3.*corrected_risk"):
            run.contenders(loss=loss)
    assert run.corrected_risk()["risk"] > 0


@pytest.mark.filterwarnings("ignore:overflow")
def test_infinite_risks_are_not_equal_and_none_of_them_is_best(replay):
    run = replay(COLUMNS[:, :3] * [1, 1e200, 1e250], Y, estimate=rg.KFold(3))
    table = run.compare().set_index(["a", "b"])
    assert table.loc[("b", "c"), ["difference", "low", "p", "better"]].isna().all()
    assert table.loc[("a", "b"), "difference"] == -np.inf
    for schemes in ({"estimate": rg.KFold(2)}, {"select": rg.KFold(2)}):
        assert "No model has a finite risk" in repr(replay(COLUMNS[:, :2] * 1e200, Y, **schemes))


@pytest.mark.filterwarnings("ignore:overflow")
def test_curves_and_rankings_do_not_take_an_infinite_risk_for_a_close_one(replayer, client):
    def verdicts(scales):
        data = rg.Data(COLUMNS[:, :2] * scales, Y)
        curve = rg.capacity_curve(data, replayer()(), "column", [0, 1], estimate=rg.KFold(2), client=client)
        return curve.table()["verdict"].tolist()

    assert verdicts([1, 1e200]) == ["best", "underfits"]
    assert "best" not in verdicts(1e200)
    ranking = rg.compare_runs(pd.DataFrame({"a": [1, 2, np.inf], "b": [2, 3, np.inf]}), method="wilcoxon")
    assert "could not be tested" in " ".join(repr(ranking).split())


def test_huge_figures_have_an_exponent_and_the_digits_that_their_error_supports():
    assert [figure(1.23456e30), figure(-1.23456e30, 2e29), figure(4e30, 9e33)] == [
        "1.235e+30",
        "-1.23e+30",
        "4e+30",
    ]
    assert [figure(1234567.8, 2e3), figure(np.inf), figure(1.7e308)] == ["1,234,568", "inf", "1.700e+308"]


@pytest.mark.slow
def test_reading_a_run_imports_neither_scipy_stats_nor_scikit_learn(replay, tmp_path):
    replay(COLUMNS, Y > 0, select=rg.KFold(2), estimate=rg.Holdout(0.5), store=tmp_path)
    script = (
        "import sys, riskgraph as rg; run = rg.open(sys.argv[1])\n"
        "repr(run), run.estimate(), run.estimate(loss='roc_auc'), run.compare(), run.contenders()\n"
        "print([name for name in ('scipy.stats', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "[]"
