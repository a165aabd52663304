"""Tables that are awkward in the ways of well-known public ones. The values are made up."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

import riskgraph as rg
from reading.sample import CLEAN, codes, column_text
from riskgraph.describe.reading import delimited, dialects
from riskgraph.use.cli.main import app


@pytest.fixture
def small_blocks(monkeypatch):
    for name, value in {"_SAMPLE_LINES": 5, "_BLOCK_SIZE": 40, "_BLOCK_SIZE_A_COLUMN": 1}.items():
        monkeypatch.setattr(dialects if name == "_SAMPLE_LINES" else delimited, name, value)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"A/5 {row}" if row % 4 == 0 else str(21000 + row) for row in range(40)], {"mixed_codes"}),
        ([f"{hour:02}.00.00" for hour in range(24)], set()),
        (
            [f"{1000 + 37 * row}-{'ABCDEFGH'[row % 8] * 2}{'XYZ'[row % 3] * 3}" for row in range(60)],
            {"many_categories"},
        ),
    ],
    ids=["tickets", "times of day", "ids"],
)
def test_codes_stay_as_they_are_written(save, cells, expected):
    data = rg.read(save(column_text(cells)), target="y")
    assert (data.X["x"].tolist(), codes(data)) == (cells, expected)


@pytest.mark.parametrize("odd", ['"Soon" he said, "or never', '"Never closed', 'a 5" disk'])
@pytest.mark.parametrize("row", [0, 30])
def test_stray_quotes_between_tabs_are_text(save, small_blocks, odd, row):
    texts = [odd if each == row else f"well, maybe {each}" for each in range(40)]
    path = save("".join(f"{'ab'[each % 2]}\t{text}\n" for each, text in enumerate(texts)))
    assert rg.read(path, header=False, target=1).X["column 2"].tolist() == texts


def test_spaced_numbers_with_a_quoted_name_after_a_tab(save):
    path = save("".join(f'{18 + row}.0   8   307.0\t"ford  model {row}"\n' for row in range(5)))
    assert rg.read(path, header=False, target=1).X.iloc[1].tolist() == [8, 307, "ford  model 1"]


def test_bars_in_every_row_do_not_displace_commas(save):
    assert rg.read(save("a|b,y\nx|1,1\nz|2,2\n"), target=-1).y.tolist() == [1, 2]


def test_a_cell_may_be_longer_than_a_block(save):
    text = 'many "words",\n' * 200_000 + "end"
    path = save(pd.DataFrame({"text": ["a", text, "b"], "y": [1, 2, 3]}).to_csv(index=False))
    assert rg.read(path, target="y").X["text"].tolist() == ["a", text, "b"]


def test_what_comes_late_in_a_file_counts_for_all_of_it(save, small_blocks):
    early = [str(row) for row in range(10, 60)]
    with pytest.raises(rg.InputError, match="'oops' in row 52"):
        rg.read(save(column_text([*early, "oops"])), target="y")
    assert codes(rg.read(save(column_text([*early, "007"])), target="y")) == {"padded_numbers"}
    assert rg.read(save(column_text([*early, str(2**60 + 1)])), target="y").X["x"].iloc[-1] == 2**60 + 1
    assert rg.read(save(column_text([*early, "2,5"])), target="y").X["x"].tolist() == [*range(10, 60), 2.5]
    thousands = [f"1.{row}5" for row in early]
    for cells in ([*early, *thousands], [*thousands, *early]):
        with pytest.raises(rg.InputError, match="decimal must be given"):
            rg.read(save(column_text(cells)), target="y")


def test_a_code_for_missing_is_noticed_and_can_be_named(save, tmp_path, client):
    level = np.where(np.arange(60) % 6, np.arange(60) / 8, -200)
    path = save(
        pd.DataFrame(
            {"level": level, "flow": np.where(level < 0, -200, 30 * level), "y": np.arange(60)}
        ).to_csv(index=False)
    )
    assert "-200 in 'level', 'flow'" in dict(rg.read(path, target="y")._notices)["missing_code"]
    assert not codes(rg.read(path, target="y", missing=-200))
    assert rg.read(path, target="y", missing={"LEVEL": [-200.0]}).X.isna().sum().tolist() == [10, 0]
    assert len(rg.read(path, target="level", missing=["-200"])) == 50

    store, out = str(tmp_path / "store"), tmp_path / "out.csv"
    with client.as_current():
        options = ["--target", "y", "--models", "linear", "--missing", "-200", "--store", store]
        assert CliRunner().invoke(app, ["run", str(path), *options]).exit_code == 0
        CliRunner().invoke(
            app, ["predict", store, str(save("level,flow\n-200,3\n,3\n", "new.csv")), "-o", str(out)]
        )
    coded, empty = pd.read_csv(out)["prediction"]
    assert coded == empty


def test_svmlight_has_its_own_target(tmp_path):
    X, y = np.array([[0, 1.5, 0], [2, 0, 0.25], [0, 0, 4]]), [1, -1, 1]
    dump_svmlight_file(X, y, str(tmp_path / "rows.svm"), zero_based=False)
    data = rg.read(tmp_path / "rows.svm")
    assert (data.X.to_numpy().tolist(), data.y.tolist(), data.X.columns[0]) == (X.tolist(), y, "feature 1")


def test_a_separate_test_set_is_checked_against_the_training_rows(save):
    header, body = CLEAN.split("\n", 1)
    train = rg.read(save(f"{header}\n{body * 10}"), target="label")

    def notices(text):
        holdout = rg.Holdout(data=rg.read(save(text, "test.csv"), target="label"))
        return " ".join(rg.plan(train, "baseline", estimate=holdout).notices["message"])

    assert "'PARIS' as 'Paris', 'yes.' as 'yes'" in notices(
        CLEAN.replace("yes", "yes.").replace("aris", "ARIS")
    )
    with pytest.raises(rg.InputError, match=r"'yes', 'no'; got 'yes\.', 'no', 'yes'"):
        notices(CLEAN.replace("yes", "yes.", 1))
    with pytest.raises(rg.InputError, match="'town' is categorical there and numeric here"):
        notices(CLEAN.replace("Orléans", "45").replace("Paris", "75"))
    assert "'PARIS' where the training rows have 'Paris'" in notices(CLEAN.replace("Paris", "PARIS", 1))
    assert "never see" not in notices(CLEAN.replace("Orléans", "").replace("Paris", ""))


WORDS = st.text('ab é,;"\n\t|', max_size=8).map(lambda text: f"a{text}b")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**6), 10**6)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(WORDS, NUMBERS), min_size=2, max_size=25),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "A title\n\n", "# a comment\n"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_whatever_pythons_writer_saves_comes_back(tmp_path_factory, rows, separator, quoting, above, ending):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows([("words", "number"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes((above + text.getvalue()).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dialects, "_SAMPLE_LINES", 9)
        patch.setattr(delimited, "_BLOCK_SIZE_A_COLUMN", 15)
        patch.setattr(delimited, "_BLOCK_SIZE", 30)
        data = rg.read(path, target="number", task="regression")
    assert list(zip(data.X["words"], data.y.tolist(), strict=True)) == rows


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_more_rows_than_the_first_ones_promise_all_come_back(tmp_path, small_blocks, name):
    table = pd.DataFrame(
        {"x": np.arange(400) / 8, "n": range(400), "note": ["long " * 30 + "."] * 8 + ["a"] * 392}
    )
    table.to_csv(tmp_path / name, index=False)
    pd.testing.assert_frame_equal(rg.read(tmp_path / name).X, table, check_dtype=False)


@pytest.mark.parametrize(
    ("cells", "is_noticed"),
    [
        ([*range(1, 51)] * 30 + [-999] * 30, True),
        ([-999] * 1200 + [*range(1, 51)] * 6, True),
        ([*range(1, 51)] * 30 + [-999] * 30 + [-900], False),
    ],
    ids=["only late", "nothing else at first", "a late neighbour"],
)
def test_a_code_for_missing_is_judged_on_all_rows(save, cells, is_noticed):
    assert ("missing_code" in codes(rg.read(save(column_text(cells)), target="y"))) == is_noticed


def test_a_stray_cell_is_found_in_a_column_too_long_to_be_seen_whole(save):
    with pytest.raises(rg.InputError, match="'oops' in row 150002"):
        rg.read(save(column_text([*range(150_000), "oops", *range(150_000)])), target="y")
