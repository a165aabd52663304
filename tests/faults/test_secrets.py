"""A secret among a study's settings is in the fitted model alone."""

import functools
import json
import traceback
import warnings
from dataclasses import dataclass

import pytest
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import riskgraph as rg
from faults.rig import table
from riskgraph.credentials import without_credentials
from riskgraph.describe.models.labels import distinct_labels
from riskgraph.use.cli.main import app

GOOD, POOR, BAD = (f"hunter2-{word}" for word in ("good", "poor", "bad"))


class Remote(RegressorMixin, BaseEstimator):
    def __init__(self, api_key=None, options=None, sort_key="age"):
        self.api_key, self.options, self.sort_key = api_key, options, sort_key

    def fit(self, X, y, token=None):
        if self.api_key == BAD:
            raise OSError(f"the server refused {self.api_key} and {token}")
        if self.api_key == POOR:
            warnings.warn(f"{self.api_key} expires soon", stacklevel=1)
        self.mean_ = y.mean() + 9 * (self.api_key == POOR)
        return self

    def predict(self, X):
        return [self.mean_] * len(X)


@dataclass
class Login:
    user: str
    password: str


@pytest.fixture(scope="module")
def data():
    return rg.Data(table().drop(columns="y"), table().y)


def all_text(run):
    """All that the store holds of a run, but for its pickles."""
    nodes = xr.open_datatree(run.path).subtree
    return str([[node.attrs, [each.values.tolist() for each in node.variables.values()]] for node in nodes])


@pytest.mark.parametrize(
    "setting",
    [
        lambda secret: {"api_key": secret},
        lambda secret: {"step__token": secret.encode()},
        lambda secret: {"auth": ("ada", secret)},
        lambda secret: {"options": {"headers": [("Authorization", f"Basic {secret}")]}},
        lambda secret: {"credentials": {"id": secret}},
        lambda secret: {"url": f"postgres://ada:{secret}@host/table"},
        lambda secret: {"dsn": f"host=a password={secret}"},
        lambda secret: {"login": Login("ada", secret)},
        lambda secret: {"fetch": functools.partial(print, api_key=secret)},
        lambda secret: {"step": make_pipeline(Remote(secret * 200))},
        lambda secret: {"anything": f"sk-{secret}-0123456789"},
    ],
)
def test_settings_that_differ_only_in_a_secret_have_distinct_labels_without_it(setting):
    labels = distinct_labels("m", [setting(GOOD), setting(POOR), setting(GOOD) | {"n": 1}])
    assert "hunter2" not in str(labels)
    assert len(set(labels)) == 3


@pytest.mark.parametrize(
    "setting",
    [
        {"sort_key": "Created_At2"},
        {"key": "petal_length"},
        {"key": "x1"},
        {"pad_token": "<|endoftext|>"},
        {"token": "word"},
        {"max_token": 2048},
        {"use_auth": True},
        {"api_key": None},
        {"token_pattern": "[a-z]{2,}"},
    ],
)
def test_an_ordinary_value_under_an_unlucky_name_is_shown(setting):
    ((name, value),) = setting.items()
    assert distinct_labels("m", [setting]) == [f"m[{name}={value}]"]
    for text in (json.dumps(setting), f"Model({name}={value!r})"):
        assert without_credentials(text) == text


def test_a_run_shows_and_stores_none(data, client, tmp_path):
    grid = rg.Grid(Remote(), {"api_key": [POOR, GOOD, BAD], "options": [{"password": "hunter2"}]})
    options = {"fit_params": {"m": {"token": "hunter2-of-fit"}}, "store": tmp_path, "client": client}
    run = rg.evaluate(data, {"m": grid}, select=rg.KFold(2), **options)
    assert run.best.params == {"api_key": "***2", "options": {"password": "***"}}
    assert set(run.failures.error) == {"OSError: the server refused *** and ***"}
    assert "secret_in_model" in set(run.notices.code)
    assert run.load_model().api_key == GOOD
    files = [file for file in tmp_path.glob("**/*") if file.suffix == ".json"]
    shown = repr(run) + all_text(run) + "".join(file.read_text() for file in files)
    assert "expires soon" in shown
    assert "hunter2" not in shown


@pytest.mark.parametrize(
    "make",
    [
        lambda: rg.Grid(Remote(), {"api_key": GOOD}),
        lambda: rg.Grid(Remote(), [[{"api_key": [GOOD]}]]),
        lambda: [Remote(GOOD), Remote(POOR)],
        lambda: rg.Grid(Remote(), {"api_key": [GOOD], "options__inner": [1]}),
        lambda: Remote(BAD),
    ],
)
def test_an_error_quotes_none(data, client, make):
    with pytest.raises((rg.InputError, rg.RunError)) as caught:
        rg.evaluate(data, make(), estimate=rg.KFold(2), client=client)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
def test_the_commands_the_report_and_the_other_searches_show_none(data, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_csv("table.csv", index=False)
    model = {"class": "faults.test_secrets.Remote", "grid": {"api_key": [POOR, GOOD, BAD]}}
    study = {"data": {"path": "table.csv", "target": "y"}, "models": {"m": model, "b": "baseline"}}
    (tmp_path / "s.yaml").write_text(json.dumps(study | {"select": {"kfold": 2}, "estimate": {"kfold": 2}}))
    space, shown = {"api_key": [POOR, GOOD]}, ""
    with client.as_current():
        for words in ("plan", "run", "show --failures", "show --json", "report", "compare --export a.csv"):
            ended = CliRunner().invoke(app, [*words.split(), "s.yaml"])
            assert ended.exit_code == 0, ended.output
            shown += ended.output
        shown += all_text(rg.open("results/s"))
        for search in (rg.Sample(Remote(), space), rg.Tune(Remote(), space, n=4)):
            shown += all_text(rg.evaluate(data, search, select=rg.KFold(2), store="other"))
        with pytest.warns(UserWarning, match="expires"):
            search = rg.GridSearchCV(Remote(), space, cv=2, store="other").fit(data.X, data.y)
    assert search.best_params_ == {"api_key": GOOD}
    shown += all_text(search.run_) + (tmp_path / "report.html").read_text() + (tmp_path / "a.csv").read_text()
    assert "api_key=***2" in shown
    assert "hunter2" not in shown
