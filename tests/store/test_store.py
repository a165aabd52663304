"""Runs are immutable, readable without riskgraph, and open in every later release."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg
from riskgraph.keep.store.stored_run import FORMAT_VERSION

X, y = make_classification(60, 4, random_state=0)
LABELS = np.array(["None", "NA"], dtype=object)[y]
DATA = rg.Data(
    X, LABELS, time=pd.date_range("2024-01-01", periods=60)[::-1], ids=[f"{n:03}" for n in range(60)]
)
ODD_NAME = "a/b <script>, and a name longer than any other"


def evaluate(client, store, **options):
    models = {ODD_NAME: rg.Grid(GaussianNB(), {"var_smoothing": [1e-9, 1]}), "baseline": "baseline"}
    options = {"select": rg.SameFolds(), "estimate": rg.Sequential(4)} | options
    return rg.evaluate(DATA, models, store=store, client=client, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_plain_xarray_opens_a_run_without_a_warning(client, tmp_path):
    run = evaluate(client, tmp_path)
    with warnings.catch_warnings(action="error"):
        tree = xr.open_datatree(run.path).load()
    estimate = tree["estimate"]
    np.testing.assert_array_equal(estimate["risk"].sel(loss="zero_one", model=ODD_NAME), run.risk[:, 0])
    wrong = estimate["prediction"] != tree["data/truth"].values[estimate["sample_row"]]
    np.testing.assert_allclose(wrong.groupby("sample_split").mean().T, run.risk)
    assert tree["data/class"].values.tolist() == ["NA", "None"]
    np.testing.assert_array_equal(tree["data/time"], DATA.time)
    assert tree.attrs["format_version"] == FORMAT_VERSION
    assert {"scikit-learn", "numpy", "riskgraph"} <= set(tree.attrs["versions"])
    assert (tree["fits/seconds"].values[tree["fits/status"].values == 1] > 0).all()


def test_a_store_never_changes_earlier_runs_or_the_users_files(client, tmp_path):
    for name in ("notes.txt", "runs/mine.json", "cache/1/mine.parquet"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    first = evaluate(client, tmp_path)
    before = contents(tmp_path)
    second = evaluate(client, tmp_path, loss="log")
    assert before.items() <= contents(tmp_path).items()
    assert rg.open(tmp_path).id == second.id
    assert rg.open(tmp_path, run=first.id).risk.equals(first.risk)


def test_an_edit_to_a_runs_metadata_is_reported(client, tmp_path):
    metadata = Path(evaluate(client, tmp_path).path) / "zarr.json"
    metadata.write_text(metadata.read_text().replace('"rows": 60', '"rows": 61'))
    with pytest.raises(rg.RunError, match="damaged"):
        rg.open(tmp_path)


def test_an_opened_run_equals_one_kept_in_memory(client, tmp_path):
    evaluate(client, tmp_path)
    opened, in_memory = rg.open(tmp_path), evaluate(client, None)
    pd.testing.assert_frame_equal(
        opened.predictions(output="probability"), in_memory.predictions(output="probability")
    )
    assert opened.predictions()["id"].iloc[0] == "029"
    assert (opened.best, in_memory.path) == (in_memory.best, None)
    assert "<script>" not in opened._repr_html_()
    assert "&lt;script&gt;" in opened._repr_html_()


def test_what_a_run_lacks_says_what_to_pass(client):
    estimated, selected = (
        evaluate(client, None, select=None, keep="risks"),
        evaluate(client, None, estimate=None, select=rg.Holdout()),
    )
    for ask, way_out in [
        (lambda: estimated.best, "with select="),
        (estimated.load_model, "with select="),
        (lambda: estimated.train_risk, "train_risk=True"),
        (estimated.predictions, "keep='predictions'"),
        (lambda: estimated.estimate(loss="log"), "keep='predictions'"),
        (lambda: selected.risk, "with estimate="),
    ]:
        with pytest.raises(rg.InputError, match=way_out):
            ask()
    pd.testing.assert_frame_equal(estimated.estimate(), evaluate(client, None, select=None).estimate())
    assert "optimistic" in repr(selected)
