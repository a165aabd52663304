"""`riskgraph predict` gives large files, a partition at a time, the answers that it gives them whole."""

import gzip
import io
import os
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from sklearn.base import BaseEstimator, RegressorMixin
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.compute.engine.on_dask import in_order, sent_function
from riskgraph.describe.data import partitions
from riskgraph.describe.data.parts import map_here
from riskgraph.describe.reading import delimited, dialects
from riskgraph.describe.reading.cells import Cells, place, places_in
from riskgraph.describe.reading.streaming import parquet_files, telling_rows
from riskgraph.describe.reading.streaming.in_parts import open_new_rows
from riskgraph.use.cli.main import app

ROWS = 60
TABLE = pd.DataFrame(
    {
        "key": [f"{n:03}" for n in range(ROWS)],
        "size": np.arange(ROWS) % 7 + 1,
        "town": np.resize(["ely", "rye", "wye"], ROWS),
        "day": [f"2024-{n % 12 + 1:02}-{n % 5 + 1:02}" for n in range(ROWS)],
    }
)


class Echo(RegressorMixin, BaseEstimator):
    """Its prediction shows how each cell of the row was read, and each column's type.

    A size of 99 ends its process, if the file that FUSE names is still there.
    """

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        if (fuse := Path(os.environ.get("FUSE", "/"))).is_file() and (X["size"] == 99).any():
            fuse.unlink()
            os._exit(1)
        day = X["day"].dt.strftime("%m%d%H").astype(float).fillna(0)
        town = X["town"].fillna("").str.len().astype(float)
        return X["size"].fillna(-1) + 0.25 * (X["size"].dtype == float) + 1e4 * town + 1e5 * day


@pytest.fixture(scope="module")
def stores(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    TABLE.assign(y=np.arange(ROWS) * 1000, kind=np.resize(["=a", "b"], ROWS)).to_csv(
        folder / "old.csv", index=False
    )
    for name, model, target, other in [("echo", Echo(), "y", "kind"), ("tree", "tree", "kind", "y")]:
        data = rg.read(folder / "old.csv", target=target, id="key", drop=[other], missing=[-999])
        schemes = {"select": rg.Holdout(0.5), "estimate": rg.Holdout(0.5)}
        rg.evaluate(data, model, **schemes, store=folder / name, client=client)
    return folder


@contextmanager
def in_small_parts(is_large):
    with pytest.MonkeyPatch.context() as patch:
        if is_large:
            patch.setattr(partitions, "LARGE_BYTES", 0)
            patch.setattr(partitions, "PARTITION_BYTES", 1000)
            patch.setattr(telling_rows, "_FIRST_ROWS", 5)
            patch.setattr(dialects, "_SAMPLE_LINES", 20)
            patch.setattr(delimited, "_BLOCK_SIZE", 500)
            patch.setattr(delimited, "_BLOCK_SIZE_A_COLUMN", 1)
        yield


@pytest.fixture
def predict(stores, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, store="echo", is_large=True):
        with in_small_parts(is_large):
            result = CliRunner().invoke(app, ["predict", str(stores / store), *arguments])
        return result.exit_code, result.stdout, " ".join(result.stderr.split())

    return invoke


def as_read(path, is_large):
    """The typed rows and their ids, if the file is not refused; and what is said of it."""
    columns = {"size": "numeric", "town": "categorical", "day": "date"}
    try:
        with in_small_parts(is_large):
            new = open_new_rows(str(path), columns, "key", {"missing": [-999]}, map_here)
            pieces = [pd.concat(rows, axis=1) for rows in map_here(new.typed, new.parts, False)]
    except rg.InputError as error:
        return None, str(error)
    assert (len(pieces) > 1) == is_large
    (types,) = {tuple(each.dtypes) for each in pieces}
    return (text(pd.concat(pieces)), types, new.units), f"{sum(map(len, pieces))} rows; {new.how}"


def changed(name, cells, table=TABLE):
    """With other cells in some rows of a column, or with what a function makes of them all."""
    column = table[name].astype(object)
    if callable(cells):
        return table.assign(**{name: column.map(cells)})
    return table.assign(**{name: column.mask(column.index.isin(cells), pd.Series(cells, dtype=object))})


def text(table, **options):
    return table.to_csv(**{"index": False} | options)


DAY_FIRST = changed("day", lambda day: f"{day[8:]}/{day[5:7]}/{day[:4]}")
PERCENT = changed("size", "{}%".format)
SUM = TABLE["size"].sum()
# Each file, and what is said of it.
FILES = {
    "plain": (text(TABLE), "60 rows"),
    "no id": (text(TABLE.drop(columns="key")), "60 rows"),
    "a late fraction": (text(changed("size", {55: 2.5})), "60 rows"),
    "a late code for missing": (text(changed("size", {55: -999})), "60 rows"),
    "late money": (text(changed("size", {50: "$3", 55: "($4)"})), "'($4)' in 'size' is -4"),
    "a late decimal comma": (text(changed("size", {1: "1,250", 55: "2,5"}), sep=";"), "marks the decimals"),
    "an unclear point": (text(changed("size", {55: "2.146"})), "decimal must be given"),
    "a point made clear late": (text(changed("size", {3: "2.146", 55: "1.5"})), "60 rows"),
    "a late word": (text(changed("size", {55: "big"})), "'big' in row 57"),
    "percentages": (text(changed("size", dict.fromkeys(range(30, 60), 0), PERCENT)), "are fractions"),
    "bare among percentages": (text(changed("size", dict.fromkeys(range(35, 60), 6), PERCENT)), "row 37"),
    "day first, proven late": (text(changed("day", {58: "25/03/2024"}, DAY_FIRST)), "60 rows"),
    "month first, proven early": (text(changed("day", {8: "03/25/2024"}, DAY_FIRST)), "60 rows"),
    "both orders": (text(changed("day", {8: "25/03/2024", 58: "03/25/2024"}, DAY_FIRST)), "must hold dates"),
    "no order": (text(DAY_FIRST), "date_format must be given"),
    "no such day": (text(changed("day", {40: "2024-02-28", 55: "2024-02-31"})), "row 57"),
    "a late zone": (text(changed("day", {55: "2024-02-03T10:00+01:00"})), "all have a zone"),
    "two spellings": (text(changed("town", {8: "2.0", 55: "2"})), "60 rows"),
    "totals": (text(TABLE) + f"Total,{SUM},,\n", "holds totals and is left out"),
    "a label and no sum": (text(TABLE) + "Total,1,,\n", "row 62 of 'new.csv' looks like a row of totals"),
    "a sum and no label": (text(TABLE) + f",{SUM},,\n", "looks like a row of totals"),
    "a category like a label": (text(changed("town", {2: "Average", 59: "Average"})), "60 rows"),
    "names again": (text(TABLE) + text(TABLE), "row 62 of 'new.csv' repeats them"),
    "a short row": (text(TABLE) + "1,2\n", "row 62 has 2"),
    "a title and blank cells": ("Sales\n\n" + text(TABLE, lineterminator=",\n") + "\n\n", "passed over"),
    "a late quote": (text(TABLE, sep="\t") + '9\t1\t"ely\t2024-01-01\n', "quotes are plain text"),
    "a column too few": (text(TABLE.drop(columns="town")), "lacks 'town'"),
    "no rows": (text(TABLE[:0]), "it has none"),
}


QUICK = ("a late fraction", "no such day", "totals")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in FILES]
)
def test_text_is_read_in_parts_as_it_is_whole(tmp_path, name):
    content, words = FILES[name]
    (path := tmp_path / "new.csv").write_text(content)
    assert (found := as_read(path, is_large=True)) == as_read(path, is_large=False)
    assert words in found[1]


def test_rows_are_numbered_and_gaps_judged_over_all_partitions(predict):
    gaps = changed("size", dict.fromkeys(range(45))).assign(town=None)
    Path("new.csv").write_text(text(gaps.drop(columns="key")))
    _, printed, said = predict("new.csv")
    assert pd.read_csv(io.StringIO(printed))["row"].tolist() == list(range(ROWS))
    assert "Every row lacks 'town', so" in said


def test_a_partition_far_down_a_file_takes_no_memory_for_the_rows_above():
    cells = Cells({"size": np.ones(2)}, places_in("new.csv", np.array([10**12, 10**12 + 1])))
    assert place(telling_rows.joined([cells, cells], ".").places, 3) == "row 1000000000001 of 'new.csv'"


def test_the_answers_are_the_models_own(predict, stores):
    new = changed("town", {3: "hull", 50: "york", 55: "hull"})
    Path("new.csv.gz").write_bytes(gzip.compress(text(new).encode()))
    _, printed, said = found = predict("new.csv.gz", "--interval", "0.8", store="tree")
    assert found == predict("new.csv.gz", "--interval", "0.8", store="tree", is_large=False)
    assert (
        "In 3 rows, 'town' has a value that training never had, and that is ignored: 'hull', 'york'" in said
    )
    assert predict("new.csv.gz", "-o", "out.parquet", store="tree")[:2] == (0, "")
    written, model = pd.read_parquet("out.parquet"), rg.open(stores / "tree").load_model()
    rows = new.drop(columns="key").astype({"day": "datetime64[us]"})
    assert written["key"].tolist() == TABLE["key"].tolist()
    assert written["prediction"].tolist() == model.predict(rows).tolist()
    np.testing.assert_array_equal(written.iloc[:, 2:], model.predict_proba(rows))
    assert set(pd.read_csv(io.StringIO(printed))["prediction"]) == {"'=a", "b"}


def save_folder(table, suffix):
    for town, rows in table.groupby("town"):
        Path(f"new/town={town}").mkdir(parents=True)
        own, path = rows.drop(columns="town").infer_objects(), f"new/town={town}/part{suffix}"
        own.to_csv(path, index=False) if suffix == ".csv" else own.to_parquet(path, row_group_size=12)
    return "new"


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_folder_is_one_table(predict, suffix):
    folder = save_folder(changed("day", {59: "25/03/2024"}, changed("size", {59: 2.5}, DAY_FIRST)), suffix)
    assert (found := predict(folder)) == predict(folder, is_large=False)
    assert "for 60 rows" in found[2]
    assert "another file than the new rows" in predict(folder, "-o", f"new/town=ely/part{suffix}")[2]


TABLES = {
    "an index of ids": (TABLE.drop(columns="key").set_axis(pd.RangeIndex(5, 125, 2, name="key")), "60 rows"),
    "dates and lists": (TABLE.astype({"day": "datetime64[ns]"}).assign(other=[[1]] * ROWS), "60 rows"),
    "a late gap": (changed("size", {55: None}).astype({"size": "Int64"}), "60 rows"),
    "no such day": (changed("day", {20: "2024-02-28", 55: "2024-02-31"}), "row 56 of 'new.parquet'"),
    "a column too few": (TABLE.rename(columns={"town": "city"}), "has 'key', 'size', 'city', 'day'"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_one_large_row_group_is_read_in_pieces_as_it_is_whole(tmp_path, name):
    table, words = TABLES[name]
    table.to_parquet(path := tmp_path / "new.parquet")
    assert (found := as_read(path, is_large=True)) == as_read(path, is_large=False)
    assert words in found[1]


def test_ids_that_are_numbers_stay_so_in_parquet(predict):
    TABLE.assign(key=np.arange(ROWS) + 2**60).to_parquet("new.parquet")
    predict("new.parquet", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["key"].tolist() == list(range(2**60, 2**60 + ROWS))


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_late_failure_leaves_the_earlier_output_and_nothing_else(predict, output):
    Path("new.csv").write_text(FILES["no such day"][0])
    Path(output).write_text("earlier")
    assert predict("new.csv", "-o", output)[0] == 2
    assert Path(output).read_text() == "earlier"
    assert sorted(map(str, Path().iterdir())) == ["new.csv", output]


@pytest.mark.slow
def test_a_url_is_written_too(predict):
    TABLE.to_parquet("memory://predict/new.parquet")
    assert predict("memory://predict/new.parquet", "-o", "memory://predict/out.csv")[0] == 0
    assert (
        text(pd.read_csv("memory://predict/out.csv", dtype=str)) == predict("memory://predict/new.parquet")[1]
    )
    assert (
        "named otherwise" in predict("memory://predict/new.parquet", "-o", "memory://predict/new.parquet")[2]
    )


def test_only_a_few_partitions_are_on_their_way_at_once(dask_client):
    drawn = []
    with ExitStack() as stack:
        map_parts = in_order.ClusterMap(dask_client, None, stack)
        answers = map_parts(abs, (drawn.append(n) or -n for n in range(12)), False)
        ahead = [(answer, len(drawn) - answer) for answer in answers]
    assert [answer for answer, _ in ahead] == list(range(12))
    assert max(count for _, count in ahead) == 4


@pytest.mark.slow
@pytest.mark.parametrize("can_read", [True, False])
def test_workers_read_parquet_if_they_can_and_are_sent_it_otherwise(
    predict, dask_client, monkeypatch, can_read
):
    folder, readers = save_folder(changed("size", {59: 2.5}), ".parquet"), set()
    expected, pieces = predict(folder, is_large=False), parquet_files._RowGroups.pieces

    def watched(part):
        is_worker = "Dask" in threading.current_thread().name
        if is_worker and not can_read:
            raise FileNotFoundError
        readers.add("worker" if is_worker else "driver")
        return pieces(part)

    monkeypatch.setattr(parquet_files._RowGroups, "pieces", watched)
    assert predict(folder, "--scheduler", dask_client.scheduler.address) == expected
    assert readers == {"worker" if can_read else "driver"}


@pytest.mark.slow
def test_an_error_on_a_worker_is_the_one_given_here(predict, dask_client):
    Path("new.csv").write_text(FILES["no such day"][0])
    found = predict("new.csv", "--scheduler", dask_client.scheduler.address)
    assert found[:2] == (2, "")
    assert predict("new.csv", is_large=False)[2] in found[2]


def test_workers_with_other_libraries_are_refused(predict, dask_client, monkeypatch):
    code = sent_function.Fingerprints(portable=True)
    code.libraries["sklearn"] = "0.1"
    monkeypatch.setattr(sent_function, "Fingerprints", lambda portable: code)
    Path("new.csv").write_text(text(TABLE))
    status, printed, said = predict("new.csv", "--scheduler", dask_client.scheduler.address, is_large=False)
    assert (status, printed) == (1, "")
    assert "where this machine has 0.1" in said


@pytest.mark.slow
def test_a_lost_worker_loses_no_rows(predict, tmp_path):
    Path("new.csv").write_text(text(changed("size", {30: 99})))
    expected, fuse = predict("new.csv", is_large=False), tmp_path / "fuse"
    fuse.touch()
    options = {"n_workers": 2, "threads_per_worker": 1, "env": {"FUSE": str(fuse)}}
    with LocalCluster(**options, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        assert predict("new.csv", "--scheduler", cluster.scheduler_address)[:2] == expected[:2]
    assert not fuse.exists()
