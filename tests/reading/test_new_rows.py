import pandas as pd
import pytest

from reading.sample import CLEAN, FEATURES, TABLE
from riskgraph.describe.data.features import feature_schema
from riskgraph.describe.reading.new_rows import read_new_rows
from riskgraph.describe.reading.read import read
from riskgraph.errors import InputError


def new_rows(data, path, id=None):
    return read_new_rows(path, feature_schema(data.X), id, **data._origin["format"])


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_new_rows_are_matched_by_name_in_any_order_and_case(save, name):
    table = TABLE.assign(key=["007", "8", "9", "10"]).iloc[:, ::-1].rename(columns=str.upper)
    content = table.to_csv(index=False) if name.endswith("csv") else table.to_parquet()
    features, ids = new_rows(read(save(CLEAN), target="label"), save(content, name), "key")
    pd.testing.assert_frame_equal(features, FEATURES)
    assert ids.tolist() == ["007", "8", "9", "10"]


def test_one_new_row_is_typed_as_the_training_rows_were(save):
    data = read(save(TABLE.to_csv(index=False, date_format="%m/%d/%Y")), target="label")
    features, ids = new_rows(data, save("size,count,town,day\n,3,75,01/02/2024\n", "new.csv"), "key")
    assert feature_schema(features) == feature_schema(data.X)
    assert features.loc[0, ["town", "day"]].tolist() == ["75", pd.Timestamp("2024-01-02")]
    assert ids is None


def test_dates_that_fit_both_orders_settle_nothing_for_new_rows(save):
    data = read(save("day,y\n01/01/2023,a\n01/01/2024,b\n"), target="y")
    with pytest.raises(InputError, match="date_format must be given"):
        new_rows(data, save("day\n01/02/2024\n", "new.csv"))


@pytest.mark.parametrize("trained", ["%d/%m/%Y", "%d/%m/%Y %H:%M", "%d/%m/%Y %I:%M:%S %p"])
def test_only_the_day_must_be_written_as_in_training(save, trained):
    data = read(save(TABLE[["day", "label"]].to_csv(index=False, date_format=trained)), target="label")
    features, _ = new_rows(data, save("day,note\n01/02/2024,a\n02/03/2024 10:30,b\n", "new.csv"))
    assert features["day"].tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-03-02 10:30")]


def test_a_point_means_what_it_did_in_training_if_training_had_one(save):
    new = save("x,note\n950,a\n2.146,b\n", "new.csv")
    assert new_rows(read(save("x,y\n1.5,a\n2,b\n"), target="y"), new)[0]["x"].tolist() == [950, 2.146]
    with pytest.raises(InputError, match="decimal must be given"):
        new_rows(read(save("x,y\n950,a\n870,b\n"), target="y"), new)


def test_a_missing_column_or_a_bad_cell_is_refused(save):
    data = read(save(CLEAN), target="label")
    with pytest.raises(InputError, match="lacks 'town'"):
        new_rows(data, save(CLEAN.replace("town", "city"), "new.csv"))
    with pytest.raises(InputError, match="'big' in row 2"):
        new_rows(data, save(CLEAN.replace("1.5", "big"), "new.csv"))


def test_columns_without_a_header_never_shift(save):
    path = save("1,2,3,4\n5,6,7,8\n")
    target_first = read(path, header=False, target=1, drop=4)
    assert new_rows(target_first, save("20,30\n", "new.csv"))[0].to_dict("list") == {
        "column 2": [20],
        "column 3": [30],
    }
    with pytest.raises(InputError, match="just the 2 features"):
        new_rows(target_first, save("20,30,40\n", "new.csv"))
    target_last = read(path, header=False, target=-1)
    pd.testing.assert_frame_equal(new_rows(target_last, path)[0], target_last.X)
