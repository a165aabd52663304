"""Nights on a table that stays in its files are those on the same table in memory."""

import json
import re
import shutil
import traceback

import numpy as np
import pandas as pd
import pytest

from riskgraph.describe.data import partitions
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.nightly import night
from riskgraph.use.nightly.state import attempts

RUN_OR_TIME = r"\d{8}-\d{6}-[\w-]+|\d{4}-\d\d-\d\dT[\d:+]+|\b[0-9a-f]{32}\b"
PARTITION_BYTES = 4000
RIDGE = {"class": "sklearn.linear_model.Ridge", "prepare": True}


def table_of(days):
    """Ten rows a day, the same whatever `days` is."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 7)), columns=list("abcdefy"))
    rows["y"] += 3 * rows["a"]
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.index // 10, "D")
    rows["shop"] = random.choice(["007", "012", "x"], 400)
    return rows[: 10 * days]


def nights():
    """Each night's table and changes to the workflow, and the codes that it must raise or note."""
    yield table_of(20), {}, {"pinned"}
    late = table_of(30)
    late.loc[late.index >= 270, ["y", "b"]] = np.nan
    late.loc[5, "c"] = 9.0
    yield late, {"models": {"ridge": RIDGE, "baseline": "baseline"}}, {"data_shifted", "rows_revised"}
    coded = table_of(36)
    coded["shop"] = coded["shop"].map({"007": 7, "012": 12, "x": 3})
    yield coded.assign(g=coded["a"] ** 2), {}, {"data_columns"}


def write_files(site, table):
    shutil.rmtree(folder := site.folder / "rows", ignore_errors=True)
    folder.mkdir()
    for start in range(0, len(table), 50):
        table[start : start + 50].to_parquet(folder / f"{start:03}.parquet", index=False)
    site.workflow["data"]["path"] = "rows"


def run_night(site, table, keys, is_large, monkeypatch):
    write_files(site, table)
    with monkeypatch.context() as patch:
        if is_large:
            patch.setattr(partitions, "LARGE_BYTES", 1000)
            patch.setattr(partitions, "PARTITION_BYTES", PARTITION_BYTES)
        summary = site.night(**keys)
    state = next(attempts(StoreLocation(site.store)))
    profiles = [each.read_text() for each in (site.store / "nightly/profiles").iterdir()]
    record = json.dumps([state.record | {"rows_file": None}, profiles], indent=1)
    return {*summary["codes"], *summary["noted"]}, re.sub(RUN_OR_TIME, "", record), state.rows


@pytest.mark.slow
def test_each_night_finds_and_records_the_same_whichever_way_it_or_the_last_was_read(
    site, monkeypatch, no_chart
):
    monkeypatch.setattr("riskgraph.conclude.checks.columns.SAMPLE_ROWS", 20)
    monkeypatch.setattr("riskgraph.keep.results.inputs._SAMPLED_ROWS", 20)
    monkeypatch.setattr("riskgraph.use.nightly.reference._CELLS_PREDICTED_AT_ONCE", 64 * 7)
    site.workflow["models"] = {"ridge": RIDGE}
    taken, take_all = [], Partitioned.take_all

    def noted(source):
        # Here the driver makes the fits too.
        if not any(frame.f_code.co_name == "make_fits" for frame, _ in traceback.walk_stack(None)):
            taken.append(source.cells)
        return take_all(source)

    monkeypatch.setattr(Partitioned, "take_all", noted)
    site.store.mkdir()
    before = site.folder / "before"
    for number, (table, keys, codes) in enumerate(nights()):
        # The two ways take turns to leave the state that the next night starts from.
        shutil.copytree(site.store, before)
        found = []
        for is_large in (True, False) if number % 2 else (False, True):
            shutil.rmtree(site.store)
            shutil.copytree(before, site.store)
            found.append(run_night(site, table, keys, is_large, monkeypatch))
        shutil.rmtree(before)
        assert codes <= found[0][0]
        assert found[0][1] == found[1][1]
        pd.testing.assert_frame_equal(found[0][2], found[1][2], check_exact=True)
    assert 0 < max(taken) <= PARTITION_BYTES / 8


@pytest.mark.slow
def test_a_file_that_changes_while_it_is_scored_raises_no_alarm_and_records_no_night(
    site, monkeypatch, no_chart
):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 1000)
    write_files(site, table_of(15).drop(columns="shop"))
    site.night()
    write_files(site, table := table_of(20).drop(columns="shop"))
    score = night.deployed_losses

    def after_a_change(*arguments):
        table[:7].to_parquet(site.folder / "rows/150.parquet", index=False)
        return score(*arguments)

    monkeypatch.setattr(night, "deployed_losses", after_a_change)
    result = site.invoke("nightly")
    assert result.exit_code == 1
    assert "150.parquet" in result.output
    assert next(attempts(StoreLocation(site.store))).number == 1
