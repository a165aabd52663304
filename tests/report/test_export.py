import csv
import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import riskgraph as rg
from riskgraph.report.export import safe_csv

NAMES = ["<script>", "=1+1", "a_b$", "a|b", "*x* `y` [z](w)", "back\\", "&amp; ~~s~~"]


def table():
    return pd.DataFrame({"risk": np.arange(len(NAMES)) / -3}, pd.Index(NAMES, name="model"))


def test_csv_keeps_every_digit(tmp_path):
    back = pd.read_csv(rg.export_table(table(), tmp_path / "new" / "t.csv"))
    assert back["risk"].tolist() == table()["risk"].tolist()
    assert back["model"].tolist() == [name.replace("=", "'=") for name in NAMES]


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_no_cell_or_heading_is_a_formula_and_numbers_are_untouched(dtype):
    risky, harmless = (
        ["=A1", "+A1", "-1+A1", "@SUM(1)", " =A1", "\tx"],
        ["-1", "+2.5", "a=b", "x\r=A1", "a,b"],
    )
    frame = pd.DataFrame({"=h": pd.Series(risky + harmless, dtype=dtype), "n": -1})
    heading, *cells = csv.reader(io.StringIO(safe_csv(frame), newline=""))
    assert heading == ["'=h", "n"]
    assert cells == [[text, "-1"] for text in [*(f"'{text}" for text in risky), *harmless]]
    assert frame["=h"].tolist() == risky + harmless


def test_markdown_renders_as_the_names_themselves(tmp_path):
    text = rg.export_table(table(), tmp_path / "t.md").read_text()
    page = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    assert [html.unescape(cell) for cell in re.findall("<td>([^<]*)</td>", page)] == NAMES


def test_latex_escapes_its_signs(tmp_path):
    frame = pd.DataFrame({"a_b$": ["[1] 5% & \\x{}", "<script>"], "p": [-0.123456, np.nan]})
    assert rg.export_table(frame, tmp_path / "t.tex").read_text().splitlines()[2:6] == [
        r"a\_b\$ & p \\",
        r"\midrule",
        r"{[}1{]} 5\% \& \textbackslash{}x\{\} & $-$0.1235 \\",
        r"\textless{}script\textgreater{} & – \\",
    ]


def test_mistakes_are_explained(tmp_path):
    with pytest.raises(rg.InputError, match=r"'\.csv', '\.md', '\.tex'"):
        rg.export_table(table(), tmp_path / "t.xlsx")
    with pytest.raises(rg.InputError, match="a DataFrame"):
        rg.export_table([1], tmp_path / "t.csv")
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(rg.InputError, match="can be written"):
        rg.export_table(table(), tmp_path / "folder.csv")
