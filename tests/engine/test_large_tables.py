"""A large table reaches each machine once, by whichever way is open, and gives the numbers of a small one."""

import contextlib
import logging
import pickle
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_worker
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.compute.engine.on_dask import held_tables, table_copies
from riskgraph.compute.fitting.table_file import Mapped, Shape, TableFile
from riskgraph.describe.data import partitions
from riskgraph.describe.data.features import only_columns

VALUES = np.random.default_rng(0).normal(size=(300, 40))
FRAME, Y = pd.DataFrame(VALUES).add_prefix("x"), VALUES[:, :3].sum(axis=1)
STUDY = {"models": ExtraTreesRegressor(2, max_depth=3), "estimate": rg.KFold(4)}
on_linux = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="workers share a file through /proc")


class Slices(partitions.Partitions):
    """Notes who reads it. Only the driver can, if it `is_private`."""

    def __init__(self, is_private=False):
        super().__init__([100, 0, 150, 50], FRAME[:0], VALUES.nbytes)
        self.is_private = is_private

    def read(self, number, places=None):
        is_worker = False
        with contextlib.suppress(ValueError):
            is_worker = bool(get_worker())
        if is_worker and self.is_private:
            raise FileNotFoundError("table.parquet")
        logging.getLogger("reader").warning("worker" if is_worker else "driver")
        rows = FRAME[sum(self.sizes[:number]) : sum(self.sizes[: number + 1])]
        return rows if places is None else only_columns(rows, places)

    def check_unchanged(self):
        pass


@pytest.fixture
def files(monkeypatch):
    """Makes every table large, and lists the files that are made for them."""
    monkeypatch.setattr(partitions, "LARGE_BYTES", 100)
    monkeypatch.setattr(table_copies, "PARTITION_BYTES", 20_000)
    made, create = [], TableFile.create
    monkeypatch.setattr(TableFile, "create", lambda *arguments: made.append(arguments) or create(*arguments))
    return made


@pytest.fixture(scope="module")
def expected(client):
    return rg.evaluate(rg.Data(FRAME, Y), **STUDY, client=client).risk


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@on_linux
@pytest.mark.parametrize(("is_private", "reader"), [(False, "worker"), (True, "driver")])
def test_workers_read_partitions_or_else_the_driver_relays_them(
    is_private, reader, caplog, dask_client, files, expected
):
    run = rg.evaluate(rg.Data(Slices(is_private), Y), **STUDY, client=dask_client)
    assert run.risk.equals(expected)
    assert {each.message for each in caplog.records if each.name == "reader"} == {reader}
    assert len(files) == 1


@on_linux
@pytest.mark.parametrize("is_near", [True, False])
@pytest.mark.parametrize(
    "X", [FRAME, VALUES[:, :-1], sparse.csr_matrix(VALUES)], ids=["frame", "view", "sparse"]
)
def test_a_table_in_memory_is_one_file_a_machine(X, is_near, client, dask_client, files, monkeypatch):
    monkeypatch.setattr(table_copies, "_is_this_machine", lambda host: is_near)
    here, there = (
        rg.evaluate(rg.Data(X, Y), Ridge(), estimate=rg.KFold(3), client=c) for c in (client, dask_client)
    )
    assert there.risk.equals(here.risk)
    assert len(files) == 1


def test_workers_that_cannot_share_a_file_each_get_their_own_and_drop_it_at_the_end(
    dask_client, files, expected, monkeypatch
):
    monkeypatch.setattr(TableFile, "attach", lambda handle: None)
    assert rg.evaluate(rg.Data(Slices(), Y), **STUDY, client=dask_client).risk.equals(expected)
    assert len(files) == 2
    wait_until(lambda: not held_tables._held)


def test_a_frame_that_is_persisted_on_a_cluster_is_used_there(dask_client, files, expected):
    lazy = dask_client.persist(dd.from_pandas(FRAME.assign(y=Y), npartitions=3))
    run = rg.evaluate(rg.Data(lazy.drop(columns="y"), lazy["y"]), **STUDY, client=dask_client)
    assert run.risk.equals(expected)


def test_workers_that_have_lost_the_table_are_given_it_again(dask_client, files, expected, monkeypatch):
    features, lost = held_tables.HeldTable.features, []

    def lose_it_once(table):
        if not lost:
            lost.extend(address for address, token in list(held_tables._held) if token == table.token)
            held_tables._held.clear()
        return features(table)

    monkeypatch.setattr(held_tables.HeldTable, "features", lose_it_once)
    assert rg.evaluate(rg.Data(Slices(), Y), **STUDY, client=dask_client).risk.equals(expected)
    assert lost


@on_linux
def test_the_file_has_no_name_is_private_and_gives_back_every_type_of_column(tmp_path):
    frame = pd.DataFrame(
        {
            "number": np.arange(6.0),
            "text": pd.array(list("abcabc"), "string[pyarrow]"),
            "object": pd.Series(list("abcabc"), dtype=object),
            "flag": [True, False] * 3,
            "date": pd.date_range("2024-01-01", periods=6),
            "zoned": pd.date_range("2024-01-01", periods=6, tz="Europe/Paris"),
            "level": pd.Categorical(list("xyxxxx"), ["y", "x"]),
            7: pd.array([1, None] * 3, "Int8"),
        }
    ).set_axis(list("uvwxyz"))
    file = TableFile.create("0" * 32, 1000, str(tmp_path), Shape(frame[:0], [2, 4]))
    file.add(frame[2:], 1)
    file.add(frame[:2], 0)
    handle = file.finish()
    shared = pickle.loads(pickle.dumps(Mapped(file))).take_all()
    pd.testing.assert_frame_equal(shared, frame)
    assert not shared["number"].to_numpy().base.flags.writeable
    assert (list(tmp_path.iterdir()), Path(handle.path).stat().st_mode & 0o077) == ([], 0)
    assert TableFile.attach(handle._replace(token="1" * 32)) is None
