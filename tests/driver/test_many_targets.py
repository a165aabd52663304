"""A study of many targets is large by its cells, and keeps little of its losers. Its numbers are the same."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from driver.test_large_studies import arrays_of, returned  # noqa: F401
from riskgraph.compute.driver import output_needs
from riskgraph.compute.fitting import compression, workload
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.paths.normal_equations import NormalEquations
from riskgraph.compute.fitting.result import RISKS_ONLY

ROWS, TARGETS = 120, 40
X, Y = make_regression(ROWS, 6, n_targets=TARGETS, noise=150, random_state=0)
PENALTIES = {"alpha": np.geomspace(0.1, 1e3, 12)}
RIDGE = {"ridge": rg.Grid(Ridge(), PENALTIES)}
NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}
TREES = {"tree": rg.Grid(DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2]})}
STUDIES = {
    "squared": (
        rg.Data(X, Y, weights=np.arange(ROWS) % 4),
        RIDGE,
        {**NESTED, "loss": ["squared", "absolute"]},
    ),
    "weights": (rg.Data(X, Y, weights=np.arange(ROWS) % 4), RIDGE, {**NESTED, "train_risk": True}),
    "other folds": (rg.Data(X, Y), RIDGE | TREES, {"select": rg.KFold(2), "estimate": rg.Holdout(0.3)}),
    "in time": (rg.Data(X, Y, time=np.arange(ROWS)), RIDGE, {**NESTED, "estimate": rg.Sequential(4, gap=3)}),
    "labels": (rg.Data(X, Y > 0), {"ridge": rg.Grid(RidgeClassifier(), PENALTIES)}, NESTED),
    "halving": (rg.Data(X, Y), RIDGE, {**NESTED, "select": rg.Halving(rg.KFold(3)), "train_risk": True}),
    "a failure": (rg.Data(X, Y), {"ridge": rg.Grid(Ridge(), {"alpha": [-1, *PENALTIES["alpha"]]})}, NESTED),
}


@pytest.fixture
def make_many(monkeypatch):
    def make():
        monkeypatch.setattr(output_needs, "LARGE_TABLE", ROWS * TARGETS)
        monkeypatch.setattr(output_needs, "MANY_LOSING_PREDICTIONS", 1)

    return make


@pytest.mark.parametrize(
    "name", [each if each == "squared" else pytest.param(each, marks=pytest.mark.slow) for each in STUDIES]
)
def test_the_run_is_that_of_a_small_study_but_for_the_losers_predictions(client, tmp_path, make_many, name):
    data, models, options = STUDIES[name]
    small = rg.evaluate(data, models, client=client, **options)
    make_many()
    run, again = (rg.evaluate(data, models, client=client, store=tmp_path, **options) for _ in range(2))
    assert again.counts.computed == 0
    wanted = arrays_of(small)
    for found in map(arrays_of, (run, again)):
        kept = found["selection/predicted"]
        assert len(kept) == 1 + 2 * ("tree" in models)
        assert run.best.candidate in kept
        for key, values in wanted.items():
            values = values[kept] if key in ("selection/prediction", "selection/decision") else values
            if values.dtype.kind == "f":
                np.testing.assert_allclose(found[key], values, rtol=1e-11, err_msg=key)
            else:
                np.testing.assert_array_equal(found[key], values, err_msg=key)
    if name != "halving":
        pd.testing.assert_frame_equal(run.contenders(), small.contenders())
        pd.testing.assert_series_equal(run.corrected_risk(), small.corrected_risk())
    if name == "squared":
        assert run.select(loss="absolute") == small.select(loss="absolute")
        pd.testing.assert_frame_equal(run.estimate(loss="r2"), small.estimate(loss="r2"))
        with pytest.raises(rg.InputError, match="Add it to loss="):
            run.select(loss="r2")


@pytest.mark.parametrize("weights", [None, pytest.param(np.arange(ROWS) % 4, marks=pytest.mark.slow)])
def test_a_risk_has_the_same_bits_whether_or_not_its_penalty_wins(client, tmp_path, make_many, weights):
    def risks(penalties, **options):
        models = {"ridge": rg.Grid(Ridge(), {"alpha": penalties})}
        found = arrays_of(
            rg.evaluate(rg.Data(X, Y, weights=weights), models, client=client, **NESTED, **options)
        )
        names = ("selection/risk", "selection/expected_risk", "estimate/inner_risk")
        return [*(found[name][..., :11] for name in names), found["selection/row_loss"][:, :11]]

    make_many()
    poor = np.geomspace(1e3, 1e5, 11).tolist()
    beside_a_winner = risks([*poor, 30])
    for _ in range(2):
        np.testing.assert_equal(risks(poor, store=tmp_path), beside_a_winner)


def test_a_training_set_is_decomposed_once_and_only_winners_outputs_return(
    client,
    make_many,
    monkeypatch,
    returned,  # noqa: F811
):
    make_many()
    decompositions, decompose = [], NormalEquations.__init__
    monkeypatch.setattr(NormalEquations, "__init__", lambda *a: decompositions.append(1) or decompose(*a))
    monkeypatch.setattr(workload, "RESULT_BYTES", 8 * ROWS * TARGETS)
    models = {"ridge": rg.Grid(Ridge(), {"alpha": np.geomspace(1e3, 1e5, 12)})}
    rg.evaluate(rg.Data(X, Y), models, client=client, **NESTED)
    assert len(decompositions) == 3 + 3
    assert returned["rows"] == ROWS


def test_plain_fits_in_a_group_hold_no_outputs_that_are_withheld(client, make_many, monkeypatch):
    make_many()
    held, fit = [], Fitter.fit

    def counting(*arguments):
        results = fit(*arguments)
        held.append(sum(not code & RISKS_ONLY for each in results for code, _ in each.outputs))
        return results

    monkeypatch.setattr(Fitter, "fit", counting)
    run = rg.evaluate(rg.Data(X.astype(np.float32), Y), RIDGE, client=client, **NESTED)
    assert not run.fits.by_path.any()
    assert max(held) == 1


def test_noise_and_patterns_come_back_whole_and_patterns_shrink():
    noise = np.random.default_rng(0).normal(size=2**18)
    for values, most in (noise, 1.001), (noise.round(), 0.2), (np.r_[noise[:-9999], np.zeros(9999)], 0.97):
        content = compression.compressed(values)
        assert compression.decompressed(content) == values.tobytes()
        assert len(content) < most * values.nbytes
