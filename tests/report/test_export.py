import csv
import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import riskgraph as rg
from riskgraph.use.report.export import as_latex, as_markdown, safe_csv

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
    assert rg.export_table(frame, tmp_path / "t.tex").read_text().splitlines()[3:7] == [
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


@pytest.fixture(scope="module")
def three(replay):
    """Of the models, a and b are about as good as each other, and c is guessing."""
    random = np.random.default_rng(2)
    y = (random.random(300) < 0.4).astype(int)
    columns = (2 * y[:, None] - 1) * [1, 0.9, 0] + random.normal(size=(300, 3))
    return replay(columns, y, estimate=rg.KFold(5), loss="roc_auc")


def cells(frame):
    return [line.strip("| ").split(" | ") for line in as_markdown(frame).splitlines() if line.startswith("|")]


def test_estimates_have_an_interval_even_digits_and_the_best_and_its_ties_marked(three):
    estimates, pairs = three.estimate(), three.compare()
    assert pairs["better"].tolist() == [None, "a", "b"]
    best = estimates["risk"].idxmin()
    marks = {"a": "{}†", "b": "{}†", "c": "{}", best: "**{}**"}
    heading, _, *rows = cells(estimates)
    assert heading == ["model", "ROC AUC for 1", "95% interval"]
    assert rows == [
        [name, marks[name].format(f"{1 - risk:.3f}"), f"{1 - high:.3f} to {1 - low:.3f}"]
        for name, risk, low, high in estimates[["risk", "low", "high"]].itertuples()
    ]
    latex = as_latex(estimates)
    assert rf"{best} & \textbf{{{estimates['roc_auc'].max():.3f}}}" in latex
    assert latex.count(r"\rlap{$^\dagger$}") == 1


def test_models_of_equal_risk_are_both_bold_and_no_method_is_named_as_code(replay, quantities):
    columns, y = quantities
    run = replay(columns[:, [0, 0, 1]], y, estimate=rg.KFold(4))
    assert [row[1].startswith("**") for row in cells(run.estimate())[2:]] == [True, True, False]
    assert "jackknife" not in as_markdown(run.estimate()) + as_markdown(run.compare())


def test_pairs_are_in_the_scores_direction(three):
    pairs = three.compare()
    heading, _, _, row, _ = cells(pairs)
    assert heading[2:] == ["a − b", "95% interval", "p", "adjusted p", "better"]
    assert float(row[2]) == pytest.approx(-pairs["difference"][1], abs=0.001)
    assert float(row[2]) > 0


def test_a_frame_that_was_changed_is_still_written_as_it_is(three):
    estimates = three.estimate()
    assert cells(estimates[["risk", "se"]])[0] == ["model", "risk", "se"]
    assert cells(estimates.T)[0] == ["index", "a", "b", "c"]
    assert cells(estimates.assign(note="x"))[0][-1] == "note"
    assert cells(estimates.round(2))[-1][1] == f"{estimates['roc_auc']['c']:.2f}"
    assert "Bold" not in as_markdown(estimates.loc[["c"]])


def test_a_column_has_one_number_of_decimals_and_loses_no_small_figure():
    frame = pd.DataFrame({"x": [12.34567, 0.5, 100.0, 3.21, 2e-9], "n": [1.0, 2.0, 3.0, 4.0, np.nan]})
    assert list(zip(*cells(frame)[2:], strict=True)) == [
        ("12.3457", "0.5000", "100.0000", "3.2100", "2.0e-09"),
        ("1", "2", "3", "4", "–"),
    ]


def test_latex_makes_no_ligature_of_a_name():
    latex = as_latex(pd.DataFrame({"model": ["a---b !`c"]}))
    assert r"a-{}-{}-b !\textasciigrave{}c" in latex
