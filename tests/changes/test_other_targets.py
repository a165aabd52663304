"""Runs are set side by side only where they predict the same targets, or survival up to the same horizon."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(60, 2)), columns=list("ab"))
Y = pd.DataFrame(X.to_numpy() @ RANDOM.normal(size=(2, 3)) + RANDOM.normal(size=(60, 3)), columns=list("uvw"))
DAYS, EVENT = np.arange(1.0, 61), np.arange(60) % 3 > 0


@pytest.fixture(autouse=True)
def _in_this_process(client):
    with client.as_current():
        yield


def several(y=Y, alpha=1, rows=slice(None), **options):
    models = {"ridge": Ridge(alpha), "baseline": "baseline"}
    return rg.evaluate(rg.Data(X[rows], y[rows]), models, estimate=rg.KFold(2), **options)


def survival(days=DAYS, event=EVENT, horizon=None, **options):
    data = rg.Data(X[: len(days)], days, event=event, horizon=horizon)
    return rg.evaluate(data, "baseline", estimate=rg.KFold(2), **options)


def test_targets_are_known_by_their_names(tmp_path):
    tables = Y, Y[list("wuv")], Y[list("uv")], Y.rename(columns={"v": "t"})
    runs = [several(each, store=tmp_path) for each in tables]
    lines = ["the order of the targets", "target 'w' removed", "targets 't', 'w' added; target 'v' removed"]
    history = rg.history(tmp_path)
    assert history["changed"].values.tolist() == ["", *lines]
    assert history["target"].values.tolist() == ["u, v, w", "u, v, w", "u, v", "t, u, w"]
    found = [run.changes() for run in runs[1:]]
    assert ["; ".join(each.table["change"]) for each in found] == lines
    assert [each.rows for each in found] == [(0, 0, 0)] * 3
    assert np.allclose(found[0].risks["difference"], 0)
    assert all(each.risks["before"].isna().all() for each in found[1:])


def test_an_edit_to_one_target_is_an_altered_row():
    edited = Y.assign(v=Y["v"].mask(Y.index < 2, 9.0))
    assert several(edited).changes(several()).table["change"].tolist() == ["2 rows altered (target in 2)"]


def test_targets_too_many_for_a_marker_are_named_only_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr("riskgraph.keep.results.inputs._MOST_COLUMNS_NAMED", 2)
    _, run = (several(each, store=tmp_path) for each in (Y, Y.rename(columns={"v": "t"})))
    assert rg.history(tmp_path)["changed"].values[1] == "the targets' names"
    assert run.changes().table["change"].tolist() == ["target 't' added", "target 'v' removed"]


@pytest.mark.parametrize(
    ("loss", "is_alike"), [("concordance", True), ("uno_concordance", False), ("integrated_brier", False)]
)
def test_a_loss_under_another_horizon_is_another_measure(loss, is_alike, tmp_path):
    _, run = (survival(horizon=horizon, loss=loss, store=tmp_path) for horizon in (30, 40))
    found, history = run.changes(), rg.history(tmp_path)
    assert found.table["change"].tolist() == ["horizon 30 -> 40"] == history["changed"].values[1:].tolist()
    assert history["horizon"].values.tolist() == [30, 40]
    assert found.risks["before"].notna().all() == is_alike


def test_longer_follow_up_is_told_from_an_edited_outcome():
    days = np.where(EVENT, DAYS, DAYS + 0.5)
    days[1] = 7.25
    found = survival(days, horizon=30).changes(survival(DAYS[:54], EVENT[:54], 30))
    assert found.table["change"].tolist() == [
        "6 rows added",
        "19 rows altered (target in 1, follow-up in 18)",
    ]


def test_data_sets_of_several_numbers_are_ranked_by_signs_under_a_loss_of_ones_own():
    def off(truth, prediction):
        return np.abs(truth - prediction).mean(axis=1)

    ranking = rg.compare_runs([several(rows=slice(start, None, 2), loss=off) for start in (0, 1)])
    assert ranking.pairs["method"].tolist() == ["sign"]


@pytest.mark.parametrize("by", [None, "target"])
def test_runs_are_paired_by_their_targets_names(by):
    run, columns = several(), ["difference", "low", "high", "p"]
    alike, reordered = (run.compare(against=several(each, 50), by=by) for each in (Y, Y[list("wuv")]))
    assert np.allclose(alike[columns], reordered[columns])
    with pytest.raises(rg.InputError, match="same targets; only one has 'w'"):
        run.compare(against=several(Y[list("uv")]), by=by)


def test_runs_of_other_horizons_are_paired_only_by_harrells_concordance():
    run, other = survival(horizon=30), survival(horizon=[10, 40])
    assert run.compare(against=other)["difference"].tolist() == [0]
    for loss in ("uno_concordance", "integrated_brier"):
        with pytest.raises(rg.InputError, match=f"by {loss} must have the same horizons"):
            run.compare(against=other, loss=loss)
