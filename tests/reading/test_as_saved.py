import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st

from reading.sample import CLEAN, FEATURES, TABLE, assert_is_sample, codes
from riskgraph.describe.reading.read import read
from riskgraph.describe.reading.sources import Source
from riskgraph.errors import InputError

HEADER, BODY = CLEAN.split("\n", 1)
SAME = {
    "clean": CLEAN,
    "a stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": '\ufeff"size"' + CLEAN[4:],
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n  \n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "a trailing separator in the header": HEADER + ",\n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",Paris", ', "Paris"'),
    "missing markers": CLEAN.replace("\n,", "\n?,").replace(",,", ",NA,"),
    "a failed formula": CLEAN.replace("\n,", "\n#DIV/0!,"),
    "full-width digits": CLEAN.replace("1200", "\uff11\uff12\uff10\uff10"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "other numbers": CLEAN.replace("1200", "1 200").replace("-4.5", "−45e-1").replace(",3,", ",+3.0,"),
    "day first": TABLE.to_csv(index=False, date_format="%d/%m/%Y"),
    "month first": TABLE.to_csv(index=False, date_format="%m/%d/%Y %I:%M %p"),
    "month names": TABLE.to_csv(index=False, date_format="%d %b %Y"),
    "zones": TABLE.to_csv(index=False, date_format="%Y-%m-%dT02:00:00+02:00"),
}
SPACED = CLEAN.replace("\n,", "\n?,").replace(",,", ",?,")
COMMAS = CLEAN.replace(",", ";").replace(".", ",")
INFERRED = {
    "title": ("Sales\n\n" + CLEAN, "1 line above"),
    "padded title": ("Sales,,,,\n,,,,\n" + CLEAN, "1 line above"),
    "title with commas": ("Sales, March\nBy,Ann\n" + CLEAN, "2 lines above"),
    "full title": ("a,b,c,d,e\n" + CLEAN, "1 line above"),
    "comments": ('# made on 2024-03-01\n# 4 rows, 5" disk\n' + CLEAN, "2 lines above"),
    "a sep= line": ("sep=;\n" + CLEAN.replace(",", ";"), "a sep= line gives ';' as the separator"),
    "markdown fence": (f"```csv\n{CLEAN}```\n", "1 line above"),
    "decimal commas": (COMMAS, "',' marks the decimals"),
    "quoted decimal commas": (
        CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"').replace("-4.5", '"-4,5"'),
        "','",
    ),
    "both marks": (COMMAS.replace("1200", "1.200"), "'.' marks the thousands"),
    "thousands with decimals": (CLEAN.replace("1200", '"1,200.0"'), "',' marks the thousands"),
    "runs of spaces": (SPACED.replace(",", "   ").replace("\n", " \n  "), "spaces"),
    "spaces and tabs": (
        HEADER.replace(",", "\t") + "\n" + SPACED.split("\n", 1)[1].replace(",P", "\tP").replace(",", "  "),
        "spaces",
    ),
}
SETTLED = {
    "thousands": (CLEAN.replace("1200", '"1,200"'), "or thousands", {"thousands": ","}),
    "a title in full": ("a,b,c,d,e\n" + CLEAN, "set skip", {"skip": 1}),
    "a code for missing": (CLEAN.replace("\n,", "\n-,"), "under missing", {"missing": "-"}),
    "windows encoding": (CLEAN.encode("cp1252"), "encoding must", {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), "encoding must", {"encoding": "utf-16"}),
    "utf-16 without a mark": (CLEAN.encode("utf-16-le"), "encoding must", {"encoding": "utf-16-le"}),
    "short years": (
        TABLE.to_csv(index=False, date_format="%d/%m/%y"),
        "set date_format",
        {"date_format": "%d/%m/%y"},
    ),
}
ARFF = """% a comment
@relation sample
@attribute size integer
@attribute count numeric
@attribute town string
@attribute 'day' DATE "yyyy-MM-dd"
@attribute label {yes,no}
@data
"""


def saved_by(write, **options):
    write(content := io.BytesIO(), **options)
    return content.getvalue()


def as_xls(file):
    book = xlwt.Workbook()
    sheet = book.add_sheet("sales")
    for row, line in enumerate(CLEAN.splitlines()):
        for column, cell in enumerate(line.split(",")):
            sheet.write(row, column, float(cell) if row and column < 2 and cell else cell)
    book.save(file)


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return content.getvalue()


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_saved_gives_the_clean_frame(save, form):
    assert_is_sample(read(save(SAME[form]), target=" Label"))


@pytest.mark.parametrize("form", INFERRED)
def test_a_file_with_one_reading_needs_no_option_and_says_how_it_was_read(save, form):
    content, words = INFERRED[form]
    assert_is_sample(data := read(save(content), target="label"))
    assert words in dict(data._notices)["read_as"]


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are opened, in order."""
    names, open_source = [], Source.open
    monkeypatch.setattr(Source, "open", lambda source: names.append(source.name) or open_source(source))
    return names


@pytest.mark.parametrize("form", ["decimal commas", "both marks", "thousands with decimals"])
def test_marks_are_found_without_a_second_read(save, opened, form):
    assert_is_sample(read(save(INFERRED[form][0]), target="label"))
    assert opened == ["table.csv"]


def test_a_point_that_was_taken_for_decimals_is_read_again_beside_a_decimal_comma(save):
    assert read(save("x;n\n1.001,5;1234\n2,5;2.000\n")).X["n"].tolist() == [1234, 2000]
    assert read(save("x;n\n1,5;1234\n2,5;1.250\n")).X["n"].tolist() == [1234, 1250]
    with pytest.raises(InputError, match=r"'3\.0' in row 3"):
        read(save("x;n\n1,5;1234\n2,5;3.0\n"))


def test_each_file_with_decimal_commas_is_checked_for_sums(save, tmp_path):
    rows = "x;z\n" + "1,5;2,5\n" * 6
    save(rows + "9,0;15,0\n", "1.csv")
    save(rows, "2.csv")
    with pytest.raises(InputError, match=r"row 8 of '1\.csv' looks like a row of totals"):
        read(tmp_path)


def test_only_a_file_whose_numbers_prove_to_be_codes_is_read_again(save, tmp_path, opened):
    save("code,y\n1.50,1\n", "1.csv")
    save("code,y\nV1,2\nV2,3\n", "2.csv")
    assert read(tmp_path, target="y").X["code"].tolist() == ["1.50", "V1", "V2"]
    assert opened == ["1.csv", "2.csv", "1.csv"]


@pytest.mark.parametrize("form", SETTLED)
def test_an_unclear_file_is_refused_with_the_option_that_settles_it(save, form):
    content, advice, options = SETTLED[form]
    with pytest.raises(InputError, match=advice):
        read(save(content), target=-1, header=True)
    assert_is_sample(read(save(content), target="label", **options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.CSV.GZ", gzip.compress(CLEAN.encode())),
        ("t.csv.bz2", bz2.compress(CLEAN.encode())),
        ("t.csv.xz", lzma.compress(CLEAN.encode())),
        ("t.zip", zipped("t.csv", "__MACOSX/._t.csv")),
        ("t.jsonl", TABLE.to_json(orient="records", lines=True, date_format="iso")),
        ("t.arff", ARFF + TABLE.to_csv(index=False, header=False, na_rep="?")),
        ("t.parquet", TABLE.to_parquet()),
        ("t.feather", saved_by(TABLE.to_feather)),
        ("t.ods", saved_by(TABLE.to_excel, engine="odf", index=False)),
        ("t.xls", saved_by(as_xls)),
        (
            "days.parquet",
            TABLE.assign(day=TABLE.day.dt.date, town=TABLE.town.astype("category")).to_parquet(),
        ),
        (
            "zone.parquet",
            TABLE.assign(day=TABLE.day.dt.tz_localize("UTC").dt.tz_convert("+09:00")).to_parquet(),
        ),
        ("money.parquet", TABLE.assign(count=[Decimal(count) for count in TABLE["count"]]).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_format_gives_the_same_frame(save, name, content):
    assert_is_sample(read(save(content, name), target="label"))


def test_a_workbook_needs_its_sheet_named_but_not_its_title(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="plain", index=False)
        TABLE.to_excel(book, sheet_name="titled", index=False, startrow=2, startcol=1)
        book.sheets["titled"]["B1"] = "Sales"
    with pytest.raises(InputError, match=r"sheet must.*'plain', 'titled'"):
        read(path, target="label")
    assert_is_sample(read(path, target="label", sheet="titled"))
    assert_is_sample(read(path, target="label", sheet="plain", decimal=","))
    assert_is_sample(read(path, target="label", sheet="titled", skip=2))
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["label"]}).to_excel(book, sheet_name="notes", index=False)
        TABLE.to_excel(book, sheet_name="rows", index=False)
    assert_is_sample(read(path, target="label"))


def test_parquet_keeps_its_declared_text_and_long_ids(save):
    table = TABLE.assign(code=["007", "7", "8", "9"], key=pd.array([2**60 + 1, None, 3, 4]))
    table["count"] = table["count"].astype("category")
    data = read(save(table.to_parquet(), "t.parquet"), target="label", id="key")
    assert data.X["count"].tolist() == ["3", "1200", "5", "6"]
    assert data.X["code"].tolist() == ["007", "7", "8", "9"]
    assert data.ids.tolist() == [str(2**60 + 1), "", "3", "4"]


@pytest.mark.parametrize("content", [BODY, "?,red,yes\n2,blue,no\n3,red,no\n", "red,yes\nblue,no\nred,no\n"])
def test_a_first_row_of_data_is_never_taken_for_names(save, content):
    with pytest.raises(InputError, match="Set header to false"):
        read(save(content), target=-1)
    assert len(read(save(content), target=-1, header=False)) == content.count("\n")


def test_numbers_are_names_when_header_says_so(save):
    data = read(save("0,1,2\n5,6,7\n8,9,4\n"), target="2", header=True)
    assert data.y.tolist() == [7, 4]
    with pytest.raises(InputError, match="Write one of '2', '1' exactly"):
        read(save("0,1,2\n5,6,7\n8,9,4\n"), target=2, header=True)


def test_decimal_commas_are_not_taken_for_separators(save):
    path = save("1,5;2,5;3\n1,5;2,5;4\n")
    assert read(path, header=False).X.iloc[0].tolist() == [1.5, 2.5, 3]
    assert read(path, header=False, separator=";", decimal=",").X.iloc[0].tolist() == [1.5, 2.5, 3]


@pytest.mark.parametrize(
    "options",
    [{}, {"index_label": False}, {"index_label": False, "sep": " ", "na_rep": "NA", "quoting": 2}],
    ids=["pandas", "R with commas", "R"],
)
def test_saved_row_numbers_are_left_out(save, options):
    path = save(TABLE.to_csv(**options))
    assert_is_sample(data := read(path, target="label"))
    assert "unnamed_column" in codes(data)
    assert read(path, target="label", id=1).ids.tolist() == ["0", "1", "2", "3"]
    assert len(read(save(TABLE[:1].to_csv(**options), "one.csv"), target="label").X.columns) == 4
    assert read(path, target="label", keep=1).X["column 1"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("firsts", [("1", "1", "2"), ("0.5", "1.5", "2.5")])
def test_a_header_that_lacks_its_last_name_is_not_shifted(save, firsts):
    with pytest.raises(InputError, match="must name each of its 3 columns"):
        read(save("x,y\n" + "".join(f"{first},2,3\n" for first in firsts)), target="y")


def test_one_column_with_decimal_commas_has_no_row_names(save):
    with pytest.raises(InputError, match="must name each"):
        read(save("x\n1,5\n2,7\n3,1\n"))


def test_an_unnamed_index_of_dates_is_a_column(save):
    dated = TABLE.set_index("day").rename_axis(None)
    for content in (dated, dated.to_period("D"), dated.set_axis(dated.index.date)):
        data = read(save(content.to_parquet(), "t.parquet"), target=-1)
        assert (data.X["index"].tolist(), data.y.tolist()) == (TABLE["day"].tolist(), TABLE["label"].tolist())
    assert (read(save(dated.to_parquet(), "t.parquet"), target=4, time="index").time == TABLE["day"]).all()
    assert read(save(dated.to_csv()), target="label").X["column 1"].tolist() == TABLE["day"].tolist()


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods"])
def test_a_merged_cell_holds_for_its_rows(tmp_path, name):
    table = pd.DataFrame({"region": [*"nnnss"], "shop": [*"abcde"], "gap": [1, None, 3, 4, 5], "y": range(5)})
    table.set_index(["region", "shop"]).to_excel(tmp_path / name, startrow=1, startcol=1)
    data = read(tmp_path / name, target="y")
    pd.testing.assert_frame_equal(data.X, table.drop(columns="y"), check_dtype=False)
    assert "merged" in dict(data._notices)["read_as"]


def test_a_merged_title_or_heading_is_not_spread(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Sales"], ["a", "b", "y"], ["p", None, "yes"], ["South"], ["q", "r", "no"]):
        book.active.append(row)
    for cells in ("A1:C1", "A3:B3", "A4:C4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    data = read(tmp_path / "t.xlsx", target="y")
    assert (data.X.to_numpy().tolist(), data.y.tolist()) == ([["p", "p"], ["q", "r"]], ["yes", "no"])


def test_a_row_of_totals_in_money_is_left_out(save):
    rows = "".join(f'shop {row},"${row},000.50",{row}\n' for row in range(1, 8))
    data = read(save(f'shop,sales,y\n{rows}Total,"$28,003.50",28\n'), target="y")
    assert data.X["sales"].tolist() == [1000 * row + 0.5 for row in range(1, 8)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "it is empty"),
        ("t.csv", HEADER, "must have rows of data"),
        ("t.csv", CLEAN + "1,2\n", "row 6 has 2"),
        ("t.csv", CLEAN.replace("Orléans", "Orléans, France"), "row 2 has 6"),
        ("t.csv", CLEAN.replace("count", "size "), "'size' more than once"),
        ("t.csv", CLEAN + CLEAN, "row 6 of 't.csv' repeats them"),
        ("t.csv", CLEAN + BODY + ",,Total,,\n", "row of totals"),
        ("t.csv", CLEAN + BODY + ",2428,,,\n", "row of totals"),
        ("t.csv", CLEAN + BODY + ",2400,Total,,\n", "row of totals"),
        ("t.zip", zipped("a.csv", "b.csv"), "must hold one file"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-20], "Check that it is complete"),
        ("t.parquet", CLEAN, "format of its suffix"),
        ("t.sav", CLEAN, "is an SPSS file"),
        ("t.jsonl", '{"a": 1, "a": 2}', "distinct names"),
        ("t.jsonl", '{"a": [1], "label": 2}', "List it under drop"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_damaged_table_is_refused_with_its_cause(save, name, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content, name), target="label")


@pytest.mark.parametrize(
    ("clean", "totals"),
    [
        (CLEAN + BODY, "Total,2428,,,"),
        (CLEAN + BODY, "-1.5,2428,Grand total,,"),
        (CLEAN + BODY, "-1.5,,,Sum:,"),
        (COMMAS + COMMAS.split("\n", 1)[1], "-1,5;;;;Total"),
    ],
    ids=["label among numbers", "among text", "among dates", "in the target, with decimal commas"],
)
def test_a_labelled_row_of_sums_is_left_out(save, clean, totals):
    data = read(save(clean + totals), target="label")
    pd.testing.assert_frame_equal(data.X, pd.concat([FEATURES] * 2, ignore_index=True))
    assert data.y.tolist() == 2 * TABLE["label"].tolist()
    assert "the last row holds totals" in dict(data._notices)["read_as"]


def test_an_unclosed_quote_does_not_swallow_the_later_rows(save):
    with pytest.raises(InputError, match=r"opens with a quote.*row 2"):
        read(save(CLEAN.replace("yes", '"yes', 1)), target="label", separator=",")


@pytest.mark.parametrize(
    "options",
    [
        {"header": 0},
        {"skip": -1},
        {"separator": "::"},
        {"decimal": ""},
        {"thousands": "."},
        {"encoding": "rot13"},
        {"date_format": "DD/MM/YYYY"},
        {"date_format": "%d/%d"},
        {"sheet": 1},
        {"missing": [None]},
        {"missing": {"twon": -1}},
        {"max_gb": 0},
        {"target": 0},
        {"target": True},
        {"drop": ["twon"]},
        {"keep": "town", "drop": "town"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(save, options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} must be"):
        read(save(CLEAN), **options)


@settings(max_examples=12)
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text(',;"\n \t\0.-/1aé?', max_size=4))
def test_an_edit_is_refused_or_leaves_the_other_rows_as_they_were(tmp_path_factory, start, length, inserted):
    edited = CLEAN[:start] + inserted + CLEAN[start + length :]
    path = tmp_path_factory.getbasetemp() / "edited.csv"
    path.write_text(edited, encoding="utf-8")
    assume(edited != CLEAN)
    try:
        data = read(path, target=-1)
    except InputError:
        reject()  # a refusal counts for no example, and Hypothesis fails if it finds nothing else

    def rows(features, labels):
        # Without the first column, which is left out if the edit takes its name.
        table = features.iloc[:, -3:].assign(label=labels)
        return table.to_csv(index=False, header=False, float_format="%g").splitlines()

    clean = zip(BODY.splitlines(), rows(FEATURES, TABLE["label"]), strict=True)
    untouched = [row for line, row in clean if line in edited.split("\n")]
    assert [row for row in rows(data.X, data.y) if row in untouched] == untouched
    assert len(data.X) == len(data.y) <= len(FEATURES) + 1
