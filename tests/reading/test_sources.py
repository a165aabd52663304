import gzip
import http.server
import threading
import traceback
import tracemalloc
from types import SimpleNamespace

import fsspec
import numpy as np
import pandas as pd
import psutil
import pytest

from reading.sample import CLEAN, TABLE, assert_is_sample
from riskgraph.credentials import shown_path
from riskgraph.describe.reading.read import read
from riskgraph.errors import InputError


@pytest.fixture(scope="module")
def server():
    files = {
        "/t.csv": CLEAN.encode(),
        "/t.csv.gz": gzip.compress(CLEAN.encode()),
        "/t.parquet": TABLE.to_parquet(),
        "/bad.parquet": b"no",
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content = files.get(self.path.partition("?")[0])
            self.send_response(200 if content else 403 if "private" in self.path else 404)
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://reader:hunter2@127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("pattern", ["days", "days/", "days/2024-*", "**/2024-0[0-9].*"])
def test_daily_files_are_read_in_the_order_of_their_names(save, tmp_path, pattern):
    save(TABLE[3:].to_parquet(), "days/2024-04.parquet")
    save(TABLE[1:3].iloc[:, ::-1].to_csv(index=False, sep=";"), "days/2024-03.csv")
    save(TABLE[:0].to_csv(index=False), "days/2024-02.csv")
    save(TABLE[:1].to_csv(index=False), "days/2024-01.csv")
    save("", "days/_SUCCESS")
    assert_is_sample(read(f"{tmp_path}/{pattern}", target="label"))


@pytest.mark.parametrize(("later", "expected"), [("7.0", ["7", "7", "8"]), ("7.1", ["7", "7.1", "8.0"])])
def test_a_code_that_one_file_has_as_a_float_is_the_same_code(save, tmp_path, later, expected):
    save("code,group,y\n7,7,a\n", "1.csv")
    save(f"code,group,y\n{later},{later},a\n8.0,8.0,b\n", "2.csv")
    data = read(tmp_path, target="y", group="group", categorical="code")
    assert data.X["code"].tolist() == data.groups.tolist() == expected


def test_daily_parquet_files_keep_their_declared_text(save, tmp_path):
    for day, code in enumerate(["007", "12"]):
        save(pd.DataFrame({"code": [code], "y": [day]}).to_parquet(), f"{day}.parquet")
    assert read(tmp_path, target="y").X["code"].tolist() == ["007", "12"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", CLEAN.replace("town", "city"), "'b.csv' lacks 'town' and adds 'city'"),
        ("b.csv", CLEAN.replace("2.25", "big"), "'big' in row 3 of 'b.csv'"),
        ("old/b.csv", CLEAN, "includes the folder 'old'"),
    ],
    ids=["columns", "cell", "folder"],
)
def test_the_odd_file_of_a_folder_is_named(save, tmp_path, name, content, message):
    save(CLEAN, "a.csv")
    save(content, name)
    with pytest.raises(InputError, match=message):
        read(tmp_path, target="label")


@pytest.mark.parametrize("ending", ["", "/*", "/**", "/**/*.parquet", "/year=*/*/*.parquet"])
@pytest.mark.parametrize("system", ["", "memory://"])
def test_a_partitioned_table_is_read_as_the_whole_one(save, tmp_path, system, ending):
    table = TABLE.assign(year=[9, 9, 10, 10], code=["007", "a/b =c", "12", None])
    table.to_parquet(f"{system}{tmp_path}/t", partition_cols=["year", "code"])
    data, whole = (
        read(path, target="label")
        for path in (f"{system}{tmp_path}/t{ending}", save(table.to_parquet(), "t.pq"))
    )
    pd.testing.assert_frame_equal(data.X, whole.X)
    assert "'year', 'code'" in dict(data._notices)["read_as"]


def test_partitions_have_no_position_and_those_above_count_if_named(save, tmp_path):
    save(CLEAN, "year=2024/_shop=7/part.csv")
    data = read(tmp_path / "year=2024", target=-1)
    assert (data.y.tolist(), data.X.columns[-1], "year" in data.X) == (
        TABLE["label"].tolist(),
        "_shop",
        False,
    )
    assert read(tmp_path / "year=2024", target=-1, group="year").groups.tolist() == ["2024"] * 4
    save("", "_delta_log/0.json")
    with pytest.raises(InputError, match="may hold deleted rows"):
        read(tmp_path)


def test_what_is_hidden_is_passed_over_unless_the_path_names_it(save, tmp_path):
    for name in ("a/t.csv", "a/t.csv~", "a/.ipynb_checkpoints/t.csv", "_temporary/0/t.csv", "b/_raw/t.csv"):
        save(CLEAN, f".data/{name}")
    for ending in ("a", "**/*.csv*", "*/_raw/*.csv", "_temporary/**/*.csv"):
        assert_is_sample(data := read(tmp_path / ".data" / ending, target="label"))
        assert ("skipped" in data._origin) == ending.startswith("**")


def test_parts_are_joined_in_the_order_of_their_numbers(save, tmp_path):
    for number in range(12):
        save(f"x,y\n1,{number}\n", f"day {number // 3 + 8}/part.{number}.csv")
    assert read(tmp_path / "*/*.csv", target="y").y.tolist() == list(range(12))


def test_brackets_in_the_name_of_a_file_are_not_a_pattern(save):
    assert_is_sample(read(save(CLEAN, "sales [1].csv"), target="label"))


@pytest.mark.parametrize(("name", "message"), [("no.csv", "does not exist"), ("*.csv", "at least one file")])
def test_a_path_that_names_nothing_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_folder_of_another_file_system_is_read(tmp_path):
    with fsspec.open(f"memory://{tmp_path.name}/t.csv", "wb") as file:
        file.write(CLEAN.encode())
    assert_is_sample(read(f"memory://{tmp_path.name}", target="label"))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_a_url_is_read_and_its_credentials_are_not_kept(server, name):
    data = read(f"{server}/{name}?token=hunter2", target="label")
    assert_is_sample(data)
    assert data._origin["file"] == name
    assert "hunter2" not in repr([data._origin, data._notices])


@pytest.mark.parametrize("name", ["absent.csv", "private.csv", "bad.parquet", "t.csv"])
def test_no_error_shows_the_credentials_of_a_url(server, name):
    url = f"{server}/{name}?token=hunter2"
    with pytest.raises(InputError, match=name) as raised:
        read(url, target="price")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/c@ret@bucket/t.csv", "s3://bucket/t.csv"),
        ("https://host/t.csv?user=a@b&signature=secret", "https://…"),
        ("zip://t.csv::ftp://user:secret@host/t.zip", "zip://host/t.zip"),
        ("simplecache::https://host/t.csv#secret", "simplecache://host/t.csv"),
    ],
)
def test_awkward_credentials_are_hidden_too(url, shown):
    assert shown_path(url) == shown


@pytest.mark.parametrize("name", ["plain.csv", "rows.csv.gz", "line.csv.gz", "zeros.parquet"])
def test_data_past_the_limit_is_refused_before_it_is_in_memory(save, name):
    content = {
        "plain.csv": lambda: b"a,b\n" + b"1,2\n" * 1_000_000,
        "rows.csv.gz": lambda: gzip.compress(b"a,b\n" + b"1,2\n" * 1_000_000, 1),
        "line.csv.gz": lambda: gzip.compress(b"a" * 20_000_000, 1),
        "zeros.parquet": lambda: pd.DataFrame({"a": np.zeros(2_000_000)}).to_parquet(),
    }
    path = save(content[name](), name)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"must fit in max_gb, which is 0.0001 GB"):
            read(path, max_gb=0.0001)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_the_limit_follows_the_memory_and_can_be_raised(save, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=400))
    with pytest.raises(InputError, match="which is 1e-07 GB"):
        read(save(CLEAN), target="label")
    assert_is_sample(read(save(CLEAN), target="label", max_gb=1))
