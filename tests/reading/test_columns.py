import json

import numpy as np
import pandas as pd
import pytest

from reading.sample import CLEAN, codes, column_text
from riskgraph.data.data import Data
from riskgraph.errors import InputError
from riskgraph.reading.read import read
from riskgraph.reading.summary import describe_reading


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3", "4"], "'about 3' in row 4 of 'table.csv'"),
        (["-", "-", "-", "-", "1.5", "2.5"], "only numbers; got '-'"),
        (["$5", "$6"], "only numbers"),
        (["5%", "6%"], "only numbers"),
        (["1", "2", "²"], "only numbers"),
        (["234,567", "345,678"], "Set decimal to ','"),
        (["01/02/2024", "03/04/2024"], "Set it to '%d/%m/%Y' or '%m/%d/%Y'"),
        (["31/01/2024", "01/31/2024"], "all written one way"),
        (["2024-01-31", "2024-02-30"], "'2024-02-30' in row 3"),
        (["2024-01-31", "2024-02-01", "today"], "'today' in row 4"),
        (["2024-01-31 10:00Z", "2024-01-31 10:00"], "all have a zone, or none"),
    ],
)
def test_a_column_whose_type_would_be_a_guess_is_refused_unless_categorical(save, cells, message):
    with pytest.raises(InputError, match=message):
        read(save(column_text(cells)), target="y")
    assert read(save(column_text(cells)), target="y", categorical="X").X["x"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["", "NA"], "empty_column"),
        (["a", "a"], "constant_column"),
        (["1", "-inf"], "infinite_values"),
        (["007", "012"], "padded_numbers"),
        (["950", "1.250"], "grouped_digits"),
        (["2024-01-31", "2024-02-01"], "date_feature"),
        ([f"{size}.5 mm" for size in range(12)], "numbers_as_text"),
        ([f"the customer called about order {order}" for order in range(60)], "free_text"),
        ([f"shop{number}" for number in range(2500)], "many_categories"),
        (["Male", "male"], "similar_labels"),
    ],
)
def test_an_odd_feature_gets_a_notice_that_names_it(save, cells, code):
    (notice,) = read(save(column_text(cells)), target="y")._notices
    assert notice.code == code
    assert "'x'" in notice.message


def test_spreadsheet_day_numbers_get_a_notice(save):
    assert codes(read(save("date,y\n45322,a\n45323,b\n"), target="y")) == {"dates_as_numbers"}


def test_labels_groups_and_ids_stay_text(save):
    data = read(save("x,g,i,y\n1,007,01,None\n2,7,NA,NA\n3,7,,a\n"), target="y", group="g", id="i")
    assert data.y.tolist() == ["None", "NA", "a"]
    assert data.groups.tolist() == ["007", "7", "7"]
    assert data.ids.tolist() == ["01", "NA", ""]
    assert codes(data) == {"missing_like_label"}


def test_a_padded_target_is_labels_unless_the_task_is_regression(save):
    path = save(column_text(["007", "7", "12"]))
    assert read(path, target="x").y.tolist() == ["007", "7", "12"]
    assert codes(read(path, target="x")) == {"numbers_as_labels"}
    assert read(path, target="x", task="regression").y.tolist() == [7, 7, 12]


@pytest.mark.parametrize(
    ("cells", "kept"), [(["1", "NA", "0", ""], [1, 0]), (["a", "?", "b", ""], ["a", "b"])]
)
def test_rows_without_a_target_are_left_out_with_a_notice(save, cells, kept):
    data = read(save(column_text(cells)), target="x", drop="y")
    assert list(map(repr, data.y.tolist())) == list(map(repr, kept))
    assert data.X["n"].tolist() == [0, 2]
    assert data._notices[0].code == "missing_target"
    assert data._notices[0].message.startswith("2 of 4 rows")


@pytest.mark.parametrize(
    ("role", "cells", "message"),
    [
        ("target", ["1", "inf"], "must be finite; got 'inf' in row 3"),
        ("target", ["", "?"], "It is empty"),
        ("target", ["2024-01-31", "2024-02-01"], "It holds dates"),
        ("group", ["a", ""], "a value in every row.*row 3"),
        ("time", ["2024-01-31", "NA"], "a value in every row.*row 3"),
        ("time", ["spring", "autumn"], "must hold dates"),
        ("weight", ["1", "-1"], "must not be negative"),
    ],
)
def test_a_bad_value_in_a_role_is_refused(save, role, cells, message):
    with pytest.raises(InputError, match=message):
        read(save(column_text(cells)), **{role: "x"})


@pytest.mark.parametrize(
    ("cells", "date_format", "expected"),
    [
        (["01/02/2024", "02/01/2024"], "%d/%m/%Y", ["2024-02-01", "2024-01-02"]),
        (["01022024", "02012024"], "%m%d%Y", ["2024-01-02", "2024-02-01"]),
        (["2024-01", "2024-02"], None, ["2024-01-01", "2024-02-01"]),
        (
            ["2024-03-31T01:30+01:00", "2024-03-31T03:00+02:00"],
            None,
            ["2024-03-31T00:30", "2024-03-31T01:00"],
        ),
    ],
)
def test_times_are_read_as_utc(save, cells, date_format, expected):
    data = read(save(column_text(cells)), target="y", time="x", date_format=date_format)
    np.testing.assert_array_equal(data.time, np.array(expected, "datetime64[ns]"))


def test_the_origin_has_real_names_and_is_json(save):
    data = read(save(CLEAN), target="5", time="DAY", drop=[np.int64(2)], skip=np.int64(0))
    origin = json.loads(json.dumps(data._origin))
    assert (origin["file"], origin["target"], origin["time"]) == ("table.csv", "label", "day")
    assert origin["drop"] == ["count"]
    assert origin["format"].items() >= {"header": True, "decimal": ".", "encoding": "utf-8"}.items()


def test_the_summary_says_how_the_table_was_read(save):
    assert describe_reading(read(save(CLEAN), target="size", drop="label")) == [
        "Read 3 rows from table.csv: target size",
        "1 numeric column: count",
        "1 categorical column: town",
        "1 date column: day",
        "Left out: label; 1 row with no target",
    ]
    assert describe_reading(Data(np.ones((3, 2)))) == ["Read 3 rows"]


@pytest.mark.parametrize(
    ("file", "options", "rows", "numeric"),
    [
        ("penguins.csv", {"target": "species"}, 344, 5),
        ("penguins_raw.csv", {"target": "Species"}, 344, 7),
        ("bank.csv", {"target": "y"}, 4521, 7),
        ("crx.data", {"target": 16, "header": False}, 690, 6),
        ("parkinsons_updrs.data", {"target": "total_UPDRS"}, 5875, 21),
        ("day.csv", {"target": "cnt"}, 731, 14),
        ("hour.csv", {"target": "cnt"}, 17379, 15),
        ("winequality-white.csv", {"target": "quality"}, 4898, 11),
        ("faithful.csv", {}, 272, 2),
    ],
)
def test_public_tables_have_the_numbers_that_pandas_finds(shared, file, options, rows, numeric):
    path = shared / "data" / file
    numbers = read(path, **options).X.select_dtypes("number")
    assert numbers.shape == (rows, numeric)
    separator = ";" if file.startswith(("bank", "wine")) else ","
    names = [f"column {place}" for place in range(1, 17)] if "header" in options else None
    expected = pd.read_csv(path, sep=separator, names=names, na_values="?")
    np.testing.assert_array_equal(numbers, expected[numbers.columns])
