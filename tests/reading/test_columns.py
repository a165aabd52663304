import json

import numpy as np
import pandas as pd
import pytest

from reading.sample import CLEAN, codes, column_text
from riskgraph.describe.data.data import Data
from riskgraph.describe.reading.read import read
from riskgraph.errors import InputError
from riskgraph.use.cli.studies import describe_reading


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3", "4"], "'about 3' in row 4 of 'table.csv'"),
        (["-", "-", "-", "-", "1.5", "2.5"], "only numbers; got '-'"),
        (["$5", "$6", "€7"], "'€7' in row 4.*in one unit"),
        (["5%", "6%", "7"], "'7' in row 4.*in one unit"),
        (["5", "6", "7%"], "'7%' in row 4"),
        (["5", "6", "7k"], "'7k' in row 4"),
        (["5", "6", "(7"], "only numbers"),
        (["5", "6", "-7-"], "only numbers"),
        (["0.5", "1.5", "<0.1"], "only numbers"),
        (["950", "2.146"], "decimal must be given.*'2.146' in row 3"),
        (["950", "2.000"], "decimal must be given"),
        (["950 €", "-2.146 €"], "decimal must be given"),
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
        (["2024-01-31", "2024-02-01"], "date_feature"),
        ([f"{size}.5 {'mc'[size % 2]}m" for size in range(12)], "numbers_as_text"),
        ([f"the customer called about order {order}" for order in range(60)], "free_text"),
        ([f"shop{number}" for number in range(2500)], "many_categories"),
        (["Male", "male"], "similar_labels"),
    ],
)
def test_an_odd_feature_gets_a_notice_that_names_it(save, cells, code):
    (notice,) = read(save(column_text(cells)), target="y")._notices
    assert notice.code == code
    assert "'x'" in notice.message


@pytest.mark.parametrize(
    ("cells", "expected", "words"),
    [
        (["7.25%", "-11.5 %", "(9%)", "0"], [0.0725, -0.115, -0.09, 0], "percentages in 'x' are fractions"),
        (["7,25%", "11%"], [0.0725, 0.11], "',' marks the decimals"),
        (["$1,200", "-$5", "$-6", "($7)", "$ (8)", "$ -", "9"], [1200, -5, -6, -7, -8, 0, 9], "numbers in $"),
        (["1.900,50 €", "2.146 €", "950 €"], [1900.5, 2146, 950], "numbers in €"),
        (["R$ 5,5", "R$ 6"], [5.5, 6], "numbers in R$"),
        (["CHF 1'200.50", "CHF 6"], [1200.5, 6], "numbers in CHF"),
        (["(3.5)", "2", "(1,200.5)"], [-3.5, 2, -1200.5], "'(3.5)' in 'x' is -3.5"),
        (["3.5-", "2", "4"], [-3.5, 2, 4], "'3.5-' in 'x' is -3.5"),
        (["1.234.567", "950"], [1234567, 950], "'.' marks the thousands"),
        ([f"{size} mm" for size in range(30, 42)], list(range(30, 42)), "numbers in mm"),
        ([*map(str, range(40, 90)), "90+"], list(range(40, 91)), "'90+' in 'x' is 90"),
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"], "categories"),
        (["1", "2", "3", ">3"], ["1", "2", "3", ">3"], "categories"),
        (["0", "0", "0", "a"], ["0", "0", "0", "a"], "categories"),
        (['"0"', '"1"', '"2"', '"a"'], ["0", "1", "2", "a"], "categories"),
    ],
)
def test_a_column_with_one_reading_is_read_so_and_says_it(save, cells, expected, words):
    path = save(column_text(cells))
    data = read(path, target="y")
    assert data.X["x"].tolist() == read(path, target="x").y.tolist() == expected
    assert words in dict(data._notices)["read_as"]


def test_quotes_around_every_cell_or_around_measurements_excuse_no_slip(save):
    for text in ('"x","y"\n"1","1"\n"2","2"\n"3","3"\n"a","4"\n', 'x,y\n"1",1\n"2.5",2\n"3",3\n"a",4\n'):
        with pytest.raises(InputError, match="'a' in row 5"):
            read(save(text), target="y")


def test_a_point_is_settled_by_an_option_another_column_or_a_typed_cell(save, tmp_path):
    path = save(column_text(["950", "2.146"]))
    with pytest.raises(InputError, match="thousands"):
        read(path, target="x")
    assert read(path, target="x", decimal=".").y.tolist() == [950, 2.146]
    assert read(path, target="x", decimal=",", thousands=".").y.tolist() == [950, 2146]
    for other in ("0.5", "$0.5"):
        assert read(save(f"x,z\n950,1\n2.146,{other}\n"), target="x").y.tolist() == [950, 2.146]
    table = pd.DataFrame({"x": [950, 2.146], "z": [1, 2]})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    assert read(tmp_path / "t.xlsx", target="x").y.tolist() == [950, 2.146]
    table.astype(str).replace("950.0", "950").to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match="thousands"):
        read(tmp_path / "t.xlsx", target="x")


ROWS = np.arange(40)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("id", ROWS + 1, True),
        ("PassengerId", ROWS * 37, True),
        ("Customer ID", [*(f"{row}-AB" for row in ROWS[1:]), None], True),
        ("id_order", [*ROWS[1:], "A7"], True),
        ("Unnamed: 0", ROWS, True),
        ("source_index", ROWS, True),
        ("price_index", 900 + ROWS * 7, False),
        ("index", ROWS + 0.5, False),
        ("key", ROWS / 4, False),
        ("shop_id", ROWS // 2, False),
        ("paid", ROWS, False),
        ("CUSTOMERID", ROWS * 3, True),
        ("date_key", pd.date_range("2024", periods=40), False),
        ("answer key", [f"it is number {row} here" for row in ROWS], False),
    ],
)
@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_an_id_is_left_out_unless_it_is_kept(save, file, name, values, is_id):
    table = pd.DataFrame({name: values, "x": ROWS % 7, "y": ROWS % 2})
    table = table.astype({name: "string"}) if table[name].dtype == object else table
    path = save(table.to_csv(index=False) if file == "t.csv" else table.to_parquet(), file)
    data = read(path, target="y")
    assert (name not in data.X, "id_left_out" in codes(data)) == (is_id, is_id)
    if is_id and name != "id_order":
        assert name in read(path, target="y", keep=name).X
        assert name in read(path, target="y", drop="x").X  # nothing else is left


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


@pytest.mark.parametrize(
    ("cells", "words"),
    [(["1+", "1-", "2+", "2-", "1", "2"], "'1\\+' in row 2"), (["1.200 €", "12.000 €"], "thousands")],
)
def test_grades_and_money_with_three_decimals_are_not_guessed(save, cells, words):
    with pytest.raises(InputError, match=words):
        read(save(column_text(cells)), target="y")


@pytest.mark.parametrize("cells", [["CAD001", "CAD002"], ["INR-1", "INR-2"], ["a", "#REF!"]])
def test_codes_that_look_like_amounts_or_errors_stay_text(save, cells):
    assert read(save(column_text(cells)), target="y").X["x"].tolist() == cells


def test_a_code_for_missing_values_may_carry_the_columns_unit(save):
    assert read(save(column_text(["5%", "-999%"])), target="y", missing=[-999]).X["x"].isna().tolist() == [
        0,
        1,
    ]


def test_unsorted_numbers_are_row_names_only_in_quotes(save):
    assert read(save('"x","y"\n"27",5,1\n"11",6,0\n"35",7,1\n'), target="y").X["x"].tolist() == [5, 6, 7]
    with pytest.raises(InputError, match="must name each"):
        read(save("x,y\n27,5,1\n11,6,0\n35,7,1\n"), target="y")
