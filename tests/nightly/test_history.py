import json

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.use.cli.main import app


def test_runs_are_aligned_by_name_and_other_kinds_ignored(tmp_path, client):
    X = np.random.default_rng(0).normal(size=(40, 2))
    data, a, b, longer = rg.Data(X, X[:, 0]), Ridge(), DummyRegressor(), "a much longer name"
    runs = [
        rg.evaluate(data, models, estimate=rg.KFold(2), store=tmp_path, client=client)
        for models in ({"a": a, "b": b}, {"b": b, longer: Ridge(9), "a": a})
    ]
    curve = {"format_version": 1, "kind": "learning_curve", "files": {}}
    (tmp_path / "runs" / "20990101-000000-000000-0000.json").write_text(json.dumps(curve))
    history = rg.history(tmp_path)
    assert history["run"].values.tolist() == [run.id for run in runs]
    assert history["model"].values.tolist() == ["a", "b", longer]
    for run in runs:
        for model, risk in run.estimate()["risk"].items():
            assert history["risk"].sel(run=run.id, model=model) == risk
    assert np.isnan(history["risk"][0, 2])
    lines = CliRunner().invoke(app, ["history", str(tmp_path), "--last", "1"]).stdout.splitlines()
    assert (longer in lines[0], lines[1].startswith(runs[1].id)) == (True, True)
    assert lines[2] == f"    changed since {runs[0].id}: model {longer!r} added"
    refused = CliRunner().invoke(app, ["promote", str(tmp_path)])
    assert (refused.exit_code, "must have a best model" in refused.stderr) == (2, True)


def test_a_store_with_no_runs_is_refused(tmp_path):
    with pytest.raises(rg.InputError, match="has none"):
        rg.history(tmp_path)
