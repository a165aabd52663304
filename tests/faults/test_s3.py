"""Stores and data in a bucket of a real S3 server."""

import contextlib
import re
import select
import socket
import socketserver
import threading

import fsspec
import pytest

import riskgraph as rg
from faults.rig import PROGRAMS, closed_port, need, numbers, until
from riskgraph import outages
from riskgraph.keep.store.location import StoreLocation

pytestmark = pytest.mark.slow

KEY, SECRET = "DUMMYKEYFORTESTS", "dummy/secret+for/tests"


def environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture
def settings(rig, monkeypatch):
    need((PROGRAMS / "moto_server").exists(), "moto")
    server = rig.start(PROGRAMS / "moto_server", "-H", "127.0.0.1", "-p", "0", role="s3")
    port = until(lambda: re.search(r"Running on http://127.0.0.1:(\d+)", rig.said(server)))[1]
    for name, value in environment(port).items():
        monkeypatch.setenv(name, value)
    kind = fsspec.get_filesystem_class("s3")
    kind.clear_instance_cache()
    yield environment(port)
    kind.clear_instance_cache()


def test_a_run_is_killed_resumed_and_read_in_a_bucket(rig, settings, undisturbed):
    bucket = fsspec.filesystem("s3", use_listings_cache=False)
    bucket.mkdir("studies")
    bucket.put(str(rig.home / "table.csv"), "studies/table.csv")
    (rig.home / "careless.py").write_text(
        "import os, sklearn.linear_model\n"
        "class Model(sklearn.linear_model.Ridge):\n"
        "    def fit(self, X, y):\n"
        "        raise OSError('refused: ' + os.getenv('AWS_SECRET_ACCESS_KEY'))\n"
    )
    careless = {"class": "careless.Model"}
    data, store = {"path": "s3://studies/table.csv", "target": "y"}, "s3://studies/store"
    rig.workflow({"careless": careless}, data=data, store=store, cluster={"workers": 1})
    rig.shut_gate(after=20)
    first = rig.riskgraph()
    rig.await_noted("waiting", first)
    until(lambda: bucket.find(f"{store}/cache"))
    said = rig.ended(rig.riskgraph("status", store))
    assert said.startswith("Running on")
    first.kill()
    rig.open_gate()
    said += rig.ended(first, -9) + rig.ended(rig.riskgraph())

    run = rg.open(store)
    assert numbers(run) == undisturbed
    assert run.counts.reused > 0
    assert set(run.failures.error) == {"OSError: refused: ***"}
    stored = b"".join(bucket.cat(bucket.find(store)).values()).decode("latin-1")
    for text in (said, stored, run.failures.to_csv()):
        assert KEY not in text
        assert SECRET not in text
    assert bucket.find(f"{store}/status") == []

    bucket.rm_file(bucket.find(f"{run.path}/estimate/risk/c")[0])
    with pytest.raises(rg.RunError, match="is missing"):
        rg.open(store)
    with pytest.raises(rg.InputError, match="Nothing was fitted"):
        rg.evaluate(rg.read(**data), "baseline", store="s3://no-such-bucket/store")


def test_an_unreachable_bucket_is_not_taken_for_an_empty_one(rig):
    with closed_port() as port:
        rig.workflow(store="s3://studies/store")
        quickly = environment(port) | {"AWS_MAX_ATTEMPTS": "1"}
        run, show = rig.riskgraph(**quickly), rig.riskgraph("show", "s3://studies/store", **quickly)
        assert "could not be written (Could not connect" in rig.ended(run, 1)
        assert "could not be read (Could not connect" in rig.ended(show, 1)
    assert rig.noted("fits") == []


def test_files_added_to_a_bucket_since_the_last_reading_are_read(settings):
    writer = fsspec.filesystem("s3", skip_instance_cache=True)
    writer.mkdir("growing")
    for day in 1, 2, 3:
        writer.pipe(f"growing/days/{day}.csv", b"x,y\n1.5,2.5\n3.5,4.5\n")
        for path in "s3://growing/days", "s3://growing/days/*.csv":
            assert len(rg.read(path, target="y")) == 2 * day


@pytest.fixture
def relay(settings, monkeypatch):
    """Stands before the server, and while it has `refusals` left, hangs up on each request instead."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                other = {self.request: server, server: self.request}
                while content := (source := select.select(list(other), [], [])[0][0]).recv(2**16):
                    if made.refusals > 0:
                        made.refusals -= 1
                        return
                    other[source].sendall(content)

    port = int(settings["AWS_ENDPOINT_URL"].rpartition(":")[2])
    fsspec.filesystem("s3", skip_instance_cache=True).mkdir("flaky")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as made:
        made.daemon_threads, made.refusals = True, 0
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{made.server_address[1]}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr(fsspec.get_filesystem_class("s3"), "retries", 1)
        monkeypatch.setattr(outages, "_PAUSE_SECONDS", 0.01)
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


def test_a_study_outlasts_a_bucket_that_drops_out(relay, study, undisturbed, monkeypatch, caplog):
    write, dropped = StoreLocation.write, set()

    def dropping_out(self, files):
        """Once for each kind of file."""
        for kind in ("status/", "cache/", ".zarr/", "runs/2.*[0-9a-f].json"):
            if kind not in dropped and any(re.search(kind, name) for name in files):
                dropped.add(kind)
                relay.refusals = 2 * len(files) + 3
        write(self, files)

    monkeypatch.setattr(StoreLocation, "write", dropping_out)
    run = study(store="s3://flaky/store")
    assert len(dropped) == 4
    assert "The store 's3://flaky/store' is away" in caplog.text
    assert numbers(rg.open("s3://flaky/store", run=run.id)) == undisturbed
    assert study(store="s3://flaky/store").counts.computed == 0
    assert StoreLocation("s3://flaky/store").sizes("status") == {}

    monkeypatch.setattr(outages, "OUTAGE_SECONDS", 0)
    dropped.remove(".zarr/")
    with pytest.raises(rg.RunError, match="may pass"):
        study(store="s3://flaky/store")
