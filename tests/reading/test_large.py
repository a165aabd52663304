"""A large Parquet table, whose features stay in their files, must be the table that is loaded whole."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from riskgraph.describe.data import partitions
from riskgraph.describe.reading.large import features
from riskgraph.describe.reading.read import read
from riskgraph.errors import InputError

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
    wait=pd.to_timedelta(ROW % 5, "min"),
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


def saved(folder, files):
    for name, table in (files if isinstance(files, dict) else {"t.parquet": files}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        is_frame = isinstance(table, pd.DataFrame)
        table = pa.Table.from_pandas(table) if is_frame else table
        parquet.write_table(table, folder / name, row_group_size=20, write_statistics=is_frame)
    return folder if isinstance(files, dict) else folder / "t.parquet"


def make_large(monkeypatch, partition_bytes=1):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 0)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", partition_bytes)
    monkeypatch.setattr(features, "SAMPLE_ROWS", 15)


def partitions_of(data):
    return data._source.partitions


def assert_same(large, small):
    pieces = pickle.loads(pickle.dumps(partitions_of(large)))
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


@pytest.mark.parametrize("case", CASES)
def test_the_partitions_are_the_table_that_is_loaded_whole(tmp_path, monkeypatch, case):
    monkeypatch.setattr("riskgraph.describe.reading.files._MOST_CELLS_CONVERTED", 0)  # as for any large table
    files, options, *error = CASES[case]
    path, options = saved(tmp_path, files), {"target": "y"} | options
    if error:
        with pytest.raises(InputError, match=error[0]) as small:
            read(path, **options)
        make_large(monkeypatch)
        with pytest.raises(InputError) as large:
            read(path, **options)
        assert str(large.value) == str(small.value)
    else:
        small = read(path, **options)
        make_large(monkeypatch)
        assert_same(read(path, **options), small)
