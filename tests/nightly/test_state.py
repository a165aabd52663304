import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from riskgraph.errors import RunError
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.nightly import night, state


@pytest.fixture
def bucket(monkeypatch):
    """An S3 server of the test's own, on loopback."""
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "test", "secret": "test"})
    name = f"nightly-{time.time_ns()}"
    fsspec.filesystem("s3").mkdir(name)
    yield f"s3://{name}/store"
    server.stop()


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def store(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path / "store")


def test_only_one_job_follows_a_record(store):
    location, rows = StoreLocation(store), pd.DataFrame({"position": [0]})
    before = next(state.attempts(location))
    assert [state.commit(location, before, {"job": job}, rows) for job in "ab"] == [True, False]
    assert next(state.attempts(location)).record["job"] == "a"


def test_racing_jobs_lose_no_update(tmp_path):
    location = StoreLocation(tmp_path)

    def add_one(_):
        for before in state.attempts(location):
            count = before.record.get("count", 0) + 1
            if state.commit(location, before, {"count": count}, pd.DataFrame({"position": range(count)})):
                return

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(16)))
    latest = next(state.attempts(location))
    assert (latest.record["count"], len(latest.rows)) == (16, 16)


@pytest.mark.parametrize("pattern", ["state/*.json", "rows/*"])
def test_damage_is_reported_and_not_taken_for_a_first_night(tmp_path, pattern):
    location = StoreLocation(tmp_path)
    state.commit(location, next(state.attempts(location)), {}, pd.DataFrame({"position": [0]}))
    next((tmp_path / "nightly").glob(pattern)).write_text("{")
    with pytest.raises(RunError, match="nightly state is damaged"):
        next(state.attempts(location))


@pytest.mark.slow
def test_a_job_that_is_overtaken_counts_no_row_twice(site, store, monkeypatch):
    site.night(site.table(20), store=store)
    site.write(site.table(21))
    from riskgraph.use.workflow.loading import load_workflow

    def overtaken(*arguments):
        monkeypatch.setattr(night, "commit", state.commit)
        site.write(site.table(23))
        night.run_night(load_workflow(site.path).nightly_job())
        return state.commit(*arguments)

    monkeypatch.setattr(night, "commit", overtaken)
    summary = site.night()
    assert (summary["deployed"]["rows"], summary["deployed"]["new_rows"], summary["alarms"]) == (30, 0, [])
    assert b"Nightly history" in StoreLocation(store).read("nightly/history.html")


KILLED = """
import os, signal, sys
from distributed import Client
from riskgraph.use.cli.main import main
link = os.link
def die(*paths):
    if paths[1].endswith(".json"):
        os.kill(os.getpid(), signal.SIGKILL)
    link(*paths)
os.link = die
with Client(processes=False, protocol="tcp", n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    main()
"""


@pytest.mark.slow
def test_a_night_killed_as_it_records_loses_nothing(site):
    site.night(site.table(20))
    site.write(site.table(25, shift=9))
    killed = subprocess.run([sys.executable, "-c", KILLED, "nightly", site.path], capture_output=True)
    assert killed.returncode == -9, killed.stderr
    summary = site.night()
    assert (summary["deployed"]["rows"], summary["counts"]["computed"]) == (50, 0)
    assert summary["alarms"][0]["new"]
    assert (
        json.loads((site.store / "nightly/state/00000002.json").read_text())["summary"]["run"]
        == summary["run"]
    )
