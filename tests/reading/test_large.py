"""A large Parquet table, whose features stay in their files, must be the table that is loaded whole."""

import datetime
import os
import pickle
import threading
import traceback
from decimal import Decimal

import fsspec
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

from riskgraph.describe.data import partitions
from riskgraph.describe.reading.cells import Cells
from riskgraph.describe.reading.large import features, watched
from riskgraph.describe.reading.oddities import oddities_from_some, oddities_of
from riskgraph.describe.reading.read import read
from riskgraph.errors import InputError, RunError

ROWS = 60
ROW = np.arange(ROWS)
NOISE = np.random.default_rng(0).normal(size=ROWS)
DAYS = pd.date_range("2024-03-01", periods=ROWS)
BASE = pd.DataFrame({"x": NOISE, "y": ROW % 2})


def late(values, last, dtype=None):
    """A column whose last rows, which no sample has, are unlike the others."""
    return pd.Series([*np.resize(np.array(values, object), ROWS - len(last)), *last], dtype=dtype)


NUMBERS = BASE.assign(
    single=NOISE.astype("float32"),
    small=(ROW % 7).astype("int8"),
    flag=ROW % 3 == 0,
    late_flag=late([True], [None], "boolean"),
    whole=ROW * 2.0,
    late_fraction=late([1.0, -0.0, 2.0], [2.5], float),
    late_gap=late([1, 2, 3], [None], "Int64"),
    early_gap=late([1, None, 3], [4], "Int64"),
    huge=late([1, 2], [2**63 + 1], "uint64"),
    constant=1.5,
    late_change=late([1.5], [2.5], float),
    empty=np.nan,
    late_value=late([np.nan], [2.5], float),
    infinite=late(NOISE, [np.inf], float),
    coded=late(NOISE, [-999] * 4, float),
    coded_count=late(ROW * 100, [-99] * 4, int),
    day=ROW + 45_000,
    late_day=late(ROW + 45_000, [70_000], int),
    row_id=ROW,
    shop_id=late(ROW, [0], int),
)
TEXTS = BASE.assign(
    town=late([" Ayr", "ely", "NA", None], ["Ely", "true"]),
    code=late(["7.0", "8.0"], ["7"]),
    version=late(["7.0", "7"], ["7.1"]),
    length=late(["1 mm", "b", "c"], ["2 cm"] * 25),
    level=pd.Categorical(ROW % 3),
    key=[f"k{row}" for row in ROW],
    nothing=None,
    money=late([None], [Decimal("1.50"), Decimal("2.00")]),
    time_taken=pd.to_timedelta(ROW + 45_000.5, "s"),
    clock=late([datetime.time(1, 30)], [datetime.time(2)]),
    month=pd.period_range("2020-01", periods=ROWS, freq="M"),
)
DATES = BASE.assign(
    stamp=DAYS,
    zoned=DAYS.tz_localize("Europe/Paris"),
    date=late([None] * 30 + list(DAYS.date), [DAYS.date[0]]),
    summer=DAYS.tz_localize("Europe/Paris").astype(str),
    day_first=late(["01/02/2024", "02/02/2024"], ["13/02/2024"]),
    once=late([DAYS[0]], [DAYS[1]], "datetime64[us]"),
)
OTHER_WRITERS = pa.table(
    [
        NOISE,
        NOISE.astype("float16"),
        pa.array(["a", "b"] * 30, pa.string_view()),
        pa.array(map(str, ROW // 7)).dictionary_encode(),
        pa.array(DAYS.date, pa.date64()),
        pa.array([b"ab"] * ROWS, pa.binary(2)),
        ROW,
    ],
    names=["x", "half", "view", "coded", "days", "bytes", "y"],
)
OTHER_WRITERS = OTHER_WRITERS.cast(pa.schema(field.with_nullable(False) for field in OTHER_WRITERS.schema))
GAPS = pd.Series(ROW % 2.0).mask((ROW < 22) | (ROW == 40) | (ROW == ROWS - 1))


def halves(first, second):
    return {"a.parquet": BASE[:30].assign(**first), "b.parquet": BASE[30:].assign(**second).iloc[:, ::-1]}


DISAGREEING = halves(
    {"n": ROW[:30], "t": ROW[:30], "c": "a", "e": None, "d": DAYS[:30], "m": 0.5, "b": True, "k": 1},
    {"n": 0.5, "t": "7", "c": None, "e": 1.5, "d": "2024-01-31", "m": "$1.50", "b": 2, "k": "2+"},
)
FOLDERS = {
    "year=2023/shop=007/0.parquet": BASE[:20],
    "year=2023/shop=a/0.parquet": BASE[:0],
    "year=2024/shop=7.0/0.parquet": BASE[20:40],
    "year=2024/shop=__HIVE_DEFAULT_PARTITION__/0.parquet": BASE[40:],
}
# The files, the options, and any error's words.
CASES = {
    "numbers": (NUMBERS, {}),
    "numbers with no target": (NUMBERS.assign(y=GAPS), {"keep": "row_id"}),
    "numbers with codes": (NUMBERS, {"missing": [-999, 3, "True"], "categorical": ["whole", "single"]}),
    "no statistics": (pa.table({"n": late([1], [2], int), "x": NOISE, "y": ROW}), {}),
    "types of other writers": (OTHER_WRITERS, {"drop": "bytes"}),
    "no fractions": (BASE.assign(x=late([1, None], [2], float)), {}),
    "one fraction": (BASE.assign(x=late([1, None], [2.5], float)), {}),
    "roles": (
        NUMBERS[["x", "y", "small", "whole", "day", "row_id", "flag", "single"]].assign(y=GAPS),
        {
            "group": "small",
            "weight": "whole",
            "time": 5,
            "id": "ROW_ID",
            "segments": ["flag", "x"],
            "drop": -1,
        },
    ),
    "texts": (TEXTS, {"segments": "town"}),
    "texts with codes": (TEXTS.assign(y=GAPS), {"missing": {"town": "ely", "length": 2, "money": 2}}),
    "dates": (DATES, {"time": "stamp"}),
    "dates with codes": (DATES.assign(y=GAPS), {"missing": "2024-04-05", "date_format": "%d/%m/%Y"}),
    "named index": (BASE.set_index([DAYS.rename("day"), ROW % 3]), {}),
    "named range": (BASE.set_axis(pd.RangeIndex(5, 5 + 2 * ROWS, 2, name="step")), {}),
    "unnamed index": (BASE.set_axis(ROW[::-1] ** 2), {}),
    "index of times": (BASE.set_axis(DAYS), {}),
    "index of days": (BASE.set_axis(DAYS.date), {"time": "index"}),
    "index of months": (BASE.set_axis(DAYS.to_period("M")), {}),
    "numbers as names": (BASE.set_axis([3, 4], axis="columns"), {"target": -1}),
    "odd names": (BASE.assign(**{" a.b ": NOISE, "a": ROW % 3, "lists": [[1]] * ROWS}), {"drop": "lists"}),
    "no target": (BASE, {"target": None}),
    "files that disagree": (DISAGREEING, {}),
    "decimal commas": (halves({"t": 1.5}, {"t": "2,25"}), {}),
    "thousands": (halves({"t": 1}, {"t": "1,234,567"}), {}),
    "folders": (FOLDERS, {"segments": "year"}),
    "folders of text": ({f"y={n}/x=a{n}/0.pq": BASE[["x"]].set_axis(["z"], axis=1) for n in (0, 1)}, {}),
    "a stray cell": (
        halves({"t": ROW[:30]}, {"t": ["1"] * 29 + ["big"]}),
        {},
        "'big' in row 30 of 'b.parquet'",
    ),
    "other columns": (halves({}, {"t": 1}), {}, "adds 't'"),
    "lists": (BASE.assign(t=late([None], [[1]])), {}, "holds lists"),
    "unclear dates": (BASE.assign(t="01/02/2024"), {}, "date_format must be given"),
    "totals": (BASE.assign(t=late([Decimal(1)], [Decimal(ROWS - 1)])), {}, "row 60 .* totals"),
    "no group": (NUMBERS, {"group": "late_gap"}, "must have a value in every row"),
}
QUICK = (
    "numbers",
    "roles",
    "texts",
    "dates",
    "named index",
    "files that disagree",
    "folders",
    "a stray cell",
)


def saved(folder, files):
    for name, table in (files if isinstance(files, dict) else {"t.parquet": files}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        is_frame = isinstance(table, pd.DataFrame)
        table = pa.Table.from_pandas(table) if is_frame else table
        parquet.write_table(table, folder / name, row_group_size=20, write_statistics=is_frame)
    return folder if isinstance(files, dict) else folder / "t.parquet"


def make_large(monkeypatch, partition_bytes):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 0)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", partition_bytes)
    monkeypatch.setattr(features, "SAMPLE_ROWS", 15)


def assert_same(large, small):
    pieces = pickle.loads(pickle.dumps(large._source.partitions))
    frames = [pieces.read(number) for number in range(len(pieces.sizes))]
    assert list(map(len, frames)) == pieces.sizes
    for frame in frames:
        pd.testing.assert_frame_equal(frame[:0], pieces.empty, check_index_type=False)
    whole = pd.concat(frames)
    pd.testing.assert_frame_equal(whole, small.X, check_exact=True, check_index_type=True)
    floats = small.X.select_dtypes(float).fillna(1)
    assert np.signbit(whole[floats.columns].fillna(1)).equals(np.signbit(floats))
    pd.testing.assert_frame_equal(pieces.read(0, [-1]), frames[0].iloc[:, [-1]])
    for name in ("y", "groups", "time", "weights", "ids"):
        np.testing.assert_array_equal(getattr(large, name), getattr(small, name), strict=True)
    assert (large._notices, large._origin, large._zone) == (small._notices, small._origin, small._zone)
    assert large.segments is small.segments or large.segments.equals(small.segments)
    assert list(large._as_written.cells.arrays) == list(small._as_written.cells.arrays)
    for name in list(small._as_written.cells.arrays)[:2]:
        assert large._as_written.typed(name, "categorical").equals(
            small._as_written.typed(name, "categorical")
        )
    if small._unlabelled is not None:
        ours, theirs = large._unlabelled.typed(large), small._unlabelled.typed(small)
        pd.testing.assert_frame_equal(ours[0], theirs[0])
        np.testing.assert_equal(ours[1:], theirs[1:])


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.slow] * (c not in QUICK)) for c in CASES]
)
def test_the_partitions_are_the_table_that_is_loaded_whole(tmp_path, monkeypatch, case):
    monkeypatch.setattr("riskgraph.describe.reading.files._MOST_CELLS_CONVERTED", 0)  # as for any large table
    files, options, *error = CASES[case]
    path, options = saved(tmp_path, files), {"target": "y"} | options
    if error:
        with pytest.raises(InputError, match=error[0]) as small:
            read(path, **options)
        make_large(monkeypatch, 1000)
        with pytest.raises(InputError) as large:
            read(path, **options)
        assert str(large.value) == str(small.value)
    else:
        small = read(path, **options)
        make_large(monkeypatch, 8 * 20 * small.X.shape[1])  # a row group each
        assert_same(read(path, **options), small)


@pytest.mark.parametrize(("size", "rows"), [(1, [10, 20, 20, 9]), (800, [30, 29]), (10**6, [59])])
def test_row_groups_and_files_are_joined_up_to_the_size_of_a_partition(tmp_path, monkeypatch, size, rows):
    table = BASE.assign(a=ROW, b=NOISE, y=BASE["y"].mask(ROW == 55))
    path = saved(tmp_path, {"0.parquet": table[:10], "1.parquet": table[10:]})
    small = read(path, target="y")
    make_large(monkeypatch, size)
    assert_same(large := read(path, target="y"), small)
    assert large._source.partitions.sizes == rows
    assert large._source.partitions.read(0, []).shape == (rows[0], 0)


def test_what_some_values_and_bounds_prove_is_true_of_the_column():
    random, proven = np.random.default_rng(0), []
    for _ in range(1500):
        values = random.choice([0, 45_000]) + random.integers(0, random.choice([2, 9, 900]), 100).astype(
            float
        )
        for odd in random.choice([-99, -100, -5.5, 999, 70_000, np.inf, np.nan], random.integers(3)):
            values[random.integers(0, 100, random.choice([1, 6]))] = odd
        # The bounds may be those of rows that are left out.
        used = values[: random.choice([80, 100])]
        found = oddities_from_some("day", used[:20], np.nanmin(values), np.nanmax(values), are_whole=False)
        if found is not None:
            assert found == oddities_of(Cells({"day": used}, None), "day", used, False)
            proven.append(tuple(found.codes))
    assert len(proven) > 150
    assert len(set(proven)) == 3


@pytest.mark.skipif(not hasattr(psutil.Process, "io_counters"), reason="this system counts no bytes read")
@pytest.mark.parametrize("has_gaps", [False, True])
def test_plain_numbers_are_neither_read_nor_counted_against_the_limit(tmp_path, monkeypatch, has_gaps):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(40_000, 8))).add_prefix("x")
    table = table.assign(count=random.integers(0, 10**9, len(table)), y=table["x0"] > 0, unused="a")
    table["y"] = table["y"].astype("boolean").mask(has_gaps & (table["x1"] > 3))
    table.to_parquet(path := tmp_path / "t.parquet", row_group_size=2000)
    monkeypatch.setattr(partitions, "LARGE_BYTES", 2**20)
    with pytest.raises(InputError, match="must fit in max_gb"):
        read(path, target="y", weight="count", segments="x0", max_gb=0.0005)
    before = psutil.Process().io_counters().read_chars
    read(path, target="y", drop="unused", max_gb=0.0005)
    # One row group is a twentieth of the file, and one column a ninth.
    assert psutil.Process().io_counters().read_chars - before < path.stat().st_size / 8


@pytest.mark.parametrize("how", ["has changed", "is gone"])
def test_a_file_that_changes_is_named(tmp_path, monkeypatch, how):
    make_large(monkeypatch, 1)
    monkeypatch.chdir(saved(tmp_path, {"t/a.parquet": BASE[:20], "t/b.parquet": BASE[20:40]}))
    pieces = read("t", target="y")._source.partitions
    monkeypatch.chdir(saved(tmp_path, {"t/c.parquet": BASE}) / "t")
    pieces.check_unchanged()
    (tmp_path / "t/b.parquet").unlink() if how == "is gone" else os.utime("b.parquet", (0, 0))
    assert pieces.read(0)["x"].tolist() == NOISE[:20].tolist()
    for use in (pieces.check_unchanged, lambda: pieces.read(1)):
        with pytest.raises(RunError, match=f"'b.parquet' {how}"):
            use()


@pytest.mark.parametrize("content", [b"", None])
def test_a_change_while_a_partition_is_read_is_an_error(tmp_path, monkeypatch, content):
    make_large(monkeypatch, 1)
    pieces, opened = read(path := saved(tmp_path, BASE), target="y")._source.partitions, parquet.ParquetFile

    def change_and_open(*arguments, **options):
        os.utime(path, (0, 0)) if content is None else path.write_bytes(content)
        return opened(*arguments, **options)

    monkeypatch.setattr(parquet, "ParquetFile", change_and_open)
    with pytest.raises(RunError, match=r"t\.parquet' has changed"):
        pieces.read(0)


@pytest.mark.slow
def test_a_bucket_is_waited_for_and_its_changes_are_seen(monkeypatch):
    from moto.server import ThreadedMotoServer

    servers = [ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)]
    servers[0].start()
    port = servers[0].get_host_and_port()[1]
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    settings = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "test", "secret": "hunter2hunter2"}
    settings["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    try:
        writer = fsspec.filesystem("s3", skip_instance_cache=True)
        monkeypatch.setattr(type(writer), "retries", 1)
        writer.mkdir("large")
        for name, table in {"a": TEXTS[:30], "b": TEXTS[30:]}.items():
            writer.pipe(f"large/t/{name}.parquet", table[["x", "y", "town"]].to_parquet())
        small = read("s3://large/t", target="y")
        make_large(monkeypatch, 1)
        assert_same(large := read("s3://large/t", target="y"), small)
        pieces = large._source.partitions

        for use in (lambda: pieces.read(1), pieces.check_unchanged):
            servers[-1].stop()
            fsspec.filesystem("s3").clear_instance_cache()  # or its open connections would still be served
            with monkeypatch.context() as patch:
                patch.setattr(watched, "PATIENCE_SECONDS", 0)
                with pytest.raises(RunError, match="This may pass") as raised:
                    use()
            assert "hunter2" not in "".join(traceback.format_exception(raised.value))
            servers.append(ThreadedMotoServer(ip_address="127.0.0.1", port=port, verbose=False))
            (comeback := threading.Timer(0.6, servers[-1].start)).start()
            try:
                use()
            finally:
                comeback.join()

        fsspec.filesystem("s3").ls("large/t")  # a listing that fsspec now remembers
        writer.pipe("large/t/a.parquet", writer.cat("large/t/a.parquet"))
        pieces.check_unchanged()
        writer.pipe("large/t/a.parquet", writer.cat("large/t/a.parquet")[::-1])
        with pytest.raises(RunError, match=r"'a\.parquet' has changed"):
            pieces.check_unchanged()
        writer.rm("large/t/b.parquet")
        with pytest.raises(RunError, match=r"'b\.parquet' is gone"):
            pieces.read(1)
    finally:
        servers[-1].stop()
