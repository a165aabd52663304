"""A fault that may pass exits with 1, on which a scheduler retries. Bad input exits with 2."""

import errno
import http.server
import threading

import fsspec
import pytest
from typer.testing import CliRunner

from faults.rig import table
from riskgraph.keep.store.location import StoreLocation
from riskgraph.outages import outage
from riskgraph.use.cli.main import app

CODES = {503: "SlowDown", 500: "InternalError", 403: "AccessDenied", 404: "NoSuchBucket"}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """It gives its `status` to every request, in S3's words."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # an upload waits for its "100 Continue"

        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = f"<Error><Code>{CODES[made.status]}</Code><Message>No</Message></Error>".encode()
            self.send_response(made.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = answer

        def log_message(self, *_):
            """Keeps the tests' output clear."""

    kind = pytest.importorskip("s3fs").S3FileSystem
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.url = f"http://127.0.0.1:{made.server_port}"
        settings = {"ENDPOINT_URL": made.url, "EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
        for name, value in (settings | {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setattr(kind, "retries", 1)
        monkeypatch.chdir(tmp_path)
        table().to_csv("table.csv", index=False)
        kind.clear_instance_cache()
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()
    kind.clear_instance_cache()


@pytest.mark.slow
@pytest.mark.parametrize("place", ["s3://bucket/store", "s3://bucket/table.csv", "{web}/table.csv"])
def test_the_servers_answer_decides_the_exit_status(server, place):
    place = place.format(web=server.url)
    given = ["table.csv", "--store", place] if place.endswith("store") else [place]
    found = {}
    for server.status in CODES:
        ended = CliRunner().invoke(app, ["run", *given, "--target", "y", "--models", "baseline"])
        found[server.status] = ended.exit_code, "may pass" in ended.output
    assert found == {503: (1, True), 500: (1, True), 403: (2, False), 404: (2, False)}


@pytest.mark.parametrize(
    ("error", "may_pass"),
    [
        (OSError(errno.ESTALE, "Stale file handle"), True),
        (ConnectionResetError(), True),
        (fsspec.FSTimeoutError(), True),
        (PermissionError(errno.EACCES, "Permission denied"), False),
        (OSError("Not a gzipped file"), False),
    ],
)
def test_an_outage_is_told_from_bad_input(error, may_pass):
    assert bool(outage(error)) == may_pass


def test_a_store_that_is_away_does_not_pass_for_an_empty_one(tmp_path, monkeypatch):
    def away(*_, **__):
        raise FileNotFoundError from ConnectionResetError()

    location = StoreLocation(tmp_path)
    for method, read in (("ls", location.sizes), ("cat_file", location.read)):
        monkeypatch.setattr(location.fs, method, away)
        with pytest.raises(RuntimeError, match="may pass"):
            read("runs")
