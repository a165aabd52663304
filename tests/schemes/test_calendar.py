"""Blocks of time and date features follow the data's own calendar."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.describe.data.table import make_table
from riskgraph.describe.reading.new_rows import zoned_as_trained
from riskgraph.estimators.prepare import Prepare

DAYS = pd.date_range("2024-01-01", "2024-11-30", tz="Europe/Berlin")


def data_at(time):
    return rg.Data(np.zeros((len(time), 1)), np.arange(len(time)) / 2, time=time)


def splits(data, scheme):
    table = make_table(data, "regression", None, False)
    found = scheme.split(table, table.all_rows, 0)
    return [(each.train.positions().tolist(), each.test.positions().tolist()) for each in found]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "Australia/Sydney"])
@pytest.mark.parametrize(
    "scheme",
    [
        rg.Sequential(every="1MS"),
        rg.Sequential(every="7D", gap="2D", window="30D"),
        rg.Sequential(every=datetime.timedelta(days=7), start="2024-03-04"),
        rg.Sequential(5, window="1MS"),
        rg.Holdout(after="2024-06-30"),
    ],
    ids=repr,
)
def test_zoned_days_split_as_plain_ones(zone, scheme):
    plain = DAYS.tz_localize(None)
    assert splits(data_at(plain.tz_localize(zone)), scheme) == splits(data_at(plain), scheme)


@pytest.mark.parametrize("form", ["text", "objects", "arrow", "csv", "parquet"])
def test_the_zone_is_found_in_any_form(form, tmp_path):
    frame, path = pd.DataFrame({"when": DAYS, "also": DAYS, "y": 0.5}), tmp_path / f"days.{form}"
    if form in ("csv", "parquet"):
        getattr(frame, f"to_{form}")(path, index=False)
        data = rg.read(path, target="y", time="when")
        assert not data.X["also"].dt.hour.any()
    elif form == "arrow":
        data = data_at(frame.convert_dtypes(dtype_backend="pyarrow")["when"])
    else:
        texts = [each.isoformat() for each in DAYS]
        data = data_at(texts if form == "text" else list(map(datetime.datetime.fromisoformat, texts)))
    scheme = rg.Sequential(every="1MS")
    assert splits(data, scheme) == splits(data_at(DAYS.tz_localize(None)), scheme)


def test_days_have_23_to_25_hours_and_hours_are_time_elapsed():
    hours = pd.date_range("2024-10-25", "2024-10-28 23:00", freq="h", tz="Europe/Berlin")
    for every, sizes in ("1D", [24, 25, 24]), ("12h", [12] * 7):
        assert [len(test) for _, test in splits(data_at(hours), rg.Sequential(every=every))] == sizes
    skips_midnight = pd.date_range("2024-09-06", "2024-09-09 23:00", freq="h", tz="America/Santiago")
    assert [len(test) for _, test in splits(data_at(skips_midnight), rg.Sequential(every="1D"))] == [
        24,
        23,
        24,
    ]


@pytest.mark.parametrize(
    ("times", "every"),
    [
        (pd.date_range("2022-01-01", periods=24, freq="MS"), "3MS"),
        (pd.date_range("2022-01-01", periods=24, freq="MS", tz="Asia/Tokyo"), "3MS"),
        (pd.date_range("2022-01-01", periods=24, freq="ME"), "3ME"),
        (pd.date_range("2022-01-01", periods=24, freq="BMS"), "3MS"),
        (pd.date_range("2020-01-01", periods=16, freq="QS"), "1YS"),
        (pd.bdate_range("2024-01-01", "2024-02-02").delete(7), "7D"),
        (pd.bdate_range("2024-01-01", "2024-03-29"), "1MS"),
        (pd.date_range("2024-01-01 09:00", "2024-01-26 16:00", freq="bh"), "7D"),
        (pd.date_range("2024-01-01", "2024-01-28"), "7D"),
    ],
)
def test_the_last_block_is_tested_once_it_is_finished(times, every):
    whole = splits(data_at(times), rg.Sequential(every=every))
    assert whole[-1][1][-1] == len(times) - 1
    assert splits(data_at(times[:-1]), rg.Sequential(every=every)) == whole[:-1]


def test_max_fits_counts_every_block():
    with pytest.raises(rg.InputError, match="about 334 "):
        rg.plan(data_at(DAYS), Ridge(), estimate=rg.Sequential(every="1D"), max_fits=100)


def test_date_features_are_those_of_the_local_clock():
    zoned, plain = pd.DataFrame({"when": DAYS}), pd.DataFrame({"when": DAYS.tz_localize(None)})
    fitted, expected = Prepare().fit(zoned), Prepare().fit_transform(plain)
    for new in zoned, plain, pd.DataFrame({"when": DAYS.tz_convert("UTC")}), zoned.astype(str):
        np.testing.assert_allclose(fitted.transform(new), expected)


def test_rows_of_winter_time_do_not_shift_those_of_summer():
    winter, summer = (
        pd.DataFrame({"when": pd.to_datetime(DAYS[part].astype(str))}) for part in np.s_[:60, 150:180]
    )
    fitted = Prepare().fit(winter)
    np.testing.assert_allclose(
        fitted.transform(summer), fitted.transform(summer.apply(lambda c: c.dt.tz_localize(None)))
    )


def test_a_model_stored_before_zones_were_kept_still_reads_dates_in_utc():
    zoned = pd.DataFrame({"when": DAYS})
    in_utc = pd.DataFrame({"when": DAYS.tz_convert(None)})
    stored = Prepare().fit(in_utc)
    del stored.zones_
    np.testing.assert_allclose(stored.transform(zoned), Prepare().fit_transform(in_utc))
    pd.testing.assert_frame_equal(zoned_as_trained(zoned, {"file": "days.csv"}), in_utc)
