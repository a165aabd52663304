import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from riskgraph.use.cli.main import app

RIDGE = {"class": "sklearn.linear_model.Ridge"}


class Site:
    """A folder with a table and a workflow, in which the real commands are run."""

    def __init__(self, folder):
        self.folder, self.path, self.store = folder, folder / "job.yaml", folder / "store"
        self.workflow = {
            "data": {"path": "rows.csv", "target": "y", "time": "day"},
            "models": {"ridge": RIDGE},
            "select": "same_folds",
            "estimate": {"sequential": {"every": "5D", "start": "2024-01-06"}},
            "loss": "absolute",
            "store": "store",
        }

    @staticmethod
    def table(days, shift=0, since=20):
        """Ten rows a day, the same whatever `days` is. The target is moved by `shift` from day `since`."""
        x, noise, count = np.random.default_rng(0).normal(size=(days * 10, 3)).T
        day = np.arange(days).repeat(10)
        y = 3 * x + noise + shift * (day >= since)
        dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
        return pd.DataFrame({"day": dates, "x": x, "count": (3 * count).astype(int), "y": y}).round(
            {"x": 4, "y": 4}
        )

    def write(self, table=None, **keys):
        if table is not None:
            table.to_csv(self.folder / "rows.csv", index=False)
        self.workflow |= keys
        self.path.write_text(json.dumps(self.workflow))

    def invoke(self, command, *arguments):
        return CliRunner().invoke(app, [command, str(self.path), *arguments])

    def json(self, command, *arguments):
        result = self.invoke(command, "--json", *arguments)
        assert result.exit_code in (0, 3), result.output
        found = json.loads(result.stdout)
        assert result.exit_code == (3 if found.get("alarms") else 0)
        return found

    def night(self, table=None, **keys):
        self.write(table, **keys)
        summary = self.json("nightly")
        summary["codes"] = [each["code"] for each in summary["alarms"]]
        summary["noted"] = [each["code"] for each in summary["notes"]]
        return summary


@pytest.fixture
def site(tmp_path, client):
    with client.as_current():
        yield Site(tmp_path)


@pytest.fixture
def no_chart(monkeypatch):
    """Drawing it takes most of a small night."""
    monkeypatch.setattr("riskgraph.use.nightly.page._chart", lambda *_: "")
