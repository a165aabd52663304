"""A run says which fits a shared path served, and when one broke."""

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsRegressor
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.describe.models.shared_path import registered_paths
from riskgraph.use.cli.main import app

X = np.random.default_rng(0).normal(size=(60, 2))
DATA = rg.Data(X, X[:, 0] + np.sin(9 * X[:, 1]))
MODELS = {"knn": rg.Grid(KNeighborsRegressor(), {"n_neighbors": [1, 3, 5]}), "baseline": "baseline"}


def test_the_fits_that_a_path_served_are_stored_and_shown(client, tmp_path):
    rg.evaluate(DATA, MODELS, estimate=rg.KFold(3), client=client, store=tmp_path)
    run = rg.open(tmp_path)
    assert run.fits.groupby("model")["by_path"].sum().to_dict() == {"baseline": 0, "knn": 9}
    assert run.fits[["status", "n_train"]].drop_duplicates().values.tolist() == [["computed", 40]]
    assert "path_failed" not in run.notices["code"].values
    shown = CliRunner().invoke(app, ["show", str(tmp_path), "--fits"]).stdout.splitlines()
    assert shown[-2].split()[:5] == ["knn", "9", "9", "9", "0"]


def test_a_path_that_raises_gives_a_notice_and_the_same_numbers(client, caplog):
    class Broken(rg.SharedPath):
        parameter = "n_neighbors"

        def accepts(self, estimator):
            return type(estimator) is KNeighborsRegressor

        def predict(self, *arguments):
            raise ZeroDivisionError("a slip")

    plain = rg.evaluate(DATA, MODELS, estimate=rg.KFold(3), client=client, share=False)
    before = list(registered_paths)
    rg.register_path(Broken())
    try:
        run = rg.evaluate(DATA, MODELS, estimate=rg.KFold(3), client=client)
    finally:
        registered_paths[:] = before
    pd.testing.assert_frame_equal(run.estimate(), plain.estimate())
    assert not run.fits["by_path"].any()
    message = run.notices.set_index("code")["message"]["path_failed"]
    assert "knn[n_neighbors=1]" in message
    assert "a slip" in message
    assert ("riskgraph", 30, message) in caplog.record_tuples
