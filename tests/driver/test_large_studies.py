"""In a large study workers score, and only the outputs that are needed return. The run is the same."""

import sys
import threading
from collections import Counter

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg
from riskgraph.compute.driver import output_needs
from riskgraph.compute.driver.driver import PendingPlan
from riskgraph.compute.fitting.result import RISKS_ONLY
from riskgraph.keep.cache import files

ROWS = 300
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 2))
Y = X[:, 0] + RANDOM.normal(size=ROWS)
LABELS = np.where(Y > 0.3, "yes", "no")
NUMBERS, CLASSES = rg.Data(X, Y), rg.Data(X, LABELS)
RIDGE = {"ridge": rg.Grid(Ridge(), {"alpha": [0.1, 30, 1000]})}
BAYES = {"bayes": rg.Grid(GaussianNB(), {"var_smoothing": [1e-9, 0.3, 10]})}
NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}


@pytest.fixture
def make_large(monkeypatch):
    def make():
        monkeypatch.setattr(output_needs, "LARGE_TABLE", 1)
        monkeypatch.setattr(output_needs, "FEW_TEST_ROWS", 1)
        monkeypatch.setattr(files, "_LARGE_PART", 1000)

    return make


@pytest.fixture
def returned(monkeypatch):
    """Counts the `fits` that were made, and the test `rows` whose outputs came back from them."""
    counts, enter = Counter(), PendingPlan.enter

    def counting(self, results):
        for result in (each for each in results if not each.is_reused):
            tests = zip(result.outputs, self.plan.index.training_sets[result.train].tests, strict=False)
            counts.update(fits=1, rows=sum(len(rows) for (code, _), rows in tests if not code & RISKS_ONLY))
        return enter(self, results)

    monkeypatch.setattr(PendingPlan, "enter", counting)
    return counts


def arrays_of(run):
    """All but how the fits were come by."""
    return {
        f"{name}/{key}": group.load(key)
        for name, group in run._contents.stored.groups.items()
        for key in group.arrays
        if name not in ("fits", "winners") and key not in ("pickle", "traceback", "key", "seconds")
    }


def assert_same(run, expected):
    found, wanted = arrays_of(run), arrays_of(expected)
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        # A small study sums several fits' losses at once.
        if name.endswith(("inner_risk", "expected_risk", "trials/risk")):
            np.testing.assert_allclose(found[name], values, rtol=1e-14, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, err_msg=name, strict=True)
    assert run.notices.equals(expected.notices)
    assert (run.counts.fits, run.counts.failed) == (expected.counts.fits, expected.counts.failed)


def cubed(truth, prediction):
    return np.abs(truth - prediction) ** 3


class Unsure(GaussianNB):
    """Its inner fits have no probabilities for some rows."""

    def predict_proba(self, X):
        return np.where(
            (X[:, :1] > 1) & (self.class_count_.sum() < ROWS / 2), np.nan, super().predict_proba(X)
        )


BOOSTING = rg.Stages(GradientBoostingClassifier(max_depth=1, n_estimators=4))
STUDIES = {
    "several losses": (CLASSES, BAYES, {**NESTED, "loss": ["log", "roc_auc", "f1"], "train_risk": True}),
    "no probabilities": (CLASSES, {**BAYES, "u": Unsure()}, {**NESTED, "loss": ["f1", "brier"]}),
    "own loss": (rg.Data(X, Y, weights=1 + X[:, 1] ** 2), RIDGE, {**NESTED, "loss": [cubed, "rmse"]}),
    "pooled": (NUMBERS, RIDGE, {**NESTED, "loss": "r2", "average": "rows"}),
    "halving": (NUMBERS, RIDGE, {"select": rg.Halving(rg.KFold(3)), "estimate": rg.KFold(3)}),
    "gap": (rg.Data(X, Y, time=np.arange(ROWS)), RIDGE, {**NESTED, "estimate": rg.Sequential(4, gap=9)}),
    "bootstrap": (NUMBERS, RIDGE, {"select": rg.Holdout(), "estimate": rg.Bootstrap(2)}),
    "threshold": (CLASSES, {"t": rg.Threshold(BAYES["bayes"])}, {"select": rg.KFold(2), "loss": "f1"}),
    "curve": (CLASSES, {"b": BOOSTING}, {"select": rg.KFold(2), "estimate": rg.KFold(2), "loss": "log"}),
}


@pytest.mark.parametrize("keep", ["predictions", "risks"])
@pytest.mark.parametrize("name", STUDIES)
def test_the_run_is_that_of_a_small_study_and_a_rerun_fits_nothing(
    client, tmp_path, make_large, returned, name, keep
):
    data, models, options = STUDIES[name]
    options = {**options, "keep": keep, "client": client}
    small = rg.evaluate(data, models, **options)
    fits = returned.pop("fits")
    assert small.counts.failed == 3 * (name == "no probabilities")
    make_large()
    assert_same(rg.evaluate(data, models, store=tmp_path, **options), small)
    assert returned.pop("fits") == fits
    assert_same(rg.evaluate(data, models, store=tmp_path, **options), small)
    assert returned["fits"] == 0


@pytest.mark.parametrize("loss", ["squared", cubed])
@pytest.mark.parametrize(
    ("options", "columns"),
    [
        (NESTED, 3),
        ({**NESTED, "keep": "risks"}, 1),
        ({**NESTED, "keep": "risks", "train_risk": True}, 1),
        ({"select": rg.KFold(3), "keep": "risks"}, 0),
    ],
)
def test_only_the_outputs_that_the_run_needs_return(client, make_large, returned, loss, options, columns):
    make_large()
    rg.evaluate(NUMBERS, RIDGE, loss=loss, client=client, **options)
    assert returned["rows"] == columns * ROWS


def test_cached_risks_serve_only_the_same_scoring_and_cached_outputs_any(client, tmp_path, make_large):
    def study(loss, positive="yes", weights=None, **more):
        data = rg.Data(X, LABELS, positive=positive, weights=weights)
        return rg.evaluate(data, BAYES, select=rg.KFold(2), loss=loss, client=client, **more)

    def kappa(weights):
        return rg.Score(lambda a, b: cohen_kappa_score(a, b, weights=weights), greater_is_better=True)

    variants = [("f1",), ("f1", "no"), (["f1", "log"],), ([[0, 1], [2, 0]],), ([[0, 1], [5, 0]],)]
    variants += [("f1", "yes", 1 + X[:, 1] ** 2), (kappa(None),), (kappa("linear"),)]
    expected = [study(*each, keep="risks") for each in variants]
    study("log", store=tmp_path / "small")
    make_large()
    assert study("brier", keep="risks", store=tmp_path / "small").counts.reused >= 6
    for each, wanted in zip(variants, expected, strict=True):
        run = study(*each, keep="risks", store=tmp_path / "large")
        assert_same(run, wanted)
        assert run.counts.computed >= 6
    assert study("f1", store=tmp_path / "large").counts.computed == 6


@pytest.mark.parametrize("stop", [2, 5])
def test_a_study_resumes_with_the_fits_that_it_lacks(client, tmp_path, make_large, monkeypatch, stop):
    options = {**NESTED, "loss": "log", "keep": "risks", "client": client}
    make_large()
    whole, enter, entered = rg.evaluate(CLASSES, BAYES, **options), PendingPlan.enter, []

    def interrupted(self, results):
        entered.append(len(results))
        if len(entered) == stop:
            raise KeyboardInterrupt
        return enter(self, results)

    monkeypatch.setattr(PendingPlan, "enter", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rg.evaluate(CLASSES, BAYES, store=tmp_path, **options)
    run = rg.evaluate(CLASSES, BAYES, store=tmp_path, **options)
    assert run.counts.reused == sum(entered[:stop])
    for name, values in arrays_of(whole).items():
        np.testing.assert_array_equal(arrays_of(run)[name], values, err_msg=name)


class FailsOnAllRows(ClassifierMixin, BaseEstimator):
    def __init__(self, is_good=True):
        self.is_good = is_good

    def fit(self, X, y):
        if self.is_good and len(X) == ROWS:
            raise ValueError("too many rows")
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.where(X[:, 0 if self.is_good else 1] > 0.3, "yes", "no")


def test_a_candidate_that_wins_only_after_a_late_failure_is_fitted_again(client, make_large):
    models = {"m": rg.Grid(FailsOnAllRows(), {"is_good": [True, False]})}
    small = rg.evaluate(CLASSES, models, keep="risks", client=client, **NESTED)
    make_large()
    assert_same(rg.evaluate(CLASSES, models, keep="risks", client=client, **NESTED), small)
    assert small.best.params == {"is_good": False}


@pytest.mark.parametrize("obstacle", ["a file", "a lock", "no state"])
def test_a_loss_that_cannot_be_keyed_or_sent_scores_in_the_driver(
    client, tmp_path, make_large, returned, obstacle
):
    (file := tmp_path / "power").write_text("2")
    held = {"a file": None, "a lock": threading.Lock(), "no state": (each for each in ())}[obstacle]

    def loss(truth, prediction):
        return np.abs(truth - prediction) ** (2 if held else int(file.read_text()))

    options = {**NESTED, "loss": loss, "keep": "risks", "client": client}
    make_large()
    rg.evaluate(NUMBERS, RIDGE, store=tmp_path / "store", **options)
    assert returned["rows"] == 3 * 3 * ROWS
    file.write_text("1")
    run = rg.evaluate(NUMBERS, RIDGE, store=tmp_path / "store", **options)
    assert run.counts.reused >= 18
    assert_same(run, rg.evaluate(NUMBERS, RIDGE, **options))


def test_a_loss_that_raises_on_a_worker_gives_its_usual_error(client, make_large):
    def picky(truth, prediction):
        if len(truth) == ROWS // 3:
            raise ArithmeticError("not these")
        return np.abs(truth - prediction)

    make_large()
    with pytest.raises(rg.InputError, match=r"The loss 'picky' must take .* ArithmeticError: not these"):
        rg.evaluate(NUMBERS, RIDGE, select=rg.KFold(3), loss=picky, keep="risks", client=client)


@pytest.mark.slow
def test_workers_in_other_processes_score_by_the_latest_edit_of_a_module(
    client, tmp_path, make_large, returned, monkeypatch
):
    from distributed import Client

    make_large()
    models = {"m": rg.Grid(LogisticRegression(), {"C": [1e-4, 1]})}
    with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", set_as_default=False) as far:
        monkeypatch.syspath_prepend(tmp_path)
        for cost in 1, 10:
            code = f"def loss(a, b):\n    return (a != b) * (1 + {cost} * (a == 'yes'))\n"
            (tmp_path / "own_loss.py").write_text(code)
            monkeypatch.delitem(sys.modules, "own_loss", raising=False)
            options = {"select": rg.KFold(2), "loss": __import__("own_loss").loss, "keep": "risks"}
            returned.clear()
            run = rg.evaluate(CLASSES, models, client=far, store=tmp_path / "store", **options)
            assert returned["rows"] == 0
            with monkeypatch.context() as small:
                small.setattr(output_needs, "LARGE_TABLE", ROWS + 1)
                assert_same(run, rg.evaluate(CLASSES, models, client=client, **options))
